"""The steps as a graph: in Graphviz's language, and laid out in layers for the page."""

from collections import defaultdict
from collections.abc import Collection
from statistics import fmean
from typing import NamedTuple

from owlad.compiler.emit.escaping import dot_string
from owlad.teaching.render.table import cells
from owlad.teaching.render.text import left_to_right
from owlad.teaching.steps import Story

_GAP, _LAYER_GAP, _MARGIN = 14, 36, 12
_SHAPES = {"input": 'style="rounded,filled", fillcolor="#dbe9fb"', "constant": "style=dashed", "cut": "shape=plain"}

Point = tuple[float, float]
Place = tuple[int, int]
"""A step's number and a layer: the step's own box, or a lane that carries its edges through that layer."""


def as_dot(story: Story) -> str:
    """A box for each step, with its value and derivatives, and an arrow from each operand."""
    nodes = {number: f"n{i}" for i, number in enumerate(story.steps)}
    lines = ["digraph explanation {", f"  label={dot_string(story.title)}; labelloc=t;"]
    lines.append('  node [shape=box, style=rounded, fontname="monospace", fontsize=11];')
    for number, step in story.steps.items():
        facts = zip(["value", *story.columns], cells(story, step)[2:], strict=False)
        level = [f"level {step.level}"] * (story.is_nested and step.kind != "cut")
        label = "\n".join(
            [step.title, *level, *(f"{heading} {text}" for heading, text in facts if text not in ("", "-"))]
        )
        attributes = [f"label={dot_string(label)}", _SHAPES.get(step.kind), number in story.results and "penwidth=2"]
        lines.append(f"  {nodes[number]} [{', '.join(each for each in attributes if each)}];")
    lines += [f"  {nodes[operand]} -> {nodes[user]};" for operand, user in story.edges()]
    return left_to_right("\n".join([*lines, "}", ""]))


class Box(NamedTuple):
    """A step's place in the drawing, in pixels."""

    left: float
    top: float
    width: float
    height: float


class Layout(NamedTuple):
    """Each step's box, and for each edge the ends of its curves, in pairs."""

    boxes: dict[int, Box]
    routes: dict[tuple[int, int], list[Point]]
    size: Point


def lay_out(story: Story, sizes: dict[int, Point]) -> Layout:
    """Put the boxes, which have `sizes`, each below its operands, and take long edges down lanes between the boxes."""
    layers = _layers(story)
    above: dict[Place, list[Place]] = {place: [] for place in layers.items()}
    for operand, user in story.edges():
        for layer in range(layers[operand] + 1, layers[user]):
            above[operand, layer] = [(operand, layer - 1)]
        above[user, layers[user]].append((operand, layers[user] - 1))
    rows: dict[int, list[Place]] = defaultdict(list)
    for place in above:
        rows[place[1]].append(place)

    half = {place: sizes[place[0]][0] / 2 if layers[place[0]] == place[1] else 0 for place in above}
    x: dict[Place, float] = {}
    tops, bottoms = {}, {-1: float(_MARGIN - _LAYER_GAP)}
    for layer in sorted(rows):
        wishes = {place: fmean(x[source] for source in above[place]) for place in rows[layer] if above[place]}
        edge = max(wishes.values(), default=0)
        x |= _spread({place: wishes.get(place, edge) for place in rows[layer]}, half, wishes.keys())
        tops[layer] = max(bottoms.values()) + _LAYER_GAP
        bottoms[layer] = tops[layer] + max(sizes[number][1] for number, _ in rows[layer] if layers[number] == layer)
    shift = _MARGIN - min((x[place] - half[place] for place in x), default=0)
    x = {place: at + shift for place, at in x.items()}

    routes = {}
    for operand, user in story.edges():
        stops = [(operand, layer) for layer in range(layers[operand], layers[user])] + [(user, layers[user])]
        points = [(x[stop], y) for stop in stops for y in (tops[stop[1]], bottoms[stop[1]])][1:-1]
        # An edge ends on the side of the box that it comes from, so that their arrowheads stay apart.
        reach = sizes[user][0] / 3
        lean = max(-reach, min(reach, (points[-2][0] - points[-1][0]) / 3))
        routes[operand, user] = [*points[:-1], (points[-1][0] + lean, points[-1][1])]
    boxes = {
        number: Box(
            x[number, layer] - sizes[number][0] / 2, tops[layer], sizes[number][0], bottoms[layer] - tops[layer]
        )
        for number, layer in layers.items()
    }
    width = max((x[place] + half[place] for place in x), default=0) + _MARGIN
    return Layout(boxes, routes, (width, max(bottoms.values()) + _MARGIN))


def _layers(story: Story) -> dict[int, int]:
    layers: dict[int, int] = {}
    for number, step in story.steps.items():
        layers[number] = 1 + max((layers[operand] for operand in step.operands), default=-1)
    # An input or a constant sits just above the highest step that uses it.
    for operand, user in sorted(story.edges(), key=lambda edge: -layers[edge[1]]):
        if not story.steps[operand].operands:
            layers[operand] = layers[user] - 1
    return layers


def _spread(wishes: dict[Place, float], half: dict[Place, float], anchors: Collection[Place]) -> dict[Place, float]:
    """Centres near the `wishes`, in the same order: pushed apart, then shifted together to suit `anchors`."""
    centres, free = {}, -float("inf")
    for place in sorted(wishes, key=wishes.__getitem__):
        centres[place] = max(wishes[place], free + half[place])
        free = centres[place] + half[place] + _GAP
    miss = fmean(centres[place] - wishes[place] for place in anchors or wishes)
    return {place: centre - miss for place, centre in centres.items()}
