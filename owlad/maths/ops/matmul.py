"""Matrix products. One bilinear op serves them all, on BLAS or on a constant sparse matrix."""

import math
from contextvars import ContextVar
from typing import Any

import numpy as np
import scipy.sparse
from multipledispatch import Dispatcher

from owlad.arrays.conversion import pack
from owlad.builders.builtin import build_piso
from owlad.builders.composite import implements
from owlad.builders.fast_path import with_fast_path
from owlad.core.broadcasting import is_complex, shape_of
from owlad.core.spec import Op, Value
from owlad.errors import ShapeError
from owlad.maths.forms import Product
from owlad.maths.ops.data_products import record_data_product
from owlad.maths.ops.shapes import as_axes
from owlad.modes.batch import align
from owlad.threads import parallel_map, spans
from owlad.tracing.constants.copies import COPY_LIMIT
from owlad.tracing.registry import NUMPY

SPARSE = (scipy.sparse.sparray, scipy.sparse.spmatrix)

LARGE_PRODUCTS: ContextVar[list[None] | None] = ContextVar("owlad_large_products", default=None)
"""If set, a list that gains an item for each product with a large array. jit compares that count with its graph's."""

_THREADS_FROM = 4_000_000

_matmul_ff = Dispatcher("matmul")


def _check(a: Value, b: Value) -> None:
    left, right = shape_of(a), shape_of(b)
    if not (left and right and left[-1] == right[-min(len(right), 2)]):
        raise ShapeError(
            f"matmul: shapes {left} and {right} do not align: the last axis of the first must match "
            "the second last (or only) axis of the second. For a scalar, use `*`."
        )


@_matmul_ff.register(object, object)
def _dense_dense(a: Value, b: Value) -> Value:
    _check(a, b)
    if (count := LARGE_PRODUCTS.get()) is not None and max(a.nbytes, b.nbytes) > COPY_LIMIT:
        count.append(None)
    # BLAS cannot read a broadcast array, such as the adjoint of a sum.
    a = np.ascontiguousarray(a) if 0 in a.strides[-2:] else a
    b = np.ascontiguousarray(b) if 0 in b.strides[-2:] else b
    if a.ndim > 2 >= b.ndim and a.flags.c_contiguous:
        return (_rows(a) @ b).reshape(a.shape[:-1] + b.shape[1:])
    if a.ndim > 2 and a.shape[:-2] == b.shape[:-2] and a.size * b.shape[-1] >= _THREADS_FROM and len(a) >= 8:
        # BLAS keeps each small product on one thread, so the stack is shared out instead.
        c = np.empty(a.shape[:-1] + b.shape[-1:], np.result_type(a, b))
        parallel_map(
            lambda part: np.matmul(a[part], b[part], out=c[part]), spans(len(a), -(-len(a) // 4)), calls_blas=True
        )
        return c
    return a @ b


@_matmul_ff.register(np.ndarray, SPARSE)
def _dense_sparse(a: Value, b: Value) -> Value:
    _check(a, b)
    return np.asarray(_rows(a) @ b).reshape(a.shape[:-1] + b.shape[1:])


@_matmul_ff.register(SPARSE, np.ndarray)
def _sparse_dense(a: Value, b: Value) -> Value:
    _check(a, b)
    return np.asarray(a @ b) if b.ndim <= 2 else _dense_sparse(b.mT, a.T).mT


def _rows(a: Value) -> Value:
    return a.reshape((math.prod(a.shape[:-1]), a.shape[-1]))


def _conj(a: Value) -> Value:
    return a.conj() if is_complex(a) else a


def adjoint(a: Value) -> Value:
    """The conjugate transpose of each matrix in `a`."""
    a = a.T if a.ndim == 2 else a.mT
    return a.conj() if a.dtype.kind == "c" else a


def _matmul_dr_a(ap: Value, bp: Value, cp: Value, ca: Value) -> Value:
    # ā = c̄ bᴴ, in which a vector b is a column and a vector a is a row.
    if bp.ndim == 1:
        return (ca if ap.ndim == 1 else ca[..., None]) * _conj(bp)
    if ap.ndim == 1 and bp.ndim > 2:
        return matmul(ca[..., None, :], adjoint(bp))[..., 0, :]
    return matmul(ca, adjoint(bp))


def _matmul_dr_b(ap: Value, bp: Value, cp: Value, ca: Value) -> Value:
    # b̄ = aᴴ c̄. Where a stack of a shares one b, the sum over the stack joins the product.
    if ap.ndim == 1:
        return _conj(ap) * ca if bp.ndim == 1 else _conj(ap)[:, None] * ca[..., None, :]
    if ap.ndim > 2 >= bp.ndim:
        ap, ca = _rows(ap), ca.reshape(-1) if bp.ndim == 1 else _rows(ca)
    return matmul(adjoint(ap), ca)


def _matmul_batch(args: Any, batched: Any) -> Value:
    a, b = args
    left, right = a.ndim - batched[0], b.ndim - batched[1]
    if not (left and right):
        _check(*(np.empty(x.shape[flag:], bool) for x, flag in zip(args, batched, strict=True)))
    if not batched[1] and right <= 2:
        return matmul(a, b)
    if not batched[0] and right == 1 and left <= 2:
        return matmul(b, a.T)
    a, b = (a[..., None, :] if left == 1 else a), (b[..., None] if right == 1 else b)
    c = matmul(*align([a, b], batched, (2, 2)))
    return c[..., 0 if left == 1 else slice(None), 0 if right == 1 else slice(None)] if 1 in (left, right) else c


matmul: Op = build_piso(
    "matmul",
    _matmul_ff,
    lambda cp, ap, at, bp: matmul(at, bp),
    lambda cp, ap, bp, bt: matmul(ap, bt),
    _matmul_dr_a,
    _matmul_dr_b,
    batch=_matmul_batch,
    bilinear=True,
    structure=Product(),
    python=lambda c, a, b: None if len(c.shape) > 2 and (a.dtype is None or b.dtype is None) else "{0} @ {1}",
    symbol="@",
)
matmul = with_fast_path(matmul, most_axes=2, shortcut=record_data_product)
matmul.__doc__ = "``a @ b``. Either operand may be a constant `scipy.sparse` matrix."
NUMPY[np.matmul] = NUMPY[np.linalg.matmul] = matmul


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Value, b: Value, axes: Any = 2) -> Value:
    """The sum of products over the paired `axes`, as one matrix product."""
    a, b = (x if hasattr(x, "shape") else np.asarray(x) for x in (pack(a), pack(b)))
    if isinstance(axes, (int, np.integer)):
        axes = range(a.ndim - axes, a.ndim), range(axes)
    inner_a, inner_b = as_axes(axes[0], a.ndim), as_axes(axes[1], b.ndim)
    if [a.shape[i] for i in inner_a] != [b.shape[i] for i in inner_b]:
        raise ShapeError(f"tensordot: axes {inner_a} of shape {a.shape} do not match axes {inner_b} of {b.shape}.")
    outer_a, outer_b = [i for i in range(a.ndim) if i not in inner_a], [i for i in range(b.ndim) if i not in inner_b]
    rows, columns = [a.shape[i] for i in outer_a], [b.shape[i] for i in outer_b]
    inner = math.prod(a.shape[i] for i in inner_a)
    left = a.transpose((*outer_a, *inner_a)).reshape((math.prod(rows), inner))
    right = b.transpose((*inner_b, *outer_b)).reshape((inner, math.prod(columns)))
    return matmul(left, right).reshape(rows + columns)[()]


@implements(np.dot, wrap=None)
def dot(a: Value, b: Value) -> Value:
    """NumPy's dot: the matrix product, the inner product of vectors, or a scalar multiple."""
    a, b = pack(a), pack(b)
    if not (shape_of(a) and shape_of(b)):
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.outer, np.linalg.outer)
def _outer(a: Value, b: Value) -> Value:
    return np.ravel(pack(a))[:, None] * np.ravel(pack(b))


@implements(np.kron)
def kron(a: Value, b: Value) -> Value:
    """The Kronecker product: a block of ``a[i, j] * b`` for each entry of `a`."""
    a, b = pack(a), pack(b)
    ndim = max(len(shape_of(a)), len(shape_of(b)))
    left, right = ((1,) * (ndim - len(shape_of(x))) + shape_of(x) for x in (a, b))
    blocks = np.reshape(a, [k for n in left for k in (n, 1)]) * np.reshape(b, [k for n in right for k in (1, n)])
    return blocks.reshape([m * n for m, n in zip(left, right, strict=True)])
