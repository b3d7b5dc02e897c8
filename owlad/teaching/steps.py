"""The data of an explanation, from which the table, the graph and the page are all drawn."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from owlad.core.spec import Value

CUT = -1
"""The number of the row that stands for the steps that are not shown."""


class Term(NamedTuple):
    """What one reverse rule adds to the adjoint of step `target`: `before` + `value` = `after`. None stands for 0."""

    target: int
    formula: Any
    value: Value
    before: Value

    @property
    def after(self) -> Value:
        with np.errstate(all="ignore"):
            return self.value if self.before is None else self.before + self.value


@dataclass(eq=False, repr=False)
class Step:
    """One row of an explanation: an input, a constant array, or one output of an op or of a library call.

    Attributes
    ----------
    name : str
        The parameter's name for an input, c1, c2… for constants, and v1, v2… for the rest.
    expression : str
        The op and its operands, as in ``x1 * x2``.
    line : int or None
        The number of the user's line that ran the op.
    code : str
        That line. It is empty where Python has kept no source.
    value : array
    adjoint : array or None
        In reverse mode, the derivative of the result in this value.
    tangents : tuple of arrays
        In forward mode, the derivative of this value in each sweep's direction.
        A step that has no derivative has no adjoint and no tangents.
    level : int
        Whose work the step is. It is 1 for the function's own steps, 2 for those that the rules of a derivative
        inside it run, and so on inwards.
    inner : list of Step
        For a loop, the steps that are shown when it is opened.
    """

    name: str
    expression: str
    value: Value = None
    line: int | None = None
    code: str = ""
    adjoint: Value = None
    tangents: tuple[Value, ...] = ()

    number: int = CUT
    kind: Literal["input", "constant", "op", "cut"] = "cut"
    file: str = ""
    label: str = ""
    level: int = 1
    rule: str = ""  # The rule of an inner derivative that ran the step, as in "the forward rule of sin".
    inner: list["Step"] = field(default_factory=list)
    ops: int = 1  # How many ops the step stands for.
    is_loop: bool = False
    opened: "Story | None" = None
    lesson: str = ""
    waits: bool = False  # Some or all of its rule runs at an earlier result of the same op or call.
    operands: list[int] = field(default_factory=list)
    formula: Any = None
    tangent_formula: Any = None
    seed: Value = None
    terms: list[Term] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<step {self.title}>"

    @property
    def title(self) -> str:
        """The step as an equation."""
        return {"op": f"{self.name} = {self.expression}", "cut": self.expression}.get(self.kind, self.name)


@dataclass
class Story:
    """The steps that are shown, by number and in order, with the title and the notes.

    `columns` has a heading for each sweep's derivatives, and `names` has the name of every step, cut or not.
    A story that `is_loop` is the inside of one step of another.
    """

    title: str
    mode: str
    steps: dict[int, Step]
    names: dict[int, str]
    columns: list[str]
    results: list[int]
    notes: list[str]
    digits: int
    is_loop: bool = False

    def shown(self) -> list[Step]:
        """The steps, without the row that stands for those that are cut."""
        return [step for step in self.steps.values() if step.kind != "cut"]

    def with_loops(self) -> list["Story"]:
        """This story, and then those of all the loops that can be opened from it."""
        return [self, *(story for step in self.steps.values() if step.opened for story in step.opened.with_loops())]

    @cached_property
    def is_nested(self) -> bool:
        """Whether some steps are the work of a derivative inside the function."""
        return any(step.level > 1 for step in self.steps.values())

    def derivatives(self, step: Step) -> tuple[Value, ...]:
        """A step's entry in each of `columns`, or nothing."""
        return step.tangents if step.adjoint is None else (step.adjoint,)

    def edges(self) -> list[tuple[int, int]]:
        """Each pair of an operand and a step that uses it."""
        return [(operand, step.number) for step in self.steps.values() for operand in step.operands]
