"""Flipping, rolling, deleting and inserting: new orders of an array's entries along its axes."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from owlad.arrays.conversion import pack
from owlad.builders.builtin import build_op
from owlad.builders.composite import implements, viewing
from owlad.core.broadcasting import cast
from owlad.core.level import known
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.concatenate import concatenate, stack, tile
from owlad.maths.ops.indexing import along, cut, getitem
from owlad.maths.ops.shapes import as_array, as_axes, as_axis, as_ints, flat_or_along, with_axes
from owlad.tracing.registry import NUMPY
from owlad.tracing.traced import Traced

MOST_SLICES = 8
"""Up to this many, joining slices is quicker than indexing with an array."""


def pick(a: Value, positions: Value, axis: int) -> Value:
    """The entries at non-negative `positions` along `axis`, read as slices if they form a few consecutive runs."""
    if isinstance(positions, Traced):
        return getitem(a, along(axis, positions))
    runs = np.flatnonzero(np.diff(positions) != 1) + 1
    if not positions.size or len(runs) >= MOST_SLICES:
        return getitem(a, along(axis, positions))
    parts = [cut(a, axis, run[0], run[-1] + 1) for run in np.split(positions, runs)]
    return parts[0] if len(parts) == 1 and isinstance(a, Traced) else concatenate(parts, axis)


@implements(np.flip, wrap=None)
def _flip(m: Value, axis: Any = None) -> Value:
    axes = as_axes(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


NUMPY[np.flipud] = lambda m: _flip(m, 0)
NUMPY[np.fliplr] = lambda m: _flip(m, 1)


@implements(np.rot90, wrap=None)
def _rot90(m: Value, k: int = 1, axes: Any = (0, 1)) -> Value:
    first, second = as_axes(axes, m.ndim)
    flipped = _flip(m, [(), second, (first, second), first][k % 4])
    return np.swapaxes(flipped, first, second) if k % 2 else flipped


@implements(np.rollaxis, wrap=None)
def _rollaxis(a: Value, axis: int, start: int = 0) -> Value:
    axis, start = as_axis(axis, a.ndim), start if start == a.ndim else as_axis(start, a.ndim)
    return np.moveaxis(a, axis, start - (axis < start))


@implements(np.roll)
def _roll(a: Value, shift: Any, axis: Any = None) -> Value:
    if axis is None:
        return _roll(np.ravel(a), shift, 0).reshape(a.shape)
    if isinstance(shift, Traced) and not shift.shape and not np.ndim(axis) and a.size:
        n = a.shape[as_axis(axis, a.ndim)]
        return pick(a, (np.arange(n) - shift) % n, as_axis(axis, a.ndim))
    for steps, i in np.broadcast(as_ints(shift), as_ints(axis)):
        i = as_axis(i, a.ndim)
        if a.size and (steps := int(steps) % a.shape[i]):
            a = concatenate([cut(a, i, -steps, None), cut(a, i, None, -steps)], i)
    return a


@implements(np.resize)
def _resize(a: Value, new_shape: Any) -> Value:
    shape = as_ints(new_shape)
    size = math.prod(shape)
    if min(shape, default=0) < 0 or not (a.size and size):
        return np.zeros(shape, a.dtype)
    return tile(np.ravel(a), math.ceil(size / a.size))[:size].reshape(shape)


# These give the positions to read. They are ops, since an index may come from a batch or a graph.
_kept = build_op("kept", lambda index, n: np.delete(np.arange(n), index), ragged=True)
_merged = build_op("merged", lambda index, n, count: np.insert(np.arange(n), index, n + np.arange(count)), ragged=True)


def _as_index(obj: Any, n: int) -> Value:
    index = np.arange(*obj.indices(n)) if isinstance(obj, slice) else as_array(obj)
    return index if index.size else index.astype(np.intp)


@implements(np.delete)
def _delete(arr: Value, obj: Any, axis: int | None = None) -> Value:
    arr, axis = flat_or_along(arr, axis)
    return pick(arr, _kept(_as_index(obj, arr.shape[axis]), n=arr.shape[axis]), axis)


@implements(np.insert)
def _insert(arr: Value, obj: Any, values: Value, axis: int | None = None) -> Value:
    arr, axis = flat_or_along(arr, axis)
    n, values = arr.shape[axis], with_axes(cast(pack(values), arr.dtype), arr.ndim)
    index = _as_index(obj, n)
    index = np.flatnonzero(index) if index.dtype == bool else index
    values = values if index.shape else np.moveaxis(values, 0, axis)
    count = values.shape[axis] if index.size == 1 else index.size  # A single index takes any number of values.
    values = np.broadcast_to(values, (*arr.shape[:axis], count, *arr.shape[axis + 1 :]))
    return pick(concatenate([arr, values], axis), _merged(index, n=n, count=count), axis)


@implements(np.trim_zeros, wrap=None)
def _trim_zeros(filt: Value, trim: str = "fb", axis: Any = None) -> Value:
    if trim.lower() not in ("fb", "bf", "f", "b"):
        raise ArgumentError(f"np.trim_zeros: `trim` must be 'f', 'b' or 'fb', not {trim!r}.")
    filt = as_array(filt)
    places, index = np.nonzero(np.atleast_1d(known(filt != 0))), [slice(None)] * filt.ndim
    for i in as_axes(axis, filt.ndim):
        if not places[i].size:
            index[i] = slice(0)
        else:
            front, back = places[i].min(), places[i].max() + 1
            index[i] = slice(front if "f" in trim.lower() else None, back if "b" in trim.lower() else None)
    return filt[tuple(index)]


def _windows(a: Value, width: int, axis: int) -> Value:
    count = a.shape[axis] - width + 1
    if not 0 <= width <= a.shape[axis]:
        raise ShapeError(f"sliding_window_view: a window of {width} does not fit axis {axis} of shape {a.shape}.")
    if 0 < width <= MOST_SLICES:
        return stack([cut(a, axis, k, k + count) for k in range(width)], -1)
    return np.moveaxis(a[along(axis, np.add.outer(np.arange(count), np.arange(width)))], axis + 1, -1)


@implements(sliding_window_view, wrap=viewing)
def _sliding_window_view(
    x: Value, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Value:
    widths = as_ints(window_shape)
    axes = range(x.ndim) if axis is None else [as_axis(i, x.ndim) for i in as_ints(axis)]
    if len(widths) != len(axes):
        raise ShapeError(f"sliding_window_view: the window {widths} needs one length for each of {len(axes)} axes.")

    if not isinstance(x, Traced):
        return sliding_window_view(x, widths, tuple(axes), writeable=writeable)
    for width, i in zip(widths, axes, strict=True):
        x = _windows(x, width, i)
    return x
