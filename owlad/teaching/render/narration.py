"""What the page says and changes at each press of Next."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from owlad.core.broadcasting import shape_of
from owlad.core.spec import Value
from owlad.teaching.notation import Invocation, Name, counted, names_in, spell, summary
from owlad.teaching.render.text import PAD, grid, width
from owlad.teaching.steps import CUT, Step, Story, Term

_MARKS = {"reverse": "\N{COMBINING MACRON}", "forward": "\N{COMBINING DOT ABOVE}"}
_BOX_LINES, _BOX_COLUMNS = 2, 24
_MATRIX_LINES, _COLUMNS = 8, 50
_LINES = 23
"""The lines of heading, prose and working that a projector has room for. A step that needs more gets more frames."""


class Write(NamedTuple):
    """A number that appears, in `column` 0 for a value: its text for the table, and that for the step's box."""

    step: int
    column: int
    text: str
    boxed: str


@dataclass
class Frame:
    """What one press of Next shows. `working` is a list of derivations, each a list of lines.

    `edges` are (operand, user), and `reads` are other steps that the working names.
    `level` says whose work the step is, in a nested derivative.
    """

    sweep: str
    column: int
    heading: str
    prose: str
    step: int | None = None
    working: list[list[str]] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    edges: list[tuple[int, int]] = field(default_factory=list)
    reads: list[int] = field(default_factory=list)
    backwards: bool = False
    level: str = ""

    def height(self) -> float:
        """About how many lines it takes."""
        texts = [self.heading, self.level, self.prose, *"\n".join(map("\n".join, self.working)).split("\n")]
        return sum(math.ceil(width(text) / _COLUMNS) for text in texts) + 0.75 * len(self.working)


def boxed(x: Value, digits: int) -> str:
    """What a box shows of `x`: all its numbers, or else its shape."""
    if not hasattr(x, "nnz") and not np.ndim(x):
        return summary(x, digits)
    lines = grid(x, digits, _BOX_LINES, _BOX_COLUMNS)
    return "\n".join(lines) if lines else f"shape {x.shape}"


class Narrator:
    """Turns a story into frames."""

    def __init__(self, story: Story) -> None:
        self.story = story

    def frames(self) -> list[Frame]:
        """A frame before anything has happened, then each sweep, then the outcome."""
        story = self.story
        start = Frame("Start", 1, story.title, "Each box is one step. Press Next, or →, to compute the first.")
        if story.is_nested:
            start.prose += (
                " The function takes a derivative itself. Level 1 marks its own steps, and a higher level those that"
                " the rules of an inner derivative run. The sweeps here differentiate all of them alike."
            )
        if story.mode == "forward":
            sweeps = [frame for k in range(len(story.columns)) for frame in self._tangent_sweep(k)]
        else:
            sweeps = [*(self._evaluate(step, "Forward sweep", 1) for step in story.steps.values()), *self._reverse()]
        return [part for frame in [start, *sweeps, self._outcome()] for part in _paged(frame)]

    def _show(self, x: Value) -> str:
        return summary(x, self.story.digits)

    def _write(self, number: int, column: int, x: Value) -> Write:
        return Write(number, column, self._show(x), boxed(x, self.story.digits))

    def _equation(self, left: str, x: Value) -> list[str]:
        """`left` and then `x`, with all its entries if there is room."""
        lines = grid(x, self.story.digits, _MATRIX_LINES, _COLUMNS) or [self._show(x)]
        if len(lines) > 1 and width(left) + 1 + max(map(len, lines)) > _COLUMNS:
            return [f"{left}\n" + "\n".join(lines)]
        return [f"{left} " + f"\n{PAD * (width(left) + 1)}".join(lines)]

    def _marked(self, number: int) -> str:
        """A step's name with the dot of a tangent, or the bar of an adjoint."""
        name = self.story.names[number]
        return name[0] + _MARKS[self.story.mode] + name[1:]

    def _name(self, name: Name) -> str:
        return self._marked(name.step) if name.derivative else self.story.names[name.step]

    def _derivation(self, left: str, formula: Any, result: Value, k: int = 0) -> list[str]:
        """A formula in names, then with the scalars filled in, then its result."""

        def filled(name: Name) -> str:
            if (step := self.story.steps.get(name.step)) is None:
                return self._name(name)
            x = self.story.derivatives(step)[k] if name.derivative else step.value
            return self._name(name) if shape_of(x) else self._show(x)

        if formula is None:
            return self._equation(left, result)
        digits = self.story.digits
        lines = [f"{left} {spell(formula, self._name, digits)}"]
        formula = formula._replace(captured=()) if type(formula) is Invocation else formula
        numbers = spell(formula, filled, digits)
        lines += [f"= {numbers}"] * (numbers != spell(formula, self._name, digits))
        return lines if numbers == self._show(result) else [*lines, *self._equation("=", result)]

    def _frame(self, step: Step, sweep: str, column: int) -> Frame:
        frame = Frame(sweep, column, step.title, "", step.number)
        if self.story.is_nested and step.kind != "cut":
            frame.level = f"Level {step.level}: {step.rule or 'the function itself'}"
        return frame

    def _evaluate(self, step: Step, sweep: str, column: int) -> Frame:
        frame = self._frame(step, sweep, column)
        frame.edges = [(operand, step.number) for operand in step.operands]
        if step.kind == "cut":
            frame.prose = "They ran like the others. Pass a larger max_steps to explain to see them."
            return frame
        frame.writes.append(self._write(step.number, 0, step.value))
        frame.working.append(self._derivation(f"{step.name} =", step.formula, step.value))
        if step.kind == "input":
            frame.prose = "A value from outside the loop." if self.story.is_loop else "An input."
        elif step.kind == "constant":
            frame.prose = "A constant, as far as this derivative goes."
        elif not self.story.derivatives(step):
            frame.prose = f"This result of {step.label} has no derivative, so from here on it is a constant."
        elif self.story.mode == "reverse":
            frame.prose = f"Compute {step.label}, and record it on the tape."
        else:
            frame.prose = f"Compute {step.label}, and apply its forward rule to the operands' tangents."
        if step.is_loop:
            frame.prose += f" The loop runs {counted(step.ops, 'op')}."
        return frame

    def _tangent_sweep(self, k: int) -> Iterator[Frame]:
        columns = self.story.columns
        sweep = "Forward sweep" if len(columns) == 1 else f"Sweep {k + 1}: {columns[k]}"
        for step in self.story.steps.values():
            frame = self._evaluate(step, sweep, k + 1)
            if step.tangents:
                formula = step.tangent_formula
                if step.kind != "op" and not self.story.is_loop:
                    frame.prose += " Its tangent is the seed, which sets the direction of this sweep."
                elif step.kind == "op" and formula is None:
                    formula = f"the forward rule of {step.label}"
                frame.prose += f" {step.lesson}" if step.lesson else ""
                frame.working.append(self._derivation(f"{self._marked(step.number)} =", formula, step.tangents[k], k))
                frame.writes.append(self._write(step.number, k + 1, step.tangents[k]))
            yield frame

    def _reverse(self) -> Iterator[Frame]:
        sweep = "Reverse sweep"
        prose = "A bar marks an adjoint: the derivative of the result in that value. Only the result's is known yet."
        seeding = Frame(sweep, 1, "Seed the result", prose, backwards=True)
        if self.story.is_loop:
            seeding.heading, seeding.prose = "Enter the loop", "The steps after the loop have given these adjoints."
        for step in self.story.steps.values():
            if step.seed is not None:
                seeding.step = step.number
                seeding.working.append(self._equation(f"{self._marked(step.number)} =", step.seed))
                seeding.writes.append(self._write(step.number, 1, step.seed))
        yield seeding
        for step in reversed(self.story.steps.values()):
            frame = dataclasses.replace(self._frame(step, sweep, 1), backwards=True)
            if step.kind == "cut":
                frame.prose = "Their reverse rules run like the others, and add to the adjoints of their operands."
                frame.edges = [(operand, CUT) for operand in step.operands]
                yield frame
            elif step.kind == "op" and step.adjoint is not None:
                yield from self._pull(step, frame)

    def _pull(self, step: Step, frame: Frame) -> Iterator[Frame]:
        """A step's reverse rule, with as many of its terms in each frame as there is room for."""
        own = self._marked(step.number)
        frame.writes.append(self._write(step.number, 1, step.adjoint))
        frame.prose = f"Every use of {step.name} has been swept, so {own} is final. "
        if step.terms:
            frame.prose += step.lesson or f"The reverse rule of {step.label} adds a term to each operand's adjoint."
            frame.prose += f" The rest waits for the other results of {step.label}." * step.waits
        elif step.waits:
            frame.prose += f"The reverse rule of {step.label} waits for the adjoints of all its results."
        else:
            frame.prose += "Nothing passes back from here."
        terms = [term for term in step.terms if term.target in self.story.steps]
        if len(terms) < len(step.terms):
            frame.prose += f" Steps that are not shown take {counted(len(step.terms) - len(terms), 'term')}."
            frame.edges.append((CUT, step.number))
        for term in sorted(
            terms, key=lambda term: step.operands.index(term.target) if term.target in step.operands else 0
        ):
            lines = self._term(step, term)
            if frame.working and dataclasses.replace(frame, working=[*frame.working, lines]).height() > _LINES:
                yield frame
                prose = step.lesson or f"The reverse rule of {step.label} goes on."
                frame = dataclasses.replace(frame, prose=prose, working=[], writes=[], edges=[], reads=[])
            frame.working.append(lines)
            frame.reads += [name.step for name in names_in(term.formula)]
            frame.edges.append((term.target, step.number))
            frame.writes.append(self._write(term.target, 1, term.after))
        yield frame

    def _term(self, step: Step, term: Term) -> list[str]:
        adjoint = self._marked(term.target)
        formula = f"the reverse rule of {step.label}" if term.formula is None else term.formula
        lines = self._derivation(f"{adjoint} +=", formula, term.value)
        if term.value.shape:
            return lines if term.before is None else [*lines, f"{adjoint} is now {self._show(term.after)}"]
        before, added = "0" if term.before is None else self._show(term.before), self._show(term.value)
        total = f"{before} + ({added})" if added.startswith("-") else f"{before} + {added}"
        return [*lines, f"{adjoint} is now {total} = {self._show(term.after)}"]

    def _outcome(self) -> Frame:
        story = self.story
        if story.mode == "forward":
            frame = Frame("Done", len(story.columns), "The derivatives", "Each sweep gave one direction's derivative.")
        elif story.is_loop:
            frame = Frame("Done", 1, "Leave the loop", "These are the adjoints once the whole sweep has ended.")
        else:
            frame = Frame("Done", 1, "The gradient", "One sweep gave the derivative in every input.")
        frame.backwards = story.mode == "reverse"
        for step in story.steps.values():
            derivatives = story.derivatives(step)
            frame.writes += [self._write(step.number, k, x) for k, x in enumerate(derivatives, 1)]
            name = self._marked(step.number) if derivatives else ""
            if story.mode == "reverse" and step.kind == "input" and derivatives:
                frame.working.append(self._equation(f"{name} =", derivatives[0]))
            elif story.mode == "forward" and step.number in story.results:
                pairs = zip(story.columns, derivatives, strict=False)
                frame.working += [self._equation(f"{column}: {name} =", x) for column, x in pairs]
        return frame


def _paged(frame: Frame) -> Iterator[Frame]:
    """`frame`, or several like it that share its working if that is too long."""
    page = dataclasses.replace(frame, working=[])
    for lines in frame.working:
        if page.working and dataclasses.replace(page, working=[*page.working, lines]).height() > _LINES:
            yield page
            page = dataclasses.replace(frame, working=[])
        page.working.append(lines)
    yield page
