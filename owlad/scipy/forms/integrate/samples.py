"""The rules of `scipy.integrate` for sampled values."""

from typing import Any

import numpy as np
import scipy.integrate

from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.scipy.frame.arguments import as_array
from owlad.scipy.frame.covering import covers


def _samples(name: str, y: Any, x: Any, dx: Any, axis: int) -> tuple[Value, Value]:
    """The values, and the widths of the intervals between them, both along the last axis."""
    y = np.moveaxis(as_array(y), axis, -1)
    if x is None:
        return y, dx * np.ones(max(y.shape[-1] - 1, 0), np.result_type(y.real.dtype, 1.0))
    x = as_array(x)
    if x.ndim not in (1, y.ndim):
        raise ShapeError(f"{name}: x has {x.ndim} axes. It must have one, or as many as y.")
    x = x if x.ndim == 1 else np.moveaxis(x, axis, -1)
    if x.shape[-1] != y.shape[-1]:
        raise ShapeError(f"{name}: x has {x.shape[-1]} samples along the axis, but y has {y.shape[-1]}.")
    return y, np.diff(x)


def _trapezoids(y: Value, h: Value) -> Value:
    return h * (y[..., 1:] + y[..., :-1]) / 2


@covers(scipy.integrate.trapezoid)
def trapezoid(y: Any, x: Any, dx: Any, axis: int) -> Value:
    return np.trapezoid(as_array(y), None if x is None else as_array(x), dx, axis)


@covers(scipy.integrate.cumulative_trapezoid)
def cumulative_trapezoid(y: Any, x: Any, dx: Any, axis: int, initial: Any) -> Value:
    y, h = _samples("cumulative_trapezoid", y, x, dx, axis)
    if not y.shape[-1]:
        raise ArgumentError("cumulative_trapezoid: at least one point is required along `axis`.")
    total = np.cumsum(_trapezoids(y, h), axis=-1)
    if initial is not None:
        if np.ndim(initial) or initial != 0:
            raise ArgumentError("cumulative_trapezoid: `initial` must be None or 0. Add any other to the result.")
        total = np.concatenate([np.zeros((*total.shape[:-1], 1), total.dtype), total], axis=-1)
    return np.moveaxis(total, -1, axis)


def _ratio(a: Value, b: Value) -> Value:
    """a / b, or 0 where b is 0, which is how SciPy treats a repeated sample."""
    return np.where(b != 0, a / np.where(b != 0, b, 1), 0)


@covers(scipy.integrate.simpson)
def simpson(y: Any, x: Any, dx: Any, axis: int) -> Value:
    y, h = _samples("simpson", y, x, dx, axis)
    n = y.shape[-1]
    if n < 3:
        return np.sum(_trapezoids(y, h), axis=-1)
    # The integral of the parabola through each three samples, over its two intervals p and q.
    end = n - 1 - (n - 1) % 2
    p, q = h[..., 0:end:2], h[..., 1:end:2]
    left, middle, right = y[..., 0:end:2], y[..., 1:end:2], y[..., 2 : end + 1 : 2]
    weighted = (2 - _ratio(q, p)) * left + _ratio((p + q) ** 2, p * q) * middle + (2 - _ratio(p, q)) * right
    total = np.sum((p + q) / 6 * weighted, axis=-1)
    if n % 2:
        return total
    # One interval is left over. It gets its part of the parabola through the last three samples.
    p, q = h[..., -2], h[..., -1]
    weights = _ratio(2 * q + 3 * p, p + q), _ratio(q + 3 * p, p), -_ratio(q**2, p * (p + q))
    return total + q / 6 * (weights[0] * y[..., -1] + weights[1] * y[..., -2] + weights[2] * y[..., -3])
