"""The frequency response of one plain system: its values, their uncertainty, and where it meets a level.

One frequency v in [0, ∞] serves both time bases: s = jv, or z = (1 + jv) / (1 − jv), so that v = tan(ω·dt / 2).
Poles, zeros and crossings are all given as the complex jv that they stand for.
"""

from functools import cached_property

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from owlad.control.frequency.resolvent import Resolvent, solve_each, times, transposed
from owlad.control.frequency.rounding import exact_response, gain_bounds
from owlad.control.lti.poles import plain_poles
from owlad.linalg.kernels.schur import schur

ORDINARY = 0.7390851332151607
"""A frequency that no system is likely to treat specially."""

REDUCE_FROM = 24
"""The number of states from which a Schur form pays."""

NEGLIGIBLE = 1e-10
"""A relative error in G that is not worth removing."""


class Curve:
    """The frequency response G of one system, in double precision. Errors name the function `name`."""

    def __init__(self, name: str, *system: np.ndarray, discrete: bool) -> None:
        self.name, self.discrete = name, discrete
        self.eps = float(np.finfo(system[0].dtype).eps)
        self.tie = self.eps ** (2 / 3)
        """Results that agree to this fraction count as equal."""
        self.trust = self.eps ** (1 / 5)
        """A result is refused if rounding the system's entries could change it by this fraction."""
        self.system = self.A, self.B, self.C, self.D = tuple(x.astype(float) for x in system)
        self._right, self._left = Resolvent(self.A), Resolvent(np.ascontiguousarray(self.A.T))

    def reduce(self) -> None:
        """Prepare to be evaluated at many frequencies."""
        if len(self.A) >= REDUCE_FROM and not self._right.band:
            T, U, self.eigenvalues = schur(self.A)
            self._right.form, self._left.form = (T, U), transposed((T, U))

    def _points(self, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points s or z, and the weight of the states there, which is 0 at s = ∞."""
        far = np.isinf(v)
        jv = 1j * np.where(far, ORDINARY, v)
        if self.discrete:
            return np.where(far, -1, (1 + jv) / (1 - jv)), np.ones((len(v), 1))
        return jv, 1.0 * ~far[:, None]

    def _response(self, x: np.ndarray) -> np.ndarray:
        return times(self.C, x).swapaxes(0, 1) + self.D

    def values(self, v: np.ndarray) -> np.ndarray:
        """G at each frequency, of shape (frequencies, outputs, inputs). It is NaN at a pole."""
        points, weights = self._points(v)
        return self._response(self._right.solve(points, weights * self.B[:, None]))

    def terms(self, v: np.ndarray) -> np.ndarray:
        """For each frequency, the sum of the sizes of the terms in Cx + D."""
        points, weights = self._points(v)
        return self._terms(self._right.solve(points, weights * self.B[:, None]))

    def _terms(self, x: np.ndarray) -> np.ndarray:
        return np.abs(self.C).sum(axis=0) @ np.abs(x).sum(axis=2) + np.abs(self.D).sum()

    def _states(self, v: np.ndarray) -> tuple[np.ndarray, ...]:
        """The points s, the weighted B, (sI − A)⁻¹B and the transpose of C(sI − A)⁻¹."""
        points, weights = self._points(v)
        b = weights * self.B[:, None]
        return points, b, self._right.solve(points, b), self._left.solve(points, self.C.T[:, None])

    def with_noise(self, v: np.ndarray) -> tuple[np.ndarray, ...]:
        """`values`, and for each frequency how far rounding the system's entries could move G, to first order."""
        return self._with_noise(*self._states(v))

    def _with_noise(self, points: np.ndarray, b: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        residual, terms = self._right.residual(points, b, x)
        inner = np.sum(np.abs(y).sum(axis=2) * (self.eps * terms + np.abs(residual)).sum(axis=2), axis=0)
        return self._response(x), inner + self.eps * self._terms(x) + np.finfo(float).tiny / self.eps

    def at(self, v: float) -> tuple[np.ndarray, float]:
        """G at one frequency, without the rounding of its evaluation where that matters, and its noise."""
        points, b, x, y = self._states(np.array([v]))
        (G,), (noise,) = self._with_noise(points, b, x, y)
        if NEGLIGIBLE < noise / self.eps * np.finfo(float).eps / np.abs(G).max() < 1 and (v < np.inf or self.discrete):
            G = exact_response(points[0], self.system, x[:, 0], y[:, 0].T)
        return G, noise

    def bounds(self, v: float, gain: float) -> tuple[float, float]:
        """The least and the greatest that rounding could make a scalar |G|, which was found to be `gain` at `v`."""
        points, *states = self._states(np.array([v]))
        return gain_bounds(points[0], self.system, gain, self._with_noise(points, *states)[1][0], self.eps)

    def gains(self, v: np.ndarray) -> np.ndarray:
        """The largest singular value of G at each frequency. It is infinite at a pole."""
        G = self.values(v)
        finite = np.isfinite(G).all(axis=(1, 2))
        return np.where(finite, np.linalg.norm(np.where(finite[:, None, None], G, 0), 2, axis=(1, 2)), np.inf)

    def slope(self, v: float) -> float:
        """The derivative of the gain, Re(uᴴG′w) for the leading singular vectors u and w."""
        points, _ = self._points(np.array([v]))
        x = self._right.solve(points, self.B[:, None])
        if np.isnan(x).any():
            return np.nan
        u, _, wh, _ = lapack.zgesvd(self._response(x)[0])
        twice = self._right.solve(points, x @ wh[:1].conj().T)
        speed = 2j / (1 - 1j * v) ** 2 if self.discrete else 1j
        return -(speed * u[:, 0].conj() @ self.C @ twice[:, 0, 0]).real

    @cached_property
    def eigenvalues(self) -> np.ndarray:
        """The poles, in the s or z plane."""
        return plain_poles(self.A) if len(self.A) else np.zeros(0, complex)

    @cached_property
    def poles(self) -> np.ndarray:
        """The poles, without any at z = −1."""
        return _finite((self.eigenvalues - 1) / (self.eigenvalues + 1) if self.discrete else self.eigenvalues)

    @cached_property
    def centre(self) -> float:
        """A frequency that is typical of the system, and so follows the unit of time."""
        sizes = np.abs(self.poles)
        fastest = np.abs(self.A - self.discrete * np.eye(len(self.A))).max(initial=0)
        sizes = sizes[sizes > self.tie * fastest]
        fallback = fastest or np.abs(self.B).max(initial=0) * np.abs(self.C).max(initial=0) or 1.0
        return ORDINARY * float(np.median(sizes) if sizes.size else fallback)

    def zeros(self) -> np.ndarray:
        """The zeros of a scalar G."""
        x, u = np.split(np.eye(len(self.A) + 1), [len(self.A)])
        return self._roots(np.vstack([self.A @ x + self.B @ u, self.C @ x + self.D @ u]), np.vstack([x, 0 * u]))

    def crossings(self, level: float | None) -> np.ndarray:
        """Candidates jv for the frequencies at which G has the singular value `level`; or, for None, is real."""
        # The unknowns are the state x and input u of G, and the state y and input w of G(−s)ᵀ or G(1/z)ᵀ.
        (p, m), n = self.D.shape, len(self.A)
        x, y, u, w = np.split(np.eye(2 * n + m + p), [n, 2 * n, 2 * n + m])
        moved, driven = np.zeros((2, *x.shape))
        moved[:, :n], driven[:, n : 2 * n] = self.A, self.A.T
        moved[:, 2 * n : 2 * n + m], driven[:, 2 * n + m :] = self.B, self.C.T
        forward, mirror = self.C @ x + self.D @ u, self.B.T @ y + self.D.T @ w
        closing = [forward - mirror, u - w] if level is None else [mirror / level - u, forward / level - w]
        left = np.vstack([moved, y if self.discrete else -driven, *closing])
        return self._roots(left, np.vstack([x, driven if self.discrete else y, 0 * u, 0 * w]))

    def _roots(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The finite jv at which left − s·right is singular, where s stands for z in discrete time.

        They are c + 1/μ for the eigenvalues μ of (left − c·right)⁻¹·right. That is several times quicker than the
        QZ algorithm, and is as accurate six decades below the centre c as it is six above.
        """
        if self.discrete:
            dynamic = right.any(axis=1, keepdims=True)
            left, right = left - right, (left + right) * dynamic
        shifted = left - self.centre * right
        scale = lapack.dgebal(np.abs(shifted) * ~np.eye(len(left), dtype=bool), scale=1)[3]
        shifted, right = (matrix * (scale / scale[:, None]) for matrix in (shifted, right))
        rows = np.abs(shifted).max(axis=1, keepdims=True)
        inverted = solve_each((shifted / rows)[None], (right / rows)[None])[0]
        if not np.isfinite(inverted).all():  # The condition holds at every frequency, as 1 / s² is always real.
            return np.zeros(0, complex)
        return _finite(self.centre + 1 / scipy.linalg.eigvals(inverted, check_finite=False))


def _finite(x: np.ndarray) -> np.ndarray:
    return x[np.isfinite(x)]
