"""The events of `solve_ivp`, which SciPy finds on plain values."""

import contextlib
import weakref
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from owlad.core.level import Level, open_levels
from owlad.core.spec import Function, Value
from owlad.errors import ConvergenceError
from owlad.scipy.forms.integrate.ivp_problem import Ivp
from owlad.scipy.forms.integrate.plain_runs import on_plain_values
from owlad.tracing.callers import warn

MAX_EVENTS = 10_000
"""The most times that one event may occur in one solve."""

MAX_STALLS = 100
"""The most solves in a row, within one transform, that an event may end as soon as they start."""

_NEARBY_STEPS = 20
_LEAD = 2e-6  # As a share of the time that has passed. It is far above the error in an event's time.
_STALLS: weakref.WeakKeyDictionary[Level, int] = weakref.WeakKeyDictionary()


class Occurrences(NamedTuple):
    """The `times` at which an event occurs, the `states` there, and their estimated `errors`, without derivatives.

    Each is differentiated at two `probes`. Both are its own time, unless the ODE's function switches there.
    """

    times: Value
    states: Value
    errors: Value
    probes: Value


@dataclass
class Events:
    """The occurrences of `each` event, and the index of the `terminal` one that ended the solve, if any did."""

    each: list[Occurrences]
    terminal: int | None


def find_events(ivp: Ivp) -> Events:
    varies = "the items of vmap differ in how often an event occurs, or in which one ends the solve. Loop over them."
    (terminal, stalled), arrays = on_plain_values("solve_ivp", varies, _search, ivp)
    _count_stalls(stalled)
    return Events([Occurrences(*arrays[i : i + 4]) for i in range(0, len(arrays), 4)], terminal)


def _search(ivp: Ivp) -> tuple[tuple[int | None, bool], list[np.ndarray]]:
    """Which event ends the solve, and whether it does so at once; and the arrays of each one's occurrences."""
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
    pairs = zip(result.t_events, result.y_events, strict=True)
    return (ended[0] if ended else None, stalled), [x for pair in pairs for x in _occurrences(ivp, result, *pair)]


def _occurrences(ivp: Ivp, result: Any, times: np.ndarray, states: np.ndarray) -> Occurrences:
    (fun, _, args, _), tolerances = ivp.functions(), ivp.tolerances()
    start, errors, probes = result.t[0], [], []
    passed = np.abs(result.t - start)
    for t, y in zip(times, states, strict=True):
        lead = _LEAD * (t - start)
        step = max(np.searchsorted(passed, abs(t - lead - start)) - 1, 0)
        sizes = np.abs(result.y[:, max(step - _NEARBY_STEPS, 0) : step + _NEARBY_STEPS]).max(axis=1)
        errors.append(10 * (tolerances["rtol"] * sizes + tolerances["atol"]))
        if lead and _switches(lambda t, y: fun(t, y, *args), t, y, result.t[step], result.y[:, step], lead):
            probes.append([t - lead, t - 2 * lead])
        else:
            probes.append([t, t])
    return Occurrences(times, states, np.array(errors), np.array(probes))


def _switches(fun: Function, t: float, y: np.ndarray, earlier: float, state: np.ndarray, lead: float) -> bool:
    """Whether `fun` jumps or bends within `lead` of (t, y), along the line that comes from an `earlier` `state`."""
    slope = (y - state) / (t - earlier)
    with contextlib.suppress(ArithmeticError, ValueError), np.errstate(all="ignore"):
        a, b, c, beyond = (np.array(fun(t + h, y + h * slope)) + 0.0 for h in lead * np.array([-3, -2, -1, 1]))
        rounding = 1e-13 * np.abs(c).max()
        return bool(np.any(np.abs(beyond - 3 * c + 2 * b) > 100 * np.abs(a - 2 * b + c) + rounding))
    return False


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
