"""Solve (sI − A)x = b at many points s, on plain arrays.

With a Schur form A = UTUᴴ, each point costs n² where a factorisation costs n³. But U mixes the states, so a state
that is far smaller than the others, as in the roll-off of a filter, is lost in their rounding. Each solution is
therefore held to A itself, row by row, and those that fail are found again by elimination.
"""

import contextlib
from collections.abc import Callable

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

from owlad.linalg.kernels.schur import schur
from owlad.threads import spans

Schur = tuple[np.ndarray, np.ndarray]

BACKWARD_ERROR = 16 * np.finfo(float).eps
"""A solution is accepted if it is exact for entries that differ from those given by this fraction."""

ENTRIES = 2**16
"""How many entries a block of work may have, if that is more than n²."""

UNBLOCKED = 32
"""Back substitution goes row by row in blocks of at most this size."""


def complex_schur(A: np.ndarray) -> Schur:
    """A triangular T and a unitary U with A = UTUᴴ, in double precision."""
    T, U, _ = schur(A.astype(float))
    return scipy.linalg.rsf2csf(T, U, check_finite=False)


def transposed(form: Schur) -> Schur:
    """The Schur form of Aᵀ, from that of a real A. Reversing the order of the states makes Tᴴ upper triangular."""
    T, U = form
    return np.ascontiguousarray(T.conj().T[::-1, ::-1]), np.ascontiguousarray(U[:, ::-1])


class Resolvent:
    """(sI − A)⁻¹ for a real A. Without a Schur `form`, every point takes an elimination."""

    def __init__(self, A: np.ndarray, form: Schur | None = None) -> None:
        self.A, self.sizes, self.form = A, np.abs(A), form

    def solve(self, points: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The solutions for `b` of shape (states, points, columns). They are NaN at a pole."""
        b = np.broadcast_to(b, (len(b), len(points), b.shape[-1]))
        if not b.size:
            return np.zeros(b.shape, complex)
        with np.errstate(all="ignore"):
            x, poor = self._refined(self._by_schur if self.form else self._by_elimination, points, b)
            if self.form and poor.any():
                x[:, poor] = self._refined(self._by_elimination, points[poor], b[:, poor])[0]
        return x

    def residual(self, points: np.ndarray, b: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """b − (sI − A)x, and the sum of the sizes of the terms in each entry."""
        s, size = points[:, None], np.abs(x)
        product = times(self.A, np.ascontiguousarray(x).view(float)).view(complex)
        return b - s * x + product, np.abs(b) + np.abs(s) * size + times(self.sizes, size)

    def _refined(self, method: Callable, points: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Solutions, with a step of iterative refinement where that is needed, and the points that remain poor."""
        x = method(points, b)
        residual, terms = self.residual(points, b, x)
        poor = _exceeds(residual, terms)
        if poor.any():
            x[:, poor] += method(points[poor], residual[:, poor])
            poor[poor] = _exceeds(*self.residual(points[poor], b[:, poor], x[:, poor]))
        return x, poor

    def _by_schur(self, points: np.ndarray, b: np.ndarray) -> np.ndarray:
        assert self.form
        T, U = self.form
        x = np.conj(times(U.T, np.conj(b)))
        if len(points) == 1 and np.all(T.diagonal() != points):
            shifted = -T
            np.fill_diagonal(shifted, points - T.diagonal())
            x[:, 0] = scipy.linalg.solve_triangular(shifted, x[:, 0], check_finite=False)
        else:
            _substitute(T, np.repeat(points, b.shape[-1]), x.reshape(len(x), -1))
        return times(U, x)

    def _by_elimination(self, points: np.ndarray, b: np.ndarray) -> np.ndarray:
        n, x = len(b), np.full(b.shape, np.nan, complex)
        if n > 2 * UNBLOCKED and np.count_nonzero(self.A) < 10 * n:
            A, identity = scipy.sparse.csc_array(self.A), scipy.sparse.eye_array(n, format="csc")
            for k, s in enumerate(points):
                with contextlib.suppress(RuntimeError):  # At a pole.
                    x[:, k] = scipy.sparse.linalg.splu(s * identity - A).solve(b[:, k].astype(complex))
            return x
        for span in spans(len(points), ENTRIES // n**2):
            shifted = points[span, None, None] * np.eye(n) - self.A
            x[:, span] = solve_each(shifted, b[:, span].swapaxes(0, 1)).swapaxes(0, 1)
        return x


def times(matrix: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The product with `x` of shape (states, points, columns), as one product of matrices."""
    return (matrix @ x.reshape(len(x), x.shape[1] * x.shape[2])).reshape(len(matrix), *x.shape[1:])


def solve_each(matrices: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Solve a stack of systems. A singular one gives NaN."""
    try:
        return np.linalg.solve(matrices, b)
    except np.linalg.LinAlgError:
        if len(b) == 1:
            return np.full(b.shape, np.nan, complex)
        return np.concatenate([solve_each(matrices[half], b[half]) for half in spans(len(b), (len(b) + 1) // 2)])


def _exceeds(residual: np.ndarray, terms: np.ndarray) -> np.ndarray:
    return ~np.all(np.abs(residual) <= BACKWARD_ERROR * terms, axis=(0, 2))


def _substitute(T: np.ndarray, points: np.ndarray, x: np.ndarray) -> None:
    """Replace each column of `x` by (sI − T)⁻¹x, for its own point s."""
    n = len(T)
    if n > UNBLOCKED:
        top, bottom = slice(n // 2), slice(n // 2, n)
        _substitute(T[bottom, bottom], points, x[bottom])
        x[top] += T[top, bottom] @ x[bottom]
        _substitute(T[top, top], points, x[top])
        return
    for i in reversed(range(n)):
        x[i] = (x[i] + T[i, i + 1 :] @ x[i + 1 :]) / (points - T[i, i])
