"""An explanation as a table of text."""

from owlad.teaching.notation import shorten, summary
from owlad.teaching.steps import Step, Story

_WIDEST_CODE = 80


def headings(story: Story) -> list[str]:
    """The name of each column."""
    return ["step", "expression", "value", *story.columns, "line", "source"]


def cells(story: Story, step: Step) -> list[str]:
    """A step's text in each column. A dash marks a value that has no derivative."""
    if step.kind == "cut":
        return [step.name, step.expression, *[""] * (len(story.columns) + 3)]
    derivatives = [summary(x, story.digits) for x in story.derivatives(step)] or ["-"] * len(story.columns)
    code = f"(in the reverse rule of) {step.code or 'this line'}" if step.in_rule else step.code
    line = "" if step.line is None else str(step.line)
    return [step.name, step.expression, summary(step.value, story.digits), *derivatives, line, code]


def as_table(story: Story) -> str:
    """The title, a row for each step, and the notes."""
    rows = [headings(story), *(cells(story, step) for step in story.steps.values())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    widths[-1] = min(widths[-1], _WIDEST_CODE)
    rows.insert(1, ["-" * width for width in widths])
    lines = ["  ".join(shorten(cell, n).ljust(n) for cell, n in zip(row, widths, strict=True)) for row in rows]
    return "\n".join([story.title, "", *map(str.rstrip, lines), "", *story.notes])
