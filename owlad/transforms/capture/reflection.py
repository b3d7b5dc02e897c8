"""Read and copy the mutable objects through which a function reaches values: containers, attributes and variables."""

import contextlib
import copy
import dis
import functools
import operator
import sys
import sysconfig
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from owlad.arrays.conversion import SCALARS
from owlad.tracing.callers import package_of

_LEAVES = (str, bytes, type, types.ModuleType, types.BuiltinFunctionType, np.generic, np.ufunc)
_LIBRARIES = ("numpy", "scipy", "pandas", "matplotlib", "logging", "threading", "builtins", "mpi4py", "enum", "_io")
_ENGINE = tuple(
    f"owlad.{name}"
    for name in (
        "sparse.patterns",
        "sparse.factors",
        "core",
        "tracing",
        "modes",
        "arrays",
        "builders",
        "compiler",
        "solvers",
        "transforms.capture",
    )
)
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_ABSENT = object()


def is_opaque(x: Any) -> bool:
    """Whether `x` belongs to a library or to the engine, and is not worth searching."""
    if package_of(module := _module(x)) in _LIBRARIES:
        return True
    return hasattr(x, "spec") if type(x) is types.FunctionType else isinstance(x, _LEAVES) or module.startswith(_ENGINE)


def is_compiled(x: Any) -> bool:
    """Whether `x` is a result of `jit`. The function that it compiles is its `__wrapped__`."""
    return _module(x).startswith("owlad.compiler") and hasattr(x, "__wrapped__")


def is_installed(kind: type) -> bool:
    """Whether a class comes from Python or from an installed package, and so is not the user's own."""
    path = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return kind.__module__ in sys.builtin_module_names or path.startswith(_INSTALLED)


def _module(x: Any) -> str:
    """Where a function, or the class of any other object, was written. A wrapper's `__module__` is not its own."""
    return (x.__globals__.get("__name__") if type(x) is types.FunctionType else type(x).__module__) or ""


class Holder:
    """A mutable object, the `owner`, seen as parts under keys. `before` holds the parts as they were at first."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self.before = self.read()
        self.own: set[Any] | None = None
        """The keys that the function itself writes to, or None until its first run has shown them."""

    def read(self) -> Any:
        """The parts as they now are."""
        raise NotImplementedError

    def write(self, target: Any, parts: Any) -> None:
        """Make `parts` those of `target`, which is the owner or a copy of it."""
        raise NotImplementedError

    def parts(self) -> Iterable[tuple[Any, Any]]:
        """The keys and parts that are to be searched."""
        return self.before.items()

    def changes(self) -> set[Any]:
        """The keys whose parts have been replaced, added or removed."""
        now, before = self.read(), self.before
        return {key for key in now.keys() | before.keys() if now.get(key, _ABSENT) is not before.get(key, _ABSENT)}

    def settle(self) -> None:
        """Note the parts that the function has written to. All other parts keep their first values from now on."""
        self.own = self.changes()

    def restore(self) -> None:
        """Restore the owner's first parts."""
        if self.changes():
            self.write(self.owner, self.before)

    def holding(self, rebuilt: dict[Any, Any]) -> Any:
        """An object with the frozen parts and the `rebuilt` ones: the owner if it matches, or else a copy."""
        now = self.read()
        if self.own is None:
            parts = now.copy()
        else:
            parts = (now if self.own else {}) | {key: x for key, x in self.before.items() if key not in self.own}
        parts |= {key: x for key, x in rebuilt.items() if x is not self.before[key]}
        same = len(parts) == len(now) and all(x is now.get(key, _ABSENT) for key, x in parts.items())
        return self.owner if same else self._copy_with(parts)

    def _copy_with(self, parts: Any) -> Any:
        twin = self._copy()
        if twin is not self.owner:  # A singleton has no copy.
            self.write(twin, parts)
        return twin

    def _copy(self) -> Any:
        try:
            return copy.copy(self.owner)
        except (TypeError, RecursionError):
            return object.__new__(type(self.owner))


class Items(Holder):
    """A dict."""

    def read(self) -> Any:
        return dict(self.owner)

    def write(self, target: Any, parts: Any) -> None:
        target.clear()
        target.update(parts)


class Members(Holder):
    """A set."""

    def read(self) -> Any:
        return {id(x): x for x in self.owner}

    def write(self, target: Any, parts: Any) -> None:
        target.clear()
        target.update(parts.values())


class Attributes(Holder):
    """An instance, with a `__dict__` or with slots."""

    def read(self) -> Any:
        parts = dict(getattr(self.owner, "__dict__", ()))
        for name, slot in _slots(type(self.owner)):  # type: ignore[arg-type]
            with contextlib.suppress(AttributeError):
                parts[name] = slot.__get__(self.owner)
        return parts

    def write(self, target: Any, parts: Any) -> None:
        slots = dict(_slots(type(target)))  # type: ignore[arg-type]
        if hasattr(target, "__dict__"):
            vars(target).clear()
            vars(target).update({name: x for name, x in parts.items() if name not in slots})
        for name in slots.keys() & parts.keys():
            slots[name].__set__(target, parts[name])


class Partial(Attributes):
    """A `functools.partial`, or an instance of a subclass, whose constructor may take other arguments."""

    _KEYS = "<func>", "<args>", "<keywords>"

    def read(self) -> Any:
        call = self.owner.func, self.owner.args, self.owner.keywords
        return super().read() | dict(zip(self._KEYS, call, strict=True))

    def write(self, target: Any, parts: Any) -> None:
        attributes = dict(parts)
        functools.partial.__setstate__(target, (*map(attributes.pop, self._KEYS), {}))  # type: ignore[attr-defined]
        super().write(target, attributes)

    def _copy(self) -> Any:
        return functools.partial.__new__(type(self.owner), self.owner.func)


@functools.lru_cache(maxsize=1024)
def _slots(kind: type) -> tuple[tuple[str, Any], ...]:
    declared = [item for base in kind.__mro__ if "__slots__" in vars(base) for item in vars(base).items()]
    return tuple((name, slot) for name, slot in declared if isinstance(slot, types.MemberDescriptorType))


class Listed(Holder):
    """A list or a deque, which is frozen or shared as a whole."""

    def read(self) -> Any:
        return list(self.owner)

    def write(self, target: Any, parts: Any) -> None:
        target.clear()
        target.extend(parts)

    def parts(self) -> Iterable[tuple[Any, Any]]:
        plain = SCALARS.issuperset(map(type, self.before))
        return enumerate(self.before[:1] if plain else self.before)

    def changes(self) -> set[Any]:
        return set() if self._holds(self.before) else {...}

    def _holds(self, parts: list[Any]) -> bool:
        return len(parts) == len(self.owner) and all(map(operator.is_, parts, self.owner))

    def holding(self, rebuilt: dict[Any, Any]) -> Any:
        frozen = self.own is not None and not self.own
        if all(x is self.before[i] for i, x in rebuilt.items()) and not (frozen and self.changes()):
            return self.owner
        return self._copy_with([rebuilt.get(i, x) for i, x in enumerate(self.before)])


class Cell(Holder):
    """A variable of an enclosing function."""

    def read(self) -> Any:
        try:
            return {"value": self.owner.cell_contents}
        except ValueError:
            return {}

    def write(self, target: Any, parts: Any) -> None:
        if parts:
            target.cell_contents = parts["value"]


@functools.lru_cache(maxsize=1024)
def _names(code: types.CodeType) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """The globals that a function reads, those that it assigns, and the enclosing variables that it assigns."""
    instructions = list(dis.get_instructions(code))
    found = [
        {i.argval for i in instructions if i.opname == op} for op in ("LOAD_GLOBAL", "STORE_GLOBAL", "STORE_DEREF")
    ]
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            for names, more in zip(found, _names(inner), strict=True):
                names |= more
    return frozenset(found[0]), frozenset(found[1]), frozenset(found[2]).intersection(code.co_freevars)


class Globals(Holder):
    """The global variables that a function names, if it assigns any. `Variables` has those of other functions."""

    def read(self) -> Any:
        f = self.owner
        read, stored, _ = _names(f.__code__)
        users = stored and not f.__code__.co_filename.startswith(_INSTALLED)
        return {name: f.__globals__[name] for name in sorted(read | stored) if users and name in f.__globals__}

    def write(self, target: Any, parts: Any) -> None:
        target.__globals__.update(parts)


class Variables(Holder):
    """What a function reads from its closure, its globals and its defaults.

    A variable that it assigns, such as a count of calls, is left out, and stays shared. If it assigns
    a global, all its globals stay shared: freezing one needs a new namespace, which would lose the write.
    """

    def __init__(self, f: Any) -> None:
        read, stores_global, stores = _names(f.__code__)
        self.cells = dict(zip(f.__code__.co_freevars, f.__closure__ or (), strict=True))
        self.assigned = [self.cells[name] for name in stores]
        self._closed = [name for name, cell in self.cells.items() if name not in stores and Cell(cell).before]
        foreign = package_of(_module(f)) == "owlad" or f.__code__.co_filename.startswith(_INSTALLED)
        self._globals = [] if foreign or stores_global else sorted(read & f.__globals__.keys() - self.cells.keys())
        super().__init__(f)

    def read(self) -> Any:
        f = self.owner
        parts = {name: f.__globals__.get(name, _ABSENT) for name in self._globals}
        for name in self._closed:
            try:
                parts[name] = self.cells[name].cell_contents
            except ValueError:
                parts[name] = _ABSENT
        parts["<defaults>"], parts["<keywords>"] = f.__defaults__, f.__kwdefaults__
        return parts

    def shell(self) -> Any:
        """A copy of the function with empty variables, made first so that a recursive function can refer to it."""
        f = self.owner
        closure = tuple(types.CellType() if name in self._closed else cell for name, cell in self.cells.items())
        return types.FunctionType(f.__code__, {} if self._globals else f.__globals__, f.__name__, None, closure)

    def fill(self, twin: Any, rebuilt: dict[Any, Any]) -> Any:
        """A function with the frozen variables and the `rebuilt` ones: the original if it matches, or else `twin`."""
        f, parts = self.owner, self.before | rebuilt
        if all(map(operator.is_, parts.values(), self.read().values())):
            return f
        if self._globals:
            twin.__globals__.update(f.__globals__, **{name: parts[name] for name in self._globals})
        for name, cell in zip(self.cells, twin.__closure__ or (), strict=True):
            if name in self._closed:
                cell.cell_contents = parts[name]
        twin.__defaults__, twin.__kwdefaults__ = parts["<defaults>"], parts["<keywords>"]
        vars(twin).update(vars(f))
        return twin
