"""SciPy's functions and classes that make a sparse matrix."""

import functools
from typing import Any

import numpy as np
import scipy.sparse

from owlad.arrays.handles import Array
from owlad.core.spec import Function
from owlad.errors import ArgumentError, ShapeError
from owlad.scipy.frame.covering import covers, passes
from owlad.sparse import entries as algebra
from owlad.sparse.entries import Entries
from owlad.sparse.layouts import FORMATS, Kind, from_scipy
from owlad.sparse.matrix import SparseMatrix, traced
from owlad.sparse.numbering import Numbering
from owlad.sparse.patterns import diagonal_pattern
from owlad.sparse.storage import WITH_DATA, dense_value, entries_of, is_sparse, numbers_for, parts_of, plain_indices

passes(*(getattr(scipy.sparse, name) for name in dir(scipy.sparse) if name.startswith(("issparse", "isspmatrix"))))


def _from_parts(kind: Kind, given: Any, indices: Any, shape: Any, copy: bool) -> Any:
    """A matrix from its entries and SciPy's index arrays for them."""
    values = dense_value(given)
    is_coordinates = len(indices) == 1 and kind.format != "dia"
    source = kind.to("coo") if is_coordinates else kind
    # A COO matrix keeps its duplicates, so no two numbers are added.
    try:
        numbers = source.scipy_class((np.arange(1.0, values.size + 1).reshape(values.shape), *indices), shape)
    except ValueError as error:
        raise ShapeError(f"{kind.scipy_class.__name__}: the entries, indices and shape do not fit: {error}") from None
    values = values.copy() if isinstance(values, np.ndarray) else values
    if source.format in WITH_DATA and numbers.nnz == values.size:
        (_, pattern), made = from_scipy(numbers)
        if source != kind:
            return SparseMatrix.made(Entries(values, pattern), made.to(kind.format))
        return SparseMatrix(Entries(given if isinstance(given, Array) and not copy else values, pattern), made)
    numbering = Numbering(values.dtype)
    numbering.add(values)
    return SparseMatrix.from_numbers(numbers, numbering)


def _cover_class(kind: Kind) -> None:
    @covers(kind.scipy_class)
    def make(arg1: Any, shape: Any, dtype: Any, copy: bool) -> Any:
        shape = plain_indices(shape)
        if type(arg1) is tuple and np.ndim(arg1[0]) == 0:
            return kind.scipy_class(plain_indices(arg1), dtype=dtype)
        if type(arg1) is tuple:
            made = _from_parts(kind, arg1[0], plain_indices(arg1[1:]), shape, copy)
        elif is_sparse(arg1) and arg1.format == kind.format and len(arg1.shape) == 2 and not copy:
            made = SparseMatrix(traced(arg1)._shared(), kind)
        else:
            is_vector = not kind.is_matrix and len(arg1.shape if is_sparse(arg1) else dense_value(arg1).shape) == 1
            made = SparseMatrix.made(entries_of(arg1), kind._replace(is_vector=is_vector))
        if shape is not None and tuple(shape) != made.shape:
            raise ShapeError(f"{kind.scipy_class.__name__}: shape={shape} is not that of the matrix, {made.shape}.")
        return made if dtype is None or dtype == made.dtype else made.astype(dtype)


for _format in FORMATS:
    _cover_class(Kind(_format))
    _cover_class(Kind(_format, is_matrix=True))


def _rearranged(original: Function, nest: Any, depth: int, dtype: Any, *args: Any, **kw: Any) -> Any:
    """``original(nest, *args)``, which only places the matrices or arrays that lie `depth` lists deep in `nest`."""

    def mapped(f: Function, x: Any, depth: int) -> Any:
        return [mapped(f, item, depth - 1) for item in x] if depth else None if x is None else f(x)

    dtypes: list[np.dtype] = []
    nest = mapped(lambda x: x if is_sparse(x) else dense_value(x), nest, depth)
    mapped(lambda x: dtypes.append(x.dtype), nest, depth)
    is_given = dtype is not None and type(dtype) is not object  # SciPy's default for `diags` is a bare object.
    numbering = Numbering(dtype if is_given else np.result_type(*dtypes))
    numbers = mapped(functools.partial(numbers_for, numbering=numbering), nest, depth)
    try:
        found = original(numbers, *plain_indices(args), **{name: plain_indices(x) for name, x in kw.items()})
    except ValueError as error:
        raise ShapeError(f"{original.__name__}: {error}") from None
    return SparseMatrix.from_numbers(found, numbering)


def _cover_stack(original: Function, depth: int) -> None:
    @covers(original)
    def stack(blocks: Any, format: str | None, dtype: Any) -> Any:
        return _rearranged(original, blocks, depth, dtype, format=format)


def _cover_diagonals(original: Function) -> None:
    @covers(original)
    def diags(diagonals: Any, offsets: Any, shape: Any, format: str | None, dtype: Any) -> Any:
        depth = int(type(diagonals) in (list, tuple))
        return _rearranged(original, diagonals, depth, dtype, offsets=offsets, shape=shape, format=format)


def _cover_triangle(original: Function) -> None:
    @covers(original)
    def triangle(A: Any, k: int, format: str | None) -> Any:
        return _rearranged(original, A, 0, None, k, format)


def _cover_identity(original: Function) -> None:
    @covers(original)
    def identity(**sizes: Any) -> Any:
        """Only a size can be traced here, which `jit` then guards."""
        return original(**{name: plain_indices(x) for name, x in sizes.items()})


for _name in ("hstack", "vstack", "bmat", "block_array"):
    _cover_stack(getattr(scipy.sparse, _name), 1 if "stack" in _name else 2)
for _name in ("diags", "diags_array"):
    _cover_diagonals(getattr(scipy.sparse, _name))
for _name in ("tril", "triu"):
    _cover_triangle(getattr(scipy.sparse, _name))
for _name in ("eye", "eye_array", "identity"):
    _cover_identity(getattr(scipy.sparse, _name))


@covers(scipy.sparse.block_diag)
def block_diag(mats: Any, format: str | None, dtype: Any) -> Any:
    mats = [x if is_sparse(x) else np.atleast_2d(dense_value(x)) for x in mats]
    return _rearranged(scipy.sparse.block_diag, mats, 1, dtype, format)


@covers(scipy.sparse.spdiags)
def spdiags(data: Any, diags: Any, m: Any, n: Any, format: str | None) -> Any:
    return _rearranged(scipy.sparse.spdiags, data, 0, None, diags, m, n, format)


def _kind_of_pair(a: Any, b: Any, format: str) -> Kind:
    return Kind(format, all(not is_sparse(x) or parts_of(x)[1].is_matrix for x in (a, b)))


@covers(scipy.sparse.find)
def find(A: Any) -> tuple[Any, ...]:
    matrix = SparseMatrix.made(entries_of(A).summed(), Kind("coo"))
    return *matrix.nonzero(), matrix.data.copy()


@covers(scipy.sparse.kron)
def kron(A: Any, B: Any, format: str | None) -> Any:
    return SparseMatrix.made(algebra.kronecker(entries_of(A), entries_of(B)), _kind_of_pair(A, B, format or "coo"))


@covers(scipy.sparse.kronsum)
def kronsum(A: Any, B: Any, format: str | None) -> Any:
    a, b = entries_of(A), entries_of(B)
    if a.shape[0] != a.shape[1] or b.shape[0] != b.shape[1]:
        raise ArgumentError(f"kronsum: both matrices must be square, but their shapes are {a.shape} and {b.shape}.")
    left, right = (Entries(np.ones(x.shape[0], x.data.dtype), diagonal_pattern(x.shape[0])) for x in (a, b))
    summed = algebra.total([algebra.kronecker(right, a), algebra.kronecker(b, left)])
    return SparseMatrix.made(summed, _kind_of_pair(A, B, format or "csr"))
