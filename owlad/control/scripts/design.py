"""Riccati and Lyapunov equations and pole placement, in python-control's terms. Its `lqr` and `lqe` call these."""

import contextlib
import functools
from typing import Any

import control as ct
import numpy as np

from owlad import control, linalg
from owlad.arrays.handles import hold
from owlad.control.arguments import every_item
from owlad.control.derivative_checks import Deferred
from owlad.control.design.tits_yang import tits_yang
from owlad.control.scripts.conventions import in_order_of
from owlad.control.scripts.covering import covers, snapshot
from owlad.core.spec import Value
from owlad.scipy.frame.covering import unsupported
from owlad.scipy.frame.objects import doubles, kept
from owlad.tracing.doubts import out_of_sight


def _matrices(*given: Any) -> list[Value]:
    return [None if x is None else np.atleast_2d(doubles(x)) for x in given]


def _riccati(
    original: Any,
    A: Any,
    B: Any,
    Q: Any,
    R: Any = None,
    S: Any = None,
    E: Any = None,
    stabilizing: bool = True,
    method: Any = None,
    **labels: str,
) -> tuple[Value, Value, Value]:
    name = original.__name__
    if not stabilizing:
        raise unsupported(f"control.{name}", "`stabilizing=False`", "Leave it out.")
    A, B, Q, R, S, E = _matrices(A, B, Q, R, S, E)
    R = np.eye(B.shape[1]) if R is None else R
    given = {key: x for key, x in zip("ABQRSE", (A, B, Q, R, S, E), strict=True) if x is not None}

    def their_poles(*matrices: np.ndarray) -> Any:
        return original(**dict(zip(given, matrices, strict=True)), method=method, **labels)[1]

    their_poles(*snapshot([*given.values()]))  # python-control checks the arguments.
    if E is not None:
        A, B = linalg.linsolve(E, A), linalg.linsolve(E, B)
    gain, X, poles = (control.lqr if original is ct.care else control.dlqr)(A, B, Q, R, S)
    if E is not None:
        X = linalg.linsolve(E.mT, linalg.linsolve(E.mT, doubles(X)).mT)
    ordered = Deferred(lambda: in_order_of(their_poles, [*given.values()], doubles(poles)), poles.shape, poles.dtype)
    return hold(X), ordered, hold(gain)


for _original in (ct.care, ct.dare):
    covers(_original, is_sharper=True)(functools.partial(_riccati, _original))


@covers(ct.lyap)
def _lyap(A: Any, Q: Any, C: Any = None, E: Any = None, method: Any = None) -> Value:
    A, Q, C = _without_descriptor(ct.lyap, _matrices(A, Q, C, E), method)
    return kept(linalg.lyapunov(A, -Q) if C is None else linalg.sylvester(A, Q, -C))


@covers(ct.dlyap)
def _dlyap(A: Any, Q: Any, C: Any = None, E: Any = None, method: Any = None) -> Value:
    A, Q, C = _without_descriptor(ct.dlyap, _matrices(A, Q, C, E), method)
    if C is None:
        return kept(linalg.discrete_lyapunov(A, Q))
    # X = AXQᵀ + C, with the rows of X end to end.
    return kept(linalg.linsolve(np.eye(C.size) - np.kron(A, Q), C.reshape(-1, 1)).reshape(C.shape))


def _without_descriptor(original: Any, given: list[Value], method: Any) -> tuple[Value, ...]:
    """The A, Q and C of the same equation with E = I."""
    original(*snapshot(given), method=method)  # It checks the arguments.
    A, Q, C, E = given
    if E is not None:
        A, Q = linalg.linsolve(E, A), linalg.linsolve(E, linalg.linsolve(E, Q).mT).mT
    return A, Q, C


@covers(ct.gram)
def _gram(sys: Any, type: str) -> Value:
    if not isinstance(sys, ct.StateSpace):
        ct.gram(snapshot(sys), type)  # It raises: only a system in state space has Gramians.
    if type in ("cf", "of"):
        return kept(np.linalg.cholesky(doubles(control.gram(sys, type[0]))).mT)
    return hold(control.gram(sys, type))


@covers(ct.hankel_singular_values)
def _hankel_singular_values(sys: Any) -> Value:
    return hold(control.hsvd(sys))


@covers(ct.place)
def _place(A: Any, B: Any, p: Any) -> Value:
    A, B = _matrices(A, B)
    poles = doubles(p).reshape(-1)
    if B.shape[1] > 1:
        if (gain := _their_gain(A, B, poles)) is not None:
            return hold(gain)
        out_of_sight(
            "control.place with several inputs, where rounding decides python-control's gain, and owlad's is another"
        )
    return hold(control.place(A, B, poles))


def _their_gain(A: Value, B: Value, poles: Value) -> Value | None:
    """python-control's gain for several inputs; or None if rounding decides it, as it does for repeated poles."""
    is_real, is_lower = (every_item(x).reshape(-1, len(poles)) for x in (poles.imag == 0, poles.imag < 0))
    is_repeated = np.any(every_item(np.sum(poles[:, None] == poles) > len(poles)))
    if is_repeated or np.any(is_real != is_real[0]) or np.any(is_lower != is_lower[0]):
        return None
    plain, pairs = snapshot([A, B, poles]), poles[is_lower[0]]
    theirs, nearby = (ct.place(*(x * factor for x in plain)) for factor in (1, 1 + 1e-14))
    pairs = pairs[np.argsort(pairs.imag, kind="stable")]
    with np.errstate(all="ignore"), contextlib.suppress(np.linalg.LinAlgError):
        gain = tits_yang(A, B, np.sort(poles[is_real[0]].real), pairs[np.argsort(pairs.real, kind="stable")])
        if np.abs([snapshot(gain), nearby] - theirs).max() <= 1e-7 * np.abs(theirs).max():
            return gain
    return None
