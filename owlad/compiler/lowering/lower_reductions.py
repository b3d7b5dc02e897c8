"""Lower the ops that run along an axis: reductions, products and scans."""

import functools
import math
from collections.abc import Sequence

from owlad.compiler.graph.nodes import Node
from owlad.compiler.lowering import affine, c_expressions, c_types
from owlad.compiler.lowering.affine import Point
from owlad.compiler.lowering.builder import LoopBuilder, points
from owlad.compiler.lowering.ir import Literal, Nest, Operand, contiguous
from owlad.compiler.lowering.scope import Entry, Scope
from owlad.maths.forms import Reduced
from owlad.maths.ops.arithmetic import add, mul


def _reduce_into(
    builder: LoopBuilder, node: Node, extents: Sequence[int], axes: Sequence[int], how: Reduced, entry: Entry
) -> None:
    """Make `node` the reduction of `entry` over `axes` of `extents`."""
    top, dtype, (combine, neutral) = builder.top, node.dtype, how
    neutral = neutral > 0 if dtype == c_types.BOOL else neutral
    kept = [k for k in range(len(extents)) if k not in axes]
    if max(node.size, math.prod(extents[k] for k in axes)) <= builder.target.unroll:
        terms: dict[Point, list[Operand]] = {point: [] for point in points([extents[k] for k in kept])}
        for point in points(extents):
            terms[tuple(point[k] for k in kept)].append(top.cast(entry(top, point), dtype))
        form = c_expressions.combiner(combine, dtype)
        builder.cells[node] = [
            functools.reduce(lambda a, b: top.emit(form, [a, b], dtype), row or [Literal(neutral, dtype)])
            for row in terms.values()
        ]
        return

    out = builder.place(node, builder.new_array(node.shape, dtype))
    if not math.prod(extents):
        builder.loop(node.shape, lambda scope, point: Literal(neutral, dtype), out)
        return
    strides = dict(zip(kept, contiguous([extents[k] for k in kept]), strict=True))
    spread = out._replace(strides=tuple(strides.get(k, 0) for k in range(len(extents))))
    nest = builder.nest(extents, entry, spread, combine)
    nest.start = Literal(neutral, dtype)
    builder.run(nest)


def reduce(builder: LoopBuilder, node: Node) -> None:
    """A sum, a product or an extremum."""
    (a,) = node.args
    _reduce_into(builder, node, a.shape, node.kw["axis"], node.spec.structure, functools.partial(builder.broadcast, a))


def product(builder: LoopBuilder, node: Node) -> None:
    """A matrix product, as a sum of products."""
    a, b = node.args

    def term(scope: Scope, point: Point) -> Operand:
        *outer, k = point
        j = [outer.pop()] if len(b.shape) > 1 else []
        i = [outer.pop()] if len(a.shape) > 1 else []
        left = builder.broadcast(a, scope, (*outer, *i, k))
        right = builder.broadcast(b, scope, (*outer, k, *j))
        return scope.emit(
            c_expressions.combiner(mul, node.dtype), [scope.cast(x, node.dtype) for x in (left, right)], node.dtype
        )

    _reduce_into(builder, node, [*node.shape, a.shape[-1]], [len(node.shape)], Reduced(add, 0), term)


def scan(builder: LoopBuilder, node: Node) -> None:
    """Running sums and products, and the recurrence c_k = a_k c_(k−1) + b_k, computed in place."""
    axis, out = node.kw.get("axis", -1) % len(node.shape), builder.new_array(node.shape, node.dtype)
    builder.loop(node.shape, functools.partial(builder.broadcast, node.args[-1]), out)
    builder.place(node, out)
    extents = [n - (k == axis) for k, n in enumerate(node.shape)]
    if node.size and math.prod(extents):
        scope, before = Scope([], len(extents)), affine.counters(extents)
        here = tuple(p.scaled(int(k == axis), 1) for k, p in enumerate(before))
        term = scope.load(out, before)
        if len(node.args) == 2:
            factor = scope.cast(builder.broadcast(node.args[0], scope, here), node.dtype)
            term = scope.emit(c_expressions.combiner(mul, node.dtype), [factor, term], node.dtype)
        place, combine = affine.locate(out, here, len(extents)), node.spec.structure.combine
        builder.run(Nest(extents, scope.statements, term, place, combine, serial=True, work=node.size))
