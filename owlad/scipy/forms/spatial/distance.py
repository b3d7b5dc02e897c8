"""`cdist`, `pdist`, `squareform`, and the distances between two vectors."""

import inspect
import math
from typing import Any

import numpy as np
from scipy.spatial import distance

from owlad.arrays.conversion import pack
from owlad.arrays.handles import hold
from owlad.core.spec import Function, Keywords, Value
from owlad.errors import ArgumentTypeError, ShapeError
from owlad.maths.ops.indexing import getitem
from owlad.nn.distances import check_coincident
from owlad.rewriting.table import replacement
from owlad.scipy.forms.spatial import metrics
from owlad.scipy.frame.arguments import as_array, as_floats
from owlad.scipy.frame.covering import covers, unsupported
from owlad.scipy.frame.objects import holding, provided, reals

_NAMED = {name: metric for metric, names in metrics.METRICS.items() for name in names.split()}


def _metric(name: str, metric: Any) -> Function:
    if not isinstance(metric, str):
        raise ArgumentTypeError(f"{name}: the metric must be a name or a function, not {type(metric).__name__}.")
    if metric.lower() not in _NAMED:
        covered = ", ".join(f.__name__ for f in metrics.METRICS)
        raise unsupported(name, f"`metric={metric!r}`", f"Pass a function of two vectors, or one of {covered}.")
    return _NAMED[metric.lower()]


def _options(name: str, metric: Function, points: Value, given: Keywords) -> Keywords:
    """The checked keywords of a metric. Variances that were not given are those of the `points`."""
    accepted = list(inspect.signature(metric).parameters)[2:]
    options = {key: x for key, x in given.items() if x is not None}
    for key in options.keys() - accepted:
        raise unsupported(name, f"`{key}` for the metric {metric.__name__}", "Leave it out.")
    count, size = points.shape
    if "V" in accepted and "V" not in options:
        options["V"] = np.var(points, axis=0, ddof=1)
    if "VI" in accepted and "VI" not in options:
        if count <= size:
            raise ShapeError(f"{name}: the covariance of {count} points in {size} dimensions is singular. Pass `VI`.")
        options["VI"] = np.linalg.inv(np.atleast_2d(np.cov(points.T))).T
    for key, shape in {"w": (size,), "V": (size,), "VI": (size, size), "p": ()}.items():
        if key in options:
            x = reals(name, key, options[key])
            options[key] = x = np.atleast_2d(x) if key == "VI" else x
            if x.shape != shape:
                raise ShapeError(f"{name}: `{key}` must have shape {shape}, not {x.shape}.")
    if "w" in options:
        options["w"] = provided(options["w"], ~(options["w"] < 0), f"{name}: the weights must not be negative.")
    if "p" in options:
        options["p"] = provided(options["p"], options["p"] > 0, f"{name}: p must be greater than 0.")
    return options


def _rows(name: str, argument: str, x: Any) -> Value:
    x = reals(name, argument, x)
    if x.ndim != 2:
        raise ShapeError(f"{name}: {argument} must be a matrix with a point in each row, but has shape {x.shape}.")
    return x


def _pair_by_pair(metric: Function, pairs: Any, options: Keywords) -> Value:
    metric = replacement(metric) or metric
    return as_floats(pack([metric(hold(u), hold(v), **options) for u, v in pairs]))


def _refuse_out(name: str, out: Any) -> None:
    if out is not None:
        raise unsupported(name, "`out`", "Assign the result: out[...] = result.")


@covers(distance.cdist)
@holding
def cdist(XA: Any, XB: Any, metric: Any, out: Any, **kwargs: Any) -> Value:
    _refuse_out("cdist", out)
    a, b = _rows("cdist", "XA", XA), _rows("cdist", "XB", XB)
    if a.shape[1] != b.shape[1]:
        raise ShapeError(f"cdist: XA and XB must have the same number of columns, not {a.shape[1]} and {b.shape[1]}.")
    if callable(metric):
        return _pair_by_pair(metric, ((u, v) for u in a for v in b), kwargs).reshape(len(a), len(b))
    metric = _metric("cdist", metric)
    return metric(a, b, **_options("cdist", metric, np.concatenate([a, b]), kwargs))


@covers(distance.pdist)
@holding
def pdist(X: Any, metric: Any, out: Any, **kwargs: Any) -> Value:
    _refuse_out("pdist", out)
    x = _rows("pdist", "X", X)
    upper = np.triu_indices(len(x), 1)
    if callable(metric):
        return _pair_by_pair(metric, ((x[i], x[j]) for i, j in zip(*upper, strict=True)), kwargs)
    metric = _metric("pdist", metric)
    return metric(x, x, **_options("pdist", metric, x, kwargs))[upper]


def _to_matrix(x: Value) -> Value:
    n = (1 + math.isqrt(1 + 8 * len(x))) // 2
    if n * (n - 1) != 2 * len(x):
        raise ShapeError(f"squareform: {len(x)} is not the number of pairs of any number of points.")
    places = distance.squareform(np.arange(1, len(x) + 1))  # The diagonal gets place 0.
    return getitem(np.concatenate([np.zeros(1, x.dtype), x]), places)


@covers(distance.squareform)
@holding
def squareform(X: Any, force: str, checks: bool) -> Value:
    x = as_array(X)
    wanted = {"tomatrix": [1], "tovector": [2]}.get(force.lower(), [1, 2])
    if x.ndim not in wanted or x.shape[0] != x.shape[-1]:
        raise ShapeError(f"squareform: with force={force!r}, X cannot have shape {x.shape}.")
    if x.ndim == 1:
        return _to_matrix(x)
    condensed = x[np.triu_indices(len(x), 1)]
    if not checks:
        return condensed
    fixed = reals("squareform", "X", x)
    message = "squareform: the matrix must be symmetric, with zeros on its diagonal. Pass checks=False to skip this."
    return provided(condensed, np.all(fixed == fixed.T) & np.all(np.diagonal(fixed) == 0), message)


def _vectors(name: str, u: Any, v: Any) -> tuple[Value, Value]:
    u, v = reals(name, "u", u), reals(name, "v", v)
    if u.ndim != 1 or u.shape != v.shape:
        raise ShapeError(f"{name}: u and v must be vectors of one length, not of shapes {u.shape} and {v.shape}.")
    return u, v


def _between_vectors(metric: Function) -> Function:
    name = metric.__name__

    @holding
    def form(u: Any, v: Any, **options: Any) -> Value:
        a, b = _vectors(name, u, v)
        if metric is metrics.euclidean and options.get("w") is None:
            return np.linalg.norm(as_floats(u) - as_floats(v))  # Its square is smooth at 0.
        return metric(a[None], b[None], **_options(name, metric, np.stack([a, b]), options))[0, 0]

    return form


for _each in metrics.METRICS.keys() - {metrics.jensenshannon}:
    covers(getattr(distance, _each.__name__))(_between_vectors(_each))


@covers(distance.jensenshannon)
@holding
def jensenshannon(p: Any, q: Any, base: Any, axis: int, keepdims: bool) -> Value:
    p, q = reals("jensenshannon", "p", p), reals("jensenshannon", "q", q)
    if p.shape == q.shape:
        check_coincident("jensenshannon", p.reshape(1, -1), q.reshape(1, -1))
    nats = metrics.jensen_shannon(p, q, axis, keepdims)[()]
    return nats if base is None else nats / np.sqrt(np.log(base))
