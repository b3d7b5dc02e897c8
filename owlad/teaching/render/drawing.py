"""The graph on the page: a box for each step, sized for all that it will show, over a picture of the edges."""

import math
from collections.abc import Sequence
from html import escape

from owlad.teaching.notation import Invocation
from owlad.teaching.render.graph import Box, Point, lay_out
from owlad.teaching.render.narration import Frame, boxed
from owlad.teaching.render.text import shorten, width
from owlad.teaching.steps import Step, Story

_COLUMN, _LINE, _PADDING = 8.6, 18, (20, 12)
"""In pixels, at page.css's 14px. No common font of fixed width has a wider column."""

_NARROWEST, _WIDEST = 8, 26


def drawing(story: Story, frames: Sequence[Frame]) -> str:
    """The boxes hold the finished sweep's numbers, for a reader without JavaScript."""
    boxes, routes, (across, down) = lay_out(story, box_sizes(story, frames))
    edges = [f'<path class="edge" data-edge="{a},{b}" d="{_path(route)}"/>' for (a, b), route in routes.items()]
    return "\n".join(
        [
            f'<div id="drawing" style="width:{across:.0f}px;height:{down:.0f}px">',
            f'<svg aria-hidden="true" width="{across:.0f}" height="{down:.0f}"><g id="edges">',
            *edges,
            "</g></svg>",
            *(_box(story, story.steps[number], box) for number, box in boxes.items()),
            "</div>",
        ]
    )


def box_sizes(story: Story, frames: Sequence[Frame]) -> dict[int, Point]:
    """Room for each step's title, and for every number that a frame writes in its box."""
    texts: dict[tuple[int, bool], set[str]] = {(number, k): {""} for number in story.steps for k in (False, True)}
    for write in (write for frame in frames for write in frame.writes):
        texts[write.step, write.column > 0].add(write.boxed)
    sizes: dict[int, Point] = {}
    for number, step in story.steps.items():
        slots = [texts[number, False], texts[number, True]]
        lines = [_title(step), _tags(story, step), *(line for slot in slots for x in slot for line in x.split("\n"))]
        count = 1 + bool(_tags(story, step)) + sum(max(text.count("\n") + 1 for text in slot) for slot in slots)
        columns = max(_NARROWEST, *map(width, lines))
        sizes[number] = math.ceil(columns * _COLUMN + _PADDING[0]), count * _LINE + _PADDING[1]
    return sizes


def _title(step: Step) -> str:
    """The step's equation, or as much of it as fits. A call loses its arguments whole, so that no number is cut."""
    if width(step.title) <= _WIDEST:
        return step.title
    if step.kind != "op":
        return shorten(step.title, _WIDEST)
    call = f"{step.label}(...)"
    title = f"{step.name} = {step.formula.result.replace('{}', call) if type(step.formula) is Invocation else call}"
    return shorten(title if width(title) <= _WIDEST else f"{step.name} = {call}", _WIDEST)


def _tags(story: Story, step: Step) -> str:
    level = [f"level {step.level}"] * (story.is_nested and step.kind != "cut")
    return ", ".join([*level, *["loop: opens"] * bool(step.opened)])


def _path(route: list[Point]) -> str:
    """Curves between the layers, joined by straight lines through them."""
    stretches = []
    for (x0, y0), (x1, y1) in zip(route[::2], route[1::2], strict=True):
        middle = (y0 + y1) / 2
        stretches.append(f"{x0:.0f},{y0:.0f}v4C{x0:.0f},{middle:.0f} {x1:.0f},{middle - 6:.0f} {x1:.0f},{y1 - 9:.0f}v9")
    return "M" + "L".join(stretches)


def _box(story: Story, step: Step, box: Box) -> str:
    numbers = [] if step.kind == "cut" else [boxed(x, story.digits) for x in (step.value, *story.derivatives(step))]
    value, derivative, *_ = *numbers, "", ""
    lines = {"name": _title(step), "tags": _tags(story, step), "value": value, "derivative": derivative}
    classes = ["box", step.kind, *["result"] * (step.number in story.results), *["inner"] * (step.level > 1)]
    place = ";".join(f"{side}:{pixels:.0f}px" for side, pixels in box._asdict().items())
    return (
        f'<div class="{" ".join(classes)}" data-step="{step.number}" style="{place}" title="{escape(step.title)}">'
        + "".join(f'<div class="{kind}">{escape(text)}</div>' for kind, text in lines.items())
        + "</div>"
    )
