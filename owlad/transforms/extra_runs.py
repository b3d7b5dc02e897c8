"""Run the user's function again, to check a run that gave cause for doubt.

The extra runs must not show. So the random numbers that they draw, and their writes to the user's objects, are undone.
"""

from contextvars import copy_context
from typing import Any

import numpy as np

from owlad.arrays.conversion import holds_traced, value_of
from owlad.core.level import OPEN_LEVELS, Level, open_levels, peek
from owlad.core.spec import Function, Value, Values
from owlad.errors import TracingError
from owlad.modes.forward import push_forward
from owlad.modes.reverse import Pullback, Tape
from owlad.tracing.doubts import Doubts
from owlad.tracing.ties import REHEARSING
from owlad.tracing.traced import Traced
from owlad.transforms.capture.saved_state import SavedState
from owlad.transforms.trees import flatten


class ExtraRuns:
    """Runs of `f` with only the levels outside `level` open. What each changes in Python's objects is undone."""

    def __init__(self, f: Function, level: Level) -> None:
        self.f, self.level, self.state = f, level, SavedState(f)

    def plain(self, xs: Values) -> list[np.ndarray] | None:
        """The numbers that `f` gives on plain values; None if it fails."""
        return self.attempt(lambda: numbers_in(self.f(xs, plain=True)))

    def traced(self, xs: Values, only_like_first: bool = False) -> list[np.ndarray] | None:
        """The numbers that `f` gives on traced values; None if it fails.

        With `only_like_first`, a run also fails if it catches a refusal, or misses the first run's blind spot.
        """

        def numbers(*inputs: Value) -> list[Value]:
            ys, level = numbers_in(self.f(inputs)), top_level(inputs)
            if only_like_first and not (level and _are_alike(level.doubts, self.level.doubts)):
                raise TracingError("This run took another path than the first.")
            return ys

        if type(self.level) is Tape and all(x.dtype.kind in "fc" for x in xs):  # A tape is quicker than dual numbers.
            return self.attempt(lambda: Pullback(numbers, xs).ys)
        tangents = [np.zeros_like(x)[()] if x.dtype.kind in "fc" else None for x in xs]
        return self.attempt(lambda: push_forward(numbers, xs, tangents)[0])

    def attempt(self, compute: Function) -> list[np.ndarray] | None:
        """The plain numbers that `compute` gives, by running `f`; None if it fails."""

        def run() -> list[Value]:
            OPEN_LEVELS.set(tuple(level for level in open_levels() if level.tag < self.level.tag))
            REHEARSING.set(self.level)
            np.seterr(all="ignore")
            return compute()

        try:
            return items_of(copy_context().run(run), 0)
        except Exception:
            return None
        finally:
            self.state.restore()


def _are_alike(doubts: Doubts | None, first: Doubts) -> bool:
    return doubts is not None and doubts.refusal is None and doubts.blind_spot == first.blind_spot


def top_level(values: Values) -> Level | None:
    """The innermost level that traces any of `values`."""
    return max((x.level for x in values if isinstance(x, Traced)), key=lambda level: level.tag, default=None)


def numbers_in(result: Any) -> list[Value]:
    """The arrays and numbers in a result, as immutable values."""
    leaves = [x for x in flatten(result)[0] if holds_traced(x) or hasattr(type(x), "__array__") or np.isscalar(x)]
    values = [value_of(np.asarray(x) if not isinstance(x, Traced) else x) for x in leaves]
    return [x for x in values if x.dtype.kind in "biufc"]


def items_of(values: Values, i: int) -> list[Value]:
    """Plain copies of `values`. Of a batch, they are item `i`."""
    plain = [np.asarray(peek(x)) for x in values]
    batches = [p.shape[: p.ndim - np.ndim(x)] for p, x in zip(plain, values, strict=True)]
    return [p[tuple(min(i, n - 1) for n in sizes)].copy() for p, sizes in zip(plain, batches, strict=True)]
