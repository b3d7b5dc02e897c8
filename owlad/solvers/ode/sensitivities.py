"""The method behind `odeint`: the state and its sensitivities forwards, and their adjoints backwards.

The adjoint reads the state from the forward solver's interpolant. Integrating the state backwards
would be unstable wherever the system is dissipative.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.integrate import OdeSolution

from owlad.core.spec import Values
from owlad.errors import ArgumentError, ConvergenceError
from owlad.modes.batch import Flags
from owlad.solvers.discontinuities import check_switches
from owlad.solvers.ode.scipy_steps import Stepper, System
from owlad.solvers.problem import Method, Problem, blank, join, lead_of, split

RESCALE_BELOW = 1e-4
"""If a derivative is below this fraction of its guessed size, it is solved for again with a smaller `atol`."""

MIN_STEPS = 32
"""The fewest steps that a multistep method must take. It samples f once a step, and could miss a pulse."""

SHORT_STRETCH = 3
"""Between two output times, DOP853 is tried for this many steps, since restarting LSODA is costly."""

_RESCALED_STEPS = 2000
_UNDERFLOW = 1e-150


@dataclass
class _Run:
    """One integration's result, each entry's largest magnitude, and each step's end and interpolant."""

    rows: np.ndarray
    peaks: np.ndarray
    steps: int = 0
    path: list[np.ndarray] = field(default_factory=list)
    pieces: list[Any] = field(default_factory=list)

    def note(self, solver: Any) -> None:
        self.steps += 1
        np.maximum(self.peaks, np.abs(solver.y), out=self.peaks)


@dataclass
class Integration(Method):
    """Integrates an ODE. The first operand is the output times. `atol` has a value for each real entry of y."""

    stepper: Stepper
    atol: np.ndarray

    def solve(self, problem: Problem, args: Values, batched: Flags) -> Values:
        lead, states = lead_of(args, batched), _states(problem, args, batched)
        y, *derivatives = split(self._forwards(problem, args, batched).rows, states)
        return [np.broadcast_to(y, lead + y.shape), *(np.moveaxis(x, 0, len(lead)) for x in derivatives)]

    def pull(self, problem: Problem, args: Values, batched: Flags, wanted: Sequence[int]) -> Values:
        # λ′ = −(∂f/∂y)ᵀλ and μ′ = −(∂f/∂p)ᵀλ, from zero at the end. Each time adds its seed to λ.
        times, count, first = args[0], len(problem.ranks), 1 + problem.states
        lead, states = lead_of(args, batched), _states(problem, args[:count], batched[:count])
        forwards = self._forwards(problem, args[:count], batched[:count], wanted)
        knots = [point[0] for point in forwards.path]
        path = OdeSolution(knots, forwards.pieces) if forwards.pieces else None
        places = [*range(1, first), *(i for i in wanted if i >= first)]
        adjoints = [blank(args[i], batched[i], lead) for i in places]
        flags = [*problem.state_flags(batched), *batched[first:count], *[bool(lead)] * problem.states]
        seeds = [
            np.broadcast_to(u, lead + u.shape[flag:]) for u, flag in zip(args[count:], batched[count:], strict=True)
        ]
        jumps = np.array([join([u.take(i, len(lead)) for u in seeds]) for i in range(len(times))])

        def state(t: float) -> Values:
            assert path is not None
            return split(path(t - times[0]), states)

        def slope(t: float, vector: np.ndarray) -> np.ndarray:
            values = [*state(t), *args[first:count], *split(vector, adjoints[: problem.states])]
            return -join(problem.adjoints(t, values, flags, places))

        n = len(self.atol)
        system = System(
            "the adjoint equation",
            slope,
            lambda t, _: -problem.jacobian(t, state(t)[0], args).T,
            n,
            jumps.shape[1] // n,
        )
        # Steps far longer than the forward ones could miss a pulse that those resolved.
        longest = min(self.stepper.max_step, 2 * np.abs(np.diff(knots)).max(initial=0))

        def backwards(stepper: Stepper, scales: np.ndarray) -> _Run:
            stepper = replace(stepper, max_step=longest)
            return _backwards(stepper, system, times, jumps, self.atol.min() * scales)

        run = self._at_scale(backwards, _rows(adjoints, lead), np.abs(jumps).max(initial=0))
        found = dict(zip(places, split(run.rows, adjoints), strict=True))
        return [found[i] for i in wanted]

    def _forwards(self, problem: Problem, args: Values, batched: Flags, wanted: Sequence[int] = ()) -> _Run:
        """The forward pass, which keeps its interpolant if adjoints are `wanted`."""
        times, first, n = args[0], 1 + problem.states, len(self.atol)
        states, flags = _states(problem, args, batched), [*problem.state_flags(batched), *batched[first:]]
        start = join(states)
        _check(times, start[:n])
        elapsed, vectorised = times - times[0], any(flags)
        distances = np.abs(elapsed)

        def slope(t: float, vector: np.ndarray) -> np.ndarray:
            dy, *derivatives = problem.slopes(t, [*split(vector, states), *args[first:]], flags)
            return join([dy[0] if vectorised else dy, *derivatives])

        def block(t: float, vector: np.ndarray) -> np.ndarray:
            return problem.jacobian(t, split(vector, states[:1])[0], args)

        if problem.order:
            system = System("the sensitivity equation", slope, block, n, len(start) // n)
        else:
            system = System("the solver", slope)

        def forwards(stepper: Stepper, scales: np.ndarray) -> _Run:
            run, done = _Run(np.tile(start, (len(times), 1)), np.abs(start)), np.count_nonzero(distances == 0)
            atol = np.concatenate([self.atol, np.resize(self.atol, len(scales)) * scales])

            def visit(solver: Any) -> None:
                nonlocal done
                run.note(solver)
                reached = distances.searchsorted(abs(solver.t), "right")
                if reached > done:
                    run.rows[done:reached], done = solver.dense_output()(elapsed[done:reached]).T, reached
                if wanted:
                    run.pieces.append(solver.dense_output())
                if wanted or problem.order:
                    run.path.append(np.append(solver.t, solver.y[:n]))

            run.path.append(np.append(0.0, start[:n]))
            if stepper.method in ("LSODA", "BDF"):
                stepper = replace(stepper, max_step=min(stepper.max_step, distances[-1] / MIN_STEPS))
            if distances[-1]:
                stepper.run(system, times[0], times[-1], start, atol, visit)
            run.peaks = run.peaks[n:]
            return run

        directions = [np.abs(x).max(initial=0) for i, x in enumerate(args) if i not in problem.posed]
        guess = min(max(directions, default=0), 1)
        run = self._at_scale(forwards, _rows(states[1:], lead_of(args, batched)), guess)
        if len(run.path) > 1:
            check_switches("odeint", problem, args, wanted, np.array(run.path) + np.append(times[0], np.zeros(n)))
        return run

    def _at_scale(self, solve: Callable[[Stepper, np.ndarray], _Run], rows: list[int], guess: float) -> _Run:
        """Solve with an absolute tolerance scaled to each derivative's size. `rows` gives each one's length.

        The user's `atol` is in the units of the state, and says nothing of a derivative's size.
        """
        scales = np.full(sum(rows), guess if 0 < guess < np.inf else 1.0)
        run = solve(self.stepper, scales)
        if not rows:
            return run
        peaks = np.repeat(np.maximum.reduceat(run.peaks, np.cumsum(rows) - rows), rows)
        if np.any((peaks > _UNDERFLOW) & (peaks < RESCALE_BELOW * scales)):
            # A derivative that is nothing but rounding error cannot be resolved, and need not be.
            with contextlib.suppress(ConvergenceError):
                stepper = replace(self.stepper, max_steps=10 * run.steps + _RESCALED_STEPS)
                return solve(stepper, np.where(peaks > _UNDERFLOW, np.minimum(peaks, scales), scales))
        return run


def _backwards(stepper: Stepper, system: System, times: np.ndarray, jumps: np.ndarray, atol: np.ndarray) -> _Run:
    """Solve from zero at the last time to the first, adding each time's jump to the vector's first entries."""
    run = _Run(np.zeros_like(atol), np.zeros_like(atol))
    stops = [i for i in range(len(times) - 1, 0, -1) if jumps[i].any()] + [0]
    # LSODA restarts at order one after each jump, so try DOP853 first. Each failure doubles the wait to retry it.
    quick = replace(stepper, method="DOP853", max_steps=SHORT_STRETCH, bold=True)
    next_try, wait = 0 if stepper.method == "LSODA" and len(stops) > 4 else len(stops), 1
    for count, (i, j) in enumerate(zip(stops, [*stops[1:], 0], strict=True)):
        run.rows[: jumps.shape[1]] += jumps[i]
        run.peaks = np.maximum(run.peaks, np.abs(run.rows))
        if times[i] == times[j]:
            continue
        if count >= next_try and abs(times[i] - times[j]) <= SHORT_STRETCH * stepper.max_step:
            with contextlib.suppress(ConvergenceError), np.errstate(all="ignore"):
                run.rows = quick.run(system, times[i], times[j], run.rows, atol, run.note)
                continue
            next_try, wait = count + 2 * wait, 2 * wait
        run.rows = stepper.run(system, times[i], times[j], run.rows, atol, run.note)
    return run


def _states(problem: Problem, args: Values, batched: Flags) -> Values:
    lead = lead_of(args, batched)
    return [args[1], *(np.broadcast_to(x, lead + args[1].shape) for x in args[2 : 1 + problem.states])]


def _rows(blocks: Values, lead: tuple[int, ...]) -> list[int]:
    """The number of real entries in each item of each block."""
    items = math.prod(lead)
    return [x.nbytes // (8 * items) for x in blocks if x.size for _ in range(items)]


def _check(times: np.ndarray, y0: np.ndarray) -> None:
    gaps = np.diff(times)
    if not (np.isfinite(times).all() and (np.all(gaps >= 0) or np.all(gaps <= 0))):
        raise ArgumentError("odeint: the times must be finite, and in increasing or decreasing order. Sort them.")
    if not np.isfinite(y0).all():
        raise ArgumentError("odeint: y0 must be finite, but it holds NaN or an infinity.")
