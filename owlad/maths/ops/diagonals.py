"""Diagonals and triangles of matrices."""

import operator
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.builtin import linear
from owlad.builders.composite import composite, implements, viewing
from owlad.core.broadcasting import shape_of
from owlad.core.level import bind
from owlad.core.spec import Function, Value
from owlad.errors import ShapeError
from owlad.maths.ops.indexing import scatter
from owlad.maths.ops.reductions import in_dtype
from owlad.maths.ops.shapes import as_axes, stretch
from owlad.modes.masked_adjoints import masked
from owlad.tracing.registry import NUMPY
from owlad.tracing.traced import Traced


def _diagonal(a: Value, offset: int, axis1: int, axis2: int) -> Value:
    if not isinstance(a, Traced):
        return np.diagonal(a, offset, axis1, axis2)
    a = np.moveaxis(pack(a), (axis1, axis2), (-2, -1))
    *lead, rows, columns = a.shape
    count = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    start = offset if offset >= 0 else -offset * columns
    return a.reshape((*lead, rows * columns))[..., start : start + count * (columns + 1) : columns + 1]


@implements(np.diagonal, wrap=viewing)
def diagonal(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """The diagonal between two axes, as a last axis. As in NumPy, it is a read-only view."""
    return _diagonal(a, offset, axis1, axis2)


@implements(np.linalg.diagonal, wrap=None)
def _last_diagonal(x: Value, /, *, offset: int = 0) -> Value:
    return diagonal(x, offset, -2, -1)


def _trace_dr(ap: Value, cp: Value, ca: Value, offset: int) -> Value:
    spread = stretch(ca[..., None, None] if ca.shape else ca, ap.shape)
    return masked(spread, np.eye(ap.shape[-2], ap.shape[-1], k=offset, dtype=bool))


_trace = linear(
    "trace",
    lambda a, offset: a.trace(offset, -2, -1),
    _trace_dr,
    cores=(2,),
    moves=True,
    decomposition=lambda a, offset: np.sum(_diagonal(a, offset, -2, -1), -1),
    python="np.trace({0}, {offset}, -2, -1)",
    textbook=lambda cp, a, offset: ([np.eye(a.shape[-2], a.shape[-1], offset)],),
)


@implements(np.trace)
def trace(
    a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, *, keepdims: bool = False
) -> Value:
    """The sum along a diagonal. With `keepdims`, the two axes stay, with length 1."""
    a = in_dtype(a, dtype)
    if (a.ndim, axis1, axis2) != (2, 0, 1):
        a = np.moveaxis(a, as_axes((axis1, axis2), a.ndim), (-2, -1))
    total = in_dtype(bind(_trace.spec, (a,), {"offset": operator.index(offset)}), dtype)
    return np.expand_dims(total, (axis1, axis2)) if keepdims else total


@implements(np.linalg.trace)
def _last_trace(x: Value, /, *, offset: int = 0, dtype: Any = None) -> Value:
    return trace(x, offset, -2, -1, dtype)


@composite
def diagm(v: Value, k: int = 0) -> Value:
    """The matrix with the vector `v` on its `k`-th diagonal. Leading axes are batch axes."""
    v = pack(v)
    if not shape_of(v):
        raise ShapeError("diagm needs a vector, not a scalar.")
    *lead, count = v.shape
    n = count + abs(k)
    start = k if k >= 0 else -k * n
    places = (..., slice(start, start + count * (n + 1), n + 1))
    return scatter((*lead, n * n), v.dtype, [(places, v)]).reshape((*lead, n, n))


@implements(np.diag, wrap=None)
def diag(v: Value, k: int = 0) -> Value:
    """The `k`-th diagonal of a matrix, or the matrix that has a vector there."""
    v = pack(v)
    if len(shape_of(v)) not in (1, 2):
        raise ShapeError(f"diag needs a vector or a matrix, not shape {shape_of(v)}. Use np.diagonal.")
    return diagm(v, k) if v.ndim == 1 else diagonal(v, k)


@implements(np.diagflat)
def _diagflat(v: Value, k: int = 0) -> Value:
    return diagm(np.ravel(v), k)


def _from_shape(function: Function) -> None:
    NUMPY[function] = lambda arr, *args, **kw: function(np.broadcast_to(0, arr.shape), *args, **kw)


_from_shape(np.diag_indices_from)
_from_shape(np.tril_indices_from)
_from_shape(np.triu_indices_from)


def _lower(m: Value, k: int) -> np.ndarray:
    """Which entries of `m` are on or below diagonal `k`. A vector stands for each row of a square matrix."""
    return np.tri(m.shape[-2:][0], m.shape[-1], k, bool)


@implements(np.tril)
def tril(m: Value, k: int = 0) -> Value:
    """`m` with zeros above its `k`-th diagonal."""
    m = pack(m)
    return np.where(_lower(m, k), m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Value, k: int = 0) -> Value:
    """`m` with zeros below its `k`-th diagonal."""
    m = pack(m)
    return np.where(_lower(m, k - 1), m.dtype.type(0), m)
