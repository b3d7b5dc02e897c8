"""Lower the ops that put an array together from pieces: stack, concatenate, scatter and put."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from owlad.arrays.indices import covers
from owlad.compiler.graph.nodes import Node
from owlad.compiler.lowering import affine, c_expressions, in_place
from owlad.compiler.lowering.affine import ZERO, Point
from owlad.compiler.lowering.builder import LoopBuilder, points
from owlad.compiler.lowering.indices import indices_of, is_constant
from owlad.compiler.lowering.ir import Literal, Nest, Operand, Ref
from owlad.compiler.lowering.lower_indices import Selection, select
from owlad.compiler.lowering.scope import Scope
from owlad.core.spec import Op
from owlad.maths.forms import Joined
from owlad.maths.ops.arithmetic import add
from owlad.maths.ops.index_operands import Index

_MOST_GATHERED = 32

Box = tuple[range, ...]


class Piece(NamedTuple):
    """A value, and the entries that it goes to."""

    value: Node
    selected: Selection

    @property
    def size(self) -> int:
        return math.prod(self.selected.shape)

    @property
    def box(self) -> Box | None:
        """The entries as a range along each axis, if they are a solid block at a known place."""
        within, _, basic, shifts, position = self.selected
        if shifts or position:
            return None
        box = tuple(span for span, _ in affine.region(within, basic))
        return box if all(span.step == 1 for span in box) else None


def _indexed_values(node: Node) -> list[tuple[Index, Node]]:
    """An array that is put together from others, as (index, value) in the order of writing."""
    structure = node.spec.structure
    if type(structure) is Joined:
        return list(zip(structure.places([x.shape for x in node.args], **node.kw), node.args, strict=True))
    indices = indices_of(node)
    return list(zip(indices if structure.adds else [(...,), *indices], node.args, strict=False))


def assemble(builder: LoopBuilder, node: Node) -> None:
    """Write, or for a scatter add, each piece into its place."""
    pairs, combine = _indexed_values(node), add if getattr(node.spec.structure, "adds", False) else None
    if builder.is_small(node) and all(is_constant(index) for index, _ in pairs):
        _assemble_cells(builder, node, pairs, combine)
        return
    pieces = [Piece(x, select(builder, node.shape, index)) for index, x in pairs]
    pieces = [piece for piece in pieces if piece.size]
    gathers = len(pieces) <= _MOST_GATHERED and all(piece.box is not None for piece in pieces)
    has_base = bool(pairs) and covers(pairs[0][0]) and node.args[0].type == node.type
    out = _overwrite(builder, pieces, combine, gathers) if has_base and len(pieces) > 1 else None
    if out is None:
        out = builder.new_array(node.shape, node.dtype)
        if gathers and node.size:
            for box in _core_and_frame(node.shape, pieces):
                _fill(builder, out, box, pieces, combine)
        else:
            if combine and not has_base:
                builder.loop(node.shape, lambda scope, point: Literal(0, node.dtype), out)
            for k, piece in enumerate(pieces):
                _write(builder, out, piece, None if has_base and not k else combine)
    builder.place(node, out)


def _loop_for(builder: LoopBuilder, out: Ref, piece: Piece, combine: Op | None) -> tuple[Any, ...]:
    """The arguments of the `LoopBuilder.loop` that writes a piece."""
    selected, entry = piece.selected, functools.partial(builder.broadcast, piece.value)
    if selected.position is None:
        return selected.shape, entry, selected.view(builder.top, out), combine
    extents = selected.shape or (1,)
    return extents, entry, out._replace(strides=(0,) * len(extents)), combine, selected.position


def _write(builder: LoopBuilder, out: Ref, piece: Piece, combine: Op | None) -> None:
    builder.loop(*_loop_for(builder, out, piece, combine))


def _overwrite(builder: LoopBuilder, pieces: Sequence[Piece], combine: Op | None, gathers: bool) -> Ref | None:
    """Write over the first piece, which is the whole array, unless a new array would take fewer steps.

    The next piece may be computed from the old entries, as in ``a[1:] -= a[0]``. Those after it are rescued.
    """
    base, first, *others = pieces
    if (array := in_place.own_array(builder, base.value)) is None:
        return None
    budget = base.size - 1 - gathers * (sum(piece.size for piece in pieces[1:]) - 1)
    nest: Nest | None = None
    if first.size > builder.target.unroll:
        nest = builder.nest(*_loop_for(builder, array, first, combine))
    staged = in_place.staging_cost(nest) if nest else 0
    rescued = {piece.value for piece in (others if staged < first.value.size else pieces[1:])}
    if not in_place.claim(builder, base.value, rescued, budget - (staged if staged < first.value.size else 0)):
        return None
    if nest and first.value not in rescued:
        in_place.stage(builder, nest)
        builder.run(nest)
    else:
        _write(builder, array, first, combine)
    for piece in others:
        _write(builder, array, piece, combine)
    return array


def _assemble_cells(builder: LoopBuilder, node: Node, pairs: list[tuple[Index, Node]], combine: Op | None) -> None:
    top = builder.top
    cells: list[Any] = [None] * node.size
    for index, x in pairs:
        targets = np.asarray(np.arange(node.size).reshape(node.shape)[index])
        for target, point in zip(targets.flat, points(targets.shape), strict=True):
            cell = top.cast(builder.broadcast(x, top, point), node.dtype)
            if combine and cells[target] is not None:
                cell = top.emit(c_expressions.combiner(combine, node.dtype), [cells[target], cell], node.dtype)
            cells[target] = cell
    builder.cells[node] = [Literal(0, node.dtype) if cell is None else cell for cell in cells]


def _core_and_frame(shape: Sequence[int], pieces: Sequence[Piece]) -> Iterator[Box]:
    """Cut an array into the largest box that no piece's edge crosses, and the slabs around that.

    A stencil's adjoint is then one pass over the core, which gathers all its terms.
    """
    whole, boxes, core = tuple(map(range, shape)), [piece.box or () for piece in pieces], []
    for k, n in enumerate(shape):
        edges = sorted({0, n, *(end for box in boxes for end in (box[k].start, box[k].stop))})
        core.append(max(itertools.starmap(range, itertools.pairwise(edges)), key=len))
    if 4 * math.prod(map(len, core)) < math.prod(shape):
        yield whole
        return
    yield tuple(core)
    for k, n in enumerate(shape):
        yield from (
            (*core[:k], side, *whole[k + 1 :]) for side in (range(core[k].start), range(core[k].stop, n)) if side
        )


def _fill(builder: LoopBuilder, out: Ref, box: Box, pieces: Sequence[Piece], combine: Op | None) -> None:
    """Give the entries in `box` their values: in one pass from the pieces that cover it, and then from the others."""
    touching = [(piece, part) for piece in pieces if all(part := _overlap(box, piece.box or ()))]
    covering = [k for k, (_, part) in enumerate(touching) if part == box]
    if combine:
        _gather(builder, out, box, [touching[k][0] for k in covering], None)
        touching = [(piece, part) for piece, part in touching if part != box]
    elif covering:
        touching = touching[covering[-1] :]
    for piece, part in touching:
        _gather(builder, out, part, [piece], combine)


def _overlap(a: Box, b: Box) -> Box:
    return tuple(range(max(x.start, y.start), min(x.stop, y.stop)) for x, y in zip(a, b, strict=True))


def _gather(builder: LoopBuilder, out: Ref, box: Box, pieces: Sequence[Piece], combine: Op | None) -> None:
    """Write the sum of `pieces`, each of which covers `box`."""
    dtype = out.buffer.dtype

    def term(piece: Piece, scope: Scope, point: Point) -> Operand:
        inner = [ZERO] * len(piece.selected.shape)
        region = affine.region(piece.selected.within, piece.selected.basic)
        for position, part, (span, axis) in zip(point, box, region, strict=True):
            if axis is not None:
                inner[axis] = position.scaled(part.start - span.start, 1)
        return scope.cast(builder.broadcast(piece.value, scope, tuple(inner)), dtype)

    def total(scope: Scope, point: Point) -> Operand:
        terms = [term(piece, scope, point) for piece in pieces] or [Literal(0, dtype)]
        return functools.reduce(lambda a, b: scope.emit(c_expressions.combiner(add, dtype), [a, b], dtype), terms)

    corner = sum(part.start * stride for part, stride in zip(box, out.strides, strict=True))
    builder.loop(list(map(len, box)), total, out._replace(offset=corner), combine)
