"""`odeint`: an initial value problem, differentiable in its state, parameters and times."""

from typing import Any

import numpy as np

from owlad.arrays.conversion import holds_traced
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.comparisons import detach
from owlad.solvers.leibniz import drift
from owlad.solvers.ode.scipy_steps import METHODS, Stepper
from owlad.solvers.ode.sensitivities import Integration
from owlad.solvers.ode.switched import AcrossSwitches, Switched
from owlad.solvers.ops import solution
from owlad.solvers.switches.ways import Ways
from owlad.solvers.user_function import UserFunction, array, double, positive, real
from owlad.tracing.orders import order_of


def _tolerances(atol: Any, y0: Value) -> np.ndarray:
    """An absolute tolerance for each real entry of the state."""
    if holds_traced(atol) or np.shape(atol) not in ((), y0.shape) or not np.all(real("odeint", "atol", atol) >= 0):
        raise ArgumentError(f"odeint: atol must be a plain positive number, or an array of them of shape {y0.shape}.")
    # A derivative starts at zero, where no relative tolerance can be met.
    return np.repeat(np.broadcast_to(np.maximum(atol, 1e-100), y0.shape), 2 if y0.dtype.kind == "c" else 1)


def _slope_of(function: UserFunction) -> Function:
    def slope(t: Value, y: Value, *parameters: Value) -> list[Value]:
        return [function.like_state(function([y, t], parameters), y, "y0")]

    return slope


def odeint(
    f: Function,
    y0: Any,
    t: Any,
    args: Any = (),
    rtol: float = 1e-11,
    atol: Any = 1e-13,
    method: str = "LSODA",
    *,
    max_step: float = np.inf,
    max_steps: int = 200_000,
) -> Value:
    """The solution of y′ = ``f(y, t, *args)`` from y(t[0]) = `y0`, at each of the times `t`.

    It is differentiable in `y0`, `t`, `args` and whatever `f` captures. Forward mode solves the
    sensitivity equation s′ = (∂f/∂y) s + (∂f/∂p) ṗ beside the state. Reverse mode solves the adjoint
    equation λ′ = −(∂f/∂y)ᵀ λ once, for any number of parameters. Error control covers both.

    Parameters
    ----------
    y0
        A real or complex number or array. `f` returns the same shape. As in SciPy, a number
        is a vector of one entry.
    t
        A vector of times, in increasing or decreasing order.
    rtol, atol
        The error allowed in each step is ``atol + rtol * abs(y)``. `atol` may have the shape of `y0`.
    method : {"LSODA", "Radau", "BDF", "DOP853", "RK45", "RK23"}
        SciPy's solver. LSODA detects stiffness by itself; the last three are for problems that are not stiff.
    max_step
        The longest step. Set it below the width of any brief pulse in `f`.
    max_steps
        The number of steps after which the solver gives up.

    Returns
    -------
    array of shape ``t.shape + y0.shape``

    Examples
    --------
    >>> import owlad
    >>> final = lambda k: odeint(lambda y, t: -k * y, 1.0, [0.0, 2.0])[-1, 0]
    >>> print(final(0.5).round(6), owlad.grad(final)(0.5).round(6))
    0.367879 -0.735759
    """
    function = UserFunction("odeint", f, args)
    given, times = double(array("odeint", "y0", y0)), real("odeint", "the times", t)
    given = given if given.ndim else given.reshape(1)
    if times.ndim != 1 or not times.size:
        raise ShapeError(f"odeint: t must be a vector of times that starts at y0's, but it has shape {times.shape}.")
    if not given.size:
        raise ShapeError("odeint: y0 is empty. It must have at least one entry.")
    names = {name.lower(): name for name in METHODS}
    if str(method).lower() not in names:
        raise ArgumentError(f"odeint: method must be one of {', '.join(METHODS)}, not {method!r}.")
    stepper = Stepper(
        names[method.lower()],
        max(positive("odeint", "rtol", rtol), 3e-14),
        positive("odeint", "max_step", max_step),
        int(min(positive("odeint", "max_steps", max_steps), 1e18)),
    )
    integration, parameters = Integration(stepper, _tolerances(atol, given)), function.parameters
    ways = Ways(function, _slope_of, states=1)
    slope = ways.f

    # If t[0] is traced, solve for the state at its plain value. Each pass makes one more order exact.
    start = given
    for _ in range(order_of(times)):
        start = given - drift(function, slope, times[0], start, parameters)
    if ways.is_smooth([times[0], start, *parameters]):
        (ys,) = solution(function, integration, slope, [detach(times)], [start], parameters)
        if order_of(times):
            ys = ys + drift(function, slope, times, ys, parameters)
    else:
        switched = Switched(function, ways, integration)
        (ys,) = solution(function, AcrossSwitches(), switched, [detach(times)], [], [times, start, *parameters])
    return function.finish(ys, y0)
