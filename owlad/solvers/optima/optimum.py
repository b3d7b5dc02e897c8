"""A minimum and its multipliers, differentiated through the optimality conditions of the rows that are held.

Those conditions are ∇f + c′(x)ᵀv = 0, and c(x) = its limit in each held row. So (x, v) is a root.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from owlad.arrays.handles import hold
from owlad.core.spec import Function, Value, Values
from owlad.maths.ops.comparisons import detach
from owlad.modes.batch import Flags
from owlad.solvers.ops import solution
from owlad.solvers.optima.bases import Basis
from owlad.solvers.optima.model import stationarity
from owlad.solvers.optima.search import Found, Search, numbers_in
from owlad.solvers.optima.task import Task, UserTask, programme_in
from owlad.solvers.optima.verdicts import Verdict, judged
from owlad.solvers.problem import Method, Problem
from owlad.solvers.roots.implicit import implicit_root
from owlad.solvers.undefined import distinct
from owlad.solvers.user_function import array
from owlad.tracing.doubts import refused
from owlad.tracing.layers import levels_of
from owlad.tracing.traced import Traced
from owlad.transforms.capture.lift import as_user_value


def _spread(held: Value, slots: Value) -> Value:
    """The multiplier of each row, from those in the slots."""
    return np.concatenate([held, np.zeros(1)])[slots]


def _conditions(basis: Basis | None, task: Task, z: Value, sides: Value, rows: Value, slots: Value) -> Value:
    n = len(z) - len(rows)
    slope, _, c, lower, upper = stationarity(partial(programme_in, task, basis), z[:n], _spread(z[n:], slots))
    limits = np.where(sides < 0, lower, np.where(sides > 0, upper, 0))
    return np.concatenate([slope, np.where(sides[rows] != 0, (c - limits)[rows], z[n:])])


def _basis_of(found: Found) -> Values:
    """The parts of a `Basis`, if any item of a batch has one. The others then get the identity."""
    if not any(distinct(found.has_basis)):
        return []
    return [np.where(found.has_basis, found.x, 0), np.where(found.has_basis, found.matrix, np.eye(len(found.x)))]


def _run(user: UserTask, search: Search) -> Values:
    """The results of the search. Code may catch SciPy's errors, but not those that plain values would not cause."""
    parameters = [detach(p) for p in user.parameters]
    try:
        return solution(user, search, lambda *values: [], [], [], parameters)
    except Exception as error:
        is_shared = any(isinstance(p, Traced) for p in parameters)  # Other items or later calls need not fail.
        if is_shared or isinstance(error, TypeError | AttributeError):
            refused(error)
        raise


class _Evaluation(Method):
    """The function itself. As an op, it runs on plain values, and so may branch under `vmap` and `jit`."""

    def solve(self, problem: Problem, args: Values, batched: Flags) -> Values:
        return problem.slopes(None, args, batched)

    def pull(self, problem: Problem, args: Values, batched: Flags, wanted: Sequence[int]) -> Values:
        return problem.adjoints(None, args, batched, wanted)


class Optimum:
    """The solution of a task. Give the user each value that follows from it through `finish`.

    Attributes
    ----------
    x, v, sides
        The unknowns, and the multiplier and the side of each row: see `model`.
    verdict, is_regular
        What kind of point it is, and whether that has a derivative.
    numbers
        The counts, flags and measures in SciPy's result.
    first, sizes
        See `Search`.
    """

    def __init__(self, name: str, task: Task) -> None:
        self._user = user = UserTask(name, task)
        search = Search(user)
        outputs = _run(user, search)
        found = Found(*outputs[: len(Found._fields)])
        self.numbers = dict(zip(numbers_in(search.first), outputs[len(found) :], strict=True))
        self.first, self.sizes = search.first, search.sizes
        self.sides, self.verdict = found.sides, found.verdict
        self.is_regular = found.verdict < Verdict.FAILED
        self.x, self.v = self._with_derivatives(found)
        for level in levels_of(self.x):
            level.slack = max(level.slack, search.moved)

    def _with_derivatives(self, found: Found) -> tuple[Value, Value]:
        """A point that is no regular minimum is a constant plus the root of z = 0, so that `judged` can refuse it."""

        def residual(z: Value, is_regular: Value, sides: Value, rows: Value, slots: Value, *values: Value) -> Value:
            if not is_regular:
                return z
            conditions = partial(_conditions, Basis(*values[: len(basis)]) if basis else None)
            return self._user.run(conditions, [z, sides, rows, slots], values[len(basis) :])

        is_regular, n, basis = self.is_regular, len(found.x), _basis_of(found)
        origin = basis[0] if basis else 0
        root = np.where(is_regular, np.concatenate([found.x - origin, found.v[found.rows]]), 0)
        operands = [is_regular, found.sides, found.rows, found.slots, *basis, *self._user.parameters]
        try:
            z = implicit_root(self._user, residual, root, operands)
        except Exception as error:  # The plain call would not have raised this, so its caller may not handle it.
            refused(error)
            raise
        x, v = Basis(*basis)(z[:n]) if basis else z[:n], _spread(z[n:], found.slots)
        return x + np.where(is_regular, 0, found.x), v + np.where(is_regular, 0, found.v)

    def evaluate(self, f: Function) -> Value:
        """The array ``f(task, x)`` at the solution. It is a constant, if that is no regular minimum."""

        def at_solution(t: None, is_regular: Value, *operands: Value) -> list[Value]:
            x, *values = operands if is_regular else map(detach, operands)
            result = self._user.run(lambda task, x: f(task, as_user_value(x)), [x], values)
            return [array(self._user.name, "a result", result)]

        operands = [self.is_regular, self.x, *self._user.parameters]
        return solution(self._user, _Evaluation(), at_solution, [], [], operands)[0]

    def finish(self, value: Value, of_multipliers: bool = False) -> Value:
        """A value for the user, whose derivative raises if it has none."""
        user, first_refused = self._user, Verdict.CORNER if of_multipliers else Verdict.FAILED
        return hold(user.finish(judged(user.name, value, self.verdict, user.parameters, first_refused)))
