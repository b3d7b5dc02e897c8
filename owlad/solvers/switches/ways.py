"""The two ways to follow a user's function: with its time, and without.

The time is followed if the function takes a traced one, once `traceable` has rewritten it. If not, the state and the
parameters still show every switch that moves, and only those at fixed times go unseen.
"""

from collections.abc import Callable, Collection, Iterator
from contextvars import Context

import numpy as np

from owlad.core.effects import EFFECTS_BARRED
from owlad.core.spec import Function, Values
from owlad.solvers.switches.piecewise import Piecewise
from owlad.solvers.user_function import UserFunction
from owlad.transforms.extra_runs import items_of


class Ways:
    """The ways to follow ``f(t, *states, *parameters) -> list``, where `f` is ``wrap(user)``."""

    def __init__(self, user: UserFunction, wrap: Callable[[UserFunction], Function], states: int) -> None:
        self.f, self._states = wrap(user), range(1, 1 + states)
        self._with_time = Piecewise(wrap(user.rewritten()), range(1 + states))

    def is_smooth(self, examples: Values) -> bool:
        """Whether `f` shows no switch at any operands of these types. The examples may be traced in any way."""
        return Context().run(self._is_smooth, [x[()] for x in items_of(examples, 0)])

    def _is_smooth(self, operands: Values) -> bool:
        EFFECTS_BARRED.set(True)
        try:
            return self._with_time.is_smooth(operands)
        except Exception:  # If the fault is the function's own, the solver will meet it.
            return False

    def each(self, operands: Values, differentiated: Collection[int]) -> Iterator[Piecewise]:
        """The ways that work at these plain operands. Either may yet fail elsewhere."""
        ways = [self._with_time, Piecewise(self.f, {*self._states, *differentiated})]
        return (way for way in ways if self._is_faithful(way, operands))

    def _is_faithful(self, way: Piecewise, operands: Values) -> bool:
        """Whether the function gives on followed values what it gives on plain ones."""
        try:
            piece = way.at(operands)
            pairs = zip(piece.path.strictly(*operands, *piece.outcomes), self.f(*operands), strict=True)
        except Exception:
            return False
        return all(np.allclose(x, y, 1e-9, 1e-12 * np.abs(y).max(initial=0), equal_nan=True) for x, y in pairs)
