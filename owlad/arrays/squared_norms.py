"""Results such as |x| and ‖x‖, which have a kink at 0 although their squares do not.

By the chain rule, with the kink's conventional slope of 0, |x|² would have a second derivative of
0 at 0, and not 2. So such a result remembers how to compute its square directly.
"""

import copy
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.arrays.handles import Array, Handle, Scalar, hold
from owlad.arrays.indices import normalise
from owlad.arrays.views import View
from owlad.core.broadcasting import is_complex, result_dtype
from owlad.core.level import live
from owlad.core.spec import Function, Value
from owlad.modes.forward import DF
from owlad.modes.reverse import DR
from owlad.tracing.numpy_protocols import has_labels
from owlad.tracing.traced import Traced

_REALS = (int, float, np.int64, np.float64)


def _abs_squared(x: Value) -> Value:
    return np.square(x.real) + np.square(x.imag) if is_complex(x) else np.square(x)


def _norm_squared(x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    of_vectors = np.size(axis) == 1 if axis is not None else x.ndim == 1
    if ord in (None, "fro") or (ord == 2 and of_vectors):
        return np.sum(_abs_squared(x), axis=axis, keepdims=keepdims)
    return None


SQUARES: dict[Any, Function] = {
    np.absolute: _abs_squared,
    np.fabs: _abs_squared,
    np.hypot: lambda a, b: a * a + b * b,
    np.std: np.var,
    np.nanstd: np.nanvar,
    np.linalg.norm: _norm_squared,
    np.linalg.vector_norm: lambda x, ord=2, **kw: _norm_squared(x, **kw) if ord == 2 else None,
    np.linalg.matrix_norm: lambda x, ord="fro", keepdims=False: _norm_squared(x, ord, (-2, -1), keepdims),
}
"""For each function, its square from the same arguments, or None where they give no such form."""


class Magnitude:
    """A handle whose even powers are powers of `square()`, until it is written to.

    A slice or a multiple of one is a `Magnitude` too, so that (r / s)² is exact. For a multiple k·r, `times` holds r
    and a function that gives k·r·r.
    """

    __slots__ = ()
    square: Callable[[], Value]
    times: tuple[Value, Callable[[], Value]] | None

    def __pow__(self: Value, exponent: Any) -> Value:
        if type(exponent) in _REALS and exponent > 0 and exponent % 2 == 0 and _is_intact(self):
            square = self.square()
            if square is not None and square.dtype == result_dtype(self, exponent):
                return hold(square if exponent == 2 else square ** (exponent // 2))
        return Handle.__pow__(self, exponent)

    def __mul__(self: Value, other: Value) -> Value:
        if other is self:
            return self**2
        if self.times is not None and other is self.times[0] and _is_intact(self) and _is_intact(other):
            return hold(self.times[1]())
        return self._scaled(np.multiply, other, Handle.__mul__(self, other))

    def __rmul__(self: Value, other: Value) -> Value:
        return self._scaled(np.multiply, other, Handle.__rmul__(self, other))

    def __truediv__(self: Value, other: Value) -> Value:
        return self._scaled(np.divide, other, Handle.__truediv__(self, other))

    def __neg__(self: Value) -> Value:
        return self._scaled(np.multiply, -1, Handle.__neg__(self))

    def __getitem__(self: Value, index: Any) -> Value:
        part = super().__getitem__(index)  # type: ignore[misc]
        if type(part) not in (Scalar, Array, View) or not _is_intact(self) or not _may_vanish(part.primal):
            return part
        whole, index = self.square, copy.deepcopy(normalise(index))

        def square() -> Value:
            return None if (squares := whole()) is None else squares[index]

        if type(part) is not View:
            return _magnitude(part.primal, square)
        view = ViewMagnitude(self, operator.itemgetter(index), part.primal, index)
        view.square, view.times = square, None
        return view

    def _scaled(self: Value, ufunc: np.ufunc, factor: Value, result: Value) -> Value:
        """`result`, which is ``ufunc(self, factor)``."""
        if type(result) not in (Scalar, Array) or not _is_intact(self) or not _may_vanish(self.primal):
            return result
        r, scaled, k, square = self.primal, result.primal, _kept(factor), self.square

        def mended(product: Value, count: int) -> Value:
            """`product`, which is r² scaled `count` times. Only its zeros are redone: r² alone may overflow."""
            with np.errstate(all="ignore"):
                smooth = square()
                if smooth is None:
                    return product
                return np.where(r == 0, functools.reduce(ufunc, [k] * count, smooth), product)

        return _magnitude(scaled, lambda: mended(scaled * scaled, 2), (self, lambda: mended(scaled * r, 1)))

    def __array_ufunc__(self: Value, ufunc: np.ufunc, method: str, *args: Value, **kw: Any) -> Value:
        if method == "__call__" and not kw and not any(map(has_labels, args)):
            if args[0] is self and ufunc in _OPERATORS:
                return _OPERATORS[ufunc](*args)
            if ufunc is np.multiply:
                return self.__rmul__(args[0])
        return Traced.__array_ufunc__(self, ufunc, method, *args, **kw)


_OPERATORS: dict[np.ufunc, Function] = {
    np.square: lambda a: Magnitude.__pow__(a, 2),
    np.power: Magnitude.__pow__,
    np.multiply: Magnitude.__mul__,
    np.divide: Magnitude.__truediv__,
}


class ScalarMagnitude(Magnitude, Scalar):  # type: ignore[misc]
    __slots__ = ("square", "times")


class ArrayMagnitude(Magnitude, Array):  # type: ignore[misc]
    __slots__ = ("square", "times")


class ViewMagnitude(Magnitude, View):  # type: ignore[misc]
    __slots__ = ("square", "times")


def _is_intact(magnitude: Value) -> bool:
    return isinstance(magnitude, Scalar) or not magnitude.root.version


def _may_vanish(r: Value) -> bool:
    """Whether an entry is 0, or could be in another call or another item of a batch."""
    while type(r) in (DR, DF):
        r = r.primal
    return isinstance(r, Traced) or not np.all(r)


def _magnitude(value: Value, square: Callable[[], Value], times: Any = None) -> Value:
    magnitude = ArrayMagnitude(value) if value.shape else ScalarMagnitude(value)
    magnitude.square, magnitude.times = square, times
    return magnitude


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
        kept = {name: _kept(x) for name, x in kw.items()}
        return _magnitude(value, functools.partial(square, *map(_kept, args), **kept))

    return call


def _kept(x: Any) -> Any:
    """An argument's value now, whatever is written to it later."""
    x = live(x if type(x) is tuple or x is None else pack(x))
    return x.copy() if type(x) is np.ndarray else x
