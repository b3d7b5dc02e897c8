"""Bessel functions in their order and hypergeometric ones in their parameters, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
import scipy.special as sp

import owlad
from owlad.errors import ConvergenceError, UnsupportedError

BESSEL = {
    "jv": mp.besselj,
    "yv": mp.bessely,
    "iv": mp.besseli,
    "kv": mp.besselk,
    "ive": lambda v, x: mp.besseli(v, x) * mp.exp(-x),
    "kve": lambda v, x: mp.besselk(v, x) * mp.exp(x),
    "hankel1": mp.hankel1,
    "hankel2": mp.hankel2,
}
REFERENCES = BESSEL | {name: getattr(mp, name) for name in ("hyp0f1", "hyp1f1", "hyp2f1", "hyperu")}

POINTS = [
    *((name, point) for name in BESSEL for point in [(0.3, 1e-5), (-2.0, 1.5), (7.5, 7.5), (-1.3, 90.0), (40.2, 3.0)]),
    ("ive", (2.5, 1e6)),
    ("kve", (2.5, 1e6)),
    *(("hyp0f1", point) for point in [(1.5, 0.0), (-2.5, 30.0), (0.7, -900.0)]),
    *(("hyp1f1", point) for point in [(0.0, 1.5, 2.0), (-2.0, 0.5, -3.0), (0.7, 2.5, -90.0), (-30.5, 2.0, 40.0)]),
    *(("hyp2f1", (0.5, 1.5, 2.0, x)) for x in (0.3, 0.95, -1.0)),
    ("hyp2f1", (-1.0, 2.5, 1.5, 0.5)),
    ("hyp2f1", (28.2, 12.9, 13.8, -0.4)),
    *(("hyperu", point) for point in [(0.5, 1.0, 1e-3), (-2.0, 0.5, 3.0), (6.5, -2.5, 500.0)]),
]


@pytest.mark.parametrize(("name", "point"), POINTS)
def test_mixed_derivatives_to_third_order(name, point):
    """Along a line on which every operand moves, so that all the mixed derivatives count."""
    direction = np.append([0.9, -0.6, 0.7][: len(point) - 1], min(abs(point[-1]), abs(1 - point[-1]), 1) / 2)
    with mp.workdps(70):
        h = mp.mpf(10) ** -12
        y = [REFERENCES[name](*(p + k * h * d for p, d in zip(point, direction, strict=True))) for k in (-3, -1, 1, 3)]
        differences = [(y[2] - y[1]) / (2 * h), (y[3] - y[2] - y[1] + y[0]) / (16 * h * h)]
        differences.append((y[3] - 3 * y[2] + 3 * y[1] - y[0]) / (48 * h**3))
    expected = np.array(differences, complex)

    def along(t):
        return getattr(sp, name)(*(np.array(point) + t * direction))

    np.testing.assert_allclose(owlad.taylor(along, 0.0, 3)[1:], expected, rtol=1e-9)
    second = owlad.grad(owlad.grad(lambda t: np.real((1 + 1j) * along(t))))(0.0)
    np.testing.assert_allclose(second, np.real((2 + 2j) * expected[1]), rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "point"),
    [("hyp2f1", (28.2, 12.9, 13.8, -1300.0)), ("hyp1f1", (0.7, 2.5, -900.0)), ("hyperu", (-3, 2, 1e-3))],
)
def test_where_floats_cancel_or_overflow(name, point):
    with mp.workdps(30):
        expected = mp.diff(lambda b: REFERENCES[name](point[0], b, *point[2:]), point[1])
    got = owlad.grad(getattr(sp, name), 1)(*map(float, point))
    np.testing.assert_allclose(got, float(expected), rtol=1e-10)


def test_closed_forms_at_order_zero():
    x = np.array([0.01, 2.0, 30.0])
    for f, expected in [(sp.jv, np.pi / 2 * sp.y0(x)), (sp.yv, -np.pi / 2 * sp.j0(x)), (sp.iv, -sp.k0(x)), (sp.kv, 0)]:
        np.testing.assert_allclose(owlad.jacobian(f)(0.0, x), expected, rtol=1e-11)


def test_where_there_is_no_derivative_it_is_nan_in_that_entry_only():
    slopes = owlad.jvp(lambda v: sp.jv(v, np.array([0.0, -1.0, 1.0])), (2.0,), (1.0,))[1]
    np.testing.assert_array_equal(slopes, [0, np.nan, owlad.grad(sp.jv)(2.0, 1.0)])
    slopes = owlad.jvp(lambda a: sp.hyp2f1(a, 1, 3, np.array([0.0, 1.0, 2.0])), (0.5,), (1.0,))[1]
    np.testing.assert_array_equal(slopes, [0, np.nan, np.nan])


def test_what_cannot_be_had_is_loud():
    with pytest.warns(owlad.DerivativeWarning, match="jv: the derivative in the order has few right digits"):
        owlad.grad(sp.jv)(1.0, 1e10)
    with pytest.raises(ConvergenceError, match="hyp1f1: the series"):
        owlad.grad(sp.hyp1f1)(0.5, 1.5, -1e6)
    for f in (sp.kv, sp.hyp0f1):
        with pytest.raises(UnsupportedError, match="only for a real x"):
            owlad.grad(lambda v, f=f: np.real(f(v, 1 + 1j)))(0.5)
