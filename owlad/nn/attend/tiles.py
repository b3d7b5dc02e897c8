"""Cut the scores (B, H, Sq, Skv) into jobs, and each job into the tiles that its queries can see."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from owlad.errors import ArgumentError
from owlad.nn.attend.dropout import draw_kept
from owlad.nn.attend.operands import Operands, Settings, alibi_slopes, captured, scores_shape
from owlad.nn.scratch import Box, Scratch, box_shape, boxes
from owlad.threads import spans

TILE_QUERIES = 176
TILE_KEYS = 1024
TILE_ENTRIES = TILE_QUERIES * TILE_KEYS
"""Short sequences fill a tile of this size with several heads."""

MIN_TILE_SIDE = 32
"""`score_mod` sees every head at once, so its tiles shrink, but not below this."""

JOB_QUERIES = 1024
MIN_JOBS = 8
"""With fewer heads than this, jobs get fewer queries, so that there is work for every thread."""

CACHED_EDGE_BYTES = 1 << 18
"""Masks for the edges of a causal or sliding window are cached up to this size."""


class Plan(NamedTuple):
    """The division of the work. A job is one of `blocks` (batch entries, heads) with one of `bands` (queries).

    If `skips` is true, tiles that are wholly masked are left out.
    """

    blocks: list[Box]
    bands: list[slice]
    tile_queries: int
    tile_keys: int
    skips: bool = True


def plan(x: Operands, settings: Settings) -> Plan:
    """How to cut the work. It never depends on the number of threads."""
    batch, heads, queries, keys = scores_shape(x)
    rows, columns = max(min(queries, TILE_QUERIES), 1), max(min(keys, TILE_KEYS), 1)
    if settings.score_mod is None:
        blocks = boxes((batch, heads), TILE_ENTRIES // (max(rows, x["q"].shape[-1]) * columns))
    else:
        blocks = boxes((batch, heads), batch * heads)
        if not _ignores_position(x, settings):
            return Plan(blocks, spans(queries, queries), queries, keys, skips=False)
        per_head = TILE_ENTRIES // max(batch * heads, 1)
        rows = min(rows, max(math.isqrt(per_head), MIN_TILE_SIDE))
        columns = min(columns, max(per_head // rows, MIN_TILE_SIDE))
    band = min(max(queries * len(blocks) // MIN_JOBS, rows), JOB_QUERIES)
    return Plan(blocks, spans(queries, band), rows, columns)


def _ignores_position(x: Operands, settings: Settings) -> bool:
    """Whether `score_mod` can be given tiles. It cannot if it holds a weight for each key, or is `np.tril`.

    The test calls it on two full rows, and on two full columns, of sample scores. Each entry must give the same
    result as it does alone.
    """
    batch, heads, queries, keys = scores_shape(x)
    samples = np.array([0.9, -0.2], x["q"].dtype)

    def modified(scores: np.ndarray) -> np.ndarray:
        assert settings.score_mod is not None
        with np.errstate(all="ignore"):
            return settings.score_mod(np.broadcast_to(scores, (batch, heads, *scores.shape)), *captured(x))

    try:
        even, odd = (modified(sample.reshape(1, 1)) for sample in samples)
        for shape in ((2, keys), (queries, 2)):
            parity = np.indices(shape).sum(axis=0) % 2
            if not np.allclose(strip := modified(samples[parity]), np.where(parity, odd, even), equal_nan=True):
                break
        else:
            return True
        again = modified(samples[parity])
    except (ValueError, IndexError):  # If the cause is not the shape, the real scores will raise it again.
        return False
    if not np.allclose(again, strip, equal_nan=True):
        raise ArgumentError(
            "attention: score_mod gave two results for the same scores, so its derivative would be wrong. "
            "Draw random numbers outside it, and pass them as `bias` or `mask`."
        )
    return False


def part(x: np.ndarray, box: Box) -> np.ndarray:
    """``x[box]``, for an `x` that is broadcast along its axes of length 1."""
    return x[tuple(side if n != 1 else slice(None) for side, n in zip(box, x.shape, strict=False))]


class Tile(NamedTuple):
    """`box` places a tile among all the scores, `rows` among its job's queries, `keys` among its keys."""

    box: Box
    rows: slice
    keys: slice


class Job:
    """Some queries of some heads, with the keys and values that they can see, ready for BLAS."""

    def __init__(self, x: Operands, settings: Settings, cuts: Plan, box: Box, scratch: Scratch) -> None:
        self.x, self.settings, self.cuts, self.box, self.scratch = x, settings, cuts, box, scratch
        self.first, self.stop = part(x["first"], box), part(x["stop"], box)
        self.keys = self._visible(slice(None))
        q = x["q"][box]
        self.q = np.multiply(q, settings.scale, out=scratch.empty("q", q.shape, q.dtype))
        if not self.stop.all():
            np.copyto(self.q, 0, where=self.stop == 0)
        self.k, self.v = self._of_keys(x["k"]), self._of_keys(x["v"])

    def _visible(self, rows: slice) -> slice:
        if not self.cuts.skips:
            return slice(0, self.x["k"].shape[2])
        first = int(self.first[:, :, rows].min())
        return slice(first, max(int(self.stop[:, :, rows].max()), first))

    def _of_keys(self, x: np.ndarray) -> np.ndarray:
        """The job's part of k or v, with a head for each query head, and zeros in the padding."""
        entries, heads, _ = self.box
        group = self.x["q"].shape[1] // x.shape[1]
        x = x[entries, heads if group == 1 else np.arange(heads.start, heads.stop) // group, self.keys]
        lengths = self.stop.max(axis=2, keepdims=True)
        if lengths.min() < self.keys.stop:
            x = np.where(np.arange(self.keys.start, self.keys.stop)[:, None] < lengths, x, 0)
        return np.ascontiguousarray(x)

    def tiles(self) -> Iterator[Tile]:
        """The tiles that hold a visible score."""
        entries, heads, queries = self.box
        for rows in spans(queries.stop - queries.start, self.cuts.tile_queries):
            visible = self._visible(rows)
            for piece in spans(visible.stop - visible.start, self.cuts.tile_keys):
                keys = _moved(piece, visible.start)
                box = entries, heads, _moved(rows, queries.start), keys
                if not (self.cuts.skips and "mask" in self.x) or part(self.x["mask"], box).any():
                    yield Tile(box, rows, _moved(keys, -self.keys.start))

    def products(self, tile: Tile) -> np.ndarray:
        """scale · q kᵀ, in scratch memory."""
        return self.scratch.product("scores", self.q[:, :, tile.rows], self.k[:, :, tile.keys].mT)

    def add_biases(self, tile: Tile, scores: np.ndarray) -> None:
        """Add the bias and ALiBi, in place."""
        _, heads, i, j = tile.box
        if "bias" in self.x:
            scores += part(self.x["bias"], tile.box)
        if self.settings.alibi:
            # m·(j − i) is constant along diagonals, so each row is a window on one line.
            slopes = alibi_slopes(self.x["q"].shape[1], scores.dtype)[heads, 0]
            line = slopes * np.arange(j.start - i.stop + 1, j.stop - i.start, dtype=scores.dtype)
            scores += sliding_window_view(line, j.stop - j.start, axis=-1)[:, ::-1]

    def hide(self, tile: Tile, scores: np.ndarray, value: float) -> None:
        """Set the masked entries to `value`. For `first` and `stop`, only the columns at their edges are visited."""
        first, stop, keys = self.first[:, :, tile.rows], self.stop[:, :, tile.rows], tile.box[3]
        if (edge := min(first.max(), keys.stop)) > keys.start:
            _fill(scores[..., : edge - keys.start], value, first - keys.start, before=True)
        if (edge := max(stop.min(), keys.start)) < keys.stop:
            _fill(scores[..., edge - keys.start :], value, stop - edge, before=False)
        if "mask" in self.x and not (mask := part(self.x["mask"], tile.box)).all():
            np.copyto(scores, value, where=~mask)

    def visible(self, tile: Tile) -> np.ndarray:
        """The entries that no mask hides."""
        visible = np.ones(box_shape(tile.box), bool)
        self.hide(tile, visible, False)
        return visible

    def hide_by_bias(self, tile: Tile, scores: np.ndarray, value: float) -> None:
        """Set the entries whose bias is −inf to `value`. Adding that bias does not hide a score of NaN or inf."""
        if "bias" in self.x:
            np.copyto(scores, value, where=part(self.x["bias"], tile.box) == -np.inf)

    def kept(self, tile: Tile) -> np.ndarray | None:
        """The entries that dropout keeps, or None if there is no dropout."""
        if "stream" in self.x:
            return draw_kept(part(self.x["stream"], tile.box), tile.box[1:], self.settings.dropout)
        return part(self.x["dropout_mask"], tile.box) if "dropout_mask" in self.x else None


def _hidden(bounds: np.ndarray, width: int, before: bool) -> np.ndarray:
    return (np.arange(width) < bounds) == before


@functools.lru_cache(maxsize=16)
def _kept_bits(bounds: bytes, shape: tuple[int, ...], width: int, before: bool, itemsize: int) -> np.ndarray:
    return _hidden(np.frombuffer(bounds, np.int64).reshape(shape), width, before).astype(f"i{itemsize}") - 1


def _fill(scores: np.ndarray, value: float, bounds: np.ndarray, before: bool) -> None:
    """Set the entries of each row that lie `before` its bound, or else those from it on."""
    width, itemsize = scores.shape[-1], scores.itemsize
    if itemsize > 8 or bounds.size * max(width * itemsize, 8) > CACHED_EDGE_BYTES:
        np.copyto(scores, value, where=_hidden(bounds, width, before))
        return
    kept = _kept_bits(bounds.astype(np.int64).tobytes(), bounds.shape, width, before, itemsize)
    if value or scores.dtype == bool:
        np.copyto(scores, value, where=kept == 0)
    else:  # Clearing the bits gives 0 even from NaN, in a tenth of the time. Most tiles reuse the cached bits.
        bits = scores.view(kept.dtype)
        bits &= kept


def _moved(span: slice, by: int) -> slice:
    return slice(span.start + by, span.stop + by)
