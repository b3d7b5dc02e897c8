"""The singular value decomposition: an op for the values and one for the vectors, on one hint."""

from typing import Any, NamedTuple

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import hold
from owlad.builders.builtin import build_op
from owlad.builders.composite import implements
from owlad.core.broadcasting import is_complex
from owlad.core.spec import Value
from owlad.linalg.arguments import matrix, require_finite
from owlad.linalg.direct.lu_solve import Hint
from owlad.linalg.spectral import repeated_values
from owlad.linalg.spectral.eigh import eigh, eigvalsh
from owlad.linalg.triangles import hermitian_part
from owlad.maths.ops.matmul import adjoint
from owlad.tracing.traced import Traced

_REPEATED = repeated_values.REPEATED.format("svd")


class SVDResult(NamedTuple):
    U: Value
    S: Value
    Vh: Value


def _hint_ff(a: np.ndarray, full: bool, name: str) -> Hint:
    require_finite(name, a=a)
    u, s, vh = np.linalg.svd(a, full_matrices=full)
    v, k = adjoint(vh), s.shape[-1]
    close, null = repeated_values.close_pairs(s), (s <= repeated_values.tolerance(s) * s[..., :1])[..., None, :]
    # A zero singular value shares a cluster with the long side's spare directions, or with its own phase.
    suspect = repeated_values.in_cluster(close) | (null & (a.shape[-1] != a.shape[-2] or is_complex(a)))
    anchors = repeated_values.anchors_in_row(v[..., :k] if a.shape[-2] >= a.shape[-1] else u[..., :k], 0)
    return s, u[..., :k], v[..., :k], close, null, suspect, anchors, u[..., k:], v[..., k:]


_hint = build_op("svd_hint", _hint_ff, cores=(2,))
_CORES = (2, 1, 2, 2, 2, 2, 2, 2)


def _watched(args: Any, vectors: Any) -> list[Value]:
    return [repeated_values.watch(x, args[6], _REPEATED) for x in vectors]


def _values_df(idxs: Any, cp: Value, args: Any, tangents: Any) -> Value:
    # σ′ = Re uᴴA′v
    u, v = _watched(args, _vectors(*args))
    return repeated_values.overlap(u, tangents[0] @ v)[..., 0, :].real


def _values_dr(idxs: Any, args: Any, cp: Value, ca: Value) -> list[Value]:
    u, v = _watched(args, _vectors(*args))
    return [(u * ca[..., None, :]) @ adjoint(v)]


def _over_sums(p: Value, s: Value, null: Value) -> Value:
    return repeated_values.divide_where(p, s[..., None] + s[..., None, :], null & null.mT)


def _vectors_df(idxs: Any, cp: Value, args: Any, tangents: Any) -> tuple[Value, Value]:
    # P = UᴴA′V. Its Hermitian part turns U and V together, over σⱼ − σᵢ, and its skew part turns
    # them apart, over σᵢ + σⱼ. The long side also leaves its own span.
    (u, v), s, at = _watched(args, cp), _values(*args), tangents[0]
    close, null, _, anchors = args[4:]
    (m, n), image = at.shape[-2:], at @ v
    p = adjoint(u) @ image
    together, apart = repeated_values.over_gaps(hermitian_part(p), s, close), _over_sums(p - hermitian_part(p), s, null)
    ut, vt = u @ (together + apart), v @ (together - apart)
    if m > n:
        ut = ut + repeated_values.divide_where(image - u @ p, s[..., None, :], null)
    if n > m:
        vt = vt + repeated_values.divide_where(adjoint(at) @ u - v @ adjoint(p), s[..., None, :], null)
    if not is_complex(u):
        return ut, vt
    turn = 1j * repeated_values.phase_drift(*((v, vt) if m >= n else (u, ut)), anchors)
    return ut - u * turn, vt - v * turn


def _vectors_dr(idxs: Any, args: Any, cp: Value, ca: Value) -> list[Value]:
    (u, v), s, (ua, va) = _watched(args, cp), _values(*args), ca
    close, null, _, anchors = args[4:]
    m, n = args[0].shape[-2:]
    if is_complex(u):
        weight = (repeated_values.overlap(ua, u) + repeated_values.overlap(va, v)).imag
        turn = repeated_values.phase_drift_adjoint(v if m >= n else u, weight, anchors)
        ua, va = (ua, va + turn) if m >= n else (ua + turn, va)
    left, right = adjoint(u) @ ua, adjoint(v) @ va
    together, apart = repeated_values.over_gaps(left + right, s, close), _over_sums(left - right, s, null)
    core = hermitian_part(together - apart) + apart
    if m >= n:
        outside = repeated_values.divide_where(ua - u @ left, s[..., None, :], null) if m > n else 0
        return [(u @ core + outside) @ adjoint(v)]
    return [u @ (core @ adjoint(v) + adjoint(repeated_values.divide_where(va - v @ right, s[..., None, :], null)))]


_values = build_op("svdvals", lambda a, s, *rest: s, _values_df, _values_dr, zeros=False, cores=_CORES)
_vectors = build_op(
    "svd_vectors", lambda a, s, u, v, *rest: (u, v), _vectors_df, _vectors_dr, zeros=False, cores=_CORES
)


def thin_hint(name: str, a: Value) -> Hint:
    """``(s, u, v, ...)`` without a derivative, for the functions that are built on the SVD."""
    return _hint(a, full=False, name=name)[:-2]


def values_of(a: Value, hint: Hint) -> Value:
    """The singular values, with their derivatives."""
    return _values(a, *hint)


def vectors_of(a: Value, hint: Hint) -> list[Value]:
    """U and V, with their derivatives."""
    return _watched((a, *hint), _vectors(a, *hint))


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
    s, (u, v) = _values(a, *hint), _vectors(a, *hint)
    u, u_suspect = repeated_values.complete(u, hint[5], u_rest)
    v, v_suspect = repeated_values.complete(v, hint[5], v_rest)
    u, vh = (
        repeated_values.hand_over("svd", u, u_suspect, held),
        repeated_values.hand_over("svd", adjoint(v), v_suspect.mT, held),
    )
    return SVDResult(u, hold(s) if held else s, vh)


def singular_values(name: str, a: Value) -> Value:
    """`svdvals`, on behalf of the function `name`."""
    a = matrix(name, a)
    if isinstance(a, Traced):
        return _values(a, *thin_hint(name, a))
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
    order = np.argsort(np.abs(w))[..., ::-1]
    w = np.take_along_axis(w, order, -1)
    signs = np.where(w < 0, w.dtype.type(-1), w.dtype.type(1))
    if v is None:
        return signs * w
    u = np.take_along_axis(v, order[..., None, :], -1)
    return SVDResult(u, signs * w, adjoint(u * signs[..., None, :]))
