"""The ways to follow a user's function, from the one that sees the most switches to the one that asks the least of it.

The time is followed if the function takes a traced one, as it is or as `traceable` rewrites it. If not, the state and
the parameters still show every switch that moves, and only those at fixed times go unseen.
"""

import contextlib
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
        self._with_time = [Piecewise(f, range(1 + states)) for f in (self.f, wrap(user.rewritten()))]

    def probe(self, operands: Values) -> tuple[bool, bool]:
        """Whether `f` shows no switch at any operands of these types, and whether it may have one that cannot be seen.

        The operands may be traced in any way. They are only examples.
        """
        return Context().run(self._probe, items_of(operands, 0))

    def _probe(self, operands: Values) -> tuple[bool, bool]:
        EFFECTS_BARRED.set(True)
        operands = [x[()] for x in operands]
        for way in self._with_time:
            with contextlib.suppress(Exception):  # If the fault is the function's own, the solver will meet it.
                is_smooth, opaque = way.is_smooth(operands)
                if self._is_faithful(way, operands):
                    self._with_time = self._with_time[self._with_time.index(way) :]
                    return is_smooth, opaque
        return False, True

    def each(self, operands: Values, differentiated: Collection[int]) -> Iterator[Piecewise]:
        """The ways that work at these plain operands. Any of them may yet fail elsewhere."""
        for way in [*self._with_time, Piecewise(self.f, {*self._states, *differentiated})]:
            try:
                is_faithful = self._is_faithful(way, operands)
            except Exception:
                continue
            if is_faithful:
                yield way

    def _is_faithful(self, way: Piecewise, operands: Values) -> bool:
        """Whether the function gives on followed values what it gives on plain ones."""
        piece = way.at(operands)
        with np.errstate(all="ignore"):
            pairs = zip(piece.path.strictly(*operands, *piece.outcomes), self.f(*operands), strict=True)
            return all(np.allclose(x, y, 1e-9, 1e-12 * np.abs(y).max(initial=0), equal_nan=True) for x, y in pairs)
