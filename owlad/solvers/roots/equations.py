"""A system of equations on one real vector, with its Jacobian in the form that suits its size and its pattern."""

import functools
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.core.spec import Function, Value
from owlad.errors import PatternError
from owlad.modes.forward import push_forward
from owlad.modes.reverse import Pullback
from owlad.patterns.closure import USEFUL_ENTRIES
from owlad.patterns.drivers import sparse_jacobian
from owlad.solvers.roots.linear import Dense, Linear, MatrixFree, Sparse
from owlad.transforms.directions import in_blocks, units

SMALL = 150
"""The most unknowns for which the Jacobian is dense, whatever its pattern."""

MOST_DENSE = 4000
"""The most unknowns for which a dense Jacobian is ever formed."""

_MOST_PER_ROW = 200


class Equations:
    """``f(x) = 0``, for an x like the array `like`. A complex entry is two real ones, as in `join`.

    Where `f` contracts, as in a fixed point, GMRES needs few steps. It is then tried before any factors.
    """

    def __init__(self, name: str, f: Function, like: Value, contracts: bool = False) -> None:
        self.name, self.f, self.like, self.contracts = name, f, like, contracts
        self.size = like.nbytes // 8
        self.is_traceable = True
        self._may_be_sparse = self.size > SMALL

    def __call__(self, vector: Value) -> Value:
        """The residuals, of a plain or a traced vector."""
        if self.like.dtype.kind != "c":
            return self.f(vector.reshape(self.like.shape)[()]).reshape(-1)
        y = self.f((vector[::2] + 1j * vector[1::2]).reshape(self.like.shape)[()])
        return np.stack([y.real, y.imag], axis=-1).reshape(-1)

    def trial(self, vector: np.ndarray) -> np.ndarray:
        """The residuals at a point of owlad's choosing: NaN, if it lies outside the function's domain."""
        try:
            return self(vector)
        except Exception:  # Packages have errors of their own for that. A fault in the function shows at the start.
            return np.full(self.size, np.nan)

    def jacobian(self, x: np.ndarray) -> Linear:
        """The exact Jacobian at `x`."""
        if self.size <= SMALL or not self.contracts:
            return self._factorised(x) or self._matrix_free(x)
        return self._matrix_free(x)

    def dense(self, x: np.ndarray) -> np.ndarray:
        """The exact Jacobian, as a matrix."""
        if self.size == 1:
            return np.reshape(self._times(x, np.ones(1)), (1, 1))
        directions, count = units([x])
        return in_blocks(lambda v: [self._times(x, v)], directions, range(count))[0].T

    def guide(self, x: np.ndarray) -> np.ndarray:
        """A dense Jacobian for a search: from differences, if the exact one is not finite or cannot be traced."""
        if self.is_traceable:
            try:
                if np.isfinite(matrix := self.dense(x)).all():
                    return matrix
            except Exception:
                self.is_traceable = False
        r = self.trial(x)
        return np.stack([self._difference(x, r, i) for i in range(self.size)], axis=1)

    def _difference(self, x: np.ndarray, r: np.ndarray, i: int) -> np.ndarray:
        """Column i, over the first step that changes the residuals by a good part of their size."""
        column, moved = np.zeros(self.size), x.copy()
        step = 1e-11 * abs(x[i]) or 1e-20
        while step <= 1e-6 * max(abs(x[i]), 1):
            for signed in (step, -step):
                moved[i] = x[i] + signed
                if np.isfinite(change := self.trial(moved) - r).all():
                    column = change / (moved[i] - x[i])
                    break
            if np.abs(change).max() >= 0.1 * np.abs(r).max():
                break
            step *= 30
        return column

    def _times(self, x: np.ndarray, v: Value) -> Value:
        return push_forward(lambda vector: [self(vector)], [x], [v])[1][0]

    def _factorised(self, x: np.ndarray) -> Linear | None:
        if (matrix := self._sparse(x)) is not None:
            return Sparse(matrix)
        return Dense(self.dense(x)) if self.size <= MOST_DENSE else None

    def _sparse(self, x: np.ndarray) -> Any:
        if not self._may_be_sparse:
            return None
        limit = USEFUL_ENTRIES.set(self.size * min(self.size / 8, _MOST_PER_ROW))
        try:
            return sparse_jacobian(lambda vector: self(value_of(vector)))(x)
        except PatternError:
            self._may_be_sparse = False
            return None
        finally:
            USEFUL_ENTRIES.reset(limit)

    def _matrix_free(self, x: np.ndarray) -> Linear:
        @functools.cache
        def pullback() -> Pullback:
            return Pullback(lambda vector: [self(vector)], [x])

        def factorise() -> Linear | None:
            factors = self._factorised(x)
            self.contracts = factors is None
            return factors

        times = functools.partial(self._times, x)
        return MatrixFree(self.name, self.size, times, lambda u: pullback()([u])[0], factorise)
