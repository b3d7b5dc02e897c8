"""`float`, `complex` and `type` for traced values, and the built-in functions that run a special method."""

import abc
import functools
import operator
from typing import Any

import numpy as np

from owlad.arrays.conversion import SCALARS, holds_traced, pack
from owlad.arrays.handles import Array, Handle, Scalar
from owlad.core.level import Layer, glance, live
from owlad.core.spec import Function, Value
from owlad.rewriting import objects
from owlad.rewriting.libraries import call_dispatched
from owlad.rewriting.objects import INTERCEPTED, applied, has_own
from owlad.rewriting.operators import operate
from owlad.rewriting.table import registered, replaces
from owlad.tracing.ties import REHEARSING, note_tie


def is_traced(x: Any) -> bool:
    """Whether `x` itself is traced at an open level."""
    return type(x) not in SCALARS and isinstance(live(x), Layer)


def number_in(x: Any) -> Any:
    """The number that `x` stands for, if it is an object array or has a `__float__` of the user's; or else `x`."""
    if type(x) is np.ndarray and x.size == 1 and holds_traced(x):
        return pack(x)
    return applied(float, "__float__", x) if has_own(x, "__float__") else x


def _converted(x: Value, kind: type) -> Value:
    """A number as a Python `kind`, or as a traced scalar of that precision."""
    if not is_traced(x):
        return kind(x)
    if x.ndim or (kind is float and x.dtype.kind == "c"):
        kind(np.zeros(x.shape, x.dtype))  # NumPy's own error, or its warning.
        x = x.reshape(()).real if kind is float else x.reshape(())
    x = x[()] if issubclass(type(x), Array) else x
    return x if x.dtype == kind else x.astype(kind)


@replaces(float)
def to_float(x: Any = 0.0, /) -> Value:
    """``float(x)``."""
    return x if type(x) is float else _converted(number_in(x), float)


@replaces(complex)
def to_complex(*args: Any, **kw: Any) -> Value:
    """``complex(real, imag)``."""
    if len(args) == 1 and has_own(args[0], "__complex__"):
        args = (applied(complex, "__complex__", args[0]),)
    parts = dict(zip(("real", "imag"), map(number_in, args), strict=False)) | kw
    if not any(map(is_traced, parts.values())):
        return complex(*args, **kw)
    real = _converted(parts.get("real", 0.0), complex)
    return real + 1j * _converted(parts["imag"], complex) if "imag" in parts else real


_PYTHON_TYPES = {np.float64: float, np.complex128: complex}


@replaces(type)
def _type(x: Any, /, *rest: Any, **kw: Any) -> Any:
    """A traced value gives the type that it stands for, so that ``type(x) is float`` takes the branch for numbers."""
    if rest or not issubclass(type(x), Handle):
        return type(x, *rest, **kw)
    if issubclass(type(x), Array):
        return np.ndarray
    if getattr(x.primal, "weak", False):  # Under jit, it stands for a Python number.
        return type(x.primal.plain)
    return _PYTHON_TYPES.get(x.dtype.type, x.dtype.type)


@replaces(isinstance)
def _isinstance(x: Any, kinds: Any, /) -> bool:
    """An abstract class such as `Sized` looks at the real class too, whose `__len__` only raises."""
    if not issubclass(type(x), Scalar):
        return isinstance(x, kinds)
    if type(kinds) is tuple:
        return any(_isinstance(x, kind) for kind in kinds)
    return issubclass(x.__class__, kinds) if type(kinds) is abc.ABCMeta else isinstance(x, kinds)


def _running(builtin: Function, name: str) -> None:
    @replaces(builtin)
    @functools.wraps(builtin)
    def function(*args: Any, **kw: Any) -> Any:
        return builtin(*args, **kw) if kw or not args else applied(builtin, name, *args)


_builtin: Function
for _builtin in (abs, round, divmod, operator.abs, operator.neg, operator.pos, operator.getitem, operator.setitem):
    _running(_builtin, f"__{_builtin.__name__}__")


def _operator(builtin: Function, name: str) -> None:
    @replaces(builtin)
    @functools.wraps(builtin)
    def function(*args: Any, **kw: Any) -> Any:
        is_own = len(args) == 2 and not kw and (INTERCEPTED[type(args[0])] or INTERCEPTED[type(args[1])])
        return operate(name, *args) if is_own else builtin(*args, **kw)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"):
    _operator(getattr(operator, _name), _name)
    _operator(getattr(operator, f"i{_name}"), f"i{_name}")
_operator(pow, "pow")


@replaces(sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    items = list(objects.iterate(items))
    if any(INTERCEPTED[kind] for kind in {type(start), *map(type, items)}):
        return functools.reduce(functools.partial(operate, "add"), items, start)
    return sum(items, start)


def _consuming(builtin: Function, count: int | None) -> None:
    """Register that `builtin` iterates over its first `count` arguments."""

    @replaces(builtin)
    def function(*args: Any, **kw: Any) -> Any:
        return builtin(*map(objects.iterable, args[:count]), *args[len(args[:count]) :], **kw)


for _builtin in (list, tuple, enumerate):
    _consuming(_builtin, 1)
_consuming(zip, None)


@replaces(next)
def _next(iterator: Any, /, *default: Any) -> Any:
    return next(objects.stepping(iterator), *default)


@replaces(getattr)
def _getattr(x: Any, name: str, /, *default: Any) -> Any:
    if name == "__iter__" and issubclass(
        type(x), Scalar
    ):  # It has a None there, to keep Python from iterating by index.
        x = 0.0
    if name not in INTERCEPTED[type(x)]:
        return getattr(x, name, *default)
    try:
        return objects.get_attribute(x, name)
    except AttributeError:
        if not default:
            raise
    return default[0]


@replaces(hasattr)
def _hasattr(x: Any, name: str, /) -> bool:
    return _getattr(x, name, _hasattr) is not _hasattr


replaces(setattr)(objects.set_attribute)
replaces(object.__setattr__)(objects.set_ordinary_attribute)
replaces(object.__getattribute__)(objects.ordinary_attribute)


@replaces(print)
def _print(*args: Any, **kw: Any) -> None:
    if not REHEARSING.get():
        print(*args, **kw)


def _tying(original: Function, ties: Function) -> None:
    """Register that a call of `original` is a tie of its traced arguments, if ``ties(result, *args, **kw)``."""
    form = registered(original) or functools.partial(call_dispatched, original)

    @replaces(original)
    def function(*args: Any, **kw: Any) -> Any:
        result = form(*args, **kw)
        traced = list(filter(is_traced, args))
        if traced and ties(result, *args, **kw):
            note_tie(traced[0])
        return result


def _is_fine_rounding(result: Any, x: Any, decimals: Any = 0, *_: Any, ndigits: Any = 0, **__: Any) -> bool:
    return (decimals or ndigits or 0) > 4  # Then it is meant to remove noise, and not to make steps.


for _builtin in (round, np.round, np.around, Handle.round):
    _tying(_builtin, _is_fine_rounding)
for _builtin in (np.array_equal, np.array_equiv, np.allclose, np.isclose):
    _tying(_builtin, lambda result, *args, **kw: np.any(glance(result)))
