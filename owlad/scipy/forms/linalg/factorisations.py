"""The Cholesky, QR, singular value and polar factorisations."""

from typing import Any

import numpy as np
import scipy.linalg

from owlad import linalg
from owlad.builders.builtin import build_op, build_siso
from owlad.builders.composite import composite
from owlad.core.spec import Value
from owlad.errors import ArgumentError, LinAlgError
from owlad.linalg.arguments import MatrixShapeError, floats, matrix, require_finite
from owlad.linalg.direct.cholesky import factor
from owlad.linalg.kernels.lapack import each
from owlad.linalg.repeated_values import tolerance
from owlad.linalg.triangles import hermitian_part, mirror, triangle
from owlad.maths.ops.matmul import adjoint
from owlad.scipy.frame.arguments import as_array
from owlad.scipy.frame.covering import covers, unsupported


@covers(scipy.linalg.cholesky)
@composite
def cholesky(a: Any, lower: bool) -> Value:
    return factor("cholesky", mirror(matrix("cholesky", np.atleast_2d(as_array(a)), square=True), lower), lower)


@covers(scipy.linalg.cho_factor)
@composite
def cho_factor(a: Any, lower: bool) -> tuple[Value, bool]:
    a = matrix("cho_factor", np.atleast_2d(as_array(a)), square=True)
    return factor("cho_factor", mirror(a, lower), lower) + triangle(a, not lower, strict=True), lower


def _column_order_ff(a: np.ndarray) -> np.ndarray:
    require_finite("qr", a=a)
    return each(lambda a: scipy.linalg.qr(a, mode="r", pivoting=True)[1], [a], [2])


_column_order = build_op("qr_column_order", _column_order_ff, cores=(2,))


@covers(scipy.linalg.qr)
def qr(a: Any, lwork: Any, mode: str, pivoting: bool) -> tuple[Value, ...]:
    """`lwork`, the size of LAPACK's workspace, cannot change the result."""
    if mode == "raw":
        raise unsupported("scipy.linalg.qr", "`mode='raw'`", "Use mode='economic'.")
    if mode not in ("full", "qr", "r", "economic"):
        raise ArgumentError(f"qr: mode must be 'full', 'economic' or 'r', not {mode!r}.")
    a = matrix("qr", a)
    order = [_column_order(a)] if pivoting else []
    if pivoting:
        a = np.take_along_axis(a, order[0][..., None, :], axis=-1)
    if mode != "r":
        return *linalg.qr(a, "reduced" if mode == "economic" else "complete"), *order
    r = linalg.qr(a, "r")
    return np.pad(r, [(0, 0)] * (a.ndim - 2) + [(0, a.shape[-2] - r.shape[-2]), (0, 0)]), *order


@covers(scipy.linalg.svd)
def svd(a: Any, full_matrices: bool, compute_uv: bool, lapack_driver: str) -> Any:
    if lapack_driver not in ("gesdd", "gesvd"):
        raise ArgumentError(f"svd: lapack_driver must be 'gesdd' or 'gesvd', not {lapack_driver!r}.")
    if not compute_uv:
        return linalg.svdvals(a)
    if lapack_driver == "gesvd":
        remedy = "Leave it out: the default gives the same factors, up to the signs of the vectors."
        raise unsupported("scipy.linalg.svd", "`lapack_driver='gesvd'`", remedy)
    return tuple(linalg.svd(a, full_matrices=bool(full_matrices)))


covers(scipy.linalg.svdvals)(linalg.svdvals)


def _unitary_hint_ff(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    require_finite("polar", a=a)
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return u @ vh, np.any(s <= tolerance(s) * s[..., :1], axis=-1)


_unitary_hint = build_op("polar_hint", _unitary_hint_ff, cores=(2,))


def _full_rank_ff(singular: np.ndarray) -> np.ndarray:
    if singular.any():
        raise LinAlgError("polar: a is rank deficient, so its unitary factor is not unique, and has no derivative.")
    return ~singular


_full_rank = build_op("polar_full_rank", _full_rank_ff, pointwise=True)


def _unitary_df(cp: Value, ap: Value, at: Value, u: Value, singular: Value) -> Value:
    # A = UP gives U′ = UΩ + (I − UUᴴ)A′P⁻¹, where Ω is skew and PΩ + ΩP = UᴴA′ − A′ᴴU. The map is its own adjoint.
    p = hermitian_part(adjoint(cp) @ ap) * _full_rank(singular)[..., None, None]
    inside = adjoint(cp) @ at
    turn = cp @ linalg.lyapunov(p, inside - adjoint(inside))
    return turn if ap.shape[-1] == ap.shape[-2] else turn + adjoint(linalg.solve(p, adjoint(at - cp @ inside)))


_unitary = build_siso(
    "polar",
    lambda a, u, singular: u,
    _unitary_df,
    lambda ap, cp, ca, *hint: _unitary_df(cp, ap, ca, *hint),
    extras=2,
    cores=(2, 2, 0),
)
"""The U of A = UP, for an A that is square or tall. Unlike the SVD's factors, it is smooth at repeated values."""


def _unitary_factor(a: Value) -> Value:
    return _unitary(a, *_unitary_hint(a)) if a.shape[-2] >= a.shape[-1] else adjoint(_unitary_factor(adjoint(a)))


@covers(scipy.linalg.polar)
@composite
def polar(a: Any, side: str) -> tuple[Value, Value]:
    if side not in ("right", "left"):
        raise ArgumentError(f"polar: side must be 'right' or 'left', not {side!r}.")
    a = matrix("polar", a)
    u = _unitary_factor(a)
    return u, hermitian_part(adjoint(u) @ a if side == "right" else a @ adjoint(u))


@covers(scipy.linalg.orthogonal_procrustes)
@composite
def orthogonal_procrustes(A: Any, B: Any) -> tuple[Value, Value]:
    a, b = floats("orthogonal_procrustes", A, B)
    if a.ndim < 2 or a.shape[-2:] != b.shape[-2:]:
        raise MatrixShapeError(f"orthogonal_procrustes needs two matrices of one shape, not {a.shape} and {b.shape}.")
    product = adjoint(a) @ b
    u = _unitary_factor(product)
    return u, np.sum(u.conj() * product, axis=(-2, -1)).real
