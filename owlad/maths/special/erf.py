"""The error function and its kin: the normal distribution, Dawson, Faddeeva, Fresnel and Owen."""

import math

import numpy as np
import scipy.special as sp

from owlad.builders.composite import implements
from owlad.builders.elementwise import elementwise
from owlad.core.spec import Op
from owlad.maths.special.nth_derivatives import RADIUS, contour, family, in_double, polish
from owlad.tracing.registry import Value

_ERF_SLOPE = 2 / math.sqrt(math.pi)
_ROOT_2, _ROOT_2PI = math.sqrt(2), math.sqrt(2 * math.pi)

elementwise("erf", sp.erf, lambda t, c, a: t * (_ERF_SLOPE * np.exp(-a * a)))
elementwise("erfc", sp.erfc, lambda t, c, a: t * (-_ERF_SLOPE * np.exp(-a * a)))
elementwise("erfi", sp.erfi, lambda t, c, a: t * (_ERF_SLOPE * np.exp(a * a)))
elementwise("erfinv", sp.erfinv, lambda t, c, a: t * (np.exp(c * c) / _ERF_SLOPE))
elementwise("erfcinv", sp.erfcinv, lambda t, c, a: t * (np.exp(c * c) / -_ERF_SLOPE))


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
    return elementwise(ufunc.__name__, ufunc, lambda t, c, a: t * slope(a, n=1), keywords=True), slope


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


elementwise("ndtr", sp.ndtr, lambda t, c, a: t * _normal_density(a))
elementwise("log_ndtr", sp.log_ndtr, lambda t, c, a: t * _log_ndtr_slope(a))
elementwise("ndtri", sp.ndtri, lambda t, c, a: t * (_ROOT_2PI * np.exp(0.5 * c * c)))
elementwise("ndtri_exp", sp.ndtri_exp, lambda t, c, a: t / _log_ndtr_slope(c))
elementwise(
    "owens_t",
    sp.owens_t,
    lambda t, c, h, a: t * (-0.5 * _normal_density(h) * sp.erf(a * h / _ROOT_2)),
    lambda t, c, h, a: t * (np.exp(-0.5 * h * h * (1 + a * a)) / (2 * np.pi * (1 + a * a))),
)

_fresnel_s = elementwise("fresnel_s", lambda a: sp.fresnel(a)[0], lambda t, c, a: t * np.sin(np.pi / 2 * a * a))
_fresnel_c = elementwise("fresnel_c", lambda a: sp.fresnel(a)[1], lambda t, c, a: t * np.cos(np.pi / 2 * a * a))
implements(sp.fresnel)(lambda a: (_fresnel_s(a), _fresnel_c(a)))


def _voigt_ff(x: np.ndarray, sigma: np.ndarray, gamma: np.ndarray, n: int) -> np.ndarray:
    z, width = x + 1j * gamma, sigma * _ROOT_2
    cauchy = 1j * (-1) ** n * math.factorial(n) / (np.pi * z ** (n + 1))
    return np.where(sigma == 0, cauchy, _wofz_derivative(z / width, n=n) / (width ** (n + 1) * math.sqrt(math.pi)))


# ∂ⁿ/∂xⁿ of an analytic function of x + iγ whose real part is the profile. It obeys the heat equation in σ²/2.
_voigt: Op = elementwise(
    "voigt_derivative",
    in_double(_voigt_ff),
    lambda t, c, x, sigma, gamma, n: t * _voigt(x, sigma, gamma, n=n + 1),
    lambda t, c, x, sigma, gamma, n: t * (sigma * _voigt(x, sigma, gamma, n=n + 2)),
    lambda t, c, x, sigma, gamma, n: t * (1j * _voigt(x, sigma, gamma, n=n + 1)),
    keywords=True,
)
elementwise(
    "voigt_profile",
    sp.voigt_profile,
    lambda t, c, x, sigma, gamma: t * np.real(_voigt(x, sigma, gamma, n=1)),
    lambda t, c, x, sigma, gamma: t * (sigma * np.real(_voigt(x, sigma, gamma, n=2))),
    lambda t, c, x, sigma, gamma: -t * np.imag(_voigt(x, sigma, gamma, n=1)),
)
