"""Walk from a function to everything outside it that it can read, and add a probe for each such value.

The walk follows the uses that `bytecode` found. An object that escapes, as when it is passed to a call, may reach
any of the code that the walk has met. So it is searched for every attribute name that this code reads.
"""

import collections
import contextvars
import dataclasses
import datetime
import functools
import gc
import importlib.util
import numbers
import operator
import os
import pathlib
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from owlad.compiler.api.guards import randomness
from owlad.compiler.api.guards.bytecode import ANY_USE, Argument, Reads, Use, reads_of
from owlad.compiler.api.guards.kinds import (
    COLLECTIONS,
    Origin,
    has_buffer,
    has_standard_method,
    instance_dict,
    is_compared_by_contents,
    is_numerical,
    is_special,
    is_table,
    origin,
    origin_of,
)
from owlad.compiler.api.guards.probes import ABSENT, Change, Place, Probes, cell_contents, form
from owlad.compiler.api.guards.products import MEASURES, Sites
from owlad.core.spec import Spec
from owlad.tracing.constants.copies import COPY_LIMIT, is_immutable
from owlad.tracing.traced import Traced

_ATOMS = frozenset({int, float, complex, bool, str, bytes})
_VALUES = (np.generic, np.dtype, range, slice, numbers.Number, datetime.date, datetime.timedelta, pathlib.PurePath)
_NUMPY_FUNCTIONS = (np.ufunc, type(np.sum))
_WRITING_METHODS = frozenset({"append", "appendleft", "extend", "insert", "add", "discard", "update", "clear"})
_CONSTRUCTORS = frozenset({"__init__", "__new__", "__post_init__"})
_NOT_OPERATORS = _CONSTRUCTORS | {
    *("__eq__", "__repr__", "__del__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"),
    *("__init_subclass__", "__replace__", "__annotate__", "__annotate_func__"),
}
_DESCRIPTOR_PARTS = {
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    functools.cached_property: ("func",),
    functools.singledispatchmethod: ("func",),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
}
_RULES = ("ff", "df", "dr", "df_da", "df_db", "df_dab", "dr_a", "dr_b", "dr_ab", "partials", "push", "pull", "batch")
_SMALL_BYTES = 1 << 14
_LONG = 16
"""The length from which a sequence of plain data is compared in one step."""

_AS_METHOD = Use(escapes=True)
"""The use of a function as a method, whose sites are those of the attribute that gave it."""


class _Namespace:
    """A dict of attributes or of globals, with the names that have been looked up in it."""

    def __init__(self, entries: Mapping[str, Any], place: Place, prefix: str) -> None:
        self.entries, self.place, self.prefix = entries, place, prefix
        self.found: dict[str, Place] = {}
        self.absent: set[str] = set()


class Search:
    """The probes for everything that calling ``roots[0]`` can read, given that it is passed the other `roots`.

    Attributes
    ----------
    large_arrays
        The arrays whose entries `probes` does not compare, by path.
    sites
        Where the code uses those arrays.
    generators
        The random generators that were met.
    may_vary
        The path of an iterator, a clock or a generator without a seed, whose state no probe can read.
    numbers
        Each number and array that the code may read, with its path. Those at the paths `unread` are tested only for
        their shapes and dtypes.
    exact_types
        The Python number types that the code may test for with `type`, which no stand-in can pass.
    """

    def __init__(self, roots: Sequence[Any], paths: Sequence[str], unread: frozenset[str] = frozenset()) -> None:
        self.probes = Probes()
        self.large_arrays: list[tuple[str, np.ndarray]] = []
        self.sites = Sites(roots[0])
        self.generators: list[Any] = []
        self.may_vary: str | None = None
        self.makes_unseeded_generator = self.met_traced = False
        self.exact_types: set[type] = set()
        self.numbers: list[tuple[str, Any]] = []
        self.unread = unread

        self._queue: collections.deque[tuple[Any, Place, Use]] = collections.deque()
        self._places: dict[int, tuple[Any, Place]] = {}
        self._parts: dict[tuple[str, Any], tuple[Any, Place]] = {}
        self._namespaces: dict[int, _Namespace] = {}
        self._done: set[Any] = set()
        self._codes: list[Reads] = []
        self._attribute_uses: dict[str, Use] = collections.defaultdict(Use)
        self._parameters: dict[Argument, set[Use]] = collections.defaultdict(set)
        self._passed: dict[Argument, list[tuple[Any, Place]]] = collections.defaultdict(list)
        self._escaped: list[tuple[Any, Place]] = []
        self._generator_maker: str | None = None
        self._met_none = self._met_getter = False

        for i, (x, path) in enumerate(zip(roots, paths, strict=True)):
            self._queue.append((x, self.probes.read(path, f"roots[{i}]"), ANY_USE))
        self._run()

    def _run(self) -> None:
        """Visit until nothing is left. New code names new attributes, so escaped objects are then searched again."""
        seen, searched = (0, False), 0
        while self._queue:
            while self._queue:
                self._visit(*self._queue.popleft())
            if (len(self._codes), self._met_getter) != seen:
                seen, searched = (len(self._codes), self._met_getter), 0
            while searched < len(self._escaped):
                self._search_escaped(*self._escaped[searched])
                searched += 1
        for space in self._namespaces.values():
            if space.absent:
                self.probes.test("{}.keys().isdisjoint({})", space.place, frozenset(space.absent), change=Change.FILL)
        if self._met_none:  # That None may be passed as the seed of a generator.
            self.may_vary = self.may_vary or self._generator_maker
        if any(reads.asks_types for reads in self._codes):
            self.exact_types.update(kind for kind in (int, float) if id(kind) in self._places)

    def could_test_for(self, is_class: Callable[[Any], bool]) -> bool:
        """Whether the code asks for types, or names a class of this kind, as it would in a call of `isinstance`."""
        return any(reads.asks_types for reads in self._codes) or any(is_class(x) for x, _ in self._places.values())

    def may_catch(self) -> bool:
        """Whether any of the code can catch an error."""
        return any(reads.catches for reads in self._codes)

    def _first_time(self, *key: Any) -> bool:
        is_new = key not in self._done
        self._done.add(key)
        return is_new

    def _part(self, owner: Place, path: str, x: Any, use: Use, template: str, *constants: Any) -> None:
        """Visit `x`, which the expression `template` reads from `owner`."""
        if (key := (owner.variable, (template, *constants))) not in self._parts:
            self._parts[key] = x, self.probes.read(path, template, owner, *constants)
        self._queue.append((*self._parts[key], use))

    def _visit(self, x: Any, place: Place, use: Use) -> None:
        """Add the probes for `x`, which the guard reads at `place`, and for the parts of it that `use` can read."""
        if not self._first_time(place.variable, use):
            return
        self._queue.extend((x, place, alias) for alias in use.aliases)
        for argument in use.arguments:
            self._passed[argument].append((x, place))
            self._queue.extend((x, place, parameter) for parameter in self._parameters[argument])
        if use is not _AS_METHOD:
            self.sites.add(x, use)
        if use.measures and type(x) is not np.ndarray:
            if type(x) in (list, tuple, dict) and use.measures == {"len"}:
                self.probes.test(
                    "len({}) == {}", place, len(x), change=Change.FILL if type(x) is dict else Change.VALUE
                )
            else:
                self._queue.append((x, place, ANY_USE))
        if not (use.escapes or use.attributes or use.items or use.measures):
            return
        if form(x) is not None:
            if self._first_time(place.variable, "number"):
                self.numbers.append((place.path, x))
                if place.path in self.unread:
                    self.probes.test("form({}) == {}", place, form(x), change=Change.OBJECT)
            if place.path in self.unread:
                return
        if x is None or x is ABSENT or type(x) in _ATOMS:
            self._met_none |= x is None
            if self._first_time(place.variable):
                (self.probes.test_value if type(x) in _ATOMS else self.probes.test_identity)(place, x)
            return
        if type(x) in _NUMPY_FUNCTIONS:
            if self._first_time(place.variable):
                self.probes.test("{} is {}", place, x, change=Change.OBJECT)
                if type(x) is np.ufunc:  # One from `np.frompyfunc` has no attribute for its function.
                    for function in filter(callable, gc.get_referents(x)):
                        self._part(place, place.path, function, ANY_USE, "{1}", function)
            return
        if type(x) in weakref.ProxyTypes:
            self._part(place, place.path, x.__repr__.__self__, use, "{}.__repr__.__self__")
            return
        if issubclass(type(x), Traced):  # Left behind by an earlier call. Its `__class__` would mislead the search.
            self.probes.test_identity(place, x)
            self.met_traced = True
            return
        known = self._places.setdefault(id(x), (x, place))[1]
        if self._first_time(place.variable):
            if known is place:
                self._test_kind(x, place)
            else:
                self.probes.test("{} is {}", place, known, change=Change.OBJECT)
        self._read_inside(x, known, use)

    def _test_kind(self, x: Any, place: Place) -> None:
        """Test `x` itself. One that Python compares by value may be replaced by an equal one, but no other may."""
        kind = type(x)
        if issubclass(kind, _VALUES) and origin(x) is not Origin.USER:
            self.probes.test_value(place, x)
        elif kind is np.ndarray or is_compared_by_contents(x):
            self.probes.test("type({}) is {}", place, kind, change=Change.OBJECT)
        else:
            self.probes.test_identity(place, x)
            if origin_of(kind.__module__) is Origin.USER:  # An object's class can be replaced.
                self.probes.test("type({}) is {}", place, kind, change=Change.OBJECT)

    def _read_inside(self, x: Any, place: Place, use: Use) -> None:
        kind = type(x)
        if randomness.makes_generators(x):
            self._generator_maker = place.path
            self.makes_unseeded_generator |= use.called_bare
        self._met_getter |= kind in (operator.attrgetter, operator.methodcaller)
        if kind is np.ndarray and self._read_part_of_array(x, place, use):
            return
        if is_table(x) and self._read_columns(x, place, use):
            return
        if kind is types.MethodType:
            self._call_method(
                x.__func__,
                self.probes.read(place.path, "{}.__func__", place),
                x.__self__,
                self.probes.read("self", "{}.__self__", place),
                ANY_USE,
            )
        elif origin(x) is Origin.STANDARD and isinstance(x, (dict, types.MappingProxyType, *COLLECTIONS)):
            self._read_container(x, place, use)
        else:
            if self._first_time(id(x), "contents"):
                self._read_contents(x, place)
            self._read_object(x, place, use)

    # Containers

    def _read_container(self, x: Any, place: Place, use: Use) -> None:
        keyed = isinstance(x, Mapping)
        if use.escapes or use.attributes.keys() - _WRITING_METHODS or not (keyed or _are_positions(use.items, x)):
            if self._first_time(id(x), "entries"):
                (self._read_mapping if keyed else self._read_sequence)(x, place)
            return
        for key, inner in use.items.items():
            path = f"{place.path}[{key!r}]"
            if keyed:
                self._part(place, path, x.get(key, ABSENT), inner, "{}.get({}, ABSENT)", key)
            else:
                self._part(place, path, x[key], inner, "{}[{}]", key)

    def _read_mapping(self, x: Any, place: Place) -> None:
        """Read every entry, by position, so that those added at the end count as the filling of a cache."""
        self.probes.test("len({}) == {}", place, len(x), change=Change.FILL)
        for method in ("keys", "values") if x else ():
            entries = self.probes.read(place.path, f"list(islice({{}}.{method}(), {len(x)}))", place)
            self._read_entries(list(getattr(x, method)()), entries, list(x))

    def _read_sequence(self, x: Any, place: Place) -> None:
        self.probes.test("len({}) == {}", place, len(x), change=Change.FILL if isinstance(x, set) else Change.VALUE)
        if x:
            listed = place if type(x) is list else self.probes.read(place.path, "list({})", place)
            self._read_entries(list(x), listed, range(len(x)))

    def _read_entries(self, entries: list[Any], place: Place, keys: Sequence[Any]) -> None:
        if {str, bytes}.issuperset(map(type, entries)):
            self.probes.test("{} == {}", place, entries)
        elif len(entries) >= _LONG and (copy := _plain_copy(entries)) is not ABSENT:
            self.probes.test("{} == {}", place, copy)
        else:
            for i, (x, key) in enumerate(zip(entries, keys, strict=True)):
                step = f"[{key!r}]" if type(key) in _ATOMS else "[...]"
                self._part(place, place.path + step, x, ANY_USE, f"{{}}[{i}]")

    def _read_contents(self, x: Any, place: Place) -> None:
        """Read what an object holds in any other way than as an attribute."""
        kind = type(x)
        if x is os.getenv:
            self._queue.append((os.environ, self.probes.read("os.environ", "{}", os.environ), ANY_USE))
        elif kind is types.FunctionType:
            self._read_function(x, place)
        elif isinstance(x, np.ndarray):
            self._read_array(x, place)
        elif is_table(x):
            self.probes.test("same_table({}, {})", place, x.copy(deep=True))
        elif origin(x) is Origin.OPAQUE and is_table(instance_dict(x).get("obj")):  # pandas' groupby and rolling.
            self._read_named_parts(x, place, ["obj"])
        elif isinstance(x, COLLECTIONS):
            self._read_sequence(x, place)
        elif isinstance(x, dict) and not issparse(x):  # A `dok` matrix only poses as a dict.
            self._read_mapping(x, place)
        elif isinstance(x, randomness.GENERATORS):
            self.generators.append(x)
        elif kind is Spec:
            self._read_named_parts(x, place, () if x.builtin else _RULES)
        elif kind in (types.BuiltinMethodType, types.MethodWrapperType):
            if not isinstance(x.__self__, types.ModuleType | None):
                self._read_named_parts(x, place, ["__self__"])
        elif kind is contextvars.ContextVar:
            self._part(place, place.path, x.get(ABSENT), ANY_USE, "{}.get(ABSENT)")
        elif isinstance(x, weakref.ref):
            self._part(place, place.path, x(), ANY_USE, "{}()")
        elif isinstance(x, Iterator) and origin(x) is not Origin.USER:
            self.may_vary = place.path
        elif has_buffer(x) or kind is np.void:  # A record is a view of its array.
            self.probes.test("memoryview({}).tobytes() == {}", place, memoryview(x).tobytes())
        elif has_standard_method(x, "__len__") or has_standard_method(x, "__contains__"):  # A UserDict, for one.
            self._read_all_attributes(x, place)
        for base in kind.__mro__:
            self._read_named_parts(x, place, _DESCRIPTOR_PARTS.get(base, ()))
        if origin(x) is Origin.STANDARD and randomness.is_unrepeatable(x):
            self.may_vary = place.path
        if callable(x) and "__wrapped__" in instance_dict(x) and origin(x) is not Origin.USER:
            self._look_up(self._own_namespace(x, place), "__wrapped__", ANY_USE)

    def _read_all_attributes(self, x: Any, place: Place) -> None:
        for name in list(instance_dict(x)):
            self._look_up(self._own_namespace(x, place), name, ANY_USE)

    def _read_named_parts(self, x: Any, place: Place, names: Iterable[str]) -> None:
        for name in names:
            self._part(place, place.path, getattr(x, name), ANY_USE, f"{{}}.{name}")

    def _read_columns(self, table: Any, place: Place, use: Use) -> bool:
        """Read the named columns of a DataFrame, if `use` reads nothing else. Returns whether that is so."""
        if use.escapes or not hasattr(type(table), "columns") or any(hasattr(type(table), x) for x in use.attributes):
            return False
        columns = [*use.items.items(), *use.attributes.items()]
        if not all(type(name) is str and name in table.columns for name, _ in columns):
            return False
        for name, inner in columns:
            self._part(place, f"{place.path}[{name!r}]", table[name], inner, "{}[{}]", name)
        return True

    def _read_part_of_array(self, x: np.ndarray, place: Place, use: Use) -> bool:
        """Read the shape, and the rows at constant indices of a large array. Returns whether `use` reads no more."""
        if self._first_time(id(x), "shape"):
            self.probes.test("{0}.shape == {1} and {0}.dtype == {2}", place, x.shape, x.dtype)
        if use.escapes or use.attributes.keys() - MEASURES or (use.items and x.nbytes <= _SMALL_BYTES):
            return False
        try:
            parts = {key: x[key] for key in use.items}
        except (IndexError, ValueError):
            return False
        if any(type(part) is np.ndarray and part.nbytes > COPY_LIMIT for part in parts.values()):
            return False
        for key, part in parts.items():
            self._part(place, f"{place.path}[{key!r}]", part, use.items[key], "{}[{}]", key)
        return True

    def _read_array(self, owner: np.ndarray, owner_place: Place) -> None:
        x, place = np.asarray(owner), owner_place
        if x is not owner:
            place = self.probes.read(place.path, "asarray({})", place)
            self.probes.test("{0}.shape == {1} and {0}.dtype == {2}", place, x.shape, x.dtype)
        if x.dtype.hasobject or x.dtype.kind == "T":
            entries = x.ravel().tolist()
            self._read_entries(entries, self.probes.read(place.path, "{}.ravel().tolist()", place), range(x.size))
        elif x.nbytes > _SMALL_BYTES and is_immutable(x):
            self.probes.test_identity(owner_place, owner)
            self.probes.test("not {}.flags.writeable", place, change=Change.OBJECT)
        elif x.nbytes > COPY_LIMIT:
            self.probes.test_identity(owner_place, owner)
            self.large_arrays.append((place.path, owner))
        elif x.nbytes > _SMALL_BYTES and x.flags.c_contiguous:  # `startswith` compares the memory without copying it.
            self.probes.test("{1}.startswith({0})", place, x.tobytes())
        else:
            self.probes.test("{}.tobytes() == {}", place, x.tobytes())

    # Functions

    def _read_function(self, f: Any, place: Place) -> None:
        code = f.__code__
        spec = vars(f).get("spec")
        if type(spec) is Spec:
            self._look_up(self._own_namespace(f, place), "spec", ANY_USE)
            return
        if not is_compared_by_contents(f):
            return
        self.probes.test(
            "{0}.__code__ is {1} and {0}.__globals__ is {2}", place, code, f.__globals__, change=Change.OBJECT
        )
        reads = self._analyse(f, place) if origin(f) is Origin.USER else None

        def use_of(name: str) -> Use:
            return ANY_USE if reads is None else reads.variables[name]

        for i, (name, cell) in enumerate(zip(code.co_freevars, f.__closure__ or (), strict=True)):
            try:
                self._part(place, name, cell.cell_contents, use_of(name), f"{{}}.__closure__[{i}].cell_contents")
            except ValueError:
                self._part(place, name, ABSENT, use_of(name), f"cell_contents({{}}.__closure__[{i}])")
        if reads is None:
            return
        # Defaults are read from the end, as Python matches them to parameters.
        names = code.co_varnames[: code.co_argcount][::-1]
        for i, (name, x) in enumerate(zip(names, (f.__defaults__ or ())[::-1], strict=False)):
            self._part(place, name, x, use_of(name), f"{{}}.__defaults__[{-1 - i}]")
        for name, x in (f.__kwdefaults__ or {}).items():
            self._part(place, name, x, use_of(name), "{}.__kwdefaults__[{}]", name)

    def _analyse(self, f: Any, place: Place) -> Reads:
        """Take in the attribute names that the user's function `f` reads, and visit its globals and imports."""
        reads = reads_of(f.__code__)
        for argument in reads.arguments:
            if (parameter := _parameter(f, argument)) not in self._parameters[argument]:
                self._parameters[argument].add(parameter)
                self._queue.extend((*passed, parameter) for passed in self._passed[argument])
        if not self._first_time(reads, id(f.__globals__)):
            return reads
        self._codes.append(reads)
        self.exact_types |= reads.number_types
        for name, uses in reads.attributes.items():
            # A new object, so that what was visited with the earlier uses is visited again.
            merged = Use()
            merged.aliases = [*self._attribute_uses[name].aliases, *uses]
            self._attribute_uses[name] = merged
        space = self._namespace(f.__globals__, "", "{}", f.__globals__)
        for name, use in reads.globals.items():
            self._look_up(space, name, use)
        self._queue.append((f.__globals__, space.place, reads.all_globals))
        for name, level in reads.imports:
            name = importlib.util.resolve_name("." * level + name, f.__globals__.get("__package__") or "__main__.")
            for module in {name, name.partition(".")[0]}:
                imported = self.probes.read(module, "{}.get({}, ABSENT)", sys.modules, module)
                self._queue.append((sys.modules.get(module, ABSENT), imported, ANY_USE))
        return reads

    def _call_method(self, function: Any, place: Place, instance: Any, owner: Place, how: Use) -> None:
        """Visit a function, and the `instance` that it is called on with the uses of its first parameter."""
        self._queue.append((function, place, how))
        use = ANY_USE
        if type(function) is types.FunctionType and function.__code__.co_argcount and origin(function) is Origin.USER:
            use = reads_of(function.__code__).variables[function.__code__.co_varnames[0]]
        self._queue.append((instance, owner, use))

    # Attributes

    def _namespace(self, entries: Mapping[str, Any], prefix: str, template: str, part: Any) -> _Namespace:
        key = id(part if type(entries) is types.MappingProxyType else entries)
        if key not in self._namespaces:
            self._namespaces[key] = _Namespace(entries, self.probes.read(prefix.rstrip("."), template, part), prefix)
        return self._namespaces[key]

    def _own_namespace(self, x: Any, place: Place) -> _Namespace:
        return self._namespace(instance_dict(x), place.path + ".", "{}.__dict__", place)

    def _class_namespaces(self, kind: type) -> list[_Namespace]:
        bases = [base for base in kind.__mro__ if origin_of(base.__module__) is Origin.USER]
        return [self._namespace(vars(base), base.__name__ + ".", "{}.__dict__", base) for base in bases]

    def _look_up(self, space: _Namespace, name: str, use: Use) -> Any:
        """Visit the entry `name`, or note that there is none. Gives the entry."""
        x = space.entries.get(name, ABSENT)
        if x is ABSENT:
            space.absent.add(name)
            return x
        if name not in space.found:
            space.found[name] = self.probes.read(space.prefix + name, "{}.get({}, ABSENT)", space.place, name)
        self._queue.append((x, space.found[name], use))
        return x

    def _read_object(self, x: Any, place: Place, use: Use) -> None:
        if isinstance(x, types.ModuleType):
            self._read_module(x, place, use)
        elif isinstance(x, type) and origin(x) is not Origin.USER:
            if any(randomness.is_unrepeatable(getattr(x, name, None)) for name in use.attributes):
                self.may_vary = place.path
        elif is_numerical(x):
            self._escape(x, place)
        elif origin(x) is not Origin.OPAQUE and not (type(x) is types.FunctionType and origin(x) is not Origin.USER):
            for name, inner in use.attributes.items():
                if not self._read_attribute(x, place, name, inner):
                    self._escape(x, place)  # It comes from `__getattr__` or from a library's base class.
            if use.escapes or use.items:
                self._escape(x, place)

    def _read_module(self, module: types.ModuleType, place: Place, use: Use) -> None:
        is_users = origin(module) is Origin.USER
        for name, inner in use.attributes.items():
            if is_users or name in vars(module):  # A library may add a submodule when it is first used.
                space = self._own_namespace(module, place)
                if self._look_up(space, name, inner) is ABSENT:
                    self._look_up(space, "__getattr__", ANY_USE)
        if use.escapes and is_users:
            self._escape(module, place)

    def _read_attribute(self, x: Any, place: Place, name: str, use: Use, overridden_too: bool = False) -> bool:
        """Visit all that ``x.name`` could give. Returns whether there was anything."""
        is_class = isinstance(x, type)
        found = False
        if not is_class and type(instance_dict(x)) is dict:
            found = self._look_up(self._own_namespace(x, place), name, use) is not ABSENT
        for space in (self._class_namespaces(x) if is_class else []) + self._class_namespaces(type(x)):
            member = self._look_up(space, name, Use() if found else use)
            if member is ABSENT:
                continue
            found, where = True, space.found[name]
            if type(member) is types.MemberDescriptorType and not is_class:
                value = getattr(x, name, ABSENT)
                self._part(place, f"{place.path}.{name}", value, use, "slot_contents({1}, {0})", member)
            elif type(member) is types.FunctionType and not is_class:
                self._call_method(member, where, x, place, _AS_METHOD)
            elif type(member) is property and not is_class:
                self._queue.append((member, where, ANY_USE))
                self._call_method(member.fget, self.probes.read(where.path, "{}.fget", where), x, place, ANY_USE)
            elif hasattr(type(member), "__get__"):
                self._queue.extend([(member, where, ANY_USE), (x, place, ANY_USE)])
            if not overridden_too:
                break
        if not (found or is_special(name)) and has_standard_method(x, name):
            self._read_all_attributes(x, place)
        return found

    def _escape(self, x: Any, place: Place) -> None:
        if self._first_time(id(x), "escaped"):
            self._escaped.append((x, place))

    def _search_escaped(self, x: Any, place: Place) -> None:
        """Read each attribute of `x` that any of the code names, and the operators that its class defines."""
        is_class, is_module = isinstance(x, type), isinstance(x, types.ModuleType)
        kind = x if is_class else type(x)
        own = {} if is_class else instance_dict(x)
        if type(x) is types.FunctionType and not own:
            return
        members = {name: member for space in self._class_namespaces(kind) for name, member in space.entries.items()}
        uses = dict(self._attribute_uses)
        for name, member in members.items():
            if is_special(name) and name not in _NOT_OPERATORS and hasattr(type(member), "__get__"):
                uses[name] = ANY_USE
        if is_class or "__init__" in uses:
            uses |= dict.fromkeys(_CONSTRUCTORS & members.keys(), ANY_USE)
        if dataclasses.is_dataclass(kind):  # A transform takes it apart without naming its fields.
            uses |= {name: ANY_USE for name, value in own.items() if type(value) is np.ndarray}
        if (by_any_name := self._met_getter or any(reads.any_attribute for reads in self._codes)) or is_numerical(x):
            uses |= {name: ANY_USE for name in (*own, *members) if type(name) is str and not is_special(name)}
            self._read_library_slots(x, place)
            if by_any_name and own and self._first_time(id(x), "size"):
                self.probes.test("len({}) == {}", self._own_namespace(x, place).place, len(own), change=Change.FILL)
        for name, use in uses.items():
            if name in ("__dict__", "__weakref__") or not self._first_time(id(x), name, use):
                continue
            if is_module:
                self._look_up(self._own_namespace(x, place), name, use)
            else:
                self._read_attribute(x, place, name, use, overridden_too=True)

    def _read_library_slots(self, x: Any, place: Place) -> None:
        for base in () if isinstance(x, type) else type(x).__mro__:
            if origin_of(base.__module__) is Origin.NUMERICAL and "__slots__" in vars(base):
                for name, slot in vars(base).items():
                    if type(slot) is types.MemberDescriptorType:
                        value = getattr(x, name, ABSENT)
                        self._part(place, f"{place.path}.{name}", value, ANY_USE, "slot_contents({1}, {0})", slot)


def _parameter(f: Any, argument: Argument) -> Use:
    """What the function that `f` calls does with an `argument`, if that function is the user's."""
    code, callee = f.__code__, None
    if argument.is_global:
        callee = f.__globals__.get(argument.callee)
    elif argument.code == code:
        callee = cell_contents(f.__closure__[code.co_freevars.index(argument.callee)])
    if type(callee) is not types.FunctionType or origin(callee) is not Origin.USER or "spec" in vars(callee):
        return ANY_USE
    parameters = callee.__code__.co_varnames[: callee.__code__.co_argcount]
    return reads_of(callee.__code__).variables[parameters[argument.place]] if parameters[argument.place :] else ANY_USE


def _are_positions(keys: Iterable[Any], sequence: Any) -> bool:
    return all(type(key) is int and -len(sequence) <= key < len(sequence) for key in keys)


def _plain_copy(x: Any, depth: int = 0) -> Any:
    """A deep copy of nested lists, tuples and dicts of numbers and text; ABSENT if there is anything else."""
    kind = type(x)
    if kind in _ATOMS or x is None or kind is np.float64:
        return x
    if kind not in (list, tuple, dict) or depth > 4 or (kind is dict and not _ATOMS.issuperset(map(type, x))):
        return ABSENT
    copies = [_plain_copy(item, depth + 1) for item in (x.values() if kind is dict else x)]
    if any(copy is ABSENT for copy in copies):
        return ABSENT
    return dict(zip(x, copies, strict=True)) if kind is dict else kind(copies)
