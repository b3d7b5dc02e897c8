"""Statistics of samples."""

import math
from typing import Any

import numpy as np
import scipy.stats

from owlad.builders.composite import composite
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.assertions import within
from owlad.maths.ops.comparisons import detach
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


class Correlation(tuple):
    """The result of `pearsonr`, which unpacks as SciPy's does."""

    statistic = correlation = property(lambda self: self[0])
    pvalue = property(lambda self: self[1])


@covers(scipy.stats.pearsonr)
@composite
def pearsonr(x: Any, y: Any, alternative: str, axis: Any = 0) -> Correlation:
    if alternative not in ("two-sided", "less", "greater"):
        raise ArgumentError("scipy.stats.pearsonr: alternative must be 'two-sided', 'less' or 'greater'.")
    x, y = (np.atleast_1d(as_floats(a)) for a in (x, y))
    sample = Sample("pearsonr", [x, y], axis, "propagate")
    n = sample.arrays[0].size if axis is None else sample.arrays[0].shape[axis]
    if n < 3 or any(np.size(sample.sum(a)) * n != a.size for a in (x, y) if a.ndim == sample.arrays[0].ndim):
        raise ShapeError("scipy.stats.pearsonr: x and y must have the same length along the axis, of 3 or more.")
    x, y = (a - sample.mean(a) for a in sample.arrays)
    r = sample.result(sample.sum(x * y) / np.sqrt(sample.sum(x * x)) / np.sqrt(sample.sum(y * y)), keepdims=False)
    r = r + detach(np.clip(r, -1, 1) - r)
    # (1 + r) / 2 has a symmetric beta distribution if the samples are independent.
    below = {"less": r, "greater": -r, "two-sided": np.where(r < 0, r, -r)}[alternative]
    tail = sp.betainc(n / 2 - 1, n / 2 - 1, (1 + below) / 2)
    return Correlation((r, 2 * tail if alternative == "two-sided" else tail))
