"""The Cholesky factorisation."""

import contextlib
from typing import Any

import numpy as np

from owlad.builders.builtin import build_siso
from owlad.builders.composite import composite, implements
from owlad.core.spec import Value
from owlad.errors import LinAlgError
from owlad.linalg.arguments import matrix, require_finite
from owlad.linalg.direct.triangular import divide, divide_right, multiply
from owlad.linalg.kernels import c_triangular
from owlad.linalg.kernels.lapack import each, routine
from owlad.linalg.kernels.small_batches import many_small
from owlad.linalg.triangles import diagonal, read_adjoint, read_tangent, triangle
from owlad.maths.ops.matmul import adjoint


def _cholesky_ff(a: np.ndarray, name: str, argument: str) -> np.ndarray:
    def kernel(a: np.ndarray) -> np.ndarray:
        # LAPACK reads a C array as its transpose, whose upper factor is Lᵀ.
        factor, info = routine("potrf", a.dtype)(a.T, lower=False)
        if info or not np.isfinite(diagonal(factor)).all():
            require_finite(name, **{argument: triangle(a, lower=True)})
            raise LinAlgError(
                f"{name}: {argument} is not positive definite: its leading minor of order {info} is not positive. "
                "If that is due to rounding, add a small multiple of the identity."
            )
        return factor.T

    if many_small(a) and np.isfinite(a).all():
        with contextlib.suppress(np.linalg.LinAlgError):  # On failure, `kernel` raises a clearer error.
            return np.linalg.cholesky(a)
    return each(kernel, [a], [2]) if a.size else a.copy()


def _half(a: Value) -> np.ndarray:
    """The weights of Φ(A): the lower triangle with half the diagonal, so that Φ(S) + Φ(S)ᴴ = S for a Hermitian S."""
    weights = np.tri(a.shape[-1], dtype=np.finfo(a.dtype).dtype)
    np.fill_diagonal(weights, 0.5)
    return weights


def _cholesky_df(cp: Value, ap: Value, at: Value, name: str, argument: str) -> Value:
    # A = LLᴴ gives L⁻¹A′L⁻ᴴ = L⁻¹L′ + (L⁻¹L′)ᴴ, in which L⁻¹L′ is lower triangular.
    whitened = divide_right(name, divide(name, cp, read_tangent(ap, at, True), True), cp, True, back=True)
    return multiply(cp, whitened * _half(cp), lower=True, back=False)


def _cholesky_dr(ap: Value, cp: Value, ca: Value, name: str, argument: str) -> Value:
    # Ā = L⁻ᴴ Φ(LᴴL̄) L⁻¹, in steps that reuse one variable, so that each frees the array before it.
    aa = multiply(cp, ca, lower=True, back=True) * _half(cp)
    aa = divide(name, cp, aa, True, back=True)
    aa = divide_right(name, aa, cp, True)
    return read_adjoint(ap, aa, True)


_cholesky = build_siso(
    "cholesky", _cholesky_ff, _cholesky_df, _cholesky_dr, cores=(2,), structure=c_triangular.CHOLESKY
)


def factor(name: str, a: Value, lower: bool, argument: str = "a") -> Value:
    """The lower or upper Cholesky factor, from that triangle of `a`."""
    a = matrix(name, a, square=True)
    root = _cholesky(a if lower else adjoint(a), name=name, argument=argument)
    return root if lower else adjoint(root)


@composite
def chol(a: Value, upper: bool = True) -> Value:
    """The Cholesky factor: U with A = UᴴU, or L with A = LLᴴ; (..., n, n) → (..., n, n).

    Only that triangle of `a` is read. The gradient at a symmetric `a` is symmetric.

    Examples
    --------
    >>> chol([[4.0, 2.0], [2.0, 10.0]])
    array([[2., 1.],
           [0., 3.]])
    """
    return factor("chol", a, not upper)


@composite
def cholesky(a: Value, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Value:
    """`chol`, with the signature of `scipy.linalg.cholesky`."""
    return factor("cholesky", a, lower)


@implements(np.linalg.cholesky)
def _numpy_cholesky(a: Value, /, *, upper: bool = False) -> Value:
    return factor("cholesky", a, not upper)


@composite
def cho_factor(a: Value, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Any, bool]:
    """``(c, lower)`` for `cho_solve`, as in SciPy. The other triangle of `c` is zero."""
    return factor("cho_factor", a, lower), lower
