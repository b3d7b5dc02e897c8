"""The graph, through Graphviz and through the page's own layout."""

import itertools
import json
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from owlad.teaching import explain
from owlad.teaching.render.drawing import box_sizes
from owlad.teaching.render.graph import lay_out
from owlad.teaching.render.narration import Narrator
from tests.teaching.programs import MARKUP, textbook, with_markup


def drawn(explanation):
    if not (dot := shutil.which("dot")):
        pytest.skip("Graphviz's dot is not on PATH")
    return json.loads(subprocess.run([dot, "-Tjson"], input=explanation.to_dot().encode(), capture_output=True).stdout)


def test_graphviz_reads_the_graph():
    graph = drawn(explain(textbook, 2, 5))
    edges = {(edge["tail"], edge["head"]) for edge in graph["edges"]}
    assert edges == {(0, 2), (0, 3), (1, 3), (2, 4), (3, 4), (1, 5), (4, 6), (5, 6)}


def test_labels_stay_text_in_graphviz():
    explanation = explain(with_markup, {MARKUP: 1.0})
    boxes = drawn(explanation)["objects"]
    first_lines = [next(op["text"] for op in box["_ldraw_"] if op["op"] == "T") for box in boxes]
    assert first_lines == [step.title for step in explanation.steps]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), max_size=25), st.sampled_from([8, 60]))
def test_boxes_do_not_overlap_and_edges_run_down(pairs, most):
    def f(x, y):
        values = [x, y]
        for i, j in pairs:
            values.append(values[i % len(values)] - values[j % len(values)])
        return values[-1]

    story = explain(f, 1.0, 2.0, max_steps=most)._story
    boxes, routes, (width, height) = lay_out(story, box_sizes(story, Narrator(story).frames()))
    assert all(0 <= x <= width - across and 0 <= y <= height - down for x, y, across, down in boxes.values())
    for a, b in itertools.combinations(sorted(boxes.values()), 2):
        assert a.left + a.width < b.left or a.top + a.height < b.top or b.top + b.height < a.top
    assert all(a[1] < b[1] for route in routes.values() for a, b in itertools.pairwise(route))
