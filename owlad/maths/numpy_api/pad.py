"""np.pad, one axis at a time. Each mode gives the margin for one side of an axis."""

from typing import Any

import numpy as np

from owlad.builders.composite import composite, implements
from owlad.core.broadcasting import cast
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from owlad.maths.numpy_api.flip_roll_insert import pick
from owlad.maths.ops.concatenate import concatenate
from owlad.maths.ops.indexing import cut
from owlad.maths.ops.shapes import as_array, as_axis

_STATISTICS: dict[str, Function] = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}

_OPTIONS: dict[str, tuple[str | None, Any]] = {
    "constant": ("constant_values", 0),
    "linear_ramp": ("end_values", 0),
    **dict.fromkeys(("empty", "edge", "wrap"), (None, 0)),
    **dict.fromkeys(("reflect", "symmetric"), ("reflect_type", "even")),
    **dict.fromkeys(_STATISTICS, ("stat_length", None)),
}
"""Each mode's keyword, and its default."""


def _pairs(x: Any, ndim: int) -> Any:
    """A (before, after) pair for each axis."""
    if x is None or isinstance(x, str):
        return [(x, x)] * ndim
    x = as_array(x)
    if not x.shape:
        return [(x, x)] * ndim
    if x.ndim > 2 or x.shape[-1] > 2 or x.shape[:-1] not in ((), (1,), (ndim,)):
        raise ShapeError(f"np.pad: shape {x.shape} does not give a (before, after) pair for each of {ndim} axes.")
    return np.broadcast_to(x, (ndim, 2))


def _widths(pad_width: Any, ndim: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        given = {as_axis(axis, ndim): np.broadcast_to(pair, 2) for axis, pair in pad_width.items()}
        pad_width = [given.get(axis, (0, 0)) for axis in range(ndim)]
    if as_array(pad_width).dtype.kind not in "iu":
        raise ArgumentTypeError(f"np.pad: the widths must be integers, not {pad_width}.")
    widths = [[int(before), int(after)] for before, after in _pairs(pad_width, ndim)]
    if np.min(widths, initial=0) < 0:
        raise ArgumentError(f"np.pad: the widths must not be negative, as in {pad_width}.")
    return widths


def _along(v: np.ndarray, a: Value, axis: int) -> np.ndarray:
    return v.astype(a.dtype if a.dtype.kind in "fc" else v.dtype).reshape(-1, *(1,) * (a.ndim - 1 - axis))


def _mirrored(a: Value, axis: int, places: np.ndarray, mode: str, kind: str) -> Value:
    n = a.shape[axis]
    period = 2 * n if mode == "symmetric" else max(2 * n - 2, 1)
    turns, phase = np.divmod(places, period)
    mirrored = phase >= n
    c = pick(a, np.where(mirrored, period - phase - (mode == "symmetric"), phase), axis)
    if kind != "odd":
        return c
    # A reflection through the last entry gives 2·last − c, and each period adds 2·(last − first).
    first, last = cut(a, axis, None, 1), cut(a, axis, -1, None)
    c = _along(1 - 2 * mirrored, a, axis) * c
    for end, times in ((first, -turns), (last, turns + mirrored)):
        if times.any():
            c = c + _along(2 * times, a, axis) * end
    return c


def _margin(a: Value, axis: int, side: int, width: int, mode: str, option: Any) -> Value:
    """The `width` entries to put before (`side` 0) or after (1) `a` along `axis`, up to broadcasting."""
    n = a.shape[axis]
    if mode in ("constant", "empty"):
        return option
    if not n:
        raise ShapeError(f"np.pad: the empty axis {axis} can be extended only in the mode 'constant' or 'empty'.")
    places = np.arange(n, n + width) if side else np.arange(-width, 0)
    if mode == "wrap":
        return pick(a, places % n, axis)
    if mode in ("reflect", "symmetric"):
        return _mirrored(a, axis, places, mode, option)
    length = 1 if mode not in _STATISTICS else n if option is None else min(round(option), n)
    edge = cut(a, axis, n - length, None) if side else cut(a, axis, None, length)
    if mode == "edge":
        return edge
    if mode == "linear_ramp":
        nearness = (np.arange(width)[::-1] if side else np.arange(width)) / width
        ramp = option + (edge - option) * _along(nearness, a, axis)
        return ramp if a.dtype.kind in "fc" else np.floor(ramp)
    statistic = _STATISTICS[mode](edge, axis, keepdims=True)
    return statistic if a.dtype.kind in "fc" else np.round(statistic)


@composite
def pad_axes(a: Value, widths: Any, mode: str, option: Any) -> Value:
    """`np.pad`, with a pair of widths for each axis. The mode's `option` may be traced when `a` is not."""
    for axis, options in enumerate(_pairs(option, a.ndim)):
        parts = [None, a, None]
        for side, width in enumerate(widths[axis]):
            if width:
                margin = cast(_margin(a, axis, side, width, mode, options[side]), a.dtype)
                shape = (*a.shape[:axis], width, *a.shape[axis + 1 :])
                parts[2 * side] = margin if margin.shape == shape else np.broadcast_to(margin, shape)
        if any(widths[axis]):
            a = concatenate([part for part in parts if part is not None], axis)
    return a


@implements(np.pad, wrap=None)
def _pad(array: Value, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Value:
    widths = _widths(pad_width, array.ndim)
    if callable(mode):
        padded = pad_axes(array, widths, "constant", 0)
        for axis in range(padded.ndim):
            lanes = np.moveaxis(padded, axis, -1)
            for lane in np.ndindex(lanes.shape[:-1]):
                mode(lanes[(*lane, ...)], widths[axis], axis, kwargs)
        return padded
    if mode not in _OPTIONS:
        raise ArgumentError(f"np.pad: `mode` must be a function or one of {list(_OPTIONS)}, not {mode!r}.")
    keyword, default = _OPTIONS[mode]
    if unknown := kwargs.keys() - {keyword}:
        raise ArgumentError(f"np.pad: the mode {mode!r} does not take {sorted(unknown)}.")
    return pad_axes(array, widths, mode, kwargs.get(keyword or "", default))
