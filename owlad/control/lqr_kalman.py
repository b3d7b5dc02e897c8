"""Optimal regulators and Kalman filters, differentiated through their Riccati equations."""

from typing import Any

import numpy as np

from owlad import linalg
from owlad.control.arguments import matrix, reals, state_matrix, symmetric
from owlad.control.derivative_checks import Deferred
from owlad.control.lti.poles import spectrum
from owlad.control.lti.statespace import as_given, is_discrete, is_system
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ArgumentTypeError, LinAlgError
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import release

Design = tuple[Value, Value, Value]


def lqr(A: Any, B: Any = None, Q: Any = None, R: Any = None, N: Any = None) -> Design:
    """The feedback u = −Kx that minimises ∫ xᵀQx + uᵀRu + 2xᵀNu dt for ẋ = Ax + Bu.

    ``lqr(sys, Q, R, N=None)`` takes A and B from a system, and is `dlqr` if that is discrete.

    Returns
    -------
    K : (m, n)
        The gain R⁻¹(BᵀS + Nᵀ).
    S : (n, n)
        The Riccati solution: the cost from x₀ is x₀ᵀSx₀.
    E : (n,)
        The poles of A − BK. K and S have derivatives even where these are repeated, as in a
        critically damped loop. Only differentiating E itself warns there.

    Examples
    --------
    >>> K, S, E = lqr([[0, 1], [0, 0]], [0, 1], np.diag([1, 2]), 1)
    >>> K.round(6)
    array([[1., 2.]])
    """
    return _regulator("lqr", False, A, B, Q, R, N)


def dlqr(A: Any, B: Any = None, Q: Any = None, R: Any = None, N: Any = None) -> Design:
    """As `lqr`, for x⁺ = Ax + Bu and a cost that is a sum: K = (R + BᵀSB)⁻¹(BᵀSA + Nᵀ).

    Examples
    --------
    >>> dlqr(1, 1, 1, 2)[0].round(6)
    array([[0.5]])
    """
    return _regulator("dlqr", True, A, B, Q, R, N)


def lqe(A: Any, G: Any = None, C: Any = None, QN: Any = None, RN: Any = None) -> Design:
    """The Kalman filter for ẋ = Ax + Bu + Gw, y = Cx + Du + v, where w and v have covariances QN and RN.

    ``lqe(sys, QN, RN)`` takes the system's B for G, and is `dlqe` if the system is discrete.

    Returns
    -------
    L : (n, p)
        The gain PCᵀRN⁻¹ on the innovation y − Cx̂ − Du.
    P : (n, n)
        The covariance of the estimate's error.
    E : (n,)
        The poles of A − LC.

    Examples
    --------
    >>> lqe(0, 1, 1, 4, 1)[0].round(6)
    array([[2.]])
    """
    return _estimator("lqe", False, A, G, C, QN, RN)


def dlqe(A: Any, G: Any = None, C: Any = None, QN: Any = None, RN: Any = None) -> Design:
    """As `lqe`, in discrete time. It gives the one-step predictor, L = APCᵀ(CPCᵀ + RN)⁻¹.

    Examples
    --------
    >>> dlqe(1, 1, 1, 1, 2)[0].round(6)
    array([[0.5]])
    """
    return _estimator("dlqe", True, A, G, C, QN, RN)


def _unpacked(name: str, discrete: bool, parts: str, first: Any, *rest: Any) -> tuple[bool, list[Any]]:
    """The time base and the arguments that were given, with a leading system replaced by its `parts`."""
    given = [x for x in rest if x is not None]
    if not is_system(first):
        return discrete, [first, *given] if all(x is not None for x in rest[: len(given)]) else []
    sys = as_given(name, first)
    if discrete and sys.dt is not None and not is_discrete(sys):
        raise ArgumentError(f"{name}: the system is in continuous time. Use {name[1:]}, or sample it with c2d.")
    return discrete or is_discrete(sys), [*(getattr(sys, part) for part in parts), *given]


def _regulator(name: str, discrete: bool, *args: Any) -> Design:
    discrete, given = _unpacked(name, discrete, "AB", *args)
    if len(given) not in (4, 5):
        raise ArgumentTypeError(f"{name}: call it as {name}(A, B, Q, R, N=None) or {name}(sys, Q, R, N=None).")
    A, B, Q, R, *cross = reals(name, **dict(zip("ABQRN", given, strict=False)))
    A = state_matrix(name, A)
    B = matrix(name, "B", B, len(A), None, "it has a row for each state of A")
    n, m = B.shape
    Q = matrix(name, "Q", Q, n, n, "it weighs the states of A")
    R = matrix(name, "R", R, m, m, "it weighs the inputs, which are the columns of B")
    N = matrix(name, "N", cross[0], n, m, "it has the shape of B") if cross else None
    K, S = _gain(A, B, Q, R, N, discrete)
    return release(K), release(S), _closed_loop_poles(name, A, B, K)


def _estimator(name: str, discrete: bool, *args: Any) -> Design:
    discrete, given = _unpacked(name, discrete, "ABC", *args)
    if len(given) != 5:
        raise ArgumentTypeError(f"{name}: call it as {name}(A, G, C, QN, RN) or {name}(sys, QN, RN).")
    A, G, C, QN, RN = reals(name, **dict(zip(("A", "G", "C", "QN", "RN"), given, strict=True)))
    A = state_matrix(name, A)
    G = matrix(name, "G", G, len(A), None, "it has a row for each state of A")
    C = matrix(name, "C", C, None, len(A), "it has a column for each state of A")
    QN = matrix(name, "QN", QN, G.shape[1], G.shape[1], "it is the covariance of the noise on the columns of G")
    RN = matrix(name, "RN", RN, len(C), len(C), "it is the covariance of the noise on the rows of C")
    try:
        K, P = _gain(A.mT, C.mT, G @ QN @ G.mT, RN, None, discrete)
    except (np.linalg.LinAlgError, ArgumentError) as error:
        raise (ArgumentError if isinstance(error, ArgumentError) else LinAlgError)(
            f"{name}: (A, C) must be detectable, and QN and RN covariances. The dual regulator, whose A, B, Q "
            f"and R are Aᵀ, Cᵀ, G·QN·Gᵀ and RN, failed: {error}"
        ) from error
    return release(K.mT), release(P), _closed_loop_poles(name, A.mT, C.mT, K)


def _gain(A: Value, B: Value, Q: Value, R: Value, N: Value, discrete: bool) -> tuple[Value, Value]:
    S = (linalg.dare if discrete else linalg.care)(A, B, Q, R, s=N)
    BS, R = B.mT @ S, symmetric(R)
    weight, coupling = (R + BS @ B, BS @ A) if discrete else (R, BS)
    return linalg.linsolve(weight, coupling if N is None else coupling + N.mT), S


def _closed_loop_poles(name: str, A: Value, B: Value, K: Value) -> Value:
    loop = A - B @ K
    if isinstance(loop, Traced):
        return Deferred(lambda: spectrum(name, loop), (len(A),), np.promote_types(A.dtype, np.complex64))
    return release(spectrum(name, loop))
