"""Decide what runs in place of one of SciPy's callables: its traced form, or SciPy's code behind a guard."""

import functools
import importlib
import importlib.util
import inspect
import re
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from owlad.core.level import running
from owlad.core.spec import Function
from owlad.errors import UnsupportedError
from owlad.rewriting.table import registered
from owlad.scipy.frame.arguments import is_traced, plain
from owlad.scipy.frame.covering import call_plainly, named_like
from owlad.scipy.frame.names import public_name
from owlad.tracing.doubts import refused
from owlad.transforms.error_hints import way_out

_ASKS_KIND = re.compile(r"issparse|isspmatrix\w*|isdense")
"""Functions that look only at the class of their argument."""


@functools.cache
def load_forms(part: str) -> None:
    """Register the traced forms for ``scipy.<part>``, if there are any."""
    if importlib.util.find_spec(name := f"owlad.scipy.forms.{part}"):
        importlib.import_module(name)


def route(g: Any, module: str) -> Function | None:
    """What to call for `g`, which SciPy's `module` defines. None leaves it as it is, or to its `__call__`."""
    if part := [*module.split("."), ""][1]:
        load_forms(part)
    if (found := registered(g)) is not None:
        return found
    if isinstance(g, type) and issubclass(g, (tuple, dict, BaseException)):  # Those only hold values.
        return None
    if _ASKS_KIND.fullmatch(getattr(g, "__name__", "")):
        return None
    return guarded(g) if hasattr(g, "__name__") and not isinstance(g, np.ufunc) and callable(g) else None


@functools.lru_cache(4096)
def guarded(original: Any) -> Function:
    """`original`, refusing traced arguments, and traced results of the functions that are passed to it."""

    @named_like(original)
    def call(*args: Any, **kw: Any) -> Any:
        if is_traced(args) or is_traced(kw):
            raise _refusal(original, "traced values")
        if running():
            args = tuple(_watched(original, x) for x in args)
            kw = {name: _watched(original, x) for name, x in kw.items()}
        return call_plainly(original, args, kw)

    return call


def _watched(original: Any, f: Any) -> Any:
    """An argument of `original`. If it is the user's function, it may have captured traced values.

    An iteration in pure Python would run on those, and give the derivative of its steps and not of its solution.
    """
    if type(f) not in (FunctionType, MethodType, functools.partial) or _is_of_a_library(f):
        return f

    @functools.wraps(f)
    def watched(*args: Any, **kw: Any) -> Any:
        result = f(*args, **kw)
        if is_traced(result):
            raise _refusal(original, "a function that gives traced values")
        return plain(result)

    if type(f) is not functools.partial:
        watched.__signature__ = inspect.signature(f)  # type: ignore[attr-defined]  # SciPy counts the parameters.
    return watched


def _is_of_a_library(f: Any) -> bool:
    return type(f) is FunctionType and (f.__module__ or "").partition(".")[0] in ("numpy", "scipy")


def _refusal(original: Any, what: str) -> Exception:
    name = public_name(original)
    return refused(UnsupportedError(f"{name} cannot take {what}, and would lose their derivatives.\n{way_out(name)}"))
