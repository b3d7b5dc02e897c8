"""Rise, settling and peak times, and the other measures of a step response.

A search with no derivative finds each time. An op then returns it as a root of y(t) = level or of ẏ(t) = 0, so
the implicit function theorem gives it derivatives of every order.
"""

from typing import Any

import numpy as np

from owlad.builders.builtin import build_aiso
from owlad.control.arguments import aliased, block, every_item, real
from owlad.control.derivative_checks import Deferred, doubtful
from owlad.control.lti.balancing import balanced
from owlad.control.lti.flows import exponential
from owlad.control.lti.responses import dcgain
from owlad.control.lti.statespace import StateSpace, is_discrete, period, read
from owlad.control.time.event_search import find_events
from owlad.control.time.events import EVENTS, Kind
from owlad.control.time.responses import free_run
from owlad.core.broadcasting import cast
from owlad.core.spec import Value, Values
from owlad.errors import ArgumentError, ShapeError
from owlad.maths import get_fancy
from owlad.modes.forward import push_forward
from owlad.modes.reverse import Pullback
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import release

_NAME = "step_info"
_UNDEFINED = (
    "step_info: {} has no derivative here, and it is given as NaN. The response is unstable, or its final value is "
    "zero, or it never reaches the limit in question."
)
_TIED = (
    "step_info: {} has a jump or a kink here, since the response just touches a limit or has two equal extremes. The "
    "derivative holds on one side at most."
)
_HIDDEN = (
    "step_info: a mode that is not stable is hidden from this response. The derivative is right only for changes that "
    "keep it hidden. Take that mode out of the model."
)


def step_info(
    sys: Any,
    timepts: Any = None,
    timepts_num: Any = None,
    final_output: Any = None,
    *,
    SettlingTimeThreshold: Any = 0.02,
    RiseTimeLimits: Any = (0.1, 0.9),
    **short_names: Any,
) -> Any:
    """python-control's measures of the response to a unit step, with each time located exactly.

    Parameters
    ----------
    timepts
        A final time, or times whose last is that. By default the response is followed for ever. Also `T`.
    timepts_num
        Ignored, since there is no grid. Also `T_num`.
    final_output
        The value that the limits refer to, if not `dcgain`: a number, or (outputs, inputs). Also `yfinal`.
    SettlingTimeThreshold, RiseTimeLimits
        Fractions of the final value.

    Returns
    -------
    dict, or for several inputs or outputs, lists of them: ``info[output][input]``
        "RiseTime" is from first reaching one limit to first reaching the other, and "SettlingMin" and "SettlingMax"
        are the extremes after that. "SettlingTime" is when the response last enters the band. "Overshoot" and
        "Undershoot" are percentages of "SteadyStateValue". "Peak" is the largest |y|, at "PeakTime", which is ∞ if
        the response only approaches it. In discrete time, times are samples. If the response is unstable, "Peak" and
        "PeakTime" are ∞, and the rest NaN.

    Examples
    --------
    >>> from owlad.control import tf
    >>> info = step_info(tf([1], [1, 1.2, 1]))
    >>> print(info["PeakTime"].round(6), info["Overshoot"].round(6))  # π / 0.8, and 100 exp(−0.75π)
    3.926991 9.478022
    """
    timepts, _, final = aliased(_NAME, short_names, T=timepts, T_num=timepts_num, yfinal=final_output)
    sys = read(_NAME, sys)
    limits = _limits(RiseTimeLimits, SettlingTimeThreshold, sys.A.dtype)
    horizon = None if timepts is None else _horizon(timepts, sys.A.dtype)
    final = None if final is None else _final_values(final, sys)

    def measures(i: int, j: int) -> dict[str, Value]:
        channel = StateSpace(sys.A, sys.B[:, j : j + 1], sys.C[i : i + 1], sys.D[i : i + 1, j : j + 1], sys.dt)
        return _measures(balanced(channel), None if final is None else final[i, j], horizon, limits)

    table = [[measures(i, j) for j in range(sys.D.shape[1])] for i in range(len(sys.D))]
    return table[0][0] if sys.D.shape == (1, 1) else table


def _limits(rise: Any, threshold: Any, dtype: np.dtype) -> Value:
    """The two limits of the rise, and the threshold of settling."""
    rise, threshold = real(_NAME, "RiseTimeLimits", rise), real(_NAME, "SettlingTimeThreshold", threshold)
    if rise.shape != (2,) or not np.all(every_item((rise[0] >= 0) & (rise[0] < rise[1]) & (rise[1] <= 1))):
        raise ArgumentError(f"{_NAME}: RiseTimeLimits must be two rising fractions, such as (0.1, 0.9), not {rise}.")
    if threshold.shape or not np.all(every_item((threshold >= 1e-9) & (threshold < 1))):
        raise ArgumentError(f"{_NAME}: SettlingTimeThreshold must be a fraction from 1e-9 to 1, not {threshold}.")
    return np.concatenate([cast(rise, dtype), cast(threshold, dtype)[None]])


def _horizon(timepts: Any, dtype: np.dtype) -> Value:
    times = real(_NAME, "timepts", timepts).reshape(-1)
    if not len(times) or not np.all(every_item((times[-1] > 0) & (times[-1] < np.inf))):
        raise ArgumentError(f"{_NAME}: timepts must end at a positive, finite time. Leave it out for no end.")
    return cast(times[-1], dtype)


def _final_values(given: Any, sys: StateSpace) -> Value:
    final = cast(real(_NAME, "final_output", given), sys.A.dtype)
    if final.size != 1 and final.shape != sys.D.shape:
        raise ShapeError(f"{_NAME}: final_output has shape {final.shape}. Give a number, or shape {sys.D.shape}.")
    return np.broadcast_to(final.reshape(()) if final.size == 1 else final, sys.D.shape)


def _measures(sys: StateSpace, final: Value, horizon: Value, limits: Value) -> dict[str, Value]:
    """The measures of a system with one input and one output."""
    discrete, limit = is_discrete(sys), real(_NAME, "the gain", dcgain(sys))
    final, end = limit if final is None else final, sys.A.dtype.type(np.inf) if horizon is None else horizon
    if discrete and horizon is not None:
        end = np.floor(end / period(sys) * (1 + 8 * np.finfo(end.dtype).eps))
    numbers = np.concatenate([np.stack([sys.D[0, 0], limit, final, end]), limits])
    times, kinds, tied, flags = find_events(sys.A, sys.B, sys.C, numbers, discrete=discrete)
    unstable, vanishes, hidden, above = kinds[-1] == Kind.NEVER, flags[0], flags[1], flags[2]
    limit, final = np.where(unstable, 1, limit), np.where(unstable, 1, final)
    at_end = kinds == Kind.END
    if horizon is not None:
        times = np.where(at_end, end, times)
    if discrete:
        y = _at_samples(sys, np.where(np.arange(len(EVENTS)) < 3, 0, times).astype(np.int64))
        times = times * period(sys)
    else:
        low, high, band = limits[0], limits[1], np.where(above, 1 + limits[2], 1 - limits[2])
        times, y = _at_roots(sys, times, kinds, final * np.stack([low, high, band, *[high] * 5]))
    if horizon is None:
        times, y = np.where(at_end, np.inf, times), np.where(at_end, limit, y)
    time, y, tied, never = (_by_event(x) for x in (times, y, tied, kinds == Kind.NEVER))

    rising = final > 0
    furthest, reverse = np.where(rising, y["max"], y["min"]), np.where(rising, -y["min"], -y["max"])
    overshoot, undershoot = (x / np.where(vanishes, np.inf, final) for x in (furthest - final, reverse))

    def measure(key: str, x: Value, ties: Value, missing: Value = False, relative: bool = False) -> Value:
        missing = unstable | missing
        x = np.where(missing, np.inf if key.startswith("Peak") else np.nan, x)[()]
        undefined = missing | (vanishes & relative)
        return _checked(key, x, undefined, ties & ~undefined, hidden)

    table = {
        "RiseTime": (time["high"] - time["low"], tied["low"] | tied["high"], never["high"], True),
        "SettlingTime": (time["settled"], tied["settled"], never["settled"]),
        "SettlingMin": (np.where(y["late_min"] < final, y["late_min"], final), tied["late_min"]),
        "SettlingMax": (np.where(y["late_max"] > final, y["late_max"], final), tied["late_max"]),
        "Overshoot": (_percent(overshoot), np.where(rising, tied["max"], tied["min"]), False, True),
        "Undershoot": (
            _percent(undershoot),
            np.where(rising, tied["min"], tied["max"]) & (undershoot > 0),
            False,
            True,
        ),
        "Peak": (np.where(y["peak"] < 0, -y["peak"], y["peak"]), tied["peak"]),
        "PeakTime": (time["peak"], tied["peak"]),
        "SteadyStateValue": (final, np.False_),
    }
    return {key: measure(key, *row) for key, row in table.items()}


def _by_event(x: Value) -> dict[str, Value]:
    return {name: x[i] for i, name in enumerate(EVENTS)}


def _percent(fraction: Value) -> Value:
    return np.where(fraction > 0, 100 * fraction, 0)


def _checked(key: str, x: Value, undefined: Value, tied: Value, hidden: Value) -> Value:
    """`x`, whose derivative warns where it is in doubt, but only if this measure is used."""
    if not isinstance(x, Traced):
        return release(x)

    def flagged() -> Value:
        y = doubtful(doubtful(x, hidden, _HIDDEN), tied, _TIED.format(key))
        return doubtful(y, undefined, _UNDEFINED.format(key), undefined=True)

    return Deferred(flagged, (), x.dtype)


def _at_samples(sys: StateSpace, counts: Value) -> Value:
    """The step response at these samples."""
    # The run's length is rounded up, so that a compiled graph serves for many systems.
    bits = np.max(every_item(np.sum(np.max(counts) >= 4 ** np.arange(4, 16))))
    held = np.eye(1, len(sys.A) + 1, len(sys.A), sys.A.dtype)
    states = free_run(block([[sys.A, sys.B], [held]]), held, 4 ** (4 + int(bits)))[0]
    return get_fancy(states, counts) @ block([[sys.C, sys.D]])[0]


def _at_roots(sys: StateSpace, times: Value, kinds: Value, levels: Value) -> tuple[Value, Value]:
    """The events' times with their derivatives, and the step response at them."""
    held = np.eye(1, len(sys.A) + 1, len(sys.A), sys.A.dtype)
    generator, output = block([[sys.A, sys.B], [0 * held]]), block([[sys.C, sys.D]])
    turning, moves = kinds == Kind.TURNING, (kinds == Kind.CROSSING) | (kinds == Kind.TURNING)
    # The state (x, u) that starts at (0, 1) gives y, and the one that starts at (B, 0) gives ẏ.
    rows = output - np.where(turning, 0, levels)[:, None] * held
    starts = np.where(turning[:, None], generator[:, -1], held)
    times = np.where(moves, _event_time(times, moves, generator, rows, starts), times)
    return times, _residual(times, generator, output, held)


def _residual(t: Value, G: Value, row: Value, start: Value) -> Value:
    """row·exp(Gt)·start for each event."""
    # Half of the flow takes the fast modes out of each vector. Otherwise they would both magnify its rounding.
    half = exponential(t[..., None, None] / 2 * G[..., None, :, :])
    return ((row[..., None, :] @ half) @ (half @ start[..., None]))[..., 0, 0]


def _factor(t: Value, moves: Value, G: Value, row: Value, start: Value) -> Value:
    """−1 over the residual's slope in time, so that dt = factor·dr."""
    slope = _residual(t, G, row @ G, start)
    return np.where(moves, -1 / np.where(moves, slope, 1), 0)


def _time_df(idxs: list[int], cp: Value, inputs: Values, tangents: Values) -> Value:
    change = push_forward(lambda *system: [_residual(cp, *system)], inputs[2:], tangents[2:])[1][0]
    return _factor(cp, *inputs[1:]) * change


def _time_dr(idxs: list[int], inputs: Values, cp: Value, ca: Value) -> list[Value]:
    pullback = Pullback(lambda *system: [_residual(cp, *system)], inputs[2:])
    adjoints = [0 * cp, None, *pullback([_factor(cp, *inputs[1:]) * ca], last=True)]
    return [adjoints[i] for i in idxs]


def _time_ff(hint: np.ndarray, moves: np.ndarray, *system: np.ndarray) -> np.ndarray:
    shape = np.broadcast_shapes(hint.shape, *((*x.shape[:-2], 1) for x in system))
    return np.broadcast_to(hint, shape).copy()


_event_time = build_aiso("step_event_time", _time_ff, _time_df, _time_dr, cores=(1, 1, 2, 2, 2))
"""``(hint, moves, G, rows, starts) -> hint``, as the root of `_residual` where `moves` is set."""
