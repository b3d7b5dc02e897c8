"""Operands of other libraries, whose arithmetic has a meaning of its own: units, named axes, polynomials, systems.

owlad never treats one as a constant array. As NEP 13 and NEP 18 ask, it leaves the operation to the other class.
"""

import functools
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
import scipy.sparse

from owlad.core.level import Layer
from owlad.core.spec import Value
from owlad.errors import ArgumentTypeError
from owlad.tracing.callers import package_of
from owlad.tracing.doubts import out_of_sight, refused

ORDINARY: set[type] = {float, int, np.float64, np.ndarray}
"""The commonest types of operand, which need no second look."""

_ARITHMETIC = [
    "__array_ufunc__",
    "__array_function__",
    *(f"__{side}{name}__" for name in ("add", "sub", "mul", "truediv", "pow", "matmul") for side in ("", "r")),
]

_REFLECTED = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.power: "__rpow__",
}


def has_labels(x: Any) -> bool:
    """Whether `x` is a pandas Series or DataFrame, or a traced array that was computed from one."""
    return hasattr(type(x), "iloc")


def is_scipy_sparse(x: Any) -> bool:
    """SciPy's `issparse`. Unlike that, it does not show a traced value to SciPy."""
    return issubclass(type(x), (scipy.sparse.sparray, scipy.sparse.spmatrix))


def has_traced_data(x: Any) -> bool:
    """Whether `x` is a sparse matrix of SciPy's, whose `data` has been set to a traced array."""
    return is_scipy_sparse(x) and issubclass(type(vars(x).get("data")), Layer)


def has_own_arithmetic(kind: type) -> bool:
    """Whether arithmetic on this type means something else than on its ndarray."""
    return _has_own_arithmetic(kind)


@functools.lru_cache(1024)
def _has_own_arithmetic(kind: type) -> bool:
    if issubclass(kind, (Layer, Number, np.generic, Sequence, np.ma.MaskedArray, np.matrix)):
        return False  # The last two are refused: see `not_followed`.
    if issubclass(kind, np.ndarray):
        return any(getattr(kind, name) is not getattr(np.ndarray, name) for name in _ARITHMETIC)
    # owlad follows pandas' labels itself. An array with DLPack, such as JAX's, is nothing but its entries.
    if package_of(kind.__module__) == "pandas" or hasattr(kind, "__dlpack__"):
        return False
    return any(hasattr(kind, name) for name in _ARITHMETIC)


def numpy_converts(kind: type) -> bool:
    """Whether an ndarray takes this type for its `__array__`, in operators too. It does unless the type opts out."""
    opts_out = hasattr(kind, "__array_ufunc__") or hasattr(kind, "__array_function__")
    return hasattr(kind, "__array__") and not (opts_out or hasattr(kind, "__array_priority__"))


def not_followed(other: Any, x: Value = None) -> Exception:
    """The error for a masked array or an `np.matrix`, beside the traced `x`."""
    message = f"A {type(other).__name__} has arithmetic of its own, which owlad does not follow."
    remedy = "Use a plain array: np.asarray(matrix), or masked.filled(0) with np.where."
    return refused(ArgumentTypeError(f"{message} {remedy}"), x)


def takes_over(x: Value, other: Any, ufunc: Any = None) -> bool:
    """Whether the operand `other` must do the work, and so be handed the traced `x`."""
    if issubclass(type(other), (np.ma.MaskedArray, np.matrix)):
        raise not_followed(other, x)
    if not has_own_arithmetic(type(other)) or (ufunc is np.matmul and scipy.sparse.issparse(other)):
        return False
    # A traced scalar may stand for a Python float, which does leave the work to a reflected operator.
    if numpy_converts(type(other)) and (x.ndim or not hasattr(other, _REFLECTED.get(ufunc, ""))):
        return False
    if package_of(type(other).__module__) != "owlad":  # A sweep adds traced adjoints to masked ones.
        out_of_sight(f"the arithmetic of {type(other).__name__}", x)
    return True
