"""NumPy's two override protocols: find a function in the registry, and honour `out=` and its like."""

import inspect
import os
from functools import partial
from typing import Any

import numpy as np

from owlad.core.level import Layer, is_live, live
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentTypeError, OwladError, ShapeError, TracingError, UnsupportedError
from owlad.tracing.doubts import out_of_sight, refused, untraced
from owlad.tracing.foreign_operands import ORDINARY, has_labels, has_own_arithmetic, takes_over
from owlad.tracing.registry import HOOKS, NUMPY, REMEDIES, public_name

STORED = (
    "A traced value was stored in a plain NumPy array, which would lose its derivative.\n"
    "Make the array with np.zeros_like(x), or write `import owlad.numpy as np`. "
    "That module's np.array(a) also turns any plain array into one that can be filled."
)

_NDARRAY_UFUNC, _NDARRAY_FUNCTION = np.ndarray.__array_ufunc__, np.ndarray.__array_function__

_NEVER_SCALAR = frozenset(
    {np.where, np.select, np.piecewise, np.block, np.broadcast_to, np.expand_dims, np.resize, np.roll, np.tile}
    | {np.tensordot, np.linalg.tensordot, np.cross, np.cov, np.i0, np.real_if_close}
)
"""NumPy gives these functions' results as 0-d arrays, which can be written to, and not as scalars."""


class Protocols(Layer):
    """What makes NumPy hand a call with a traced argument to owlad."""

    __slots__ = ()
    __array_priority__ = 2000.0

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **kw: Any) -> Value:
        function = NUMPY.get(ufunc)
        if function and method == "__call__" and not kw and ORDINARY.issuperset(map(type, args)):
            return function(*args)
        for other in (*args, *kw.get("out", ())):
            if takes_over(self, other, ufunc):
                if hasattr(type(other), "__array_ufunc__") and type(other).__array_ufunc__ is not _NDARRAY_UFUNC:
                    return NotImplemented
                if not hasattr(type(other), "__array__"):
                    message = f"{public_name(ufunc)} cannot take a traced value with a {type(other).__name__}."
                    raise refused(TracingError(f"{message} Use that class's own operators, or an array."), self)
        if method != "__call__":
            return _call_function(self, (ufunc, method), getattr(ufunc, method), args, kw)
        if function is None:
            return _call_untraced(self, ufunc, ufunc, args, kw)
        if kw:
            return _call_ufunc(ufunc, function, args, **kw)
        return HOOKS.with_labels(ufunc, *args) if len(args) > 1 and any(map(has_labels, args)) else function(*args)

    def __array_function__(self, function: Function, types: Any, args: Any, kw: Any) -> Value:
        for kind in types:
            if kind not in ORDINARY and has_own_arithmetic(kind) and kind.__array_function__ is not _NDARRAY_FUNCTION:
                out_of_sight(f"{kind.__name__}'s own {public_name(function)}", self)
                return NotImplemented
        return _call_function(self, function, function, args, kw)

    if os.environ.get("SCIPY_ARRAY_API"):  # Only then: other libraries also treat a value with this method differently.

        def __array_namespace__(self, api_version: str | None = None) -> Any:
            """SciPy's name for NumPy. Given that, scipy.special's wrappers call their ufuncs, which come back here."""
            from scipy._lib._array_api import array_namespace

            return array_namespace(np.empty(0))

    def _held(self, result: Value) -> Value:
        """The plain result of a function of this value, in the form that its caller expects."""
        return result

    def _as_array(self, result: Value) -> Value:
        """A result, as a 0-d array if it is a scalar. Only handles tell the two apart."""
        return result

    def _stored(self: Value, result: Value) -> Value:
        """This value, after it has served as the `out` of a function."""
        self[...] = result
        return self


def _call_function(self: Protocols, key: Any, original: Function, args: Any, kw: dict[str, Any]) -> Value:
    function = NUMPY.get(key)
    if function is None:
        return _call_untraced(self, key, original, args, kw)
    out = None
    if kw:
        kw = {name: x for name, x in kw.items() if x is not np._NoValue}
        out = kw.pop("out", None)
        if not args and (first := next(iter(_parameters(original)), "")) in kw:
            args = (kw.pop(first),)  # owlad may have another name for it.
    try:
        result = function(*args, **kw)
    except (TypeError, UnsupportedError) as error:
        given = kw if out is None else {**kw, "out": out}
        if not any(map(is_live, (*args, *given.values()))):
            return _call_untraced(self, key, original, args, given)
        if isinstance(error, OwladError) or (mismatch := _mismatch(function, args, kw)) is None:
            if not isinstance(error, ShapeError):  # NumPy would have raised that one too.
                refused(error, self)
            raise
        # owlad's functions take `out`, and whatever follows it, only by keyword.
        names = _parameters(original)[: len(args)]
        if "out" in names:
            k = names.index("out")
            return _call_function(self, key, original, args[:k], dict(zip(names[k:], args[k:], strict=True)) | given)
        message = f"{public_name(key)} of a traced value: {mismatch}. Leave that argument out."
        raise refused(UnsupportedError(message), self) from None
    if out is not None:
        return _store(out, result)
    return self._as_array(result) if key in _NEVER_SCALAR else result


def _mismatch(function: Function, args: Any, kw: dict[str, Any]) -> TypeError | None:
    try:
        inspect.signature(function).bind(*args, **kw)
    except TypeError as mismatch:
        return mismatch
    return None


def _parameters(function: Function) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:  # NumPy 2.0 gives its C functions no signature.
        return ["a", "b", "out"] if function is np.dot else []


def _call_ufunc(
    ufunc: np.ufunc, function: Function, args: Any, out: Any = None, where: Value = True, dtype: Any = None, **rest: Any
) -> Value:
    if ufunc.signature and ufunc is not np.matmul:
        function = partial(function, **{name: rest.pop(name) for name in ("axis", "axes", "keepdims") if name in rest})
    if unknown := rest.keys() - {"casting", "order", "subok"}:
        raise refused(UnsupportedError(f"{public_name(ufunc)} of a traced value cannot take {sorted(unknown)}."))
    if dtype is not None and np.dtype(dtype).kind in "fc":
        args = [x.astype(dtype) if hasattr(x, "astype") else x for x in args]
    if where is True:
        result = function(*args)
    else:
        with np.errstate(all="ignore"):  # NumPy would not have evaluated the other entries.
            result = function(*args)
        if isinstance(result, tuple):
            raise refused(
                UnsupportedError(f"{public_name(ufunc)} of a traced value cannot take `where`. Use np.where.")
            )
    if dtype is not None:
        result = result.astype(dtype, copy=False)
    if out is None:
        return result if where is True else np.where(where, result, result.dtype.type(0))
    return _store(out, result, rest.get("casting", "same_kind"), where)


def _store(out: Any, result: Value, casting: Any = "same_kind", where: Value = True) -> Value:
    """Honour ``out=``, which is also how NumPy spells ``plain += x``."""
    if isinstance(out, tuple):
        if len(out) > 1:
            return tuple(r if o is None else _store(o, r, casting) for o, r in zip(out, result, strict=True))
        (out,) = out
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise ArgumentTypeError(f"Cannot store a {result.dtype} result in a {out.dtype} array.")
    if result.ndim > out.ndim:
        raise ShapeError(f"`out` has shape {out.shape}, which does not fit a result of shape {result.shape}.")
    if where is not True:
        np.copyto(out, result, "unsafe", where=where)
        return out
    if isinstance(out, Protocols):
        return out._stored(result)
    out[...] = result if out.dtype == object else untraced(result, STORED)
    return out


def _call_untraced(self: Protocols, key: Any, original: Function, args: Any, kw: dict[str, Any]) -> Value:
    """Run a function that has no rule, which is sound only when nothing is being traced."""
    if any(map(is_live, (*args, *kw.values()))):
        remedy = REMEDIES.get(key) or (
            "Write it with functions that have one, give it rules with owlad.builders.build_siso, "
            "or wrap its argument in owlad.stop_gradient."
        )
        raise refused(UnsupportedError(f"{public_name(key)} has no derivative in owlad. {remedy}"), self)
    buffers: list[tuple[np.ndarray, Value]] = []

    def plain(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(plain, x))
        if not isinstance(x, Protocols):
            return x
        buffers.append((np.asarray(x) if isinstance(x, np.ndarray) else live(x), x))
        return buffers[-1][0]

    result = original(*plain(tuple(args)), **{name: plain(x) for name, x in kw.items()})
    for buffer, x in buffers:
        if result is buffer:
            return x
        if type(result) is np.ndarray and np.may_share_memory(result, buffer):
            return result
    return self._held(result) if type(result) is np.ndarray else result
