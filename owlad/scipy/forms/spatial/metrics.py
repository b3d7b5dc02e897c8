"""The metrics of `scipy.spatial.distance`, from each row of a (M, K) to each row of b (N, K).

Their keywords are SciPy's. A distance of 0 has slope 0.
"""

from typing import Any

import numpy as np
import scipy.special

from owlad.core.spec import Function, Value
from owlad.maths.ops.assertions import slope_warns_where
from owlad.maths.ops.comparisons import detach
from owlad.nn.distances import check_coincident, l1_distance, l2_distance, squared_distance
from owlad.tracing.traced import Traced


def _weighted_sum(terms: Value, w: Value) -> Value:
    return np.sum(terms if w is None else w * terms, axis=-1)


def _power(x: Value, p: Value) -> Value:
    """xᵖ for x ≥ 0, with slope 0 at 0."""
    return np.where(x == 0, 0, np.where(x == 0, 1, x) ** p)


def sqeuclidean(a: Value, b: Value, w: Value = None) -> Value:
    return squared_distance(a, b) if w is None else _weighted_sum((a[:, None] - b) ** 2, w)


def euclidean(a: Value, b: Value, w: Value = None) -> Value:
    if w is None:
        return l2_distance(a, b)
    check_coincident("euclidean", a, b)
    return _power(sqeuclidean(a, b, w), 0.5)


def cityblock(a: Value, b: Value, w: Value = None) -> Value:
    return l1_distance(a, b) if w is None else _weighted_sum(np.abs(a[:, None] - b), w)


def chebyshev(a: Value, b: Value, w: Value = None) -> Value:
    sizes = np.abs(a[:, None] - b)
    return np.max(sizes if w is None else np.where(w > 0, sizes, 0), axis=-1)


def minkowski(a: Value, b: Value, p: Value = 2.0, w: Value = None) -> Value:
    if not isinstance(p, Traced):
        if named := {1: cityblock, 2: euclidean, np.inf: chebyshev}.get(float(p)):
            return named(a, b, w)
        if w is None:
            return np.linalg.norm(a[:, None] - b, float(p), axis=-1)
    check_coincident("minkowski", a, b)
    differences = a[:, None] - b
    is_even = not isinstance(p, Traced) and p % 2 == 0  # Then the power is smooth where a difference is 0.
    return _power(_weighted_sum(differences**p if is_even else _power(np.abs(differences), p), w), 1 / p)


def seuclidean(a: Value, b: Value, V: Value) -> Value:
    deviations = np.sqrt(V)
    origin = detach(a[:1]) if len(a) else 0  # Dividing first would lose the digits of points that are far out.
    return l2_distance((a - origin) / deviations, (b - origin) / deviations)


def mahalanobis(a: Value, b: Value, VI: Value) -> Value:
    check_coincident("mahalanobis", a, b)
    differences = a[:, None] - b
    return _power(np.sum((differences @ VI) * differences, axis=-1), 0.5)


def cosine(a: Value, b: Value, w: Value = None) -> Value:
    a, b = (x / np.sqrt(_weighted_sum(x * x, w))[:, None] for x in (a, b))
    distances = 1 - (a if w is None else a * w) @ b.T
    # Rounding can take a distance out of [0, 2]. Clipping corrects the value, and must leave the derivatives.
    fixed = detach(distances)
    return distances + (np.clip(fixed, 0, 2) - fixed)


def correlation(a: Value, b: Value, w: Value = None, centered: bool = True) -> Value:
    if centered:
        a, b = (x - np.average(x, axis=1, weights=w, keepdims=True) for x in (a, b))
    return cosine(a, b, w)


def canberra(a: Value, b: Value, w: Value = None) -> Value:
    sizes = np.abs(a)[:, None] + np.abs(b)
    return _weighted_sum(np.where(sizes == 0, 0, np.abs(a[:, None] - b) / np.where(sizes == 0, 1, sizes)), w)


def braycurtis(a: Value, b: Value, w: Value = None) -> Value:
    return cityblock(a, b, w) / cityblock(a, -b, w)


def hamming(a: Value, b: Value, w: Value = None) -> Value:
    return np.average(np.where(a[:, None] != b, 1.0, 0.0), axis=-1, weights=w)


def jensen_shannon(p: Value, q: Value, axis: Any, keepdims: bool = False) -> Value:
    """The distance between the distributions along `axis`, in nats."""
    message = "jensenshannon has no derivative in a probability that is 0. Those in the other entries are right."
    p, q = (slope_warns_where(x, x == 0, message=message) for x in (p, q))
    p, q = p / np.sum(p, axis, keepdims=True), q / np.sum(q, axis, keepdims=True)
    middle = (p + q) / 2
    # Where a probability is 0 its term is too, and must not add 0 · log 0 to the slopes in the other entries.
    terms = (scipy.special.rel_entr(np.where(x == 0, 1, x), np.where(x == 0, 1, middle)) for x in (p, q))
    return _power(np.sum(sum(terms), axis, keepdims=keepdims) / 2, 0.5)


def jensenshannon(a: Value, b: Value) -> Value:
    check_coincident("jensenshannon", a, b)
    return jensen_shannon(a[:, None], b[None], -1)


METRICS: dict[Function, str] = {
    braycurtis: "braycurtis",
    canberra: "canberra",
    chebyshev: "chebyshev chebychev cheby cheb ch",
    cityblock: "cityblock cblock cb c",
    correlation: "correlation co",
    cosine: "cosine cos",
    euclidean: "euclidean euclid eu e",
    hamming: "hamming matching hamm ha h",
    jensenshannon: "jensenshannon js",
    mahalanobis: "mahalanobis mahal mah",
    minkowski: "minkowski pnorm mi m",
    seuclidean: "seuclidean se s",
    sqeuclidean: "sqeuclidean sqeuclid sqe",
}
"""Each metric, with the names that SciPy knows it by."""
