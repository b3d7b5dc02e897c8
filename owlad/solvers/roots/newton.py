"""Newton's method, damped. It polishes what another solver has found, and solves large systems by itself.

A step is judged by the length of the next one, not by the residuals (Deuflhard's test). That makes no difference
between equations of any size.
"""

import numpy as np

from owlad.solvers.roots.equations import SMALL, Equations
from owlad.solvers.roots.linear import Dense, Linear

EPS = float(np.finfo(float).eps)

_FAST = 1e-2  # While steps shrink by this much, the Jacobian is not made again.
_INEXACT = 1e-6  # The next step corrects the error of an iterative solve.
_HALVINGS = 120


def units_of(x: np.ndarray, x0: np.ndarray) -> np.ndarray:
    """The size of each unknown. One that started at 0 may be as large as any."""
    sizes = np.maximum(np.abs(x), np.abs(x0))
    return np.where(x0 != 0, sizes, sizes.max() or 1.0)


def _length(step: np.ndarray, x: np.ndarray, units: np.ndarray) -> float:
    """The length of a step, without its entries that are lost in rounding."""
    return float(np.hypot.reduce(np.where(np.abs(step) <= EPS * np.abs(x), 0, step / units), initial=0))


def _jacobian(equations: Equations, x: np.ndarray) -> Linear:
    return Dense(equations.guide(x)) if equations.size <= SMALL else equations.jacobian(x)


def _damped(
    equations: Equations, jacobian: Linear, x: np.ndarray, step: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float] | None:
    """A better point along `step`, with its residuals, its own step and that step's share of this one."""
    length, share = _length(step, x, units), 1.0
    for _ in range(_HALVINGS):
        moved = x + share * step
        if np.array_equal(moved, x):
            break
        if np.isfinite(r := equations.trial(moved)).all():
            following = -jacobian.divide(r, rtol=_INEXACT)
            if (ratio := _length(following, moved, units) / (length or 1)) < 1 - min(share, 1e-3) / 4:
                return moved, r, following, ratio
            if share * length < 1e-13 or (length < 1e-10 and share < 0.2):  # What is left is rounding.
                break
        share /= 2
    return None


def newton(equations: Equations, x: np.ndarray, x0: np.ndarray, maxiter: int) -> np.ndarray:
    """The best point that Newton's method reaches from `x`. It need not be a root. `x0` suggests the units."""
    r, ratio = equations.trial(x), 1.0
    try:
        for _ in range(maxiter):
            if not (r.any() and np.isfinite(r).all()):
                break
            if is_fresh := ratio > _FAST:
                jacobian = _jacobian(equations, x)
                step = -jacobian.divide(r, rtol=_INEXACT)
            units = units_of(x, x0)
            if (better := _damped(equations, jacobian, x, step, units)) is not None:
                x, r, step, ratio = better
            elif is_fresh or _length(step, x, units) < 1e-13:
                break
            else:
                ratio = 1.0
            if np.all(np.abs(step) <= EPS / 2 * np.abs(x)):
                break
    except Exception:  # The Jacobian is singular, or the function cannot be traced. A value needs neither.
        pass
    return x
