"""The error function and its kin: the normal distribution, Dawson, Faddeeva, Fresnel and Owen."""

import math

import numpy as np
import scipy.special as sp

from owlad.builders.builtin import elementwise
from owlad.builders.composite import implements
from owlad.core.spec import Op, Value
from owlad.maths.special.nth_derivatives import RADIUS, contour, family, in_double, polish

_ERF_SLOPE = 2 / math.sqrt(math.pi)
_ROOT_2, _ROOT_2PI = math.sqrt(2), math.sqrt(2 * math.pi)

elementwise(
    "erf", sp.erf, lambda cp, ap, at: at * (_ERF_SLOPE * np.exp(-ap * ap)), reads=["ap"], saturates=True, c="erf({0})"
)
elementwise(
    "erfc",
    sp.erfc,
    lambda cp, ap, at: at * (-_ERF_SLOPE * np.exp(-ap * ap)),
    reads=["ap"],
    saturates=True,
    c="erfc({0})",
)
elementwise("erfi", sp.erfi, lambda cp, ap, at: at * (_ERF_SLOPE * np.exp(ap * ap)))
elementwise("erfinv", sp.erfinv, lambda cp, ap, at: at * (np.exp(cp * cp) / _ERF_SLOPE))
elementwise("erfcinv", sp.erfcinv, lambda cp, ap, at: at * (np.exp(cp * cp) / -_ERF_SLOPE))


def _faddeeva(ufunc: np.ufunc, rate: float, offset: complex) -> tuple[Op, Op]:
    """The ops of y and of y⁽ⁿ⁾, where y′ = rate·x·y + offset. Far from 0, those terms all but cancel."""

    def derivative(x: np.ndarray, n: int) -> np.ndarray:
        previous = ufunc(x)
        c = rate * x * previous + offset
        terms_before, terms = np.abs(previous), np.abs(rate * x * previous) + abs(offset)
        for k in range(1, n):
            previous, c = c, rate * (x * c + k * previous)
            terms_before, terms = terms, abs(rate) * (np.abs(x) * terms + k * terms_before)
        radius = np.maximum(RADIUS * np.abs(x), math.sqrt(n / 2))
        c = polish(c, terms, np.abs(x) > 1, lambda where: contour(ufunc, x[where], n, radius[where]))
        return np.where(np.isinf(x) & (ufunc(x) == 0), 0, c)

    slope = family(f"{ufunc.__name__}_derivative", derivative)
    return elementwise(ufunc.__name__, ufunc, lambda cp, ap, at: at * slope(ap, n=1)), slope


dawsn, _ = _faddeeva(sp.dawsn, -2, 1)
_, _erfcx_derivative = _faddeeva(sp.erfcx, 2, -_ERF_SLOPE)
_, _wofz_derivative = _faddeeva(sp.wofz, -2, 1j * _ERF_SLOPE)


def _normal_density(a: Value) -> Value:
    return np.exp(-0.5 * a * a) / _ROOT_2PI


def _log_ndtr_slope(a: Value) -> Value:
    # In the left tail, log Φ(a) = −a²/2 + log erfcx(−a/√2) − log 2, of which no derivative cancels.
    tail = np.real(a) < -2
    left, right = np.where(tail, a, -2), np.where(tail, -2, a)
    scaled = -left / _ROOT_2
    in_tail = -left - _erfcx_derivative(scaled, n=1) / (_ROOT_2 * sp.erfcx(scaled))
    return np.where(tail, in_tail, _normal_density(right) / sp.ndtr(right))


elementwise("ndtr", sp.ndtr, lambda cp, ap, at: at * _normal_density(ap), reads=["ap"], saturates=True)
elementwise("log_ndtr", sp.log_ndtr, lambda cp, ap, at: at * _log_ndtr_slope(ap), saturates=True)
elementwise("ndtri", sp.ndtri, lambda cp, ap, at: at * (_ROOT_2PI * np.exp(0.5 * cp * cp)))
elementwise("ndtri_exp", sp.ndtri_exp, lambda cp, ap, at: at / _log_ndtr_slope(cp))
elementwise(
    "owens_t",
    sp.owens_t,
    lambda cp, h, t, a: t * (-0.5 * _normal_density(h) * sp.erf(a * h / _ROOT_2)),
    lambda cp, h, a, t: t * (np.exp(-0.5 * h * h * (1 + a * a)) / (2 * np.pi * (1 + a * a))),
)

_fresnel_s = elementwise("fresnel_s", lambda a: sp.fresnel(a)[0], lambda cp, ap, at: at * np.sin(np.pi / 2 * ap * ap))
_fresnel_c = elementwise("fresnel_c", lambda a: sp.fresnel(a)[1], lambda cp, ap, at: at * np.cos(np.pi / 2 * ap * ap))
implements(sp.fresnel)(lambda a: (_fresnel_s(a), _fresnel_c(a)))


def _voigt_ff(x: np.ndarray, sigma: np.ndarray, gamma: np.ndarray, n: int) -> np.ndarray:
    z, width = x + 1j * gamma, sigma * _ROOT_2
    cauchy = 1j * (-1) ** n * math.factorial(n) / (np.pi * z ** (n + 1))
    return np.where(sigma == 0, cauchy, _wofz_derivative(z / width, n=n) / (width ** (n + 1) * math.sqrt(math.pi)))


# ∂ⁿ/∂xⁿ of an analytic function of x + iγ whose real part is the profile. It obeys the heat equation in σ²/2.
_voigt: Op = elementwise(
    "voigt_derivative",
    in_double(_voigt_ff),
    lambda cp, x, t, sigma, gamma, n: t * _voigt(x, sigma, gamma, n=n + 1),
    lambda cp, x, sigma, t, gamma, n: t * (sigma * _voigt(x, sigma, gamma, n=n + 2)),
    lambda cp, x, sigma, gamma, t, n: t * (1j * _voigt(x, sigma, gamma, n=n + 1)),
)
elementwise(
    "voigt_profile",
    sp.voigt_profile,
    lambda cp, x, t, sigma, gamma: t * np.real(_voigt(x, sigma, gamma, n=1)),
    lambda cp, x, sigma, t, gamma: t * (sigma * np.real(_voigt(x, sigma, gamma, n=2))),
    lambda cp, x, sigma, gamma, t: -t * np.imag(_voigt(x, sigma, gamma, n=1)),
)
