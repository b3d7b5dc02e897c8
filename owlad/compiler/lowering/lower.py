"""Turn a graph into a program, node by node."""

from owlad.compiler.graph.nodes import Listing, Node
from owlad.compiler.lowering import c_types, lower_reductions, lower_routines, lower_writes, parallel
from owlad.compiler.lowering.affine import ZERO
from owlad.compiler.lowering.builder import LoopBuilder, points
from owlad.compiler.lowering.fusion import FUSIBLE, Kind, choose_stored, classify
from owlad.compiler.lowering.ir import Buffer, Call, Program, Ref, Target, contiguous


def has_c_form(node: Node, target: Target | None = None) -> bool:
    """Whether `node` is computed in C, with no call to Python."""
    return classify(node, target or Target()) is not Kind.CALL


def lower(listing: Listing, target: Target) -> Program:
    """The program that computes a graph."""
    kinds = dict.fromkeys(listing.inputs, Kind.GIVEN) | {node: classify(node, target) for node in listing.nodes}
    stored, builder = choose_stored(listing, kinds, target), LoopBuilder(kinds, target)
    program = builder.program
    for i, node in enumerate(listing.inputs):
        program.held[node] = builder.arrays[node] = Ref(
            Buffer("input", node.dtype, node.size, i), 0, contiguous(node.shape)
        )
    for i, node in enumerate(listing.outputs):
        in_c = node.dtype in c_types.TYPES and kinds[node] is not Kind.CALL
        program.outputs.append(output := Buffer("output", node.dtype, node.size, i) if in_c else node)
        if isinstance(output, Buffer):
            builder.homes.setdefault(node, output)

    for node in listing.nodes:
        builder.top.source = node.source
        if kinds[node] not in FUSIBLE:
            _LOWER[kinds[node]](builder, node)
        elif node.size <= target.unroll:
            builder.cells[node] = [builder.compute(builder.top, node, point) for point in points(node.shape)]
        elif node in stored:
            builder.arrays[node] = builder.copy(node, builder.new_array(node))

    for node, output in zip(listing.outputs, program.outputs, strict=True):
        if isinstance(output, Buffer) and getattr(builder.arrays.get(node), "buffer", None) is not output:
            builder.top.source = node.source
            builder.homes.pop(node, None)
            builder.copy(node, Ref(output, 0, contiguous(node.shape)))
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


def _call(builder: LoopBuilder, node: Node) -> None:
    held = (Kind.GIVEN, Kind.CALL)
    builder.program.steps.append(Call(node, [x if builder.kinds[x] in held else builder.array(x) for x in node.args]))


def _guard(builder: LoopBuilder, node: Node) -> None:
    builder.top.emit(
        "if ({0} != {1}) return 1;", [builder.entry(builder.top, x, (ZERO,) * len(x.shape)) for x in node.args]
    )


def _reshape(builder: LoopBuilder, node: Node) -> None:
    (a,) = node.args
    if node.size <= builder.target.unroll:
        builder.cells[node] = [builder.entry(builder.top, a, point) for point in points(a.shape)]
        return
    if node in builder.homes and a not in builder.arrays:
        builder.homes.setdefault(a, builder.homes[node])
    builder.arrays[node] = builder.array(a, dense=True)._replace(strides=contiguous(node.shape))


_LOWER = {
    Kind.GIVEN: lambda builder, node: None,
    Kind.CALL: _call,
    Kind.GUARD: _guard,
    Kind.RESHAPE: _reshape,
    Kind.REDUCE: lower_reductions.reduce,
    Kind.PRODUCT: lower_reductions.product,
    Kind.SCAN: lower_reductions.scan,
    Kind.ASSEMBLE: lower_writes.assemble,
    Kind.ROUTINE: lower_routines.routine,
    Kind.ROUTINE_RESULT: lower_routines.pick,
}
