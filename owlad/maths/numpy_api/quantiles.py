"""Medians and quantiles: each lies between two order statistics, at a place set by its method."""

import math
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.composite import implements
from owlad.core.broadcasting import cast, is_complex
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ArgumentTypeError
from owlad.kinks.checks import check_jump, nudged
from owlad.maths.numpy_api.statistics import aligned_weights
from owlad.maths.ops.assertions import within
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.indexing import take_along_axis
from owlad.maths.ops.reductions import kept_shape
from owlad.maths.ops.shapes import Shape, as_array, as_axes, as_float
from owlad.maths.ops.sorting import argsort, tied
from owlad.tracing.traced import Traced


def _continuous(alpha: float, beta: float) -> Function:
    """Hyndman and Fan's family of plotting positions."""
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


_PLACES: dict[str, Function] = {
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
    "averaged_inverted_cdf": lambda n, q: (np.ceil(n * q - 1) + np.floor(n * q)) / 2,
    "closest_observation": lambda n, q: np.rint(n * q) - 1,
    "interpolated_inverted_cdf": _continuous(0, 1),
    "hazen": _continuous(1 / 2, 1 / 2),
    "weibull": _continuous(0, 0),
    "linear": lambda n, q: (n - 1) * q,
    "median_unbiased": _continuous(1 / 3, 1 / 3),
    "normal_unbiased": _continuous(3 / 8, 3 / 8),
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "midpoint": lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2,
    "nearest": lambda n, q: np.rint((n - 1) * q),
}
"""For each method, where quantile q lies among n sorted values, counted from 0."""

_DISCRETE = ("inverted_cdf", "closest_observation", "lower", "higher", "nearest")


class _Lanes:
    """An array with its reduced axes merged into a last one, which can be read in sorted order."""

    def __init__(self, a: Value, axes: Shape, skip_nan: bool) -> None:
        self.axes, self.skip_nan = axes, skip_nan
        self.values = self.merged(a)
        if not self.values.shape[-1]:  # The result is NaN.
            self.values = np.full((*self.values.shape[:-1], 1), np.nan, np.result_type(a.dtype, 1.0))
        (self.values,), self.finish = nudged("quantile", tied, [self.values], {"axis": a.ndim - len(axes)})
        self.order = argsort(self.values, stable=True)
        self.count: Value = self.values.shape[-1]
        if skip_nan:
            self.count = np.sum(~np.isnan(self.values), -1, keepdims=True)

    def merged(self, a: Value) -> Value:
        kept = [i for i in range(a.ndim) if i not in self.axes]
        shape = [*(a.shape[i] for i in kept), math.prod(a.shape[i] for i in self.axes)]
        return a.transpose((*kept, *self.axes)).reshape(shape)

    def at(self, ranks: Value) -> Value:
        """The order statistics with these ranks. NaNs sort last, and make their slice's result NaN unless skipped."""
        ranks = np.maximum(np.minimum(ranks, self.count - 1), 0).astype(np.intp)
        if not self.skip_nan:
            ranks = np.where(np.any(np.isnan(self.values), -1, keepdims=True), self.count - 1, ranks)
        return self.finish(take_along_axis(self.values, take_along_axis(self.order, ranks)))


def _median(function: Function, skip_nan: bool) -> None:
    @implements(function)
    def median(a: Value, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False) -> Value:
        a = as_float(a)
        lanes = _Lanes(a, as_axes(axis, a.ndim), skip_nan)
        odd = not skip_nan and lanes.count % 2
        c = np.mean(lanes.at((lanes.count - np.arange(1 if odd else 2)) // 2), -1)
        return c.reshape(kept_shape(a.shape, lanes.axes)) if keepdims else c


_median(np.median, skip_nan=False)
_median(np.nanmedian, skip_nan=True)


def _from_inner_sample(places: Value, count: Value) -> Value:
    """0 where a quantile lies on a sample other than the outermost two. Its slope in q changes there."""
    fixed = detach(places)
    return np.where((fixed > 0) & (fixed < count - 1), places - np.rint(fixed), 1)


def _interpolated(lanes: _Lanes, q: Value, method: str) -> Value:
    places = _PLACES[method](lanes.count, q)
    check_jump("quantile", _from_inner_sample, [places], {"count": lanes.count})
    below = np.floor(places)
    if isinstance(q, Traced) and method not in _DISCRETE:  # At the last value, the slope in q is the one from the left.
        below = below - (places == lanes.count - 1)
    low = lanes.at(below)
    if method in _DISCRETE:
        return low
    high, share = lanes.at(below + 1), places - below
    # Stepping from the nearer end keeps the result between the two, despite rounding.
    nearer_high = share >= 0.5
    return np.where(nearer_high, high, low) + (high - low) * (share - nearer_high)


def _weighted(lanes: _Lanes, q: Value, weights: Value) -> Value:
    """The first value at which the cumulative weight is positive and reaches q."""
    weights = within(weights, low=0, high=np.inf, message="The weights of a quantile must not be negative.")
    weights = np.where(np.isnan(lanes.values), 0, lanes.merged(weights))
    cdf = np.cumsum(take_along_axis(weights, lanes.order), -1, float)
    cdf = (cdf / cdf[..., -1:])[..., None, :]
    return lanes.at(np.sum((cdf < q[:, None]) | (cdf == 0), -1))


def _quantile(function: Function, scale: int, skip_nan: bool) -> None:
    name = f"np.{function.__name__}"

    @implements(function)
    def quantile(
        a: Value,
        q: Value,
        axis: Any = None,
        *,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        weights: Value = None,
    ) -> Value:
        a, q = as_array(a), pack(q)
        if is_complex(a):
            raise ArgumentTypeError(f"{name} takes real numbers, not {a.dtype}.")
        if method not in _PLACES or (weights is not None and method != "inverted_cdf"):
            raise ArgumentError(f"{name}: `method` must be one of {list(_PLACES)}, and the first with weights.")
        # The result's dtype has varied between NumPy's releases, so NumPy is asked for it.
        blank = np.zeros(q.shape, q.dtype)[()] if hasattr(q, "shape") else type(q)(0)
        dtype = function(np.zeros(2, a.dtype), blank, method=method).dtype
        levels = within(np.ravel(q) / scale, low=0, high=1, message=f"{name}: q must lie between 0 and {scale}.")
        lanes = _Lanes(a, as_axes(axis, a.ndim), skip_nan)
        if weights is None:
            c = _interpolated(lanes, levels, method)
        else:
            c = _weighted(lanes, levels, np.broadcast_to(aligned_weights(name, detach(weights), a, axis), a.shape))
        shape = kept_shape(a.shape, lanes.axes) if keepdims else c.shape[:-1]
        return np.moveaxis(cast(c, dtype), -1, 0).reshape(np.shape(q) + shape)[()]


_quantile(np.quantile, 1, skip_nan=False)
_quantile(np.percentile, 100, skip_nan=False)
_quantile(np.nanquantile, 1, skip_nan=True)
_quantile(np.nanpercentile, 100, skip_nan=True)
