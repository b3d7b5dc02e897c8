"""Turn a graph into a program, node by node."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.builders.writes import is_basic
from owlad.compiler import affine, forms
from owlad.compiler.affine import ZERO, Point
from owlad.compiler.fusion import FUSIBLE, Kind, choose_stored, classify, constant_indices
from owlad.compiler.nodes import Listing, Node
from owlad.compiler.program import Buffer, Call, Literal, Nest, Program, Ref, Target, contiguous
from owlad.compiler.values import Entry, Operand, Scope, Values, points
from owlad.maths.indexing import along
from owlad.maths.indices import Index

_MAX_BOXES = 9
_MAX_PARTIALS = 1 << 20


def lower(listing: Listing, target: Target) -> Program:
    """The program that computes a graph. Its work buffers are not yet placed."""
    kinds = dict.fromkeys(listing.inputs, Kind.GIVEN) | {node: classify(node, target) for node in listing.nodes}
    stored, values = choose_stored(listing, kinds, target), Values(kinds, target)
    program = values.program
    for i, node in enumerate(listing.inputs):
        program.held[node] = values.arrays[node] = Ref(
            Buffer("input", node.dtype, node.size, i), 0, contiguous(node.shape)
        )
    for i, node in enumerate(listing.outputs):
        in_c = node.dtype in forms.TYPES and kinds[node] is not Kind.CALL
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


def _reduce_into(
    values: Values, node: Node, extents: Sequence[int], axes: Sequence[int], label: str, entry: Entry
) -> None:
    """Make `node` the reduction of `entry` over `axes` of `extents`."""
    top, dtype, (combine, neutral) = values.top, node.dtype, forms.REDUCTIONS[label]
    neutral = bool(neutral > 0) if dtype == forms.BOOL else neutral
    kept = [k for k in range(len(extents)) if k not in axes]
    if max(node.size, math.prod(extents[k] for k in axes)) <= values.target.unroll:
        terms: dict[Point, list[Operand]] = {point: [] for point in points([extents[k] for k in kept])}
        for point in points(extents):
            terms[tuple(point[k] for k in kept)].append(top.cast(entry(top, point), dtype))
        form = forms.combiner(combine, dtype)
        values.cells[node] = [
            functools.reduce(lambda a, b: top.emit(form, [a, b], dtype), row or [Literal(neutral, dtype)])
            for row in terms.values()
        ]
        return

    def fill(array: Ref, size: int) -> None:
        values.loop([size], lambda scope, point: Literal(neutral, dtype), array._replace(strides=(1,)))

    out = values.arrays[node] = values.new_array(node)
    if not math.prod(extents):
        fill(out, node.size)
        return
    strides = dict(zip(kept, contiguous([extents[k] for k in kept]), strict=True))
    nest = values.nest(
        extents, entry, out._replace(strides=tuple(strides.get(k, 0) for k in range(len(extents)))), combine
    )
    if not nest.out.strides[0]:  # The parts would all write the same entries.
        nest.parts = min(nest.parts, _MAX_PARTIALS // node.size or 1, math.isqrt(nest.extents[0]))
    if nest.parts == 1 or nest.out.strides[0]:
        fill(out, node.size)
        values.run(nest)
        return
    partials = Ref(Buffer("work", dtype, nest.parts * node.size), 0, (node.size, 1))
    nest.out, nest.part_stride = nest.out._replace(buffer=partials.buffer), node.size
    fill(partials, partials.buffer.size)
    values.run(nest)
    fill(out, node.size)
    total = values.nest(
        [nest.parts, node.size], lambda scope, p: scope.load(partials, p), out._replace(strides=(0, 1)), combine
    )
    total.parts = 1
    values.run(total)


def _reduce(values: Values, node: Node) -> None:
    if node.label in forms.REDUCTIONS:
        (a,) = node.args
        _reduce_into(values, node, a.shape, node.kw["axis"], node.label, functools.partial(values.broadcast, a))
    else:
        {"l2norm": _norm, "trace": _trace}[node.label](values, node)


def _trace(values: Values, node: Node) -> None:
    (a,), offset = node.args, node.kw["offset"]
    row, column = max(-offset, 0), max(offset, 0)

    def entry(scope: Scope, point: Point) -> Operand:
        return values.entry(scope, a, (*point[:-1], point[-1].scaled(row, 1), point[-1].scaled(column, 1)))

    length = max(min(a.shape[-2] - row, a.shape[-1] - column), 0)
    _reduce_into(values, node, [*node.shape, length], [len(node.shape)], "sum", entry)


def _norm(values: Values, node: Node) -> None:
    """m·√Σ(a/m)², with m the largest |a|, so that no square overflows or underflows."""
    (a,), axes = node.args, node.kw["axis"]

    def part(scope: Scope, form: str, *operands: Operand) -> Operand:
        return scope.emit(forms.for_dtype(form, node.dtype), [scope.cast(x, node.dtype) for x in operands], node.dtype)

    def scaled_square(scope: Scope, point: Point) -> Operand:
        m = values.entry(scope, largest, tuple(p for k, p in enumerate(point) if k not in axes))
        return part(
            scope,
            "{0} * {0}",
            part(scope, "({1} > 0) & ({1} < INFINITY) ? {0} / {1} : 1", values.entry(scope, a, point), m),
        )

    largest, squares = (Node(node.spec, (), {}, node.shape, node.dtype) for _ in range(2))
    values.kinds[largest] = values.kinds[squares] = Kind.REDUCE
    _reduce_into(
        values, largest, a.shape, axes, "max", lambda scope, p: part(scope, "fabs@({0})", values.entry(scope, a, p))
    )
    _reduce_into(values, squares, a.shape, axes, "sum", scaled_square)

    def norm(scope: Scope, point: Point) -> Operand:
        return part(
            scope, "{1} == 0 ? 0 : {0} * sqrt@({1})", *(values.entry(scope, x, point) for x in (largest, squares))
        )

    values.loop(node.shape, norm, out := values.new_array(node))
    values.arrays[node] = out


def _product(values: Values, node: Node) -> None:
    a, b = node.args

    def term(scope: Scope, point: Point) -> Operand:
        *outer, k = point
        j = [outer.pop()] if len(b.shape) > 1 else []
        i = [outer.pop()] if len(a.shape) > 1 else []
        left = values.broadcast(a, scope, (*outer, *i, k))
        right = values.broadcast(b, scope, (*outer, k, *j))
        return scope.emit(
            forms.combiner("mul", node.dtype), [scope.cast(x, node.dtype) for x in (left, right)], node.dtype
        )

    _reduce_into(values, node, [*node.shape, a.shape[-1]], [len(node.shape)], "sum", term)


def _scan(values: Values, node: Node) -> None:
    """Running sums and products, and the recurrence c_k = a_k c_(k−1) + b_k, computed in place."""
    axis, out = node.kw.get("axis", -1) % len(node.shape), values.new_array(node)
    values.loop(node.shape, functools.partial(values.broadcast, node.args[-1]), out)
    values.arrays[node] = out
    extents = [n - (k == axis) for k, n in enumerate(node.shape)]
    if node.size and math.prod(extents):
        scope, before = Scope([], len(extents)), affine.counters(extents)
        here = tuple(p.scaled(int(k == axis), 1) for k, p in enumerate(before))
        term = scope.load(out, before)
        if node.label == "recurrence":
            factor = scope.cast(values.broadcast(node.args[0], scope, here), node.dtype)
            term = scope.emit(forms.combiner("mul", node.dtype), [factor, term], node.dtype)
        combine = "mul" if node.label == "cumprod" else "add"
        values.run(Nest(extents, scope.statements, term, affine.locate(out, here, len(extents)), combine, serial=True))


def _pieces(node: Node) -> list[tuple[Index, Node]]:
    """An array that is put together from others, as (index, value) in the order of writing."""
    if node.label == "stack":
        return [(along(node.kw["axis"], i), x) for i, x in enumerate(node.args)]
    if node.label == "concatenate":
        ends = itertools.pairwise([0, *itertools.accumulate(x.shape[node.kw["axis"]] for x in node.args)])
        return [(along(node.kw["axis"], slice(*pair)), x) for pair, x in zip(ends, node.args, strict=True)]
    indices = constant_indices(node) or []
    return list(zip([(...,), *indices] if node.label == "put" else indices, node.args, strict=False))


def _assemble(values: Values, node: Node) -> None:
    pieces, adding = [(index, x) for index, x in _pieces(node) if x.size], node.label == "scatter"
    if node.size <= values.target.unroll:
        _assemble_cells(values, node, pieces, adding)
        return
    out = values.new_array(node)
    if not (len(pieces) <= _MAX_BOXES and _assemble_boxes(values, node, pieces, adding, out)):
        if adding:
            values.loop(node.shape, lambda scope, point: Literal(0, node.dtype), out)
        for index, x in pieces:
            _write(values, node, out, index, x, "add" if adding else None)
    values.arrays[node] = out


def _write(values: Values, node: Node, out: Ref, index: Index, x: Node, combine: str | None) -> None:
    shape, entry = np.broadcast_to(False, node.shape)[index].shape, functools.partial(values.broadcast, x)
    if is_basic(index):
        values.loop(
            shape,
            entry,
            affine.locate(out, affine.select(node.shape, index, affine.counters(shape)), len(shape)),
            combine,
        )
    else:
        at = values.positions(node.shape, index)
        values.loop(
            shape or [1],
            entry,
            out._replace(strides=(0,) * (len(shape) or 1)),
            combine,
            at._replace(strides=at.strides or (0,)),
        )


def _assemble_cells(values: Values, node: Node, pieces: list[tuple[Index, Node]], adding: bool) -> None:
    top = values.top
    cells: list[Any] = [None] * node.size
    for index, x in pieces:
        targets = np.asarray(np.arange(node.size).reshape(node.shape)[index])
        for target, point in zip(targets.flat, points(targets.shape), strict=True):
            cell = top.cast(values.broadcast(x, top, point), node.dtype)
            if adding and cells[target] is not None:
                cell = top.emit(forms.combiner("add", node.dtype), [cells[target], cell], node.dtype)
            cells[target] = cell
    values.cells[node] = [Literal(0, node.dtype) if cell is None else cell for cell in cells]


def _assemble_boxes(values: Values, node: Node, pieces: list[tuple[Index, Node]], adding: bool, out: Ref) -> bool:
    """Cut the array along the edges of its slices, so that each entry is written once. False if that cannot be done."""
    if not all(is_basic(index) for index, _ in pieces):
        return False
    regions = [affine.region(node.shape, index) for index, _ in pieces]
    if any(span.step != 1 or not span for region in regions for span, _ in region):
        return False
    edges = [
        sorted({0, n, *(end for r in regions for end in (r[k][0].start, r[k][0].stop))})
        for k, n in enumerate(node.shape)
    ]
    if math.prod(len(cuts) - 1 for cuts in edges) > _MAX_BOXES:
        return False

    def entry(box: Sequence[tuple[int, int]], scope: Scope, point: Point) -> Operand:
        covering = [
            i for i, r in enumerate(regions) if all(low in span for (low, _), (span, _) in zip(box, r, strict=True))
        ]
        terms = []
        for i in covering if adding else covering[-1:]:
            (index, x), region = pieces[i], regions[i]
            inner = [ZERO] * np.broadcast_to(False, node.shape)[index].ndim
            for position, (low, _), (span, axis) in zip(point, box, region, strict=True):
                if axis is not None:
                    inner[axis] = position.scaled(low - span.start, 1)
            terms.append(scope.cast(values.broadcast(x, scope, tuple(inner)), node.dtype))
        add = forms.combiner("add", node.dtype)
        return functools.reduce(lambda a, b: scope.emit(add, [a, b], node.dtype), terms or [Literal(0, node.dtype)])

    for box in itertools.product(*map(itertools.pairwise, edges)):
        corner = sum(low * stride for (low, _), stride in zip(box, out.strides, strict=True))
        values.loop([high - low for low, high in box], functools.partial(entry, box), out._replace(offset=corner))
    return True


_LOWER = {
    Kind.GIVEN: lambda values, node: None,
    Kind.CALL: _call,
    Kind.GUARD: _guard,
    Kind.RESHAPE: _reshape,
    Kind.REDUCE: _reduce,
    Kind.PRODUCT: _product,
    Kind.SCAN: _scan,
    Kind.ASSEMBLE: _assemble,
}
