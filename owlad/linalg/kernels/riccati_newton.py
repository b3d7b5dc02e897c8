"""Solve one plain Riccati equation: refine each first approximation by Newton's method, and check the result."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
import scipy.linalg

from owlad.errors import LinAlgError
from owlad.linalg.arguments import AccuracyWarning
from owlad.linalg.kernels.lyapunov import MARGINAL, SINGULAR, Reduction, reduce, solve_reduced
from owlad.linalg.kernels.riccati_initial import Problem, divide, starts
from owlad.linalg.kernels.schur import EPS, size
from owlad.linalg.triangles import hermitian_part
from owlad.maths.ops.matmul import adjoint
from owlad.tracing.callers import warn

TARGET = 2e-13
"""The relative residual at which refinement stops, unless the stability margin is so small that X is sensitive."""

ACCEPTED = 1e-9
"""The relative residual above which other starts are tried, and the best result gets a warning."""

MAX_NEWTON_STEPS = 60

SAFE_MARGIN = 1e-3
"""The relative stability margin from which a loop needs no test for being marginal."""

BOUNDARY = 1e-7
"""How far rounding can move a double pole off the stability boundary, relative to the loop's size."""

CANCELLATION = 1e3
"""If the terms of KᴴRK are this many times larger than their sum, the residual is computed in exact arithmetic."""

EXACT_UP_TO = 12
"""The number of states, and of inputs, up to which exact arithmetic is affordable."""


class Solution(NamedTuple):
    """A candidate X, with its gain K, its residual, and the reduction and margin of its loop A − BK."""

    x: np.ndarray
    gain: np.ndarray
    loop: np.ndarray
    residual: np.ndarray
    error: float
    reduction: Reduction
    margin: float


def _assess(problem: Problem, x: np.ndarray) -> Solution:
    a, b, q, r, s, discrete = problem
    x = hermitian_part(x)
    ax, xb = adjoint(a) @ x, x @ b
    cross = adjoint(a) @ xb + s if discrete else xb + s
    gain = divide(r + adjoint(b) @ xb if discrete else r, adjoint(cross))
    quadratic = cross @ gain
    if discrete:
        axa = ax @ a
        residual, scale = axa - x - quadratic + q, size(q) + size(x) + size(axa)
    else:
        residual, scale = ax + adjoint(ax) - quadratic + q, size(q) + 2 * size(ax) + size(quadratic)
    error, loop = size(residual) / (scale or 1), a - b @ gain
    if not error + size(loop) < np.inf:
        raise np.linalg.LinAlgError("overflow")
    return Solution(x, gain, loop, residual, error, *reduce(loop, discrete))


def _response(problem: Problem, solution: Solution, forcing: np.ndarray) -> np.ndarray:
    """The change in X, to first order, when `forcing` is added to Q."""
    change = solve_reduced(solution.loop, solution.reduction, forcing, problem.discrete, back=True)
    return change if problem.discrete else -change


def _refine(problem: Problem, x: np.ndarray) -> Solution:
    """Newton's method, which keeps a stable loop stable, but whose residual need not fall at each step."""
    best = latest = _assess(problem, x)
    stalled = 0
    for _ in range(MAX_NEWTON_STEPS):
        target = TARGET if best.margin >= SAFE_MARGIN else 4 * EPS
        patience = 1 if best.error <= 4 * TARGET else 2 if best.error <= ACCEPTED else 8
        if best.error <= target or stalled >= patience or latest.margin <= 0 or latest.reduction.mode == SINGULAR:
            break
        latest = _assess(problem, latest.x + _response(problem, latest, latest.residual))
        stalled = 0 if latest.error < 0.7 * best.error else stalled + 1
        if latest.margin > 0 and latest.error < best.error:
            best = latest
    return best


def _cancels(problem: Problem, solution: Solution) -> bool:
    """Whether R is so nearly singular that rounding in the gain hides the residual."""
    r, gain = problem.r, solution.gain
    if not size(r) * size(gain) ** 2 > CANCELLATION * size(problem.q):
        return False
    return size(np.abs(gain).T @ np.abs(r) @ np.abs(gain)) > CANCELLATION * size(adjoint(gain) @ r @ gain)


def _polish(problem: Problem, solution: Solution) -> Solution:
    """One more Newton step for a small, real, continuous problem, on a residual without rounding error."""
    if problem.discrete or not 1 < len(problem.r) <= EXACT_UP_TO or len(problem.a) > EXACT_UP_TO:
        return solution
    if problem.a.dtype.kind == "c" or solution.margin <= BOUNDARY or not _cancels(problem, solution):
        return solution
    exact = np.vectorize(Fraction, [object])
    a, b, q, r, s, x, gain = map(exact, (*problem[:5], solution.x, solution.gain))
    # This form is stationary in K, so the error in K enters only squared.
    half = x @ (a - b @ gain) - s @ gain
    residual = (half + half.T + gain.T @ r @ gain + q).astype(float)
    polished = _assess(problem, solution.x + _response(problem, solution, residual))
    return polished if polished.margin > 0 and polished.error <= max(solution.error, ACCEPTED) else solution


def _is_marginal(problem: Problem, solution: Solution) -> bool:
    """Whether rounding alone could account for the loop's margin.

    Let ΔX be the uncertainty that rounding leaves in X, and find the further change in X that the quadratic term in
    ΔX causes. At a marginal loop X is a double root, and that change is about ΔX / 4. At a simple root it is tiny.
    """
    if solution.margin >= SAFE_MARGIN:
        return False
    if solution.margin <= 0 or solution.reduction.mode == SINGULAR:
        return True
    (a, b, q, r, _, discrete), x, gain = problem, solution.x, np.abs(solution.gain)
    linear = np.abs(x) @ np.abs(a)
    terms = np.abs(q) + gain.T @ np.abs(r) @ gain + (np.abs(a).T @ linear + np.abs(x) if discrete else 2 * linear)
    change = _response(problem, solution, EPS * np.diag(np.diag(terms)) - solution.residual)
    push = adjoint(b) @ (change @ solution.loop if discrete else change)
    quadratic = adjoint(push) @ divide(r + adjoint(b) @ x @ b if discrete else r, push)
    return size(_response(problem, solution, quadratic)) > 0.1 * size(change)


def _require_stabilisable(name: str, problem: Problem) -> None:
    """Hautus's test: [A − λI, B] must have full rank at each mode λ that is not stable."""
    a, (units, _) = scipy.linalg.matrix_balance(problem.a, permute=False, separate=True)
    b = problem.b / units[:, None]
    scale = size(a) or 1
    b = scale * b / np.maximum(np.linalg.norm(b, axis=0), np.finfo(float).tiny)
    modes, vectors = np.linalg.eig(adjoint(a))
    modes, reach = modes.conj(), np.linalg.norm(adjoint(vectors) @ b, axis=1)
    doubtful = np.abs(modes) >= 1 - 100 * EPS * scale if problem.discrete else modes.real >= -100 * EPS * scale
    for mode in modes[doubtful][np.argsort(reach[doubtful])][:8]:
        if np.linalg.svd(np.hstack([a - mode * np.eye(len(a)), b]), compute_uv=False)[-1] <= 1e4 * EPS * scale:
            raise LinAlgError(
                f"{name}: (A, B) is not stabilisable: the input does not reach the mode at {complex(mode):.4g}."
            )


def _standing(solution: Solution) -> tuple[bool, bool, float]:
    return solution.error > ACCEPTED, solution.margin <= 0, solution.error


def solve(name: str, problem: Problem) -> Solution:
    """The stabilising solution. Its reduction is marked MARGINAL where it has no derivative."""
    found = []
    with np.errstate(all="ignore"):
        for start in starts(problem):
            try:
                solution = _polish(problem, _refine(problem, start(problem)))
            except (np.linalg.LinAlgError, ValueError):
                continue
            if solution.margin > 0 or (solution.margin >= -BOUNDARY and solution.error <= ACCEPTED):
                found.append(solution)
            if solution.margin > 0 and solution.error <= ACCEPTED:
                break
        best = min(found, key=_standing, default=None)
        marginal = best is not None and _is_marginal(problem, best)
    if best is None or marginal or best.error > ACCEPTED or best.margin <= 1e4 * EPS:
        _require_stabilisable(name, problem)
    if best is None or (best.error > ACCEPTED**0.25):
        raise _no_solution(name, problem)
    if best.error > ACCEPTED:
        message = f"{name}: the relative residual is {best.error:.1e}, so the solution may be inaccurate."
        warn(f"{message} The problem is ill-conditioned: scale its states and inputs.", AccuracyWarning)
    return best._replace(reduction=best.reduction._replace(mode=np.int64(MARGINAL))) if marginal else best


def check_descriptor(name: str, problem: Problem, e: np.ndarray, x: np.ndarray) -> None:
    """Warn if X has a large residual in the equation with E, as dividing by an ill-conditioned E can cause."""
    a, b, q, r, s, discrete = problem
    left = adjoint(a if discrete else e) @ x
    cross, linear = left @ b + s, left @ a
    try:
        quadratic = cross @ divide(r + adjoint(b) @ x @ b if discrete else r, adjoint(cross))
    except np.linalg.LinAlgError:  # X is so large that R is lost in rounding. The residual will be large too.
        quadratic = np.zeros_like(q)
    terms = q, linear, -(adjoint(e) @ x @ e) if discrete else adjoint(linear), -quadratic
    error = size(np.sum(terms, axis=0)) / (sum(map(size, terms)) or 1)
    if error > max(ACCEPTED, 1e4 * np.finfo(x.dtype).eps):
        message = f"{name}: the relative residual is {error:.1e}, so the solution may be inaccurate."
        warn(f"{message} E is ill-conditioned: eliminate the nearly algebraic states.", AccuracyWarning)


def _no_solution(name: str, problem: Problem) -> LinAlgError:
    if problem.discrete:
        cause = "the symplectic pencil has eigenvalues on the unit circle, or R + BᵀXB is singular"
    elif np.linalg.matrix_rank(problem.r) < len(problem.r):
        return LinAlgError(f"{name}: R is singular, and the equation needs its inverse. Give every input a weight.")
    else:
        cause = "the Hamiltonian has eigenvalues on the imaginary axis"
    return LinAlgError(
        f"{name}: found no stabilising solution: {cause}, or (A, B) is too nearly not stabilisable. "
        "Check that Q is positive semidefinite, and R positive definite."
    )
