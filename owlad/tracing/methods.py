"""ndarray's methods on traced values. Each is the NumPy function of the same meaning."""

from typing import Any

import numpy as np

from owlad.core.spec import Function, Value


def method(function: Function) -> Any:
    """A method that calls `function` with the array as its first argument."""

    def call(self: Value, *args: Any, **kw: Any) -> Value:
        return function(self, *args, **kw)

    call.__name__ = function.__name__  # pint chooses the units of a result by this name.
    return call


class Methods:
    """The methods of ndarray that do not write."""

    __slots__ = ()

    all = method(np.all)
    any = method(np.any)
    argmax = method(np.argmax)
    argmin = method(np.argmin)
    argpartition = method(np.argpartition)
    argsort = method(np.argsort)
    choose = method(np.choose)
    cumprod = method(np.cumprod)
    cumsum = method(np.cumsum)
    diagonal = method(np.diagonal)
    dot = method(np.dot)
    max = method(np.max)
    mean = method(np.mean)
    min = method(np.min)
    nonzero = method(np.nonzero)
    prod = method(np.prod)
    ravel = method(np.ravel)
    repeat = method(np.repeat)
    round = method(np.round)
    searchsorted = method(np.searchsorted)
    squeeze = method(np.squeeze)
    std = method(np.std)
    sum = method(np.sum)
    swapaxes = method(np.swapaxes)
    take = method(np.take)
    trace = method(np.trace)
    var = method(np.var)

    device = "cpu"
    T = property(method(np.transpose))
    mT = property(method(np.matrix_transpose))
    real = property(method(np.real))
    imag = property(method(np.imag))

    def astype(self: Value, dtype: Any, order: Any = "K", *_: Any, copy: bool = True, **__: Any) -> Value:
        if not copy and self.dtype == dtype:
            return self
        return np.astype(self, dtype) if order == "K" else np.copy(np.astype(self, dtype), order)

    def clip(self: Value, min: Value = None, max: Value = None, **kw: Any) -> Value:
        return np.clip(self, min, max, **kw)

    def compress(self: Value, condition: Value, *args: Any, **kw: Any) -> Value:
        return np.compress(condition, self, *args, **kw)

    def conjugate(self: Value) -> Value:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def copy(self: Value, order: Any = "C") -> Value:
        return np.copy(self, order) if self.shape or isinstance(self, np.ndarray) else self

    def flatten(self: Value, order: Any = "C") -> Value:
        return np.copy(np.ravel(self, order))

    def reshape(self: Value, *shape: Any, **kw: Any) -> Value:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **kw)

    def transpose(self: Value, *axes: Any) -> Value:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def item(self: Value, *index: Any) -> Value:
        if not index:
            return self.reshape(())[()]
        return self.ravel()[index[0]] if np.ndim(index[0]) + len(index) == 1 else self[tuple(np.ravel(index))]

    def is_integer(self: Value) -> bool:
        return bool(self == np.floor(self))

    def to_device(self: Value, device: str, stream: None = None) -> Value:
        return self

    def tolist(self: Value) -> Any:
        return [row.tolist() for row in self] if self.ndim else self[()]


class ObjectLoops:
    """NumPy evaluates ``np.sin`` of an object array by calling ``.sin()`` on each entry."""

    __slots__ = ()

    arccos = method(np.arccos)
    arccosh = method(np.arccosh)
    arcsin = method(np.arcsin)
    arcsinh = method(np.arcsinh)
    arctan = method(np.arctan)
    arctan2 = method(np.arctan2)
    arctanh = method(np.arctanh)
    cbrt = method(np.cbrt)
    cos = method(np.cos)
    cosh = method(np.cosh)
    deg2rad = method(np.deg2rad)
    degrees = method(np.degrees)
    exp = method(np.exp)
    exp2 = method(np.exp2)
    expm1 = method(np.expm1)
    fabs = method(np.fabs)
    fmod = method(np.fmod)
    hypot = method(np.hypot)
    log = method(np.log)
    log10 = method(np.log10)
    log1p = method(np.log1p)
    log2 = method(np.log2)
    rad2deg = method(np.rad2deg)
    radians = method(np.radians)
    rint = method(np.rint)
    sin = method(np.sin)
    sinh = method(np.sinh)
    sqrt = method(np.sqrt)
    tan = method(np.tan)
    tanh = method(np.tanh)
