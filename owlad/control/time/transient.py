"""The transient e(t) = y(t) − y(∞) of a stable step response, on plain arrays: its turning points and its envelope.

Time is cut into panels, each a few radians of the fastest mode that has not yet died. On a panel, e is a Chebyshev
series to rounding, and its turning points are found from that. So a stiff system takes few panels, in any unit of time.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.optimize

from owlad.control.lti.flows import exponential
from owlad.control.time.recursion import recursion

PANEL = 4.0
"""A panel's length, in radians of the fastest mode."""

DEAD = 1e-15
"""A mode is dead when it is this fraction of the response."""

_DEGREES = np.arange(21)
_NODES = np.linspace(np.pi, 0, len(_DEGREES))
_FINE = np.linspace(np.pi, 0, 257)


def _chebyshev(angles: np.ndarray) -> np.ndarray:
    """The Chebyshev polynomials at x = cos(angle), with a row for each angle."""
    return np.cos(angles[:, None] * _DEGREES)


_TO_SERIES, _TO_FINE = np.linalg.inv(_chebyshev(_NODES)).T, _chebyshev(_FINE).T


@dataclass
class Knots:
    """Times, with e at each, such that e is monotonic from one to the next. `turns` marks the turning points."""

    times: np.ndarray
    values: np.ndarray
    turns: np.ndarray

    def __add__(self, later: "Knots") -> "Knots":
        return Knots(*(np.concatenate(pair) for pair in zip(vars(self).values(), vars(later).values(), strict=True)))

    @classmethod
    def at(cls, time: float, value: float) -> "Knots":
        """One knot that is no turning point."""
        return cls(np.array([time], float), np.array([value], float), np.array([False]))


class Transient:
    """e(t) = c·exp(At)·z, with a cursor that `advance` moves forward. In discrete time, t counts samples."""

    def __init__(self, A: np.ndarray, b: np.ndarray, c: np.ndarray, discrete: bool) -> None:
        self.A, self.c, self.discrete = A, c, discrete
        z = np.linalg.solve(A - discrete * np.eye(len(A)), b)
        # The slope has its own state, since c·A·x loses the slow modes beside fast ones.
        self.start = np.array([z] if discrete else [z, b])
        self.time, self.states = 0.0, self.start
        poles, vectors = np.linalg.eig(A)
        self.rates = np.log(np.where(poles == 0, 1e-300, poles) + 0j) if discrete else poles
        with np.errstate(all="ignore"):
            try:
                residues = np.abs((c @ vectors) * np.linalg.solve(vectors, z))
            except np.linalg.LinAlgError:
                residues = np.full(len(A), np.inf)
        self.residues = np.where(residues < 1e300, residues, 1e300)

    def amplitudes(self, time: float) -> np.ndarray:
        """A bound on each mode from `time` on. Repeated poles have huge residues, but they too die in the end."""
        decay = -self.rates.real * time
        return np.where(decay < 40 + 3 * len(self.A), self.residues * np.exp(-decay), 0)

    def envelope(self, time: float) -> float:
        """A bound on |e| from `time` on."""
        return self.amplitudes(time).sum()

    def time_within(self, band: float) -> float:
        """A time after which the envelope is inside the band."""
        last = (41 + 3 * len(self.A)) / -self.rates.real.max()
        return scipy.optimize.bisect(lambda time: self.envelope(time) - band, 0, last, xtol=1e-300, rtol=1e-13)

    def __call__(self, time: float) -> float:
        """e(t), in continuous time."""
        return self.c @ exponential(time * self.A) @ self.start[0]

    def move_to(self, time: float) -> None:
        """Put the cursor at `time`, in continuous time."""
        self.time, self.states = time, self.start @ exponential(time * self.A).T

    def panel(self, time: float, size: float) -> float:
        """The length of a panel at `time`, for a response of this size."""
        speeds = np.abs(self.rates)
        return PANEL / speeds.max(where=self.amplitudes(time) > DEAD * size, initial=speeds.min())

    def advance(self, count: int, size: float) -> Knots:
        """Move over `count` panels, or 16 times as many samples, and give the knots. The last is at the cursor."""
        if self.discrete:
            begin, count = self.time, 16 * count + len(self.A)
            values = self._run(self.A, count, 1)[0, 1:] @ self.c
            return Knots(begin + np.arange(1, count + 1), values, np.zeros(count, bool))
        begin, length = self.time, self.panel(self.time, size)
        flows = exponential((length * _fraction(_NODES))[:, None, None] * self.A)
        series, slopes = self._run(flows[-1], count, length)[:, :-1] @ (self.c @ flows).T @ _TO_SERIES
        panels, angles = _zeros(slopes)
        values = np.sum(series[panels] * _chebyshev(angles), axis=1)
        turns = Knots(begin + length * (panels + _fraction(angles)), values, np.ones(len(panels), bool))
        return turns + Knots.at(self.time, self.c @ self.states[0])

    def _run(self, flow: np.ndarray, count: int, length: float) -> np.ndarray:
        pushes = np.zeros((len(self.states), count + 1, len(flow)))
        pushes[:, 0] = self.states
        states = recursion(flow[None], pushes)
        self.time, self.states = self.time + count * length, states[:, -1]
        return states


def _fraction(angles: np.ndarray) -> np.ndarray:
    """How far along its panel each angle is."""
    return np.cos(angles / 2) ** 2


def _zeros(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The panel and the angle of each change of sign in the series of successive panels."""
    positive = series @ _TO_FINE > 0
    positive[:-1, -1] = positive[1:, 0]  # One point ends a panel and starts the next.
    panels, places = np.nonzero(positive[:, 1:] != positive[:, :-1])
    series, began, angles, step = series[panels], positive[panels, places], _FINE[places], _FINE[1] - _FINE[0]
    for _ in range(44 if len(panels) else 0):
        step /= 2
        same = (np.sum(series * _chebyshev(angles + step), axis=1) > 0) == began
        angles = angles + step * same
    return panels, angles
