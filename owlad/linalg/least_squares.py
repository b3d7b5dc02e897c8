"""The pseudo-inverse, and least squares. Their derivatives assume that the rank stays the same."""

from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.builtin import build_siso
from owlad.builders.composite import composite, implements
from owlad.core.level import known
from owlad.core.spec import Value
from owlad.linalg import repeated_values
from owlad.linalg.arguments import MatrixShapeError, decided, finite, floats, matrix, require_matrix, require_stacks
from owlad.linalg.direct.lu_solve import Hint
from owlad.linalg.spectral.svd import factors_of, singular_values, thin_hint, values_of
from owlad.linalg.triangles import from_triangle, mirror
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.matmul import adjoint
from owlad.maths.ops.reductions import l2norm_sqr
from owlad.tracing.traced import Traced


def _assemble(s: Value, u: Value, v: Value, kept: Value) -> Value:
    return repeated_values.divide_where(v, s[..., None, :], ~kept[..., None, :]) @ adjoint(u)


def _projections(a: Value, x: Value, kept: Value) -> tuple[Any, Any]:
    """For a tall A with X = A⁺: the maps B ↦ (I − AX)B and B ↦ (I − XA)B, exactly 0 where the rank is full."""
    deficient = ~np.all(kept, axis=-1)[..., None, None]

    def beyond_range(b: Value) -> Value:
        for _ in range(2):  # One projection leaves an error of eps·cond(A) in the range, which the rules would amplify.
            b = b - a @ (x @ b)
        return b if a.shape[-2] > a.shape[-1] else b * deficient

    return beyond_range, lambda b: (b - (x @ a) @ b) * deficient


def _gram(x: Value, s: Value) -> tuple[Value, Value]:
    """cXXᴴ, and the c = ‖A‖ that keeps it from overflow and underflow."""
    c = np.sum(s[..., :1], axis=-1)[..., None, None]
    c = np.where(c > 0, c, c.dtype.type(1))
    return (c * x) @ adjoint(x), c


def _pinv_df(cp: Value, ap: Value, at: Value, s: Value, u: Value, v: Value, kept: Value) -> Value:
    # Golub and Pereyra: X′ = −XA′X + XXᴴA′ᴴ(I − AX) + (I − XA)A′ᴴXᴴX.
    beyond_range, in_null_space = _projections(ap, cp, kept)
    change, (gram, c) = cp @ at, _gram(cp, s)
    return gram @ adjoint(beyond_range(at / c)) + (in_null_space(adjoint(change)) - change) @ cp


def _pinv_dr(ap: Value, cp: Value, ca: Value, s: Value, u: Value, v: Value, kept: Value) -> Value:
    beyond_range, in_null_space = _projections(ap, cp, kept)
    change, (gram, c) = ca @ adjoint(cp), _gram(cp, s)
    return beyond_range(adjoint(ca) / c) @ gram + adjoint(cp) @ (adjoint(in_null_space(change)) - change)


_pinv = build_siso("pinv", lambda a, *hint: _assemble(*hint), _pinv_df, _pinv_dr, extras=4, cores=(2, 1, 2, 2, 1))


def _kept(s: Value, rtol: Value, atol: Value = 0.0) -> Value:
    return s > np.expand_dims(pack(atol), -1) + np.expand_dims(pack(rtol), -1) * s[..., :1]


def _default_rtol(a: Value) -> float:
    return max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)


def _invert(a: Value, hint: Hint, kept: Value, custom: bool) -> Value:
    """A⁺ from the singular values that are `kept`. `custom` says that the user chose the cut-off."""
    s, u, v, _, null = hint[:5]
    if custom and isinstance(a, Traced) and decided(np.any(~kept & ~null[..., 0, :]), otherwise=True):
        # Values larger than rounding error were cut off, so the result is not A⁺. Differentiate the truncated SVD.
        u, s, v = factors_of(a, hint)
        return _assemble(s, u, v, kept)
    return _pinv(a, s, u, v, kept) if a.shape[-2] >= a.shape[-1] else adjoint(_pinv(adjoint(a), s, v, u, kept))


def _is_custom(a: Value, rtol: Value, atol: Value = 0.0) -> bool:
    return any(isinstance(x, Traced) for x in (rtol, atol)) or bool(
        np.any(rtol > 10 * _default_rtol(a)) or np.any(atol)
    )


@composite
def pinv(
    a: Value,
    rcond: Value = None,
    hermitian: bool = False,
    *,
    rtol: Value = None,
    atol: Value = 0.0,
    check_finite: bool = True,
) -> Value:
    """The Moore–Penrose inverse; (..., m, n) → (..., n, m).

    Singular values up to ``atol + rtol * s.max()`` count as zero. `rcond` is NumPy's name for `rtol`,
    which defaults to max(m, n) · eps. If `hermitian`, only the lower triangle is read.

    Examples
    --------
    >>> pinv([[1.0, 1.0], [1.0, 1.0]]).round(12)
    array([[0.25, 0.25],
           [0.25, 0.25]])
    """
    a = matrix("pinv", a, square=hermitian)
    a = from_triangle(a, lower=True) if hermitian else a
    rtol = pack(next((x for x in (rcond, rtol) if x is not None), _default_rtol(a)))
    hint, atol = thin_hint("pinv", a), pack(0.0 if atol is None else atol)
    return _invert(a, hint, _kept(hint[0], rtol, atol), _is_custom(a, rtol, atol))


@implements(np.linalg.pinv)
def _numpy_pinv(a: Value, rcond: Value = None, hermitian: bool = False, *, rtol: Value = 1e-15) -> Value:
    return pinv(a, rcond, hermitian, rtol=rtol)


def pseudo_solve(name: str, a: Value, b: Value) -> Value:
    """A⁺B."""
    hint = thin_hint(name, a)
    return _invert(a, hint, _kept(hint[0], _default_rtol(a)), False) @ finite(b, name=name, argument="b")


@implements(np.linalg.lstsq)
def lstsq(
    a: Value,
    b: Value,
    rcond: float | None = None,
    *,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> tuple[Value, ...]:
    """``(x, residuals, rank, s)``, where x is the shortest vector that minimises ‖Ax − b‖.

    `a` is (..., m, n), and `b` is (m,) or (..., m, k). `rcond`, or SciPy's `cond`, is the `rtol` of `pinv`.
    As in NumPy, the squared residuals are empty unless m > n = rank; under `vmap`, unless m > n.

    Examples
    --------
    >>> lstsq([[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]], [1.0, 3.0, 5.0])[0].round(12)
    array([1., 2.])
    """
    a, b = floats("lstsq", a, b)
    require_matrix("lstsq", "a", a)
    m, n = a.shape[-2:]
    columns = b[:, None] if b.ndim == 1 else b
    if not b.ndim or columns.shape[-2] != m:
        raise MatrixShapeError(f"lstsq: b must have {m} rows, to match a of shape {a.shape}, but has shape {b.shape}.")
    require_stacks("lstsq", a=a, b=columns)
    rtol = known(next((x for x in (rcond, cond) if x is not None), _default_rtol(a)))
    rtol = rtol if rtol >= 0 else np.finfo(a.dtype).eps / 2
    hint = thin_hint("lstsq", a)
    kept = _kept(hint[0], rtol)
    x = _invert(a, hint, kept, _is_custom(a, rtol)) @ finite(columns, name="lstsq", argument="b")
    if m > n and decided(np.all(kept), otherwise=True):
        residuals = l2norm_sqr(columns - a @ x, axis=-2)
    else:
        residuals = np.zeros((*x.shape[:-2], 0), hint[0].dtype)
    rank = np.sum(kept, axis=-1).astype(np.int32)
    return x[..., 0] if b.ndim == 1 else x, residuals, rank, values_of(a, hint)


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Value, tol: Value = None, hermitian: bool = False, *, rtol: Value = None) -> Value:
    """The number of singular values above `tol`, or above ``rtol * s.max()``. It has no derivative."""
    (a,) = floats("matrix_rank", detach(pack(A)))
    if a.ndim < 2:
        return np.any(a != 0).astype(int)
    s = singular_values("matrix_rank", mirror(a, lower=True) if hermitian else a)
    return np.sum(_kept(s, _default_rtol(a) if rtol is None else rtol) if tol is None else _kept(s, 0.0, tol), axis=-1)
