"""Read the indices of a getitem, a scatter or a put from its node."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from owlad.compiler.graph.nodes import Node
from owlad.maths.forms import Rearranged, Selected
from owlad.maths.ops.index_operands import Index, Slot, assemble


def _templates(node: Node) -> list[Index]:
    return [node.kw["index"]] if type(node.spec.structure) is Selected else list(node.kw["indices"])


def index_operands(node: Node) -> list[Node]:
    """The operands that are parts of indices. They come last."""
    count = sum(part is Slot.ARRAY for template in _templates(node) for part in template)
    return list(node.args[len(node.args) - count :])


def indices_of(node: Node) -> list[Index]:
    """The indices of `node`. A part that must be checked at run time is a node, and any other is a plain value.

    A constant that is out of range is of the first kind, since it may be in a branch that is never taken.
    """
    if not (operands := index_operands(node)):
        return _templates(node)
    shape = node.args[0].shape if type(node.spec.structure) is Selected else node.shape
    return [
        tuple(_plain(part, shape, axis) if type(part) is Node else part for part, axis in with_axes(index, len(shape)))
        for index in assemble(_templates(node), operands)
    ]


def is_constant(index: Index) -> bool:
    """Whether an index from `indices_of` is known before the program runs."""
    return not any(type(part) is Node for part in index)


def is_mask(part: Any) -> bool:
    """Whether a part of an index is boolean."""
    return type(part) is bool or getattr(part, "dtype", None) == np.dtype(bool)


def with_axes(index: Index, ndim: int) -> Iterator[tuple[Any, int]]:
    """Each part of an index, with the first axis of the array that it applies to."""
    spans = [
        len(getattr(part, "shape", ())) if is_mask(part) else part is not None and part is not ... for part in index
    ]
    axis = 0
    for part, span in zip(index, spans, strict=True):
        yield part, axis
        axis += ndim - sum(spans) if part is ... else span


def _plain(part: Node, shape: tuple[int, ...], axis: int) -> Any:
    if (value := constant_value(part)) is None:
        return part
    if is_mask(part):
        return value
    if np.size(value) and not -shape[axis] <= int(np.min(value)) <= int(np.max(value)) < shape[axis]:
        return part
    return value if part.shape else int(value)


def constant_value(x: Node) -> Any:
    """The value of a constant or of a view of one, and otherwise None."""
    if type(x.spec.structure) is Rearranged and (value := constant_value(x.args[0])) is not None:
        return x.spec.ff(value, **x.kw)
    return x.value
