"""NumPy's constructors, giving float arrays that accept traced values while a transform runs."""

import enum
import functools
from typing import Any

import numpy as np

from owlad.arrays.conversion import holds_traced, pack
from owlad.arrays.handles import Array, Handle, fillable, hold
from owlad.core.level import is_live, live, running
from owlad.core.spec import Function, Value
from owlad.tracing.foreign_operands import has_labels
from owlad.tracing.traced import Traced

_OF_SEQUENCES = (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack, np.block)


def as_fillable(result: Any) -> Any:
    """A new float array, wrapped so that it accepts traced values. Unlike `hold`, this wraps a 0-d array too."""
    if type(result) is np.ndarray and result.dtype.kind in "fc" and fillable():
        return Array(result)
    return type(result)(map(as_fillable, result)) if type(result) in (tuple, list) else result


def _is_object(dtype: Any) -> bool:
    return dtype is not None and np.dtype(dtype).kind == "O"


def _packed(x: Any, function: Function) -> Any:
    """An argument with its lists of traced values packed into arrays, since NumPy's dispatch does not look in lists."""
    if not holds_traced(x):
        return x
    if function in _OF_SEQUENCES:
        return x if function is np.block or isinstance(x, Traced) else [pack(item) for item in x]
    return pack(x)


def constructor(function: Function) -> Function:
    """Wrap a NumPy function that makes arrays, so that its arguments and its results can hold traced values."""

    @functools.wraps(function)
    def construct(*args: Any, **kw: Any) -> Any:
        args = tuple(_packed(x, function) for x in args)
        result = function(*args, **kw)
        first = result[0] if type(result) in (tuple, list) and result else result
        given = [x for x in (*args, *kw.values()) if type(x) is np.ndarray]
        if type(first) is np.ndarray and any(np.may_share_memory(x, first) for x in given):
            return result  # Not new: the diagonal of a plain matrix, or an `out`.
        if function in (np.empty, np.empty_like) and type(result) is np.ndarray and running():
            result.fill(0)  # `checkpoint` would take leftover bytes for state that changes between its runs.
        return as_fillable(result)

    return construct


@functools.wraps(np.array)
def array(object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0, **kw: Any) -> Value:
    if isinstance(copy, enum.Enum):  # The array API's wrappers pass NumPy's private names for the three modes.
        copy = {"ALWAYS": True, "NEVER": False}.get(copy.name)
    if _is_object(dtype) or not (holds_traced(object) if running() else is_live(object)):
        result = np.array(object, dtype, copy=copy, order=order, ndmin=ndmin, **kw)
        if copy or type(object) in (list, tuple) or type(result) is not np.ndarray:
            return as_fillable(result)
        shareable = result.dtype.kind in "fc" and result.flags.writeable and fillable()
        return Array.sharing(result) if shareable else result
    if has_labels(object):
        object = object.values
    a = pack(object)
    if not isinstance(a, Traced):
        return as_fillable(np.array(a, dtype, order=order, ndmin=ndmin))
    if dtype is not None and a.dtype != dtype:
        a = a.astype(dtype)
    if not isinstance(a, Handle):
        return a.reshape((1,) * (ndmin - a.ndim) + a.shape)  # Inside a rule, where nothing is written.
    if (copy and a is object) or not isinstance(a, Array) or not _is_in_order(a, order):
        a = np.copy(a, order or "K")
    return a if a.ndim >= ndmin else a[(None,) * (ndmin - a.ndim)]


def _is_in_order(a: Array, order: Any) -> bool:
    return order not in ("C", "F") or a.flags[order]


def _converter(function: Function, **defaults: Any) -> Function:
    @functools.wraps(function)
    def convert(a: Any, dtype: Any = None, *args: Any, **kw: Any) -> Value:
        if not running() and not is_live(a):
            return function(a, dtype, *args, **kw)
        kw.pop("device", None)
        return array(a, dtype, **{"copy": None, **defaults, **dict(zip(["order"], args, strict=False)), **kw})

    return convert


asarray = _converter(np.asarray)
asanyarray = _converter(np.asanyarray, subok=True)
ascontiguousarray = _converter(np.ascontiguousarray, order="C", ndmin=1)
asfortranarray = _converter(np.asfortranarray, order="F", ndmin=1)


@functools.wraps(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", **kw: Any) -> Value:
    if not holds_traced(fill_value) or _is_object(dtype):
        return as_fillable(np.full(shape, fill_value, dtype, order, **kw))
    fill = pack(fill_value)
    return _filled(np.zeros(shape, fill.dtype if dtype is None else dtype, order, **kw), fill)


@functools.wraps(np.full_like)
def full_like(a: Any, fill_value: Any, *args: Any, **kw: Any) -> Value:
    if holds_traced(a) or not holds_traced(fill_value):
        return constructor(np.full_like)(a, fill_value, *args, **kw)
    return _filled(np.zeros_like(a, *args, **kw), pack(fill_value))


def _filled(zeros: np.ndarray, fill: Value) -> Value:
    result = Array(zeros)
    result[...] = fill
    return result if result.dtype.kind in "fc" else hold(live(result))


@functools.wraps(np.fromiter)
def fromiter(iter: Any, dtype: Any, count: int = -1, **kw: Any) -> Value:
    if not fillable():
        return np.fromiter(iter, dtype, count, **kw)
    items = list(iter) if count < 0 else [item for _, item in zip(range(count), iter, strict=False)]
    return array(items, dtype) if holds_traced(items) else as_fillable(np.fromiter(items, dtype, count, **kw))


@functools.wraps(np.arange)
def arange(*args: Any, **kw: Any) -> Value:
    if kw.keys() - {"dtype"} or not 0 < len(args) < 4 or not holds_traced(args):
        return as_fillable(np.arange(*args, **kw))
    # The number of entries is piecewise constant, and each entry is linear in start and step.
    start, stop, step = (0, args[0], 1) if len(args) == 1 else (*args, 1)[:3]
    count = max(int(np.ceil((stop - start) / step)), 0)
    return array(start + step * np.arange(count, dtype=np.result_type(*args)), kw.get("dtype"))


@functools.wraps(np.asarray_chkfinite)
def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Value:
    a = asarray(a, dtype, order)
    if a.dtype.kind in "fc" and not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a


@functools.wraps(np.require)
def require(a: Any, dtype: Any = None, requirements: Any = None, **kw: Any) -> Value:
    if not holds_traced(a):
        return np.require(a, dtype, requirements, **kw)
    flags = {name[0].upper() for name in requirements or ()}
    a = asarray(a, dtype, "F" if "F" in flags else "C" if "C" in flags else None)
    return a if all(a.flags[flag] for flag in flags & {"O", "W"}) else a.copy("K")
