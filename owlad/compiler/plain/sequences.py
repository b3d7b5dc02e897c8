"""Describe the items of a `for`, so that a recorded body can be given the item of any step."""

import functools
import itertools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import Array, Scalar
from owlad.compiler.flow.recording import ENDLESS
from owlad.compiler.flow.stand_ins import counter
from owlad.compiler.plain.calls import resolve, standing_for
from owlad.compiler.plain.collected import column_of
from owlad.compiler.plain.conversion import active
from owlad.compiler.plain.indexing import entry
from owlad.compiler.plain.journal import watch
from owlad.core.level import Layer, live
from owlad.core.spec import Function, Value
from owlad.tracing.callers import package_of


class Items:
    """The items of an iterable that has no state.

    `count` is their number, which may be traced. ``at(i)`` gives an item for a traced i, and raises if it cannot.
    ``forwards()`` gives Python's iterator over them, and ``backwards()`` the reversed one, if there is one.
    """

    def __init__(self, count: Value, at: Function, forwards: Function, backwards: Function | None = None) -> None:
        self.count, self.at, self.forwards, self.backwards = count, at, forwards, backwards

    def __iter__(self) -> Iterator[Any]:
        return self.forwards()


def items_of(x: Any) -> Items | None:
    """The description of an iterable, if it can have one."""
    if type(x) is Items:
        return x
    if type(x) is range:
        return _range(x.start, x.stop, x.step) if max(abs(x.start), abs(x.stop)) < 2**62 else None
    if package_of(type(x).__module__) == "pandas" and type(x).__name__ == "Series" and x.dtype in (float, int):
        return Items(len(x), lambda i: column_of(x.tolist())(i), lambda: iter(x))
    is_array = (type(x) is np.ndarray or issubclass(type(x), Array)) and x.ndim and x.dtype.kind in "biufc"
    if not (is_array or type(x) in (list, tuple)):
        return None

    def at(i: Value) -> Any:
        watch(x)
        return entry(x, i) if is_array else column_of(x)(i)

    return Items(len(x), at, lambda: iter(x), lambda: reversed(x))


def described(g: Any) -> Any:
    """What to call in place of `g` for an iterable. For `range`, `zip` and the like, it gives a description."""
    return (_STAND_INS.get(id(g)) if active() else None) or resolve(g)


def _describe(describe: Function, g: Any, /, *args: Any, **kw: Any) -> Any:
    try:
        found = describe(*args, **kw)
    except TypeError:  # The real function has the right words for it.
        found = None
    if found:
        return found
    return g(*[iter(x) if type(x) is Items else x for x in args], **kw)


def _is_open_integer(x: Any) -> bool:
    value = live(x) if issubclass(type(x), Scalar) and x.dtype.kind in "iu" else None
    return isinstance(value, Layer) and not getattr(value, "pinned", False)


def _range(*args: Any) -> Items | None:
    if not 1 <= len(args) <= 3:
        return None
    start, stop, stride = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
    start, stop = (x if _is_open_integer(x) else operator.index(x) for x in (start, stop))
    if (stride := operator.index(stride)) == 0 or any(type(x) is int and abs(x) >= 2**62 for x in (start, stop)):
        return None
    first, last = (x if type(x) is int else value_of(x).astype(np.int64) for x in (start, stop))
    span = last - first if stride > 0 else first - last
    count = span if abs(stride) == 1 else (span + abs(stride) - 1) // abs(stride)
    return Items(
        max(count, 0) if type(count) is int else count,
        lambda i: counter(i, start, stride, stop),
        lambda: iter(range(start, stop, stride)),
        lambda: reversed(range(start, stop, stride)),
    )


def _enumerate(iterable: Any, start: int = 0) -> Items | None:
    if (inner := items_of(iterable)) is None or type(start) is not int:
        return None
    stop = start + inner.count if type(inner.count) is int else None
    return Items(inner.count, lambda i: (counter(i, start, 1, stop), inner.at(i)), lambda: enumerate(inner, start))


def _zip(*iterables: Any, strict: bool = False) -> Items | None:
    parts: list[Any] = list(map(items_of, iterables))
    if not parts or None in parts or any(type(part.count) is not int for part in parts):
        return None
    if strict and len({part.count for part in parts}) > 1:
        return None
    count = min(part.count for part in parts)
    return Items(count, lambda i: tuple([part.at(i) for part in parts]), lambda: zip(*parts, strict=strict))


def _reversed(iterable: Any) -> Items | None:
    if (inner := items_of(iterable)) is None or inner.backwards is None:
        return None
    return Items(inner.count, lambda i: inner.at(inner.count - 1 - i), inner.backwards)


def _count(start: int = 0, step: int = 1) -> Items | None:
    if not all(type(x) is int and abs(x) < 2**20 for x in (start, step)):
        return None
    return Items(int(ENDLESS), lambda i: counter(i, start, step, None), lambda: itertools.count(start, step))


def _index_tuples(g: Function, *args: Any, **kw: Any) -> Items | None:
    """The items of a function such as `itertools.product` of ranges, which are looked up in a table."""
    parts = [part for x in (*args, *kw.values()) for part in (x if type(x) is tuple else [x])]
    if not all(type(x) in (int, range) for x in parts):
        return None
    rows = list(itertools.islice(g(*args, **kw), _MOST_TUPLES))
    if len(rows) == _MOST_TUPLES or not all(type(x) is int for row in rows[:1] for x in row):
        return None
    return Items(len(rows), lambda i: column_of(rows)(i), lambda: iter(rows))


_TUPLE_MAKERS = (itertools.product, itertools.combinations, itertools.permutations, np.ndindex)
_MOST_TUPLES = 2**20
_DESCRIPTIONS: dict[Any, Function] = {
    range: _range,
    enumerate: _enumerate,
    zip: _zip,
    reversed: _reversed,
    itertools.count: _count,
    **{g: functools.partial(_index_tuples, g) for g in _TUPLE_MAKERS},
}
_STAND_INS = {id(g): standing_for(g, functools.partial(_describe, how)) for g, how in _DESCRIPTIONS.items()}
