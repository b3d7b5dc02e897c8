"""Schur forms of plain matrices, and the linear matrix equations between triangular ones."""

import numpy as np

from owlad.core.spec import Function
from owlad.errors import ConvergenceError
from owlad.linalg.kernels.lapack import routine
from owlad.maths.ops.matmul import adjoint

EPS = np.finfo(float).eps

RECURSE_FROM = 48
"""The size from which a triangular Sylvester equation is split, since LAPACK's solver is unblocked."""


def double(a: np.ndarray) -> np.ndarray:
    """`a` in double precision, in which every matrix equation is solved."""
    return a if a.dtype.char in "dD" else a.astype(complex if a.dtype.kind == "c" else float)


def size(a: np.ndarray) -> float:
    """The Frobenius norm, in one call unless the squares overflow."""
    total = abs(np.vdot(a, a)) ** 0.5
    return total if total < np.inf else np.float64(routine("nrm2", np.dtype(float))(np.abs(a).ravel()))


def schur(a: np.ndarray, first: Function | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """T, U and the eigenvalues, with A = U T Uᴴ. Those that satisfy `first` lead the diagonal.

    For a real matrix, T has a 2×2 block for each complex pair, and `first` gets the real and the imaginary part.
    """
    if not a.size:
        return a.copy(), a.copy(), np.zeros(0, complex)
    gees = routine("gees", a.dtype)
    t, _, *parts, u, _, info = gees(first or _unsorted, a, sort_t=first is not None, lwork=40 * len(a))
    if 0 < info <= len(a):
        raise ConvergenceError("The Schur form did not converge. Scale the matrix, so that its entries are alike.")
    return t, u, parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]


def _unsorted(real: complex, imaginary: float = 0.0) -> None:
    return None


def triangular_sylvester(a: np.ndarray, b: np.ndarray, c: np.ndarray, left: bool, right: bool) -> np.ndarray:
    """X with op(A) X + X op(B) = C for Schur forms A and B; op(A) is Aᴴ if `left`, and op(B) is Bᴴ if `right`."""
    if c.ndim > 2:
        return np.array([triangular_sylvester(a, b, item, left, right) for item in c])
    m, n = c.shape
    if max(m, n) < RECURSE_FROM:
        x, scale, _ = routine("trsyl", c.dtype)(a, b, c, "C" if left else "N", "C" if right else "N")
        return x if scale == 1 else x / scale
    if n > m:
        return adjoint(triangular_sylvester(b, a, adjoint(c), not right, not left))
    middle = m // 2 + (a[m // 2, m // 2 - 1] != 0)  # The cut must not split a 2×2 block.
    top, bottom = slice(middle), slice(middle, m)
    early, late = (top, bottom) if left else (bottom, top)
    coupling = adjoint(a[top, bottom]) if left else a[top, bottom]
    x = np.empty_like(c)
    x[early] = triangular_sylvester(a[early, early], b, c[early], left, right)
    x[late] = triangular_sylvester(a[late, late], b, c[late] - coupling @ x[early], left, right)
    return x


def triangular_stein(t: np.ndarray, c: np.ndarray, back: bool) -> np.ndarray:
    """X with X − T X Tᴴ = C, or X − TᴴX T = C if `back`, for a complex triangular T and a stack C."""
    if back:  # Reversing the order of rows and columns makes Tᴴ upper triangular.
        return triangular_stein(adjoint(t)[::-1, ::-1], c[..., ::-1, ::-1], False)[..., ::-1, ::-1]
    n = len(t)
    t, eye, trtrs = np.asfortranarray(t), np.eye(n, order="F"), routine("trtrs", t.dtype)
    conjugate = t.conj()
    x = c.astype(complex, order="C").reshape(-1, n, n)
    for j in reversed(range(n)):
        side = x[..., j] + (x[..., j + 1 :] @ conjugate[j, j + 1 :]) @ t.T
        x[..., j] = trtrs(eye - conjugate[j, j] * t, side.T)[0].T
    return x.reshape(c.shape)
