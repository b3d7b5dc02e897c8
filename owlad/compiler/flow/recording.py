"""Record a loop from its Python, and apply the op. That raises `Unrecordable` if it must run as Python."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from owlad.arrays.handles import Array
from owlad.arrays.write_log import WRITING
from owlad.compiler.flow.attempts import Attempt, Kind, as_kind, kind_of, outline
from owlad.compiler.flow.bodies import Unrecordable, example_of
from owlad.compiler.flow.kinks import NONE_MET, check_switches
from owlad.compiler.flow.ops import apply, zeros_like
from owlad.compiler.flow.pruning import narrowed, without_guard
from owlad.compiler.graph.blocks import Form, Loop
from owlad.compiler.graph.dependence import as_set, members, sources, union
from owlad.compiler.graph.editing import rewritten, type_of
from owlad.compiler.graph.nodes import GuardError
from owlad.compiler.graph.record import Recorder
from owlad.core.level import Layer, live, open_levels
from owlad.core.spec import Function, Value, Values
from owlad.errors import TracingError
from owlad.maths.ops.indexing import put
from owlad.modes.reverse import DR
from owlad.tracing.callers import user_source
from owlad.tracing.layers import levels_of

ENDLESS = np.int64(2**63 - 1)
"""The count of a loop that only its test can end."""

_MOST_ATTEMPTS = 8
_MOST_COUNTED = np.int64(10**7)  # A loop that only an error ends must not be counted for ever.

Join = Callable[[list[Kind], list[Kind]], list[Kind]]
"""Gives the kinds that serve for two lists of values, or raises an error that says where they differ."""


class Slot(NamedTuple):
    """A part of a loop's carry: its value before the loop, and the input and the output that a step has for it."""

    first: Value
    input: Value
    output: Value


class State(Protocol):
    """What the Python of a loop's body can change, besides its carry."""

    def check(self) -> None:
        """Raise `Unrecordable` if a run has changed what the next one would compute."""

    def restore(self) -> None:
        """Undo the changes of all the runs."""


class Step:
    """The body of a loop: ``f(step, *carry)`` gives the next carry, and then any `extras`.

    It is recorded until the kinds of the carry, and the captured arrays that it writes to, have settled. That takes
    two recordings at least. Unless the code is known to be pure, there is a `state` for what it can change, and the
    last two must agree.
    """

    def __init__(self, f: Function, init: Values, join: Join, state: State | None = None) -> None:
        self.init, self.kinds = list(init), list(map(kind_of, init))
        self.arrays: list[Array] = []
        self._f, self._join = f, join
        try:
            attempts = self._record_until_settled(state)
        except Unrecordable:
            if state is not None:
                state.restore()
            raise
        for attempt in attempts:
            attempt.release(self.arrays)

    def _record_until_settled(self, state: State | None) -> list[Attempt]:
        attempts: list[Attempt] = []
        outlines: list[Hashable] = []
        for _ in range(_MOST_ATTEMPTS):
            is_settled = self._record(attempts)
            if state is not None:
                outlines.append(self._outline())
                state.check()
            if is_settled and len(attempts) > 1 and (state is None or outlines[-1] == outlines[-2]):
                return attempts
        raise self._unsettled(state, outlines)

    def _record(self, attempts: list[Attempt]) -> bool:
        """Make one more attempt, and say whether it found nothing new."""
        examples = [(example_of(as_kind(example_of(x), k)), k.weak) for x, k in zip(self.init, self.kinds, strict=True)]
        attempt = self.attempt = Attempt(self._f, [(np.int64(0), True), *examples], self.arrays)
        given = set(map(id, self.arrays))
        self.arrays = attempt.captured() if attempts else [a for a, _ in attempt.written.values()]
        attempts.append(attempt)
        kinds, self.kinds = self.kinds, self._join(self.kinds, list(map(kind_of, attempt.results[: len(self.init)])))
        return kinds == self.kinds and given.issuperset(map(id, self.arrays))

    def _unsettled(self, state: State | None, outlines: list[Hashable]) -> BaseException:
        if state is not None:  # Running it as Python is right only if the attempts can be undone.
            state.restore()
            self.kinds, self.arrays = list(map(kind_of, self.init)), []
            self._record([])
            if self._outline() != outlines[0]:
                return TracingError(
                    "A loop's body computes something else each time that it runs, as it would if it read from an "
                    "iterator, so it cannot be compiled. Pass what changes in the carry, or as `xs` of owlad.scan."
                )
        return Unrecordable("its body computes something else each time that it runs")

    @property
    def extras(self) -> list[Value]:
        """What the body gives after its carry."""
        return self.attempt.results[len(self.init) :]

    def _outline(self) -> Hashable:
        attempt, body = self.attempt, self.attempt.body
        arrays = [key for key in attempt.array_inputs if key in attempt.written]
        values = [*attempt.results, *[attempt.written[key][1] for key in arrays]]
        inputs = [*body.inputs[: 1 + len(self.init)], *[attempt.array_inputs[key].node for key in arrays]]
        return outline(*body.closed(attempt.nodes(values, list(map(kind_of, values))), inputs))

    def reads_traced(self, count: Value) -> bool:
        """Whether anything that the loop reads is traced."""
        values = [count, *self.init, *map(live, self.arrays)]
        return self.attempt.body.has_captured or any(isinstance(x, Layer) for x in values)

    def count_steps(self, count: Value, tested: bool, may_guard: bool) -> int | None:
        """The number of steps that the loop takes. If that is no constant it needs a guard, or else is None."""
        if tested:
            body = self.attempt.body
            steps = body.input(np.int64(0))
            tally = Slot(np.int64(0), steps, body.within(lambda: steps + 1))
            form, operands, places, _ = self._loop(count, tested, [tally])
            place = places.index(len(self.init))
            limit = operands[0] if isinstance(count, Layer) else min(operands[0], _MOST_COUNTED)
            found = _constants(form, [limit, *operands[1:]], [place]).get(place, _MOST_COUNTED)
            if found < _MOST_COUNTED:
                return int(found)
            count = apply_recorded(form, operands)[place] if may_guard else None
        return max(int(count), 0) if may_guard else None

    def last_count(self, count: Value, tested: bool, slot: int) -> int:
        """The last value of an integer in the carry. If that is no constant, it needs a guard."""
        form, operands, places, _ = self._loop(count, tested, [])
        place = places.index(slot)
        is_bounded = not tested or (not isinstance(count, Layer) and count <= _MOST_COUNTED)
        found = _constants(form, operands, [place]) if is_bounded else {}
        return int(found[place] if found else apply_recorded(form, operands)[place])

    def repeat(
        self, count: Value, tested: bool = False, place: Value = None, constants: Collection[int] | None = None
    ) -> list[Value]:
        """Apply the loop. Gives its last carry, and the stack of each extra, whose row is the step or `place`.

        Those results at the positions `constants` that depend on nothing traced are computed now, and are plain.
        """
        stacks = self._stack_slots(count, place) if self.extras and count else []
        form, operands, places, lasts = self._loop(count, tested, [*stacks, *self._kink_slots()])
        results = dict(enumerate(apply_recorded(form, operands)))
        if constants is not None:
            wanted = {*constants, *range(len(lasts) - len(self.arrays), len(lasts))}
            results |= _constants(form, operands, [j for j, k in enumerate(places) if k in wanted])
        for j, k in enumerate(places):
            lasts[k] = results[j]
        lasts = finish(lasts, len(self.init) + len(stacks), self.arrays)
        return lasts if stacks else [*lasts, *[np.zeros((0, *np.shape(y)), kind_of(y).dtype) for y in self.extras]]

    def _stack_slots(self, count: int, place: Value) -> list[Slot]:
        """For each extra, an array in which every step fills one row."""
        body, row = self.attempt.body, self.attempt.inputs[0] if place is None else place
        slots = []
        for y in self.extras:
            empty = zeros_like(kind_of(y), count)
            stack = body.input(empty)
            slots.append(Slot(empty, stack, body.within(put, stack, [((row,), y)])))
        return slots

    def _kink_slots(self) -> list[Slot]:
        """The two values that tell of the kinks that the steps have met, if the body has any."""
        body, switches = self.attempt.body, self.attempt.switches
        if not switches.found:
            return []
        before = list(map(body.input, NONE_MET))
        return list(map(Slot, NONE_MET, before, body.within(switches.added_to, *before)))

    def _loop(self, count: Value, tested: bool, more: list[Slot]) -> tuple[Loop, list[Value], list[int], list[Value]]:
        """The form and its operands; the slot of each of its results; and the first value of every slot.

        The slots are the carry, then `more`, and then the captured arrays.
        """
        attempt, body = self.attempt, self.attempt.body
        carry = map(Slot, map(as_kind, self.init, self.kinds), attempt.inputs[1:], attempt.results)
        arrays = [Slot(live(a), attempt.array_inputs[id(a)], attempt.written[id(a)][1]) for a in self.arrays]
        slots = [*carry, *more, *arrays]
        firsts, inputs = [slot.first for slot in slots], [slot.input.node for slot in slots]
        outputs = attempt.nodes([slot.output for slot in slots], [Kind(*type_of(x)) for x in inputs])

        # What the body passes on unchanged is no part of the carry, unless it is the loop's test.
        moving = [k for k in range(len(slots)) if inputs[k] is not outputs[k] or (tested and k == 0)]
        order = [*moving, *[k for k in range(len(slots)) if k not in moving]]
        most = None if isinstance(count, Layer) or count == ENDLESS else max(int(count), 0)
        may_fail_test = tested and (isinstance(firsts[0], Layer) or not firsts[0])
        graph, captured = body.closed(
            [outputs[k] for k in moving],
            [body.inputs[0], *[inputs[k] for k in order]],
            hoist=bool(most) and not may_fail_test,
        )
        operands = [as_kind(count, Kind((), np.dtype(np.int64))), *[firsts[k] for k in order], *captured]
        return Loop(graph, tested, most), operands, moving, firsts


def _constants(loop: Loop, operands: Values, places: Sequence[int]) -> dict[int, Value]:
    """By position, those of a loop's results at `places` that depend on no traced operand."""
    traced, results = as_set(i for i, x in enumerate(operands) if isinstance(x, Layer)), sources(loop).results
    kept = list(members(union(results[j] for j in places if not results[j] & traced)))
    if not kept:
        return {}
    carry = [i - 1 for i in kept if 0 < i <= loop.carries]
    part = narrowed(loop.map(lambda body: rewritten(body, without_guard)), tuple(kept), tuple(carry))
    return dict(zip(carry, apply(part, [operands[i] for i in kept]), strict=True))


def apply_recorded(form: Form, operands: Values) -> list[Value]:
    """Apply a form that has just been recorded. If it runs at once and a guard fails, the Python must run instead."""
    levels = open_levels()
    if recorder := next((level for level in levels if isinstance(level, Recorder)), None):
        form = recorder.shared.setdefault((form, user_source()), form)  # Equal forms share their derivatives.
    faithful = [level.faithful for level in levels]
    try:
        results = apply(form, operands)
    except GuardError as error:
        for level, flag in zip(levels, faithful, strict=True):
            level.faithful = flag
        raise Unrecordable("a step raises an error, or needs Python's own arithmetic") from error
    inputs = [[operands[i] for i in members(bits)] for bits in sources(form, smoothly=True).results]
    return list(map(_without_idle_levels, results, inputs))


def _without_idle_levels(y: Value, inputs: Values) -> Value:
    """A result without the tapes that trace none of the operands behind it. So a clock stays a plain number."""
    while type(y) is DR and not any(y.level in levels_of(x) for x in inputs):
        y = y.primal
    return y


def finish(results: list[Value], count: int, arrays: Sequence[Array]) -> list[Value]:
    """The first `count` results. The last ones are stored in the `arrays`, and any between tell of kinks."""
    with WRITING:
        for a, value in zip(reversed(arrays), reversed(results), strict=False):
            a.write((...,), value)
    if kinks := results[count : len(results) - len(arrays)]:
        check_switches(*kinks)
    return results[:count]
