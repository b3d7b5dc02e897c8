"""Inner and cross products of vectors, which may be stacked along other axes."""

from typing import Any

import numpy as np

from owlad.builders.composite import implements
from owlad.core.spec import Value
from owlad.errors import ShapeError
from owlad.maths.ops.casts import conj
from owlad.maths.ops.concatenate import stack
from owlad.maths.ops.matmul import matmul, tensordot
from owlad.maths.ops.shapes import as_array


@implements(np.inner)
def _inner(a: Value, b: Value, /) -> Value:
    a, b = as_array(a), as_array(b)
    if not (a.shape and b.shape):
        return a * b
    return matmul(a, b.T) if b.ndim <= 2 else tensordot(a, b, (-1, -1))


@implements(np.vdot)
def _vdot(a: Value, b: Value, /) -> Value:
    return matmul(conj(np.ravel(as_array(a))), np.ravel(as_array(b)))


@implements(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: Value, x2: Value, /, *, axis: int = -1, axes: Any = None, keepdims: bool = False) -> Value:
    first, second, *kept = (axis, axis, axis) if axes is None else axes
    a, b = np.moveaxis(as_array(x1), first, -1), np.moveaxis(as_array(x2), second, -1)
    if a.shape[-1] != b.shape[-1]:
        raise ShapeError(f"np.vecdot: vectors of lengths {a.shape[-1]} and {b.shape[-1]} have no inner product.")
    c = matmul(conj(a), b) if b.ndim == 1 else np.sum(conj(a) * b, -1, np.result_type(a, b))
    return np.expand_dims(c, kept[0] if kept else -1) if keepdims else c


if hasattr(np, "matvec"):  # NumPy 2.2

    @implements(np.matvec)
    def _matvec(a: Value, v: Value, /) -> Value:
        v = as_array(v)
        return matmul(a, v) if v.ndim == 1 else matmul(a, v[..., None])[..., 0]

    @implements(np.vecmat)
    def _vecmat(v: Value, a: Value, /) -> Value:
        return _matvec(as_array(a).mT, conj(as_array(v)))


@implements(np.cross)
def _cross(a: Value, b: Value, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Value:
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = np.moveaxis(as_array(a), axisa, 0), np.moveaxis(as_array(b), axisb, 0)
    if not {len(u), len(v)} <= {2, 3}:
        raise ShapeError(f"np.cross takes vectors of 2 or 3 components, not of {len(u)} and {len(v)}.")
    if len(u) == len(v) == 2:
        return u[0] * v[1] - u[1] * v[0]
    (ux, uy, uz), (vx, vy, vz) = ([*w, w.dtype.type(0)][:3] for w in (u, v))
    return stack([uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx], axisc)


@implements(np.linalg.cross)
def _cross_in_space(x1: Value, x2: Value, /, *, axis: int = -1) -> Value:
    a, b = as_array(x1), as_array(x2)
    if not a.shape[axis] == b.shape[axis] == 3:
        raise ShapeError(f"np.linalg.cross takes vectors of 3 components, not shapes {a.shape} and {b.shape}.")
    return _cross(a, b, axis=axis)
