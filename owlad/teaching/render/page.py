"""An explanation as one HTML page. Its script only moves between frames that are worked out here."""

import dataclasses
import json
from html import escape
from importlib.resources import files
from os.path import basename
from string import Template

from owlad.teaching.notation import shorten
from owlad.teaching.render.graph import HEIGHT, WIDTH, Point, lay_out
from owlad.teaching.render.narration import Narrator
from owlad.teaching.render.table import cells, headings
from owlad.teaching.steps import Step, Story

BOX_CHARACTERS = 21
"""How much of a line fits in a box. The table and the working have the rest."""


def as_page(story: Story) -> str:
    """The page, in ASCII so that it can be saved in any encoding."""
    data = {
        "frames": list(map(dataclasses.asdict, Narrator(story).frames())),
        "boxCharacters": BOX_CHARACTERS,
        "columns": story.columns,
    }
    page = Template(_asset("page.html")).substitute(
        style=_asset("page.css"),
        script=_asset("page.js"),
        # Inside a script element, only "<" can end the text early.
        data=json.dumps(data).replace("<", "\\u003c"),
        title=escape(story.title),
        derivative="adjoint" if story.mode == "reverse" else "tangent",
        graph=_drawing(story),
        source=_source(story),
        table=_table(story),
        notes="".join(f"<p>{escape(note)}</p>" for note in story.notes),
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _drawing(story: Story) -> str:
    boxes, routes, (width, height) = lay_out(story)
    edges = [f'<path class="edge" data-edge="{a},{b}" d="{_path(route)}"/>' for (a, b), route in routes.items()]
    heads = "".join(
        f'<marker id="{name}" viewBox="0 0 10 10" refX="9" refY="5" markerWidth="9" markerHeight="9" '
        'markerUnits="userSpaceOnUse" orient="auto-start-reverse"><path d="M0,0L10,5L0,10z"/></marker>'
        for name in ("head", "head-value", "head-derivative")
    )
    return "\n".join(
        [
            f'<svg role="img" aria-label="The graph of the steps. The table below holds the same facts." '
            f'width="{width:.0f}" height="{height:.0f}" viewBox="0 0 {width:.0f} {height:.0f}" '
            f'style="min-width:{0.75 * width:.0f}px"><defs>{heads}</defs><g id="edges">',
            *edges,
            "</g>",
            *(_box(story, story.steps[number], corner) for number, corner in boxes.items()),
            "</svg>",
        ]
    )


def _path(route: list[Point]) -> str:
    """Curves between the layers, joined by straight lines through them."""
    stretches = []
    for (x0, y0), (x1, y1) in zip(route[::2], route[1::2], strict=True):
        middle = (y0 + y1) / 2
        stretches.append(f"{x0:.0f},{y0:.0f}v4C{x0:.0f},{middle:.0f} {x1:.0f},{middle - 6:.0f} {x1:.0f},{y1 - 9:.0f}v9")
    return "M" + "L".join(stretches)


def _box(story: Story, step: Step, corner: Point) -> str:
    _, _, value, derivative, *_ = cells(story, step)
    lines = {"name": step.title, "value": value, "derivative": derivative if story.derivatives(step) else ""}
    texts = "".join(
        f'<text class="{kind}" x="10" y="{20 + 18 * i}">{escape(shorten(text, BOX_CHARACTERS))}</text>'
        for i, (kind, text) in enumerate(lines.items())
    )
    result = " result" if step.number in story.results else ""
    return (
        f'<g class="box {step.kind}{result}" data-step="{step.number}" '
        f'transform="translate({corner[0]:.0f},{corner[1]:.0f})"><title>{escape(step.title)}</title>'
        f'<rect width="{WIDTH}" height="{HEIGHT}" rx="8"/>{texts}</g>'
    )


def _source(story: Story) -> str:
    """The user's lines that ran, each tagged with the numbers of its steps."""
    lines: dict[tuple[str, int, str], list[str]] = {}
    for step in story.steps.values():
        if step.line is not None and step.code:
            lines.setdefault((step.file, step.line, step.code), []).append(str(step.number))
    several_files = len({file for file, _, _ in lines}) > 1
    return "".join(
        f'<li data-steps="{" ".join(numbers)}"><span>{escape(basename(file)) + ":" if several_files else ""}{line}'
        f"</span><code>{escape(code)}</code></li>"
        for (file, line, code), numbers in sorted(lines.items())
    )


def _table(story: Story) -> str:
    head = "".join(f'<th scope="col">{escape(heading)}</th>' for heading in headings(story))
    kinds = ["expression", "value", *["derivative"] * len(story.columns), "line", "code"]
    rows = []
    for step in story.steps.values():
        name, *rest = map(escape, cells(story, step))
        row = "".join(f'<td class="{kind}">{text}</td>' for kind, text in zip(kinds, rest, strict=True))
        rows.append(f'<tr data-step="{step.number}"><th scope="row">{name}</th>{row}</tr>')
    return f"<table><thead><tr>{head}</tr></thead><tbody>\n" + "\n".join(rows) + "\n</tbody></table>"
