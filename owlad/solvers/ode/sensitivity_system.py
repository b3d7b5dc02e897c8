"""The system that is solved forwards: the state, followed by its Taylor terms in each direction, as one real vector."""

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.modes.batch import Flags
from owlad.solvers.ode.jacobians import SMALL, WHOLE, Jacobian, WholeJacobian
from owlad.solvers.ode.model import Graph, Model, as_blocks, as_vector
from owlad.solvers.ode.scipy_steps import System
from owlad.solvers.ode.singular import mended
from owlad.solvers.problem import Problem, lead_of


def states_of(problem: Problem, args: Values, batched: Flags) -> Values:
    """The state at the start, and its terms, each with an item for every direction."""
    lead = lead_of(args, batched)
    return [args[1], *(np.broadcast_to(x, lead + args[1].shape) for x in args[2 : 1 + problem.states])]


def clock_of(times: np.ndarray) -> Function:
    """The function from the time since the start to the time itself, which rounding never takes past the end."""
    start, end = float(times[0]), float(times[-1])
    return (lambda t: min(start + t, end)) if start < end else (lambda t: max(start + t, end))


def systems_of(
    model: Model, problem: Problem, args: Values, batched: Flags, start: np.ndarray
) -> tuple[System, System]:
    """The system at its quickest, and the same with its singular points mended. Their time counts from the start."""
    times, first, n = args[0], 1 + problem.states, args[1].nbytes // 8
    states, flags = states_of(problem, args, batched), [*problem.state_flags(batched), *batched[first:]]
    clock = clock_of(times)

    def derive(f: Function) -> Function:
        expanded = problem.with_origin(f)

        def slope(t: Value, vector: Value, *parameters: Value) -> list[Value]:
            dy, *derivatives = expanded.slopes(t, [*as_blocks(vector, states), *parameters], flags)
            return [as_vector([dy[0] if any(flags) else dy, *derivatives])]

        return slope

    def timed(g: Function) -> Function:
        return (lambda t, vector: g(clock(t), vector)[0]) if times[0] else (lambda t, vector: g(t, vector)[0])

    key, repeats = (problem.expansions, *flags), len(start) // n
    slope = timed(model.derived(key, derive, [times[0], start], args[first:]))
    jacobian: Jacobian | None = None
    if problem.order and len(start) <= WHOLE and isinstance(model, Graph):
        terms = problem.states - 1
        jacobian = WholeJacobian(model, key, derive, args[first:], clock, n, terms, (repeats - 1) // terms)
    elif problem.order or n > SMALL:
        jacobian = Jacobian(model, args[1], problem.parameters(args), lambda t, y: (clock(t), y[:n]), repeats)
    what = "the sensitivity equation" if problem.order else "the solver"
    careful = mended(slope, timed(model.eager(derive, args[first:])), n, problem.order) if problem.order else slope
    return System(what, slope, jacobian, times[0]), System(what, careful, jacobian, times[0])
