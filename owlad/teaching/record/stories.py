"""Make the stories of a run: one for the function, and one for the inside of each loop that can be opened."""

import itertools
import linecache
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from owlad.compiler.emit.escaping import one_line
from owlad.core.broadcasting import is_complex
from owlad.teaching.notation import Expression, Invocation, counted, is_transpose, spell
from owlad.teaching.record.folding import Row, fold
from owlad.teaching.record.levels import Journal, plain
from owlad.teaching.steps import CUT, Step, Story

MOST_LOOPS = 20
"""The most loops that can be opened. Loops inside loops could otherwise make a page of thousands of stories."""


class Part(NamedTuple):
    """A step that is shown, with its row and its story. Its derivatives are still to be filled in."""

    step: Step
    row: Row
    story: Story


def _only_arranges(op: Expression) -> bool:
    return op.spec.moves and not is_transpose(op)


class StoryWriter:
    """Chooses the steps to show, and names them. `parts` has those of every story that it has written."""

    def __init__(self, journal: Journal, mode: str, columns: list[str], most: int | None, digits: int) -> None:
        self.journal, self.mode, self.columns, self.most, self.digits = journal, mode, columns, most, digits
        self.parts: list[Part] = []
        self._constants = self._fresh_names("c")
        self._names = dict(enumerate(journal.input_names))
        self._loops: deque[tuple[Part, int]] = deque()

    def write(self, title: str, results: list[int]) -> Story:
        """The story of the whole function. The outermost loops are the first to get stories of their own."""
        inputs = range(len(self.journal.input_names))
        rows = fold(self.journal, range(len(self.journal.entries)), [*inputs, *results], 0)
        story = self._story(title, rows, results, "v", 0)
        opened: dict[object, Story] = {}
        while self._loops:
            (step, row, _), depth = self._loops.popleft()
            if row.call not in opened and len(opened) < MOST_LOOPS:
                assert row.call is not None
                rows = fold(self.journal, row.members, row.outputs, depth)
                title = f"Inside {spell(row.call.invocation, lambda name: self._names[name.step], self.digits)}"
                opened[row.call] = self._story(title, rows, list(row.outputs), f"{step.name}_", depth)
            step.opened = opened.get(row.call)
            step.inner = step.opened.shown() if step.opened else []
        return story

    def _fresh_names(self, prefix: str) -> Iterator[str]:
        names = (f"{prefix}{count}" for count in itertools.count(1))
        return (name for name in names if name not in self.journal.input_names)

    def _story(self, title: str, rows: Sequence[Row], results: list[int], prefix: str, depth: int) -> Story:
        """The first and the last rows as steps, with one step for those that are cut between them."""
        fresh = self._fresh_names(prefix)
        for row in rows:
            if row.number not in self._names:
                is_constant = self.journal.entries[row.number].kind == "constant"
                self._names[row.number] = next(self._constants if is_constant else fresh)
        names = {row.number: self._names[row.number] for row in rows}
        story = Story(title, self.mode, {}, names, self.columns, results, [], self.digits, is_loop=depth > 0)
        cut = set()
        if self.most is not None and len(rows) > self.most:
            cut = {row.number for row in rows[self.most - self.most // 2 : len(rows) - self.most // 2]}
            story.notes.append(f"Of {counted(len(rows), 'step')}, {self.most} are shown. Pass max_steps for more.")
        for row in rows:
            if row.number not in cut:
                step = story.steps[row.number] = self._step(row, story)
                self.parts.append(Part(step, row, story))
                if step.is_loop:
                    self._loops.append((self.parts[-1], depth + 1))
            elif CUT not in story.steps:
                story.steps[CUT] = Step("...", f"{counted(len(cut), 'step')} not shown")
            step = story.steps[CUT if row.number in cut else row.number]
            operands = [CUT if operand in cut else operand for operand in row.operands]
            step.operands = [each for each in dict.fromkeys([*step.operands, *operands]) if each != step.number]
        return story

    def _step(self, row: Row, story: Story) -> Step:
        entry = self.journal.entries[row.number]
        kind: Any = (
            "input" if entry.kind == "op" and row.formula is None else entry.kind
        )  # It comes from outside a loop.
        step = Step(story.names[row.number], kind, plain(entry.value), number=row.number, kind=kind)
        if row.formula is None:
            return step
        step.formula = row.formula
        if not (row.call and row.call.is_loop):
            step.level, step.rule = entry.level, one_line(entry.rule)
        step.label = one_line(row.formula.function if type(row.formula) is Invocation else row.formula.spec.label)
        step.expression = spell(row.formula, lambda name: story.names[name.step], self.digits)
        if source := row.call.source if row.call else entry.source:
            step.file, step.line = source
            step.code = one_line(linecache.getline(*source).strip().expandtabs())
        step.waits = row.number != self._first_varying(row) if row.call else not row.ops
        if row.call:
            step.ops = len({self.journal.outputs(number).start for number in row.members})
            step.is_loop = row.call.is_loop
        step.lesson = self._lesson(row)
        return step

    def _first_varying(self, row: Row) -> int | None:
        return next((number for number in row.outputs if self.journal.owns(self.journal.entries[number].value)), None)

    def _lesson(self, row: Row) -> str:
        """The words for the rule of a row's one real op, where any others only arrange its operands."""
        ops = [op for first in row.ops if (op := self.journal.entries[first].op) and not _only_arranges(op)]
        if len(ops) != 1 or not ops[0].spec.lesson or is_complex(self.journal.entries[row.number].value):
            return ""
        return one_line(ops[0].spec.lesson(self.mode, **ops[0].kw))
