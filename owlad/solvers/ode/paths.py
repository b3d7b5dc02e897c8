"""The forward solution between its steps, in bounded memory, for the adjoint equation to read.

Integrating the state backwards would be unstable wherever the system is dissipative. So each step's interpolant is
kept. Past a budget only the start of each segment is, and a segment is solved again when it is read.
"""

import bisect
from typing import Any

import numpy as np

from owlad.solvers.ode.scipy_steps import Stepper, System

SEGMENT_BYTES = 48 << 20
_BYTES_PER_ENTRY = 56  # An interpolant has about seven coefficients.
_FEWEST_STEPS = 50


class _Segment:
    """The interpolants of steps that follow the time `start`, from which their own time counts."""

    def __init__(self, start: float) -> None:
        self.start, self.ends, self.pieces = start, list[float](), list[Any]()

    def note(self, solver: Any) -> None:
        self.ends.append(abs(solver.t))
        self.pieces.append(solver.dense_output())

    def __call__(self, t: float) -> np.ndarray:
        t -= self.start
        return self.pieces[bisect.bisect_left(self.ends, abs(t), hi=len(self.ends) - 1)](t)


class Path:
    """The solution of `system` from `y` at time 0, as a function of time. It is given each step by `note`.

    Step k goes from ``knots[k]`` to the next, at the mean speed ``speeds[k]``.
    """

    def __init__(self, stepper: Stepper, system: System, y: np.ndarray, atol: np.ndarray) -> None:
        self.stepper, self.system, self.atol = stepper, system, atol
        self.knots, self.speeds, self._y = [0.0], list[float](), y
        self._starts = [(0.0, y)]
        self._held = {0: _Segment(0.0)}
        self._length = max(SEGMENT_BYTES // (_BYTES_PER_ENTRY * len(y)), _FEWEST_STEPS)
        self._last: tuple[float, np.ndarray] = 0.0, y

    def note(self, solver: Any) -> None:
        self.speeds.append(np.abs(solver.y - self._y).max() / abs(solver.t - self.knots[-1]))
        self.knots.append(solver.t)
        self._y = solver.y.copy()
        segment = self._held[len(self._starts) - 1]
        segment.note(solver)
        if len(segment.ends) == self._length and solver.status != "finished":
            self._hold(len(self._starts), _Segment(0.0))
            self._starts.append((solver.t, solver.y.copy()))

    def _hold(self, k: int, segment: _Segment) -> None:
        """Keep a segment and the one before it was. A step of the adjoint may go to and fro across their border."""
        self._held = dict([*list(self._held.items())[-1:], (k, segment)])

    def __call__(self, t: float) -> np.ndarray:
        if t == 0:
            return self._starts[0][1]
        if t != self._last[0]:
            k = bisect.bisect_right(self._starts, abs(t), key=lambda start: abs(start[0])) - 1
            if k not in self._held:
                (start, y), stop = self._starts[k], self.knots[min((k + 1) * self._length, len(self.knots) - 1)]
                self._hold(k, segment := _Segment(start))
                self.stepper.run(self.system, start, stop, y, self.atol, segment.note)
            self._last = t, self._held[k](t)
        return self._last[1]
