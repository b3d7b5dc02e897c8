"""The engine's own forward and reverse levels, made to write each op in a journal as it runs."""

import linecache
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from owlad.compiler.emit.escaping import one_line
from owlad.core.broadcasting import shape_of
from owlad.core.hooks import SWEEPING, Source
from owlad.core.level import Level, peek
from owlad.core.spec import Keywords, Spec, Value
from owlad.modes.forward import Forward
from owlad.modes.reverse import Tape
from owlad.modes.snapshots import Snapshots
from owlad.teaching.notation import Expression, Name, counted, spell
from owlad.teaching.steps import CUT, Step
from owlad.tracing.callers import user_source
from owlad.tracing.traced import Traced


class Entry(NamedTuple):
    """One value that the level saw. `args` and `out` are those of its op, as the level had them."""

    kind: Any
    value: Value
    op: Expression | None = None
    args: Sequence[Value] = ()
    out: Value = None
    source: Source | None = None
    in_rule: bool = False


def plain(x: Value) -> Value:
    """A copy of the numbers under `x`, for display."""
    x = peek(x)
    return x.copy() if isinstance(x, np.ndarray) else x


class Journal(Level):
    """A level that numbers its values, and notes how each was made."""

    keeps_sources = True

    def __init__(self, input_names: Sequence[str]) -> None:
        super().__init__()
        self.entries: list[Entry] = []
        self.names: list[str] = []
        self._taken = set(input_names)
        self._counts: Counter[str] = Counter()
        self._copies = Snapshots(limit=np.inf)
        self._numbers: dict[int, tuple[int, Value]] = {}

    def add(self, entry: Entry, name: str = "") -> int:
        """Give a value the next number, and a name that no input has."""
        prefix = "c" if entry.kind == "constant" else "v"
        while not name or (entry.kind != "input" and name in self._taken):
            self._counts[prefix] += 1
            name = f"{prefix}{self._counts[prefix]}"
        number, x = len(self.entries), entry.value
        # np.True_ and np.False_ are shared objects, so their ids do not say which comparison made them.
        if type(x) is not np.bool_:
            self._numbers[id(x)] = number, x
        self.entries.append(entry._replace(value=self._copies.keep(x, name)) if type(x) is np.ndarray else entry)
        self.names.append(name)
        return number

    def operand(self, x: Value) -> Any:
        """The Name of `x`, or `x` itself if it is a constant number."""
        if id(x) in self._numbers:
            number, _ = self._numbers[id(x)]
            if type(x) is not np.ndarray or x.tobytes() == self.entries[number].value.tobytes():
                return Name(number)
        return Name(self.add(Entry("constant", x))) if shape_of(x) or self.owns(x) else plain(x)

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        out = super().apply(spec, args, kw)
        operands = list(map(self.operand, args))
        kept = [self.entries[name.step].value if type(name) is Name else name for name in operands]
        source, in_rule = user_source(), SWEEPING.get() is not None
        for position, x in enumerate(out) if isinstance(out, tuple) else [(None, out)]:
            self.add(Entry("op", x, Expression(spec, operands, kw, position), kept, out, source, in_rule))
        return out

    def rule_arguments(self, number: int) -> tuple[Any, ...]:
        """What the functions of `formulas` need to know about the op that made a value."""
        _, _, op, args, out, *_ = self.entries[number]
        assert op is not None
        idxs = [i for i, x in enumerate(args) if isinstance(x, Traced) and x.level is self]
        out = tuple(map(peek, out)) if isinstance(out, tuple) else peek(out)
        return op, list(map(peek, args)), idxs, out, number - (op.output or 0)

    def rows(self, most: int | None, digits: int) -> dict[int, Step]:
        """The first and the last entries as steps, with one row for those that are cut between them."""
        count = len(self.entries)
        cut = range(0) if most is None or count <= most else range(most - most // 2, count - most // 2)
        steps: dict[int, Step] = {}
        for number, entry in enumerate(self.entries):
            if number not in cut:
                step = steps[number] = self._step(number, digits)
            elif number == cut.start:
                step = steps[CUT] = Step("...", f"{counted(len(cut), 'step')} not shown")
            for name in entry.op.operands if entry.op else ():
                if type(name) is Name:
                    operand = CUT if name.step in cut else name.step
                    if operand != step.number and operand not in step.operands:
                        step.operands.append(operand)
        return steps

    def clear(self) -> None:
        """Forget the values. Each refers to this level, so they would otherwise wait for the garbage collector."""
        self.entries.clear()
        self._numbers.clear()

    def _step(self, number: int, digits: int) -> Step:
        entry = self.entries[number]
        step = Step(self.names[number], entry.kind, plain(entry.value), number=number, kind=entry.kind)
        if entry.op is not None and entry.source is not None:
            step.formula, step.label = entry.op, one_line(entry.op.spec.label)
            step.expression = spell(entry.op, lambda name: self.names[name.step], digits)
            step.file, step.line = entry.source
            step.code = one_line(linecache.getline(*entry.source).strip().expandtabs())
            step.in_rule = entry.in_rule
        return step


class JournalledForward(Journal, Forward):
    """Dual numbers, with a journal."""


class JournalledTape(Journal, Tape):
    """A tape, with a journal. Since it keeps sources, no op takes the fast path, which would bypass the journal."""

    def clear(self) -> None:
        super().clear()
        self.steps.rules.clear()  # The rules that note adjoints refer back to this tape.
        self.steps.keywords.clear()
