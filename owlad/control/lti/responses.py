"""A system's gain at a point of the complex plane, and in the steady state."""

from functools import partial
from typing import Any

import numpy as np

from owlad import linalg
from owlad.builders.builtin import build_op
from owlad.control.derivative_checks import check_finite, doubtful
from owlad.control.lti.realisation import RANK_TOLERANCE, minimal
from owlad.control.lti.statespace import is_discrete, matrices, read
from owlad.core.spec import Value
from owlad.transforms.arguments import release


def transfer(alpha: Value, beta: Value, A: Value, B: Value, C: Value, D: Value) -> Value:
    """C(sI − A)⁻¹B + D at s = α / β, which is ∞ where β = 0. Leading axes broadcast."""
    alpha, beta = alpha[..., None, None], beta[..., None, None]
    if not A.shape[-1]:
        return D + 0 * alpha
    return D + beta * (C @ linalg.linsolve(alpha * np.eye(A.shape[-1], dtype=A.dtype) - beta * A, B))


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
