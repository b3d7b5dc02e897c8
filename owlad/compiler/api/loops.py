"""`scan`, `fori_loop` and `while_loop`.

Each is a plain Python loop, unless a graph is being recorded or the items of a batch may stop at different steps.
Then its body is recorded, and the loop is one op.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.compiler.api.body_state import BodyState
from owlad.compiler.api.carries import Checks, finished
from owlad.compiler.flow.attempts import Kind, as_kind, kind_of
from owlad.compiler.flow.bodies import Unrecordable
from owlad.compiler.flow.recording import ENDLESS, Step
from owlad.compiler.flow.stand_ins import counter, own_copy
from owlad.compiler.flow.unrolling import any_batched, blame_outer_body, note_unrolled
from owlad.compiler.graph.postponed import harmless
from owlad.compiler.plain.calls import resolve
from owlad.core.level import recording
from owlad.core.spec import Function, Value, Values
from owlad.errors import BranchError, ShapeError
from owlad.maths.ops.indexing import getitem
from owlad.tracing.callers import warn
from owlad.tracing.doubts import refused
from owlad.transforms.arguments import check_callable
from owlad.transforms.trees import Structure

_CHANGES = "is {} before a step, and {} after it. Give `init` the shape and the dtype that the body gives."
_LONG = 1000  # The number of steps from which unrolling is worth a warning.
_KEEP = "The body must return a carry like `init`."


class _Carry:
    """The carry of one loop: its `structure`, and the `leaves` that it has now."""

    def __init__(self, name: str, init: Any) -> None:
        self.checks = Checks(name)
        leaves, self.structure = self.checks.leaves("the carry", init)
        self.leaves, self.kinds = list(map(own_copy, leaves)), list(map(kind_of, leaves))

    def tree(self) -> Any:
        return self.structure.build(self.leaves)

    def values(self) -> list[Value]:
        return list(map(value_of, self.leaves))

    def join(self, before: list[Kind], after: list[Kind]) -> list[Kind]:
        return self.checks.joined("the carry", self.structure, before, after, _CHANGES)

    def leaves_of(self, tree: Any) -> list[Value]:
        return self.checks.like("the carry", tree, self.structure, _KEEP)

    def advance(self, tree: Any) -> None:
        """Take the carry that a step in Python gave. An array that it updated in place needs no copy."""
        leaves = self.leaves_of(tree)
        kinds = list(map(kind_of, leaves))
        if kinds != self.kinds:
            self.kinds = self.join(self.kinds, kinds)
            pairs = zip(leaves, kinds, self.kinds, strict=True)
            leaves = [x if had == kind or kind.weak else finished(as_kind(value_of(x), kind)) for x, had, kind in pairs]
        self.leaves = [x if x is old else own_copy(x) for x, old in zip(leaves, self.leaves, strict=True)]

    def result(self, leaves: Values) -> Any:
        return self.structure.build(map(finished, leaves))

    def given(self, values: Values) -> Any:
        """The carry for a body that is being recorded."""
        return self.structure.build(map(own_copy, values))

    def gives_up(self, cause: Unrecordable, steps: Value = 0, controls: Values = ()) -> None:
        """Prepare to run the loop as Python, which cannot follow `controls` that are batched."""
        blame_outer_body(cause)
        note_unrolled(self.checks.source, cause.reason)
        if isinstance(cause.error, ShapeError) and str(cause.error).startswith(self.checks.place):
            raise cause.error
        if any_batched(controls):
            message = f"{self.checks.name}: the items of a batch may stop at different steps, so the body must be "
            raise refused(BranchError(f"{message}recorded once, but {cause.reason}.")) from cause.error
        if type(steps) is int and steps >= _LONG and cause.error is None:
            message = f"this {self.checks.name} of {steps:,} steps is unrolled, which is slow, because {cause.reason}"
            warn(f"jit: {message}.", RuntimeWarning)


def fori_loop(lower: Any, upper: Any, body: Function, init: Any) -> Any:
    """The carry after ``carry = body(i, carry)`` for each i in ``range(lower, upper)``, starting from `init`.

    Under `jit` it is compiled as a loop, whatever its length, and the bounds may be traced. The carry is a number or
    an array, or a container of them, and keeps its shapes and dtypes. The body may write into it.

    Examples
    --------
    >>> import owlad
    >>> print(owlad.grad(lambda r: fori_loop(0, 3, lambda i, x: r * x, 1.0))(2.0))
    12.0
    """
    check_callable("fori_loop", body)
    carry, body = _Carry("fori_loop", init), resolve(body)
    lower, upper = carry.checks.integer("lower", lower), carry.checks.integer("upper", upper)
    if recording() or any_batched([lower, upper]):
        count = _as_count(upper) - _as_count(lower)

        def step(number: Value, *values: Value) -> list[Value]:
            i = counter(number, lower, 1, upper)
            return list(map(value_of, carry.leaves_of(body(i, carry.given(values)))))

        try:
            recorded = Step(step, carry.values(), carry.join, BodyState(body))
            return carry.result(recorded.repeat(count))
        except Unrecordable as cause:
            carry.gives_up(cause, count, [count])
    for i in range(lower, upper):
        carry.advance(body(i, carry.tree()))
    return carry.result(carry.leaves)


def _as_count(x: Value) -> Value:
    return x if type(x) is int else value_of(x).astype(np.int64)


def while_loop(cond: Function, body: Function, init: Any) -> Any:
    """The carry after ``carry = body(carry)`` for as long as ``cond(carry)`` holds, starting from `init`.

    Under `jit` it is compiled once for any number of steps, and under `vmap` each item stops in its own time. It has
    reverse mode too. The derivative is that of the steps that ran: the point at which they stop has none.

    Examples
    --------
    >>> import owlad
    >>> def root(a):
    ...     return while_loop(lambda x: abs(x * x - a) > 1e-12, lambda x: (x + a / x) / 2, a)
    >>> print(owlad.jit(owlad.grad(root))(4.0).round(9))
    0.25
    """
    check_callable("while_loop", cond)
    check_callable("while_loop", body)
    carry, may_record, cond, body = _Carry("while_loop", init), recording(), resolve(cond), resolve(body)

    def test(tree: Any) -> Value:
        return carry.checks.predicate("what `cond` returns", cond(tree))

    def step(number: Value, goes_on: Value, *values: Value) -> list[Value]:
        leaves = list(map(value_of, carry.leaves_of(body(carry.given(values)))))
        return [value_of(test(carry.given(leaves))), *leaves]

    def join(before: list[Kind], after: list[Kind]) -> list[Kind]:
        return [before[0], *carry.join(before[1:], after[1:])]

    while True:
        goes_on = test(carry.tree())
        if may_record or any_batched([goes_on]):
            first = [as_kind(value_of(goes_on), Kind((), np.dtype(bool))), *carry.values()]
            try:
                recorded = Step(step, first, join, BodyState((cond, body)))
                return carry.result(recorded.repeat(ENDLESS, tested=True)[1:])
            except Unrecordable as cause:
                carry.gives_up(cause, controls=[goes_on])
                may_record = False
        if not goes_on:
            return carry.result(carry.leaves)
        carry.advance(body(carry.tree()))


def scan(f: Function, init: Any, xs: Any = None, length: int | None = None, reverse: bool = False) -> tuple[Any, Any]:
    """Run ``carry, y = f(carry, x)`` for each row x of `xs`, and give the last carry and the stacked ys.

    Under `jit` it is compiled as a loop, whatever its length.

    Parameters
    ----------
    f
        It may capture traced values, and may write into its carry and into arrays that it makes.
    init
        The first carry: a number or an array, or a container of them. The carry keeps its shapes and dtypes, except
        that a Python scalar takes the dtype that `f` gives it.
    xs
        An array, or a container of arrays of one length, or None.
    length
        The number of steps, if there are no `xs`.
    reverse
        Go from the last row to the first. Each y still stands in the row of its x.

    Examples
    --------
    >>> total, before = scan(lambda total, x: (total + x, total), 0.0, np.array([1.0, 2.0, 3.0]))
    >>> print(total, before)
    6.0 [0. 1. 3.]
    """
    check_callable("scan", f)
    carry = _Carry("scan", init)
    rows = _Rows(carry, resolve(f), xs)
    steps = rows.count(length)
    if recording() or not steps:
        try:
            return _recorded_scan(carry, rows, steps, reverse)
        except Unrecordable as cause:
            carry.gives_up(cause, steps)
            if not steps:
                raise carry.checks.error(f"with no step to run, y has no shape, since {cause.reason}.") from cause.error
    columns: list[list[Value]] = []
    for i in reversed(range(steps)) if reverse else range(steps):
        tree, ys = rows.step(carry.tree(), [x[i] for x in rows.xs])
        columns.append([y.copy() if type(y) is np.ndarray else y for y in map(value_of, ys)])
        carry.advance(tree)
    return carry.result(carry.leaves), rows.stacked(columns[::-1] if reverse else columns)


class _Rows:
    """The sequences that `scan` reads, and those that it writes."""

    def __init__(self, carry: _Carry, f: Function, xs: Any) -> None:
        self.checks, self.f = carry.checks, f
        leaves, self.structure = self.checks.leaves("xs", xs)
        self.xs = list(map(value_of, leaves))
        self.outputs: Structure | None = None

    def count(self, length: Any) -> int:
        """The number of steps."""
        lengths = {} if length is None else {"length": int(self.checks.integer("length", length))}
        for path, x in zip(self.structure.paths(), self.xs, strict=True):
            if not np.ndim(x):
                raise self.checks.error(f"xs{path} is a scalar, which has no rows. Pass an array, or capture it.")
            lengths[f"xs{path}"] = len(x)
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{name} has {n}" for name, n in lengths.items()).replace("length has", "length is")
            raise self.checks.error(f"the sequences must have one length, but {listed}. Cut them to the same length.")
        if not lengths or min(lengths.values()) < 0:
            raise self.checks.error("the number of steps is unknown. Give `xs`, or a `length` that is not negative.")
        return min(lengths.values())

    def step(self, carry: Any, row: Values) -> tuple[Any, list[Value]]:
        """The next carry, and the leaves of y."""
        result = self.f(carry, self.structure.build(map(own_copy, row)))
        if type(result) not in (tuple, list) or len(result) != 2:
            raise self.checks.error("the body must return a pair (carry, y). Return (carry, None) if there is no y.")
        if self.outputs is None:
            ys, self.outputs = self.checks.leaves("y", result[1])
            return result[0], ys
        return result[0], self.checks.like("y", result[1], self.outputs, "Every step must give a y like the first.")

    def stacked(self, steps: Sequence[Values]) -> Any:
        """The ys of a loop in Python, as one array for each leaf."""
        assert self.outputs is not None
        wording = "is {} at one step, and {} at another. Every step must give the same shape and dtype."
        kinds = list(map(kind_of, steps[0]))
        for other in {tuple(map(kind_of, ys)) for ys in steps}:
            kinds = self.checks.joined("y", self.outputs, kinds, list(other), wording)
        columns = zip(zip(*steps, strict=True), kinds, strict=True)
        return self.outputs.build(finished(np.stack([as_kind(y, kind) for y in ys])) for ys, kind in columns)


def _recorded_scan(carry: _Carry, rows: _Rows, steps: int, reverse: bool) -> tuple[Any, Any]:
    """A scan as a loop that reads a row of each x, and whose carry has an array for each y."""
    places: list[Value] = []

    def step(number: Value, *values: Value) -> list[Value]:
        places.append(steps - 1 - number if reverse else number)
        row = [getitem(x, places[-1]) if steps else harmless(x.shape[1:], x.dtype) for x in rows.xs]
        tree, ys = rows.step(carry.given(values), row)
        return list(map(value_of, [*carry.leaves_of(tree), *ys]))

    recorded, count = Step(step, carry.values(), carry.join, BodyState(rows.f)), len(carry.leaves)
    lasts = recorded.repeat(steps, place=places[-1])
    assert rows.outputs is not None
    return carry.result(lasts[:count]), rows.outputs.build(map(finished, lasts[count:]))
