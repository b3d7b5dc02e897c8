"""What every traced value shares: an array's attributes, and Python's conversions, which must not lose it."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from owlad.core.level import is_live, known, live, peek
from owlad.core.spec import Value
from owlad.errors import ArgumentTypeError, BranchError, TracingError
from owlad.tracing.callers import caller_is_formatting, calling_module, is_in_sparse_operator
from owlad.tracing.doubts import boxed, inspected, refused, untraced
from owlad.tracing.foreign_operands import ORDINARY
from owlad.tracing.methods import Methods, ObjectLoops
from owlad.tracing.numpy_protocols import STORED, Protocols
from owlad.tracing.operators import Operators
from owlad.tracing.ties import note_text

CONVERTED = (
    "A traced value was turned into a plain {kind} (by {kind}(x), a function of `math`, or a store "
    "into a plain array), which would lose its derivative.\n"
    "Use NumPy's functions (np.sin, not math.sin); make arrays with np.zeros_like(x), or write "
    "`import owlad.numpy as np`; or call owlad.stop_gradient(x) if no derivative is wanted."
)


def _decided(x: Value) -> Value:
    """The plain value of `x`, for the user's code to branch on."""
    try:
        return known(x)
    except BranchError as error:
        refused(error, x)
        raise


class Traced(Operators, Methods, ObjectLoops, Protocols):
    """A stand-in for an array. It belongs to one level, and its primal may belong to a lower one."""

    __slots__ = ()

    def __init_subclass__(cls, labelled: bool = False) -> None:
        if not labelled:
            ORDINARY.add(cls)

    @property
    def __pandas_priority__(self) -> int:
        """Make pandas leave an operator to a traced value. With an array that holds none, pandas does the work."""
        return 5000 if is_live(self) else 0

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

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """An object array of traced scalars, which is packed again when it meets an op."""
        if not isinstance(live(self), Traced):
            return self._plain_array(dtype, copy)
        if (caller := calling_module()) == "scipy._lib._array_api_override":
            return np.empty(0, self.dtype)  # Under SCIPY_ARRAY_API, SciPy checks this dtype, and then uses `self`.
        if caller == "scipy.sparse._base" or (caller.startswith("scipy.sparse._") and is_in_sparse_operator()):
            # scipy.sparse leaves `A @ x` to `x.__rmatmul__` only when x converts to a 0-d object.
            inspected(self)
            return np.empty((), object)
        if dtype is not None and np.dtype(dtype).kind in "biu":
            return np.array(_decided(self.astype(dtype)))
        if dtype is None and self.shape and self.dtype.kind in "biu":
            with contextlib.suppress(TracingError):  # Known, this can index a plain array. A batch is never known.
                return np.array(known(self))
        if dtype is not None and np.dtype(dtype).kind != "O":
            raise refused(TracingError(STORED), self)
        boxed(self)
        if copy:
            return self._entries().reshape(self.shape)
        alias = self._alias(strided=caller == "numpy.lib._stride_tricks_impl")
        alias.flags.writeable = False  # A write to it could not reach the original, as one to np.asarray(x) would.
        return alias

    def _entries(self) -> np.ndarray:
        return np.fromiter(self.ravel() if self.ndim else [self[()]], object, self.size)

    def _alias(self, strided: bool) -> np.ndarray:
        """An object array that keeps equal to this value. If `strided`, NumPy is about to walk its memory."""
        return self._entries().reshape(self.shape)

    def _plain_array(self, dtype: Any, copy: bool | None) -> np.ndarray:
        return np.array(live(self), dtype)

    def __bool__(self) -> bool:
        return bool(_decided(self if self.dtype == bool else self != 0))

    def __int__(self) -> int:
        return int(_decided(self.astype(np.int64)))

    def __index__(self) -> int:
        if self.dtype.kind not in "iu":
            raise ArgumentTypeError(f"A traced {self.dtype} cannot be an index or a size. Use int(x).")
        return _decided(self).__index__()

    def __round__(self, digits: int | None = None) -> Value:
        return int(np.rint(self)) if digits is None else np.round(self, digits)

    def __floor__(self) -> int:
        return int(np.floor(self))

    def __ceil__(self) -> int:
        return int(np.ceil(self))

    def __trunc__(self) -> int:
        return int(self)

    def __float__(self) -> float:
        if caller_is_formatting():
            note_text(self)
            return float(peek(self))
        if self.size != 1 and is_live(self):  # NumPy raises here too, so the caller may catch this.
            raise TracingError(CONVERTED.format(kind="float"))
        return float(untraced(self, CONVERTED.format(kind="float")))

    def __complex__(self) -> complex:
        return complex(untraced(self, CONVERTED.format(kind="complex")))

    def __copy__(self) -> Value:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Value:
        return self.copy("K")

    def __reduce_ex__(self, protocol: Any) -> Any:
        message = "A traced value cannot be pickled. Save owlad.stop_gradient(x) instead."
        return untraced(self, message).__reduce_ex__(protocol)

    def __format__(self, spec: str) -> str:
        return format(peek(self), spec)

    def __str__(self) -> str:
        return str(peek(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({peek(self)!r})"
