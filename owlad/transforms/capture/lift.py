"""Closure conversion: turn the traced values that a function captures into operands.

An op that takes a function calls it again later, at other levels. By then a traced value in its
closure would be a constant, and its derivative would be lost. So the function is searched like a
container, and is rebuilt with the op's operands in place of those values. A part is copied only
if it must differ from the user's own object.
"""

import functools
import operator
import types
from collections import deque
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from owlad.arrays.conversion import SCALARS, holds_traced, value_of
from owlad.arrays.handles import Array, Handle, Scalar
from owlad.core.level import live, open_levels, running
from owlad.core.spec import Function, Value
from owlad.errors import TracingError
from owlad.modes.reverse import Tape
from owlad.tracing.constants.checksums import without_repeats
from owlad.tracing.constants.copies import COPY_LIMIT, is_immutable, same_bits, snapshot, sparse_parts, sparse_snapshot
from owlad.tracing.constants.loans import Loan
from owlad.tracing.foreign_operands import has_labels, has_traced_data
from owlad.tracing.registry import HOOKS, TracedSparse
from owlad.tracing.traced import Traced
from owlad.transforms.capture.reflection import (
    Attributes,
    Cell,
    Holder,
    Items,
    Listed,
    Partial,
    Variables,
    is_compiled,
    is_opaque,
)

_MAX_DEPTH = 60

LARGE = 64
"""The search cost above which a part is large. One unit is an object, 8 items, or `BYTES_PER_COST` of an array."""

BYTES_PER_COST = 8192


class _Build:
    """The state of one rebuild: the `values` to put in, the parts `made` so far, and the mutable `copies` in them."""

    def __init__(self, values: Sequence[Value], copies: list[Holder | Array] | None) -> None:
        self.values, self.copies = values, copies
        self.made: dict[int, Any] = {}


Plan = Callable[[_Build], Any]
"""Rebuilds one part. A part that never needs rebuilding has None for its plan."""


class LargePart(NamedTuple):
    """A container or an array that was costly to search, with the traced values and the copied arrays inside it."""

    owner: Any
    values: list[Value]
    arrays: list[tuple[np.ndarray, np.ndarray]]


class Lifted:
    """An object, usually a function, with the traced values inside it pulled out as `values`.

    Closures, defaults, globals, bound methods, partials, containers and attributes are searched.
    The function's variables and arrays are also frozen, so that a loop that rebinds or refills them
    cannot change what a later call computes. So are containers and attributes, after `settle`.
    An array that is too large to copy is borrowed, and a change to it after `settle` is an error.

    `checkpoint` passes `skip`, the ids of the objects to leave unsearched. It detects changes by its
    own means, so nothing is then borrowed.

    Attributes
    ----------
    dtypes
        The dtypes of the NumPy values that the search met, traced or not.
    cost, large, skipped
        What the search cost, its large parts, and whether it met anything in `skip`.
    """

    def __init__(self, name: str, target: Any, skip: Container[int] | None = None) -> None:
        self.name = name
        self.values: list[Value] = []
        self.dtypes: set[np.dtype] = set()
        self.large: list[LargePart] = []
        self.cost = self._cost_outside_large = 0.0
        self.skipped = False
        self._target, self._skip = target, skip
        self._uncopied: list[np.ndarray] = []
        self._loans: list[Loan] = []
        self._holders: list[Holder] = []
        self._arrays: list[tuple[np.ndarray, np.ndarray]] = []
        self._copies: list[Holder | Array] | None = []
        self._seen: dict[int, tuple[Any, Plan | None]] = {}
        self._plan = self._visit(target, 0)
        self._seen.clear()

    def with_values(self, values: Sequence[Value]) -> Any:
        """The object, holding `values` in place of those that were lifted."""
        for loan in self._loans:
            if loan.is_due:
                loan.check()
        if self._copies:
            self._copies.clear()
        return self._target if self._plan is None else self._plan(_Build(values, self._copies))

    def wrote_to_copy(self) -> bool:
        """Whether the function wrote to a copy made by the last `with_values`. The user would not see that write."""
        return any(x.version if isinstance(x, Array) else x.changes() for x in self._copies or ())

    def wrote(self) -> bool:
        """Whether the function has written to a copy, or to the user's own objects. Ask before `settle`."""
        return self.wrote_to_copy() or any(holder.changes() for holder in self._holders)

    def undo(self) -> bool:
        """Undo what a trial run wrote to the user's objects, and return whether it wrote anything."""
        holders = [holder for holder in self._holders if holder.changes()]
        arrays = [(x, kept) for x, kept in self._arrays if not same_bits(x, kept)]
        for holder in holders:
            holder.restore()
        for x, kept in arrays:
            if x.flags.writeable:  # Otherwise it was written to through another view.
                x[...] = kept
        return bool(holders or arrays)

    def settle(self) -> None:
        """Call after the first run. The parts that it changed, such as a counter, stay shared. The rest is frozen."""
        for holder in self._holders:
            holder.settle()
        if self._skip is None:
            for x in self._uncopied:
                self._borrow(x)
        self._copies, self._holders, self._arrays, self._uncopied, self.large = None, [], [], [], []

    def missed(self) -> TracingError:
        """The error for a result that depends on a traced value which the search did not find."""
        return TracingError(
            f"{self.name}: the function uses a traced value that is out of owlad's reach, and whose "
            "derivative would be lost. Pass that value as an argument."
        )

    # No plan refers to `self`, which holds the plans: that cycle would keep the user's arrays alive.

    def _visit(self, x: Any, depth: int) -> Plan | None:
        if isinstance(x, (np.ndarray, np.generic, Traced)):
            self.dtypes.add(x.dtype)
        if type(x) in SCALARS or type(x) is str or x is None or depth > _MAX_DEPTH:
            return None
        if id(x) in self._seen:
            return self._seen[id(x)][1]
        if self._skip and id(x) in self._skip:
            self.skipped = True
            return None
        # A recursive function meets itself during its search, and its copy must then call the copy.
        is_function = type(x) is types.FunctionType
        self._seen[id(x)] = x, (lambda build: build.made.get(id(x), x)) if is_function else None
        cost, values, arrays = self._cost_outside_large, len(self.values), len(self._arrays)
        self._charge(1)
        make = self._plan_any(x, depth + 1)
        if self._cost_outside_large > cost + LARGE and not is_function:
            self._cost_outside_large = cost + 1
            self.large.append(LargePart(x, self.values[values:], self._arrays[arrays:]))
        plan = make and functools.partial(_once, id(x), make)
        self._seen[id(x)] = x, plan
        return plan

    def _charge(self, cost: float) -> None:
        self.cost += cost
        self._cost_outside_large += cost

    def _plan_any(self, x: Any, depth: int) -> Plan | None:
        if isinstance(x, Traced) or (type(x) is np.ndarray and holds_traced(x)):
            return self._lift(x)
        if type(x) is np.ndarray:
            return self._plan_array(x)
        if is_compiled(x):  # Compiled code cannot take other captured values, so a copy is of the uncompiled function.
            return self._plan_parts(x, (x.__wrapped__,), depth, operator.itemgetter(0))
        if type(x) is types.FunctionType:
            return self._plan_function(x, depth)
        if type(x) is types.MethodType:
            return self._plan_parts(x, (x.__func__, x.__self__), depth, lambda parts: types.MethodType(*parts))
        if isinstance(x, functools.partial):
            return self._plan_holder(Partial(x), depth)
        if isinstance(x, tuple):
            return self._plan_parts(x, x, depth, getattr(x, "_make", tuple))
        if isinstance(x, TracedSparse) or has_traced_data(x):
            return self._plan_traced_sparse(x, depth)
        if isinstance(x, (list, deque)):
            return self._plan_holder(Listed(x), depth)
        if issparse(x):
            return self._plan_sparse(x)
        if isinstance(x, dict):
            return self._plan_holder(Items(x), depth)
        return None if is_opaque(x) else self._plan_holder(Attributes(x), depth)

    def _lift(self, x: Any) -> Plan | None:
        try:
            value, as_array, place = value_of(x), isinstance(x, np.ndarray), len(self.values)
        except TracingError:  # It has outlived its level, which is an error only if it is used.
            return None
        if traced := isinstance(value, Traced):
            self.values.append(value)

        def make(build: _Build) -> Any:
            if traced and hasattr(type(x), "with_value") and x.dtype.kind != "f":  # jit's stand-in for an int.
                held = x.with_value(live(build.values[place]))
                return as_user_value(held) if held is not x and isinstance(held, Traced) else held
            if traced:
                held = as_user_value(build.values[place], as_array)
            else:
                held = Array(value) if isinstance(x, Array) and running() else as_user_value(value, as_array)
            if build.copies is not None and isinstance(held, Array):
                build.copies.append(held)
            return labelled_like(x, held)

        return make

    def _plan_array(self, x: np.ndarray) -> Plan | None:
        if x.dtype.kind not in "biufc":
            return None
        if (size := without_repeats(x).nbytes) > COPY_LIMIT:
            self._uncopied.append(x)
            return None
        self._charge(size / BYTES_PER_COST)
        self._arrays.append((x, kept := snapshot(x)))
        return lambda build: x if same_bits(x, kept) else kept if 0 in kept.strides else kept.copy("K")

    def _plan_traced_sparse(self, x: Any, depth: int) -> Plan | None:
        try:
            data, layout = HOOKS.open_sparse(x)
        except TracingError:  # As in `_lift`.
            return None
        plan = self._visit(data, depth)
        return lambda build: layout(plan(build) if plan else data)

    def _plan_sparse(self, x: Any) -> Plan | None:
        if x.format not in ("csr", "csc"):
            return None
        if x.data.nbytes > COPY_LIMIT:
            self._uncopied += sparse_parts(x)
            return None
        self._charge(x.data.nbytes / BYTES_PER_COST)
        kept = sparse_snapshot(x, x.format)
        return lambda build: x if sparse_snapshot(x, x.format) is kept else kept.copy()

    def _borrow(self, x: np.ndarray) -> None:
        """Have a large array checked once in each sweep: by the open tapes, or else by `with_values`."""
        if is_immutable(x):
            return
        loan, tapes = Loan(x, self.name), [level for level in open_levels() if isinstance(level, Tape)]
        for tape in tapes:
            tape.snapshots.watch(loan)
        if not tapes:
            self._loans.append(loan)

    def _plan_parts(self, x: Any, parts: Any, depth: int, join: Function) -> Plan | None:
        self._charge(len(parts) / 8)
        plans = [self._visit(part, depth) for part in parts]
        if not any(plans):
            return None

        def make(build: _Build) -> Any:
            rebuilt = [plan(build) if plan else part for part, plan in zip(parts, plans, strict=True)]
            return x if all(map(operator.is_, rebuilt, parts)) else join(rebuilt)

        return make

    def _plans(self, holder: Holder, depth: int) -> dict[Any, Plan]:
        self._charge(len(holder.before) / 8)
        return {key: plan for key, part in holder.parts() if (plan := self._visit(part, depth))}

    def _plan_holder(self, holder: Holder, depth: int) -> Plan:
        self._holders.append(holder)
        return functools.partial(_make_holder, holder, self._plans(holder, depth))

    def _plan_function(self, f: Any, depth: int) -> Plan | None:
        if is_opaque(f):
            return None
        variables = Variables(f)
        self._holders += map(Cell, variables.assigned)
        return functools.partial(_make_function, variables, self._plans(variables, depth))


def _once(key: int, make: Plan, build: _Build) -> Any:
    """A part that is reached by two paths is made once."""
    if key not in build.made:
        build.made[key] = make(build)
    return build.made[key]


def _make_holder(holder: Holder, plans: dict[Any, Plan], build: _Build) -> Any:
    twin = holder.holding({key: plan(build) for key, plan in plans.items()})
    if twin is not holder.owner and build.copies is not None:
        build.copies.append(type(holder)(twin))
    return twin


def _make_function(variables: Variables, plans: dict[Any, Plan], build: _Build) -> Any:
    twin = build.made[id(variables.owner)] = variables.shell()
    return variables.fill(twin, {name: plan(build) for name, plan in plans.items()})


def as_user_value(x: Value, as_array: bool = False) -> Value:
    """An operand as the user's function should see it: a handle if it is traced, or else a copy."""
    if isinstance(x, Handle):
        return x
    if isinstance(x := live(x), Traced):
        return Array(x) if as_array or x.shape else Scalar(x)
    return np.array(x) if as_array or np.ndim(x) else x


def labelled_like(original: Any, x: Value) -> Value:
    """A handle or a plain array, with the pandas labels of `original` if that has any."""
    if not has_labels(original):
        return x
    if isinstance(x, Handle):
        return HOOKS.with_labels(lambda _: x, original)
    import pandas

    return (pandas.Series if x.ndim == 1 else pandas.DataFrame)(x, *original.axes)


def restrict(f: Function, inputs: Sequence[Value], places: Sequence[int]) -> Function:
    """`f` as a function of its inputs at `places`, with the other `inputs` held fixed."""

    def restricted(*values: Value) -> Any:
        given = dict(zip(places, values, strict=True))
        return f(*[given.get(i, x) for i, x in enumerate(inputs)])

    return restricted


def agree(again: np.ndarray, first: np.ndarray) -> bool:
    """Whether a function that was run again gave its first result, up to rounding."""
    if same_bits(again, first):
        return True
    slack = np.sqrt(np.finfo(first.dtype).eps) if first.dtype.kind in "fc" else 0
    largest = np.max(np.abs(first), initial=0, where=np.isfinite(first))
    return again.shape == first.shape and np.allclose(again, first, rtol=0, atol=slack * largest, equal_nan=True)
