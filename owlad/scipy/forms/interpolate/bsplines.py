"""`BSpline`, and `make_interp_spline`, which finds its coefficients by one banded solve."""

import operator
from typing import Any

import numpy as np
import scipy.interpolate
from numpy.lib.array_utils import normalize_axis_index
from scipy.interpolate import BSpline

from owlad.core.level import live
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.indexing import getitem
from owlad.maths.ops.sorting import interval_of
from owlad.scipy.forms.interpolate import common
from owlad.scipy.forms.interpolate.basis import Axis, evaluate, nonzero_splines, span
from owlad.scipy.forms.interpolate.piecewise import between, limits
from owlad.scipy.frame.covering import covers
from owlad.scipy.frame.objects import StandIn, cover_methods, covers_class, doubles, holding, kept, provided, reals

Tck = tuple[Value, Value, int]
"""The knots, coefficients and degree of a spline. As in FITPACK, there may be spare coefficients at the end."""


def differentiated(tck: Tck, nu: int) -> Tck:
    """The spline's derivative of order `nu`; or, if that is negative, its antiderivative."""
    t, c, k = tck
    if (nu := operator.index(nu)) > k:
        raise ArgumentError(f"A spline of degree {k} has no derivative of order {nu} that is a spline.")
    for _ in range(abs(nu)):
        c = c[: len(t) - k - 1]
        supports = common.spread(t[k + 1 :] - t[: -k - 1], c)
        if nu > 0:
            widths = t[k + 1 : -1] - t[1 : -k - 1]
            widths = provided(widths, widths > 0, f"The spline has too many repeated knots for {nu} derivatives.")
            c = np.concatenate([k * np.diff(c, axis=0) / common.spread(widths, c), np.zeros((k, *c.shape[1:]))])
            t, k = t[1:-1], k - 1
        else:
            areas = np.cumsum(c * supports, axis=0) / (k + 1)
            c = np.concatenate([np.zeros((1, *c.shape[1:])), areas, *[areas[-1:]] * (k + 2)])
            t, k = np.concatenate([t[:1], t, t[-1:]]), k + 1
    return t, c, k


def integral(tck: Tck, a: Any, b: Any, extrapolate: Any) -> Value:
    """The spline's integral from a to b. Unless it is extrapolated, it counts as 0 outside its base interval."""
    base, ends = span(tck[0], tck[2]), limits("BSpline", a, b)
    t, c, k = differentiated(tck, -1)
    ends = ends if extrapolate else common.clamped(ends, base[0], base[-1])
    return between(lambda q: evaluate("BSpline", c, [Axis(t, k, q)]), ends, base, extrapolate == "periodic")


def tck_of(spline: BSpline) -> Tck:
    return live(spline.t), live(spline.c), spline.k


class TracedBSpline(StandIn, BSpline):
    """A spline whose knots and coefficients may be traced."""

    t: Value = None
    c: Value = None

    def __init__(self, tck: Tck, extrapolate: Any = True, axis: int = 0) -> None:
        self.t, self.c, self.k = kept(tck[0]), kept(tck[1]), tck[2]
        self.extrapolate, self.axis = extrapolate if extrapolate == "periodic" else bool(extrapolate), axis

    @holding
    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Value:
        (t, c, k), q = tck_of(self), reals("BSpline", "x", x)
        start, end = t[k], t[-k - 1]
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if (nu := operator.index(nu)) < 0:
            raise ArgumentError("BSpline: the order of a derivative cannot be negative. Use antiderivative.")
        if extrapolate == "periodic":
            q, _ = common.wrapped(q, start, end)
        defined = q == q if extrapolate else (q >= start) & (q <= end)
        y = evaluate("BSpline", c, [Axis(t, k, np.where(defined, q, start), nu)])
        return common.placed(common.filled(y, ~defined, np.nan), q, self.axis)

    def derivative(self, nu: int = 1) -> BSpline:
        return TracedBSpline(differentiated(tck_of(self), nu), self.extrapolate, self.axis)

    def antiderivative(self, nu: int = 1) -> BSpline:
        extrapolate = self.extrapolate != "periodic" and self.extrapolate
        return TracedBSpline(differentiated(tck_of(self), -nu), extrapolate, self.axis)

    @holding
    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Value:
        return integral(tck_of(self), a, b, self.extrapolate if extrapolate is None else extrapolate)


cover_methods(BSpline, TracedBSpline, "__call__ derivative antiderivative integrate")


def checked_knots(name: str, t: Any, k: int) -> Value:
    t = reals(name, "t", t)
    if k < 0 or t.ndim != 1 or len(t) < 2 * k + 2:
        raise ShapeError(f"{name}: a degree k ≥ 0 needs a vector of 2k + 2 knots or more, not k = {k} and {t.shape}.")
    valid = np.all(np.diff(t) >= 0) & np.all(np.isfinite(t)) & (t[k] < t[-k - 1])
    return provided(t, valid, f"{name}: the knots must be finite and in order, with t[k] < t[-k - 1].")


@covers_class(BSpline)
def bspline(t: Any, c: Any, k: int, extrapolate: Any, axis: int) -> BSpline:
    k, c = operator.index(k), doubles(c)
    t, axis = checked_knots("BSpline", t, k), normalize_axis_index(axis, c.ndim)
    if c.shape[axis] < len(t) - k - 1:
        raise ShapeError(f"BSpline: these knots need {len(t) - k - 1} coefficients, not {c.shape[axis]}.")
    return TracedBSpline((t, np.moveaxis(c, axis, 0), k), extrapolate, axis)


@covers(BSpline.construct_fast)
def construct_fast(t: Any, c: Any, k: int, extrapolate: Any, axis: int) -> BSpline:
    return TracedBSpline((reals("BSpline", "t", t), doubles(c), operator.index(k)), extrapolate, axis)


def _with_ends(inner: Value, x: Value, count: int) -> Value:
    return np.concatenate([*[x[:1]] * count, inner, *[x[-1:]] * count])


def _not_a_knot(x: Value, k: int) -> Value:
    """The knots for as many B-splines as samples. They are at the samples, or for an even degree between them."""
    inner, dropped = x if k % 2 else (x[:-1] + x[1:]) / 2, (k + 1) // 2
    return _with_ends(inner[dropped : len(inner) - dropped], x, k + 1)


def _collocate(name: str, t: Value, k: int, equations: list[tuple[Value, int, Value]]) -> Value:
    """The coefficients for which, in each of the `equations` (x, nu, y), that derivative of the spline at x is y."""
    points, _, values = zip(*equations, strict=True)
    firsts = [interval_of(span(t, k), x) for x in points]
    rows = [nonzero_splines(Axis(t, k, x, nu), first) for (x, nu, _), first in zip(equations, firsts, strict=True)]
    first, b = np.concatenate(firsts), np.concatenate(values)
    if len(b) != len(t) - k - 1:
        raise ShapeError(f"{name}: these knots need {len(t) - k - 1} samples and end conditions in all, not {len(b)}.")
    # By Schoenberg and Whitney, there is a solution only if the i-th B-spline is not 0 at the i-th point.
    own = np.arange(len(b))
    b = provided(b, (first <= own) & (own <= first + k), f"{name}: the system is singular. Spread the knots as x is.")
    columns = np.clip(first, own - k, own)[:, None] + np.arange(k + 1)
    return common.solve_rows(name, np.concatenate(rows), columns, b, k)


def interpolating(name: str, x: Value, y: Value, k: int) -> Tck:
    """The spline through the samples, with not-a-knot ends."""
    if len(x) <= k:
        raise ShapeError(f"{name}: a spline of degree {k} needs at least {k + 1} samples, not {len(x)}.")
    if k < 2:
        return np.concatenate([x[:k], x, x[-1:]]), y, k
    t = _not_a_knot(x, k)
    return t, _collocate(name, t, k, [(x, 0, y)]), k


def _periodic(x: Value, y: Value, k: int) -> Tck:
    m = len(x) - 1
    knots = x if k % 2 else _with_ends((x[:-2] + x[1:-1]) / 2, x, 1)
    periods, places = np.divmod(np.arange(-k, m + k + 1), m)
    t = getitem(knots, places) + periods * (x[-1] - x[0])
    rows = nonzero_splines(Axis(t, k, x[:-1]), np.arange(m))
    c = common.solve_cyclic("make_interp_spline", rows, -(k // 2), y[:-1])
    return t, getitem(c, (np.arange(m + k) - k // 2) % m), k


def _end_conditions(given: Any, end: Value, k: int, shape: tuple[int, ...]) -> list[tuple[Value, int, Value]]:
    if isinstance(given, str):
        given = {"clamped": [(1, np.zeros(shape))], "natural": [(2, np.zeros(shape))]}.get(given, [given])
    pairs = [] if given is None else list(given)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 and 0 <= pair[0] <= k for pair in pairs):
        raise ArgumentError(
            "make_interp_spline: in bc_type, an end takes None, 'clamped', 'natural' or a list of (order, value) "
            f"with orders up to {k}, not {given!r}."
        )
    return [(end, operator.index(nu), doubles(value).reshape(1, *shape)) for nu, value in pairs]


@covers(scipy.interpolate.make_interp_spline)
def make_interp_spline(x: Any, y: Any, k: int, t: Any, bc_type: Any, axis: int) -> BSpline:
    name = "make_interp_spline"
    if (k := operator.index(k)) < 0:
        raise ArgumentError(f"{name}: the degree must not be negative, as {k} is.")
    x, y, axis = common.samples(name, x, y, axis, least=2 if k else 1)
    if periodic := isinstance(bc_type, str) and bc_type == "periodic":
        y = common.closed(name, y, 1e-5)
    if bc_type is None or isinstance(bc_type, str):
        bc_type = [None if bc_type in ("not-a-knot", "periodic") else bc_type] * 2
    if len(bc_type) != 2:
        raise ArgumentError(f"{name}: bc_type must give conditions for 2 ends, not {len(bc_type)}.")
    left, right = (_end_conditions(*end, k, y.shape[1:]) for end in zip(bc_type, (x[:1], x[-1:]), strict=True))
    if (t is not None and (periodic or not k)) or (t is None and k < 2 and (left or right)):
        raise ArgumentError(f"{name}: with k={k} and this bc_type, the knots and the ends follow from the samples.")
    if periodic and k > 1:
        return TracedBSpline(_periodic(x, y, k), "periodic", axis)
    if t is None and not left and not right:
        return TracedBSpline(interpolating(name, x, y, k), axis=axis)
    t = _with_ends(x, x, k) if t is None else checked_knots(name, t, k)
    x = provided(x, (x[0] >= t[k]) & (x[-1] <= t[-k]), f"{name}: x must lie within the knots.")
    return TracedBSpline((t, _collocate(name, t, k, [*left, (x, 0, y), *right]), k), axis=axis)
