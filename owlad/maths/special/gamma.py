"""The gamma and beta functions, their logarithms, and the polygamma functions that differentiate them."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np
from scipy.special._ufuncs import _zeta

from owlad.arrays.conversion import pack
from owlad.builders.builtin import elementwise
from owlad.builders.composite import composite
from owlad.core.spec import Function, Op, Value
from owlad.errors import ArgumentError
from owlad.maths.ops.assertions import warn_where
from owlad.maths.ops.comparisons import detach
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.nth_derivatives import RADIUS, contour, family, from_slope, in_double

_LEGENDRE_NODES, _LEGENDRE_WEIGHTS = np.polynomial.legendre.leggauss(12)


def _distance_to_pole(x: Value) -> Value:
    return np.abs(x - np.minimum(np.rint(np.real(x)), 0))


def _hurwitz(s: int, x: np.ndarray) -> np.ndarray:
    """Σ (x + k)⁻ˢ over k ≥ 0. SciPy adds the terms with x + k < 0 one by one, however many there are."""
    negative = x < 0
    c = sp.zeta(s, np.where(negative, x - np.floor(x), x))
    if negative.any():
        x = x[negative]
        c[negative] = c[negative] + (-1) ** s * sp.zeta(s, np.ceil(x) - x) - (-1) ** s * sp.zeta(s, 1 - x)
    return c


def _psi_derivative_ff(x: np.ndarray, n: int) -> np.ndarray:
    if n == 0:
        return sp.psi(x)
    if x.dtype.kind != "c":
        return (-1) ** (n + 1) * sp.gamma(n + 1) * _hurwitz(n + 1, x)
    c = contour(sp.psi, x, n, RADIUS * _distance_to_pole(x))[0]
    # Beside a pole other than 0, the points of so small a circle are rounded. ψ(x) − ψ(1 − x) has the period 1.
    if (beside := (x.real < -0.5) & (_distance_to_pole(x) < 0.01)).any():
        x, offset = x[beside], x[beside] - np.rint(x[beside].real)
        smooth = _psi_derivative_ff(1 - x, n) - _psi_derivative_ff(1 - offset, n)
        c[beside] = _psi_derivative_ff(offset, n) + (-1) ** n * smooth
    return c


psi_derivative = family("polygamma", _psi_derivative_ff)


@composite
def polygamma(n: Any, x: Value) -> Value:
    """ψ⁽ⁿ⁾(x), the derivative of order n + 1 of log Γ, for whole numbers `n` that broadcast with `x`.

    `scipy.special.polygamma` is not a ufunc, and cannot take traced values.

    Examples
    --------
    >>> import owlad
    >>> print(owlad.grad(lambda x: polygamma(1, x))(1.0).round(6))
    -2.404114
    """
    n, x = np.asarray(n), pack(x)
    if n.dtype.kind not in "iuf" or np.any((n < 0) | (n % 1 != 0)):
        raise ArgumentError("polygamma: the order n must be made of constant whole numbers, 0 or more.")
    c = np.zeros(n.shape, np.int8) * x
    for order in np.unique(n):
        c = np.where(n == order, psi_derivative(x, n=int(order)), c)
    return c[()]


def _psi_gap_ff(a: np.ndarray, b: np.ndarray, n: int) -> np.ndarray:
    # ψ(x) = ψ(1 − x) − π cot πx, and over a whole number of steps the cotangents, with their poles, cancel.
    reflected = (b % 1 == 0) & (a < 0.5) & (a + b < 0.5)
    a, b = np.where(reflected, 1 - a, a), np.where(reflected, -b, b)
    c = _psi_derivative_ff(a + b, n) - _psi_derivative_ff(a, n)
    # Over a short step the difference cancels, and the integral of the next derivative does not.
    short = np.abs(b) < 0.2 * _distance_to_pole(a)
    points = a[short, None] + b[short, None] * (1 + _LEGENDRE_NODES) / 2
    c[short] = b[short] / 2 * (_psi_derivative_ff(points, n + 1) @ _LEGENDRE_WEIGHTS)
    return np.where(reflected, (-1) ** n * c, c)


psi_gap: Op = elementwise(
    "psi_gap",
    in_double(_psi_gap_ff),
    lambda cp, ap, at, bp, n: at * psi_gap(ap, bp, n=n + 1),
    lambda cp, ap, bp, bt, n: bt * psi_derivative(ap + bp, n=n + 1),
)
"""ψ⁽ⁿ⁾(a + b) − ψ⁽ⁿ⁾(a)."""


def _rgamma_slope(a: Value) -> Value:
    # At the poles of Γ, −ψ/Γ is ∞/∞. On that side, 1/Γ(a) = Γ(1 − a) sin(πa) / π.
    reflected = np.real(a) < 0.5
    left, right = np.where(reflected, a, 0), np.where(reflected, 1, a)
    on_left = sp.gamma(1 - left) * (np.cos(np.pi * left) - sp.psi(1 - left) * np.sin(np.pi * left) / np.pi)
    return np.where(reflected, on_left, -sp.rgamma(right) * sp.psi(right))


def _zeta_slope(s: Value, q: Value) -> Value:
    """∂ζ(s, q)/∂s, from twelve terms and Euler and Maclaurin's formula for the rest (DLMF 25.11.5)."""
    end = q + 12
    rest, rest_slope = end / (s - 1) + 0.5, -end / (s - 1) ** 2
    rising, rate = s / end, 1 / s  # (s)ₖ₋₁ / endᵏ⁻¹, and the slope of its logarithm.
    for k in range(2, 18, 2):
        term = float(sp.bernoulli(k)[k] / sp.gamma(k + 1)) * rising
        rest, rest_slope = rest + term, rest_slope + term * rate
        rising, rate = rising * ((s + k - 1) / end) * ((s + k) / end), rate + 1 / (s + k - 1) + 1 / (s + k)
    first = sum(np.log(q + k) * (q + k) ** -s for k in range(12))
    return np.where(s > 1, end**-s * (rest_slope - np.log(end) * rest) - first, np.nan * s)


elementwise("gamma", sp.gamma, lambda cp, ap, at: at * (cp * sp.psi(ap)), saturates=True)
elementwise("gammaln", sp.gammaln, lambda cp, ap, at: at * sp.psi(ap), reads=["ap"], saturates=True)
elementwise("loggamma", sp.loggamma, lambda cp, ap, at: at * sp.psi(ap), reads=["ap"], saturates=True)
elementwise("gammasgn", sp.gammasgn)
elementwise("rgamma", sp.rgamma, lambda cp, ap, at: at * _rgamma_slope(ap), saturates=True)
elementwise("psi", sp.psi, lambda cp, ap, at: at * psi_derivative(ap, n=1))
elementwise(
    "zeta",
    _zeta,
    lambda cp, s, t, q: t * _zeta_slope(s, q),
    lambda cp, s, q, t: t * (-s * sp.zeta(s + 1, q)),
    saturates=True,
)
elementwise(
    "betaln",
    sp.betaln,
    lambda cp, ap, at, bp: -at * psi_gap(ap, bp, n=0),
    lambda cp, ap, bp, bt: -bt * psi_gap(bp, ap, n=0),
)


class Factor(NamedTuple):
    """Γ(a·`weights`[0] + b·`weights`[1] + `offset`), to the `power` 1 or −1."""

    power: int
    weights: tuple[int, int]
    offset: int = 0


def _slope_near_zero(factors: list[Factor], xs: list[Value], position: int, zero: int) -> Value:
    """The slope of a product of `factors` at the arguments `xs`, where the divisor numbered `zero` is near a pole."""
    # 1/Γ(x) = Γ(1 − x) sin(πx) / π. The product is `size` times that sine, and `rate` is the slope of log `size`.
    x, weight, whole = xs[zero], factors[zero].weights[position], np.rint(detach(xs[zero]))
    sign, log_size, rate = 1 - 2 * (whole % 2), sp.gammaln(1 - x), -weight * sp.psi(1 - x)
    for k, (factor, other) in enumerate(zip(factors, xs, strict=True)):
        if k != zero:
            sign, log_size = sign * sp.gammasgn(other), log_size + factor.power * sp.gammaln(other)
            rate = rate + factor.power * factor.weights[position] * sp.psi(other)
    angle = np.pi * (x - whole)
    return sign * np.exp(log_size) * (rate * np.sin(angle) / np.pi + weight * np.cos(angle))


def _gamma_ratio(ufunc: np.ufunc, factors: list[Factor], *log_slopes: Function) -> None:
    """The op of a product of `factors`. Its slope is the product times ``log_slope(a, b)``, except near its zeros."""
    message = (
        f"{ufunc.__name__}: the derivative has few right digits here, since it divides by Γ(x) at an x below -1e9, "
        "whose fraction is rounded. Apply the reflection formula first, and use gammaln or poch."
    )

    def slope(position: int, cp: Value, a: Value, b: Value) -> Value:
        xs = [factor.weights[0] * a + factor.weights[1] * b + factor.offset for factor in factors]
        # The product is near a zero where a divisor is near a pole, unless another factor is about as near to one.
        gaps = [_distance_to_pole(detach(x)) for x in xs]
        zeros = {
            k: gaps[k] < functools.reduce(np.minimum, gaps[:k] + gaps[k + 1 :], 0.1) / 2
            for k, factor in enumerate(factors)
            if factor.power < 0
        }
        special = functools.reduce(operator.or_, zeros.values())
        c = cp * log_slopes[position](np.where(special, 1, a), np.where(special, 1, b))
        for zero, mask in zeros.items():
            c = np.where(mask, _slope_near_zero(factors, [np.where(mask, x, 0.5) for x in xs], position, zero), c)
        # Far to the left, the rounding of x shows in the sine of 1/Γ(x), unless that of another factor cancels it.
        alone = sum(factor.power * (x < -1e9) for factor, x in zip(factors, xs, strict=True)) < 0
        return warn_where(c, alone & (c != 0), message=message)

    elementwise(ufunc.__name__, ufunc, *(from_slope(i, functools.partial(slope, i)) for i in range(2)))


_gamma_ratio(
    sp.poch,
    [Factor(1, (1, 1)), Factor(-1, (1, 0))],
    lambda a, m: psi_gap(a, m, n=0),
    lambda a, m: sp.psi(a + m),
)
_gamma_ratio(
    sp.beta,
    [Factor(1, (1, 0)), Factor(1, (0, 1)), Factor(-1, (1, 1))],
    lambda a, b: -psi_gap(a, b, n=0),
    lambda a, b: -psi_gap(b, a, n=0),
)
_gamma_ratio(
    sp.binom,
    [Factor(1, (1, 0), 1), Factor(-1, (0, 1), 1), Factor(-1, (1, -1), 1)],
    lambda n, k: psi_gap(n - k + 1, k, n=0),
    lambda n, k: psi_gap(k + 1, n - 2 * k, n=0),
)
