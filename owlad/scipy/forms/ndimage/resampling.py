"""Interpolation at given coordinates, and the geometric transforms that compute them."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.ndimage
import scipy.special

from owlad.core.broadcasting import is_complex
from owlad.core.level import known
from owlad.core.spec import Value
from owlad.errors import ArgumentTypeError
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.shapes import as_axis, as_ints
from owlad.scipy.forms.ndimage import splines
from owlad.scipy.forms.ndimage.arguments import OptionError, chosen_axes, delivered, per_axis, require_mode
from owlad.scipy.forms.sizes import as_length
from owlad.scipy.frame.covering import covers, unsupported
from owlad.scipy.frame.objects import doubles, provided


def _order(name: str, order: int, mode: str) -> int:
    require_mode(name, mode)
    if not 0 <= operator.index(order) <= 5:
        raise OptionError(f"{name}: `order` must be from 0 to 5, not {order}.")
    return operator.index(order)


@covers(scipy.ndimage.spline_filter1d)
def spline_filter1d(input: Any, order: int, axis: int, output: Any, mode: str) -> Value:
    name, x = "spline_filter1d", doubles(input)
    y = splines.coefficients(x, _order(name, order, mode), [as_axis(axis, x.ndim)], mode)
    return delivered(name, y, input, output)


@covers(scipy.ndimage.spline_filter)
def spline_filter(input: Any, order: int, output: Any, mode: str) -> Value:
    name, x = "spline_filter", doubles(input)
    return delivered(name, splines.coefficients(x, _order(name, order, mode), range(x.ndim), mode), input, output)


def _sampled(name: str, input: Any, where: Sequence[Value], output: Any, order: int, mode: str, *rest: Any) -> Value:
    x = doubles(input)
    if not (x.ndim and x.size) or len(where) != x.ndim:
        raise OptionError(f"{name}: the points have {len(where)} coordinates, but the input has shape {x.shape}.")
    if any(map(is_complex, where)):
        raise ArgumentTypeError(f"{name}: the coordinates must be real.")
    return delivered(name, splines.evaluate(name, x, where, _order(name, order, mode), mode, *rest), input, output)


@covers(scipy.ndimage.map_coordinates)
def map_coordinates(
    input: Any, coordinates: Any, output: Any, order: int, mode: str, cval: Any, prefilter: bool
) -> Value:
    coordinates = doubles(coordinates)
    if coordinates.ndim < 2:
        raise OptionError("map_coordinates: `coordinates` must have shape (input.ndim, points, ...).")
    return _sampled("map_coordinates", input, list(coordinates), output, order, mode, cval, prefilter)


def _grid(shape: Sequence[int]) -> tuple[np.ndarray, ...]:
    return np.indices(shape, float, sparse=True)


@covers(scipy.ndimage.shift)
def shift(input: Any, shift: Any, output: Any, order: int, mode: str, cval: Any, prefilter: bool) -> Value:
    shape = doubles(input).shape
    where = [k - doubles(by) for k, by in zip(_grid(shape), per_axis("shift", shift, len(shape)), strict=True)]
    return _sampled("shift", input, where, output, order, mode, cval, prefilter)


@covers(scipy.ndimage.zoom)
def zoom(
    input: Any, zoom: Any, output: Any, order: int, mode: str, cval: Any, prefilter: bool, grid_mode: bool
) -> Value:
    """The factors only choose the result's shape, and so have no derivative."""
    old = doubles(input).shape
    new = [round(n * float(known(by))) for n, by in zip(old, per_axis("zoom", zoom, len(old)), strict=True)]
    where = [
        (k + 0.5) * (n / max(m, 1)) - 0.5 if grid_mode else k * ((n - 1) / max(m - 1, 1))
        for k, n, m in zip(_grid(new), old, new, strict=True)
    ]
    return _sampled("zoom", input, where, output, order, mode, cval, prefilter)


def _affine(matrix: Value, offsets: Any, shape: Any) -> list[Value]:
    grid = _grid(shape)
    if matrix.ndim == 1:
        return [k * scale + doubles(offset) for k, scale, offset in zip(grid, matrix, offsets, strict=True)]
    rows = zip(matrix, offsets, strict=True)
    return [sum([k * entry for k, entry in zip(grid, row, strict=True)], doubles(offset)) for row, offset in rows]


@covers(scipy.ndimage.affine_transform)
def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any,
    output_shape: Any,
    output: Any,
    order: int,
    mode: str,
    cval: Any,
    prefilter: bool,
) -> Value:
    name, matrix, shape = "affine_transform", doubles(matrix), doubles(input).shape
    d = len(shape)
    if output_shape is not None or isinstance(getattr(output, "shape", None), tuple):
        shape = output.shape if output_shape is None else as_ints(output_shape)
    if matrix.shape == (d + 1, d + 1):
        message = f"{name}: the last row of a homogeneous matrix must be 0, …, 0, 1."
        matrix = provided(matrix[:d], matrix[d] == np.eye(d + 1)[d], message)
    if matrix.shape == (d, d + 1):
        matrix, offset = matrix[:, :d], matrix[:, d]
    if matrix.shape != (d, len(shape)) and not (matrix.shape == (d,) and len(shape) == d):
        raise OptionError(f"{name}: a matrix of shape {matrix.shape} does not map {len(shape)} axes to {d}.")
    where = _affine(matrix, per_axis(name, offset, d), shape)
    return _sampled(name, input, where, output, order, mode, cval, prefilter)


@covers(scipy.ndimage.rotate)
def rotate(
    input: Any, angle: Any, axes: Any, reshape: bool, output: Any, order: int, mode: str, cval: Any, prefilter: bool
) -> Value:
    old = np.array(doubles(input).shape)
    if len(old) != 2 or len(chosen_axes("rotate", axes, 2)) != 2:
        raise unsupported("scipy.ndimage.rotate", "an input that is not one plane", "Use owlad.vmap over the planes.")
    cosine, sine = scipy.special.cosdg(doubles(angle)), scipy.special.sindg(doubles(angle))
    matrix = np.stack([np.stack([cosine, sine]), np.stack([-sine, cosine])])
    message = "rotate: the result's shape differs between the items of a batch. Pass reshape=False."
    extents = (np.abs(detach(matrix)) @ old + 0.5).astype(int)
    new = np.array([as_length(extent, message) for extent in extents]) if reshape else old
    where = _affine(matrix, (old - 1) / 2 - matrix @ ((new - 1) / 2), new)
    return _sampled("rotate", input, where, output, order, mode, cval, prefilter)
