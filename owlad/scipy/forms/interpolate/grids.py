"""`RegularGridInterpolator` and `interpn`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.interpolate
from scipy.interpolate import RegularGridInterpolator

from owlad.arrays.handles import hold
from owlad.core.level import live
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.indexing import getitem
from owlad.maths.ops.sorting import beside_knots, interval_of
from owlad.scipy.forms.interpolate.basis import Axis, evaluate
from owlad.scipy.forms.interpolate.bsplines import interpolating
from owlad.scipy.forms.interpolate.common import filled
from owlad.scipy.forms.interpolate.cubics import hermite, pchip_slopes
from owlad.scipy.forms.interpolate.piecewise import horner
from owlad.scipy.frame.arguments import as_floats
from owlad.scipy.frame.covering import covers, unsupported
from owlad.scipy.frame.objects import StandIn, cover_methods, covers_class, doubles, holding, kept, provided, reals
from owlad.tracing.traced import Traced

NAME = "RegularGridInterpolator"
_SPLINES = {"slinear": 1, "cubic": 3, "quintic": 5}
_DEGREES = {"linear": 1, "nearest": 0, "pchip": 3} | _SPLINES | {f"{name}_legacy": k for name, k in _SPLINES.items()}


class TensorSpline:
    """The spline through values on a grid, with the attributes of SciPy's `NdBSpline`: `t`, `c` and `k`."""

    def __init__(self, name: str, grid: Sequence[Value], values: Value, degrees: Sequence[int]) -> None:
        self.t, self.k = [], degrees
        for axis, (x, k) in enumerate(zip(grid, degrees, strict=True)):
            t, c, _ = interpolating(name, x, np.moveaxis(values, axis, 0), k)
            values = np.moveaxis(c, 0, axis)
            self.t.append(t)
        self.c = values


def _ascending(x: Value, values: Value, axis: int) -> tuple[Value, Value]:
    falls = x[0] > x[-1]
    if isinstance(falls, Traced) or falls:
        x, values = np.where(falls, x[::-1], x), np.where(falls, np.flip(values, axis), values)
    message = f"{NAME}: the points in dimension {axis} must be strictly ascending or descending."
    return provided(x, np.diff(x) > 0, message), values


def _check_method(method: Any, grid: Sequence[Value]) -> None:
    if method not in _DEGREES:
        raise ArgumentError(f"{NAME}: the method {method!r} is not one of {', '.join(_DEGREES)}.")
    if method != "linear" and min(map(len, grid)) <= _DEGREES[method]:
        raise ShapeError(f"{NAME}: the method {method} needs {_DEGREES[method] + 1} points or more in each dimension.")


def _coordinates(xi: Any, count: int) -> list[Value]:
    """For each of `count` dimensions, that coordinate of each point."""
    if isinstance(xi, tuple) and len(xi) > 1:
        coordinates = list(np.broadcast_arrays(*(reals(NAME, "xi", x) for x in xi)))
    else:
        xi = reals(NAME, "xi", xi[0] if isinstance(xi, tuple) else xi)
        xi = xi.reshape(-1, count) if xi.ndim == 1 and not xi.size % count else xi
        coordinates = list(np.moveaxis(xi, -1, 0)) if xi.ndim else []
    if len(coordinates) != count:
        raise ShapeError(f"{NAME}: the points xi have {len(coordinates)} coordinates, but the grid has {count}.")
    return coordinates


def _nearest(grid: Sequence[Value], values: Value, coordinates: Sequence[Value]) -> Value:
    def index(x: Value, q: Value) -> Value:
        if len(x) == 1:
            return np.zeros(q.shape, int)
        i = interval_of(x, q)
        fraction = (q - getitem(x, i)) / (getitem(x, i + 1) - getitem(x, i))
        return i + live(hold(fraction) > 0.5)  # A handle gets the check for a jump.

    return getitem(values, tuple(map(index, grid, coordinates)))


def _pchip(grid: Sequence[Value], values: Value, coordinates: Sequence[Value]) -> Value:
    """One dimension after another, from the last. After the first step, each point has values of its own."""
    count = coordinates[0].size
    values, own = values[None], np.zeros(count, int)
    for axis in reversed(range(len(grid))):
        x, y = grid[axis], np.moveaxis(values, axis + 1, 0)
        c = hermite(x, y, pchip_slopes(x, y))
        (q, x), finish = beside_knots(NAME, np.ravel(coordinates[axis]), x)
        i = interval_of(x, q)
        values, own = finish(horner(getitem(c, (slice(None), i, own)), q - getitem(x, i))), np.arange(count)
    return values.reshape(coordinates[0].shape + values.shape[1:])


class TracedGridInterpolator(StandIn, RegularGridInterpolator):
    """A `RegularGridInterpolator` whose grid and values may be traced."""

    grid: Any = None
    values: Value = None

    def __init__(self, points: Any, values: Any, method: str, bounds_error: bool, fill_value: Any) -> None:
        grid, values = [reals(NAME, "points", x) for x in points], live(as_floats(values))
        if not grid or [x.shape for x in grid] != [(n,) for n in values.shape[: len(grid)]]:
            shapes = [x.shape for x in grid]
            raise ShapeError(f"{NAME}: points of shapes {shapes} do not match values of shape {values.shape}.")
        _check_method(method, grid)
        for axis in range(len(grid)):
            grid[axis], values = _ascending(grid[axis], values, axis)
        self.grid, self.values = tuple(map(kept, grid)), kept(values)
        self.method, self.bounds_error, self.fill_value = method, bounds_error, fill_value
        if method in _SPLINES:
            self._spline = TensorSpline(NAME, grid, values, [_SPLINES[method]] * len(grid))

    @holding
    def __call__(self, xi: Any, method: Any = None, *, nu: Any = None) -> Value:
        grid, method = [live(x) for x in self.grid], self.method if method is None else method
        _check_method(method, grid)
        coordinates = _coordinates(xi, len(grid))
        if nu is not None and (method not in _SPLINES or len(nu) != len(grid) or min(nu) < 0):
            raise ArgumentError(f"{NAME}: nu needs an order ≥ 0 for each dimension, and a method in {[*_SPLINES]}.")
        pairs = list(zip(grid, coordinates, strict=True))
        outside = np.any(np.stack([(q < x[0]) | (q > x[-1]) for x, q in pairs]), axis=0)
        unknown = np.any(np.isnan(np.stack(coordinates)), axis=0)
        fills = not self.bounds_error and self.fill_value is not None
        coordinates = [np.where(unknown | (outside & fills), x[0], q) for x, q in pairs]
        result = _interpolate(self, method, coordinates, nu)
        if self.bounds_error:
            message = f"{NAME}: one of the requested xi is out of bounds. Pass bounds_error=False."
            return provided(result, ~(outside | unknown), message)
        if fills:
            result = filled(result, outside, live(as_floats(self.fill_value)).astype(result.dtype))
        return filled(result, unknown, np.nan)


def _interpolate(table: RegularGridInterpolator, method: str, coordinates: list[Value], nu: Any) -> Value:
    grid, values = [live(x) for x in table.grid], live(as_floats(table.values))
    if method == "nearest":
        return _nearest(grid, values, coordinates)
    if method == "pchip":
        return _pchip(grid, reals(NAME, "values", values), coordinates)
    if method == table.method and method in _SPLINES:
        spline = table._spline
    else:
        spline = TensorSpline(NAME, grid, values, [min(_DEGREES[method], len(x) - 1) for x in grid])
    orders = [0] * len(grid) if nu is None else nu
    axes = zip(spline.t, map(int, spline.k), coordinates, map(int, orders), strict=True)
    return evaluate(NAME, doubles(spline.c), [Axis(*axis) for axis in axes])


covers_class(RegularGridInterpolator)(TracedGridInterpolator)
cover_methods(RegularGridInterpolator, TracedGridInterpolator, "__call__")


@covers(scipy.interpolate.interpn)
def interpn(points: Any, values: Any, xi: Any, method: str, bounds_error: bool, fill_value: Any) -> Value:
    if method == "splinef2d":
        raise unsupported("interpn", "`method='splinef2d'`", "Use method='cubic', which is the same spline.")
    return TracedGridInterpolator(points, values, method, bounds_error, fill_value)(xi)
