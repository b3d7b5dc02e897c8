"""Piecewise cubics through samples. Each kind chooses a slope at each sample, and is then a Hermite spline.

Throughout, h is the widths of the intervals, and d the slopes of the chords across them.
"""

from typing import Any

import numpy as np
import scipy.interpolate
from scipy.interpolate import Akima1DInterpolator, CubicHermiteSpline, CubicSpline, PchipInterpolator, PPoly

from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.kinks.checks import check_jump
from owlad.maths.ops.comparisons import detach
from owlad.scipy.forms.interpolate.common import closed, samples, solve_cyclic, solve_rows, spread
from owlad.scipy.forms.interpolate.piecewise import piecewise
from owlad.scipy.frame.covering import covers
from owlad.scipy.frame.objects import covers_class, doubles, provided, reals


def _finite_samples(name: str, x: Any, y: Any, axis: int) -> tuple[Value, Value, int]:
    x, y, axis = samples(name, x, y, axis, least=2)
    return x, provided(y, np.isfinite(y), f"{name}: the values must be finite."), axis


def _chords(x: Value, y: Value) -> tuple[Value, Value]:
    h = spread(np.diff(x), y)
    return h, np.diff(y, axis=0) / h


def hermite(x: Value, y: Value, slopes: Value) -> Value:
    """The coefficients of the cubics that have these values and slopes at their ends."""
    h, d = _chords(x, y)
    left, right = slopes[:-1] - d, slopes[1:] - d
    return np.stack([(left + right) / h**2, -(2 * left + right) / h, slopes[:-1], y[:-1]])


@covers_class(CubicHermiteSpline)
def cubic_hermite_spline(x: Any, y: Any, dydx: Any, axis: int, extrapolate: Any) -> PPoly:
    y, dydx = doubles(y), doubles(dydx)
    if y.shape != dydx.shape:
        raise ShapeError(f"CubicHermiteSpline: y and dydx must have one shape, not {y.shape} and {dydx.shape}.")
    _, slopes, _ = _finite_samples("CubicHermiteSpline", x, dydx, axis)
    x, y, axis = _finite_samples("CubicHermiteSpline", x, y, axis)
    return piecewise(CubicHermiteSpline, hermite(x, y, slopes), x, extrapolate, axis)


def _smoothness(h: Value, d: Value) -> tuple[Value, Value]:
    """For each inner sample, the equation in three slopes that makes the second derivative continuous there."""
    widths = np.ravel(h)
    entries = np.stack([widths[1:], 2 * (widths[:-1] + widths[1:]), widths[:-1]], axis=1)
    return entries, 3 * (h[1:] * d[:-1] + h[:-1] * d[1:])


def _end_equation(condition: Any, h: Value, d: Value, inwards: int) -> tuple[Value, Value]:
    """The weights of the slopes at an end and next to it, and their sum. `h` and `d` are in order from that end."""
    if isinstance(condition, str) and condition == "not-a-knot":
        if len(d) == 1:
            return np.array([1.0, 0.0]), d[0]
        # The third derivative is continuous at the next sample. Its smoothness equation eliminates the third slope.
        near, far = np.ravel(h)[:2]
        return np.stack([far, near + far]), ((3 * near + 2 * far) * far * d[0] + near**2 * d[1]) / (near + far)
    zero = np.zeros(d.shape[1:])
    pair = {"clamped": (1, zero), "natural": (2, zero)}.get(condition) if isinstance(condition, str) else condition
    if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2 or pair[0] not in (1, 2):
        raise ArgumentError(
            "CubicSpline: bc_type must be 'periodic', or give each end 'not-a-knot', 'clamped', 'natural' or "
            f"(order, value) with an order of 1 or 2. One end got {condition!r}."
        )
    value = doubles(pair[1])
    if value.shape != zero.shape:
        raise ShapeError(f"CubicSpline: a derivative in bc_type must have shape {zero.shape}, not {value.shape}.")
    if pair[0] == 1:
        return np.array([1.0, 0.0]), value
    return np.array([2.0, 1.0]), 3 * d[0] - inwards * value * h[0] / 2


def _spline_slopes(h: Value, d: Value, bc_type: Any) -> Value:
    ends = [bc_type] * 2 if isinstance(bc_type, str) else list(bc_type)
    if len(ends) != 2:
        raise ArgumentError(f"CubicSpline: bc_type must give conditions for 2 ends, not {len(ends)}.")
    if len(d) == 2 and all(isinstance(end, str) and end == "not-a-knot" for end in ends):
        # Both ends give the same equation. The spline is then the parabola through the three samples.
        ends = [(2, 2 * (d[1] - d[0]) / (h[0] + h[1]))] * 2
    (first, b_first), (last, b_last) = _end_equation(ends[0], h, d, 1), _end_equation(ends[1], h[::-1], d[::-1], -1)
    inner, b_inner = _smoothness(h, d)
    entries = np.concatenate([[0.0], first, np.ravel(inner), last[::-1], [0.0]]).reshape(-1, 3)
    columns = np.clip(np.arange(len(entries))[:, None] + [-1, 0, 1], 0, len(d))
    return solve_rows("CubicSpline", entries, columns, np.concatenate([b_first[None], b_inner, b_last[None]]), 1)


def _periodic_slopes(h: Value, d: Value) -> Value:
    entries, b = _smoothness(np.concatenate([h[-1:], h]), np.concatenate([d[-1:], d]))
    slopes = solve_cyclic("CubicSpline", entries, -1, b)
    return np.concatenate([slopes, slopes[:1]])


@covers_class(CubicSpline)
def cubic_spline(x: Any, y: Any, axis: int, bc_type: Any, extrapolate: Any) -> PPoly:
    x, y, axis = _finite_samples("CubicSpline", x, y, axis)
    if isinstance(bc_type, str) and bc_type == "periodic":
        y, extrapolate = closed("CubicSpline", y, 1e-15), "periodic" if extrapolate is None else extrapolate
        slopes = _periodic_slopes(*_chords(x, y))
    else:
        slopes = _spline_slopes(*_chords(x, y), bc_type)
    return piecewise(CubicSpline, hermite(x, y, slopes), x, extrapolate, axis)


def _pchip_end(h: Value, d: Value) -> Value:
    """The slope of the parabola through the three samples at an end, limited so that the piece stays monotone."""
    slope = d[0] + (d[0] - d[1]) * h[0] / (h[0] + h[1])
    direction = np.sign(detach(d[0]))
    check_jump("PchipInterpolator", lambda slope, d: np.stack([slope, slope - 3 * d]), [slope, d[0]], {})
    limited = np.where(direction * slope > 3 * direction * d[0], 3 * d[0], slope)
    return np.where(np.sign(detach(slope)) == direction, limited, 0)[None]


def pchip_slopes(x: Value, y: Value) -> Value:
    """The weighted harmonic mean of the chords on both sides (Fritsch and Butland), or 0 at a turning point."""
    h, d = _chords(x, y)
    if len(d) == 1:
        return np.concatenate([d, d])
    check_jump("PchipInterpolator", lambda d: d, [d], {})
    monotone = np.sign(detach(d[:-1])) * np.sign(detach(d[1:])) > 0
    before, after = np.where(monotone, d[:-1], 1), np.where(monotone, d[1:], 1)
    weight = (h[:-1] + 2 * h[1:]) / (3 * (h[:-1] + h[1:]))
    mean = before * (after / (weight * after + (1 - weight) * before))
    return np.concatenate([_pchip_end(h, d), np.where(monotone, mean, 0), _pchip_end(h[::-1], d[::-1])])


@covers_class(PchipInterpolator)
def pchip_interpolator(x: Any, y: Any, axis: int, extrapolate: Any) -> PPoly:
    x, y, axis = _finite_samples("PchipInterpolator", x, reals("PchipInterpolator", "y", y), axis)
    return piecewise(PchipInterpolator, hermite(x, y, pchip_slopes(x, y)), x, extrapolate, axis)


@covers(scipy.interpolate.pchip_interpolate)
def pchip_interpolate(xi: Any, yi: Any, x: Any, der: Any, axis: int) -> Any:
    pchip = pchip_interpolator(xi, yi, axis, None)
    return [pchip.derivative(nu)(x) for nu in der] if np.ndim(der) else pchip.derivative(der)(x)


def _akima_slopes(d: Value, modified: bool) -> Value:
    """The mean of the chords on both sides, each weighted by how much the chords change on the other side."""
    if len(d) == 1:
        return np.concatenate([d, d])
    for _ in range(2):
        d = np.concatenate([2 * d[:1] - d[1:2], d, 2 * d[-1:] - d[-2:-1]])
    changes = np.abs(np.diff(d, axis=0))
    if modified:
        changes = changes + np.abs(d[1:] + d[:-1]) / 2
    total = changes[:-2] + changes[2:]
    curved = total > 1e-9 * np.max(detach(total), initial=0)
    weighted = d[1:-2] + changes[:-2] / np.where(curved, total, 1) * (d[2:-1] - d[1:-2])
    return np.where(curved, weighted, (d[:-3] + d[3:]) / 2)


@covers_class(Akima1DInterpolator)
def akima(x: Any, y: Any, axis: int, method: str = "akima", extrapolate: Any = None) -> PPoly:
    if method not in ("akima", "makima"):
        raise ArgumentError(f"Akima1DInterpolator: the method must be 'akima' or 'makima', not {method!r}.")
    x, y, axis = _finite_samples("Akima1DInterpolator", x, reals("Akima1DInterpolator", "y", y), axis)
    slopes = _akima_slopes(_chords(x, y)[1], method == "makima")
    return piecewise(Akima1DInterpolator, hermite(x, y, slopes), x, extrapolate or False, axis)
