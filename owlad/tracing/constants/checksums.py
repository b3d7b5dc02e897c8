"""Tell whether a plain array has changed, at about the speed at which memory is read.

Every entry is read. Most dtypes go through CRC-32. That is four times slower than a matrix-vector product, so floats
are first laid out as a grid and summed both ways, and the CRC is taken of the sums:

- Down each column, their bits are added as integers. This is exact, so it sees any change to one entry of a column.
- Along each row, their values are added with random weights. This sees the changes that cancel in a column,
  such as a swap or two flips of sign, unless they are also lost in the rounding of their rows.
"""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from owlad.threads import parallel_map, serial_blas, spans

BLOCK_BYTES = 1 << 22
"""How much of an array is read at a time. A block must stay in cache between passes."""

THREADS_FROM = 1 << 23
"""Bytes from which the blocks are shared out among threads."""

_WIDTH = 1021  # A prime, so that the entries of a matrix's row or column fall in different columns of the grid.
_GRID_FROM = 1 << 16
_WEIGHTS = {code: np.random.default_rng(0).uniform(1, 2, _WIDTH).astype(code) for code in "fd"}
_PADDED = np.finfo("g").nmant == 63  # An x86 long double has ten bytes of value, followed by arbitrary padding.

Checksum = tuple[int, ...]


def checksum(x: np.ndarray, any_address: bool = False) -> Checksum:
    """A checksum of the entries of `x`.

    By default it can be compared only with a later checksum of the same memory. With `any_address`, which is
    slower, equal arrays with the same layout have equal checksums.
    """
    if x.nbytes < _GRID_FROM:
        return (_of_block(x, any_address),)
    x = without_repeats(x).squeeze()
    if not x.flags.c_contiguous:
        x = x.transpose(sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis])))
    blocks = [x] if x.nbytes <= BLOCK_BYTES else [x[rows] for rows in _row_spans(x)]
    with serial_blas():  # BLAS may round differently with another number of threads.
        if x.nbytes < THREADS_FROM:
            return tuple(_of_block(block, any_address) for block in blocks)
        return tuple(parallel_map(lambda block: _of_block(block, any_address), blocks, calls_blas=True))


def checksum_during(task: Callable[[slice], Any], x: np.ndarray) -> tuple[Checksum, list[Any]]:
    """The checksum of a C-ordered matrix, and ``task(rows)`` for each block of rows while that is still in cache."""
    pairs = parallel_map(lambda rows: (_of_block(x[rows], False), task(rows)), _row_spans(x), calls_blas=True)
    return tuple(crc for crc, _ in pairs), [result for _, result in pairs]


def _row_spans(x: np.ndarray) -> list[slice]:
    return spans(len(x), BLOCK_BYTES * len(x) // x.nbytes)


def _of_block(block: np.ndarray, any_address: bool) -> int:
    any_address |= not block.flags.c_contiguous
    flat: Any = np.ascontiguousarray(block).reshape(-1)
    code = flat.dtype.char.lower()  # A complex number is two real ones.
    if code == "g" and _PADDED:
        return zlib.crc32(flat.view(np.uint8).reshape(-1, np.dtype("g").itemsize)[:, :10].tobytes())
    if flat.nbytes < _GRID_FROM or code not in _WEIGHTS or not flat.dtype.isnative:
        return zlib.crc32(flat.view(np.uint8))
    flat = flat.view(code)
    height = (len(flat) // _WIDTH - 1) | 1  # Odd, since an even number of sign flips cancels in a column.
    grid, rest = flat[: height * _WIDTH].reshape(height, _WIDTH), flat[height * _WIDTH :]
    with np.errstate(all="ignore"):
        # BLAS is faster than einsum, but may round differently at another alignment.
        rows = np.einsum("ij,j->i", grid, _WEIGHTS[code]) if any_address else np.dot(grid, _WEIGHTS[code])
    bits = grid.view(f"u{grid.itemsize}")
    crc = zlib.crc32(np.add.reduce(bits, axis=0, dtype=bits.dtype), zlib.crc32(rest))
    finite = np.isfinite(rows)
    if not finite.all():  # The sum of a row that holds NaN or inf says nothing of its other entries.
        rows, crc = rows[finite], zlib.crc32(grid[~finite], crc)
    return zlib.crc32(rows, crc)


def without_repeats(x: np.ndarray) -> np.ndarray:
    """`x` with each axis along which it is broadcast cut to length 1."""
    return x[tuple(slice(None if stride else 1) for stride in x.strides)] if 0 in x.strides else x
