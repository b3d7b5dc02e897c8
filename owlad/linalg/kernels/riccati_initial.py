"""First approximations to the stabilising solution of a plain Riccati equation, quickest first.

Each is called a *start*. Newton's method refines it, and it is accepted if the residual is small and the loop stable.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg

from owlad.core.spec import Function
from owlad.linalg.kernels.lapack import routine
from owlad.linalg.kernels.schur import EPS, schur, size
from owlad.maths.ops.matmul import adjoint

DOUBLING_FROM = 12
"""The number of states from which doubling comes before an invariant subspace."""

MAX_DOUBLINGS = 60

NUMPY_FROM = 48
"""The size from which NumPy does the solves. Below it BLAS starts no threads, and SciPy's LAPACK call is quicker."""

SHIFT = 1.2
"""The shift of the Cayley transform, as a multiple of an estimate of the poles' root mean square."""

REGULARISATION = 1e-6
"""The multiple of I that `_regularised` adds to Q and R, relative to their sizes."""


class Problem(NamedTuple):
    """One equation, in double precision, with Q and R exactly Hermitian."""

    a: np.ndarray
    b: np.ndarray
    q: np.ndarray
    r: np.ndarray
    s: np.ndarray
    discrete: bool


def divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A⁻¹B for plain matrices."""
    if max(b.shape) >= NUMPY_FROM or not b.size:
        return np.linalg.solve(a, b)
    _, _, x, info = routine("gesv", a.dtype)(a, b)
    if info:
        raise np.linalg.LinAlgError("Singular matrix")
    return x


def _standard_form(problem: Problem) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A, G = BR⁻¹Bᴴ and Q of the same equation without a cross term."""
    a, b, q, r, s, _ = problem
    g = b @ divide(r, adjoint(b))
    if not np.count_nonzero(s):
        return a, g, q
    gain = divide(r, adjoint(s))
    return a - b @ gain, g, q - s @ gain


def _doubling(problem: Problem) -> np.ndarray:
    """The structure-preserving doubling of Chu, Fan and Lin: each step squares the closed loop."""
    a, g, h = _standard_form(problem)
    eye = np.eye(len(a))
    if not problem.discrete:
        shift = SHIFT * ((size(a) ** 2 + abs(np.vdot(g, h))) / len(a)) ** 0.5
        shifted = a - shift * eye
        m = np.linalg.inv(shifted)
        mg = m @ g
        w = 2 * shift * np.linalg.inv(adjoint(shifted) + h @ mg)
        a, g, h = eye + adjoint(w), mg @ w, w @ h @ m
    for _ in range(MAX_DOUBLINGS):
        w = np.linalg.inv(eye + g @ h)
        wa = w @ a
        h = h + adjoint(a) @ (h @ wa)
        squared = a @ wa
        if not EPS < size(squared) ** 2 < np.inf:  # The error in H is at most ‖A‖²‖X‖.
            break
        a, g = squared, g + a @ (w @ g) @ adjoint(a)
    return h


def _subspace(problem: Problem) -> np.ndarray:
    """X = U₂U₁⁻¹, from the stable subspace of the Hamiltonian matrix or the symplectic pencil (Laub)."""
    a, g, q = _standard_form(problem)
    n, real = len(a), a.dtype.kind == "f"
    scale = (size(q) / size(g)) ** 0.5  # X / scale solves the equation in which G and Q are of one size.
    scale = scale if 0 < scale < np.inf else 1.0
    g, q = g * scale, q / scale
    left = np.zeros((2 * n, 2 * n), a.dtype)
    left[:n, :n], left[n:, :n] = a, -q
    if problem.discrete:
        right = np.eye(2 * n, dtype=a.dtype)
        left[n:, n:], right[:n, n:], right[n:, n:] = right[:n, :n], g, adjoint(a)
        inside = (lambda x, y, beta: x * x + y * y < beta * beta) if real else (lambda z, beta: abs(z) < abs(beta))
        _require_bounded(left, right)
        u = routine("gges", a.dtype)(inside, left, right, jobvsl=0, sort_t=1)[-3]
    else:
        left[:n, n:], left[n:, n:] = -g, -adjoint(a)
        _require_bounded(left)
        u = schur(left, (lambda x, y: x < 0) if real else (lambda z: z.real < 0))[1]
    return scale * divide(u[:n, :n].T, u[n:, :n].T).T


def _require_bounded(*arrays: np.ndarray) -> None:
    if not all(size(x) < np.inf for x in arrays):
        raise np.linalg.LinAlgError("overflow")


def _pencil(problem: Problem) -> np.ndarray:
    """SciPy's QZ of the balanced, extended pencil, which needs no R⁻¹."""
    a, b, q, r, s, discrete = problem
    return (scipy.linalg.solve_discrete_are if discrete else scipy.linalg.solve_continuous_are)(a, b, q, r, s=s)


def _regularised(problem: Problem) -> np.ndarray:
    """The solution for slightly larger weights, which stabilises even where the true loop is marginal."""
    q, r = (x + REGULARISATION * (size(x) or 1) * np.eye(len(x)) for x in (problem.q, problem.r))
    return _doubling(problem._replace(q=q, r=r))


def _zero(problem: Problem) -> np.ndarray:
    return np.zeros_like(problem.q)


def starts(problem: Problem) -> Iterator[Function]:
    """The methods to try, in order. Each may raise LinAlgError or ValueError."""
    if not problem.b.size or not np.count_nonzero(problem.q):
        yield _zero  # An exact zero has a zero relative residual, which no iteration would reach.
    yield from (_subspace, _doubling) if len(problem.a) < DOUBLING_FROM else (_doubling, _subspace)
    yield _regularised
    yield _pencil
