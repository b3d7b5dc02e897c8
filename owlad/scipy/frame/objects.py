"""For the forms of classes: objects that hold traced values, and checks on what they are given.

These forms compute on immutable values, as rules do, so that choosing between exact formulas is not taken for a jump.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from owlad.arrays.handles import hold
from owlad.core.level import live
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentTypeError, UnsupportedError
from owlad.maths.ops.assertions import required
from owlad.scipy.frame.arguments import as_array
from owlad.scipy.frame.covering import covers
from owlad.tracing.doubts import refused

F = TypeVar("F", bound=Function)


def doubles(x: Any) -> Value:
    """The immutable value of an argument, in double precision."""
    x = live(as_array(x))
    dtype = np.complex128 if x.dtype.kind == "c" else np.float64
    return x if x.dtype == dtype else x.astype(dtype)


def reals(name: str, argument: str, x: Any) -> Value:
    """`doubles`, for an argument that may not be complex."""
    x = doubles(x)
    if x.dtype.kind == "c":
        raise ArgumentTypeError(f"{name}: `{argument}` must be real. Pass its real and imaginary parts separately.")
    return x


def kept(x: Value) -> Value:
    """`x` as an attribute of an object: an array of its own, which the user may write to."""
    return hold(x.copy() if type(x) is np.ndarray else x)


def holding(form: F) -> F:
    """Let a form that computes on immutable values give arrays that the user may write to."""

    @functools.wraps(form)
    def call(*args: Any, **kw: Any) -> Any:
        return hold(form(*args, **kw))

    return call  # type: ignore[return-value]


def provided(x: Value, condition: Value, message: str) -> Value:
    """`x`, or an error unless `condition` is true throughout. A batch and compiled code make this check too."""
    one = required(np.all(condition).astype(np.float64), message=message)
    # A graph keeps only what its results depend on.
    return x if isinstance(one, np.float64) else np.where(one == 1, x, False)


class StandIn:
    """The first base of a subclass of SciPy's class, whose attributes may be traced.

    SciPy's own methods cannot work on those, so each one that the subclass does not define is refused.
    """

    def __init_subclass__(cls) -> None:
        scipys = next(kind for kind in cls.__mro__ if kind.__module__.startswith("scipy."))
        ours = {name for kind in cls.__mro__[: cls.__mro__.index(StandIn)] for name in vars(kind)}
        for name, _ in inspect.getmembers(scipys, inspect.isroutine):
            if name[0] != "_" and name not in ours:
                setattr(cls, name, _refusal(scipys.__name__, name))

    def __reduce__(self) -> Any:
        # Pickle could not find a class that `of_kind` made.
        bases = type(self).__bases__
        kinds = bases[::-1] if type(self).__module__ == __name__ else (type(self), object)
        return _blank, kinds, (None, attributes(self))


def _blank(stand_in: type, kind: type) -> Any:
    return object.__new__(of_kind(stand_in, kind))


def _refusal(kind: str, name: str) -> Function:
    def refuse(self: Any, *args: Any, **kw: Any) -> None:
        members = inspect.getmembers(type(self), inspect.isfunction)
        covered = ", ".join(other for other, f in members if other[0] != "_" and f.__name__ != "refuse")
        raise refused(
            UnsupportedError(
                f"{kind}.{name} cannot take an object that was made from traced values. What is covered is: {covered}. "
                "If no derivative is wanted, make the object from owlad.stop_gradient(x)."
            )
        )

    return refuse


def _check_inherits(self: Any, scipys: type, name: str) -> None:
    """SciPy's classes share methods, and differ in the private ones that those call. A form knows only one class."""
    others = [kind for kind in type(self).__mro__ if not kind.__module__.startswith(("scipy.", "owlad.", "builtins"))]
    hooks = {key for kind in others for key in vars(kind) if key[0] == "_" != key[1] and key[:5] != "_abc_"}
    if not isinstance(self, scipys) or any(callable(getattr(scipys, key, None)) for key in hooks):
        message = f"{type(self).__name__}.{name} cannot take traced values, since it is not {scipys.__name__}'s own."
        raise refused(UnsupportedError(f"{message} Write it with NumPy, or give it rules with owlad.builders."))


def cover_methods(scipys: type, stand_in: type, names: str) -> None:
    """Let these methods of `stand_in` serve SciPy's own objects too, when an argument is traced."""

    def cover(name: str) -> None:
        @covers(getattr(scipys, name))
        @functools.wraps(form := getattr(stand_in, name))
        def method(self: Any, *args: Any, **kw: Any) -> Any:
            _check_inherits(self, scipys, name)
            return form(self, *args, **kw)

    for name in names.split():
        cover(name)


def covers_class(scipys: Any) -> Callable[[F], F]:
    """`covers`, for a form that gives a `StandIn`. It also serves the ``super().__init__`` of a user's subclass."""

    def register(form: F) -> F:
        def initialise(self: Any, *args: Any, **kw: Any) -> None:
            _check_inherits(self, scipys, "__init__")
            made = form(*args, **kw)
            stand_in: Any = next(kind for kind in type(made).__mro__ if StandIn in kind.__bases__)
            self.__class__ = of_kind(stand_in, self.__class__)
            for name, value in attributes(made).items():
                object.__setattr__(self, name, value)

        parameters = inspect.signature(form).parameters.values()
        receiver = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        initialise.__signature__ = inspect.Signature([receiver, *parameters])  # type: ignore[attr-defined]
        covers(scipys.__init__, listed=False)(initialise)
        return covers(scipys)(form)

    return register


def attributes(x: Any) -> dict[str, Any]:
    """The attributes of an instance, those in slots included."""
    state = object.__getstate__(x)
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state or {})  # type: ignore[call-overload]


@functools.cache
def of_kind(stand_in: Any, kind: Any) -> Any:
    """The subclass of `kind` whose methods are those of `stand_in`, except the ones that a user has defined."""
    if issubclass(stand_in, kind):
        return stand_in
    if issubclass(kind, stand_in):
        return kind
    return type(kind.__name__, (kind, stand_in), {"__module__": __name__})
