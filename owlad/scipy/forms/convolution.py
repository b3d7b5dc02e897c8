"""The one op behind the convolutions of `signal` and `ndimage`: a window of the full convolution, over several axes.

Its rules are windows of other convolutions, by the same method, so a derivative costs about what the value does.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy  # It imports `signal`, which is slow to load, at the first use.

from owlad.builders.builtin import build_piso
from owlad.core.level import bind
from owlad.core.spec import Op, Value, Values
from owlad.maths.bands import convolution_pattern
from owlad.maths.ops.casts import conj
from owlad.modes.batch import Flags, align

Ints = tuple[int, ...]


def _window(x: Value, starts: Any, lengths: Any) -> np.ndarray:
    """A block of the last axes of `x`, with zeros where it reaches outside."""
    inside, margins = [], [(0, 0)] * (x.ndim - len(starts))
    for start, length, n in zip(starts, lengths, x.shape[-len(starts) :], strict=True):
        before, after = min(max(-start, 0), length), min(max(start + length - n, 0), length)
        inside.append(slice(max(start, 0), max(start, 0) + length - before - after))
        margins.append((before, after))
    x = x[(..., *inside)]
    return np.pad(x, margins) if np.any(margins) else x


def _block(x: Value, corner: Ints, shape: Ints) -> np.ndarray:
    return x[(..., *[slice(i, i + n) for i, n in zip(corner, shape, strict=True)])]


def _along_one_axis(a: np.ndarray, v: np.ndarray, lengths: Ints) -> np.ndarray:
    axis, taps = int(np.argmax(v.shape)) - v.ndim, v.ravel()
    # SciPy takes weights for symmetric if they are so to within eps, however small they are.
    scale = 2.0 ** int(np.frexp(np.abs(taps).max())[1] - 1)
    c = scipy.ndimage.correlate1d(a, taps.astype(float) / scale, axis, origin=-(len(taps) // 2))
    return _block(c, (0,) * len(lengths), lengths) * a.dtype.type(scale)


def _correlate(a: np.ndarray, v: np.ndarray, lengths: Ints) -> np.ndarray:
    """c_k = Σ_j a_(k+j) v_j, by the loop that is shortest."""
    d = len(lengths)
    taps = v.shape[-d:]
    if a.ndim == v.ndim == 1:
        return np.convolve(a, v[::-1], "valid")
    if math.prod(taps) <= math.prod(lengths) and v.ndim == d and v.size == max(taps) and a.dtype.char in "fd":
        return _along_one_axis(a, v, lengths)
    c = np.zeros(np.broadcast_shapes(a.shape[:-d], v.shape[:-d]) + lengths, a.dtype)
    if math.prod(taps) <= math.prod(lengths):
        for j in np.ndindex(taps):
            c += _block(a, j, lengths) * _block(v, j, (1,) * d)
    else:
        axes, v = [..., *range(d)], np.ascontiguousarray(v)
        for k in np.ndindex(lengths):
            c[(..., *k)] = np.einsum(_block(a, k, taps), axes, v, axes, [...])  # type: ignore[arg-type]
    return c


def _skipping_zeros(a: np.ndarray, v: np.ndarray, lengths: Ints) -> np.ndarray:
    """`_correlate`, where a product with 0 is 0 even if the other factor is NaN or infinite."""

    def times(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.where((x == 0) | (y == 0), 0, x * y)

    d, taps = len(lengths), v.shape[-len(lengths) :]
    with np.errstate(invalid="ignore"):
        if not np.isnan(c := _correlate(a, v, lengths)).any():
            return c
        if math.prod(taps) <= math.prod(lengths):
            return np.asarray(sum(times(_block(a, j, lengths), _block(v, j, (1,) * d)) for j in np.ndindex(taps)))
        for k in np.ndindex(lengths):
            c[(..., *k)] = times(_block(a, k, taps), v).sum(tuple(range(-d, 0)))
    return c


def _by_fft(a: np.ndarray, v: np.ndarray, d: int, method: str) -> np.ndarray:
    ndim = max(a.ndim, v.ndim)
    a, v = (x[(None,) * (ndim - x.ndim)] for x in (a, v))
    return getattr(scipy.signal, f"{method}convolve")(a, v, axes=range(-d, 0))


def _convolve_ff(a: np.ndarray, v: np.ndarray, starts: Ints, lengths: Ints, method: str) -> np.ndarray:
    d, dtype = len(starts), np.result_type(a, v)
    shape = np.broadcast_shapes(a.shape[:-d], v.shape[:-d]) + lengths
    if not (a.size and v.size and all(shape)):
        return np.zeros(shape, dtype)
    a, v = a.astype(dtype, copy=False), v.astype(dtype, copy=False)
    if method in ("fft", "oa"):
        return _window(_by_fft(a, v, d, method), starts, lengths).astype(dtype, copy=False)
    if math.prod(a.shape[-d:]) < math.prod(v.shape[-d:]):
        a, v = v, a
    reach = np.subtract(v.shape[-d:], 1)
    correlate = _correlate if method == "direct" else _skipping_zeros
    return correlate(_window(a, starts - reach, lengths + reach), reversed_in(v, d), lengths)


def reversed_in(x: Value, d: int) -> Value:
    """`x`, reversed along its last `d` axes."""
    return x[(..., *[slice(None, None, -1)] * d)]


def convolve_adjoint(ca: Value, other: Value, shape: Ints, starts: Ints, method: str = "direct") -> Value:
    """The adjoint of the operand of `convolve` that has this `shape`, given the `other` operand."""
    # ā_j = Σ_k c̄_k conj v_(start+k−j), which is a window of c̄ convolved with v reversed.
    d = len(starts)
    starts = tuple(n - 1 - start for n, start in zip(other.shape[-d:], starts, strict=True))
    return convolve(ca, reversed_in(conj(other), d), starts, shape[-d:], method)


def _batch(stacks: Values, batched: Flags, **kw: Any) -> Value:
    return bind(_convolve.spec, align(stacks, batched, [len(kw["starts"])] * 2), kw)


_convolve: Op = build_piso(
    "convolve_axes",
    _convolve_ff,
    lambda cp, ap, at, bp, **kw: _convolve(at, bp, **kw),
    lambda cp, ap, bp, bt, **kw: _convolve(ap, bt, **kw),
    lambda ap, bp, cp, ca, lengths, **kw: convolve_adjoint(ca, bp, ap.shape, **kw),
    lambda ap, bp, cp, ca, lengths, **kw: convolve_adjoint(ca, ap, bp.shape, **kw),
    batch=_batch,
    bilinear=True,
    sparsity=convolution_pattern,
)


def convolve(a: Value, v: Value, starts: Sequence[int], lengths: Sequence[int], method: str = "direct") -> Value:
    """c_k = Σ_j a_j v_(start+k−j) over the last ``len(starts)`` axes, for k below `lengths`. Other axes broadcast.

    `method` is "direct", "fft", "oa" for overlap-add, or "nonzero" to skip the terms that have a factor of 0.
    """
    return _convolve(a, v, starts=tuple(map(int, starts)), lengths=tuple(map(int, lengths)), method=method)
