"""The adjoint equation: λ′ = −(∂f/∂y)ᵀλ and μ′ = −(∂f/∂p)ᵀλ, from zero at the end. Each time adds its seed to λ."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.errors import ConvergenceError
from owlad.modes.batch import Flags
from owlad.solvers.ode.jacobians import Jacobian
from owlad.solvers.ode.model import Model, as_blocks, as_vector
from owlad.solvers.ode.paths import Path
from owlad.solvers.ode.scales import Run, at_scale, row_lengths
from owlad.solvers.ode.scipy_steps import Stepper, System
from owlad.solvers.ode.sensitivity_system import clock_of, states_of
from owlad.solvers.ode.spikes import Corrections, checks_in, motion_of
from owlad.solvers.problem import Problem, blank, join, lead_of, split

SHORT_STRETCH = 3
"""Between two output times, DOP853 is tried for this many steps, since restarting LSODA is costly."""


def solve_adjoints(
    model: Model, problem: Problem, args: Values, batched: Flags, wanted: Sequence[int], path: Path, atol: float
) -> Values:
    """The adjoints of the `wanted` operands, along the forward solution `path`. `args` ends with the seeds."""
    times, count, first, lead = args[0], len(problem.ranks), 1 + problem.states, lead_of(args, batched)
    places = [*range(1, first), *(i for i in wanted if i >= first)]
    adjoints = [blank(args[i], batched[i], lead) for i in places]
    seeds = [np.broadcast_to(u, lead + u.shape[flag:]) for u, flag in zip(args[count:], batched[count:], strict=True)]
    jumps = np.array([join([u.take(i, len(lead)) for u in seeds]) for i in range(len(times))])
    system = _system(model, problem, args, batched, places, adjoints[: problem.states], path)
    # Steps far longer than the forward ones could miss a pulse that those resolved.
    longest = min(path.stepper.max_step, 2 * np.abs(np.diff(path.knots)).max(initial=0))

    cross: Function = Stepper.run
    if model.is_smooth and not problem.order and (checks := checks_in(path)):
        motion = motion_of(model, args[1], problem.parameters(args), clock_of(times))
        cross = Corrections(path, motion, checks, math.prod(lead)).run

    def backwards(stepper: Stepper, scales: np.ndarray) -> Run:
        return _backwards(stepper, cross, system, times - times[0], jumps, atol * scales)

    rows, size = row_lengths(adjoints, lead), np.abs(jumps).max(initial=0)
    sizes = np.full(len(rows), size if 0 < size < np.inf else 1.0)
    run = at_scale(replace(path.stepper, max_step=longest), backwards, rows, sizes)
    found = dict(zip(places, split(run.rows, adjoints), strict=True))
    return [found[i] for i in wanted]


def _system(
    model: Model, problem: Problem, args: Values, batched: Flags, places: list[int], seeds: Values, path: Path
) -> System:
    """The equation for the adjoints of the operands at `places`. Those of the states, which lead, are like `seeds`."""
    count, first, clock = len(problem.ranks), 1 + problem.states, clock_of(args[0])
    states, size, n = states_of(problem, args[:count], batched[:count]), len(join(seeds)), args[1].nbytes // 8
    flags = [*problem.state_flags(batched), *batched[first:count], *[any(batched)] * problem.states]

    def derive(f: Function) -> Function:
        def slope(t: Value, y: Value, adjoint: Value, *parameters: Value) -> list[Value]:
            values = [*as_blocks(y, states), *parameters, *as_blocks(adjoint, seeds)]
            return [-as_vector(problem.with_origin(f).adjoints(t, values, flags, places))]

        return slope

    key, parameters = ("adjoint", problem.expansions, *flags, *places), args[first:count]
    quick = model.derived(key, derive, [args[0][0], path(0), np.ones(size)], parameters)
    eager = model.eager(derive, parameters)

    def slope(t: float, vector: np.ndarray) -> np.ndarray:
        operands = clock(t), path(t), vector[:size]
        if np.isfinite(result := quick(*operands)[0]).all():
            return result
        result = eager(*operands)[0]
        return np.where(np.isfinite(result), result, 0) if t == 0 else result  # As in singular.py.

    jacobian = Jacobian(model, args[1], problem.parameters(args), lambda t, _: (clock(t), path(t)[:n]), size // n, True)
    return System("the adjoint equation", slope, jacobian, args[0][0])


def _backwards(stepper: Stepper, cross: Function, system: System, times: Value, jumps: Value, atol: Value) -> Run:
    """Solve from zero at the last time to the first, adding each time's jump to the vector's first entries.

    `cross` goes from one time to the next, as `Stepper.run` does.
    """
    run = Run(np.zeros_like(atol), np.zeros_like(atol))
    stops = [i for i in range(len(times) - 1, 0, -1) if jumps[i].any()] + [0]
    # LSODA restarts at order one after each jump, so try DOP853 first. Each failure doubles the wait to retry it.
    quick = replace(stepper, method="DOP853", max_steps=SHORT_STRETCH, first_step=np.inf)
    next_try, wait = 0 if stepper.method == "LSODA" and len(stops) > 4 else len(stops), 1
    for count, (i, j) in enumerate(zip(stops, [*stops[1:], 0], strict=True)):
        run.rows[: jumps.shape[1]] += jumps[i]
        run.peaks = np.maximum(run.peaks, np.abs(run.rows))
        if times[i] == times[j]:
            continue
        if count >= next_try and abs(times[i] - times[j]) <= SHORT_STRETCH * stepper.max_step:
            with contextlib.suppress(ConvergenceError):
                run.rows = quick.run(system, times[i], times[j], run.rows, atol, run.note)
                continue
            next_try, wait = count + 2 * wait, 2 * wait
        run.rows = cross(stepper, system, times[i], times[j], run.rows, atol, run.note)
    return run
