"""Gaussian filters and their derivatives, which are differentiated in σ as well."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.ndimage

from owlad.builders.builtin import build_op
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ArgumentTypeError
from owlad.linalg.arguments import decided
from owlad.scipy.forms.ndimage.arguments import chosen_axes, delivered, per_axis
from owlad.scipy.forms.ndimage.filters import along
from owlad.scipy.frame.covering import covers
from owlad.scipy.frame.objects import doubles

SMALLEST_SIGMA = 1e-15
"""SciPy leaves an axis alone unless its σ is larger."""


def _support_ff(radius: np.ndarray, name: str) -> np.ndarray:
    """Which offsets are within each radius, of those that are within the largest."""
    if not np.all((radius > -1) & np.isfinite(radius)):
        raise ArgumentError(f"{name}: the radius, which is truncate · sigma by default, must be finite and positive.")
    radius = np.trunc(radius)
    largest = int(np.max(radius, initial=0))
    return np.abs(np.arange(-largest, largest + 1)) <= np.expand_dims(radius, -1)


_support = build_op("gaussian_support", _support_ff, cores=(0,), ragged=True)


def _gaussian(name: str, sigma: Any, order: int, truncate: Any, radius: int | None) -> Value:
    """The weights that correlate with a derivative of the Gaussian. Their number does not count as varying with σ."""
    sigma = doubles(sigma)
    if sigma.ndim or order < 0:
        raise ArgumentError(f"{name}: each axis takes one number `sigma`, and an `order` that is not negative.")
    support = _support(doubles(truncate * sigma + 0.5 if radius is None else operator.index(radius)), name=name)
    u = (np.arange(len(support)) - len(support) // 2) / sigma
    bell = np.where(support, np.exp(-0.5 * u * u), 0)
    # The k-th derivative of φ(−x) is σ⁻ᵏ Heₖ(x / σ) φ(x), for the Hermite polynomials Heₖ.
    before, hermite = 0, 1
    for k in range(order):
        before, hermite = hermite, u * hermite - k * before
    return bell / bell.sum() * (hermite / sigma**order if order else 1)


@covers(scipy.ndimage.gaussian_filter1d)
def gaussian_filter1d(
    input: Any, sigma: Any, axis: int, order: int, output: Any, mode: str, cval: Any, truncate: Any, radius: Any
) -> Value:
    name = "gaussian_filter1d"
    weights = _gaussian(name, sigma, operator.index(order), truncate, radius)
    return delivered(name, along(name, doubles(input), weights, axis, mode, cval), input, output)


def _blurred(name: str, x: Value, axes: Sequence[int], cval: Any, truncate: Any, settings: list[Any]) -> Value:
    sigmas, orders, modes, radii = (per_axis(name, setting, len(axes)) for setting in settings)
    for axis, sigma, order, mode, radius in zip(axes, sigmas, orders, modes, radii, strict=True):
        is_wide = doubles(sigma) > SMALLEST_SIGMA
        if decided(is_wide, otherwise=True):
            weights = _gaussian(name, np.where(is_wide, doubles(sigma), 1), operator.index(order), truncate, radius)
            impulse = np.arange(len(weights)) == len(weights) // 2  # In a batch, some σ may be wide and others not.
            x = along(name, x, np.where(is_wide, weights, impulse), axis, mode, cval)
    return x


@covers(scipy.ndimage.gaussian_filter)
def gaussian_filter(
    input: Any, sigma: Any, order: Any, output: Any, mode: Any, cval: Any, truncate: Any, radius: Any, axes: Any
) -> Value:
    name, x = "gaussian_filter", doubles(input)
    axes = chosen_axes(name, axes, x.ndim)
    y = _blurred(name, x, axes, cval, truncate, [sigma, order, mode, radius])
    return delivered(name, y, input, output)


def _cover_gaussian_derivatives(name: str, order: int, combine: Any) -> None:
    @covers(getattr(scipy.ndimage, name))
    def form(
        input: Any,
        sigma: Any,
        output: Any,
        mode: Any,
        cval: Any,
        axes: Any = None,
        truncate: Any = 4.0,
        radius: Any = None,
    ) -> Value:
        x = doubles(input)
        axes, every = chosen_axes(name, axes, x.ndim), range(x.ndim)
        if order == 2 and len(axes) < x.ndim:  # SciPy's Laplacian leaves the other axes alone, but its gradient blurs.
            sigmas = dict(zip(axes, per_axis(name, sigma, len(axes)), strict=True))
            sigma = [sigmas.get(axis, 0) for axis in every]
        terms = [
            _blurred(name, x, every, cval, truncate, [sigma, [order * (i == axis) for i in every], mode, radius])
            for axis, mode in zip(axes, per_axis(name, mode, len(axes)), strict=True)
        ]
        return delivered(name, combine(terms) if terms else x, input, output)


def _magnitude(terms: list[Value]) -> Value:
    if terms[0].dtype.kind == "c":
        raise ArgumentTypeError("gaussian_gradient_magnitude needs a real input. Filter each part separately.")
    return np.linalg.norm(np.stack(terms), axis=0)


_cover_gaussian_derivatives("gaussian_laplace", 2, lambda terms: sum(terms[1:], terms[0]))
_cover_gaussian_derivatives("gaussian_gradient_magnitude", 1, _magnitude)
