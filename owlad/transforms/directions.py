"""Push many directions through a function, in blocks that are sized to bound memory."""

import math
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from owlad.core.broadcasting import shape_of
from owlad.core.level import peek
from owlad.core.spec import Function, Spec, Value, Values
from owlad.errors import ArgumentError
from owlad.modes.batch import Batch, Batched, map_items
from owlad.modes.sweep import Steps
from owlad.transforms.capture.lift import agree

BLOCK_ENTRIES = 1 << 22
"""About how many entries of intermediate results a block of directions may hold at once."""

_FIRST_BLOCK = 16

Directions = Callable[[int, int], list[Value]]
"""Gives rows start … stop of a list of directions, as one stack for each value."""


def units(values: Values) -> tuple[Directions, int]:
    """The unit directions of all the real entries of `values`, and their count.

    A complex value counts twice: its real parts come first, then its imaginary parts.
    """
    widths = [x.size * (2 if x.dtype.kind == "c" else 1) for x in values]
    offsets = np.cumsum([0, *widths])

    def rows(start: int, stop: int) -> list[Value]:
        stacks = []
        for x, offset in zip(values, offsets, strict=False):
            dtype = x.dtype if x.dtype.kind in "fc" else float
            block = np.eye(stop - start, x.size, start - offset, dtype)
            if x.dtype.kind == "c":
                block += 1j * np.eye(stop - start, x.size, start - offset - x.size, dtype)
            stacks.append(block.reshape((stop - start, *x.shape)))
        return stacks

    return rows, int(offsets[-1])


def peak_entries(steps: Steps) -> int:
    """The most adjoint entries that are alive at once in a sweep of `steps`."""
    sizes = [math.prod(shape_of(out)) for out in steps.outs]
    alive: set[int] = set()
    now = peak = 0
    for node in reversed(range(len(sizes))):
        for each in (node, *steps.parents[node]):
            if each is not None and each not in alive:
                alive.add(each)
                now += sizes[each]
        peak = max(peak, now)
        now -= sizes[node] if steps.parents[node] else 0
    return peak


class _Measured(Batch):
    """A batch that notes the most entries which one item has alive at once."""

    alive = peak = 0

    def item(self, spec: Spec, stack: Value) -> Batched:
        item = super().item(spec, stack)
        self._count(item.size)
        weakref.finalize(item, self._count, -item.size)
        return item

    def _count(self, entries: int) -> None:
        self.alive += entries
        self.peak = max(self.peak, self.alive)


def repeatable(name: str, f: Function, earlier: Values = ()) -> Function:
    """`f`, which will run once for each block, checked to give the same results each time, and as it did `earlier`."""
    first = [np.asarray(peek(y)) for y in earlier]

    def checked(*values: Value) -> list[Value]:
        ys = f(*values)
        plain = [np.asarray(peek(y)) for y in ys]
        if not first:
            first.extend(plain)
        elif len(plain) != len(first) or not all(map(agree, plain, first)):
            raise ArgumentError(
                f"{name}: the function runs once for each block of directions, and gave another result the "
                "second time. Draw its random numbers outside it, and pass them in."
            )
        return ys

    return checked


def in_blocks(
    f: Function, directions: Directions, rows: range, entries: int | None = None, total: bool = False
) -> list[Value]:
    """The results of `f` on each of the `rows` of directions: stacked, or their `total`.

    `entries` is the memory that one direction needs. If it is not known, a first small block
    measures it. A level that is `in_step` keeps to blocks of that first size.
    """
    blocks: list[Sequence[Value]] = []
    start = rows.start
    while start < rows.stop or not blocks:
        size = _FIRST_BLOCK if entries is None else max(BLOCK_ENTRIES // max(entries, 1), 1)
        stop = min(start + size, rows.stop)
        stacks, level = (
            directions(start, stop),
            (_Measured if entries is None and stop < rows.stop else Batch)(stop - start),
        )
        block = map_items(f, stacks, [True] * len(stacks), level)
        if total:
            block = [x.sum(axis=0) for x in block]
            block = [x + y for x, y in zip(block, blocks.pop(), strict=True)] if blocks else block
        blocks.append(block)
        if isinstance(level, _Measured) and not level.in_step:
            entries = level.peak + sum(math.prod(x.shape[1:]) for x in stacks)
        start = stop
    return list(blocks[0]) if len(blocks) == 1 else [np.concatenate(parts) for parts in zip(*blocks, strict=True)]
