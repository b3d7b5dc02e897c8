"""Taylor series and tensors of partials, against mpmath and closed forms."""

import math

import mpmath as mp
import numpy as np
import pytest

import owlad
from owlad import maths

FUNCTIONS = {
    **{
        name: (getattr(maths, name), getattr(mp, name)) for name in ("exp", "sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    **{name: (getattr(maths, name), getattr(mp, name)) for name in ("asin", "acos", "atan", "asinh", "atanh", "log")},
    **{name: (getattr(np, name), getattr(mp, name)) for name in ("sqrt", "cbrt", "log10", "log1p", "expm1")},
    "acosh": (lambda x: np.arccosh(x + 1.5), lambda x: mp.acosh(x + 1.5)),
    "sigmoid": (maths.sigmoid, lambda x: 1 / (1 + mp.exp(-x))),
    "softplus": (maths.softplus, lambda x: mp.log(1 + mp.exp(x))),
    "self power": (lambda x: x**x,) * 2,
    "fractional power": (lambda x: (1 + x * x) ** -1.5,) * 2,
    "rational": (lambda x: (1 + x) / (2 - x * x),) * 2,
    "atan2": (lambda x: np.arctan2(x, 1 + x * x), lambda x: mp.atan2(x, 1 + x * x)),
    "hypot": (lambda x: np.hypot(x, 1 - x), lambda x: mp.hypot(x, 1 - x)),
    "composite": (lambda x: np.exp(x * np.sin(x)), lambda x: mp.exp(x * mp.sin(x))),
    "dawsn": (maths.dawsn, lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_order_30_agrees_with_mpmath(name):
    ours, theirs = FUNCTIONS[name]
    with mp.workdps(50):
        expected = [float(c) for c in mp.taylor(theirs, mp.mpf(0.4), 30, chop=False)]
    np.testing.assert_allclose(owlad.taylor(ours, 0.4, 30), expected, rtol=1e-9)
    assert owlad.diff(ours, 30)(0.4) == pytest.approx(expected[30] * math.factorial(30), rel=1e-9)


def test_a_power_of_a_series_does_not_cancel():
    np.testing.assert_allclose(
        owlad.taylor(lambda x: np.exp(x) ** -3, 0.0, 30)[-1], 3**30 / math.factorial(30), rtol=1e-9
    )
    powers, roots = (
        owlad.taylor(lambda x, root=root: root(1 + x + x * x), 6.0, 30) for root in (lambda u: u**0.5, np.sqrt)
    )
    np.testing.assert_allclose(powers, roots, rtol=1e-10)
    assert list(owlad.taylor(lambda x: x**2.5, 0.0, 2)) == [0, 0, 0]


def test_high_orders_need_no_deep_recursion():
    assert owlad.diff(np.sin, 170)(0.3) == pytest.approx(-math.sin(0.3))
    np.testing.assert_allclose(owlad.taylor(lambda x: 1 / (1 - x), 0.0, 300), 1)
    assert owlad.taylor(np.log1p, 0.0, 200)[-1] == pytest.approx(-1 / 200)
    assert owlad.taylor(lambda x: (1 - x) ** -2.0, 0.0, 100)[-1] == pytest.approx(101)


def test_integer_powers_have_a_series_at_zero():
    assert list(owlad.taylor(lambda x: x**2 + x**5.0 + x**0, 0.0, 7)) == [1, 0, 1, 0, 0, 1, 0, 0]


def test_shapes_directions_and_dtypes():
    x = np.array([1.0, 2.0], np.float32)
    series = owlad.taylor(lambda p: {"y": p[0] * p[1], "c": 3.0}, (x, x), 2, (x, 0 * x + 1))
    np.testing.assert_array_equal(series["y"], [[1, 4], [2, 6], [1, 2]])
    assert (series["y"].dtype, list(series["c"])) == (np.float32, [3, 0, 0])
    assert owlad.diff(lambda t, k: np.exp(k * t), 3)(0, np.array([1.0, 2.0])).tolist() == [1, 8]
    assert owlad.diff(np.cos, 0)(0.0) == 1


def test_taylor_mode_nests_with_every_other_level():
    def f(x):
        return np.exp(2 * x)

    for outer, inner in [
        (owlad.grad, lambda g: owlad.diff(g, 4)),
        (lambda g: owlad.diff(g, 3), lambda g: owlad.diff(g, 2)),
    ]:
        assert outer(inner(f))(0.0) == pytest.approx(32)
        assert inner(outer(f))(0.0) == pytest.approx(32)
    np.testing.assert_allclose(owlad.vmap(owlad.diff(f, 5))(np.zeros(3)), 32)
    np.testing.assert_allclose(owlad.diff(lambda t: owlad.vmap(f)(t * np.array([1, 2])), 2)(0.0), [4, 16])
    assert owlad.diff(lambda x: owlad.diff(lambda y: np.exp(x * y), 3)(0.0), 3)(0.5) == pytest.approx(6)


@pytest.mark.parametrize("order", range(7))
def test_derivatives_gives_the_full_symmetric_tensor(order):
    a, x = np.array([0.7, -1.1, 0.4]), np.array([0.2, 0.1, -0.3])
    expected = np.exp(a @ x) * np.array([1.0, 2.0])
    for _ in range(order):
        expected = expected[..., None] * a
    np.testing.assert_allclose(
        owlad.derivatives(lambda x: np.exp(a @ x) * np.array([1, 2]), x, order), expected, rtol=1e-11
    )


def test_derivatives_of_a_matrix_can_be_differentiated():
    def third(x):
        return owlad.derivatives(lambda x: np.sum(x**4), x, 3)

    x = np.arange(4.0).reshape(2, 2)
    assert third(x).shape == (2,) * 6
    np.testing.assert_allclose(owlad.grad(lambda x: third(x).sum())(x), 24)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: owlad.diff(np.sin, -1), "non-negative integer"),
        (lambda: owlad.taylor(np.sin, 0.0, 2.5), "non-negative integer"),
        (lambda: owlad.taylor(np.sin, 0.0, 10**6), "limit of 300"),
        (lambda: owlad.diff(np.sin, 171), "owlad.taylor"),
        (lambda: owlad.diff(np.sin, 40)(np.float32(1)), "owlad.taylor"),
        (lambda: owlad.diff(lambda x: 1 / x, 150)(0.1), "owlad.taylor"),
        (lambda: owlad.taylor(np.sin, np.ones(2), 2), "direction"),
        (lambda: owlad.diff(np.sin)(np.ones(2)), "vmap"),
        (lambda: owlad.derivatives(np.sum, np.ones(100), 8), "too large"),
    ],
)
def test_bad_orders_are_refused(call, message):
    with pytest.raises(owlad.OwladError, match=message):
        call()


def test_a_derivative_whose_coefficient_underflows():
    assert owlad.diff(np.exp, 100)(-500.0) == pytest.approx(math.exp(-500), rel=1e-12, abs=0)
    assert owlad.diff(np.exp, 30)(np.float32(-40)) == pytest.approx(math.exp(-40), rel=1e-5, abs=0)
    assert owlad.diff(lambda x: x**3, 20)(2.0) == 0
