"""Responses in time."""

from typing import Any

import numpy as np

from owlad import linalg
from owlad.control.arguments import block, every_item, real, vector
from owlad.control.lti.linearize_c2d import with_held_input
from owlad.control.lti.statespace import StateSpace, is_discrete, period, read
from owlad.core.broadcasting import cast
from owlad.core.spec import Value
from owlad.errors import ArgumentError
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import release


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
