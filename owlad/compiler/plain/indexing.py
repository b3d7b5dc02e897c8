"""Index plain arrays and lists by a loop's counter, and take slices whose ends move with it."""

import collections
import functools
import operator
from collections.abc import Hashable
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import Array, Scalar, hold
from owlad.arrays.indices import covers
from owlad.compiler.flow.bodies import BODY, require
from owlad.compiler.graph.nodes import CONSTANT, Node
from owlad.compiler.plain.collected import as_view_of, column_of
from owlad.compiler.plain.conversion import CONVERSION
from owlad.compiler.plain.journal import JOURNALS, refuse, seen, updated, watch
from owlad.compiler.plain.spans import Extent, Span
from owlad.core.level import Layer, live
from owlad.core.spec import Value
from owlad.maths.ops.indexing import getitem
from owlad.tracing.registry import HOOKS


def indexed(x: Any, is_read: bool) -> Any:
    """The hook for what is subscripted."""
    if BODY.get() is None or CONVERSION.get() is None:
        return x
    if type(x) is list:
        watch(x, is_read=False)
    elif type(x) in (np.ndarray, tuple, dict) or issubclass(type(x), Array):
        seen(x)
    else:
        return seen(x) if is_read else updated(x)
    return _Indexed(x, is_read)


class _Indexed:
    """Stands for an array, a list, a tuple or a dict during one subscript."""

    __slots__ = ("is_read", "last", "target")

    def __init__(self, target: Any, is_read: bool) -> None:
        self.target, self.is_read, self.last = target, is_read, None

    def __getitem__(self, index: Any) -> Any:
        item = self._get(index)
        return item if self.is_read else updated(item)  # The latter begins ``x[i] += v``.

    def _get(self, index: Any) -> Any:
        x = self.target
        if type(x) is list and (position := _near_the_end(x, index)) is not None:
            return _item(x[position])
        watch(x)
        if type(x) in (list, tuple):
            return column_of(x)(value_of(index)) if _moves(index) and type(index) is not slice else _item(x[index])
        if type(x) is dict or not _moves(index) or (type(x) is np.ndarray and x.dtype.kind not in "biufc"):
            return _item(x[index])
        self.last = entry(x, index)
        return self.last

    def __setitem__(self, index: Any, value: Any) -> None:
        watch(x := self.target)
        if not (issubclass(type(x), Array) and _moves(index)):
            x[index] = value
        elif (span := _span(x, index)) is None:
            x[_without_windows(x.shape, index)] = value
        elif value is not self.last:  # Otherwise this ends ``x[i:] += v``, which has written through the span.
            span.assign(value)

    def __delitem__(self, index: Any) -> None:
        watch(self.target)
        del self.target[index]


def _item(x: Any) -> Any:
    """An item that has been taken. If it is a list, the hook around the subscript knows whether it is read."""
    if type(x) is not list:
        return seen(x)
    watch(x, is_read=False)
    return x


def _parts(index: Any) -> list[Any]:
    parts = index if type(index) is tuple else (index,)
    return [x for part in parts for x in ((part.start, part.stop, part.step) if type(part) is slice else (part,))]


def _moves(index: Any) -> bool:
    """Whether an index has a traced integer."""
    return any(isinstance(x, Layer) and x.dtype.kind in "iu" and isinstance(live(x), Layer) for x in _parts(index))


def entry(x: Any, index: Any) -> Any:
    """``x[index]``, for a traced index. Of a plain array it gives a copy, so that must not be written to."""
    if (span := _span(x, index)) is not None:
        return span
    new = _without_windows(x.shape, index)
    if type(x) is not np.ndarray:
        return x[index] if new is index else HOOKS.row(x, new, getitem(live(x), new))
    return as_view_of([x], hold(getitem(x, new)))


def _moving_slices(shape: tuple[int, ...], index: Any) -> dict[int, int | None]:
    """By position, the length of each slice that moves, if that is fixed. The rest of the index must be as simple."""
    parts = index if type(index) is tuple else (index,)
    is_simple = all(type(part) in (slice, int) or issubclass(type(part), (Scalar, np.integer)) for part in parts)
    moving = [k for k, part in enumerate(parts) if type(part) is slice and _moves(part)]
    return {k: _length(parts[k]) for k in moving} if is_simple and len(parts) <= len(shape) else {}


def _span(x: Any, index: Any) -> Span | None:
    """``x[index]``, if it has a slice whose length changes."""
    parts, lengths = list(index if type(index) is tuple else (index,)), _moving_slices(x.shape, index)
    if None not in lengths.values() or any(parts[k].step is not None for k in lengths):
        return None
    if len(lengths) > 1 and any(journal.is_cheap_to_unroll for journal in JOURNALS.get()[-1:]):
        refuse("takes a block that shrinks both ways, for which unrolling does less work")
    parts += [slice(None)] * (x.ndim - len(parts))
    extents = [
        _extent(part, x.shape[k]) if k in lengths else None for k, part in enumerate(parts) if type(part) is slice
    ]
    whole = tuple(slice(None) if k in lengths else live(part) for k, part in enumerate(parts))
    write = None if type(x) is np.ndarray else functools.partial(x.__setitem__, whole)
    return Span(lambda: live(x) if covers(whole) else getitem(live(x), whole), tuple(extents), write)


def _extent(part: slice, size: int) -> Extent:
    def place(end: Any, default: int) -> tuple[Hashable, Value]:
        if not _moves(end):
            position = default if end is None else slice(end, None).indices(size)[0]
            return position, position
        terms, end = _affine(end), value_of(end).astype(np.int64)
        return frozenset((x, n) for x, n in terms.items() if n), np.clip(end + size * (end < 0), 0, size)

    (first, start), (last, stop) = place(part.start, 0), place(part.stop, size)
    return Extent((first, last, size), start, stop, size)


def _without_windows(shape: tuple[int, ...], index: Any) -> Any:
    """An index, with arrays in place of its slices if one of them moves and keeps its length, as in x[i : i + 3]."""
    parts, lengths = list(index if type(index) is tuple else (index,)), _moving_slices(shape, index)
    if not lengths or None in lengths.values():
        return index
    slices = [k for k, part in enumerate(parts) if type(part) is slice]
    for rank, k in enumerate(slices):
        part = parts[k]
        if k in lengths:
            start = value_of(part.start)
            require((start >= 0) & (value_of(part.stop) <= shape[k]))  # Otherwise Python would wrap it or cut it.
            places = start + np.arange(0, lengths[k], part.step)
        else:
            places = np.arange(shape[k])[part]
        parts[k] = places.reshape([-1 if axis == rank else 1 for axis in range(len(slices))])
    return tuple(map(live, parts))


def _length(window: slice) -> int | None:
    if not (_moves(window.start) and _moves(window.stop)) or not (window.step is None or type(window.step) is int):
        return None
    terms = _affine(window.stop)
    terms.subtract(_affine(window.start))
    length = terms.pop(None, 0)
    return length if length >= 0 and (window.step or 1) > 0 and not any(terms.values()) else None


def _affine(x: Any) -> collections.Counter[Node | None]:
    """A traced integer as a sum of multiples of nodes. The constant term is under None."""
    body = BODY.get()
    assert body is not None
    terms: collections.Counter[Node | None] = collections.Counter()
    pending = [(body.node_of(x), 1)]
    while pending:
        node, factor = pending.pop()
        function, constants = node.spec.operator, [x.value for x in node.args if x.spec is CONSTANT]
        if node.spec is CONSTANT:
            terms[None] += factor * int(node.value)
        elif node.spec.laws.converts and node.args[0].dtype == node.dtype:
            pending.append((node.args[0], factor))
        elif function in (operator.add, operator.sub):
            pending += [(node.args[0], factor), (node.args[1], factor if function is operator.add else -factor)]
        elif function is operator.mul and len(constants) == 1:
            pending += [(x, factor * int(constants[0])) for x in node.args if x.spec is not CONSTANT]
        else:
            terms[node] += factor
    return terms


def _near_the_end(items: list[Any], index: Any) -> int | None:
    """The position of ``items[index]``, if it keeps its distance from the end while a loop appends to the list."""
    if not (journals := JOURNALS.get()):
        return None
    if type(index) is int and -len(items) <= index < 0:
        position = len(items) + index
    elif _moves(index) and type(index) is not slice and id(items) in (innermost := journals[-1]).growing:
        terms = _affine(index)
        position, slope = terms.pop(None, 0), terms.pop(innermost.body.inputs[0], 0)
        if slope != 1 or any(terms.values()) or not 0 <= position < len(items):
            return None
        innermost.counted.add(id(items))
        for outer in journals[:-1]:
            outer.read.add(id(items))
    else:
        return None
    for journal in journals:
        depth = len(journal.holders[id(items)].before) - position
        journal.depths[id(items)] = max(journal.depths[id(items)], depth)
    return position
