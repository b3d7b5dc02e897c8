"""Give each derivative an absolute tolerance of its own. The user's `atol` is in the units of the state."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from owlad.core.spec import Values
from owlad.errors import ConvergenceError
from owlad.modes.batch import Flags
from owlad.solvers.ode.scipy_steps import Stepper
from owlad.solvers.problem import Problem, lead_of

RESCALE_BELOW = 1e-4
"""If a derivative is below this fraction of its guessed size, it is solved for again with a smaller `atol`."""

_RESCALED_STEPS = 2000
_UNDERFLOW = 1e-150


@dataclass
class Run:
    """One integration's result, and each entry's largest magnitude."""

    rows: np.ndarray
    peaks: np.ndarray
    steps: int = 0
    path: Any = None

    def note(self, solver: Any) -> None:
        self.steps += 1
        np.maximum(self.peaks, np.abs(solver.y), out=self.peaks)


def guessed_sizes(problem: Problem, args: Values, batched: Flags) -> np.ndarray:
    """A size for each item of each of the state's Taylor terms, as a share of the state's own.

    A change of p by the share r of itself is taken to change y by as much, so that term k has the size rᵏ.
    """
    degrees: list[tuple[int, ...]] = [()] * (len(problem.posed) - problem.settings)
    for _, counts in problem.expansions:
        degrees = [(*degree, k) for degree, count in zip(degrees, counts, strict=True) for k in range(count)]
    items = math.prod(lead_of(args, batched))
    shares = np.zeros((len(problem.expansions), items))
    for i, degree in enumerate(degrees, problem.settings):
        if not (total := sum(degree)):
            primal = args[i]
        elif total in degree:
            changes = (np.abs(args[i]) / np.maximum(np.abs(primal), 1)).reshape(items if batched[i] else 1, -1)
            row = shares[degree.index(total)]
            np.fmax(row, changes.max(axis=1, initial=0) ** (1 / total), out=row)
    shares[(shares == 0) | (shares > 1)] = 1
    powers = np.array(degrees[1 : problem.states])
    return np.maximum(np.prod(shares ** powers[:, :, None], axis=1).ravel(), _UNDERFLOW)


def at_scale(stepper: Stepper, solve: Callable[[Stepper, np.ndarray], Run], rows: list[int], sizes: np.ndarray) -> Run:
    """``solve(stepper, scales)``, with a scale for each entry of derivatives whose `sizes` have been guessed.

    `rows` gives each one's length. They are the last entries of the run.
    """
    scales = np.repeat(sizes, rows)
    try:
        run = solve(stepper, scales)
    except ConvergenceError:
        if sizes.min() > RESCALE_BELOW * sizes.max() and sizes.max() > RESCALE_BELOW:
            raise
        # A large operand, such as a date, need not have a small derivative. Rounding then exceeds the tolerance.
        run = solve(stepper, scales := np.ones_like(scales))
    peaks = np.repeat(np.maximum.reduceat(run.peaks[-len(scales) :], np.cumsum(rows) - rows), rows)
    if np.any((peaks > _UNDERFLOW) & (peaks < RESCALE_BELOW * scales)):
        # A derivative that is nothing but rounding error cannot be resolved, and need not be.
        with contextlib.suppress(ConvergenceError):
            stepper = replace(stepper, max_steps=10 * run.steps + _RESCALED_STEPS)
            return solve(stepper, np.where(peaks > _UNDERFLOW, np.minimum(peaks, scales), scales))
    return run


def row_lengths(blocks: Values, lead: tuple[int, ...]) -> list[int]:
    """The number of real entries in each item of each block."""
    items = math.prod(lead)
    return [x.nbytes // (8 * items) for x in blocks if x.size for _ in range(items)]
