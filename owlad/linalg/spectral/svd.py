"""The singular value decomposition.

A hint without a derivative holds the factorisation. The op `svd` gives U, s and V from it, and `svdvals`
only s, so that a function of the values never differentiates the vectors at first order.
"""

from typing import Any, NamedTuple

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import hold
from owlad.builders.builtin import build_op, build_siao, build_siso
from owlad.builders.composite import implements
from owlad.core.broadcasting import filled, is_complex
from owlad.core.spec import Op, Value
from owlad.kinks.checks import nudged
from owlad.linalg import repeated_values
from owlad.linalg.arguments import matrix, require_finite
from owlad.linalg.direct.lu_solve import Hint
from owlad.linalg.spectral.eigh import eigh, eigvalsh
from owlad.linalg.triangles import diagonal, diagonal_matrix, hermitian_part
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.matmul import adjoint
from owlad.tracing.traced import Traced

_REPEATED = repeated_values.REPEATED.format("svd")


class SVDResult(NamedTuple):
    U: Value
    S: Value
    Vh: Value


def _hint_ff(a: np.ndarray, full: bool, name: str) -> Hint:
    """s, U and V; masks of close pairs, zero values, suspect vectors and anchors; the extra columns of U and V."""
    require_finite(name, a=a)
    u, s, vh = np.linalg.svd(a, full_matrices=full)
    v, k = adjoint(vh), s.shape[-1]
    close, null = repeated_values.close_pairs(s), (s <= repeated_values.tolerance(s) * s[..., :1])[..., None, :]
    # The vectors of a zero singular value are not unique if A is not square, as they can mix with the extra
    # columns of U or V. Nor are they if A is complex, as u and v can then change phase separately.
    suspect = repeated_values.in_cluster(close) | (null & (a.shape[-1] != a.shape[-2] or is_complex(a)))
    anchors = repeated_values.anchors_in_row(v[..., :k] if a.shape[-2] >= a.shape[-1] else u[..., :k], 0)
    return s, u[..., :k], v[..., :k], close, null, suspect, anchors, u[..., k:], v[..., k:]


_hint = build_op("svd_hint", _hint_ff, cores=(2,))
_MARKS: dict[str, Any] = {"extras": 7, "cores": (2, 1, 2, 2, 2, 2, 2, 2)}


def _watched(factors: Any, hint: Hint) -> tuple[Value, Value, Value]:
    u, s, v = factors
    return repeated_values.watch(u, hint[5], _REPEATED), s, repeated_values.watch(v, hint[5], _REPEATED)


def _over_sums(p: Value, s: Value, null: Value) -> Value:
    """Pᵢⱼ / (σᵢ + σⱼ), and 0 where both values are zero."""
    return repeated_values.divide_where(p, s[..., None] + s[..., None, :], null & null.mT)


def _svd_df(cp: Value, ap: Value, at: Value, *hint: Value) -> tuple[Value, Value, Value]:
    # With P = UᴴA′V: σᵢ′ = Re Pᵢᵢ. The Hermitian part of P, over σⱼ − σᵢ, rotates U and V the same way. Its skew
    # part, over σᵢ + σⱼ, rotates them opposite ways. The taller of U and V also has a term outside its own span.
    (u, s, v), (close, null, _, anchors), (m, n) = _watched(cp, hint), hint[3:], ap.shape[-2:]
    image = at @ v
    p = adjoint(u) @ image
    together, apart = repeated_values.over_gaps(hermitian_part(p), s, close), _over_sums(p - hermitian_part(p), s, null)
    ut, st, vt = u @ (together + apart), diagonal(p).real, v @ (together - apart)
    if m > n:
        ut = ut + repeated_values.divide_where(image - u @ p, s[..., None, :], null)
    if n > m:
        vt = vt + repeated_values.divide_where(adjoint(at) @ u - v @ adjoint(p), s[..., None, :], null)
    if not is_complex(u):
        return ut, st, vt
    turn = 1j * repeated_values.phase_drift(*((v, vt) if m >= n else (u, ut)), anchors)
    return ut - u * turn, st, vt - v * turn


def _svd_dr(ap: Value, cp: Value, ca: Value, *hint: Value) -> Value:
    # Ā = U P̄ Vᴴ, plus the term outside the span. P̄ collects the adjoint of each use of P in the forward rule.
    (u, s, v), (close, null, _, anchors), (m, n) = _watched(cp, hint), hint[3:], ap.shape[-2:]
    ua, sa, va = ca
    if ua is None and va is None:
        return (u * sa[..., None, :]) @ adjoint(v)
    ua, va = filled((u, v), (ua, va))
    if is_complex(u):
        weight = (repeated_values.overlap(ua, u) + repeated_values.overlap(va, v)).imag
        turn = repeated_values.phase_drift_adjoint(v if m >= n else u, weight, anchors)
        ua, va = (ua, va + turn) if m >= n else (ua + turn, va)
    left, right = adjoint(u) @ ua, adjoint(v) @ va
    together, apart = repeated_values.over_gaps(left + right, s, close), _over_sums(left - right, s, null)
    pa = hermitian_part(together - apart) + apart
    pa = pa if sa is None else pa + diagonal_matrix(sa)
    if m >= n:
        outside = repeated_values.divide_where(ua - u @ left, s[..., None, :], null) if m > n else 0
        return (u @ pa + outside) @ adjoint(v)
    return u @ (pa @ adjoint(v) + adjoint(repeated_values.divide_where(va - v @ right, s[..., None, :], null)))


_svd = build_siao("svd", lambda a, s, u, v, *rest: (u, s, v), _svd_df, _svd_dr, zeros=False, **_MARKS)


def _values_df(cp: Value, ap: Value, at: Value, *hint: Value) -> Value:
    # σ′ = Re uᴴA′v
    u, _, v = _watched(_around(cp, _vectors(ap, *hint)), hint)
    return repeated_values.overlap(u, at @ v)[..., 0, :].real


def _around(s: Value, vectors: Any) -> tuple[Value, Value, Value]:
    """(U, s, V), from s and the pair (U, V)."""
    return vectors[0], s, vectors[1]


_values: Op = build_siso(
    "svdvals",
    lambda a, s, *rest: s,
    df=_values_df,
    dr=lambda ap, cp, ca, *hint: _svd_dr(ap, _around(cp, _vectors(ap, *hint)), (None, ca, None), *hint),
    **_MARKS,
)
_vectors: Op = build_siao(
    "svd_vectors",
    lambda a, s, u, v, *rest: (u, v),
    df=lambda cp, ap, at, *hint: _svd_df(_around(_values(ap, *hint), cp), ap, at, *hint)[::2],
    dr=lambda ap, cp, ca, *hint: _svd_dr(ap, _around(_values(ap, *hint), cp), _around(None, ca), *hint),
    **_MARKS,
)
"""U and V alone, which the rules of `svdvals` need."""


def thin_hint(name: str, a: Value) -> Hint:
    """``(s, u, v, ...)`` without a derivative, for the functions that are built on the SVD."""
    return _hint(a, full=False, name=name)[:-2]


def values_of(a: Value, hint: Hint) -> Value:
    """The singular values, with their derivatives."""
    return _values(a, *hint)


def factors_of(a: Value, hint: Hint) -> tuple[Value, Value, Value]:
    """U, the singular values and V, with their derivatives."""
    return _watched(_svd(a, *hint), hint)


def _kinks_checked(s: Value, hint: Any) -> Value:
    """`s`, with the checks for its kinks. A singular value has that of |σ| at 0: on one side, its slope is negated."""
    (moved,), finish = nudged("svd", lambda s: hint[4][..., 0, :], [s], {})
    if moved is not s:
        s = finish(np.where(detach(moved) < detach(s), -s, s))
    return repeated_values.ties_checked(s, descending=True)


def svd(
    a: Value,
    thin: bool = True,
    *,
    full_matrices: bool | None = None,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Any:
    """``(u, s, vt)`` with A = U diag(s) Vᴴ; (..., m, n) → (..., m, k), (..., k), (..., k, n), k = min(m, n).

    Unless `thin`, U and Vᴴ are square; SciPy's `full_matrices` says the opposite. A derivative that uses
    vectors that are not unique, such as those of a repeated value, gives a `DerivativeWarning`.

    Examples
    --------
    >>> svd([[3.0, 0.0], [0.0, -4.0], [0.0, 0.0]]).S
    array([4., 3.])
    """
    if not compute_uv:
        return svdvals(a)
    held = repeated_values.is_held(a)
    a = matrix("svd", value_of(a))
    *hint, u_rest, v_rest = _hint(a, full=not thin if full_matrices is None else bool(full_matrices), name="svd")
    u, s, v = _svd(a, *hint)
    s = _kinks_checked(s, hint)
    u, u_suspect = repeated_values.complete(u, hint[5], u_rest)
    v, v_suspect = repeated_values.complete(v, hint[5], v_rest)
    u, vh = (
        repeated_values.hand_over("svd", u, u_suspect, held),
        repeated_values.hand_over("svd", adjoint(v), v_suspect.mT, held),
    )
    return SVDResult(u, hold(s) if held else s, vh)


def singular_values(name: str, a: Value) -> Value:
    """`svdvals`, with `name` as the function that errors mention."""
    a = matrix(name, a)
    if isinstance(a, Traced):
        hint = thin_hint(name, a)
        return _kinks_checked(_values(a, *hint), hint)
    require_finite(name, a=a)
    return np.linalg.svd(a, compute_uv=False)


@implements(np.linalg.svdvals)
def svdvals(a: Value, *, overwrite_a: bool = False, check_finite: bool = True) -> Value:
    """The singular values, descending; (..., m, n) → (..., min(m, n)).

    Examples
    --------
    >>> svdvals([[3.0, 4.0]])
    array([5.])
    """
    return singular_values("svdvals", a)


@implements(np.linalg.svd, wrap=None)
def _numpy_svd(a: Value, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    if not hermitian:
        return svd(a, full_matrices=full_matrices, compute_uv=compute_uv)
    w, v = eigh(a) if compute_uv else (eigvalsh(a), None)
    order = np.argsort(np.abs(detach(w)))[..., ::-1]
    w = np.take_along_axis(w, order, -1)
    signs = np.where(w < 0, w.dtype.type(-1), w.dtype.type(1))
    if v is None:
        return signs * w
    u = np.take_along_axis(v, order[..., None, :], -1)
    return SVDResult(u, signs * w, adjoint(u * signs[..., None, :]))
