"""Counting into bins. The counts are piecewise constant; weights, edges and densities have derivatives."""

import functools
import math
import operator
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.arrays.indices import normalise
from owlad.builders.builtin import build_op, build_siso
from owlad.builders.composite import implements
from owlad.core.broadcasting import cast, result_dtype, shape_of
from owlad.core.level import known
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.numpy_api.diff_trapezoid import diff
from owlad.maths.numpy_api.linspace_interp import linspace
from owlad.maths.ops.concatenate import stack
from owlad.maths.ops.indexing import scatter
from owlad.maths.ops.shapes import as_array
from owlad.maths.ops.sorting import searchsorted

_counts = build_op("bincount", np.bincount, ragged=True)


def _totals(name: str, bins: Value, weights: Value, length: int) -> Value:
    if weights.shape != bins.shape:
        raise ShapeError(f"{name}: the weights have shape {weights.shape}, but the samples have {bins.shape}.")
    return scatter((length,), weights.dtype, [(normalise(bins), weights)])


@implements(np.bincount)
def _bincount(x: Value, /, weights: Value = None, minlength: int = 0) -> Value:
    x = as_array(x)
    counts = _counts(x, minlength=minlength)
    if weights is None:
        return counts
    return _totals("np.bincount", cast(x, np.dtype(np.intp)), cast(pack(weights), np.dtype(float)), len(counts))


def _checked_edges_ff(edges: Value) -> Value:
    if not np.all(edges[..., :-1] <= edges[..., 1:]):
        raise ArgumentError("A histogram's edges must rise, and its range must be finite.")
    return edges


_checked_edges = build_siso(
    "checked_edges", _checked_edges_ff, lambda cp, ap, at: at, lambda ap, cp, ca: ca, cores=(1,), linear=True
)


@implements(np.histogram_bin_edges)
def _edges(a: Value, bins: Any = 10, range: Any = None, weights: Value = None) -> Value:
    a = as_array(a)
    if isinstance(bins, str):
        ends: Any = None if range is None else [known(x) for x in range]
        bins = len(np.histogram_bin_edges(known(a), bins, ends, None if weights is None else known(weights))) - 1
    if len(shape_of(bins := pack(bins))) == 1:
        return _checked_edges(bins)
    if shape_of(bins) or operator.index(bins) < 1:
        raise ArgumentError(
            f"A histogram's `bins` must be a positive integer, a vector of edges or a name, not {bins}."
        )
    low, high = map(pack, range) if range is not None else (np.min(a), np.max(a)) if a.size else (0, 1)
    dtype = result_dtype(low, high, a, 1.0)
    margin = cast(np.equal(low, high), dtype) / 2
    return _checked_edges(linspace(low - margin, high + margin, bins + 1, dtype=dtype))


def _histogram(name: str, columns: list[Value], edges: list[Value], weights: Value, density: bool) -> Value:
    """The table of totals. Each axis is counted with a spare bin at both ends, for the outliers."""
    shape, cells = [len(e) + 1 for e in edges], 0
    for x, e, n in zip(columns, edges, shape, strict=True):
        cells = cells * n + searchsorted(e, x, "right") - (x == e[-1])
    weights = np.ones(shape_of(cells), np.intp) if weights is None else as_array(weights)
    table = _totals(name, cells, weights, math.prod(shape)).reshape(shape)[(slice(1, -1),) * len(shape)]
    if not density:
        return table
    return table / functools.reduce(np.multiply.outer, [cast(diff(e), np.dtype(float)) for e in edges]) / np.sum(table)


@implements(np.histogram)
def _histogram1d(a: Value, bins: Any = 10, range: Any = None, density: Any = None, weights: Value = None) -> Value:
    edges = _edges(a, bins, range, weights)
    return _histogram("np.histogram", [as_array(a)], [edges], weights, density), edges


@implements(np.histogramdd)
def _histogramdd(sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Value = None) -> Value:
    points = sample if len(shape_of(sample)) == 2 else np.atleast_2d(pack(sample)).T
    columns = list(points.T)
    bins = bins if isinstance(bins, (list, tuple)) or shape_of(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    if not len(bins) == len(ranges) == len(columns):
        raise ShapeError(f"np.histogramdd: `bins` and `range` need an entry for each of {len(columns)} dimensions.")
    edges = [
        _edges(x if ends is None else x.astype(float), count, ends)
        for x, count, ends in zip(columns, bins, ranges, strict=True)
    ]
    return cast(_histogram("np.histogramdd", columns, edges, weights, density), np.dtype(float)), edges


@implements(np.histogram2d)
def _histogram2d(
    x: Value, y: Value, bins: Any = 10, range: Any = None, density: Any = None, weights: Value = None
) -> Value:
    if (isinstance(bins, (list, tuple)) or shape_of(bins)) and len(bins) != 2:
        bins = [bins, bins]
    table, edges = _histogramdd(stack([x, y], 1), bins, range, density, weights)
    return table, *edges
