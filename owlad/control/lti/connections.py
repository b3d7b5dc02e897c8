"""Connect systems in series, in parallel and in feedback. States are ordered as in python-control."""

import functools
from typing import Any

import numpy as np

from owlad import linalg
from owlad.control.arguments import block, common_dtype, every_item, real
from owlad.control.lti.statespace import StateSpace, is_discrete, is_system, matrices, publish, read
from owlad.core.broadcasting import cast
from owlad.core.level import peek
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ArgumentTypeError, LinAlgError, ShapeError
from owlad.tracing.traced import Traced


def series(*systems: Any) -> StateSpace:
    """The systems in a chain, each feeding the next: ``series(G1, G2)`` is G2·G1.

    A matrix is a static gain, and a number scales every channel.

    Examples
    --------
    >>> from owlad.control import dcgain, tf
    >>> print(dcgain(series(3, tf([1], [1, 2]))))
    1.5
    """
    parts = _parts("series", systems)
    first = next((part for part in parts if isinstance(part, StateSpace)), None)
    start = _sized(parts[0], np.eye(first.D.shape[1] if first else 1))
    return publish(functools.reduce(_chain, parts[1:], start))


def _chain(first: StateSpace, following: Any) -> StateSpace:
    second = _sized(following, np.eye(len(first.D)))
    (A1, B1, C1, D1), (A2, B2, C2, D2) = matrices(first), matrices(second)
    if len(D1) != D2.shape[1]:
        raise ShapeError(f"series: a system with {len(D1)} output(s) cannot feed one with {D2.shape[1]} input(s).")
    A = block([[A1, _zeros(A1, A2)], [B2 @ C1, A2]])
    return StateSpace(A, block([[B1], [B2 @ D1]]), block([[D2 @ C1, C2]]), D2 @ D1, _timebase("series", first, second))


def parallel(*systems: Any) -> StateSpace:
    """The sum of systems that share their input. A number is added to every entry.

    Examples
    --------
    >>> from owlad.control import dcgain, tf
    >>> print(dcgain(parallel(3, tf([1], [1, 2]))))
    3.5
    """
    parts = _parts("parallel", systems)
    shape = next((part.D.shape for part in parts if isinstance(part, StateSpace)), (1, 1))
    return publish(functools.reduce(_sum, [_sized(part, np.ones(shape)) for part in parts]))


def _sum(first: StateSpace, second: StateSpace) -> StateSpace:
    (A1, B1, C1, D1), (A2, B2, C2, D2) = matrices(first), matrices(second)
    if D1.shape != D2.shape:
        raise ShapeError(f"parallel: the systems' (outputs, inputs) must be the same, not {D1.shape} and {D2.shape}.")
    A = block([[A1, _zeros(A1, A2)], [_zeros(A2, A1), A2]])
    return StateSpace(A, block([[B1], [B2]]), block([[C1, C2]]), D1 + D2, _timebase("parallel", first, second))


def feedback(sys1: Any, sys2: Any = 1, sign: int = -1) -> StateSpace:
    """The loop y = G1·u with u = r + sign·G2·y, as a system from r to y.

    A matrix is a static gain, and a number is that multiple of the identity.

    Examples
    --------
    >>> from owlad.control import tf
    >>> feedback(tf([1], [1, 0]), 5).A
    array([[-5.]])
    """
    forward, back = _parts("feedback", (sys1, sys2))
    forward = _sized(forward, np.eye(len(back.D) if isinstance(back, StateSpace) else 1))
    back = _sized(back, np.eye(len(forward.D)))
    (A1, B1, C1, D1), (A2, B2, C2, D2) = matrices(forward), matrices(back)
    if D2.shape != D1.shape[::-1]:
        raise ShapeError(
            f"feedback: the forward path has (outputs, inputs) = {D1.shape}, so the return path must have "
            f"{D1.shape[::-1]}, not {D2.shape}."
        )
    dt, n = _timebase("feedback", forward, back), len(A1) + len(A2)
    sign = cast(real("feedback", "sign", sign), D1.dtype)
    # Each signal is a matrix that acts on (x1, x2, r). Eliminating y gives (I − sign·D2·D1) u.
    identity = np.eye(len(D2), dtype=D1.dtype)
    try:
        u = linalg.linsolve(identity - sign * (D2 @ D1), block([[sign * (D2 @ C1), sign * C2, identity]]))
    except np.linalg.LinAlgError as error:
        raise LinAlgError(
            "feedback: the loop is not well posed: I − sign·D2·D1 is singular, so its algebraic loop has no "
            "solution. Change the gain, or make one path strictly proper."
        ) from error
    y = block([[C1, _zeros(C1, A2), _zeros(C1, identity)]]) + D1 @ u
    driven = block([[B1 @ u], [B2 @ y]])
    A = block([[A1, _zeros(A1, A2)], [_zeros(A2, A1), A2]]) + driven[:, :n]
    return publish(StateSpace(A, driven[:, n:], y[:, :n], y[:, n:], dt))


def _parts(name: str, given: tuple[Any, ...]) -> list[Any]:
    """The arguments as systems of one dtype. A number is left as it is, since its size depends on the others."""
    if not given:
        raise ArgumentTypeError(f"{name}: give at least one system.")
    parts = [read(name, x) if is_system(x) else real(name, "a gain", x) for x in given]
    dtype = common_dtype(part.D if is_system(x) else x for x, part in zip(given, parts, strict=True))

    def convert(part: Any) -> Any:
        if isinstance(part, StateSpace):
            A, B, C, D = (cast(x, dtype) for x in matrices(part))
            return StateSpace(A, B, C, D, part.dt)
        return _static(name, cast(part, dtype)) if part.ndim else cast(part, dtype)

    return list(map(convert, parts))


def _static(name: str, gain: Value) -> StateSpace:
    empty = np.zeros(0, gain.dtype)
    return read(name, StateSpace(empty, empty, empty, gain, None))


def _sized(part: Any, pattern: np.ndarray) -> StateSpace:
    return part if isinstance(part, StateSpace) else _static("ss", part * pattern.astype(part.dtype))


def _zeros(rows_of: Value, columns_of: Value) -> np.ndarray:
    return np.zeros((rows_of.shape[0], columns_of.shape[1]), rows_of.dtype)


def _timebase(name: str, first: StateSpace, second: StateSpace) -> Value:
    """The sample time that two systems share."""
    for one, other in ((first, second), (second, first)):
        static = not len(one.A) and not is_discrete(one)
        if one.dt is None or one.dt is other.dt or static or (one.dt is True and is_discrete(other)):
            return other.dt
    if first.dt is True or second.dt is True or np.any(every_item(abs(first.dt - second.dt) > 1e-7 * first.dt)):
        times = " and ".join(f"dt = {peek(x.dt)}" if is_discrete(x) else "continuous time" for x in (first, second))
        raise ArgumentError(f"{name}: the systems have different sample times: {times}. Sample both alike, with c2d.")
    return first.dt if isinstance(first.dt, Traced) else second.dt
