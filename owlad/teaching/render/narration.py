"""What the page says and changes at each press of Next."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from owlad.core.broadcasting import shape_of
from owlad.core.spec import Value
from owlad.teaching.notation import Name, counted, spell, summary
from owlad.teaching.steps import CUT, Step, Story

_MARKS = {"reverse": "\N{COMBINING MACRON}", "forward": "\N{COMBINING DOT ABOVE}"}


@dataclass
class Frame:
    """What one press of Next shows. `working` is a list of derivations, each a list of lines.

    `writes` are (step, column, text), where column 0 is the value. `edges` are (operand, user).
    """

    sweep: str
    column: int
    heading: str
    prose: str
    step: int | None = None
    working: list[list[str]] = field(default_factory=list)
    writes: list[tuple[int, int, str]] = field(default_factory=list)
    edges: list[tuple[int, int]] = field(default_factory=list)
    backwards: bool = False


class Narrator:
    """Turns a story into frames."""

    def __init__(self, story: Story) -> None:
        self.story = story

    def frames(self) -> list[Frame]:
        """A frame before anything has happened, then each sweep, then the outcome."""
        story = self.story
        start = Frame("Start", 1, story.title, "Each box is one step. Press Next, or →, to compute the first.")
        if story.mode == "forward":
            sweeps = [frame for k in range(len(story.columns)) for frame in self._tangent_sweep(k)]
        else:
            sweeps = [*(self._evaluate(step, "Forward sweep", 1) for step in story.steps.values()), *self._reverse()]
        return [start, *sweeps, self._outcome()]

    def _show(self, x: Value) -> str:
        return summary(x, self.story.digits)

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

        digits = self.story.digits
        symbols = formula if isinstance(formula, str) else spell(formula, self._name, digits)
        numbers = formula if isinstance(formula, str) else spell(formula, filled, digits)
        first, *rest = dict.fromkeys([symbols, numbers, self._show(result)])
        return [f"{left} {first}", *(f"= {line}" for line in rest)]

    def _evaluate(self, step: Step, sweep: str, column: int) -> Frame:
        edges = [(operand, step.number) for operand in step.operands]
        frame = Frame(sweep, column, step.title, "", step.number, edges=edges)
        if step.kind == "cut":
            frame.prose = "They ran like the others. Pass a larger max_steps to explain to see them."
            return frame
        frame.writes.append((step.number, 0, self._show(step.value)))
        frame.working.append(self._derivation(f"{step.name} =", step.formula or step.value, step.value))
        if step.kind != "op":
            frame.prose = "An input." if step.kind == "input" else "A constant, as far as this derivative goes."
        elif not self.story.derivatives(step):
            frame.prose = f"This result of {step.label} has no derivative, so from here on it is a constant."
        elif self.story.mode == "reverse":
            frame.prose = f"Compute {step.label}, and record it on the tape."
        else:
            frame.prose = f"Compute {step.label}, and apply its forward rule to the operands' tangents."
        if step.in_rule:
            frame.prose += " This step belongs to an inner derivative's reverse sweep."
        return frame

    def _tangent_sweep(self, k: int) -> Iterator[Frame]:
        columns = self.story.columns
        sweep = "Forward sweep" if len(columns) == 1 else f"Forward sweep {k + 1}: {columns[k]}"
        for step in self.story.steps.values():
            frame = self._evaluate(step, sweep, k + 1)
            if step.tangents:
                formula = step.tangent_formula
                if step.kind != "op":
                    formula = step.tangents[k]
                    frame.prose += " Its tangent is the seed, which sets the direction of this sweep."
                elif formula is None:
                    formula = f"the forward rule of {step.label}"
                frame.working.append(self._derivation(f"{self._marked(step.number)} =", formula, step.tangents[k], k))
                frame.writes.append((step.number, k + 1, self._show(step.tangents[k])))
            yield frame

    def _reverse(self) -> Iterator[Frame]:
        sweep = "Reverse sweep"
        prose = "A bar marks an adjoint: the derivative of the result in that value. Only the result's is known yet."
        seeding = Frame(sweep, 1, "Seed the result", prose, backwards=True)
        for step in self.story.steps.values():
            if step.seed is not None:
                seeding.step = step.number
                seeding.working.append([f"{self._marked(step.number)} = {self._show(step.seed)}"])
                seeding.writes.append((step.number, 1, self._show(step.seed)))
        yield seeding
        for step in reversed(self.story.steps.values()):
            frame = Frame(sweep, 1, step.title, "", step.number, backwards=True)
            if step.kind == "cut":
                frame.prose = "Their reverse rules run like the others, and add to the adjoints of their operands."
                frame.edges = [(operand, CUT) for operand in step.operands]
                yield frame
            elif step.kind == "op" and step.adjoint is not None:
                yield self._pull(step, frame)

    def _pull(self, step: Step, frame: Frame) -> Frame:
        own = self._marked(step.number)
        frame.writes.append((step.number, 1, self._show(step.adjoint)))
        frame.prose = f"Every use of {step.name} has been swept, so {own} is final. "
        if step.terms:
            frame.prose += f"The reverse rule of {step.label} adds a term to each operand's adjoint."
        elif step.formula.output:
            frame.prose += f"The reverse rule of {step.label} waits for the adjoints of all its outputs."
        else:
            frame.prose += "Nothing passes back from here."
        terms = [term for term in step.terms if term.target in self.story.steps]
        if len(terms) < len(step.terms):
            frame.prose += f" Steps that are not shown take {counted(len(step.terms) - len(terms), 'term')}."
            frame.edges.append((CUT, step.number))
        for term in terms:
            adjoint = self._marked(term.target)
            formula = f"the reverse rule of {step.label}" if term.formula is None else term.formula
            before, added = "0" if term.before is None else self._show(term.before), self._show(term.value)
            total = f"{before} + ({added})" if added.startswith("-") else f"{before} + {added}"
            lines = self._derivation(f"{adjoint} +=", formula, term.value)
            after = self._show(term.after) if term.value.shape else f"{total} = {self._show(term.after)}"
            frame.working.append([*lines, f"{adjoint} is now {after}"])
            frame.edges.append((term.target, step.number))
            frame.writes.append((term.target, 1, self._show(term.after)))
        return frame

    def _outcome(self) -> Frame:
        story = self.story
        if story.mode == "reverse":
            frame = Frame("Done", 1, "The gradient", "One sweep gave the derivative in every input.", backwards=True)
        else:
            frame = Frame("Done", len(story.columns), "The derivatives", "Each sweep gave one direction's derivative.")
        for step in story.steps.values():
            texts = list(map(self._show, story.derivatives(step)))
            frame.writes += [(step.number, k, text) for k, text in enumerate(texts, 1)]
            name = self._marked(step.number) if texts else ""
            if story.mode == "reverse" and step.kind == "input":
                frame.working.append([f"{name} = {texts[0]}"])
            elif story.mode == "forward" and step.number in story.results:
                frame.working += [[f"{column}: {name} = {t}"] for column, t in zip(story.columns, texts, strict=False)]
        return frame
