"""Lower the ops that put an array together from pieces: stack, concatenate, scatter and put."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from owlad.arrays.indices import covers
from owlad.compiler.graph.editing import type_of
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
    """A value, the entries that it goes to, and the op that combines it with them unless it replaces them."""

    value: Node
    selected: Selection
    combine: Op | None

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


def _writes(node: Node) -> list[tuple[Index, Node, Op | None]]:
    """An array that is put together from others, as (index, value, combine) in the order of writing."""
    structure = node.spec.structure
    if type(structure) is Joined:
        indices, overwrites = structure.places([x.shape for x in node.args], **node.kw), len(node.args)
    elif structure.adds:
        indices = indices_of(node)
        overwrites = node.kw.get("overwrites") or int(any(map(covers, indices[:1])))
    else:
        indices, overwrites = [(...,), *indices_of(node)], len(node.args)
    return [(index, node.args[k], None if k < overwrites else add) for k, index in enumerate(indices)]


def assemble(builder: LoopBuilder, node: Node) -> None:
    """Write, or for a scatter add, each piece into its place."""
    writes = _writes(node)
    if builder.is_small(node) and all(is_constant(index) for index, _, _ in writes):
        _assemble_cells(builder, node, writes)
        return
    pieces = [Piece(x, select(builder, node.shape, index), combine) for index, x, combine in writes]
    has_base = bool(writes) and covers(writes[0][0]) and type_of(node.args[0]) == type_of(node)
    pieces = [piece for piece in pieces if piece.size]
    gathers = len(pieces) <= _MOST_GATHERED and all(piece.box is not None for piece in pieces)
    out = _overwrite(builder, pieces, gathers) if has_base and len(pieces) > 1 else None
    if out is None:
        out = builder.new_array(node.shape, node.dtype)
        if gathers and node.size:
            for box in _core_and_frame(node.shape, pieces):
                _fill(builder, out, box, pieces)
        else:
            if not pieces or pieces[0].combine:
                builder.loop(node.shape, lambda scope, point: Literal(0, node.dtype), out)
            for piece in pieces:
                builder.loop(*_loop_for(builder, out, piece))
    builder.place(node, out)


def _loop_for(builder: LoopBuilder, out: Ref, piece: Piece) -> tuple[Any, ...]:
    """The arguments of the `LoopBuilder.loop` that writes a piece."""
    selected, entry = piece.selected, functools.partial(builder.broadcast, piece.value)
    if selected.position is None:
        return selected.shape, entry, selected.view(builder.top, out), piece.combine
    extents = selected.shape or (1,)
    return extents, entry, out._replace(strides=(0,) * len(extents)), piece.combine, selected.position


def _overwrite(builder: LoopBuilder, pieces: Sequence[Piece], gathers: bool) -> Ref | None:
    """Write over the first piece, which is the whole array, unless a new array would take fewer steps.

    A value may be computed from the old entries, as in ``a[1:] -= a[0]``. Before anything is written, a copy is made of
    what it reads, or else of the value itself.
    """
    base, *others = pieces
    if (array := in_place.own_array(builder, base.value)) is None:
        return None
    budget: float = base.size - 1 - gathers * (sum(piece.size for piece in others) - 1)
    planned: dict[int, tuple[Nest, list[Ref]]] = {}
    for k, piece in enumerate(others[:_MOST_GATHERED]):
        if piece.size > builder.target.unroll and budget >= 0:
            nest = builder.nest(*_loop_for(builder, array, piece))
            refs = in_place.clashes(nest, is_fresh=all(_are_apart(piece, earlier) for earlier in others[:k]))
            if (cost := in_place.staging_cost(nest, refs)) < piece.value.size:
                planned[k], budget = (nest, refs), budget - cost
    if not in_place.claim(builder, base.value, {x.value for k, x in enumerate(others) if k not in planned}, budget):
        return None
    for nest, refs in planned.values():
        in_place.stage(builder, nest, refs)
    for k, piece in enumerate(others):
        if k in planned:
            builder.run(planned[k][0])
        else:
            builder.loop(*_loop_for(builder, array, piece))
    return array


def _are_apart(a: Piece, b: Piece) -> bool:
    return bool(a.box and b.box) and affine.are_apart(a.selected.within, a.selected.basic, b.selected.basic)


def _assemble_cells(builder: LoopBuilder, node: Node, writes: list[tuple[Index, Node, Op | None]]) -> None:
    top = builder.top
    cells: list[Any] = [None] * node.size
    for index, x, combine in writes:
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
    for k, n in reversed(list(enumerate(shape))):  # The ends of the core's rows come next, while those are in cache.
        yield from (
            (*core[:k], side, *whole[k + 1 :]) for side in (range(core[k].start), range(core[k].stop, n)) if side
        )


def _fill(builder: LoopBuilder, out: Ref, box: Box, pieces: Sequence[Piece]) -> None:
    """Give the entries in `box` their values: in one pass from the pieces that cover it, and then from the others."""
    touching = [(piece, part) for piece in pieces if all(part := _overlap(box, piece.box or ()))]
    last = max((k for k, (piece, part) in enumerate(touching) if part == box and not piece.combine), default=0)
    touching = touching[last:]
    if all(piece.combine or part == box for piece, part in touching):
        _gather(builder, out, box, [piece for piece, part in touching if part == box], None)
        touching = [(piece, part) for piece, part in touching if part != box]
    for piece, part in touching:
        _gather(builder, out, part, [piece], piece.combine)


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
