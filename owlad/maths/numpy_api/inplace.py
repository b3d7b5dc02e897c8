"""NumPy's functions that write into their first argument, in terms of assignment."""

import functools
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack, value_of
from owlad.arrays.handles import Array
from owlad.arrays.indices import conform, is_traced, normalise
from owlad.arrays.write_log import atomic
from owlad.builders.composite import implements
from owlad.core.broadcasting import cast, dtype_of, shape_of
from owlad.core.level import known
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ArgumentTypeError, IndexingError, ShapeError, TracingError
from owlad.maths.ops.index_operands import selected_shape
from owlad.maths.ops.indexing import getitem, scatter
from owlad.tracing.numpy_protocols import STORED
from owlad.tracing.traced import Traced


def _writes(key: Any) -> Function:
    """Register a function that writes. If the destination is a plain array, NumPy's own function runs."""
    original = getattr(*key) if isinstance(key, tuple) else key

    def register(function: Function) -> Function:
        @implements(key, wrap=None)
        @atomic
        @functools.wraps(function)
        def call(a: Value, *args: Any, **kw: Any) -> None:
            if isinstance(a, Array):
                return function(a, *args, **kw)
            if isinstance(a, Traced):
                a[...] = 0  # The value is immutable, so this raises an error that names the remedy.
            return original(a, *[_storable(x, a) for x in args], **{name: _storable(x, a) for name, x in kw.items()})

        return function

    return register


def _storable(x: Any, a: np.ndarray) -> Any:
    if type(x) is tuple:
        return tuple(_storable(item, a) for item in x)
    if isinstance(value := value_of(x), Traced):
        if dtype_of(a).kind != "O":
            raise TracingError(STORED)
        return np.asarray(x)
    return value


@_writes(np.copyto)
def _copyto(dst: Array, src: Value, casting: Any = "same_kind", where: Value = True) -> None:
    src = pack(src)
    kind = np.result_type(dst.dtype, src) if type(src) in (bool, int, float, complex) else dtype_of(src)
    if not np.can_cast(kind, dst.dtype, casting):
        raise ArgumentTypeError(f"np.copyto: cannot cast {kind} to {dst.dtype} under the rule {casting!r}.")
    dst[...] = src if where is True else np.where(pack(where), src, dst)


@_writes(np.put)
def _put(a: Array, ind: Value, v: Value, mode: str = "raise") -> None:
    places = np.ravel(value_of(ind))
    if mode not in ("raise", "wrap", "clip"):
        raise ArgumentError(f"np.put: mode must be 'raise', 'wrap' or 'clip', not {mode!r}.")
    if mode != "raise":
        places = places % a.size if mode == "wrap" else np.clip(places, 0, a.size - 1)
    a.flat[places] = v


def _mask_for(name: str, a: Array, mask: Value) -> Value:
    mask = value_of(mask)
    if np.size(mask) != a.size:
        raise ShapeError(f"{name}: the mask has shape {shape_of(mask)}, but the array has shape {a.shape}.")
    return np.ravel(mask) != 0


@_writes(np.putmask)
def _putmask(a: Array, mask: Value, values: Value) -> None:
    mask, values = _mask_for("np.putmask", a, mask), np.ravel(value_of(values))
    if values.size:
        a[...] = np.where(mask, values[np.arange(a.size) % values.size], np.ravel(a)).reshape(a.shape)


@_writes(np.place)
def _place(arr: Array, mask: Value, vals: Value) -> None:
    mask, values = _mask_for("np.place", arr, mask), np.ravel(value_of(vals))
    if values.size:
        turns = (np.cumsum(mask) - 1) % values.size
        arr[...] = np.where(mask, getitem(values, turns), np.ravel(arr)).reshape(arr.shape)
    elif np.any(mask):
        raise ArgumentError("np.place: cannot insert from an empty array.")


@_writes(np.fill_diagonal)
def _fill_diagonal(a: Array, val: Value, wrap: bool = False) -> None:
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ShapeError(f"np.fill_diagonal needs a matrix, or an array with equal axes, not shape {a.shape}.")
    n = a.shape[1]
    end = n * n if a.ndim == 2 and not wrap else None
    a.flat[: end : sum(n**k for k in range(a.ndim))] = val


@_writes(np.put_along_axis)
def _put_along_axis(arr: Array, indices: Value, values: Value, axis: int | None) -> None:
    indices = value_of(indices)
    if np.ndim(indices) != (1 if axis is None else arr.ndim):
        raise ShapeError("np.put_along_axis: `indices` and the array must have equally many axes.")
    if axis is None:
        arr.flat[indices] = conform(value_of(values), indices.shape, arr.dtype)
        return
    if not -arr.ndim <= axis < arr.ndim:
        raise IndexingError(f"np.put_along_axis: axis {axis} is out of bounds for an array with {arr.ndim} axes.")
    index = list(np.indices(arr.shape, sparse=True))
    index[axis] = indices
    arr[tuple(index)] = values


def _at(ufunc: np.ufunc, a: Array, indices: Any, *operands: Value) -> None:
    """``ufunc.at``: an entry that is named several times is updated that many times."""
    index = normalise(indices)
    shape = selected_shape(a.shape, index)
    operands = tuple(np.ravel(np.broadcast_to(value_of(b), shape)) for b in operands)
    if is_traced(index):
        if ufunc in (np.add, np.subtract):
            changes = cast(operands[0], a.dtype).reshape(shape)
            a[...] = ufunc(a, scatter(a.shape, a.dtype, [(index, changes)]))
            return
        index = tuple(known(part) for part in index)
    places = np.ravel(a.places(index))
    targets, which, counts = np.unique(places, return_inverse=True, return_counts=True)
    if ufunc in (np.add, np.subtract):
        totals = scatter(targets.shape, a.dtype, [((which,), cast(operands[0], a.dtype))])
        a.write_places(targets, ufunc(a.read_places(targets), totals))
        return
    # Round k applies the k-th update of every entry that has one.
    order, starts = np.argsort(which, kind="stable"), np.cumsum(counts) - counts
    for k in range(counts.max(initial=0)):
        turn = order[starts[counts > k] + k]
        updated = ufunc(a.read_places(places[turn]), *(b[turn] for b in operands))
        a.write_places(places[turn], cast(updated, a.dtype))


for _ufunc in {x for x in vars(np).values() if isinstance(x, np.ufunc) and x.nout == 1 and x.signature is None}:
    _writes((_ufunc, "at"))(functools.partial(_at, _ufunc))
