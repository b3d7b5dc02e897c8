"""Solve an ODE whose function has jumps and kinks, with derivatives of any order.

A survey on plain numbers finds the smooth stretches. They are then solved again, one after another, on traced values.
A switch at the time τ + δ is passed by following the old piece for δ, and then the new one back to τ. At first order
that adds (f⁻ − f⁺) δ to the state, which is the saltation term.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from owlad.core.level import known
from owlad.core.spec import Value, Values
from owlad.errors import ConvergenceError, OwladError, TracingError
from owlad.kinks.checks import check_jump
from owlad.kinks.reports import POLICY, Policy
from owlad.maths.ops.comparisons import detach
from owlad.solvers.ode.legs import Point, method_for
from owlad.solvers.ode.sensitivities import Integration, check_start
from owlad.solvers.ode.stretches import Crossing, Stretch, Survey, TooManyKinks
from owlad.solvers.ops import solution
from owlad.solvers.problem import join, split
from owlad.solvers.switches.crossings import delay, state_at
from owlad.solvers.switches.piecewise import Piece, Piecewise
from owlad.solvers.switches.ways import Ways
from owlad.solvers.user_function import UserFunction
from owlad.tracing.callers import warn
from owlad.tracing.orders import order_of


@dataclass(eq=False)
class Switched:
    """The function ``(times, y0, *parameters) -> [ys]``, for an `Evaluation`."""

    user: UserFunction
    ways: Ways
    integration: Integration
    _last: tuple[Any, Survey | None] = field(default=(None, None))

    def __call__(self, times: np.ndarray, y0: Value, *parameters: Value) -> list[Value]:
        order = order_of(y0, *parameters)
        with np.errstate(all="ignore"):  # A piece is run beyond its ends.
            survey = self._survey(times, y0, parameters, order)
        if survey is None:
            return list(solution(self.user, self.integration, self.ways.f, [times], [y0], parameters))
        if not order:
            return split(np.array(survey.rows), [y0])
        return [self._along(survey, y0, parameters)]

    def _survey(self, times: np.ndarray, y0: Value, parameters: Values, order: int) -> Survey | None:
        """The stretches; or None if the solver had better take the function as it is."""
        y, *plain = map(known, [y0, *parameters])
        check_start(times, join([y]))
        key, (last_key, last) = [x.tobytes() for x in (times, y, *plain)], self._last
        if key == last_key and last is not None and (last.way.kinks or order < 2):  # Reverse mode comes twice.
            return last
        differentiated = [i for i, x in enumerate(parameters, 2) if order_of(x)]
        for way in self.ways.each([times[0], y, *plain], differentiated) if times[0] != times[-1] else ():
            with contextlib.suppress(TracingError):  # Some branch does not take what this way follows.
                survey = self._survey_by(way, times, y, plain, order)
                self._last = (key, survey) if 0 in way.varying else self._last
                return survey
        return None

    def _survey_by(self, way: Piecewise, times: np.ndarray, y0: Value, parameters: Values, order: int) -> Survey | None:
        survey = Survey(way, self.integration, times, parameters, all_kinks=order > 1)
        try:
            survey.run(y0)
        except TooManyKinks:
            return self._survey_by(way.without_kinks, times, y0, parameters, order) if way.kinks else None
        except ConvergenceError as error:
            if not order and len(survey.stretches) > 1 and self._can_do_without(times, y0, parameters):
                return None
            if order == 1 and len(survey.stretches) > 1 and not survey.has_jumps:
                return None
            raise error from None
        return survey

    def _can_do_without(self, times: np.ndarray, y0: Value, parameters: Values) -> bool:
        """Whether the solver gets through by itself, as it can along a sliding motion if the tolerance is loose."""
        with contextlib.suppress(OwladError):
            solution(self.user, self.integration, self.ways.f, [times], [y0], parameters)
            return True
        return False

    def _solve(self, stretch: Stretch, times: np.ndarray, y: Value, operands: Values) -> Value:
        path, method = stretch.piece.path, method_for(stretch.piece, self.integration)
        if not stretch.leaves_domain:
            with contextlib.suppress(ConvergenceError):  # Its steps are not the survey's, so it may leave it yet.
                return solution(self.user, method, path.strictly, [times], [y], operands)[0]
        return solution(self.user, method, path.f, [times], [y], operands)[0]

    def _along(self, survey: Survey, y: Value, parameters: Values) -> Value:
        """The traced solution at the survey's times."""
        times, stretches, delta = survey.times, survey.stretches, np.float64(0)
        rows = [y[None]] * np.count_nonzero(times == times[0])
        for stretch, following, grid in zip(stretches, [*stretches[1:], None], _grids(stretches, times), strict=True):
            operands = _operands(stretch.piece, parameters)
            for point, margin in stretch.touches:
                there = self._solve(stretch, np.array([grid[0], point.t]), y, operands)[-1]
                _warn_if_moving(stretch.piece, margin, point, _with_value(there, point.y), operands, 1)
            ys = self._solve(stretch, grid, y, operands) if grid[0] != grid[-1] else np.stack([y] * len(grid))
            rows.append(ys[1:-1])
            if following and (crossing := stretch.crossing):
                y = _with_value(ys[-1], crossing.before.y)
                delta = _delay_of(stretch.piece, crossing, y, operands, delta)
                if np.any((times - crossing.before.t) * (times - crossing.after.t) <= 0) and order_of(delta):
                    check_jump("a switch at one of odeint's times", _itself, [delta], {})
                y = state_at(stretch.piece.path.strictly, crossing.before.t + delta, y, operands)
                y = _state_before(
                    following.piece, crossing.after.t + delta, _with_value(y, crossing.after.y), parameters
                )
        return np.concatenate(rows)


def _operands(piece: Piece, parameters: Values) -> Values:
    return [*parameters, *[x[()] for x in piece.outcomes]]


def _delay_of(piece: Piece, crossing: Crossing, y: Value, operands: Values, previous: Value) -> Value:
    """The δ of a crossing, given that of the `previous` one."""
    if crossing.doubt:
        _warn_if_moving(piece, crossing.margin, crossing.before, y, operands, crossing.doubt)
    if crossing.rate is None:
        return previous if crossing.is_tie else np.float64(0)
    g = piece.switching_function(crossing.margin)
    return delay(piece.path.strictly, g, crossing.before.t, y, operands, crossing.rate)


def _grids(stretches: Sequence[Stretch], times: np.ndarray) -> Iterator[np.ndarray]:
    """For each stretch: its start, the times that it gives the solution at, and the last time at which it holds."""
    start, direction = times[0], np.sign(times[-1] - times[0])
    for stretch in stretches:
        last, stop = (x.before.t, x.after.t) if (x := stretch.crossing) else (times[-1], times[-1])
        inside = times[(direction * times > direction * start) & (direction * times <= direction * stop)]
        yield np.concatenate([[start], np.clip(inside, *sorted((start, last))), [last]])
        start = stop


def _state_before(piece: Piece, time: Value, y: Value, parameters: Values) -> Value:
    """The state at the plain value of `time`, from which `piece` leads to `y` at `time` itself."""
    operands, start = _operands(piece, parameters), y
    for _ in range(order_of(time)):
        start = y - (state_at(piece.path.strictly, time, start, operands) - start)
    return start


def _with_value(y: Value, value: Value) -> Value:
    """The derivatives of `y`, with the survey's `value`, which is known to lie on the right side of the switch."""
    return (y - detach(y)) + value


def _itself(x: Value) -> Value:
    return x


def _warn_if_moving(piece: Piece, margin: int, point: Point, y: Value, operands: Values, order: int) -> None:
    """Have derivatives of this `order` and above warn, if what they differentiate moves the solution or the switch."""
    level = piece.switching_function(margin)(point.t, y, *operands)
    token = POLICY.set(Policy(order, partial(_warn_of_grazing, point.t)))
    try:
        check_jump("odeint", _itself, [level - detach(level)], {})
    finally:
        POLICY.reset(token)


def _warn_of_grazing(t: float, sites: Any) -> None:
    warn(
        f"odeint: the solution grazes a switch of the function near t = {t:g}. Whether and when it crosses has no "
        "derivative there, so the result's may be wrong. Move the parameters off that point, or tighten rtol and atol."
    )
