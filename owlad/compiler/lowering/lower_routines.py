"""Lower the ops that call a C routine, as the factorisations and solves of linear algebra do."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.compiler.graph.nodes import Node, constant
from owlad.compiler.lowering import calls, routines
from owlad.compiler.lowering.builder import LoopBuilder, Place
from owlad.compiler.lowering.ir import Address, Check, Offset, Ref, Status


def routine(builder: LoopBuilder, node: Node) -> None:
    """Put the operands in memory, call the routine, and stop if it fails."""
    used, structure = routines.instance(node), node.spec.structure
    assert used is not None
    given = [
        constant(np.broadcast_to(x.dtype.type(0), x.shape)) if a.name == "_" else builder.array(x, dense=True)
        for x, a in zip(node.args, used.operands, strict=True)
    ]
    operands = [x for x in given if type(x) is Ref]
    results, scratch = (
        [builder.new_array(x.lead + x.core, x.dtype) for x in xs] for xs in (used.results, used.scratch)
    )
    arrays = [x.address() for x in (*operands, *results, *scratch)]
    known = builder.program.routines
    name = known.setdefault(
        routines.definition(structure.body, used), f"{builder.target.prefix}{structure.name}{len(known)}"
    )
    if builder.target.hosted and builder.in_loop:
        _call_or_raise(builder, node, given, name, arrays)
    else:
        builder.top.add(Check(f"{name}({_fields(0, len(arrays))})", arrays, status=Status.ROUTINE))
    if node.dtype is None:
        builder.bind_results(node, [Place(array=x) for x in results])
    else:
        builder.place(node, results[0])


def _call_or_raise(builder: LoopBuilder, node: Node, given: Sequence[Any], name: str, arrays: list[Address]) -> None:
    """Call a routine, and have Python judge its operands if it fails. That spares running a long loop again."""
    offsets = [Offset(x.buffer, x.offset, x.at) for x in given if type(x) is Ref]
    form = f"OWLAD_RARELY({name}({_fields(len(offsets), len(arrays))})) && ({{}}, 1)"
    calls.call(builder.program, builder.top, calls.Failed(node, given), [*offsets, *arrays], form, len(offsets))


def _fields(first: int, count: int) -> str:
    return ", ".join(f"{{{k}}}" for k in range(first, first + count))
