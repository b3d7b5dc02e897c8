"""Matrices that are made from vectors, and the products and solves that never form them."""

from typing import Any

import numpy as np
import scipy.fft
import scipy.linalg

from owlad import linalg
from owlad.builders.composite import composite
from owlad.core.broadcasting import is_complex
from owlad.core.spec import Value
from owlad.errors import LinAlgError
from owlad.linalg.arguments import MatrixShapeError, floats, require_matrix
from owlad.linalg.direct.triangular import Storage, build_solver
from owlad.linalg.kernels.lapack import as_columns, each_system
from owlad.maths.ops.assertions import nonzero_or
from owlad.scipy.frame.arguments import as_array
from owlad.scipy.frame.covering import covers, unsupported

_VERSION = tuple(map(int, scipy.__version__.split(".")[:2]))
_STACKS_SINCE = {"circulant": (1, 15), "toeplitz": (1, 17), "hankel": (1, 19)}
"""Before these versions, SciPy flattens an argument that has several axes."""


@covers(scipy.linalg.block_diag)
def block_diag(*arrs: Any) -> Value:
    return linalg.block_diag(*arrs)


def _vectors(name: str, x: Any) -> Value:
    x = np.atleast_1d(as_array(x))
    return x if _STACKS_SINCE[name] <= _VERSION else x.ravel()


def _joined(first: Value, second: Value) -> Value:
    lead = np.broadcast_shapes(first.shape[:-1], second.shape[:-1])
    return np.concatenate([np.broadcast_to(x, lead + x.shape[-1:]) for x in (first, second)], axis=-1)


def _diagonals(c: Value, r: Value) -> Value:
    """The values on a Toeplitz matrix's diagonals, from its top right corner to its bottom left."""
    return _joined(r[..., :0:-1], c)


@covers(scipy.linalg.toeplitz)
@composite
def toeplitz(c: Any, r: Any) -> Value:
    c = _vectors("toeplitz", c)
    r = c.conj() if r is None else _vectors("toeplitz", r)
    return _diagonals(c, r)[..., np.arange(c.shape[-1])[:, None] + np.arange(r.shape[-1])[::-1]]


@covers(scipy.linalg.hankel)
@composite
def hankel(c: Any, r: Any) -> Value:
    c = _vectors("hankel", c)
    r = np.zeros(c.shape, c.dtype) if r is None else _vectors("hankel", r)
    return _joined(c, r[..., 1:])[..., np.arange(c.shape[-1])[:, None] + np.arange(r.shape[-1])]


@covers(scipy.linalg.circulant)
@composite
def circulant(c: Any) -> Value:
    c = _vectors("circulant", c)
    places = np.arange(c.shape[-1])
    return c[..., (places[:, None] - places) % max(len(places), 1)]


@covers(scipy.linalg.companion)
@composite
def companion(a: Any) -> Value:
    a = np.atleast_1d(as_array(a))
    n = a.shape[-1] - 1
    if n < 1:
        raise MatrixShapeError("companion: a must have at least two coefficients.")
    top = -a[..., None, 1:] / nonzero_or(a[..., None, :1], message="companion: the first coefficient must not be 0.")
    return np.concatenate([top, np.broadcast_to(np.eye(n - 1, n, dtype=top.dtype), (*a.shape[:-1], n - 1, n))], -2)


@covers(scipy.linalg.diagsvd)
@composite
def diagsvd(s: Any, M: int, N: int) -> Value:
    s = as_array(s)
    if s.shape[-1:] != (min(M, N),):
        raise MatrixShapeError(f"diagsvd: s must have {min(M, N)} values, but has shape {s.shape}.")
    return np.where(np.eye(M, N, dtype=bool), s[..., None, :] if M >= N else s[..., None], s.dtype.type(0))


@covers(scipy.linalg.khatri_rao)
@composite
def khatri_rao(a: Any, b: Any) -> Value:
    a, b = as_array(a), as_array(b)
    require_matrix("khatri_rao", "a", a)
    require_matrix("khatri_rao", "b", b)
    if a.shape[-1] != b.shape[-1]:
        raise MatrixShapeError(f"khatri_rao: a and b must have as many columns, but have shapes {a.shape}, {b.shape}.")
    products = a[..., :, None, :] * b[..., None, :, :]
    return products.reshape(*products.shape[:-3], a.shape[-2] * b.shape[-2], a.shape[-1])


def _convolved(a: Value, b: Value, start: int, length: int) -> Value:
    """Rows `start` onwards of the full convolution of each column of `a` with that of `b`, by FFT."""
    size = scipy.fft.next_fast_len(a.shape[-2] + b.shape[-2] - 1, real=True)
    forward, inverse = (np.fft.fft, np.fft.ifft) if is_complex(a) else (np.fft.rfft, np.fft.irfft)
    return inverse(forward(a, size, -2) * forward(b, size, -2), size, -2)[..., start : start + length, :]


def _times(t: Value, x: Value, back: bool) -> Value:
    """T X, or TᴴX if `back`, for the matrix with the diagonals `t`, which is a column."""
    n = x.shape[-2]
    return _convolved(t[..., ::-1, :].conj() if back else t, x, n - 1, t.shape[-2] - n + 1)


def _outer(s: Value, x: Value) -> Value:
    """The sum of each diagonal of S Xᴴ."""
    return _convolved(s, x[..., ::-1, :].conj(), 0, 2 * x.shape[-2] - 1).sum(axis=-1, keepdims=True)


def _solve_ff(t: np.ndarray, b: np.ndarray, back: bool, name: str, given: bool) -> np.ndarray:
    def kernel(t: np.ndarray, b: np.ndarray) -> np.ndarray:
        t, n = t[::-1, 0].conj() if back else t[:, 0], b.shape[-2]
        c_and_r = t[n - 1 :], t[n - 1 :: -1]
        try:
            return as_columns(lambda b: scipy.linalg.solve_toeplitz(c_and_r, b.copy(), check_finite=False), b)
        except np.linalg.LinAlgError:
            raise LinAlgError(f"{name}: a leading minor is singular. Use solve(toeplitz(c, r), b).") from None

    return each_system(kernel, [t], [2], b)


_solve = build_solver("solve_toeplitz", _solve_ff, Storage(_times, _outer))
"""Levinson's recursion."""


def _toeplitz_system(name: str, c_or_cr: Any, x: Any) -> tuple[Value, Value, bool]:
    """The diagonals and `x`, as columns of doubles, and whether `x` is a vector."""
    c, r = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr, np.conj(as_array(c_or_cr)))
    c, r, x, _ = floats(name, c, r, x, np.zeros(0))
    if c.ndim != 1 or r.ndim != 1 or x.ndim > 2:
        raise unsupported(f"scipy.linalg.{name}", "a stack of matrices", "Pass vectors, and use owlad.vmap.")
    if x.shape[:1] != r.shape or not c.size or not r.size:
        raise MatrixShapeError(f"{name}: a matrix of shape {c.shape + r.shape} does not match the shape {x.shape}.")
    return _diagonals(c, r)[:, None], x[:, None] if x.ndim == 1 else x, x.ndim == 1


@covers(scipy.linalg.matmul_toeplitz)
@composite
def matmul_toeplitz(c_or_cr: Any, x: Any) -> Value:
    t, x, is_vector = _toeplitz_system("matmul_toeplitz", c_or_cr, x)
    y = _times(t, x, back=False)
    return y[:, 0] if is_vector else y


@covers(scipy.linalg.solve_toeplitz)
@composite
def solve_toeplitz(c_or_cr: Any, b: Any) -> Value:
    t, b, is_vector = _toeplitz_system("solve_toeplitz", c_or_cr, b)
    if len(t) != 2 * len(b) - 1:
        raise MatrixShapeError("solve_toeplitz: the matrix must be square, so c and r must have one length.")
    x = _solve(t, b, back=False, name="solve_toeplitz", given=False)
    return x[:, 0] if is_vector else x
