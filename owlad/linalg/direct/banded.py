"""Solves with a banded matrix, whose value and derivatives take time linear in its order.

The bands are stored as in LAPACK, with A[i, j] at ``ab[upper + i − j, j]``. The corners of `ab` are never read.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from owlad.builders.builtin import build_op, build_piso
from owlad.core.spec import Op, Value
from owlad.errors import LinAlgError
from owlad.linalg.direct.triangular import Storage, build_solver
from owlad.linalg.kernels import bands
from owlad.linalg.kernels.lapack import as_columns, each, each_system


def _diagonals(n: int, lower: int, upper: int) -> Iterator[tuple[int, slice, slice]]:
    """For each band, its row of `ab`, and the rows and the columns of A that it crosses."""
    for below in range(-min(upper, n - 1), min(lower, n - 1) + 1):
        yield upper + below, slice(max(below, 0), n + min(below, 0)), slice(max(-below, 0), n - max(below, 0))


def _times_ff(ab: np.ndarray, x: np.ndarray, back: bool, lower: int, upper: int) -> np.ndarray:
    y = np.zeros(np.broadcast_shapes(ab.shape[:-2], x.shape[:-2]) + x.shape[-2:], np.result_type(ab, x))
    for band, rows, columns in _diagonals(x.shape[-2], lower, upper):
        entries = ab[..., band, columns, None]
        if back:
            y[..., columns, :] += entries.conj() * x[..., rows, :]
        else:
            y[..., rows, :] += entries * x[..., columns, :]
    return y


def _outer_ff(s: np.ndarray, x: np.ndarray, lower: int, upper: int) -> np.ndarray:
    n, x = x.shape[-2], x.conj()
    ab = np.zeros((*np.broadcast_shapes(s.shape[:-2], x.shape[:-2]), lower + upper + 1, n), np.result_type(s, x))
    for band, rows, columns in _diagonals(n, lower, upper):
        np.einsum("...k,...k", s[..., rows, :], x[..., columns, :], out=ab[..., band, columns])
    return ab


_times: Op = build_piso(
    "banded_product",
    _times_ff,
    lambda cp, ap, at, bp, **kw: _times(at, bp, **kw),
    lambda cp, ap, bp, bt, **kw: _times(ap, bt, **kw),
    lambda ap, bp, cp, ca, back, **kw: _outer(bp, ca, **kw) if back else _outer(ca, bp, **kw),
    lambda ap, bp, cp, ca, back, **kw: _times(ap, ca, back=not back, **kw),
    cores=(2, 2),
    bilinear=True,
)
"""A X, or AᴴX if `back`."""

_outer: Op = build_piso(
    "banded_outer",
    _outer_ff,
    lambda cp, ap, at, bp, **kw: _outer(at, bp, **kw),
    lambda cp, ap, bp, bt, **kw: _outer(ap, bt, **kw),
    lambda ap, bp, cp, ca, **kw: _times(ca, bp, back=False, **kw),
    lambda ap, bp, cp, ca, **kw: _times(ca, ap, back=True, **kw),
    cores=(2, 2),
    bilinear=True,
)
"""The bands of S Xᴴ."""


def _hint_ff(ab: np.ndarray, lower: int, upper: int, definite: bool, name: str) -> tuple[np.ndarray, np.ndarray]:
    def kernel(ab: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        factors, pivots, info = bands.factorise(ab, lower, upper, definite)
        if info and definite:
            raise LinAlgError(f"{name}: the leading minor of order {info} is not positive definite. Use solve_banded.")
        if info:
            raise LinAlgError(f"{name}: the banded matrix is singular (singular matrix). Regularise it.")
        return factors, pivots

    return each(kernel, [ab], [2], lambda ab: bands.factorise(ab, lower, upper, definite)[:2])


_hint = build_op("banded_hint", _hint_ff, cores=(2,))


def _solve_ff(ab: Value, b: Value, factors: Value, pivots: Value, name: str, given: bool, **kw: Any) -> np.ndarray:
    def kernel(factors: np.ndarray, pivots: np.ndarray, b: np.ndarray) -> np.ndarray:
        return as_columns(lambda b: bands.solve(factors, pivots, b, **kw), b)

    return each_system(kernel, [factors, pivots], [2, 1], b)


_STORAGE = Storage(lambda ab, x, definite, **kw: _times(ab, x, **kw), lambda s, x, definite, **kw: _outer(s, x, **kw))
_solve = build_solver("solve_banded", _solve_ff, _STORAGE, hint_cores=(2, 1))


def banded_solve(name: str, ab: Value, b: Value, lower: int, upper: int, definite: bool = False) -> Value:
    """A⁻¹B, for `ab` (..., lower + upper + 1, n) and `b` (..., n, k) of one dtype.

    If A is Hermitian and positive `definite`, it is factorised by Cholesky's method, from its lower bands.
    """
    structure = {"lower": lower, "upper": upper, "definite": definite}
    return _solve(ab, b, *_hint(ab, name=name, **structure), back=False, name=name, given=False, **structure)
