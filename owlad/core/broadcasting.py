"""Shapes and dtypes. A rule's result is fitted to its primal's here, so that no rule has to do that."""

from collections.abc import Sequence

import numpy as np

from owlad.core.spec import Value

PLAIN = frozenset({np.ndarray, np.float64})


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


def float_dtype(x: Value) -> np.dtype:
    """The dtype of a derivative of `x`."""
    return x.dtype if x.dtype.kind in "fc" else np.dtype(float)


def zero_derivative(y: Value) -> Value:
    """The derivative of a result that does not depend on the inputs."""
    return np.zeros(y.shape, float_dtype(y))[()]


def zeros(like: Value) -> Value:
    """A plain zero with the shape and dtype of `like`."""
    return np.zeros(shape_of(like), dtype_of(like))[()]


def filled(primals: Sequence[Value], tangents: Sequence[Value]) -> list[Value]:
    """The tangents of `primals`, with zeros in place of None."""
    return [zeros(x) if t is None else t for x, t in zip(primals, tangents, strict=True)]


def cast(x: Value, dtype: np.dtype) -> Value:
    """`x` in `dtype`; its real part, if `dtype` is real."""
    if not hasattr(x, "dtype"):
        x = np.asarray(x)[()]
    if x.dtype == dtype:
        return x
    if x.dtype.kind == "c" and dtype.kind != "c":
        x = x.real
    return x if x.dtype == dtype else x.astype(dtype)


def fit_tangent(tangent: Value, primal: Value) -> Value:
    """Broadcast a tangent to its primal."""
    tangent = cast(tangent, primal.dtype)
    return tangent if tangent.shape == primal.shape else np.broadcast_to(tangent, primal.shape)


def fit_adjoint(adjoint: Value, primal: Value) -> Value:
    """Sum an adjoint back to its primal: the adjoint of broadcasting."""
    if shape_of(adjoint) != primal.shape:
        adjoint = unbroadcast(adjoint, primal.shape)
    return cast(adjoint, primal.dtype)


def unbroadcast(x: Value, shape: tuple[int, ...]) -> Value:
    """Sum `x` over the axes along which an array of `shape` was broadcast."""
    extra = x.ndim - len(shape)
    axes = (*range(extra), *(extra + i for i, n in enumerate(shape) if n == 1 != x.shape[extra + i]))
    x = x.sum(axis=axes)
    return x if x.shape == shape else x.reshape(shape)
