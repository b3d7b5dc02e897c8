"""Steps from a quadratic model: Newton's on the rows that are held, and a safer one that also chooses those rows."""

import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg
import scipy.optimize

from owlad.solvers.optima.model import EPS, Model

_SINGULAR = 1e12
_ROUNDS = 6
_NNLS_LOCK = threading.Lock()  # Before SciPy 1.15, `nnls` swaps the warnings filters.


@dataclass
class Step:
    """A change of x, with the multipliers and the sides that follow it."""

    model: Model
    dx: np.ndarray
    v: np.ndarray
    sides: np.ndarray


@dataclass
class NewtonStep(Step):
    """A step to the stationary point of the model, with the KKT matrix of the rows that are held, and its inverse."""

    matrix: np.ndarray
    inverse: np.ndarray
    condition: float

    @cached_property
    def rounding(self) -> np.ndarray:
        """How far rounding errors in the optimality conditions can move each unknown."""
        model, held = self.model, self.sides != 0
        terms = np.abs(self.matrix) @ np.abs(np.concatenate([model.x + self.dx, self.v[held]]))
        # In a sum of squares, the terms of the gradient have the size √(f f″).
        terms += np.concatenate([np.sqrt(np.abs(model.f * np.diag(model.hessian))), np.abs(model.c[held])])
        return EPS * (np.abs(self.inverse[: len(model.x)]) @ terms + model.programme.least_size)

    @cached_property
    def tolerance(self) -> np.ndarray:
        """The change of each unknown that counts as none."""
        return 1e-12 * np.abs(self.model.x) + 100 * self.rounding

    def slack(self) -> tuple[np.ndarray, np.ndarray]:
        """How far inside its nearer limit each row ends, and the distance that counts as none."""
        model = self.model
        c = model.c + model.jacobian @ self.dx
        margin = np.abs(model.jacobian) @ self.tolerance + 100 * EPS * np.abs(c)
        return np.minimum(c - model.programme.lower, model.programme.upper - c), margin

    def is_pushing(self) -> np.ndarray:
        """Which rows have a multiplier that is felt by some unknown."""
        model = self.model
        noise = np.abs(model.hessian) @ self.tolerance + 1e-12 * model.forces(self.v)
        return np.any(np.abs(self.v[:, None] * model.jacobian) > noise, axis=1)

    def better_sides(self) -> np.ndarray:
        """The sides after releasing the rows that pull, and holding those that the step violates."""
        model, (slack, margin) = self.model, self.slack()
        programme = model.programme
        is_pulling = (self.v * self.sides < 0) & self.is_pushing() & ~programme.is_equality
        violated_side = np.where(model.c + model.jacobian @ self.dx < programme.lower, -1, 1)
        return np.where(is_pulling, 0, np.where((self.sides == 0) & (slack < -margin), violated_side, self.sides))


def kkt_matrix(model: Model, sides: np.ndarray, shift: float = 0.0) -> np.ndarray:
    """The Jacobian of the optimality conditions, with `shift` times the metric added to the Hessian."""
    rows = model.jacobian[sides != 0]
    return np.block([[model.hessian + np.diag(shift * model.metric), rows.T], [rows, np.zeros((len(rows),) * 2)]])


def _scales(model: Model, sides: np.ndarray) -> np.ndarray:
    """Powers of two that bring the entries of the KKT matrix to about 1."""
    columns = 1 / np.sqrt(model.metric)
    rows = np.abs(model.jacobian[sides != 0] * columns).max(axis=1)
    return np.exp2(np.round(np.log2(np.concatenate([columns, 1 / np.where(rows > 0, rows, 1)]))))


def curves_up(model: Model, sides: np.ndarray, shift: float = 0.0) -> bool:
    """Whether the Hessian is positive along the held rows. The KKT matrix then has n positive eigenvalues."""
    scales = _scales(model, sides)
    blocks = scipy.linalg.ldl(scales[:, None] * kkt_matrix(model, sides, shift) * scales)[1]
    # A 2 × 2 pivot has one eigenvalue of each sign.
    pairs = np.flatnonzero(np.diag(blocks, 1))
    singles = np.delete(np.diag(blocks), np.concatenate([pairs, pairs + 1]))
    return len(pairs) + np.count_nonzero(singles > 0) == len(model.x)


def _condition(matrix: np.ndarray, inverse: np.ndarray) -> float:
    """The condition number under the best scaling, which is the spectral radius of |K⁻¹||K| (Bauer, 1963)."""
    u, bound = np.ones(len(matrix)), np.inf
    for _ in range(8):
        image = np.abs(inverse) @ (np.abs(matrix) @ u)
        u, bound = image / image.max(), np.fmin(bound, np.max(image / u))
    return bound


def _on_sides(model: Model, sides: np.ndarray) -> NewtonStep | None:
    held, n = sides != 0, len(model.x)
    if np.count_nonzero(held) > n or not curves_up(model, sides):
        return None
    matrix, scales = kkt_matrix(model, sides), _scales(model, sides)
    try:
        inverse = scales[:, None] * np.linalg.inv(scales[:, None] * matrix * scales) * scales
    except np.linalg.LinAlgError:
        return None
    if not (condition := _condition(matrix, inverse)) < _SINGULAR:
        return None
    # Solving for the change of v leaves a small right-hand side, and so a small error.
    v = np.where(held, model.v, 0)
    gaps = (model.c - model.programme.limits(sides))[held]
    change = -inverse @ np.concatenate([model.gradient + v @ model.jacobian, gaps])
    v[held] += change[n:]
    return NewtonStep(model, change[:n], v, sides, matrix, inverse, condition)


def newton_step(model: Model, sides: np.ndarray) -> NewtonStep | None:
    """The step to a strict minimum of the model, if a few corrections of `sides` lead to one."""
    for _ in range(_ROUNDS):
        if (step := _on_sides(model, sides)) is None:
            return None
        if np.array_equal(sides := step.better_sides(), step.sides):
            return step
    return None


def _convex_factor(model: Model, shift: float) -> np.ndarray:
    """A lower triangle L, with L Lᵀ the Hessian plus at least `shift` times the metric."""
    roots = np.sqrt(model.metric)
    scaled = model.hessian / roots[:, None] / roots
    least = scipy.linalg.eigvalsh(scaled, subset_by_index=(0, 0))[0]
    return roots[:, None] * np.linalg.cholesky(scaled + (shift + 2 * max(-least, 0)) * np.eye(len(roots)))


def convex_step(model: Model, shift: float) -> Step | None:
    """The step to the minimum of the model, made convex by `shift`; or None if the rows cannot all be met.

    With y = Lᵀdx + L⁻¹∇f, this is min ‖y‖ subject to G y ≥ h. Its dual is a problem of non-negative least squares
    (Lawson and Hanson, chapter 23), which copes with redundant rows.
    """
    programme, factor = model.programme, _convex_factor(model, shift)
    centre = scipy.linalg.solve_triangular(factor, model.gradient, lower=True)
    rows = scipy.linalg.solve_triangular(factor, model.jacobian.T, lower=True).T
    normals = np.concatenate([rows, -rows])
    needs = np.concatenate([programme.lower - model.c, model.c - programme.upper]) + normals @ centre
    lengths = np.linalg.norm(normals, axis=1)
    used = np.isfinite(needs) & (lengths > 0)
    distances, weights = needs[used] / lengths[used], np.zeros(len(needs))
    if (farthest := distances.max(initial=0)) > 0:
        system = np.vstack([normals[used].T / lengths[used], distances / farthest])
        dual = non_negative_fit(system, np.eye(len(system))[-1])
        if dual is None or not (gap := 1 - system[-1] @ dual) > 100 * EPS:
            return None
        weights[used] = farthest * dual / gap / lengths[used]
    v = weights[len(rows) :] - weights[: len(rows)]
    dx = scipy.linalg.solve_triangular(factor.T, weights @ normals - centre)
    return Step(model, dx, v, np.where(programme.is_equality, 1, np.sign(v)).astype(int))


def non_negative_fit(matrix: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    """The weights ≥ 0 of the columns whose sum is nearest to `target`, if SciPy finds them."""
    try:
        with _NNLS_LOCK:
            return scipy.optimize.nnls(matrix, target, maxiter=30 * matrix.shape[1])[0]
    except (RuntimeError, np.linalg.LinAlgError):
        return None


def balanced(rows: np.ndarray) -> np.ndarray:
    """`rows`, scaled so that the largest entry of each row and column is about 1."""
    for axis in (1, 0) * 4 + (1,):
        largest = np.abs(rows).max(axis=axis, keepdims=True, initial=0)
        rows = rows / np.where(largest > 0, largest, 1)
    return rows


def independent_sides(model: Model, sides: np.ndarray, priority: np.ndarray) -> np.ndarray:
    """`sides`, with each inequality freed whose row is implied by the equalities and those of higher `priority`."""
    is_equality, held = model.programme.is_equality, np.flatnonzero(sides)
    held = held[np.lexsort((-priority[held], ~is_equality[held]))]
    sides, span = sides.copy(), np.zeros((0, len(model.x)))
    for i, row in zip(held, balanced(model.jacobian[held]), strict=True):
        for _ in range(2):  # Gram–Schmidt needs two passes.
            row = row - span @ row @ span
        if (length := np.linalg.norm(row)) > 1e-11:
            span = np.vstack([span, row / length])
        elif not is_equality[i]:
            sides[i] = 0
    return sides


def are_dependent(rows: np.ndarray) -> bool:
    """Whether some of `rows` are redundant, whatever the scales of the rows and of the unknowns."""
    if not 0 < len(rows) <= rows.shape[1]:
        return len(rows) > 0
    return np.linalg.svd(balanced(rows), compute_uv=False)[-1] < 1e-11
