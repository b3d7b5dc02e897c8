"""Write a graph by hand, from parts of others."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from owlad.compiler.graph.blocks import Form, Type, form_of
from owlad.compiler.graph.nodes import CONSTANT, INPUT, PICK, Listing, Node, constant
from owlad.core.spec import Op, Spec, Value
from owlad.maths.ops.shapes import broadcast_op

COUNT: Type = (), np.dtype(np.int64)

Replace = Callable[[Node, list[Node]], Node | Sequence[Any] | None]
"""``replace(node, operands)`` gives what stands for a node: one for each result of a tuple, or None for a copy."""


def type_of(node: Node) -> Type:
    """The shape and the dtype of a node."""
    return node.shape, node.dtype


def new_inputs(types: Iterable[Type]) -> list[Node]:
    """An input of each type."""
    return [Node(INPUT, (), {}, *kind) for kind in types]


class Draft:
    """A graph that is being written. New nodes take their line from the node `like`."""

    def __init__(self, like: Node | None = None) -> None:
        self.nodes: list[Node] = []
        self.like = like

    def listing(self, name: str, inputs: Iterable[Node], outputs: Iterable[Node]) -> Listing:
        """The finished graph."""
        return Listing(name, list(inputs), self.nodes, list(outputs))

    def add(self, spec: Spec, args: Sequence[Node], kind: Any = ((), None), **kw: Any) -> Node:
        """A new node of the type `kind`, which is a tuple's by default."""
        self.nodes.append(node := Node(spec, args, kw, kind[0], kind[1], self.like))
        node.fortran = False
        return node

    def constant(self, value: Value) -> Node:
        """A new constant."""
        self.nodes.append(constant(value))
        return self.nodes[-1]

    def zeros(self, kind: Type) -> Node:
        """Zeros of this type."""
        zero = self.constant(np.zeros((), kind[1])[()])
        return self.add(broadcast_op.spec, [zero], kind, shape=kind[0]) if kind[0] else zero

    def count(self, op: Op, *args: Node | int) -> Node:
        """An op on int64 scalars."""
        return self.add(op.spec, [x if isinstance(x, Node) else self.constant(np.int64(x)) for x in args], COUNT)

    def parts(self, node: Node, types: Iterable[Type]) -> list[Node]:
        """The values in a tuple."""
        return [self.add(PICK, [node], kind, position=i) for i, kind in enumerate(types)]

    def run(self, form: Form, operands: Sequence[Node]) -> list[Node]:
        """The results of a new nested node."""
        return self.parts(self.add(form.spec, operands, form=form), map(type_of, form.outputs))

    def splice(
        self, listing: Listing, operands: Sequence[Node], replace: Replace | None = None, new: Any = None
    ) -> list[Node]:
        """Add the nodes of `listing` on these operands, and give its outputs. `new` gets what stands for each."""
        new = {} if new is None else new
        new.update(zip(listing.inputs, operands, strict=True))
        for node in listing.nodes:
            args: list[Any] = [new.get(x) for x in node.args]  # A nested node may be about to lose an operand.
            if replace and (found := replace(node, args)) is not None:
                new[node] = found
            elif node.spec is PICK and not isinstance(args[0], Node):
                new[node] = args[0][node.kw["position"]]
            elif node.spec is CONSTANT:
                new[node] = self.constant(node.value)
            else:
                self.nodes.append(Node(node.spec, args, node.kw, node.shape, node.dtype, node))
                new[node] = self.nodes[-1]
        return [new[y] for y in listing.outputs]


def rewritten(listing: Listing, replace: Callable[[Draft, Node, list[Node]], Any]) -> Listing:
    """A graph in which ``replace(draft, node, operands)`` stands for each node for which that is not None."""
    draft = Draft()

    def on_behalf(node: Node, args: list[Node]) -> Any:
        draft.like = node
        return replace(draft, node, args)

    return draft.listing(listing.name, listing.inputs, draft.splice(listing, listing.inputs, on_behalf))


def has_nested(listing: Listing) -> bool:
    """Whether a graph has a node that holds graphs."""
    return any(map(form_of, listing.nodes))


def map_inner(listing: Listing, change: Callable[[Listing], Listing]) -> Listing:
    """The graph, with `change` applied to each graph that its nodes hold."""
    changed = functools.cache(lambda form: form.map(change))

    def replace(draft: Draft, node: Node, args: list[Node]) -> Node | None:
        return draft.add(node.spec, args, form=changed(form)) if (form := form_of(node)) else None

    return rewritten(listing, replace) if has_nested(listing) else listing
