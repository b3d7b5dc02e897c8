"""The sparse matrix that users hold when its entries are traced. It has the methods and operators of SciPy's."""

import functools
import operator
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from owlad.arrays.handles import Array, hold
from owlad.core.broadcasting import cast
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ShapeError, TracingError, UnsupportedError
from owlad.sparse import arithmetic
from owlad.sparse.entries import Entries, added_at
from owlad.sparse.patterns import Pattern
from owlad.sparse.storage import (
    WITH_DATA,
    Layout,
    Storage,
    around_handle,
    before_change,
    dense_result,
    dense_value,
    parts_of,
    plain_indices,
)
from owlad.tracing.callers import is_asked_by_user, is_in_sparse_operator
from owlad.tracing.doubts import refused
from owlad.tracing.foreign_operands import has_traced_data
from owlad.tracing.registry import HOOKS
from owlad.tracing.traced import Traced


class NoSparseAttribute(UnsupportedError, AttributeError):
    """A method or an attribute of SciPy's matrices that a traced one lacks."""


def _reflected(function: Function) -> Function:
    return lambda self, other: function(other, self)


def _in_place(function: Function) -> Function:
    """As in SciPy, scaling changes the matrix, and any other operand gives a new one."""

    def method(self: "SparseMatrix", other: Any) -> Any:
        result = function(self, other)
        if not arithmetic.is_scalar(other):
            return result
        before_change()
        if self.format in WITH_DATA:
            self.data[...] = result.data.astype(self.dtype, casting="same_kind")
        else:
            self._set(*parts_of(result))
        return self

    return method


def _converter(format: str) -> Function:
    return lambda self, copy=False: self.asformat(format, copy)


def _part(formats: tuple[str, ...], read: Function) -> Any:
    """An attribute that only these formats have."""

    def get(self: "SparseMatrix") -> Any:
        if self.format not in formats:
            raise AttributeError
        return read(self)

    return property(get)


class SparseMatrix(Storage):
    """Traced entries on a fixed pattern. It stands for an instance of one of SciPy's sparse classes."""

    __array_priority__ = 3000.0
    __array_ufunc__ = None
    __hash__ = None  # type: ignore[assignment]

    __add__, __radd__ = arithmetic.add, _reflected(arithmetic.add)
    __sub__, __rsub__ = arithmetic.subtract, _reflected(arithmetic.subtract)
    __mul__, __rmul__ = arithmetic.star, _reflected(arithmetic.star)
    __matmul__, __rmatmul__ = arithmetic.matmul, _reflected(arithmetic.matmul)
    __truediv__, __pow__ = arithmetic.divide, arithmetic.raised
    __imul__, __itruediv__ = _in_place(arithmetic.star), _in_place(arithmetic.divide)
    __iadd__ = functools.partialmethod(arithmetic.add, in_place=True)
    __isub__ = functools.partialmethod(arithmetic.subtract, in_place=True)
    multiply, dot, power = arithmetic.multiply, arithmetic.dot, arithmetic.power
    tocoo, tocsr, tocsc, tolil, todok, todia = map(_converter, ("coo", "csr", "csc", "lil", "dok", "dia"))

    row = _part(("coo",), lambda self: self._pattern.rows)
    col = _part(("coo",), lambda self: self._pattern.columns)
    coords = _part(("coo",), lambda self: (self.row, self.col)[-self.ndim :])
    indices = _part(("csr", "csc"), lambda self: self._by_rows.columns)
    indptr = _part(("csr", "csc"), lambda self: self._by_rows.row_starts)
    data = _part(WITH_DATA, lambda self: self._shared().data)

    @data.setter  # type: ignore[no-redef]
    def data(self, values: Any) -> None:
        before_change()
        if (values := values if isinstance(values, Array) else dense_value(values)).shape != self.data.shape:
            raise ShapeError(f"`data` must have shape {self.data.shape}, to fit the pattern, not {values.shape}.")
        self._set(Entries(values if isinstance(values, Traced) else values.copy(), self._pattern), self._kind)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        """SciPy's class, for `isinstance` and `issparse` in the user's code. SciPy's own code must not take it so."""
        return self._kind.scipy_class if is_asked_by_user() else type(self)

    @property
    def _pattern(self) -> Pattern:
        return self._settled()[1]

    @property
    def _by_rows(self) -> Pattern:
        return self._pattern.T if self.format == "csc" else self._pattern

    @property
    def format(self) -> str:
        return self._kind.format

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nnz(self) -> int:
        return self._pattern.size

    size = nnz

    @property
    def T(self) -> "SparseMatrix":
        return self.transpose()

    @property
    def real(self) -> "SparseMatrix":
        return self._mapped(np.real)

    @property
    def imag(self) -> "SparseMatrix":
        return self._mapped(np.imag)

    def _mapped(self, function: Function) -> "SparseMatrix":
        data, pattern = self.entries
        return SparseMatrix(Entries(function(data), pattern), self._kind)

    def __neg__(self) -> "SparseMatrix":
        return self._mapped(operator.neg)

    def __abs__(self) -> "SparseMatrix":
        return self.made(self.entries.distinct(), self._kind)._mapped(np.abs)

    def conj(self, copy: bool = True) -> "SparseMatrix":
        return self._mapped(np.conj)

    conjugate = conj

    def copy(self) -> "SparseMatrix":
        return SparseMatrix(self.entries, self._kind)

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> "SparseMatrix":
        return self.copy()

    def astype(self, dtype: Any, casting: str = "unsafe", copy: bool = True) -> "SparseMatrix":
        return self._mapped(lambda data: data.astype(dtype, casting=casting))

    def asformat(self, format: str | None, copy: bool = False) -> "SparseMatrix":
        if format is None or format == self.format:
            return self.copy() if copy else self
        return self.made(self.entries, self._kind.to(format))

    def transpose(self, axes: Any = None, copy: bool = False) -> "SparseMatrix":
        if axes is not None and tuple(axes) != (1, 0):
            raise ArgumentError(f"transpose: a sparse matrix can only swap its two axes, not take axes={axes}.")
        if self.ndim == 1:
            return self
        flipped = self._kind.to({"csr": "csc", "csc": "csr"}.get(self.format, self.format))
        entries = self.entries if copy else self._shared()
        return (self.same_order if self.format in WITH_DATA else self.made)(entries.T, flipped)

    def reshape(self, *shape: Any, order: str = "C", copy: bool = False) -> "SparseMatrix":
        return self._read(lambda numbers: numbers.reshape(*plain_indices(shape), order=order))

    def getnnz(self) -> int:
        return self.nnz

    def getrow(self, i: int) -> "SparseMatrix":
        return self.tocsr()[[i], :]

    def getcol(self, j: int) -> "SparseMatrix":
        return self.tocsr()[:, [j]]

    def toarray(self) -> Value:
        return hold(self.entries.dense().reshape(self.shape))

    def todense(self) -> Value:
        return dense_result(self.entries.dense().reshape(self.shape), self._kind.is_matrix)

    def sum(self, axis: int | None = None, dtype: Any = None, out: None = None) -> Value:
        if out is not None:
            raise refused(UnsupportedError("sum of a traced sparse matrix cannot take `out`. Leave it out."))
        if axis is not None and axis not in range(-self.ndim, self.ndim):
            raise ArgumentError(f"sum: axis {axis} is out of range for a sparse matrix of shape {self.shape}.")
        data, pattern = self.entries
        data = data if dtype is None else cast(data, np.dtype(dtype))
        if axis is None or self.ndim == 1:
            return hold(np.sum(data))
        sums = added_at(data, (pattern.columns, pattern.rows)[axis], pattern.shape[::-1][axis])
        return dense_result(np.expand_dims(sums, axis), True) if self._kind.is_matrix else hold(sums)

    def mean(self, axis: int | None = None, dtype: Any = None, out: None = None) -> Value:
        return self.sum(axis, dtype, out) / int(np.prod(self.shape) if axis is None else self.shape[axis])

    def trace(self, offset: int = 0) -> Value:
        return self.diagonal(offset).sum()

    def _extreme(self, choose: Function, axis: None = None) -> Value:
        if axis is not None:
            raise refused(UnsupportedError("max and min of a traced sparse matrix cannot take `axis`. Use its `data`."))
        data = self.entries.distinct().data
        return choose(hold(data if len(data) == np.prod(self.shape) else np.append(data, self.dtype.type(0))))

    max, min = functools.partialmethod(_extreme, np.max), functools.partialmethod(_extreme, np.min)

    def sum_duplicates(self) -> None:
        if self.format in WITH_DATA and self._by_rows.slots is not None:
            before_change()
            order = self._kind.to("csr") if self.format == "coo" else self._kind
            self._set(order.arranged(self.entries), self._kind)

    sort_indices = sum_duplicates

    def eliminate_zeros(self) -> None:
        """Nothing is dropped, since an entry that is 0 may have a derivative that is not."""

    def nonzero(self) -> tuple[np.ndarray, ...]:
        """The places of the entries. To leave out one that is 0 would lose its derivative, so that is refused."""
        if not plain_indices(np.all(self.entries.data != 0)):
            raise refused(
                UnsupportedError(
                    "nonzero: a stored entry of the traced matrix is 0, but its derivative need not be. For the places "
                    "of all stored entries, use `row` and `col` of matrix.tocoo()."
                )
            )
        matrix = self.tocsr() if self.format == "csc" else self  # SciPy lists these by rows too.
        return tuple(places.copy() for places in matrix.tocoo().coords)

    def __iter__(self) -> Iterator[Any]:
        return map(self.tocsr().__getitem__, range(self.shape[0]))

    def __repr__(self) -> str:
        return f"<traced {self._kind.scipy_class.__name__} of shape {self.shape}, with {self.nnz} stored entries>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if is_in_sparse_operator():
            return np.empty((), object)  # SciPy then leaves its operator to the reflected one here.
        raise refused(
            TracingError(
                "A traced sparse matrix reached a function that cannot take one. Use the functions of "
                "owlad.scipy.sparse, or owlad.traceable; or pass matrix.toarray(), or owlad.stop_gradient(matrix)."
            )
        )

    def _compare(self, other: Any = None) -> NoReturn:
        raise refused(UnsupportedError("A traced sparse matrix cannot be compared or tested. Use its `data`."))

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__ = _compare

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not (hasattr(self._kind.scipy_class, name) or name in ("data", "rows", "offsets")):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        remedy = "Work on the `data` of matrix.tocsr(), or use owlad.stop_gradient(matrix)."
        raise refused(NoSparseAttribute(f"`{name}` is not covered for a traced {self.format} matrix. {remedy}"))


def traced(matrix: Any) -> SparseMatrix:
    """A sparse matrix as one that can meet traced values."""
    matrix = around_handle(matrix) if has_traced_data(matrix) else matrix
    return matrix if isinstance(matrix, SparseMatrix) else SparseMatrix(*parts_of(matrix))


def with_data(matrix: Any, data: Value) -> Any:
    """A sparse matrix like `matrix`, with `data` as its stored entries. It is SciPy's own unless those are traced."""
    entries, kind = parts_of(matrix)
    return Layout(entries.pattern, kind)(dense_value(data))


HOOKS.sparse_class, HOOKS.traced_sparse = SparseMatrix, traced
