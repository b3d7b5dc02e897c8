"""An explanation as a table of text."""

from owlad.teaching.notation import counted, summary
from owlad.teaching.render.text import left_to_right, shorten, width
from owlad.teaching.steps import Step, Story

_WIDEST_CODE = 80


def headings(story: Story) -> list[str]:
    """The name of each column."""
    return ["step", "expression", "value", *story.columns, *["level"] * story.is_nested, "line", "source"]


def cells(story: Story, step: Step) -> list[str]:
    """A step's text in each column. A dash marks a value that has no derivative."""
    if step.kind == "cut":
        return [step.name, step.expression, *[""] * (len(headings(story)) - 2)]
    derivatives = [summary(x, story.digits) for x in story.derivatives(step)] or ["-"] * len(story.columns)
    level = [str(step.level)] * story.is_nested
    code = f"(in {step.rule}) {step.code}".rstrip() if step.rule else step.code
    line = "" if step.line is None else str(step.line)
    return [step.name, step.expression, summary(step.value, story.digits), *derivatives, *level, line, code]


def as_table(story: Story) -> str:
    """The title, a row for each step, and the notes."""
    rows = [headings(story), *(cells(story, step) for step in story.steps.values())]
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    widths[-1] = min(widths[-1], _WIDEST_CODE)
    rows.insert(1, ["-" * n for n in widths])
    lines = ["  ".join(_fitted(cell, n) for cell, n in zip(row, widths, strict=True)) for row in rows]
    loops = [
        f"{step.name} is a loop of {counted(step.ops, 'op')}. The page opens it, and its `inner` has the steps."
        for step in story.steps.values()
        if step.opened
    ]
    return left_to_right("\n".join([story.title, "", *map(str.rstrip, lines), "", *story.notes, *loops]))


def _fitted(text: str, columns: int) -> str:
    text = shorten(text, columns)
    return text + " " * (columns - width(text))
