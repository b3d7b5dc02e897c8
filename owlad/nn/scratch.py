"""Cut work into blocks of a bounded size, and keep a pool of scratch memory for the blocks to reuse."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from owlad.threads import spans

Box = tuple[slice, ...]

KEPT_BYTES = 8 << 20
"""The most scratch memory that a worker keeps between calls. Touching new pages takes as long as a copy."""


def boxes(shape: Sequence[int], entries: int) -> list[Box]:
    """Boxes of at most `entries` that cover an array of `shape`, each of them contiguous in it."""
    if 0 in shape:
        return []
    return list(itertools.product(*(spans(n, entries // math.prod(shape[i + 1 :])) for i, n in enumerate(shape))))


def box_shape(box: Box) -> tuple[int, ...]:
    """The lengths of a box's sides."""
    return tuple(side.stop - side.start for side in box)


class Scratch:
    """Named buffers. Each array is valid until its name is asked for again."""

    def __init__(self) -> None:
        self.buffers: dict[str, np.ndarray] = {}

    def empty(self, name: str, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
        """As `np.empty`, in the buffer `name`."""
        size = math.prod(shape) * dtype.itemsize
        if name not in self.buffers or len(self.buffers[name]) < size:
            self.buffers[name] = np.empty(size, np.uint8)
        return np.ndarray(shape, dtype, self.buffers[name])

    def product(self, name: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """``a @ b`` in the buffer `name`, for stacks of one shape."""
        return np.matmul(a, b, out=self.empty(name, (*a.shape[:-1], b.shape[-1]), a.dtype))


_spare: list[Scratch] = []


@contextlib.contextmanager
def borrowed_scratch() -> Iterator[Scratch]:
    """Scratch memory that nobody else uses inside the block."""
    try:
        scratch = _spare.pop()
    except IndexError:
        scratch = Scratch()
    yield scratch
    if sum(map(len, scratch.buffers.values())) <= KEPT_BYTES:
        _spare.append(scratch)
