"""The state of a traced sparse matrix, and reading and writing its entries by index."""

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import Array, hold
from owlad.compiler.plain.journal import JOURNALS, refuse
from owlad.core.level import known, live
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentTypeError, ShapeError
from owlad.sparse.entries import Entries, added_at, from_dense
from owlad.sparse.layouts import Kind, from_scipy
from owlad.sparse.numbering import Numbering
from owlad.sparse.patterns import Pattern, frozen
from owlad.tracing.doubts import out_of_sight
from owlad.tracing.foreign_operands import has_traced_data, is_scipy_sparse
from owlad.tracing.registry import HOOKS, TracedSparse
from owlad.tracing.traced import Traced

WITH_DATA = ("coo", "csr", "csc")
"""The formats whose `data` is a vector of their entries."""


def before_change() -> None:
    """Keep a loop that changes a sparse matrix from being recorded as one op, in which that would happen only once."""
    if JOURNALS.get():
        refuse("changes a sparse matrix")


class Edits(NamedTuple):
    """A matrix that is being written to: one of SciPy's, which holds serial numbers, and the values that have them."""

    numbers: Any
    numbering: Numbering


class Storage(TracedSparse):
    """Entries, which are either `_stored` as a handle with its pattern, or are still in `_edits`."""

    def __init__(self, entries: Entries, kind: Kind) -> None:
        """If the entries are in a handle, the matrix shares them with whoever else holds that, as SciPy's do."""
        self._set(entries, kind)

    def _set(self, entries: Entries, kind: Kind) -> None:
        self._kind, self.dtype = kind, entries.data.dtype
        self.shape = entries.shape[kind.is_vector :]
        self._is_shared = isinstance(entries.data, Array)
        handle = entries.data if self._is_shared else Array(entries.data)
        self._stored: tuple[Array, Pattern] | None = handle, entries.pattern
        self._edits: Edits | None = None

    def _settled(self) -> tuple[Array, Pattern]:
        if self._stored is None:
            assert self._edits is not None
            numbers, _ = from_scipy(self._edits.numbers)
            self._stored = Array(self._edits.numbering.values(numbers.data)), numbers.pattern
            self._edits = self._edits if self._kind.format in ("lil", "dok") else None  # Others expose their `data`.
        return self._stored

    def _shared(self) -> Entries:
        """The entries in their handle, for a result that SciPy would give the same memory."""
        if self._kind.format not in WITH_DATA:
            return self.entries
        self._is_shared = True
        return Entries(*self._settled())

    @property
    def entries(self) -> Entries:
        """The matrix as it is now, as an immutable value."""
        handle, pattern = self._settled()
        data = live(handle)
        return Entries(data if isinstance(data, Traced) else data.copy(), pattern)

    @classmethod
    def same_order(cls, entries: Entries, kind: Kind) -> Any:
        """A matrix of this kind, from entries that are in an order which suits it."""
        return HOOKS.sparse_class(entries, kind)

    @classmethod
    def made(cls, entries: Entries, kind: Kind) -> Any:
        """A matrix of this kind, from entries in any order."""
        return cls.same_order(kind.arranged(entries), kind)

    @classmethod
    def from_numbers(cls, found: Any, numbering: Numbering) -> Any:
        """What SciPy made of serial numbers, be it sparse, dense or one number, with their values in their place."""
        if not is_scipy_sparse(found):
            return dense_result(numbering.values(found), isinstance(found, np.matrix))
        numbers, kind = from_scipy(found)
        if kind.format in ("dia", "bsr"):  # These pad their bands and blocks.
            numbers = numbers.where(numbers.data != 0)
        return cls.same_order(Entries(numbering.values(numbers.data), numbers.pattern), kind)

    def _read(self, read: Function) -> Any:
        """``read(matrix)``, for a function that only selects or moves entries."""
        if self._edits is not None:
            return self.from_numbers(read(self._edits.numbers), self._edits.numbering)
        numbering = Numbering(self.dtype)
        if self._kind.format == "csr" and not self._kind.is_vector:
            numbers = self._kind.scipy_class(numbering.shared(self.entries))
        else:
            numbers = numbering.of_sparse(self.entries, self._kind)
        return self.from_numbers(read(numbers), numbering)

    def _write(self, write: Function, values: Any) -> None:
        """``write(matrix, values)``, for a function that only stores the values."""
        before_change()
        edits, before = self._edits, self._stored
        if edits is None:
            numbering = Numbering(self.dtype)
            edits = Edits(numbering.of_sparse(self.entries, self._kind), numbering)
        write(edits.numbers, numbers_for(values, edits.numbering))
        self._edits, self._stored = edits, None
        if self._is_shared and before is not None:
            handle, pattern = self._settled()
            self._is_shared = pattern == before[1]  # On a new pattern, SciPy too has new memory.
            if self._is_shared:
                before[0][...], self._stored = handle, before

    def __getitem__(self, key: Any) -> Any:
        key = plain_indices(key)
        return self._read(lambda numbers: numbers[key])

    def __setitem__(self, key: Any, values: Any) -> None:
        key = plain_indices(key)
        self._write(lambda numbers, new: numbers.__setitem__(key, new), values)

    def setdiag(self, values: Any, k: int = 0) -> None:
        self._write(lambda numbers, new: numbers.setdiag(new, int(k)), values)

    def diagonal(self, k: int = 0) -> Value:
        (m, n), k = self.shape, int(k)
        data, pattern = (entries := self.entries).where(entries.pattern.columns - entries.pattern.rows == k)
        size = max(0, min(m + min(k, 0), n - max(k, 0)))
        return hold(added_at(data, frozen(np.minimum(pattern.rows, pattern.columns)), size))


def is_sparse(x: Any) -> bool:
    """Whether `x` is a sparse matrix, traced or SciPy's."""
    return isinstance(x, Storage) or is_scipy_sparse(x)


def around_handle(matrix: Any) -> Any:
    """The traced matrix for one of SciPy's whose `data` the user has set to a traced array. The two share that."""
    numbers = copy.copy(matrix)
    numbers.data = np.arange(1.0, matrix.data.size + 1).reshape(matrix.data.shape)
    if matrix.format in WITH_DATA:
        (_, pattern), kind = from_scipy(numbers)
        return Storage.same_order(Entries(matrix.data, pattern), kind)
    numbering = Numbering(matrix.data.dtype)
    numbering.add(live(matrix.data))
    return Storage.from_numbers(numbers, numbering)


def parts_of(x: Any) -> tuple[Entries, Kind]:
    """The entries and the kind of a sparse matrix, traced or SciPy's."""
    x = around_handle(x) if has_traced_data(x) else x
    return (x.entries, x._kind) if isinstance(x, Storage) else from_scipy(x)


def dense_value(x: Any) -> Value:
    """The immutable value of a dense operand."""
    x = value_of(np.asarray(x) if type(x) is np.matrix else x)
    if not isinstance(x, Traced) and (x := np.asarray(x)).dtype.kind not in "biufc":
        raise ArgumentTypeError(f"A traced sparse matrix needs operands made of numbers, not {x!r:.60}.")
    return x


def entries_of(x: Any) -> Entries:
    """The entries of any matrix, sparse or dense."""
    if is_sparse(x):
        return parts_of(x)[0]
    if (x := dense_value(x)).ndim > 2:
        raise ShapeError(f"A sparse matrix has two axes, so it cannot be made from shape {x.shape}.")
    return from_dense(x.reshape((1,) * (2 - x.ndim) + x.shape))


def numbers_for(x: Any, numbering: Numbering) -> Any:
    """`x`, which is sparse or dense, with new serial numbers for its entries."""
    return numbering.of_sparse(*parts_of(x)) if is_sparse(x) else numbering.of_dense(dense_value(x))[()]


class MatrixArray(Array):
    """An array in place of an `np.matrix`, with the two attributes by which users leave that class."""

    __slots__ = ()
    A = property(lambda self: self[...])
    A1 = property(lambda self: self.ravel())


def dense_result(x: Value, is_matrix: bool) -> Value:
    """A dense result. Where SciPy gives an `np.matrix` this is an array, so the function is checked against SciPy."""
    if is_matrix and isinstance(x, Traced):
        out_of_sight("an array that stands for the np.matrix which SciPy's older sparse classes give", x)
        return MatrixArray(x)
    return hold(x)


def plain_indices(x: Any) -> Any:
    """Indices or sizes as plain values, since a pattern is fixed. Under `jit`, a guard checks them."""
    if type(x) in (tuple, list):
        return type(x)(map(plain_indices, x))
    if type(x) is slice:
        return slice(*plain_indices((x.start, x.stop, x.step)))
    return known(x) if isinstance(x, Traced) else x


@dataclass(frozen=True)
class Layout:
    """A sparse matrix without its values. To a transform, the matrix is a container whose one leaf is its `data`."""

    pattern: Pattern
    kind: Kind

    def __call__(self, data: Value) -> Any:
        """The matrix that has these entries. It is SciPy's own unless they are traced."""
        if np.shape(data) != (self.pattern.size,):
            raise ShapeError(
                f"A sparse matrix of shape {self.pattern.shape} has one value for each of its {self.pattern.size} "
                f"entries, so it cannot hold a stack of shape {np.shape(data)}, as vmap and jacobian would make. "
                "Work on its `data`, and make the matrix inside the function."
            )
        if isinstance(data := live(data), Traced):
            return Storage.same_order(Entries(data, self.pattern), self.kind)
        if self.kind == Kind("csr") and data.dtype.char in "fdFD" and self.pattern.slots is None:
            return self.pattern.as_csr(data.copy())
        return self.kind.plain(data.copy(), self.pattern)

    def leaf_of(self, x: Any) -> Value:
        """The entries of a tangent or an adjoint `x`, at the places of this pattern."""
        given = entries_of(x)
        if given.shape != self.pattern.shape:
            raise ShapeError(f"A direction has shape {given.shape}, but its sparse matrix has {self.pattern.shape}.")
        if given.pattern == self.pattern:
            return given.data
        places = self.pattern.find(given.pattern)
        outside = given.where(places < 0).data
        if outside.size if isinstance(outside, Traced) else outside.any():
            raise ShapeError("A direction has entries outside the pattern of its sparse matrix. Keep to that pattern.")
        return added_at(given.where(places >= 0).data, frozen(places[places >= 0]), self.pattern.size)


def _opened(matrix: Any) -> tuple[Value, Layout]:
    entries, kind = parts_of(matrix)
    if entries.pattern.has_duplicates:  # Each would get the whole of their sum's derivative.
        entries = entries.T.summed().T if kind.format == "csc" else entries.summed()
    return hold(entries.data) if isinstance(entries.data, Traced) else entries.data, Layout(entries.pattern, kind)


HOOKS.open_sparse = _opened
