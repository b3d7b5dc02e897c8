"""Let a script draw traced values with matplotlib. A picture has no derivative, so it shows their present values."""

import functools
import weakref
from typing import Any

from owlad.arrays.conversion import plain, value_of
from owlad.core.level import is_live, running
from owlad.core.spec import Function
from owlad.errors import UnsupportedError
from owlad.tracing.doubts import refused
from owlad.transforms.extra_runs import items_of

_DRAWS = frozenset(
    [
        "plot",
        "semilogx",
        "semilogy",
        "loglog",
        "step",
        "stem",
        "scatter",
        "bar",
        "errorbar",
        "fill",
        "fill_between",
        "axhline",
        "axvline",
        "hlines",
        "vlines",
        "arrow",
        "text",
        "annotate",
        "axis",
        "xlim",
        "ylim",
        "set_xlim",
        "set_ylim",
    ]
)
_READS = frozenset({"get_data", "get_xdata", "get_ydata", "get_xydata"})

_OF_TRACED: weakref.WeakSet[Any] = weakref.WeakSet()
"""The lines that show traced values."""


def route(g: Any, module: str) -> Function | None:
    """What to call for `g`, which matplotlib's `module` defines. None leaves it as it is."""
    name = getattr(g, "__name__", None)
    if name in _DRAWS and module.startswith(("matplotlib.pyplot", "matplotlib.axes")):
        return functools.partial(_draw, g)
    return functools.partial(_read, g) if name in _READS and module == "matplotlib.lines" else None


def _shown(x: Any) -> Any:
    if not is_live(x):
        return plain(x)
    return type(x)(map(_shown, x)) if type(x) in (list, tuple) else items_of([value_of(x)], 0)[0][()]


def _draw(original: Function, /, *args: Any, **kw: Any) -> Any:
    result = original(*map(_shown, args), **{name: _shown(x) for name, x in kw.items()})
    if is_live((*args, *kw.values())):
        _OF_TRACED.update(x for x in (result if type(result) is list else [result]) if hasattr(x, "get_ydata"))
    return result


def _read(original: Function, line: Any, /, *args: Any, **kw: Any) -> Any:
    if line in _OF_TRACED and running():
        message = "A line of matplotlib's has only the values of what it drew, without their derivatives."
        raise refused(UnsupportedError(f"{message} Use the arrays that were drawn."))
    return original(line, *args, **kw)
