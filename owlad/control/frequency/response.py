"""The frequency response. A large system is reduced once, and that form serves every frequency and every order."""

from typing import Any

import numpy as np

from owlad.builders.builtin import build_aiso, build_op
from owlad.control.arguments import in_loop, possibly, real, vector
from owlad.control.derivative_checks import check_finite
from owlad.control.frequency.resolvent import Resolvent, transposed
from owlad.control.lti.balancing import balanced
from owlad.control.lti.operands import dtype_of, own
from owlad.control.lti.responses import factors_at, has_factors, transfer
from owlad.control.lti.statespace import StateSpace, is_discrete, matrices, period, read
from owlad.core.broadcasting import cast
from owlad.core.level import peek
from owlad.core.spec import Value, Values
from owlad.errors import LinAlgError
from owlad.linalg.kernels.lapack import each
from owlad.linalg.kernels.schur import double, schur
from owlad.threads import serial_blas, spans
from owlad.transforms.arguments import release
from owlad.transforms.checkpoint import checkpoint

DIRECT = 2**17
"""Up to this many entries in all, sI − A is factorised at each frequency."""

KEPT = 2**18
"""A tape keeps the states at every frequency if they have at most this many entries, or 2n²."""

_AT_A_POLE = (
    "{}: one of the frequencies is a pole of the system, as ω = 0 is of an integrator, so the response there is "
    "infinite. Leave that frequency out."
)


def frequency_response(sys: Any, omega: Any) -> Value:
    """G(jω) = C(jωI − A)⁻¹B + D, or G(exp(jω·dt)) in discrete time. G may be improper.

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
    name, sys = "frequency_response", own("frequency_response", sys)
    if not has_factors(sys):
        return release(along_axis(name, read(name, sys), omega))
    omega = cast(vector(name, "omega", real(name, "omega", omega)), dtype_of(sys))
    nums, dens = factors_at(sys, np.exp(1j * omega * cast(sys.dt, omega.dtype)) if is_discrete(sys) else 1j * omega)
    check_finite(name, peek(nums), peek(dens))
    if not in_loop(dens) and possibly(dens == 0):
        raise LinAlgError(_AT_A_POLE.format(name))
    return release(nums / dens)


def along_axis(name: str, sys: StateSpace, omega: Any) -> Value:
    """The frequency response, for the function `name`."""
    omega = cast(vector(name, "omega", real(name, "omega", omega)), sys.A.dtype)
    points = np.exp(1j * omega * period(sys)) if is_discrete(sys) else 1j * omega
    A, B, C, D = matrices(balanced(sys))
    if len(points) * A.size > DIRECT and len(points) > 1 and D.size:
        strict = reduced(name, points, A, B, C) if len(C) >= len(D.T) else reduced(name, points, A.T, C.T, B.T).mT
        return np.moveaxis(strict + D, 0, -1)
    try:
        return np.moveaxis(transfer(points, np.ones((), omega.dtype), A, B, C, D), 0, -1)
    except np.linalg.LinAlgError as error:
        check_finite(name, peek(sys.A), peek(omega))
        raise LinAlgError(_AT_A_POLE.format(name)) from error


def reduced(name: str, points: Value, A: Value, B: Value, C: Value) -> Value:
    """C(sI − A)⁻¹B at each point, in blocks of points whose states are found again in a reverse sweep."""
    n, m = B.shape

    def block(points: Value, A: Value, B: Value, C: Value, *form: Value) -> Value:
        states = _resolve(np.repeat(points, m), A, np.tile(B, len(points)), *form, back=False, name=name, group=m)
        return (C @ states).reshape(len(C), len(points), m).swapaxes(0, 1)

    form, blocks = _schur_hint(A, name=name), spans(len(points), max(2 * n * n, KEPT) // (n * m))
    if len(blocks) == 1:
        return block(points, A, B, C, *form)
    return np.concatenate([checkpoint(block)(points[span], A, B, C, *form) for span in blocks])


def _hint_ff(A: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    check_finite(name, A)
    with serial_blas():  # The threads of SciPy's BLAS would still be spinning when NumPy's are needed.
        return each(lambda A: schur(A.astype(float))[:2], [A], [2])


def _resolve_ff(*args: np.ndarray, back: bool, name: str, group: int) -> np.ndarray:
    def kernel(points: np.ndarray, A: np.ndarray, b: np.ndarray, T: np.ndarray, U: np.ndarray) -> np.ndarray:
        resolvent = (
            Resolvent(A.T.astype(float, "C"), transposed((T, U))) if back else Resolvent(A.astype(float), (T, U))
        )
        points, sides = points[::group].astype(complex), double(b).reshape(len(b), -1, group)
        x = resolvent.solve(points.conj() if back else points, sides)
        if np.isnan(x).any() and np.isfinite(sides).all():
            raise LinAlgError(_AT_A_POLE.format(name))
        return x.reshape(b.shape)

    check_finite(name, args[0])
    return each(kernel, args, [1, 2, 2, 2, 2]).astype(np.result_type(*args[:3]), copy=False)


def _resolve_df(idxs: list[int], cp: Value, inputs: Values, tangents: Values, *form: Value, **kw: Any) -> Value:
    # (s − A)x = b gives (s − A)x′ = b′ + A′x − s′x.
    (points, A, _), (st, At, bt), back = inputs, tangents, kw["back"]
    terms = [] if bt is None else [bt]
    if At is not None:
        terms.append((At.mT if back else At) @ cp)
    if st is not None:
        terms.append(-(np.conj(st) if back else st)[..., None, :] * cp)
    return _resolve(points, A, sum(terms[1:], terms[0]), *form, **kw)


def _parts(x: Value) -> Value:
    return np.concatenate([x.real, x.imag], axis=-1)


def _resolve_dr(idxs: list[int], inputs: Values, cp: Value, ca: Value, *form: Value, back: bool, **kw: Any) -> Values:
    points, A, _ = inputs
    ba = _resolve(points, A, ca, *form, back=not back, **kw)
    left, right = (cp, ba) if back else (ba, cp)
    adjoints = (
        lambda: -np.sum(left * np.conj(right), axis=-2),
        lambda: _parts(left) @ _parts(right).mT,
        lambda: ba,
    )
    return [adjoints[i]() for i in idxs]


_schur_hint = build_op("resolvent_hint", _hint_ff, cores=(2,))

_resolve = build_aiso(
    "resolvent", _resolve_ff, _resolve_df, _resolve_dr, extras=2, zeros=False, cores=(1, 2, 2, 2, 2), quotient=2
)
"""``(points, A, b, T, U) -> x``, where each column solves (sI − A)x = b for its own point s; or (sI − A)ᴴx = b if
`back`. The points come in runs of `group` that are equal."""
