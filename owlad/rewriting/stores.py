"""What rewritten code stores into: plain arrays, which must take traced values, and objects, which must not keep them.

A package that was not written for tracing keeps results in attributes, dicts and globals. When the outermost transform
ends, each traced value that was stored there becomes the plain value that a plain call would have stored.
"""

import contextlib
import inspect
import sys
from types import CellType, MemberDescriptorType
from typing import Any

import numpy as np

from owlad.arrays.conversion import SCALARS
from owlad.arrays.handles import Array
from owlad.core.level import OPEN_LEVELS, Layer, Level, open_levels, peek, running
from owlad.core.spec import Function

_DEEPEST = 4


class Journal(dict[Any, tuple[Any, Any]]):
    """The places that were stored into. Each is an object with an attribute's name, or a container with None."""

    def __init__(self) -> None:
        self.memo: dict[Any, Any] = {}
        """What the user's caches would have kept, had it not been traced."""
        self.repairs: list[Function] = []
        """For objects that need more than a new attribute, functions that are given the means to make a value plain."""

    def __call__(self) -> None:
        plain = _Plain()
        for owner, name in self.values():
            if name is None:
                plain.of(owner, 1)
            else:
                _settle_attribute(owner, name, plain)
        for repair in self.repairs:
            repair(plain.of)


def note_store(owner: Any, name: str | None = None) -> None:
    """Note that the attribute `name` of `owner` is being set, or else an item."""
    levels = OPEN_LEVELS.get()
    if levels and (levels[0].open or (levels := open_levels())):
        journal_of(levels[0])[id(owner), name] = owner, name


def note_cells(f: Any) -> None:
    """Note that the enclosing variables which `f` names may be set."""
    for cell in f.__closure__:
        note_store(cell, "cell_contents")


def journal_of(level: Level) -> Journal:
    """The journal that is settled when `level` closes."""
    if level.on_close is None:
        level.on_close = Journal()
    return level.on_close


def _settle_attribute(owner: Any, name: str, plain: "_Plain") -> None:
    """Work beneath any `__setattr__` or property, whose own stores have been noted."""
    if issubclass(type(owner), type):
        if (new := plain.of(old := vars(owner).get(name))) is not old:
            type.__setattr__(owner, name, new)
        return
    with contextlib.suppress(AttributeError, ValueError):  # It has been deleted since.
        if type(owner) is CellType:
            owner.cell_contents = plain.of(owner.cell_contents)
        elif type(slot := inspect.getattr_static(type(owner), name, None)) is MemberDescriptorType:
            if (new := plain.of(old := slot.__get__(owner))) is not old:
                slot.__set__(owner, new)
        elif name in (entries := owner if type(owner) is dict else object.__getattribute__(owner, "__dict__")):
            entries[name] = plain.of(entries[name])


class _Plain:
    """Makes values plain. One that is met twice gives the same result, so that aliases stay aliases."""

    def __init__(self) -> None:
        self._done: dict[int, tuple[Any, Any]] = {}

    def of(self, x: Any, depth: int = 0) -> Any:
        """`x` without traced values. A list or a dict is changed in place."""
        if type(x) in SCALARS or depth > _DEEPEST or not issubclass(type(x), (Layer, tuple, list, dict)):
            return x
        if id(x) not in self._done:
            self._done[id(x)] = x, x
            self._done[id(x)] = x, _value(x) if issubclass(type(x), Layer) else self._container(x, depth + 1)
        return self._done[id(x)][1]

    def _container(self, x: Any, depth: int) -> Any:
        old = [part for pair in dict.items(x) for part in pair] if isinstance(x, dict) else list(x)
        new = old if SCALARS.issuperset(map(type, old)) else [self.of(part, depth) for part in old]
        if all(a is b for a, b in zip(old, new, strict=True)):
            return x
        if isinstance(x, tuple):
            return tuple.__new__(type(x), new)
        if isinstance(x, list):
            x[:] = new
        else:
            x.clear()
            x.update(zip(new[::2], new[1::2], strict=True))
        return x


def _value(x: Any) -> Any:
    """The plain value of `x`. Of a batch it is the last item, which a loop would have left."""
    value = np.asarray(peek(x))
    if value.ndim > x.ndim:
        value = value[(-1,) * (value.ndim - x.ndim)] if value.size else np.zeros(x.shape, x.dtype)
    return np.array(value) if x.shape or issubclass(type(x), Array) else value[()]


def _references(x: Any) -> int:
    return sys.getrefcount(x)


def _count_for_one_variable() -> int:
    x = np.zeros(1)
    return _references(x)


_ONE_VARIABLE = _count_for_one_variable()


def writable(x: Any) -> Any:
    """What a variable should hold before a write into its value `x`.

    A plain array cannot take a traced value. But if the variable alone refers to it, nothing can tell if a handle
    takes its place.
    """
    if type(x) is np.ndarray and sys.getrefcount(x) <= _ONE_VARIABLE and _is_own_floats(x) and running():
        return Array(x)
    return x


def make_writable(owner: Any, name: str) -> None:
    """Likewise for an attribute that is in the owner's `__dict__`."""
    if type(owner).__dictoffset__ and not issubclass(type(owner), type) and running():
        entries = object.__getattribute__(owner, "__dict__")
        if type(entries.get(name)) is np.ndarray and _is_sole(entries, name) and _is_own_floats(entries[name]):
            entries[name] = Array(entries[name])
            note_store(owner, name)


def _is_sole(entries: dict[str, Any], name: str) -> bool:
    return sys.getrefcount(entries[name]) == 2  # The dict, and the argument.


def _is_own_floats(x: np.ndarray) -> bool:
    if x.dtype.kind not in "fc" or not x.flags.writeable:
        return False
    # A view is as good, if it alone refers to its base.
    return x.flags.owndata or (type(x.base) is np.ndarray and x.base.flags.owndata and sys.getrefcount(x.base) == 2)
