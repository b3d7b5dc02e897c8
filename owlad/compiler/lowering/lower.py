"""Turn a graph into a program, node by node."""

from owlad.compiler.graph.nodes import Listing, Node
from owlad.compiler.lowering import c_types, lower_reductions, lower_writes, parallel
from owlad.compiler.lowering.affine import ZERO
from owlad.compiler.lowering.builder import Values, points
from owlad.compiler.lowering.fusion import FUSIBLE, Kind, choose_stored, classify
from owlad.compiler.lowering.ir import Buffer, Call, Program, Ref, Target, contiguous


def lower(listing: Listing, target: Target) -> Program:
    """The program that computes a graph."""
    kinds = dict.fromkeys(listing.inputs, Kind.GIVEN) | {node: classify(node, target) for node in listing.nodes}
    stored, values = choose_stored(listing, kinds, target), Values(kinds, target)
    program = values.program
    for i, node in enumerate(listing.inputs):
        program.held[node] = values.arrays[node] = Ref(
            Buffer("input", node.dtype, node.size, i), 0, contiguous(node.shape)
        )
    for i, node in enumerate(listing.outputs):
        in_c = node.dtype in c_types.TYPES and kinds[node] is not Kind.CALL
        program.outputs.append(output := Buffer("output", node.dtype, node.size, i) if in_c else node)
        if isinstance(output, Buffer):
            values.homes.setdefault(node, output)

    for node in listing.nodes:
        values.top.source = node.source
        if kinds[node] not in FUSIBLE:
            _LOWER[kinds[node]](values, node)
        elif node.size <= target.unroll:
            values.cells[node] = [values.compute(values.top, node, point) for point in points(node.shape)]
        elif node in stored:
            values.arrays[node] = values.copy(node, values.new_array(node))

    for node, output in zip(listing.outputs, program.outputs, strict=True):
        if isinstance(output, Buffer) and getattr(values.arrays.get(node), "buffer", None) is not output:
            values.top.source = node.source
            values.homes.pop(node, None)
            values.copy(node, Ref(output, 0, contiguous(node.shape)))
    _drop_unused(program)
    parallel.gather(program, target)
    program.allocate()
    return program


def _drop_unused(program: Program) -> None:
    used: set[int] = set()
    steps = []
    for step in reversed(program.steps):
        if isinstance(step, Call) or step.dtype is None or id(step) in used:
            used.update(map(id, step.operands))
            steps.append(step)
    program.steps = steps[::-1]


def _call(values: Values, node: Node) -> None:
    held = (Kind.GIVEN, Kind.CALL)
    values.program.steps.append(Call(node, [x if values.kinds[x] in held else values.array(x) for x in node.args]))


def _guard(values: Values, node: Node) -> None:
    values.top.emit(
        "if ({0} != {1}) return 1;", [values.entry(values.top, x, (ZERO,) * len(x.shape)) for x in node.args]
    )


def _reshape(values: Values, node: Node) -> None:
    (a,) = node.args
    if node.size <= values.target.unroll:
        values.cells[node] = [values.entry(values.top, a, point) for point in points(a.shape)]
        return
    if node in values.homes and a not in values.arrays:
        values.homes.setdefault(a, values.homes[node])
    values.arrays[node] = values.array(a, dense=True)._replace(strides=contiguous(node.shape))


_LOWER = {
    Kind.GIVEN: lambda values, node: None,
    Kind.CALL: _call,
    Kind.GUARD: _guard,
    Kind.RESHAPE: _reshape,
    Kind.REDUCE: lower_reductions.reduce,
    Kind.PRODUCT: lower_reductions.product,
    Kind.SCAN: lower_reductions.scan,
    Kind.ASSEMBLE: lower_writes.assemble,
}
