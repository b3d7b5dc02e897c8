"""Choosing entries by index or by condition, and arithmetic on indices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.composite import implements
from owlad.core.broadcasting import cast, dtype_of, result_dtype
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from owlad.maths.ops.assertions import within
from owlad.maths.ops.concatenate import stack
from owlad.maths.ops.indexing import along, getitem, take_along_axis
from owlad.maths.ops.shapes import Shape, as_array, as_ints, flat_or_along


def as_indices(name: str, indices: Any, length: int, mode: str) -> Value:
    """Integer indices into `length` entries, wrapped or clipped as NumPy's `mode` asks."""
    indices = as_array(indices)
    if indices.size and indices.dtype.kind not in "biu":
        raise ArgumentTypeError(f"{name}: the indices must be integers, not {indices.dtype}.")
    if mode not in ("raise", "wrap", "clip"):
        raise ArgumentError(f"{name}: `mode` must be 'raise', 'wrap' or 'clip', not {mode!r}.")
    indices = cast(indices, np.dtype(np.intp))
    return indices if mode == "raise" else indices % length if mode == "wrap" else np.clip(indices, 0, length - 1)


@implements(np.take)
def _take(a: Value, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Value:
    a, axis = flat_or_along(a, axis)
    return getitem(a, along(axis, as_indices("np.take", indices, a.shape[axis], mode)))


@implements(np.compress)
def _compress(condition: Value, a: Value, axis: int | None = None) -> Value:
    condition = as_array(condition)
    if condition.ndim != 1:
        raise ShapeError(f"np.compress: the condition must be a vector, not of shape {condition.shape}.")
    return _take(a, np.nonzero(condition)[0], axis)


@implements(np.extract)
def _extract(condition: Value, arr: Value) -> Value:
    return _compress(np.ravel(pack(condition)), arr)


@implements(np.choose)
def _choose(a: Value, choices: Sequence[Value], *, mode: str = "raise") -> Value:
    choices = [pack(x) for x in choices]
    dtype, a = result_dtype(*choices), as_indices("np.choose", a, len(choices), mode)
    a = within(a, low=0, high=len(choices) - 1, message=f"np.choose: an index is not one of {len(choices)} choices.")
    a, *choices = np.broadcast_arrays(a, *(cast(x, dtype) for x in choices))
    return take_along_axis(stack(choices), a[None], 0)[0]


@implements(np.select)
def _select(condlist: Sequence[Value], choicelist: Sequence[Value], default: Value = 0) -> Value:
    conditions, choices = [pack(x) for x in condlist], [pack(x) for x in choicelist]
    if len(conditions) != len(choices) or not conditions:
        raise ArgumentError(f"np.select: {len(conditions)} conditions do not match {len(choices)} choices.")
    if any(dtype_of(x).kind != "b" for x in conditions):
        raise ArgumentTypeError("np.select: each condition must be a boolean array.")
    result = cast(pack(default), result_dtype(pack(default), *choices))
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = np.where(condition, choice, result)
    return result


def _strides(shape: Shape, order: str) -> list[int]:
    return [math.prod(shape[:i] if order == "F" else shape[i + 1 :]) for i in range(len(shape))]


def _in_range(name: str, indices: Value, length: int, mode: str = "raise") -> Value:
    message = f"{name}: an index is not between 0 and {length - 1}."
    return within(as_indices(name, indices, length, mode), low=0, high=length - 1, message=message)


@implements(np.unravel_index)
def _unravel_index(indices: Value, shape: Any, order: str = "C") -> tuple[Value, ...]:
    shape = as_ints(shape)
    flat = _in_range("np.unravel_index", indices, math.prod(shape))
    return tuple(flat // stride % n for stride, n in zip(_strides(shape, order), shape, strict=True))


@implements(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Sequence[Value], dims: Any, mode: Any = "raise", order: str = "C") -> Value:
    dims = as_ints(dims)
    if len(multi_index) != len(dims):
        raise ShapeError(f"np.ravel_multi_index: {len(multi_index)} indices do not match the shape {dims}.")
    modes = [mode] * len(dims) if isinstance(mode, str) else mode
    parts = [_in_range("np.ravel_multi_index", *each) for each in zip(multi_index, dims, modes, strict=True)]
    return sum(part * stride for part, stride in zip(parts, _strides(dims, order), strict=True))


@implements(np.ix_)
def _ix(*args: Value) -> tuple[Value, ...]:
    vectors = [as_array(x) for x in args]
    if any(x.ndim != 1 for x in vectors):
        raise ShapeError(f"np.ix_ takes vectors, not shapes {[x.shape for x in vectors]}.")
    vectors = [np.flatnonzero(x) if x.dtype == bool else x if x.size else x.astype(np.intp) for x in vectors]
    return tuple(x.reshape([x.size if i == k else 1 for i in range(len(args))]) for k, x in enumerate(vectors))
