"""SciPy's interfaces to FITPACK. Any spline takes traced points, and one that interpolates takes traced data too.

A smoothing spline chooses its knots by a search, which has no derivative.
"""

import operator
from typing import Any

import numpy as np
import scipy.interpolate
from scipy.interpolate import BSpline, InterpolatedUnivariateSpline, RectBivariateSpline, UnivariateSpline

from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.scipy.forms.interpolate.basis import Axis, evaluate, span
from owlad.scipy.forms.interpolate.bsplines import Tck, differentiated, integral, interpolating, tck_of
from owlad.scipy.forms.interpolate.common import clamped, filled, samples
from owlad.scipy.forms.interpolate.grids import TensorSpline
from owlad.scipy.frame.covering import covers, unsupported
from owlad.scipy.frame.objects import StandIn, cover_methods, covers_class, holding, kept, of_kind, provided, reals

_EXTENSIONS = ["extrapolate", "zeros", "raise", "const"]


def _extension(ext: Any) -> int:
    if ext not in (*_EXTENSIONS, 0, 1, 2, 3):
        raise ArgumentError(f"ext must be one of {_EXTENSIONS}, or its number, not {ext!r}.")
    return _EXTENSIONS.index(ext) if isinstance(ext, str) else int(ext)


def _tck(name: str, tck: Any) -> Tck:
    t, c, k = tck_of(tck) if isinstance(tck, BSpline) else tck
    t, c, k = reals(name, "t", t), reals(name, "c", c), operator.index(k)
    if t.ndim != 1 or c.ndim != 1 or not k < len(t) - k - 1 <= len(c):
        raise ShapeError(f"{name}: knots {t.shape} and coefficients {c.shape} do not make a spline of degree {k}.")
    return t, c, k


def _through(name: str, x: Any, y: Any, k: int, s: Any) -> Tck:
    if s is None or s != 0:
        remedy = "Pass s=0; or smooth plain data, and use those knots with np.linalg.lstsq."
        raise unsupported(name, f"`s={s}`, which smooths,", remedy)
    if not 1 <= (k := operator.index(k)) <= 5 or np.ndim(y := reals(name, "y", y)) != 1:
        raise ArgumentError(f"{name} takes a vector y, and a degree from 1 to 5.")
    t, c, k = interpolating(name, *samples(name, x, y, 0, least=2)[:2], k)
    return t, np.concatenate([c, np.zeros(k + 1)]), k


@covers(scipy.interpolate.splrep)
def splrep(x: Any, y: Any, k: int, s: Any) -> tuple[Value, Value, int]:
    t, c, k = _through("splrep", x, y, k, 0 if s is None else s)
    return kept(t), kept(c), k


@covers(scipy.interpolate.splev)
@holding
def splev(x: Any, tck: Any, der: int, ext: Any) -> Any:
    if not isinstance(tck, BSpline) and np.ndim(tck[1][0]):  # A curve, with coefficients for each coordinate.
        return [splev(x, (tck[0], c, tck[2]), der, ext) for c in tck[1]]
    (t, c, k), q, ext = _tck("splev", tck), reals("splev", "x", x), _extension(ext)
    if not 0 <= (der := operator.index(der)) <= k:
        raise ArgumentError(f"splev: the order of the derivative must be from 0 to {k}, not {der}.")
    if isinstance(tck, BSpline) and ext:
        raise ArgumentError("splev: a BSpline takes only ext=0. Pass its tck.")
    start, end = t[k], t[-k - 1]
    outside = (q < start) | (q > end)
    if ext == 2:
        q = provided(q, ~outside, "splev: a point is outside the knots, and ext is 'raise'.")
    if ext == 1 or (ext == 3 and not der):  # FITPACK extrapolates a derivative, even if the spline is held constant.
        q = clamped(q, start, end)
    y = evaluate("splev", c, [Axis(t, k, q, der)])
    return filled(y, outside, 0.0) if ext == 1 else y


@covers(scipy.interpolate.splint)
@holding
def splint(a: Any, b: Any, tck: Any) -> Value:
    return integral(_tck("splint", tck), a, b, False)


class TracedUnivariateSpline(StandIn, UnivariateSpline):
    """A spline of FITPACK's whose knots and coefficients may be traced."""

    def __init__(self, tck: Tck, ext: Any) -> None:
        self._eval_args, self.ext = tck, _extension(ext)

    def __call__(self, x: Any, nu: int = 0, ext: Any = None) -> Value:
        return splev(x, self._eval_args, nu, self.ext if ext is None else ext)

    def integral(self, a: Any, b: Any) -> Value:
        return splint(a, b, self._eval_args)

    def derivative(self, n: int = 1) -> UnivariateSpline:
        return TracedUnivariateSpline(differentiated(self._eval_args, n), 1 if self.ext == 3 else self.ext)

    def antiderivative(self, n: int = 1) -> UnivariateSpline:
        return TracedUnivariateSpline(differentiated(self._eval_args, -n), self.ext)

    def get_knots(self) -> Value:
        t, _, k = self._eval_args
        return kept(span(t, k))

    def get_coeffs(self) -> Value:
        t, c, k = self._eval_args
        return kept(c[: len(t) - k - 1])


cover_methods(
    UnivariateSpline, TracedUnivariateSpline, "__call__ integral derivative antiderivative get_knots get_coeffs"
)


def _check_box(name: str, bbox: Any) -> None:
    if any(bound is not None for bound in bbox):
        raise unsupported(name, "`bbox`", "Leave it out, or give the knots to make_interp_spline.")


@covers_class(UnivariateSpline)
def univariate_spline(x: Any, y: Any, bbox: Any, k: int, s: Any, ext: Any) -> UnivariateSpline:
    _check_box("UnivariateSpline", bbox)
    made: TracedUnivariateSpline = object.__new__(of_kind(TracedUnivariateSpline, InterpolatedUnivariateSpline))
    TracedUnivariateSpline.__init__(made, _through("UnivariateSpline", x, y, k, s), ext)
    return made


@covers_class(InterpolatedUnivariateSpline)
def interpolated_univariate_spline(x: Any, y: Any, bbox: Any, k: int, ext: Any) -> UnivariateSpline:
    return univariate_spline(x, y, bbox, k, 0, ext)


@holding
def _surface(name: str, x: Any, y: Any, tck: Any, dx: int, dy: int, grid: bool) -> Value:
    """A spline in two variables. FITPACK moves a point that is outside the knots to their edge."""
    (tx, ty, c), (kx, ky) = (reals(name, "tck", part) for part in tck[:3]), map(operator.index, tck[3:])
    shape = len(tx) - kx - 1, len(ty) - ky - 1
    if shape[0] <= kx or shape[1] <= ky or len(c) < shape[0] * shape[1]:
        raise ShapeError(f"{name}: there are too few knots or coefficients for the degrees {kx} and {ky}.")
    if not (0 <= dx < kx and 0 <= dy < ky):
        raise ArgumentError(f"{name}: the orders of a derivative must be below the degrees, {kx} and {ky}.")
    x, y = reals(name, "x", x), reals(name, "y", y)
    if grid:
        message = f"{name}: the x and y of a grid must be in increasing order."
        x, y = (provided(u, np.diff(u) >= 0, message) for u in (np.ravel(x), np.ravel(y)))
        x = x[:, None]
    x, y = np.broadcast_arrays(clamped(x, tx[kx], tx[-kx - 1]), clamped(y, ty[ky], ty[-ky - 1]))
    return evaluate(name, c[: shape[0] * shape[1]].reshape(shape), [Axis(tx, kx, x, dx), Axis(ty, ky, y, dy)])


@covers(scipy.interpolate.bisplev)
def bisplev(x: Any, y: Any, tck: Any, dx: int, dy: int) -> Value:
    z = _surface("bisplev", x, y, tck, dx, dy, grid=True)
    return z if len(z) > 1 else z[0] if z.size > 1 else z[0, 0]


class TracedBivariateSpline(StandIn, RectBivariateSpline):
    """The spline through values on a rectangular grid, where those may be traced."""

    def __init__(self, x: Any, y: Any, z: Any, bbox: Any, kx: int, ky: int, s: Any) -> None:
        name = "RectBivariateSpline"
        _check_box(name, bbox)
        if s != 0:
            raise unsupported(name, f"`s={s}`, which smooths,", "Pass s=0.")
        z, self.degrees = reals(name, "z", z), (operator.index(kx), operator.index(ky))
        if z.ndim != 2 or not 1 <= min(self.degrees) <= max(self.degrees) <= 5:
            raise ArgumentError(f"{name} takes a matrix z, and degrees from 1 to 5.")
        grid = [samples(name, np.ravel(reals(name, "x", u)), z, axis, least=2)[0] for axis, u in enumerate([x, y])]
        spline = TensorSpline(name, grid, z, self.degrees)
        self.tck = *map(kept, spline.t), kept(np.ravel(spline.c))

    def __call__(self, x: Any, y: Any, dx: int = 0, dy: int = 0, grid: bool = True) -> Value:
        return _surface("BivariateSpline", x, y, (*self.tck[:3], *self.degrees), dx, dy, grid)

    def ev(self, xi: Any, yi: Any, dx: int = 0, dy: int = 0) -> Value:
        return TracedBivariateSpline.__call__(self, xi, yi, dx, dy, grid=False)

    def get_knots(self) -> tuple[Value, ...]:
        return self.tck[:2]

    def get_coeffs(self) -> Value:
        return self.tck[2]


covers_class(RectBivariateSpline)(TracedBivariateSpline)
cover_methods(scipy.interpolate.BivariateSpline, TracedBivariateSpline, "__call__ ev get_knots get_coeffs")
