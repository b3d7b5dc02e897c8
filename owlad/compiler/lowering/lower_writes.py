"""Lower the ops that put an array together from pieces: stack, concatenate, scatter and put."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.indices import is_basic
from owlad.compiler.graph.nodes import Node
from owlad.compiler.lowering import affine, c_expressions
from owlad.compiler.lowering.affine import ZERO, Point
from owlad.compiler.lowering.builder import LoopBuilder, Operand, Scope, points
from owlad.compiler.lowering.fusion import constant_indices
from owlad.compiler.lowering.ir import Literal, Ref
from owlad.core.spec import Op
from owlad.maths.forms import Joined
from owlad.maths.ops.arithmetic import add
from owlad.maths.ops.index_operands import Index

_MAX_BOXES = 9


def _pieces(node: Node) -> list[tuple[Index, Node]]:
    """An array that is put together from others, as (index, value) in the order of writing."""
    structure = node.spec.structure
    if type(structure) is Joined:
        return list(zip(structure.places([x.shape for x in node.args], **node.kw), node.args, strict=True))
    indices = constant_indices(node) or []
    return list(zip(indices if structure.adds else [(...,), *indices], node.args, strict=False))


def assemble(builder: LoopBuilder, node: Node) -> None:
    """Write, or for a scatter add, each piece into its place."""
    pieces, adding = [(index, x) for index, x in _pieces(node) if x.size], getattr(node.spec.structure, "adds", False)
    if node.size <= builder.target.unroll:
        _assemble_cells(builder, node, pieces, adding)
        return
    out = builder.new_array(node)
    if not (len(pieces) <= _MAX_BOXES and _assemble_boxes(builder, node, pieces, adding, out)):
        if adding:
            builder.loop(node.shape, lambda scope, point: Literal(0, node.dtype), out)
        for index, x in pieces:
            _write(builder, node, out, index, x, add if adding else None)
    builder.arrays[node] = out


def _write(builder: LoopBuilder, node: Node, out: Ref, index: Index, x: Node, combine: Op | None) -> None:
    shape, entry = np.broadcast_to(False, node.shape)[index].shape, functools.partial(builder.broadcast, x)
    if is_basic(index):
        builder.loop(
            shape,
            entry,
            affine.locate(out, affine.select(node.shape, index, affine.counters(shape)), len(shape)),
            combine,
        )
    else:
        at = builder.positions(node.shape, index)
        builder.loop(
            shape or [1],
            entry,
            out._replace(strides=(0,) * (len(shape) or 1)),
            combine,
            at._replace(strides=at.strides or (0,)),
        )


def _assemble_cells(builder: LoopBuilder, node: Node, pieces: list[tuple[Index, Node]], adding: bool) -> None:
    top = builder.top
    cells: list[Any] = [None] * node.size
    for index, x in pieces:
        targets = np.asarray(np.arange(node.size).reshape(node.shape)[index])
        for target, point in zip(targets.flat, points(targets.shape), strict=True):
            cell = top.cast(builder.broadcast(x, top, point), node.dtype)
            if adding and cells[target] is not None:
                cell = top.emit(c_expressions.combiner(add, node.dtype), [cells[target], cell], node.dtype)
            cells[target] = cell
    builder.cells[node] = [Literal(0, node.dtype) if cell is None else cell for cell in cells]


def _assemble_boxes(builder: LoopBuilder, node: Node, pieces: list[tuple[Index, Node]], adding: bool, out: Ref) -> bool:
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
            terms.append(scope.cast(builder.broadcast(x, scope, tuple(inner)), node.dtype))
        plus = c_expressions.combiner(add, node.dtype)
        return functools.reduce(lambda a, b: scope.emit(plus, [a, b], node.dtype), terms or [Literal(0, node.dtype)])

    for box in itertools.product(*map(itertools.pairwise, edges)):
        corner = sum(low * stride for (low, _), stride in zip(box, out.strides, strict=True))
        builder.loop([high - low for low, high in box], functools.partial(entry, box), out._replace(offset=corner))
    return True
