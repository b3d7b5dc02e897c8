"""The `sparsity` rules of convolutions: a band on each axis, and the Kronecker product of those."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array, kron

_MOST_ENTRIES = 1 << 26

Axis = tuple[int, int, np.ndarray, np.ndarray]
"""(rows, columns, firsts, offsets): row k has an entry at ``firsts[k] + offset`` for each offset that is in range."""


def matching(rows: int, columns: int) -> Axis:
    """An axis that is passed through, or is broadcast from length 1."""
    return rows, columns, np.arange(rows) * (columns > 1), np.zeros(1, int)


def mixing(rows: int, columns: int) -> Axis:
    """An axis on which each entry reads all."""
    return rows, columns, np.zeros(rows, int), np.arange(columns)


def bands(axes: Sequence[Axis]) -> Any:
    """The pattern of an op that treats each axis separately; or None, for dense, if that is too large to write out."""
    if math.prod(rows * len(offsets) for rows, _, _, offsets in axes) > _MOST_ENTRIES:
        return None
    return functools.reduce(functools.partial(kron, format="coo"), [_band(*axis) for axis in axes])


def _band(rows: int, columns: int, firsts: np.ndarray, offsets: np.ndarray) -> coo_array:
    reads = firsts[:, None] + offsets
    inside = (reads >= 0) & (reads < columns)
    return coo_array((inside[inside], (np.nonzero(inside)[0], reads[inside])), shape=(rows, columns))


def convolution_pattern(i: int, a: Any, v: Any, starts: Sequence[int], lengths: Sequence[int], **kw: Any) -> Any:
    """The pattern in operand i of c_k = Σ_j a_j v_(start+k−j), over the last axes. The others broadcast."""
    (own, other), d = (v.shape, a.shape) if i else (a.shape, v.shape), len(starts)
    leading = np.broadcast_shapes(own[:-d], other[:-d])
    axes = list(map(matching, leading, (1,) * (len(leading) + d - len(own)) + own[:-d]))
    for start, length, n, taps in zip(starts, lengths, own[-d:], other[-d:], strict=True):
        axes.append((length, n, start + np.arange(length), -np.arange(taps)) if taps <= 4 * n else mixing(length, n))
    return bands(axes)
