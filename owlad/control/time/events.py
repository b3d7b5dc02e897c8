"""Find the events of one step response, on plain arrays: where it crosses its limits, and its extremes."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.optimize

from owlad.control.time.transient import Knots, Transient
from owlad.errors import ConvergenceError

NOISE = 1e-12
"""An overshoot or an undershoot below this fraction of the response counts as none."""

TIE = 1e-10
"""Values that differ by this fraction of the response are tied."""

MOST_PANELS = 2**18
"""How far the search goes, in panels, or in sixteens of samples."""


class Kind(IntEnum):
    """What fixes the time of an event."""

    FIXED = 0  # It is 0, or a sample.
    CROSSING = 1
    TURNING = 2
    END = 3  # It is the horizon, which may be ∞.
    NEVER = 4


class Event(NamedTuple):
    """A time with its kind and the response there. `tied` says that a small change could make it jump."""

    time: float = 0.0
    kind: int = Kind.NEVER
    value: float = 0.0
    tied: bool = False


EVENTS = ("low", "high", "settled", "late_min", "late_max", "min", "max", "peak")


class Search:
    """The events of the response limit + e(t) up to the `horizon`, with limits that are fractions of `final`."""

    def __init__(self, e: Transient, direct: float, limit: float, final: float, horizon: float) -> None:
        self.e, self.limit, self.final, self.horizon, self.panels = e, limit, final, horizon, 0
        self.knots = Knots.at(0, direct - limit)
        self.size = max(abs(limit), abs(direct))
        self.rounding = 10 * abs(e.c @ e.start[0] + limit - direct)

    @property
    def noise(self) -> float:
        """The least change in the response that counts."""
        return max(NOISE * self.size, self.rounding)

    def events(self, low: float, high: float, threshold: float) -> list[Event]:
        """The `EVENTS`, for these limits of the rise and this threshold of settling."""
        count = 16
        self._advance(count)
        while not self._has_extremes(high, threshold):
            self._advance(count := min(count + count // 4, 4096))
        if abs(self.final) <= self.noise:
            self.final = 0.0
        ending = self._ending()
        knots = self._cut(self.knots) + ending
        rise, after = self._first_past(knots, high)
        lowest, highest = self._extreme(knots, 0, -1), self._extreme(knots, 0, 1)
        late = [self._late_extreme(knots, rise, after, sign) for sign in (-1, 1)]
        peak = self._peak(lowest, highest)
        return [self._first_past(knots, low)[0], rise, self._settled(ending, threshold), *late, lowest, highest, peak]

    def _advance(self, count: int) -> None:
        self.panels += count
        if self.panels > MOST_PANELS:
            raise ConvergenceError(
                "step_info: the response has too many samples or oscillations to follow to its end. Give a final "
                "time as timepts, or use a model that is sampled more slowly, or that lacks the least damped mode."
            )
        fresh = self.e.advance(count, self.size)
        self.knots += fresh
        self.size = max(self.size, np.abs(fresh.values + self.limit).max())

    def _beyond(self, values: np.ndarray, fraction: float) -> np.ndarray:
        """How far the response is past this fraction of its final value."""
        return np.sign(self.final) * (values + (self.limit - fraction * self.final))

    def _has_extremes(self, high: float, threshold: float) -> bool:
        """Whether nothing after the cursor can be an extreme. In discrete time it must have settled too."""
        bound = self.e.envelope(self.e.time)
        if bound <= self.noise or self.e.time >= self.horizon:
            return True
        late = self.knots.values[np.maximum.accumulate(self._beyond(self.knots.values, high) >= 0)]
        if self.e.discrete and self.final and bound >= self._band(threshold):
            return False
        return late.max(initial=0) > bound and late.min(initial=0) < -bound

    def _band(self, threshold: float) -> float:
        """The |e| below which the response is surely settled."""
        return threshold * abs(self.final) - abs(self.limit - self.final)

    def _cut(self, knots: Knots) -> Knots:
        count = np.searchsorted(knots.times, self.horizon)
        return Knots(knots.times[:count], knots.values[:count], knots.turns[:count])

    def _ending(self) -> Knots:
        """The knot at the horizon."""
        if self.e.discrete and self.horizon <= self.e.time:
            return Knots.at(self.horizon, self.knots.values[int(self.horizon)])
        return Knots.at(self.horizon, 0 if self.e.discrete or self.horizon == np.inf else self.e(self.horizon))

    def _crossing(self, knots: Knots, after: int, level: float, others: np.ndarray) -> Event:
        """Where e equals `level`, just before the knot `after`. It is tied if one of the `others` grazes that level."""
        tied = bool(np.any(np.abs(others - level) <= TIE * abs(self.final)))
        if self.e.discrete or not after:
            return Event(knots.times[after], Kind.FIXED, knots.values[after] + self.limit, tied)
        ends = knots.times[after - 1 : after + 1]
        gaps = [self.e(time) - level for time in ends]
        if np.sign(gaps[0]) == np.sign(gaps[1]):  # Only rounding tells them apart.
            return Event(ends[np.argmin(np.abs(gaps))], Kind.CROSSING, level + self.limit, tied)
        time = scipy.optimize.brentq(lambda t: self.e(t) - level, *ends, xtol=1e-300, rtol=1e-15, maxiter=2000)
        return Event(time, Kind.CROSSING, level + self.limit, tied)

    def _first_past(self, knots: Knots, fraction: float) -> tuple[Event, int]:
        """When the response first reaches this fraction of its final value, and the first knot from then on."""
        past = (self._beyond(knots.values, fraction) >= 0) & (knots.times < np.inf)
        level = fraction * self.final - self.limit
        if not past.any() or (
            abs(level) <= self.noise and np.abs(knots.values[past]).max() <= self.noise and not past[0]
        ):
            return Event(), len(past) - 1
        after = int(past.argmax())
        rivals = (knots.turns | self.e.discrete | (knots.times == 0))[: after + 1] & bool(fraction * self.final)
        return self._crossing(knots, after, level, knots.values[: after + 1][rivals]), after

    def _settled(self, ending: Knots, threshold: float) -> Event:
        """When the response last enters the band about its final value."""
        width, offset = threshold * abs(self.final), self.limit - self.final
        if abs(ending.values[0] + offset) >= width:
            return Event()
        knots = self._last_stretch(ending, threshold)
        gaps = np.abs(knots.values + offset)
        outside = np.flatnonzero(gaps >= width)
        last = outside[-1] if len(outside) else 0
        side = np.sign(knots.values[last] + offset) or 1
        rivals = gaps[last:][(knots.turns | self.e.discrete | (knots.times == 0))[last:]]
        return self._crossing(knots, last + bool(len(outside)), side * width - offset, side * rivals - offset)

    def _last_stretch(self, ending: Knots, threshold: float) -> Knots:
        """Knots up to where the response is surely settled. A long ringing is skipped, and searched from its end."""
        e, begin, early = self.e, self.e.time, self.knots
        band = max(self._band(threshold), self.noise) * (1 - 1e-6)
        if e.discrete or begin >= self.horizon or e.envelope(begin) <= band:
            return self._cut(early) + ending
        end = min(e.time_within(band), self.horizon)
        length = 8 * e.panel(end, self.size)
        while True:
            e.move_to(max(end - length, begin))
            whole = e.time == begin
            self.knots = early if whole else Knots.at(e.time, e(e.time))
            while e.time < end:
                self._advance(min(int((end - e.time) / e.panel(e.time, self.size)) + 1, 4096))
            knots = self._cut(self.knots) + ending
            if whole or np.any(np.abs(knots.values + self.limit - self.final) >= threshold * abs(self.final)):
                return knots
            length *= 8

    def _extreme(self, knots: Knots, first: int, sign: int) -> Event:
        """The highest point from the knot `first` on, or the lowest for a negative `sign`."""
        real = knots.turns | self.e.discrete
        real[[0, -1]] = True
        places = first + np.flatnonzero(real[first:])
        heights = sign * knots.values[places]
        best, gaps = heights.max(), heights.max() - heights
        place = int(np.argmax(gaps <= self.noise))
        abrupt = self.e.discrete and place and gaps[place - 1] > 1e6 * self.noise
        if place and not abrupt and np.all(gaps[place:] <= self.noise):
            place = len(places) - 1  # It only approaches its end.
        # Neighbours that are as high are the same extreme, unless they are samples of a response that has moved.
        rivals = np.flatnonzero(gaps <= min(TIE * self.size, max(1e-6 * abs(best), self.noise)))
        moved = self.e.discrete and places[place] > 0 and knots.times[places[place]] < self.horizon
        tied = len(rivals) > 1 and bool(moved or np.any(np.diff(rivals) > 1))
        place = places[place]
        kind = Kind.END if place == len(real) - 1 else Kind.TURNING if knots.turns[place] else Kind.FIXED
        return Event(knots.times[place] if kind != Kind.END else 0, kind, knots.values[place] + self.limit, tied)

    def _late_extreme(self, knots: Knots, rise: Event, after: int, sign: int) -> Event:
        """The extreme from the end of the rise on."""
        extreme = self._extreme(knots, after, sign)
        if rise.kind != Kind.CROSSING:
            return extreme._replace(tied=extreme.tied or (rise.tied and self.e.discrete))
        lead = sign * (rise.value - extreme.value)
        winner = rise if lead > 0 else extreme
        return winner._replace(tied=winner.tied or rise.tied or abs(lead) <= TIE * self.size)

    def _peak(self, lowest: Event, highest: Event) -> Event:
        """The first of the points that are furthest from zero."""
        lead = highest.value + lowest.value
        if abs(lead) > TIE * self.size or lowest[:2] == highest[:2]:
            return highest if lead > 0 else lowest
        return min(lowest, highest, key=lambda event: (event.kind == Kind.END, event.time))._replace(tied=True)
