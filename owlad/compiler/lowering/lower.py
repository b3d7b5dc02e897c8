"""Turn a graph into a program, node by node."""

import functools
from collections.abc import Callable
from typing import Any

from owlad.compiler.graph.nodes import Listing, Node
from owlad.compiler.lowering import (
    c_types,
    calls,
    in_place,
    lower_flow,
    lower_indices,
    lower_reductions,
    lower_routines,
    lower_stacks,
    lower_writes,
    memory,
    nests,
    parallel,
    rewrites,
)
from owlad.compiler.lowering.builder import LoopBuilder, points
from owlad.compiler.lowering.fusion import FUSIBLE, Kind, choose_stored, classify
from owlad.compiler.lowering.ir import Buffer, Check, Keep, Offset, Ref, Swap, contiguous, walk
from owlad.compiler.lowering.program import Program, Target
from owlad.compiler.lowering.scope import Scope


def has_c_form(node: Node, target: Target | None = None) -> bool:
    """Whether `node` is computed in C, with no call to Python. The nodes of its inner graphs may not be."""
    return classify(node, target or Target()) is not Kind.CALL


def lower(listing: Listing, target: Target) -> Program:
    """The program that computes a graph."""
    program = Program()
    builder = LoopBuilder(program, rewrites.prepared(listing, target), target, Scope(program.steps))
    for i, node in enumerate(listing.inputs):
        builder.held[node] = Buffer("input", node.dtype, node.size, i)
        builder.place(node, Ref(builder.held[node], 0, contiguous(node.shape)))
    _lower_nodes(builder)
    swapped = {x for step in walk(program.steps) if type(step) is Swap for x in step.uses()}
    program.outputs = [_output(builder, i, node, swapped) for i, node in enumerate(builder.listing.outputs)]
    memory.drop_unused(program.steps)
    nests.share(program.steps)
    parallel.gather(program.steps, target)
    memory.allocate(program)
    return program


def _lower_nodes(builder: LoopBuilder) -> None:
    stored = choose_stored(builder.listing, builder.kinds, builder.target)
    for now, node in enumerate(builder.listing.nodes):
        builder.now, builder.top.source, kind = now, node.source or builder.top.source, builder.kinds[node]
        if kind in _LOWER:
            _LOWER[kind](builder, node)
        if kind not in FUSIBLE:
            continue
        if builder.is_small(node):
            builder.cells[node] = [builder.compute(builder.top, node, point) for point in points(node.shape)]
            if node.dtype == c_types.I64 and not node.shape:
                lower_indices.note_bounds(builder, node)
        elif node in stored and builder.in_loop:
            in_place.store_over_operand(builder, node)
        elif node in stored:
            builder.store(node)


def _output(builder: LoopBuilder, number: int, node: Node, swapped: set[Buffer]) -> Any:
    """Where the caller finds an output. A work buffer that holds it, and is never swapped, becomes its memory."""
    builder.top.source, held = node.source, builder.held.get(node, node)
    if node.dtype not in c_types.TYPES or builder.kinds[node] is Kind.CALL:
        builder.top.add(Keep("", [Offset(held)] if type(held) is Buffer else []))
        return held
    array = in_place.own_array(builder, node)
    if array is None or array.buffer in swapped:
        array = builder.copy(node, builder.new_array(node.shape, node.dtype))
    builder.owned.remove(array.buffer)
    array.buffer.role, array.buffer.number = "output", number
    return array.buffer


def _guard(builder: LoopBuilder, node: Node) -> None:
    builder.top.add(Check("{0} != {1}", [builder.entries(x)[0] for x in node.args]))


def _reshape(builder: LoopBuilder, node: Node) -> None:
    (a,) = node.args
    if builder.is_small(node):
        builder.cells[node] = builder.entries(a)
    else:
        builder.place(node, builder.array(a, dense=True)._replace(strides=contiguous(node.shape)))


_LOWER: dict[Kind, Callable[[LoopBuilder, Node], None]] = {
    Kind.CALL: calls.apply,
    Kind.GUARD: _guard,
    Kind.RESHAPE: _reshape,
    Kind.SLICE: lower_indices.slice_at,
    Kind.GATHER: lower_indices.gather,
    Kind.REDUCE: lower_reductions.reduce,
    Kind.PRODUCT: lower_reductions.product,
    Kind.SCAN: lower_reductions.scan,
    Kind.ASSEMBLE: lower_writes.assemble,
    Kind.ROUTINE: lower_routines.routine,
    Kind.LOOP: functools.partial(lower_flow.loop, _lower_nodes),
    Kind.BRANCH: functools.partial(lower_flow.branch, _lower_nodes),
    Kind.NEW_STACK: lower_stacks.new_stack,
    Kind.PUSH: lower_stacks.push,
    Kind.HEIGHT: lower_stacks.height,
    Kind.ROW: lower_stacks.row,
}
