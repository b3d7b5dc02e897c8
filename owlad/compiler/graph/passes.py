"""Passes that shrink a graph without changing its values or its derivatives.

Only rewrites that are exact for every float, NaN and inf included, are made: x·1 becomes x, but
x·0 and x − x stay.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from owlad.compiler.graph.blocks import NEW_STACK
from owlad.compiler.graph.editing import map_inner
from owlad.compiler.graph.nodes import CONSTANT, GUARD_TYPE, INPUT, PICK, Listing, Node, constant
from owlad.kinks.sides import CHECKS
from owlad.maths.forms import Product
from owlad.maths.ops.arithmetic import mul
from owlad.maths.ops.shapes import broadcast_op
from owlad.tracing.constants.keys import constant_key

_FOLD_LIMIT = 1 << 16
_BROADCAST = broadcast_op.spec


Expand = Callable[[Node], Listing | None]
"""Gives the graph that replaces a node, or None to keep the node."""


def _without_check(node: Node) -> Listing | None:
    """Replace an op that checks for a kink by its operands."""
    return _operands_of(node) if node.spec in CHECKS else None


def optimise(listing: Listing, expand: Expand = _without_check) -> Listing:
    """Build a graph again: `expand` nodes, fold constants, simplify, share subexpressions, and drop dead code."""
    rewriter = _Rewriter(expand)
    outputs = rewriter.splice(without_dead_code(listing), listing.inputs)
    return without_dead_code(listing._replace(nodes=rewriter.nodes, outputs=outputs))


def values_only(listing: Listing) -> Listing:
    """A graph that needs no derivatives: ops that are there only for their rules are dropped, at any depth."""
    listing = map_inner(listing, values_only)
    return optimise(listing, lambda node: _operands_of(node) if node.spec.laws.transparent else _without_check(node))


def _operands_of(node: Node) -> Listing:
    """The graph that returns the operands of `node` unchanged."""
    inputs = [Node(INPUT, (), {}, x.shape, x.dtype) for x in node.args]
    return Listing(node.spec.label, inputs, [], inputs)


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

    def __init__(self, expand: Expand) -> None:
        self.nodes: list[Node] = []
        self._expand = expand
        self._shared: dict[Any, Node] = {}

    def splice(self, listing: Listing, operands: Sequence[Node], within: Node | None = None) -> list[Node]:
        """Add the nodes of `listing` on these `operands`, and give its outputs. `within` is the node it replaces."""
        new: dict[Node, Any] = dict(zip(listing.inputs, operands, strict=True))
        expanded: set[Node] = set()
        for node in listing.nodes:
            args = [new[x] for x in node.args]
            if node.spec is CONSTANT:
                new[node] = self.constant(node.value)
            elif node.spec in (PICK, GUARD_TYPE) and node.args[0] in expanded:  # Its type is now certain.
                new[node] = args[0][node.kw["position"]] if node.spec is PICK else None
                expanded.add(node)
            elif inner := self._expand(copy := Node(node.spec, args, node.kw, node.shape, node.dtype, within or node)):
                outputs = self.splice(inner, args, copy)
                new[node] = outputs if node.dtype is None else outputs[0]
                expanded.add(node)
            else:
                new[node] = self.add(copy)
        return [new[x] for x in listing.outputs]

    def _share(self, key: Any, node: Node) -> Node:
        if node.spec.effect or node.spec is NEW_STACK or self._shared.setdefault(key, node) is node:
            self.nodes.append(node)
            return node
        return self._shared[key]

    def constant(self, value: Any) -> Node:
        """A constant. One that repeats along an axis, as the seed of a sum does, becomes a broadcast."""
        core = _without_repeats(value) if type(value) is np.ndarray and value.size > 1 else value
        node = self._share(constant_key(core), constant(core))
        return node if core is value else self._broadcast(node, constant(value))

    def _broadcast(self, x: Node, like: Node) -> Node:
        if x.shape == like.shape:
            return x
        return self.add(Node(_BROADCAST, [x], {"shape": like.shape}, like.shape, x.dtype, like))

    def add(self, node: Node) -> Node:
        """The node to use for `node`, whose operands are already rewritten."""
        spec, args = node.spec, node.args
        foldable = node.dtype is not None and node.size <= _FOLD_LIMIT and spec is not _BROADCAST and not node.stays
        if foldable and args and all(x.spec is CONSTANT for x in args):
            with np.errstate(all="ignore"):
                return self.constant(node.spec.ff(*[x.value for x in args], **node.kw))
        if spec.pointwise and spec.builtin and spec is not _BROADCAST and any(x.spec is _BROADCAST for x in args):
            # The op broadcasts by itself, so it can work on the smaller arrays. A user's op may hold arrays of its
            # own, which have the full shape.
            cores = [x.args[0] if x.spec is _BROADCAST and _is_strong(x.args[0]) else x for x in args]
            if cores != args:
                shape = np.broadcast_shapes(*[x.shape for x in cores])
                return self._broadcast(self.add(Node(node.spec, cores, node.kw, shape, node.dtype, node)), node)
        if type(spec.structure) is Product and all(len(x.shape) > 1 for x in args) and args[0].shape[-1] == 1:
            # An outer product is elementwise, and so can be fused.
            return self.add(Node(mul.spec, args, {}, node.shape, node.dtype, node))
        same = _identity(node)
        if same is not None and (same.shape, same.dtype) == (node.shape, node.dtype):
            return same
        if spec.laws.last_wins and args[0].spec is spec:
            return self.add(Node(node.spec, args[0].args, node.kw, node.shape, node.dtype, node))
        if spec.laws.commutative and node.dtype.kind != "c":
            args = sorted(args, key=id)
        return self._share((node.spec, tuple(args), constant_key(node.kw) if node.kw else None), node)


def _is_strong(x: Node) -> bool:
    """Whether `x` has a dtype of its own in NumPy's promotion, as all but Python's scalars do."""
    return x.spec is not CONSTANT or hasattr(x.value, "dtype")


def _identity(node: Node) -> Node | None:
    """The node that `node` equals by a law such as x·1 = x, provided that their shapes and dtypes agree."""
    laws, args = node.spec.laws, node.args
    if laws.neutral is not None and node.dtype.kind != "c":
        for side in (0, 1) if laws.commutative else (1,):
            x = args[side]
            if x.spec is CONSTANT and not x.shape and x.value == laws.neutral and not np.signbit(np.real(x.value)):
                return args[1 - side]
    if laws.involution and args[0].spec is node.spec:
        return args[0].args[0]
    return args[0] if laws.converts else None


def _without_repeats(array: np.ndarray) -> Any:
    """The smallest array that broadcasts to `array`."""
    core = array
    for axis, n in enumerate(array.shape):
        first = np.take(core, [0], axis) if core.strides[axis] else core[(slice(None),) * axis + (slice(1),)]
        if n > 1 and (not core.strides[axis] or _same_bits(first, np.take(core, [-1], axis), core)):
            core = first
    return array if core.shape == array.shape else core.reshape(())[()] if core.size == 1 else core


def _same_bits(first: np.ndarray, last: np.ndarray, whole: np.ndarray) -> bool:
    return first.tobytes() == last.tobytes() and np.broadcast_to(first, whole.shape).tobytes() == whole.tobytes()
