"""The table of callables that have a replacement for traced values. Packages above this one fill it."""

import importlib
from collections.abc import Callable
from types import BuiltinMethodType, MethodType, ModuleType
from typing import Any, TypeVar

from scipy.sparse.linalg import SuperLU

from owlad.core.spec import Function
from owlad.tracing.control_releases import is_python_control

F = TypeVar("F", bound=Function)

# By identity, since a callable may be unhashable, or equal to another. Holding the original keeps its id its own.
TABLE: dict[int, tuple[Any, Function]] = {}

_SERVED_BY = {
    "scipy": "owlad.scipy.frame.routing",
    "control": "owlad.control.scripts.routing",
    "matplotlib": "owlad.rewriting.drawing",
}
"""For a library, the module whose `route` answers for its callables. It is imported when the first one is met."""


def replaces(*originals: Any) -> Callable[[F], F]:
    """Register the decorated callable in place of each of `originals`.

    For a method, give the function of its class, such as ``Spline.__call__``. The replacement then takes the
    instance first, and serves every class that inherits the method.
    """

    def register(new: F) -> F:
        TABLE.update((id(original), (original, new)) for original in originals)
        return new

    return register


def registered(g: Any) -> Function | None:
    """What was registered for this very object."""
    entry = TABLE.get(id(g))
    return None if entry is None else entry[1]


def entries() -> list[tuple[Any, Function]]:
    """Each original so far, with its replacement."""
    return list(TABLE.values())


def replacement(g: Any) -> Function | None:
    """What to call in place of `g`, with the same arguments; or None if the table has nothing to say about it.

    `g` is a function, a class, a bound method or an instance that can be called.
    """
    if (found := _look_up(g)) is not None:
        return found
    function, owner = _unbound(g)
    found = None if function is None else _look_up(function)
    return None if found is None else MethodType(found, owner)


def _look_up(g: Any) -> Function | None:
    if (found := registered(g)) is not None or type(g) is MethodType:
        return found
    owner = getattr(g, "__objclass__", g)
    module = "scipy.sparse" if owner is SuperLU else getattr(owner, "__module__", None)  # That class names no module.
    server = _server(module) if type(module) is str else None
    return None if server is None else importlib.import_module(server).route(g, module)


def _server(module: str) -> str | None:
    package = module.partition(".")[0]
    return None if package == "control" and not is_python_control(module) else _SERVED_BY.get(package)


def _unbound(g: Any) -> tuple[Any, Any]:
    """The function of a class that calling `g` runs, and the instance that it runs on."""
    if type(g) is MethodType:
        return g.__func__, g.__self__
    if type(g) is BuiltinMethodType and not isinstance(g.__self__, ModuleType | None):
        return getattr(type(g.__self__), g.__name__, None), g.__self__
    return next((vars(kind)["__call__"] for kind in type(g).__mro__ if "__call__" in vars(kind)), None), g
