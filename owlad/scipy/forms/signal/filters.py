"""Recursive filters, as one section or a cascade, and in one direction or both."""

import math
import operator
from typing import Any

import numpy as np
import scipy.signal

from owlad.builders.composite import composite
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ShapeError
from owlad.linalg.arguments import floats
from owlad.maths.ops.assertions import nonzero_or
from owlad.maths.ops.shapes import as_axis
from owlad.scipy.forms.signal.recursion import final_state, fixed_cascade, from_rest, recursive_filter, resized
from owlad.scipy.forms.sizes import as_length
from owlad.scipy.frame.arguments import as_array
from owlad.scipy.frame.covering import covers, unsupported
from owlad.scipy.frame.objects import provided
from owlad.tracing.traced import Traced

Cascade = list[tuple[Value, Value]]

_PADDINGS: dict[Any, dict[str, Any]] = {
    "odd": {"mode": "reflect", "reflect_type": "odd"},
    "even": {"mode": "reflect"},
    "constant": {"mode": "edge"},
    None: {},
}


def _arrays(name: str, *arguments: Any) -> list[Value]:
    """The arguments in one dtype, which an integer array widens as it does in SciPy."""
    arrays = list(map(as_array, arguments))
    dtype = np.result_type(*[x.dtype for x in arrays])
    return floats(name, *[x if x.dtype == dtype else x.astype(dtype) for x in arrays])


def _normalised(name: str, b: Value, a: Value) -> tuple[Value, Value]:
    """b / a[0], and the rest of a / a[0]."""
    b, a = np.atleast_1d(b), np.atleast_1d(a)
    if not (b.ndim == a.ndim == 1 and b.size and a.size):
        raise ShapeError(f"{name}: b and a must be vectors that are not empty, not of shapes {b.shape} and {a.shape}.")
    first = nonzero_or(a[:1], message=f"{name}: a[0] must not be 0. Remove the leading zeros of a.")
    return b / first, a[1:] / first


@covers(scipy.signal.lfilter)
@composite
def lfilter(b: Any, a: Any, x: Any, axis: int, zi: Any) -> Any:
    b, a, x, *state = _arrays("lfilter", b, a, x, *[] if zi is None else [zi])
    (b, tail), axis = _normalised("lfilter", b, a), as_axis(axis, x.ndim)
    x = np.moveaxis(x, axis, -1)
    if zi is None:
        return np.moveaxis(from_rest(b, tail, x), -1, axis)
    order = max(len(b) - 1, len(tail))
    z = np.moveaxis(state[0], axis, -1) if state[0].ndim == x.ndim else None
    if z is None or z.shape[-1] != order or any(m not in (1, n) for m, n in zip(z.shape[:-1], x.shape, strict=False)):
        raise ShapeError(f"lfilter: zi must have x's shape, with {order} along the axis, but has {state[0].shape}.")
    y = recursive_filter(b, tail, x, z)
    return np.moveaxis(y, -1, axis), np.moveaxis(final_state(b, tail, x, z, y), -1, axis)


def _steady_state(name: str, b: Value, tail: Value) -> tuple[Value, Value]:
    """The state and the output that a constant input of 1 keeps."""
    message = f"{name}: the filter has a pole at 1, so it has no steady state. Its denominator must not sum to 0."
    gain, order = b.sum() / nonzero_or(1 + tail.sum(), message=message), max(len(b) - 1, len(tail))
    return np.cumsum((resized(b[1:], order) - gain * resized(tail, order))[::-1])[::-1], gain


@covers(scipy.signal.lfilter_zi)
@composite
def lfilter_zi(b: Any, a: Any) -> Value:
    return _steady_state("lfilter_zi", *_normalised("lfilter_zi", *_arrays("lfilter_zi", b, a)))[0]


@covers(scipy.signal.lfiltic)
@composite
def lfiltic(b: Any, a: Any, y: Any, x: Any) -> Value:
    b, a, *past = _arrays("lfiltic", b, a, y, *[] if x is None else [x])
    b, tail = _normalised("lfiltic", b, a)
    rest = np.zeros(max(len(b) - 1, len(tail)), b.dtype)
    y, x = (resized(np.ravel(latest_first), len(rest))[::-1] for latest_first in [*past, rest][:2])
    return final_state(b, tail, x, rest, y)


def sections(name: str, sos: Value) -> Cascade:
    """Each section's b, and the rest of its a. SciPy requires a[0] to be 1, so that has no derivative."""
    if sos.ndim != 2 or sos.shape[1] != 6 or not len(sos):
        raise ShapeError(f"{name}: sos must have shape (n_sections, 6), not {sos.shape}.")
    sos = provided(sos, sos[:, 3] == 1, f"{name}: sos[:, 3] must be all ones. Divide each section by that entry.")
    return [(row[:3], row[4:]) for row in sos]


def _cascade_from_rest(sos: Value, cascade: Cascade, x: Value) -> Value:
    if not isinstance(sos, Traced):
        return fixed_cascade(x, sos)
    for b, tail in cascade:
        x = from_rest(b, tail, x)
    return x


@covers(scipy.signal.sosfilt)
@composite
def sosfilt(sos: Any, x: Any, axis: int, zi: Any) -> Any:
    sos, x, *state = _arrays("sosfilt", np.atleast_2d(as_array(sos)), x, *[] if zi is None else [zi])
    cascade, axis = sections("sosfilt", sos), as_axis(axis, x.ndim)
    shape = (len(cascade), *x.shape[:axis], 2, *x.shape[axis + 1 :])
    x, finals = np.moveaxis(x, axis, -1), []
    if zi is None:
        return np.moveaxis(_cascade_from_rest(sos, cascade, x), -1, axis)
    if state[0].shape != shape:
        raise ShapeError(f"sosfilt: zi must have shape {shape}, not {state[0].shape}.")
    for (b, tail), z in zip(cascade, np.moveaxis(state[0], axis + 1, -1), strict=True):
        y = recursive_filter(b, tail, x, z)
        finals.append(np.moveaxis(final_state(b, tail, x, z, y), -1, axis))
        x = y
    return np.moveaxis(x, -1, axis), np.stack(finals)


@covers(scipy.signal.sosfilt_zi)
@composite
def sosfilt_zi(sos: Any) -> Value:
    (sos,) = _arrays("sosfilt_zi", sos)
    if sos.ndim != 2 or sos.shape[1] != 6:
        raise ShapeError(f"sosfilt_zi: sos must have shape (n_sections, 6), not {sos.shape}.")
    states, level = [], 1
    for row in sos:
        state, gain = _steady_state("sosfilt_zi", *_normalised("sosfilt_zi", row[:3], row[3:]))
        states.append(level * state)
        level = level * gain
    return np.stack(states)


def _both_ways(name: str, run: Function, x: Value, axis: int, padtype: Any, padlen: Any, taps: Function) -> Value:
    """Pad `x`, and filter it forwards and backwards. `run` starts from the steady state for the first sample."""
    if padtype not in _PADDINGS:
        raise ArgumentError(f"{name}: `padtype` must be 'odd', 'even', 'constant' or None, not {padtype!r}.")
    axis = as_axis(axis, x.ndim)
    x = np.moveaxis(x, axis, -1)
    n, edge = x.shape[-1], 0 if padtype is None else 3 * taps() if padlen is None else max(operator.index(padlen), 0)
    if n <= edge:
        raise ShapeError(f"{name}: x has {n} samples, but needs more than padlen, which is {edge}.")
    if edge:
        x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(edge, edge)], **_PADDINGS[padtype])
    y = run(run(x)[..., ::-1])[..., ::-1]
    return np.moveaxis(y[..., edge : edge + n], -1, axis)


@covers(scipy.signal.filtfilt)
@composite
def filtfilt(b: Any, a: Any, x: Any, axis: int, padtype: Any, padlen: Any, method: str) -> Value:
    if method != "pad":
        raise unsupported("scipy.signal.filtfilt", f"`{method=}`", "Use method='pad'.")
    b, a, x = _arrays("filtfilt", b, a, x)
    b, tail = _normalised("filtfilt", b, a)
    state, _ = _steady_state("filtfilt", b, tail)

    def run(x: Value) -> Value:
        return recursive_filter(b, tail, x, state * x[..., :1])

    return _both_ways("filtfilt", run, x, axis, padtype, padlen, lambda: len(state) + 1)


def _taps(sos: Value) -> int:
    """The number of coefficients of the cascade as one filter, not counting trailing zeros of both b and a."""
    unused = np.minimum(np.sum(sos[:, 2] == 0), np.sum(sos[:, 5] == 0))
    message = "sosfiltfilt: the default padlen differs between the items of a batch. Pass padlen."
    return 2 * len(sos) + 1 - as_length(unused, message)


@covers(scipy.signal.sosfiltfilt)
@composite
def sosfiltfilt(sos: Any, x: Any, axis: int, padtype: Any, padlen: Any) -> Value:
    sos, x = _arrays("sosfiltfilt", np.atleast_2d(as_array(sos)), x)
    cascade = sections("sosfiltfilt", sos)
    gain = math.prod(_steady_state("sosfiltfilt", b, tail)[1] for b, tail in cascade)

    def run(x: Value) -> Value:
        return _cascade_from_rest(sos, cascade, x - x[..., :1]) + gain * x[..., :1]

    return _both_ways("sosfiltfilt", run, x, axis, padtype, padlen, lambda: _taps(sos))
