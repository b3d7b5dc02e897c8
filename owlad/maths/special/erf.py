"""The error function and related ones: the normal distribution, and Dawson's, Faddeeva's, Fresnel's and Owen's."""

import math
from functools import partial

import numpy as np

from owlad.builders.builtin import elementwise
from owlad.builders.composite import implements
from owlad.core.broadcasting import is_complex
from owlad.core.spec import Function, Op, Value
from owlad.maths.scipy_ufuncs import sp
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
elementwise("erfi", sp.erfi, lambda cp, ap, at: at * (_ERF_SLOPE * np.exp(ap * ap)), saturates=True)
elementwise("erfinv", sp.erfinv, lambda cp, ap, at: at * (np.exp(cp * cp) / _ERF_SLOPE))
elementwise("erfcinv", sp.erfcinv, lambda cp, ap, at: at * (np.exp(cp * cp) / -_ERF_SLOPE))


def _by_contour(ufunc: np.ufunc, x: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    c, size = contour(ufunc, x, n, np.maximum(RADIUS * np.abs(x), math.sqrt(n / 2)))
    if x.dtype.kind != "c":
        return c, size
    # Across a diagonal of the plane the function may grow as exp(±z²). A smaller circle stays on this side.
    to_diagonal = np.abs(np.abs(x.real) - np.abs(x.imag)) / _ROOT_2
    inside, inside_size = contour(ufunc, x, n, np.maximum(RADIUS * to_diagonal, math.sqrt(n / 2)))
    return np.where(size <= inside_size, c, inside), np.fmin(size, inside_size)


def _by_equation(ufunc: np.ufunc, rate: float, offset: complex, x: np.ndarray, n: int) -> np.ndarray:
    """y⁽ⁿ⁾ for the `ufunc` y that obeys y′ = rate·x·y + offset. Where those terms cancel, a contour is used."""
    previous = ufunc(x)
    c = rate * x * previous + offset
    terms_before, terms = np.abs(previous), np.abs(rate * x * previous) + abs(offset)
    for k in range(1, n):
        previous, c = c, rate * (x * c + k * previous)
        terms_before, terms = terms, abs(rate) * (np.abs(x) * terms + k * terms_before)
    c = polish(c, terms, np.abs(x) > 1, lambda where: _by_contour(ufunc, x[where], n))
    return np.where(np.isinf(x) & (ufunc(x) == 0), 0, c)


_dawsn_derivative_ff = partial(_by_equation, sp.dawsn, -2, 1)
_erfcx_derivative_ff = partial(_by_equation, sp.erfcx, 2, -_ERF_SLOPE)


def _wofz_on_real_axis(x: np.ndarray, n: int) -> np.ndarray:
    previous, gaussian = 0, np.exp(-x * x)
    for k in range(n):
        previous, gaussian = gaussian, -2 * (x * gaussian + k * previous)
    return gaussian + 1j * _ERF_SLOPE * _dawsn_derivative_ff(x, n)


def _wofz_on_imaginary_axis(y: np.ndarray, n: int) -> np.ndarray:
    return (1, -1j, -1, 1j)[n % 4] * _erfcx_derivative_ff(y, n)


def _wofz_derivative_ff(z: np.ndarray, n: int) -> np.ndarray:
    # Near an axis one part of w⁽ⁿ⁾ is far smaller than the other, and may be the one that is wanted, as in the wings
    # of a Voigt profile. A short Taylor series from the axis keeps the two parts apart.
    c, x, y = _by_equation(sp.wofz, -2, 1j * _ERF_SLOPE, z, n), z.real, z.imag
    for on_axis, along, step in ((_wofz_on_real_axis, x, 1j * y), (_wofz_on_imaginary_axis, y, x)):
        near = np.isfinite(z) & (np.abs(z) > 1) & (np.abs(step) < 1e-4 * np.abs(along)) & (y > -1)
        if near.any():
            c[near] = sum(on_axis(along[near], n + k) * step[near] ** k / math.factorial(k) for k in range(6))
    return c


def _with_derivatives(ufunc: np.ufunc, derivative_ff: Function) -> tuple[Op, Op]:
    """The ops of a function and of its n-th derivative."""
    slope = family(f"{ufunc.__name__}_derivative", derivative_ff)
    return elementwise(ufunc.__name__, ufunc, lambda cp, ap, at: at * slope(ap, n=1), saturates=True), slope


dawsn, _ = _with_derivatives(sp.dawsn, _dawsn_derivative_ff)
_, _erfcx_derivative = _with_derivatives(sp.erfcx, _erfcx_derivative_ff)
_, _wofz_derivative = _with_derivatives(sp.wofz, _wofz_derivative_ff)


def _normal_density(a: Value) -> Value:
    return np.exp(-0.5 * a * a) / _ROOT_2PI


def _log_ndtr_slope(a: Value) -> Value:
    # In the left tail, log Φ(a) = −a²/2 + log erfcx(−a/√2) − log 2, of which no derivative cancels.
    tail = np.real(a) < -2
    if is_complex(a):  # Φ overflows along the imaginary axis, and the same form serves there.
        tail = tail | (np.abs(np.imag(a)) > np.abs(np.real(a)) + 2)
    left, right = np.where(tail, a, -2), np.where(tail, -2, a)
    scaled = -left / _ROOT_2
    in_tail = -left - _erfcx_derivative(scaled, n=1) / (_ROOT_2 * sp.erfcx(scaled))
    return np.where(tail, in_tail, _normal_density(right) / sp.ndtr(right))


elementwise("ndtr", sp.ndtr, lambda cp, ap, at: at * _normal_density(ap), reads=["ap"], saturates=True)
elementwise("log_ndtr", sp.log_ndtr, lambda cp, ap, at: at * _log_ndtr_slope(ap), saturates=True)
elementwise("ndtri", sp.ndtri, lambda cp, ap, at: at * (_ROOT_2PI * np.exp(0.5 * cp * cp)))
elementwise("ndtri_exp", sp.ndtri_exp, lambda cp, ap, at: at / _log_ndtr_slope(cp))


def _bounded(x: Value) -> Value:
    """`x`, with a number in place of ±∞ that is large enough to give Owen's T its limit."""
    return np.where(np.isinf(x), 1e9 * np.sign(x), x)


def _owens_t_dh(cp: Value, h: Value, t: Value, a: Value) -> Value:
    h, steep = _bounded(h), np.isinf(a)
    return t * (-0.5 * _normal_density(h) * np.where(steep, np.sign(a) * np.sign(h), sp.erf(_bounded(a) * h / _ROOT_2)))


def _owens_t_da(cp: Value, h: Value, a: Value, t: Value) -> Value:
    h, spread = _bounded(h), 1 + np.square(_bounded(a))
    return t * np.where(np.isinf(a), 0, np.exp(-0.5 * h * h * spread) / (2 * np.pi * spread))


elementwise("owens_t", sp.owens_t, _owens_t_dh, _owens_t_da)


def _fresnel_phase_ff(x: np.ndarray) -> np.ndarray:
    if x.dtype.kind == "c":
        return np.pi / 2 * x * x
    # Veltkamp's split gives two halves of 26 bits, whose products are exact.
    x = np.where(np.abs(x) > 2.0**53, 0, x)  # Such a float is even, so its square is a multiple of 4.
    scaled = (2.0**27 + 1) * x
    high = scaled - (scaled - x)
    low = x - high
    return np.pi / 2 * (np.fmod(high * high, 4) + np.fmod(2 * high * low, 4) + np.fmod(low * low, 4))


_phase = elementwise("fresnel_phase", in_double(_fresnel_phase_ff), lambda cp, ap, at: at * (np.pi * ap))
"""πx²/2, less a multiple of 2π. Rounding x² first would leave no digit of the sine by x = 10⁸."""

_fresnel_s = elementwise(
    "fresnel_s", lambda a: sp.fresnel(a)[0], lambda cp, ap, at: at * np.sin(_phase(ap)), saturates=True
)
_fresnel_c = elementwise(
    "fresnel_c", lambda a: sp.fresnel(a)[1], lambda cp, ap, at: at * np.cos(_phase(ap)), saturates=True
)
implements(sp.fresnel)(lambda a: (_fresnel_s(a), _fresnel_c(a)))


def _voigt_ff(x: np.ndarray, sigma: np.ndarray, gamma: np.ndarray, n: int) -> np.ndarray:
    z, width = x + 1j * gamma, sigma * _ROOT_2
    cauchy = 1j * (-1) ** n * math.factorial(n) / (np.pi * z ** (n + 1))
    return np.where(sigma == 0, cauchy, _wofz_derivative(z / width, n=n) / (width ** (n + 1) * math.sqrt(math.pi)))


# The profile is the real part of an analytic function of x + iγ, and this op is that function's n-th derivative.
# It obeys the heat equation with σ²/2 as the time, so ∂/∂σ = σ·∂²/∂x².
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
    saturates=True,
)
