"""The hooks that the code which `traceable` has rewritten calls. `resolve` decides what runs in place of a callable."""

import ast
import functools
import operator
import sys
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType
from typing import Any

import numpy as np

from owlad.arrays.handles import Array, Scalar
from owlad.core.spec import Function
from owlad.rewriting import objects
from owlad.rewriting.engine.rewrite import Rewrite, is_library
from owlad.rewriting.engine.shipping import texts_behind
from owlad.rewriting.engine.sources import RECEIVED
from owlad.rewriting.engine.trees import locate
from owlad.rewriting.instances import construct, generated_init
from owlad.rewriting.libraries import (
    around_twin,
    around_twins,
    call_compiled,
    call_dispatched,
    call_ufunc,
    foreign,
    is_cython,
    is_users,
)
from owlad.rewriting.objects import INTERCEPTED, View, member
from owlad.rewriting.operators import operate
from owlad.rewriting.python_floats import as_in_python, with_truths
from owlad.rewriting.python_floats import as_index as as_index
from owlad.rewriting.python_floats import as_singleton as as_singleton
from owlad.rewriting.python_floats import counted as counted
from owlad.rewriting.store_syntax import prepare_stores
from owlad.rewriting.stores import make_writable as make_writable
from owlad.rewriting.stores import note_cells as note_cells
from owlad.rewriting.stores import note_store
from owlad.rewriting.stores import writable as writable
from owlad.rewriting.syntax import Redirect
from owlad.rewriting.table import TABLE, replacement
from owlad.tracing.control_releases import is_python_control
from owlad.tracing.rewritten import PROVENANCE
from owlad.transforms.arguments import check_callable, name_of
from owlad.transforms.wrappers import FunctionLike, Transformed


def _transform(tree: ast.Module) -> None:
    prepare_stores(tree, sys.modules[__name__])
    locate(tree)
    Redirect(tree, sys.modules[__name__])


redirected = Rewrite(_transform, order=100, redirects=True)

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split()  # noqa: SIM905
_NAMES = [*_ARITHMETIC, *(f"i{name}" for name in _ARITHMETIC), "lt", "le", "gt", "ge", "eq", "ne"]
_OPERATORS = {name: getattr(operator, f"__{name}__") for name in _NAMES}
_MAY_RAISE = frozenset(name for name in _NAMES if name.endswith(("div", "mod", "pow")))
_COUNTING, _MAY_BE_TRUTH, _BOOL = {"add", "sub", "iadd", "isub"}, {bool, np.bool_, Scalar}, np.dtype(bool)
# A traced value lets "%f" have its float only if it sees that very instruction running.
_FORMAT = lambda a, b: a % b  # noqa: E731

_DRIVERS = tuple(
    f"owlad.{name}" for name in ("transforms", "compiler", "solvers", "scipy", "control", "distributed", "teaching")
)
"""The packages whose functions take a function of the user's."""

_PLAIN_ARRAY = np.zeros(0)

call, current_globals = operator.call, globals


def view(x: Any, name: str) -> Any:
    """`x`, or a stand-in for it if its attribute or special method `name` would run code of the user's."""
    return View(x) if name in INTERCEPTED[type(x)] else x


def posing(x: Any) -> Any:
    """The `x` of ``x.__class__``. A traced array poses as a plain one."""
    return _PLAIN_ARRAY if issubclass(type(x), Array) else view(x, "__class__")


def target(x: Any, name: str) -> Any:
    """`view`, for a store."""
    if name != "__setitem__":
        note_store(x, name)
    elif issubclass(type(x), dict | list):
        note_store(x)
    return View(x) if name in INTERCEPTED[type(x)] else x


def operation(name: str, a: Any, b: Any) -> tuple[Any, ...]:
    """The function and the arguments that give a binary operator's result."""
    if INTERCEPTED[type(a)] or INTERCEPTED[type(b)]:
        return operate, name, a, b
    if name in _MAY_RAISE:
        if type(a) is str and name.endswith("mod"):
            return _FORMAT, a, b
        if type(a) is Scalar or type(b) is Scalar:
            return as_in_python(_OPERATORS[name], a, b)
    elif name in _COUNTING and type(b) in _MAY_BE_TRUTH and (type(b) is not Scalar or b.primal.dtype is _BOOL):
        return with_truths(name, _OPERATORS[name], a, b)
    return _OPERATORS[name], a, b


def resolve(g: Any) -> Any:
    """What to call in place of `g`: its replacement in the table, its rewritten twin, or itself."""
    if type(g) is FunctionType:
        return _resolve_function(g)
    if (entry := TABLE.get(id(g))) is not None:
        return entry[1]
    return _BY_TYPE.get(type(g), _resolve_other)(g)


def _resolve_function(f: Any) -> Function:
    if is_python_control(f.__module__) and id(f.__code__) not in PROVENANCE and (found := replacement(f)) is not None:
        return found
    if (twin := redirected(f)) is not f:
        return twin
    module = f.__globals__.get("__name__") or ""
    if module.startswith("owlad.") and id(f) not in TABLE:
        return functools.partial(_hand_over, f) if module.startswith(_DRIVERS) and "spec" not in f.__dict__ else f
    if not is_library(module):
        return f if id(f.__code__) in PROVENANCE else around_twins(f)
    return around_twin(f) if is_users(f.__dict__.get("__wrapped__")) else foreign(f, module)


def _hand_over(driver: Function, /, *args: Any, **kw: Any) -> Any:
    """Call a function of owlad's, which is not rewritten, with each function among its arguments made traceable."""
    return driver(*map(_if_function, args), **{name: _if_function(x) for name, x in kw.items()})


def _if_function(x: Any) -> Any:
    """A class or an instance may be data, such as a dtype or the parameters of a model, and so is left."""
    is_function = type(x) in (FunctionType, MethodType, BuiltinFunctionType, functools.partial)
    return traceable(x) if is_function or issubclass(type(x), FunctionLike) else x


def _resolve_method(method: Any) -> Function:
    function = method.__func__
    if type(function) is FunctionType and function.__code__.co_filename == "<string>":
        return generated_init(method) or method
    resolved = resolve(function)
    return method if resolved is function else MethodType(resolved, method.__self__)


def _resolve_builtin(g: Any) -> Function:
    owner = g.__self__
    if type(owner) is dict and g.__name__ in ("setdefault", "update"):
        note_store(owner)
    return foreign(g, g.__module__ or type(owner).__module__)


def _resolve_slot(g: Any) -> Function:
    """A special method of a built-in class, such as the ``super().__call__`` of a metaclass."""
    if g.__objclass__ is type and g.__name__ == "__call__":
        return functools.partial(construct, g.__self__)
    entry = TABLE.get(id(vars(g.__objclass__).get(g.__name__)))
    return g if entry is None else MethodType(entry[1], g.__self__)


def _resolve_partial(g: Any) -> Function:
    function = resolve(g.func)
    return g if function is g.func else functools.partial(function, *g.args, **g.keywords)


def _resolve_other(g: Any) -> Any:
    """A class, or an instance that can be called."""
    if issubclass(type(g), FunctionLike):
        return g if type(g) is Traceable else g.around(traceable)
    if (found := replacement(g)) is not None:
        return found
    called = member(type(g), "__call__")
    if called is vars(type)["__call__"]:
        return _resolve_class(g)
    if called is functools.partial.__call__:
        return _resolve_partial(g)
    if type(called) is FunctionType:
        return _resolve_method(MethodType(called, g))
    return foreign(g, g.__module__) if is_cython(g) else g


def _resolve_class(kind: Any) -> Function:
    if is_library(kind.__module__):
        return foreign(kind, kind.__module__)
    is_python = type(member(kind, "__init__")) is FunctionType or type(kind.__new__) is FunctionType
    return functools.partial(construct if is_python else call_compiled, kind)


_BY_TYPE: dict[type, Function] = {
    MethodType: _resolve_method,
    BuiltinFunctionType: _resolve_builtin,
    MethodWrapperType: _resolve_slot,
    functools.partial: _resolve_partial,
    np.ufunc: lambda g: MethodType(call_ufunc, g),
    type(np.sum): lambda g: MethodType(call_dispatched, g),
}

objects.resolve = resolve


class Traceable(Transformed):
    """The function that `traceable` returns."""

    def __getstate__(self) -> Any:
        return super().__getstate__(), texts_behind(self.wrapped)

    def restore(self, state: Any) -> None:
        super().restore(state[0])
        RECEIVED.update(state[1])
        functools.update_wrapper(self, self.wrapped, updated=())

    def __repr__(self) -> str:
        return f"<traceable {self.__name__}>"


def _run(f: Function, /, *args: Any, **kw: Any) -> Any:
    return resolve(f)(*args, **kw)


def traceable(f: Function) -> Function:
    """`f`, with everything that it calls made to accept traced values. It can be used as a decorator.

    `f` and the code that it reaches, in any package, may then use `math`, `cmath`, `float`, `complex`, NumPy's
    constructors and scalar types, and what `owlad.scipy` covers of SciPy, however those were imported. Nothing is
    patched: each function is compiled again from its source, with its calls redirected. One whose source is missing,
    or has changed since it was imported, runs as it is. Outside a transform, the result gives what `f` gives.

    Examples
    --------
    >>> import math, numpy as np, owlad
    >>> def decay(k):
    ...     y = np.zeros(3)
    ...     for i in range(3):
    ...         y[i] = math.exp(-float(k) * i)
    ...     return y.sum()
    >>> owlad.grad(traceable(decay))(0.0)
    np.float64(-3.0)
    """
    check_callable("traceable", f)
    if type(f) is Traceable:
        return f
    function = Traceable(_run, f)
    function.__name__ = name_of(f)
    return functools.update_wrapper(function, f, updated=())
