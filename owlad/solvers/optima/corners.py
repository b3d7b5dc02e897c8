"""A minimum at which more limits meet than are needed, as (1, 0, 0) does with x ≥ 0, x ≤ 1 and Σ x = 1.

Its multipliers are not unique. But x has a derivative if those limits are fixed planes, which go on meeting when the
parameters change, and if the objective presses x against them all.
"""

import numpy as np

from owlad.solvers.optima.model import EPS, Model
from owlad.solvers.optima.steps import NewtonStep, are_dependent, balanced, independent_sides, non_negative_fit

_PRESSURE = 1e-7
"""The least share of the gradient that each inequality must be able to bear."""


def corner_sides(step: NewtonStep, is_touching: np.ndarray) -> np.ndarray | None:
    """The sides of independent rows that imply all those that are touching; or None, if x has no derivative.

    Constraints that are redundant without the bounds are a fault in the programme, and make no corner.
    """
    model, programme = step.model, step.model.programme
    count = len(model.c) - len(model.x)
    if not programme.bounded or are_dependent(model.jacobian[:count][is_touching[:count]]):
        return None
    nearer = np.where(np.abs(model.c - programme.lower) <= np.abs(model.c - programme.upper), -1, 1)
    touching = np.where(step.sides != 0, step.sides, nearer) * is_touching
    sides = independent_sides(model, touching, np.abs(step.sides))
    return sides if _are_fixed_planes(model, touching) and _presses(step, touching) else None


def _are_fixed_planes(model: Model, sides: np.ndarray) -> bool:
    """Whether the rows that depend on each other are linear in x, and ignore the parameters."""
    programme, rows = model.programme, np.flatnonzero(sides)
    left, singular, _ = np.linalg.svd(balanced(model.jacobian[rows]))
    rows = rows[np.abs(left[:, np.count_nonzero(singular >= 1e-11) :]).max(axis=1, initial=0) > 1e-8]
    # At a bound, the move must be inwards.
    ways = np.where(sides[-len(model.x) :] > 0, -1, 1) * np.random.default_rng(0).uniform(0.5, 1, len(model.x))
    x = programme.inside(model.x + 1e-3 * ways * model.size)
    try:
        _, c, lower, upper = programme.evaluate_nearby(x)
    except (ValueError, ArithmeticError):
        return False
    error = np.abs(c - model.c - model.jacobian @ (x - model.x))
    is_plane = error <= 100 * EPS * (np.abs(c) + np.abs(model.jacobian) @ model.size)
    return bool(np.all((is_plane & (np.where(sides < 0, lower, upper) == programme.limits(sides)))[rows]))


def _presses(step: NewtonStep, sides: np.ndarray) -> bool:
    """Whether some choice of the multipliers has every inequality push."""
    model, is_equality = step.model, step.model.programme.is_equality[sides != 0]
    normals = (sides[:, None] * model.jacobian * model.size)[sides != 0]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    force = step.v @ model.jacobian * model.size
    if not (strength := np.linalg.norm(force)) > 0:
        return False
    rest = force / strength - _PRESSURE * normals[~is_equality].sum(axis=0)
    system = np.concatenate([normals, -normals[is_equality]]).T
    weights = non_negative_fit(system, rest)
    return weights is not None and bool(np.linalg.norm(system @ weights - rest) < _PRESSURE / 1e5)
