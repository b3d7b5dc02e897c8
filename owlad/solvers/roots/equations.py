"""A system of equations on one real vector, with its Jacobian in the form that suits its size and its pattern."""

import functools

import numpy as np
from scipy.sparse import csr_array

from owlad.arrays.conversion import value_of
from owlad.core.spec import Function, Value, Values
from owlad.errors import PatternError
from owlad.modes.forward import push_forward
from owlad.modes.reverse import Pullback
from owlad.patterns.closure import USEFUL_ENTRIES
from owlad.patterns.drivers import sparse_jacobian
from owlad.solvers.roots.compiled import Code
from owlad.solvers.roots.linear import Dense, Linear, MatrixFree, Sparse
from owlad.transforms.directions import in_blocks, units

SMALL = 150
"""The most unknowns for which the Jacobian is dense, whatever its pattern."""

MOST_DENSE = 4000
"""The most unknowns for which a dense Jacobian is ever formed."""

_MOST_PER_ROW = 200


class Equations:
    """``f(x, *parameters) = 0``, for an x like the array `like`. A complex entry is two real ones, as in `join`.

    GMRES needs few steps where a function contracts. So for a fixed point it is tried before any factors.
    """

    def __init__(self, name: str, f: Function, like: Value, parameters: Values = (), code: Code | None = None) -> None:
        self.name, self.f, self.like, self.parameters, self.code = name, f, like, parameters, code or Code()
        self.size = like.nbytes // 8
        self._is_traceable, self._may_be_sparse = True, self.size > SMALL
        self._iterates_first = name.endswith("fixed_point") and self.size > SMALL

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The residuals."""
        return self.code.values(self._residuals, [x, *self.parameters])[0]

    def trial(self, vector: np.ndarray) -> np.ndarray:
        """The residuals at a point of owlad's choosing: NaN, if it lies outside the function's domain."""
        try:
            return self(vector)
        except Exception:  # Packages have errors of their own for that. A fault in the function shows at the start.
            return np.full(self.size, np.nan)

    def jacobian(self, x: np.ndarray) -> Linear:
        """The exact Jacobian at `x`."""
        return self._matrix_free(x) if self._iterates_first else self._factorised(x) or self._matrix_free(x)

    def dense(self, x: np.ndarray) -> np.ndarray:
        """The exact Jacobian, as a matrix."""
        if self.size > SMALL:
            return self._columns(x, *self.parameters)[0].T
        return self.code.derivatives("dense", self._columns, [x, *self.parameters])[0].T

    def guide(self, x: np.ndarray) -> np.ndarray:
        """A dense Jacobian for a search: from differences, if the exact one is not finite or cannot be traced."""
        if self._is_traceable:
            try:
                if np.isfinite(matrix := self.dense(x)).all():
                    return matrix
            except Exception:
                self._is_traceable = False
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

    def _factorised(self, x: np.ndarray) -> Linear | None:
        if self._may_be_sparse:
            try:
                data, *places = self.code.derivatives("sparse", self._sparse_parts, [x, *self.parameters])
                return Sparse(csr_array((data, *places), shape=(self.size, self.size)))
            except PatternError:
                self._may_be_sparse = False
        return Dense(self.dense(x)) if self.size <= MOST_DENSE else None

    def _matrix_free(self, x: np.ndarray) -> Linear:
        pullback = functools.cache(lambda: Pullback(lambda z: self._residuals(z, *self.parameters), [x]))

        def times(v: np.ndarray) -> np.ndarray:
            return self.code.derivatives("times", self._tangents, [v, x, *self.parameters])[0]

        def transposed_times(u: np.ndarray) -> np.ndarray:
            if not self.code.compiled:  # One tape serves every product.
                return pullback()([u])[0]
            return self.code.derivatives("transposed", self._adjoints, [u, x, *self.parameters])[0]

        def factorise() -> Linear | None:
            factors = self._factorised(x)
            self._iterates_first = factors is None
            return factors

        return MatrixFree(self.name, self.size, times, transposed_times, factorise)

    # The functions below may be recorded, so all that varies is an argument.

    def _residuals(self, x: Value, *parameters: Value) -> list[Value]:
        if self.like.dtype.kind != "c":
            return [self.f(x.reshape(self.like.shape)[()], *parameters).reshape(-1)]
        y = self.f((x[::2] + 1j * x[1::2]).reshape(self.like.shape)[()], *parameters)
        return [np.stack([y.real, y.imag], axis=-1).reshape(-1)]

    def _tangents(self, v: Value, x: Value, *parameters: Value) -> list[Value]:
        return push_forward(lambda z: self._residuals(z, *parameters), [x], [v])[1]

    def _adjoints(self, u: Value, x: Value, *parameters: Value) -> list[Value]:
        return Pullback(lambda z: self._residuals(z, *parameters), [x])([u], last=True)

    def _columns(self, x: Value, *parameters: Value) -> list[Value]:
        if self.size == 1:
            return [self._tangents(np.ones(1), x, *parameters)[0][None]]
        directions, count = units([x])
        return in_blocks(lambda v: self._tangents(v, x, *parameters), directions, range(count))

    def _sparse_parts(self, x: Value, *parameters: Value) -> list[Value]:
        limit = USEFUL_ENTRIES.set(self.size * min(self.size / 8, _MOST_PER_ROW))
        try:
            matrix = sparse_jacobian(lambda z: self._residuals(value_of(z), *parameters)[0])(x)
        finally:
            USEFUL_ENTRIES.reset(limit)
        return [value_of(matrix.data), matrix.indices, matrix.indptr]
