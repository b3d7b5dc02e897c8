"""Convolution and its two adjoints on plain arrays: copy out a block of windows, then call BLAS.

With G groups, each of C inputs and O outputs, the images x are (batch, size…, G, C), the kernel w
is (taps…, C, G, O), and the result y is (batch, counts…, G, O).
"""

import math

import numpy as np

from owlad.nn.conv.windows import Windows, by_images
from owlad.nn.scratch import Box, Scratch, borrowed_scratch, box_shape
from owlad.threads import parallel_map, spans

PARTIAL_SUMS = 8
"""The kernel's adjoint is summed in this many parts, whatever the number of threads."""

MIN_RUN = 8
"""If a window's contiguous runs are shorter than this, it is quicker to copy along the image's rows."""


def _window_matrices(x: np.ndarray, windows: Windows, box: Box, scratch: Scratch) -> np.ndarray:
    """For each group, a matrix with a row for each window of `box`: (G, windows, taps·C)."""
    view = windows.read(x, box, scratch)
    *_, groups, channels = x.shape
    rows, columns = math.prod(box_shape(box)), math.prod(windows.taps) * channels
    row_axes, column_axes = range(len(box)), (*range(len(box), view.ndim - 2), -1)
    run = channels * (windows.taps[-1] if groups == 1 == windows.dilation[-1] else 1)
    view = (
        view.transpose(-2, *row_axes, *column_axes) if run >= MIN_RUN else view.transpose(-2, *column_axes, *row_axes)
    )
    copy = scratch.empty("windows", view.shape, x.dtype)
    copy[...] = view
    return copy.reshape(groups, rows, columns) if run >= MIN_RUN else copy.reshape(groups, columns, rows).mT


def _kernel_matrices(w: np.ndarray) -> np.ndarray:
    """(G, taps·C, O)."""
    return np.ascontiguousarray(w.reshape(math.prod(w.shape[:-2]), *w.shape[-2:]).swapaxes(0, 1))


def _result_matrices(y: np.ndarray, box: Box) -> np.ndarray:
    """(G, windows, O); a view, if `y` is contiguous."""
    return np.ascontiguousarray(y[box]).reshape(math.prod(box_shape(box)), *y.shape[-2:]).swapaxes(0, 1)


def correlate(x: np.ndarray, w: np.ndarray, windows: Windows) -> np.ndarray:
    """y[o] = Σ_t x[o·stride + t·dilation − before] w[t]."""
    y = np.empty((len(x), *windows.counts, *w.shape[-2:]), x.dtype)
    kernels = _kernel_matrices(w)

    def fill(box: Box) -> None:
        with borrowed_scratch() as scratch:
            np.matmul(_window_matrices(x, windows, box, scratch), kernels, out=_result_matrices(y, box))

    parallel_map(fill, windows.blocks(x, for_blas=True), calls_blas=True)
    return y


def kernel_adjoint(x: np.ndarray, y: np.ndarray, windows: Windows) -> np.ndarray:
    """w[t] = Σ_o x[o·stride + t·dilation − before]ᵀ y[o], summed over the batch too."""
    blocks, (groups, channels), outputs = windows.blocks(x, for_blas=True), x.shape[-2:], y.shape[-1]
    shape = groups, math.prod(windows.taps) * channels, outputs

    def partial_sum(part: slice) -> np.ndarray:
        total = np.zeros(shape, x.dtype)
        with borrowed_scratch() as scratch:
            for box in blocks[part]:
                matrices = _window_matrices(x, windows, box, scratch)
                total += scratch.product("product", matrices.mT, _result_matrices(y, box))
        return total

    parts = parallel_map(partial_sum, spans(len(blocks), -(-len(blocks) // PARTIAL_SUMS)), calls_blas=True)
    w = sum(parts, np.zeros(shape, x.dtype))
    return w.swapaxes(0, 1).reshape(*windows.taps, channels, groups, outputs)


def input_adjoint(y: np.ndarray, w: np.ndarray, windows: Windows) -> np.ndarray:
    """x[i] = Σ y[o] w[t]ᵀ over the pairs with o·stride + t·dilation − before = i."""
    rank = len(windows.size)
    if max(windows.stride) == 1 and min(windows.size) > 0:
        # Then o = i + before − t·dilation: a correlation with the flipped kernel.
        before = tuple(extent - 1 - n for extent, n in zip(windows.extent, windows.before, strict=True))
        turned = windows._replace(size=windows.counts, counts=windows.size, before=before)
        return correlate(y, np.flip(w, tuple(range(rank))).swapaxes(-1, -3), turned)

    channels, groups, _ = w.shape[-3:]
    x = np.zeros((len(y), *windows.size, groups, channels), y.dtype)
    kernels = _kernel_matrices(w).mT

    def scatter(blocks: list[Box]) -> None:
        with borrowed_scratch() as scratch:
            for box in blocks:
                values = scratch.product("windows", _result_matrices(y, box), kernels)
                values = values.reshape(groups, *box_shape(box), *windows.taps, channels)
                windows.add(x, box, scratch, np.moveaxis(values, 0, -2))

    parallel_map(scatter, by_images(windows.blocks(x, for_blas=True)), calls_blas=True)
    return x
