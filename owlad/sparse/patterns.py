"""Where a sparse matrix has entries. All of this is work on plain index arrays, which SciPy does."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse


def frozen(indices: Any) -> np.ndarray:
    """A read-only copy of an index array, which a tape can keep without copying or checking it again."""
    indices = np.array(indices, np.intp)
    indices.flags.writeable = False
    return indices


def _is_sorted(x: np.ndarray) -> bool:
    return bool((x[:-1] <= x[1:]).all())


class Pattern:
    """The row and the column of each stored entry, in any order. Entries at the same place add up. It never changes."""

    exported_as = "owlad.sparse.patterns.Pattern"

    def __init__(self, shape: tuple[int, ...], rows: Any, columns: Any) -> None:
        self.shape = int(shape[0]), int(shape[1])
        self.rows, self.columns = frozen(rows), frozen(columns)
        self.size = len(self.rows)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.shape, self.rows, self.columns))

    def __reduce__(self) -> Any:
        return Pattern, tuple(self)

    def __hash__(self) -> int:
        return hash((self.shape, self.size))

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is Pattern and all(map(np.array_equal, self, other)))

    def __repr__(self) -> str:
        return f"<{self.size} entries in {self.shape}>"

    @cached_property
    def T(self) -> "Pattern":
        """The pattern of the transpose, with the entries in the same order."""
        return Pattern(self.shape[::-1], self.columns, self.rows)

    @cached_property
    def row_starts(self) -> np.ndarray:
        """Where each row starts, if the entries are stored row by row."""
        return frozen(np.searchsorted(self.rows, np.arange(self.shape[0] + 1)))

    @cached_property
    def _template(self) -> tuple[Any, tuple[Any, ...]]:
        """The SciPy class that holds the entries in this order, and its index arrays."""
        index = np.int32 if max(self.size, *self.shape) < 2**31 else np.int64
        if _is_sorted(self.rows):
            return scipy.sparse.csr_array, (self.columns.astype(index), self.row_starts.astype(index))
        if _is_sorted(self.columns):
            return scipy.sparse.csc_array, (self.rows.astype(index), self.T.row_starts.astype(index))
        return scipy.sparse.coo_array, ((self.rows.astype(index), self.columns.astype(index)),)

    def holding(self, data: np.ndarray) -> Any:
        """A SciPy array with these plain entries. It shares its memory, so nothing may change it."""
        kind, indices = self._template
        return kind((data, *indices), shape=self.shape)

    @cached_property
    def _blank(self) -> Any:
        return self.holding(np.zeros(self.size, bool)).tocsr()

    def as_csr(self, data: np.ndarray) -> Any:
        """A `csr_array` that takes over `data`, if entries are stored row by row. It skips SciPy's slow constructor."""
        matrix = copy.copy(self._blank)
        matrix.data, matrix.indices, matrix.indptr = data, matrix.indices.copy(), matrix.indptr.copy()
        return matrix

    @cached_property
    def _merged(self) -> tuple["Pattern", np.ndarray] | None:
        keys = self.rows * self.shape[1] + self.columns
        if (keys[:-1] < keys[1:]).all():
            return None
        merged = scipy.sparse.csr_array((np.ones(self.size, bool), (self.rows, self.columns)), self.shape).tocoo()
        pattern = Pattern(self.shape, merged.row, merged.col)
        return pattern, frozen(pattern.find(self))

    @property
    def canonical(self) -> "Pattern":
        """The same places, each once, row by row and from left to right."""
        return self if self._merged is None else self._merged[0]

    @property
    def slots(self) -> np.ndarray | None:
        """The position of each entry in `canonical`; or None if that is this pattern."""
        return None if self._merged is None else self._merged[1]

    @property
    def has_duplicates(self) -> bool:
        return self.canonical.size < self.size

    @cached_property
    def numbered(self) -> Any:
        """A CSR array in which entry k holds k + 1. The pattern must have no duplicates."""
        return self.holding(np.arange(1.0, self.size + 1)).tocsr(copy=True)

    def find(self, other: "Pattern") -> np.ndarray:
        """For each entry of `other`, its position in this pattern, or −1."""
        if not other.size:
            return np.zeros(0, np.intp)
        return np.ravel(self.numbered[other.rows, other.columns]).astype(np.intp) - 1


def diagonal_pattern(size: int) -> Pattern:
    """The pattern of the identity matrix."""
    return Pattern((size, size), np.arange(size), np.arange(size))


def split(matrix: Any) -> tuple[np.ndarray, Pattern]:
    """A copy of the stored entries of a SciPy matrix, zeros included, and their pattern. A vector counts as a row."""
    if matrix.format == "dia":  # Its own conversions drop the zeros.
        numbers = np.arange(1, matrix.data.size + 1).reshape(matrix.data.shape)
        found = scipy.sparse.dia_array((numbers, matrix.offsets), matrix.shape).tocsr().tocoo()
        return matrix.data.ravel()[found.data - 1], Pattern(matrix.shape, found.row, found.col)
    found = matrix.tocoo(copy=False)
    return found.data.copy(), Pattern((1, *matrix.shape)[-2:], found.row, found.col)
