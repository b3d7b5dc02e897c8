"""Solve an ODE whose function has jumps and kinks, with derivatives of any order.

A survey on plain numbers finds the smooth stretches. They are then solved again, one after another, on traced values.
A switch at the time τ + δ is passed by following the old piece for δ, and then the new one back to τ. At first order
that adds (f⁻ − f⁺) δ to the state, which is the saltation term.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from owlad.core.level import known
from owlad.core.spec import Value, Values
from owlad.errors import ConvergenceError, OwladError, TracingError
from owlad.kinks.checks import check_jump
from owlad.kinks.reports import POLICY, Policy
from owlad.maths.ops.comparisons import detach
from owlad.solvers.ode.sensitivities import Integration, check_start
from owlad.solvers.ode.stretches import Point, Stretch, Survey, TooManyKinks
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
        survey = Survey(way, self.integration.stepper, self.integration.atol, times, parameters, all_kinks=order > 1)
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

    def _along(self, survey: Survey, y: Value, parameters: Values) -> Value:
        """The traced solution at the survey's times."""
        times, delta = survey.times, np.float64(0)
        rows = [y[None]] * np.count_nonzero(times == times[0])
        for count, (stretch, start, inside, stop) in enumerate(_intervals(survey.stretches, times)):
            piece, operands = stretch.piece, [*parameters, *stretch.piece.outcomes]
            method, y_start = replace(self.integration, opaque=piece.opaque), y
            if inside.size or start != stop:
                grid = np.concatenate([[start], inside, [stop]])
                (ys,) = solution(self.user, method, piece.path.f, [grid], [y], operands)
                y = ys[-1]
                rows.append(ys[1:-1])
            for point, margin in stretch.touches:
                (ys,) = solution(self.user, method, piece.path.f, [np.array([start, point.t])], [y_start], operands)
                _warn_if_moving(piece, margin, point, _with_value(ys[-1], point.y), operands, 1)
            if (crossing := stretch.crossing) is None:
                break
            y = _with_value(y, crossing.before.y)
            if crossing.doubt:
                _warn_if_moving(piece, crossing.margin, crossing.before, y, operands, crossing.doubt)
            if crossing.rate is not None:
                g = piece.switching_function(crossing.margin)
                delta = delay(piece.path.f, g, crossing.before.t, y, operands, crossing.rate)
                if np.any((times - crossing.before.t) * (times - crossing.after.t) <= 0):
                    check_jump("a switch at one of odeint's times", _itself, [delta], {})
            elif not crossing.is_tie:
                delta = np.float64(0)
            y = _with_value(state_at(piece.path.strictly, crossing.before.t + delta, y, operands), crossing.after.y)
            y = _state_before(survey.stretches[count + 1].piece, crossing.after.t + delta, y, parameters)
        return np.concatenate(rows)


def _intervals(stretches: Sequence[Stretch], times: np.ndarray) -> Iterator[tuple[Stretch, Value, np.ndarray, Value]]:
    """Each stretch with its start, the times after that up to its end, and that end."""
    start, direction = times[0], np.sign(times[-1] - times[0])
    for stretch in stretches:
        stop = stretch.crossing.after.t if stretch.crossing else times[-1]
        yield (
            stretch,
            start,
            times[(direction * times > direction * start) & (direction * times <= direction * stop)],
            stop,
        )
        start = stop


def _state_before(piece: Piece, time: Value, y: Value, parameters: Values) -> Value:
    """The state at the plain value of `time`, from which `piece` leads to `y` at `time` itself."""
    operands, start = [*parameters, *piece.outcomes], y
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
