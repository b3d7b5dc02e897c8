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

from owlad.builders.batch import Flags
from owlad.errors import ArgumentError, ConvergenceError
from owlad.solvers.problems import Problem, blank, join, lead_of, split
from owlad.solvers.stepping import Stepper, System
from owlad.transforms.modes import Values

RESCALE_BELOW = 1e-4
"""A derivative that turns out this much smaller than was guessed is solved for again, at its own scale."""

_RESCALED_STEPS = 2000


@dataclass
class _Run:
    """What one pass leaves: the vector at each time, each entry's largest magnitude, and its interpolant."""

    rows: np.ndarray
    peaks: np.ndarray
    steps: int = 0
    knots: list[float] = field(default_factory=lambda: [0.0])
    pieces: list[Any] = field(default_factory=list)

    def note(self, y: np.ndarray) -> None:
        self.steps += 1
        np.maximum(self.peaks, np.abs(y), out=self.peaks)


@dataclass
class Integration:
    """The method whose one setting is the times. `atol` has an entry for each real entry of the state."""

    stepper: Stepper
    atol: np.ndarray

    def solve(self, problem: Problem, args: Values, batched: Flags) -> Values:
        lead, states = lead_of(args, batched), _states(problem, args, batched)
        y, *derivatives = split(self._forwards(problem, args, batched, dense=False).rows, states)
        return [np.broadcast_to(y, lead + y.shape), *(np.moveaxis(x, 0, len(lead)) for x in derivatives)]

    def pull(self, problem: Problem, args: Values, batched: Flags, wanted: Sequence[int]) -> Values:
        # λ′ = −(∂f/∂y)ᵀλ and μ′ = −(∂f/∂p)ᵀλ, from zero at the end. Each time adds its seed to λ.
        times, count, first = args[0], len(problem.ranks), 1 + problem.states
        lead, states = lead_of(args, batched), _states(problem, args[:count], batched[:count])
        forwards = self._forwards(problem, args[:count], batched[:count], dense=True)
        path = OdeSolution(forwards.knots, forwards.pieces) if forwards.pieces else None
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
        # Steps far longer than the forward ones could stride over a pulse that those resolved.
        longest = min(self.stepper.max_step, 2 * np.abs(np.diff(forwards.knots)).max(initial=0))

        def backwards(stepper: Stepper, scales: np.ndarray) -> _Run:
            vector = join(adjoints)
            run, stepper = _Run(vector, np.zeros_like(vector)), replace(stepper, max_step=longest)
            stops = [i for i in range(len(times) - 1, 0, -1) if jumps[i].any()] + [0]
            for i, j in zip(stops, [*stops[1:], 0], strict=True):
                vector[: jumps.shape[1]] += jumps[i]
                run.note(vector)
                if times[i] != times[j]:
                    for solver in stepper.steps(system, times[i], times[j], vector, self.atol.min() * scales):
                        run.note(solver.y)
                    vector = solver.y.copy()
            run.rows = vector
            return run

        run = self._at_scale(backwards, _rows(adjoints, lead), np.abs(jumps).max(initial=0))
        found = dict(zip(places, split(run.rows, adjoints), strict=True))
        return [found[i] for i in wanted]

    def _forwards(self, problem: Problem, args: Values, batched: Flags, dense: bool) -> _Run:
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
            for solver in stepper.steps(system, times[0], times[-1], start.copy(), atol) if distances[-1] else ():
                run.note(solver.y)
                reached = distances.searchsorted(abs(solver.t), "right")
                piece = solver.dense_output() if dense or reached > done else None
                if piece is not None and reached > done:
                    run.rows[done:reached], done = piece(elapsed[done:reached]).T, reached
                if dense:
                    run.knots.append(solver.t)
                    run.pieces.append(piece)
            run.peaks = run.peaks[n:]
            return run

        directions = [np.abs(x).max(initial=0) for i, x in enumerate(args) if i not in problem.posed]
        return self._at_scale(forwards, _rows(states[1:], lead_of(args, batched)), max(directions, default=0))

    def _at_scale(self, solve: Callable[[Stepper, np.ndarray], _Run], rows: list[int], guess: float) -> _Run:
        """Solve with an absolute tolerance that suits each derivative, the lengths of which are `rows`.

        The user's `atol` is in the units of the state, and says nothing of a derivative's size.
        """
        scales = np.full(sum(rows), guess if 0 < guess < np.inf else 1.0)
        run = solve(self.stepper, scales)
        if not rows:
            return run
        peaks = np.repeat(np.maximum.reduceat(run.peaks, np.cumsum(rows) - rows), rows)
        if np.any(small := (peaks > 1e-200) & (peaks < RESCALE_BELOW * scales)):
            # A derivative that is nothing but rounding error cannot be resolved, and need not be.
            with contextlib.suppress(ConvergenceError):
                stepper = replace(self.stepper, max_steps=10 * run.steps + _RESCALED_STEPS)
                return solve(stepper, np.where(small, peaks, scales))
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
