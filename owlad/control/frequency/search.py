"""Find the frequencies of peaks and crossovers, on plain arrays.

One frequency v in [0, ∞] serves both time bases: s = jv, or z = (1 + jv) / (1 − jv), so that
v = tan(ω·dt / 2). Every frequency at which the gain meets a level, or the response is real, is an
eigenvalue of a pencil. Those eigenvalues only bracket each frequency, and Brent's method refines it.
"""

import itertools
from collections.abc import Callable

import numpy as np
import scipy.linalg
import scipy.optimize
from scipy.linalg import lapack

from owlad.errors import ConvergenceError
from owlad.solvers.roots.scipy_search import weakly

BAND = 1e-6
"""The search for peaks looks wherever the gain is within this fraction of the best so far."""

RESONANCES = 20
"""How many of the least damped poles are tried as a first guess at the peak."""

MAX_LEVELS = 50
ORDINARY = 0.7390851332151607
"""A frequency that no system is likely to treat specially."""

_EPS = np.finfo(float).eps


class Response:
    """The frequency response of one system, in double precision."""

    def __init__(self, A: np.ndarray, B: np.ndarray, C: np.ndarray, D: np.ndarray, discrete: bool) -> None:
        self.eps = float(np.finfo(A.dtype).eps)
        self.tie = self.eps ** (2 / 3)
        """Results that agree to this fraction count as equal."""
        self.A, self.B, self.C, self.D = (x.astype(float) for x in (A, B, C, D))
        self.discrete = discrete

    def _resolvent(self, v: float) -> tuple[complex, Callable[..., np.ndarray]]:
        """The point s or z, and the function that applies (sI − A)⁻¹."""
        if v == np.inf and not self.discrete:
            return 0, lambda x, trans=0: 0j * x
        point = 1j * v if not self.discrete else -1 + 0j if v == np.inf else (1 + 1j * v) / (1 - 1j * v)
        lu, pivots, singular = lapack.zgetrf(point * np.eye(len(self.A)) - self.A)
        return point, lambda x, trans=0: np.nan * x if singular else lapack.zgetrs(lu, pivots, x, trans)[0]

    def at(self, v: float) -> np.ndarray:
        """G at `v`; NaN at a pole."""
        return self.C @ self._resolvent(v)[1](self.B) + self.D

    def with_noise(self, v: float) -> tuple[complex, float]:
        """A scalar G at `v`, and how far rounding the system's entries could move it."""
        point, solve = self._resolvent(v)
        x, y = solve(self.B), np.abs(solve(self.C.T, 1).T)
        spread = (y @ np.abs(self.A) + abs(point) * y + np.abs(self.C)) @ np.abs(x) + np.abs(self.D)
        return (self.C @ x + self.D).item(), 8 * self.eps * spread.item()

    def singular_values(self, v: float) -> np.ndarray:
        """The singular values of G at `v`, largest first."""
        return lapack.zgesvd(self.at(v), compute_uv=0)[1]

    def gain(self, v: float) -> float:
        """The largest singular value of G at `v`."""
        return self.singular_values(v)[0]

    def slope(self, v: float) -> float:
        """The derivative of `gain`, Re(uᴴG′w) for the leading singular vectors u and w."""
        _, solve = self._resolvent(v)
        x = solve(self.B)
        u, _, wh, _ = lapack.zgesvd(self.C @ x + self.D)
        speed = 2j / (1 - 1j * v) ** 2 if self.discrete else 1j
        return -(speed * u[:, 0].conj() @ self.C @ solve(x) @ wh[0].conj()).real

    def as_frequencies(self, points: np.ndarray) -> np.ndarray:
        """Points of the s or z plane as the complex jv that they stand for, where that is finite."""
        with np.errstate(all="ignore"):
            images = (points - 1) / (points + 1) if self.discrete else points
        return images[np.isfinite(images)]

    def crossings(self, level: float | None) -> np.ndarray:
        """Candidates jv for the frequencies at which G has the singular value `level`; or, for None, is real."""
        # The unknowns are the state x and input u of G, and the state y and input w of G(−s)ᵀ or G(1/z)ᵀ.
        (p, m), n = self.D.shape, len(self.A)
        x, y, u, w = np.split(np.eye(2 * n + m + p), [n, 2 * n, 2 * n + m])
        forward, mirror = self.C @ x + self.D @ u, self.B.T @ y + self.D.T @ w
        closing = [forward - mirror, u - w] if level is None else [mirror / level - u, forward / level - w]
        driven = self.A.T @ y + self.C.T @ w
        left = np.vstack([self.A @ x + self.B @ u, y if self.discrete else -driven, *closing])
        right = np.vstack([x, driven if self.discrete else y, 0 * u, 0 * w])
        sizes = np.abs(left) + np.abs(right)
        np.fill_diagonal(sizes, 0)
        scale = lapack.dgebal(sizes, scale=1)[3]
        scale = scale / scale[:, None]
        with np.errstate(all="ignore"):
            return self.as_frequencies(scipy.linalg.eigvals(left * scale, right * scale, check_finite=False))


def root_between(f: Callable[[float], float], a: float, b: float) -> float:
    """The frequency between `a` and `b` at which `f` changes sign, to the last digit."""
    return scipy.optimize.brentq(weakly(f), a, b, xtol=1e-300, rtol=4 * _EPS, maxiter=1000)


def between(a: float, b: float) -> float:
    """A frequency well inside the range from `a` to `b`, either of which may be an end of the axis."""
    a, b = sorted((a, b))
    if a == 0:
        return ORDINARY if b == np.inf else b / 2
    return 2 * a if b == np.inf else float(np.sqrt(a * b))


def ranges(cuts: np.ndarray) -> list[tuple[float, float]]:
    """The ranges into which frequencies cut the axis."""
    return list(itertools.pairwise(np.unique([0, *np.abs(cuts), np.inf])))


def local_peaks(G: Response, poles: np.ndarray) -> dict[float, float]:
    """The gain at both ends of the axis, and at local peaks that include all of the highest.

    This is the level-set method of Boyd, Balakrishnan, Bruinsma and Steinbuch: climb in each range
    where the gain exceeds the best found, until no range does.
    """
    sizes = np.abs(poles)
    reach = 1e-9 * sizes.min(), 1e9 * sizes.max()
    resonances = sizes[np.argsort(np.abs(poles.real) / sizes)[: 2 * RESONANCES]]
    guess = max({*resonances, *(ORDINARY * np.geomspace(sizes.min(), 2 * sizes.max(), 5))}, key=G.gain)
    peaks, starts, best = {v: G.gain(v) for v in (0.0, np.inf)}, [(guess, 1e-3)], 0.0
    for _ in range(MAX_LEVELS):
        summits = [_climb(G, v, step, reach) for v, step in starts]
        peaks.update((v, G.gain(v)) for v in summits)
        highest = max([*peaks.values(), *(G.gain(v) for v, _ in starts)])
        if highest <= best * (1 + BAND / 2):
            return peaks
        best, level = highest, highest * (1 - BAND)
        cuts = G.crossings(level)
        cuts = cuts[np.abs(cuts.real) <= 0.1 * np.abs(cuts) + 1e-6 * sizes.max()]
        middles = [(between(a, b), (1 - a / b) / 2) for a, b in ranges(cuts.imag)]
        starts = [(v, step) for v, step in middles if G.gain(v) > level]
    raise ConvergenceError("hinf_norm: the search for the peak did not converge. Rescale the system's states.")


def _climb(G: Response, v: float, step: float, reach: tuple[float, float]) -> float:
    """The frequency of a local peak uphill from `v`. If the search leaves `reach`, the peak is at 0 or ∞."""
    direction = np.sign(G.slope(v))
    step = max(step, 1e-12)
    while direction:
        ahead = v * np.exp(direction * step)
        if not reach[0] < ahead < reach[1]:
            return 0.0 if ahead <= reach[0] else np.inf
        if G.slope(ahead) * direction <= 0:
            return root_between(G.slope, v, ahead)
        v, step = ahead, min(2 * step, 2)
    return v
