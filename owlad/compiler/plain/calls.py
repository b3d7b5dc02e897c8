"""Decide what runs in place of a callable while a graph is recorded: its rewritten twin, a traced form, or itself."""

import builtins
import cmath
import collections
import contextlib
import copy
import dataclasses
import functools
import inspect
import math
import operator
import types
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import Scalar
from owlad.compiler.flow.attempts import is_number
from owlad.compiler.flow.bodies import BODY, require
from owlad.compiler.flow.stand_ins import PythonNumber, as_python_number
from owlad.compiler.plain.branches import is_open, pick
from owlad.compiler.plain.collected import GATHERING, gathered
from owlad.compiler.plain.conversion import CONVERSION
from owlad.compiler.plain.journal import JOURNALS, has_operators, is_users, refuse, seen_whole, updated, watch
from owlad.compiler.plain.spans import Span
from owlad.core.level import Layer
from owlad.core.spec import Function
from owlad.rewriting import forms as _forms  # noqa: F401 (It fills the table.)
from owlad.rewriting.engine.rewrite import Rewrite, is_library
from owlad.rewriting.objects import INTERCEPTED, member
from owlad.rewriting.table import registered, replacement, replaces
from owlad.tracing.callers import package_of
from owlad.tracing.control_releases import is_python_control
from owlad.tracing.rewritten import PROVENANCE
from owlad.transforms.arguments import name_of
from owlad.transforms.wrappers import FunctionLike, Transformed

watched: Rewrite = NotImplemented
"""The rewrite. owlad/compiler/plain/hooks.py sets it, since each of the two needs the other."""

_PURE_NAMES = """abs all any bool callable complex dict divmod enumerate filter float frozenset getattr hasattr id int
isinstance issubclass len list map max min pow range reversed round set slice sorted sum tuple type zip"""
_PURE = {id(getattr(builtins, name)) for name in _PURE_NAMES.split()}
_PURE |= set(map(id, [copy.copy, dataclasses.replace, functools.partial, functools.reduce, types.SimpleNamespace]))
_PURE_PACKAGES = frozenset({"numpy", "scipy", "owlad", "math", "cmath", "_operator", "itertools"})
_EFFECT_WORDS = "random rvs qmc io _npyio_impl save seterr set_ tofile dump setflags setdiag"
_WITH_EFFECTS = tuple(_EFFECT_WORDS.split())
_STATELESS = (
    "owlad",
    "numpy.polynomial",
    "numpy.lib._polynomial",
    "scipy.stats",
    "scipy.interpolate",
    "scipy.spatial.transform",
)
_READING_METHODS = frozenset({"copy", "dot", "matvec", "solve", "toarray", "transpose"})
_MOST_COMPARED = 32
_CONTAINERS = (list, tuple, dict, set, frozenset, str, float, int, complex, range, collections.deque)


def resolve(g: Any, is_given_a_comprehension: bool = False) -> Any:
    """What to call in place of `g`."""
    if (conversion := CONVERSION.get()) is None:
        return g
    if (conversion.has_collected or is_given_a_comprehension) and id(g) in _GATHERING:
        return _GATHERING[id(g)]
    if id(g) in _ANYWHERE or (id(g) in _OF_NUMBERS and (conversion.done or BODY.get())):
        return _ANYWHERE.get(id(g)) or _OF_NUMBERS[id(g)]
    twin = _twin(g)
    if twin is g and JOURNALS.get() and not _is_pure(g):
        refuse(f"calls {name_of(g)}, which may have an effect")
    if twin is g and BODY.get() and package_of(getattr(g, "__module__", None)) == "numpy":
        return registered(g) or g  # A number that was plain may now be traced, as in np.array([t, 1.0]).
    return twin


def _twin(g: Any) -> Any:
    """`g`, with the user's code that it runs rewritten."""
    kind = type(g)
    if kind is types.FunctionType:
        with contextlib.suppress(SyntaxError, RecursionError):
            return g if registered(g) or is_python_control(g.__module__) else watched(g)
    elif kind is types.MethodType:
        return g if (function := _twin(g.__func__)) is g.__func__ else types.MethodType(function, g.__self__)
    elif issubclass(kind, FunctionLike):
        return g.around(resolve) if issubclass(kind, Transformed) else g
    elif kind is functools.partial:
        args, kw = map(argument, g.args), {name: argument(x) for name, x in g.keywords.items()}
        return functools.partial(resolve(g.func), *args, **kw)
    elif is_users(g) and type(called := member(kind, "__call__")) is types.FunctionType:
        return g if (function := _twin(called)) is called else types.MethodType(function, g)
    elif JOURNALS.get() and kind is type and type(member(g, "__init__")) is types.FunctionType:
        is_plain = g.__new__ is object.__new__ and not has_operators(g) and _is_watched(_twin(g.__init__))
        return functools.partial(_construct, g) if is_plain else g
    return g


def _construct(kind: Any, /, *args: Any, **kw: Any) -> Any:
    _twin(kind.__init__)(x := object.__new__(kind), *args, **kw)
    return x


def _is_pure(g: Any) -> bool:
    """Whether a callable is watched already, or changes nothing but its arguments, which are watched."""
    owner = getattr(g, "__self__", None)
    if _is_watched(getattr(g, "__func__", g)) or (is_users(g) and _is_watched(member(type(g), "__call__"))):
        return True
    if id(g) in _PURE or isinstance(g, np.ufunc) or type(owner) is np.ufunc or issubclass(type(g), FunctionLike):
        return True
    if isinstance(g, type) and (issubclass(g, BaseException) or _is_record(g)):
        return True
    if type(g) is types.FunctionType and g.__code__.co_name == "_replace":
        return True
    subject = g if owner is None or type(owner) is types.ModuleType else owner
    module = getattr(subject, "__module__", None) if subject is g else type(subject).__module__
    if type(g) is types.FunctionType:
        module = g.__globals__.get("__name__")
    words = [*(module or "").split("."), name_of(g)]
    has_effect = any(word.lstrip("_").startswith(_WITH_EFFECTS) or word in _WITH_EFFECTS for word in words)
    is_method = isinstance(owner, _CONTAINERS) and (type(g) is types.BuiltinMethodType or name_of(g) == "_replace")
    if type(owner) is str and name_of(g).startswith("format"):  # A traced number's text would be its example's.
        return False
    has_effect = has_effect or _takes_a_seed(g) or (subject is not g and _may_change(owner, name_of(g)))
    return is_method or (package_of(module) in _PURE_PACKAGES and not has_effect)


def _may_change(owner: Any, method: str) -> bool:
    """Whether a method of a library's object may change it unseen, as a solver's `step` does."""
    is_watched = isinstance(owner, (np.ndarray, np.generic))
    return not (is_watched or type(owner).__module__.startswith(_STATELESS) or method in _READING_METHODS)


def _takes_a_seed(g: Any) -> bool:
    """Whether a function draws random numbers, as SciPy's `bootstrap` does."""
    code = getattr(inspect.unwrap(g), "__code__", None) if type(g) is types.FunctionType else None
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if code else ()
    return not {"rng", "random_state", "seed"}.isdisjoint(parameters)


def _is_watched(f: Any) -> bool:
    found = PROVENANCE.get(id(f.__code__)) if type(f) is types.FunctionType else None
    return found is not None and watched in found.rewrites


def _is_record(kind: Any) -> bool:
    """Whether a class is a named tuple or a dataclass that runs none of the user's code when it is made."""
    is_dataclass = dataclasses.is_dataclass(kind) and not hasattr(kind, "__post_init__")
    constructor = kind.__init__ if is_dataclass else kind.__new__ if hasattr(kind, "_fields") else None
    return getattr(getattr(constructor, "__code__", None), "co_filename", "") == "<string>" and not has_operators(kind)


def argument(x: Any) -> Any:
    """The hook for an argument. A library may call it, so a function must be watched too."""
    if not JOURNALS.get():
        return x
    is_function = type(x) in (types.FunctionType, types.MethodType, types.BuiltinFunctionType, functools.partial)
    return resolve(x) if is_function else seen_whole(x)


def attribute(x: Any, name: str, is_read: bool) -> Any:
    """The hook for an object whose attribute is used."""
    if not JOURNALS.get():
        return x
    found = member(type(x), name) if not is_library(type(x).__module__) and name in INTERCEPTED[type(x)] else None
    if is_read and isinstance(found, property) and found.fget is not None:
        return types.SimpleNamespace(**{name: resolve(found.fget)(x)})
    if type(INTERCEPTED[type(x)]) is not frozenset and not dataclasses.is_dataclass(x):
        refuse(f"uses a {type(x).__name__}, whose attributes may have effects")
    is_method = type(found) in (types.FunctionType, staticmethod, classmethod)
    if (found is not None and not is_method) or not (is_read or (is_users(x) and not isinstance(x, _CONTAINERS))):
        refuse(f"uses the attribute {name} of a {type(x).__name__}, which may have an effect")
    watch(x, is_read=name != "append")
    if not is_read:  # `x.a += b` may change the array or the list that it finds there.
        updated(getattr(x, name, None))
    return JOURNALS.get()[0].collectors.get(id(x), x) if name == "append" else x


def standing_for(g: Any, form: Function) -> Function:
    """``form(g, ...)`` as a stand-in for `g`. Under `traceable`, that is given the traced form of `g` instead."""
    stand_in = functools.partial(form, g)
    replaces(stand_in)(lambda *args, **kw: form(replacement(g) or g, *args, **kw))
    return stand_in


def _of_numbers(traced: Function, g: Any, *args: Any, **kw: Any) -> Any:
    """A function of `math`, on what would have been a plain number. Where Python would raise, a guard fails."""
    if not any(isinstance(x, Layer) if BODY.get() else type(x) is PythonNumber for x in args):
        return g(*args, **kw)
    if not BODY.get() and g in _ROUNDINGS:  # Outside a body, a guard can pin the result.
        return g(*args, **kw)
    result = traced(*args, **kw)
    if isinstance(result, Scalar) and traced is not _FORMS[float] and result.dtype.kind in "fc":
        require(functools.reduce(operator.or_, [~np.isfinite(x) for x in args if is_number(x)], np.isfinite(result)))
    return as_python_number(value_of(result)) if isinstance(result, Scalar) else result


def _integer(rounded: Function, x: Any) -> Any:
    if x.dtype.kind == "f":
        require(np.abs(value_of(x)) < 2.0**62)
    return Scalar((rounded(value_of(x)) if x.dtype.kind == "f" else value_of(x)).astype(np.int64).reshape(()))


def _gathered(how: Function, g: Any, *args: Any, **kw: Any) -> Any:
    return gathered(how, (BODY.get() and registered(g)) or g, *args, **kw)


def _total(g: Any, items: Any, /, *start: Any, **kw: Any) -> Any:
    return (
        items.sum(0) if type(items) is Span and not (start or kw) else gathered(GATHERING[sum], g, items, *start, **kw)
    )


def _extreme(prefers: Function, g: Any, *args: Any, **kw: Any) -> Any:
    """`min` or `max` of several numbers, which Python finds by an `if` for each."""
    is_short_list = len(args) == 1 and type(args[0]) in (list, tuple) and len(args[0]) <= _MOST_COMPARED
    items = args[0] if is_short_list else args
    if kw or len(items) < 2 or not any(map(is_open, items)):
        return gathered(GATHERING[max if prefers is operator.gt else min], g, *args, **kw)
    return functools.reduce(lambda best, x: pick(prefers(x, best), bool, lambda: x, lambda: best)(), items)


def _has_attribute(g: Any, x: Any, name: str, /) -> bool:
    """`hasattr`. A stand-in has an array's attributes, which the number that it stands for does not."""
    return g(x.primal.plain if type(x) is PythonNumber else x, name)


def _get_attribute(g: Any, x: Any, name: str, /, *default: Any) -> Any:
    if type(x) is PythonNumber and not hasattr(x.primal.plain, name):
        return g(x.primal.plain, name, *default)
    return g(attribute(x, name, is_read=True), name, *default)


_ANYWHERE = {
    id(sum): standing_for(sum, _total),
    id(max): standing_for(max, functools.partial(_extreme, operator.gt)),
    id(min): standing_for(min, functools.partial(_extreme, operator.lt)),
}
_GATHERING = {
    id(g): standing_for(g, functools.partial(_gathered, how)) for g, how in GATHERING.items() if id(g) not in _ANYWHERE
}

_ROUNDINGS: dict[Any, Function] = {int: np.trunc, math.trunc: np.trunc, math.floor: np.floor, math.ceil: np.ceil}
_FORMS: dict[Any, Any] = {g: registered(g) for g in [float, *vars(math).values(), *vars(cmath).values()] if callable(g)}
_FORMS |= {g: functools.partial(_integer, rounded) for g, rounded in _ROUNDINGS.items()}
_OF_NUMBERS = {id(hasattr): standing_for(hasattr, _has_attribute), id(getattr): standing_for(getattr, _get_attribute)}
_OF_NUMBERS |= {id(g): standing_for(g, functools.partial(_of_numbers, form)) for g, form in _FORMS.items() if form}
