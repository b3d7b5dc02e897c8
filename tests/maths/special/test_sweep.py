"""The first two derivatives of every elementary and special function against mpmath, from 1e-12 to 1e12."""

import mpmath as mp
import numpy as np
import pytest
import scipy.special as sp

import owlad
from owlad.tracing.registry import NUMPY
from tests.maths.special.references import CURVES


def by_differences(reference, x):
    """The first two derivatives, with as many digits as their central differences need."""
    for digits in (80, 160, 400):
        with mp.workdps(digits):
            point = mp.mpmathify(x)
            step = mp.mpf(10) ** -19 * (min(abs(point), 1) or 1)
            left, middle, right = reference(point - step), reference(point), reference(point + step)
            first, second = (right - left) / (2 * step), (right + left - 2 * middle) / step**2
            noise = max(abs(left), abs(middle), abs(right)) * mp.mpf(10) ** (26 - digits)
            if abs(second) * step**2 > noise:
                return complex(first), complex(second)
    return complex(first) if abs(first) * step > noise else 0, 0


def forward(f):
    return lambda x: owlad.jvp(f, (x,), (np.ones_like(x),))[1]


def reverse(f):
    return lambda x: np.conj(owlad.grad(lambda x: np.sum(f(x)).real)(x))


@pytest.mark.parametrize("name", CURVES)
def test_two_derivatives_in_every_mode(name):
    f, reference, points, _ = CURVES[name]
    with np.errstate(all="ignore"):
        x = np.array([point for point in points if np.isfinite(f(point))])
        assert x.size >= len(points) / 2
        first, second = np.array([by_differences(reference, point) for point in x]).T
        series = owlad.taylor(f, x, 2, np.ones_like(x))
        compiled = owlad.jit(forward(reverse(f)), "numpy")
        compiled(x)
        # Some rules choose their nodes for a whole array, so one result is computed entry by entry.
        for got in (np.array(list(map(forward(f), x))), reverse(f)(x), series[1]):
            np.testing.assert_allclose(got, first, rtol=2e-9, atol=1e-290)
        for got in (forward(forward(f))(x), reverse(reverse(f))(x), compiled(x), 2 * series[2]):
            np.testing.assert_allclose(got, second, rtol=2e-9, atol=1e-290)


def test_every_ufunc_of_scipy_special_is_swept():
    swept = {curve.function for curve in CURVES.values()}
    covered = [getattr(sp, name) for name in sp.__all__ if isinstance(getattr(sp, name), np.ufunc)]
    missing = {f.__name__ for f in covered if f in NUMPY and f not in swept}
    assert missing <= {"gammasgn", "log1p", "expm1", "exp2", "cbrt"}  # A step function, and four that are NumPy's.


@pytest.mark.parametrize("shape", [1e4, 1e8, 1e12])
@pytest.mark.parametrize("deviations", [-3, 0.5])
def test_a_huge_shape(shape, deviations):
    """P(a + 1, x) − P(a, x) has a closed form, and is the integral of ∂P/∂a from a to a + 1."""
    x = shape + deviations * np.sqrt(shape)
    with mp.workdps(40):
        expected = -float(mp.exp(shape * mp.log(x) - x - mp.loggamma(mp.mpf(shape) + 1)))
    slopes = reverse(lambda a: sp.gammainc(a, x))(shape + np.linspace(0, 1, 5))
    np.testing.assert_allclose(slopes @ [7, 32, 12, 32, 7] / 90, expected, rtol=1e-9)  # Boole's rule.


@pytest.mark.parametrize("quantile", [sp.betaincinv, sp.betainccinv])
@pytest.mark.parametrize("shape", [1e6, 1e12])
def test_a_beta_quantile_next_to_one(quantile, shape):
    """With b = 1 the quantile of p is p^(1/a). For a huge a, a·(1 − x) tends to a gamma quantile."""
    tail = (lambda p: p) if quantile is sp.betaincinv else (lambda p: 1 - p)
    in_shape = (lambda a: quantile(a, 1, 0.25)), (lambda a: tail(mp.mpf(0.25)) ** (1 / a)), shape
    in_p = (lambda p: quantile(shape, 1, p)), (lambda p: tail(p) ** (1 / mp.mpf(shape))), 0.25
    for f, reference, x in (in_shape, in_p):
        first, second = np.real(by_differences(reference, x))
        for got in (owlad.taylor(f, x, 2), owlad.jit(lambda x, f=f: owlad.taylor(f, x, 2), "numpy")(x)):
            np.testing.assert_allclose(got[1:], [first, second / 2], rtol=2e-9)
    gamma_quantile = sp.gammainccinv if quantile is sp.betaincinv else sp.gammaincinv
    limit = -owlad.grad(gamma_quantile)(2.5, 0.25) / shape
    np.testing.assert_allclose(owlad.grad(quantile, 1)(shape, 2.5, 0.25), limit, rtol=1e-9 + 20 / shape)


def test_the_corners_that_lose_digits_warn():
    def cn(m):
        return sp.ellipj(15.0, m)[1]

    first, _ = by_differences(lambda m: mp.re(mp.ellipfun("cn", 15, m)), 1 - 1e-12)
    np.testing.assert_allclose(owlad.grad(cn)(1 - 1e-12), first.real, rtol=2e-9)
    for second in (owlad.hessian(cn), owlad.grad(owlad.grad(cn)), owlad.diff(cn, 2)):
        with pytest.warns(owlad.DerivativeWarning, match="ellipj"):
            second(1 - 1e-12)
    with pytest.warns(owlad.DerivativeWarning, match="binom"):
        owlad.grad(sp.binom)(0.3, 1e12 + 0.25)
