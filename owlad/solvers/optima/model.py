"""A programme on plain arrays, min f(x) subject to lower ≤ c(x) ≤ upper, and its quadratic model at a point.

Each row of c has a multiplier v, with ∇f + c′(x)ᵀv = 0 at a solution. It also has a side: −1 if it is held at its lower
limit, where v ≤ 0; +1 at its upper one, where v ≥ 0; and 0 if it is free, where v = 0.
"""

import contextlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.modes.forward import push_forward
from owlad.modes.reverse import Pullback
from owlad.solvers.switches.level import Deciding, Followed, Site
from owlad.transforms.directions import in_blocks, units

EPS = np.finfo(float).eps


def stationarity(evaluate: Function, x: Value, v: Value) -> Values:
    """The gradient of the Lagrangian f + vᵀc, followed by what ``evaluate(x)`` gives: f, c and the limits of c."""
    pullback = Pullback(evaluate, [x])
    return [*pullback([np.float64(1), v, None, None], last=True), *pullback.ys]


class Programme:
    """``evaluate(x)`` gives f, c and the limits of c. If the programme is `bounded`, the last rows of c are x itself.

    `evaluate_nearby` does the same with slightly different parameters. The `start` of the search is the only hint
    of the size of an unknown that ends at 0.
    """

    def __init__(
        self, evaluate: Function, evaluate_nearby: Function, bounded: bool, start: np.ndarray, x: np.ndarray
    ) -> None:
        self.evaluate, self.evaluate_nearby, self.bounded = evaluate, evaluate_nearby, bounded
        self.lower, self.upper = evaluate(x)[2:]
        self.is_equality = self.lower == self.upper
        self.least_size = np.where(start == 0, 1, np.minimum(np.abs(start), 1))

    def limits(self, sides: np.ndarray) -> np.ndarray:
        """The limit at which each row is held."""
        return np.where(sides < 0, self.lower, self.upper)

    def violation(self, c: np.ndarray) -> np.ndarray:
        """How far each row lies outside its limits."""
        return np.maximum(np.maximum(self.lower - c, c - self.upper), 0)

    def inside(self, x: np.ndarray, sides: np.ndarray | None = None) -> np.ndarray:
        """`x` within its bounds, beyond which the functions may be undefined, and exactly on those of `sides`."""
        if not self.bounded:
            return x
        if sides is not None:
            x = np.where(sides[-len(x) :] == 0, x, self.limits(sides)[-len(x) :])
        return np.clip(x, self.lower[-len(x) :], self.upper[-len(x) :])

    def is_smooth(self, x: np.ndarray, dx: np.ndarray) -> bool:
        """Whether each `abs`, comparison and the like goes the same way at x − dx as at x + dx."""
        with contextlib.suppress(ValueError, ArithmeticError):  # One of them is outside the functions' domain.
            return self._decisions(self.inside(x - dx)) == self._decisions(self.inside(x + dx))
        return False

    def _decisions(self, x: np.ndarray) -> list[bytes]:
        level = Deciding(Site.outcome, kinks=True)
        level.run(self.evaluate, [Followed(x, level)])
        return [site.outcome(value).tobytes() for site, value in zip(level.sites, level.values, strict=True)]


@dataclass
class Model:
    """The values and the first two derivatives of a programme at x. The Hessian is the Lagrangian's, with v."""

    programme: Programme
    x: np.ndarray
    v: np.ndarray
    f: float
    c: np.ndarray
    gradient: np.ndarray
    jacobian: np.ndarray
    hessian: np.ndarray

    @classmethod
    def at(cls, programme: Programme, x: np.ndarray, v: np.ndarray) -> "Model":
        def conditions(x: Value) -> Values:
            return stationarity(programme.evaluate, x, v)[:3]

        directions, count = units([x])
        hessian, _, rows = in_blocks(lambda dx: push_forward(conditions, [x], [dx])[1], directions, range(count))
        slope, f, c = conditions(x)
        return cls(programme, x, v, f, c, slope - rows @ v, rows.T, (hessian + hessian.T) / 2)

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(part).all() for part in (self.f, self.c, self.gradient, self.jacobian, self.hessian))

    @cached_property
    def size(self) -> np.ndarray:
        """A typical size of each unknown."""
        return np.maximum(np.abs(self.x), self.programme.least_size)

    @cached_property
    def metric(self) -> np.ndarray:
        """A positive diagonal in the units of the Hessian, which makes the steps indifferent to scaling."""
        diagonal = np.abs(np.diag(self.hessian)) + self.forces(self.v) / self.size
        return np.where(diagonal > 0, diagonal, 1 / self.size**2)

    def forces(self, v: np.ndarray) -> np.ndarray:
        """The size of the terms that cancel in each entry of the Lagrangian's gradient."""
        return np.abs(self.gradient) + np.abs(v) @ np.abs(self.jacobian)

    def length(self, dx: np.ndarray) -> float:
        """The length of a step, in the metric."""
        return np.abs(np.sqrt(self.metric) * dx).max()
