"""Turn what users pass in, such as lists and object arrays of traced values, into operands."""

import array
from collections import UserList, deque
from numbers import Number
from typing import Any

import numpy as np
from multipledispatch import Dispatcher

from owlad.arrays.handles import Handle, hold
from owlad.core.level import is_live, live
from owlad.core.spec import Value
from owlad.tracing.doubts import out_of_sight
from owlad.tracing.foreign_operands import has_own_arithmetic, not_followed, numpy_converts
from owlad.tracing.registry import HOOKS, NUMPY, TracedSparse
from owlad.tracing.traced import Traced

SCALARS = frozenset({float, int, bool, complex, np.float64, np.float32, np.int64, np.bool_, np.complex128})

_convert = Dispatcher("convert")


def pack(x: Any) -> Value:
    """`x` as one array or scalar, as Owl's `of_arrays` makes it. Handles stay handles."""
    kind = type(x)
    if kind in SCALARS or isinstance(x, Traced) or (kind is np.ndarray and x.dtype.kind != "O"):
        return x
    return _convert(x)


def value_of(x: Any) -> Value:
    """The immutable value behind anything that a user passes as an array."""
    return live(pack(x))


def holds_traced(x: Any) -> bool:
    """Whether `x` is a traced value, or a nest of sequences and object arrays with one inside."""
    if type(x) is np.ndarray:
        return x.dtype.kind == "O" and any(map(holds_traced, x.flat))
    if type(x) in (list, tuple):
        return not SCALARS.issuperset(map(type, x)) and any(map(holds_traced, x))
    return isinstance(x, Traced)


def _stack(items: list[Value]) -> Value:
    if not any(isinstance(x, Traced) for x in items):
        return np.array(items)
    stacked = NUMPY[np.stack](items)
    return hold(stacked) if any(isinstance(x, Handle) for x in items) else stacked


@_convert.register((list, tuple, range, deque, array.array))
def _from_sequence(x: Any) -> Value:
    return np.array(x) if SCALARS.issuperset(map(type, x)) else _stack([pack(item) for item in x])


@_convert.register(np.ndarray)
def _from_array(x: np.ndarray) -> Value:
    if isinstance(x, (np.ma.MaskedArray, np.matrix)):
        raise not_followed(x)
    if type(x) not in (np.ndarray, np.memmap) and type(x).__module__ != "control.iosys":  # That one only adds names.
        out_of_sight(f"an operation that took a {type(x).__name__} for a plain array")
    if x.dtype.kind != "O":
        return np.asarray(x)
    if not x.ndim:
        return pack(x.item())
    flat = _stack([pack(item) for item in x.flat])
    return flat if x.ndim == 1 else flat.reshape(x.shape + flat.shape[1:]).copy()


@_convert.register((memoryview, bytearray, UserList))
def _from_buffer(x: Any) -> Value:
    return pack(np.asarray(x))


@_convert.register((np.generic, TracedSparse))
def _as_it_is(x: Any) -> Value:
    return x


@_convert.register(object)
def _from_other(x: Any) -> Value:
    if hasattr(type(x), "__array__") or hasattr(x, "__array_interface__"):  # A pandas column, for one.
        if has_own_arithmetic(type(x)) and not numpy_converts(type(x)):
            out_of_sight(f"an operation that took a {type(x).__name__} for a plain array")
        return pack(np.asarray(x))
    if isinstance(x, int):  # An IntEnum, which may be an index.
        return int(x)
    return float(x) if isinstance(x, Number) else x  # type: ignore[arg-type]


def plain(x: Any) -> Any:
    """An argument as a library needs it: an array that accepts traced values, and has none, is unwrapped."""
    kind = type(x)
    if kind in (list, tuple) and not SCALARS.issuperset(map(type, x)):
        items = [plain(item) for item in x]
        return x if all(new is old for new, old in zip(items, x, strict=True)) else kind(items)
    if not issubclass(kind, Traced) or is_live(x):
        return x
    return np.asarray(x) if isinstance(x, np.ndarray) else live(x)


def read_only(x: Any) -> Any:
    """`x` with each plain array in it as a view that cannot be written to."""
    if type(x) in (tuple, list):
        return type(x)(map(read_only, x))
    if type(x) is np.ndarray:
        x = x.view()
        x.flags.writeable = False
    return x


HOOKS.pack = pack
