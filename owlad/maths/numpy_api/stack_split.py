"""NumPy's variants of concatenate and split, such as hstack and block, and the atleast_nd functions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.composite import implements
from owlad.core.broadcasting import shape_of
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentTypeError, ShapeError
from owlad.maths.ops.concatenate import concatenate, split
from owlad.maths.ops.shapes import as_array, reshape, with_axes
from owlad.tracing.registry import NUMPY


def _as_volume(a: Value) -> Value:
    a = with_axes(a, 2)
    return a if a.ndim > 2 else reshape(a, (*a.shape, 1))


def _each(function: Function) -> Function:
    return lambda *arrays: function(arrays[0]) if len(arrays) == 1 else tuple(map(function, arrays))


NUMPY[np.atleast_1d] = _each(lambda a: with_axes(a, 1))
NUMPY[np.atleast_2d] = _each(lambda a: with_axes(a, 2))
NUMPY[np.atleast_3d] = _each(_as_volume)


@implements(np.hstack)
def _hstack(tup: Sequence[Value], *, dtype: Any = None, casting: Any = None) -> Value:
    parts = [with_axes(x, 1) for x in tup]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype)


@implements(np.vstack)
def _vstack(tup: Sequence[Value], *, dtype: Any = None, casting: Any = None) -> Value:
    return concatenate([with_axes(x, 2) for x in tup], 0, dtype=dtype)


@implements(np.dstack)
def _dstack(tup: Sequence[Value]) -> Value:
    return concatenate([_as_volume(x) for x in tup], 2)


@implements(np.column_stack)
def _column_stack(tup: Sequence[Value]) -> Value:
    return concatenate([x if x.ndim > 1 else reshape(x, (x.size, 1)) for x in map(as_array, tup)], 1)


@implements(np.append)
def _append(arr: Value, values: Value, axis: int | None = None) -> Value:
    return concatenate([arr, values], axis)


def _nesting(blocks: Any) -> tuple[int, int]:
    """How deep the lists go, and the most axes that any block has."""
    if type(blocks) is tuple:
        raise ArgumentTypeError("np.block: only lists can arrange blocks. Write the tuple as a list.")
    if type(blocks) is not list:
        return 0, len(shape_of(pack(blocks)))
    inner = [_nesting(item) for item in blocks]
    if len({depth for depth, _ in inner}) != 1:
        raise ShapeError("np.block: the lists must not be empty, and must all be nested equally deep.")
    return inner[0][0] + 1, max(ndim for _, ndim in inner)


@implements(np.block)
def _block(arrays: Any) -> Value:
    depth, ndim = _nesting(arrays)

    def join(blocks: Any, remaining: int) -> Value:
        if not remaining:
            return with_axes(blocks, max(depth, ndim))
        return concatenate([join(item, remaining - 1) for item in blocks], -remaining)

    return join(arrays, depth)


def _split_along(function: Function, least: int, axis: int) -> None:
    @implements(function, wrap=None)
    def parts(ary: Value, indices_or_sections: Any) -> list[Value]:
        ary = as_array(ary)
        if ary.ndim < least:
            raise ShapeError(f"np.{function.__name__} needs {least} or more axes, not shape {ary.shape}.")
        return split(ary, indices_or_sections, min(axis, ary.ndim - 1))


_split_along(np.vsplit, least=2, axis=0)
_split_along(np.hsplit, least=1, axis=1)
_split_along(np.dsplit, least=3, axis=2)

if hasattr(np, "unstack"):  # NumPy 2.1
    NUMPY[np.unstack] = lambda x, /, *, axis=0: tuple(np.moveaxis(x, axis, 0))


@implements(np.broadcast_arrays, wrap=None)
def _broadcast_arrays(*args: Value, subok: bool = False) -> tuple[Value, ...]:
    arrays = [as_array(x) for x in args]
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in arrays)
