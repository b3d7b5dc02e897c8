"""The decorators of `functools` and NumPy, which would run the function that they wrap as it is."""

import functools
import itertools
from collections.abc import Iterable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from owlad.arrays.conversion import SCALARS, pack
from owlad.core.level import Layer, is_live, open_levels, running
from owlad.core.spec import Function
from owlad.rewriting.engine.rewrite import is_library
from owlad.rewriting.libraries import unboxed
from owlad.rewriting.runtime import resolve
from owlad.rewriting.stores import journal_of, note_store
from owlad.rewriting.table import replaces
from owlad.transforms.capture.reflection import Cell

_MOST_SEARCHED = 200


def _parts(x: Any) -> Iterable[Any]:
    if issubclass(type(x), tuple | list | frozenset | dict):
        return x.values() if isinstance(x, dict) else x
    if type(x) is MethodType:
        return x.__self__, x.__func__
    if type(x) is FunctionType:
        return [value for cell in x.__closure__ or () for value in Cell(cell).before.values()]
    return () if is_library(type(x).__module__) else getattr(x, "__dict__", {}).values()


def _reaches_traced(*roots: Any) -> bool:
    """Whether a traced value is among the nearest things that `roots` refer to."""
    pending = list(roots)
    for x in itertools.islice(pending, _MOST_SEARCHED):  # The list grows as it is read.
        if issubclass(type(x), Layer):
            if is_live(x):
                return True
        elif type(x) not in SCALARS:
            pending += itertools.islice(_parts(x), _MOST_SEARCHED)
    return False


@replaces(type(functools.cache(print)).__call__)
def _call_cached(cached: Any, /, *args: Any, **kw: Any) -> Any:
    """A call of an `lru_cache`. What depends on traced values is kept apart, and only until the transform ends."""
    function = cached.__wrapped__
    if not _reaches_traced(*args, *kw.values(), function):
        if _reaches_traced(result := cached(*args, **kw)):  # It read a traced global.
            cached.cache_clear()
        return result
    if not (levels := open_levels()):
        return resolve(function)(*args, **kw)
    memo, key = journal_of(levels[0]).memo, (cached, levels, args, tuple(kw.items()))
    if key not in memo:
        memo[key] = resolve(function)(*args, **kw)
    return memo[key]


@replaces(functools.cached_property.__get__)
def _get_cached(descriptor: Any, instance: Any, owner: Any = None) -> Any:
    name = descriptor.attrname
    if name is not None and hasattr(instance, "__dict__") and name not in vars(instance):
        vars(instance)[name] = resolve(descriptor.func)(instance)
        note_store(instance, name)
    return descriptor.__get__(instance, owner)


@replaces(functools.singledispatchmethod.__get__)
def _get_dispatched(descriptor: Any, instance: Any, owner: Any = None) -> Function:
    @functools.wraps(descriptor.__get__(instance, owner))
    def method(*args: Any, **kw: Any) -> Any:
        return resolve(descriptor.dispatcher.dispatch(args[0].__class__).__get__(instance, owner))(*args, **kw)

    return method


@replaces(np.vectorize.__call__)
def _call_vectorized(vectorized: Any, /, *args: Any, **kw: Any) -> Any:
    """NumPy does the broadcasting, on objects, and the results are then packed."""
    if not (running() or is_live(args)) or not callable(vectorized.pyfunc):
        return vectorized(*args, **kw)
    results: list[Any] = []

    def keep(*items: Any, **named: Any) -> Any:
        results.append(resolve(vectorized.pyfunc)(*map(unboxed, items), **named))
        return len(results) - 1

    # The loop gives each result's position, so that NumPy never looks inside a result.
    inputs, arrow, _ = (vectorized.signature or "").partition("->")
    places = np.vectorize(keep, [int], excluded=vectorized.excluded, signature=inputs + "->()" if arrow else None)
    if not (order := places(*args, **kw)).size:
        return vectorized(*args, **kw)
    several = type(results[0]) is tuple
    columns = [pack(list(column)) for column in (zip(*results, strict=True) if several else [results])]
    outputs = [_arranged(x, order, vectorized.otypes and vectorized.otypes[i]) for i, x in enumerate(columns)]
    return tuple(outputs) if several else outputs[0]


def _arranged(stacked: Any, order: np.ndarray, dtype: Any) -> Any:
    result = stacked[order.ravel()].reshape(order.shape + stacked.shape[1:])
    return result.astype(dtype) if dtype and not (dtype == "O" and is_live(result)) else result
