"""Find where the first of several smooth margins becomes negative, even if it does so only briefly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.optimize
from numpy.polynomial import chebyshev

_NODES = -np.cos(np.linspace(0, np.pi, 5))
_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, 4))
_GRID = np.linspace(-1, 1, 65)
_ON_GRID = chebyshev.chebvander(_GRID, 4)
_STEEPEST = np.array([4.0, 9.0, 16.0])  # The slope of Tₖ is at most k².
_FAR = 1e300

MAX_SPLITS = 300
"""The most times that one interval is halved. Only margins that are all rounding error need so many."""


@dataclass
class Bracket:
    """The `margins` that are negative at `after`. None is at `before`, which is as near as floats allow.

    If they were exactly 0 where the scan began, and have fallen from there, then both are that place.
    """

    before: float
    after: float
    margins: np.ndarray


class Scan:
    """Follows the vector ``margins(s)`` from `start`, one interval after another. NaN counts as positive.

    Each interval is halved until a quartic shows that every margin is monotonic there, or is clear of 0.
    ``resolution(s)`` is the least change in s that means anything.

    Attributes
    ----------
    peaks
        The highest that each margin has been.
    dips, dip_places
        The lowest of each margin's local minima, and where it was.
    """

    def __init__(
        self, margins: Callable[[float], np.ndarray], start: float, resolution: Callable[[float], float] = np.spacing
    ) -> None:
        self._function, self._resolution = margins, resolution
        self.start, self.place, self.values = start, start, self.margins(start)
        self.peaks = self.values.copy()
        self.dips, self.dip_places = np.full_like(self.values, np.inf), np.zeros_like(self.values)
        self._falling = np.zeros(len(self.values), bool)

    def margins(self, s: float) -> np.ndarray:
        """The margins at `s`, as finite numbers."""
        return np.maximum(np.fmin(self._function(s), _FAR), -_FAR)

    def advance(self, stop: float) -> Bracket | None:
        """Go on to `stop`, or to the first place before it where a margin becomes negative."""
        ahead, splits = [(stop, self.margins(stop))], 0
        while ahead:
            end, last = ahead[-1]
            places = self.place + (end - self.place) * (_NODES + 1) / 2
            places[-1] = end
            samples = np.array([self.values, *map(self.margins, places[1:-1]), last])
            is_tiny = abs(end - self.place) < 64 * abs(self._resolution(end))
            series = _COEFFICIENTS @ (samples - samples[0])
            turning = np.flatnonzero(np.abs(series[1]) < _STEEPEST @ np.abs(series[2:]))
            curves = samples[0, turning] + _ON_GRID @ series[:, turning]
            doubt = np.array([0.02, 2.0, 2.0]) @ np.abs(series[2:, turning])
            if np.any(curves.min(0) <= doubt) and splits < MAX_SPLITS and not is_tiny:
                ahead.append((places[2], samples[2]))
                splits += 1
                continue
            if (below := np.flatnonzero((samples[1:] < 0).any(1))).size:
                self.peaks = np.maximum(self.peaks, samples[: below[0] + 1].max(0))
                return self._bracket(*places[below[0] : below[0] + 2], *samples[below[0] : below[0] + 2])
            self._note_dips(places, samples, turning, curves)
            self.place, self.values = ahead.pop()
        return None

    def _note_dips(self, places: np.ndarray, samples: np.ndarray, turning: np.ndarray, curves: np.ndarray) -> None:
        self.peaks = np.maximum(self.peaks, samples.max(0))
        lows, where = np.where(self._falling & (samples[1] > samples[0]), samples[0], np.inf), np.zeros(len(self.dips))
        if turning.size:
            lowest = curves.argmin(0)
            inner = (lowest > 0) & (lowest < len(_GRID) - 1)
            lows[turning[inner]], where[turning[inner]] = curves.min(0)[inner], (_GRID[lowest[inner]] + 1) / 2
        if (deeper := lows < self.dips).any():
            self.dips[deeper], self.dip_places[deeper] = (
                lows[deeper],
                places[0] + where[deeper] * np.ptp(places) * np.sign(places[-1] - places[0]),
            )
        self._falling = samples[-1] < samples[-2]

    def _bracket(self, before: float, after: float, at_before: np.ndarray, at_after: np.ndarray) -> Bracket:
        crossed = at_after < 0
        if before == self.start and (tied := crossed & (at_before == 0)).any():
            return Bracket(before, before, np.flatnonzero(tied))
        finest = max(abs(self._resolution(before)), 1e-17 * abs(after - before))

        def lowest(s: float) -> float:
            """It is never 0, so that the search ends between a place that is inside and one that is outside."""
            nonlocal before, after, at_after
            values = self.margins(s)
            if min(before, after) < s < max(before, after):
                before, after, at_after = (before, s, values) if (values < 0).any() else (s, after, at_after)
            return min(values[crossed | (values < 0)].min(), _FAR) or 1 / _FAR

        if lowest(before) > 0 > lowest(after):
            scipy.optimize.brentq(lowest, before, after, xtol=max(finest, 1 / _FAR), maxiter=200, disp=False)
        while abs(after - before) > finest and before != (before + after) / 2 != after:
            lowest((before + after) / 2)
        return Bracket(before, after, np.flatnonzero(at_after < 0))
