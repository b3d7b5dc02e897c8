"""Classify the objects that a guard meets. The user's code is analysed, and a library's is assumed not to change."""

import collections
import dataclasses
import enum
import functools
import os
import sys
import sysconfig
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from owlad.compiler.api.guards.randomness import GENERATORS
from owlad.tracing.callers import is_foreign, package_of
from owlad.tracing.constants.copies import COPY_LIMIT

_DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
COLLECTIONS: tuple[Any, ...] = (list, tuple, collections.deque, set, frozenset, *_DICT_VIEWS)

_NO_ATTRIBUTES: Mapping[str, Any] = types.MappingProxyType({})
_NUMERICAL = frozenset({"numpy", "scipy", "sklearn", "control", "owlad"})
_OTHERS = frozenset({"mpi4py", "pint", "sympy", "mpmath", "jax", "jaxlib", "IPython", "_pytest", "rich", "logging"})
_ENGINE = tuple(f"owlad.{name}." for name in ("core", "tracing", "modes", "arrays", "compiler"))
_STANDARD_LIBRARY = os.path.join(sysconfig.get_path("stdlib"), "")


class Origin(enum.Enum):
    """Where a function or a class comes from."""

    USER = enum.auto()
    """The user, or a package that is not known here. Its bytecode says what it reads."""
    NUMERICAL = enum.auto()
    """A library whose objects hold numbers, such as a spline. Its code may read any of their attributes."""
    STANDARD = enum.auto()
    """The standard library. Its objects are searched for what the user's code reads, or whole if it calls a method."""
    OPAQUE = enum.auto()
    """Another library, or owlad's engine. Its objects are compared by identity."""


def origin_of(module: Any) -> Origin:
    """The origin of what is defined in the module of this name."""
    return _origin_of_module(module) if type(module) is str else Origin.USER


@functools.lru_cache(maxsize=1024)
def _origin_of_module(module: str) -> Origin:
    package = package_of(module)
    # A user's module may have a library's name, as control.py or signal.py does.
    if package in sys.stdlib_module_names and package != "logging":
        file = getattr(sys.modules.get(package), "__file__", None)
        return Origin.STANDARD if file is None or file.startswith(_STANDARD_LIBRARY) else Origin.USER
    if not hasattr(sys.modules.get(package), "__path__"):
        return Origin.USER
    if package in _NUMERICAL:
        return Origin.OPAQUE if module.startswith(_ENGINE) else Origin.NUMERICAL
    return Origin.OPAQUE if package in _OTHERS or is_foreign(module) else Origin.USER


def origin(x: Any) -> Origin:
    """The origin of a function, a module or a class; for any other object, that of its class."""
    if type(x) is types.FunctionType:
        return origin_of(x.__globals__.get("__name__"))
    if isinstance(x, types.ModuleType):
        return origin_of(x.__name__)
    return origin_of((x if isinstance(x, type) else type(x)).__module__)


def is_special(name: str) -> bool:
    """Whether `name` is one of Python's own, such as `__call__`."""
    return name.startswith("__") and name.endswith("__")


def instance_dict(x: Any) -> Mapping[str, Any]:
    """The `__dict__` of an instance, read without running any `__getattr__`. It is empty if there is none."""
    kind: Any = type(x)
    try:
        return _NO_ATTRIBUTES if isinstance(x, type) else kind.__getattribute__(x, "__dict__")
    except AttributeError:
        return _NO_ATTRIBUTES


def has_buffer(x: Any) -> bool:
    """Whether `x` exposes memory that may be written to, as a bytearray or a ctypes number does."""
    try:
        return not memoryview(x).readonly
    except (TypeError, ValueError):
        return False


def has_standard_method(x: Any, name: str) -> bool:
    """Whether `x` inherits this method or property from a class of the standard library that is written in Python."""
    bases = [base for base in type(x).__mro__ if origin_of(base.__module__) is Origin.STANDARD]
    return any(type(vars(base).get(name)) in (types.FunctionType, property) for base in bases)


def is_table(x: Any) -> bool:
    """Whether `x` is labelled data of pandas' or xarray's, which can copy and compare itself."""
    return any(base.__name__ in ("NDFrame", "DataWithCoords") for base in type(x).__mro__)


def is_numerical(x: Any) -> bool:
    """Whether library code, which is not analysed, may compute with any attribute of `x`."""
    if isinstance(x, (type, types.FunctionType, types.ModuleType, np.ufunc, np.dtype, *GENERATORS)) or is_table(x):
        return False
    if origin(x) is Origin.OPAQUE:  # A quantity with units, for one.
        return hasattr(type(x), "__array_ufunc__") and not hasattr(type(x), "__dlpack__")
    has_attributes = bool(instance_dict(x)) or hasattr(type(x), "__slots__")
    return has_attributes and any(origin_of(base.__module__) is Origin.NUMERICAL for base in type(x).__mro__)


def is_compared_by_contents(x: Any) -> bool:
    """Whether an object with the same contents may take the place of `x`, without a new recording."""
    if type(x) is types.FunctionType:
        is_closure = origin(x) is not Origin.OPAQUE and x.__closure__ is not None
        return "spec" not in vars(x) and (origin(x) is Origin.USER or is_closure)
    if isinstance(x, np.ndarray):
        return x.nbytes <= COPY_LIMIT
    if isinstance(x, (dict, *COLLECTIONS, types.MethodType, types.SimpleNamespace, functools.partial)) or is_table(x):
        return True
    has_equality = type(x).__eq__ is not object.__eq__ and not isinstance(x, type)
    return has_equality and (dataclasses.is_dataclass(x) or is_numerical(x))
