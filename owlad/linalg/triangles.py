"""Parts of matrices that rules need: diagonals, Hermitian parts, and the triangle that an op reads."""

import numpy as np

from owlad.builders.builtin import build_op, build_siso, linear
from owlad.core.spec import Op, Value
from owlad.maths.ops.matmul import adjoint

ASYMMETRY = 2 / 3
"""A matrix counts as symmetric if its relative asymmetry is at most eps to this power: 4e-11 in float64."""


def diagonal(a: Value) -> Value:
    """The diagonal of each matrix."""
    return np.diagonal(a, 0, -2, -1)


def diagonal_matrix(v: Value) -> Value:
    """The diagonal matrix of each vector."""
    return np.where(np.eye(v.shape[-1], dtype=bool), v[..., None], v.dtype.type(0))


def hermitian_part(a: Value) -> Value:
    """(A + Aᴴ) / 2."""
    return 0.5 * (a + adjoint(a))


def triangle(a: Value, lower: bool, strict: bool = False) -> Value:
    """One triangle of each matrix, and zeros in the other."""
    return np.tril(a, -int(strict)) if lower else np.triu(a, int(strict))


def outer(a: Value, b: Value) -> Value:
    """A Bᴴ. For single columns, broadcasting is quicker than BLAS, and wakes none of its threads."""
    return a * adjoint(b) if a.shape[-1] == 1 else a @ adjoint(b)


def mirror(a: Value, lower: bool) -> Value:
    """The Hermitian matrix that has the lower, or the upper, triangle of `a`."""
    strict = triangle(a, lower, strict=True)
    return strict + adjoint(strict) + diagonal_matrix(diagonal(a).real)


def _nearly_hermitian(a: Value) -> Value:
    with np.errstate(invalid="ignore"):
        gap, size = (np.max(np.abs(x), axis=(-2, -1), initial=0) for x in (a - adjoint(a), a))
    close = (gap <= np.finfo(a.dtype).eps ** ASYMMETRY * size) & np.isfinite(size)
    return close | np.all(a == adjoint(a), axis=(-2, -1))


def is_hermitian(a: np.ndarray) -> np.ndarray:
    """Whether each plain matrix is Hermitian, up to rounding."""
    equal = (a == adjoint(a)).all(axis=(-2, -1))
    return equal if equal.all() else _nearly_hermitian(a)


_is_hermitian = build_op("is_hermitian", is_hermitian, cores=(2,), decomposition=_nearly_hermitian)


def _read_each(t: Value, symmetric: Value, lower: bool, back: bool) -> Value:
    part = hermitian_part(t)
    alone = triangle(part, lower) + triangle(part, lower, strict=True) if back else mirror(t, lower)
    return np.where(symmetric[..., None, None], part, alone)


def _read_ff(t: np.ndarray, symmetric: np.ndarray, lower: bool, back: bool) -> np.ndarray:
    return hermitian_part(t) if not symmetric.ndim and symmetric else _read_each(t, symmetric, lower, back)


_read: Op = linear(
    "hermitian_read",
    _read_ff,
    lambda ap, cp, ca, symmetric, lower, back: _read(ca, symmetric, lower=lower, back=not back),
    extras=1,
    cores=(2, 0),
    decomposition=_read_each,
)


def read_tangent(ap: Value, at: Value, lower: bool) -> Value:
    """The tangent of the Hermitian matrix that an op takes from one triangle of `ap`.

    If `ap` is Hermitian, the op is taken as a function of Hermitian matrices, so its gradient is
    Hermitian. If not, the user is relying on the other triangle being ignored, so its tangent is ignored too.
    """
    return _read(at, _is_hermitian(ap), lower=lower, back=False)


def read_adjoint(ap: Value, ca: Value, lower: bool) -> Value:
    """The adjoint of `read_tangent`."""
    return _read(ca, _is_hermitian(ap), lower=lower, back=True)


from_triangle = build_siso(
    "hermitian_from_triangle",
    mirror,
    lambda cp, ap, at, lower: read_tangent(ap, at, lower),
    lambda ap, cp, ca, lower: read_adjoint(ap, ca, lower),
    cores=(2,),
    decomposition=mirror,
)
"""`mirror`, with the derivative of `read_tangent`."""
