"""Test a Newton step against the programme itself. Each test is in terms of further steps, and so ignores scaling."""

import contextlib

import numpy as np

from owlad.solvers.optima.model import EPS, stationarity
from owlad.solvers.optima.steps import NewtonStep

_NOISE = 1e-6
"""The most that noise in the functions, as from a solver inside them, may move an unknown, relative to its size."""


def _correction(step: NewtonStep, dx: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Newton's step from x + dx and `v`, by the matrix at x. It is NaN outside the functions' domain."""
    programme = step.model.programme
    with contextlib.suppress(ValueError, ArithmeticError):
        slope, _, c = stationarity(programme.evaluate, step.model.x + dx, v)[:3]
        gaps = (c - programme.limits(step.sides))[step.sides != 0]
        return -step.inverse[: len(dx)] @ np.concatenate([slope, gaps])
    return np.full_like(dx, np.nan)


def _end(step: NewtonStep, part: float) -> np.ndarray:
    """Where a step would end that starts `part` of the way along this one, as a change of x."""
    model = step.model
    dx = model.programme.inside(model.x + part * step.dx) - model.x
    return dx + _correction(step, dx, step.v)


def _agree(step: NewtonStep, end: np.ndarray, other: np.ndarray, share: float) -> bool:
    length = step.model.length
    return length(np.maximum(np.abs(end - other) - step.tolerance, 0)) <= share * length(step.dx)


def _lands(step: NewtonStep, part: float) -> bool:
    """Whether a step from `part` of the way along this one would end at about the same place."""
    return _agree(step, _end(step, part), step.dx, part**2 / 2)


def _is_noisy(step: NewtonStep) -> bool:
    """Whether the step misses, and steps from behind x scatter too. They do not beside a kink, even that of √(x²)."""
    if _lands(step, 1):
        return False
    first, *others = (_end(step, part) for part in (-0.6, -1.3, -2.9))
    return not all(_agree(step, first, other, 0.01) for other in others)


def is_predicted(step: NewtonStep) -> bool:
    """Whether the model holds all along the step."""
    return _lands(step, 1) and _lands(step, 0.5) and step.model.programme.is_smooth(step.model.x, step.dx)


def is_negligible(step: NewtonStep) -> bool:
    """Whether a step is lost in rounding; or in noise, which shows as a small step that misses, and crosses no kink."""
    model, excess = step.model, np.abs(step.dx) - step.tolerance
    if np.all(excess <= 0):
        return True
    is_small = bool(np.all(excess <= _NOISE * (np.abs(model.x) + model.size / 1000)))
    return is_small and _is_noisy(step) and model.programme.is_smooth(model.x, step.dx)


def is_linear(step: NewtonStep) -> bool:
    """Whether the KKT matrix predicts the conditions in both directions, over some distance well above the step.

    It does not at a kink. Nor does it near a minimum like that of x⁴, where it is tiny but may be well conditioned.
    """
    model, n = step.model, len(step.dx)
    is_free = step.sides[-n:] == 0 if model.programme.bounded else np.ones(n, bool)
    here = _correction(step, np.zeros(n), model.v)

    def error(move: np.ndarray) -> np.ndarray:
        dx = model.programme.inside(model.x + np.where(is_free, move, 0)) - model.x
        return _correction(step, dx, model.v) - here + dx

    # Steps and errors point along the weakest direction, which is the one to test. The rest is for a step of 0.
    least = 1000 * EPS * model.size
    move = 100 * step.dx + least * np.random.default_rng(0).uniform(0.5, 1, n) * (-1) ** np.arange(n)
    reach = np.abs(move) + least
    farthest = np.maximum(100 * (reach + step.tolerance), _NOISE * model.size)
    for _ in range(4):
        worst = max(
            error(move), error(-move), key=lambda errors: np.max(np.nan_to_num(np.abs(errors) / reach, nan=1e9))
        )
        if np.all(np.abs(worst) <= reach / 10):
            return True
        # An error that comes from noise, or from the other unknowns' moves, stays the same over a longer move.
        move = np.clip(move + 100 * np.nan_to_num(worst), -farthest, farthest)
        reach = np.maximum(reach, np.abs(move))
    return False
