"""Solves with a constant sparse matrix, which is factorised once for the solve and all its derivatives."""

from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from owlad.builders.builtin import linear
from owlad.core.spec import Op, Value
from owlad.errors import LinAlgError
from owlad.linalg.arguments import require_finite
from owlad.linalg.kernels.lapack import as_columns


def _solve_ff(b: np.ndarray, factors: Any, back: bool) -> np.ndarray:
    return as_columns(lambda b: factors.solve(b, "H" if back else "N"), b) if b.size else b.copy()


_solve: Op = linear(
    "solve_sparse",
    _solve_ff,
    lambda ap, cp, ca, factors, back: _solve(ca, factors=factors, back=not back),
    cores=(2,),
)


def sparse_solve(a: Any, b: Value, back: bool, typ: str) -> Value:
    """A⁺B, or (Aᴴ)⁺B if `back`, for a sparse A of full rank."""
    if typ != "n":
        a = scipy.sparse.tril(a) if typ == "l" else scipy.sparse.triu(a)
    a = scipy.sparse.csc_array(a.conj().T if back else a, dtype=b.dtype, copy=True)
    require_finite("linsolve", a=a.data)
    m, n = a.shape
    if m == n:
        return _solve(b, factors=_factorise(a), back=False)
    # Least squares is αr + Ax = b with Aᴴr = 0, and least norm is αx + Aᴴy = 0 with Ax = b. One
    # square system holds either, without squaring the condition number as AᴴA would.
    tall = a if m > n else a.conj().T
    alpha = np.abs(a.data).mean() if a.nnz else 1
    augmented = scipy.sparse.bmat([[alpha * scipy.sparse.identity(max(m, n)), tall], [tall.conj().T, None]])
    zeros = np.zeros((*b.shape[:-2], n, b.shape[-1]), b.dtype)
    side = np.concatenate([b, zeros] if m > n else [zeros, b], axis=-2)
    x = _solve(side, factors=_factorise(augmented.tocsc().astype(b.dtype)), back=False)
    return x[..., m:, :] if m > n else x[..., :n, :]


def _factorise(a: Any) -> Any:
    try:
        return scipy.sparse.linalg.splu(a)
    except RuntimeError:
        raise LinAlgError("linsolve: the sparse matrix a is singular, or lacks full rank. Regularise it.") from None
