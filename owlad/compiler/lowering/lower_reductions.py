"""Lower the ops that run along an axis: reductions, products and scans."""

import functools
import math
from collections.abc import Sequence

from owlad.compiler.graph.nodes import Node
from owlad.compiler.lowering import affine, c_types
from owlad.compiler.lowering.affine import Point
from owlad.compiler.lowering.builder import Entry, Operand, Scope, Values, points
from owlad.compiler.lowering.fusion import Kind
from owlad.compiler.lowering.ir import Literal, Nest, contiguous


def _reduce_into(
    values: Values, node: Node, extents: Sequence[int], axes: Sequence[int], label: str, entry: Entry
) -> None:
    """Make `node` the reduction of `entry` over `axes` of `extents`."""
    top, dtype, (combine, neutral) = values.top, node.dtype, c_types.REDUCTIONS[label]
    neutral = bool(neutral > 0) if dtype == c_types.BOOL else neutral
    kept = [k for k in range(len(extents)) if k not in axes]
    if max(node.size, math.prod(extents[k] for k in axes)) <= values.target.unroll:
        terms: dict[Point, list[Operand]] = {point: [] for point in points([extents[k] for k in kept])}
        for point in points(extents):
            terms[tuple(point[k] for k in kept)].append(top.cast(entry(top, point), dtype))
        form = c_types.combiner(combine, dtype)
        values.cells[node] = [
            functools.reduce(lambda a, b: top.emit(form, [a, b], dtype), row or [Literal(neutral, dtype)])
            for row in terms.values()
        ]
        return

    out = values.arrays[node] = values.new_array(node)
    if not math.prod(extents):
        values.loop(node.shape, lambda scope, point: Literal(neutral, dtype), out)
        return
    strides = dict(zip(kept, contiguous([extents[k] for k in kept]), strict=True))
    spread = out._replace(strides=tuple(strides.get(k, 0) for k in range(len(extents))))
    nest = values.nest(extents, entry, spread, combine)
    nest.start = Literal(neutral, dtype)
    values.run(nest)


def reduce(values: Values, node: Node) -> None:
    """A sum, an extremum, a norm or a trace."""
    if node.label in c_types.REDUCTIONS:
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
        return scope.emit(
            c_types.for_dtype(form, node.dtype), [scope.cast(x, node.dtype) for x in operands], node.dtype
        )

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


def product(values: Values, node: Node) -> None:
    """A matrix product, as a sum of products."""
    a, b = node.args

    def term(scope: Scope, point: Point) -> Operand:
        *outer, k = point
        j = [outer.pop()] if len(b.shape) > 1 else []
        i = [outer.pop()] if len(a.shape) > 1 else []
        left = values.broadcast(a, scope, (*outer, *i, k))
        right = values.broadcast(b, scope, (*outer, k, *j))
        return scope.emit(
            c_types.combiner("mul", node.dtype), [scope.cast(x, node.dtype) for x in (left, right)], node.dtype
        )

    _reduce_into(values, node, [*node.shape, a.shape[-1]], [len(node.shape)], "sum", term)


def scan(values: Values, node: Node) -> None:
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
            term = scope.emit(c_types.combiner("mul", node.dtype), [factor, term], node.dtype)
        combine = "mul" if node.label == "cumprod" else "add"
        values.run(Nest(extents, scope.statements, term, affine.locate(out, here, len(extents)), combine, serial=True))
