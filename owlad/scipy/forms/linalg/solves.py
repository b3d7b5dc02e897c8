"""Linear systems, inverses and least squares.

Where SciPy reads one triangle of a matrix, the other has no derivative, even if the matrix is symmetric.
"""

from typing import Any

import numpy as np
import scipy.linalg

from owlad import linalg
from owlad.builders.composite import composite
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.linalg.arguments import floats, matrix, require_matrix
from owlad.linalg.least_squares import matrix_rank
from owlad.linalg.triangles import mirror, triangle
from owlad.scipy.forms.linalg.banded import solve_banded
from owlad.scipy.frame.covering import covers

covers(scipy.linalg.solve_triangular)(linalg.solve_triangular)
covers(scipy.linalg.cho_solve)(linalg.cho_solve)

_WIDTHS = {"diagonal": 0, "tridiagonal": 1}
_HERMITIAN = ("her", "hermitian", "pos", "positive definite")


def _bands(a: Value, width: int) -> Value:
    """The diagonals of `a` up to `width` from the main one, as `solve_banded` takes them."""
    columns = np.arange(a.shape[-1])
    rows = np.clip(columns + np.arange(-width, width + 1)[:, None], 0, a.shape[-1] - 1)
    return a[..., rows, columns]


@covers(scipy.linalg.solve)
@composite
def solve(a: Any, b: Any, lower: bool, assume_a: str | None, transposed: bool) -> Value:
    a, b = floats("solve", a, b)
    a, b = np.atleast_2d(a), np.atleast_1d(b)
    require_matrix("solve", "a", a, square=True)
    if a.shape == (1, 1) and b.ndim < 3:  # SciPy takes this for a number, whatever b's shape is.
        return linalg.solve(a, b.reshape(1, -1)).reshape(b.shape)
    if assume_a in _WIDTHS:
        width = _WIDTHS[assume_a]
        return solve_banded((width, width), _bands(a.mT if transposed else a, width), b)
    if assume_a in ("upper triangular", "lower triangular"):
        return linalg.solve_triangular(a, b, int(bool(transposed)), assume_a == "lower triangular")
    if assume_a in ("sym", "symmetric"):
        return linalg.solve(triangle(a, lower) + triangle(a, lower, strict=True).mT, b)
    a = mirror(a, lower) if assume_a in _HERMITIAN else a
    return linalg.solve(a, b, lower, assume_a=assume_a, transposed=transposed)


@covers(scipy.linalg.inv)
@composite
def inv(a: Any, assume_a: str | None = None, lower: bool = False) -> Value:
    a = matrix("inv", a, square=True)
    if assume_a in (None, "gen", "general"):
        return linalg.inv(a)
    return solve(a, np.eye(a.shape[-1], dtype=a.dtype), lower, assume_a, transposed=False)


@covers(scipy.linalg.det)
@composite
def det(a: Any) -> Value:
    a = matrix("det", a, square=True)
    return linalg.det(a.astype(np.promote_types(a.dtype, np.float64)) if a.dtype.char in "fF" else a)


@covers(scipy.linalg.norm)
def norm(a: Any, ord: Any, axis: Any, keepdims: bool) -> Value:
    return linalg.norm(a, ord, axis, keepdims)


@covers(scipy.linalg.lstsq)
@composite
def lstsq(a: Any, b: Any, cond: Any, lapack_driver: str | None) -> tuple[Any, ...]:
    if lapack_driver not in (None, "gelsd", "gelss", "gelsy"):
        raise ArgumentError(f"lstsq: lapack_driver must be 'gelsd', 'gelss' or 'gelsy', not {lapack_driver!r}.")
    a, b = floats("lstsq", a, b)
    x, residuals, rank, s = linalg.lstsq(a, b, float(np.finfo(a.dtype).eps) if cond is None else cond)
    if lapack_driver == "gelsy" or not residuals.size:
        residuals = np.zeros((*residuals.shape[:-1], 0), x.dtype)
    elif b.ndim == 1:
        residuals = residuals[..., 0][()]
    return x, residuals, rank, None if lapack_driver == "gelsy" else s


def _pseudo_inverse(name: str, a: Value, atol: Any, rtol: Any, return_rank: bool) -> Any:
    if any(tolerance is not None and tolerance < 0 for tolerance in (atol, rtol)):
        raise ArgumentError(f"{name}: atol and rtol must not be negative.")
    inverse = linalg.pinv(a, atol=atol, rtol=rtol)
    if not return_rank:
        return inverse
    rtol = max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
    return inverse, matrix_rank(a, (atol or 0) + rtol * linalg.norm(a, 2, axis=(-2, -1)))


@covers(scipy.linalg.pinv)
@composite
def pinv(a: Any, atol: Any, rtol: Any, return_rank: bool) -> Any:
    return _pseudo_inverse("pinv", matrix("pinv", a), atol, rtol, return_rank)


@covers(scipy.linalg.pinvh)
@composite
def pinvh(a: Any, atol: Any, rtol: Any, lower: bool, return_rank: bool) -> Any:
    return _pseudo_inverse("pinvh", mirror(matrix("pinvh", a, square=True), lower), atol, rtol, return_rank)
