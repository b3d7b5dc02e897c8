"""`covers`, which registers the traced form of a function of python-control's, and what all forms share."""

import copy
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

import control as ct
import numpy as np

from owlad.arrays.conversion import SCALARS
from owlad.control.derivative_checks import Deferred
from owlad.core.level import is_live, known, live, open_levels, running
from owlad.core.spec import Function, Keywords, Value
from owlad.errors import ArgumentTypeError, UnsupportedError
from owlad.modes.batch import Batch
from owlad.scipy.frame.covering import unsupported
from owlad.tracing.doubts import refused
from owlad.tracing.traced import Traced
from owlad.transforms.capture.lift import Lifted
from owlad.transforms.extra_runs import items_of

F = TypeVar("F", bound=Function)

Aliases = dict[str, tuple[list[str], list[str]]]
"""For a parameter, its other names and its former ones, as python-control lists them."""


class Form(NamedTuple):
    """What runs in place of a function of python-control's when an argument is traced."""

    function: Function
    aliases: Aliases
    is_sharper: bool


FORMS: dict[Any, Form] = {}


def covers(*originals: Any, aliases: Aliases | None = None, is_sharper: bool = False) -> Callable[[F], F]:
    """Register the decorated function, which has their signature, as the traced form of each of `originals`.

    A form `is_sharper` if it is exact where python-control is coarse. It then also serves the plain runs by which
    owlad checks a derivative, which would otherwise find another function.
    """

    def register(form: F) -> F:
        FORMS.update(dict.fromkeys(originals, Form(form, aliases or {}, is_sharper)))
        return form

    return register


def without_aliases(name: str, kw: Keywords, aliases: Aliases) -> Keywords:
    """The keywords under the names that the signature gives them."""
    names = {alias: key for key, (others, former) in aliases.items() for alias in (*others, *former)}
    renamed = {names.get(key, key): value for key, value in kw.items()}
    if len(renamed) < len(kw):
        raise ArgumentTypeError(f"{name}: an argument is given under two of its names, among {list(kw)}. Keep one.")
    return renamed


def public_name(g: Any) -> str:
    """A name such as ``control.place``, or ``control.optimal.solve_ocp``."""
    name = g.__qualname__.removesuffix(".__init__")
    return f"control.{name}" if hasattr(ct, name.partition(".")[0]) else f"{g.__module__}.{name}"


class Withheld(Deferred):
    """Numbers that were found from plain values. They can be drawn and printed, but not computed with."""

    __slots__ = ("shown",)

    def __init__(self, name: str, shown: np.ndarray) -> None:
        def refuse() -> None:
            message = f"{name} takes traced systems for drawing only: the numbers that it gives have no derivatives."
            raise refused(UnsupportedError(f"{message} Use control.frequency_response, poles or zeros for those."))

        super().__init__(refuse, shown.shape, shown.dtype)
        self.shown = shown

    def __repr__(self) -> str:
        return repr(self.shown)

    def __str__(self) -> str:
        return str(self.shown)


_HOLDERS = (ct.LTI, ct.TimeResponseData, ct.NyquistResponseData, ct.PoleZeroData)
"""The classes that keep their numbers in attributes. Their functions only read those."""


def is_traced(args: Any) -> bool:
    """Whether any of `args` holds a value that is traced now. A function may have captured one."""
    pending, others = list(args), []
    for x in pending:  # The list grows as it is read.
        kind = type(x)
        if kind in SCALARS or kind is str or x is None:
            continue
        if issubclass(kind, Traced | np.ndarray):
            if kind is Withheld or is_live(x):
                return True
        elif issubclass(kind, list | tuple | dict):
            pending += x.values() if issubclass(kind, dict) else x
        elif issubclass(kind, _HOLDERS):
            pending += [part for part in vars(x).values() if type(part) is not FunctionType]
        else:
            others.append(x)
    return bool(others) and running() and bool(Lifted("traceable", others).values)


def snapshot(x: Any, read: Function = lambda x: items_of([x], 0)[0]) -> Any:
    """`x` with plain values in place of traced ones: by default the present ones, of a batch's first item."""
    kind = type(x)
    if kind is Withheld:
        return x.shown
    if issubclass(kind, Traced):
        return np.array(read(live(x)))[()]
    if kind is np.ndarray and x.dtype.kind == "O":
        return np.frompyfunc(lambda item: snapshot(item, read), 1, 1)(x, out=np.empty(x.shape, object))
    if issubclass(kind, list) or kind is tuple:
        return kind([snapshot(item, read) for item in x])
    if kind is dict:
        return {key: snapshot(item, read) for key, item in x.items()}
    if issubclass(kind, (*_HOLDERS, ct.InputOutputSystem)):
        twin = copy.copy(x)
        vars(twin).update(snapshot(vars(x), read))
        return twin
    return x


def known_snapshot(x: Any, name: str, what: str) -> Any:
    """`snapshot`, for a choice that sets the shape of a result. A graph guards it, and a batch cannot make it."""
    if any(isinstance(level, Batch) for level in open_levels()):
        raise unsupported(name, f"its default {what} under vmap,", f"They would differ between items: give the {what}.")
    return snapshot(x, known)


def is_plain(x: Value) -> bool:
    """Whether an array is the same wherever the function is evaluated, so that its zeros may be relied on."""
    return not is_live(x)


def is_zero(x: Any) -> bool:
    """Whether a number or an array is zero, and has no derivative."""
    return is_plain(x) and not np.any(x)
