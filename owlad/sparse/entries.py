"""The algebra of sparse matrices, on immutable pairs of entries and a pattern.

A result's pattern follows from its operands' patterns alone. An entry that happens to be 0 stays, since its derivative
need not be 0.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from owlad.core.spec import Value
from owlad.errors import ShapeError
from owlad.maths.ops.indexing import scatter
from owlad.sparse.patterns import Pattern, frozen
from owlad.sparse.products import product


class Entries(NamedTuple):
    """A matrix: `data[k]`, traced or plain, is added at the k-th place of the `pattern`."""

    data: Value
    pattern: Pattern

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    @property
    def ndim(self) -> int:
        return 2

    @property
    def T(self) -> "Entries":
        return Entries(self.data, self.pattern.T)

    def summed(self) -> "Entries":
        """The same matrix, on the canonical pattern."""
        slots, canonical = self.pattern.slots, self.pattern.canonical
        return self if slots is None else Entries(added_at(self.data, slots, canonical.size), canonical)

    def distinct(self) -> "Entries":
        """The same matrix with no duplicates, in the same order if it had none."""
        return self.summed() if self.pattern.has_duplicates else self

    def scaled(self, factor: Value) -> "Entries":
        return Entries(self.data * factor, self.pattern)

    def where(self, keep: np.ndarray) -> "Entries":
        """Only the entries at which a plain mask is true."""
        shape, rows, columns = self.pattern
        return (
            self
            if keep.all()
            else Entries(self.data[frozen(*keep.nonzero())], Pattern(shape, rows[keep], columns[keep]))
        )

    def dense(self) -> Value:
        return scatter(self.shape, self.data.dtype, [((self.pattern.rows, self.pattern.columns), self.data)])


def added_at(values: Value, places: np.ndarray, size: int) -> Value:
    """A vector of zeros, with each of the `values` added at its place."""
    return scatter((size,), values.dtype, [((places,), values)])


def from_dense(x: Value) -> Entries:
    """Every entry of a traced matrix, or the non-zero ones of a plain matrix."""
    if isinstance(x, np.ndarray):
        return Entries(x[x != 0], Pattern(x.shape, *x.nonzero()))
    return Entries(x.reshape(-1), Pattern(x.shape, *np.indices(x.shape).reshape(2, -1)))


def require_same_shape(name: str, a: tuple[int, ...], b: tuple[int, ...]) -> None:
    """Refuse the operands of an elementwise operation unless their shapes are equal."""
    if a != b:
        raise ShapeError(f"{name}: the sparse operands have inconsistent shapes, {a} and {b}. They must be the same.")


def total(terms: Sequence[Entries]) -> Entries:
    """The sum of matrices of one shape, on the union of their patterns."""
    first = terms[0]
    for term in terms:
        require_same_shape("add", first.shape, term.shape)
    if all(term.pattern == first.pattern for term in terms):
        return Entries(sum([term.data for term in terms[1:]], first.data), first.pattern)
    rows = np.concatenate([term.pattern.rows for term in terms])
    columns = np.concatenate([term.pattern.columns for term in terms])
    return Entries(np.concatenate([term.data for term in terms]), Pattern(first.shape, rows, columns)).summed()


def elementwise_product(a: Entries, b: Entries) -> Entries:
    """The product entry by entry, on the intersection of the patterns."""
    require_same_shape("multiply", a.shape, b.shape)
    a, b = a.distinct(), b.distinct()
    places = b.pattern.find(a.pattern)
    return a.where(places >= 0).scaled(b.data[frozen(places[places >= 0])])


def at_places(name: str, x: Value, pattern: Pattern) -> Value:
    """The entries of a dense array, broadcast to the pattern's shape, at its places."""
    shape = (1,) * (2 - x.ndim) + x.shape
    if len(shape) > 2 or any(n not in (1, m) for n, m in zip(shape, pattern.shape, strict=True)):
        raise ShapeError(f"{name}: shape {x.shape} does not broadcast to that of the sparse matrix, {pattern.shape}.")
    return x.reshape(shape)[pattern.rows if shape[0] != 1 else 0, pattern.columns if shape[1] != 1 else 0]


def require_aligned(left: tuple[int, ...], right: tuple[int, ...]) -> None:
    """Refuse the shapes of two factors that have no matrix product."""
    if not (left and right and left[-1] == right[-min(len(right), 2)]):
        raise ShapeError(
            f"matmul: shapes {left} and {right} do not align (dimension mismatch): the last axis of the first must "
            "match the second last (or only) axis of the second. For a scalar, use `*`."
        )


def times_dense(a: Entries, x: Value) -> Value:
    """``a @ x``, for a dense vector, matrix or stack of matrices."""
    require_aligned(a.shape, x.shape)
    return times_dense(a, x[:, None])[:, 0] if x.ndim == 1 else product(a.data, x, pattern=a.pattern)


def dense_times(x: Value, a: Entries) -> Value:
    """``x @ a``."""
    require_aligned(x.shape, a.shape)
    return times_dense(a.T, x) if x.ndim == 1 else times_dense(a.T, x.mT).mT


def times_sparse(a: Entries, b: Entries) -> Entries:
    """``a @ b``. Each entry (i, k) of `a` is paired with every entry in row k of `b`."""
    require_aligned(a.shape, b.shape)
    b = b.summed()
    starts = b.pattern.row_starts[a.pattern.columns]
    counts = b.pattern.row_starts[a.pattern.columns + 1] - starts
    left = frozen(np.repeat(np.arange(len(counts)), counts))
    right = frozen(np.arange(len(left)) + (starts + counts - np.cumsum(counts))[left])
    pattern = Pattern((a.shape[0], b.shape[1]), a.pattern.rows[left], b.pattern.columns[right])
    return Entries(a.data[left] * b.data[right], pattern).summed()


def kronecker(a: Entries, b: Entries) -> Entries:
    """The Kronecker product: a block ``a[i, j] * b`` for each entry of `a`."""
    m, n = b.shape
    rows = a.pattern.rows[:, None] * m + b.pattern.rows
    columns = a.pattern.columns[:, None] * n + b.pattern.columns
    pattern = Pattern((a.shape[0] * m, a.shape[1] * n), rows.ravel(), columns.ravel())
    return Entries((a.data[:, None] * b.data).reshape(-1), pattern)
