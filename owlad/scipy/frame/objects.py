"""For the forms of classes: objects that hold traced values, and checks on what they are given.

These forms compute on immutable values, as rules do, so that choosing between exact formulas is not taken for a jump.
"""

import functools
import inspect
from typing import Any, TypeVar

import numpy as np

from owlad.arrays.handles import hold
from owlad.core.level import live
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentTypeError, UnsupportedError
from owlad.maths.ops.assertions import within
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
    holds = within(np.all(condition), low=True, high=True, message=message)
    return x if isinstance(holds, np.bool_) else np.where(holds, x, np.nan)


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


def cover_methods(scipys: type, stand_in: type, names: str) -> None:
    """Let these methods of `stand_in` serve SciPy's own objects too, when an argument is traced."""
    for name in names.split():
        covers(getattr(scipys, name))(getattr(stand_in, name))


@functools.cache
def of_kind(stand_in: type, kind: type) -> type:
    """The class `stand_in`, made a subclass of SciPy's `kind` too, so that `isinstance` answers as it would."""
    return stand_in if issubclass(stand_in, kind) else type(kind.__name__, (stand_in, kind), {"__module__": __name__})
