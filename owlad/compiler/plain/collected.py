"""Lists that a loop op has filled. Their items are rows of one array, which NumPy's functions get back whole."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import owlad.numpy
from owlad.arrays.conversion import value_of
from owlad.arrays.handles import Array, Scalar, hold
from owlad.arrays.views import View
from owlad.compiler.flow.attempts import Kind, is_number, kind_of
from owlad.compiler.flow.stand_ins import as_python_number
from owlad.compiler.plain.conversion import CONVERSION
from owlad.compiler.plain.variables import Tree
from owlad.core.level import Layer
from owlad.core.spec import Function, Value
from owlad.maths.ops.indexing import getitem


class _Entry(Scalar):
    """One number of a `column`. It adds nothing to the graph until it is used."""

    __slots__ = ("_value", "column", "position")

    def __init__(self, column: Array, position: int) -> None:
        self.column, self.position, self._value = column, position, None

    @property
    def primal(self) -> Value:  # type: ignore[override]
        if self._value is None:
            self._value = self.column.primal[self.position]
        return self._value

    @property
    def dtype(self) -> np.dtype:
        return self.column.dtype


def rows_of(column: Value, kind: Kind) -> list[Any]:
    """The items that a loop has appended, given their stack."""
    if type(column) is np.ndarray:
        return column.tolist() if kind.weak else list(column)
    if not kind.shape:
        return list(map(_Entry, itertools.repeat(column), range(len(column))))
    return [View(column, operator.itemgetter((i,)), None, (i,)) for i in range(len(column))]


def items_like(tree: Tree, rows: Sequence[list[Any]], count: int) -> list[Any]:
    """`count` values with the structure of `tree`, given the `rows` for each of its numbers."""
    if tree.structure.kind is None and rows:
        return rows[0]
    return [tree.with_numbers([each[i] for each in rows]) for i in range(count)]


def _place(x: Any) -> tuple[Any, int]:
    """The array that `x` is a row of, and its position there; or None."""
    if type(x) is _Entry:
        return x.column, x.position
    is_row = type(x) is View and x.index is not None and len(x.index) == 1 and type(x.index[0]) is int
    return (x.parent, x.index[0]) if is_row and x.index[0] >= 0 else (None, 0)


def stacked(items: Sequence[Any]) -> Value:
    """``np.array(items)``, with one op for each run of rows. It is None unless the items are numbers of one shape."""
    if not items:
        return None
    if type(items[0]) in (tuple, list):
        if any(type(x) not in (tuple, list) or len(x) != len(items[0]) for x in items) or not items[0]:
            return None
        columns = [stacked(column) for column in zip(*items, strict=True)]
        return None if any(x is None or x.shape != columns[0].shape for x in columns) else np.stack(columns, 1)
    places, pieces = list(map(_place, items)), []
    runs = itertools.groupby(
        range(len(items)), lambda i: places[i][0] is not None and (id(places[i][0]), places[i][1] - i)
    )
    for is_run, group in runs:
        first, *others = group
        run = items[first : first + len(others) + 1]
        if is_run:
            pieces.append(value_of(places[first][0])[places[first][1] : places[first][1] + len(run)])
        elif not all(map(is_number, run)) or len(set(map(np.shape, run))) > 1:
            return None
        else:
            pieces.append(value_of(list(run)))
    return None if len({x.shape[1:] for x in pieces}) > 1 else pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def column_of(items: Sequence[Any]) -> Callable[[Value], Any]:
    """A function that gives the item at a traced position. It raises unless they are all numbers of one kind."""
    if items and all(type(x) is tuple and len(x) == len(items[0]) for x in items):
        columns = [column_of(column) for column in zip(*items, strict=True)]
        return lambda i: tuple([column(i) for column in columns])
    samples = {(type(x), x.shape, x.dtype) if hasattr(x, "dtype") else type(x): x for x in items}.values()
    kinds = [kind_of(x) if is_number(x) else None for x in samples]
    if None in kinds or len({(kind.shape, kind.dtype) for kind in kinds if kind}) != 1:
        raise TypeError("the items of a list are not all numbers or arrays of one type, so it is not an array")
    array, is_weak = stacked(items), all(kind and kind.weak for kind in kinds)

    def item(i: Value) -> Any:
        return as_python_number(getitem(array, i)) if is_weak else as_view_of(items, hold(getitem(array, i)))

    return item


def as_view_of(originals: Sequence[Any], copy: Any) -> Any:
    """A `copy` that stands for a view of one of the `originals`. A write to it would be lost, so none is allowed."""
    if isinstance(copy, Array) and (conversion := CONVERSION.get()) is not None:
        copy.setflags(write=False)
        conversion.note_copy(copy, originals)
    return copy


def _whole(g: Function, array: Value, *args: Any, **kw: Any) -> Value:
    return g(array, *args, **kw)


def _new(g: Function, array: Value, *args: Any, **kw: Any) -> Value:
    return owlad.numpy.array(array, *args, **kw)


def _stack(g: Function, array: Value, axis: int = 0) -> Value:
    return np.moveaxis(array, 0, axis).copy()


def _concatenate(g: Function, array: Value) -> Value:
    return array.reshape((-1, *array.shape[2:])).copy() if array.ndim > 1 else g(array)


def _vstack(g: Function, array: Value) -> Value:
    return array.reshape((len(array), -1) if array.ndim < 3 else (-1, *array.shape[2:])).copy()


def _hstack(g: Function, array: Value) -> Value:
    return array.flatten() if array.ndim < 3 else g(array)


def _column_stack(g: Function, array: Value) -> Value:
    return array.T.copy() if array.ndim == 2 else g(array)


def _sum(g: Function, array: Value, start: Any = 0) -> Value:
    return start + array.sum(0)


def _extreme(search: Function, g: Function, array: Value) -> Value:
    """Python's `max` or `min`. It gives the first of equal items, as `search` does, but treats a NaN otherwise."""
    is_ordered = array.ndim == 1 and array.dtype.kind == "f" and not np.isnan(array).any()
    return array[search(array)] if is_ordered else g(array)


_WHOLE = "sum mean var std prod max min cumsum diff square abs sqrt exp log dot subtract trapezoid"
_HOW: dict[Function, Sequence[str]] = {
    _whole: _WHOLE.split(),
    _new: ["array", "asarray"],
    _stack: ["stack"],
    _concatenate: ["concatenate"],
    _vstack: ["vstack"],
    _hstack: ["hstack"],
    _column_stack: ["column_stack"],
}
GATHERING: dict[Any, Function] = {
    sum: _sum,
    max: functools.partial(_extreme, np.argmax),
    min: functools.partial(_extreme, np.argmin),
    np.linalg.norm: _whole,
    **{getattr(module, name): how for how, names in _HOW.items() for name in names for module in (np, owlad.numpy)},
}
"""The functions that take a collected list whole, each with the way to apply it to that list's array."""


def gathered(how: Function, g: Function, *args: Any, **kw: Any) -> Any:
    """``g(*args, **kw)``, without an op for each item if the first argument is a collected list."""
    if args and type(items := args[0]) is list and len(items) > 2:
        middle = items[len(items) // 2]
        is_collected = any(_place(x)[0] is not None for x in (middle if type(middle) in (tuple, list) else [middle]))
        fits = how in (_whole, _new) or len(args) + len(kw) == 1 or (how is _stack and kw.keys() <= {"axis"})
        if is_collected and fits and isinstance(array := stacked(items), Layer):
            return how(g, hold(array), *args[1:], **kw)
    return g(*args, **kw)
