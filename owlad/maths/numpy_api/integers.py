"""Arithmetic on indices, which are traced when they come from a batch or a graph."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.builders.composite import implements
from owlad.errors import ShapeError
from owlad.maths.numpy_api.take_choose import as_indices
from owlad.maths.ops.assertions import within
from owlad.maths.ops.shapes import Shape, as_array, as_ints
from owlad.tracing.registry import Value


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
