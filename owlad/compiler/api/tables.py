"""Trace the entries of pandas tables among a jitted function's arguments, so that mini-batches share one graph.

The function then gets owlad's traced table, which has the real columns but placeholders for the row labels. It lacks
most of pandas' methods. So table_checks.py compares each recording with a run on the real tables.
"""

import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

from owlad.core.spec import Value
from owlad.maths.numpy_api.pandas import UnknownLabels, labelled
from owlad.tracing.foreign_operands import has_labels
from owlad.tracing.traced import Traced
from owlad.transforms.trees import tree_map

TRACE_FROM = 1000
"""The size from which a table is traced at the first call. With a real one, ``table @ w`` takes an op per entry."""

_MIXED = {np.dtype(np.float64), np.dtype(np.int64)}
_SPACING = 1 << 50  # Between the placeholders of different indexes, so that those never align.


def is_table_class(kind: Any) -> bool:
    """Whether `kind` is pandas' Series or DataFrame. A subclass may have methods of its own."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and (kind is pandas.Series or kind is pandas.DataFrame)


def entries_of(x: Any) -> np.ndarray | None:
    """The entries of `x`, if it is a table that one array of numbers can hold exactly."""
    if not is_table_class(type(x)) or not x.size:
        return None
    dtypes = dtypes_of(x)
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return None
    if len(set(dtypes)) == 1:
        return x.to_numpy()
    return entries if set(dtypes) == _MIXED and not (np.abs(entries := x.to_numpy()) >= 2**53).any() else None


def dtypes_of(table: Any) -> tuple[Any, ...]:
    """The dtype of each column."""
    return (table.dtype,) if table.ndim == 1 else tuple(table.dtypes.tolist())


class Tables:
    """The traced tables of one call, by their positions among its leaves. Tables with equal indexes share a number."""

    def __init__(self) -> None:
        self.numbers: dict[int, int] = {}
        self._indexes: list[Any] = []

    def add(self, position: int, table: Any) -> Hashable:
        """Take in a table, and give its part of the signature, besides that of its entries."""
        number = next((i for i, index in enumerate(self._indexes) if index.equals(table.index)), len(self._indexes))
        self._indexes[number : number + 1] = [table.index]
        self.numbers[position] = number
        return number, dtypes_of(table), table.ndim == 2 and tuple(table.columns.tolist())

    def stand_in(self, position: int, table: Any, entries: Value) -> Any:
        """A table like `table`, with these traced or plain `entries`."""
        if not isinstance(entries, Traced):
            return type(table)(entries, *table.axes)
        number = self.numbers[position]
        start = (number + 1) * _SPACING
        rows = sys.modules["pandas"].RangeIndex(start, start + len(table), name=UnknownLabels())
        return labelled(entries, [rows, *table.axes[1:]])

    def with_real_labels(self, result: Any) -> Any:
        """`result`, after the placeholders in its tables have been replaced by this call's labels."""
        return tree_map(self._relabel, result)

    def _relabel(self, y: Any) -> Any:
        for i, axis in enumerate(y.axes if has_labels(y) else ()):
            if type(axis.name) is UnknownLabels and len(axis):
                index, rows = self._indexes[axis[0] // _SPACING - 1], axis.to_numpy() % _SPACING
                y = y.set_axis(index if np.array_equal(rows, np.arange(len(index))) else index.take(rows), axis=i)
        return y
