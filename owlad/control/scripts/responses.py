"""Responses of python-control's linear systems in time, and the arrays with named rows in which it gives them."""

import copy
from typing import Any

import control as ct
import numpy as np
from control import statesp, timeresp

from owlad import control
from owlad.arrays.handles import Array
from owlad.control.arguments import every_item
from owlad.control.derivative_checks import doubtful
from owlad.control.lti.poles import eigenvalues
from owlad.control.scripts.conversions import matrices_of
from owlad.control.scripts.covering import covers, is_plain, known_snapshot, snapshot
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.rewriting.runtime import redirected, resolve
from owlad.scipy.frame.covering import unsupported
from owlad.scipy.frame.objects import doubles, kept


class NamedArray(Array):
    """A traced `NamedSignal`: it can be indexed by the names of its signals."""

    __slots__ = ("signal_labels", "trace_labels")
    signal_labels: Any
    trace_labels: Any

    def __getitem__(self, index: Any) -> Value:
        return super().__getitem__(self._parse_key(index) if _has_names(index) else index)

    def _parse_key(self, key: Any, **kw: Any) -> Any:
        return ct.NamedSignal(np.empty(self.shape), self.signal_labels, self.trace_labels)._parse_key(key, **kw)


def _has_names(index: Any) -> bool:
    return type(index) is str or (type(index) in (list, tuple) and any(map(_has_names, index)))


@covers(ct.NamedSignal)
def _named_signal(input_array: Any, signal_labels: Any = None, trace_labels: Any = None) -> Value:
    signal = NamedArray(doubles(input_array))
    signal.signal_labels, signal.trace_labels = signal_labels, trace_labels
    return signal


@covers(ct.forced_response, aliases=timeresp._timeresp_aliases)
def _forced_response(
    sysdata: Any,
    timepts: Any = None,
    inputs: Any = 0.0,
    initial_state: Any = 0.0,
    transpose: bool = False,
    params: Any = None,
    interpolate: bool = False,
    return_states: Any = None,
    squeeze: Any = None,
) -> Any:
    """python-control's other responses call this one."""
    if not isinstance(sysdata, ct.StateSpace | ct.TransferFunction):
        rest = transpose, params, interpolate, return_states, squeeze
        return redirected(ct.forced_response)(sysdata, timepts, inputs, initial_state, *rest)
    sys = resolve(statesp._convert_to_statespace)(sysdata)
    u = doubles(inputs).T if transpose else doubles(inputs)
    if timepts is None and not (u.ndim and sys.isdtime()):
        raise ArgumentError("forced_response: give the times. Only a discrete system's input can stand for them.")
    times = np.arange(u.shape[-1]) * _period(sys, 1.0) if timepts is None else doubles(timepts).reshape(-1)
    u = u * np.ones((sys.ninputs, len(times))) if not u.ndim else np.atleast_2d(u)
    unit_sys, stride = _in_steps(sys, times)
    if interpolate and stride > 1:
        raise unsupported("control.forced_response", "`interpolate=True`", "Give a time and an input for each sample.")
    y, x = control.forced_response(unit_sys, stride * np.arange(len(times)), u, initial_state, return_states=True)
    return resolve(ct.TimeResponseData)(
        *map(kept, (times, y, x, u)),
        issiso=sys.issiso(),
        output_labels=sys.output_labels,
        state_labels=sys.state_labels,
        input_labels=sys.input_labels,
        title=f"Forced response for {sys.name}",
        transpose=transpose,
        return_x=ct.config.defaults["forced_response.return_x"] if return_states is None else return_states,
        squeeze=squeeze,
        trace_types=["forced"],
        sysname=sys.name,
        params=params,
    )


@covers(ct.impulse_response)
def _impulse_response(sysdata: Any, *args: Any, **kw: Any) -> Any:
    """In continuous time D takes no part. python-control only tests it for a warning, which a batch could not do."""
    if isinstance(sysdata, ct.StateSpace) and sysdata.isctime(strict=True):
        sysdata = copy.copy(sysdata)
        sysdata.D = snapshot(sysdata.D)
    return redirected(ct.impulse_response)(sysdata, *args, **kw)


def _period(sys: Any, default: Value) -> Value:
    return default if sys.dt is None or sys.dt is True else doubles(sys.dt)


def _in_steps(sys: Any, times: Value) -> tuple[Any, int]:
    """The system in a unit of time that makes `times` whole numbers, and how far apart those are."""
    A, B, C, D = matrices_of(sys)
    step = (times[-1] - times[0]) / (len(times) - 1)
    if not np.all(every_item(np.all(np.isclose(np.diff(times), step)))):
        raise ArgumentError("forced_response: the times must be equally spaced. owlad.control's own takes any times.")
    if sys.isctime(strict=True):
        return control.ss(A * step, B * step, C, D), 1
    samples = step / _period(sys, step)
    strides = np.unique(every_item(np.rint(samples)))
    if len(strides) > 1 or strides[0] < 1 or not np.all(every_item(np.isclose(samples, strides[0]))):
        raise ArgumentError(f"forced_response: the times must be a whole number of samples apart, and dt = {sys.dt}.")
    return control.ss(A, B, C, D, 1), int(strides[0])


@covers(timeresp._default_time_vector)
def _default_times(sysdata: Any, N: Any = None, tfinal: Any = None, is_step: bool = True) -> Value:
    """python-control's own times. They stretch as the system slows, and that is a part of the derivative."""
    if not isinstance(sysdata, ct.LTI):
        return redirected(timeresp._default_time_vector)(sysdata, N, tfinal, is_step)
    plain_sys, plain_end = known_snapshot([sysdata, tfinal], "A response", "times")
    times = timeresp._default_time_vector(plain_sys, N, plain_end, is_step)
    if plain_sys.isdtime(strict=True):
        return kept(times * _period(sysdata, 1.0) / _period(plain_sys, 1.0))
    return kept(times * (_stretch(sysdata, times[-1]) if tfinal is None else doubles(tfinal) / plain_end))


_HORIZONS = np.outer([np.log(1000), 10 * np.pi], [1, 5]).ravel()
"""The last time is that of a decay to a thousandth, or of five cycles. An integrator multiplies it by 5."""

_MOVING_TIMES = (
    "The default times of a response follow its slowest pole, which is repeated here and so has no derivative. "
    "This derivative holds the times fixed. Give the times."
)


def _stretch(sys: Any, end: float) -> Value:
    """1, with the relative derivative of the default last time `end`."""
    A = matrices_of(sys)[0]
    if is_plain(A):
        return 1.0
    poles, repeated = eigenvalues("step_response", A)
    rates = np.concatenate([poles.real, poles.imag])
    plain_rates = snapshot(rates)
    misses = np.abs(np.abs(plain_rates)[:, None] * end / _HORIZONS - 1).min(axis=1)
    k = np.argmin(misses)
    is_repeated = repeated[k % len(A)]
    if misses[k] > (0.1 if snapshot(is_repeated) else 1e-6):  # No pole sets it, as when all are at the origin.
        return 1.0
    return doubtful(plain_rates[k] / rates[k], is_repeated, _MOVING_TIMES)
