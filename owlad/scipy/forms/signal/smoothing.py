"""Linear maps of a signal that come from fits or from its spectrum."""

import itertools
import operator
from typing import Any

import numpy as np
import scipy.signal
from numpy.polynomial import legendre

from owlad.builders.composite import composite
from owlad.core.broadcasting import cast, is_complex
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.shapes import as_axis, as_ints
from owlad.scipy.forms.ndimage.filters import along
from owlad.scipy.frame.arguments import as_floats
from owlad.scipy.frame.covering import covers, unsupported
from owlad.scipy.frame.objects import doubles


def _edge_fits(x: Value, window: int, degree: int, deriv: int) -> tuple[Value, Value]:
    """Over half a window at each end, a derivative of the polynomial that fits the whole window there."""
    places, half = np.linspace(-1, 1, window), window // 2
    fit = np.linalg.pinv(legendre.legvander(places, degree)).T
    values = legendre.legval(places, legendre.legder(np.eye(degree + 1), deriv, 2 / max(window - 1, 1)))
    return x[..., :window] @ fit @ values[:, :half], x[..., -window:] @ fit @ values[:, window - half :]


@covers(scipy.signal.savgol_filter)
@composite
def savgol_filter(
    x: Any, window_length: int, polyorder: int, deriv: int, delta: Any, axis: int, mode: str, cval: Any
) -> Value:
    if mode not in ("interp", "mirror", "constant", "nearest", "wrap"):
        raise ArgumentError(f"savgol_filter: `mode` must be interp, mirror, constant, nearest or wrap, not {mode!r}.")
    x, (window, degree, deriv) = as_floats(x), map(operator.index, (window_length, polyorder, deriv))
    if is_complex(x):
        raise unsupported("scipy.signal.savgol_filter", "a complex x", "Filter x.real and x.imag separately.")
    axis = as_axis(axis, x.ndim)
    x, weights = np.moveaxis(x, axis, -1), scipy.signal.savgol_coeffs(window, degree, deriv)
    n, half = x.shape[-1], window // 2
    if mode == "interp" and window > n:
        raise ShapeError(f"savgol_filter: in the mode 'interp', window_length must not exceed x's {n} samples.")
    y = along("convolve1d", doubles(x), weights, -1, "nearest" if mode == "interp" else mode, cval)
    if mode == "interp":
        first, last = _edge_fits(x, window, degree, deriv)
        y = np.concatenate([first, y[..., half : n - half], last], axis=-1)
    return cast(np.moveaxis(y / delta**deriv if deriv else y, -1, axis), x.dtype)


def _without_line(x: Value) -> Value:
    n = x.shape[-1]
    ramp = (np.arange(n) - (n - 1) / 2).astype(np.finfo(x.dtype).dtype)
    x = x - x.mean(axis=-1, keepdims=True)
    return x - (x @ ramp)[..., None] * (ramp / (ramp @ ramp)) if n > 1 else x


@covers(scipy.signal.detrend)
@composite
def detrend(data: Any, axis: int, type: str, bp: Any) -> Value:
    x = as_floats(data)
    if type in ("constant", "c"):
        return x - x.mean(axis, keepdims=True)
    if type not in ("linear", "l"):
        raise ArgumentError(f"detrend: `type` must be 'linear' or 'constant', not {type!r}.")
    x = np.moveaxis(x, axis, -1)
    breaks = sorted({0, *as_ints(bp), x.shape[-1]})
    if breaks[0] < 0 or breaks[-1] > x.shape[-1]:
        raise ArgumentError(f"detrend: the breakpoints must lie between 0 and the length of the data, {x.shape[-1]}.")
    pieces = [_without_line(x[..., start:end]) for start, end in itertools.pairwise(breaks)]
    return np.moveaxis(np.concatenate(pieces, axis=-1), -1, axis)


@covers(scipy.signal.hilbert)
@composite
def hilbert(x: Any, N: int | None, axis: int) -> Value:
    x = np.moveaxis(as_floats(x), axis, -1)
    if is_complex(x):
        raise ArgumentError("hilbert: x must be real.")
    n = x.shape[-1] if N is None else operator.index(N)
    bins = np.arange(n // 2 + 1)
    gains = np.where((bins == 0) | (2 * bins == n), 1, 2).astype(x.dtype)
    return np.moveaxis(np.fft.ifft(np.fft.rfft(x, n) * gains, n), -1, axis)
