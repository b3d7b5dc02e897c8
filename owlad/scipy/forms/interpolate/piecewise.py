"""`PPoly`: on each interval from x[i], the polynomial Σ c[m, i] (q − x[i])^(k − m)."""

import math
import operator
from typing import Any

import numpy as np
from scipy.interpolate import PPoly

from owlad.core.level import live
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.indexing import getitem
from owlad.maths.ops.sorting import beside_knots, interval_of
from owlad.scipy.forms.interpolate.common import filled, placed, spread, wrapped
from owlad.scipy.frame.objects import (
    StandIn,
    cover_methods,
    covers_class,
    doubles,
    holding,
    kept,
    of_kind,
    provided,
    reals,
)
from owlad.tracing.traced import Traced


def horner(c: Value, offset: Value) -> Value:
    """Σ c[m] offset^(k − m)."""
    y = c[0]
    for m in range(1, len(c)):
        y = y * spread(offset, y) + c[m]
    return y


def _differentiated(c: Value, nu: int) -> Value:
    if nu >= len(c):
        return np.zeros((1, *c.shape[1:]), c.dtype)
    factors = np.array([math.perm(power, nu) for power in range(len(c) - 1, nu - 1, -1)], float)
    return c[:-nu] * spread(factors, c) if nu else c


def _integrated(c: Value, x: Value) -> Value:
    c = c / spread(np.arange(len(c), 0.0, -1), c)
    widths = np.diff(x)
    areas = horner(c, widths) * spread(widths, c[0])
    before = np.concatenate([np.zeros((1, *areas.shape[1:])), np.cumsum(areas[:-1], axis=0)])
    return np.concatenate([c, before[None]])


def _evaluate(c: Value, x: Value, q: Value, nu: int, extrapolate: bool) -> Value:
    # Breakpoints may descend. The search then runs on their negatives.
    sign = np.where(x[-1] >= x[0], 1.0, -1.0)
    if isinstance(sign, Traced) or sign < 0:
        x, q = sign * x, sign * q
    defined = q == q if extrapolate else (q >= x[0]) & (q <= x[-1])
    (q, x), finish = beside_knots("PPoly", np.where(defined, q, x[0]), x)
    i = interval_of(x, q)
    y = horner(_differentiated(getitem(c, (slice(None), i)), nu), sign * (q - getitem(x, i)))
    return filled(finish(y), ~defined, np.nan)


class TracedPPoly(StandIn, PPoly):
    """A piecewise polynomial whose coefficients and breakpoints may be traced."""

    c: Value = None
    x: Value = None

    def __init__(self, c: Value, x: Value, extrapolate: Any, axis: int) -> None:
        self.c, self.x, self.axis = kept(c), kept(x), axis
        self.extrapolate = extrapolate if extrapolate == "periodic" else extrapolate is None or bool(extrapolate)

    @holding
    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Value:
        q, knots = reals("PPoly", "x", x), live(self.x)
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if (nu := operator.index(nu)) < 0:
            raise ArgumentError("PPoly: the order of a derivative cannot be negative. Use antiderivative.")
        if extrapolate == "periodic":
            q, _ = wrapped(q, knots[0], knots[-1])
        return placed(_evaluate(live(self.c), knots, q, nu, bool(extrapolate)), q, self.axis)

    def derivative(self, nu: int = 1) -> PPoly:
        if (nu := operator.index(nu)) < 0:
            return TracedPPoly.antiderivative(self, -nu)
        return piecewise(type(self), _differentiated(live(self.c), nu), live(self.x), self.extrapolate, self.axis)

    def antiderivative(self, nu: int = 1) -> PPoly:
        if (nu := operator.index(nu)) <= 0:
            return TracedPPoly.derivative(self, -nu)
        c, x = live(self.c), live(self.x)
        for _ in range(nu):
            c = _integrated(c, x)
        return piecewise(type(self), c, x, self.extrapolate != "periodic" and self.extrapolate, self.axis)

    @holding
    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Value:
        x, ends = live(self.x), limits("PPoly", a, b)
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        c = _integrated(live(self.c), x)
        return between(lambda q: _evaluate(c, x, q, 0, bool(extrapolate)), ends, x, extrapolate == "periodic")


def piecewise(kind: type, c: Value, x: Value, extrapolate: Any, axis: int) -> PPoly:
    """A stand-in for `kind`, which is `PPoly` or a subclass."""
    made: TracedPPoly = object.__new__(of_kind(TracedPPoly, kind))
    TracedPPoly.__init__(made, c, x, extrapolate, axis)
    return made


def limits(name: str, a: Any, b: Any) -> Value:
    """The two limits of an integral, as a vector."""
    ends = [reals(name, "a", a), reals(name, "b", b)]
    if any(end.ndim for end in ends):
        raise ShapeError(f"{name}: the limits of an integral must be numbers. For many, call the antiderivative.")
    return np.stack(ends)


def between(antiderivative: Any, ends: Value, span: Value, periodic: bool) -> Value:
    """The integral between two `ends`. If `periodic`, the function repeats what it is from `span[0]` to `span[-1]`."""
    if not periodic:
        return np.diff(antiderivative(ends), axis=0)[0]
    ends, periods = wrapped(ends, span[0], span[-1])
    at_a, at_b, at_start, at_end = antiderivative(np.concatenate([ends, span[:1], span[-1:]]))
    return at_b - at_a + (periods[1] - periods[0]) * (at_end - at_start)


cover_methods(PPoly, TracedPPoly, "__call__ derivative antiderivative integrate")


@covers_class(PPoly)
def ppoly(c: Any, x: Any, extrapolate: Any, axis: int) -> PPoly:
    c, x = doubles(c), reals("PPoly", "x", x)
    if x.ndim != 1 or len(x) < 2 or not 0 <= axis < c.ndim - 1 or not c.shape[axis] or c.shape[axis + 1] != len(x) - 1:
        raise ShapeError(f"PPoly: from axis {axis}, c must be (k + 1, n) for n + 1 points x, not {c.shape}, {x.shape}.")
    widths = np.diff(x)
    x = provided(x, np.all(widths >= 0) | np.all(widths <= 0), "PPoly: x must only increase, or only decrease.")
    return TracedPPoly(np.moveaxis(c, (axis, axis + 1), (0, 1)), x, extrapolate, axis)
