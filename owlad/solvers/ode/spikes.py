"""Keep first derivatives accurate through a brief, violent motion, such as the jump of a relaxation oscillator.

There a sensitivity is nearly τ f, the effect of the jump coming earlier by τ, and for a moment it is 10⁹ times its
usual size. An error that is small beside that is not small afterwards. But w = f solves w′ = (∂f/∂y) w + ∂f/∂t, and
is known without solving anything. So forwards, τ f is taken out for the length of the spike. Backwards, q = λ·f obeys
q′ = λ·∂f/∂t, which has no large terms to cancel, and λ is corrected to agree with it.
"""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.modes.forward import push_forward
from owlad.solvers.ode.model import Model, as_blocks, as_vector
from owlad.solvers.ode.paths import Path
from owlad.solvers.ode.scipy_steps import Stepper, System

SPIKE = 1e6
"""How many times its usual size a spike must reach, for its error to show."""

_LOG_EVERY = 16
_SHORTEST_LOG = 20  # A spike takes hundreds of steps.
_QUIET = 30
_ALONG = 1e-3

Log = list[tuple[float, np.ndarray]]


def windows(times: np.ndarray, heights: np.ndarray) -> list[tuple[int, int]]:
    """The last quiet point before each spike in the `heights`, which have a column for each quantity, and the next."""
    order, spans = np.argsort(heights, axis=0), np.abs(np.diff(times, append=times[-1]))
    middle = (np.cumsum(spans[order], axis=0) < spans.sum() / 2).sum(axis=0).clip(0, len(times) - 1)
    columns = np.arange(heights.shape[1])
    usual = heights[order[middle, columns], columns]
    ratios = (heights / np.where(usual > 0, usual, np.inf)).max(axis=1)
    if ratios.max() < SPIKE:
        return []
    quiet = np.flatnonzero(ratios < _QUIET).tolist()
    return [(i, j) for i, j in itertools.pairwise(quiet) if j > i + 3 and ratios[i:j].max() >= SPIKE]


def motion_of(model: Model, like: Value, parameters: Values, clock: Function) -> Function:
    """The function from the time since the start, and the real state, to f and ∂f/∂t."""

    def derive(f: Function) -> Function:
        def motion(t: Value, y: Value, *parameters: Value) -> list[Value]:
            state = as_blocks(y, [like])
            (slope,), (change,) = push_forward(lambda t: [as_vector(f(t, *state, *parameters))], [t], [np.float64(1)])
            return [slope, change]

        return motion

    quick = model.derived("motion", derive, [np.float64(clock(0.0)), as_vector([like])], parameters)
    return lambda t, y: quick(clock(t), y)


def logging(system: System, log: Log) -> System:
    """The same system, which adds some of the points at which its slope is taken to the `log`."""
    slope, is_due = system.slope, itertools.cycle([True, *[False] * (_LOG_EVERY - 1)]).__next__

    def logged(t: float, vector: np.ndarray) -> np.ndarray:
        if is_due():
            log.append((t, vector.copy()))
        return slope(t, vector)

    return replace(system, slope=logged)


def spikes_in(log: Log, n: int) -> list[tuple[float, float, float, np.ndarray]]:
    """The start and the end of each spike in a log of times and vectors, and its highest entry."""
    if len(log) < _SHORTEST_LOG:
        return []
    log = sorted(log, key=lambda entry: abs(entry[0]))
    times, vectors = map(np.array, zip(*log, strict=True))
    heights = np.abs(vectors[:, n:]).reshape(len(log), -1, n).max(axis=2)
    found = windows(times, heights)
    return [(times[i], times[j], *log[i + heights[i:j].max(axis=1).argmax()]) for i, j in found]


def without_spikes(
    stepper: Stepper, system: System, motion: Function, spikes: Any, times: Value, y: Value, atol: Value, n: int
) -> np.ndarray | None:
    """The vector at the `times`, solved for again with τ f taken out of each spike. None if that is of no use."""
    pieces: list[tuple[float, Value]] = []
    for start, end, t, vector in spikes:
        f, sensitivities = motion(t, vector[:n])[0], vector[n:].reshape(-1, n)
        shifts = sensitivities @ f / (f @ f)
        rest = np.abs(sensitivities - np.outer(shifts, f)).max(axis=1)
        shifts = np.where(rest < _ALONG * np.abs(sensitivities).max(axis=1), shifts, 0)
        pieces += [(start, None), (end, shifts)] if shifts.any() else []
    rows, start = np.tile(y, (len(times), 1)), 0.0
    for end, shifts in [*pieces, (times[-1], None)] if pieces else ():
        inside = (abs(start) < np.abs(times)) & (np.abs(times) <= abs(end))
        own = np.concatenate([[start], times[inside], [end]])
        if (found := _piece(stepper, system, motion, shifts, own, y, atol)) is None:
            return None
        rows[inside], y, start = found[1:-1], found[-1], end
    return rows if pieces else None


def _piece(
    stepper: Stepper, system: System, motion: Function, shifts: Value, times: Value, y: Value, atol: Value
) -> Value:
    """The vector at the `times`, from an equation for each sensitivity less its shift times f."""
    if times[0] == times[-1]:
        return np.tile(y, (len(times), 1))
    if shifts is None:
        return (result := stepper.in_one_call(system, times, y, atol)) and result[0]
    n = len(y) // (len(shifts) + 1)

    def shifted(t: float, vector: np.ndarray, which: int) -> np.ndarray:
        return np.outer([0, *shifts], motion(t, vector[:n])[which]).ravel()

    regular = replace(system, slope=lambda t, vector: system.slope(t, vector) - shifted(t, vector, 1))
    rows = _piece(stepper, regular, motion, None, times, y - shifted(times[0], y, 0), atol)
    return None if rows is None else rows + [shifted(t, row, 0) for t, row in zip(times, rows, strict=True)]


def checks_in(path: Path) -> list[list[float]]:
    """For each spike in the speed along a path, the times at which to correct λ. Both run from last to first."""
    knots, speeds, groups = np.array(path.knots[:-1]), np.array(path.speeds), []
    for i, j in windows(knots, speeds[:, None]) if path.speeds else ():
        chosen, fastest = [j], 0.0
        for k in range(j - 1, i - 1, -1):
            fastest = max(fastest, speeds[k])
            if k == i or _QUIET * speeds[k] < fastest:
                chosen.append(k)
                fastest = speeds[k]
        groups.append(knots[chosen].tolist())
    return groups[::-1]


@dataclass
class Corrections:
    """Solves the adjoint equation with λ corrected at the `checks`. A vector starts with λ for each of `items`."""

    path: Path
    motion: Function
    checks: list[list[float]]
    items: int

    def run(
        self, stepper: Stepper, system: System, start: float, stop: float, y: Value, atol: Value, visit: Any
    ) -> Value:
        """As `Stepper.run`, but `visit` does not see the steps inside a spike."""
        for group in self.checks:
            if len(times := [t for t in group if abs(stop) <= abs(t) <= abs(start)]) > 1:
                y = y if times[0] == start else stepper.run(system, start, times[0], y, atol, visit)
                y, start = self._through(stepper, system, times, y, atol), times[-1]
        return y if start == stop else stepper.run(system, start, stop, y, atol, visit)

    def _adjoints(self, vector: np.ndarray) -> np.ndarray:
        return vector[: self.items * len(self.path.atol)].reshape(self.items, -1)

    def _through(self, stepper: Stepper, system: System, times: list[float], y: Value, atol: Value) -> np.ndarray:
        path, motion, items = self.path, self.motion, self.items

        def slope(t: float, vector: np.ndarray) -> np.ndarray:
            return np.append(system.slope(t, vector), self._adjoints(vector) @ motion(t, path(t))[1])

        def noise(t: float, vector: np.ndarray) -> np.ndarray:
            """The error in λ·f that comes from the state's: an error δ changes it by λ·(∂f/∂y)δ = −λ′·δ."""
            return np.abs(self._adjoints(system.slope(t, vector))) @ (path.atol + stepper.rtol * np.abs(path(t)))

        def note(solver: Any) -> None:
            np.maximum(doubt, stepper.rtol * np.abs(solver.y[-items:]), out=doubt)

        q, doubt = self._adjoints(y) @ motion(times[0], path(times[0]))[0], noise(times[0], y)
        for start, stop in itertools.pairwise(times):
            tolerances = np.append(atol, np.maximum(doubt, atol.min()))
            both = stepper.run(replace(system, slope=slope), start, stop, np.append(y, q), tolerances, note)
            y, q, f = both[:-items], both[-items:], motion(stop, path(stop))[0]
            errors = self._adjoints(y) @ f - q
            if f @ f > 0:
                is_real = np.abs(errors) > _QUIET * (doubt + noise(stop, y))
                self._adjoints(y)[...] -= np.outer(np.where(is_real, errors, 0) / (f @ f), f)
        return y
