"""Keep the plain arrays that a tape or a graph needs later, by which time the user may have changed them."""

import copy
from typing import Any

import numpy as np
from scipy.sparse import issparse

from owlad.core.spec import Value
from owlad.modes.batch import Batched
from owlad.tracing.constants.checksums import without_repeats
from owlad.tracing.constants.copies import (
    COPY_LIMIT,
    is_immutable,
    place,
    same_bits,
    snapshot,
    sparse_parts,
    sparse_snapshot,
)
from owlad.tracing.constants.loans import Loan


class Snapshots:
    """The plain arrays that one tape or graph has kept."""

    def __init__(self, limit: float = COPY_LIMIT) -> None:
        self._limit = limit
        self._latest: dict[Any, Loan] = {}
        self._watched: dict[Any, Loan] = {}

    def keep(self, x: Value, label: str, loans: list[Loan] | None = None) -> Value:
        """A copy of `x`. If the caller passes `loans` and will check them, a large `x` is borrowed instead."""
        if type(x) is np.ndarray:
            return self._borrow(x, label, loans) if loans is not None and self.borrows(x) else snapshot(x)
        if type(x) is Batched:  # vmap does not copy its arguments.
            return Batched(self.keep(x.primal, label, loans), x.level)
        if not issparse(x):
            return x
        if loans is None or x.format not in ("csr", "csc") or not self.borrows(x.data):
            # Converting a `dia` matrix would drop its zeros, and so change the pattern of a Hessian.
            return sparse_snapshot(x, x.format if x.format in ("csc", "dia") else "csr")
        x = copy.copy(x)
        x.data, x.indices, x.indptr = (self._borrow(part, label, loans) for part in sparse_parts(x))
        return x

    def _borrow(self, x: np.ndarray, label: str, loans: list[Loan]) -> np.ndarray:
        if is_immutable(x):
            return x
        loans.append(self.share(Loan(x, label)))
        return loans[-1].array

    def borrows(self, x: np.ndarray) -> bool:
        """Whether `x` is too large to copy."""
        return x.nbytes > self._limit and without_repeats(x).nbytes > self._limit and not x.dtype.hasobject

    def share(self, loan: Loan) -> Loan:
        """`loan`, or an earlier loan of an equal array, so that a loop which remakes a temporary keeps only one."""
        x = loan.array
        latest = self._latest.setdefault(key := (x.shape, x.strides, x.dtype, loan.checksum), loan)
        if latest is not loan and place(latest.array) != place(x) and not same_bits(latest.array, x):
            latest = self._latest[key] = loan
        return latest

    def watch(self, loan: Loan) -> None:
        """Have `verify` check a loan that no step checks, such as that of an array which a solver captures."""
        self._watched.setdefault((place(loan.array), loan.checksum), loan)

    def verify(self) -> None:
        """Raise if a watched array has changed. Call this before each sweep."""
        self._latest.clear()
        for loan in self._watched.values():
            loan.check()
