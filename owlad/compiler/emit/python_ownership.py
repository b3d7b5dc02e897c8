"""Find where generated Python may write into an array, instead of copying it.

A block *owns* the arrays that it makes. It may write to one after the last use of it, and of every view of it.
"""

import collections
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from owlad.compiler.graph.blocks import STACK, STACK_OPS, Form, Loop, form_of
from owlad.compiler.graph.nodes import CONSTANT, PICK, Listing, Node
from owlad.maths.forms import Selected, Written
from owlad.maths.ops.arithmetic import add


def _is_put(node: Node) -> bool:
    return type(node.spec.structure) is Written and not node.spec.structure.adds and bool(node.shape)


def _sums(listing: Listing) -> dict[Node, Node]:
    """Each sum of an array and a scatter that nothing else reads, with that scatter."""
    uses = collections.Counter([*listing.outputs, *[x for node in listing.nodes for x in node.args]])
    return {
        node: x
        for node in listing.nodes
        if node.spec is add.spec and node.shape and all(y.type == node.type for y in node.args)
        for x in node.args
        if type(x.spec.structure) is Written and x.spec.structure.adds and uses[x] == 1
    }


def _other(total: Node, scatter: Node) -> Node:
    first, second = total.args
    return second if first is scatter else first


def updated(form: Form) -> dict[int, int]:
    """For each result that comes from an operand by writes alone, the position of that operand."""
    return form.once(updated, lambda: _updated(form))


def _updated(form: Form) -> dict[int, int]:
    found: dict[int, int] = {}
    sums = [_sums(graph) for graph in form.graphs]
    for j, y in enumerate(form.outputs):
        starts = {_start(graph, added, graph.outputs[j]) for graph, added in zip(form.graphs, sums, strict=True)}
        i = starts.pop() if y.shape and len(starts) == 1 else None
        if i and i not in found.values() and (type(form) is not Loop or i == j + 1):
            found[j] = i
    return found


def _start(graph: Listing, sums: Mapping[Node, Node], y: Node) -> int | None:
    """The position of the input that `y` is an update of."""
    while y.args:
        if y in sums or _is_put(y):
            y = _other(y, sums[y]) if y in sums else y.args[0]
        elif y.spec is PICK and (form := form_of(y.args[0])) and y.kw["position"] in updated(form):
            y = y.args[0].args[updated(form)[y.kw["position"]]]
        else:
            return None
    return None if y.spec is CONSTANT else graph.inputs.index(y)


class Ownership:
    """What a block owns, and for how long it is read.

    Attributes
    ----------
    nodes
        The nodes to write. A scatter in `added` is left out, since its sum adds its pieces to the other term.
    written
        The nodes that copy an array and assign to it.
    copied
        Small slices that are copied, since as views they would stand in the way of a write.
    """

    def __init__(self, listing: Listing, owned: Collection[Node]) -> None:
        self.listing, self.added = listing, _sums(listing)
        scatters = set(self.added.values())
        self.nodes = [node for node in listing.nodes if node not in scatters]
        self.written = set(filter(_is_put, self.nodes))
        self.copied: set[Node] = set()
        targets = {self.operands(node)[0] for node in (*self.written, *self.added)}

        # For each node, the owned arrays whose memory it may share.
        self._bases: dict[Node, frozenset[Node]] = {x: frozenset([x] if x in owned else []) for x in listing.inputs}
        self._last: dict[Node, Node | None] = {}  # The last node that reads each one; None if it is an output.
        self._last_view: dict[Node, Node | None] = {}  # The same, counting its views.
        for node in self.nodes:
            bases = frozenset().union(*[self._bases[x] for x in self.operands(node)])
            self._last |= dict.fromkeys(self.operands(node), node)
            self._last_view |= dict.fromkeys(bases, node)
            if form := form_of(node):  # It has its own copy of each array that it writes to.
                others = [x for i, x in enumerate(node.args) if i not in updated(form).values()]
                bases = frozenset().union(*[self._bases[x] for x in others])
            elif _is_small_part(node) and node.args[0] in targets:
                self.copied.update([node] if node.shape or ... in node.kw["index"] else [])
                bases = frozenset()
            if self._is_new(node):
                bases = frozenset([node])
            elif _is_plain(node):
                bases = frozenset()
            self._bases[node] = bases
        self._last |= dict.fromkeys(listing.outputs)
        self._last_view |= {base: None for y in listing.outputs for base in self._bases[y]}
        self._defined = {node for node in self.nodes if node.spec is not CONSTANT}

    def _is_new(self, node: Node) -> bool:
        if node.spec is PICK and (form := form_of(node.args[0])):
            return node.kw["position"] in updated(form)
        return bool(node.shape) and (type(node.spec.structure) is Written or isinstance(node.spec.ff, np.ufunc))

    def operands(self, node: Node) -> Sequence[Node]:
        """What a node's statements read. The array to write to, if there is one, comes first."""
        scatter = self.added.get(node)
        return node.args if scatter is None else [_other(node, scatter), *scatter.args]

    def can_take(self, node: Node, i: int) -> bool:
        """Whether a node may write to its operand `i`."""
        operands = self.operands(node)
        x = operands[i]
        is_last = x in self._bases[x] and self._last_view[x] is node
        return is_last and sum(x in self._bases[other] for other in operands) == 1

    def last_uses(self, node: Node) -> list[Node]:
        """The block's own values that nothing reads after this node."""
        return [x for x in dict.fromkeys(self.operands(node)) if x in self._defined and self._last[x] is node]

    def is_shared(self, j: int, owned: Collection[int]) -> bool:
        """Whether output `j` may share memory with another, which is `owned` and so will be written to."""
        outputs = self.listing.outputs
        if outputs[j].dtype == STACK:  # It is a list, whose rows never change.
            return False
        earlier = [k for k in owned if k != j and (j not in owned or k < j)]
        return any(not self._bases[outputs[j]].isdisjoint(self._bases[outputs[k]]) for k in earlier)


def _is_small_part(node: Node) -> bool:
    return type(node.spec.structure) is Selected and 4 * node.size <= node.args[0].size


def _is_plain(node: Node) -> bool:
    """Whether a node's value is sure to be no view of its operands."""
    is_entry = type(node.spec.structure) is Selected and not node.shape and ... not in node.kw["index"]
    return is_entry or node.spec in STACK_OPS or isinstance(node.spec.ff, np.ufunc)
