"""Python's operators on traced values. Each looks up the op behind its NumPy ufunc."""

from typing import Any

import numpy as np

from owlad.core.spec import Value
from owlad.tracing.foreign_operands import ORDINARY, takes_over
from owlad.tracing.registry import HOOKS, NUMPY


def binary(ufunc: np.ufunc, reflected: bool = False) -> Any:
    """An operator, which leaves the work to an operand that has arithmetic of its own."""

    def method(self: Value, other: Value) -> Value:
        if type(other) not in ORDINARY and takes_over(self, other, ufunc):
            return NotImplemented
        return NUMPY[ufunc](other, self) if reflected else NUMPY[ufunc](self, other)

    return method


def _pair(ufunc: np.ufunc) -> tuple[Any, Any]:
    return binary(ufunc), binary(ufunc, reflected=True)


def _unary(ufunc: np.ufunc) -> Any:
    return lambda self: NUMPY[ufunc](self)


class Operators:
    """Arithmetic, comparisons and indexing."""

    __slots__ = ()

    __add__, __radd__ = _pair(np.add)
    __sub__, __rsub__ = _pair(np.subtract)
    __mul__, __rmul__ = _pair(np.multiply)
    __truediv__, __rtruediv__ = _pair(np.divide)
    __floordiv__, __rfloordiv__ = _pair(np.floor_divide)
    __mod__, __rmod__ = _pair(np.remainder)
    __pow__, __rpow__ = _pair(np.power)
    __matmul__, __rmatmul__ = _pair(np.matmul)
    __and__, __rand__ = _pair(np.bitwise_and)
    __or__, __ror__ = _pair(np.bitwise_or)
    __xor__, __rxor__ = _pair(np.bitwise_xor)
    __lshift__, __rlshift__ = _pair(np.left_shift)
    __rshift__, __rrshift__ = _pair(np.right_shift)

    __lt__ = binary(np.less)
    __le__ = binary(np.less_equal)
    __gt__ = binary(np.greater)
    __ge__ = binary(np.greater_equal)
    __eq__ = binary(np.equal)
    __ne__ = binary(np.not_equal)

    __neg__ = _unary(np.negative)
    __pos__ = _unary(np.positive)
    __abs__ = _unary(np.absolute)
    __invert__ = _unary(np.invert)

    # By identity: a cache keyed by value would hand one traced value another's derivative.
    __hash__ = object.__hash__

    def __divmod__(self, other: Value) -> Value:
        return self // other, self % other

    def __rdivmod__(self, other: Value) -> Value:
        return other // self, other % self

    def __getitem__(self, index: Any) -> Value:
        return HOOKS.getitem(self, index)
