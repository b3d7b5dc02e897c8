"""Convolutions and correlations, each of which is a window of the full convolution."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.signal

from owlad.builders.composite import composite
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.numpy_api.pad import pad_axes
from owlad.maths.ops.casts import conj
from owlad.maths.ops.shapes import as_axis, as_ints
from owlad.scipy.forms import convolution
from owlad.scipy.frame.arguments import as_array, as_floats
from owlad.scipy.frame.covering import covers

_BOUNDARIES = {"fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap"}
_BOUNDARIES |= {"symm": "symmetric", "symmetric": "symmetric"}


def _pair(name: str, in1: Any, in2: Any, mode: str) -> tuple[Value, Value]:
    a, v = as_array(in1), as_array(in2)
    if a.ndim != v.ndim:
        raise ShapeError(f"{name}: in1 and in2 must have as many axes, but have shapes {a.shape} and {v.shape}.")
    if mode not in ("full", "same", "valid"):
        raise ArgumentError(f"{name}: `mode` must be 'full', 'same' or 'valid', not {mode!r}.")
    return a, v


def _window(name: str, first: Sequence[int], second: Sequence[int], mode: str) -> tuple[Any, Any]:
    """Where a mode's result starts in the full convolution of arrays of two shapes, and its shape."""
    n, m = np.array(first), np.array(second)
    if mode == "full":
        return 0 * n, n + m - 1
    if mode == "same":
        return (m - 1) // 2, n
    if np.any(n > m) and np.any(n < m):
        raise ShapeError(f"{name}: in the mode 'valid', one array must be at least as large along every axis.")
    return np.minimum(n, m) - 1, np.abs(n - m) + 1


def _convolve(name: str, a: Value, v: Value, mode: str, method: str) -> Value:
    if method not in ("auto", "direct", "fft"):
        raise ArgumentError(f"{name}: `method` must be 'auto', 'direct' or 'fft', not {method!r}.")
    if not a.ndim:
        return a * v
    if not (a.size and v.size):
        raise ShapeError(f"{name}: in1 and in2 must not be empty, but have shapes {a.shape} and {v.shape}.")
    window = _window(name, a.shape, v.shape, mode)
    if np.result_type(a.dtype, v.dtype).kind not in "fc":
        method = "direct"  # Integers stay exact.
    elif method == "auto":
        stand_ins = [np.broadcast_to(x.dtype.type(0), x.shape) for x in (a, v)]
        method = scipy.signal.choose_conv_method(*stand_ins, mode)
    return convolution.convolve(a, v, *window, method)


@covers(scipy.signal.convolve)
@composite
def convolve(in1: Any, in2: Any, mode: str, method: str) -> Value:
    return _convolve("convolve", *_pair("convolve", in1, in2, mode), mode, method)


@covers(scipy.signal.correlate)
@composite
def correlate(in1: Any, in2: Any, mode: str, method: str) -> Value:
    a, v = _pair("correlate", in1, in2, mode)
    return _convolve("correlate", a, convolution.reversed_in(conj(v), v.ndim), mode, method)


def _convolve_along(method: str, in1: Any, in2: Any, mode: str, axes: Any) -> Value:
    name = f"{method}convolve"
    a, v = map(as_floats, _pair(name, in1, in2, mode))
    if not a.ndim:
        return a * v
    if not (a.size and v.size):
        return np.zeros(0)
    axes = range(a.ndim) if axes is None else [as_axis(axis, a.ndim) for axis in as_ints(axes)]
    if not axes or len(set(axes)) < len(axes):
        raise ArgumentError(f"{name}: `axes` must name at least one axis, and none twice, not {axes}.")
    # Along an axis on which one array has a single entry, to convolve is to broadcast.
    axes = [axis for axis in axes if 1 not in (a.shape[axis], v.shape[axis])]
    if any(n != m and 1 not in (n, m) for i, (n, m) in enumerate(zip(a.shape, v.shape, strict=True)) if i not in axes):
        raise ShapeError(f"{name}: the shapes {a.shape} and {v.shape} must broadcast along the other axes.")
    if axes:
        last = range(-len(axes), 0)
        window = _window(name, [a.shape[i] for i in axes], [v.shape[i] for i in axes], mode)
        c = convolution.convolve(np.moveaxis(a, axes, last), np.moveaxis(v, axes, last), *window, method)
        c = np.moveaxis(c, last, axes)
    else:
        c = a * v
    if mode != "same" or c.shape == a.shape:
        return c
    return c[tuple(slice((m - n) // 2, (m + n) // 2) for n, m in zip(a.shape, c.shape, strict=True))]


@covers(scipy.signal.fftconvolve)
@composite
def fftconvolve(in1: Any, in2: Any, mode: str, axes: Any) -> Value:
    return _convolve_along("fft", in1, in2, mode, axes)


@covers(scipy.signal.oaconvolve)
@composite
def oaconvolve(in1: Any, in2: Any, mode: str, axes: Any) -> Value:
    return _convolve_along("oa", in1, in2, mode, axes)


def _convolve_images(name: str, in1: Any, in2: Any, mode: str, boundary: str, fillvalue: Any) -> Value:
    a, v = _pair(name, in1, in2, mode)
    if a.ndim != 2 or not (a.size and v.size):
        raise ShapeError(f"{name} needs two matrices that are not empty, not shapes {a.shape} and {v.shape}.")
    if boundary not in _BOUNDARIES:
        raise ArgumentError(f"{name}: `boundary` must be 'fill', 'wrap' or 'symm', not {boundary!r}.")
    starts, lengths = _window(name, a.shape, v.shape, mode)
    if name == "correlate2d":
        v = conj(v)[::-1, ::-1]
        starts = np.array(v.shape) // 2 if mode == "same" else starts
    if mode == "valid":
        return convolution.convolve(a, v, starts, lengths)
    reach, dtype = np.subtract(v.shape, 1), np.result_type(a.dtype, v.dtype)
    option = _fill(name, fillvalue, dtype) if _BOUNDARIES[boundary] == "constant" else "even"
    margins = np.stack([reach - starts, starts + lengths - a.shape], axis=1).tolist()
    return convolution.convolve(pad_axes(a.astype(dtype), margins, _BOUNDARIES[boundary], option), v, reach, lengths)


def _fill(name: str, fillvalue: Any, dtype: np.dtype) -> Value:
    fill = as_array(fillvalue)
    if fill.size != 1 or (fill.dtype.kind == "c" and dtype.kind != "c"):
        raise ArgumentError(f"{name}: `fillvalue` must be one number, of a kind that the result ({dtype}) can hold.")
    return fill.reshape(())


@covers(scipy.signal.convolve2d)
@composite
def convolve2d(in1: Any, in2: Any, mode: str, boundary: str, fillvalue: Any) -> Value:
    return _convolve_images("convolve2d", in1, in2, mode, boundary, fillvalue)


@covers(scipy.signal.correlate2d)
@composite
def correlate2d(in1: Any, in2: Any, mode: str, boundary: str, fillvalue: Any) -> Value:
    return _convolve_images("correlate2d", in1, in2, mode, boundary, fillvalue)
