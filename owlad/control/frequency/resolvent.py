"""Solve (sI − A)x = b at many points s, on plain arrays.

With a Schur form A = UTUᵀ, each point costs n² where a factorisation costs n³. But U mixes the states, so a state
that is far smaller than the others, as in the roll-off of a filter, is lost in their rounding. Each solution is
therefore held to A itself, row by row, and those that fail are found again by elimination. A chain of states needs no
Schur form: its matrix is banded, so elimination costs n. A matrix that mixes all its states already needs no check.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee

from owlad.threads import spans

Schur = tuple[np.ndarray, np.ndarray]

ENTRIES = 2**16
"""How many entries a block of work has."""

UNBLOCKED = 32
"""Back substitution goes row by row in blocks of at most this size."""

FEW = 16
"""Up to this many points are solved one at a time."""

EVEN = 1e3
"""Entries count as alike in size within this factor."""


def transposed(form: Schur) -> Schur:
    """The real Schur form of Aᵀ, from that of A. Reversing the order of the states makes Tᵀ upper triangular."""
    T, U = form
    return np.asfortranarray(T.T[::-1, ::-1]), np.asfortranarray(U[:, ::-1])


class Resolvent:
    """(sI − A)⁻¹ for a real A. Without a real Schur `form`, every point takes an elimination."""

    def __init__(self, A: np.ndarray, form: Schur | None = None) -> None:
        self.A, self.sizes, self.form, self.band = A, np.abs(A), form, _band(A)

    def solve(self, points: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The solutions for `b` of shape (states, points, columns). They are NaN at a pole."""
        x = np.empty((len(b), len(points), b.shape[-1]), complex)
        b = np.broadcast_to(b, x.shape)
        quick = self._by_band if self.band else self._by_schur if self.form else None
        with np.errstate(all="ignore"):
            for span in spans(len(points), ENTRIES // b[:, 0].size) if x.size else ():
                x[:, span], poor = self._refined(quick or self._by_elimination, points[span], b[:, span])
                again = span.start + np.flatnonzero(poor if not self.band else np.isnan(x[0, span, 0]))
                if quick and again.size:
                    x[:, again] = self._refined(self._by_elimination, points[again], b[:, again])[0]
        return x

    def residual(self, points: np.ndarray, b: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """b − (sI − A)x, and the sum of the sizes of the terms in each entry."""
        s, size = points[:, None], np.abs(x)
        return times(self.A, x) + b - s * x, times(self.sizes, size) + np.abs(b) + np.abs(s) * size

    def _is_poor(self, residual: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """For each point, whether the entries would have to change by more than rounding to make x exact."""
        allowed = (8 + 2 * len(self.A)) * np.finfo(float).eps * terms + np.finfo(float).tiny
        return ~np.all(np.abs(residual) <= allowed, axis=0).all(axis=1)

    def _refined(self, method: Callable, points: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Solutions, with a step of iterative refinement where that is needed, and the points that remain poor."""
        x = method(points, b)
        if self.form and np.abs(points).max() < self._mixed_below and np.isfinite(x).all():
            return x, np.zeros(len(points), bool)
        residual, terms = self.residual(points, b, x)
        poor = self._is_poor(residual, terms)
        if poor.any():
            x[:, poor] += method(points[poor], residual[:, poor])
            poor[poor] = self._is_poor(*self.residual(points[poor], b[:, poor], x[:, poor]))
        return x, poor

    @cached_property
    def _mixed_below(self) -> float:
        """The |s| up to which no state can be far smaller than the rest, since each is fed by most of them."""
        large = EVEN * self.sizes > self.sizes.max()
        is_mixed = min(large.mean(axis=0).min(), large.mean(axis=1).min()) > 0.75
        return EVEN * self.sizes.sum(axis=1).max() if is_mixed else 0.0

    @cached_property
    def _triangle(self) -> "_Triangle":
        assert self.form
        return _Triangle(self.form[0])

    def _by_schur(self, points: np.ndarray, b: np.ndarray) -> np.ndarray:
        assert self.form
        T, U = self.form
        x = times(U.T, b).astype(complex, copy=False)
        if len(points) > FEW:
            _substitute(T, np.repeat(points, b.shape[-1]), x.reshape(len(x), -1))
        else:
            for i, point in enumerate(points):
                x[:, i] = self._triangle.solve(point, x[:, i])
        return times(U, x)

    def _by_band(self, points: np.ndarray, b: np.ndarray) -> np.ndarray:
        # The matrices of all the points, end to end, are one banded matrix.
        assert self.band
        order, width, diagonals = self.band
        shifted = np.tile(-diagonals.T.astype(complex), (len(points), 1)).T
        shifted[2 * width] += np.repeat(points, len(b))
        sides = b[order].swapaxes(0, 1).reshape(-1, b.shape[-1])
        *_, solution, singular = lapack.zgbsv(width, width, shifted, sides, overwrite_ab=True)
        x = np.empty(b.shape, complex)
        x[order] = np.nan if singular else solution.reshape(len(points), len(b), -1).swapaxes(0, 1)
        return x

    def _by_elimination(self, points: np.ndarray, b: np.ndarray) -> np.ndarray:
        x = np.empty(b.shape, complex)
        for span in spans(len(points), ENTRIES // self.A.size):
            shifted = points[span, None, None] * np.eye(len(b)) - self.A
            x[:, span] = solve_each(shifted, b[:, span].swapaxes(0, 1)).swapaxes(0, 1)
        return x


def _band(A: np.ndarray) -> tuple[np.ndarray, int, np.ndarray] | None:
    """An order of the states that makes a large A narrowly banded, its width, and A in LAPACK's band storage."""
    n = len(A)
    if n <= UNBLOCKED or np.count_nonzero(A) > n * n // 8:
        return None
    order = reverse_cuthill_mckee(scipy.sparse.csr_matrix(A != 0))
    ordered = A[np.ix_(order, order)]
    rows, columns = np.nonzero(ordered)
    width = int(np.abs(rows - columns).max(initial=0))
    if width > n // 8:
        return None
    diagonals = np.zeros((3 * width + 1, n))
    diagonals[2 * width + rows - columns, columns] = ordered[rows, columns]
    return order, width, diagonals


def times(matrix: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The product of a real matrix with `x` of shape (states, points, columns), as one product of real matrices."""
    parts = np.ascontiguousarray(x).reshape(len(x), x.shape[1] * x.shape[2]).view(float)
    return (matrix @ parts).view(x.dtype).reshape(len(matrix), *x.shape[1:])


def solve_each(matrices: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Solve a stack of systems. A singular one gives NaN."""
    try:
        return np.linalg.solve(matrices, b)
    except np.linalg.LinAlgError:
        if len(b) == 1:
            return np.full(b.shape, np.nan, complex)
        return np.concatenate([solve_each(matrices[half], b[half]) for half in spans(len(b), (len(b) + 1) // 2)])


def _substitute(T: np.ndarray, s: np.ndarray, x: np.ndarray) -> None:
    """Replace each column of `x` by (sI − T)⁻¹x, for its own point s. T has a 2×2 block for each complex pair."""
    end, parts = len(T), x.view(float)
    if end > UNBLOCKED:
        middle = end // 2 + (T[end // 2, end // 2 - 1] != 0)
        _substitute(T[middle:, middle:], s, x[middle:])
        parts[:middle] += T[:middle, middle:] @ parts[middle:]
        _substitute(T[:middle, :middle], s, x[:middle])
        return
    while end:
        i = end - 2 if end > 1 and T[end - 1, end - 2] else end - 1
        parts[i:end] += T[i:end, end:] @ parts[end:]
        shifted = s - T[i, i]
        if i == end - 1:
            x[i] /= shifted
        else:  # The block's diagonal entries are equal.
            above, below = T[i, i + 1], T[i + 1, i]
            inverse = 1 / (shifted * shifted - above * below)
            x[i], x[i + 1] = (
                (shifted * x[i] + above * x[i + 1]) * inverse,
                (shifted * x[i + 1] + below * x[i]) * inverse,
            )
        end = i


class _Triangle:
    """A real Schur form T as QRQᴴ, for a complex triangular R. Q turns each 2×2 block to one of its eigenvectors."""

    def __init__(self, T: np.ndarray) -> None:
        first = np.flatnonzero(np.diagonal(T, -1))
        above, below = T[first, first + 1], T[first + 1, first]
        total, pairs = np.abs(above) + np.abs(below), np.array([first, first + 1])
        self.partner, self.cos, self.sin = np.arange(len(T)), np.ones((len(T), 1)), np.zeros((len(T), 1))
        self.partner[pairs] = pairs[::-1]
        self.cos[pairs, 0] = np.sqrt(np.abs(above) / total)
        self.sin[pairs, 0] = np.sqrt(np.abs(below) / total) * np.sign(above)
        self.shifted = np.asfortranarray(-self._turn(self._turn(T, -1j).T, 1j).T)
        self.poles = -self.shifted.diagonal()

    def _turn(self, x: np.ndarray, unit: complex) -> np.ndarray:
        """Qx for the unit j, and Qᴴx for −j. Q is symmetric."""
        return self.cos * x + unit * self.sin * x[self.partner]

    def solve(self, s: complex, b: np.ndarray) -> np.ndarray:
        """(sI − T)⁻¹b, which is NaN at a pole."""
        np.fill_diagonal(self.shifted, s - self.poles)
        x, singular = lapack.ztrtrs(self.shifted, self._turn(b, -1j))
        return np.full(b.shape, np.nan) if singular else self._turn(x, 1j)
