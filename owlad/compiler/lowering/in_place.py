"""Decide when an array's memory may be overwritten, and rescue what still has to be read from it."""

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any

from owlad.compiler.graph.nodes import Node
from owlad.compiler.lowering import nests
from owlad.compiler.lowering.builder import LoopBuilder
from owlad.compiler.lowering.fusion import FUSIBLE
from owlad.compiler.lowering.ir import Buffer, Nest, Ref, is_dense


def own_array(builder: LoopBuilder, node: Node) -> Ref | None:
    """The array of `node`, if that is the whole of a buffer that this graph owns."""
    array = builder.arrays.get(node)
    if array is None or array.buffer not in builder.owned or array.buffer.size != node.size:
        return None
    return array if not array.offset and array.at is None and is_dense(array, node.shape) else None


def to_rescue(builder: LoopBuilder, buffer: Buffer, also: Collection[Node] = ()) -> list[Node]:
    """The nodes to store elsewhere, so that `buffer` is not needed by any later node or by those in `also`.

    A value that is still to be computed from the buffer is stored itself, or else what it reads is, if that is less.
    """
    found = {x: None for x in builder.tenants[buffer] if builder.arrays[x].buffer is buffer}
    queue, cheapest = list(found), {x: {x: None} for x in found}
    while queue:
        for user in builder.users[queue.pop()]:
            if builder.order[user] < builder.now and _is_fused(builder, user) and user not in found:
                found[user] = None
                queue.append(user)
    for node in sorted(found.keys() - cheapest.keys(), key=builder.order.__getitem__):
        read = {x: None for operand in node.args for x in cheapest.get(operand, ())}
        cheapest[node] = read if sum(x.size for x in read) < node.size else {node: None}
    needed = [x for x in found if x in also or _is_needed_later(builder, x)]
    return list({x: None for node in needed for x in cheapest[node]})


def _is_fused(builder: LoopBuilder, node: Node) -> bool:
    return builder.kinds[node] in FUSIBLE and not builder.is_known(node)


def _is_needed_later(builder: LoopBuilder, node: Node) -> bool:
    users = builder.users[node]
    return node in builder.outputs or (bool(users) and builder.order[users[-1]] > builder.now)


def claim(builder: LoopBuilder, node: Node, also: Collection[Node], budget: float) -> Ref | None:
    """The array of `node`, to be overwritten; None if more than `budget` entries would have to be rescued first.

    `also` has the nodes that the caller will read after it has begun to write.
    """
    if builder.is_small(node) or (array := own_array(builder, node)) is None:
        return None
    rescued = to_rescue(builder, array.buffer, also)
    if sum(x.size for x in rescued) > budget:
        return None
    for x in rescued:
        builder.store(x)
    builder.tenants[array.buffer] = []
    return array


def claim_or_copy(builder: LoopBuilder, node: Node, also: Collection[Node]) -> Ref:
    """An array that holds `node`, and that may be overwritten."""
    return claim(builder, node, also, node.size - 1) or builder.copy(node, builder.new_array(node.shape, node.dtype))


def clashes(nest: Nest, is_fresh: bool) -> list[Any]:
    """What a nest reads from the buffer that it writes.

    It may read the very entry that it is about to write, if that `is_fresh`: if no earlier write has reached it.
    """
    return [x for x in nest.reads(nest.out.buffer) if not (is_fresh and nest.at is None and x == nest.out)]


def staging_cost(nest: Nest, refs: Sequence[Any]) -> float:
    """The entries that `stage` would copy; infinite if it cannot tell which entries are read."""
    return sum(math.prod(_reach(nest, x)) if type(x) is Ref else math.inf for x in refs)


def _reach(nest: Nest, ref: Ref) -> list[int]:
    return [n if stride else 1 for n, stride in zip(nest.extents, ref.strides, strict=True)]


def stage(builder: LoopBuilder, nest: Nest, refs: Sequence[Ref]) -> None:
    """Copy what clashes in a nest, such as the pivot's row and column, and let the nest read the copies."""
    out, copies = nest.out, {}
    for ref in refs:
        copy = builder.new_array(shape := _reach(nest, ref), ref.buffer.dtype)
        builder.loop(shape, functools.partial(lambda ref, scope, point: scope.load(ref, point), ref), copy)
        copies[ref] = copy._replace(strides=tuple(s if n > 1 else 0 for s, n in zip(copy.strides, shape, strict=True)))
    nests.change_refs(nest, lambda ref: copies.get(ref, ref))
    nest.out = out


def store_over_operand(builder: LoopBuilder, node: Node) -> None:
    """Store an elementwise result, over an operand that is then dead if there is one. That keeps a carry in cache."""
    out = builder.new_array(node.shape, node.dtype)
    nest = builder.nest(node.shape, lambda scope, point: builder.compute(scope, node, point), out, None)
    for buffer in dict.fromkeys(ref.buffer for ref in nest.refs()[1:]):
        if buffer in builder.owned and (buffer.dtype, buffer.size) == (node.dtype, node.size):
            same = nest.out._replace(buffer=buffer)
            if all(x == same for x in nest.reads(buffer)) and not to_rescue(builder, buffer):
                nest.out, out, builder.tenants[buffer] = same, out._replace(buffer=buffer), []
                break
    builder.run(nest)
    builder.place(node, out)
