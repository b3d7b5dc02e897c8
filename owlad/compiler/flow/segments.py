"""Checkpoint a long loop: make it a loop over segments, each of which the backward sweep runs again.

With a carry of C bytes and a row of R, segments of S of the n steps need C·n/S + R·S, which is least at S = √(nC/R).
"""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from owlad.compiler.flow.halves import Halves
from owlad.compiler.flow.residuals import nbytes
from owlad.compiler.graph.blocks import Adjoint, Loop
from owlad.compiler.graph.dependence import members, sources, union
from owlad.compiler.graph.editing import COUNT, Draft, new_inputs, type_of
from owlad.compiler.graph.nodes import CONSTANT, Listing, Node
from owlad.maths.ops.arithmetic import add, mul, sub
from owlad.maths.ops.comparisons import floor_divide
from owlad.maths.ops.piecewise import min2

BUDGET = 128 << 20
"""The most bytes that the backward sweep of one loop may keep, before the loop is cut into segments."""

_LARGE_ROW = 1024
"""The bytes for each step from which a loop is cut into segments if its count is not known."""


def segment_length(form: Adjoint, halves: Halves, is_outermost: bool) -> int | None:
    """The steps in each segment of a loop, or None if it should stay whole."""
    loop = cast(Loop, form.of)
    row = sum(map(nbytes, [*halves.row, *halves.inner]))
    if form.part or not row:
        return None
    if loop.most is None:
        return max(BUDGET // 2 // row, 16) if is_outermost and row >= _LARGE_ROW else None
    if loop.most * row <= BUDGET:
        return None
    carry = sum(nbytes(x) for x in _carry_behind(loop, halves))
    length = max(round(math.sqrt(loop.most * carry / row)), 16 if carry < row else 1)
    return length if 4 * length <= loop.most else None


def _carry_behind(loop: Loop, halves: Halves) -> list[Node]:
    """The part of the carry that the saved values are computed from, directly or through earlier steps."""
    needed = {*halves.row, *halves.inner}
    for node in reversed(halves.joint.nodes):
        needed.update(node.args if node in needed else ())
    carry = halves.inputs[1 : 1 + loop.carries]
    reached = union(bits for x, bits in zip(carry, sources(loop).results, strict=True) if x in needed)
    return [carry[i - 1] for i in members(reached) if 0 < i <= loop.carries]


def in_segments(draft: Draft, form: Adjoint, operands: list[Node], length: int) -> tuple[Adjoint, list[Node]]:
    """The same adjoint as that of a loop over segments; and that loop's operands, which end with the old count."""
    loop = cast(Loop, form.of)
    inner = Loop(_shifted(loop.body, form.operands), loop.tested, length)
    inner_adjoint = replace(form, of=inner, graphs=(_shifted(form.graphs[0], form.operands),), part="inner")

    def segment(is_joint: bool) -> Listing:
        body, given = Draft(draft.like), new_inputs([*map(type_of, operands), COUNT])
        start = body.count(mul, given[0], length)
        values = [body.count(min2, body.count(sub, given[-1], start), length), *given[1:-1], start]
        outputs = body.run(inner, values)
        if not is_joint:
            return body.listing("segment", given, outputs)
        adjoints, seeds = new_inputs(map(type_of, form.outputs)), len(form.seeded)
        results = body.run(inner_adjoint, [*values, *adjoints[:seeds]])
        sums = [body.add(add.spec, pair, type_of(pair[0])) for pair in zip(adjoints, results, strict=True)]
        return body.listing("segment", [*given, *adjoints], [*outputs, *results[:seeds], *sums[seeds:]])

    count = operands[0]
    if count.spec is CONSTANT:
        segments = draft.constant(np.int64(-(-int(count.value) // length)))
    else:
        segments = draft.count(add, draft.count(floor_divide, draft.count(sub, count, 1), length), 1)
    outer = Loop(segment(False), loop.tested, None if loop.most is None else -(-loop.most // length))
    return replace(form, of=outer, graphs=(segment(True),), part="outer"), [segments, *operands[1:], count]


def _shifted(graph: Listing, place: int) -> Listing:
    """A step's graph with one more input at this `place`, which is added to the number of the step."""
    draft, (step, start) = Draft(), new_inputs([COUNT, COUNT])
    outputs = draft.splice(graph, [draft.count(add, step, start), *graph.inputs[1:]])
    return draft.listing(graph.name, [step, *graph.inputs[1:place], start, *graph.inputs[place:]], outputs)
