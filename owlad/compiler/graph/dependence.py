"""Find which operands of a loop, a branch or a call each of its results depends on.

A set of positions is an int, with one bit for each.
"""

import functools
import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from owlad.compiler.graph.blocks import Adjoint, Form, Loop, form_of
from owlad.compiler.graph.nodes import PICK, Listing, Node


class Sources(NamedTuple):
    """For each result, the operands that it depends on; and those that the guards depend on."""

    results: list[int]
    guards: int


def as_set(positions: Iterable[int]) -> int:
    """The set of these positions."""
    return union(1 << i for i in positions)


def members(bits: int) -> Iterator[int]:
    """The positions in a set, in order."""
    while bits:
        yield (lowest := bits & -bits).bit_length() - 1
        bits ^= lowest


def union(sets: Iterable[int]) -> int:
    """The positions that are in any of the sets."""
    return functools.reduce(operator.or_, sets, 0)


def sources(form: Form, smoothly: bool = False) -> Sources:
    """What the results of a form depend on. With `smoothly`, only paths that pass on a derivative count."""
    return form.once((sources, smoothly), lambda: _of_form(form, smoothly))


def _of_form(form: Form, smoothly: bool) -> Sources:
    if type(form) is Adjoint:
        operands = form.graphs[0].inputs[: form.operands + len(form.seeded)]
        everything = as_set(i for i, x in enumerate(operands) if not smoothly or _is_smooth(x))
        return Sources([everything] * len(form.wanted), 0)
    found = [_of_graph(graph, smoothly) for graph in form.graphs]
    control = 0 if smoothly else as_set(range(form.controls))
    results = [union(x.results[j] for x in found) | control for j in range(len(form.outputs))]
    guards = union(x.guards for x in found) | control
    if type(form) is Loop:
        results, guards = _over_all_steps(form, Sources(results, guards), smoothly)
    return Sources(results, guards if form.has_guards else 0)


def _over_all_steps(loop: Loop, step: Sources, smoothly: bool) -> Sources:
    """The sources of a loop, from those of one step. Result k is operand k + 1 of the next step."""
    sets = [*step.results, step.guards]
    for k, y in enumerate(loop.outputs):
        if not smoothly or _is_smooth(y):
            sets[k] |= 1 << (k + 1)  # After no step, a result is its own operand.
    for k in range(loop.carries):  # Warshall's algorithm: what depends on a carry depends on all that this does.
        sets = [bits | sets[k] if bits & (1 << (k + 1)) else bits for bits in sets]
    return Sources(sets[:-1], sets[-1])


def _is_smooth(node: Node) -> bool:
    return node.dtype is None or node.dtype.kind in "fc"


def _of_graph(graph: Listing, smoothly: bool) -> Sources:
    found: dict[Node, Any] = {x: 1 << i if not smoothly or _is_smooth(x) else 0 for i, x in enumerate(graph.inputs)}
    guards = 0
    for node in graph.nodes:
        operands = [found[x] for x in node.args]
        if form := form_of(node):
            inner = sources(form, smoothly)
            found[node] = [union(operands[i] for i in members(bits)) for bits in inner.results]
            guards |= union(operands[i] for i in members(inner.guards))
        elif smoothly and not (_is_smooth(node) and (node.spec.push or node.spec is PICK)):
            found[node] = 0
        elif node.spec is PICK and form_of(node.args[0]):
            found[node] = operands[0][node.kw["position"]]
        else:
            found[node] = union(operands[: node.spec.first_extra if smoothly else None])
            guards |= found[node] if node.stays else 0
    return Sources([found[y] for y in graph.outputs], guards)
