"""Lower the stacks on which loops save values. A stack's value is its height, and its rows are in buffers."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from owlad.compiler.graph.blocks import Rows
from owlad.compiler.graph.nodes import Node
from owlad.compiler.lowering import c_types, calls
from owlad.compiler.lowering.builder import LoopBuilder, Place
from owlad.compiler.lowering.c_types import I64
from owlad.compiler.lowering.ir import Buffer, Check, If, Keep, Literal, Offset, Operand, Ref, Status, contiguous
from owlad.compiler.lowering.scope import Scope
from owlad.errors import CompileError

_LARGEST_FIXED = 1 << 30
"""In bytes. Hosted code grows a stack that could be larger, since the bound may be far from what is used."""

_ALIGN_FROM = 64


class NoLoopForm(CompileError):
    """A loop or a branch passes on a value that C cannot hold."""


class Stack(NamedTuple):
    """`first` has the values in row 0. Each lies in the buffer for its dtype, whose rows are `strides` apart.

    The `capacity` is a number of rows; or a variable, if the stack grows; or None, if a macro gives it.
    """

    first: list[Ref]
    strides: dict[Buffer, int]
    capacity: Literal | Ref | None

    def row(self, scope: Scope, index: Operand) -> list[Ref]:
        """The values in a row."""
        return [scope.shifted(array, index, self.strides[array.buffer]) for array in self.first]


def _layout(rows: Rows) -> tuple[list[int], dict[np.dtype, int]]:
    """Each value's offset among those of its dtype, and the entries of each dtype in a row."""
    offsets, lengths = [], defaultdict[np.dtype, int](int)
    aligned = {dtype for shape, dtype in rows.types if math.prod(shape) >= _ALIGN_FROM}
    for shape, dtype in rows.types:
        if dtype not in c_types.TYPES:
            raise NoLoopForm(f"C has no form for a loop that saves values of dtype {dtype}. Use float32 or float64.")
        size = math.prod(shape)
        offsets.append(_aligned(lengths[dtype]) if size >= _ALIGN_FROM else lengths[dtype])
        lengths[dtype] = offsets[-1] + size
    return offsets, {dtype: _aligned(n) if dtype in aligned else max(n, 1) for dtype, n in lengths.items()}


def _aligned(size: int) -> int:
    return -(-size // 8) * 8


def new_stack(builder: LoopBuilder, node: Node) -> None:
    """Lay out a stack's rows."""
    rows, program, hosted = node.kw["rows"], builder.program, builder.target.hosted
    offsets, lengths = _layout(rows)
    capacity: Literal | Ref | None
    row_bytes = sum(dtype.itemsize * n for dtype, n in lengths.items())
    if rows.most is not None and (not hosted or rows.most * row_bytes <= _LARGEST_FIXED):
        buffers = {dtype: Buffer("work", dtype, n * max(rows.most, 1)) for dtype, n in lengths.items()}
        capacity = Literal(rows.most)
    else:
        buffers = {dtype: program.numbered("held" if hosted else "stack", dtype, n) for dtype, n in lengths.items()}
        capacity = program.variable(I64, 0) if hosted else None
    first = [
        Ref(buffers[dtype], offset, contiguous(shape))
        for offset, (shape, dtype) in zip(offsets, rows.types, strict=True)
    ]
    builder.top.add(Keep("", list(map(Offset, buffers.values()))))
    builder.stacks[node] = Stack(first, {buffers[dtype]: n for dtype, n in lengths.items()}, capacity)
    builder.cells[node] = [Literal(0)]


def _make_room(builder: LoopBuilder, stack: Stack, height: Operand) -> None:
    top = builder.top
    if stack.capacity is None:
        top.add(Check(f"{{0}} >= {builder.target.prefix}STACK_ROWS", [height], status=Status.STACK_FULL))
    elif isinstance(stack.capacity, Literal):
        top.add(Check("{0} >= {1}", [height, stack.capacity], status=Status.STACK_FULL))
    else:
        growth = Scope([], source=top.source)
        growth.emit("{0} = {1} + {1} / 2 + 4;", [stack.capacity, height])
        calls.call(builder.program, growth, calls.Grow(list(stack.strides)), [stack.capacity])
        top.add(If("OWLAD_RARELY({0} >= {1})", [height, stack.capacity], bodies=[growth.statements, []]))


def push(builder: LoopBuilder, node: Node) -> None:
    """Write a row."""
    stack, (height,) = builder.stacks[node.args[0]], builder.cells[node.args[0]]
    if stack.first:
        _make_room(builder, stack, height)
    for x, array in zip(node.args[1:], stack.row(builder.top, height), strict=True):
        builder.copy(x, array)
    builder.stacks[node], builder.cells[node] = stack, [builder.top.integer("{0} + 1", height)]


def height(builder: LoopBuilder, node: Node) -> None:
    """The number of rows."""
    builder.cells[node] = builder.cells[node.args[0]]


def row(builder: LoopBuilder, node: Node) -> None:
    """A row's values, where they lie."""
    stack, (index,) = builder.stacks[node.args[0]], builder.entries(node.args[1])
    builder.bind_results(node, [Place(array=array) for array in stack.row(builder.top, index)])
