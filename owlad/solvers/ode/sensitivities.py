"""The method behind `odeint`: the state and its sensitivities forwards, and their adjoints backwards."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from owlad.compiler.graph.nodes import GuardError
from owlad.core.spec import Values
from owlad.errors import ArgumentError
from owlad.modes.batch import Flags
from owlad.solvers.discontinuities import check_switches
from owlad.solvers.ode.adjoints import solve_adjoints
from owlad.solvers.ode.model import Model, graph_for
from owlad.solvers.ode.paths import Path
from owlad.solvers.ode.scales import Run, at_scale, guessed_sizes, row_lengths
from owlad.solvers.ode.scipy_steps import Stepper, System
from owlad.solvers.ode.sensitivity_system import clock_of, states_of, systems_of
from owlad.solvers.ode.spikes import Log, logging, motion_of, spikes_in, without_spikes
from owlad.solvers.problem import Method, Problem, join, lead_of, split
from owlad.solvers.recorded import under_jit

MIN_STEPS = 32
"""The fewest steps that a multistep method must take. It samples f once a step, and could miss a pulse."""

FEW_DERIVATIVES = 8
"""The number of first derivatives that cost about as much as the adjoint equation of a large system."""

FREE_ENTRIES = 1000
"""The number of entries whose arithmetic costs less than the Python that a step of the adjoint equation runs."""

_MOST_LOGGED = 2000
_SAMPLES = np.arange(1, 8) / 8


@dataclass
class Integration(Method):
    """Integrates an ODE. The first operand is the output times. `atol` has a value for each real entry of y.

    The systems that it derives from the function are `compiled` to C, or else written as Python.
    """

    stepper: Stepper
    atol: np.ndarray
    compiled: bool = field(default_factory=under_jit)

    verifies = True

    def prefers_forwards(self, derivatives: int, order: int) -> bool:
        entries = derivatives * max(len(self.atol), FEW_DERIVATIVES)
        return derivatives <= FEW_DERIVATIVES * order**2 or entries <= FREE_ENTRIES * order**2

    def solve(self, problem: Problem, args: Values, batched: Flags) -> Values:
        lead, states = lead_of(args, batched), states_of(problem, args, batched)
        run = self._with_model(problem, args, lambda model: self._forwards(model, problem, args, batched))
        y, *derivatives = split(run.rows, states)
        if not lead:
            return [y, *derivatives]
        return [np.broadcast_to(y, lead + y.shape), *(x.swapaxes(0, 1) for x in derivatives)]

    def pull(self, problem: Problem, args: Values, batched: Flags, wanted: Sequence[int]) -> Values:
        count = len(problem.ranks)

        def there_and_back(model: Model) -> Values:
            path = self._forwards(model, problem, args[:count], batched[:count], wanted).path
            return solve_adjoints(model, problem, args, batched, wanted, path, self.atol.min())

        return self._with_model(problem, args, there_and_back)

    def _with_model(self, problem: Problem, args: Values, solve: Callable[[Model], Any]) -> Any:
        """``solve(model)``, with the function's graph. If the solution leaves its path, Python starts again."""
        _check(args[0], args[1])
        with np.errstate(all="ignore"):  # Whatever is not finite becomes an error.
            if graph := graph_for(problem, [args[0][0], args[1], *problem.parameters(args)], self.compiled):
                with contextlib.suppress(GuardError):
                    return solve(graph)
            problem.verify()
            return solve(Model(problem.origin))

    def _forwards(
        self, model: Model, problem: Problem, args: Values, batched: Flags, wanted: Sequence[int] = ()
    ) -> Run:
        """The forward pass, which keeps its path if adjoints are `wanted`."""
        times, n, states = args[0], len(self.atol), states_of(problem, args, batched)
        start, elapsed = join(states), times - times[0]
        quick, careful = systems_of(model, problem, args, batched, start)
        points: list[np.ndarray] = []

        def forwards(stepper: Stepper, scales: np.ndarray) -> Run:
            atol = np.concatenate([self.atol, (self.atol * scales.reshape(-1, n)).ravel()])
            path = Path(stepper, careful, start, atol) if wanted else None
            if stepper.method in ("LSODA", "BDF"):
                stepper = replace(stepper, max_step=min(stepper.max_step, abs(elapsed[-1]) / MIN_STEPS))
            log: Log = []
            system = logging(quick, log) if problem.order == 1 < n and len(start) <= _MOST_LOGGED else quick
            if model.is_smooth and not wanted and (run := _in_one_call(stepper, system, elapsed, start, atol)):
                if spikes := spikes_in(log, n):
                    motion = motion_of(model, args[1], problem.parameters(args), clock_of(times))
                    better = without_spikes(stepper, quick, motion, spikes, elapsed, start, atol, n)
                    run.rows = run.rows if better is None else better
                return run
            points[:] = [np.append(0.0, start[:n])]

            def visit(solver: Any) -> None:
                if path:
                    path.note(solver)
                if (wanted or problem.order) and not model.is_smooth:
                    points.append(np.append(solver.t, solver.y[:n]))

            return replace(_step_by_step(stepper, careful, elapsed, start, atol, visit), path=path)

        if problem.order:
            rows = row_lengths(states[1:], lead_of(args, batched))
            run = at_scale(self.stepper, forwards, rows, guessed_sizes(problem, args, batched))
        else:
            run = forwards(self.stepper, np.zeros(0))
        model.confirm(problem.origin, [times[-1], *split(run.rows[-1], states[:1]), *problem.parameters(args)])
        if len(points) > 1:
            check_switches("odeint", problem, args, wanted, np.array(points) + np.append(times[0], np.zeros(n)))
        return run


def _in_one_call(stepper: Stepper, system: System, times: np.ndarray, y: np.ndarray, atol: np.ndarray) -> Run | None:
    """The solution at the `times`. No step is seen, so a few more times show how large each entry gets."""
    sampled = np.concatenate([times, times[-1] * _SAMPLES])
    order = np.argsort(np.abs(sampled), kind="stable")
    if not times[-1] or (result := stepper.in_one_call(system, sampled[order], y, atol)) is None:
        return None
    rows, steps = result
    return Run(rows[order < len(times)], np.abs(rows).max(axis=0), steps)


def _step_by_step(stepper: Stepper, system: System, times: np.ndarray, y: np.ndarray, atol: Any, visit: Any) -> Run:
    """The solution at the `times`. After each step, `visit` is given SciPy's solver."""
    run, distances = Run(np.tile(y, (len(times), 1)), np.abs(y)), np.abs(times)
    done = np.count_nonzero(distances == 0)

    def note(solver: Any) -> None:
        nonlocal done
        run.note(solver)
        visit(solver)
        if (reached := distances.searchsorted(abs(solver.t), "right")) > done:
            run.rows[done:reached], done = solver.dense_output()(times[done:reached]).T, reached

    if times[-1]:
        stepper.run(system, 0.0, times[-1], y, atol, note)
    return run


def _check(times: np.ndarray, y0: np.ndarray) -> None:
    gaps = np.diff(times)
    if not (np.isfinite(times).all() and (np.all(gaps >= 0) or np.all(gaps <= 0))):
        raise ArgumentError("odeint: the times must be finite, and in increasing or decreasing order. Sort them.")
    if not np.isfinite(y0).all():
        raise ArgumentError("odeint: y0 must be finite, but it holds NaN or an infinity.")
