"""The words of Owl's vocabulary that NumPy lacks. None of them modifies its argument."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.arrays.indices import conform, normalise
from owlad.builders.composite import composite
from owlad.core.broadcasting import result_dtype, shape_of
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.concatenate import stack
from owlad.maths.ops.index_operands import selected_shape
from owlad.maths.ops.indexing import getitem, put, scatter
from owlad.maths.ops.reductions import l2norm
from owlad.tracing.traced import Traced


@composite
def cross_entropy(x: Value, y: Value) -> Value:
    """−Σ x log y. A term with x = y = 0 is 0."""
    x, y = pack(x), pack(y)
    return -np.sum(x * np.log(np.where((x == 0) & (y == 0), 1, y)))


@composite
def clip_by_value(a: Value, amin: Value = None, amax: Value = None) -> Value:
    """`a` limited to [amin, amax], entry by entry."""
    return np.clip(pack(a), *(x if x is None else pack(x) for x in (amin, amax)))


@composite
def clip_by_l2norm(a: Value, clip_norm: Value) -> Value:
    """`a`, scaled down if need be so that its L2 norm is at most `clip_norm`."""
    a = pack(a)
    if not isinstance(clip_norm, Traced) and not np.all(clip_norm > 0):
        raise ArgumentError(f"clip_by_l2norm: clip_norm must be positive, not {clip_norm}.")
    return a * (clip_norm / np.maximum(l2norm(a), clip_norm))


@composite
def get_slice(a: Value, index: Any) -> Value:
    """A copy of ``a[index]``, for any NumPy index such as ``np.s_[1:3]``."""
    part = getitem(pack(a), index)
    return part.copy() if type(part) is np.ndarray else part


def _widened(a: Value, value: Value) -> tuple[Value, Value]:
    a, value = pack(a), pack(value)
    dtype = result_dtype(a, value)
    return (a if a.dtype.kind == dtype.kind else a.astype(dtype)), value


@composite
def set_slice(a: Value, index: Any, value: Value) -> Value:
    """A copy of `a` with `value` at `index`.

    Examples
    --------
    >>> set_slice(np.zeros(3), np.s_[1:], 7.0)
    array([0., 7., 7.])
    """
    a, value = _widened(a, value)
    return put(a, [(normalise(index), value)])


@composite
def add_slice(a: Value, index: Any, value: Value) -> Value:
    """A copy of `a` with `value` added at `index`. Repeated indices add up."""
    (a, value), index = _widened(a, value), normalise(index)
    return a + scatter(a.shape, a.dtype, [(index, conform(value, selected_shape(a.shape, index), a.dtype))])


# NumPy has one kind of index where Owl has four.
get_fancy = get_item = get_row = get_slice
set_fancy = set_item = set_slice
add_item = add_row = add_slice


@composite
def of_rows(rows: Sequence[Value]) -> Value:
    """The matrix with these rows, each a vector or a 1×n matrix."""
    rows = [pack(row) for row in rows]
    return stack([row[0] if shape_of(row)[:-1] == (1,) else row for row in rows])


@composite
def to_rows(a: Value) -> list[Value]:
    """The rows of a matrix, as a list of vectors."""
    a = pack(a)
    return [get_slice(a, i) for i in range(len(a))]


@composite
def of_arrays(entries: Sequence[Sequence[Value]]) -> Value:
    """The array with these entries, given as nested lists of scalars.

    Examples
    --------
    >>> import owlad
    >>> print(owlad.grad(lambda k: of_arrays([[0, 1], [-k, -2 * k]]).sum())(1.0))
    -3.0
    """
    return np.copy(pack(entries))


@composite
def to_arrays(a: Value) -> list[list[Value]]:
    """The entries of a matrix, as a list of lists of scalars."""
    return [list(row) for row in pack(a)]


def map_by_row(f: Function, a: Value) -> Value:
    """The results of `f` on each row of `a`, stacked."""
    return stack([f(row) for row in to_rows(a)])


def init_2d(rows: int, columns: int, f: Function) -> Value:
    """The matrix whose entry (i, j) is ``f(i, j)``."""
    if min(rows, columns) < 0:
        raise ShapeError(f"init_2d: a matrix cannot have {rows} rows and {columns} columns.")
    return of_arrays([f(i, j) for i in range(rows) for j in range(columns)]).reshape(rows, columns)
