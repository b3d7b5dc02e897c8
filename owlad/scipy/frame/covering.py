"""`covers`, which registers the traced form of one of SciPy's functions, classes or methods."""

import functools
import inspect
from collections.abc import Callable
from inspect import Parameter
from types import MethodType
from typing import Any, TypeVar

import numpy as np

from owlad.arrays.handles import hold
from owlad.core.level import peek, running
from owlad.core.spec import Function, Keywords
from owlad.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from owlad.rewriting.libraries import unboxed
from owlad.rewriting.table import replaces
from owlad.scipy.frame.arguments import is_traced, plain, settle
from owlad.scipy.frame.names import public_name
from owlad.tracing.doubts import refused
from owlad.tracing.ties import REHEARSING
from owlad.tracing.traced import Traced
from owlad.transforms import owl_interface
from owlad.transforms.capture.lift import Lifted

F = TypeVar("F", bound=Function)


def covers(*originals: Any, callbacks: bool = False, listed: bool = True) -> Callable[[F], F]:
    """Register the decorated function or class as the traced form of each of `originals`, and return it unchanged.

    The form runs only when an argument is traced. It names the parameters that it supports, by SciPy's names, and
    gets SciPy's default for each one that has no default of its own. Any other option is refused unless it is at its
    default. `overwrite_*` and `workers` are dropped, and `check_finite` is carried out here, unless the form names
    them. Lists arrive as lists: see `as_array`. Users' arrays arrive as handles, on which a comparison is checked as a
    kink, so a form that chooses between exact formulas should be a `composite`. Its results may be written to.

    A method is given as ``Class.method``, and its form takes `self`. It serves every class that inherits the method.
    The form of a class gets the constructor's arguments, and may return any object.

    With `callbacks`, the form runs whenever a transform does, since a function among the arguments may have captured
    traced values. Unless it is `listed`, the coverage page leaves it out.
    """

    def register(form: F) -> F:
        for original in originals:
            function = original.__func__ if type(original) is MethodType else original
            covered = replaces(function)(_covered(function, form, callbacks))
            covered.listed = listed  # type: ignore[attr-defined]
        return form

    return register


def passes(*originals: Any) -> None:
    """Declare that SciPy's own code for these takes traced values, since it does nothing to them but call NumPy."""
    for original in originals:
        replaces(original)(original)


def unsupported(name: str, what: str, remedy: str) -> UnsupportedError:
    """The error for an option of `name` that a form does not cover. Write ``raise unsupported(...)``."""
    return refused(UnsupportedError(f"{name} cannot take {what} with traced values. {remedy}"))


def named_like(original: Any) -> Callable[[F], F]:
    """`functools.wraps`, for a class too. The wrapper keeps its own module, so it is not taken for SciPy's."""
    return functools.wraps(original, ("__name__", "__qualname__", "__doc__"), ())  # type: ignore[return-value]


def call_plainly(original: Function, args: Any, kw: Keywords) -> Any:
    """SciPy's own function, on arguments that are not traced."""
    if args:
        settle(args[0])
    return original(*map(plain, args), **{name: plain(x) for name, x in kw.items()})


def _covered(original: Any, form: Function, callbacks: bool) -> Function:
    @named_like(original)
    def covered(*args: Any, **kw: Any) -> Any:
        if not (is_traced(args) or is_traced(kw) or (callbacks and _may_capture(original, args, kw))):
            return call_plainly(original, args, kw)
        positional, named = _for_form(original, form, args, kw)
        return hold(form(*positional, **named))

    covered.form = form  # type: ignore[attr-defined]
    covered.callbacks = callbacks  # type: ignore[attr-defined]
    return covered


def _may_capture(original: Any, args: Any, kw: Keywords) -> bool:
    """Whether a function among the arguments may hold traced values. The manual interface has no transform."""
    if running() or REHEARSING.get():  # A form may also have to serve the run that checks it.
        return True
    return owl_interface.is_in_use() and bool(Lifted(public_name(original), (args, kw)).values)


@functools.cache
def _signature(function: Function) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # Compiled code may have none.
        return None


def _for_form(original: Any, form: Function, args: Any, kw: Keywords) -> tuple[list[Any], Keywords]:
    """The arguments of a call of `original`, arranged for `form`."""
    ours = _signature(form) or inspect.Signature()
    theirs = _signature(original) or ours
    given, rest = _by_name(original, theirs, args, kw)
    defaults = {name: p.default for name, p in theirs.parameters.items() if p.default is not p.empty}
    if "check_finite" not in ours.parameters and given.get("check_finite", defaults.get("check_finite")):
        _check_finite(original, list(given.values()))

    args, kw = [], {}
    for name, p in ours.parameters.items():
        if p.kind is Parameter.VAR_POSITIONAL:
            args += rest
            rest = []
        elif p.kind is Parameter.VAR_KEYWORD:
            kw |= given
            given = {}
        else:
            value = given.pop(name, defaults.get(name, p.empty) if p.default is p.empty else p.default)
            if value is p.empty:
                raise ArgumentTypeError(f"{public_name(original)}: missing a required argument: {name!r}")
            if p.kind is Parameter.KEYWORD_ONLY:
                kw[name] = value
            else:
                args.append(value)

    if rest:
        raise unsupported(public_name(original), "so many arguments by position", "Give them by name.")
    for name, value in given.items():
        if not (_is_harmless(name) or (name in defaults and _is_default(value, defaults[name]))):
            shown = f"{name}={value!r}" if isinstance(value, str | int | None) else name
            supported = ", ".join(other for other in ours.parameters if other != "self")
            raise unsupported(public_name(original), f"`{shown}`", f"Leave it out: what is covered is {supported}.")
    return args, kw


def _by_name(original: Any, signature: inspect.Signature, args: Any, kw: Keywords) -> tuple[Keywords, list[Any]]:
    """The arguments that have a name, and those that go to ``*args``."""
    try:
        bound = signature.bind(*map(unboxed, args), **{name: unboxed(x) for name, x in kw.items()})
    except TypeError as error:
        raise ArgumentTypeError(f"{public_name(original)}: {error}") from None
    given: Keywords = {}
    rest = []
    for name, value in bound.arguments.items():
        kind = signature.parameters[name].kind
        if kind is Parameter.VAR_POSITIONAL:
            rest = list(value)
        else:
            given.update(value if kind is Parameter.VAR_KEYWORD else {name: value})
    return given, rest


def _is_harmless(name: str) -> bool:
    """Whether an option cannot change the result. To overwrite an argument is a permission, not a request."""
    return name in ("cls", "check_finite", "workers") or name.startswith("overwrite_")


def _is_default(value: Any, default: Any) -> bool:
    simple = (str, int, float, tuple, np.generic)
    return value is default or (not is_traced(value) and isinstance(value, simple) and bool(np.all(value == default)))


def _check_finite(original: Any, x: Any) -> None:
    """SciPy's check of the arguments. Compiled code does not repeat it, and lets a NaN through to the result."""
    if type(x) in (list, tuple):
        for item in x:
            _check_finite(original, item)
    elif isinstance(x, (Traced, np.ndarray)) and x.dtype.kind in "fc" and not np.isfinite(peek(x)).all():
        raise ArgumentError(f"{public_name(original)}: array must not contain infs or NaNs.")
