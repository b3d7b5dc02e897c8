"""The library functions that call a function of the user's. They are not rewritten, so they are given its twin."""

import concurrent.futures
import dataclasses
import functools
import heapq
import itertools
import operator
import threading
from typing import Any, Self

import numpy as np

from owlad.core.spec import Function
from owlad.rewriting.objects import INTERCEPTED, get_attribute, iterate
from owlad.rewriting.operators import operate
from owlad.rewriting.runtime import resolve
from owlad.rewriting.table import replaces


def _calls_back(original: Function, place: int | None, keyword: str = "") -> None:
    """Register that `original` takes a function at this position, or under this keyword."""

    @replaces(original)
    def function(*args: Any, **kw: Any) -> Any:
        if place is not None and place < len(args):
            args = (*args[:place], _resolved(args[place]), *args[place + 1 :])
        if keyword in kw:
            kw[keyword] = _resolved(kw[keyword])
        return original(*args, **kw)


def _resolved(f: Any) -> Any:
    return [_resolved(part) for part in f] if type(f) in (list, tuple) else resolve(f) if callable(f) else f


class _Ordered:
    """A key that runs the twins of an object's own comparisons."""

    def __init__(self, x: Any) -> None:
        self.x = x

    def __lt__(self, other: Self) -> bool:
        return bool(operate("lt", self.x, other.x))

    def __gt__(self, other: Self) -> bool:
        return bool(operate("gt", self.x, other.x))


def _ordering(original: Function) -> None:
    @replaces(original)
    def function(*args: Any, **kw: Any) -> Any:
        args = (list(iterate(args[0])),) if len(args) == 1 else args
        if kw.get("key") is not None:
            kw["key"] = resolve(kw["key"])
        elif any(INTERCEPTED[kind] for kind in set(map(type, args[0] if len(args) == 1 else args))):
            kw["key"] = _Ordered
        return original(*args, **kw)


@replaces(dataclasses.replace)
def _replace(x: Any, /, **changes: Any) -> Any:
    """A copy of a dataclass's instance, made by the twin of its constructor."""
    fields = getattr(type(x), "__dataclass_fields__", None)
    if fields is None or not all(name in fields and fields[name].init for name in changes):
        return dataclasses.replace(x, **changes)  # It raises.
    kept = {field.name: getattr(x, field.name) for field in dataclasses.fields(x) if field.init}
    return resolve(type(x))(**kept | changes)


@replaces(operator.methodcaller.__call__)
def _call_method(caller: Any, x: Any, /) -> Any:
    make, given = caller.__reduce__()
    call = functools.partial(make, *given)  # With keywords, `make` is a partial that holds them and the name.
    return resolve(get_attribute(x, call.args[0]))(*call.args[1:], **call.keywords)


@replaces(operator.attrgetter.__call__)
def _get_attributes(getter: Any, x: Any, /) -> Any:
    found = [functools.reduce(resolve(getattr), path.split("."), x) for path in getter.__reduce__()[1]]
    return found[0] if len(found) == 1 else tuple(found)


_original: Any
for _original in (sorted, min, max):
    _ordering(_original)
for _original in (
    operator.call,
    map,
    filter,
    functools.reduce,
    itertools.starmap,
    itertools.takewhile,
    itertools.dropwhile,
):
    _calls_back(_original, 0)
for _original in (list.sort, heapq.nsmallest, heapq.nlargest):
    _calls_back(_original, None, "key")
_calls_back(itertools.filterfalse, 0)
_calls_back(itertools.accumulate, 1, "func")
_calls_back(itertools.groupby, 1, "key")
_calls_back(concurrent.futures.ThreadPoolExecutor.submit, 1)
_calls_back(concurrent.futures.Executor.map, 1)
_calls_back(threading.Thread, 1, "target")
_calls_back(np.apply_along_axis, 0, "func1d")
_calls_back(np.apply_over_axes, 0, "func")
_calls_back(np.piecewise, 2, "funclist")
