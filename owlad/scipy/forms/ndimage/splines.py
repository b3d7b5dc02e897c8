"""The B-spline through an image: its coefficients, and its value at any coordinates."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.ndimage

from owlad.builders.builtin import build_op, build_siso, linear
from owlad.core.spec import Op, Value
from owlad.maths.ops.indexing import getitem
from owlad.scipy.forms.ndimage.arguments import constant, extended

MARGIN = 12
"""In the modes 'nearest' and 'grid-constant', SciPy extends the image this far before it finds the coefficients."""

SHORT = 32
"""On a shorter axis, SciPy's recursion departs from the symmetry that `_prefilter_dr` relies on."""

_MIRRORED = ("mirror", "constant", "grid-constant", "wrap")
"""The modes in which the prefilter mirrors the image about its end samples."""


def _prefilter_dr(ap: Value, cp: Value, ca: Value, order: int, axis: int, mode: str) -> Value:
    # The filter is symmetric in the inner product that counts each sample as often as a period of the extension has it.
    counts = np.full(ca.shape[axis], 2.0)
    counts[[0, -1]] = 1 if mode in _MIRRORED else 2
    counts = counts.reshape(-1, *(1,) * (-1 - axis))
    return counts * _prefilter(ca / counts, order=order, axis=axis, mode=mode)


_prefilter: Op = linear(
    "spline_prefilter",
    lambda x, **kw: scipy.ndimage.spline_filter1d(x, output=x.dtype, **kw),
    _prefilter_dr,
    cores=(0,),
)


def coefficients(x: Value, order: int, axes: Sequence[int], mode: str) -> Value:
    """The coefficients along `axes` of the B-spline through `x`."""
    for axis in axes if order > 1 else ():
        if x.shape[axis] < SHORT:
            matrix = scipy.ndimage.spline_filter1d(np.eye(x.shape[axis]), order, mode=mode)
            x = np.moveaxis(np.moveaxis(x, axis, -1) @ matrix, -1, axis)
        else:
            x = _prefilter(x, order=order, axis=axis - x.ndim, mode=mode)
    return x


@functools.cache
def _pieces(order: int) -> np.ndarray:
    """Entry (p, j) is the coefficient of tᵖ in the weight of tap j, at a fraction t of the way between two knots."""
    # The cardinal B-spline is Σ (−1)ⁱ C(order + 1, i) (x − i)₊^order / order!, and tap j has x = t + order − j.
    pieces = np.zeros((order + 1, order + 1))
    for p, j in np.ndindex(pieces.shape):
        terms = [(-1) ** i * math.comb(order + 1, i) * (order - j - i) ** (order - p) for i in range(order - j + 1)]
        pieces[p, j] = math.comb(order, p) * sum(terms) / math.factorial(order)
    return pieces


def _sample_numbers(places: np.ndarray, n: int, mode: str) -> np.ndarray:
    """The sample that the extension has at each whole place outside. In 'grid-constant', sample n stands for `cval`."""
    if mode == "grid-constant":
        return np.full(places.shape, n)
    if mode == "nearest":
        return np.clip(places, 0, n - 1)
    if mode == "grid-wrap":
        return places % n
    period = max(2 * n - 2, 1) if mode in _MIRRORED else 2 * n
    places = places % period
    return np.where(places < n, places, period - places - (mode not in _MIRRORED))


def _taps_ff(c: np.ndarray, n: int, order: int, mode: str) -> tuple[np.ndarray, np.ndarray]:
    """How far each coordinate is between two knots, and along a new last axis the samples that count there."""
    if not order:  # SciPy itself settles the ties.
        numbers = scipy.ndimage.map_coordinates(np.arange(n), np.reshape(c, (1, -1)), order=0, mode=mode, cval=n)
        return np.zeros(np.shape(c)), (numbers % n if mode == "constant" else numbers).reshape(*np.shape(c), 1)
    is_finite = np.isfinite(c)
    c = np.where(is_finite, c, 0)
    if mode == "wrap" and n > 1:  # The two end samples coincide.
        c = np.where(c < 0, n - 1 - (-c) % (n - 1), np.where(c > n - 1, c % (n - 1), c))
    c = c if order % 2 else c + 0.5
    knot = np.floor(c)
    if mode in ("constant", "wrap") and order == 1:  # At the last sample, take the slope from inside.
        knot = np.minimum(knot, n - 2)
    places = np.add.outer(np.arange(order + 1) - order // 2, np.clip(knot, -(2**62), 2**62).astype(np.intp))
    outside = (places < 0) | (places >= n)
    places[outside] = _sample_numbers(places[outside], n, mode)
    return np.where(is_finite | (mode == "constant"), c - knot, np.nan), np.moveaxis(places, 0, -1)


_taps = build_op("spline_taps", _taps_ff, cores=(0,))

_fraction = build_siso(
    "spline_fraction", lambda c, t: t, lambda cp, ap, at, t: at, lambda ap, cp, ca, t: ca, extras=1, pointwise=True
)
"""The fraction that `_taps` gives, which moves with the coordinate."""


def _weights(t: Value, order: int) -> Value:
    """The weight of each tap, along a new first axis."""
    pieces = _pieces(order).reshape(order + 1, order + 1, *(1,) * t.ndim)
    weights = pieces[-1]
    for row in pieces[-2::-1]:
        weights = weights * t + row
    return weights


def evaluate(name: str, x: Value, where: Sequence[Value], order: int, mode: str, cval: Any, prefilter: bool) -> Value:
    """The spline through `x`, at the points whose coordinates along each axis are in `where`, and broadcast."""
    if prefilter and order > 1:
        if mode in ("nearest", "grid-constant"):
            x, where = extended(name, x, [(MARGIN, MARGIN)] * x.ndim, mode, cval), [c + MARGIN for c in where]
        x = coefficients(x, order, range(x.ndim), mode)
    shape = x.shape
    if mode == "grid-constant":
        x = extended(name, x, [(0, 1)] * x.ndim, mode, cval)

    # Gather each point's block of coefficients, along a new first axis for each of the image's. Then sum over these.
    flat, weights = 0, []
    for axis, c in enumerate(where):
        t, numbers = _taps(c, n=shape[axis], order=order, mode=mode)
        spread = (slice(None), *[None] * axis)
        flat = flat * x.shape[axis] + np.moveaxis(numbers, -1, 0)[spread]
        weights.append(_weights(_fraction(c, t), order)[spread])
    y = getitem(x.ravel(), (flat,))
    for weight in reversed(weights):
        y = np.sum(y * weight, axis=0)
    if mode != "constant":
        return y
    inside = functools.reduce(np.logical_and, [(c >= 0) & (c <= n - 1) for c, n in zip(where, shape, strict=True)])
    return np.where(inside, y, constant(name, cval, x))
