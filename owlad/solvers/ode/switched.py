"""Solve an ODE whose function has jumps and kinks, with derivatives of any order.

A survey on plain numbers finds the smooth stretches. They are then solved again, one after another, on traced values.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from owlad.core.level import known
from owlad.core.spec import Value, Values
from owlad.errors import ConvergenceError, NonFiniteError, OwladError, TracingError
from owlad.modes.batch import Flags
from owlad.solvers.leibniz import Evaluation, drift
from owlad.solvers.ode.retracing import Retracing, grids
from owlad.solvers.ode.sensitivities import Integration, check_start
from owlad.solvers.ode.survey import Survey, TooManyKinks
from owlad.solvers.ops import solution
from owlad.solvers.problem import Problem, join, split
from owlad.solvers.switches.piecewise import Piecewise, operands_of
from owlad.solvers.switches.ways import Ways
from owlad.solvers.user_function import UserFunction
from owlad.tracing.orders import order_of


class AcrossSwitches(Evaluation):
    """Evaluates a `Switched`. Its pieces are run at and beyond their ends, so only the results have to be finite."""

    def solve(self, problem: Problem, args: Values, batched: Flags) -> Values:
        with np.errstate(all="ignore"):
            return _finite(super().solve(problem, args, batched), args)

    def pull(self, problem: Problem, args: Values, batched: Flags, wanted: Sequence[int]) -> Values:
        with np.errstate(all="ignore"):
            return _finite(super().pull(problem, args, batched, wanted), args)


def _finite(results: Values, args: Values) -> Values:
    if not all(np.isfinite(x).all() for x in results) and all(np.isfinite(x).all() for x in args):
        raise NonFiniteError(
            "odeint: a derivative is not finite. A switch may move while the solution is at a singular point of the "
            "function, as 0 is of y**1.5. Move y0 a little off that point."
        )
    return results


@dataclass(eq=False)
class Switched:
    """The function ``(times, moving, y0, *parameters) -> [ys]``, for `AcrossSwitches`.

    `moving` is the times again, with their derivatives.
    """

    user: UserFunction
    ways: Ways
    integration: Integration
    _last: tuple[Any, Survey | None] = field(default=(None, None))

    def __call__(self, times: np.ndarray, moving: Value, y0: Value, *parameters: Value) -> list[Value]:
        order = order_of(y0, *parameters)
        survey = self._survey(times, y0, parameters, order)
        if survey is None:
            (ys,) = solution(self.user, self.integration, self.ways.f, [times], [y0], parameters)
        elif not order:
            (ys,) = split(np.array(survey.rows), [y0])
        else:
            ys = Retracing(self.user, self.integration, survey, y0, parameters).run()
        return [ys + self._drift(survey, moving, ys, parameters) if order_of(moving) else ys]

    def _drift(self, survey: Survey | None, times: Value, ys: Value, parameters: Values) -> Value:
        """What the moves of the times add. One that is on a switch moves along the piece that its row came from."""
        parts = [(len(times), self.ways.f, parameters)]
        if survey is not None:
            parts = [(int(np.count_nonzero(survey.times == survey.times[0])), self.ways.f, parameters)]
            for stretch, grid in zip(survey.stretches, grids(survey.stretches, survey.times), strict=True):
                parts.append((len(grid) - 2, stretch.piece.path.f, operands_of(stretch.piece, parameters)))
        changes, done = [], 0
        for count, f, operands in parts:
            if count:
                changes.append(drift(self.user, f, times[done : done + count], ys[done : done + count], operands))
                done += count
        return np.concatenate(changes)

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
