"""The modules of `owlad.scipy`. Each name is SciPy's, and its calls go through the table.

An object that was made from plain data may meet a traced value later, as ``norm(0, 1).pdf(x)`` does. So a class with
covered methods is offered as a subclass, its *mirror*, whose methods go through the table too.
"""

import copy
import copyreg
import functools
import importlib
import importlib.util
import inspect
import sys
from types import BuiltinMethodType, ModuleType
from typing import Any

from owlad.core.level import running
from owlad.core.spec import Function
from owlad.rewriting.table import registered, replacement
from owlad.scipy.frame.arguments import is_traced
from owlad.scipy.frame.covering import call_plainly, named_like
from owlad.scipy.frame.routing import load_forms

PROXIES: dict[type, Function] = {}
"""For a class that can have no subclass, what wraps an instance so that its methods take traced values."""


def mirror(name: str) -> tuple[Function, Function]:
    """The `__getattr__` and `__dir__` of the module `name`, which stands for SciPy's of the same name."""
    theirs = importlib.import_module(name.removeprefix("owlad."))

    def attribute(key: str) -> Any:
        if key.startswith("__") and key != "__all__":
            raise AttributeError(f"module {name!r} has no attribute {key!r}")
        load_forms(name.split(".")[2])
        x = getattr(theirs, key)
        if isinstance(x, ModuleType):
            is_mirrored = hasattr(sys.modules[name], "__path__") and importlib.util.find_spec(f"{name}.{key}")
            return importlib.import_module(f"{name}.{key}") if is_mirrored else x
        offered = _offered(x)
        if inspect.isfunction(offered) and offered is not x and offered.__module__ == __name__:
            offered.__module__, offered.__qualname__ = name, key  # Pickle finds a function by these.
        return vars(sys.modules[name]).setdefault(key, offered)

    return attribute, lambda: dir(theirs)


def _offered(x: Any) -> Any:
    if isinstance(x, type):
        own = registered(x)
        return own if isinstance(own, type) else mirror_class(x)
    if mirror_class(type(x)) is not type(x):
        return adopted(x)
    new = replacement(x) if hasattr(x, "__name__") else None
    return x if new is None or new is x else _adopting(x, new)


def _adopting(original: Any, new: Function) -> Function:
    @named_like(original)
    def call(*args: Any, **kw: Any) -> Any:
        return adopted(new(*args, **kw))

    return call


def adopted(x: Any) -> Any:
    """`x`; or, if it is an object of SciPy's with covered methods, a copy whose class is the mirror."""
    if type(x) is BuiltinMethodType and type(x.__self__) in PROXIES:
        return getattr(adopted(x.__self__), x.__name__)
    if type(x) in PROXIES:
        return PROXIES[type(x)](x)
    kind = mirror_class(type(x))
    if kind is type(x):
        return x
    try:
        new = copy.copy(x)
        new.__class__ = kind
    except TypeError:  # The class is compiled, as `Rotation` was before SciPy 1.17.
        new = kind.__new__(kind)  # type: ignore[call-overload]
        new.__setstate__(x.__getstate__())
    return new


def mirror_class(original: Any) -> type:
    """The mirror of a class of SciPy's that is covered, or has a method that is. Any other class is its own."""
    return _mirror_class(original) if (original.__module__ or "").startswith("scipy.") else original


@functools.cache
def _mirror_class(original: type) -> type:
    load_forms(original.__module__.split(".")[1])
    members = {name: x for kind in original.__mro__[-2::-1] for name, x in vars(kind).items()}
    covered = {name for name, x in members.items() if _has_form(getattr(x, "__func__", x))}
    if not covered and not _has_form(original):
        return original
    public = {name for name, x in members.items() if name[0] != "_" or name == "__call__"}
    methods = {name: _routed(members[name]) for name in covered | public if _is_method(members[name])}
    namespace = {"__slots__": (), "__doc__": original.__doc__, "__module__": __name__, "_mirrored": original}
    return _metaclass(type(original))(original.__name__, (original,), namespace | methods)


def _has_form(x: Any) -> bool:
    return hasattr(registered(x), "form")


def _is_method(x: Any) -> bool:
    return isinstance(x, (staticmethod, classmethod)) or (inspect.isroutine(x) and callable(x))


def _routed(method: Any) -> Any:
    if isinstance(method, (staticmethod, classmethod)):
        return type(method)(_routed(method.__func__))
    return _adopting(method, replacement(method) or method)


@functools.cache
def _metaclass(base: type) -> type:
    class Mirror(base):  # type: ignore[misc, valid-type]
        """A mirror takes traced arguments, and counts SciPy's instances as its own. A user's subclass does neither."""

        def __call__(cls, *args: Any, **kw: Any) -> Any:
            original = vars(cls).get("_mirrored")
            if original is None:
                return super().__call__(*args, **kw)
            if is_traced(args) or is_traced(kw) or (running() and getattr(registered(original), "callbacks", False)):
                return adopted((replacement(original) or original)(*args, **kw))
            return call_plainly(super().__call__, args, kw)

        def __instancecheck__(cls, x: Any) -> bool:
            original = vars(cls).get("_mirrored")
            return super().__instancecheck__(x) if original is None else isinstance(x, original)

    copyreg.pickle(Mirror, _reduce_class)
    return Mirror


def _reduce_class(cls: Any) -> Any:
    return (mirror_class, (cls._mirrored,)) if "_mirrored" in vars(cls) else cls.__qualname__
