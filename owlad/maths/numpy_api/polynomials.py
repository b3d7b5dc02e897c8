"""Polynomials as NumPy's older functions hold them: vectors of coefficients, highest power first.

NumPy's polymul and polydiv drop leading coefficients that happen to be zero. Here a traced one
stays, since its derivative need not be zero.
"""

import itertools
import warnings
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.builtin import build_siso
from owlad.builders.composite import implements
from owlad.core.broadcasting import cast, is_complex, result_dtype
from owlad.core.level import known, peek
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.casts import conj
from owlad.maths.ops.concatenate import concatenate, stack
from owlad.maths.ops.convolve import convolve
from owlad.maths.ops.shapes import as_array, as_float, with_axes
from owlad.tracing.traced import Traced

MINORS_UP_TO = 10
"""The largest matrix whose np.poly is summed from its 2ⁿ minors, which are smooth where eigenvalues are not."""


@implements(np.polyval)
def _polyval(p: Value, x: Value) -> Value:
    p, x = as_array(p), as_array(x)
    if not p.shape:
        raise ShapeError("np.polyval needs a vector of coefficients, not a scalar.")
    y = np.zeros(x.shape, x.dtype)[()]
    for coefficient in p:
        y = y * x + coefficient
    return y


def _ascending(c: Value, x: Value) -> Value:
    """Σ c[i] xⁱ for each entry of x. The axes of x come last in the result."""
    c, x = as_float(c), as_array(x)
    return _polyval(c.reshape(c.shape + (1,) * x.ndim)[::-1], x)


# Of np.polynomial's functions, only these two use __array_function__. The others work on traced values unchanged.
@implements(np.polynomial.polynomial.polyval2d)
def _polyval2d(x: Value, y: Value, c: Value) -> Value:
    x, y = as_array(x), as_array(y)
    if x.shape != y.shape:
        raise ShapeError(f"polyval2d takes x and y of one shape, not {x.shape} and {y.shape}.")
    return _polyval(_ascending(c, x)[::-1], y)


@implements(np.polynomial.polynomial.polygrid2d)
def _polygrid2d(x: Value, y: Value, c: Value) -> Value:
    return _ascending(_ascending(c, x), y)


def _aligned(a1: Value, a2: Value) -> list[Value]:
    pair = with_axes(a1, 1), with_axes(a2, 1)
    length = max(map(len, pair))
    return [p if len(p) == length else concatenate([np.zeros(length - len(p), p.dtype), p]) for p in pair]


@implements(np.polyadd)
def _polyadd(a1: Value, a2: Value) -> Value:
    return np.add(*_aligned(a1, a2))


@implements(np.polysub)
def _polysub(a1: Value, a2: Value) -> Value:
    return np.subtract(*_aligned(a1, a2))


@implements(np.polymul)
def _polymul(a1: Value, a2: Value) -> Value:
    return convolve(*(p if isinstance(p, Traced) else np.poly1d(p).coeffs for p in (pack(a1), pack(a2))))


@implements(np.polydiv)
def _polydiv(u: Value, v: Value) -> tuple[Value, Value]:
    u, v = as_float(with_axes(u, 1)), as_float(with_axes(v, 1))
    remainder, quotient = cast(u, result_dtype(u, v)), []
    while len(remainder) >= len(v):
        quotient.append(remainder[0] / v[0])
        remainder = concatenate([remainder[1 : len(v)] - quotient[-1] * v[1:], remainder[len(v) :]])
    zero = np.zeros(1, remainder.dtype)
    return stack(quotient) if quotient else zero, remainder if remainder.size else zero


def _check_order(name: str, m: int) -> None:
    if m < 0:
        raise ArgumentError(f"{name}: the order must not be negative, as {m} is.")


@implements(np.polyder)
def _polyder(p: Value, m: int = 1) -> Value:
    _check_order("np.polyder", m)
    p = as_array(p)
    for _ in range(int(m)):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@implements(np.polyint)
def _polyint(p: Value, m: int = 1, k: Value = None) -> Value:
    _check_order("np.polyint", m)
    p, constants = as_array(p), with_axes(0.0 if k is None else k, 1)
    if 1 != len(constants) < m:
        raise ShapeError(f"np.polyint needs one constant, or one for each of {m} integrals, not {len(constants)}.")
    for i in range(int(m)):
        p = concatenate([p / np.arange(len(p), 0, -1), constants[i % len(constants), None]])
    return p


def _powers(x: Value, count: int) -> Value:
    """1, x, x², … along a new last axis."""
    x = x[..., None]
    factors = concatenate([np.ones(x.shape, x.dtype), np.broadcast_to(x, (*x.shape[:-1], max(count - 1, 0)))], -1)
    return np.cumprod(factors[..., :count], -1)


@implements(np.vander)
def _vander(x: Value, N: int | None = None, increasing: bool = False) -> Value:
    x = as_array(x)
    if x.ndim != 1:
        raise ShapeError(f"np.vander takes a vector, not shape {x.shape}.")
    powers = _powers(cast(x, np.promote_types(x.dtype, int)), len(x) if N is None else N)
    return powers if increasing else powers[:, ::-1]


def _sensitivity(p: Value, roots: Value) -> Value:
    # p(r) = 0, so ∂r/∂p_k = −r^(n−k) / p′(r).
    return -_powers(roots, len(p))[:, ::-1] / _polyval(_polyder(p), roots)[:, None]


_roots = build_siso(
    "roots",
    np.roots,
    lambda cp, ap, at: _sensitivity(ap, cp) @ at,
    lambda ap, cp, ca: ca @ conj(_sensitivity(ap, cp)),
    ragged=True,
)


@implements(np.roots)
def _roots_of(p: Value) -> Value:
    return _roots(as_float(with_axes(p, 1)))


def _characteristic(a: Value) -> Value:
    """det(xI − A), whose k-th coefficient is (−1)ᵏ times the sum of the principal minors of order k."""
    coefficients = [a.dtype.type(1)]
    for k in range(1, len(a) + 1):
        rows = np.array(list(itertools.combinations(range(len(a)), k)))
        coefficients.append((-1) ** k * np.sum(np.linalg.det(a[rows[:, :, None], rows[:, None, :]])))
    return stack(coefficients)


@implements(np.poly)
def _poly(seq_of_zeros: Value) -> Value:
    given = as_float(with_axes(seq_of_zeros, 1))
    if given.ndim > 2 or given.shape[0] != given.shape[-1]:
        raise ShapeError(f"np.poly takes a vector of roots or a square matrix, not shape {given.shape}.")
    if given.ndim == 2 and len(given) <= MINORS_UP_TO:
        return _characteristic(given)
    roots = np.linalg.eigvals(given) if given.ndim == 2 else given
    p = np.ones(1, roots.dtype)
    for root in roots:
        p = convolve(p, stack([roots.dtype.type(1), -root]))
    paired = not is_complex(given) or known(np.all(np.sort(roots) == np.sort(conj(roots))))
    return (p.real if paired else p) if roots.size else np.float64(1)


@implements(np.polyfit)
def _polyfit(
    x: Value, y: Value, deg: int, rcond: Any = None, full: bool = False, w: Value = None, cov: Any = False
) -> Value:
    _check_order("np.polyfit", deg)
    x, y, count = as_float(x), as_float(y), int(deg) + 1
    w = None if w is None else as_float(w)
    if x.ndim != 1 or not x.size or y.ndim > 2 or y.shape[:1] != x.shape or (w is not None and w.shape != x.shape):
        raise ShapeError(
            f"np.polyfit: y and any weights need a row for each entry of the vector x, of shape {x.shape}."
        )
    rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    design = _vander(x, count)
    if w is not None:
        design, y = design * w[:, None], cast((y.T * w).T, y.dtype)
    scale = np.sqrt(np.sum(design * design, 0))
    design = design / scale
    coefficients, residuals, rank, singular_values = np.linalg.lstsq(design, y, rcond)
    coefficients = (coefficients.T / scale).T
    if full:
        return coefficients, residuals, rank, singular_values, rcond
    if np.any(peek(rank) != count):
        warnings.warn("Polyfit may be poorly conditioned", np.exceptions.RankWarning, stacklevel=5)
    if not cov:
        return coefficients
    if cov != "unscaled" and len(x) <= count:
        raise ShapeError(f"np.polyfit: the covariance needs more than {count} points. Pass cov='unscaled'.")
    covariance = np.linalg.inv(design.T @ design) / np.outer(scale, scale)
    variance = 1 if cov == "unscaled" else residuals / (len(x) - count)
    return coefficients, (covariance if y.ndim == 1 else covariance[..., None]) * variance
