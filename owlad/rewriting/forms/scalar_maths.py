"""`math` and `cmath` for traced values. On plain ones each function is its own self, and raises as it always does."""

import cmath
import functools
import math
from typing import Any

import numpy as np

from owlad.arrays.conversion import holds_traced, pack
from owlad.arrays.handles import Scalar
from owlad.core.level import Layer, glance, known, live
from owlad.core.spec import Function, Value
from owlad.maths.scipy_ufuncs import sp
from owlad.rewriting.forms.conversions import is_traced, number_in, to_complex, to_float
from owlad.rewriting.objects import has_own
from owlad.rewriting.table import replaces
from owlad.tracing.callers import caller_may_catch
from owlad.tracing.layers import levels_of
from owlad.tracing.registry import NUMPY
from owlad.tracing.ties import note_tie


def _within_domain(original: Function, form: Function, args: Any, kw: Any) -> Value:
    """``form(*args)``, except that it raises where `original` does, as for sqrt(-1), since the caller may catch that.

    A batch gets NumPy's NaN. So does a later run of a graph, unless there is an `except` that could have been taken.
    """
    if any(isinstance(x, Layer) and np.ndim(glance(x)) != x.ndim for x in args):
        return form(*args, **kw)
    try:
        original(*map(glance, args), **kw)
    except (ValueError, ArithmeticError):
        pass
    else:
        if all(level.differentiates for x in args for level in levels_of(x)) or not caller_may_catch():
            return form(*args, **kw)
    with np.errstate(all="ignore"):
        result = form(*args, **kw)
    if not np.all(np.isfinite(pack(result))):  # A graph guards this branch.
        original(*map(known, args), **kw)
    return result


def _of_numbers(original: Function, form: Function, convert: Function = to_float) -> Function:
    """Register `form`, which takes floats, for a function of numbers."""

    @replaces(original)
    @functools.wraps(original)
    def function(*args: Any, **kw: Any) -> Any:
        args = tuple(to_complex(x) if convert is to_complex and has_own(x, "__complex__") else x for x in args)
        args = tuple(map(number_in, args))
        if not any(map(is_traced, args)):
            return original(*map(live, args), **kw)
        return _within_domain(original, form, tuple(map(convert, args)), kw)

    return function


def _of_floats(original: Function, ufunc: np.ufunc, form: Function | None = None) -> None:
    """The same, with a short cut for plain floats and those that one level traces. Scalar loops are made of these."""
    op, count = NUMPY[ufunc], ufunc.nin
    general = _of_numbers(original, form or op)

    @replaces(original)
    @functools.wraps(original)
    def function(*args: Any) -> Any:
        floats, traced = [], False
        for x in args:
            if type(x) is Scalar and x.primal.level.differentiates and x.primal.level.open:
                x, traced = x.primal.primal, True
            if type(x) is not np.float64 and type(x) is not float and type(x) is not int:
                return general(*args)
            floats.append(x)
        if not traced:
            return original(*args)
        try:
            original(*floats)
        except (ValueError, ArithmeticError):
            return general(*args)
        return op(*args) if len(args) == count else general(*args)


def _log(x: Value, base: Value = None) -> Value:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _modf(x: Value) -> tuple[Value, Value]:
    return x - np.trunc(x), np.trunc(x)


def _frexp(x: Value) -> tuple[Value, int]:
    mantissa, exponent = np.frexp(x)
    return mantissa, int(exponent)


def _hypot(*sides: Value) -> Value:
    return functools.reduce(np.hypot, sides) if len(sides) > 1 else np.abs(sides[0])


def _is_close(a: Value, b: Value, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Value:
    with np.errstate(invalid="ignore"):
        gap = np.abs(a - b)
    near = gap <= np.maximum(rel_tol * np.maximum(np.abs(a), np.abs(b)), abs_tol)
    close = (a == b) | (near & np.isfinite(gap))
    if np.any(glance(close)):
        note_tie(gap)
    return close


def _of_sequences(original: Function, form: Function) -> None:
    @replaces(original)
    @functools.wraps(original)
    def function(*sequences: Any, **kw: Any) -> Any:
        items = [list(sequence) for sequence in sequences]
        return form(*items, **kw) if holds_traced(items) else original(*items, **kw)


def _fsum(terms: list[Value]) -> Value:
    """The sum, with the rounding error of each addition found exactly and added at the end (Knuth's two-sum)."""
    total, error = 0.0, 0.0
    for x in map(to_float, terms):
        rounded = total + x
        with np.errstate(invalid="ignore"):
            part = rounded - total
            total, error = rounded, error + ((total - (rounded - part)) + (x - part))
    return np.where(np.isfinite(total), total + error, total)[()]


def _distance(p: list[Value], q: list[Value]) -> Value:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return np.linalg.norm(pack(p) - pack(q))


@replaces(math.ldexp)
def _ldexp(x: Value, exponent: int, /) -> Value:
    return np.ldexp(to_float(x), exponent) if is_traced(x) else math.ldexp(x, exponent)


_RENAMED = {name: "arc" + name[1:] for name in ("acos", "acosh", "asin", "asinh", "atan", "atanh")}
_ANALYTIC = {name: name for name in ("cos", "cosh", "exp", "log10", "sin", "sinh", "sqrt", "tan", "tanh")} | _RENAMED
_REAL = ("cbrt", "copysign", "degrees", "exp2", "expm1", "fabs", "fmod", "log1p", "log2", "radians")
_TESTS = ("isfinite", "isinf", "isnan")

for _name, _numpy_name in (_ANALYTIC | {name: name for name in (*_REAL, *_TESTS)}).items():
    _of_floats(getattr(math, _name), getattr(np, _numpy_name))
for _name, _numpy_name in (_ANALYTIC | {name: name for name in _TESTS}).items():
    _of_numbers(getattr(cmath, _name), getattr(np, _numpy_name), to_complex)
for _original, _ufunc in {math.erf: sp.erf, math.erfc: sp.erfc, math.gamma: sp.gamma, math.lgamma: sp.gammaln}.items():
    _of_floats(_original, _ufunc)
_of_floats(math.atan2, np.arctan2)
_of_floats(math.pow, np.power)
_of_floats(math.log, np.log, _log)
_of_floats(math.hypot, np.hypot, _hypot)

_OTHERS: dict[Function, Function] = {
    math.frexp: _frexp,
    math.isclose: _is_close,
    math.modf: _modf,
    math.nextafter: np.nextafter,
    math.remainder: lambda x, y: x - np.rint(x / y) * y,
    math.ulp: lambda x: np.spacing(np.abs(x)),
    cmath.rect: lambda r, phi: r * np.exp(1j * phi),
}
_COMPLEX: dict[Function, Function] = {
    cmath.isclose: _is_close,
    cmath.log: _log,
    cmath.phase: np.angle,
    cmath.polar: lambda z: (np.abs(z), np.angle(z)),
}
for _original, _form in _OTHERS.items():
    _of_numbers(_original, _form)
for _original, _form in _COMPLEX.items():
    _of_numbers(_original, _form, to_complex)

_of_sequences(math.fsum, _fsum)
_of_sequences(math.dist, _distance)
if hasattr(math, "sumprod"):
    _of_sequences(math.sumprod, lambda p, q: sum(a * b for a, b in zip(p, q, strict=True)))
if hasattr(math, "fma"):
    _of_numbers(math.fma, lambda x, y, z: x * y + z)
