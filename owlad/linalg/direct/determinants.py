"""Determinants. Their derivatives are cofactors, which exist at singular matrices too."""

from typing import NamedTuple

import numpy as np

from owlad.builders.builtin import build_op, build_siao, build_siso
from owlad.builders.composite import composite, implements
from owlad.core.broadcasting import is_complex
from owlad.core.level import peek
from owlad.core.spec import Function, Op, Value
from owlad.errors import LinAlgError
from owlad.linalg.arguments import is_recorded, matrix, require_finite
from owlad.linalg.direct.lu_solve import inverse, invert, lu_hint
from owlad.linalg.kernels import c_determinants
from owlad.linalg.kernels.c_determinants import GAP
from owlad.linalg.kernels.lapack import each, routine
from owlad.linalg.triangles import diagonal
from owlad.maths.ops.matmul import adjoint

ANY_RANK_ROWS = 16
"""Up to this size, one graph gives the higher derivatives of det at every rank. They cost one LU for each row."""


class SlogdetResult(NamedTuple):
    sign: Value
    logabsdet: Value


def _parity(pivots: np.ndarray) -> np.ndarray:
    swaps = np.count_nonzero(pivots != np.arange(pivots.shape[-1]), axis=-1)
    return np.where(swaps % 2, np.int8(-1), np.int8(1))


def _slogdet_ff(a: np.ndarray, lu: np.ndarray, pivots: np.ndarray, name: str) -> tuple[Value, Value]:
    entries = diagonal(lu)
    require_finite(name, a=entries)
    with np.errstate(divide="ignore"):
        return np.sign(entries).prod(axis=-1) * _parity(pivots) + 0, np.log(np.abs(entries)).sum(axis=-1)


def _slogdet_df(cp: Value, ap: Value, at: Value, *hint: Value, name: str) -> tuple[Value, Value]:
    # (log det A)′ = tr(A⁻¹A′). For a complex A, its imaginary part rotates the sign.
    slope = np.sum(inverse(ap, *hint, name=name).mT * at, axis=(-2, -1))
    return (1j * cp[0] * slope.imag, slope.real) if is_complex(slope) else (None, slope)


def _slogdet_dr(ap: Value, cp: Value, ca: Value, *hint: Value, name: str) -> Value:
    weight = ca[1] + 1j * (np.conj(cp[0]) * ca[0]).imag if is_complex(cp[0]) else ca[1]
    # The inverse is a temporary, so NumPy scales it in place if that comes before the transpose.
    return adjoint(inverse(ap, *hint, name=name) * np.conj(weight[..., None, None] if weight.shape else weight))


_slogdet = build_siao(
    "slogdet",
    _slogdet_ff,
    _slogdet_df,
    _slogdet_dr,
    extras=2,
    cores=(2, 2, 1),
    by_hint=True,
    structure=c_determinants.SLOGDET,
)


def _det_ff(a: Value, lu: Value, pivots: Value, slogdet: Function = _slogdet_ff) -> Value:
    sign, size = slogdet(a, lu, pivots, name="det")
    return sign * np.exp(size)


_det = build_siso(
    "det",
    _det_ff,
    # Jacobi's formula: (det A)′ = tr(adj(A) A′).
    df=lambda cp, ap, at, *hint: np.sum(_adjugate(ap, *hint).mT * at, axis=(-2, -1)),
    dr=lambda ap, cp, ca, *hint: adjoint(_adjugate(ap, *hint)) * ca[..., None, None],
    extras=2,
    cores=(2, 2, 1),
    decomposition=lambda a, lu, pivots: _det_ff(a, lu, pivots, _slogdet),
    textbook=lambda cp, a, *hint: ([cp * np.linalg.inv(a).mT],),
)


def _adjugate_ff(a: np.ndarray, lu: np.ndarray, pivots: np.ndarray) -> np.ndarray:
    # det·inv is accurate however ill-conditioned A is (Stewart), until a factor leaves the range of floats.
    with np.errstate(all="ignore"):
        det = _det_ff(a, lu, pivots)
        adjugate = det[..., None, None] * invert(lu, pivots)
    lost = (np.abs(det) < np.finfo(a.dtype).tiny) | ~np.isfinite(adjugate).all(axis=(-2, -1))
    if lost.any():
        u, s, vh = np.linalg.svd(a[lost])
        others = np.where(np.eye(s.shape[-1], dtype=bool), 1, s[..., None]).prod(axis=-2, keepdims=True)
        adjugate[lost] = np.linalg.det(u @ vh)[..., None, None] * (adjoint(vh) * others) @ adjoint(u)
    return adjugate


def _lift(a: np.ndarray, lu: np.ndarray, pivots: np.ndarray) -> tuple[np.ndarray, int]:
    """A matrix P that raises the isolated small singular values of A to the next one, and its rank."""
    if not a.size or (diagonal(lu).all() and routine("gecon", a.dtype)(lu.T, np.linalg.norm(a, 1))[0] > GAP):
        return np.zeros_like(a), 0
    u, s, vh = np.linalg.svd(a)
    n = len(s)
    null = np.count_nonzero(s <= 10 * n * np.finfo(s.dtype).eps * s[0])
    # With more than three tiny values the second derivative is tiny too, and raising them all would lose it in
    # rounding. So at most three are raised, unless they are zero.
    rank = max([null, *(k for k in (1, 2, 3) if k < n and s[n - k] <= GAP * s[n - k - 1])])
    height = s[n - rank - 1] if rank < n else 1
    return height * u[:, n - rank :] @ vh[n - rank :], int(rank)


def _lifts(a: np.ndarray, lu: np.ndarray, pivots: np.ndarray) -> tuple[np.ndarray, int]:
    """Each matrix's P, and the highest of their ranks."""
    lift, ranks = each(_lift, [a, lu, pivots], [2, 2, 1])
    return lift, int(np.max(ranks, initial=0))


def _lifting_ff(a: np.ndarray, lu: np.ndarray, pivots: np.ndarray, degree: int) -> np.ndarray:
    lift, rank = _lifts(a, lu, pivots)
    if min(rank, a.shape[-1] - 1) > degree:
        raise LinAlgError(
            f"det: a has {rank} zero singular values, but this graph of its higher derivatives allows {degree}. "
            "Trace the function on this matrix."
        )
    return lift


lifting = build_op("singular_lift", _lifting_ff, cores=(2, 2, 1), structure=c_determinants.LIFT)
"""Such a P, for which adj(A + zP) has at most this `degree` in z. The C form may choose another one."""


def _degree_to_record(a: Value, *hint: Value) -> int:
    """The degree that a graph allows. Any degree is less than n, and only zero singular values take it past 3."""
    n = a.shape[-1]
    return max(n - 1, 0) if n <= ANY_RANK_ROWS else max(_lifts(*map(peek, (a, *hint)))[1], 3)


def _shifted(a: Value, lift: Value, degree: int) -> tuple[Value, ...]:
    """Shifts z·P that make A invertible, weights that interpolate to z = 0, and the shifted matrices' hint."""
    real = np.finfo(a.dtype).dtype
    count = degree + 1 + (degree + 1) % 2  # An even number of Chebyshev points, so that none is 0.
    angles = np.pi * (np.arange(count) + 0.5) / count
    weights = (-1.0) ** np.arange(count) * np.tan(angles)
    weights = np.tile((weights / weights.sum()).astype(real), (*a.shape[:-2], 1))
    shifts = np.cos(angles).astype(real)[:, None, None] * lift[..., None, :, :]
    return shifts, weights, *lu_hint(a[..., None, :, :] + shifts)


def _neighbours_ff(a: np.ndarray, lu: np.ndarray, pivots: np.ndarray) -> tuple[np.ndarray, ...]:
    """`_shifted`, with as few shifts as these matrices need."""
    (lift, degree), real = _lifts(a, lu, pivots), np.finfo(a.dtype).dtype
    if not degree:
        return lift[..., None, :, :], np.ones((*a.shape[:-2], 1), real), lu[..., None, :, :], pivots[..., None, :]
    return _shifted(a, lift, degree)


_neighbours = build_op("regular_neighbours", _neighbours_ff, cores=(2, 2, 1), ragged=True)


def _adjugate_df(cp: Value, ap: Value, at: Value, *lu: Value) -> Value:
    # adj(A + zP) is a polynomial in z of degree at most rank P, whatever A is. So it, and each of its
    # derivatives in A, is a weighted sum over a few invertible matrices A + zP, at which adj = det·inv.
    if is_recorded(ap):  # The number of shifts must not depend on the graph's inputs.
        degree = _degree_to_record(ap, *lu)
        shifts, weights, *hint = _shifted(ap, lifting(ap, *lu, degree=degree), degree)
    else:
        shifts, weights, *hint = _neighbours(ap, *lu)
    regular = ap[..., None, :, :] + shifts
    sign, size = _slogdet(regular, *hint, name="det")
    inverses = inverse(regular, *hint, name="det")
    change = inverses @ at[..., None, :, :]
    slopes = diagonal(change).sum(axis=-1)[..., None, None] * inverses - change @ inverses
    return np.sum((weights * sign * np.exp(size))[..., None, None] * slopes, axis=-3)


def _adjugate_dr(ap: Value, cp: Value, ca: Value, *lu: Value) -> Value:
    # The forward rule applies the Hessian of det, which is symmetric.
    return adjoint(_adjugate_df(cp, ap, adjoint(ca), *lu))


_adjugate: Op = build_siso(
    "adjugate", _adjugate_ff, _adjugate_df, _adjugate_dr, extras=2, cores=(2, 2, 1), structure=c_determinants.ADJUGATE
)


@implements(np.linalg.det)
def det(a: Value, *, overwrite_a: bool = False, check_finite: bool = True) -> Value:
    """The determinant of `a`, (..., n, n) → (...). Every derivative is right at singular matrices too.

    Examples
    --------
    >>> import owlad
    >>> owlad.grad(det)(np.array([[1.0, 2.0], [2.0, 4.0]])).round(12)
    array([[ 4., -2.],
           [-2.,  1.]])
    """
    a = matrix("det", a, square=True)
    return _det(a, *lu_hint(a))


@implements(np.linalg.slogdet)
def slogdet(a: Value) -> SlogdetResult:
    """``(sign, logabsdet)``, with det A = sign · exp(logabsdet); (..., n, n) → (...), (...).

    Examples
    --------
    >>> print(slogdet([[0.0, 1.0], [1.0, 0.0]]).sign)
    -1.0
    """
    a = matrix("slogdet", a, square=True)
    return SlogdetResult(*_slogdet(a, *lu_hint(a), name="slogdet"))


def _log_sign_ff(sign: Value) -> Value:
    if (sign < 0).any():
        raise LinAlgError("logdet: a has a negative determinant, which has no real logarithm. Use slogdet.")
    return 0 * sign


_log_sign = build_op("log_sign", _log_sign_ff, pointwise=True, structure=c_determinants.LOG_SIGN)


@composite
def logdet(a: Value) -> Value:
    """log det A, without overflow; (..., n, n) → (...).

    A real matrix with a negative determinant is refused: use `slogdet` there.

    Examples
    --------
    >>> print(logdet(np.e * np.eye(1000)).round(6))
    1000.0
    """
    a = matrix("logdet", a, square=True)
    sign, size = _slogdet(a, *lu_hint(a), name="logdet")
    return size + (np.log(np.where(sign == 0, 1, sign)) if is_complex(a) else _log_sign(sign))
