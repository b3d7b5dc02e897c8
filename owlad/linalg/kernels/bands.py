"""LAPACK's factors of one plain banded matrix, and solves with them. Tridiagonal ones have quicker routines."""

import numpy as np

from owlad.linalg.kernels.lapack import routine


def _is_tridiagonal(n: int, lower: int, upper: int) -> bool:
    return lower == upper == 1 and n > 2  # SciPy's wrappers refuse smaller ones.


def factorise(ab: np.ndarray, lower: int, upper: int, definite: bool) -> tuple[np.ndarray, np.ndarray, int]:
    """The factors, the pivots, and the number of the row at which the factorisation failed, or 0."""
    n, no_pivots = ab.shape[1], np.zeros(0, np.int32)
    if not n:
        return ab.copy(), no_pivots, 0
    if _is_tridiagonal(n, lower, upper) and definite:
        *parts, info = routine("pttrf", ab.dtype)(ab[1].real, ab[2, :-1])
        return _as_rows(parts, n, ab.dtype), no_pivots, info
    if _is_tridiagonal(n, lower, upper):
        *parts, pivots, info = routine("gttrf", ab.dtype)(ab[2, :-1], ab[1], ab[0, 1:])
        return _as_rows(parts, n, ab.dtype), pivots, info
    # These are in Fortran's order, and are kept transposed, so that a stack of them is in C's.
    if definite:
        factors, info = routine("pbtrf", ab.dtype)(ab[upper:], lower=True)
        return factors.T, no_pivots, info
    work = np.zeros((2 * lower + upper + 1, n), ab.dtype, order="F")
    work[lower:] = ab
    factors, pivots, info = routine("gbtrf", ab.dtype)(work, lower, upper, overwrite_ab=True)
    return factors.T, pivots, info


def _as_rows(parts: list[np.ndarray], n: int, dtype: np.dtype) -> np.ndarray:
    rows = np.zeros((len(parts), n), dtype)
    for row, part in zip(rows, parts, strict=True):
        row[: len(part)] = part
    return rows


def solve(
    factors: np.ndarray, pivots: np.ndarray, b: np.ndarray, back: bool, lower: int, upper: int, definite: bool
) -> np.ndarray:
    """A⁻¹B, or A⁻ᴴB if `back`."""
    if _is_tridiagonal(len(b), lower, upper) and definite:
        options = {"lower": True} if b.dtype.kind == "c" else {}
        return routine("pttrs", b.dtype)(factors[0].real, factors[1, :-1], b, **options)[0]
    if _is_tridiagonal(len(b), lower, upper):
        parts = factors[0, :-1], factors[1], factors[2, :-1], factors[3, :-2]
        return routine("gttrs", b.dtype)(*parts, pivots, b, trans="C" if back else "N")[0]
    if definite:
        return routine("pbtrs", b.dtype)(factors.T, b, lower=True)[0]
    # SciPy shifts the pivots in place during the call, which another thread could see.
    return routine("gbtrs", b.dtype)(factors.T, lower, upper, b, pivots.copy(), trans=2 * back)[0]
