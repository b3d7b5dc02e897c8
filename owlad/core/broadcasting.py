"""Give a rule's result the shape and dtype of its primal, so that no rule has to."""

from collections.abc import Sequence

import numpy as np

from owlad.tracing.registry import Value
from owlad.tracing.traced import dtype_of, shape_of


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
