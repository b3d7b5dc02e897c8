"""Polish SciPy's answer by Newton's method on the optimality conditions, and judge whether it has a derivative."""

import contextlib
from typing import NamedTuple

import numpy as np

from owlad.solvers.optima.corners import corner_sides
from owlad.solvers.optima.model import EPS, Model, Programme
from owlad.solvers.optima.probes import is_linear, is_negligible, is_predicted
from owlad.solvers.optima.steps import (
    NewtonStep,
    Step,
    are_dependent,
    convex_step,
    curves_up,
    independent_sides,
    newton_step,
)
from owlad.solvers.optima.verdicts import Verdict

_ITERATIONS = 50
_ITERATIONS_AFTER_FAILURE = 5
_SHIFT = 1e-6


class Polished(NamedTuple):
    """A point, with the multiplier and the side of each row, and the matrix of the `Basis` in which it was polished."""

    x: np.ndarray
    v: np.ndarray
    sides: np.ndarray
    verdict: Verdict
    success: bool
    basis: np.ndarray | None = None


def polish(programme: Programme, x: np.ndarray, success: bool) -> Polished:
    """The strict local minimum near `x`; or else `x` itself, with the reason.

    If the solver did not report `success`, then `x` must already be that minimum, to the precision of the objective.
    """
    step, verdict = _iterate(programme, programme.inside(x), _ITERATIONS if success else _ITERATIONS_AFTER_FAILURE)
    if isinstance(step, NewtonStep) and verdict is Verdict.REGULAR:
        solution = programme.inside(step.model.x + step.dx, step.sides)
        if success or _is_near(step.model, solution - x):
            verdict, sides = _judge_rows(step)
            # Limits that coincide may part when the data change, and the row then follows the one that pushes.
            sides = np.where(programme.is_equality & (sides != 0), np.where(step.v < 0, -1, 1), sides)
            return Polished(programme.inside(solution, sides), step.v, sides, verdict, True)
    v = np.zeros(len(programme.lower)) if step is None else step.v
    verdict = verdict if success or verdict is Verdict.REDUNDANT else Verdict.FAILED
    return Polished(x, v, np.sign(v).astype(int), verdict, success)


def _is_near(model: Model, dx: np.ndarray) -> bool:
    return bool(np.all((np.abs(dx) <= 1e-5 * model.size) | (model.metric * dx**2 <= 1e-12 * abs(model.f))))


def _iterate(programme: Programme, x: np.ndarray, iterations: int) -> tuple[Step | None, Verdict]:
    """Sequential quadratic programming with the exact Hessian. It gives the last step, and why that was the last."""
    model = Model.at(programme, x, np.zeros(len(programme.lower)))
    if not model.is_finite:
        return None, Verdict.NOT_FINITE
    if (step := convex_step(model, 1.0)) is None:
        return None, _diagnose(model, Verdict.FAILED)
    has_landed = False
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
            if is_settled and is_negligible(step) and is_linear(step):
                # Beside a curved valley of minima, as of (ab − 1)², the Hessian is regular. It is not after the step.
                if has_landed or np.all(step.condition * np.abs(step.dx) <= 1e-4 * model.size):
                    return step, Verdict.REGULAR
                x, has_landed = programme.inside(x + step.dx, step.sides), True
                continue
        elif is_settled and np.all(np.abs(step.dx) <= 1e-9 * model.size):
            return step, _diagnose(model, Verdict.FLAT if curves_up(model, step.sides, _SHIFT) else Verdict.SADDLE)
        x = _line_search(step, may_climb=np.array_equal(step.sides, earlier.sides))
        if is_settled and np.array_equal(x, model.x):
            break
    is_blocked = np.any(np.abs(step.dx) > 1e-6 * model.size) and model.length(x - model.x) < model.length(step.dx) / 100
    is_smooth = programme.is_smooth(model.x, np.abs(step.dx) + 1e-12 * model.size)
    return step, _diagnose(model, Verdict.FLAT if is_smooth and not is_blocked else Verdict.KINK)


def _next_step(model: Model, sides: np.ndarray) -> Step | None:
    if newton := newton_step(model, sides):
        return newton
    if (convex := convex_step(model, _SHIFT)) is None:
        return None
    forces = np.abs(convex.v) * np.linalg.norm(model.jacobian * model.size, axis=1)
    return newton_step(model, independent_sides(model, convex.sides, forces)) or convex


def _settled_force(step: Step) -> np.ndarray:
    """The change in the constraints' forces that leaves the Hessian as it is."""
    return 1e-6 * step.model.forces(step.v) + 1e-9 * np.abs(step.model.hessian) @ step.model.size


def _line_search(step: Step, may_climb: bool) -> np.ndarray:
    """The first of ever shorter steps that lowers the objective plus a penalty for each violated row.

    That sum is noisy, and the constraints' curvature can raise it. So if it `may_climb`, it need not fall over a full
    step that the model predicts well.
    """
    model, programme, penalties = step.model, step.model.programme, 2 * np.abs(step.v)
    noise = 4 * EPS * (abs(model.f) + penalties @ np.abs(model.c))
    to_beat = model.f + penalties @ programme.violation(model.c) + noise
    for halvings in range(40):
        x = programme.inside(model.x + step.dx / 2**halvings, None if halvings else step.sides)
        with contextlib.suppress(ValueError, ArithmeticError):  # The step left the functions' domain.
            f, c = programme.evaluate(x)[:2]
            if -np.inf < f + penalties @ programme.violation(c) <= to_beat:
                return x
            if may_climb and not halvings and isinstance(step, NewtonStep) and is_predicted(step):
                return x
    return model.x


def _diagnose(model: Model, otherwise: Verdict) -> Verdict:
    """Why there is no regular minimum. Redundant rows would explain any other symptom."""
    programme = model.programme
    distance = np.minimum(np.abs(model.c - programme.lower), np.abs(programme.upper - model.c))
    is_touching = programme.is_equality | (distance <= 1e-8 * np.abs(model.jacobian) @ model.size)
    return Verdict.REDUNDANT if are_dependent(model.jacobian[is_touching]) else otherwise


def _judge_rows(step: NewtonStep) -> tuple[Verdict, np.ndarray]:
    """The verdict on a strict minimum, and the sides of the rows to hold.

    At a regular one, the rows that touch a limit are independent, and each inequality among them pushes.
    """
    model, (slack, margin) = step.model, step.slack()
    is_touching = (step.sides != 0) | (slack <= margin)
    if are_dependent(model.jacobian[is_touching]):
        sides = corner_sides(step, is_touching)
        return (Verdict.REDUNDANT, step.sides) if sides is None else (Verdict.CORNER, sides)
    is_weak = is_touching & ~step.is_pushing() & ~model.programme.is_equality
    return Verdict.WEAK if is_weak.any() else Verdict.REGULAR, step.sides
