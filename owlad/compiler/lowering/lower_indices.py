"""Lower indices. One that is known only at run time is wrapped and checked, as NumPy does, before memory is touched."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from owlad.arrays.indices import is_basic, selection
from owlad.compiler.graph.nodes import CONSTANT, Node
from owlad.compiler.lowering import affine, calls
from owlad.compiler.lowering.affine import Point
from owlad.compiler.lowering.builder import LoopBuilder
from owlad.compiler.lowering.c_types import I64
from owlad.compiler.lowering.indices import indices_of, is_constant, with_axes
from owlad.compiler.lowering.ir import Check, For, Literal, Operand, Ref, Status, contiguous
from owlad.compiler.lowering.scope import Entry, Scope
from owlad.maths.ops.index_operands import Index

Shape = tuple[int, ...]

_MONOTONIC = (operator.add, operator.sub, operator.mul, operator.neg)
_EXTREMA: dict[Any, Any] = {np.maximum: max, np.minimum: min}


class Selection(NamedTuple):
    """What an index selects from an array of shape `within`.

    It is a view: the `basic` index, moved along some axes by `shifts`. Or else `position` gives the flat position of
    each entry.
    """

    within: Shape
    shape: Shape
    basic: Index = ()
    shifts: Sequence[tuple[int, Operand]] = ()
    position: Entry | None = None

    def view(self, scope: Scope, array: Ref) -> Ref:
        """The selected entries of `array`."""
        strides = array.strides
        for axis, steps in self.shifts:
            array = scope.shifted(array, steps, strides[axis])
        point = affine.select(self.within, self.basic, affine.counters(self.shape))
        return affine.locate(array, point, len(self.shape))


def bounds_of(builder: LoopBuilder, node: Node) -> tuple[int, int] | None:
    """The least and the greatest value that an integer scalar can have, if they are known."""
    if node.spec is CONSTANT and not node.shape and node.dtype == I64:
        return int(node.value), int(node.value)
    return builder.bounds.get(node)


def note_bounds(builder: LoopBuilder, node: Node) -> None:
    """Carry bounds through an op that is monotonic in each operand, so that its extremes are at the corners."""
    function: Any = node.spec.operator if node.spec.operator in _MONOTONIC else _EXTREMA.get(node.spec.ff)
    if function and None not in (ranges := [bounds_of(builder, x) for x in node.args]):
        corners = list(itertools.starmap(function, itertools.product(*ranges)))  # type: ignore[arg-type]
        if max(map(abs, corners)) < 1 << 62:
            builder.bounds[node] = min(corners), max(corners)


def select(builder: LoopBuilder, shape: Shape, index: Index) -> Selection:
    """Check an index from `indices_of`, and say what it selects."""
    if is_basic(index):
        return Selection(shape, selection(shape, index), index)
    if is_constant(index):
        positions = np.asarray(np.arange(math.prod(shape)).reshape(shape)[index])
        return Selection(shape, positions.shape, position=_reader(builder.program.constant(positions)))
    if any(getattr(part, "shape", ()) for part in index):
        return _select_by_arrays(builder, shape, index)
    basic = tuple(0 if type(part) is Node else part for part in index)
    shifts = [
        (axis, _checked_scalar(builder, part, axis, shape[axis]))
        for part, axis in with_axes(index, len(shape))
        if type(part) is Node
    ]
    return Selection(shape, selection(shape, basic), basic, shifts)


def _reader(array: Ref) -> Entry:
    return lambda scope, point: scope.load(array, point[: len(array.strides)])


def _checked_scalar(builder: LoopBuilder, node: Node, axis: int, size: int) -> Operand:
    """An integer as a position along an axis. What its bounds make needless is left out."""
    top, (low, high) = builder.top, bounds_of(builder, node) or (-math.inf, math.inf)
    if (key := (node, size)) not in top.memo:
        value = top.cast(builder.entries(node)[0], I64)
        if low < -size or high >= size:
            _check(builder, top, value, axis, size)
        top.memo[key] = value if 0 <= low <= high and type(value) is not Literal else _wrapped(top, value, size)
    return top.memo[key]


def _check(builder: LoopBuilder, scope: Scope, value: Operand, axis: int, size: int) -> None:
    form, operands = "{0} < -{1} || {0} >= {1}", [value, Literal(size)]
    if builder.target.hosted:
        calls.raise_if(builder.program, scope, form, operands, calls.BadIndex(axis, scope.source))
    else:
        scope.add(Check(form, operands, status=Status.INDEX))


def _wrapped(scope: Scope, value: Operand, size: int) -> Operand:
    if isinstance(value, Literal):
        return Literal(value.value % size)
    return scope.integer("{0} < 0 ? {0} + {1} : {0}", value, Literal(size))


def _check_array(builder: LoopBuilder, node: Node, axis: int, size: int) -> None:
    """Check each entry in turn, so that the error names the first bad one."""
    array, counter = builder.array(node, dense=True), builder.program.variable(I64)
    body = Scope([], source=builder.top.source)
    value = body.read(body.shifted(array._replace(strides=()), body.read(counter), 1))
    _check(builder, body, body.cast(value, I64), axis, size)
    builder.top.add(For("{0} < {1}", [counter, Literal(node.size)], bodies=[body.statements], most=node.size))


def _select_by_arrays(builder: LoopBuilder, shape: Shape, index: Index) -> Selection:
    """An entry's position is the sum of two tables: one over the broadcast index arrays, and one over the slices."""
    strides, arrays = contiguous(shape), [type(part) is Node or type(part) is np.ndarray for part in index]
    parts = [pair for pair, flag in zip(with_axes(index, len(shape)), arrays, strict=True) if flag]
    common = np.broadcast_shapes(*[part.shape for part, _ in parts])
    offsets = builder.new_array(common, I64)
    fixed = sum(part % shape[axis] * strides[axis] for part, axis in parts if type(part) is not Node)
    terms = [_reader(builder.program.constant(np.broadcast_to(fixed, common).astype(I64)))] if np.any(fixed) else []
    for part, axis in parts:
        if type(part) is Node:
            _check_array(builder, part, axis, shape[axis])
            terms.append(functools.partial(_term, builder, part, shape[axis], strides[axis]))
    builder.loop(common, functools.partial(_total, terms), offsets)

    basic = tuple(0 if flag else part for part, flag in zip(index, arrays, strict=True))
    rest = selection(shape, basic)
    inside = affine.locate(
        Ref(offsets.buffer, 0, strides), affine.select(shape, basic, affine.counters(rest)), len(rest)
    )
    slices = inside.offset + sum(map(operator.mul, inside.strides, np.indices(rest, I64, sparse=True)))
    first = _first_array_axis(index, arrays, len(shape))
    last = first + len(common)
    lookups: list[Entry] = [lambda scope, point: scope.load(offsets, point[first:last])]
    if np.any(slices):
        table = builder.program.constant(np.asarray(slices, I64))
        lookups.append(lambda scope, point: scope.load(table, point[:first] + point[last:]))
    return Selection(shape, (*rest[:first], *common, *rest[first:]), position=functools.partial(_total, lookups))


def _term(builder: LoopBuilder, part: Node, size: int, stride: int, scope: Scope, point: Point) -> Operand:
    position = _wrapped(scope, scope.cast(builder.broadcast(part, scope, point), I64), size)
    return position if stride == 1 else scope.integer("{0} * {1}", position, Literal(stride))


def _total(terms: Sequence[Entry], scope: Scope, point: Point) -> Operand:
    return functools.reduce(lambda a, b: scope.integer("{0} + {1}", a, b), [term(scope, point) for term in terms])


def _first_array_axis(index: Index, arrays: Sequence[bool], ndim: int) -> int:
    """NumPy puts the axes of the index arrays where those stand if they are adjacent, and otherwise in front."""
    places = [k for k, part in enumerate(index) if arrays[k] or type(part) is int]
    if places[-1] - places[0] >= len(places):
        return 0
    return list(with_axes(index, ndim))[places[0]][1] + sum(part is None for part in index[: places[0]])


def gather(builder: LoopBuilder, node: Node) -> None:
    """Prepare a getitem with index arrays, whose entries are computed where they are read."""
    position = select(builder, node.args[0].shape, indices_of(node)[0]).position
    assert position is not None
    builder.positions[node] = position


def slice_at(builder: LoopBuilder, node: Node) -> None:
    """A getitem with integers that are operands: a view whose offset is found at run time."""
    selected = select(builder, node.args[0].shape, indices_of(node)[0])
    builder.view(node, selected.view(builder.top, builder.array(node.args[0])))
