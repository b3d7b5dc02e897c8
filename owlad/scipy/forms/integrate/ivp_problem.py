"""The problem that a call of `solve_ivp` poses, and its solution at any times."""

from typing import Any

import numpy as np
import scipy.integrate

from owlad import solvers
from owlad.arrays.conversion import value_of
from owlad.arrays.handles import hold
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ConvergenceError, ShapeError
from owlad.maths import get_fancy
from owlad.maths.ops.comparisons import detach
from owlad.scipy.forms.integrate.odeint import tightened
from owlad.scipy.frame.arguments import as_floats
from owlad.tracing.traced import Traced
from owlad.transforms.capture.lift import Lifted

MAX_CALLS = 2_000_000
"""The evaluations of the function after which SciPy's solver is stopped."""

_STEPPERS = {"RK23": "LSODA", "RK45": "LSODA"}
"""At a tight tolerance, the methods of low order would need many steps."""


class Ivp:
    """y′ = fun(t, y, *args) from y(t0) = y0, with its events and SciPy's options.

    The functions are frozen as they were at the call, since a dense output calls them later. The traced values that
    they hold are in `captured`, where another solver can find them.
    """

    def __init__(self, span: Value, y0: Value, method: str, vectorized: bool, **functions: Any) -> None:
        self.span, self.y0, self.method, self.vectorized = span, y0, method, vectorized
        self._lifted = Lifted("solve_ivp", tuple(functions[name] for name in ("fun", "events", "args", "options")))
        self.captured = list(self._lifted.values)

    def freeze(self) -> None:
        self._lifted.settle()

    def functions(self) -> tuple[Function, list[Function], tuple[Any, ...], dict[str, Any]]:
        """`fun`, `events`, `args` and the options. `fun` takes one state, even if the user's is vectorized."""
        fun, events, args, options = self._lifted.with_values([value_of(x) for x in self.captured])
        if not self.vectorized:
            return fun, events, args, options
        return lambda t, y, *args: np.ravel(as_floats(fun(t, y[:, None], *args))), events, args, options

    def tolerances(self) -> dict[str, Any]:
        options = self.functions()[3]
        return tightened("solve_ivp", options.get("rtol", 1e-3), options.get("atol", 1e-6))

    def states(self, times: Value) -> Value:
        """A row for each of `times`, which lead away from t0 in order."""
        fun, _, args, options = self.functions()
        settings = self.tolerances()
        settings |= {"method": _STEPPERS.get(self.method, self.method), "max_step": options.get("max_step", np.inf)}
        times = np.concatenate([value_of(self.span)[:1], times])
        return value_of(solvers.odeint(lambda y, t: fun(t, y, *args), self.y0, times, **settings))[1:]

    def states_in_any_order(self, times: Value) -> Value:
        order = np.argsort(np.abs(detach(times) - detach(value_of(self.span))[0]))
        return self.states(_take(times, order))[np.argsort(order)]

    def run_scipy(self, events: Any = None, accurate: bool = False, **changes: Any) -> Any:
        """SciPy's own solution, for plain values. If it is not to be `accurate`, it is what the plain call gives."""
        fun, own_events, args, options = self.functions()
        method, calls = self.method, 0
        if accurate:
            options = options | self.tolerances()
            method = "RK45" if method == "RK23" else method

        def counted(t: float, y: np.ndarray, *args: Any) -> Any:
            nonlocal calls
            if (calls := calls + 1) > MAX_CALLS:
                raise ConvergenceError(
                    f"solve_ivp: {MAX_CALLS:,} evaluations reached only t = {t:g}. If the function chatters there, "
                    "smooth it; if it is stiff, use method='Radau'."
                )
            return fun(t, y, *args)

        events = (own_events if events is None else events) or None
        result = scipy.integrate.solve_ivp(
            counted, self.span, self.y0, method, events=events, args=args, **options | changes
        )
        if not result.success:
            raise ConvergenceError(
                f"solve_ivp failed at t = {result.t[-1]:g}, so its result has no derivative: {result.message} Check "
                "whether the solution blows up or leaves the function's domain there; if not, try another method."
            )
        return result


def _take(x: Value, index: Value) -> Value:
    """``x[index]``, where a plain array may meet the batched index of `vmap`."""
    return get_fancy(x, index) if isinstance(index, Traced) else x[index]


class DenseOutput:
    """The `sol` of a result. Each call solves the problem as far as its times, so pass many times at once."""

    def __init__(self, ivp: Ivp, end: Value) -> None:
        self._ivp, start = ivp, value_of(ivp.span)[0]
        self.t_min, self.t_max = np.where(start < end, start, end)[()], np.where(start < end, end, start)[()]

    def __call__(self, t: Any) -> Value:
        t = value_of(as_floats(t))
        if t.ndim > 1:
            raise ShapeError(f"solve_ivp: sol takes a number or a vector of times, not an array of shape {t.shape}.")
        times, (start, stop) = detach(t), detach(value_of(self._ivp.span))
        early = np.any((times - start) * np.sign(stop - start) < 0)
        if not isinstance(early, Traced) and early:
            raise ArgumentError(f"solve_ivp: with traced values, sol cannot go back beyond t0 = {start:g}.")
        rows = self._ivp.states_in_any_order(np.ravel(t))
        return hold(rows.T if t.ndim else rows[0])
