"""Writes into an array that have not been applied yet.

Applying each write would copy the whole array, and make a loop over its entries quadratic. So
writes are logged, small reads are answered from the log, and the log is flushed as one op.
"""

import functools
import os
import threading
from typing import Any, TypeVar, cast

import numpy as np

from owlad.arrays.indices import Index, is_basic, unravel
from owlad.core.level import recording
from owlad.core.spec import Function, Value
from owlad.tracing.registry import HOOKS

ENTRIES_PER_OP = 1000
"""About how many entries a flush and its adjoint get through in the time that one traced op takes."""

ENTRIES_PER_RECORDED_OP = 1 << 16
"""The same in a graph, where an op must also be compiled, and a flush is then done in place."""

READS_PER_WRITE = 4
"""How often each write may be read from the log before such reads count towards a flush."""

F = TypeVar("F", bound=Function)

WRITING = threading.RLock()
"""Held for each write. In NumPy, threads may write to different entries of an array; here, those share a log."""

if hasattr(os, "register_at_fork"):  # A child must not inherit the lock from a thread that it does not have.
    os.register_at_fork(before=WRITING.acquire, after_in_parent=WRITING.release, after_in_child=WRITING.release)


def atomic(function: F) -> F:
    """`function`, which reads an array and then writes to it, with no other thread's write in between."""

    @functools.wraps(function)
    def locked(*args: Any, **kw: Any) -> Any:
        with WRITING:
            return function(*args, **kw)

    return cast(F, locked)


class WriteLog:
    """`base`, with a list of (index, value) written over it. Each value has its index's shape."""

    def __init__(self, base: Value) -> None:
        self.base = base
        self.writes: list[tuple[Index, Value]] = []
        self._size = base.size
        self._patches = 0
        self._tabulated = 0
        self._writer = self._place = np.empty(0, int)

    def flush(self) -> Value:
        """The array with every write applied."""
        return HOOKS.put(self.base, self.writes)

    def append(self, index: Index, value: Value) -> None:
        """Log a write. ``y[i] += v`` writes the same value twice, and is logged once."""
        if not (self.writes and self.writes[-1][1] is value and _same(self.writes[-1][0], index)):
            self.writes.append((index, value))

    def read(self, index: Index, size: int) -> Value:
        """The `size` entries at a plain `index`; None if a flush would be cheaper."""
        if _same(self.writes[-1][0], index):
            return self.writes[-1][1]
        if size != 1 and self._size < 4 * size + ENTRIES_PER_OP:
            return None
        self._tabulate()
        writer, place = self._writer[index], self._place[index]
        if writer.shape:
            return self._patch(index, writer, place)
        if writer < 0:
            return self.base[index]
        value = self.writes[writer][1]
        if not value.shape:
            return value
        return None if self._flushes_in_graph(1, 0) else value[unravel(place, value.shape)]

    def _flushes_in_graph(self, patches: int, entries: int) -> bool:
        """Whether a graph is being recorded, and a flush costs no more than the last write and the patches.

        Each patched entry needs constant indices, which take far longer to make than a flush takes to copy it.
        """
        cost = patches * ENTRIES_PER_RECORDED_OP + 64 * (entries + self.writes[-1][1].size)
        return self._size <= cost and recording()

    def _patch(self, index: Index, writer: np.ndarray, place: np.ndarray) -> Value:
        """``base[index]``, with one patch for each write that reaches it."""
        order = np.argsort(writer, axis=None, kind="stable")
        writers, starts = np.unique(writer.flat[order], return_index=True)
        if len(writers) == 1 and writers[0] >= 0 and _same(self.writes[writers[0]][0], index):
            return self.writes[writers[0]][1]
        if writer.max(initial=-1) >= 0 and self._flushes_in_graph(len(writers), writer.size):
            return None
        # Patching stops once it has cost as much as a flush, so neither can make a loop quadratic.
        self._patches += len(writers)
        if (self._patches - READS_PER_WRITE * len(self.writes)) * ENTRIES_PER_OP > self._size:
            return None
        patches = []
        for k, entries in zip(writers, np.split(order, starts[1:]), strict=False):
            if k >= 0:
                value, entries = self.writes[k][1], entries[0] if len(entries) == 1 else entries
                taken = value[unravel(place.flat[entries], value.shape)] if value.shape else value
                patches.append((unravel(entries, writer.shape), taken))
        return HOOKS.put(self.base[index], patches) if patches else self.base[index]

    def _tabulate(self) -> None:
        """For each entry, note the last write to it (or −1) and its flat place in that write's value."""
        if not self._tabulated:
            self._writer, self._place = np.full(self.base.shape, -1), np.zeros(self.base.shape, int)
        for k in range(self._tabulated, len(self.writes)):
            index, value = self.writes[k]
            self._writer[index] = k
            if value.shape:
                self._place[index] = np.arange(value.size).reshape(value.shape)
        self._tabulated = len(self.writes)


def _same(one: Index, other: Index) -> bool:
    return is_basic(one) and is_basic(other) and one == other
