"""The method behind `odeint`: the state and its sensitivities forwards, and their adjoints backwards."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from owlad.compiler.graph.nodes import GuardError
from owlad.core.spec import Values
from owlad.errors import ArgumentError
from owlad.modes.batch import Flags
from owlad.solvers.discontinuities import check_switches
from owlad.solvers.ode.adjoints import solve_adjoints
from owlad.solvers.ode.forwards import ForwardPass
from owlad.solvers.ode.model import Model, graph_for
from owlad.solvers.ode.scales import Run, at_scale, guessed_sizes
from owlad.solvers.ode.scipy_steps import Stepper
from owlad.solvers.ode.sensitivity_system import states_of
from owlad.solvers.problem import Method, Problem, lead_of, split
from owlad.solvers.recorded import under_jit

FEW_DERIVATIVES = 8
"""The number of first derivatives that cost about as much as the adjoint equation of a large system."""

FREE_ENTRIES = 1000
"""The number of entries whose arithmetic costs less than the Python that a step of the adjoint equation runs."""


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

    def seeds_instead(self, args: Values, directions: int) -> tuple[int, ...] | None:
        shape = args[0].shape + args[1].shape
        has_few_results = FEW_DERIVATIVES * math.prod(shape) <= directions
        return shape if has_few_results and not self.prefers_forwards(directions // 4, 1) else None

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
        check_start(args[0], args[1])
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
        times, n = args[0], len(self.atol)
        forwards = ForwardPass(model, problem, args, batched, self.atol, keeps_path=bool(wanted))
        if problem.order:
            sizes = guessed_sizes(problem, args, batched)
            run = at_scale(self.stepper, forwards, [n] * len(sizes), sizes)
        else:
            run = forwards(self.stepper, np.zeros(0))
        model.confirm(problem.origin, [times[-1], *split(run.rows[-1], args[1:2]), *problem.parameters(args)])
        if len(points := forwards.points) > 1:
            check_switches("odeint", problem, args, wanted, np.array(points) + np.append(times[0], np.zeros(n)))
        return run


def check_start(times: np.ndarray, y0: np.ndarray) -> None:
    """Raise unless a solve can start from these times and this state."""
    gaps = np.diff(times)
    if not (np.isfinite(times).all() and (np.all(gaps >= 0) or np.all(gaps <= 0))):
        raise ArgumentError("odeint: the times must be finite, and in increasing or decreasing order. Sort them.")
    if not np.isfinite(y0).all():
        raise ArgumentError("odeint: y0 must be finite, but it holds NaN or an infinity.")
