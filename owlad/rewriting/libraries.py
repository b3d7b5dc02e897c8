"""How rewritten code calls what is never rewritten: NumPy, owlad itself, other libraries and compiled code."""

import dis
import functools
import sys
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from owlad.arrays.conversion import holds_traced, pack, plain
from owlad.arrays.handles import Handle
from owlad.core.level import is_live
from owlad.core.spec import Function, Value
from owlad.errors import UnsupportedError
from owlad.rewriting import objects
from owlad.rewriting.engine.rewrite import copy_of, is_library
from owlad.rewriting.table import replacement
from owlad.tracing.callers import package_of
from owlad.tracing.doubts import refused
from owlad.tracing.registry import NUMPY
from owlad.transforms.capture.reflection import Cell
from owlad.transforms.error_hints import way_out

_NESTS = (list, tuple, np.ndarray)
_SMALL_NAMESPACE = 8
_STORE_GLOBAL = dis.opmap["STORE_GLOBAL"]

_CALLED_DIRECTLY = sys.stdlib_module_names | {"numpy", "owlad", "pytest", "_pytest", "IPython"}
"""These take handles as they are, and some of their functions look at the frame of their caller."""

_NEED_REAL_ARRAYS = ("numpy.random", "numpy.ma", "numpy.ctypeslib", "ctypes", "_hashlib", "zlib")


def foreign(g: Any, module: Any) -> Function:
    """What to call for `g`, which is a library's or is compiled."""
    package = package_of(module if type(module) is str else "builtins")
    if (found := replacement(g)) is not None:
        return functools.partial(_with_twins, found) if package == "scipy" else found
    is_direct = package in _CALLED_DIRECTLY and not str(module).startswith(_NEED_REAL_ARRAYS)
    return g if is_direct else functools.partial(call_compiled, g)


def is_users(f: Any) -> bool:
    """Whether `f` is a Python function of the kind that is rewritten."""
    return type(f) is FunctionType and not is_library(f.__globals__.get("__name__") or "")


def _with_twins(function: Function, /, *args: Any, **kw: Any) -> Any:
    return function(*map(_twin, args), **{name: _twin(x) for name, x in kw.items()})


def _twin(x: Any) -> Any:
    """A user's function, or each in a list of them, rewritten. It keeps attributes such as an event's `terminal`."""
    if type(x) in (list, tuple) and x and all(map(callable, x)):
        return type(x)(map(_twin, x))
    if not is_users(function := x.__func__ if type(x) is MethodType else x):
        return x
    twin = objects.resolve(x)
    if (copy := getattr(twin, "__func__", twin)) is not function:
        vars(copy).update(vars(function))
    return twin


def around_twin(wrapper: Any) -> Function:
    """A library's decorator, such as `contextmanager`, round the twin of the function that it wraps."""
    if "dispatch" in wrapper.__dict__ and "registry" in wrapper.__dict__:
        return functools.partial(_single_dispatch, wrapper)
    inner = wrapper.__wrapped__
    cells = [CellType(_twin(inner)) if Cell(x).before.get("value") is inner else x for x in wrapper.__closure__ or ()]
    return copy_of(wrapper, wrapper.__code__, wrapper.__globals__, tuple(cells))


def around_twins(f: Any) -> Function:
    """A function with no source runs as it is. But one that was generated to pass a call on is given the twins.

    Packages make those with `exec`, to give a wrapper a signature, and put what it calls in a namespace of its own.
    """
    names, namespace = f.__code__.co_names, f.__globals__
    if len(namespace) > _SMALL_NAMESPACE or _STORE_GLOBAL in f.__code__.co_code[::2]:
        return f
    twins = {name: _twin(namespace[name]) for name in names if is_users(namespace.get(name)) and _is_apart(f, name)}
    return copy_of(f, f.__code__, namespace | twins, f.__closure__) if twins else f


def _is_apart(f: Any, name: str) -> bool:
    return f.__globals__[name].__globals__ is not f.__globals__


def _single_dispatch(wrapper: Any, /, *args: Any, **kw: Any) -> Any:
    return objects.resolve(wrapper.dispatch(args[0].__class__))(*args, **kw) if args else wrapper(**kw)


def call_ufunc(ufunc: Any, /, *args: Any, **kw: Any) -> Value:
    """NumPy does not look for traced values in a list, and would compute on an array of objects."""
    args = _without_containers(args, "__array_ufunc__")
    for x in args:
        if type(x) in _NESTS and holds_traced(x):
            return ufunc(*[pack(x) if holds_traced(x) else x for x in args], **kw)
    return ufunc(*args, **kw)


def call_dispatched(function: Function, /, *args: Any, **kw: Any) -> Value:
    """Likewise for NumPy's other functions. Some take a list of arrays, so owlad's own form must do the packing."""
    args = _without_containers(args, "__array_function__")
    given = (*args, *kw.values())
    if function in NUMPY and not any(issubclass(type(x), Handle) for x in given) and holds_traced(given):
        return _first_traced(given).__array_function__(function, (), args, kw)
    return function(*args, **kw)


def unboxed(x: Any) -> Any:
    """`x`, or one traced array if it is an object array of traced values."""
    return pack(x) if type(x) is np.ndarray and holds_traced(x) else x


def array_behind(x: Any) -> Any:
    """`x`, or what its own `__array__` gives if that is traced. NumPy would run it as it is, and reject the result."""
    if objects.has_own(x, "__array__") and holds_traced(inner := objects.applied(np.asarray, "__array__", x)):
        return inner
    return x


def _without_containers(args: tuple[Any, ...], protocol: str) -> tuple[Any, ...]:
    """The arguments, with the traced array behind each object of the user's that leaves the call to NumPy."""
    for x in args:
        if objects.INTERCEPTED[type(x)]:
            takes_part = (protocol, "__array_wrap__")
            return tuple(x if any(hasattr(type(x), name) for name in takes_part) else array_behind(x) for x in args)
    return args


def _first_traced(x: Any) -> Value:
    while type(x) in _NESTS:
        x = next(filter(holds_traced, x.flat if type(x) is np.ndarray else x))
    return x


def call_compiled(function: Function, /, *args: Any, **kw: Any) -> Any:
    """Under `traceable` every new array accepts traced values. One that has none must reach C as a real array."""
    try:
        return function(*map(plain, args), **{name: plain(x) for name, x in kw.items()})
    except TypeError as error:
        if not is_cython(function) or is_library(function.__module__) or not is_live((*args, *kw.values())):
            raise
        name = f"{function.__module__}.{function.__qualname__}"
        message = f"{name} is compiled code, which cannot take traced values.\n{way_out(name)}"
        raise refused(UnsupportedError(message)) from error


def is_cython(g: Any) -> bool:
    """Whether `g` is a function that Cython compiled. Each version of Cython has classes of its own for them."""
    return type(g).__name__ in ("cython_function_or_method", "fused_cython_function")
