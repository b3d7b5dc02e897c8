"""All that a sparse matrix is but its values: its pattern, and which of SciPy's classes it stands for."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from owlad.errors import ArgumentError, UnsupportedError
from owlad.sparse.entries import Entries
from owlad.sparse.patterns import Pattern, split
from owlad.tracing.doubts import refused

FORMATS = ("coo", "csr", "csc", "lil", "dok", "dia", "bsr")


class Kind(NamedTuple):
    """A format; whether `*` is the matrix product, as in SciPy's older classes; and whether it has only one axis."""

    format: str
    is_matrix: bool = False
    is_vector: bool = False

    @property
    def scipy_class(self) -> Any:
        return getattr(scipy.sparse, f"{self.format}_{'matrix' if self.is_matrix else 'array'}")

    def to(self, format: str) -> "Kind":
        if format not in FORMATS:
            raise ArgumentError(f"The sparse format {format!r} is unknown. Use one of {', '.join(FORMATS)}.")
        return self._replace(format=format)

    def arranged(self, entries: Entries) -> Entries:
        """`entries` in the order of this format. Only COO keeps duplicates."""
        if self.format == "coo":
            return entries
        return entries.T.summed().T if self.format == "csc" else entries.summed()

    def plain(self, data: np.ndarray, pattern: Pattern) -> Any:
        """SciPy's own matrix, with these entries in this order."""
        shape, rows, columns = pattern
        if self.is_vector:
            return scipy.sparse.coo_array((data, (columns.copy(),)), shape[1:]).asformat(self.format)
        if self.format == "coo":
            return self.scipy_class((data, (rows.copy(), columns.copy())), shape)
        if self.format == "csc":
            found = pattern.T.holding(data).T
        else:
            found = pattern.holding(data).asformat(self.format) if self.format != "dia" else _diagonals(data, pattern)
        return self.scipy_class(found, copy=True)


def _diagonals(data: np.ndarray, pattern: Pattern) -> Any:
    """A DIA array. SciPy's conversion would leave out a diagonal of zeros."""
    offsets, places = np.unique(pattern.columns - pattern.rows, return_inverse=True)
    bands = np.zeros((len(offsets), pattern.shape[1]), data.dtype)
    bands[places, pattern.columns] = data
    return scipy.sparse.dia_array((bands, offsets), pattern.shape)


def from_scipy(matrix: Any) -> tuple[Entries, Kind]:
    """The entries of one of SciPy's matrices, and its kind."""
    if matrix.ndim > 2:
        message = f"A sparse array with {matrix.ndim} axes cannot meet traced values. Reshape it to a matrix."
        raise refused(UnsupportedError(message))
    kind = Kind(matrix.format, isinstance(matrix, scipy.sparse.spmatrix), matrix.ndim == 1)
    entries = Entries(*split(matrix))
    return (entries if kind.format in ("csr", "csc") else kind.arranged(entries)), kind
