"""`debug_nans` names the op and the user's line, in every mode, and overlooks masked entries."""

import numpy as np
import pytest

import owlad

X = np.array([4.0, 0.0])

MODES = {
    "reverse": lambda f: owlad.grad(f)(X),
    "forward": lambda f: owlad.jvp(f, (X,), (X + 1,)),
    "taylor": lambda f: owlad.taylor(f, X, 3, X + 1),
    "hessian": lambda f: owlad.hessian(f)(X),
    "vmap": lambda f: owlad.vmap(owlad.grad(f))(np.stack([X + 1, X])),
    "vmap forward": lambda f: owlad.jacobian(f, mode="forward")(X),
}


def masked(x):
    return np.sum(np.where(x > 0, np.log(x), 0.0))


def faulty(x):
    y = masked(x)
    root = np.sqrt(x)
    return y + np.sum(2 * root)


@pytest.mark.parametrize("mode", MODES)
def test_names_the_line(mode):
    with pytest.raises(FloatingPointError) as caught, owlad.debug_nans():
        MODES[mode](faulty)
    assert isinstance(caught.value, owlad.OwladError)
    assert str(caught.value).startswith("sqrt: ")
    assert f'"{__file__}", line {faulty.__code__.co_firstlineno + 2}\n    root = np.sqrt(x)' in str(caught.value)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.filterwarnings("ignore:A second or higher derivative was taken exactly at a kink")
def test_masked_entries_do_not_count(mode):
    with np.errstate(all="ignore"):
        expected = MODES[mode](masked)
    with owlad.debug_nans():
        np.testing.assert_array_equal(MODES[mode](masked), expected)


def test_ends_with_its_block():
    with owlad.debug_nans():
        pass
    with np.errstate(all="ignore"):
        assert owlad.grad(np.sqrt)(0.0) == np.inf
