"""A very large constant matrix times a traced vector, in one pass over memory in each direction.

The tape borrows such a matrix, and needs its checksum in both directions. Taken separately, that would double the
cost of a product that is bound by memory. Here each block of rows is multiplied right after its checksum is taken,
while it is still in cache.
"""

from functools import partial
from typing import Any

import numpy as np

from owlad.core.spec import Spec, Value
from owlad.modes.reverse import Tape, blanks
from owlad.modes.sweep import Steps, Terms, contributions
from owlad.tracing.constants.checksums import BLOCK_BYTES, Checksum, checksum_during
from owlad.tracing.constants.copies import is_immutable
from owlad.tracing.constants.loans import Loan, after_checking

FUSE_FROM = 1 << 23
"""The smallest matrix, in bytes, that is multiplied block by block. A smaller one stays in cache as a whole."""

_FEWEST_ROWS = 4  # In a block. With fewer, the blocks' partial sums would be nearly as large as the matrix.


def record_data_product(spec: Spec, tape: Tape, parents: Any, args: Any) -> tuple[Value, int] | None:
    """The value and the node of ``a @ b`` for float64 arrays, or None if it is not a product of this kind."""
    side = parents[0] is not None  # The position of the constant.
    matrix, vector = args[side], args[not side]
    if type(matrix) is not np.ndarray or matrix.nbytes < FUSE_FROM or parents[side] is not None:
        return None
    if matrix.ndim != 2 or np.shape(vector) != (matrix.shape[not side],) or not matrix.flags.forc:
        return None
    rows = _as_rows(matrix)
    if rows[0].nbytes * _FEWEST_ROWS > BLOCK_BYTES or is_immutable(rows) or not tape.snapshots.borrows(rows):
        return None
    transposed = side == matrix.flags.c_contiguous
    checksum, cp = _product(rows, vector, transposed)
    loan = tape.snapshots.share(Loan(matrix, spec.label, checksum))
    args = (vector, loan.array) if side else (loan.array, vector)
    return cp, tape.record(spec, partial(_pull, loan, transposed), parents, args, blanks(cp.shape, cp.dtype)[0], {})


def _as_rows(matrix: np.ndarray) -> np.ndarray:
    return matrix if matrix.flags.c_contiguous else matrix.T


def _product(rows: np.ndarray, vector: np.ndarray, transposed: bool) -> tuple[Checksum, np.ndarray]:
    """The checksum of `rows`, and ``rows @ vector`` or ``rows.T @ vector``."""
    vector = np.ascontiguousarray(vector)  # np.dot, unlike `@`, releases the GIL however short its result is.
    if transposed:
        checksum, terms = checksum_during(lambda span: np.dot(vector[span], rows[span]), rows)
        return checksum, sum(terms[1:], terms[0])
    out = np.empty(len(rows))
    return checksum_during(lambda span: np.dot(rows[span], vector, out=out[span]), rows)[0], out


def _pull(loan: Loan, transposed: bool, steps: Steps, node: int, ca: Value) -> Terms:
    """The reverse rule: the product with the transpose, which checks the matrix as it goes."""
    if type(ca) is not np.ndarray or not loan.is_due:
        return after_checking([loan], contributions, steps, node, ca)
    checksum, term = _product(_as_rows(loan.array), ca, not transposed)
    loan.check(checksum)
    return [(parent, term) for parent in steps.parents[node] if parent is not None]
