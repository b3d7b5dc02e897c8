"""Lower the ops that call a C routine, as the factorisations and solves of linear algebra do."""

import math

from owlad.compiler.graph.nodes import Node
from owlad.compiler.lowering import routines
from owlad.compiler.lowering.builder import LoopBuilder
from owlad.compiler.lowering.ir import Address, Buffer, Ref, contiguous


def _new(x: routines.Array) -> Ref:
    shape = x.lead + x.core
    return Ref(Buffer("work", x.dtype, max(math.prod(shape), 1)), 0, contiguous(shape))


def routine(builder: LoopBuilder, node: Node) -> None:
    """Put the operands in memory, call the routine, and stop if it fails."""
    used, structure = routines.instance(node), node.spec.structure
    assert used is not None
    operands = [builder.array(x, dense=True) for x, a in zip(node.args, used.operands, strict=True) if a.name != "_"]
    if node.dtype is None:
        results = builder.tuples[node] = list(map(_new, used.results))
    else:
        results = [builder.arrays.setdefault(node, builder.new_array(node))]
    arrays = [Address(x.buffer, x.offset) for x in (*operands, *results, *map(_new, used.scratch))]
    known = builder.program.routines
    name = known.setdefault(
        routines.definition(structure.body, used), f"{builder.target.prefix}{structure.name}{len(known)}"
    )
    fields = ", ".join(f"{{{k}}}" for k in range(len(arrays)))
    builder.top.emit(f"if ({name}({fields})) return {routines.FAILED};", arrays)


def pick(builder: LoopBuilder, node: Node) -> None:
    """One of a routine's several results."""
    builder.arrays[node] = builder.tuples[node.args[0]][node.kw["position"]]
