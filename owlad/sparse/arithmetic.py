"""SciPy's operators, for operands of which one is a sparse matrix and one is traced."""

import functools
from typing import Any

import numpy as np
from multipledispatch import Dispatcher

from owlad.arrays.conversion import pack
from owlad.arrays.handles import hold
from owlad.core.level import live
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError, UnsupportedError
from owlad.maths.ops.matmul import SPARSE
from owlad.maths.ops.matmul import matmul as dense_matmul
from owlad.sparse import entries as algebra
from owlad.sparse.entries import Entries
from owlad.sparse.layouts import Kind
from owlad.sparse.patterns import diagonal_pattern
from owlad.sparse.storage import Storage, around_handle, dense_result, dense_value, is_sparse, parts_of, plain_indices
from owlad.tracing.doubts import refused
from owlad.tracing.foreign_operands import has_traced_data
from owlad.tracing.traced import Traced

ANY_SPARSE = (Storage, *SPARSE)


def is_scalar(x: Any) -> bool:
    """Whether an operand is one number."""
    return not is_sparse(x) and not dense_value(x).shape


def _number(x: Any) -> Value:
    """A scalar operand. Python's own stay as they are, so that they do not widen float32."""
    return x if type(x) in (int, float, complex) else dense_value(x)


def _is_matrix(x: Any) -> bool:
    return x._kind.is_matrix if isinstance(x, Storage) else isinstance(x, (SPARSE[1], np.matrix))


def _compressed(entries: Entries, like: Kind) -> Any:
    """The result of an operator on two sparse operands, of which the first has the kind `like`."""
    return Storage.made(entries, like.to("csc" if like.format == "csc" else "csr"))


def _rescaled(a: Any, function: Any) -> Any:
    (data, pattern), kind = parts_of(a)
    return Storage.same_order(Entries(function(data), pattern), kind)


def add(a: Any, b: Any, in_place: bool = False) -> Any:
    """``a + b``. With a dense operand the result is dense."""
    if is_sparse(a) and is_sparse(b):
        algebra.require_same_shape("add", a.shape, b.shape)
        (left, kind), (right, _) = parts_of(a), parts_of(b)
        return _compressed(algebra.total([left, right]), kind)
    matrix, x = (a, dense_value(b)) if is_sparse(a) else (b, dense_value(a))
    entries, kind = parts_of(matrix)
    if not x.shape:
        if isinstance(x, Traced) or x != 0:
            raise refused(
                UnsupportedError("A scalar cannot be added to a sparse matrix. Scale eye_array(n), or `data`.")
            )
        return Storage.same_order(entries, kind)
    if x.ndim > len(matrix.shape) or any(
        n not in (1, m) for n, m in zip(x.shape[::-1], matrix.shape[::-1], strict=False)
    ):
        raise ShapeError(f"add: shape {x.shape} does not broadcast to that of the sparse matrix, {matrix.shape}.")
    # The sum in ``k[block] += x`` goes straight back into the matrix, so its class cannot matter.
    return dense_result(entries.dense().reshape(matrix.shape) + x, kind.is_matrix and not in_place)


def subtract(a: Any, b: Any, in_place: bool = False) -> Any:
    """``a - b``."""
    return add(a, _rescaled(b, np.negative) if is_sparse(b) else -dense_value(b), in_place)


def multiply(a: Any, b: Any) -> Any:
    """The product entry by entry."""
    a, b = (a, b) if is_sparse(a) else (b, a)
    if is_scalar(b):
        return _rescaled(a, lambda data: data * _number(b))
    entries, kind = parts_of(a)
    if is_sparse(b) and (b.shape == a.shape or 1 not in (1, *b.shape)[-2:]):
        return _compressed(algebra.elementwise_product(entries, parts_of(b)[0]), kind)
    x = parts_of(b)[0].dense() if is_sparse(b) else dense_value(b)
    return Storage.made(entries.scaled(algebra.at_places("multiply", x, entries.pattern)), kind.to("coo"))


def divide(a: Any, b: Any) -> Any:
    """``a / b``, for a dense `b`."""
    if is_sparse(b):
        raise refused(UnsupportedError("Division by a sparse matrix gives NaN off its pattern. Divide the `data`."))
    return _rescaled(a, lambda data: data / _number(b)) if is_scalar(b) else multiply(a, 1 / dense_value(b))


def power(a: Any, n: Any) -> Any:
    """Each stored entry to the power `n`."""
    if not is_scalar(n) or (not isinstance(_number(n), Traced) and n == 0):
        raise ArgumentError("power: the exponent of a sparse matrix must be one number, and not 0.")
    (data, pattern), kind = (found := parts_of(a))[0].distinct(), found[1]
    return Storage.made(Entries(data ** _number(n), pattern), kind)


def matrix_power(a: Any, n: Any) -> Any:
    """The product of `n` copies of `a`."""
    (entries, kind), n = parts_of(a), plain_indices(n)
    if a.shape[0] != a.shape[-1] or n != int(n) or n < 0:
        raise ArgumentError(f"A matrix power needs a square matrix and a whole exponent ≥ 0, not {a.shape} and {n}.")
    identity = Entries(np.ones(a.shape[0], a.dtype), diagonal_pattern(a.shape[0]))
    return _compressed(functools.reduce(algebra.times_sparse, [entries] * int(n) or [identity]), kind)


def raised(a: Any, n: Any) -> Any:
    """``a ** n``."""
    return matrix_power(a, n) if _is_matrix(a) else power(a, n)


def star(a: Any, b: Any) -> Any:
    """``a * b``, which the first sparse operand's class gives its meaning."""
    return dot(a, b) if _is_matrix(a if is_sparse(a) else b) else multiply(a, b)


def dot(a: Any, b: Any) -> Any:
    """The matrix product, or a scalar multiple."""
    return multiply(a, b) if is_scalar(a) or is_scalar(b) else matmul(a, b)


def matmul(a: Any, b: Any) -> Any:
    """``a @ b``."""
    if type(a) is np.matrix or type(b) is np.matrix:
        return dense_result(live(matmul(*[np.asarray(x) if type(x) is np.matrix else x for x in (a, b)])), True)
    return _matmul(a, b)


_matmul = Dispatcher("sparse matmul")


@_matmul.register(SPARSE, SPARSE)
@_matmul.register(SPARSE, Storage)
@_matmul.register(Storage, ANY_SPARSE)
def _sparse_sparse(a: Any, b: Any) -> Any:
    (left, kind), (right, other) = parts_of(a), parts_of(b)
    found = algebra.times_sparse(left, right.T if other.is_vector else right)
    if kind.is_vector and other.is_vector:
        return hold(np.sum(found.data))
    return _compressed(found.T, other) if other.is_vector else _compressed(found, kind)


@_matmul.register(Storage, object)
def _sparse_dense(a: Storage, x: Any) -> Value:
    if len(a.shape) == 1:
        return hold(a.entries.dense()[0] @ dense_value(x))
    return hold(algebra.times_dense(a.entries, dense_value(x)))


@_matmul.register(object, Storage)
def _dense_sparse(x: Any, a: Storage) -> Value:
    if len(a.shape) == 1:
        return hold(dense_value(x) @ a.entries.dense()[0])
    return hold(algebra.dense_times(dense_value(x), a.entries))


@_matmul.register(SPARSE, object)
@_matmul.register(object, SPARSE)
def _constant(a: Any, b: Any) -> Value:
    """A constant matrix is an operand as it is, so no work is spent on its pattern."""
    if has_traced_data(a) or has_traced_data(b):
        return _matmul(*[around_handle(x) if has_traced_data(x) else x for x in (a, b)])
    return dense_matmul(*[pack(x) if not is_sparse(x) else x.toarray() if x.ndim == 1 else x for x in (a, b)])
