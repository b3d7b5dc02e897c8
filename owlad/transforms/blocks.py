"""Push many directions through a function, in blocks that are sized to bound memory."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from owlad.builders.batch import Batch
from owlad.builders.registry import Function, Value
from owlad.transforms.modes import Values, map_items
from owlad.transforms.ranks import IN_STEP

BLOCK_ENTRIES = 1 << 22
"""About how many entries of intermediate results a block of directions may hold at once."""

_FIRST_BLOCK = 16
_LIVE_ARRAYS = 8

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


def in_blocks(
    f: Function, directions: Directions, rows: range, entries: int | None = None, total: bool = False
) -> list[Value]:
    """The results of `f` on each of the `rows` of directions: stacked, or their `total`.

    `entries` is the memory that one direction needs. If it is not known, a first small block
    measures it. Ranks that are in step keep to blocks of that first size.
    """
    blocks: list[Sequence[Value]] = []
    start = rows.start
    while start < rows.stop or not blocks:
        size = _FIRST_BLOCK if entries is None else max(BLOCK_ENTRIES // max(entries, 1), 1)
        stop = min(start + size, rows.stop)
        stacks, level = directions(start, stop), Batch(stop - start)
        block = map_items(f, stacks, [True] * len(stacks), level)
        if total:
            block = [x.sum(axis=0) for x in block]
            block = [x + y for x, y in zip(block, blocks.pop(), strict=True)] if blocks else block
        blocks.append(block)
        if entries is None and level not in IN_STEP:
            entries = _LIVE_ARRAYS * max(level.widest, sum(math.prod(x.shape[1:]) for x in stacks))
        start = stop
    return list(blocks[0]) if len(blocks) == 1 else [np.concatenate(parts) for parts in zip(*blocks, strict=True)]
