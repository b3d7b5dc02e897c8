"""Lift the traced values that a function captures into operands.

An op that takes a function calls it again later, at other levels. A traced value hidden in its
closure would by then be a constant, and its derivative lost. So the function is taken apart like
a container, and put together again around whatever values the op was given.
"""

import copy
import dis
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from owlad.builders.handle import Array, Handle, Scalar
from owlad.builders.level import Level
from owlad.builders.packing import SCALARS, holds_traced, value_of
from owlad.builders.registry import Function, Value
from owlad.builders.snapshots import Snapshots
from owlad.builders.traced import Traced, live
from owlad.errors import TracingError

Rebuild = Callable[[Sequence[Value], dict[int, Any]], Any]
"""Makes an object again from the lifted values, given the objects that are already made."""

_OPAQUE = (str, bytes, type, types.ModuleType, types.BuiltinFunctionType, np.generic, np.ufunc, Level)
_LIBRARIES = ("numpy", "scipy", "pandas", "matplotlib", "logging", "threading", "builtins", "mpi4py")
_MAX_DEPTH = 40


@functools.lru_cache(maxsize=1024)
def _names(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that a function reads, and the outer variables that it assigns."""
    instructions = list(dis.get_instructions(code))
    read = {i.argval for i in instructions if i.opname == "LOAD_GLOBAL"}
    assigned = {i.argval for i in instructions if i.opname in ("STORE_DEREF", "STORE_GLOBAL")}
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            read, assigned = read | _names(inner)[0], assigned | _names(inner)[1]
    return frozenset(read), frozenset(assigned)


class Lifted:
    """An object, usually a function, with the traced values inside it pulled out as `values`.

    Closures, defaults, globals, bound methods, partials, containers and attributes are searched.
    The function's variables are also frozen, so that a loop that rebinds or refills them cannot
    change what a later call computes.
    """

    def __init__(self, name: str, target: Any) -> None:
        self.name = name
        self.values: list[Value] = []
        self.dtypes: set[np.dtype] = set()
        self._target = target
        self._snapshots = Snapshots()
        self._seen: dict[int, tuple[Any, Rebuild | None]] = {}
        self._rebuild = self._visit(target, 0, freeze=True)
        self._seen.clear()

    def with_values(self, values: Sequence[Value]) -> Any:
        """The object, holding `values` in place of those that were lifted."""
        self._snapshots.verify()
        return self._target if self._rebuild is None else self._rebuild(values, {})

    def settle(self) -> None:
        """Later."""

    def missed(self) -> TracingError:
        """The error for a result that depends on a traced value which the search did not find."""
        return TracingError(
            f"{self.name}: the function uses a traced value that is out of owlad's reach, and whose "
            "derivative would be lost. Pass that value as an argument."
        )

    def _visit(self, x: Any, depth: int, freeze: bool) -> Rebuild | None:
        """How to make `x` again; None if it can be shared as it is."""
        if isinstance(x, (np.ndarray, np.generic, Traced)):
            self.dtypes.add(x.dtype)
        if type(x) in SCALARS or x is None or depth > _MAX_DEPTH:
            return None
        if id(x) in self._seen:
            return self._seen[id(x)][1]
        # Inside its own search, a recursive function stands for the copy that is being made.
        self._seen[id(x)] = x, (lambda values, made: made.get(id(x), x)) if type(x) is types.FunctionType else None
        make = self._plan(x, depth + 1, freeze)

        def rebuild(values: Sequence[Value], made: dict[int, Any]) -> Any:
            assert make is not None
            if id(x) not in made:
                made[id(x)] = make(values, made)
            return made[id(x)]

        self._seen[id(x)] = x, make and rebuild
        return make and rebuild

    def _plan(self, x: Any, depth: int, freeze: bool) -> Rebuild | None:
        if isinstance(x, Traced) or (type(x) is np.ndarray and holds_traced(x)):
            return self._lift(x)
        if type(x) is np.ndarray:
            kept = self._snapshots.keep(x, self.name) if freeze else x
            return None if kept is x else lambda values, made: kept
        if type(x) is types.FunctionType:
            return self._plan_function(x, depth, freeze)
        if type(x) is types.MethodType:
            return self._plan_parts((x.__func__, x.__self__), depth, freeze, lambda parts: types.MethodType(*parts))
        if type(x) is functools.partial:
            parts = (x.func, x.args, x.keywords)
            return self._plan_parts(parts, depth, freeze, lambda p: functools.partial(p[0], *p[1], **p[2]))
        if isinstance(x, tuple):
            return self._plan_parts(x, depth, freeze, getattr(x, "_make", tuple))
        if type(x) is list:
            return None if SCALARS.issuperset(map(type, x)) else self._plan_parts(x, depth, False, list)
        if isinstance(x, dict):
            keys = list(x)
            return self._plan_parts(list(x.values()), depth, False, lambda parts: _with_items(x, keys, parts))
        if isinstance(x, _OPAQUE) or type(x).__module__.partition(".")[0] in _LIBRARIES:
            return None
        slots = [name for kind in type(x).__mro__ for name in getattr(kind, "__slots__", ()) if name[:2] != "__"]
        names = [*getattr(x, "__dict__", ()), *(name for name in slots if hasattr(x, name))]
        parts = tuple(getattr(x, name) for name in names)
        return self._plan_parts(parts, depth, False, lambda parts: _with_attributes(x, names, parts))

    def _lift(self, x: Any) -> Rebuild:
        value, as_array = value_of(x), isinstance(x, np.ndarray)
        if not isinstance(value, Traced):
            return lambda values, made: copy.copy(value)
        place = len(self.values)
        self.values.append(value)
        return lambda values, made: as_user_value(values[place], as_array)

    def _plan_parts(self, parts: Any, depth: int, freeze: bool, join: Function) -> Rebuild | None:
        plans = [(part, self._visit(part, depth, freeze)) for part in parts]
        if not any(plan for _, plan in plans):
            return None
        return lambda values, made: join([plan(values, made) if plan else part for part, plan in plans])

    def _plan_function(self, f: Any, depth: int, freeze: bool) -> Rebuild | None:
        package = (f.__globals__.get("__name__") or "").partition(".")[0]
        if package in _LIBRARIES or hasattr(f, "spec"):
            return None
        read, assigned = _names(f.__code__)
        cells = dict(zip(f.__code__.co_freevars, f.__closure__ or (), strict=True))
        closed = {name: cell.cell_contents for name, cell in cells.items() if _is_filled(cell)}
        shared = {} if package == "owlad" else {name: f.__globals__[name] for name in read if name in f.__globals__}
        # A variable that the function assigns, such as a counter of calls, stays shared.
        variables = {name: x for name, x in (shared | closed).items() if name not in assigned}
        plans = {name: self._visit(x, depth, freeze) for name, x in variables.items()}
        defaults = f.__defaults__, tuple((f.__kwdefaults__ or {}).items())
        defaults_plan = self._visit(defaults, depth, freeze)
        if not (any(plans.values()) or defaults_plan or (freeze and variables)):
            return None
        own_globals = not variables.keys() <= closed.keys() and assigned.isdisjoint(
            f.__globals__.keys() - closed.keys()
        )

        def make(values: Sequence[Value], made: dict[int, Any]) -> Any:
            closure = {name: types.CellType() if name in variables else cell for name, cell in cells.items()}
            scope = dict(f.__globals__) if own_globals else f.__globals__
            twin = made[id(f)] = types.FunctionType(f.__code__, scope, f.__name__, None, tuple(closure.values()))
            for name, x in variables.items():
                plan = plans[name]
                if name in closure:
                    closure[name].cell_contents = plan(values, made) if plan else x
                elif own_globals:
                    scope[name] = plan(values, made) if plan else x
            twin.__defaults__, keywords = defaults_plan(values, made) if defaults_plan else defaults
            twin.__kwdefaults__ = dict(keywords)
            twin.__dict__.update(f.__dict__)
            return twin

        return make


def as_user_value(x: Value, as_array: bool = False) -> Value:
    """An operand as the user's function should see it: a handle if it is traced, or else a copy."""
    if isinstance(x, Handle):
        return x
    if isinstance(x := live(x), Traced):
        return Array(x) if as_array or x.shape else Scalar(x)
    return np.array(x) if as_array or np.ndim(x) else x


def _with_items(mapping: Any, keys: list[Any], items: list[Any]) -> Any:
    twin = copy.copy(mapping)
    twin.update(zip(keys, items, strict=True))
    return twin


def _with_attributes(x: Any, names: list[str], parts: list[Any]) -> Any:
    twin = copy.copy(x)
    for name, part in zip(names, parts, strict=True):
        object.__setattr__(twin, name, part)
    return twin


def _is_filled(cell: types.CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True
