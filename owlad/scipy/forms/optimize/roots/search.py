"""Run a root finder of SciPy on plain values, as the op that `jit` and `vmap` see. Polish and judge what it finds."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from owlad.core.spec import Function, Keywords, Value, Values
from owlad.errors import ConvergenceError
from owlad.modes.batch import Flags
from owlad.scipy.frame.covering import unsupported
from owlad.solvers.problem import Method, Problem, join, split
from owlad.solvers.roots.acceptance import solved
from owlad.solvers.roots.equations import Equations
from owlad.solvers.roots.newton import newton
from owlad.solvers.user_function import double
from owlad.transforms.capture.lift import Lifted

RESIDUALS = ("fun", "fvec")
"""The fields in which SciPy gives the function's value at the solution."""

_POLISHING_STEPS = 60


class Found(NamedTuple):
    """What SciPy gave: the point, whether it or each entry converged, and the other `fields` of the result."""

    x: Any
    converged: Any
    fields: Keywords


class Trouble(enum.IntEnum):
    """Why a result, or one of its entries, has no derivative."""

    NONE = 0
    FAILED = 1
    NO_ROOT = 2


class Outcome(NamedTuple):
    """The part of a result that is no array. `same` has the text and the flags, and `names` all the fields in order."""

    trouble: Trouble
    same: tuple[tuple[str, Any], ...]
    names: tuple[str, ...]
    arrays: tuple[str, ...]


class StoppedError(ConvergenceError):
    """Carries an `error` out of the op. Compiled code that meets it runs again as Python, where that can be caught."""

    def __init__(self, error: Exception) -> None:
        super().__init__(str(error))
        self.error = error


@dataclass(frozen=True)
class Finder:
    """One call of a root finder, apart from its arguments.

    Attributes
    ----------
    run
        Calls SciPy with the arguments.
    is_near
        ``is_near(given, root, x, x0)`` says whether a root is within the solver's error of the point x that it found.
    is_entrywise
        Whether each entry is an equation of its own, which may fail alone.
    """

    name: str
    run: Callable[[Keywords], Found]
    is_near: Function
    is_entrywise: bool = False


def held(residual: Function, x: Value, is_held: np.ndarray, place: np.ndarray) -> Value:
    """The residuals at `x`, where the entries that are held have the equation x = `place` instead."""
    return x - place if is_held.all() else np.where(is_held, x - place, residual(x))


@dataclass
class Search(Method):
    """The settings are the values that were lifted from the `given` arguments, and the state is the start.

    The results are the point, which entries have no derivative, the place of the outcome among `outcomes`, and the
    arrays that it names. Only a root that is `differentiated` is polished and judged. The search notes whether the
    function `wrote` to any object, and by what share of itself polishing has `moved` a root.
    """

    finder: Finder
    given: Lifted
    differentiated: bool
    outcomes: list[Outcome] = field(default_factory=list)
    wrote: bool = False
    moved: float = 0.0

    def solve(self, problem: Problem, args: Values, batched: Flags) -> Values:
        given = self.given.with_values(args[: problem.settings])
        try:
            found = self.finder.run(given)
        except Exception as error:
            raise StoppedError(error) from None
        self.wrote |= self.given.wrote()

        x, fields = double(np.asarray(found.x)), dict(found.fields)
        troubles = np.where(np.broadcast_to(found.converged, x.shape), Trouble.NONE, Trouble.FAILED)
        if self.differentiated:
            x0 = np.resize(args[problem.settings], x.shape).astype(x.dtype)

            def residual(x: Value) -> Value:
                return problem.origin(None, x, *problem.parameters(args))[0]

            with np.errstate(all="ignore"):
                self._require_square(fields, x)
                x, troubles = self._polish(residual, given, x, x0, troubles == Trouble.NONE)
                if not troubles.any():
                    fields |= {key: residual(x).reshape(np.shape(fields[key])) for key in RESIDUALS if key in fields}
        return [x, troubles != Trouble.NONE, *self._note(Trouble(troubles.max(initial=0)), fields)]

    def _require_square(self, fields: Keywords, x: np.ndarray) -> None:
        if np.size(fields.get("fun", x)) != x.size:
            raise unsupported(self.finder.name, "more equations than unknowns", "Use scipy.optimize.least_squares.")

    def _polish(
        self, residual: Function, given: Keywords, x: np.ndarray, x0: np.ndarray, converged: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The polished point, and each entry's trouble. A solver may also give up at what is a root to rounding."""

        def by_entry(flags: np.ndarray) -> Value:
            each = flags.reshape(*x.shape, -1).all(axis=-1)
            return each if self.finder.is_entrywise else np.full(x.shape, each.all())

        name, start, first = self.finder.name, join([np.nan_to_num(x0)]), join([x])
        equations = Equations(name, residual, x)
        equations.trial(start)  # The function's first value is the one that later calls are checked against.
        is_usable = converged & by_entry(np.isfinite(first) & np.isfinite(equations.trial(first)))
        if not converged.all():
            is_usable |= by_entry(solved(equations, first, start))
        if not is_usable.all():
            place = np.nan_to_num(x0)
            equations = Equations(name, lambda x: held(residual, x, ~is_usable, place), x)
            first = join([np.where(is_usable, x, place)])
        last = newton(equations, first, start, _POLISHING_STEPS)
        is_near = self.finder.is_near(given, last, first, start)
        is_root = is_usable & by_entry(is_near & solved(equations, last, start))
        if is_root.any():
            self.moved = np.fmax.reduce(np.abs(last - first) / np.abs(first), initial=self.moved)
        troubles = np.where(is_root, Trouble.NONE, np.where(converged, Trouble.NO_ROOT, Trouble.FAILED))
        return np.where(is_root, split(last, [x])[0], x), troubles

    def _note(self, trouble: Trouble, fields: Keywords) -> list[Value]:
        """Keep the outcome. Gives its place, and its arrays: the counts, the flags and the residuals."""
        arrays = {key: np.asarray(x) for key, x in fields.items() if _is_whole(x) or key in RESIDUALS}
        same = [(key, x) for key, x in fields.items() if _is_status(key, x)]
        outcome = Outcome(trouble, tuple(same), tuple(fields), tuple(arrays))
        if outcome not in self.outcomes:
            self.outcomes.append(outcome)
        return [np.int64(self.outcomes.index(outcome)), *arrays.values()]


def _is_whole(x: Any) -> bool:
    return np.asarray(x).dtype.kind in "biu"


def _is_status(key: str, x: Any) -> bool:
    return isinstance(x, str | bool | np.bool_ | None) or key == "status" or (np.ndim(x) == 0 and x != x)
