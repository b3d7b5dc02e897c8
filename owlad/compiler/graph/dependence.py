"""Find which operands of a loop, a branch or a call each of its results depends on.

A set of positions is an int, with one bit for each.
"""

import functools
import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from owlad.compiler.graph.blocks import Adjoint, Branch, Form, Loop, form_of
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
    results, guards = list(map(union, zip(*[x.results for x in found], strict=True))), union(x.guards for x in found)
    control = 0 if smoothly else 0b11 if type(form) is Loop and form.tested else int(type(form) in (Loop, Branch))
    sets = [bits | control for bits in [*results, guards]]
    if type(form) is Loop:
        # After no step a result is its own operand. After several, it depends on all that its carry depends on.
        for k, y in enumerate(form.outputs):
            sets[k] |= (not smoothly or _is_smooth(y)) << (k + 1)
        for k in range(form.carries):  # Warshall's algorithm.
            sets = [bits | sets[k] if bits >> (k + 1) & 1 else bits for bits in sets]
    return Sources(sets[:-1], sets[-1] if form.has_guards else 0)


def _is_smooth(node: Node) -> bool:
    return node.dtype is None or node.dtype.kind in "fc"


def _of_graph(graph: Listing, smoothly: bool) -> Sources:
    found: dict[Node, Any] = {x: (not smoothly or _is_smooth(x)) << i for i, x in enumerate(graph.inputs)}
    guards = 0
    for node in graph.nodes:
        operands = [found[x] for x in node.args]
        if form := form_of(node):
            inner = sources(form, smoothly)
            found[node] = [union(operands[i] for i in members(bits)) for bits in inner.results]
            guards |= union(operands[i] for i in members(inner.guards))
        elif smoothly and not (_is_smooth(node) and (node.spec.push or node.spec is PICK)):
            found[node] = 0
        elif type(operands[0] if operands else 0) is list:
            found[node] = operands[0][node.kw["position"]]
        else:
            found[node] = union(operands[: node.spec.first_extra if smoothly else None])
            guards |= found[node] if node.stays else 0
    return Sources([found[y] for y in graph.outputs], guards)
