"""SciPy's integrals of functions, by `owlad.solvers.quad`."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.integrate
import scipy.special

from owlad.core.level import Level, open_levels, peek
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from owlad.maths.ops.comparisons import detach
from owlad.scipy.forms.integrate.plain_runs import needs_form, rewritten, scipys_own, with_known_values
from owlad.scipy.frame.arguments import as_array, as_tuple
from owlad.scipy.frame.covering import covers, unsupported
from owlad.solvers.quadrature.api import quad_with_error
from owlad.solvers.switches.level import Deciding
from owlad.tracing.layers import levels_of

_LIMIT = 500
_LOGARITHMS = {"alg": (), "alg-loga": (0,), "alg-logb": (1,), "alg-log": (0, 1)}


def _integral(
    f: Function, a: Any, b: Any, args: Any, epsabs: float, epsrel: float, limit: int, points: Any = None
) -> tuple[Value, Value]:
    """The integral and its error. It aims for a hundredth of `epsrel`, since a derivative may lose some digits."""
    rtol, atol = max(epsrel / 100, 1e-13), max(epsabs, 1e-300)
    return quad_with_error(f, a, b, args, rtol, atol, max(limit, _LIMIT), points)


def _number(y: Any, may_be_complex: bool = False) -> Value:
    y = as_array(y)
    if y.size != 1:
        raise ShapeError(f"quad: the integrand must be one number, but it has shape {y.shape}. Use quad_vec.")
    if y.dtype.kind == "c" and not may_be_complex:
        raise ArgumentTypeError("quad: the integrand is complex. Pass complex_func=True.")
    return y.reshape(()) if y.shape else y


def _weighted(f: Function, a: Any, b: Any, weight: Any, wvar: Any) -> list[tuple[Function, Any, Any]]:
    """Integrands and their limits, whose integrals add up to that of `f` with one of QUADPACK's weights."""
    if weight in ("cos", "sin"):
        return [(lambda x: f(x) * getattr(np, weight)(wvar * x), a, b)]
    if weight == "cauchy":
        # The two sides of the pole are folded onto each other, within r of it. If it is outside the range, r is 0.
        before, after = detach(as_array(wvar - a)), detach(as_array(b - wvar))
        r = np.sign(before) * np.minimum(abs(before), abs(after)) / 2 * (before * after > 0)
        middle = np.where(r != 0, wvar, (a + b) / 2)
        sides = [(lambda x: f(x) / (x - wvar), *ends) for ends in ((a, middle - r), (middle + r, b))]
        return [(lambda u: (f(middle + u) - f(middle - u)) / u, 0.0, r), *sides]
    if weight not in _LOGARITHMS:
        raise ArgumentError(
            f"quad: weight must be cos, sin, cauchy or one of {', '.join(_LOGARITHMS)}, not {weight!r}."
        )

    def algebraic(x: Value, *gaps: Value) -> Value:
        y = (b - a) * f(x) * gaps[0] ** wvar[0] * gaps[1] ** wvar[1]
        for i in _LOGARITHMS[weight]:
            y = y * np.log(gaps[i])
        return y

    # Each half is measured from its own end, where the weight is singular, so that this end stays at 0.
    def from_a(u: Value) -> Value:
        return algebraic(a + (b - a) * u, (b - a) * u, (b - a) * (1 - u))

    def from_b(u: Value) -> Value:
        return algebraic(b - (b - a) * u, (b - a) * (1 - u), (b - a) * u)

    return [(from_a, 0.0, 0.5), (from_b, 0.0, 0.5)]


def _quad(
    func: Function,
    a: Any,
    b: Any,
    args: tuple[Any, ...],
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
    limit: int = 50,
    points: Any = None,
    weight: Any = None,
    wvar: Any = None,
    complex_func: bool = False,
) -> tuple[Value, Value]:
    def f(x: Value) -> Value:
        y = _number(func(x, *args), complex_func)
        return y + 0j if complex_func else y

    if weight is None:
        return _integral(f, a, b, (), epsabs, epsrel, limit, points)
    if points is not None:
        raise unsupported("scipy.integrate.quad", "both `points` and `weight`", "Put the weight in the integrand.")
    parts = [_integral(*part, (), epsabs, epsrel, limit) for part in _weighted(f, a, b, weight, wvar)]
    return sum(total for total, _ in parts), sum(error for _, error in parts)


@covers(scipy.integrate.quad, callbacks=True)
def quad(func: Function, a: Any, b: Any, args: Any, full_output: Any, **options: Any) -> Any:
    given = func, a, b, args, full_output
    if not needs_form(*given, options):
        return scipys_own(scipy.integrate.quad, *given, **options)
    _refuse("quad", options, "epsabs epsrel limit points weight wvar complex_func")
    result = _quad(rewritten(func), a, b, as_tuple(args), **options)
    return (*result, *with_known_values(scipy.integrate.quad, *given, **options)[2:]) if full_output else result


def _refuse(name: str, options: dict[str, Any], covered: str) -> None:
    for option in options.keys() - covered.split():
        raise unsupported(f"scipy.integrate.{name}", f"`{option}`", f"Leave it out: what is covered is {covered}.")


@covers(scipy.integrate.quad_vec, callbacks=True)
def quad_vec(f: Function, a: Any, b: Any, epsabs: float, epsrel: float, args: Any, **options: Any) -> Any:
    given = f, a, b, epsabs, epsrel
    if not needs_form(*given, args, options):
        return scipys_own(scipy.integrate.quad_vec, *given, args=args, **options)
    _refuse("quad_vec", options, "norm cache_size limit workers points full_output")
    norm = options.get("norm", "2")
    if not (callable(norm) or norm in ("2", "max")):
        raise ArgumentError(f"quad_vec: norm must be '2', 'max' or a function, not {norm!r}.")
    limit, points = options.get("limit", 10_000), options.get("points")
    total, errors = _integral(rewritten(f), a, b, as_tuple(args), epsabs, epsrel, limit, points)
    error = norm(errors) if callable(norm) else np.linalg.norm(np.ravel(errors), 2 if norm == "2" else np.inf)
    if options.get("full_output"):
        return total, error, with_known_values(scipy.integrate.quad_vec, *given, args=args, **options)[2]
    return total, error


def _nested(func: Function, ranges: Any, opts: Any, outer: tuple[Any, ...]) -> tuple[Value, Value]:
    """The integral over the last of the `ranges`, at the `outer` variables and arguments."""
    a, b = ranges[-1](*outer) if callable(ranges[-1]) else ranges[-1]
    options = dict(opts[-1](*outer) if callable(opts[-1]) else opts[-1])
    _refuse("nquad", options, "epsabs epsrel limit points weight wvar")
    if len(ranges) == 1:
        return _quad(func, a, b, outer, **options)

    def inner(*xs: Any) -> Value:
        if _any_deciding(open_levels()):
            _show_decisions(func, ranges[:-1], xs)
        return _nested(func, ranges[:-1], opts[:-1], xs)[0]

    return _quad(inner, a, b, outer, **options)


def _show_decisions(func: Function, ranges: Any, xs: tuple[Any, ...]) -> None:
    """Call `func` where an outer integral, which is looking for its breaks, can see it. An inner one hides it.

    The inner integral breaks where `func` does at all inner points, and where a break of `func` meets an inner limit.
    A limit that moves with the outer variable is left out, since it often lies along such a break.
    """
    if not ranges:
        with contextlib.suppress(ArithmeticError, ValueError):
            func(*xs)
        return
    ends = ranges[-1](*xs) if callable(ranges[-1]) else ranges[-1]
    low, high = sorted(ends, key=peek)
    if np.isfinite([peek(low), peek(high)]).all():
        middle = low + 0.382 * (high - low)
    else:
        middle = low + 0.382 if np.isfinite(peek(low)) else high - 0.382 if np.isfinite(peek(high)) else 0.382
    fixed = [end for end in ends if np.isfinite(peek(end)) and not _any_deciding(levels_of(end))]
    for x in (middle, *fixed):
        _show_decisions(func, ranges[:-1], (x, *xs))


def _any_deciding(levels: Iterable[Level]) -> bool:
    return any(isinstance(level, Deciding) for level in levels)


@covers(scipy.integrate.nquad, callbacks=True)
def nquad(func: Function, ranges: Any, args: Any, opts: Any, full_output: bool) -> Any:
    given = func, ranges, args, opts, full_output
    if not needs_form(*given):
        return scipys_own(scipy.integrate.nquad, *given)
    ranges = list(ranges)
    opts = [opts or {}] * len(ranges) if opts is None or isinstance(opts, dict) else list(opts)
    result = _nested(rewritten(func), ranges, opts, tuple(() if args is None else args))
    return (*result, with_known_values(scipy.integrate.nquad, *given)[2]) if full_output else result


def _between(low: Any, high: Any, count: int) -> Function:
    """The range of a variable. SciPy gives each limit the `count` outer variables, outermost first."""
    return lambda *outer: [end(*outer[:count][::-1]) if callable(end) else end for end in (low, high)]


@covers(scipy.integrate.dblquad, callbacks=True)
def dblquad(func: Function, a: Any, b: Any, gfun: Any, hfun: Any, args: Any, epsabs: float, epsrel: float) -> Any:
    return nquad(func, [_between(gfun, hfun, 1), (a, b)], args, {"epsabs": epsabs, "epsrel": epsrel}, False)


@covers(scipy.integrate.tplquad, callbacks=True)
def tplquad(
    func: Function, a: Any, b: Any, gfun: Any, hfun: Any, qfun: Any, rfun: Any, args: Any, epsabs: float, epsrel: float
) -> Any:
    ranges = [_between(qfun, rfun, 2), _between(gfun, hfun, 1), (a, b)]
    return nquad(func, ranges, args, {"epsabs": epsabs, "epsrel": epsrel}, False)


@covers(scipy.integrate.fixed_quad, callbacks=True)
def fixed_quad(func: Function, a: Any, b: Any, args: Any, n: int) -> tuple[Value, None]:
    """Gauss's rule is a sum, and its derivative is that of the sum."""
    if any(type(end) is float and np.isinf(end) for end in (a, b)):
        raise ArgumentError("fixed_quad: Gaussian quadrature needs finite limits. Use quad.")
    nodes, weights = scipy.special.roots_legendre(n)
    half = (b - a) / 2
    return half * np.sum(weights * as_array(func(a + half * (nodes + 1), *args)), axis=-1), None
