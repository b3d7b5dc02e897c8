"""`debug_kinks`, and the kink that `check_grads` names."""

import numpy as np
import pytest

import owlad
import owlad.nn
from tests.kinks.test_warnings import AWAY, V, X


def sigmoid(z):
    e = np.exp(-np.abs(z))
    return np.where(z >= 0, 1 / (1 + e), e / (1 + e))


def total(x):
    return np.sum(sigmoid(x))


MODES = {
    "grad": owlad.grad,
    "jvp": lambda f: lambda x: owlad.jvp(f, (x,), (V,))[1],
    "taylor": lambda f: lambda x: owlad.taylor(f, x, 1, V),
    "jacobian": lambda f: owlad.jacobian(f, mode="forward"),
    "hessian": owlad.hessian,
    "vmap": lambda f: lambda x: owlad.vmap(owlad.grad(f))(np.stack([AWAY, x])),
    "jit": lambda f: owlad.jit(owlad.grad(f), "numpy"),
}
LINE = f'abs, File "{__file__}", line {sigmoid.__code__.co_firstlineno + 1}\n    e = np.exp(-np.abs(z))'


@pytest.mark.parametrize("mode", MODES)
def test_names_the_op_and_the_line(mode):
    derivative = MODES[mode](total)
    expected = derivative(AWAY)
    with owlad.debug_kinks():
        np.testing.assert_allclose(derivative(AWAY), expected, rtol=1e-14)
        with pytest.raises(owlad.OwladError, match="debug_kinks") as caught:
            derivative(X)
    assert LINE in str(caught.value)


@pytest.mark.parametrize(
    ("label", "f"),
    [
        ("min", np.min),
        ("max2", lambda x: np.maximum(x[0], x[1])),
        ("sort", lambda x: np.sort(x)[0]),
        ("l2norm", lambda x: np.linalg.norm(x[:2])),
        ("hypot", lambda x: np.hypot(0 * x[0], x[1])),
        ("abs", lambda x: np.sum(np.abs(x[:, None] - x))),
        ("relu", lambda x: owlad.maths.relu(x[0]) + owlad.maths.relu(-x[0])),
        ("l2_distance", lambda x: np.sum(owlad.nn.l2_distance(x[None, :2], np.zeros((1, 2))))),
        ("isclose", lambda x: 1 + 0 * x[0] if np.isclose(x[0], 0) else np.expm1(x[0]) / x[0]),
        ("svd", lambda x: np.sum(np.linalg.svd(np.diag(x[1:])).S)),
        ("sort", lambda x: np.linalg.eigvalsh(np.diag(x))[0]),
        ("sort", lambda x: np.linalg.svdvals(np.diag(x + 1))[1]),
        ("greater", lambda x: x[0] if x[0] > 0 else 0 * x[0]),
        ("less", lambda x: min(x[0], x[1])),
    ],
)
def test_ties_and_branches(label, f):
    for mode in ("grad", "jvp"):
        with pytest.raises(ValueError, match=f"\n  {label}, File"), owlad.debug_kinks():
            MODES[mode](f)(X)


def test_a_kink_that_does_not_affect_the_derivative_passes():
    def f(x):
        return np.sum(np.abs(x) ** 2) + np.abs(x)[2] + np.sum(np.abs(x * [0, 0, 1]))

    with owlad.debug_kinks():
        np.testing.assert_array_equal(owlad.grad(f)(X), [0, 0, 4])


def test_inside_the_function_and_only_within_its_block():
    def f(x, watched):
        with owlad.debug_kinks():
            y = np.abs(x[watched])
        return y + np.abs(x[1])

    np.testing.assert_array_equal(owlad.grad(f)(X, 2), [0, 0, 1])
    with pytest.raises(ValueError, match="debug_kinks"):
        owlad.grad(f)(X, 0)
    assert owlad.grad(sigmoid)(0.0) == 0


@pytest.mark.parametrize("order", [1, 2])
def test_check_grads_names_the_kink(order):
    with pytest.raises(AssertionError, match="mode is wrong at order 1") as caught:
        owlad.check_grads(sigmoid, (0.0,), order)
    assert LINE in str(caught.value)


def test_check_grads_blames_no_kink_for_a_wrong_rule():
    wrong = owlad.builders.elementwise("wrong", np.sin, lambda cp, ap, at: at)
    with pytest.raises(AssertionError) as caught:
        owlad.check_grads(lambda x: wrong(np.abs(x)), (1.0,))
    assert "kink" not in str(caught.value)
