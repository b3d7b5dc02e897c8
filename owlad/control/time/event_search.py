"""The op that searches a step response for its events, and checks them. It has no derivative."""

import warnings
from typing import Any

import numpy as np

from owlad.builders.builtin import build_op
from owlad.control.derivative_checks import check_finite
from owlad.control.lti.flows import exponential
from owlad.control.lti.reduction import minimal
from owlad.control.time.events import EVENTS, Event, Kind, Search
from owlad.control.time.recursion import recursion
from owlad.control.time.transient import Transient
from owlad.errors import LinAlgError
from owlad.linalg import AccuracyWarning


def _is_stable(A: np.ndarray, discrete: bool, margin: float = 2e-15) -> bool:
    """Whether every pole is stable by more than this fraction of the largest."""
    poles = np.linalg.eigvals(A)
    growth = np.abs(poles) - 1 if discrete else poles.real
    return bool(np.all(growth < -margin * np.abs(poles).max(initial=0)))


def _search(A: np.ndarray, B: np.ndarray, C: np.ndarray, numbers: np.ndarray, discrete: bool) -> tuple[Any, ...]:
    direct, limit, final, horizon, *limits = numbers
    hidden = not _is_stable(A, discrete)
    a, b, c = minimal((A, B, C, np.zeros((1, 1))), discrete)[:3] if hidden else (A, B, C)
    if not (np.isfinite(limit) and _is_stable(a, discrete)):
        if _is_stable(a, discrete, margin=1e-4):  # Then only rounding has made the gain infinite.
            _check(np.inf, hidden, discrete)
        return *_columns([Event()] * len(EVENTS)), np.zeros(3, bool)
    if not len(a):  # A static gain gets a state that does nothing.
        a, b, c = np.array([[0.5 if discrete else -1.0]]), np.zeros((1, 1)), np.zeros((1, 1))
    search = Search(Transient(a, b[:, 0], c[0], discrete), direct, limit, final, horizon)
    times, kinds, values, tied = _columns(search.events(*limits))
    if discrete:
        y = _samples(A, B, C, times.astype(int))
    else:
        y, slope, curvature = _response(A, B, C, times)
        tied |= (kinds == Kind.CROSSING) & (np.abs(slope) * times < 1e-9 * np.abs(values - limit))
        tied |= (kinds == Kind.TURNING) & (np.abs(curvature) * times**2 < 1e-9 * np.abs(values - limit))
    error = np.abs(y + direct - values).max(where=kinds < Kind.END, initial=search.rounding / 10)
    _check(error / (search.size or 1), hidden, discrete)
    above = abs(values[EVENTS.index("settled")]) > abs(final)
    return times, kinds, values, tied, np.array([not search.final, hidden, above])


def _columns(events: list[Event]) -> list[np.ndarray]:
    return [np.array(column) for column in zip(*events, strict=True)]


@np.errstate(all="ignore")
def _response(A: np.ndarray, B: np.ndarray, C: np.ndarray, times: np.ndarray) -> list[np.ndarray]:
    """The step response without its feedthrough, and its first two derivatives, computed afresh."""
    flows = exponential(times[:, None, None] * np.pad(np.hstack([A, B]), ((0, 1), (0, 0))))[:, :-1]
    return [x[:, 0, 0] for x in (C @ flows[..., -1:], C @ flows[..., :-1] @ B, C @ A @ flows[..., :-1] @ B)]


@np.errstate(all="ignore")
def _samples(A: np.ndarray, B: np.ndarray, C: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The discrete step response without its feedthrough, computed afresh."""
    return recursion(A[None], np.minimum(np.arange(counts.max() + 2), 1)[:, None] * B.T)[counts] @ C[0]


def _check(error: float, hidden: bool, discrete: bool) -> None:
    cause = "The poles are too far apart, or too sensitive: take the fastest out of the model."
    if discrete:
        cause = "The poles are too crowded for a polynomial to hold: give them as such, or sample in state space."
    if hidden:
        cause = "A pole that is not stable is cancelled by a zero: take that pair out of the model."
    if not error < 1e-3:
        raise LinAlgError(f"step_info: rounding swamps the step response. {cause}")
    if error > 1e-6:
        warnings.warn(f"step_info: the response is right only to {error:.0e}. {cause}", AccuracyWarning, stacklevel=2)


def _ff(A: np.ndarray, B: np.ndarray, C: np.ndarray, numbers: np.ndarray, discrete: bool) -> Any:
    def one(A: np.ndarray, B: np.ndarray, C: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, ...]:
        A, B, C, numbers = (x.astype(float) for x in (A, B, C, numbers))
        times, kinds, _, tied, flags = _search(A, B, C, numbers, discrete)
        return times, kinds, tied, flags

    check_finite("step_info", A, B, C, numbers[..., 0])
    each = np.vectorize(one, [A.dtype, np.int64, bool, bool], signature="(n,n),(n,m),(p,n),(k)->(e),(e),(e),(f)")
    return each(A, B, C, numbers)


find_events = build_op("find_step_events", _ff, cores=(2, 2, 2, 1), constant=True)
"""``find_events(A, B, C, numbers)`` gives the times and kinds of the `EVENTS`, which are tied, and three flags.

`numbers` are D, the response's limit, the final value, the horizon, the two limits of the rise, and the threshold.
The flags say that the final value is zero, that an unstable mode is hidden, and that the response settles from above.
"""
