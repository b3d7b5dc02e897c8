"""Dropout without a stored mask: a hash of a random stream and of an entry's position says whether to keep it.

So any tile can be drawn again, in any order. The hash is SplitMix64 (Steele, Lea and Flood, 2014).
"""

from typing import Any

import numpy as np

from owlad.builders.builtin import build_op
from owlad.nn.scratch import Box

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def _mix(z: np.ndarray) -> np.ndarray:
    """Scramble 64-bit words, in place."""
    z ^= z >> 30
    z *= 0xBF58476D1CE4E5B9
    z ^= z >> 27
    z *= 0x94D049BB133111EB
    z ^= z >> 31
    return z


def _substream(stream: np.ndarray | np.uint64, number: Any) -> np.ndarray:
    return _mix(stream + (np.array(number, ndmin=1).astype(np.uint64) + 1) * _GAMMA)


def _streams_ff(seed: Any, offset: Any, entries: int) -> np.ndarray:
    seed, offset = (np.expand_dims(n, (-4, -3, -2, -1)) for n in (seed, offset))
    return _substream(_substream(_substream(np.uint64(0), seed), offset), np.arange(entries).reshape(-1, 1, 1, 1))


streams = build_op("dropout_streams", _streams_ff, cores=(0, 0))
"""A stream for each batch entry, shaped (B, 1, 1, 1)."""


def draw_kept(stream: np.ndarray, box: Box, rate: float) -> np.ndarray:
    """Which entries of the box (heads, queries, keys) dropout keeps."""
    for positions in np.ogrid[box]:
        stream = _substream(stream, positions)
    return stream >= np.uint64(rate * 2.0**64)


all_kept = build_op(
    "dropout_kept", lambda stream, shape, rate: draw_kept(stream, tuple(slice(0, n) for n in shape), rate), cores=(4,)
)
