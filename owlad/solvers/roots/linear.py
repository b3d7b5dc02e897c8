"""Solve with a Jacobian J: by dense factors, by sparse ones, or from its products alone."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse.linalg
from scipy.linalg import lapack

from owlad.core.spec import Function
from owlad.errors import ConvergenceError

TIGHT = 1e-13
"""The relative residual at which an iterative solve aims."""

_ENOUGH = 1e-10  # Rounding can stop it short of its aim.
_FIRST_CYCLES, _MOST_CYCLES, _PATIENCE = 6, 300, 10


class UnusableError(Exception):
    """J has a pivot of 0, or an entry that is not finite."""

    def __init__(self, is_finite: bool) -> None:
        self.is_finite = is_finite


class Linear:
    """J at one point."""

    size: int
    entries: int  # The memory that it holds.

    def divide(self, b: np.ndarray, transposed: bool = False, rtol: float = TIGHT) -> np.ndarray:
        """J⁻¹b or J⁻ᵀb, for a vector or for each column of a matrix."""
        raise NotImplementedError

    def row_sizes(self, units: np.ndarray) -> np.ndarray:
        """About how far each equation can move, if each unknown moves by its unit."""
        raise NotImplementedError


def _require_finite(entries: np.ndarray) -> None:
    if not np.isfinite(entries).all():
        raise UnusableError(is_finite=False)


class Dense(Linear):
    """LAPACK's factors."""

    def __init__(self, matrix: np.ndarray) -> None:
        _require_finite(matrix)
        self.matrix, self.size, self.entries = matrix, len(matrix), 2 * matrix.size
        self.lu, self.pivots, zero_pivot = lapack.dgetrf(matrix)
        if zero_pivot:
            raise UnusableError(is_finite=True)

    def divide(self, b: np.ndarray, transposed: bool = False, rtol: float = TIGHT) -> np.ndarray:
        return lapack.dgetrs(self.lu, self.pivots, b, int(transposed))[0]

    def row_sizes(self, units: np.ndarray) -> np.ndarray:
        return np.abs(self.matrix) @ units


class Sparse(Linear):
    """SuperLU's factors."""

    def __init__(self, matrix: Any) -> None:
        _require_finite(matrix.data)
        self.matrix, self.size = matrix.tocsc(), matrix.shape[0]
        try:
            self.lu = scipy.sparse.linalg.splu(self.matrix)
        except RuntimeError:
            raise UnusableError(is_finite=True) from None
        self.entries = self.lu.nnz + 20 * matrix.shape[0]

    def divide(self, b: np.ndarray, transposed: bool = False, rtol: float = TIGHT) -> np.ndarray:
        return self.lu.solve(b, "T" if transposed else "N")

    def row_sizes(self, units: np.ndarray) -> np.ndarray:
        return abs(self.matrix) @ units


class MatrixFree(Linear):
    """Restarted GMRES, on the products J v and Jᵀv. If that is slow, it uses what `factorise` gives, if anything."""

    def __init__(
        self, name: str, size: int, times: Function, transposed_times: Function, factorise: Callable[[], Linear | None]
    ) -> None:
        self.name, self.size, self.entries = name, size, 10 * size
        self.products, self.factorise = (times, transposed_times), functools.cache(factorise)
        self.factors: Linear | None = None

    def divide(self, b: np.ndarray, transposed: bool = False, rtol: float = TIGHT) -> np.ndarray:
        if self.factors is not None:
            return self.factors.divide(b, transposed)
        if b.ndim == 2:
            return np.stack([self.divide(column, transposed, rtol) for column in b.T], axis=1)
        if not 0 < (scale := np.abs(b).max()) < np.inf:  # Zeros give zeros, and a NaN spreads.
            return np.full_like(b, 0.0 if scale == 0 else np.nan)
        return scale * self._iterate(b / scale, transposed, rtol)

    def row_sizes(self, units: np.ndarray) -> np.ndarray:
        weights = np.random.default_rng(0).uniform(-1, 1, (3, self.size))
        sizes = np.abs([self.products[0](units * each) for each in weights]).sum(axis=0)
        _require_finite(sizes)
        return sizes

    def _iterate(self, b: np.ndarray, transposed: bool, rtol: float) -> np.ndarray:
        times = self.products[transposed]
        operator = scipy.sparse.linalg.LinearOperator((self.size, self.size), times, dtype=float)
        x, errors = np.zeros_like(b), [1.0]
        kept: list[Any] = []  # The last corrections, with which LGMRES makes up for its restarts.
        for cycle in range(1, _MOST_CYCLES):
            x, _ = scipy.sparse.linalg.lgmres(operator, b, x, rtol=rtol, atol=0.0, maxiter=1, outer_v=kept)
            errors.append(float(np.linalg.norm(times(x) - b) / np.linalg.norm(b)))
            if errors[-1] <= rtol or _ENOUGH >= errors[-1] > errors[-2] / 2:
                return x
            is_stuck = not errors[-1] < (0.9 * errors[-_PATIENCE] if cycle >= _PATIENCE else np.inf)
            if (is_stuck or cycle == _FIRST_CYCLES) and self.factorise() is not None:
                self.factors = self.factorise()
                return self.divide(b, transposed)
            if is_stuck:
                break
        raise ConvergenceError(
            f"{self.name}: the linear solve with the Jacobian did not converge, so there is no derivative: its "
            f"relative residual is {errors[-1]:.2g}. The Jacobian is too large to factorise, and is singular or badly "
            "conditioned. Precondition the equations, or make a sum that couples them all an unknown of its own."
        )
