"""A system's gain at a point of the complex plane, and in the steady state."""

from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from owlad import linalg
from owlad.builders.builtin import build_op
from owlad.control.arguments import possibly
from owlad.control.derivative_checks import check_finite, doubtful
from owlad.control.lti.balancing import balanced
from owlad.control.lti.coefficients import recentred
from owlad.control.lti.coincidences import while_zero
from owlad.control.lti.factors import Polynomial, Ratio, mapped, value_at
from owlad.control.lti.operands import is_proper, own
from owlad.control.lti.plans import Plan, States
from owlad.control.lti.scales import loops_of
from owlad.control.lti.statespace import is_discrete, matrices, read
from owlad.control.lti.system import method
from owlad.control.lti.transfer import TransferFunction
from owlad.core.spec import Value
from owlad.transforms.arguments import release

_INTEGRATES = (
    "dcgain: the system has an integrator, so its steady-state gain has no derivative. "
    "Close the loop first, or leave that state out."
)
_CANCELS = (
    "dcgain: an integrator cancels only for these values of the parameters, so the steady-state gain jumps here, and "
    "has no derivative."
)


def transfer(alpha: Value, beta: Value, A: Value, B: Value, C: Value, D: Value) -> Value:
    """C(sI − A)⁻¹B + D at s = α / β, which is ∞ where β = 0. Leading axes broadcast."""
    alpha, beta = alpha[..., None, None], beta[..., None, None]
    if not A.shape[-1]:
        return D + 0 * alpha
    return D + beta * (C @ linalg.linsolve(alpha * np.eye(A.shape[-1], dtype=A.dtype) - beta * A, B))


def has_factors(sys: Any) -> bool:
    """Whether `sys` is a transfer function that is best evaluated from its factors, and not from a realisation."""
    return type(sys) is TransferFunction and (sys.connection is None or not is_proper(sys))


def factors_at(sys: Any, points: Value) -> tuple[Value, Value]:
    """The numerators and the denominators at the points, as (outputs, inputs, *points).

    Their quotient is accurate however small it is, which no sum of states can be.
    """
    rewritten = partial(recentred, Plan("sys(s)", True, States.HIDDEN, sys._dtype))
    rows = [[mapped(x, rewritten) if is_discrete(sys) else x for x in row] for row in sys.entries]
    nums = np.stack([np.stack([value_at(x.num, points) for x in row]) for row in rows])
    return nums, np.stack([np.stack([value_at(x.den, points) for x in row]) for row in rows])


@method
def dcgain(sys: Any) -> Value:
    """The steady-state gain G(0), or G(1) in discrete time: a number, or (outputs, inputs).

    An entry that contains an integrator is infinite, and has no derivative. Where the integrator cancels, the gain
    is the limit.

    Examples
    --------
    >>> from owlad.control import tf
    >>> print(dcgain(tf([3], [1, 2])), dcgain(tf([3], [1, 0])), dcgain(tf([3, 0], [1, 2, 0])).round(6))
    1.5 inf 1.5
    """
    given = own("dcgain", sys)
    sys = balanced(read("dcgain", given if is_proper(given) else _filtered(given)))
    A, B, C, gain = matrices(sys)
    if len(A):
        discrete, identity = is_discrete(sys), np.eye(len(A), dtype=A.dtype)
        A = A - identity if discrete else A
        singular, limit = _limit_at_origin(A, B, C, shifted=discrete)
        if possibly(singular):
            infinite, regular = np.isinf(limit), -(C @ linalg.linsolve(np.where(singular, identity, A), B))
            limit = _limit(A, B, C, _clear_radius(A, shifted=discrete), singular & ~infinite)
            limit = doubtful(np.where(infinite, np.inf, limit), infinite, _INTEGRATES, undefined=True)
            gain = gain + np.where(singular, limit, regular)
        elif has_factors(given) and given.issiso():
            gain = np.divide(*factors_at(given, np.asarray(discrete, A.dtype)))
        else:
            gain = gain - C @ linalg.linsolve(A, B)
    return release(gain[0, 0] if gain.shape == (1, 1) else gain)


def _filtered(sys: Any) -> TransferFunction:
    """An improper transfer function, made proper by lags whose gain is 1."""
    lag = Polynomial(np.array([1, not is_discrete(sys)], sys._dtype))
    rows = (tuple(Ratio(x.num, x.den + (lag,) * max(x.excess, 0)) for x in row) for row in sys.entries)
    return TransferFunction(tuple(rows), sys.dt)


def _circle(n: int) -> np.ndarray:
    """Points on the upper half of the unit circle, enough for a pole of order n."""
    count = 16 + min(n, 16)
    return np.exp(1j * np.pi * (np.arange(count) + 0.5) / count)[:, None, None]


def _laurent(samples: Value, n: int) -> Value:
    """The coefficients of s⁰, s⁻¹, … from samples on `_circle`, in units of its radius, by Cauchy's formula."""
    powers = (_circle(n) ** np.arange(min(n, 16) + 1)[:, None, None, None]).astype(samples.dtype)
    return np.mean((powers * samples).real, axis=1)


def _limit(A: Value, B: Value, C: Value, radius: Value, cancels: Value) -> Value:
    """The constant term of C(sI − A)⁻¹B around 0. It is smooth in the matrices, although A is singular."""
    points = radius * _circle(len(A)).astype(np.promote_types(A.dtype, np.complex64))
    samples = C @ linalg.linsolve(points * np.eye(len(A), dtype=A.dtype) - A, B)
    terms = _laurent(samples, len(A))
    return while_zero(terms[0], terms[1:] * cancels, samples * cancels, _CANCELS, where=np.any(cancels))


def _is_singular(A: np.ndarray, noise: np.ndarray) -> bool:
    """Whether changing each entry by its `noise` could make A singular."""
    try:
        return np.abs(np.linalg.eigvals(np.abs(np.linalg.inv(A)) @ noise)).max() > 0.1
    except np.linalg.LinAlgError:
        return True


def _other_poles(A: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The poles of a loop of states, without those at 0. Rounding scatters k of these by its k-th root."""
    poles = scipy.linalg.eigvals(A)
    poles = poles[np.argsort(np.abs(poles))]
    if not _is_singular(A, noise):
        return poles
    size, error = np.abs(A).max() or 1, 100 * noise.max()
    for k in range(len(A), 1, -1):
        if np.all(np.abs(np.poly(poles[:k] / size)[1:]) <= error / size) and _is_scatter(A, noise, poles[k - 1]):
            return poles[k:]
    return poles[1:]


def _is_scatter(A: np.ndarray, noise: np.ndarray, pole: complex) -> bool:
    """Whether the matrix is singular to rounding between 0 and `pole`, as it is not for a pole that is merely slow."""
    return _is_singular(A - pole / 2 * np.eye(len(A)), 100 * noise)


def _noise(A: np.ndarray, shifted: bool) -> np.ndarray:
    """The rounding error of each entry. `shifted` says that I was subtracted from A first."""
    return np.finfo(float).eps * (np.abs(A) + shifted * np.eye(len(A)))


def _radius_of_one(A: np.ndarray, shifted: bool) -> float:
    """The radius of a circle around 0 that is well clear of the other poles."""
    A, noise = A.astype(float), _noise(A, shifted)
    others = np.concatenate([_other_poles(A[np.ix_(x, x)], noise[np.ix_(x, x)]) for x in loops_of(A)])
    return np.abs(others).min() / 8 if others.size else np.abs(A).max() or 1.0


def _limit_of_one(A: np.ndarray, B: np.ndarray, C: np.ndarray, shifted: bool) -> tuple[bool, np.ndarray]:
    """Whether A is singular; and if so, the limit of C(sI − A)⁻¹B, in which the pole may cancel."""
    check_finite("dcgain", A, B, C)
    if not _is_singular(A.astype(float), _noise(A, shifted)):
        return False, np.zeros((len(C), B.shape[1]))
    radius, identity = _radius_of_one(A, shifted), np.eye(len(A))
    inverses = np.linalg.inv(radius * _circle(len(A)) * identity - A)
    seen, fed = C @ inverses, inverses @ B
    error = np.finfo(A.dtype).eps * np.abs(seen) @ (np.abs(A) + (shifted + radius) * identity) @ np.abs(fed)
    terms = _laurent(C @ fed, len(A))
    return True, np.where(np.abs(terms[1:]).max(axis=0) > 100 * error.max(axis=0), np.inf, terms[0])


def _limit_ff(A: np.ndarray, B: np.ndarray, C: np.ndarray, shifted: bool) -> Any:
    each = partial(_limit_of_one, shifted=shifted)
    return np.vectorize(each, [bool, A.dtype], signature="(n,n),(n,m),(p,n)->(),(p,m)")(A, B, C)


def _radius_ff(A: np.ndarray, shifted: bool) -> np.ndarray:
    return np.vectorize(partial(_radius_of_one, shifted=shifted), [A.dtype], signature="(n,n)->()")(A)[()]


_limit_at_origin = build_op("limit_at_origin", _limit_ff, cores=(2, 2, 2), constant=True)
_clear_radius = build_op("clear_radius", _radius_ff, cores=(2,), constant=True)
