"""NumPy's functions that call a user's function, which receives mutable arrays, as it would from NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import Handle, hold
from owlad.arrays.indices import normalise
from owlad.builders.composite import implements
from owlad.core.broadcasting import dtype_of
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.concatenate import stack
from owlad.maths.ops.indexing import getitem, put
from owlad.maths.ops.shapes import as_array, as_axis, as_ints


@implements(np.apply_along_axis, wrap=None)
def _apply_along_axis(func1d: Function, axis: int, arr: Value, *args: Any, **kw: Any) -> Value:
    axis = as_axis(axis, arr.ndim)
    lanes = np.moveaxis(arr, axis, -1)
    if 0 in lanes.shape[:-1]:
        raise ShapeError(f"np.apply_along_axis: an array of shape {arr.shape} has no slice along axis {axis}.")
    # Each result is copied at once, since the function may go on to change it.
    results = [np.copy(as_array(func1d(lanes[(*i, ...)], *args, **kw))) for i in np.ndindex(lanes.shape[:-1])]
    c = stack(results, dtype=dtype_of(results[0])).reshape(lanes.shape[:-1] + results[0].shape)
    return np.moveaxis(c, range(arr.ndim - 1, c.ndim), range(axis, axis + results[0].ndim))


@implements(np.apply_over_axes, wrap=None)
def _apply_over_axes(func: Function, a: Value, axes: Any) -> Value:
    ndim = a.ndim
    for axis in as_ints(axes):
        a = as_array(func(a, as_axis(axis, ndim)))
        if a.ndim not in (ndim, ndim - 1):
            raise ShapeError(f"np.apply_over_axes: the function must keep or remove one axis, but gave {a.shape}.")
        a = a if a.ndim == ndim else np.expand_dims(a, axis)
    return a


@implements(np.piecewise, wrap=None)
def _piecewise(x: Value, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Value:
    held = hold if isinstance(x, Handle) else lambda value: value
    x, conditions = as_array(value_of(x)), as_array(value_of(condlist)).astype(bool)
    if conditions.ndim <= min(x.ndim, 1):
        conditions = conditions[None]
    masks = [np.atleast_1d(condition) for condition in conditions]
    if len(funclist) == len(masks) + 1:
        masks.append(np.atleast_1d(~np.any(conditions, axis=0)))
    if len(funclist) != len(masks):
        raise ArgumentError(f"np.piecewise: {len(masks)} conditions need as many functions, or one more.")
    c = np.zeros(x.shape or 1, x.dtype)
    for mask, piece in zip(masks, funclist, strict=True):
        if callable(piece):  # As in NumPy, it sees only its own entries, and is not called if there are none.
            entries = getitem(np.atleast_1d(x), mask)
            if not entries.size:
                continue
            piece = piece(held(entries), *args, **kw)
        c = put(c, [(normalise(mask), value_of(piece))])
    return held(c.reshape(x.shape))
