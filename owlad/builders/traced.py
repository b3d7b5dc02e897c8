"""What every traced value shares: NumPy's two override protocols, and the ways out of tracing."""

import dis
import inspect
import math
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING, Any

import numpy as np

from owlad.builders.callers import callers_mention
from owlad.builders.methods import Methods, ObjectLoops
from owlad.builders.operators import Operators
from owlad.builders.registry import NUMPY, REMEDIES, Function, Value, public_name
from owlad.errors import ArgumentTypeError, DerivativeWarning, OwladError, ShapeError, TracingError, UnsupportedError

if TYPE_CHECKING:
    from owlad.builders.level import Level

STORED = (
    "A traced value was stored in a plain NumPy array, which would lose its derivative.\n"
    "Make the array with np.zeros_like(x), or write `import owlad.numpy as np`."
)
CONVERTED = (
    "A traced value was turned into a plain {kind} (by {kind}(x), a function of `math`, or a store "
    "into a plain array), which would lose its derivative.\n"
    "Use NumPy's functions (np.sin, not math.sin); make arrays with np.zeros_like(x), or write "
    "`import owlad.numpy as np`; or call owlad.stop_gradient(x) if no derivative is wanted."
)
_COMPLEX_OBJECTS = (
    "Complex traced values were put in an object array, whose real part NumPy takes to be the array itself, "
    "and whose imaginary part zero. Build the array with np.stack, or write `import owlad.numpy as np`."
)


class Traced(Operators, Methods, ObjectLoops):
    """A stand-in for an array. It belongs to one level, and its primal may belong to a lower one."""

    __slots__ = ()
    __array_priority__ = 2000.0
    __pandas_priority__ = 5000

    level: "Level"
    primal: Value

    @property
    def shape(self) -> tuple[int, ...]:
        return self.primal.shape

    @property
    def dtype(self) -> np.dtype:
        return self.primal.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentTypeError("len() of a traced scalar, which has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Value]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, item: Value) -> bool:
        return bool(np.any(self == item))

    def __setitem__(self, index: Any, value: Value) -> None:
        raise TracingError(
            "Cannot assign into a scalar, or into a traced value inside a rule or of the manual "
            "interface. Use owlad.maths.set_slice(x, index, value), which returns a new array."
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **kw: Any) -> Value:
        if method != "__call__":
            return _call_function(self, (ufunc, method), getattr(ufunc, method), args, kw)
        function = NUMPY.get(ufunc)
        if function is None:
            return _call_untraced(self, ufunc, ufunc, args, kw)
        return _call_ufunc(ufunc, function, args, **kw) if kw else function(*args)

    def __array_function__(self, function: Function, types: Any, args: Any, kw: Any) -> Value:
        return _call_function(self, function, function, args, kw)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """An object array of traced scalars, which is packed again when it meets an op."""
        if not isinstance(live(self), Traced):
            return self._plain_array(dtype, copy)
        if sys._getframe(1).f_code.co_name == "_matmul_dispatch":
            # scipy.sparse leaves `A @ x` to `x.__rmatmul__` only when x converts to a 0-d object.
            return np.empty((), object)
        if dtype is not None and np.dtype(dtype).kind in "biu":
            return np.array(known(self.astype(dtype)))
        if dtype is not None and np.dtype(dtype).kind != "O":
            raise TracingError(STORED)
        if self.dtype.kind == "c" and callers_mention("real", "imag"):
            warnings.warn(_COMPLEX_OBJECTS, DerivativeWarning, stacklevel=2)
        entries = self._entries()
        if copy:
            return entries.reshape(self.shape)
        # A write to this array could not reach the original, as one to np.asarray(x) would.
        self._mirrored(entries)
        alias = entries.reshape(self.shape)
        alias.flags.writeable = False
        return alias

    def _entries(self) -> np.ndarray:
        return np.fromiter(self.ravel() if self.ndim else [self[()]], object, self.size)

    def _mirrored(self, entries: np.ndarray) -> None:
        """Keep `entries` up to date. An immutable value has nothing to do."""

    def _plain_array(self, dtype: Any, copy: bool | None) -> np.ndarray:
        return np.array(live(self), dtype)

    def _held(self, result: Value) -> Value:
        """The plain result of a function of this value, in the form that its caller expects."""
        return result

    def _stored(self, result: Value) -> Value:
        """This value, after it has served as the `out` of a function."""
        self[...] = result
        return self

    def __bool__(self) -> bool:
        return bool(known(self if self.dtype == bool else self != 0))

    def __int__(self) -> int:
        return int(known(self.astype(np.int64)))

    def __index__(self) -> int:
        if self.dtype.kind not in "iu":
            raise ArgumentTypeError(f"A traced {self.dtype} cannot be an index or a size. Use int(x).")
        return known(self).__index__()

    def __round__(self, digits: int | None = None) -> Value:
        return int(np.rint(self)) if digits is None else np.round(self, digits)

    def __floor__(self) -> int:
        return int(np.floor(self))

    def __ceil__(self) -> int:
        return int(np.ceil(self))

    def __trunc__(self) -> int:
        return int(self)

    def __float__(self) -> float:
        if _is_formatting(sys._getframe(1)):
            return float(peek(self))
        return float(_untraced(self, CONVERTED.format(kind="float")))

    def __complex__(self) -> complex:
        return complex(_untraced(self, CONVERTED.format(kind="complex")))

    def __copy__(self) -> Value:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Value:
        return self.copy("K")

    def __reduce_ex__(self, protocol: Any) -> Any:
        message = "A traced value cannot be pickled. Save owlad.stop_gradient(x) instead."
        return _untraced(self, message).__reduce_ex__(protocol)

    def __format__(self, spec: str) -> str:
        return format(peek(self), spec)

    def __str__(self) -> str:
        return str(peek(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({peek(self)!r})"


def live(x: Value) -> Value:
    """`x` without its handle, and without the levels that it has outlived."""
    while isinstance(x, Traced) and not x.level.open:
        x = x.level.outlived(x)
    return x


def known(x: Value) -> Value:
    """The plain value of `x`, for Python to branch on. A batch refuses; a graph adds a guard."""
    while isinstance(x := live(x), Traced):
        x = x.level.known(x)
    return x


def peek(x: Value) -> Value:
    """The plain array under `x`, for display only: no level learns that it was read."""
    while isinstance(x, Traced):
        x = x.primal
    return x


def shape_of(x: Value) -> tuple[int, ...]:
    """The shape of an operand, which may be a Python scalar."""
    return getattr(x, "shape", ())


def dtype_of(x: Value) -> np.dtype:
    """The dtype of an operand, which may be a Python scalar."""
    dtype = getattr(x, "dtype", None)
    return np.asarray(x).dtype if dtype is None else dtype


def result_dtype(*operands: Value) -> np.dtype:
    """NumPy's promotion of the operands, in which Python's scalars are weak."""
    return np.result_type(*[getattr(x, "dtype", x) for x in operands])


def is_complex(x: Value) -> bool:
    """Whether an operand's dtype is complex."""
    return dtype_of(x).kind == "c"


def is_inexact(x: Value) -> bool:
    """Whether an operand's dtype can have a derivative."""
    return dtype_of(x).kind in "fc"


def _untraced(x: Value, message: str) -> Value:
    x = live(x)
    if isinstance(x, Traced):
        raise TracingError(message + x.level.advice)
    return x


def _is_formatting(frame: FrameType) -> bool:
    """Whether the caller is running ``"%f" % x``, the one use of a float that cannot lose a derivative."""
    opcode, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return (opcode, argument) == _REMAINDER


_REMAINDER = next((i.opcode, i.arg) for i in dis.get_instructions(lambda a, b: a % b) if i.argrepr == "%")


def _call_function(self: Traced, key: Any, original: Function, args: Any, kw: dict[str, Any]) -> Value:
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
            raise
        # owlad's functions take `out`, and whatever follows it, only by keyword.
        names = _parameters(original)[: len(args)]
        if "out" in names:
            k = names.index("out")
            return _call_function(self, key, original, args[:k], dict(zip(names[k:], args[k:], strict=True)) | given)
        raise UnsupportedError(f"{public_name(key)} of a traced value: {mismatch}. Leave that argument out.") from None
    return result if out is None else _store(out, result)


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
        raise UnsupportedError(f"{public_name(ufunc)} of a traced value cannot take {sorted(unknown)}.")
    if dtype is not None and np.dtype(dtype).kind in "fc":
        args = [x.astype(dtype) if hasattr(x, "astype") else x for x in args]
    if where is True:
        result = function(*args)
    else:
        with np.errstate(all="ignore"):  # NumPy would not have evaluated the other entries.
            result = function(*args)
        if isinstance(result, tuple):
            raise UnsupportedError(f"{public_name(ufunc)} of a traced value cannot take `where`. Use np.where.")
        result = np.where(where, result, result.dtype.type(0) if out is None else out[0])
    if dtype is not None:
        result = result.astype(dtype, copy=False)
    return result if out is None else _store(out, result, rest.get("casting", "same_kind"))


def _store(out: Any, result: Value, casting: Any = "same_kind") -> Value:
    """Honour ``out=``, which is also how NumPy spells ``plain += x``."""
    if isinstance(out, tuple):
        if len(out) > 1:
            return tuple(r if o is None else _store(o, r, casting) for o, r in zip(out, result, strict=True))
        (out,) = out
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise ArgumentTypeError(f"Cannot store a {result.dtype} result in a {out.dtype} array.")
    if result.ndim > out.ndim:
        raise ShapeError(f"`out` has shape {out.shape}, which does not fit a result of shape {result.shape}.")
    if isinstance(out, Traced):
        return out._stored(result)
    out[...] = result if out.dtype == object else _untraced(result, STORED)
    return out


def is_live(x: Any) -> bool:
    """Whether `x`, or anything in a nest of sequences and object arrays, is traced at an open level."""
    if type(x) in (list, tuple) or (type(x) is np.ndarray and x.dtype == object):
        return any(map(is_live, x.flat if type(x) is np.ndarray else x))
    return isinstance(live(x), Traced)


def _call_untraced(self: Traced, key: Any, original: Function, args: Any, kw: dict[str, Any]) -> Value:
    """Run a function that has no rule, which is sound only when nothing is being traced."""
    if any(map(is_live, (*args, *kw.values()))):
        remedy = REMEDIES.get(key) or (
            "Write it with functions that have one, give it rules with owlad.builders.build_siso, "
            "or wrap its argument in owlad.stop_gradient."
        )
        raise UnsupportedError(f"{public_name(key)} has no derivative in owlad. {remedy}")
    buffers: list[tuple[np.ndarray, Value]] = []

    def plain(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(plain, x))
        if not isinstance(x, Traced):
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
