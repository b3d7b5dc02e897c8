"""Evenly spaced values between traced ends, grids of them, and interpolation between samples."""

import operator
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.composite import implements
from owlad.core.broadcasting import cast, is_complex, result_dtype, shape_of
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.numpy_api.diff_trapezoid import diff
from owlad.maths.ops.assertions import nonzero_or
from owlad.maths.ops.indexing import getitem
from owlad.maths.ops.reductions import in_dtype
from owlad.maths.ops.shapes import as_array, with_axes
from owlad.maths.ops.sorting import beside_knots, searchsorted


def _counter(num: int, *ends: Value) -> np.ndarray:
    """0, 1, …, num − 1 along a first axis, shaped to broadcast against `ends`."""
    if operator.index(num) < 0:
        raise ArgumentError(f"The number of samples must not be negative, as {num} is.")
    return np.arange(num).reshape(num, *(1,) * max(len(shape_of(x)) for x in ends))


@implements(np.linspace)
def linspace(
    start: Value,
    stop: Value,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Value:
    """`num` evenly spaced values from `start` to `stop`."""
    start, stop = pack(start), pack(stop)
    exact, k = result_dtype(start, stop, 1.0), _counter(num, start, stop)
    start, stop, steps = cast(start, exact), cast(stop, exact), num - bool(endpoint)
    step = (stop - start) / max(steps, 1)
    y = k.astype(np.finfo(exact).dtype) * step + start
    if endpoint and num > 1:
        y = np.where(k == steps, stop, y)
    if dtype is not None and np.dtype(dtype).kind in "iu":
        y = np.floor(y)
    y = in_dtype(np.moveaxis(y, 0, axis), dtype)
    return (y, step if steps > 0 else np.nan) if retstep else y


@implements(np.logspace)
def _logspace(
    start: Value,
    stop: Value,
    num: int = 50,
    endpoint: bool = True,
    base: Value = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Value:
    start, stop, base = pack(start), pack(stop), pack(base)
    if type(base) not in (int, float):
        start, stop = with_axes(start, np.ndim(base)), with_axes(stop, np.ndim(base))
    return in_dtype(np.moveaxis(base ** linspace(start, stop, num, endpoint), 0, axis), dtype)


@implements(np.geomspace)
def _geomspace(
    start: Value, stop: Value, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Value:
    start, stop = as_array(start), as_array(stop)
    exact, k = np.result_type(start.dtype, stop.dtype, 1.0, np.dtype(dtype)), _counter(num, start, stop)
    start, stop = (nonzero_or(cast(x, exact), message="np.geomspace: neither end may be zero.") for x in (start, stop))
    sign = np.sign(start)
    y = sign * _logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    if endpoint:
        y = np.where(k == num - 1, stop, y)
    return in_dtype(np.moveaxis(np.where(k == 0, start, y), 0, axis), dtype)


@implements(np.meshgrid, wrap=None)
def _meshgrid(*xi: Value, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ArgumentError(f"np.meshgrid: `indexing` must be 'xy' or 'ij', not {indexing!r}.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    vectors = map(as_array, xi)
    grids = [
        x.reshape([x.size if i == axis else 1 for i in range(len(xi))]) for x, axis in zip(vectors, axes, strict=True)
    ]
    if not sparse:
        grids = list(np.broadcast_arrays(*grids))
    kind: Any = type(np.meshgrid(0, copy=copy, sparse=sparse))  # A list or a tuple, by NumPy's version.
    return kind(x.copy() if copy else x for x in grids)


def _periodic(xp: Value, fp: Value, period: Value) -> tuple[Value, Value]:
    """The samples sorted into one period, with one more on each side from the adjacent periods."""
    xp = xp % period
    order = np.argsort(xp)
    xp, fp = getitem(xp, order), getitem(fp, order)
    return np.concatenate([xp[-1:] - period, xp, xp[:1] + period]), np.concatenate([fp[-1:], fp, fp[:1]])


@implements(np.interp)
def _interp(x: Value, xp: Value, fp: Value, left: Value = None, right: Value = None, period: Value = None) -> Value:
    """At a sample, the slope is that of the segment to its right; at the last, of the one to its left."""
    x, xp, fp = in_dtype(x, float), in_dtype(xp, float), as_array(fp)
    fp = in_dtype(fp, complex if is_complex(fp) else float)
    if xp.ndim != 1 or fp.shape != xp.shape or not xp.size:
        raise ShapeError(f"np.interp: xp and fp must be vectors of one length, not shapes {xp.shape} and {fp.shape}.")
    if period is not None:
        period = abs(nonzero_or(period, message="np.interp: the period must not be zero."))
        x, (xp, fp), left, right = x % period, _periodic(xp, fp, period), None, None
    (x, xp), finish = beside_knots("interp", x, xp)
    knot = np.maximum(searchsorted(xp, x, "right") - 1, 0)
    y = getitem(fp, knot)
    if xp.size > 1:
        widths = diff(xp)
        slope = getitem(diff(fp) / np.where(widths == 0, 1, widths), np.minimum(knot, xp.size - 2))
        # Outside the samples, and on one whose neighbour is not finite, the slope must not be used.
        offset = x - getitem(xp, knot)
        flat = (x < xp[0]) | (x > xp[-1]) | ((offset == 0) & ~np.isfinite(slope))
        y = y + np.where(flat, 0, slope) * np.where(flat, 0, offset)
    if left is not None:
        y = np.where(x < xp[0], left, y)
    return finish(y if right is None else np.where(x > xp[-1], right, y))
