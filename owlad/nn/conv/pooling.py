"""Max and average pooling in 1, 2 and 3 dimensions."""

import functools
import math
from typing import Any

import numpy as np

from owlad.builders.builtin import build_op, linear
from owlad.builders.composite import composite
from owlad.core.spec import Op, Value
from owlad.errors import ShapeError
from owlad.kinks.checks import nudged
from owlad.maths.bands import matching
from owlad.maths.ops.indexing import getitem, scatter
from owlad.nn.arguments import reals
from owlad.nn.conv.windows import READS_WINDOWS, Windows, by_images, check_images, per_axis, slide
from owlad.nn.scratch import Box, borrowed_scratch
from owlad.threads import parallel_map


def _origins(windows: Windows) -> list[np.ndarray]:
    """On each axis, the first cell of each window, which is negative in the padding."""
    return [np.arange(n) * s - b for n, s, b in zip(windows.counts, windows.stride, windows.before, strict=True)]


def _real_cells(windows: Windows) -> np.ndarray:
    """How many cells of each window are not padding: (counts…)."""
    sides = zip(_origins(windows), windows.taps, windows.size, strict=True)
    return functools.reduce(np.multiply.outer, [np.clip(o + k, 0, n) - np.clip(o, 0, n) for o, k, n in sides])


def _window_sum_ff(x: np.ndarray, windows: Windows) -> np.ndarray:
    y = np.empty((len(x), *windows.counts, x.shape[-1]), x.dtype)

    def fill(box: Box) -> None:
        with borrowed_scratch() as scratch:
            view = windows.read(x, box, scratch)
            np.sum(view, axis=tuple(range(len(box), view.ndim - 1)), out=y[box])

    parallel_map(fill, windows.blocks(x))
    return y


def _window_spread_ff(y: np.ndarray, windows: Windows) -> np.ndarray:
    x = np.zeros((len(y), *windows.size, y.shape[-1]), y.dtype)

    def add_up(blocks: list[Box]) -> None:
        with borrowed_scratch() as scratch:
            for box in blocks:
                windows.add(x, box, scratch, y[(*box, *[None] * len(windows.taps))])

    parallel_map(add_up, by_images(windows.blocks(x)))
    return x


def _winners_ff(x: np.ndarray, windows: Windows, last: bool = False) -> np.ndarray:
    """The index, in its flattened image, of the first or `last` largest entry of each window and channel."""
    channels, rank = x.shape[-1], len(windows.size)
    places = np.empty((len(x), *windows.counts, channels), np.intp)
    origins, offsets = _origins(windows), np.indices(windows.taps).reshape(rank, -1)

    def fill(box: Box) -> None:
        with borrowed_scratch() as scratch:
            view = np.moveaxis(windows.read(x, box, scratch, padding=-np.inf), -1, len(box))
            cells = view.reshape(*view.shape[:-rank], offsets.shape[1])
            taps = cells.shape[-1] - 1 - cells[..., ::-1].argmax(axis=-1) if last else cells.argmax(axis=-1)
        place = 0
        for axis in range(rank):
            origin = origins[axis][box[axis + 1]].reshape(-1, *[1] * (rank - axis))
            # Padding is chosen only if every cell is −inf. The nearest real cell is then used instead.
            place = place * windows.size[axis] + np.clip(origin + offsets[axis][taps], 0, windows.size[axis] - 1)
        places[box] = place * channels + np.arange(channels)

    parallel_map(fill, windows.blocks(x))
    return places


def _as_more_images(op: Op, stack: Value, **kw: Any) -> Value:
    size, images, *image = stack.shape
    y = op(stack.reshape((size * images, *image)), **kw)
    return y.reshape((size, images, *y.shape[1:]))


def _sparsity(i: int, x: Any, windows: Windows, back: bool = False) -> Any:
    return windows.pattern(x.shape[0], [matching(n, n) for n in x.shape[1 + len(windows.size) :]], back)


_window_sum: Op = linear(
    "window_sum",
    _window_sum_ff,
    lambda ap, cp, ca, windows: _window_spread(ca, windows=windows),
    batch=lambda args, batched, windows: _as_more_images(_window_sum, args[0], windows=windows),
    moves=True,
    choice=READS_WINDOWS,
    sparsity=_sparsity,
)
_window_spread: Op = linear(
    "window_spread",
    _window_spread_ff,
    lambda ap, cp, ca, windows: _window_sum(ca, windows=windows),
    batch=lambda args, batched, windows: _as_more_images(_window_spread, args[0], windows=windows),
    moves=True,
    sparsity=functools.partial(_sparsity, back=True),
)
_winners: Op = build_op(
    "window_argmax", _winners_ff, batch=lambda args, batched, **kw: _as_more_images(_winners, args[0], **kw)
)


def _pools(name: str, rank: int, x: Value, window: Any, stride: Any, padding: Any) -> tuple[Value, Windows]:
    (x,) = reals(name, x)
    check_images(name, x, rank)
    taps = per_axis(name, "window", window, rank)
    stride = taps if stride is None else per_axis(name, "stride", stride, rank)
    windows = slide(name, x.shape, taps, stride, (1,) * rank, padding)
    if not _real_cells(windows).all():
        raise ShapeError(
            f"{name}: with padding {padding!r}, a window of {taps} holds no cell of x, which has shape "
            f"{x.shape}. Keep the padding smaller than the window."
        )
    return x, windows


def _places(x: Value, **kw: Any) -> Value:
    """The index, in the flattened batch, of each window's largest entry."""
    image_starts = math.prod(x.shape[1:]) * np.arange(len(x)).reshape((len(x), *[1] * (x.ndim - 1)))
    return _winners(x, **kw) + image_starts


def _tied(x: Value, windows: Windows) -> Value:
    """A mask of the first and the last largest entry of each window that has a tie."""
    first, last = _places(x, windows=windows), _places(x, windows=windows, last=True)
    return scatter((x.size,), np.dtype(bool), [((place,), first != last) for place in (first, last)]).reshape(x.shape)


@composite
def _max_pool(*arguments: Any) -> Value:
    x, windows = _pools(*arguments)
    (x,), finish = nudged("max_pool", _tied, [x], {"windows": windows})
    return finish(getitem(x.reshape(x.size), _places(x, windows=windows)))


@composite
def _avg_pool(*arguments: Any) -> Value:
    x, windows = _pools(*arguments)
    return _window_sum(x, windows=windows) / _real_cells(windows)[..., None].astype(x.dtype)


def max_pool1d(x: Value, window: Any, stride: Any = None, padding: Any = "valid") -> Value:
    """As `max_pool2d`, for x (batch, length, channels)."""
    return _max_pool("max_pool1d", 1, x, window, stride, padding)


def max_pool2d(x: Value, window: Any, stride: Any = None, padding: Any = "valid") -> Value:
    """The largest entry of each window, channel by channel.

    Padding is ignored. A tie goes to the first cell, which takes the whole gradient.

    Parameters
    ----------
    x : (batch, height, width, channels)
    window, stride
        An integer, or one for each spatial axis. The stride defaults to the window.
    padding
        As in `conv2d`.

    Examples
    --------
    >>> max_pool2d(np.arange(8.0).reshape(1, 2, 4, 1), 2).ravel()
    array([5., 7.])
    """
    return _max_pool("max_pool2d", 2, x, window, stride, padding)


def max_pool3d(x: Value, window: Any, stride: Any = None, padding: Any = "valid") -> Value:
    """As `max_pool2d`, for x (batch, depth, height, width, channels)."""
    return _max_pool("max_pool3d", 3, x, window, stride, padding)


def avg_pool1d(x: Value, window: Any, stride: Any = None, padding: Any = "valid") -> Value:
    """As `avg_pool2d`, for x (batch, length, channels)."""
    return _avg_pool("avg_pool1d", 1, x, window, stride, padding)


def avg_pool2d(x: Value, window: Any, stride: Any = None, padding: Any = "valid") -> Value:
    """The mean of each window, channel by channel. Padding is not counted.

    The arguments are those of `max_pool2d`.

    Examples
    --------
    >>> avg_pool2d(np.arange(6.0).reshape(1, 2, 3, 1), 2, padding="same").ravel()
    array([2. , 3.5])
    """
    return _avg_pool("avg_pool2d", 2, x, window, stride, padding)


def avg_pool3d(x: Value, window: Any, stride: Any = None, padding: Any = "valid") -> Value:
    """As `avg_pool2d`, for x (batch, depth, height, width, channels)."""
    return _avg_pool("avg_pool3d", 3, x, window, stride, padding)
