"""The solver's op on plain values: run SciPy, polish its answer, and give the outcome as arrays of fixed shapes."""

import contextlib
import numbers
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from owlad.core.spec import Value, Values
from owlad.errors import NonFiniteError
from owlad.kinks.reports import without_checks
from owlad.modes.batch import Flags
from owlad.solvers.optima.bases import Basis, orthogonal_basis
from owlad.solvers.optima.filters import filters_kept
from owlad.solvers.optima.model import Programme
from owlad.solvers.optima.polish import Polished, polish
from owlad.solvers.optima.task import Task, UserTask, programme_in
from owlad.solvers.optima.verdicts import Verdict
from owlad.solvers.problem import Method, Problem


class Found(NamedTuple):
    """The outcome of a search.

    At most n rows are held, and which they are varies with the data. So their multipliers have a fixed number of
    slots: `rows` has the row in each slot, and `slots` has the slot of each row. For a free row, that is one past the
    last. A slot that is not needed has a free row. If it `has_basis`, x is the origin of one with this `matrix`.
    """

    x: Value
    v: Value
    sides: Value
    rows: Value
    slots: Value
    verdict: Value
    has_basis: Value
    matrix: Value


class Search(Method):
    """Its results are a `Found`, followed by the numbers in SciPy's result.

    Attributes
    ----------
    first
        SciPy's result in the first run, which fixes the keys and the shapes for a batch's other items or a graph's
        later calls.
    sizes
        The number of rows of each constraint, and of the bounds.
    moved
        The largest share of itself by which polishing has moved an unknown.
    """

    def __init__(self, user: UserTask) -> None:
        self.user = user
        self.first: dict[str, Any] = {}
        self.sizes: list[int] = []
        self.moved = 0.0

    def solve(self, problem: Problem, args: Values, batched: Flags) -> Values:
        task = self.user.task(args)
        with filters_kept():
            result, point = without_checks(partial(self._best_run, task, args))
        result["success"] = point.success
        if not self.first:
            self.first = result
            self.sizes = [len(block[0]) for block in task.constraints(point.x.copy())]
            self.sizes += [] if task.box(len(point.x)) is None else [len(point.x)]
        given = numbers_in(result)
        return [*_found(point), *(_like(first, given.get(key)) for key, first in numbers_in(self.first).items())]

    def _best_run(self, task: Task, args: Values) -> tuple[dict[str, Any], Polished]:
        """Exact derivatives can fail where SciPy's differences do not, as those of sqrt do at 0. It then runs again."""
        for helped in task.helps[:-1]:
            with contextlib.suppress(NonFiniteError, RuntimeError):
                result, point = self._run(task, args, helped)
                if point.success:
                    return result, point
        return self._run(task, args, task.helps[-1])

    def _run(self, task: Task, args: Values, helped: bool) -> tuple[dict[str, Any], Polished]:
        result = task.search(helped)
        x = np.array(result["x"], float).ravel()
        start = np.zeros_like(x) + (0 if task.start is None else np.ravel(task.start))
        with np.errstate(all="ignore"):
            self.user([x], args)  # It checks that no traced value was missed, and notes a result to compare with.
            success, box = bool(result.get("success", True)), task.box(len(x))
            point = self._polish_in_basis(task, args, x, success)
            point = point or polish(self._programme(args, None, box is not None, start, x), x, success)
            self.moved = np.fmax.reduce(np.abs(point.x - x) / np.abs(x), initial=self.moved)
        return result, point

    def _polish_in_basis(self, task: Task, args: Values, x: np.ndarray, success: bool) -> Polished | None:
        """The minimum of a badly conditioned fit, if it is one and has a derivative."""
        if (linear := self.user.run(lambda task, x: task.linearised(x), [x], args)) is None:
            return None
        r, jacobian = linear
        lower, upper = task.box(len(x)) or (-np.inf, np.inf)
        if (basis := orthogonal_basis(x, r, jacobian, np.minimum(x - lower, upper - x))) is None:
            return None
        z = np.zeros_like(x)
        point = polish(self._programme(args, basis, False, z, z), z, success)
        if point.verdict > Verdict.WEAK:
            return None
        x = np.clip(basis(point.x), lower, upper)
        x = np.where(point.sides < 0, lower, np.where(point.sides > 0, upper, x)) if point.sides.size else x
        return point._replace(x=x, basis=basis.matrix)

    def _programme(self, args: Values, basis: Basis | None, bounded: bool, start: Value, x: Value) -> Programme:
        def evaluate(args: Values, z: Value) -> Values:
            return self.user.run(lambda task, z: programme_in(task, basis, z), [z], args)

        return Programme(partial(evaluate, args), lambda z: evaluate(_nearby(args), z), bounded, start, x)


def _nearby(args: Values) -> Values:
    """The parameters, each moved by about a thousandth."""
    rng = np.random.default_rng(0)
    return [x + rng.uniform(5e-4, 1e-3, x.shape) * np.where(x == 0, 1, x) if x.dtype.kind in "fc" else x for x in args]


def _found(point: Polished) -> Found:
    is_held = (point.sides != 0) & (point.verdict < Verdict.FAILED)
    rows = np.argsort(~is_held, kind="stable")[: len(point.x)]
    slots = np.where(is_held, np.cumsum(is_held) - 1, len(rows))
    has_basis = np.bool_(point.basis is not None)
    matrix = point.basis if has_basis else np.zeros((len(point.x),) * 2)
    return Found(point.x, point.v, point.sides, rows, slots, np.int64(point.verdict), has_basis, matrix)


def numbers_in(result: dict[str, Any]) -> dict[str, np.ndarray]:
    """The counts, flags and measures in SciPy's result, and the arrays that the task has put under `extras`."""
    kinds = numbers.Real, np.bool_
    scalars = {key: x for key, x in result.items() if isinstance(x, kinds) and key not in ("x", "fun")}
    return {key: np.asarray(x) for key, x in (scalars | result.get("extras", {})).items()}


def _like(first: np.ndarray, x: np.ndarray | None) -> np.ndarray:
    """`x`; or NaN, if it is missing or has another shape than it had at `first`."""
    if x is None or x.shape != first.shape:
        return np.full_like(first, np.nan if first.dtype.kind == "f" else 0)
    return x.astype(first.dtype)
