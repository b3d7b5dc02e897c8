"""Polish SciPy's answer by Newton's method on the optimality conditions, and judge whether it has a derivative."""

import contextlib
from typing import NamedTuple

import numpy as np

from owlad.solvers.optima.model import EPS, Model, Programme, stationarity
from owlad.solvers.optima.steps import NewtonStep, Step, are_dependent, convex_step, curves_up, newton_step
from owlad.solvers.optima.verdicts import Verdict

_ITERATIONS = 50
_ITERATIONS_AFTER_FAILURE = 5
_SHIFT = 1e-6


class Polished(NamedTuple):
    """A point, with the multiplier and the side of each row."""

    x: np.ndarray
    v: np.ndarray
    sides: np.ndarray
    verdict: Verdict


def polish(programme: Programme, x: np.ndarray, success: bool) -> Polished:
    """The strict local minimum near `x`; or else `x` itself, with the reason.

    If the solver did not report `success`, then `x` must already be that minimum, to the precision of the objective.
    """
    step, verdict = _iterate(programme, programme.inside(x), _ITERATIONS if success else _ITERATIONS_AFTER_FAILURE)
    if isinstance(step, NewtonStep) and verdict is Verdict.REGULAR:
        # Limits that coincide may part when the data change, and the row then follows the one that pushes.
        sides = np.where(programme.is_equality, np.where(step.v < 0, -1, 1), step.sides)
        solution = programme.inside(step.model.x + step.dx, sides)
        if success or _is_near(step.model, solution - x):
            return Polished(solution, step.v, sides, _judge_rows(step))
    v = np.zeros(len(programme.lower)) if step is None else step.v
    return Polished(x, v, np.sign(v).astype(int), verdict if success else Verdict.FAILED)


def _is_near(model: Model, dx: np.ndarray) -> bool:
    return bool(np.all((np.abs(dx) <= 1e-5 * model.size) | (model.metric * dx**2 <= 1e-12 * abs(model.f))))


def _iterate(programme: Programme, x: np.ndarray, iterations: int) -> tuple[Step | None, Verdict]:
    """Sequential quadratic programming with the exact Hessian. It gives the last step, and why that was the last."""
    model = Model.at(programme, x, np.zeros(len(programme.lower)))
    if not model.is_finite:
        return None, Verdict.NOT_FINITE
    if (step := convex_step(model, 1.0)) is None:
        return None, _diagnose(model, Verdict.FAILED)
    for iteration in range(iterations):
        if iteration or step.v.any():
            model = Model.at(programme, x, step.v)
        if not model.is_finite:
            return step, Verdict.NOT_FINITE
        earlier = step
        if (step := _next_step(model, earlier.sides)) is None:
            return earlier, _diagnose(model, Verdict.FAILED)
        is_settled = np.all(np.abs(step.v - model.v) @ np.abs(model.jacobian) <= _settled_force(step))
        if isinstance(step, NewtonStep):
            contracts = _contracts(step)
            if is_settled and _is_negligible(step, contracts) and _is_linear(step):
                return step, Verdict.REGULAR
            if contracts and np.array_equal(step.sides, earlier.sides):
                x = programme.inside(x + step.dx, step.sides)
                continue
        elif is_settled and np.all(np.abs(step.dx) <= 1e-9 * model.size):
            return step, _diagnose(model, Verdict.FLAT if curves_up(model, step.sides, _SHIFT) else Verdict.SADDLE)
        x = _line_search(step)
        if is_settled and np.array_equal(x, model.x):
            break
    return step, _diagnose(model, Verdict.KINK if programme.may_have_kinks(x) else Verdict.FLAT)


def _next_step(model: Model, sides: np.ndarray) -> Step | None:
    if newton := newton_step(model, sides):
        return newton
    convex = convex_step(model, _SHIFT)
    return convex and (newton_step(model, convex.sides) or convex)


def _settled_force(step: Step) -> np.ndarray:
    """The change in the constraints' forces that leaves the Hessian as it is."""
    return 1e-6 * step.model.forces(step.v) + 1e-9 * np.abs(step.model.hessian) @ step.model.size


def _correction(step: NewtonStep, dx: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Newton's step from x + dx and `v`, by the matrix at x. It is NaN outside the functions' domain."""
    programme = step.model.programme
    with contextlib.suppress(ValueError, ArithmeticError):
        slope, _, c = stationarity(programme.evaluate, step.model.x + dx, v)[:3]
        gaps = (c - programme.limits(step.sides))[step.sides != 0]
        return -step.inverse[: len(dx)] @ np.concatenate([slope, gaps])
    return np.full_like(dx, np.nan)


def _contracts(step: NewtonStep) -> bool:
    """Whether the next step would be at most half as long. This sees progress that is below the objective's noise."""
    model = step.model
    following = _correction(step, model.programme.inside(model.x + step.dx) - model.x, step.v)
    return model.length(np.maximum(np.abs(following) - step.tolerance, 0)) <= model.length(step.dx) / 2


def _is_negligible(step: NewtonStep, contracts: bool) -> bool:
    """Whether a step is lost in rounding; or in the noise of a function that calls a solver, which looks like kinks."""
    model, moves = step.model, np.abs(step.dx)
    if np.all(moves <= step.tolerance):
        return True
    is_small = np.all(moves <= step.tolerance + 1e-4 * model.size)
    return bool(is_small and not contracts and not model.programme.may_have_kinks(model.x))


def _is_linear(step: NewtonStep) -> bool:
    """Whether the KKT matrix predicts the conditions in both directions, over some distance well above the step.

    It does not at a kink. Nor does it near a minimum like that of x⁴, where it is tiny but may be well conditioned.
    """
    model, n = step.model, len(step.dx)
    reach = 100 * (np.abs(step.dx) + step.rounding)
    weights = np.random.default_rng(0).uniform(0.5, 1, n) * (-1) ** np.arange(n)
    if model.programme.bounded:
        weights[step.sides[-n:] != 0] = 0
    here = _correction(step, np.zeros(n), model.v)

    def predicts(growth: float) -> bool:
        dx = model.programme.inside(model.x + growth * reach * weights) - model.x
        return bool(np.all(np.abs(_correction(step, dx, model.v) - here + dx) <= 0.1 * abs(growth) * reach))

    return any(predicts(growth) and predicts(-growth) for growth in (1, 1e2, 1e4, 1e6))


def _line_search(step: Step) -> np.ndarray:
    """The first of ever shorter steps that lowers the objective plus a penalty for each violated row."""
    model, programme, penalties = step.model, step.model.programme, 2 * np.abs(step.v)
    noise = 4 * EPS * (abs(model.f) + penalties @ np.abs(model.c))
    to_beat = model.f + penalties @ programme.violation(model.c) + noise
    for halvings in range(40):
        x = programme.inside(model.x + step.dx / 2**halvings, None if halvings else step.sides)
        with contextlib.suppress(ValueError, ArithmeticError):  # The step left the functions' domain.
            f, c = programme.evaluate(x)[:2]
            if -np.inf < f + penalties @ programme.violation(c) <= to_beat:
                return x
    return model.x


def _diagnose(model: Model, otherwise: Verdict) -> Verdict:
    """Why there is no regular minimum. Redundant rows would explain any other symptom."""
    programme = model.programme
    distance = np.minimum(np.abs(model.c - programme.lower), np.abs(programme.upper - model.c))
    is_touching = distance <= 1e-8 * np.abs(model.jacobian) @ model.size
    return Verdict.REDUNDANT if are_dependent(model.jacobian[is_touching]) else otherwise


def _judge_rows(step: NewtonStep) -> Verdict:
    """At a regular minimum, the rows that touch a limit are independent, and each inequality among them pushes."""
    model, (slack, margin) = step.model, step.slack()
    is_touching = (step.sides != 0) | (slack <= margin)
    if are_dependent(model.jacobian[is_touching]):
        return Verdict.REDUNDANT
    is_weak = is_touching & ~step.is_pushing() & ~model.programme.is_equality
    return Verdict.WEAK if is_weak.any() else Verdict.REGULAR
