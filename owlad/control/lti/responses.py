"""Responses to sinusoids, to constants and to steps."""

from functools import partial
from typing import Any

import numpy as np

from owlad import linalg
from owlad.builders.builtin import build_op
from owlad.control.arguments import block, every_item, real, vector
from owlad.control.derivative_checks import check_finite, doubtful
from owlad.control.lti.linearize_c2d import with_held_input
from owlad.control.lti.realisation import RANK_TOLERANCE, minimal
from owlad.control.lti.statespace import StateSpace, is_discrete, matrices, period, read
from owlad.core.broadcasting import cast
from owlad.core.level import peek
from owlad.core.spec import Value
from owlad.errors import ArgumentError, LinAlgError
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import release


def transfer(alpha: Value, beta: Value, A: Value, B: Value, C: Value, D: Value) -> Value:
    """C(sI − A)⁻¹B + D at s = α / β, which is ∞ where β = 0. Leading axes broadcast."""
    alpha, beta = alpha[..., None, None], beta[..., None, None]
    if not A.shape[-1]:
        return D + 0 * alpha
    return D + beta * (C @ linalg.linsolve(alpha * np.eye(A.shape[-1], dtype=A.dtype) - beta * A, B))


def frequency_response(sys: Any, omega: Any) -> Value:
    """G(jω) = C(jωI − A)⁻¹B + D, or G(exp(jω·dt)) in discrete time.

    Parameters
    ----------
    omega
        Frequencies in radians per unit of time. They may be traced.

    Returns
    -------
    complex, of shape (outputs, inputs, frequencies)

    Examples
    --------
    >>> from owlad.control import tf
    >>> frequency_response(tf([1], [1, 1]), [0, 1])
    array([[[1. +0.j , 0.5-0.5j]]])
    """
    sys = read("frequency_response", sys)
    omega = cast(vector("frequency_response", "omega", real("frequency_response", "omega", omega)), sys.A.dtype)
    points = np.exp(1j * omega * period(sys)) if is_discrete(sys) else 1j * omega
    try:
        response = transfer(points, np.ones((), omega.dtype), *matrices(sys))
    except np.linalg.LinAlgError as error:
        check_finite("frequency_response", peek(sys.A), peek(omega))
        raise LinAlgError(
            "frequency_response: one of the frequencies is a pole of the system, as ω = 0 is of an integrator, "
            "so the response there is infinite. Leave that frequency out."
        ) from error
    return release(np.moveaxis(response, 0, -1))


def dcgain(sys: Any) -> Value:
    """The steady-state gain G(0), or G(1) in discrete time: a number, or (outputs, inputs).

    An entry that contains an integrator is infinite. The gain of such a system has no derivative.

    Examples
    --------
    >>> from owlad.control import tf
    >>> print(dcgain(tf([3], [1, 2])), dcgain(tf([3], [1, 0])))
    1.5 inf
    """
    sys = read("dcgain", sys)
    A, B, C, gain = matrices(sys)
    if len(A):
        identity = np.eye(len(A), dtype=A.dtype)
        discrete = is_discrete(sys)
        A = A - identity if discrete else A
        singular, limit = _limit_at_origin(A, B, C, shifted=discrete)
        gain = gain + np.where(singular, limit, -(C @ linalg.linsolve(np.where(singular, identity, A), B)))
        message = (
            "dcgain: the system has an integrator, so its steady-state gain has no derivative. "
            "Close the loop first, or leave that state out."
        )
        gain = doubtful(gain, singular, message, undefined=True)
    return release(gain[0, 0] if gain.shape == (1, 1) else gain)


def _is_singular(A: np.ndarray, shifted: bool) -> bool:
    """Whether rounding each entry could make A singular. `shifted` says that I was subtracted from A first."""
    try:
        growth = np.abs(np.linalg.inv(A)) @ (np.abs(A) + shifted * np.eye(len(A)))
        return np.abs(np.linalg.eigvals(growth)).max() * np.finfo(float).eps > 0.1
    except np.linalg.LinAlgError:
        return True


def _limit_of_one(A: np.ndarray, B: np.ndarray, C: np.ndarray, shifted: bool) -> tuple[bool, np.ndarray]:
    """Whether A is singular; and if so, the limit of C(sI − A)⁻¹B, in which the pole may cancel."""
    check_finite("dcgain", A, B, C)
    limit = np.zeros((len(C), B.shape[1]))
    if not _is_singular(A.astype(float), shifted):
        return False, limit
    for i, j in np.ndindex(limit.shape):
        a, b, c = minimal(A.astype(float), B[:, [j]], C[[i]])
        if a.size:
            integrates = np.linalg.norm(a, -2) <= RANK_TOLERANCE * max(float(np.linalg.norm(A)), shifted)
            limit[i, j] = np.inf if integrates else -(c @ np.linalg.solve(a, b)).item()
    return True, limit


def _limit_ff(A: np.ndarray, B: np.ndarray, C: np.ndarray, shifted: bool) -> Any:
    each = partial(_limit_of_one, shifted=shifted)
    return np.vectorize(each, [bool, A.dtype], signature="(n,n),(n,m),(p,n)->(),(p,m)")(A, B, C)


_limit_at_origin = build_op("limit_at_origin", _limit_ff, cores=(2, 2, 2))


def step_response(sys: Any, t: Any) -> Value:
    """The outputs after a unit step in each input at time 0, from rest. They are exact, not integrated.

    Parameters
    ----------
    t
        Times, in any order and with any spacing. They may be traced. In discrete time they are
        multiples of the sample time.

    Returns
    -------
    array of shape (outputs, inputs, times)

    Examples
    --------
    >>> from owlad.control import tf
    >>> step_response(tf([1], [1, 1]), [0, np.log(2)]).round(6)
    array([[[0. , 0.5]]])
    """
    sys = read("step_response", sys)
    t = vector("step_response", "t", real("step_response", "t", t))
    if not np.all(every_item(np.all((t >= 0) & (t < np.inf)))):
        raise ArgumentError("step_response: the step is at time 0, so the times must be finite and not negative.")
    # The state (x, u) starts at (0, I), with a column for each input, and then evolves freely.
    (n, m), dtype = sys.B.shape, sys.A.dtype
    generator, start = with_held_input(sys.A, sys.B), np.eye(n + m, m, -n, dtype)
    if is_discrete(sys):
        states = _powers(generator + start @ start.T, start, _samples(sys, t))
    elif _is_even(t):
        first, step = dtype.type(t[0]), dtype.type((t[-1] - t[0]) / (len(t) - 1))
        start = linalg.expm(first * generator) @ start if first else start
        states = _powers(linalg.expm(step * generator), start, np.arange(len(t)))
    else:
        states = linalg.expm(cast(t, dtype)[:, None, None] * generator) @ start
    return release(np.moveaxis(block([[sys.C, sys.D]]) @ states, 0, -1))


def _is_even(t: Value) -> bool:
    """Whether the times are plain and rise in equal steps, so that one exponential serves for all."""
    if isinstance(t, Traced) or len(t) < 3 or t[-1] <= t[0]:
        return False
    return bool(np.all(np.abs(t - np.linspace(t[0], t[-1], len(t))) <= 4 * np.spacing(t)))


def _samples(sys: StateSpace, t: Value) -> Value:
    counts = t / period(sys)
    if np.any(every_item(np.any(np.abs(counts - np.rint(counts)) > 1e-6 * (1 + counts)))):
        raise ArgumentError(
            f"step_response: the system is discrete, so the times must be multiples of dt = {period(sys)}. "
            "Use t = dt * np.arange(count)."
        )
    return np.rint(counts).astype(np.int64)


def _powers(matrix: Value, start: Value, exponents: Value) -> Value:
    """matrixᵏ·start for each of the exponents k, by repeated squaring."""
    states = np.broadcast_to(start, (len(exponents), *start.shape))
    for bit in range(int(np.max(every_item(exponents), initial=0)).bit_length()):
        matrix = matrix @ matrix if bit else matrix
        states = np.where((exponents & 2**bit != 0)[:, None, None], matrix @ states, states)
    return states
