"""Record a loop or a branch from its Python, and apply the op. Each raises `Unrecordable` if it must run as Python."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from owlad.arrays.handles import Array
from owlad.arrays.write_log import WRITING
from owlad.compiler.flow.attempts import Attempt, Kind, as_kind, kind_of, outline
from owlad.compiler.flow.bodies import Unrecordable, example_of, identity
from owlad.compiler.flow.kinks import NONE_MET, check_switches
from owlad.compiler.flow.ops import apply
from owlad.compiler.graph.blocks import Branch, Form, Loop
from owlad.compiler.graph.editing import new_inputs, type_of
from owlad.compiler.graph.nodes import GuardError, Listing
from owlad.core.level import Layer, live, open_levels
from owlad.core.spec import Function, Value, Values
from owlad.errors import TracingError
from owlad.transforms.capture.saved_state import SavedState

ENDLESS = np.int64(2**63 - 1)
"""The count of a loop that only its test can end."""

_MOST_ATTEMPTS = 8

Join = Callable[[list[Kind], list[Kind]], list[Kind]]
"""Gives the kinds that serve for two lists of values, or raises an error that says where they differ."""


class Step:
    """The body of a loop: ``f(step, *carry)`` gives the next carry, and then any `extras`.

    It is recorded until the kinds of the carry, and the captured arrays that it writes to, have settled. Unless the
    code is known to be pure, `owner` is the user's function, and two recordings in a row must also agree.
    """

    def __init__(self, f: Function, init: Values, join: Join, owner: Any = None) -> None:
        self.init, self.kinds = list(init), list(map(kind_of, init))
        self.arrays: list[Array] = []
        self._f, self._join = f, join
        state = None if owner is None else SavedState(owner)
        attempts: list[Attempt] = []
        outlines: list[Hashable] = []
        try:
            for _ in range(_MOST_ATTEMPTS):
                is_settled = self._record(attempts)
                if state is not None:
                    outlines.append(self._outline())
                    if state.has_new_numbers():
                        raise Unrecordable("it draws random numbers, or changes numbers that it does not carry")
                if is_settled and (state is None or (len(outlines) > 1 and outlines[-1] == outlines[-2])):
                    break
            else:
                raise self._unsettled(state, outlines)
        except Unrecordable:
            if state is not None:
                state.restore()
            raise
        for attempt in attempts:
            attempt.release(self.arrays)

    def _record(self, attempts: list[Attempt]) -> bool:
        """Make one more attempt, and say whether it found nothing new."""
        examples = [(example_of(as_kind(example_of(x), k)), k.weak) for x, k in zip(self.init, self.kinds, strict=True)]
        attempt = self.attempt = Attempt(self._f, [(np.int64(0), True), *examples], self.arrays)
        written, given = attempt.written, {id(a) for a in self.arrays}
        if attempts:  # An array that no earlier attempt wrote to is the body's own.
            written = {key: pair for key, pair in written.items() if any(key in other.written for other in attempts)}
        attempts.append(attempt)
        self.arrays = [a for a, _ in written.values()]
        kinds, self.kinds = self.kinds, self._join(self.kinds, list(map(kind_of, attempt.results[: len(self.init)])))
        return kinds == self.kinds and given >= written.keys()

    def _unsettled(self, state: SavedState | None, outlines: list[Hashable]) -> BaseException:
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

    def repeat(
        self, count: Value, tested: bool = False, more: Sequence[tuple[Value, Value, Value]] = ()
    ) -> list[Value]:
        """Apply the loop, and give its last carry. `more` of a carry is given as first values, inputs and outputs."""
        attempt, body = self.attempt, self.attempt.body
        own = zip(map(as_kind, self.init, self.kinds), body.inputs[1:], attempt.results, strict=False)
        arrays = [(live(a), attempt.array_inputs[id(a)].node, attempt.written[id(a)][1]) for a in self.arrays]
        count_of_results = len(self.init) + len(more)
        if attempt.switches.found:
            kinks = list(map(body.input, NONE_MET))
            more = [*more, *zip(NONE_MET, kinks, body.within(attempt.switches.added_to, *kinks), strict=True)]
        slots = [*own, *[(first, x.node, y) for first, x, y in more], *arrays]
        firsts, inputs, ys = ([slot[i] for slot in slots] for i in range(3))
        outputs = attempt.nodes(ys, [Kind(*type_of(x)) for x in inputs])

        # What the body passes on unchanged is no part of the carry.
        moving = [k for k, (x, y) in enumerate(zip(inputs, outputs, strict=True)) if x is not y or (tested and not k)]
        order = [*moving, *[k for k in range(len(slots)) if k not in moving]]
        most = None if isinstance(count, Layer) or count == ENDLESS else max(int(count), 0)
        is_sure_to_run = bool(most) and not (tested and (isinstance(firsts[0], Layer) or not firsts[0]))
        graph, captured = body.closed(
            [outputs[k] for k in moving], [body.inputs[0], *[inputs[k] for k in order]], is_sure_to_run
        )
        operands = [as_kind(count, Kind((), np.dtype(np.int64))), *[firsts[k] for k in order], *captured]
        results = dict(zip(moving, _apply(Loop(graph, tested, most), operands), strict=True))
        lasts = [results.get(k, first) for k, first in enumerate(firsts)]
        return _finish(lasts, count_of_results, self.arrays)


def _apply(form: Form, operands: Values) -> list[Value]:
    """Apply a form. If it runs at once and one of its guards fails, the caller is to run the Python instead."""
    faithful = [(level, level.faithful) for level in open_levels()]
    try:
        return apply(form, operands)
    except GuardError as error:
        for level, flag in faithful:
            level.faithful = flag
        raise Unrecordable("a step raises an error, or needs Python's own arithmetic") from error


def _finish(results: list[Value], count: int, arrays: Sequence[Array]) -> list[Value]:
    """The first `count` results. The last ones are stored in the `arrays`, and any between tell of kinks."""
    with WRITING:
        for a, value in zip(reversed(arrays), reversed(results), strict=False):
            a.write((...,), value)
    if kinks := results[count : len(results) - len(arrays)]:
        check_switches(*kinks)
    return results[:count]


class Arm:
    """One arm of a branch: ``f()`` gives its results. `arrays` has, by id, the captured arrays that it writes to."""

    def __init__(self, f: Function) -> None:
        self.attempt = first = Attempt(f, [])
        if first.written:
            self.attempt = Attempt(f, [])
        self.arrays = {key: a for key, (a, _) in self.attempt.written.items() if key in first.written}
        for attempt in (first, self.attempt):
            attempt.release(list(self.arrays.values()))


def choose(predicate: Value, arms: Sequence[Arm], join: Join) -> tuple[list[Value], list[Kind]]:
    """Apply the branch whose arm for False is the first. Gives its results, and their kinds."""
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

    results = _apply(Branch(tuple(widened(*pair) for pair in graphs)), [predicate, *operands.values()])
    return _finish(results, len(kinds), arrays), kinds
