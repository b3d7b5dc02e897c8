"""Eigenvalues and eigenvectors of Hermitian matrices.

A hint without a derivative holds the factorisation. The op `eigh` gives both results from it, and
`eigvalsh` only the values, so that a function of those never differentiates the vectors at first order.
"""

from typing import Any, NamedTuple

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import hold
from owlad.builders.builtin import build_op, build_siao, build_siso
from owlad.builders.composite import implements
from owlad.core.broadcasting import is_complex
from owlad.core.spec import Op, Value
from owlad.errors import ArgumentError
from owlad.linalg import repeated_values
from owlad.linalg.arguments import MatrixShapeError, floats, matrix, require_finite
from owlad.linalg.direct.cholesky import factor
from owlad.linalg.direct.lu_solve import Hint
from owlad.linalg.direct.triangular import divide, divide_right
from owlad.linalg.triangles import (
    diagonal,
    diagonal_matrix,
    from_triangle,
    hermitian_part,
    read_adjoint,
    read_tangent,
    triangle,
)
from owlad.maths.ops.matmul import adjoint
from owlad.tracing.traced import Traced

_REPEATED = repeated_values.REPEATED.format("eigh")


class EighResult(NamedTuple):
    eigenvalues: Value
    eigenvectors: Value


def as_hint(w: np.ndarray, v: np.ndarray, lower: bool) -> Hint:
    """The values, the vectors, which pairs of values are close, which vectors are suspect, and their anchors."""
    close = repeated_values.close_pairs(w)
    return w, v, close, repeated_values.in_cluster(close), repeated_values.anchors_in_row(v, 0 if lower else -1)


def _hint_ff(a: np.ndarray, lower: bool, name: str) -> Hint:
    require_finite(name, a=triangle(a, lower))
    return as_hint(*np.linalg.eigh(a, "L" if lower else "U"), lower)


_hint = build_op("eigh_hint", _hint_ff, cores=(2,))
_MARKS: dict[str, Any] = {"extras": 5, "cores": (2, 1, 2, 2, 2, 2)}


def _eigh_df(cp: Value, ap: Value, at: Value, *hint: Value, lower: bool) -> tuple[Value, Value]:
    # With P = VᴴA′V: λᵢ′ = Pᵢᵢ, and vⱼ′ = Σᵢ vᵢPᵢⱼ / (λⱼ − λᵢ).
    close, suspect, anchors = hint[2:]
    w, v = cp[0], repeated_values.watch(cp[1], suspect, _REPEATED)
    p = adjoint(v) @ read_tangent(ap, at, lower) @ v
    vt = v @ repeated_values.over_gaps(p, w, close)
    return diagonal(p).real, vt - 1j * v * repeated_values.phase_drift(v, vt, anchors) if is_complex(v) else vt


def _eigh_dr(ap: Value, cp: Value, ca: Value, *hint: Value, lower: bool) -> Value:
    # Ā = V P̄ Vᴴ, where P̄ᵢᵢ = λ̄ᵢ and P̄ᵢⱼ = vᵢᴴv̄ⱼ / (λⱼ − λᵢ).
    (close, suspect, anchors), (wa, va) = hint[2:], ca
    w, v = cp[0], repeated_values.watch(cp[1], suspect, _REPEATED)
    if va is None:
        return read_adjoint(ap, (v * wa[..., None, :]) @ adjoint(v), lower)
    if is_complex(v):
        va = va + repeated_values.phase_drift_adjoint(v, repeated_values.overlap(va, v).imag, anchors)
    pa = repeated_values.over_gaps(adjoint(v) @ va, w, close)
    return read_adjoint(ap, v @ (pa if wa is None else pa + diagonal_matrix(wa)) @ adjoint(v), lower)


_eigh = build_siao("eigh", lambda a, w, v, *rest, lower: (w, v), _eigh_df, _eigh_dr, zeros=False, **_MARKS)


def _values_df(cp: Value, ap: Value, at: Value, *hint: Value, lower: bool) -> Value:
    # λ′ = vᴴA′v
    v = repeated_values.watch(_vectors(ap, *hint, lower=lower), hint[3], _REPEATED)
    return repeated_values.overlap(v, read_tangent(ap, at, lower) @ v)[..., 0, :].real


_values: Op = build_siso(
    "eigvalsh",
    lambda a, w, *rest, lower: w,
    df=_values_df,
    dr=lambda ap, cp, ca, *hint, **kw: _eigh_dr(ap, (cp, _vectors(ap, *hint, **kw)), (ca, None), *hint, **kw),
    **_MARKS,
)
_vectors: Op = build_siso(
    "eigh_vectors",
    lambda a, w, v, *rest, lower: v,
    df=lambda cp, ap, at, *hint, **kw: _eigh_df((_values(ap, *hint, **kw), cp), ap, at, *hint, **kw)[1],
    dr=lambda ap, cp, ca, *hint, **kw: _eigh_dr(ap, (_values(ap, *hint, **kw), cp), (None, ca), *hint, **kw),
    **_MARKS,
)
"""The vectors alone, which the rules of `eigvalsh` need."""


def eigenpairs(a: Value, hint: Hint, lower: bool) -> tuple[Value, Value, Value]:
    """The hint's values and vectors, with their derivatives; and which vectors are suspect."""
    w, v = _eigh(a, *hint, lower=lower)
    return repeated_values.ties_checked(w), v, hint[3]


def _standard(name: str, a: Value, b: Any, uplo: Any, lower: bool | None) -> tuple[Value, Value, bool]:
    """The matrix of the standard problem, the factor L of B = LLᴴ if there is a B, and the triangle to read."""
    b, uplo = (None, b) if isinstance(b, str) else (b, uplo)  # NumPy's second argument is UPLO, and SciPy's is B.
    if str(uplo).upper() not in ("L", "U"):
        raise ArgumentError(f"{name}: UPLO must be 'L' or 'U', not {uplo!r}.")
    lower = uplo.upper() == "L" if lower is None else bool(lower)
    a = matrix(name, value_of(a), square=True)
    if b is None:
        return a, None, lower
    a, b = floats(name, a, value_of(b))
    if b.shape[-2:] != a.shape[-2:]:
        raise MatrixShapeError(f"{name}: b must have the shape of a, {a.shape[-2:]}, but has shape {b.shape}.")
    root = factor(name, b if lower else adjoint(b), lower=True, argument="b")
    a = divide_right(name, divide(name, root, from_triangle(a, lower=lower), lower=True), root, lower=True, back=True)
    return hermitian_part(a), root, lower


def index_range(name: str, bounds: Any, n: int) -> slice:
    if np.shape(bounds) != (2,) or not 0 <= bounds[0] <= bounds[1] < n:
        raise ArgumentError(f"{name}: subset_by_index must be (first, last), in order and below {n}, not {bounds!r}.")
    return slice(int(bounds[0]), int(bounds[1]) + 1)


@implements(np.linalg.eigh, wrap=None)
def eigh(
    a: Value,
    b: Value = None,
    *,
    UPLO: str = "L",
    lower: bool | None = None,
    eigvals_only: bool = False,
    subset_by_index: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    """``(w, v)`` with AV = BV diag(w), VᴴBV = I and w ascending; (..., n, n) → (..., n), (..., n, n).

    A is Hermitian, and B is positive definite, by default I. One triangle is read, named by NumPy's
    `UPLO` or SciPy's `lower`. `subset_by_index` keeps the pairs from one index to another, inclusive.
    A derivative that uses the vectors of a repeated eigenvalue gives a `DerivativeWarning`.

    Examples
    --------
    >>> eigh([[2.0, 1.0], [1.0, 2.0]]).eigenvalues
    array([1., 3.])
    """
    if eigvals_only:
        return eigvalsh(a, b, UPLO=UPLO, lower=lower, subset_by_index=subset_by_index)
    held = repeated_values.is_held(a, b)
    a, root, lower = _standard("eigh", a, b, UPLO, lower)
    w, v, suspect = eigenpairs(a, _hint(a, lower=lower, name="eigh"), lower)
    if subset_by_index is not None:
        kept = index_range("eigh", subset_by_index, a.shape[-1])
        w, v, suspect = w[..., kept], v[..., kept], suspect[..., kept]
    v = v if root is None else divide("eigh", root, v, lower=True, back=True)
    return EighResult(hold(w) if held else w, repeated_values.hand_over("eigh", v, suspect, held))


@implements(np.linalg.eigvalsh)
def eigvalsh(
    a: Value,
    b: Value = None,
    *,
    UPLO: str = "L",
    lower: bool | None = None,
    subset_by_index: Any = None,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Value:
    """The eigenvalues that `eigh` gives, ascending; (..., n, n) → (..., n).

    Examples
    --------
    >>> import owlad
    >>> owlad.grad(lambda a: np.sum(eigvalsh(a) ** 2))(np.eye(2))
    array([[2., 0.],
           [0., 2.]])
    """
    a, _, lower = _standard("eigvalsh", a, b, UPLO, lower)
    if isinstance(a, Traced):
        w = repeated_values.ties_checked(_values(a, *_hint(a, lower=lower, name="eigvalsh"), lower=lower))
    else:
        require_finite("eigvalsh", a=triangle(a, lower))
        w = np.linalg.eigvalsh(a, "L" if lower else "U")
    return w if subset_by_index is None else w[..., index_range("eigvalsh", subset_by_index, a.shape[-1])]
