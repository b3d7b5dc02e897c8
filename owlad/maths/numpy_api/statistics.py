"""Variances, weighted means and covariances."""

from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.composite import implements
from owlad.core.broadcasting import cast, is_complex, is_inexact, result_dtype
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops import reductions
from owlad.maths.ops.assertions import nonzero_or, within
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.matmul import adjoint
from owlad.maths.ops.reductions import count, in_dtype, included, l2norm, l2norm_sqr
from owlad.maths.ops.shapes import as_array, as_axes, as_float, with_axes


def _spread(
    a: Value,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Value = 0,
    keepdims: bool = False,
    where: Value = True,
    mean: Value = None,
    correction: Value = None,
    root: bool,
) -> Value:
    """The variance; or with `root` the standard deviation, computed as a norm so that its derivative at 0 is 0."""
    if correction is not None and ddof != 0:
        raise ArgumentError("np.var and np.std take `ddof` or `correction`, not both.")
    a = as_float(a)
    if dtype is not None:
        a = cast(a, np.promote_types(a.dtype, dtype))
    centre = reductions.mean(a, axis, keepdims=True, where=where) if mean is None else pack(mean)
    deviations = included(a - centre, where, 0)
    size = (l2norm if root else l2norm_sqr)(deviations, axis, keepdims)
    freedom = np.maximum(count(a, axis, keepdims, where) - (ddof if correction is None else correction), 0)
    return in_dtype(size / cast(np.sqrt(freedom) if root else freedom, size.dtype), dtype)


@implements(np.var)
def _var(a: Value, axis: Any = None, dtype: Any = None, **options: Any) -> Value:
    return _spread(a, axis, dtype, root=False, **options)


@implements(np.std)
def _std(a: Value, axis: Any = None, dtype: Any = None, **options: Any) -> Value:
    return _spread(a, axis, dtype, root=True, **options)


@implements(np.ptp)
def _ptp(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


def aligned_weights(name: str, weights: Value, a: Value, axis: Any) -> Value:
    """Weights that have the shape of `a`, or of its `axis`, made to broadcast against `a`."""
    weights, axes = as_array(weights), as_axes(axis, a.ndim)
    if weights.shape == a.shape:
        return weights
    if axis is None or weights.shape != tuple(a.shape[i] for i in axes):
        raise ShapeError(f"{name}: weights of shape {weights.shape} match neither {a.shape} nor its axis {axis}.")
    return weights.transpose(np.argsort(axes)).reshape([n if i in axes else 1 for i, n in enumerate(a.shape)])


@implements(np.average)
def _average(
    a: Value, axis: Any = None, weights: Value = None, returned: bool = False, *, keepdims: bool = False
) -> Value:
    a = as_array(a)
    if weights is None:
        average = np.mean(a, axis, keepdims=keepdims)
        total = average.dtype.type(count(a, axis, keepdims, True))
    else:
        weights = aligned_weights("np.average", weights, a, axis)
        weights = cast(weights, result_dtype(a, weights, *([] if is_inexact(a) else [np.float64(0)])))
        total = np.sum(weights, axis, keepdims=keepdims)
        average = np.sum(a * weights, axis, keepdims=keepdims) / nonzero_or(
            total, message="np.average: the weights sum to zero."
        )
    return (average, np.copy(np.broadcast_to(total, average.shape))[()]) if returned else average


def _observation_weights(name: str, weights: Value, observations: int) -> Value:
    weights = cast(as_array(weights), np.dtype(float))
    if weights.shape != (observations,):
        raise ShapeError(f"np.cov: `{name}` has shape {weights.shape}, but there are {observations} observations.")
    return within(weights, low=0, high=np.inf, message=f"np.cov: `{name}` must not be negative.")


def _variables(x: Value, rowvar: bool) -> Value:
    x = as_array(x)
    if x.ndim > 2:
        raise ShapeError(f"np.cov takes vectors and matrices, not shape {x.shape}.")
    return with_axes(x if rowvar else x.T, 2)


@implements(np.cov)
def _cov(
    m: Value,
    y: Value = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Value = None,
    aweights: Value = None,
    *,
    dtype: Any = None,
) -> Value:
    x = _variables(m, rowvar)
    if y is not None:
        y = as_array(y)
        x = np.concatenate([x, _variables(y, rowvar or y.shape[:1] == (1,))])
    x = in_dtype(x, np.promote_types(x.dtype, float) if dtype is None else dtype)
    ddof, n = (0 if bias else 1) if ddof is None else ddof, x.shape[1]
    if fweights is None and aweights is None:
        x = x - np.mean(x, 1, keepdims=True)
        return np.squeeze(x @ adjoint(x) / max(n - ddof, 0))
    frequency = 1 if fweights is None else _observation_weights("fweights", fweights, n)
    importance = 1 if aweights is None else _observation_weights("aweights", aweights, n)
    weights = frequency * importance
    total = np.sum(weights)
    x = x - cast(x @ weights / total, x.dtype)[:, None]
    freedom = total - ddof * np.sum(weights * importance) / total
    return np.squeeze((x * weights) @ adjoint(x) / np.maximum(freedom, 0))


def _clipped(c: Value) -> Value:
    """`c` clipped to [−1, 1]. Only rounding can take it outside, so its derivative is left unchanged."""
    return c + detach(np.clip(detach(c), -1, 1) - c)


@implements(np.corrcoef)
def _corrcoef(x: Value, y: Value = None, rowvar: bool = True, *, dtype: Any = None) -> Value:
    c = _cov(x, y, rowvar, dtype=dtype)
    if not c.shape:
        return c / c
    deviations = np.sqrt(np.diagonal(c).real)
    c = c / deviations[:, None] / deviations
    return _clipped(c.real) + 1j * _clipped(c.imag) if is_complex(c) else _clipped(c)
