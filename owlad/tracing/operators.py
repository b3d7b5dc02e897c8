"""Python's operators on traced values. Each looks up the op behind its NumPy ufunc."""

import operator
from typing import Any

import numpy as np

from owlad.tracing.registry import NUMPY, Value


class Operators:
    """Arithmetic, comparisons and indexing."""

    __slots__ = ()

    def __add__(self, other: Value) -> Value:
        return NUMPY[np.add](self, other)

    def __radd__(self, other: Value) -> Value:
        return NUMPY[np.add](other, self)

    def __sub__(self, other: Value) -> Value:
        return NUMPY[np.subtract](self, other)

    def __rsub__(self, other: Value) -> Value:
        return NUMPY[np.subtract](other, self)

    def __mul__(self, other: Value) -> Value:
        return NUMPY[np.multiply](self, other)

    def __rmul__(self, other: Value) -> Value:
        return NUMPY[np.multiply](other, self)

    def __truediv__(self, other: Value) -> Value:
        return NUMPY[np.divide](self, other)

    def __rtruediv__(self, other: Value) -> Value:
        return NUMPY[np.divide](other, self)

    def __floordiv__(self, other: Value) -> Value:
        return NUMPY[np.floor_divide](self, other)

    def __rfloordiv__(self, other: Value) -> Value:
        return NUMPY[np.floor_divide](other, self)

    def __mod__(self, other: Value) -> Value:
        return NUMPY[np.remainder](self, other)

    def __rmod__(self, other: Value) -> Value:
        return NUMPY[np.remainder](other, self)

    def __pow__(self, other: Value) -> Value:
        return NUMPY[np.power](self, other)

    def __rpow__(self, other: Value) -> Value:
        return NUMPY[np.power](other, self)

    def __matmul__(self, other: Value) -> Value:
        return NUMPY[np.matmul](self, other)

    def __rmatmul__(self, other: Value) -> Value:
        return NUMPY[np.matmul](other, self)

    def __and__(self, other: Value) -> Value:
        return NUMPY[np.bitwise_and](self, other)

    def __rand__(self, other: Value) -> Value:
        return NUMPY[np.bitwise_and](other, self)

    def __or__(self, other: Value) -> Value:
        return NUMPY[np.bitwise_or](self, other)

    def __ror__(self, other: Value) -> Value:
        return NUMPY[np.bitwise_or](other, self)

    def __xor__(self, other: Value) -> Value:
        return NUMPY[np.bitwise_xor](self, other)

    def __rxor__(self, other: Value) -> Value:
        return NUMPY[np.bitwise_xor](other, self)

    def __lshift__(self, other: Value) -> Value:
        return NUMPY[np.left_shift](self, other)

    def __rlshift__(self, other: Value) -> Value:
        return NUMPY[np.left_shift](other, self)

    def __rshift__(self, other: Value) -> Value:
        return NUMPY[np.right_shift](self, other)

    def __rrshift__(self, other: Value) -> Value:
        return NUMPY[np.right_shift](other, self)

    def __divmod__(self, other: Value) -> Value:
        return self // other, self % other

    def __rdivmod__(self, other: Value) -> Value:
        return other // self, other % self

    def __neg__(self) -> Value:
        return NUMPY[np.negative](self)

    def __pos__(self) -> Value:
        return NUMPY[np.positive](self)

    def __abs__(self) -> Value:
        return NUMPY[np.absolute](self)

    def __invert__(self) -> Value:
        return NUMPY[np.invert](self)

    def __lt__(self, other: Value) -> Value:
        return NUMPY[np.less](self, other)

    def __le__(self, other: Value) -> Value:
        return NUMPY[np.less_equal](self, other)

    def __gt__(self, other: Value) -> Value:
        return NUMPY[np.greater](self, other)

    def __ge__(self, other: Value) -> Value:
        return NUMPY[np.greater_equal](self, other)

    def __eq__(self, other: Value) -> Value:
        return NUMPY[np.equal](self, other)

    def __ne__(self, other: Value) -> Value:
        return NUMPY[np.not_equal](self, other)

    # By identity: a cache keyed by value would hand one traced value another's derivative.
    __hash__ = object.__hash__

    def __getitem__(self, index: Any) -> Value:
        return NUMPY[operator.getitem](self, index)
