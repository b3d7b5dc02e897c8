"""Eigenvalues and eigenvectors of general matrices. The ops give complex results, even for real eigenvalues."""

from typing import Any, NamedTuple

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import hold
from owlad.builders.builtin import build_op, build_siao, build_siso
from owlad.builders.composite import composite, implements
from owlad.core.broadcasting import is_complex
from owlad.core.spec import Function, Op, Value
from owlad.linalg import repeated_values
from owlad.linalg.arguments import decided, matrix, require_finite
from owlad.linalg.direct.lu_solve import Hint, factorise, invert, lu_solve
from owlad.linalg.kernels.lapack import each, routine
from owlad.linalg.triangles import diagonal, diagonal_matrix
from owlad.maths.ops.casts import conj
from owlad.maths.ops.matmul import adjoint
from owlad.tracing.traced import Traced

_REPEATED = repeated_values.REPEATED.format("eig")
_DEFECTIVE = (
    "eig: the matrix is defective, to working precision: a repeated eigenvalue lacks eigenvectors, and has no "
    "derivative. The result may be wrong. For a function of a matrix, use owlad.linalg.expm, logm or sqrtm."
)


class EigResult(NamedTuple):
    eigenvalues: Value
    eigenvectors: Value


def _complex(x: np.ndarray) -> np.ndarray:
    return x.astype(np.promote_types(x.dtype, np.complex64), copy=False)


def _decompose(a: np.ndarray) -> Hint:
    """w, V and V's LU factors; masks of close pairs, suspect vectors and anchors; and whether A is defective."""
    w, v = map(_complex, np.linalg.eig(a))
    lu, pivots = factorise(v)
    close, anchors = np.eye(len(w), dtype=bool), np.zeros(v.shape, bool)
    defective: np.bool_ = np.False_
    if a.size:
        # Rounding moves each eigenvalue by its condition number times eps·‖A‖, both taken after balancing.
        balanced, _, _, scales, _ = routine("gebal", a.dtype)(a, scale=1, permute=0)
        with np.errstate(all="ignore"):
            conditions = np.linalg.norm(v / scales[:, None], axis=0) * np.linalg.norm(
                invert(lu, pivots) * scales, axis=1
            )
        conditions = np.where(diagonal(lu).all() & np.isfinite(conditions), conditions, np.inf)
        eps = np.finfo(a.dtype).eps
        reach = repeated_values.tolerance(w) * np.abs(balanced).max() * np.minimum(conditions, eps**-0.75)
        close = (np.abs(w[:, None] - w) <= np.minimum(reach[:, None], reach)) | repeated_values.close_pairs(w)
        defective = np.any(repeated_values.in_cluster(close) & (conditions > eps**-0.25))
        anchors[np.argmax(np.abs(v) * (v.imag == 0), axis=0), np.arange(len(w))] = True
    return w, v, lu, pivots, close, repeated_values.in_cluster(close), anchors, defective


def _hint_ff(a: np.ndarray, name: str) -> Hint:
    require_finite(name, a=a)
    return each(_decompose, [a], [2])


_hint = build_op("eig_hint", _hint_ff, cores=(2,))
_MARKS: dict[str, Any] = {"extras": 8, "cores": (2, 1, 2, 2, 1, 2, 2, 2, 0)}


def _basis(v: Value, hint: Hint) -> tuple[Value, Function]:
    """V, and a function that gives V⁻¹B or V⁻ᴴB."""
    _, _, lu, pivots, _, suspect, _, defective = hint
    v = repeated_values.watch(v, suspect, _REPEATED)

    def divide(b: Value, back: bool = False) -> Value:
        b = repeated_values.alarm(b, defective[..., None, None], message=_DEFECTIVE)
        return lu_solve("eig", v, b, (lu, pivots), back, argument="a is defective: its matrix of eigenvectors")

    return v, divide


def _eig_df(cp: Value, ap: Value, at: Value, *hint: Value) -> tuple[Value, Value]:
    # With P = V⁻¹A′V: λᵢ′ = Pᵢᵢ, and vⱼ′ = Σᵢ vᵢPᵢⱼ / (λⱼ − λᵢ), plus a multiple of vⱼ.
    # LAPACK's vectors keep unit length and a real largest entry, which fixes that multiple.
    w, (v, divide), close, anchors = cp[0], _basis(cp[1], hint), hint[4], hint[6]
    p = divide(at @ v)
    vt = v @ repeated_values.over_gaps(p, w, close)
    multiple = repeated_values.overlap(v, vt).real + 1j * repeated_values.phase_drift(v, vt, anchors)
    return diagonal(p), vt - v * multiple


def _eig_dr(ap: Value, cp: Value, ca: Value, *hint: Value) -> Value:
    # Ā = V⁻ᴴ P̄ Vᴴ, where P̄ᵢᵢ = λ̄ᵢ and P̄ᵢⱼ = vᵢᴴv̄ⱼ / conj(λⱼ − λᵢ).
    w, (v, divide), (wa, va), close, anchors = cp[0], _basis(cp[1], hint), ca, hint[4], hint[6]
    if va is None:
        return divide(wa[..., None] * adjoint(v), back=True)
    along = repeated_values.overlap(va, v)
    va = va - v * along.real + repeated_values.phase_drift_adjoint(v, along.imag, anchors)
    pa = repeated_values.over_gaps(adjoint(v) @ va, conj(w), close)
    return divide((pa if wa is None else pa + diagonal_matrix(wa)) @ adjoint(v), back=True)


_eig = build_siao("eig", lambda a, w, v, *rest: (w, v), _eig_df, _eig_dr, zeros=False, **_MARKS)


def _values_df(cp: Value, ap: Value, at: Value, *hint: Value) -> Value:
    v, divide = _basis(_vectors(ap, *hint), hint)
    return diagonal(divide(at @ v))


_values: Op = build_siso(
    "eigvals",
    lambda a, w, *rest: w,
    df=_values_df,
    dr=lambda ap, cp, ca, *hint: _eig_dr(ap, (cp, _vectors(ap, *hint)), (ca, None), *hint),
    **_MARKS,
)
_vectors: Op = build_siso(
    "eig_vectors",
    lambda a, w, v, *rest: v,
    df=lambda cp, ap, at, *hint: _eig_df((_values(ap, *hint), cp), ap, at, *hint)[1],
    dr=lambda ap, cp, ca, *hint: _eig_dr(ap, (_values(ap, *hint), cp), (None, ca), *hint),
    **_MARKS,
)
"""The vectors alone, which the rules of `eigvals` need."""


_NUMPY_NARROWS = np.linalg.eigvals(np.eye(1)).dtype.kind == "f"
"""Until version 2.5, NumPy gives real eigenvalues a real dtype."""


def _all_real(a: Value, w: Value) -> bool:
    """Whether NumPy would give real results. The items of a batch may disagree, so there they are complex."""
    return _NUMPY_NARROWS and not is_complex(a) and decided(np.all(w.imag == 0), otherwise=False)


def eigenpairs(a: Value) -> tuple[Value, Value, Value]:
    """The values and the vectors, both complex; and which vectors are suspect."""
    hint = _hint(a, name="eig")
    return *_eig(a, *hint), hint[5]


def _result(a: Value, as_numpy: bool) -> EigResult:
    held = repeated_values.is_held(a)
    a = matrix("eig", value_of(a), square=True)
    w, v, suspect = eigenpairs(a)
    if as_numpy and _all_real(a, w):
        w, v = w.real, v.real
    return EigResult(hold(w) if held else w, repeated_values.hand_over("eig", v, suspect, held))


def eig(a: Value, *, overwrite_a: bool = False, check_finite: bool = True) -> EigResult:
    """``(w, v)`` with A V = V diag(w); (..., n, n) → (..., n), (..., n, n), both always complex.

    Each vector has unit length. A derivative that uses the vectors of a repeated eigenvalue, or
    any derivative at a defective matrix, gives a `DerivativeWarning`.

    Examples
    --------
    >>> eig([[0.0, 1.0], [-1.0, 0.0]]).eigenvalues.imag
    array([ 1., -1.])
    """
    return _result(a, as_numpy=False)


@composite
def eigvals(a: Value, *, overwrite_a: bool = False, check_finite: bool = True) -> Value:
    """The eigenvalues, in no set order; (..., n, n) → (..., n), always complex.

    Examples
    --------
    >>> eigvals([[2.0, 5.0], [0.0, 3.0]])
    array([2.+0.j, 3.+0.j])
    """
    a = matrix("eigvals", a, square=True)
    if not isinstance(a, Traced):
        require_finite("eigvals", a=a)
        return _complex(np.linalg.eigvals(a))
    return _values(a, *_hint(a, name="eigvals"))


@implements(np.linalg.eig, wrap=None)
def _numpy_eig(a: Value) -> EigResult:
    return _result(a, as_numpy=True)


@implements(np.linalg.eigvals)
def _numpy_eigvals(a: Value) -> Value:
    w = eigvals(a)
    return w.real if _all_real(a, w) else w
