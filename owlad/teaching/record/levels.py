"""The engine's own forward and reverse levels, made to write each op in a journal as it runs."""

from collections.abc import Sequence
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from owlad.arrays.handles import Array
from owlad.compiler.graph.blocks import Loop
from owlad.core.broadcasting import shape_of
from owlad.core.hooks import Source
from owlad.core.level import Layer, Level, live, peek
from owlad.core.spec import Keywords, Spec, Value
from owlad.linalg.repeated_values import Vectors
from owlad.modes.forward import Forward
from owlad.modes.reverse import Tape
from owlad.modes.snapshots import Snapshots
from owlad.teaching.notation import Expression, Name, is_hint, only_warns
from owlad.teaching.record.calls import LibraryCall, describe
from owlad.teaching.record.origins import Origin, loop, origin_of
from owlad.tracing.callers import activations_inside
from owlad.tracing.traced import Traced


class Entry(NamedTuple):
    """One value that the level saw. `args` and `out` are those of its op, as the level had them.

    `calls` are the loops around the op, outermost first, and then the library call that it is a part of.
    The fields from `source` on are those of its `Origin`.
    """

    kind: Any
    value: Value
    op: Expression | None = None
    args: Sequence[Value] = ()
    out: Value = None
    calls: Sequence[LibraryCall] = ()
    source: Source | None = None
    level: int = 1
    rule: str = ""
    is_read: bool = False


def plain(x: Value) -> Value:
    """A copy of the numbers under `x`, for display."""
    x = peek(x)
    return x.copy() if isinstance(x, np.ndarray) else x


def _unwatched(x: Any) -> Any:
    """`x`; or, if it holds eigenvectors that are still unused, their value. Reading them would count as a use."""
    return x._pending[0] if type(x) is Vectors and x._pending else x


class Journal(Level):
    """A level that numbers its values, and notes how each was made. `root` is the frame that calls the function."""

    keeps_sources = True

    def __init__(self, input_names: Sequence[str]) -> None:
        super().__init__()
        self.entries: list[Entry] = []
        self.input_names = input_names
        self.root: FrameType | None = None
        self._copies = Snapshots(limit=np.inf)
        self._numbers: dict[int, tuple[int, Value]] = {}
        self._running: dict[FrameType, tuple[LibraryCall, int]] = {}  # Each with the number of its first value.

    def add(self, entry: Entry) -> int:
        """Give a value the next number."""
        number, x = len(self.entries), entry.value
        # np.True_ and np.False_ are shared objects, so their ids do not say which comparison made them.
        if type(x) is not np.bool_:
            self._numbers[id(x)] = number, x
        self.entries.append(entry._replace(value=self._copies.keep(x, "explain")) if type(x) is np.ndarray else entry)
        return number

    def operand(self, x: Value) -> Any:
        """The Name of `x`, or `x` itself if it is a constant number."""
        if id(x) in self._numbers:
            number, _ = self._numbers[id(x)]
            if type(x) is not np.ndarray or x.tobytes() == self.entries[number].value.tobytes():
                return Name(number)
        return Name(self.add(Entry("constant", x))) if shape_of(x) or self.owns(x) else plain(x)

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        if type(kw.get("form")) is Loop:
            return loop(*args, **kw)
        origin = origin_of(activations_inside(self.root), self)
        calls = self._calls(origin)
        out = super().apply(spec, args, kw)
        operands = list(map(self.operand, args))
        if only_warns(spec, kw, args, out) and type(operands[0]) is Name:
            self._numbers[id(out)] = operands[0].step, out
            return out
        kept = [self.entries[name.step].value if type(name) is Name else name for name in operands]
        for position, x in enumerate(out) if isinstance(out, tuple) else [(None, out)]:
            op = Expression(spec, operands, kw, position)
            self.add(Entry("op", x, op, kept, out, calls, origin.source, origin.level, origin.rule, origin.is_read))
        return out

    def _calls(self, origin: Origin) -> list[LibraryCall]:
        """The calls that an op is a part of. A call begins once its arguments have been read."""
        begun = [x for x in origin.calls if x.is_loop or not origin.is_read or x.stack[0].frame in self._running]
        frames = [running.stack[0].frame for running in begun]
        self.end_calls(frames)
        for running, frame in zip(begun, frames, strict=True):
            if frame not in self._running:
                self._running[frame] = describe(running, self._argument), len(self.entries)
        return [self._running[frame][0] for frame in frames]

    def end_calls(self, others: Sequence[FrameType] = ()) -> None:
        """Note the variables in which callers have put the results of their calls, except for the `others`."""
        for frame in [frame for frame in self._running if frame not in others]:
            call, first = self._running.pop(frame)
            if call.caller and len(self.entries) > first + 1:
                for name, x in list(call.caller.variables.items()):
                    x = _unwatched(x)
                    held = self._peeled(x._value if issubclass(type(x), Array) else x)
                    if id(held) in self._numbers and (number := self._numbers[id(held)][0]) >= first:
                        call.variables.setdefault(number, name)
            call.caller = None

    def _peeled(self, x: Any) -> Any:
        while issubclass(type(x), Layer) and x.level.tag > self.tag:
            x = x.primal
        return x

    def _argument(self, x: Value) -> Any:
        return self.operand(self._peeled(live(_unwatched(x))))

    def rule_arguments(self, number: int) -> tuple[Any, ...]:
        """What the functions of `formulas` need to know about the op that made a value."""
        _, _, op, args, out, *_ = self.entries[number]
        assert op is not None
        idxs = [i for i, x in enumerate(args) if isinstance(x, Traced) and x.level is self]
        out = tuple(map(peek, out)) if isinstance(out, tuple) else peek(out)
        return op, list(map(peek, args)), idxs, out, self.outputs(number).start

    def outputs(self, number: int) -> range:
        """The numbers of all the outputs of the op that made a value."""
        _, _, op, _, out, *_ = self.entries[number]
        if op is None or op.output is None:
            return range(number, number + 1)
        return range(number - op.output, number - op.output + len(out))

    def is_hint(self, x: Any) -> bool:
        """Whether `x` names a part of a factorisation, which an op takes only to save work."""
        op = self.entries[x.step].op if type(x) is Name and not x.derivative else None
        return op is not None and is_hint(op)

    def without_hints(self, op: Expression) -> Expression:
        """`op` as it is shown."""
        inputs = len(op.operands[: op.spec.first_extra])
        return op._replace(operands=[x for i, x in enumerate(op.operands) if i < inputs or not self.is_hint(x)])

    def clear(self) -> None:
        """Forget the values. Each refers to this level, so they would otherwise wait for the garbage collector."""
        self.entries.clear()
        self._numbers.clear()


class JournalledForward(Journal, Forward):
    """Dual numbers, with a journal."""


class JournalledTape(Journal, Tape):
    """A tape, with a journal. Since it keeps sources, no op takes the fast path, which would bypass the journal."""

    def clear(self) -> None:
        super().clear()
        self.steps.rules.clear()  # The rules that note adjoints refer back to this tape.
        self.steps.keywords.clear()
