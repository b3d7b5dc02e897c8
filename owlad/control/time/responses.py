"""Responses to steps, impulses, initial states and sampled inputs. They are exact, not integrated."""

import warnings
from typing import Any

import numpy as np

from owlad.control.arguments import block, every_item, real, vector
from owlad.control.lti.balancing import state_scales
from owlad.control.lti.blocks import is_zero
from owlad.control.lti.flows import exponential
from owlad.control.lti.plans import States
from owlad.control.lti.statespace import StateSpace, as_given, is_discrete, period, read
from owlad.control.time.recursion import recursion
from owlad.core.broadcasting import cast
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths import get_fancy
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import release

LONGEST_RUN = 2**17
"""A discrete response at a few times beyond this many samples is found by squaring A, and not by stepping."""


def step_response(sys: Any, t: Any, *, return_states: bool = False) -> Value:
    """The outputs after a unit step in each input at time 0, from rest.

    Parameters
    ----------
    t
        Times, in any order and with any spacing. They may be traced. In discrete time they are
        multiples of the sample time.
    return_states
        Give ``(outputs, states)``. The states are laid out as the outputs are.

    Returns
    -------
    array of shape (outputs, inputs, times)

    Examples
    --------
    >>> from owlad.control import tf
    >>> step_response(tf([1], [1, 1]), [0, np.log(2)]).round(6)
    array([[[0. , 0.5]]])
    """
    name = "step_response"
    sys = read(name, sys, States.OWN if return_states else States.HIDDEN)
    (n, m), (A, B, scales) = sys.B.shape, _scaled(sys, sys.B)
    # The state (x, u) starts at (0, I), with a row for each input, and then evolves freely.
    start = np.eye(m, n + m, n, A.dtype)
    x = _free(block([[A, B], [start * is_discrete(sys)]]), start, _clock(name, sys, t))[..., :n]
    return _results(sys, x * scales, sys.D.T[:, None], return_states)


def impulse_response(sys: Any, t: Any, *, return_states: bool = False) -> Value:
    """The outputs C·exp(At)·B after an impulse of unit area in each input at time 0, from rest.

    In discrete time the input is 1 / dt for one sample. In continuous time the impulse that D passes
    on is left out, with a warning. The arguments and the result are as in `step_response`.

    Examples
    --------
    >>> from owlad.control import tf
    >>> impulse_response(tf([1], [1, 1]), [0, np.log(2)]).round(6)
    array([[[1. , 0.5]]])
    """
    name = "impulse_response"
    sys = read(name, sys, States.OWN if return_states else States.HIDDEN)
    clock, (n, m), (A, B, scales) = _clock(name, sys, t), sys.B.shape, _scaled(sys, sys.B)
    if is_discrete(sys):
        start = np.eye(m, n + m, n, A.dtype)
        x = _free(block([[A, B], [0 * start]]), start, clock) / period(sys)
        return _results(sys, x[..., :n] * scales, x[..., n:] @ sys.D.T, return_states)
    if np.any(every_item(np.any(sys.D != 0))):
        warnings.warn(f"{name}: D is not zero, so the output has an impulse at time 0. It is left out.", stacklevel=2)
    return _results(sys, _free(A, B.T, clock) * scales, 0, return_states)


def initial_response(sys: Any, t: Any, x0: Any, *, return_states: bool = False) -> Value:
    """The outputs C·exp(At)·x₀ from the state `x0` at time 0, with no input.

    `t` and `return_states` are as in `step_response`. One number for `x0` stands for every state.

    Returns
    -------
    array of shape (outputs, times)

    Examples
    --------
    >>> from owlad.control import ss
    >>> initial_response(ss(-1, 1, 1, 0), [0, np.log(2)], 3).round(6)
    array([[3. , 1.5]])
    """
    name = "initial_response"
    sys = as_given(name, sys)
    A, start, scales = _scaled(sys, _initial_state(name, sys, x0)[:, None])
    return _results(sys, _free(A, start.T, _clock(name, sys, t))[0] * scales, 0, return_states)


def forced_response(sys: Any, t: Any, u: Any, x0: Any = 0, *, return_states: bool = False) -> Value:
    """The outputs for an input that is linear between its samples `u`, from the state `x0` at ``t[0]``.

    Parameters
    ----------
    t
        Rising times, with any spacing. They may be traced. Give a time twice for a jump in the input.
        In discrete time they are whole samples apart.
    u
        Of shape (inputs, times), or (times,) for one input. A number is a constant in every input.

    Returns
    -------
    array of shape (outputs, times)

    Examples
    --------
    >>> from owlad.control import tf
    >>> forced_response(tf([1], [1, 0]), [0, 1, 3], [0, 1, 3]).round(6)  # A ramp, integrated.
    array([[0. , 0.5, 4.5]])
    """
    name = "forced_response"
    shows_states = return_states or not (np.isscalar(x0) and is_zero(x0))
    sys = read(name, sys, States.OWN if shows_states else States.HIDDEN)
    t = vector(name, "t", real(name, "t", t))
    if not len(t) or not np.all(every_item(np.all(np.isfinite(t)) & np.all(t[1:] >= t[:-1]))):
        raise ArgumentError(f"{name}: give at least one time. The times must be finite, and must not decrease.")
    u, (A, B, scales) = _input(name, sys, u, len(t)), _scaled(sys, sys.B)
    start = (_initial_state(name, sys, x0) / scales)[None]
    if len(t) == 1 or not len(A):
        x = np.broadcast_to(start, (len(t), len(A)))
    elif is_discrete(sys):
        x = _sampled_states(A, B, start, u, _samples(name, sys, t - t[0]))
    else:
        x = _continuous_states(A, B, start, u, t)
    return _results(sys, x * scales, u @ sys.D.T, return_states)


def _scaled(sys: StateSpace, B: Value) -> tuple[Value, Value, Value]:
    """A and this B in balanced states, and the scales that give the system's own states back."""
    scales = state_scales(StateSpace(sys.A, B, sys.C, np.zeros((len(sys.C), B.shape[1]), B.dtype), sys.dt))
    return sys.A * (scales / scales[:, None]), B / scales[:, None], scales


def _results(sys: StateSpace, x: Value, direct: Value, return_states: bool) -> Any:
    """The outputs for states `x` of shape (..., times, n), with the signals on the first axis."""
    y = release(np.moveaxis(x @ sys.C.T + direct, -1, 0))
    return (y, release(np.moveaxis(x, -1, 0))) if return_states else y


def _initial_state(name: str, sys: StateSpace, x0: Any) -> Value:
    x0, n = cast(real(name, "x0", x0), sys.A.dtype), len(sys.A)
    if x0.shape not in ((), (n,), (n, 1)):
        raise ShapeError(f"{name}: x0 has shape {x0.shape}, but the system has {n} states. Give an entry for each.")
    return np.broadcast_to(x0.reshape(-1), n)


def _input(name: str, sys: StateSpace, u: Any, count: int) -> Value:
    """The input, with a row for each time."""
    u, m = cast(real(name, "u", u), sys.A.dtype), sys.B.shape[1]
    if u.shape not in ((), (m, count)) and (m, u.shape) != (1, (count,)):
        raise ShapeError(f"{name}: u has shape {u.shape}. Give (inputs, times), which is {m, count}, or one number.")
    return np.broadcast_to(u, (m, count)).T


def _clock(name: str, sys: StateSpace, t: Any) -> Value:
    """The times since 0: as floats, or in discrete time as whole numbers of samples."""
    t = vector(name, "t", real(name, "t", t))
    if not np.all(every_item(np.all((t >= 0) & (t < np.inf)))):
        raise ArgumentError(f"{name}: the response starts at time 0, so the times must be finite and not negative.")
    return _samples(name, sys, t) if is_discrete(sys) else t if t.dtype.kind == "f" else t.astype(float)


def _samples(name: str, sys: StateSpace, t: Value) -> Value:
    counts = t / period(sys)
    slack = np.minimum(1e-6 * (1 + counts), 0.1)
    if np.any(every_item(np.any(np.abs(counts - np.rint(counts)) > slack))):
        raise ArgumentError(
            f"{name}: the system is discrete, so the times must be multiples of dt = {period(sys)}. "
            "Use t = dt * np.arange(count)."
        )
    return np.rint(counts).astype(np.int64)


def _is_even(t: Value) -> bool:
    """Whether the times are plain and rise in equal steps, so that one exponential serves for all."""
    if isinstance(t, Traced) or len(t) < 3 or t[-1] <= t[0]:
        return False
    return bool(np.all(np.abs(t - np.linspace(t[0], t[-1], len(t))) <= 4 * np.spacing(max(-t[0], t[-1]))))


def _free(A: Value, start: Value, clock: Value) -> Value:
    """The states, of shape (rows, times, n), that follow with no input from each row of `start`."""
    if clock.dtype.kind == "i":
        last = int(np.max(every_item(np.max(clock, initial=0))))
        if last > max(LONGEST_RUN, 16 * len(clock)):
            return _powers(A, start, clock, last.bit_length())
        return get_fancy(free_run(A, start, last + 1), (slice(None), clock))
    if _is_even(clock):
        first, step = A.dtype.type(clock[0]), A.dtype.type((clock[-1] - clock[0]) / (len(clock) - 1))
        return free_run(exponential(step * A), start @ exponential(first * A).T if first else start, len(clock))
    return np.moveaxis(exponential(cast(clock, A.dtype)[:, None, None] * A) @ start.T, -1, 0)


def free_run(A: Value, start: Value, count: int) -> Value:
    """The first `count` states of x⁺ = Ax, from each row of `start`."""
    rest = np.zeros((len(start), count - 1, len(A)), A.dtype)
    return recursion(A[None], np.concatenate([start[:, None], rest], axis=1))


def _powers(A: Value, start: Value, exponents: Value, bits: int) -> Value:
    """Aᵏ times each row of `start` for each of the exponents k, by repeated squaring."""
    states = np.broadcast_to(start[:, None], (len(start), len(exponents), len(A)))
    for bit in range(bits):
        A = A @ A if bit else A
        states = np.where((exponents & 2**bit != 0)[:, None], states @ A.T, states)
    return states


def _continuous_states(A: Value, B: Value, start: Value, u: Value, t: Value) -> Value:
    # Over one step, in time from 0 to 1, the input and its rise are further states of a free system.
    (n, m), even = B.shape, _is_even(t)
    steps = (t[-1:] - t[0]) / (len(t) - 1) if even else t[1:] - t[:-1]
    rates = np.pad(block([[A, B]]), ((0, 2 * m), (0, m)))
    ramp = np.diag(np.repeat([0, 1], [n, m]), m).astype(A.dtype)
    flow = exponential(cast(steps, A.dtype)[:, None, None] * rates + ramp)[:, :n]
    held = np.concatenate([u[:-1], u[1:] - u[:-1]], axis=1)
    pushes = held @ flow[0, :, n:].T if even else (flow[..., n:] @ held[..., None])[..., 0]
    return recursion(flow[..., :n], np.concatenate([start, pushes]))


def _sampled_states(A: Value, B: Value, start: Value, u: Value, counts: Value) -> Value:
    # The input at each sample lies between the last given one that is not later, and the next.
    samples = np.arange(np.max(every_item(counts[-1])))
    before = np.minimum(np.searchsorted(counts, samples, side="right"), len(counts) - 1) - 1
    table = np.concatenate([cast(counts[:, None], u.dtype), u], axis=1)
    left, right = get_fancy(table, before), get_fancy(table, before + 1)
    share = (cast(samples[:, None], u.dtype) - left[:, :1]) / np.maximum(right[:, :1] - left[:, :1], 1)
    u = (left + share * (right - left))[:, 1:]
    return get_fancy(recursion(A[None], np.concatenate([start, u @ B.T])), counts)
