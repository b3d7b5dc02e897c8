"""Find the arrays that a loop only reads from and writes into, so that a step need not copy all of their sets."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from owlad.compiler.graph.nodes import Listing, Node
from owlad.maths.forms import Selected, Written
from owlad.maths.ops.arithmetic import add
from owlad.patterns.entries import Entries, Operands


@dataclass
class Updates:
    """The `positions` of a loop's state that change in place.

    `writes` gives, for each new version of one, the version before and the op that writes: a put, which is that node,
    or a scatter, which it adds. Those `scatters` need no sets of their own.
    """

    positions: set[int] = field(default_factory=set)
    writes: dict[Node, tuple[Node, Node]] = field(default_factory=dict)
    scatters: set[Node] = field(default_factory=set)

    def owned(self, state: Operands) -> list[Entries]:
        """The state, with sets of its own where they will change."""
        return [
            Entries(x.shape, x.dtype, np.array(x.filled())) if i in self.positions else x for i, x in enumerate(state)
        ]


def updates_in(graph: Listing, state: Sequence[Node]) -> Updates:
    """Which of these inputs can become the matching outputs without a copy."""
    users: dict[Node, list[Any]] = defaultdict(list)
    for node in graph.nodes:
        for x in node.args:
            users[x].append(node)
    for y in (*graph.outputs, *set(graph.inputs).difference(state)):  # These are in use outside the graph.
        users[y].append(None)
    updates = Updates()
    for position, start in enumerate(state):
        if start.shape and start.dtype.kind == "f" and (writes := _versions(start, graph.outputs[position], users)):
            updates.positions.add(position)
            updates.writes |= writes
            updates.scatters |= {write for node, (_, write) in writes.items() if write is not node}
    return updates


def _versions(array: Node, end: Node, users: dict[Node, list[Any]]) -> dict[Node, tuple[Node, Node]]:
    """The writes that lead from `array` to `end`, if each version is only indexed before it is replaced."""
    writes: dict[Node, tuple[Node, Node]] = {}
    while users[array] and _are_reads(users[array][:-1]):
        following = users[array][-1]
        if following is None:
            return writes if array is end else {}
        if (write := _write_into(array, following, users)) is None:
            break
        writes[following] = array, write
        array = following
    return {}


def _are_reads(nodes: Sequence[Node | None]) -> bool:
    return all(node is not None and type(node.spec.structure) is Selected for node in nodes)


def _write_into(array: Node, node: Node, users: dict[Node, list[Any]]) -> Node | None:
    """The op that writes, if `node` is `array` with some entries replaced or added to."""
    if _is_write(node, adds=False) and node.args[0] is array:
        return node
    if node.spec is add.spec:
        (term,) = [x for x in node.args if x is not array]
        if _is_write(term, adds=True) and term.shape == array.shape and len(users[term]) == 1:
            return term
    return None


def _is_write(node: Node, adds: bool) -> bool:
    return node.spec is not None and type(node.spec.structure) is Written and node.spec.structure.adds == adds
