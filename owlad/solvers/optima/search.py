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
from owlad.solvers.optima.model import Programme
from owlad.solvers.optima.polish import Polished, polish
from owlad.solvers.optima.task import Task, UserTask, programme_of
from owlad.solvers.optima.verdicts import Verdict
from owlad.solvers.problem import Method, Problem


class Found(NamedTuple):
    """The outcome of a search.

    At most n rows are held, and which they are varies with the data. So their multipliers have a fixed number of
    slots: `rows` has the row in each slot, and `slots` has the slot of each row. For a free row, that is one past the
    last. A slot that is not needed has a free row.
    """

    x: Value
    v: Value
    sides: Value
    rows: Value
    slots: Value
    verdict: Value


class Search(Method):
    """Its results are a `Found`, followed by the numbers in SciPy's result.

    Attributes
    ----------
    first
        SciPy's result in the first run, which fixes the keys and the shapes for a batch's other items or a graph's
        later calls.
    sizes
        The number of rows of each constraint, and of the bounds.
    """

    def __init__(self, user: UserTask) -> None:
        self.user = user
        self.first: dict[str, Any] = {}
        self.sizes: list[int] = []

    def solve(self, problem: Problem, args: Values, batched: Flags) -> Values:
        task = self.user.task(args)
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
            evaluate = partial(self._programme, args)
            programme = Programme(evaluate, task.box(len(x)) is not None, start, x)
            return result, polish(programme, x, bool(result.get("success", True)))

    def _programme(self, args: Values, x: Value) -> Values:
        return self.user.run(programme_of, [x], args)


def _found(point: Polished) -> Found:
    is_held = (point.sides != 0) & (point.verdict <= Verdict.WEAK)
    rows = np.argsort(~is_held, kind="stable")[: len(point.x)]
    slots = np.where(is_held, np.cumsum(is_held) - 1, len(rows))
    return Found(point.x, point.v, point.sides, rows, slots, np.int64(point.verdict))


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
