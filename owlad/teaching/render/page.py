"""An explanation as one HTML page. Its script only moves between frames that are worked out here."""

import json
from html import escape
from importlib.resources import files
from os.path import basename
from string import Template
from typing import Any

from owlad.teaching.render.drawing import drawing
from owlad.teaching.render.narration import Narrator
from owlad.teaching.render.table import cells, headings
from owlad.teaching.render.text import left_to_right
from owlad.teaching.steps import Story


def as_page(story: Story) -> str:
    """The page, in ASCII so that it can be saved in any encoding. The inside of each loop waits in a template."""
    stories = list({id(each): each for each in story.with_loops()}.values())
    places = {id(each): i for i, each in enumerate(stories)}
    scenes, parts = [], []
    for each in stories:
        frames = Narrator(each).frames()
        loops = {step.number: places[id(step.opened)] for step in each.steps.values() if step.opened}
        scenes.append({"title": each.title, "frames": list(map(vars, frames)), "loops": loops})
        parts.append({"sheet": drawing(each, frames), "source": _source(each), "table": _table(each)})
    page = Template(_asset("page.html")).substitute(
        parts[0],
        style=_asset("page.css"),
        script=_asset("view.js") + _asset("page.js"),
        data=_as_json({"scenes": scenes, "columns": story.columns}),
        title=escape(story.title),
        derivative="adjoint" if story.mode == "reverse" else "tangent",
        loops="\n".join(
            f'<template id="{name}-{i}">{html}</template>'
            for i, part in enumerate(parts[1:], 1)
            for name, html in part.items()
        ),
    )
    return left_to_right(page).encode("ascii", "xmlcharrefreplace").decode()


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _as_json(data: Any) -> str:
    marked = json.loads(left_to_right(json.dumps(data, ensure_ascii=False)))
    return json.dumps(marked).replace("<", "\\u003c")  # Inside a script element, only "<" can end the text early.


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
    kinds = ["expression", "value", *["derivative"] * len(story.columns), *["level"] * story.is_nested, "line", "code"]
    rows = []
    for step in story.steps.values():
        name, *rest = map(escape, cells(story, step))
        row = "".join(f'<td class="{kind}">{text}</td>' for kind, text in zip(kinds, rest, strict=True))
        rows.append(f'<tr data-step="{step.number}"><th scope="row">{name}</th>{row}</tr>')
    notes = "".join(f"<p>{escape(note)}</p>" for note in story.notes)
    return f"<table><thead><tr>{head}</tr></thead><tbody>\n" + "\n".join(rows) + f"\n</tbody></table>{notes}"
