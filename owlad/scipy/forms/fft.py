"""The transforms of `scipy.fft`. The Fourier ones use the ops behind `np.fft`."""

import operator
from typing import Any

import numpy as np
import scipy.fft

from owlad.builders.builtin import linear
from owlad.builders.composite import composite
from owlad.core.broadcasting import is_complex
from owlad.core.spec import Function, Op, Value
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from owlad.maths.ops.indexing import cut
from owlad.maths.ops.shapes import as_axis, as_ints
from owlad.scipy.frame.arguments import as_array, as_floats
from owlad.scipy.frame.covering import covers

OPPOSITE_NORM: dict[Any, Any] = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}
_OPPOSITE_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}
"""A cosine or sine transform is undone by the one with the opposite type and norm."""

_HALVED = {("dct", 1): [0, -1], ("dct", 3): [0], ("dst", 3): [-1]}
"""The samples that enter a transform's sum with half the weight of the others."""


def _weights(kind: str, type: int, like: Value, axis: int) -> np.ndarray:
    weights = np.ones(like.shape[axis], np.finfo(like.dtype).dtype)
    weights[_HALVED[kind, type]] = 0.5
    return weights.reshape(-1, *(1,) * (-1 - axis))


def _real_transform_dr(ap: Value, cp: Value, ca: Value, kind: str, type: int, **kw: Any) -> Value:
    # A transform is CW, for a matrix C of cosines or sines and its weights W. The opposite type has Cᵀ.
    opposite, weighted = _OPPOSITE_TYPE[type], not kw["orthogonalize"]
    if weighted and (kind, opposite) in _HALVED:
        ca = ca / _weights(kind, opposite, ca, kw["axis"])
    aa = _real_transform(ca, kind=kind, type=opposite, **kw)
    return aa * _weights(kind, type, aa, kw["axis"]) if weighted and (kind, type) in _HALVED else aa


_real_transform: Op = linear(
    "cosine_or_sine_transform", lambda x, kind, **kw: getattr(scipy.fft, kind)(x, **kw), _real_transform_dr, cores=(0,)
)
"""`dct` or `dst` along an axis that is counted from the end."""


def _checked(name: str, x: Any, norm: Any) -> Value:
    if norm not in OPPOSITE_NORM:
        raise ArgumentError(f"{name}: `norm` must be 'backward', 'ortho' or 'forward', not {norm!r}.")
    x = as_floats(x)
    if name.startswith(("rfft", "ihfft")) and is_complex(x):
        raise ArgumentTypeError(f"{name}: x must be real. Pass x.real, or use fft.")
    return x.astype(np.float32) if x.dtype == np.float16 else x


def _lengths_and_axes(name: str, x: Value, s: Any, axes: Any) -> tuple[list[int | None], list[int]]:
    """The length of each transform, or None for its default, and its axis, counted from the end."""
    lengths = None if s is None else list(as_ints(s))
    if axes is None:
        axes = range(-(x.ndim if lengths is None else len(lengths)), 0)
    axes = [as_axis(axis, x.ndim) - x.ndim for axis in as_ints(axes)]
    if len(set(axes)) < len(axes):
        raise ArgumentError(f"{name}: all axes must be unique, but they are {axes}.")
    if lengths is None:
        return [None] * len(axes), axes
    if len(lengths) != len(axes):
        raise ShapeError(f"{name}: the lengths {lengths} do not match the axes {axes}.")
    return [x.shape[axis] if n == -1 else n for n, axis in zip(lengths, axes, strict=True)], axes


def _resized(name: str, x: Value, n: int | None, axis: int) -> Value:
    n = x.shape[axis] if n is None else operator.index(n)
    if n < 1:
        raise ShapeError(f"{name} needs at least one point, not {n}.")
    if n > x.shape[axis]:
        return np.pad(x, [(0, n - x.shape[axis] if i == axis else 0) for i in range(-x.ndim, 0)])
    return x if n == x.shape[axis] else cut(x, axis + x.ndim, None, n)


def _cover_real_transform(name: str) -> tuple[Function, Function]:
    @covers(getattr(scipy.fft, name))
    @composite
    def along_one(x: Any, type: int, n: int | None, axis: int, norm: Any, orthogonalize: bool | None) -> Value:
        x, type = _checked(name, x, norm), operator.index(type)
        if type not in _OPPOSITE_TYPE:
            raise ArgumentError(f"{name}: `type` must be 1, 2, 3 or 4, not {type}.")
        if name.startswith("i"):
            type, norm = _OPPOSITE_TYPE[type], OPPOSITE_NORM[norm]
        axis = as_axis(axis, x.ndim) - x.ndim
        orthogonalize = norm == "ortho" if orthogonalize is None else bool(orthogonalize)
        x = _resized(name, x, n, axis)
        return _real_transform(x, kind=name[-3:], type=type, axis=axis, norm=norm, orthogonalize=orthogonalize)

    @covers(getattr(scipy.fft, f"{name}n"))
    @composite
    def along_several(x: Any, type: int, s: Any, axes: Any, norm: Any, orthogonalize: bool | None) -> Value:
        x = _checked(f"{name}n", x, norm)
        for n, axis in zip(*_lengths_and_axes(f"{name}n", x, s, axes), strict=True):
            x = along_one(x, type, n, axis, norm, orthogonalize)
        return x

    return along_one, along_several


def _hfftn(x: Value, s: Any, axes: Any, norm: Any) -> Value:
    return np.fft.irfftn(x.conj(), s, axes, OPPOSITE_NORM[norm])


def _ihfftn(x: Value, s: Any, axes: Any, norm: Any) -> Value:
    return np.fft.rfftn(x, s, axes, OPPOSITE_NORM[norm]).conj()


def _cover_fourier_transform(name: str, transform: Function) -> tuple[Function, Function]:
    @covers(getattr(scipy.fft, name))
    @composite
    def along_one(x: Any, n: int | None, axis: int, norm: Any) -> Value:
        return getattr(np.fft, name)(_checked(name, x, norm), n, axis, norm)

    @covers(getattr(scipy.fft, f"{name}2"), getattr(scipy.fft, f"{name}n"))
    @composite
    def along_several(x: Any, s: Any, axes: Any, norm: Any) -> Value:
        x = _checked(f"{name}n", x, norm)
        lengths, axes = _lengths_and_axes(f"{name}n", x, s, axes)
        if not axes and name not in ("fft", "ifft"):
            raise ArgumentError(f"{name}n: at least one axis must be transformed.")
        return transform(x, None if s is None else lengths, axes, norm)

    return along_one, along_several


FORMS = {
    **{name: _cover_real_transform(name) for name in ("dct", "idct", "dst", "idst")},
    **{name: _cover_fourier_transform(name, getattr(np.fft, f"{name}n")) for name in ("fft", "ifft", "rfft", "irfft")},
    "hfft": _cover_fourier_transform("hfft", _hfftn),
    "ihfft": _cover_fourier_transform("ihfft", _ihfftn),
}
"""For each transform, its forms along one axis and along several."""

covers(scipy.fft.fftshift)(lambda x, axes: np.fft.fftshift(as_array(x), axes))
covers(scipy.fft.ifftshift)(lambda x, axes: np.fft.ifftshift(as_array(x), axes))
covers(scipy.fft.fftfreq)(lambda n, d: np.fft.fftfreq(operator.index(n)) / d)
covers(scipy.fft.rfftfreq)(lambda n, d: np.fft.rfftfreq(operator.index(n)) / d)
