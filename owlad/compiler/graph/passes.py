"""Passes that shrink a graph without changing its values or its derivatives.

Only rewrites that are exact for every float, NaN and inf included, are made: x·1 becomes x, but
x·0 and x − x stay.
"""

from typing import Any

import numpy as np

from owlad.compiler.graph.nodes import CONSTANT, PICK, Listing, Node, constant
from owlad.core.spec import BUILTIN
from owlad.modes.snapshots import freeze

_FOLD_LIMIT = 1 << 16

# The constant that makes an op the identity, and the sides on which it may stand.
_NEUTRAL = {"mul": (1, (0, 1)), "div": (1, (1,)), "pow": (1, (1,)), "sub": (0, (1,)), "gate": (1, (1,))}


def optimise(listing: Listing) -> Listing:
    """Fold constants, simplify, share common subexpressions, and drop dead code."""
    rewriter = _Rewriter()
    new = {x: x for x in listing.inputs}
    for node in without_dead_code(listing).nodes:
        if node.spec is CONSTANT:
            new[node] = rewriter.constant(node.value)
        else:
            new[node] = rewriter.add(
                Node(node.spec, [new[x] for x in node.args], node.kw, node.shape, node.dtype, node)
            )
    return without_dead_code(listing._replace(nodes=rewriter.nodes, outputs=[new[x] for x in listing.outputs]))


def without_dead_code(listing: Listing) -> Listing:
    """Only the nodes that an output, a guard or an effect needs."""
    needed, nodes = set(listing.outputs), []
    for node in reversed(listing.nodes):
        if node in needed or node.stays:
            needed.update(node.args)
            nodes.append(node)
    return listing._replace(nodes=nodes[::-1])


class _Rewriter:
    """Builds the new list, one node at a time."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._shared: dict[Any, Node] = {}

    def _share(self, key: Any, node: Node) -> Node:
        if node.spec.effect or self._shared.setdefault(key, node) is node:
            self.nodes.append(node)
            return node
        return self._shared[key]

    def constant(self, value: Any) -> Node:
        """A constant. One that repeats along an axis, as the seed of a sum does, becomes a broadcast."""
        core = _without_repeats(value) if type(value) is np.ndarray and value.size > 1 else value
        node = self._share(freeze(core), constant(core))
        return node if core is value else self._broadcast(node, constant(value))

    def _broadcast(self, x: Node, like: Node) -> Node:
        if x.shape == like.shape:
            return x
        return self.add(Node(BUILTIN["broadcast"], [x], {"shape": like.shape}, like.shape, x.dtype, like))

    def add(self, node: Node) -> Node:
        """The node to use for `node`, whose operands are already rewritten."""
        label, args = node.label, node.args
        foldable = node.dtype is not None and node.size <= _FOLD_LIMIT and label != "broadcast" and not node.stays
        if foldable and all(x.spec is CONSTANT for x in args):
            with np.errstate(all="ignore"):
                return self.constant(node.spec.ff(*[x.value for x in args], **node.kw))
        if node.spec.pointwise and label != "broadcast" and any(x.label == "broadcast" for x in args):
            # The op broadcasts by itself, so it can work on the smaller arrays.
            cores = [x.args[0] if x.label == "broadcast" and _is_strong(x.args[0]) else x for x in args]
            if cores != args:
                shape = np.broadcast_shapes(*[x.shape for x in cores])
                return self._broadcast(self.add(Node(node.spec, cores, node.kw, shape, node.dtype, node)), node)
        if label == "matmul" and all(len(x.shape) > 1 for x in args) and args[0].shape[-1] == 1:
            # An outer product is elementwise, and so can be fused.
            return self.add(Node(BUILTIN["mul"], args, {}, node.shape, node.dtype, node))
        same = _identity(node)
        if same is not None and (same.shape, same.dtype) == (node.shape, node.dtype):
            return same
        if label in ("reshape", "broadcast") and args[0].label == label:
            return self.add(Node(node.spec, args[0].args, node.kw, node.shape, node.dtype, node))
        if label in ("add", "mul") and node.dtype.kind != "c":
            args = sorted(args, key=id)
        return self._share((node.spec, tuple(args), freeze(node.kw) if node.kw else None), node)


def _is_strong(x: Node) -> bool:
    return x.spec is not CONSTANT or hasattr(x.value, "dtype")


def _identity(node: Node) -> Node | None:
    """An operand that `node` may equal, if their types agree."""
    label, args = node.label, node.args
    if label in _NEUTRAL and node.dtype.kind != "c":
        neutral, sides = _NEUTRAL[label]
        for side in sides:
            x = args[side]
            if x.spec is CONSTANT and not x.shape and x.value == neutral and not np.signbit(np.real(x.value)):
                return args[1 - side]
    if label in ("positive", "cast", "reshape", "broadcast"):
        return args[0]
    if label == "neg" and args[0].label == "neg":
        return args[0].args[0]
    return None


def _without_repeats(array: np.ndarray) -> Any:
    core = array
    for axis, n in enumerate(array.shape):
        first = np.take(core, [0], axis) if core.strides[axis] else core[(slice(None),) * axis + (slice(1),)]
        if n > 1 and (not core.strides[axis] or _same_bits(first, np.take(core, [-1], axis), core)):
            core = first
    return array if core.shape == array.shape else core.reshape(())[()] if core.size == 1 else core


def _same_bits(first: np.ndarray, last: np.ndarray, whole: np.ndarray) -> bool:
    return first.tobytes() == last.tobytes() and np.broadcast_to(first, whole.shape).tobytes() == whole.tobytes()


def values_only(listing: Listing) -> Listing:
    """The graph for a backend, which needs no derivatives: ops that only shape those are dropped."""
    new: dict[Node, Node] = {x: x for x in listing.inputs}
    nodes = []
    for node in listing.nodes:
        args = [new[x] for x in node.args]
        if node.label == "stop_gradient":
            new[node] = args[0]
        elif node.spec is PICK and args[0].label == "checkpoint":
            new[node] = args[0].args[node.kw["position"]]
        else:
            new[node] = node if node.spec is CONSTANT else Node(node.spec, args, node.kw, node.shape, node.dtype, node)
            nodes.append(new[node])
    return optimise(listing._replace(nodes=nodes, outputs=[new[x] for x in listing.outputs]))
