"""Decorators for functions that are composed from ops, and for registering them as NumPy's functions."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from owlad.arrays.conversion import SCALARS, pack
from owlad.arrays.handles import Array, Handle, hold
from owlad.arrays.squared_norms import SQUARES, remembering
from owlad.core.level import live
from owlad.core.spec import Function, Value
from owlad.tracing.registry import NUMPY

F = TypeVar("F", bound=Function)


def _peel(x: Any, held: list[bool]) -> Any:
    kind = type(x)
    if kind in SCALARS or x is None:
        return x
    if kind is list or kind is tuple:
        return x if SCALARS.issuperset(map(type, x)) else kind([_peel(item, held) for item in x])
    if hasattr(kind, "__array__"):
        x = pack(x)
        if isinstance(x, Handle):
            held.append(True)
            return live(x)
    return x


def composite(function: F) -> F:
    """Let a function of immutable values accept users' mutable arrays (handles), and return new ones.

    Handles are unwrapped, inside lists too, and object arrays and pandas columns become arrays.
    Lists stay lists, since they may be shapes or axes: the function calls `pack` on its arrays.
    """

    @functools.wraps(function)
    def call(*args: Any, **kw: Any) -> Any:
        held: list[bool] = []
        values = [_peel(x, held) for x in args]
        result = function(*values, **({name: _peel(x, held) for name, x in kw.items()} if kw else kw))
        return hold(result) if held else result

    return cast(F, call)


def viewing(function: F) -> F:
    """As `composite`, for a rearrangement of the first argument for which NumPy returns a view."""

    @functools.wraps(function)
    def call(a: Value, *args: Any, **kw: Any) -> Any:
        a = pack(a)
        if not isinstance(a, Handle):
            return function(a, *args, **kw)
        if not isinstance(a, Array):
            return hold(function(live(a), *args, **kw))
        constants = [tuple(x) if type(x) is list else x for x in args]  # Copied: a view is computed again.
        return a.derive(lambda x: function(x, *constants, **kw))

    return cast(F, call)


def implements(*keys: Any, wrap: Callable[[Any], Any] | None = composite) -> Callable[[F], F]:
    """Register a function as the traced form of NumPy's `keys`.

    `wrap` is `composite`, `viewing`, or None for a function that works on handles itself.
    """

    def register(function: F) -> F:
        wrapped = function if wrap is None else wrap(function)
        if keys and keys[0] in SQUARES:
            wrapped = remembering(wrapped, SQUARES[keys[0]])
        NUMPY.update(dict.fromkeys(keys, wrapped))
        return wrapped

    return register
