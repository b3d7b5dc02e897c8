"""reduce, accumulate, reduceat and outer, for each of NumPy's ufuncs of two operands."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.composite import composite
from owlad.core.level import known
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, IndexingError
from owlad.maths.ops.concatenate import concatenate, stack
from owlad.maths.ops.cumulative import SCANS
from owlad.maths.ops.indexing import along, cut, scatter
from owlad.maths.ops.reductions import in_dtype, included, kept_shape, log_sum_exp
from owlad.maths.ops.shapes import as_array, as_axes, as_axis
from owlad.tracing.registry import NUMPY

_REDUCTIONS: dict[Any, Function] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.fmax: np.nanmax,
    np.fmin: np.nanmin,
    np.logical_and: np.all,
    np.logical_or: np.any,
    np.logaddexp: log_sum_exp,
}
_ASSOCIATIVE = {*_REDUCTIONS, np.logaddexp2, np.hypot, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor}


def _prepared(ufunc: np.ufunc, array: Value, dtype: Any) -> Value:
    """The operand in the dtype that NumPy would work in."""
    a = as_array(array)
    return in_dtype(a, ufunc.reduce(np.ones(1, a.dtype), dtype=dtype).dtype)


def _fold(ufunc: np.ufunc, rows: Value, mask: Value, total: Value) -> Value:
    """Combine the rows in turn, skipping the entries outside `mask`."""
    for k, row in enumerate(rows):
        if total is None:
            total = row
        else:
            total = ufunc(total, row) if mask is None else np.where(mask[k], ufunc(total, row), total)
    return np.broadcast_to(total, rows.shape[1:])[()]


def _reduce(
    ufunc: np.ufunc,
    array: Value,
    axis: Any = 0,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Value = None,
    where: Value = True,
) -> Value:
    a = _prepared(ufunc, array, dtype)
    axes = as_axes(axis, a.ndim) if a.shape else ()
    length = math.prod(a.shape[i] for i in axes)
    if initial is None and (where is not True or not length or ufunc not in _REDUCTIONS):
        initial = ufunc.identity
        if initial is None and (where is not True or not length):
            raise ArgumentError(
                f"np.{ufunc.__name__}.reduce has no identity: with `where` or no entries, give `initial`."
            )
    initial = None if initial is None else in_dtype(initial, a.dtype)
    if ufunc in _REDUCTIONS and length:
        c = _REDUCTIONS[ufunc](included(a, where, initial if ufunc.identity is None else ufunc.identity), axes)
        c = c if initial is None else ufunc(initial, c)
    elif len(axes) > 1 and ufunc not in _ASSOCIATIVE:
        raise ArgumentError(f"np.{ufunc.__name__}.reduce depends on the order of entries, so it takes one axis.")
    else:

        def rows(x: Value) -> Value:
            x = np.moveaxis(np.broadcast_to(x, a.shape), axes, range(len(axes)))
            return x.reshape((length, *x.shape[len(axes) :]))

        c = _fold(ufunc, rows(a), None if where is True else rows(pack(where)), initial)
    return in_dtype(c.reshape(kept_shape(a.shape, axes)) if keepdims else c, a.dtype)


def _accumulate(ufunc: np.ufunc, array: Value, axis: int = 0, dtype: Any = None) -> Value:
    a = _prepared(ufunc, array, dtype)
    axis = as_axis(axis, a.ndim)
    if ufunc in SCANS:
        return SCANS[ufunc](a, axis, a.dtype)
    if ufunc not in _ASSOCIATIVE and a.size:
        return stack(list(itertools.accumulate(np.moveaxis(a, axis, 0), ufunc)), axis)
    # Each pass doubles the number of entries that a result covers, so log₂ n passes are enough.
    run = 1
    while run < a.shape[axis]:
        a = concatenate([cut(a, axis, None, run), ufunc(cut(a, axis, None, -run), cut(a, axis, run, None))], axis)
        run *= 2
    return a


def _reduceat(ufunc: np.ufunc, array: Value, indices: Any, axis: int = 0, dtype: Any = None) -> Value:
    a, starts = _prepared(ufunc, array, dtype), np.array(known(pack(indices)), np.intp)
    axis = as_axis(axis, a.ndim)
    if starts.ndim != 1 or np.any((starts < 0) | (starts >= a.shape[axis])):
        raise IndexingError(f"np.{ufunc.__name__}.reduceat needs a vector of indices from 0 to {a.shape[axis] - 1}.")
    if not starts.size:
        return cut(a, axis, 0, 0)
    ends = np.maximum(np.append(starts[1:], a.shape[axis]), starts + 1)
    if ufunc is np.add and np.all(starts[1:] > starts[:-1]):
        segments = np.repeat(np.arange(len(starts)), ends - starts)
        shape = (*a.shape[:axis], len(starts), *a.shape[axis + 1 :])
        return scatter(shape, a.dtype, [(along(axis, segments), cut(a, axis, starts[0], None))])
    return stack([_reduce(ufunc, cut(a, axis, *run), axis, a.dtype) for run in zip(starts, ends, strict=True)], axis)


def _outer(ufunc: np.ufunc, a: Value, b: Value, /, **options: Any) -> Value:
    a, b = as_array(a), as_array(b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b, **options)


_METHODS: dict[str, Function] = {"reduce": _reduce, "accumulate": _accumulate, "reduceat": _reduceat, "outer": _outer}

for _ufunc in vars(np).values():
    if isinstance(_ufunc, np.ufunc) and _ufunc.nin == 2 and _ufunc.signature is None:
        for _name, _method in _METHODS.items():
            NUMPY[_ufunc, _name] = composite(functools.partial(_method, _ufunc))
