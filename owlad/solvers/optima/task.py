"""What a minimiser's caller must state, and how the traced values in that statement become operands."""

from typing import Any, Protocol

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.solvers.optima.bases import Basis
from owlad.solvers.user_function import UserFunction
from owlad.transforms.capture.lift import as_user_value
from owlad.transforms.plain_check import run_checked


class Task(Protocol):
    """A named tuple of the arguments of one call. It is rebuilt with other values in place of the traced ones.

    Its methods get the unknowns as one vector, which is fit to be passed to the user's functions.
    """

    @property
    def start(self) -> Any:
        """The first guess, or anything else that has the size of the unknowns. It may be None."""

    @property
    def helps(self) -> tuple[bool, ...]:
        """For each run of SciPy's that is worth trying, whether it gets owlad's derivatives."""

    def search(self, helped: bool) -> dict[str, Any]:
        """SciPy's result, with at least `x`. Its numbers, and the arrays under `extras`, are passed on."""

    def objective(self, x: Value) -> Value:
        """The number to minimise."""

    def constraints(self, x: Value) -> list[Values]:
        """For each constraint, its values, lower limits and upper limits, as three vectors of one length."""

    def box(self, n: int) -> Values | None:
        """The lower and the upper bounds of the unknowns, or None if there are none."""

    def linearised(self, x: np.ndarray) -> tuple[Value, Value] | None:
        """If the objective is a fit, its residuals and their Jacobian; unless that would be too large."""


def programme_of(task: Task, x: Value) -> list[Value]:
    """The objective, and then the rows of the constraints and of the bounds, with their two limits."""
    blocks, box = task.constraints(as_user_value(x)), task.box(len(x))
    blocks = [[np.zeros(0)] * 3, *blocks, *([] if box is None else [[x, *box]])]
    return [task.objective(as_user_value(x)), *map(np.concatenate, zip(*blocks, strict=True))]


def programme_in(task: Task, basis: Basis | None, z: Value) -> list[Value]:
    """The same, in the unknowns of a `basis`."""
    return programme_of(task, z if basis is None else basis(z))


def _values(x: Value, task: Task) -> Value:
    return np.hstack(programme_of(task, x)[:2])


class UserTask(UserFunction):
    """A task, with its traced values taken out as `parameters`. As a function, it gives the objective and the rows."""

    def __init__(self, name: str, task: Task) -> None:
        super().__init__(name, _values, (task,))

    def task(self, parameters: Values) -> Task:
        """The task, holding `parameters`."""
        return self._lifted.with_values(parameters)[1][0]

    def run(self, f: Function, leading: Values, parameters: Values) -> Value:
        """``f(task, *leading)``, or an error if the user's functions lost a derivative."""

        def call(values: Values, plain: bool = False) -> Value:
            return f(self.task(values[len(leading) :]), *values[: len(leading)])

        return run_checked(call, [*leading, *parameters])
