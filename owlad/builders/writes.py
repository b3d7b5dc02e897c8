"""Writes into an array that have not been applied yet.

Applying each write would copy the whole array, and make a loop over its entries quadratic. So
writes are logged, small reads are answered from the log, and the log is flushed as one op.
"""

import operator
from typing import Any

import numpy as np

from owlad.builders.registry import NUMPY, Value
from owlad.builders.traced import Traced

_ENTRIES_PER_OP = 2000
"""About how many entries NumPy copies in the time that one traced op takes."""


class WriteLog:
    """`base`, with a list of (index, value) written over it. Each value has its index's shape."""

    def __init__(self, base: Value) -> None:
        self.base = base
        self.writes: list[tuple[Any, Value]] = []
        self._logged = 0
        self._origin: np.ndarray | None = None

    def flush(self) -> Value:
        """The array with every write applied."""
        return NUMPY[operator.setitem](self.base, self.writes)

    def append(self, index: Any, value: Value) -> None:
        """Log a write. ``y[i] += v`` writes the same value twice, and is logged once."""
        if not (self.writes and self.writes[-1][1] is value and _same(self.writes[-1][0], index)):
            self.writes.append((index, value))

    def read(self, index: Any, size: int) -> Value:
        """The `size` entries at a plain `index`; None if a flush would be cheaper."""
        if _same(self.writes[-1][0], index):
            return self.writes[-1][1]
        if size > 1 and self.base.size < 4 * size + _ENTRIES_PER_OP:
            return None
        writer, place = (table[index] for table in self._origins())
        if not writer.shape:
            if writer < 0:
                return self.base[index]
            value = self.writes[writer][1]
            return value[np.unravel_index(place, value.shape)] if value.shape else value
        writers = np.unique(writer)
        if len(writers) == 1 and writers[0] >= 0 and _same(self.writes[writers[0]][0], index):
            return self.writes[writers[0]][1]
        if self.base.size < len(writers) * (size + _ENTRIES_PER_OP):
            return None
        patches = [(writer == k, np.ravel(self.writes[k][1])[place[writer == k]]) for k in writers if k >= 0]
        return NUMPY[operator.setitem](self.base[index], patches) if patches else self.base[index]

    def _origins(self) -> np.ndarray:
        """For each entry, the last write to it (or −1) and its flat place in that write's value."""
        if self._origin is None:
            self._origin = np.full((2, *self.base.shape), -1)
        writer, place = self._origin[0, ...], self._origin[1, ...]
        for k in range(self._logged, len(self.writes)):
            index, value = self.writes[k]
            writer[index] = k
            place[index] = np.arange(value.size).reshape(value.shape) if value.shape else 0
        self._logged = len(self.writes)
        return self._origin


def is_basic(index: tuple[Any, ...]) -> bool:
    """Whether a normalised index has no arrays, so that NumPy answers it with a view or a scalar."""
    for part in index:  # noqa: SIM110 (a generator doubles the cost of a read)
        if type(part) is np.ndarray or type(part) is bool or isinstance(part, Traced):
            return False
    return True


def _same(one: Any, other: Any) -> bool:
    return is_basic(one) and is_basic(other) and one == other
