"""The transforms of the legacy module `scipy.fftpack`, in terms of those of `scipy.fft`."""

from typing import Any

import numpy as np
import scipy.fftpack

from owlad.core.spec import Function, Value
from owlad.errors import ShapeError
from owlad.scipy.forms import fft
from owlad.scipy.frame.arguments import as_array
from owlad.scipy.frame.covering import covers


def _lengths(name: str, x: Any, shape: Any, axes: Any) -> Any:
    if shape is not None and axes is None and np.size(shape) != as_array(x).ndim:
        raise ShapeError(f"{name}: without `axes`, `shape` needs a length for every axis.")
    return shape


def _cover_fourier_transform(name: str, one: Function, several: Function) -> None:
    @covers(getattr(scipy.fftpack, name))
    def along_one(x: Any, n: int | None, axis: int) -> Value:
        return one(x, n, axis, None)

    @covers(getattr(scipy.fftpack, f"{name}2"), getattr(scipy.fftpack, f"{name}n"))
    def along_several(x: Any, shape: Any, axes: Any) -> Value:
        return several(x, _lengths(f"{name}n", x, shape, axes), axes, None)


def _cover_real_transform(name: str, one: Function, several: Function) -> None:
    def scaling(norm: Any) -> Any:
        """Here an inverse is scaled as a forward transform is."""
        return fft.OPPOSITE_NORM.get(norm, norm) if name.startswith("i") else norm

    @covers(getattr(scipy.fftpack, name))
    def along_one(x: Any, type: int, n: int | None, axis: int, norm: Any) -> Value:
        return one(x, type, n, axis, scaling(norm), None)

    @covers(getattr(scipy.fftpack, f"{name}n"))
    def along_several(x: Any, type: int, shape: Any, axes: Any, norm: Any) -> Value:
        return several(x, type, _lengths(f"{name}n", x, shape, axes), axes, scaling(norm), None)


for _name in ("fft", "ifft"):
    _cover_fourier_transform(_name, *fft.FORMS[_name])
for _name in ("dct", "idct", "dst", "idst"):
    _cover_real_transform(_name, *fft.FORMS[_name])
