"""B-splines of degree k on the knots t: their values, and sums of their products in any number of variables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from owlad.core.spec import Value
from owlad.maths.ops.indexing import getitem
from owlad.maths.ops.sorting import beside_knots, interval_of
from owlad.scipy.forms.interpolate.common import spread


class Axis(NamedTuple):
    """One variable of a spline: its knots and degree, the points to evaluate at, and the order of derivative."""

    t: Value
    k: int
    points: Value
    nu: int = 0


def span(t: Value, k: int) -> Value:
    """The knots of the base interval, on which the B-splines add up to 1."""
    return t[k : len(t) - k]


def nonzero_splines(axis: Axis, first: Value) -> Value:
    """Along a new last axis, the k + 1 B-splines from number `first` on, which are all that are not 0 at a point."""
    t, k, x, nu = axis
    if nu > k:
        return np.zeros((*x.shape, k + 1))
    near = getitem(t, first[..., None] + np.arange(1, 2 * k + 1))
    x, zero, splines = x[..., None], np.zeros((*x.shape, 1)), np.ones((*x.shape, 1))
    # Cox and de Boor: each B-spline gives a share to two of the next degree. A derivative takes the shares' slopes.
    for degree in range(1, k + 1):
        start, end = near[..., k - degree : k], near[..., k : k + degree]
        empty = start == end
        heights = np.where(empty, 0, splines / np.where(empty, 1, end - start))
        falling, rising = (end - x, x - start) if degree <= k - nu else (-degree, degree)
        splines = np.concatenate([heights * falling, zero], -1) + np.concatenate([zero, heights * rising], -1)
    return splines


def evaluate(label: str, c: Value, axes: Sequence[Axis]) -> Value:
    """Σ c[i, j, …] Bᵢ(x) Bⱼ(y) …, at points x, y, … of one shape. Outside the knots, the end pieces go on."""
    indices, weights, finishes = [], [], []
    for i, (t, k, points, nu) in enumerate(axes):
        (points, t), finish = beside_knots(label, points, t)
        first = interval_of(span(t, k), points)
        shape = [k + 1 if j == i else 1 for j in range(len(axes))]
        indices.append(first.reshape(first.shape + (1,) * len(axes)) + np.arange(k + 1).reshape(shape))
        weights.append(nonzero_splines(Axis(t, k, points, nu), first))
        finishes.append(finish)
    y = getitem(c, tuple(indices))
    for splines in weights:
        y = np.sum(spread(splines, y) * y, axis=splines.ndim - 1)
    for finish in finishes:
        y = finish(y)
    return y
