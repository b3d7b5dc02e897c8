"""Bessel, Hankel and Airy functions. Their derivatives in the order are computed in `bessel_orders`."""

import math
from typing import Any

import numpy as np

from owlad.builders.builtin import elementwise
from owlad.builders.composite import implements
from owlad.core.spec import Function, Op, Value
from owlad.errors import UnsupportedError
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special import bessel_orders
from owlad.maths.special.nth_derivatives import RADIUS, contour, family, in_double, polish


def _over_orders(ufunc: np.ufunc, stencil: list[float], v: np.ndarray, x: np.ndarray, n: int) -> tuple[Value, Value]:
    """The n-th derivative of f, and the size of its terms. f′ is `stencil` applied to the orders v − 1, v and v + 1."""
    weights = np.polynomial.polynomial.polypow(stencil, n)
    terms = np.array([weight * ufunc(v + (k - n), x) for k, weight in enumerate(weights) if weight])
    c = terms.sum(axis=0)
    # Near x = 0, J and I are very sensitive to an order that is nearly a negative integer, and v − k is rounded.
    rounded = (v % 1 != 0) & (np.abs(v - np.rint(v)) < 1e-3) & (np.abs(x) < 1) & (x != 0)
    if ufunc in (sp.jv, sp.iv, sp.ive) and rounded.any():
        c[rounded] = _over_higher_orders(ufunc, stencil, v[rounded], x[rounded], n)
    return c, np.abs(terms).sum(axis=0)


def _over_higher_orders(ufunc: np.ufunc, stencil: list[float], v: np.ndarray, x: np.ndarray, n: int) -> np.ndarray:
    """The same derivative from the orders v and above, by Jᵥ′ = (v/x)·Jᵥ − Jᵥ₊₁ and Iᵥ′ = (v/x)·Iᵥ + Iᵥ₊₁."""
    k = np.arange(n + 1)[:, None]
    values, weights, c = ufunc(v + k, x), (k == 0) * np.ones_like(x), np.zeros_like(x)
    for j in range(n + 1):
        # The j-th derivative of the unscaled function is Σ weightsₖ·valuesₖ, and weightsₖ is a multiple of xᵏ⁻ʲ.
        if binomial := math.comb(n, j) * stencil[1] ** (n - j):
            c += binomial * np.sum(weights * values, axis=0)
        weights = weights * (v + (2 * k - j)) / x + 2 * stencil[2] * np.roll(weights, 1, axis=0)
    return c


def _far_series(v: np.ndarray, x: np.ndarray, n: int, sign: int) -> np.ndarray:
    """The n-th derivative of Hankel's series Σ signᵏ·aₖ(v)·x^(−k − ½), which is eˣKᵥ or e⁻ˣIᵥ up to a factor."""
    term = total = np.prod(-(np.arange(n)[:, None] + 0.5) / x, axis=0) / np.sqrt(x)
    k = 0
    while np.any(np.abs(term) > 1e-17 * np.abs(total)):
        k += 1
        term = term * (sign * (v * v - (k - 0.5) ** 2) / (2 * k * x) * (k + n - 0.5) / (k - 0.5))
        term = np.where(np.abs(term) > 1e-18 * np.abs(total), term, 0)  # The series diverges in the end.
        total = total + term
    return total


def _scaled(ufunc: np.ufunc, sign: int, analytic: Function, v: np.ndarray, x: np.ndarray, n: int) -> np.ndarray:
    """The n-th derivative of eˣKᵥ or e⁻ˣIᵥ, for the `sign` 1 or −1. For a large x the stencil cancels."""
    v = v.real
    far = x.real > 40 + 4 * n + v * v / (2 if sign < 0 else 200)  # The series for I alternates.

    def by_contour(where: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return contour(lambda z: analytic(v[where, None], z), x[where], n, RADIUS * x[where].real)

    c = polish(*_over_orders(ufunc, [-0.5 * sign, sign, -0.5 * sign], v, x, n), (x.real > 1) & ~far, by_contour)
    c[far] = _far_series(v[far], x[far], n, sign) * (math.sqrt(np.pi / 2) if sign > 0 else 1 / math.sqrt(2 * np.pi))
    return c


def _ive_derivative(v: np.ndarray, x: np.ndarray, n: int) -> np.ndarray:
    if x.dtype.kind == "c":
        raise UnsupportedError("ive is not analytic, and has no derivative at a complex x. Use iv(v, x) * np.exp(-x).")
    c = _scaled(sp.ive, -1, lambda v, z: sp.ive(v, z) * np.exp(-1j * z.imag), v, np.abs(x), n)
    # exp(−|x|) has a kink at 0, where the result is the mean of the two sides.
    mirrored = c * (-1.0) ** (v + n)
    return np.where(x < 0, mirrored, np.where((x == 0) & (v % 1 == 0), (c + mirrored) / 2, c))


_in_order: Op = elementwise(
    "bessel_in_order",
    in_double(bessel_orders.derivative),
    lambda cp, v, t, x, name, m, n: t * _in_order(v, x, name=name, m=m + 1, n=n),
    lambda cp, v, x, t, name, m, n: t * _in_order(v, x, name=name, m=m, n=n + 1),
)

SLOPES: dict[np.ufunc, Op] = {}
"""For each function of (v, x), the op of its n-th derivative in x."""


def _bessel(
    derivative: Function, general: tuple[np.ufunc, ...], fixed: tuple[np.ufunc, ...] = (), **marks: Any
) -> None:
    """The ops of the `general` functions of (v, x), and of the `fixed` ones of orders 0 and 1.

    Only the first of them takes an order that is not a whole number.
    """
    name = general[0].__name__

    def df_dv(cp: Value, v: Value, t: Value, x: Value, n: int = 0) -> Value:
        return t * _in_order(v, x, name=name, m=1, n=n)

    slope = SLOPES[general[0]] = family(f"{name}_derivative", derivative, df_dv)
    for ufunc, in_v in zip(general, (df_dv, None), strict=False):
        elementwise(ufunc.__name__, ufunc, in_v, lambda cp, v, x, t: t * slope(v, x, n=1), saturates=True, **marks)
    for v, ufunc in enumerate(fixed):
        elementwise(ufunc.__name__, ufunc, lambda cp, x, t, v=v: t * slope(v, x, n=1), saturates=True, **marks)


def _unscaled(ufunc: np.ufunc, below: float, above: float) -> Function:
    return lambda v, x, n: _over_orders(ufunc, [below, 0, above], v.real, x, n)[0]


_bessel(_unscaled(sp.jv, 0.5, -0.5), (sp.jv,), (sp.j0, sp.j1))
_bessel(_unscaled(sp.yv, 0.5, -0.5), (sp.yv, sp.yn), (sp.y0, sp.y1))
_bessel(_unscaled(sp.iv, 0.5, 0.5), (sp.iv,), (sp.i0, sp.i1))
_bessel(_unscaled(sp.kv, -0.5, -0.5), (sp.kv, sp.kn), (sp.k0, sp.k1))
_bessel(_unscaled(sp.hankel1, 0.5, -0.5), (sp.hankel1,))
_bessel(_unscaled(sp.hankel2, 0.5, -0.5), (sp.hankel2,))
_bessel(_ive_derivative, (sp.ive,), (sp.i0e, sp.i1e), kink=lambda *args: args[-1] == 0)
_bessel(lambda v, x, n: _scaled(sp.kve, 1, sp.kve, v, x, n), (sp.kve,), (sp.k0e, sp.k1e))


def _airy_pair(label: str, place: int) -> tuple[Op, Op]:
    """A solution of y″ = xy, and its slope."""
    y = elementwise(label, lambda x: sp.airy(x)[place], lambda cp, x, t: t * slope(x))
    slope: Op = elementwise(f"{label}_prime", lambda x: sp.airy(x)[place + 1], lambda cp, x, t: t * (x * y(x)))
    return y, slope


_AIRY = (*_airy_pair("airy_ai", 0), *_airy_pair("airy_bi", 2))
implements(sp.airy)(lambda x: tuple(op(x) for op in _AIRY))
