"""The forward pass: the state and its sensitivities at the output times, in one call to LSODA or step by step."""

from dataclasses import replace
from typing import Any

import numpy as np

from owlad.core.spec import Values
from owlad.errors import ConvergenceError
from owlad.modes.batch import Flags
from owlad.solvers.ode import spikes
from owlad.solvers.ode.model import Model
from owlad.solvers.ode.paths import Path
from owlad.solvers.ode.scales import Run
from owlad.solvers.ode.scipy_steps import Stepper
from owlad.solvers.ode.sensitivity_system import clock_of, states_of, systems_of
from owlad.solvers.problem import Problem, join

MIN_STEPS = 32
"""The fewest steps that a multistep method must take. It samples f once a step, and could miss a pulse."""

_MOST_LOGGED = 2000
_SAMPLES = np.arange(1, 8) / 8
_TINY_STEP = 1e-100


def limited(stepper: Stepper, span: float, longest: float) -> Stepper:
    """The stepper for a problem that lasts for `span`, and whose pulses allow steps of `longest`."""
    usual = span / MIN_STEPS if stepper.method in ("LSODA", "BDF") else np.inf
    return replace(stepper, max_step=min(stepper.max_step, usual, longest))


class ForwardPass:
    """Solves a problem from its start, at any tolerance. It `keeps_path` if the adjoint equation is to follow.

    If the function may not be smooth, `points` has the time since the start and the state after each step.
    """

    def __init__(
        self, model: Model, problem: Problem, args: Values, batched: Flags, atol: np.ndarray, keeps_path: bool
    ) -> None:
        self.model, self.problem, self.args, self.atol, self.keeps_path = model, problem, args, atol, keeps_path
        self.start, self.times, self.n = join(states_of(problem, args, batched)), args[0] - args[0][0], len(atol)
        self.quick, self.careful = systems_of(model, problem, args, batched, self.start)
        self.points: list[np.ndarray] = []
        self._longest = model.longest_step(args[0], args[1], problem.parameters(args))

    def __call__(self, stepper: Stepper, scales: np.ndarray) -> Run:
        """The solution, with the tolerance of each entry of a derivative multiplied by one of the `scales`."""
        atol, span = np.concatenate([self.atol, (self.atol * scales.reshape(-1, self.n)).ravel()]), abs(self.times[-1])
        stepper = limited(stepper, span, self._longest) if span else stepper
        if span and self.model.is_smooth and not self.keeps_path and (run := self._in_one_call(stepper, atol)):
            return run
        try:
            return self._step_by_step(stepper, atol)
        except ConvergenceError:
            if not self.problem.order or np.isfinite(self.quick.slope(0.0, self.start)).all():
                raise
        # A slope such as 1 / √t has an integral, but no solver shortens its first step enough to find it.
        return self._step_by_step(replace(stepper, first_step=_TINY_STEP * span), atol)

    def _in_one_call(self, stepper: Stepper, atol: np.ndarray) -> Run | None:
        """No step is seen, so a few more times show how large each entry gets, and a log shows any spike."""
        times, start, n, log = self.times, self.start, self.n, spikes.Log()
        may_spike = self.problem.order == 1 and n > 1 and len(start) <= _MOST_LOGGED
        system = spikes.logging(self.quick, log) if may_spike else self.quick
        sampled = np.concatenate([times, times[-1] * _SAMPLES])
        order = np.argsort(np.abs(sampled), kind="stable")
        if (result := stepper.in_one_call(system, sampled[order], start, atol)) is None:
            return None
        rows, steps = result
        run = Run(rows[order < len(times)], np.abs(rows).max(axis=0), steps)
        if found := spikes.spikes_in(log, n):
            parameters = self.problem.parameters(self.args)
            motion = spikes.motion_of(self.model, self.args[1], parameters, clock_of(self.args[0]))
            better = spikes.without_spikes(stepper, self.quick, motion, found, times, start, atol, n)
            run.rows = run.rows if better is None else better
        return run

    def _step_by_step(self, stepper: Stepper, atol: np.ndarray) -> Run:
        times, start, distances = self.times, self.start, np.abs(self.times)
        run, done = Run(np.tile(start, (len(times), 1)), np.abs(start)), np.count_nonzero(distances == 0)
        run.path = Path(stepper, self.careful, start, atol) if self.keeps_path else None
        keeps_points = (self.keeps_path or self.problem.order) and not self.model.is_smooth
        self.points = [np.append(0.0, start[: self.n])]

        def visit(solver: Any) -> None:
            nonlocal done
            run.note(solver)
            if (reached := distances.searchsorted(abs(solver.t), "right")) > done:
                run.rows[done:reached], done = solver.dense_output()(times[done:reached]).T, reached
            if run.path:
                run.path.note(solver)
            if keeps_points:
                self.points.append(np.append(solver.t, solver.y[: self.n]))

        if times[-1]:
            stepper.run(self.careful, 0.0, times[-1], start, atol, visit)
        return run
