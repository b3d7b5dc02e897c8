"""The library functions that call a function of the user's. They are not rewritten, so they are given its twin."""

import concurrent.futures
import functools
import heapq
import itertools
import operator
import threading
from typing import Any

import numpy as np

from owlad.core.spec import Function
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


_original: Any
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
for _original in (sorted, min, max, list.sort, heapq.nsmallest, heapq.nlargest):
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
