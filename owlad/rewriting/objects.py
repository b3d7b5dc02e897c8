"""Python's rules for attributes and iteration, with each method that they run passed through `resolve`.

The interpreter finds a property or a `__getitem__` by itself, and would run it as it is. So for the user's classes,
this file does the finding.
"""

import contextlib
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

from scipy.sparse import sparray, spmatrix
from scipy.sparse.linalg import LinearOperator

from owlad.core.spec import Function
from owlad.rewriting.engine.rewrite import is_library
from owlad.rewriting.stores import note_store

resolve: Callable[[Any], Any] = NotImplemented
"""What to call in place of a callable. owlad/rewriting/runtime.py sets this, since each of the two needs the other."""

PRIVATE = "<private>"
"""Stands for the name of an attribute such as `__x`, which Python changes as it compiles."""

_ON_EVERY_ATTRIBUTE = ("__getattr__", "__getattribute__", "__setattr__")
_MOST_CLASSES = 4096

_WITH_FORMS: dict[Any, frozenset[str]] = {
    (sparray, spmatrix): frozenset({"__getitem__", "__setitem__", "__neg__", "T"}),
    LinearOperator: frozenset({"__matmul__"}),
}
"""Libraries' classes whose operators have traced forms, and so are resolved as the user's are."""


def member(kind: type, name: str) -> Any:
    """What a class or its bases define under `name`, as it is written there; or else None."""
    return _first(kind.__mro__, name)


def _first(classes: Any, name: str) -> Any:
    for base in classes:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


class _Everything:
    def __contains__(self, name: str) -> bool:
        return True


class _Intercepted(dict[type, Any]):
    """For each class, the names whose use may run code of the user's. It is empty for most libraries' classes."""

    def __missing__(self, kind: type) -> Any:
        if len(self) > _MOST_CLASSES:  # Do not keep alive the classes that a program makes as it goes.
            self.clear()
        own = [] if issubclass(kind, type) else [base for base in kind.__mro__ if not is_library(base.__module__)]
        names = {name for base in own for name, x in list(vars(base).items()) if _runs_by_itself(name, x)}
        if kind is super or not names.isdisjoint(_ON_EVERY_ATTRIBUTE):
            return self.setdefault(kind, _Everything())
        names |= {"__iter__"} if "__getitem__" in names else set()
        names = names.union(*[found for bases, found in _WITH_FORMS.items() if issubclass(kind, bases)])
        names |= {"__getitem__"} if "__missing__" in names else set()
        if (kind.__module__ or "").startswith("scipy.spatial."):  # A rotation's power is in the table.
            names.add("__pow__")
        return self.setdefault(kind, frozenset(names | {PRIVATE} if own else names))


def _runs_by_itself(name: Any, x: Any) -> bool:
    if type(x) is FunctionType:
        return type(name) is str and name.startswith("__") and name.endswith("__")
    return issubclass(type(x), property) or type(member(type(x), "__get__")) is FunctionType


INTERCEPTED = _Intercepted()


def has_own(x: Any, name: str) -> bool:
    """Whether `x` has a special method of this name that the user wrote."""
    return name in INTERCEPTED[type(x)] and type(member(type(x), name)) is FunctionType


def special(x: Any, name: str) -> Function | None:
    """A special method of `x`, bound and resolved, if its class has one."""
    found = member(type(x), name)
    return None if found is None else resolve(bound(found, x))


def bound(found: Any, x: Any) -> Any:
    """What a member of its class gives as an attribute of `x`."""
    getter = member(type(found), "__get__")
    if getter is property.__get__ and found.fget is not None:
        return resolve(found.fget)(x)
    return found if getter is None else resolve(getter)(found, x, type(x))


def _is_data(found: Any) -> bool:
    return hasattr(type(found), "__set__") or hasattr(type(found), "__delete__")


def get_attribute(x: Any, name: str) -> Any:
    """``getattr(x, name)``."""
    if type(x) is super:
        return _inherited(x, name)
    try:
        if type(getter := member(type(x), "__getattribute__")) is FunctionType:
            return resolve(getter)(x, name)
        return ordinary_attribute(x, name, getter)
    except AttributeError:
        if (fallback := special(x, "__getattr__")) is None:
            raise
    return fallback(name)


def ordinary_attribute(x: Any, name: str, getter: Function = object.__getattribute__) -> Any:
    """``object.__getattribute__(x, name)``."""
    found = member(type(x), name)
    if type(found) is not FunctionType and _runs_by_itself(name, found):
        has_dict = type(x).__dictoffset__ != 0
        if _is_data(found) or not (has_dict and name in getter(x, "__dict__")):
            return bound(found, x)
    return getter(x, name)


def _inherited(parent: Any, name: str) -> Any:
    if parent.__self_class__ is type(parent.__self__):
        classes = parent.__self_class__.__mro__
        found = _first(classes[classes.index(parent.__thisclass__) + 1 :], name)
        if _runs_by_itself(name, found):
            return bound(found, parent.__self__)
    return getattr(parent, name)


def set_attribute(x: Any, name: str, value: Any) -> None:
    """``setattr(x, name, value)``."""
    if type(setter := member(type(x), "__setattr__")) is FunctionType:
        resolve(setter)(x, name, value)
    else:
        set_ordinary_attribute(x, name, value, setter)


def set_ordinary_attribute(x: Any, name: str, value: Any, setter: Function = object.__setattr__) -> None:
    """``object.__setattr__(x, name, value)``."""
    found = member(type(x), name)
    store = member(type(found), "__set__")
    if store is property.__set__ and found.fset is not None:
        resolve(found.fset)(x, value)
    elif type(store) is FunctionType:
        resolve(store)(found, x, value)
    else:
        note_store(x, name)
        setter(x, name, value)


def applied(builtin: Function, name: str, x: Any, *args: Any) -> Any:
    """``builtin(x, *args)``, which runs the special method `name`."""
    return resolve(member(type(x), name))(x, *args) if has_own(x, name) else builtin(x, *args)


def get_item(x: Any, key: Any) -> Any:
    """``x[key]``."""
    if member(type(x), "__getitem__") is dict.__getitem__ and has_own(x, "__missing__") and key not in dict.keys(x):
        return resolve(member(type(x), "__missing__"))(x, key)
    return applied(operator.getitem, "__getitem__", x, key)


def iterate(x: Any) -> Any:
    """``iter(x)``, with the user's `__iter__`, `__next__` or `__getitem__` resolved."""
    if member(type(x), "__iter__") is None and has_own(x, "__getitem__"):
        return _by_index(x)
    return stepping(applied(iter, "__iter__", x))


def stepping(iterator: Any) -> Any:
    """`iterator`, or one that steps it by the twin of its `__next__`."""
    return _steps(iterator) if has_own(iterator, "__next__") else iterator


def _steps(iterator: Any) -> Any:
    with contextlib.suppress(StopIteration):
        while True:
            yield applied(next, "__next__", iterator)


def iterable(x: Any) -> Any:
    """`x`, or an iterator over it if iterating would run code of the user's."""
    return iterate(x) if has_own(x, "__iter__") else x


def _by_index(x: Any) -> Any:
    try:
        for i in range(1 << 62):
            yield applied(operator.getitem, "__getitem__", x, i)
    except IndexError:
        return


def _forwarded(builtin: Function, name: str) -> Function:
    return lambda self, *args: applied(builtin, name, _target(self), *args)


def _of_context(name: str) -> Function:
    return lambda self, *args: resolve(bound(member(type(_target(self)), name), _target(self)))(*args)


class View:
    """Stands for an object during one operation. The rewritten code uses it at once, so it is never stored."""

    __slots__ = ("target",)

    def __init__(self, target: Any) -> None:
        _set_target(self, target)

    def __getattribute__(self, name: str) -> Any:
        return get_attribute(_target(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        set_attribute(_target(self), name, value)

    def __iter__(self) -> Any:
        return iterate(_target(self))

    def __bool__(self) -> bool:
        return bool(applied(bool, "__bool__", _target(self)))  # A comparison of traced values gives no `bool`.

    def __getitem__(self, key: Any) -> Any:
        return get_item(_target(self), key)

    __delattr__ = _forwarded(delattr, "__delattr__")
    __setitem__ = _forwarded(operator.setitem, "__setitem__")
    __delitem__ = _forwarded(operator.delitem, "__delitem__")
    __contains__ = _forwarded(operator.contains, "__contains__")
    __neg__ = _forwarded(operator.neg, "__neg__")
    __pos__ = _forwarded(operator.pos, "__pos__")
    __invert__ = _forwarded(operator.invert, "__invert__")
    __enter__, __exit__ = _of_context("__enter__"), _of_context("__exit__")


_target, _set_target = vars(View)["target"].__get__, vars(View)["target"].__set__
