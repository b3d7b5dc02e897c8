"""Indices of the form start + step·i, for a loop counter i. With these, a loop reads a view without copying it."""

from collections.abc import Sequence
from typing import NamedTuple

from owlad.arrays.indices import is_basic
from owlad.compiler.graph.nodes import Node
from owlad.compiler.lowering.ir import Ref
from owlad.maths.forms import Selected, Source
from owlad.maths.ops.index_operands import Index


class Position(NamedTuple):
    """``start + step·i[counter]`` along one axis. A step of 0 makes it constant."""

    start: int
    step: int = 0
    counter: int = 0

    def scaled(self, start: int, step: int) -> "Position":
        """``start + step·self``."""
        return Position(start + step * self.start, step * self.step, self.counter)


Point = tuple[Position, ...]
ZERO = Position(0)


def counters(extents: Sequence[int]) -> Point:
    """The point that visits every entry of an array."""
    return tuple(Position(0, 1, k) if n != 1 else ZERO for k, n in enumerate(extents))


def broadcast(point: Point, shape: Sequence[int]) -> Point:
    """The entry of an operand of `shape` that broadcasting brings to `point`."""
    return tuple(ZERO if n == 1 else p for p, n in zip(point[len(point) - len(shape) :], shape, strict=True))


def locate(array: Ref, point: Point, loops: int) -> Ref:
    """The entry of `array` at `point`, with a stride for each of `loops` counters."""
    offset, strides = array.offset, [0] * loops
    for stride, position in zip(array.strides, point, strict=True):
        offset += stride * position.start
        if position.step:
            strides[position.counter] += stride * position.step
    return Ref(array.buffer, offset, tuple(strides), array.at)


def region(shape: Sequence[int], index: Index) -> list[tuple[range, int | None]]:
    """For each axis of an array, what a basic index selects, and the axis of the selection it becomes."""
    hidden = len(shape) - sum(part is not None and part is not ... for part in index)
    parts = [
        p
        for part in (*index, *(() if ... in index else (...,)))
        for p in ([slice(None)] * hidden if part is ... else [part])
    ]
    axes: list[tuple[range, int | None]] = []
    result_axis = 0
    for part in parts:
        if type(part) is int:
            start = part % shape[len(axes)]
            axes.append((range(start, start + 1), None))
            continue
        if part is not None:
            axes.append((range(shape[len(axes)])[part], result_axis))
        result_axis += 1
    return axes


def are_apart(shape: Sequence[int], one: Index, other: Index) -> bool:
    """Whether two indices are basic, and along some axis one ends before the other starts."""
    if not (is_basic(one) and is_basic(other)):
        return False
    ends = [[sorted([*span[:1], *span[-1:]]) for span, _ in region(shape, index)] for index in (one, other)]
    return any(not a or not b or a[1] < b[0] or b[1] < a[0] for a, b in zip(*ends, strict=True))


def select(shape: Sequence[int], index: Index, point: Point) -> Point:
    """The entry of an array of `shape` that is at `point` of its basic `index`."""
    return tuple(
        (ZERO if axis is None else point[axis]).scaled(span.start, span.step) for span, axis in region(shape, index)
    )


def sources(view: Node) -> Sequence[Source] | None:
    """Where each axis of a view's operand is read; None for a reshape that no strides describe."""
    shape = view.args[0].shape
    if type(view.spec.structure) is Selected:
        return [(span.start, span.step, axis) for span, axis in region(shape, view.kw["index"])]
    return view.spec.structure.sources(shape, view.shape, **view.kw)


def through(view: Node, point: Point) -> Point:
    """The entry of a view's operand that is at `point` of the view."""
    return tuple(
        (ZERO if axis is None else point[axis]).scaled(start, step) for start, step, axis in sources(view) or ()
    )
