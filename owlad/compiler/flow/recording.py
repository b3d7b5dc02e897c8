"""Record a loop or a branch from its Python, and apply the op. Each raises `Unrecordable` if it must run as Python."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Protocol

import numpy as np

from owlad.arrays.handles import Array
from owlad.arrays.write_log import WRITING
from owlad.compiler.flow.attempts import Attempt, Kind, as_kind, kind_of, outline
from owlad.compiler.flow.bodies import Unrecordable, example_of, identity
from owlad.compiler.flow.kinks import NONE_MET, check_switches
from owlad.compiler.flow.ops import apply, zeros_like
from owlad.compiler.flow.pruning import narrowed, without_guard
from owlad.compiler.graph.blocks import Branch, Form, Loop
from owlad.compiler.graph.dependence import as_set, members, sources, union
from owlad.compiler.graph.editing import new_inputs, rewritten, type_of
from owlad.compiler.graph.nodes import GuardError, Listing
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

Slots = Sequence[tuple[Value, Value, Value]]
"""Parts of a carry, each as its first value, its input and its output."""

Join = Callable[[list[Kind], list[Kind]], list[Kind]]
"""Gives the kinds that serve for two lists of values, or raises an error that says where they differ."""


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
            form, operands, places, _ = self._loop(
                count, tested, [(np.int64(0), steps, body.within(lambda: steps + 1))]
            )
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
        attempt, body = self.attempt, self.attempt.body
        empty = [zeros_like(kind_of(y), count) for y in self.extras] if self.extras and count else []
        stacks, index = list(map(body.input, empty)), (attempt.inputs[0] if place is None else place,)
        filled = body.within(lambda: [put(a, [(index, y)]) for a, y in zip(stacks, self.extras, strict=False)])
        more = list(zip(empty, stacks, filled, strict=True))
        if attempt.switches.found:
            kinks = list(map(body.input, NONE_MET))
            more += zip(NONE_MET, kinks, body.within(attempt.switches.added_to, *kinks), strict=True)
        form, operands, places, lasts = self._loop(count, tested, more)
        results = dict(enumerate(apply_recorded(form, operands)))
        if constants is not None:
            wanted = {*constants, *range(len(lasts) - len(self.arrays), len(lasts))}
            results |= _constants(form, operands, [j for j, k in enumerate(places) if k in wanted])
        for j, k in enumerate(places):
            lasts[k] = results[j]
        lasts = finish(lasts, len(self.init) + len(stacks), self.arrays)
        return lasts if stacks else [*lasts, *[np.zeros((0, *np.shape(y)), kind_of(y).dtype) for y in self.extras]]

    def _loop(self, count: Value, tested: bool, more: Slots) -> tuple[Loop, list[Value], list[int], list[Value]]:
        """The form and its operands; the slot of each of its results; and the first value of every slot.

        The slots are the carry, then `more`, and then the captured arrays.
        """
        attempt, body = self.attempt, self.attempt.body
        own = zip(map(as_kind, self.init, self.kinds), attempt.inputs[1:], attempt.results, strict=False)
        arrays = [(live(a), attempt.array_inputs[id(a)], attempt.written[id(a)][1]) for a in self.arrays]
        slots = [*own, *more, *arrays]
        firsts, inputs = [slot[0] for slot in slots], [slot[1].node for slot in slots]
        outputs = attempt.nodes([slot[2] for slot in slots], [Kind(*type_of(x)) for x in inputs])

        # What the body passes on unchanged is no part of the carry.
        moving = [k for k, (x, y) in enumerate(zip(inputs, outputs, strict=True)) if x is not y or (tested and not k)]
        order = [*moving, *[k for k in range(len(slots)) if k not in moving]]
        most = None if isinstance(count, Layer) or count == ENDLESS else max(int(count), 0)
        is_sure_to_run = bool(most) and not (tested and (isinstance(firsts[0], Layer) or not firsts[0]))
        graph, captured = body.closed(
            [outputs[k] for k in moving], [body.inputs[0], *[inputs[k] for k in order]], is_sure_to_run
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


class Arm:
    """One arm of a branch: ``f()`` gives its results. `arrays` has, by id, the captured arrays that it writes to.

    It runs again if that is needed to tell what it has captured, or if ``is_sure()`` says so.
    """

    def __init__(self, f: Function, is_sure: Callable[[], bool] = lambda: True) -> None:
        self.attempt = first = Attempt(f, [])
        if len(first.captured()) < len(first.written) or not is_sure():
            self.attempt = Attempt(f, [])
        self.arrays = {id(a): a for a in self.attempt.captured()}
        for attempt in (first, self.attempt):
            attempt.release(list(self.arrays.values()))


def choose(predicate: Value, arms: Sequence[Arm], join: Join) -> list[Value]:
    """Apply the branch whose arm for False is the first. Gives its results."""
    kinds = join(*[list(map(kind_of, arm.attempt.results)) for arm in arms])
    arrays = list((arms[0].arrays | arms[1].arrays).values())
    graphs, has_kinks = [], any(arm.attempt.switches.found for arm in arms)
    for arm in arms:
        attempt = arm.attempt
        others = attempt.body.within(attempt.switches.added_to, *NONE_MET) if has_kinks else []
        others += [attempt.written[id(a)][1] if id(a) in arm.arrays else live(a) for a in arrays]
        outputs = attempt.nodes([*attempt.results, *others], [*kinds, *map(kind_of, others)])
        graphs.append(attempt.body.closed(outputs, []))

    operands = {identity(x): x for _, captured in graphs for x in captured}

    def widened(graph: Listing, captured: Values) -> Listing:
        own = dict(zip(map(identity, captured), graph.inputs, strict=True))
        inputs = [own.get(k) or new_inputs([(x.shape, x.dtype)])[0] for k, x in operands.items()]
        return graph._replace(inputs=[*new_inputs([((), np.dtype(bool))]), *inputs])

    results = apply_recorded(Branch(tuple(widened(*pair) for pair in graphs)), [predicate, *operands.values()])
    return finish(results, len(kinds), arrays)
