"""np.convolve and np.correlate, from one bilinear op: a slice of the full convolution. Its rules call the same op."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from owlad.builders.builtin import build_piso
from owlad.builders.composite import implements
from owlad.core.spec import Op, Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.bands import convolution_pattern
from owlad.maths.ops.casts import conj
from owlad.maths.ops.shapes import with_axes


def _windows(n: int, m: int) -> dict[str, tuple[int, int]]:
    """The start and length, within the full convolution, of each of NumPy's modes."""
    short, long = sorted((n, m))
    return {"valid": (short - 1, long - short + 1), "same": ((short - 1) // 2, long), "full": (0, n + m - 1)}


def _convolve_ff(a: Value, v: Value, start: int, length: int) -> Value:
    if a.shape[-1] < v.shape[-1]:
        a, v = v, a
    n, m = a.shape[-1], v.shape[-1]
    if a.ndim == v.ndim == 1:
        for mode, window in _windows(n, m).items():
            if window == (start, length):
                return np.convolve(a, v, mode)  # type: ignore[call-overload]
    padded = np.zeros((*a.shape[:-1], n + 2 * (m - 1)), a.dtype)
    padded[..., m - 1 : m - 1 + n] = a
    padded = padded[..., start : start + length + m - 1]
    if a.ndim == v.ndim == 1:
        return np.convolve(padded, v, "valid")
    return np.einsum("...kj,...j->...k", sliding_window_view(padded, m, -1), v[..., ::-1].copy())


def _correlated(ca: Value, other: Value, start: int, length: int) -> Value:
    # ā_j = Σ_k c̄_k conj v_(start+k−j), which is a window of c̄ convolved with v reversed.
    return _convolve(ca, conj(other)[..., ::-1], start=other.shape[-1] - 1 - start, length=length)


_convolve: Op = build_piso(
    "convolve",
    _convolve_ff,
    lambda cp, ap, at, bp, **kw: _convolve(at, bp, **kw),
    lambda cp, ap, bp, bt, **kw: _convolve(ap, bt, **kw),
    lambda ap, bp, cp, ca, start, length: _correlated(ca, bp, start, ap.shape[-1]),
    lambda ap, bp, cp, ca, start, length: _correlated(ca, ap, start, bp.shape[-1]),
    cores=(1, 1),
    bilinear=True,
    sparsity=lambda i, a, v, start, length: convolution_pattern(i, a, v, [start], [length]),
)
"""c_k = Σ_j a_j v_(start+k−j) along the last axis, for k below `length`."""


def _window(name: str, a: Value, v: Value, mode: Any) -> tuple[int, int]:
    if not (a.ndim == v.ndim == 1 and a.size and v.size):
        raise ShapeError(f"{name} takes two vectors that are not empty, not shapes {a.shape} and {v.shape}.")
    windows = _windows(a.size, v.size)
    window = (windows | dict(enumerate(windows.values()))).get(mode)
    if window is None:
        raise ArgumentError(f"{name}: `mode` must be 'valid', 'same' or 'full', not {mode!r}.")
    return window


@implements(np.convolve)
def convolve(a: Value, v: Value, mode: Any = "full") -> Value:
    """The discrete convolution of two vectors."""
    a, v = with_axes(a, 1), with_axes(v, 1)
    start, length = _window("np.convolve", a, v, mode)
    return _convolve(a, v, start=start, length=length)


@implements(np.correlate)
def _correlate(a: Value, v: Value, mode: Any = "valid") -> Value:
    a, v = with_axes(a, 1), with_axes(v, 1)
    start, length = _window("np.correlate", a, v, mode)
    if a.size < v.size:  # NumPy swaps the two and reverses the result, which mirrors the window.
        start = a.size + v.size - 1 - start - length
    return _convolve(a, conj(v)[::-1], start=start, length=length)
