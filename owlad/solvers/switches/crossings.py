"""The time at which a solution crosses a surface g(t, y, *parameters) = constant, with its derivatives.

The solver has found the plain time τ. The traced time is τ + δ, where δ has the value 0, and keeps g constant:
g(τ + δ, y(τ + δ)) = g's plain value. Each step of Newton's method makes δ exact to one more order.
Here ``f(t, y, *parameters)`` gives a list that holds y′, and `g` gives one number. Both run on traced values, so
under `jit` or `vmap` these functions belong inside an `Evaluation`.
"""

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.maths.ops.comparisons import detach
from owlad.modes.forward import push_forward
from owlad.solvers.leibniz import drift
from owlad.tracing.orders import order_of


def rate_of(f: Function, g: Function, t: Value, y: Value, parameters: Values, step: float | None = None) -> Value:
    """dg/dt along the solution, on plain values. With a `step`, g is not given a traced time, but differenced in it."""
    (slope,) = f(t, y, *parameters)
    moves = [np.float64(1) if step is None else None, slope]
    (rate,) = push_forward(lambda t, y: [g(t, y, *parameters)], [t, y], moves)[1]
    if step is None:
        return rate
    early, late = t - step, t + step
    return rate + (g(late, y, *parameters) - g(early, y, *parameters)) / (late - early)


def is_transversal(
    f: Function,
    g: Function,
    t: Value,
    y: Value,
    parameters: Values,
    noise: float,
    span: float,
    step: float | None = None,
) -> bool:
    """Whether the solution cuts the surface, and does not graze it. g is known to within `noise`.

    That leaves the time uncertain. The test is that the rate hardly changes within that time, which is below `span`.
    """
    with np.errstate(all="ignore"):
        rate = rate_of(f, g, t, y, parameters, step)
        window = noise / abs(rate) + 16 * abs(np.spacing(t))
        if not (np.isfinite(rate) and window < span):
            return False
        (slope,) = f(t, y, *parameters)
        rates = [rate_of(f, g, t + h, y + h * slope, parameters, step) for h in (window, -window)]
    changes = np.abs(np.array(rates) - rate)
    return bool(np.isfinite(changes).any() and np.nanmax(changes) < abs(rate) / 2)


def delay(f: Function, g: Function, t: Value, y: Value, parameters: Values, rate: float) -> Value:
    """δ, given the traced state `y` at the plain time `t`, and the plain `rate` of g there."""
    level = g(t, y, *parameters)
    if not order_of(level):
        return np.float64(0)
    delta = (detach(level) - level) / rate
    for _ in range(order_of(y, *parameters) - 1):
        level = g(t + delta, y + drift(None, f, t + delta, y, parameters), *parameters)
        delta = delta + (detach(level) - level) / rate
    return delta


def state_at(f: Function, time: Value, y: Value, parameters: Values) -> Value:
    """The state at a traced `time`, from the state `y` at its plain value."""
    return y + drift(None, f, time, y, parameters) if order_of(time) else y
