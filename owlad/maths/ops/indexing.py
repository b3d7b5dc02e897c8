"""Indexing, as three linear ops: `getitem` reads, `scatter` adds at indices and is its adjoint, and `put` assigns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.arrays.indices import conform, is_basic, normalise
from owlad.builders.builtin import build_aiso, linear
from owlad.builders.composite import implements
from owlad.builders.fast_path import with_fast_path
from owlad.core.broadcasting import filled, shape_of
from owlad.core.level import bind, pattern_level, recording
from owlad.core.spec import Value
from owlad.errors import IndexingError, ShapeError
from owlad.maths.forms import Selected, Written
from owlad.maths.ops.index_operands import BatchedIndex, Index, assemble, check_masks, selected_shape, separate
from owlad.maths.ops.shapes import as_array, flat_or_along
from owlad.modes.batch import batch_size, spread
from owlad.modes.masked_adjoints import Scattered, masked
from owlad.tracing.registry import HOOKS
from owlad.tracing.traced import Traced

Pieces = Sequence[tuple[Index, Value]]


def getitem(a: Value, index: Any) -> Value:
    """``a[index]``."""
    index = normalise(index)
    if is_basic(index):
        return _getitem(a, index=index)
    check_masks(a.shape, index)
    (template,), arrays = separate([index])
    return bind(_getitem.spec, (a, *arrays), {"index": template})


def _getitem_ff(a: Value, *arrays: Value, index: Index) -> Value:
    return a[assemble([index], arrays)[0] if arrays else index]


def _getitem_dr(ap: Value, cp: Value, ca: Value, *arrays: Value, index: Index) -> Scattered:
    return Scattered(scatter, ap, assemble([index], arrays)[0] if arrays else index, ca)


def _getitem_batch(args: Any, batched: Any, index: Index) -> Value:
    a, *arrays = args
    size, ndim = batch_size(args, batched), a.ndim - batched[0]
    lifted = BatchedIndex(assemble([index], arrays)[0], iter(batched[1:]), size, ndim, stacked=batched[0])
    return lifted.to_items(getitem(a, lifted.index))


_getitem = linear(
    "getitem", _getitem_ff, _getitem_dr, batch=_getitem_batch, moves=True, extras=..., structure=Selected()
)
_getitem = with_fast_path(_getitem)


def writes_of(args: Sequence[Value], indices: Sequence[Index]) -> Pieces:
    """Pair indices with values. The operands are one value for each index, then the index arrays."""
    return list(zip(assemble(indices, args[len(indices) :]), args, strict=False))


def _batched_pieces(args: Any, batched: Any, indices: Any, size: int, shape: tuple[int, ...]) -> Pieces:
    flags, pieces = iter(batched[len(indices) :]), []
    for (index, value), flag in zip(writes_of(args, indices), batched, strict=False):
        lifted = BatchedIndex(index, flags, size, len(shape))
        if not flag:
            value = np.broadcast_to(value, (size, *selected_shape(shape, lifted.item)))
        pieces.append((lifted.index, lifted.from_items(value)))
    return pieces


def scatter(shape: tuple[int, ...], dtype: np.dtype, pieces: Pieces) -> Value:
    """Zeros, with each piece's value added at its normalised index. Repeats add up."""
    for index, value in pieces:
        if isinstance(value, Traced) or not is_basic(index):
            indices, arrays = separate([piece[0] for piece in pieces])
            operands = [piece[1] for piece in pieces] + arrays
            return bind(_scatter.spec, operands, {"indices": indices, "shape": shape, "dtype": dtype})
    return _add_up(shape, dtype, pieces, repeats=False)


def _add_up(shape: tuple[int, ...], dtype: np.dtype, pieces: Pieces, repeats: bool) -> Value:
    c, fresh = np.zeros(shape, dtype), True
    for index, value in pieces:
        if repeats and any(type(part) is np.ndarray and part.dtype != bool for part in index):
            np.add.at(c, index, value)
        elif fresh:
            c[index] = value
        else:
            c[index] += value
        fresh = False
    return c if shape else c[()]


def _scatter_ff(*args: Value, indices: Any, shape: tuple[int, ...], dtype: np.dtype) -> Value:
    return _add_up(shape, dtype, writes_of(args, indices), repeats=len(args) > len(indices))


def _scatter_df(idxs: Any, cp: Value, args: Any, tangents: Any, indices: Any, **kw: Any) -> Value:
    pieces = writes_of(args, indices)
    return scatter(cp.shape, cp.dtype, [(pieces[i][0], tangents[i]) for i in idxs])


def _scatter_dr(idxs: Any, args: Any, cp: Value, ca: Value, indices: Any, **kw: Any) -> list[Value]:
    pieces = writes_of(args, indices)
    return [getitem(ca, pieces[i][0]) for i in idxs]


def _scatter_batch(args: Any, batched: Any, indices: Any, shape: tuple[int, ...], dtype: np.dtype) -> Value:
    size = batch_size(args, batched)
    return scatter((size, *shape), dtype, _batched_pieces(args, batched, indices, size, shape))


_scatter = build_aiso(
    "scatter",
    _scatter_ff,
    _scatter_df,
    _scatter_dr,
    zeros=False,
    batch=_scatter_batch,
    linear=True,
    moves=True,
    structure=Written(adds=True),
)


def put(a: Value, writes: Pieces) -> Value:
    """A copy of `a` after ``a[index] = value`` for each write in turn, given normalised indices."""
    if len(writes) == 1 and (filled := _fill_traced_mask(a, *writes[0])) is not None:
        return filled
    values = [conform(value_of(value), selected_shape(a.shape, index), a.dtype) for index, value in writes]
    indices, arrays = separate([index for index, _ in writes])
    return bind(put_op.spec, [a, *values, *arrays], {"indices": indices})


def _fill_traced_mask(a: Value, index: Index, value: Value) -> Value:
    """``a[mask] = constant`` as a `where`, whose shapes do not depend on the mask."""
    if len(index) != 1 or not isinstance(mask := index[0], Traced) or mask.dtype != bool:
        return None
    rest = a.shape[mask.ndim :]
    if len(shape_of(value)) > len(rest):
        return None
    check_masks(a.shape, index)
    return np.where(mask.reshape(mask.shape + (1,) * len(rest)), conform(value, rest, a.dtype), a)


def _put_ff(a: Value, *args: Value, indices: Any) -> Value:
    c = np.array(a, order="C" if 0 in a.strides else "K")
    for index, value in writes_of(args, indices):
        c[index] = value
    return c


def _put_df(idxs: Any, cp: Value, args: Any, tangents: Any, indices: Any) -> Value:
    count = 1 + len(indices)
    return bind(put_op.spec, [*filled(args[:count], tangents[:count]), *args[count:]], {"indices": indices})


def _put_dr(idxs: Any, args: Any, cp: Value, ca: Value, indices: Any) -> list[Value]:
    writes = writes_of(args[1:], indices)
    survivors = _survivors(cp.shape, writes)

    def rest() -> Value:
        # Compiled code writes these zeros in place, and a sparsity pattern can rely on them. Neither needs the mask.
        if isinstance(ca, Traced) and (recording() or pattern_level(ca)):
            return masked(put(ca, [(index, 0) for index, _ in writes]), survivors[0], zeroed=True, exact=True)
        return masked(ca, survivors[0])

    return [masked(getitem(ca, writes[i - 1][0]), survivors[i]) if i else rest() for i in idxs]


def _survivors(shape: tuple[int, ...], writes: Pieces) -> list[Value]:
    """For the array and then each written value, which entries no later write replaced."""
    if all(is_basic(index) for index, _ in writes):
        free, survivors = np.ones(shape, bool), []
        for index, _ in reversed(writes):
            survivors.append(free[index].copy())
            free[index] = False
        return [free, *reversed(survivors)]
    # Index arrays may repeat an entry, or be traced. Write serial numbers, and see which remain.
    serials, start = [], 0
    for index, value in writes:
        serials.append((index, np.arange(start, start + value.size).reshape(value.shape)))
        start += value.size
    last = put(np.full(shape, -1), serials)
    return [last < 0, *(getitem(last, index) == serial for index, serial in serials)]


def _put_batch(args: Any, batched: Any, indices: Any) -> Value:
    size = batch_size(args, batched)
    a = spread(args, batched)[0] if not batched[0] else args[0]
    return put(a, _batched_pieces(args[1:], batched[1:], indices, size, a.shape[1:]))


put_op = build_aiso(
    "put",
    _put_ff,
    _put_df,
    _put_dr,
    zeros=False,
    batch=_put_batch,
    linear=True,
    moves=True,
    structure=Written(adds=False),
)

HOOKS.get_basic = _getitem
HOOKS.getitem = getitem
HOOKS.put = put


def along(axis: int, part: Any) -> Index:
    """The index that applies `part` to a non-negative `axis`."""
    return (*(slice(None),) * axis, part)


def cut(a: Value, axis: int, start: int | None, stop: int | None, step: int | None = None) -> Value:
    """``a[start:stop:step]`` along a non-negative `axis`."""
    return a[along(axis, slice(start, stop, step))]


@implements(np.take_along_axis)
def take_along_axis(arr: Value, indices: Value, axis: int | None = -1) -> Value:
    """From each 1-d slice of `arr` along `axis`, the entries at the matching slice of `indices`."""
    (arr, axis), indices = flat_or_along(arr, axis), as_array(indices)
    if indices.ndim != arr.ndim:
        raise ShapeError(f"np.take_along_axis: shapes {arr.shape} and {indices.shape} must have equally many axes.")
    if indices.dtype.kind not in "iu":
        raise IndexingError(f"np.take_along_axis: the indices must be integers, not {indices.dtype}.")
    lanes = np.indices((*arr.shape[:axis], 1, *arr.shape[axis + 1 :]), sparse=True)
    return getitem(arr, (*lanes[:axis], indices, *lanes[axis + 1 :]))
