"""Windows that slide over images: where they lie, and how to read and add to one block of them."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.bands import Axis, bands, matching
from owlad.maths.choices import Choice
from owlad.nn.arguments import constant, integer, is_integer
from owlad.nn.scratch import Box, Scratch, box_shape, boxes

BLOCK_BYTES = 3 << 19
"""The size of one block of windows, once it is copied out."""

MIN_BLOCK_WINDOWS = 128
"""With fewer rows than this, a matrix product spends its time on reading the kernel."""

Shape = tuple[int, ...]


class Windows(NamedTuple):
    """On each spatial axis, tap t of window o reads cell o·stride + t·dilation − before.

    There are `size` cells, `counts` windows and `taps` taps. Cells outside the image are padding.
    An image is (batch, size…, channels…), and a box selects from (batch, counts…).
    """

    size: Shape
    counts: Shape
    taps: Shape
    stride: Shape
    dilation: Shape
    before: Shape

    @property
    def exported_as(self) -> str:
        """The path by which exported Python modules name this class, whatever file it is in."""
        return "owlad.nn.windows.Windows"

    @property
    def extent(self) -> Shape:
        """The number of cells that one window spans, on each axis."""
        return extents(self.taps, self.dilation)

    def pattern(self, batch: int, channels: Sequence[Axis], back: bool = False) -> Any:
        """Which entries of the images each entry of the windows' results reads; or, `back`, the transpose."""
        settings = zip(self.size, self.counts, self.taps, self.stride, self.dilation, self.before, strict=True)
        spatial = [
            (count, size, np.arange(count) * stride - before, np.arange(taps) * dilation)
            for size, count, taps, stride, dilation, before in settings
        ]
        matrix = bands([matching(batch, batch), *spatial, *channels])
        return matrix.T if back and matrix is not None else matrix

    def blocks(self, images: np.ndarray, for_blas: bool = False) -> list[Box]:
        """Boxes of windows that are small enough to copy out at once."""
        cells = max(math.prod(self.taps), math.prod(self.size) // math.prod(self.counts))
        cell_bytes = math.prod(images.shape[1 + len(self.size) :]) * images.itemsize
        least = MIN_BLOCK_WINDOWS if for_blas else 1
        return boxes((len(images), *self.counts), max(BLOCK_BYTES // max(cells * cell_bytes, 1), least))

    def read(self, images: np.ndarray, box: Box, scratch: Scratch, padding: float = 0) -> np.ndarray:
        """The windows in `box`, as a view of scratch memory with axes (box…, taps…, channels…)."""
        patch, in_patch, in_images = self._patch(images, box, scratch)
        inside = patch[in_patch]
        if inside.shape != patch.shape:
            patch.fill(padding)
        inside[...] = images[in_images]
        return self._view(patch, box)

    def add(self, images: np.ndarray, box: Box, scratch: Scratch, values: np.ndarray) -> None:
        """The adjoint of `read`: add each tap's value to its cell."""
        patch, in_patch, in_images = self._patch(images, box, scratch)
        patch.fill(0)
        view = self._view(patch, box)
        values = np.broadcast_to(values, view.shape)
        # One `+=` must not reach a cell twice, so it takes only the taps that fit within a stride.
        runs = [
            [slice(t, t + step) for t in range(0, taps, step)]
            for taps, stride, dilation, count in zip(
                self.taps, self.stride, self.dilation, box_shape(box)[1:], strict=True
            )
            for step in [taps if count == 1 else -(-stride // dilation)]
        ]
        for run in itertools.product(*runs):
            index = (*[slice(None)] * len(box), *run)
            view[index] += values[index]
        images[in_images] += patch[in_patch]

    def _patch(self, images: np.ndarray, box: Box, scratch: Scratch) -> tuple[np.ndarray, Box, Box]:
        """A buffer for the padded cells under `box`, and the index of the real cells in it and in the images."""
        shape, in_patch, in_images = [box[0].stop - box[0].start], [slice(None)], [box[0]]
        for side, size, stride, extent, before in zip(
            box[1:], self.size, self.stride, self.extent, self.before, strict=True
        ):
            start, stop = side.start * stride - before, (side.stop - 1) * stride - before + extent
            first = max(start, 0)
            last = max(min(stop, size), first)
            shape.append(stop - start)
            in_patch.append(slice(first - start, last - start))
            in_images.append(slice(first, last))
        patch = scratch.empty("patch", (*shape, *images.shape[len(box) :]), images.dtype)
        return patch, tuple(in_patch), tuple(in_images)

    def _view(self, patch: np.ndarray, box: Box) -> np.ndarray:
        n = len(box)
        between_windows = [step * stride for step, stride in zip(patch.strides[1:n], self.stride, strict=True)]
        between_taps = [step * dilation for step, dilation in zip(patch.strides[1:n], self.dilation, strict=True)]
        strides = (patch.strides[0], *between_windows, *between_taps, *patch.strides[n:])
        return np.ndarray((*box_shape(box), *self.taps, *patch.shape[n:]), patch.dtype, patch, strides=strides)


@functools.lru_cache(maxsize=32)
def _cells_read(windows: Windows) -> np.ndarray | bool:
    """Which cells of an image lie under some tap: (size…), or True if all do."""
    axes = []
    for size, count, taps, stride, dilation, before in zip(*windows, strict=True):
        cells = np.add.outer(np.arange(count) * stride, np.arange(taps) * dilation) - before
        axes.append(np.isin(np.arange(size), cells))
    return all(map(np.all, axes)) or functools.reduce(np.logical_and.outer, axes)


def _used(i: int, cp: Value, images: Value, *others: Value, windows: Windows) -> np.ndarray | bool:
    if i or (cells := _cells_read(windows)) is True:
        return True
    return np.expand_dims(cells, tuple(range(len(windows.size) + 1 - images.ndim, 0)))


READS_WINDOWS = Choice(_used, skips_nan=True)
"""The mark of an op whose first operand is images. A cell that no window reads gets an exact 0, even if it is NaN."""


def by_images(blocks: list[Box]) -> list[list[Box]]:
    """The blocks in groups that share no image, and so can be added to by different threads."""
    return [list(group) for _, group in itertools.groupby(blocks, key=lambda box: box[0].start)]


def extents(taps: Shape, dilation: Shape) -> Shape:
    """The cells that a dilated window spans on each axis."""
    return tuple((k - 1) * d + 1 for k, d in zip(taps, dilation, strict=True))


def _is_sequence(x: Any) -> bool:
    return isinstance(x, (tuple, list)) or (type(x) is np.ndarray and x.ndim > 0)


def layout(rank: int) -> str:
    """The names of the spatial axes, for errors."""
    return ("length", "height, width", "depth, height, width")[rank - 1]


def check_images(name: str, x: Any, rank: int) -> None:
    """Raise unless `x` is a batch of images with `rank` spatial axes."""
    if x.ndim != rank + 2:
        raise ShapeError(f"{name}: x must be (batch, {layout(rank)}, channels), but it has shape {x.shape}.")


def per_axis(name: str, what: str, value: Any, rank: int) -> Shape:
    """A positive integer for each spatial axis, from one for all or a sequence."""
    values = value if _is_sequence(value) else [value] * rank
    if len(values) != rank:
        raise ShapeError(f"{name}: {what} must be one integer, or one for each of ({layout(rank)}), not {value}.")
    return tuple(integer(name, what, n, 1) for n in values)


def margins(name: str, padding: Any, size: Shape, extent: Shape, stride: Shape) -> list[tuple[int, int]]:
    """The cells of padding before and after each spatial axis."""
    rank = len(size)
    if isinstance(padding, str) and padding.lower() == "same":
        totals = [max((-(-n // s) - 1) * s + e - n, 0) for n, e, s in zip(size, extent, stride, strict=True)]
        return [(total // 2, total - total // 2) for total in totals]
    if isinstance(padding, str) and padding.lower() == "valid":
        return [(0, 0)] * rank
    sides = list(padding) if _is_sequence(padding) else [padding] * rank
    if rank == 1 and len(sides) == 2:
        sides = [sides]
    pairs = [list(map(constant, side if _is_sequence(side) else (side, side))) for side in sides]
    if len(pairs) != rank or not all(len(pair) == 2 and all(is_integer(n) and n >= 0 for n in pair) for pair in pairs):
        raise ArgumentError(
            f"{name}: padding must be 'same', 'valid', an integer of 0 or more, or a (before, after) pair of "
            f"them for each of ({layout(rank)}), not {padding!r}."
        )
    return [(int(before), int(after)) for before, after in pairs]


def slide(name: str, shape: Shape, taps: Shape, stride: Shape, dilation: Shape, padding: Any) -> Windows:
    """The windows that fit in images of `shape`, once they are padded."""
    size, extent = shape[1:-1], extents(taps, dilation)
    pairs = margins(name, padding, size, extent, stride)
    padded = tuple(n + sum(pair) for n, pair in zip(size, pairs, strict=True))
    if any(e > n for e, n in zip(extent, padded, strict=True)):
        raise ShapeError(
            f"{name}: the window spans {extent}, which is larger than the padded input, {padded}. x has shape "
            f"{shape}, read as (batch, {layout(len(size))}, channels). Use a smaller window, or more padding."
        )
    count = tuple((n - e) // s + 1 for n, e, s in zip(padded, extent, stride, strict=True))
    return Windows(size, count, taps, stride, dilation, tuple(before for before, _ in pairs))
