"""Statistics of samples."""

import math
from typing import Any

import numpy as np
import scipy.stats

from owlad.builders.composite import composite
from owlad.core.level import known
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.assertions import within
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.branches import only
from owlad.scipy.frame.arguments import as_array, as_floats
from owlad.scipy.frame.covering import covers, unsupported
from owlad.scipy.frame.objects import provided


class Sample:
    """Arrays that are broadcast together and reduced over an axis. Every reduction keeps its dimensions.

    With the `nan_policy` "omit", a place where any of them is NaN is left out.
    """

    def __init__(self, name: str, arrays: list[Any], axis: Any, nan_policy: str) -> None:
        if nan_policy not in ("propagate", "raise", "omit"):
            raise ArgumentError(f"scipy.stats.{name}: nan_policy must be 'propagate', 'raise' or 'omit'.")
        arrays = [np.atleast_1d(as_floats(x)) for x in arrays]
        try:
            self.arrays, self.axis = list(np.broadcast_arrays(*arrays)), axis
        except ValueError:
            raise ShapeError(f"scipy.stats.{name}: the shapes {[x.shape for x in arrays]} do not broadcast.") from None
        first = self.arrays[0]
        self.present: Value = True
        if nan_policy != "propagate":
            self.present = np.all(~np.isnan(np.stack(self.arrays)), axis=0)
        if nan_policy == "raise":
            self.arrays[0] = provided(first, self.present, f"scipy.stats.{name}: the input contains nan values.")
        self.arrays = [only(self.present, x, 1) for x in self.arrays]
        self.count = self.sum(np.ones(first.shape, first.real.dtype))

    def sum(self, x: Value) -> Value:
        return np.sum(only(self.present, x, 0), axis=self.axis, keepdims=True)

    def mean(self, x: Value, weights: Value = None) -> Value:
        return self.sum(x) / self.count if weights is None else self.sum(x * weights) / self.sum(weights)

    def moment(self, order: int) -> Value:
        return self.mean((self.arrays[0] - self.mean(self.arrays[0])) ** order)

    def std(self, ddof: Any) -> Value:
        x = self.arrays[0]
        return np.sqrt(self.sum(np.square(_size(x - self.mean(x)))) / (self.count - ddof))

    def unless_constant(self, spread: Value) -> Value:
        """`spread`, or NaN where it is only the rounding of a constant sample."""
        varies = spread > np.finfo(spread.dtype).eps * np.abs(self.mean(self.arrays[0]))
        return only(varies, spread, np.nan * spread)

    def result(self, y: Value, keepdims: bool) -> Value:
        return y if keepdims else np.squeeze(y, self.axis)[()]


def _size(x: Value) -> Value:
    return np.abs(x) if x.dtype.kind == "c" else x


@covers(scipy.stats.skew)
@composite
def skew(a: Any, axis: Any, bias: bool, nan_policy: str, keepdims: bool = False) -> Value:
    sample = Sample("skew", [a], axis, nan_policy)
    y, n = sample.moment(3) / sample.unless_constant(sample.std(0)) ** 3, sample.count
    if not bias:
        y = y * np.where(n > 2, np.sqrt(n * (n - 1)) / np.where(n > 2, n - 2, 1), 1)
    return sample.result(y, keepdims)


@covers(scipy.stats.kurtosis)
@composite
def kurtosis(a: Any, axis: Any, fisher: bool, bias: bool, nan_policy: str, keepdims: bool = False) -> Value:
    sample = Sample("kurtosis", [a], axis, nan_policy)
    excess, n = sample.moment(4) / sample.unless_constant(sample.std(0)) ** 4 - 3, sample.count
    if not bias:
        excess = np.where(n > 3, ((n + 1) * excess + 6) * (n - 1) / np.where(n > 3, (n - 2) * (n - 3), 1), excess)
    return sample.result(excess if fisher else excess + 3, keepdims)


@covers(scipy.stats.sem)
@composite
def sem(a: Any, axis: Any, ddof: Any, nan_policy: str, keepdims: bool = False) -> Value:
    sample = Sample("sem", [a], axis, nan_policy)
    return sample.result(sample.std(ddof) / np.sqrt(sample.count), keepdims)


@covers(scipy.stats.variation)
@composite
def variation(a: Any, axis: Any, nan_policy: str, ddof: Any, keepdims: bool = False) -> Value:
    sample = Sample("variation", [a], axis, nan_policy)
    return sample.result(sample.std(ddof) / sample.mean(sample.arrays[0]), keepdims)


@covers(scipy.stats.zscore)
@composite
def zscore(a: Any, axis: Any, ddof: Any, nan_policy: str) -> Value:
    sample = Sample("zscore", [a], axis, nan_policy)
    scores = (sample.arrays[0] - sample.mean(sample.arrays[0])) / sample.unless_constant(sample.std(ddof))
    return only(sample.present, scores, np.nan)


@covers(scipy.stats.zmap)
@composite
def zmap(scores: Any, compare: Any, axis: Any, ddof: Any, nan_policy: str) -> Value:
    sample = Sample("zmap", [compare], axis, nan_policy)
    return (as_floats(scores) - sample.mean(sample.arrays[0])) / sample.std(ddof)


@covers(scipy.stats.gmean)
@composite
def gmean(a: Any, axis: Any, weights: Any, nan_policy: str = "propagate", keepdims: bool = False) -> Value:
    sample = Sample("gmean", [a] if weights is None else [a, weights], axis, nan_policy)
    a, *rest = sample.arrays
    return sample.result(np.exp(sample.mean(np.log(a), *rest)), keepdims)


@covers(scipy.stats.hmean)
@composite
def hmean(a: Any, axis: Any, weights: Any, nan_policy: str = "propagate", keepdims: bool = False) -> Value:
    sample = Sample("hmean", [a] if weights is None else [a, weights], axis, nan_policy)
    a, *rest = sample.arrays
    return sample.result(1 / sample.mean(1 / only(a >= 0, a, np.nan * a), *rest), keepdims)


@covers(scipy.stats.entropy)
@composite
def entropy(pk: Any, qk: Any, base: Any, axis: Any, nan_policy: str = "propagate", keepdims: bool = False) -> Value:
    sample = Sample("entropy", [pk] if qk is None else [pk, qk], axis, nan_policy)
    # A probability of 0 adds 0, whatever the others are. Its own slope is infinite, and is kept from their sum.
    zero = sample.arrays[0] == 0
    p, *q = (np.where(zero, 1, x) / sample.sum(x) for x in sample.arrays)
    terms = sp.rel_entr(p, *q) if q else sp.entr(p)
    at_zero = sp.entr(np.where(zero, sample.arrays[0], 1))
    y = sample.sum(np.where(zero, -at_zero if q else at_zero, terms))
    if base is not None:
        message = "scipy.stats.entropy: the base must be a positive number or None."
        base = within(as_array(base).astype(y.dtype), low=math.ulp(0), high=math.inf, message=message)
        y = y / np.log(base)
    return sample.result(y, keepdims)


@covers(scipy.stats.boxcox)
@composite
def boxcox(x: Any, lmbda: Any) -> Value:
    if lmbda is None:
        remedy = "Give it, or find it with owlad.solvers.root on the slope of the likelihood."
        raise unsupported("scipy.stats.boxcox", "`lmbda=None`", remedy)
    return sp.boxcox(as_floats(x), lmbda)


@covers(scipy.stats.moment)
@composite
def moment(a: Any, order: Any, axis: Any, nan_policy: str, center: Any, keepdims: bool = False) -> Value:
    order = known(as_array(order))
    if np.ndim(order) or order % 1:
        raise ArgumentError("scipy.stats.moment: with traced values, the order must be one whole number.")
    sample = Sample("moment", [a], axis, nan_policy)
    if center is None:
        return sample.result((order != 1) * sample.moment(int(order)), keepdims)
    return sample.result(sample.mean((sample.arrays[0] - as_array(center)) ** int(order)), keepdims)


def _scale(name: str, scale: Any, normal: float) -> Value:
    """A number to divide by. The word "normal" stands for the statistic of the standard normal distribution."""
    if isinstance(scale, str) and scale.lower() != "normal":
        raise ArgumentError(f"scipy.stats.{name}: scale must be a number or 'normal'.")
    return normal if isinstance(scale, str) else scale


@covers(scipy.stats.iqr)
@composite
def iqr(x: Any, axis: Any, rng: Any, scale: Any, interpolation: str, keepdims: bool) -> Value:
    low, high = np.percentile(as_floats(x), sorted(rng), axis, method=interpolation, keepdims=keepdims)  # type: ignore[call-overload]
    return (high - low) / _scale("iqr", scale, 2 * float(sp.ndtri(0.75)))


@covers(scipy.stats.median_abs_deviation)
@composite
def median_abs_deviation(x: Any, axis: Any, scale: Any, keepdims: bool = False) -> Value:
    x = as_floats(x)
    deviation = np.median(np.abs(x - np.median(x, axis, keepdims=True)), axis, keepdims=keepdims)
    return deviation / _scale("median_abs_deviation", scale, float(sp.ndtri(0.75)))
