"""Python's rules for making an instance, with each method that they run passed through `resolve`."""

import dataclasses
import functools
import inspect
from types import MethodType
from typing import Any

from owlad.core.spec import Function
from owlad.rewriting import objects
from owlad.rewriting.objects import bound, member, set_attribute, set_ordinary_attribute


def construct(kind: Any, /, *args: Any, **kw: Any) -> Any:
    """``type.__call__(kind, *args, **kw)``."""
    x = objects.resolve(kind.__new__)(kind, *args, **kw)
    if kind in type(x).__mro__:
        objects.resolve(bound(member(type(x), "__init__"), x))(*args, **kw)
    return x


def generated_init(method: MethodType) -> Function | None:
    """The `__init__` that `dataclass` wrote has no source. This does the same, and resolves `__post_init__`."""
    for base in type(method.__self__).__mro__:
        if vars(base).get("__init__") is method.__func__ and "__dataclass_fields__" in vars(base):
            return functools.partial(_initialise, base, method)
    return None


def _initialise(kind: Any, method: MethodType, /, *args: Any, **kw: Any) -> None:
    x: Any = method.__self__
    try:
        given = _signature(method.__func__).bind(x, *args, **kw).arguments
    except TypeError:
        return method(*args, **kw)  # It raises, in Python's words.
    store = set_ordinary_attribute if kind.__dataclass_params__.frozen else set_attribute
    fields = dataclasses.fields(kind)
    for field in fields:
        if field.init and field.name in given:
            store(x, field.name, given[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            store(x, field.name, objects.resolve(field.default_factory)())
        elif field.default is not dataclasses.MISSING and (field.init or "__slots__" in vars(kind)):
            store(x, field.name, field.default)
    if "__post_init__" in method.__func__.__code__.co_names:
        parameters = _signature(method.__func__).parameters
        extras = [f for f in kind.__dataclass_fields__.values() if f not in fields and f.name in parameters]
        objects.resolve(x.__post_init__)(*[given.get(field.name, field.default) for field in extras])


_signature = functools.lru_cache(256)(inspect.signature)
