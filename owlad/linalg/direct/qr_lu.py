"""The QR, LQ and LU factorisations, of matrices of any shape."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import hold
from owlad.builders.builtin import build_op, build_siao, linear
from owlad.builders.composite import composite, implements
from owlad.core.spec import Value
from owlad.errors import ArgumentError, LinAlgError
from owlad.linalg import repeated_values
from owlad.linalg.arguments import matrix, require_finite
from owlad.linalg.direct.lu_solve import Hint
from owlad.linalg.direct.triangular import divide, divide_right
from owlad.linalg.kernels import c_qr
from owlad.linalg.kernels.lapack import each
from owlad.linalg.triangles import diagonal, diagonal_matrix, mirror
from owlad.maths.ops.matmul import adjoint


class QRResult(NamedTuple):
    Q: Value
    R: Value


def _full_rank_ff(t: np.ndarray, r: np.ndarray, name: str) -> np.ndarray:
    noise = 4 * r.shape[-1] * np.finfo(r.dtype).eps * np.abs(r).max(axis=-2, initial=0)
    if (np.abs(diagonal(r)) <= noise).any():
        raise LinAlgError(
            f"{name}: a is rank deficient (singular) in its leading square part, so its factors are not unique and "
            "have no derivative. Use svd, pinv or lstsq."
        )
    return np.broadcast_to(t, np.broadcast_shapes(t.shape[:-2], r.shape[:-2]) + t.shape[-2:])


_full_rank = linear(
    "full_rank", _full_rank_ff, lambda ap, cp, ca, r, name: ca, extras=1, cores=(2, 2), structure=c_qr.FULL_RANK
)
"""A tangent or an adjoint, unchanged. It raises an error if the triangular factor is singular."""


def _qr_hint_ff(a: np.ndarray, full: bool, name: str) -> Hint:
    require_finite(name, a=a)
    q, r = np.linalg.qr(a, "complete" if full else "reduced")
    k = min(a.shape[-2:])
    return q[..., :k], r[..., :k, :k], q[..., k:]


_qr_hint = build_op("qr_hint", _qr_hint_ff, cores=(2,), structure=c_qr.FACTORISE)


def _qr_df(cp: Value, ap: Value, at: Value, *hint: Value, name: str) -> tuple[Value, Value]:
    # QᴴA′R⁻¹ = QᴴQ′ + R′R⁻¹: a skew matrix, plus an upper triangular one with a real diagonal.
    q, r = cp
    c = divide_right(name, _full_rank(at, hint[1], name=name), r, lower=False)
    p = adjoint(q) @ c
    upper = np.triu(p + adjoint(p), 1) + diagonal_matrix(diagonal(p).real)
    return c - q @ upper, upper @ r


def _qr_dr(ap: Value, cp: Value, ca: Value, *hint: Value, name: str) -> Value:
    # Ā = (Q̄ + QM)R⁻ᴴ, where M is Hermitian and has the upper triangle of R̄Rᴴ − QᴴQ̄.
    (q, r), (qa, ra) = cp, ca
    c = qa + q @ mirror(ra @ adjoint(r) - adjoint(q) @ qa, lower=False)
    return divide_right(name, _full_rank(c, hint[1], name=name), r, lower=False, back=True)


def _qr_ff(a: Value, q: Value, r: Value, name: str) -> tuple[Value, Value]:
    return q, r


_qr = build_siao("qr", _qr_ff, _qr_df, _qr_dr, extras=2, cores=(2, 2, 2), decomposition=_qr_ff)
"""Q and R of a matrix that is square or tall."""


def _factor_qr(a: Value, full: bool) -> tuple[Value, Value, Value]:
    """Q, R, and the extra columns of a complete Q, which are constants. A wide matrix's leading square gives its Q."""
    m, n = a.shape[-2:]
    *hint, rest = _qr_hint(a, full=full, name="qr")
    q, r = _qr(a if m >= n else a[..., :m], *hint, name="qr")
    return q, r if m >= n else np.concatenate([r, adjoint(q) @ a[..., m:]], axis=-1), rest


@implements(np.linalg.qr, wrap=None)
def qr(a: Value, mode: str = "reduced", *, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    """``(q, r)`` with A = QR; (..., m, n) → (..., m, k), (..., k, n), where k = min(m, n).

    Q has orthonormal columns, and R is upper triangular. With `mode` "complete" (or "full") Q is
    square, and with "r" only R is returned. A derivative needs the first k columns to be independent.

    Examples
    --------
    >>> qr([[3.0], [4.0]]).R
    array([[-5.]])
    """
    if mode not in ("reduced", "economic", "complete", "full", "r"):
        raise ArgumentError(f"qr: mode must be 'reduced', 'complete' or 'r', not {mode!r}.")
    held = repeated_values.is_held(a)
    q, r, rest = _factor_qr(matrix("qr", value_of(a)), mode in ("complete", "full"))
    if extra := rest.shape[-1]:
        r = np.concatenate([r, np.zeros((*r.shape[:-2], extra, r.shape[-1]), r.dtype)], axis=-2)
        q = repeated_values.hand_over("qr", *repeated_values.complete(q, np.zeros((1, q.shape[-1]), bool), rest), held)
    result = r if mode == "r" else QRResult(q, r)
    return hold(result) if held else result


def _lq_df(cp: Value, ap: Value, at: Value, *hint: Value) -> tuple[Value, Value]:
    # L⁻¹A′Qᴴ = L⁻¹L′ + Q′Qᴴ: a lower triangular matrix with a real diagonal, plus a skew one.
    l, q = cp
    c = divide("lq", l, _full_rank(at, hint[1], name="lq"), lower=True)
    p = c @ adjoint(q)
    lower = np.tril(p + adjoint(p), -1) + diagonal_matrix(diagonal(p).real)
    return l @ lower, c - lower @ q


def _lq_dr(ap: Value, cp: Value, ca: Value, *hint: Value) -> Value:
    # Ā = L⁻ᴴ(Q̄ + MQ), where M is Hermitian and has the lower triangle of LᴴL̄ − Q̄Qᴴ.
    (l, q), (la, qa) = cp, ca
    c = qa + mirror(adjoint(l) @ la - qa @ adjoint(q), lower=True) @ q
    return divide("lq", l, _full_rank(c, hint[1], name="lq"), lower=True, back=True)


def _lq_ff(a: Value, q: Value, r: Value) -> tuple[Value, Value]:
    return adjoint(r), adjoint(q)


_lq = build_siao("lq", _lq_ff, _lq_df, _lq_dr, extras=2, cores=(2, 2, 2), decomposition=_lq_ff)
"""L and Q of a matrix that is square or wide. Its hint is the QR factorisation of Aᴴ."""


@composite
def lq(a: Value) -> tuple[Value, Value]:
    """``(l, q)`` with A = LQ; (..., m, n) → (..., m, k), (..., k, n). It is the QR of Aᴴ.

    Examples
    --------
    >>> lq([[3.0, 4.0]])[0]
    array([[-5.]])
    """
    a = matrix("lq", a)
    m, n = a.shape[-2:]
    *hint, _ = _qr_hint(adjoint(a), full=False, name="lq")
    l, q = _lq(a if m <= n else a[..., :n, :], *hint)  # A tall matrix takes Q from its leading square.
    return l if m <= n else np.concatenate([l, a[..., n:, :] @ adjoint(q)], axis=-2), q


def _lu_hint_ff(a: np.ndarray) -> Hint:
    require_finite("lu", a=a)
    return each(lambda a: tuple(scipy.linalg.lu(a, check_finite=False)), [a], [2])


_lu_hint = build_op("lu_factors_hint", _lu_hint_ff, cores=(2,))


def _squares(l: Value, u: Value) -> tuple[Value, Value]:
    """L and U, padded with the identity's last columns and rows until they are square."""
    (*lead, m, k), n = l.shape, u.shape[-1]
    columns, rows = np.eye(m, m - k, -k, l.dtype), np.eye(n - k, n, k, l.dtype)
    l = np.concatenate([l, np.broadcast_to(columns, (*lead, m, m - k))], axis=-1)
    return l, np.concatenate([u, np.broadcast_to(rows, (*lead, n - k, n))], axis=-2)


def _lu_df(cp: Value, ap: Value, at: Value, p: Value, *hint: Value) -> tuple[Value, Value]:
    # L⁻¹PᵀA′U⁻¹ = L⁻¹L′ + U′U⁻¹: a strictly lower triangular matrix, plus an upper one.
    (l, u), k = _squares(*cp), min(ap.shape[-2:])
    side = _full_rank(p.mT @ at, hint[1][..., :k], name="lu")
    f = divide_right("lu", divide("lu", l, side, lower=True, unit=True), u, lower=False)
    return l @ np.tril(f[..., :k], -1), np.triu(f[..., :k, :]) @ u


def _lu_dr(ap: Value, cp: Value, ca: Value, p: Value, *hint: Value) -> Value:
    # Ā = PL⁻ᴴFU⁻ᴴ, where F has the strictly lower triangle of LᴴL̄ and the upper triangle of ŪUᴴ.
    (l, u), (la, ua), (m, n) = _squares(*cp), ca, ap.shape[-2:]
    k = min(m, n)
    below = np.tril(adjoint(l) @ la, -1) @ np.eye(k, n, dtype=l.dtype)
    above = np.eye(m, k, dtype=l.dtype) @ np.triu(ua @ adjoint(u))
    f = _full_rank(below + above, hint[1][..., :k], name="lu")
    return p @ divide_right("lu", divide("lu", l, f, lower=True, back=True, unit=True), u, lower=False, back=True)


_lu = build_siao("lu", lambda a, p, l, u: (l, u), _lu_df, _lu_dr, extras=3, cores=(2, 2, 2, 2))


@composite
def lu(a: Value, permute_l: bool = False, *, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Value, ...]:
    """``(p, l, u)`` with A = PLU; (..., m, n) → (..., m, m), (..., m, k), (..., k, n), k = min(m, n).

    P is a permutation, and has no derivative. With `permute_l` the result is ``(p @ l, u)``.

    Examples
    --------
    >>> lu([[1.0, 2.0], [4.0, 4.0]])[2]
    array([[4., 4.],
           [0., 1.]])
    """
    a = matrix("lu", a)
    p, *factors = _lu_hint(a)
    l, u = _lu(a, p, *factors)
    return (p @ l, u) if permute_l else (p, l, u)
