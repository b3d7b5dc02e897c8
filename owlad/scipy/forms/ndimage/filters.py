"""Linear filters. Each extends the image by its mode, and then takes the sums that lie wholly inside."""

import operator
from typing import Any

import numpy as np
import scipy.ndimage

from owlad.builders.builtin import linear
from owlad.core.spec import Op, Value
from owlad.errors import ArgumentError
from owlad.maths.ops.casts import conj
from owlad.maths.ops.indexing import cut
from owlad.maths.ops.shapes import as_axis
from owlad.scipy.forms import convolution
from owlad.scipy.forms.ndimage.arguments import OptionError, chosen_axes, delivered, extended, per_axis
from owlad.scipy.frame.covering import covers
from owlad.scipy.frame.objects import doubles


def _margin(name: str, size: int, origin: Any) -> tuple[int, int]:
    """How far a correlation with `size` weights reaches before each sample, and after it."""
    before = size // 2 + operator.index(origin)
    if not 0 <= before < size:
        raise ArgumentError(f"{name}: with {size} weights, `origin` must be from {-(size // 2)} to {(size - 1) // 2}.")
    return before, size - 1 - before


def _filtered(name: str, x: Value, weights: Any, axes: list[int], mode: str, cval: Any, origin: Any) -> Value:
    """`x`, convolved along `axes` if that is the function's `name`, and otherwise correlated."""
    weights = doubles(weights)
    if weights.ndim != len(axes) or not weights.size or not axes:
        raise OptionError(f"{name}: the weights must fill {len(axes)} axes, but have shape {weights.shape}.")
    weights = np.expand_dims(weights, [axis for axis in range(x.ndim) if axis not in axes])
    # As in SciPy, the order of `axes` counts only if there are fewer of them than the image has.
    origins = dict(zip(axes if len(axes) < x.ndim else sorted(axes), per_axis(name, origin, len(axes)), strict=True))
    margins = [_margin(name, size, origins.get(axis, 0)) for axis, size in enumerate(weights.shape)]
    if name.startswith("convolve"):
        margins = [margin[::-1] for margin in margins]
    else:
        weights = convolution.reversed_in(conj(weights), x.ndim)
    starts = [size - 1 for size in weights.shape]
    method = "nonzero" if name in ("convolve", "correlate") else "direct"  # Only those two skip a weight of 0.
    return convolution.convolve(extended(name, x, margins, mode, cval), weights, starts, x.shape, method)


def along(name: str, x: Value, weights: Any, axis: int, mode: str, cval: Any, origin: int = 0) -> Value:
    """`x`, filtered along one axis."""
    return _filtered(name, x, weights, [as_axis(axis, x.ndim)], mode, cval, origin)


@covers(scipy.ndimage.correlate1d)
def correlate1d(input: Any, weights: Any, axis: int, output: Any, mode: str, cval: Any, origin: int) -> Value:
    y = along("correlate1d", doubles(input), weights, axis, mode, cval, origin)
    return delivered("correlate1d", y, input, output)


@covers(scipy.ndimage.convolve1d)
def convolve1d(input: Any, weights: Any, axis: int, output: Any, mode: str, cval: Any, origin: int) -> Value:
    y = along("convolve1d", doubles(input), weights, axis, mode, cval, origin)
    return delivered("convolve1d", y, input, output)


def _cover_filter(name: str) -> None:
    @covers(getattr(scipy.ndimage, name))
    def form(input: Any, weights: Any, output: Any, mode: str, cval: Any, origin: Any, axes: Any = None) -> Value:
        x = doubles(input)
        y = _filtered(name, x, weights, chosen_axes(name, axes, x.ndim), mode, cval, origin)
        return delivered(name, y, input, output)


def _cover_edge_filter(name: str, smoothing: list[int]) -> None:
    @covers(getattr(scipy.ndimage, name))
    def form(input: Any, axis: int, output: Any, mode: Any, cval: Any) -> Value:
        x = doubles(input)
        axis, modes = as_axis(axis, x.ndim), per_axis(name, mode, x.ndim)
        x = along(name, x, [-1, 0, 1], axis, modes[axis], cval)
        for other in range(x.ndim):
            x = x if other == axis else along(name, x, smoothing, other, modes[other], cval)
        return delivered(name, x, input, output)


_cover_filter("correlate")
_cover_filter("convolve")
_cover_edge_filter("prewitt", [1, 1, 1])
_cover_edge_filter("sobel", [1, 2, 1])


@covers(scipy.ndimage.laplace)
def laplace(input: Any, output: Any, mode: Any, cval: Any, axes: Any = None) -> Value:
    x = doubles(input)
    axes = chosen_axes("laplace", axes, x.ndim)
    modes = per_axis("laplace", mode, len(axes))
    terms = [along("laplace", x, [1, -2, 1], axis, mode, cval) for axis, mode in zip(axes, modes, strict=True)]
    return delivered("laplace", sum(terms[1:], terms[0]) if terms else x, input, output)


def _moving_mean_ff(x: np.ndarray, size: int, axis: int) -> np.ndarray:
    means = scipy.ndimage.uniform_filter1d(x, size, axis, origin=-(size // 2))
    return cut(means, axis + x.ndim, None, x.shape[axis] - size + 1)


def _moving_mean_dr(ap: Value, cp: Value, ca: Value, size: int, axis: int) -> Value:
    margins = [(size - 1, size - 1) if i == axis else (0, 0) for i in range(-ca.ndim, 0)]
    return _moving_mean(np.pad(ca, margins), size=size, axis=axis)


_moving_mean: Op = linear("moving_mean", _moving_mean_ff, _moving_mean_dr, cores=(0,))
"""The mean of each run of `size` samples along an axis that is counted from the end. Its cost is not set by `size`."""


def _uniform(name: str, x: Value, size: int, axis: int, mode: str, cval: Any, origin: int) -> Value:
    if size < 1:
        raise OptionError(f"{name}: `size` must be at least 1, not {size}.")
    margins = [_margin(name, size, origin) if i == axis else (0, 0) for i in range(x.ndim)]
    return _moving_mean(extended(name, x, margins, mode, cval), size=size, axis=axis - x.ndim)


@covers(scipy.ndimage.uniform_filter1d)
def uniform_filter1d(input: Any, size: int, axis: int, output: Any, mode: str, cval: Any, origin: int) -> Value:
    x = doubles(input)
    y = _uniform("uniform_filter1d", x, operator.index(size), as_axis(axis, x.ndim), mode, cval, origin)
    return delivered("uniform_filter1d", y, input, output)


@covers(scipy.ndimage.uniform_filter)
def uniform_filter(input: Any, size: Any, output: Any, mode: Any, cval: Any, origin: Any, axes: Any) -> Value:
    name, x = "uniform_filter", doubles(input)
    axes = chosen_axes(name, axes, x.ndim)
    sizes, modes, origins = (per_axis(name, setting, len(axes)) for setting in (size, mode, origin))
    for axis, size, mode, origin in zip(axes, sizes, modes, origins, strict=True):
        x = _uniform(name, x, int(size), axis, mode, cval, origin) if size > 1 else x
    return delivered(name, x, input, output)
