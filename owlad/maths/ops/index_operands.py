"""Split a NumPy index into a constant template and its index arrays, so that the arrays can be an op's operands."""

import enum
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from owlad.arrays.indices import is_basic, selection
from owlad.core.spec import Value
from owlad.tracing.traced import Traced

Index = tuple[Any, ...]


class Slot(enum.Enum):
    """The placeholder in a template for an index array."""

    ARRAY = "array"


def is_array(part: Any) -> bool:
    """Whether a part of a normalised index is an array."""
    return type(part) is np.ndarray or isinstance(part, Traced)


def separate(indices: Iterable[Index]) -> tuple[tuple[Index, ...], list[Value]]:
    """The templates of normalised indices, and all their arrays in order."""
    templates: list[Index] = []
    arrays: list[Value] = []
    for index in indices:
        if not is_basic(index):
            index = _without_masks(index, Traced)
            arrays += filter(is_array, index)
            index = tuple(Slot.ARRAY if is_array(part) else part for part in index)
        templates.append(index)
    return tuple(templates), arrays


def assemble(templates: Sequence[Index], arrays: Sequence[Value]) -> Sequence[Index]:
    """The inverse of `separate`."""
    if not arrays:
        return templates
    remaining = iter(arrays)
    return [tuple(next(remaining) if part is Slot.ARRAY else part for part in template) for template in templates]


def selected_shape(shape: tuple[int, ...], index: Index) -> tuple[int, ...]:
    """The shape that `index` selects. Its arrays may be traced."""
    if not is_basic(index):
        check_masks(shape, index)
        index = tuple(_blank(part) for part in _without_masks(index, Traced))
    return selection(shape, index)


def check_masks(shape: tuple[int, ...], index: Index) -> None:
    """Raise NumPy's error for a traced mask of the wrong shape."""
    if any(isinstance(part, Traced) and part.dtype == bool for part in index):
        selection(shape, tuple(np.zeros(1, int)[:0] if is_array(p) and p.dtype != bool else _blank(p) for p in index))


def _blank(part: Any) -> Any:
    return np.zeros(part.shape, part.dtype) if isinstance(part, Traced) else part


def _without_masks(index: Index, kinds: Any) -> Index:
    parts: list[Any] = []
    for part in index:
        parts += np.nonzero(part) if isinstance(part, kinds) and part.dtype == bool else [part]
    return tuple(parts)


class BatchedIndex:
    """An item's index, rewritten for the whole batch.

    If the index arrays are adjacent, NumPy puts their axes in the result at that position, and
    otherwise in front. Adding an index for the batch axis can change this order. `source` and
    `destination` are the arguments of the `np.moveaxis` that restores it.
    """

    def __init__(self, index: Index, flags: Iterator[bool], size: int, ndim: int, stacked: bool = True) -> None:
        self.source: Any = ()
        self.destination: Any = ()
        # A loop that is run op by op gives its counter as a NumPy scalar, where the graph had an index array.
        index = tuple(np.asarray(p) if issubclass(type(p), np.integer) else p for p in index)
        if is_basic(index):
            self.index, self.item = (slice(None), *index), index
            return
        parts = [
            (q, flag) for p in index for flag in [is_array(p) and next(flags)] for q in _without_masks((p,), np.ndarray)
        ]
        self.item = tuple(np.zeros(p.shape[1:], int) if flag else p for p, flag in parts)
        advanced = [i for i, p in enumerate(self.item) if is_array(p) or type(p) in (int, bool)]
        rank = max(1 if type(self.item[i]) is bool else len(getattr(self.item[i], "shape", ())) for i in advanced)
        together = advanced[-1] - advanced[0] == len(advanced) - 1
        if not any(flag for _, flag in parts):
            self.index = (slice(None), *self.item)
            if not together:
                self.source, self.destination = rank, 0
            return
        hidden = ndim - sum(p is not None and p is not ... and type(p) is not bool for p in self.item)
        before = sum(hidden if p is ... else 1 for p in self.item[: advanced[0]]) if together else 0
        self.index = tuple(p.reshape((size, *(1,) * (rank + 1 - p.ndim), *p.shape[1:])) if f else p for p, f in parts)
        if stacked:
            self.index = (np.arange(size).reshape((size, *(1,) * rank)), *self.index)
            self.source, self.destination = range(1, rank + 1), range(before + 1, before + rank + 1)
        else:
            self.source, self.destination = before, 0

    def to_items(self, selected: Value) -> Value:
        """What `index` selected, as a stack of what the item's index selects."""
        return selected if self.source == self.destination else np.moveaxis(selected, self.source, self.destination)

    def from_items(self, stack: Value) -> Value:
        """The inverse of `to_items`."""
        return stack if self.source == self.destination else np.moveaxis(stack, self.destination, self.source)
