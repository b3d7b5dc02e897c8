"""Finite differences and the trapezium rule, from slices."""

from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.composite import implements
from owlad.core.broadcasting import cast, result_dtype, shape_of
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.concatenate import concatenate
from owlad.maths.ops.indexing import cut
from owlad.maths.ops.shapes import as_array, as_axes, as_axis, as_float


@implements(np.diff)
def diff(a: Value, n: int = 1, axis: int = -1, prepend: Value = None, append: Value = None) -> Value:
    """The `n`-th differences of neighbours along `axis`."""
    if n < 0:
        raise ArgumentError(f"np.diff: the order must not be negative, as {n} is.")
    a = as_array(a)
    axis = as_axis(axis, a.ndim)
    if n and (prepend is not None or append is not None):
        face = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [as_array(x) for x in (prepend, a, append) if x is not None]
        a = concatenate([x if x.shape else np.broadcast_to(x, face) for x in parts], axis)
    for _ in range(n):
        later, earlier = cut(a, axis, 1, None), cut(a, axis, None, -1)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@implements(np.ediff1d)
def _ediff1d(ary: Value, to_end: Value = None, to_begin: Value = None) -> Value:
    steps = diff(np.ravel(pack(ary)))
    return concatenate([x for x in (to_begin, steps, to_end) if x is not None], None, dtype=steps.dtype)


def _along(v: Value, axis: int, ndim: int) -> Value:
    return v.reshape([v.size if i == axis else 1 for i in range(ndim)])


def _slopes(f: Value, spacing: Value, axis: int, edge_order: int) -> Value:
    """The slope at each point of the parabola through it and its neighbours."""
    n = f.shape[axis]
    if n <= edge_order:
        raise ShapeError(f"np.gradient needs at least {edge_order + 1} entries along axis {axis}, not {n}.")
    if shape_of(spacing) not in ((), (n,)):
        raise ShapeError(f"np.gradient: axis {axis} needs one spacing or {n} coordinates, not {shape_of(spacing)}.")
    if shape_of(spacing):
        h = _along(diff(as_float(spacing)), axis, f.ndim)
        chords, left, right = diff(f, 1, axis) / h, cut(h, axis, None, -1), cut(h, axis, 1, None)
        inner = (right * cut(chords, axis, None, -1) + left * cut(chords, axis, 1, None)) / (left + right)
        first, last = cut(chords, axis, None, 1), cut(chords, axis, -1, None)
    else:
        inner = (cut(f, axis, 2, None) - cut(f, axis, None, -2)) / (2.0 * spacing)
        first, last = diff(cut(f, axis, None, 2), 1, axis) / spacing, diff(cut(f, axis, -2, None), 1, axis) / spacing
    if edge_order == 2:  # On a parabola, a chord's slope is the mean of the slopes at its two ends.
        first, last = 2 * first - cut(inner, axis, None, 1), 2 * last - cut(inner, axis, -1, None)
    return concatenate([first, inner, last], axis, dtype=f.dtype)


@implements(np.gradient)
def _gradient(f: Value, *varargs: Value, axis: Any = None, edge_order: int = 1) -> Value:
    f, spacings = as_float(f), [pack(x) for x in varargs] or [1.0]
    axes = as_axes(axis, f.ndim)
    if len(spacings) == 1 and not shape_of(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise ArgumentTypeError(f"np.gradient needs one spacing, or one for each of {len(axes)} axes.")
    if edge_order not in (1, 2):
        raise ArgumentError(f"np.gradient: `edge_order` must be 1 or 2, not {edge_order}.")
    slopes = tuple(_slopes(f, spacing, i, edge_order) for spacing, i in zip(spacings, axes, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


@implements(np.trapezoid)
def _trapezoid(y: Value, x: Value = None, dx: Value = 1.0, axis: int = -1) -> Value:
    y = as_array(y)
    i = as_axis(axis, y.ndim)
    if x is not None:
        x = as_array(x)
        dx = _along(diff(x), i, y.ndim) if x.ndim == 1 else diff(x, 1, axis)
    return np.sum(pack(dx) * (cut(y, i, 1, None) + cut(y, i, None, -1)), axis) / 2.0


@implements(np.unwrap)
def _unwrap(p: Value, discont: Value = None, axis: int = -1, *, period: Value = 2 * np.pi) -> Value:
    # The result is p plus whole periods, and their number is piecewise constant.
    p = as_array(p)
    axis, size = as_axis(axis, p.ndim), detach(period)
    steps = diff(detach(p), 1, axis)
    turns = np.sign(steps) * np.ceil(abs(steps) / size - 0.5)
    turns = np.where(abs(steps) < (size / 2 if discont is None else discont), 0, turns)
    start = np.zeros(cut(detach(p), axis, None, 1).shape, turns.dtype)
    return cast(p - period * concatenate([start, np.cumsum(turns, axis)], axis), result_dtype(p, period))
