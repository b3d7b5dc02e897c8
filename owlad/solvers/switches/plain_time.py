"""Give a traced time to a function that takes only plain ones, through the polynomial that interpolates it there."""

import contextlib

import numpy as np

from owlad.core.level import known
from owlad.core.spec import Function, Value, Values
from owlad.solvers.switches.piecewise import OUT_OF_DOMAIN
from owlad.tracing.orders import order_of

MAX_ORDER = 3
"""The highest order of derivative for which differences are accurate enough."""

_NODES = np.arange(-3.0, 4.0)
_WEIGHTS = np.linalg.inv(np.vander(_NODES))  # Row k gives the coefficient of x⁶⁻ᵏ.
_TRIES = 8


def interpolated(f: Function, span: float) -> Function:
    """The function ``f(t, *operands) -> list``, for any t. Where it is not smooth in t, it is given t itself."""

    def at(t: Value, *operands: Value) -> Values:
        step = _step(f, known(t), list(map(known, operands)), span) if order_of(t) else None
        if step is None:
            return f(t, *operands)
        x, weights = (t - known(t)) / step, _WEIGHTS[0]
        for row in _WEIGHTS[1:]:
            weights = weights * x + row
        samples = [f(known(t) + k * step, *operands) for k in _NODES]
        return [ys[3] + sum(weights[i] * (y - ys[3]) for i, y in enumerate(ys)) for ys in zip(*samples, strict=True)]

    return at


def _step(f: Function, t: float, operands: Values, span: float) -> float | None:
    """A spacing at which the sixth difference of `f` is close to its rounding error."""
    size = 0.0
    for step in 2.0 ** (np.floor(np.log2(span / 64)) - 2 * np.arange(_TRIES)):
        with contextlib.suppress(*OUT_OF_DOMAIN):
            samples = np.array([np.concatenate([*map(np.ravel, f(t + k * step, *operands))]) for k in _NODES])
            size = np.fmax(size, np.abs(samples).max(0))
            if np.all(np.abs(np.diff(samples, 6, 0)) <= 1e-11 * size):
                return step
    return None
