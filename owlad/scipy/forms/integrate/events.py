"""The events of `solve_ivp`. SciPy finds them on plain values, and each is then differentiated as a crossing."""

import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.core.level import Level, open_levels
from owlad.core.spec import Function, Value, Values
from owlad.errors import ConvergenceError
from owlad.maths.ops.comparisons import detach
from owlad.modes.reverse import Pullback
from owlad.scipy.forms.integrate.ivp_problem import Ivp
from owlad.scipy.forms.integrate.plain_runs import on_plain_values
from owlad.solvers.leibniz import Evaluation
from owlad.solvers.ops import solution
from owlad.solvers.switches.crossings import delay, is_transversal, rate_of, state_at
from owlad.solvers.user_function import UserFunction
from owlad.tracing.callers import warn
from owlad.tracing.orders import order_of

MAX_EVENTS = 10_000
"""The most times that one event may occur in one solve."""

MAX_STALLS = 100
"""The most solves in a row, within one transform, that an event may end as soon as they start."""

_STALLS: weakref.WeakKeyDictionary[Level, int] = weakref.WeakKeyDictionary()


@dataclass
class Events:
    """For each event, the `times` at which it occurs and the `states` there, without derivatives.

    `terminal` is the index of the one that ended the solve, if any did. `errors` estimates those of the states.
    """

    times: list[Value]
    states: list[Value]
    terminal: int | None
    errors: Value

    @property
    def count(self) -> int:
        return sum(map(len, self.times))

    def traced(self, ivp: Ivp, rows: Value) -> tuple[list[Value], list[Value]]:
        """The times and the states with their derivatives, given the solution at each of the plain times."""
        fun, events, args, _ = ivp.functions()
        times, states, done = list(self.times), list(self.states), 0
        for i, event in enumerate(events):
            if count := len(times[i]):
                ys, done = rows[done : done + count], done + count
                rates, surface = UserFunction("solve_ivp", fun, args), UserFunction("solve_ivp", event, args)
                moves = _moves(rates, surface, times[i], ys, self.errors)
                # SciPy's values are on the event's surface to the last digit, which a restart from there relies on.
                times[i], states[i] = times[i] + moves[:, 0].real, states[i] + (ys - detach(ys)) + moves[:, 1:]
        return times, states


def _moves(rates: UserFunction, surface: UserFunction, times: Value, ys: Value, errors: Value) -> Value:
    """For each occurrence, a row with the changes in the time and in the state that keep it on the `surface`.

    Their values are zero.
    """
    count = len(rates.parameters)

    def f(t: Value, y: Value, *parameters: Value) -> list[Value]:
        return [rates.like_state(rates([t, y], parameters[:count]), y, "y0")]

    def g(t: Value, y: Value, *parameters: Value) -> Value:
        return surface([t, y], parameters[count:]).reshape(())

    def row(t: Value, y: Value, errors: Value, parameters: Values) -> Value:
        if not order_of(y, *parameters):
            return np.zeros(1 + len(y), y.dtype)
        delta = delay(f, g, t, y, parameters, _rate(f, g, t, detach(y), [detach(p) for p in parameters], errors))
        return np.concatenate([delta[None], state_at(f, t + delta, y, parameters) - y])

    def rows(_: Value, times: Value, errors: Value, ys: Value, *parameters: Value) -> list[Value]:
        return [np.stack([row(t, y, errors, parameters) for t, y in zip(times, ys, strict=True)])]

    operands = [times, errors, ys, *rates.parameters, *surface.parameters]
    (moves,) = solution(surface, Evaluation(), rows, [np.float64(0)], [], operands)
    return value_of(rates.finish(value_of(surface.finish(moves, ys)), ys))


def _rate(f: Function, g: Function, t: Value, y: Value, parameters: Values, errors: Value) -> Value:
    """The rate at which the solution crosses the surface. It is an error if that cannot be told from zero."""
    (normal,) = Pullback(lambda y: [g(t, y, *parameters)], [y])([np.float64(1)], last=True)
    if not is_transversal(f, g, t, y, parameters, np.abs(normal) @ errors, np.inf):
        raise ConvergenceError(
            f"solve_ivp: the solution grazes the surface of an event at t = {t:g}, so the event has no derivative. "
            "If it does cross there, lower rtol and atol. To find a turning point, make the slope the event."
        )
    return rate_of(f, g, t, y, parameters)


def find_events(ivp: Ivp) -> Events:
    varies = "the items of vmap differ in how often an event occurs, or in which one ends the solve. Loop over them."
    (terminal, stalled), arrays = on_plain_values("solve_ivp", varies, _search, ivp)
    _count_stalls(stalled)
    return Events(arrays[1::2], arrays[2::2], terminal, arrays[0])


def _search(ivp: Ivp) -> tuple[tuple[int | None, bool], list[np.ndarray]]:
    """Which event ends the solve, and whether it does so at once; the states' errors; and the times and states."""
    events = ivp.functions()[1]
    limited = [_limited(event) for event in events]
    loose = _counts(ivp.run_scipy(limited), events)
    result = ivp.run_scipy(limited, accurate=True)
    start, end = result.t[[0, -1]]
    if np.any(_counts(result, events) < loose) and end != start:  # One step may have crossed there and back.
        result = ivp.run_scipy(limited, accurate=True, max_step=np.abs(np.diff(result.t)).max() / 64, first_step=None)
    if np.any((counts := _counts(result, events)) != loose):
        warn(
            f"solve_ivp: at the given tolerances the events occur {loose.tolist()} times, but in the accurate "
            f"solution, which is the one that is differentiated, {counts.tolist()} times. Lower rtol or max_step."
        )
    ended = [i for i, event in enumerate(events) if 0 < _most(event) <= counts[i]]
    stalled = bool(ended) and abs(result.t[-1] - start) <= 1e-9 * abs(start)
    arrays = [x for pair in zip(result.t_events, result.y_events, strict=True) for x in pair]
    tolerances = ivp.tolerances()
    errors = 10 * (tolerances["rtol"] * np.abs(result.y).max(axis=1) + tolerances["atol"])
    return (ended[0] if ended else None, stalled), [errors, *arrays]


def _most(event: Function) -> Any:
    """The occurrence at which an event ends the solve, or 0 if it never does."""
    return getattr(event, "terminal", None) or 0


def _limited(event: Function) -> Function:
    def limited(*args: Any) -> Any:
        return event(*args)

    vars(limited).update(terminal=_most(event) or MAX_EVENTS + 1, direction=getattr(event, "direction", 0))
    return limited


def _counts(result: Any, events: list[Function]) -> np.ndarray:
    for i, times in enumerate(result.t_events):
        if len(times) > MAX_EVENTS and not _most(events[i]):
            raise ConvergenceError(
                f"solve_ivp: event {i} occurred more than {MAX_EVENTS:,} times by t = {times[-1]:g}. If the solution "
                "stays on its surface, make it terminal; otherwise solve a shorter span."
            )
    return np.array([len(times) for times in result.t_events])


def _count_stalls(stalled: bool) -> None:
    """Stop a loop that restarts at each event, once the events pile up, as those of a ball that comes to rest do."""
    for level in open_levels()[:1]:
        _STALLS[level] = _STALLS.get(level, 0) + 1 if stalled else 0
        if _STALLS[level] >= MAX_STALLS:
            raise ConvergenceError(
                f"solve_ivp: {MAX_STALLS} solves in a row were ended by an event as soon as they started. Give the "
                "event a `direction`, and if the events pile up, end the loop before they do."
            )
