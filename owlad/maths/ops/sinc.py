"""np.sinc, with each of its derivatives as a value of the same op, accurate through 0.

With y = πx, sinc is f = sin y / y. Differentiating y f = sin y, k times, gives y f⁽ᵏ⁾ + k f⁽ᵏ⁻¹⁾ = sin⁽ᵏ⁾ y.
Run upwards, this recurrence multiplies an error by k/y, and run downwards by y/k: one of the two is always stable.
"""

import numpy as np

from owlad.builders.builtin import elementwise
from owlad.builders.composite import implements
from owlad.core.spec import Op, Value


def _sine_derivatives(x: np.ndarray) -> list[np.ndarray]:
    angle = np.pi * (x - 2 * np.rint(x.real / 2))  # Whole turns are removed exactly, before π rounds the product.
    sin, cos = np.sin(angle), np.cos(angle)
    return [sin, cos, -sin, -cos]


def _upwards(x: np.ndarray, order: int) -> np.ndarray:
    y, sines, f = np.pi * x, _sine_derivatives(x), np.zeros_like(x)
    for k in range(order + 1):
        f = (sines[k % 4] - k * f) / y
    return f


def _downwards(x: np.ndarray, order: int) -> np.ndarray:
    # Start from f = 0 at so high an order that the error of this guess has died out by `order`.
    y = np.pi * x
    start, error, largest = order + 2, 1.0, float(np.max(abs(y), initial=0))
    while error > 1e-17:
        start += 1
        error *= largest / start
    sines, f = _sine_derivatives(x), np.zeros_like(x)
    for k in range(start, order, -1):
        f = (sines[k % 4] - y * f) / k
    return f


def _sinc_ff(a: Value, order: int) -> Value:
    if not order:
        return np.sinc(a)
    a = np.asarray(a)
    x = np.atleast_1d(a).astype(np.promote_types(a.dtype, float))
    near, f = np.pi * abs(x) < order, np.empty_like(x)
    f[near], f[~near] = _downwards(x[near], order), _upwards(x[~near], order)
    return (np.pi**order * f).astype(a.dtype).reshape(a.shape)[()]


_sinc: Op = elementwise("sinc", _sinc_ff, lambda cp, ap, at, order: at * _sinc(ap, order=order + 1), reads=["ap"])


@implements(np.sinc)
def _sinc_of(x: Value) -> Value:
    return _sinc(x, order=0)
