"""Solve the stretches that a survey has found again, one after another, on traced values.

A switch at the time τ + δ is passed by following the old piece for δ, and then the new one back to τ. At first order
that adds (f⁻ − f⁺) δ to the state, which is the saltation term.

A piece such as √h or h√h has a branch point at its switch, near which the derivatives at a fixed time are unbounded.
Those at a fixed h are not. So there the solver's clock runs with the switch: its time t stands for t + δ.

In a stiff system f is a small difference of large terms, so a value of it is no guide to the solution. There the clock
is stretched, to take up δ gradually, and only the solver evaluates f.
"""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from owlad.core.level import known
from owlad.core.spec import Function, Value, Values
from owlad.errors import ConvergenceError, OwladError, TracingError
from owlad.maths.ops.comparisons import detach
from owlad.modes.forward import push_forward
from owlad.solvers.ode.doubts import check_grazing, check_output_time
from owlad.solvers.ode.legs import Point, method_for
from owlad.solvers.ode.sensitivities import Integration
from owlad.solvers.ode.stretches import Crossing, Stretch
from owlad.solvers.ode.survey import Survey
from owlad.solvers.ops import solution
from owlad.solvers.switches import plain_time
from owlad.solvers.switches.crossings import delay, rate_of, state_at
from owlad.solvers.switches.piecewise import Piece, operands_of
from owlad.solvers.user_function import UserFunction
from owlad.tracing.orders import order_of

_NEAR = 0.01  # The share of a stretch in which a branch point at its end is approached.
_MOST_APPROACHES = 40


class Retracing:
    """The traced solution from `y0`. Between stretches, `y` is the state at the last switch, which `delta` moves."""

    def __init__(self, user: UserFunction, method: Integration, survey: Survey, y0: Value, parameters: Values) -> None:
        self.user, self.method, self.survey, self.parameters = user, method, survey, parameters
        self.y, self.delta = y0, np.float64(0)
        self._interpolates = 0 not in survey.way.varying and order_of(y0, *parameters) <= plain_time.MAX_ORDER

    def run(self) -> Value:
        """The solution at the survey's times."""
        times, stretches, entry = self.survey.times, self.survey.stretches, None
        rows = [self.y[None]] * np.count_nonzero(times == times[0])
        for stretch, grid in zip(stretches, grids(stretches, times), strict=True):
            if entry:
                grid[0] = self._enter(stretch.piece, entry, grid[1])
            for point, margin, order in stretch.touches:
                if order > order_of(self.y, *self.parameters):
                    continue
                there = _with_value(self._solve(stretch, np.array([grid[0], point.t]))[-1], point.y)
                check_grazing(point.t, self._level(stretch.piece, margin, point.t, there), order)
            rows.append(self._through(stretch, grid))
            if (entry := stretch.crossing) and np.any((times - entry.before.t) * (times - entry.after.t) <= 0):
                check_output_time(self.delta)
        return np.concatenate(rows)

    def _timed(self, f: Function) -> Function:
        """One of a piece's functions, for a time that may be traced."""
        return plain_time.interpolated(f, np.ptp(self.survey.times)) if self._interpolates else f

    def _level(self, piece: Piece, margin: int, t: Value, y: Value) -> Value:
        return piece.switching_function(margin)(t, y, *operands_of(piece, self.parameters))

    def _by(self, f: Function, piece: Piece, times: Value, y: Value, *delta: Value) -> Value:
        operands = [*operands_of(piece, self.parameters), *delta]
        return solution(self.user, method_for(piece, self.method), f, [np.array(times)], [y], operands)[0]

    def _solve(self, stretch: Stretch, times: Value) -> Value:
        if times[0] == times[-1]:
            return np.stack([self.y] * len(times))
        if not stretch.leaves_domain:
            with contextlib.suppress(ConvergenceError):  # Its steps are not the survey's, so it may leave it yet.
                return self._by(stretch.piece.path.strictly, stretch.piece, times, self.y)
        return self._by(stretch.piece.path.f, stretch.piece, times, self.y)

    def _enter(self, piece: Piece, entry: Crossing, latest: float) -> float:
        """Go from the switch to a plain time, which is before `latest`, and give that."""
        t, operands = entry.after.t, operands_of(piece, self.parameters)
        if entry.starts_domain and order_of(self.delta) and (clear := (3 * t + latest) / 4) != t:
            f, hair = piece.path.delayed, _hair(entry, clear - t)
            with contextlib.suppress(OwladError):  # The function may not take a traced time.
                middle = self.y + hair / 2 * f(t, entry.after.y, *map(known, operands), 0.0)[0]
                y = self.y + hair * f(t + hair / 2, middle, *operands, self.delta)[0]
                self.y, t = self._by(f, piece, [t + hair, clear], y, self.delta)[-1], clear
        elif entry.is_stiff and order_of(self.delta) and abs(length := (latest - t) / 2) > 1e6 * abs(np.spacing(t)):
            with contextlib.suppress(OwladError):
                clock = t, self.delta, -self.delta / length
                self.y = self._by(piece.path.stretched, piece, [t, t + length], self.y, *clock)[-1]
                return t + length
        start = self.y
        for _ in range(order_of(self.delta)):  # Each pass makes one more order exact.
            start = self.y - (state_at(self._timed(piece.path.strictly), t + self.delta, start, operands) - start)
        self.y = start
        return t

    def _through(self, stretch: Stretch, grid: np.ndarray) -> Value:
        """Go to the end of a stretch, and give the solution at the inner times of its `grid`."""
        crossing, is_abrupt = stretch.crossing, False
        near = grid[-1] - np.sign(grid[-1] - grid[0]) * min(_NEAR * abs(grid[-1] - grid[0]), abs(grid[-1] - grid[-2]))
        if crossing and crossing.ends_domain and not crossing.is_resting and near != grid[-1]:
            is_abrupt = True
            with contextlib.suppress(OwladError):
                ys = self._by(stretch.piece.path.strictly, stretch.piece, np.append(grid[:-1], near), self.y)
                if self._approach(stretch.piece, crossing, Point(near, ys[-1])):
                    return ys[1:-1]
                is_abrupt = False
        ys = self._solve(stretch, grid)
        if crossing and crossing.is_stiff and crossing.rate is not None and not is_abrupt:
            with contextlib.suppress(OwladError if stretch.leaves_domain else TracingError):
                self._leave_gradually(stretch.piece, crossing, grid[0], ys[-1])
                return ys[1:-1]
        if crossing:
            self._leave(stretch.piece, crossing, _with_value(ys[-1], crossing.before.y), is_abrupt)
        return ys[1:-1]

    def _leave(self, piece: Piece, crossing: Crossing, y: Value, is_abrupt: bool) -> None:
        """Go from the state `y` at the plain time of a crossing to the switch itself."""
        f, t, operands = self._timed(piece.path.strictly), crossing.before.t, operands_of(piece, self.parameters)
        level = self._level(piece, crossing.margin, t, y)
        if not crossing.find_rate or not (order_of(level) or crossing.is_resting):
            self.delta = np.float64(0)
        elif crossing.rate is not None:
            g = self._timed(lambda *values: [piece.switching_function(crossing.margin)(*values)])
            self.delta = delay(f, lambda *values: g(*values)[0], t, y, operands, crossing.rate)
        elif not crossing.is_resting:  # A solution that lay on the switch leaves it because of the crossing before.
            self.delta = np.float64(0)
            if crossing.jumps or is_abrupt or not crossing.is_quiet:
                check_grazing(t, level, 1 if crossing.jumps else 2)
        self.y = _with_value(state_at(f, t + self.delta, y, operands), crossing.after.y)

    def _leave_gradually(self, piece: Piece, crossing: Crossing, start: float, y: Value) -> None:
        """As `_leave`, by solving the stretch again from `start`, once for each order, to end at the switch."""
        t, zero = crossing.before.t, np.float64(0)

        def ending_at(delta: Value, y0: Value, operands: Values) -> list[Value]:
            args = [np.array([start, t])], [y0], [*operands, start, zero, delta / (t - start)]
            y = solution(self.user, method_for(piece, self.method), piece.path.stretched, *args)[0][-1]
            return [y, piece.switching_function(crossing.margin)(t + delta, y, *operands)]

        level, delta, operands = self._level(piece, crossing.margin, t, y), zero, operands_of(piece, self.parameters)
        if order_of(level):
            plain = known(self.y), [known(x) for x in operands]
            rate = push_forward(lambda delta: ending_at(delta, *plain), [zero], [np.float64(1)])[1][1]
            for _ in range(order_of(y, *operands)):
                delta = delta + (detach(level) - level) / rate
                y, level = ending_at(delta, self.y, operands)
        self.y, self.delta = _with_value(y, crossing.after.y), delta

    def _approach(self, piece: Piece, crossing: Crossing, point: Point) -> bool:
        """Go from `point` to a branch point in ever shorter stages, with the clock reset after each to hold the margin.

        It is False if there is no need: the switch is fixed, or the solution has decayed to it long ago.
        """
        (t, y), f, margin = point, piece.path.delayed, crossing.margin
        operands, delta = operands_of(piece, self.parameters), np.float64(0)
        bound, level = piece.bounds[margin], self._level(piece, margin, t, y)
        if not order_of(level) or abs(known(level) - bound) <= crossing.band:
            return False

        def g(t: Value, y: Value, *operands: Value) -> Value:
            return piece.switching_function(margin)(t + operands[-1], y, *operands[:-1])

        for _ in range(_MOST_APPROACHES):
            plain = [known(x) for x in (y, *operands, delta)]
            gap, rate = bound - g(t, *plain), rate_of(f, g, t, plain[0], plain[1:])
            if not (left := gap / rate) * (crossing.before.t - point.t) > 0:
                break
            more = delay(f, g, t, y, [*operands, delta], rate)
            y, delta = state_at(f, t + more, y, [*operands, delta]), delta + more
            if abs(gap) > crossing.band and left / _hair(crossing, (crossing.before.t - point.t) / _NEAR) > 1:
                t, y = t + 0.9 * left, self._by(f, piece, [t, t + 0.9 * left], y, delta)[-1]
                continue
            (slope,) = f(t, y, *operands, delta)
            if crossing.rate is None:  # The last of a tank drains ever more slowly.
                left = crossing.after.t - t
            for _ in range(order_of(y, delta) if crossing.rate else 0):
                level = g(t + left, y + left * slope, *operands, delta)
                left = left + (detach(level) - level) / rate
            self.y, self.delta = _with_value(y + left * slope, crossing.after.y), delta + (left - detach(left))
            return True
        raise ConvergenceError("odeint: the solution did not reach the switch.")


def _hair(crossing: Crossing, length: float) -> float:
    """The time beside a branch point in which rounding hides its margin. It is a tiny part of `length`."""
    hidden = 10 * crossing.band / abs(crossing.rate or np.inf)
    return np.sign(length) * min(max(hidden, 1e8 * abs(np.spacing(crossing.after.t))), 1e-5 * abs(length))


def grids(stretches: Sequence[Stretch], times: np.ndarray) -> Iterator[np.ndarray]:
    """For each stretch: its start, the times that it gives the solution at, and the last time at which it holds."""
    start, direction = times[0], np.sign(times[-1] - times[0])
    for stretch in stretches:
        last, stop = (x.before.t, x.after.t) if (x := stretch.crossing) else (times[-1], times[-1])
        inside = times[(direction * times > direction * start) & (direction * times <= direction * stop)]
        yield np.concatenate([[start], np.clip(inside, *sorted((start, last))), [last]])
        start = stop


def _with_value(y: Value, value: Value) -> Value:
    """The derivatives of `y`, with the survey's `value`, which is known to lie on the right side of the switch."""
    return (y - detach(y)) + value
