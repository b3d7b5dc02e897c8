"""Find where on a long range an integrand has its mass, so that QUADPACK is given panels of the right sizes.

Seen from a centre c, the mass near the distance d is about d·|f(c ± d)|. Where that is a power of d, QUADPACK's
extrapolation does the rest. So panels are needed only where it bends on a log-log plot, and is not negligible.
The centres are the limits, the origin, the user's points, and any narrow peak that is met.
"""

import bisect
import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from owlad.errors import ConvergenceError

DISTANCES = 8.0 ** np.arange(-40, 41)
"""The distances from a centre at which the integrand is sampled: from 10⁻³⁶ to 10³⁶."""

MAX_LANDMARKS = 64

_BEND = 0.01
_DEAD = 1e-20
_EPS = np.finfo(float).eps

Sizes = Callable[[float], np.ndarray]
"""The magnitudes of an integrand's entries at a point."""


@dataclass
class Panels:
    """A range, cut at the finite `edges`. Each tail beyond them has a length scale, which is 0 if there is none.

    `noise` is the relative error that comes from rounding x itself, as at a narrow peak far from the origin.
    With `has_roots`, the integrand is expected to be like √x or 1 / √x at some of the edges.
    """

    edges: np.ndarray
    left: float = 0.0
    right: float = 0.0
    noise: float = 0.0
    has_roots: bool = False

    @classmethod
    def plain(cls, low: float, high: float, points: Iterable[float]) -> "Panels":
        """The panels that the limits and the points alone give."""
        edges = [x for x in (low, high) if np.isfinite(x)]
        for x in points:
            if low < x < high:
                _add_edge(edges, x)
        return cls(np.unique(edges or [0.0]), float(np.isinf(low)), float(np.isinf(high)))


def _add_edge(edges: list[float], x: float, gap: float = 0.0) -> None:
    """Put `x` among the sorted `edges`, unless one is within `gap`. QUADPACK gives up at a panel of 200 roundings."""
    i = bisect.bisect(edges, x)
    if all(abs(x - edge) > max(gap, 1024 * _EPS * abs(x)) for edge in edges[max(i - 1, 0) : i + 1]):
        edges.insert(i, x)


@dataclass
class _Ray:
    """Samples on one side of a centre. `masses` has a row for each, which is NaN where the integrand failed."""

    centre: float
    xs: np.ndarray
    masses: np.ndarray

    def shares(self, largest: np.ndarray) -> np.ndarray:
        return self.masses / np.where(largest > 0, largest, 1)

    def features(self, largest: np.ndarray, rtol: float) -> np.ndarray:
        """The samples at which a mass that matters is not a power of the distance."""
        logs = np.log(self.masses)
        bends = np.abs(logs[:-2] - 2 * logs[1:-1] + logs[2:])
        return 1 + np.flatnonzero((~(bends < _BEND) & (self.shares(largest)[1:-1] > rtol)).any(axis=1))


class Survey:
    """A search of the range from `low` to `high`.

    `origin` gives the sizes of the user's integrand, which is quick to evaluate, and `sizes` those of the one to be
    integrated, which may be a derivative of it.
    """

    def __init__(self, origin: Sizes, sizes: Sizes, low: float, high: float, rtol: float) -> None:
        self.origin, self.sizes, self.low, self.high, self.rtol = origin, sizes, low, high, rtol
        self.rays: list[_Ray] = []

    def panels(self, points: np.ndarray, landmarks: Iterable[float], thorough: bool) -> Panels | None:
        """The panels, or None if the integrand is 0 wherever it was sampled."""
        plain = Panels.plain(self.low, self.high, points)
        for centre in {self.low, 0.0, self.high}:
            self._look_from(centre, np.inf)
        candidates = [sign * x for x in list(dict.fromkeys(map(abs, landmarks)))[:MAX_LANDMARKS] for sign in (1, -1)]
        for centre in {*points[:MAX_LANDMARKS], *filter(self._is_sharp, self._inside(candidates))}:
            self._look_from(centre, abs(centre))
            if self.rays and not np.isclose(centre, points, 1e-12, 0).any():
                refuse_pole(self.origin, centre, abs(centre), self.rtol * self._largest().max(initial=0))
        if thorough:
            for centre in self._far_peaks(self._cut(plain).edges):
                self._look_from(centre, abs(centre))
        return self._cut(plain) if self.rays and self._largest().any() else None

    def _inside(self, xs: Any) -> np.ndarray:
        xs = np.asarray(xs, float)
        return xs[(self.low < xs) & (xs < self.high)]

    def _look_from(self, centre: float, reach: float) -> None:
        if not (np.isfinite(centre) and self.low <= centre <= self.high):
            return
        distances = DISTANCES[(64 * _EPS * abs(centre) < DISTANCES) & (8 * reach >= DISTANCES)]
        for side in (-1, 1):
            xs = self._inside(centre + side * distances)
            if len(xs) > 2 and (sizes := sample(self.sizes, xs)) is not None:
                self.rays.append(_Ray(centre, xs, sizes * np.abs(xs - centre)[:, None]))

    def _largest(self) -> np.ndarray:
        return np.fmax.reduce(np.concatenate([ray.masses for ray in self.rays]), axis=0, initial=0)

    def _heights(self, xs: Any) -> np.ndarray:
        sizes = sample(self.origin, xs)
        return np.zeros(len(xs)) if sizes is None else np.nan_to_num(sizes).max(axis=1, initial=0)

    def _is_sharp(self, x: float) -> bool:
        """Whether the integrand changes near `x` over distances that are far less than |x|."""
        xs = self._inside(x * np.array([1 - 2.0**-8, 1 + 2.0**-40, 1 + 2.0**-8]))
        if len(xs) < 3 or not (heights := self._heights(xs)).any():
            return False
        return not abs(np.diff(np.log(heights), 2)[0]) < _BEND / 10

    def _far_peaks(self, edges: np.ndarray) -> list[float]:
        """Narrow peaks, from a closer scan. One shows as a sample far above its neighbours, however small it is."""
        if self.rays and self._largest().any():
            distances = np.abs(edges).max() * 2.0 ** np.arange(-6, 10, 1 / 4)
        else:
            distances = 2.0 ** np.arange(-40, 60, 1 / 16)
        start = np.clip(0.0, self.low, self.high)
        peaks = []
        for xs in (self._inside(start - distances), self._inside(start + distances)):
            heights = self._heights(xs)
            before, here, after = heights[:-2], heights[1:-1], heights[2:]
            tops = np.flatnonzero((here > before) & (here >= after) & (here * here > 1e3 * before * after))
            alone = np.flatnonzero((here > 0) & (before == 0) & (after == 0))
            peaks += [self._climb(*xs[i : i + 3]) for i in np.union1d(tops, alone)[:8]]
        return peaks

    def _climb(self, a: float, top: float, b: float) -> float:
        """The highest point between `a` and `b`, by halving the gaps on both sides of the highest so far."""
        for _ in range(40):
            xs = [a, (a + top) / 2, top, (top + b) / 2, b]
            best = 1 + int(np.argmax(self._heights(xs[1:4])))
            a, top, b = xs[best - 1 : best + 2]
        return top

    def _cut(self, plain: Panels) -> Panels:
        """The `plain` panels, with further edges at each sample from the first feature of a ray to its last."""
        if not self.rays:
            return plain
        largest, edges, noise, slopes = self._largest(), [*plain.edges], 0.0, []
        for ray in self.rays:
            if len(found := ray.features(largest, self.rtol)):
                _add_edge(edges, ray.centre)
                for x in ray.xs[found[0] - 1 : found[-1] + 2]:
                    _add_edge(edges, x, abs(x - ray.centre) / 16)
                rounding = _EPS * np.abs(ray.centre / (ray.xs[found] - ray.centre))
                noise = max(noise, np.nanmax(rounding[:, None] * ray.shares(largest)[found]))
                matters = np.fmax.reduce(ray.shares(largest), axis=1) > self.rtol
                slopes += [(x, abs(x - ray.centre)) for x in ray.xs[found[-1] :][matters[found[-1] :]]]
        length = max(edges) - min(edges) or max(abs(edges[0]), 1.0)
        # A peak's slope that fell into a far longer panel, or into a tail with a far longer unit, would be missed.
        for x, distance in slopes:
            if distance < length:
                _add_edge(edges, x, distance / 16)
        for x in (*self._last_samples(edges[0], -1, largest), *self._last_samples(edges[-1], 1, largest)):
            _add_edge(edges, x)
        first, last = min(edges), max(edges)
        left = length * (plain.left and self._lives_on(first, -1, largest))
        right = length * (plain.right and self._lives_on(last, 1, largest))
        return Panels(np.unique(edges), left, right, noise)

    def _last_samples(self, edge: float, side: int, largest: np.ndarray) -> np.ndarray:
        """If the tail beyond `edge` dies out and then overflows, its samples as far as the first dead one."""
        xs = np.concatenate([ray.xs for ray in self.rays])
        shares = np.concatenate([ray.shares(largest).max(axis=1) for ray in self.rays])
        beyond = [i for i in np.argsort(side * xs) if side * (xs[i] - edge) >= 0]
        xs, shares = xs[beyond], shares[beyond]
        dead = np.flatnonzero(shares > _DEAD).max(initial=-1) + 1
        return xs[: dead + 1] if np.isnan(shares[dead:]).any() and not np.isnan(shares[dead]) else xs[:0]

    def _lives_on(self, edge: float, side: int, largest: np.ndarray) -> bool:
        """Whether there is a tail beyond `edge`. One that has died out is left alone, since it may overflow."""
        beyond = np.concatenate([ray.shares(largest)[side * (ray.xs - edge) >= 0] for ray in self.rays])
        return bool(np.isnan(beyond).all() or (beyond > _DEAD).any())


def refuse_pole(sizes: Sizes, x: float, length: float, negligible: float) -> None:
    """Raise if the mass near `x` does not shrink with the distance.

    QUADPACK, given an edge there that the user did not ask for, would extrapolate to a finite number.
    """
    for distances in length * np.outer([1, -1], 2.0 ** np.array([-16, -24, -32, -40])):
        table = sample(sizes, x + distances)
        masses = np.abs(distances) * (0 if table is None else table.max(axis=1, initial=0))
        if masses[0] > negligible and np.all(masses[1:] > 0.9 * masses[:-1]):
            raise ConvergenceError(
                f"quad: the integral did not converge, because the integrand has a pole at {x:g}. For a principal "
                "value, use weight='cauchy' in owlad.scipy.integrate.quad."
            )


def sample(sizes: Sizes, xs: Iterable[float]) -> np.ndarray | None:
    """A row of sizes for each point, with NaN where there is none; or None if there is none anywhere.

    These points are far out and close in, where a formula may overflow although its integral is fine.
    """
    rows = {}
    for i, x in enumerate(xs := list(xs)):
        with contextlib.suppress(ArithmeticError, ValueError):
            rows[i] = sizes(np.float64(x))
    if not rows:
        return None
    table = np.full((len(xs), max(map(len, rows.values()))), np.nan)
    for i, row in rows.items():
        table[i] = row
    return np.where(np.isfinite(table), table, np.nan)
