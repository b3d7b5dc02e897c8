"""Bessel, Hankel and Airy functions. An order is a constant."""

import numpy as np
import scipy.special as sp

from owlad.builders.builtin import elementwise
from owlad.builders.composite import implements
from owlad.core.spec import Function, Op, Value
from owlad.errors import UnsupportedError
from owlad.maths.special.nth_derivatives import RADIUS, contour, family, polish


def _over_orders(ufunc: np.ufunc, stencil: list[float], v: np.ndarray, x: np.ndarray, n: int) -> tuple[Value, Value]:
    """The n-th derivative of f, if f′ is `stencil` applied to the orders v − 1, v and v + 1; and its terms' size."""
    weights = np.polynomial.polynomial.polypow(stencil, n)
    terms = np.array([weight * ufunc(v + (k - n), x) for k, weight in enumerate(weights) if weight])
    return terms.sum(axis=0), np.abs(terms).sum(axis=0)


def _ive_derivative(v: np.ndarray, x: np.ndarray, n: int) -> np.ndarray:
    if x.dtype.kind == "c":
        raise UnsupportedError("ive is not analytic, and has no derivative at a complex x. Use iv(v, x) * np.exp(-x).")
    c = _scaled(sp.ive, [0.5, -1, 0.5], lambda v, z: sp.ive(v, z) * np.exp(-1j * z.imag), v, np.abs(x), n)
    # exp(−|x|) has a kink at 0, where the two sides share equally.
    mirrored = c * (-1.0) ** (v + n)
    return np.where(x < 0, mirrored, np.where((x == 0) & (v % 1 == 0), (c + mirrored) / 2, c))


def _scaled(ufunc: np.ufunc, stencil: list[float], analytic: Function, v: np.ndarray, x: np.ndarray, n: int) -> Value:
    """As `_over_orders`, for a function that levels off, so that its stencil cancels at a large x."""

    def by_contour(where: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return contour(lambda z: analytic(v[where, None].real, z), x[where], n, RADIUS * x[where].real)

    return polish(*_over_orders(ufunc, stencil, v, x, n), x.real > 1, by_contour)


def _bessel(derivative: Function, general: tuple[np.ufunc, ...], fixed: tuple[np.ufunc, ...] = ()) -> None:
    """The ops of the `general` functions of (v, x), and of the `fixed` ones of orders 0 and 1."""
    slope = family(f"{general[0].__name__}_derivative", derivative, parameters=1)
    for ufunc in general:
        elementwise(ufunc.__name__, ufunc, None, lambda cp, v, x, t: t * slope(v, x, n=1))
    for v, ufunc in enumerate(fixed):
        elementwise(ufunc.__name__, ufunc, lambda cp, x, t, v=v: t * slope(v, x, n=1))


def _unscaled(ufunc: np.ufunc, below: float, above: float) -> Function:
    return lambda v, x, n: _over_orders(ufunc, [below, 0, above], v.real, x, n)[0]


_bessel(_unscaled(sp.jv, 0.5, -0.5), (sp.jv,), (sp.j0, sp.j1))
_bessel(_unscaled(sp.yv, 0.5, -0.5), (sp.yv, sp.yn), (sp.y0, sp.y1))
_bessel(_unscaled(sp.iv, 0.5, 0.5), (sp.iv,), (sp.i0, sp.i1))
_bessel(_unscaled(sp.kv, -0.5, -0.5), (sp.kv, sp.kn), (sp.k0, sp.k1))
_bessel(_unscaled(sp.hankel1, 0.5, -0.5), (sp.hankel1,))
_bessel(_unscaled(sp.hankel2, 0.5, -0.5), (sp.hankel2,))
_bessel(_ive_derivative, (sp.ive,), (sp.i0e, sp.i1e))
_bessel(lambda v, x, n: _scaled(sp.kve, [-0.5, 1, -0.5], sp.kve, v, x, n), (sp.kve,), (sp.k0e, sp.k1e))


def _airy_pair(label: str, place: int) -> tuple[Op, Op]:
    """A solution of y″ = xy, and its slope."""
    y = elementwise(label, lambda x: sp.airy(x)[place], lambda cp, x, t: t * slope(x))
    slope: Op = elementwise(f"{label}_prime", lambda x: sp.airy(x)[place + 1], lambda cp, x, t: t * (x * y(x)))
    return y, slope


_AIRY = (*_airy_pair("airy_ai", 0), *_airy_pair("airy_bi", 2))
implements(sp.airy)(lambda x: tuple(op(x) for op in _AIRY))
