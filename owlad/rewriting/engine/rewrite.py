"""Give a function a twin that runs rewritten code, with the same globals, closure cells and defaults.

The function's file is compiled twice, as it is and rewritten, and the two trees of code objects are paired. So lambdas
and nested functions are found, and `super()`, private names and line numbers keep their meaning.
"""

import ast
import functools
import sys
import sysconfig
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

from owlad.rewriting.engine.sources import codes_in, compiled, source_of
from owlad.rewriting.engine.trees import copied, locate
from owlad.tracing.callers import package_of
from owlad.tracing.rewritten import PROVENANCE, REDIRECTED, ByCode, Provenance, as_written

_PLACEHOLDER = "\0owlad runtime: "
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")

_LIBRARIES = frozenset(
    {"owlad", "numpy", "scipy", "multipledispatch", "threadpoolctl", "pandas", "xarray", "matplotlib", "h5py", "mpi4py"}
    | {"torch", "jax", "numba", "sympy", "mpmath", "IPython", "pytest", "_pytest"}
)
"""Packages whose code hands arrays to C, or takes floats apart into digits, and so must meet traced values as it is."""


@functools.cache
def is_library(module: str | None) -> bool:
    """Whether the module of this name is one that is never rewritten."""
    package = package_of(module)
    if package in sys.stdlib_module_names:  # A user's module may have such a name, as statistics.py does.
        file = getattr(sys.modules.get(package), "__file__", None)
        return file is None or file.startswith(_STANDARD_LIBRARY)
    return package in _LIBRARIES


def hook(runtime: ModuleType, name: str, *args: ast.expr) -> ast.Call:
    """The syntax of ``runtime.name(*args)``. The module becomes a constant, so the user's globals gain no name."""
    return ast.Call(ast.Attribute(ast.Constant(_PLACEHOLDER + runtime.__name__), name, ast.Load()), list(args), [])


def unhooked(node: Any) -> Any:
    """An expression without the hooks that an earlier rewrite has put round it, each of which gives its operand."""
    while isinstance(node, ast.Call) and is_hook(node.func) and node.args:
        node = node.args[0]
    return node


def is_hook(node: ast.AST) -> bool:
    """Whether `node` is the function of a call that `hook` made, for this rewrite or another."""
    return isinstance(node, ast.Attribute) and isinstance(node.value, ast.Constant) and _is_marked(node.value.value)


def _is_marked(constant: Any) -> bool:
    return type(constant) is str and constant.startswith(_PLACEHOLDER)


def copy_of(f: FunctionType, code: CodeType, namespace: dict[str, Any], closure: Any) -> FunctionType:
    """A function with the name and the defaults of `f`."""
    twin = FunctionType(code, namespace, f.__name__, f.__defaults__, closure)
    twin.__kwdefaults__ = f.__kwdefaults__
    return twin


class Rewrite:
    """A change of syntax that can be applied to functions. Applied to another rewrite's twin, it gives one with both.

    Parameters
    ----------
    transform
        Changes, in place, a module that has the function and whatever encloses it. A node that stands for another
        must copy its location, and a function must keep its name and its free variables. Use `hook` to call owlad.
    order
        Rewrites of lower order come first, and so see the syntax that the user wrote.
    redirects
        Whether this is the rewrite of `traceable`.
    """

    def __init__(self, transform: Callable[[ast.Module], object], order: int, redirects: bool = False) -> None:
        self.transform, self.order, self.redirects = transform, order, redirects
        self._codes = ByCode()

    def __call__(self, f: FunctionType) -> FunctionType:
        """The twin of `f`. It is `f` itself if that is a library's, is rewritten already, or has no source."""
        try:
            code = self._codes[id(f.__code__)]
        except KeyError:
            code = self._codes.keep(f.__code__, self._rewritten(f.__code__, f.__globals__))
        return f if code is None else copy_of(f, code, f.__globals__, f.__closure__)

    def _rewritten(self, code: CodeType, namespace: dict[str, Any]) -> CodeType | None:
        applied: Any = PROVENANCE[id(code)].rewrites if id(code) in PROVENANCE else frozenset()
        is_example = code.co_filename.startswith("<doctest")  # It runs under the name of the module that shows it.
        if self in applied or (is_library(str(namespace.get("__name__"))) and not is_example):
            return None
        if (source := source_of(as_written(code), namespace)) is None:
            return None
        tree, rewrites = copied(source.tree), applied | {self}
        for rewrite in sorted(rewrites, key=lambda rewrite: rewrite.order):
            rewrite.transform(tree)
            locate(tree)
        module = _with_runtimes(compiled(tree, code))
        codes = codes_in(module)
        written = {id(new): source.codes[key] for key, new in codes.items() if key in source.codes}
        _note_provenance(module, written, rewrites, as_written(code))
        new = codes.get(source.key)
        return new if new is not None and new.co_freevars == code.co_freevars else None


def _note_provenance(code: CodeType, written: dict[int, CodeType], rewrites: Any, home: CodeType) -> None:
    for inner in [x for x in code.co_consts if type(x) is CodeType]:
        own = written.get(id(inner))  # What a rewrite added was written nowhere. Its copy lets it be collected.
        PROVENANCE.keep(inner, Provenance(own or inner.replace(), own or home, rewrites))
        if any(rewrite.redirects for rewrite in rewrites):
            REDIRECTED.keep(inner, True)
        _note_provenance(inner, written, rewrites, own or home)


def _with_runtimes(constant: Any) -> Any:
    """A constant, with each placeholder in it replaced by its module."""
    if type(constant) is CodeType:
        return constant.replace(co_consts=tuple(map(_with_runtimes, constant.co_consts)))
    return sys.modules[constant.removeprefix(_PLACEHOLDER)] if _is_marked(constant) else constant
