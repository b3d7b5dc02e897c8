"""Results such as |x| and ‖x‖, which have a kink at 0 although their squares do not.

By the chain rule, with the kink's conventional slope of 0, |x|² would have a second derivative of
0 at 0, and not 2. So such a result remembers how to compute its square directly.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from owlad.builders.forward import DF
from owlad.builders.handle import Array, Scalar, hold
from owlad.builders.packing import pack
from owlad.builders.registry import NUMPY, Function, Value
from owlad.builders.reverse import DR
from owlad.builders.traced import Traced, is_complex, live


def _abs_squared(x: Value) -> Value:
    return np.square(x.real) + np.square(x.imag) if is_complex(x) else np.square(x)


def _norm_squared(x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    of_vectors = np.size(axis) == 1 if axis is not None else x.ndim == 1
    if ord in (None, "fro") or (ord == 2 and of_vectors):
        return np.sum(_abs_squared(x), axis=axis, keepdims=keepdims)
    return None


SQUARES: dict[Any, Function] = {
    np.absolute: _abs_squared,
    np.hypot: lambda a, b: a * a + b * b,
    np.std: np.var,
    np.nanstd: np.nanvar,
    np.linalg.norm: _norm_squared,
    np.linalg.vector_norm: lambda x, ord=2, **kw: _norm_squared(x, **kw) if ord == 2 else None,
    np.linalg.matrix_norm: lambda x, ord="fro", keepdims=False: _norm_squared(x, ord, (-2, -1), keepdims),
}
"""For each function, its square from the same arguments, or None where they give no such form."""


class Magnitude:
    """A handle whose even powers are powers of `square()`, until it is written to."""

    __slots__ = ()
    square: Callable[[], Value]

    def _power(self: Value, exponent: Any) -> Value:
        if type(exponent) in (int, float) and exponent > 0 and exponent % 2 == 0 and not getattr(self, "version", 0):
            square = self.square()
            if square is not None and square.dtype == self.dtype:
                return hold(square if exponent == 2 else square ** (exponent // 2))
        return NUMPY[np.power](self, exponent)

    __pow__ = _power

    def __mul__(self, other: Value) -> Value:
        return self._power(2) if other is self else NUMPY[np.multiply](self, other)

    def __array_ufunc__(self: Value, ufunc: np.ufunc, method: str, *args: Value, **kw: Any) -> Value:
        if method == "__call__" and not kw and args[0] is self and ufunc in (np.square, np.power, np.multiply):
            return self * args[1] if ufunc is np.multiply else self._power(2 if ufunc is np.square else args[1])
        return Traced.__array_ufunc__(self, ufunc, method, *args, **kw)


class ScalarMagnitude(Magnitude, Scalar):
    __slots__ = ("square",)


class ArrayMagnitude(Magnitude, Array):
    __slots__ = ("square",)


def remembering(function: Function, square: Function) -> Function:
    """`function`, giving a `Magnitude` wherever a second derivative might be taken."""

    @functools.wraps(function)
    def call(*args: Any, **kw: Any) -> Value:
        result = function(*args, **kw)
        if type(result) not in (Scalar, Array, ScalarMagnitude, ArrayMagnitude):
            return result
        value = result.primal
        if not isinstance(value, Traced) or (type(value) in (DR, DF) and not isinstance(value.primal, Traced)):
            return result
        magnitude = ArrayMagnitude(value) if value.shape else ScalarMagnitude(value)
        magnitude.square = functools.partial(square, *map(_kept, args), **{name: _kept(x) for name, x in kw.items()})
        return magnitude

    return call


def _kept(x: Any) -> Any:
    """An argument's value now, whatever is written to it later."""
    x = live(x if type(x) is tuple or x is None else pack(x))
    return x.copy() if type(x) is np.ndarray else x
