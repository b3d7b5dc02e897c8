"""The derivatives of Bessel functions in their order v, mixed with those in a real x, on plain arrays.

Each function is an integral of exp(x·g(w) − v·w) along a path in the complex plane, where g is sinh, cosh or −cosh
(DLMF 10.9.17, 10.9.18, 10.32.9 and 10.32.12). A derivative in v puts −w into the integrand, and one in x puts g(w).
The paths here are straight segments that run downhill from the saddle points, so that the integrand hardly oscillates.
"""

import math

import numpy as np

from owlad.core.spec import Function, Value
from owlad.errors import UnsupportedError
from owlad.maths.scipy_ufuncs import sp
from owlad.tracing.callers import warn

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)
_PROBES = 750 * 0.75 ** np.arange(110)[::-1, None]
_NEGLIGIBLE = 1e-20
_LARGEST = 1e8
"""Beyond this x or v, rounding in the exponent may leave fewer than 7 digits."""


def _segment(integrand: Function, start: Value, direction: complex, length: Value = np.inf) -> np.ndarray:
    """The integral from `start` in a `direction`, over a `length` or until the integrand is negligible."""
    probes = np.minimum(_PROBES, length) + np.zeros(np.shape(start))
    sizes = np.nan_to_num(np.abs(integrand(start + direction * probes)), posinf=np.inf)
    matters = (sizes >= _NEGLIGIBLE * sizes.max(axis=0)) & (sizes > 0)
    last = np.max(np.where(matters, np.arange(len(probes))[:, None], 0), axis=0)
    length = probes[np.minimum(last + 1, len(probes) - 1), np.arange(last.size)]
    panels = 4 + math.ceil(length.max(initial=0) / 1.5)
    width, total = length / panels, 0
    for panel in range(panels):
        values = integrand(start + direction * width * (panel + (1 + _NODES[:, None]) / 2))
        total = total + _WEIGHTS @ values
    return direction * width / 2 * total


def _product(exponential: np.ndarray, powers: np.ndarray) -> np.ndarray:
    return np.where(exponential == 0, 0, exponential * powers)


def _integrand(g: Function, v: np.ndarray, x: np.ndarray, m: int, n: int) -> Function:
    def integrand(w: np.ndarray) -> np.ndarray:
        factor = g(w)
        return _product(np.exp(x * factor - v * w), (-w) ** m * factor**n)

    return integrand


def _cosh_less(scaled: bool) -> Function:
    return (lambda w: 2 * np.sinh(w / 2) ** 2) if scaled else np.cosh


def _k(v: np.ndarray, x: np.ndarray, m: int, n: int, scaled: bool, shift: int = 0) -> np.ndarray:
    """Kᵥ, times eˣ if it is `scaled`, and times exp(−shift·x). The two halves of the real line are folded together."""
    cosh = _cosh_less(scaled)

    def integrand(t: np.ndarray) -> np.ndarray:
        factor = -cosh(t) - shift
        folded = -np.expm1(-2 * v * t) if m % 2 else 1 + np.exp(-2 * v * t)
        return _product(np.exp(x * factor + v * t), folded / 2 * t**m * factor**n)

    peak = np.arcsinh(v / x)
    return _segment(integrand, peak, 1) - _segment(integrand, peak, -1, peak)


def _i(v: np.ndarray, x: np.ndarray, m: int, n: int, scaled: bool) -> np.ndarray:
    integrand, saddle = _integrand(_cosh_less(scaled), v, x, m, n), np.arcsinh(v / x)
    return (_segment(integrand, saddle, 1j, np.pi) + _segment(integrand, saddle + np.pi * 1j, 1)).imag / np.pi


def _j_and_y(v: np.ndarray, x: np.ndarray, m: int, n: int) -> tuple[np.ndarray, np.ndarray]:
    """J + iY is the integral from −∞ to ∞ + πi, over πi. The part on the real axis, which may be huge, is all Y's."""
    integrand, saddle = _integrand(np.sinh, v, x, m, n), np.arccosh(v / x + 0j)
    alpha, beta = saddle.real * (v > x), saddle.imag
    slant, length = np.exp(1j * np.pi / 3), (np.pi - beta) / math.sin(np.pi / 3)
    raised = _segment(integrand, saddle, slant, length) + _segment(integrand, saddle + slant * length, 1)
    raised -= _segment(integrand, saddle, -1 - 1j, beta)
    on_axis = _segment(integrand, -alpha, 1, 2 * alpha) - _segment(integrand, -alpha - beta, -1)
    return raised.imag / np.pi, -(raised.real + on_axis) / np.pi


def _rotation(v: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k-th derivatives of cos πv and sin πv, with their zeros exact."""
    degrees = 180 * np.fmod(v, 2) + 90 * k
    return np.pi**k * sp.cosdg(degrees), np.pi**k * sp.sindg(degrees)


def _at_positive_order(name: str, v: np.ndarray, x: np.ndarray, m: int, n: int) -> np.ndarray:
    if name[0] in "ik":
        return (_i if name[0] == "i" else _k)(v, x, m, n, name[-1] == "e")
    return _combined(name, *_j_and_y(v, x, m, n))


def _combined(name: str, j: np.ndarray, y: np.ndarray) -> np.ndarray:
    return {"jv": j, "yv": y, "hankel1": j + 1j * y, "hankel2": j - 1j * y}[name]


def _at_opposite_order(name: str, v: np.ndarray, x: np.ndarray, m: int, n: int) -> np.ndarray:
    """The derivative in v of the function of order −v, by Leibniz's rule on DLMF 10.4.7, 10.4.8 and 10.27.2."""
    if name[0] == "k":
        return _at_positive_order(name, v, x, m, n)
    total: Value = _at_positive_order(name, v, x, m, n) if name[0] == "i" else 0
    for k in range(m + 1):
        cos, sin = _rotation(v, m - k)
        if name[0] == "i":
            term = 2 / np.pi * sin * _k(v, x, k, n, scaled=False, shift=name == "ive")
        else:
            j, y = _j_and_y(v, x, k, n)
            term = _combined(name, cos * j - sin * y, sin * j + cos * y)
        total = total + math.comb(m, k) * term
    return total


def derivative(v: np.ndarray, x: np.ndarray, name: str, m: int, n: int) -> np.ndarray:
    """The derivative of the ufunc with that `name`, m ≥ 1 times in v and n times in x."""
    if v.dtype.kind == "c" or x.dtype.kind == "c":
        raise UnsupportedError(f"{name} has a derivative in its order only for a real x. Keep the order constant.")
    c = np.full(v.shape, np.nan, complex if name[0] == "h" else float)
    regular = (x > 0) & np.isfinite(x) & np.isfinite(v)
    for sign, chosen, side in ((1, v >= 0, _at_positive_order), (-1, v < 0, _at_opposite_order)):
        if (chosen := chosen & regular).any():
            c[chosen] = sign**m * side(name, sign * v[chosen], x[chosen], m, n)
    huge = np.abs(v) + x * (name[0] not in "ik") > _LARGEST
    # The singular part of Y is even in v, so at v = 0 an odd derivative is what is left when that cancels.
    cancels = (name == "yv" and m % 2 == 1 and n > 0) & (np.abs(v) + x ** (n + 1) < 1 / _LARGEST)
    if np.any(regular & (huge | cancels)):
        warn(f"{name}: the derivative in the order has few right digits at such extreme arguments.")
    vanishes = ((x == 0) & (v > n) & (name[0] in "ij")) | ((x == np.inf) & (name != "iv"))
    return np.where(vanishes, 0, c)
