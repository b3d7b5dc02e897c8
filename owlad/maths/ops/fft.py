"""np.fft, from four linear ops on one axis. The axis is counted from the end, so a batch axis does not shift it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.builders.builtin import linear
from owlad.builders.composite import implements
from owlad.core.spec import Function, Op, Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.casts import conj
from owlad.maths.ops.indexing import cut
from owlad.maths.ops.shapes import as_axis, as_ints

_DUAL = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}
"""The `norm` of a transform's adjoint, which is the opposite transform with the same scale factor."""


def _resized(ca: Value, ap: Value, axis: int) -> Value:
    """The adjoint of cutting or padding `ap` to a transform's length."""
    missing, axis = ap.shape[axis] - ca.shape[axis], axis + ca.ndim
    if missing <= 0:
        return cut(ca, axis, None, missing) if missing else ca
    return np.concatenate([ca, np.zeros((*ca.shape[:axis], missing, *ca.shape[axis + 1 :]), ca.dtype)], axis)


def _multiplicity(n: int, axis: int, dtype: np.dtype) -> np.ndarray:
    """For each bin of a real signal's half spectrum, the number of bins (1 or 2) that it stands for in the full one."""
    bins = np.arange(n // 2 + 1)
    return np.where((bins == 0) | (2 * bins == n), 1, 2).astype(np.finfo(dtype).dtype).reshape(-1, *(1,) * (-1 - axis))


def _fft_dr(ap: Value, cp: Value, ca: Value, n: int, axis: int, norm: Any) -> Value:
    return _resized(_ifft(ca, n=n, axis=axis, norm=_DUAL[norm]), ap, axis)


def _ifft_dr(ap: Value, cp: Value, ca: Value, n: int, axis: int, norm: Any) -> Value:
    return _resized(_fft(ca, n=n, axis=axis, norm=_DUAL[norm]), ap, axis)


def _rfft_dr(ap: Value, cp: Value, ca: Value, n: int, axis: int, norm: Any) -> Value:
    return _resized(_irfft(ca / _multiplicity(n, axis, ca.dtype), n=n, axis=axis, norm=_DUAL[norm]), ap, axis)


def _irfft_dr(ap: Value, cp: Value, ca: Value, n: int, axis: int, norm: Any) -> Value:
    return _resized(_rfft(ca, n=n, axis=axis, norm=_DUAL[norm]) * _multiplicity(n, axis, ca.dtype), ap, axis)


_fft: Op = linear("fft", np.fft.fft, _fft_dr, cores=(0,))
_ifft: Op = linear("ifft", np.fft.ifft, _ifft_dr, cores=(0,))
_rfft: Op = linear("rfft", np.fft.rfft, _rfft_dr, cores=(0,))
_irfft: Op = linear("irfft", np.fft.irfft, _irfft_dr, cores=(0,))


def _transform(op: Op, a: Value, n: int | None, axis: int, norm: Any) -> Value:
    axis = as_axis(axis, a.ndim) - a.ndim
    if n is None:
        n = 2 * (a.shape[axis] - 1) if op is _irfft else a.shape[axis]
    if n < 1:
        raise ShapeError(f"np.fft.{op.spec.label} needs at least one point, not {n}.")
    return op(a, n=int(n), axis=axis, norm=_checked(norm))


def _checked(norm: Any) -> Any:
    if norm not in _DUAL:
        raise ArgumentError(f"np.fft: `norm` must be 'backward', 'ortho' or 'forward', not {norm!r}.")
    return norm


def _over_one_axis(function: Function, op: Op) -> None:
    @implements(function)
    def transform(a: Value, n: int | None = None, axis: int = -1, norm: Any = None) -> Value:
        return _transform(op, a, n, axis, norm)


_over_one_axis(np.fft.fft, _fft)
_over_one_axis(np.fft.ifft, _ifft)
_over_one_axis(np.fft.rfft, _rfft)
_over_one_axis(np.fft.irfft, _irfft)


@implements(np.fft.hfft)
def _hfft(a: Value, n: int | None = None, axis: int = -1, norm: Any = None) -> Value:
    return _transform(_irfft, conj(a), n, axis, _DUAL[_checked(norm)])


@implements(np.fft.ihfft)
def _ihfft(a: Value, n: int | None = None, axis: int = -1, norm: Any = None) -> Value:
    return conj(_transform(_rfft, a, n, axis, _DUAL[_checked(norm)]))


def _over_several_axes(function: Function, rest: Op, last: Op, default_axes: Sequence[int] | None) -> None:
    @implements(function)
    def transform(a: Value, s: Any = None, axes: Any = default_axes, norm: Any = None) -> Value:
        if axes is None:
            axes = range(-(a.ndim if s is None else len(s)), 0)
        if s is not None and len(s) != len(axes):
            raise ShapeError(f"np.fft.{function.__name__}: the lengths {s} do not match the axes {axes}.")
        lengths = (
            [None] * len(axes) if s is None else [a.shape[i] if n == -1 else n for n, i in zip(s, axes, strict=True)]
        )
        steps = [(rest if k < len(axes) - 1 else last, lengths[k], axes[k]) for k in range(len(axes))]
        # The real transform must come first, and its inverse last.
        for op, n, axis in steps if last is _irfft else reversed(steps):
            a = _transform(op, a, n, axis, norm)
        return a


for _suffix, _axes in (("2", (-2, -1)), ("n", None)):
    for _rest, _last in ((_fft, _fft), (_ifft, _ifft), (_fft, _rfft), (_ifft, _irfft)):
        _over_several_axes(getattr(np.fft, _last.spec.label + _suffix), _rest, _last, _axes)


def _shift(function: Function, direction: int) -> None:
    @implements(function)
    def shift(x: Value, axes: Any = None) -> Value:
        axes = range(x.ndim) if axes is None else [as_axis(i, x.ndim) for i in as_ints(axes)]
        return np.roll(x, [direction * (x.shape[i] // 2) for i in axes], tuple(axes))


_shift(np.fft.fftshift, 1)
_shift(np.fft.ifftshift, -1)
