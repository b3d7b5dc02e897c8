"""`interp1d`, of every kind."""

from typing import Any

import numpy as np
import scipy.interpolate
from numpy.lib.array_utils import normalize_axis_index

from owlad.arrays.handles import hold
from owlad.core.level import live
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.indexing import getitem
from owlad.maths.ops.sorting import beside_knots, interval_of
from owlad.scipy.forms.interpolate.basis import Axis, evaluate
from owlad.scipy.forms.interpolate.bsplines import TracedBSpline, interpolating, tck_of
from owlad.scipy.forms.interpolate.common import filled, placed, samples, spread
from owlad.scipy.frame.arguments import as_floats
from owlad.scipy.frame.objects import StandIn, cover_methods, covers_class, holding, kept, provided

_DEGREES = {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3}
_STEPS: dict[str, Any] = {"nearest": "left", "nearest-up": "right", "previous": "right", "next": "left"}
"""For each kind that is a step function, the side that a point on a step goes to."""


def _linear(x: Value, y: Value, q: Value, side: str) -> Value:
    if len(x) == 1:
        return getitem(y, np.zeros(q.shape, int))
    (q, x), finish = beside_knots("interp1d", q, x)
    i = interval_of(x, q, side)
    start, end, low, high = getitem(x, i), getitem(x, i + 1), getitem(y, i), getitem(y, i + 1)
    if side == "left":
        return finish(low + (high - low) * spread((q - start) / (end - start), low))
    # As in np.interp, a sample is returned even if its neighbour is in the same place, or is not finite.
    alone = ((q == start) | (q == end)) & ((start == end) | ~np.isfinite(high - low))
    line = low + np.where(alone, 0, high - low) * ((q - start) / np.where(alone, 1, end - start))
    return finish(np.where(alone, np.where(q == end, high, low), line))


def _step(x: Value, y: Value, q: Value, kind: str) -> Value:
    steps = {"previous": x[1:], "next": x[:-1]}.get(kind, x[:-1] / 2 + x[1:] / 2)
    return getitem(y, live(np.searchsorted(hold(steps), hold(q), _STEPS[kind])))  # Handles get the check for a jump.


def _extrapolates(fill_value: Any) -> bool:
    return isinstance(fill_value, str) and fill_value == "extrapolate"


def _fills(fill_value: Any, shape: tuple[int, ...]) -> list[Value]:
    """The results below and above the samples."""
    pair = fill_value if isinstance(fill_value, tuple) and len(fill_value) == 2 else (fill_value, fill_value)
    fills = [live(as_floats(np.nan if fill is None else fill)) for fill in pair]
    try:
        return [np.broadcast_to(fill, shape or (1,)).reshape(shape) for fill in fills]
    except ValueError:
        raise ShapeError(f"interp1d: fill_value must broadcast to the shape of one sample, {shape}.") from None


class TracedInterp1d(StandIn, scipy.interpolate.interp1d):
    """An `interp1d` whose samples and fill values may be traced."""

    fill_value: Any = None

    def __init__(
        self, x: Any, y: Any, kind: Any, axis: int, copy: bool, bounds_error: Any, fill_value: Any, assume_sorted: bool
    ) -> None:
        x, y = live(as_floats(x)), live(as_floats(y))
        self.axis = normalize_axis_index(axis, y.ndim)
        if x.ndim != 1 or not len(x) or len(x) != y.shape[self.axis]:
            raise ShapeError(f"interp1d: x must be a vector as long as axis {axis} of y, not {x.shape} for {y.shape}.")
        if not assume_sorted:
            order = np.argsort(x, kind="stable")
            x, y = getitem(x, order), getitem(y, (*[slice(None)] * self.axis, order))
        self.x, self.y, self._kind = kept(x), kept(y), kind
        if kind != "linear" and kind not in _STEPS:
            if not isinstance(degree := _DEGREES.get(kind, kind), int) or degree < 0:
                raise ArgumentError(f"interp1d: {kind!r} is not a degree, nor in {['linear', *_STEPS, *_DEGREES]}.")
            x, y, _ = samples("interp1d", x, y, axis, least=1)
            self._kind, self._spline = "spline", TracedBSpline(interpolating("interp1d", x, y, degree))
        if not _extrapolates(fill_value):
            _fills(fill_value, y.shape[1:] if self._kind == "spline" else np.moveaxis(y, axis, 0).shape[1:])
        elif bounds_error:
            raise ArgumentError("interp1d cannot extrapolate and raise at the same time. Leave out bounds_error.")
        self.bounds_error = not _extrapolates(fill_value) if bounds_error is None else bounds_error
        self.copy, self.fill_value = copy, fill_value

    @holding
    def __call__(self, x: Any) -> Value:
        q, x = live(as_floats(x)), live(as_floats(self.x))
        y, extrapolates = np.moveaxis(live(self.y), self.axis, 0), _extrapolates(self.fill_value)
        below, above = q < x[0], q > x[-1]
        if self.bounds_error:
            remedy = "Pass bounds_error=False, or fill_value='extrapolate'."
            q = provided(
                q, ~(below | above), f"interp1d: a value in x_new is outside the interpolation range. {remedy}"
            )
        elif not extrapolates:
            q = np.where(below | above, x[0], q)
        if self._kind == "linear":
            result = _linear(x, y, q, "right" if y.ndim == 1 and not extrapolates else "left")
        elif self._kind == "spline":
            t, c, k = tck_of(self._spline)
            c = c.reshape(len(c), *y.shape[1:])  # SciPy's own are flattened.
            spoiled = (q != q) | (k > 1 and np.any(y != y) | np.any(x != x))
            result = filled(evaluate("interp1d", c, [Axis(t, k, q)]), spoiled, np.nan)
        else:
            result = _step(x, y, q, self._kind)
            if self._kind in ("previous", "next"):
                result = filled(result, below if self._kind == "previous" else above, np.nan)
        if not extrapolates and not self.bounds_error:
            for mask, fill in zip((below, above), _fills(self.fill_value, y.shape[1:]), strict=True):
                result = filled(result, mask, fill.astype(result.dtype))
        return placed(result, q, self.axis)


covers_class(scipy.interpolate.interp1d)(TracedInterp1d)
cover_methods(scipy.interpolate.interp1d, TracedInterp1d, "__call__")
