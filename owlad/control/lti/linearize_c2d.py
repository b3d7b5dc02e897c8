"""Linearise a nonlinear model, and discretise a continuous one."""

from typing import Any

import numpy as np

from owlad import linalg
from owlad.arrays.handles import hold
from owlad.control.arguments import block, every_item, real, reals, vector
from owlad.control.lti import system
from owlad.control.lti.balancing import state_scales
from owlad.control.lti.blocks import Matrices
from owlad.control.lti.flows import exponential
from owlad.control.lti.matching import matched
from owlad.control.lti.operands import Part, own
from owlad.control.lti.plans import States
from owlad.control.lti.realised import keeping_ratios
from owlad.control.lti.statespace import StateSpace, is_discrete, matrices, publish, read, sample_time
from owlad.core.broadcasting import cast
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.comparisons import detach
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import check_callable, release
from owlad.transforms.jacobian import jacobian

# The weight that each method of the bilinear family gives to the end of a step.
_WEIGHTS = {"euler": 0.0, "forward_diff": 0.0, "bilinear": 0.5, "tustin": 0.5, "backward_diff": 1.0}


def linearize(f: Function, x0: Any, u0: Any, *args: Any) -> tuple[Value, Value]:
    """A = ∂f/∂x and B = ∂f/∂u of the model ``f(x, u, *args)`` at (`x0`, `u0`).

    They are exact, and differentiable in the operating point and in whatever `f` captures. Given
    the output map in place of the dynamics, it returns C and D.

    Parameters
    ----------
    x0, u0
        Vectors, or numbers where there is only one state or input.

    Examples
    --------
    >>> A, B = linearize(lambda x, u: [x[1], u - 9.81 * np.sin(x[0])], [0, 0], 0)
    >>> print(A[1], B.T)
    [-9.81  0.  ] [[0. 1.]]
    """
    check_callable("linearize", f)
    x0, u0 = reals("linearize", x0=x0, u0=u0)
    n, m = len(vector("linearize", "x0", x0)), len(vector("linearize", "u0", u0))

    def rates(x: Value, u: Value) -> Value:
        result = real("linearize", "the model's result", f(x, u, *args))
        if result.size != max(result.shape, default=1):
            raise ShapeError(f"linearize: the model must return a vector, but its result has shape {result.shape}.")
        return hold(result.reshape(-1))

    A, B = jacobian(rates, (0, 1), mode="forward")(x0, u0)
    return release(A.reshape(len(A), n)), release(B.reshape(len(B), m))


@system.method
@keeping_ratios
def c2d(sys: Any, Ts: Any, method: str = "zoh", alpha: Any = None, prewarp_frequency: Any = None) -> Part:
    """Sample a continuous system every `Ts`, which may itself be traced.

    Parameters
    ----------
    method
        "zoh" holds the input, so that A becomes exp(A·Ts); "foh" interpolates it; "impulse" keeps
        the impulse response. "bilinear" (or "tustin"), "euler" and "backward_diff" put
        s = (z − 1) / (Ts·(αz + 1 − α)) with α = ½, 0 and 1, and "gbt" takes α as `alpha`. "matched" moves each
        pole and zero of a single loop to exp(s·Ts), and keeps the gain at low frequencies.
    prewarp_frequency
        For "bilinear": the frequency at which the two responses are to be the same.

    Examples
    --------
    >>> from owlad.control import tf
    >>> c2d(tf([1], [1, 0]), 0.1)
     0.1
    -----
    z - 1
    <BLANKLINE>
    dt = 0.1
    """
    sys, dt = own("c2d", sys), sample_time("c2d", Ts)
    if is_discrete(sys):
        raise ArgumentError(f"c2d: the system is already discrete (dt = {sys.dt}). Give a continuous one.")
    if dt is None or dt is True or not np.all(every_item(dt > 0)):
        raise ArgumentError(f"c2d: the sample time must be a positive number, not {dt}.")
    if method not in (*_HOLDS, *_WEIGHTS, "gbt", "matched"):
        raise ArgumentError(f"c2d: method must be one of {[*_HOLDS, *_WEIGHTS, 'gbt', 'matched']}, not {method!r}.")
    if (method == "gbt") != (alpha is not None):
        raise ArgumentError("c2d: method='gbt' needs alpha, between 0 and 1, and no other method takes it.")
    if method == "matched" and prewarp_frequency is None:
        return matched(sys, dt)
    sys = read("c2d", sys, States.JOINED)
    weight = _WEIGHTS.get(method) if alpha is None else cast(real("c2d", "alpha", alpha), sys.A.dtype)
    step = cast(dt, sys.A.dtype)
    if prewarp_frequency is not None:
        if weight is None or isinstance(weight, Traced) or weight != 0.5:
            raise ArgumentError("c2d: prewarp_frequency is only for method='bilinear'.")
        omega = cast(real("c2d", "prewarp_frequency", prewarp_frequency), sys.A.dtype)
        if not np.all(every_item((omega > 0) & (omega * step < np.pi))):
            raise ArgumentError("c2d: prewarp_frequency must lie between 0 and the Nyquist frequency, π / Ts.")
        step = 2 * np.tan(omega * step / 2) / omega
    if not len(sys.A):
        return publish(StateSpace(*matrices(sys), dt))
    # Sample in states that suit the step, and with inputs of size 1. The powers of two are then undone exactly.
    A, B, C, D = sys.A * step, sys.B * step, sys.C, sys.D
    states = state_scales(StateSpace(A, B, C, D, 0))[:, None]
    sizes = np.max(np.abs(detach(B / states)), axis=0)
    inputs = np.exp2(np.rint(np.log2(np.where(sizes > 0, sizes, 1))))
    scaled = A * (states.T / states), B / states / inputs, C * states.T, D / inputs
    A, B, C, D = _HOLDS[method](*scaled) if weight is None else _bilinear(*scaled, weight)
    return publish(StateSpace(A * (states / states.T), B * states * inputs, C / states.T, D * inputs, dt))


def with_held_input(A: Value, B: Value) -> Value:
    """The state matrix of (x, u) when u is constant."""
    n, m = B.shape
    return block([[A, B], [np.zeros((m, n + m), A.dtype)]])


def _zero_order_hold(A: Value, B: Value, C: Value, D: Value) -> Matrices:
    n = len(A)
    flow = exponential(with_held_input(A, B))
    return flow[:n, :n], flow[:n, n:], C, D


def _first_order_hold(A: Value, B: Value, C: Value, D: Value) -> Matrices:
    # Add the input and its slope as states. Subtracting the ramp's effect from the state makes the system causal.
    n, m = B.shape
    flow = exponential(with_held_input(with_held_input(A, B), np.eye(n + m, m, -n, A.dtype)))
    sampled, held, ramp = flow[:n, :n], flow[:n, n : n + m], flow[:n, n + m :]
    return sampled, held - ramp + sampled @ ramp, C, D + C @ ramp


def _impulse_invariant(A: Value, B: Value, C: Value, D: Value) -> Matrices:
    if np.any(every_item(D != 0)):
        raise ArgumentError("c2d: method='impulse' needs a strictly proper system, with D = 0. Use 'zoh'.")
    sampled = exponential(A)
    return sampled, sampled @ B, C, C @ B


def _bilinear(A: Value, B: Value, C: Value, D: Value, weight: Value) -> Matrices:
    identity = np.eye(len(A), dtype=A.dtype)
    try:
        inverse = linalg.inv(identity - weight * A)
    except np.linalg.LinAlgError as error:
        raise ArgumentError("c2d: this method maps a pole of the system to z = ∞. Change the sample time.") from error
    B = inverse @ B
    return inverse @ (identity + (1 - weight) * A), B, C @ inverse, D + weight * (C @ B)


_HOLDS = {"zoh": _zero_order_hold, "foh": _first_order_hold, "impulse": _impulse_invariant}
