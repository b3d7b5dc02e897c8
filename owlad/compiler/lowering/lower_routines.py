"""Lower the ops that call a C routine, as the factorisations and solves of linear algebra do."""

from owlad.compiler.graph.nodes import Node
from owlad.compiler.lowering import routines
from owlad.compiler.lowering.builder import LoopBuilder, Place
from owlad.compiler.lowering.ir import Check, Status


def routine(builder: LoopBuilder, node: Node) -> None:
    """Put the operands in memory, call the routine, and stop if it fails."""
    used, structure = routines.instance(node), node.spec.structure
    assert used is not None
    operands = [builder.array(x, dense=True) for x, a in zip(node.args, used.operands, strict=True) if a.name != "_"]
    results, scratch = (
        [builder.new_array(x.lead + x.core, x.dtype) for x in xs] for xs in (used.results, used.scratch)
    )
    arrays = [x.address() for x in (*operands, *results, *scratch)]
    known = builder.program.routines
    name = known.setdefault(
        routines.definition(structure.body, used), f"{builder.target.prefix}{structure.name}{len(known)}"
    )
    fields = ", ".join(f"{{{k}}}" for k in range(len(arrays)))
    builder.top.add(Check(f"{name}({fields})", arrays, status=Status.ROUTINE))
    if node.dtype is None:
        builder.bind_results(node, [Place(array=x) for x in results])
    else:
        builder.place(node, results[0])
