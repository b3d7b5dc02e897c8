"""Lift the traced values that a function captures into operands.

An op that takes a function calls it again later, at other levels. A traced value hidden in its
closure would by then be a constant, and its derivative lost. So the function is taken apart like
a container, and put together again around whatever values the op was given. Only the parts that
differ from the user's objects as they now stand are copied.
"""

import functools
import operator
import random
import types
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import SCALARS, holds_traced, value_of
from owlad.arrays.handles import Array, Handle, Scalar
from owlad.core.level import OPEN_LEVELS, live, running
from owlad.core.spec import Function, Value
from owlad.errors import TracingError
from owlad.modes.reverse import Tape
from owlad.modes.snapshots import COPY_LIMIT, Snapshots
from owlad.tracing.traced import Traced
from owlad.transforms.capture.reflection import Attributes, Cell, Holder, Items, Listed, Variables, is_opaque

Rebuild = Callable[[Sequence[Value], dict[int, Any]], Any]
"""Makes an object again from the lifted values, given the objects that are already made."""

_MAX_DEPTH = 60


class Lifted:
    """An object, usually a function, with the traced values inside it pulled out as `values`.

    Closures, defaults, globals, bound methods, partials, containers and attributes are searched.
    The function's variables and arrays are also frozen, so that a loop that rebinds or refills them
    cannot change what a later call computes. So are containers and attributes, after `settle`.

    Attributes
    ----------
    dtypes
        Those of the NumPy values that were met, traced or not.
    generators
        The random number generators that were met.
    """

    def __init__(self, name: str, target: Any) -> None:
        self.name = name
        self.values: list[Value] = []
        self.dtypes: set[np.dtype] = set()
        self.generators: list[Any] = []
        self._target = target
        self._snapshots = Snapshots()
        self._holders: list[Holder] = []
        self._arrays: list[tuple[np.ndarray, np.ndarray]] = []
        self._copies: list[Holder | Array] | None = []
        self._seen: dict[int, tuple[Any, Rebuild | None]] = {}
        self._rebuild = self._visit(target, 0)
        self._seen.clear()

    def with_values(self, values: Sequence[Value]) -> Any:
        """The object, holding `values` in place of those that were lifted."""
        self._snapshots.verify()
        if self._copies:
            self._copies.clear()
        return self._target if self._rebuild is None else self._rebuild(values, {})

    def wrote_to_copy(self) -> bool:
        """Whether the last object made has been changed in a way that the user's own will not show."""
        return any(x.version if isinstance(x, Array) else x.changes() for x in self._copies or ())

    def undo(self) -> None:
        """Take back what a trial run wrote to the user's objects."""
        for holder in self._holders:
            holder.restore()
        for x, kept in self._arrays:
            if not _equal(x, kept):
                x[...] = kept

    def settle(self) -> None:
        """Call after the first run. What that changed, such as a count of calls, stays shared; the rest is frozen."""
        self._copies = None
        for holder in self._holders:
            holder.settle()

    def missed(self) -> TracingError:
        """The error for a result that depends on a traced value which the search did not find."""
        return TracingError(
            f"{self.name}: the function uses a traced value that is out of owlad's reach, and whose "
            "derivative would be lost. Pass that value as an argument."
        )

    def _visit(self, x: Any, depth: int) -> Rebuild | None:
        """How to make `x` again; None if it can always be shared as it is."""
        if isinstance(x, (np.ndarray, np.generic, Traced)):
            self.dtypes.add(x.dtype)
        if type(x) in SCALARS or x is None or depth > _MAX_DEPTH:
            return None
        if id(x) in self._seen:
            return self._seen[id(x)][1]
        # Inside its own search, a recursive function stands for the copy that is being made.
        self._seen[id(x)] = x, (lambda values, made: made.get(id(x), x)) if type(x) is types.FunctionType else None
        make = self._plan(x, depth + 1)

        def rebuild(values: Sequence[Value], made: dict[int, Any]) -> Any:
            assert make is not None
            if id(x) not in made:
                made[id(x)] = make(values, made)
            return made[id(x)]

        self._seen[id(x)] = x, make and rebuild
        return make and rebuild

    def _plan(self, x: Any, depth: int) -> Rebuild | None:
        if isinstance(x, Traced) or (type(x) is np.ndarray and holds_traced(x)):
            return self._lift(x)
        if type(x) is np.ndarray:
            return self._plan_array(x)
        if type(x) is types.FunctionType:
            return self._plan_function(x, depth)
        if type(x) is types.MethodType:
            return self._plan_parts(x, (x.__func__, x.__self__), depth, lambda parts: types.MethodType(*parts))
        if type(x) is functools.partial:
            parts = (x.func, x.args, x.keywords)
            return self._plan_parts(x, parts, depth, lambda p: functools.partial(p[0], *p[1], **p[2]))
        if isinstance(x, tuple):
            return self._plan_parts(x, x, depth, getattr(x, "_make", tuple))
        if isinstance(x, (list, deque)):
            return self._plan_holder(Listed(x), depth)
        if isinstance(x, dict):
            return self._plan_holder(Items(x), depth)
        if isinstance(x, (np.random.Generator, np.random.RandomState, random.Random)):
            self.generators.append(x)
            return None
        return None if is_opaque(x) else self._plan_holder(Attributes(x), depth)

    def _lift(self, x: Any) -> Rebuild | None:
        try:
            value, as_array, place = value_of(x), isinstance(x, np.ndarray), len(self.values)
        except TracingError:  # It has outlived its level, which is an error only if it is used.
            return None
        if traced := isinstance(value, Traced):
            self.values.append(value)

        def make(values: Sequence[Value], made: dict[int, Any]) -> Any:
            if traced:
                held = as_user_value(values[place], as_array)
            else:
                held = Array(value) if isinstance(x, Array) and running() else as_user_value(value, as_array)
            if self._copies is not None and isinstance(held, Array):
                self._copies.append(held)
            return held

        return make

    def _plan_array(self, x: np.ndarray) -> Rebuild | None:
        if x.dtype.kind not in "biufc":
            return None
        # A loop that captures one matrix at every step should share the tape's one copy of it.
        tapes = [level.snapshots for level in OPEN_LEVELS.get() if isinstance(level, Tape) and x.nbytes <= COPY_LIMIT]
        if (kept := (tapes or [self._snapshots])[-1].keep(x, self.name)) is x:
            return None
        self._arrays.append((x, kept))
        return lambda values, made: x if _equal(x, kept) else kept.copy("K")

    def _plan_parts(self, x: Any, parts: Any, depth: int, join: Function) -> Rebuild | None:
        plans = [(part, self._visit(part, depth)) for part in parts]
        if not any(plan for _, plan in plans):
            return None

        def make(values: Sequence[Value], made: dict[int, Any]) -> Any:
            rebuilt = [plan(values, made) if plan else part for part, plan in plans]
            return x if all(map(operator.is_, rebuilt, parts)) else join(rebuilt)

        return make

    def _plans(self, holder: Holder, depth: int) -> dict[Any, Rebuild]:
        return {key: plan for key, part in holder.parts() if (plan := self._visit(part, depth))}

    def _plan_holder(self, holder: Holder, depth: int) -> Rebuild:
        plans = self._plans(holder, depth)
        self._holders.append(holder)

        def make(values: Sequence[Value], made: dict[int, Any]) -> Any:
            twin = holder.holding({key: plan(values, made) for key, plan in plans.items()})
            if twin is not holder.owner and self._copies is not None:
                self._copies.append(type(holder)(twin))
            return twin

        return make

    def _plan_function(self, f: Any, depth: int) -> Rebuild | None:
        if is_opaque(f):
            return None
        if f.__globals__.get("__name__", "").startswith("owlad.compiler") and hasattr(f, "__wrapped__"):
            # Compiled code has frozen what its function captured, so a copy goes without it.
            return self._plan_parts(f, (f.__wrapped__,), depth, operator.itemgetter(0))
        variables = Variables(f)
        self._holders += map(Cell, variables.assigned)
        plans = self._plans(variables, depth)

        def make(values: Sequence[Value], made: dict[int, Any]) -> Any:
            twin = made[id(f)] = variables.shell()
            return variables.fill(twin, {name: plan(values, made) for name, plan in plans.items()})

        return make


def as_user_value(x: Value, as_array: bool = False) -> Value:
    """An operand as the user's function should see it: a handle if it is traced, or else a copy."""
    if isinstance(x, Handle):
        return x
    if isinstance(x := live(x), Traced):
        return Array(x) if as_array or x.shape else Scalar(x)
    return np.array(x) if as_array or np.ndim(x) else x


def restrict(f: Function, inputs: Sequence[Value], places: Sequence[int]) -> Function:
    """`f` as a function of its inputs at `places`, with the other `inputs` held fixed."""

    def restricted(*values: Value) -> Any:
        given = dict(zip(places, values, strict=True))
        return f(*[given.get(i, x) for i, x in enumerate(inputs)])

    return restricted


def agree(again: np.ndarray, first: np.ndarray) -> bool:
    """Whether a function that was run again gave its first result, but for rounding."""
    slack = np.sqrt(np.finfo(first.dtype).eps) if first.dtype.kind in "fc" else 0
    largest = np.max(np.abs(first), initial=0, where=np.isfinite(first))
    return again.shape == first.shape and np.allclose(again, first, rtol=0, atol=slack * largest, equal_nan=True)


def _equal(x: np.ndarray, kept: np.ndarray) -> bool:
    return x.shape == kept.shape and x.tobytes() == kept.tobytes()
