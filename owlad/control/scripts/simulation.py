"""`input_output_response`: the simulation of python-control's nonlinear systems."""

from typing import Any

import control as ct
import numpy as np
from control.timeresp import _timeresp_aliases

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import hold
from owlad.compiler import scan
from owlad.control.arguments import every_item
from owlad.control.scripts.covering import covers, is_plain
from owlad.control.scripts.models import model_of
from owlad.control.scripts.nonlinear import as_vector
from owlad.core.spec import Keywords, Value
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from owlad.maths import get_fancy
from owlad.maths.ops.comparisons import detach
from owlad.rewriting.runtime import resolve
from owlad.scipy.frame.covering import unsupported
from owlad.scipy.frame.objects import doubles, kept
from owlad.solvers import odeint

_NAME = "input_output_response"

_TOLERANCES = {"rtol": 1e-9, "atol": 1e-11}
"""The loosest that are used. python-control's own would leave three digits in a response, and fewer in its slope."""

_MOST_CORNERS = 24

_HARMLESS = {"method", "first_step", "jac", "dense_output"}


@covers(ct.input_output_response, aliases=_timeresp_aliases, is_sharper=True)
def _input_output_response(
    sys: Any,
    timepts: Any = None,
    inputs: Any = 0.0,
    initial_state: Any = 0.0,
    params: Any = None,
    ignore_errors: Any = False,
    transpose: Any = False,
    return_states: Any = False,
    squeeze: Any = None,
    solve_ivp_kwargs: Any = None,
    evaluation_times: Any = "T",
    *,
    solve_ivp_method: Any = None,
    method: Any = None,
) -> Any:
    if isinstance(sys, list | tuple):
        rest = timepts, inputs, initial_state, params, ignore_errors, transpose, return_states, squeeze
        each = resolve(ct.input_output_response)
        return ct.TimeResponseList([each(one, *rest, solve_ivp_kwargs, evaluation_times) for one in sys])
    if not isinstance(sys, ct.NonlinearIOSystem):
        raise ArgumentTypeError(f"{_NAME} cannot take a {type(sys).__name__}. Convert it with control.ss.")
    options = dict(solve_ivp_kwargs or {})
    times, shown = doubles(timepts), options.pop("t_eval", evaluation_times)
    if shown is None:
        raise unsupported(_NAME, "`evaluation_times=None`", "The solver's own steps have no derivative: give times.")
    shown = times if isinstance(shown, str) else doubles(shown)
    signal = _Input(times, _rows(inputs, len(times), sys.ninputs))
    x0, u = as_vector(_NAME, "the initial state", initial_state, sys.nstates), signal.on(shown)
    model = model_of(sys, params)
    model.check(times[0], x0, signal.at(times[0]))

    if not len(x0):
        x = np.zeros((len(shown), 0))
    elif sys.isctime():
        grid = shown if shown is times else np.concatenate([times[:1], shown])
        x = value_of(odeint(_slope, x0, grid, (model, signal), **_settings(options, signal)))[-len(shown) :]
    else:
        _check_spacing(shown, sys.dt)
        x = _iterated(model, shown, x0, u)
    y = _outputs(model_of(sys, params, verifies=True), shown, x, u)
    return resolve(ct.TimeResponseData)(
        *(kept(shown), kept(y.T), kept(x.T) if len(x0) else None, kept(u.T)),
        issiso=sys.issiso(),
        output_labels=sys.output_labels,
        state_labels=sys.state_labels if len(x0) else None,
        input_labels=sys.input_labels,
        title=f"Input/output response for {sys.name}",
        transpose=transpose,
        return_x=return_states,
        squeeze=squeeze,
        sysname=sys.name,
        params=params,
    )


def _settings(options: Keywords, signal: "_Input") -> Keywords:
    """The arguments of `odeint`, for those of `solve_ivp`."""
    if others := options.keys() - _HARMLESS - {"max_step", *_TOLERANCES}:
        raise unsupported(_NAME, f"`{min(others)}` in solve_ivp_kwargs", "Leave it out, or use owlad.solvers.odeint.")
    tolerances = {name: min(most, np.min(options.get(name, most))) for name, most in _TOLERANCES.items()}
    return {**tolerances, "max_step": min(options.get("max_step", np.inf), signal.longest_step)}


def _rows(inputs: Any, count: int, width: int | None) -> list[Value]:
    """Each input as a number, if it is given as a constant, or else as a vector over the `count` times."""
    if isinstance(inputs, list | tuple) and len(inputs) != count:
        parts = list(map(doubles, inputs))
        rows = [row for x in parts for row in ([x] if x.shape in ((), (count,)) else x)]
    elif (given := doubles(inputs)).ndim:
        rows = list(given) if given.ndim > 1 else [given]
    else:
        rows = [given] * (1 if width is None else width)
    if width not in (None, len(rows)) or any(row.shape not in ((), (count,)) for row in rows):
        shapes = ", ".join(str(row.shape) for row in rows)
        raise ShapeError(f"{_NAME}: give {width} input(s), each a number or of shape ({count},), not of {shapes}.")
    return rows


class _Input:
    """The inputs, joined by straight lines between the times.

    The solver starts again at each corner that it sees. Where there are many, at fixed times, that costs more than
    stepping through them. They are then hidden, and `longest_step` keeps the solver from missing one.
    """

    def __init__(self, times: Value, rows: list[Value]) -> None:
        self.times, self.rows = times, rows
        self.corners = [_corners(times, row) for row in rows]
        most = max((len(places) for places, _ in self.corners if places is not None), default=0)
        self.hides_corners = most > _MOST_CORNERS and is_plain(times) and _is_nearly_even(times)
        self.longest_step = np.min(np.diff(times)) if self.hides_corners else np.inf

    def at(self, t: Value) -> Value:
        """The inputs at one time, or along the last axis at several."""
        joined = _on_chord if self.hides_corners else np.interp
        values = [
            np.broadcast_to(row, t.shape) if times is None else joined(t, times, row) for times, row in self.corners
        ]
        return np.stack(values, axis=-1) if values else np.zeros((*t.shape, 0))

    def on(self, times: Value) -> Value:
        """The inputs at `times`, a row for each."""
        if times is self.times and self.rows:
            return np.stack([np.broadcast_to(row, times.shape) for row in self.rows], axis=-1)
        return self.at(times)


def _is_nearly_even(times: np.ndarray) -> bool:
    return bool(np.min(np.diff(times)) > np.mean(np.diff(times)) / 10)


def _on_chord(t: Value, times: np.ndarray, row: Value) -> Value:
    """`np.interp`, with the choice of the chord out of the solver's sight. The slope in `t` is still there."""
    k = np.searchsorted(times[1:-1], detach(t))
    start, value, slope = (get_fancy(x, k) for x in (times, row, np.diff(row) / np.diff(times)))
    return value + slope * (t - start)


def _corners(times: Value, row: Value) -> tuple[Value, Value]:
    """The times and values at which an input bends, each of which the solver must step to. A constant has no times."""
    if not row.ndim or not is_plain(row):
        return times if row.ndim else None, row
    if np.all(row == row[0]):
        return None, row[0]
    is_flat = (row[:-2] == row[1:-1]) & (row[1:-1] == row[2:])
    places = np.flatnonzero(np.concatenate([[True], ~is_flat, [True]]))
    return times[places], row[places]


def _slope(x: Value, t: Value, model: Any, signal: _Input) -> Value:
    t = doubles(t)
    return hold(model.rates(t, value_of(x), signal.at(t)))


def _check_spacing(times: Value, dt: Value) -> None:
    steps = np.diff(times)
    period = steps[:1] if dt is True else value_of(dt)
    if not np.all(every_item(np.all(np.isclose(steps, period)))):
        raise ArgumentError(f"{_NAME}: the system is discrete, so the times must rise in equal steps of dt = {dt}.")


def _iterated(model: Any, times: Value, x0: Value, u: Value) -> Value:
    def step(x: Value, row: tuple[Value, Value]) -> tuple[Value, Value]:
        return hold(model.rates(doubles(row[0]), value_of(x), value_of(row[1]))), x

    return value_of(scan(step, hold(x0), (hold(times), hold(u)))[1])


def _outputs(model: Any, times: Value, x: Value, u: Value) -> Value:
    def step(nothing: None, row: tuple[Value, ...]) -> tuple[None, Value]:
        return None, hold(model.outputs(*map(doubles, row)))

    return value_of(scan(step, None, (hold(times), hold(x), hold(u)))[1])
