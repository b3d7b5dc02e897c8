"""Vector and matrix norms of every order, and condition numbers. Each norm has gradient 0 at 0."""

from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.composite import implements
from owlad.core.broadcasting import dtype_of, is_inexact
from owlad.core.level import known
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.kinks.checks import nudged
from owlad.linalg.arguments import matrix
from owlad.linalg.direct.lu_solve import inverse, lu_hint
from owlad.linalg.spectral.svd import singular_values
from owlad.maths.ops.casts import cast
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.reductions import kept_shape, l2norm, l2norm_sqr
from owlad.maths.ops.shapes import Shape, as_axes


def _largest(a: Value, axis: Any) -> Value:
    return np.max(a, axis=axis) if a.size else np.max(a, axis=axis, initial=0)


def _power_norm(x: Value, p: Value, axes: Shape) -> Value:
    # ‖x‖ = c‖x / c‖ for any constant c > 0. This c keeps the powers from overflow and underflow.
    scale = (np.max if p > 0 else np.min)(np.abs(detach(x)), axis=axes, keepdims=True, initial=0 if p > 0 else np.inf)
    vanishes = scale == 0
    scale = np.where(vanishes | np.isinf(scale), 1, scale)
    x = x / scale
    if p > 0 and p % 2 == 0:
        powers = l2norm_sqr(x, axis=()) ** (p // 2)  # Unlike |x|ᵖ, this is smooth where an entry is 0.
    else:
        powers = np.where(x == 0, 0, np.where(x == 0, 1, np.abs(x)) ** p)
    total = np.where(vanishes, 1, np.sum(powers, axis=axes, keepdims=True))
    return np.squeeze(np.where(vanishes, 0, scale * total ** (1 / p)), axes)[()]


def _vector_norm(x: Value, order: Any, axes: Shape) -> Value:
    if isinstance(order, str):
        raise ArgumentError(f"norm: {order!r} is no order for vectors. Pass a number, or two axes.")
    p = 2 if order is None else np.asarray(known(order)).item()
    if p == 2:
        return l2norm(x, axes)
    if p == 1:
        return np.sum(np.abs(x), axis=axes)
    if p == 0:
        return np.sum(x != 0, axis=axes).astype(np.finfo(x.dtype).dtype)
    if np.isinf(p):
        return _largest(np.abs(x), axes) if p > 0 else np.min(np.abs(x), axis=axes)
    # An even power is smooth where one entry is 0, and has a kink only where all are.
    smooth = p > 0 and p % 2 == 0
    (x,), finish = nudged("norm", lambda x: np.all(x == 0, axes if smooth else (), keepdims=True), [x], {})
    return finish(_power_norm(x, p, axes))


def _matrix_norm(x: Value, order: Any, axes: Shape) -> Value:
    if order in (None, "fro", "f"):
        return l2norm(x, axes)
    x = np.moveaxis(x, axes, (-2, -1))
    if order in (2, -2, "nuc"):
        sizes = np.abs(singular_values("norm", x))  # A singular value has abs's kink at 0.
    elif order in (1, -1, np.inf, -np.inf):
        sizes = np.sum(np.abs(x), axis=-2 if abs(order) == 1 else -1)
    else:
        raise ArgumentError(f"norm: {order!r} is no order for matrices. Pass 'fro', 'nuc', ±1, ±2 or ±inf.")
    if order == "nuc":
        return np.sum(sizes, axis=-1)
    return _largest(sizes, -1) if order > 0 else np.min(sizes, axis=-1)


def _norm(x: Value, order: Any, axis: Any, keepdims: bool, as_matrix: bool) -> Value:
    axes = as_axes(axis, x.ndim)
    size = (_matrix_norm if as_matrix else _vector_norm)(x, order, axes)
    return size.reshape(kept_shape(x.shape, axes)) if keepdims else size


def _inexact(x: Value) -> Value:
    x = pack(x)
    return x if hasattr(x, "dtype") and is_inexact(x) else cast(x, np.promote_types(dtype_of(x), float))


@implements(np.linalg.norm)
def norm(x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False, *, check_finite: bool = True) -> Value:
    """A vector norm (Σ|x|ᵖ)^(1/p) over one axis, or a matrix norm over two, as in NumPy.

    Examples
    --------
    >>> print(norm([3.0, 4.0]), norm([[1.0, -2.0], [0.0, 3.0]], 1))
    5.0 5.0
    """
    x = _inexact(x)
    count = len(as_axes(axis, x.ndim))
    if count not in (1, 2) and not (ord is None and axis is None):
        raise ShapeError(f"norm: a norm is over one axis or two, not {count}. Pass `axis`, or use vector_norm.")
    return _norm(x, ord, axis, keepdims, as_matrix=count == 2)


@implements(np.linalg.vector_norm)
def _numpy_vector_norm(x: Value, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Value:
    return _norm(_inexact(x), ord, axis, keepdims, as_matrix=False)


@implements(np.linalg.matrix_norm)
def _numpy_matrix_norm(x: Value, /, *, keepdims: bool = False, ord: Any = "fro") -> Value:
    return _norm(_inexact(x), ord, (-2, -1), keepdims, as_matrix=True)


@implements(np.linalg.cond)
def cond(x: Value, p: Any = None) -> Value:
    """The condition number ‖A‖ ‖A⁻¹‖ in the matrix norm `p`, by default σ_max / σ_min; (..., m, n) → (...).

    Examples
    --------
    >>> print(cond(np.diag([1.0, 4.0])))
    4.0
    """
    a = matrix("cond", x, square=p not in (None, 2, -2))
    if not min(a.shape[-2:]):
        raise ShapeError("cond: an empty matrix has no condition number.")
    if p not in (None, 2, -2):
        return _matrix_norm(a, p, (-2, -1)) * _matrix_norm(inverse(a, *lu_hint(a), name="cond"), p, (-2, -1))
    s = singular_values("cond", a)
    above, below = (s[..., -1], s[..., 0]) if p == -2 else (s[..., 0], s[..., -1])
    return np.where(below == 0, np.inf, above / np.where(below == 0, 1, below))[()]
