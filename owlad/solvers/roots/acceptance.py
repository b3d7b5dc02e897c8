"""Tell a root from a jump, a pole, an asymptote and a local minimum of the residual, at any scale.

No residual is small in itself. It is small if the function grows away from the point on both sides, and if rounding
explains it: either that of x, or the roughness of the function's own values. A single jump lies on one side only, so
each side is judged apart, and never by a difference with the point itself.
"""

import numpy as np

from owlad.solvers.roots.equations import SMALL, Equations
from owlad.solvers.roots.newton import EPS, units_of

_FARTHEST = 1e-4
_MOST_BISECTIONS = 1100  # A solver can leap to the largest float.
_STEPS = 10.0 ** np.array([*range(-16, -1), *range(-17, -33, -1)])
_PLACES = 1 + np.sqrt([0, 0.03, 0.09, 0.29, 0.47, 0.73, 1])  # Uneven, so that no staircase looks straight on them.
_MISFIT = np.eye(len(_PLACES)) - np.vander(_PLACES, 4) @ np.linalg.pinv(np.vander(_PLACES, 4))
"""Takes the nearest cubic away from values at those places."""


def _direction(rng: np.random.Generator, units: np.ndarray) -> np.ndarray:
    return units * rng.uniform(0.5, 1, len(units)) * rng.choice([-1, 1], len(units))


def _on_both_sides(holds: np.ndarray, is_outside: np.ndarray) -> np.ndarray:
    """Whether a test holds on each side that is in the function's domain, and on one at least."""
    return holds.any(axis=0) & (holds | is_outside).all(axis=0)


def _within_a_step(equations: Equations, x: np.ndarray, r: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Whether each residual is less than what the function gains over `step`."""
    near, far = (np.abs([equations.trial(x + k * step), equations.trial(x - k * step)]) for k in (1, 2))
    return _on_both_sides(far - near >= np.abs(r), np.isnan(far))


def _within_noise(equations: Equations, x: np.ndarray, x0: np.ndarray, r: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Whether each residual is lost in the roughness of the function, which farther out is smooth and far larger.

    The steps of a staircase are roughness only if they are short beside the unknowns. If those are near 0 they give no
    scale, and the steps must be short in themselves.
    """
    size, units = np.abs(r), units_of(x, x0)
    widest = np.maximum(units, 1)
    at_zero = np.where(x0 != 0, 1e-13, np.where(x != 0, 1e-9, _FARTHEST))
    short = np.max([1e-5 * np.abs(x), 1e-9 * units, at_zero], axis=0)
    direction = _direction(np.random.default_rng(0), widest)
    first_rough, last_smooth, is_outside = np.ones((2, len(r))), np.zeros((2, len(r))), np.zeros((2, len(r)), bool)
    for step in _STEPS:
        is_short = step * widest <= 1.01 * short
        moves = direction * is_short if is_short.any() and step <= _FARTHEST else direction
        for side, signed in enumerate((step, -step)):
            values = np.array([equations.trial(x + place * signed * moves) for place in _PLACES])
            misfit, spread = np.abs(_MISFIT @ (values - values[0])).max(axis=0), np.ptp(values, axis=0)
            is_rough = (misfit >= 0.01 * np.maximum(spread, size)) & is_short.any()
            is_smooth = (misfit < 0.01 * spread) & (np.abs(values).min(axis=0) >= 100 * size)
            first_rough[side, is_rough] = np.minimum(first_rough[side, is_rough], step)
            last_smooth[side, is_smooth] = np.maximum(last_smooth[side, is_smooth], step)
            is_outside[side] |= np.isnan(values).all(axis=0) & (step <= 1e-12)
        holds = _on_both_sides(first_rough < last_smooth, is_outside)
        if holds[wanted].all():
            break
    return holds


def _is_asymptote(equations: Equations, x: np.ndarray, x0: np.ndarray, r: np.ndarray) -> np.ndarray:
    """Whether each residual is 0 only by rounding, as that of eˣ is at −800, and that of tanh(x) − 1 at 20.

    Such a residual stays level farther on. So does that of max(x, 0), but it rises at once where its zeros end.
    """

    def size_at(point: np.ndarray) -> np.ndarray:
        return np.abs(equations.trial(point))

    onward = np.sign(x - x0) * np.random.default_rng(0).uniform(0.5, 1, len(x))
    way, suspect = onward * np.maximum(np.abs(x), np.abs(x0)), (r == 0) & onward.any()
    if suspect.any():
        near, far = size_at(x + _FARTHEST * way), size_at(x + 100 * _FARTHEST * way)
        suspect &= (near == 0) | (far <= 3 * near)
    if not suspect.any() or not (suspect := suspect & (size_at(x0) > 0)).any():
        return suspect
    inside, outside = x, x0
    for _ in range(_MOST_BISECTIONS):
        if not np.any(np.abs(inside - outside) > 4 * EPS * np.abs(outside) + 1e-40 * units_of(outside, x0)):
            break
        middle = (inside + outside) / 2
        inside, outside = (inside, middle) if equations.trial(middle)[suspect].any() else (middle, outside)
    edge = size_at(outside)
    others = outside - _FARTHEST * units_of(outside, x0) * onward, x + way, x + _FARTHEST * onward, x + onward
    return suspect & (edge > 0) & ~np.any([size_at(point) >= 100 * edge for point in others], axis=0)


def solved(equations: Equations, x: np.ndarray, x0: np.ndarray, tol: float = 1e-13) -> np.ndarray:
    """Whether each equation holds at `x`, up to rounding or a relative error of about `tol` in x."""
    r, rng = equations.trial(x), np.random.default_rng(0)
    is_finite, holds = np.isfinite(r) & np.isfinite(x), r == 0
    # An unknown that should be 0 never gets there by relative steps, and an iterative solve leaves more of it.
    negligible = units_of(x, x0) * (1e-20 if len(x) <= SMALL else EPS)
    sizes = [1e-13 * np.abs(x), 4 * EPS * np.abs(x), 100 * tol * np.abs(x), negligible]
    for size in sizes if len(x) == 1 else 3 * sizes:  # In one direction the changes of an equation may cancel.
        if holds[is_finite].all():
            break
        holds |= _within_a_step(equations, x, r, _direction(rng, size))
    if not holds[is_finite].all():
        holds |= _within_noise(equations, x, x0, r, is_finite & ~holds)
    return holds & is_finite & ~_is_asymptote(equations, x, x0, r)
