"""Register the form of a minimiser, and call the user's functions for it."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from owlad.core.spec import Function, Value
from owlad.errors import ArgumentTypeError, NonFiniteError, ShapeError
from owlad.rewriting.runtime import traceable
from owlad.scipy.forms.optimize.minima.limits import opened
from owlad.scipy.frame.covering import covers, unsupported
from owlad.scipy.frame.names import public_name
from owlad.scipy.frame.routing import guarded
from owlad.solvers.optima.filters import filters_kept
from owlad.solvers.user_function import array, double
from owlad.tracing.callers import codes_of, users_frames
from owlad.tracing.rewritten import REDIRECTED
from owlad.transforms.capture.lift import Lifted

_HOLD_FUNCTIONS = ("f", "fun", "func", "loss", "constraints")


def covers_minimiser(original: Function) -> Callable[[Function], Function]:
    """As `covers`, for a form that runs if a traced value is among the arguments or captured by one of them.

    The form gets SciPy's default for each parameter that it names, and the other options only if they were given.
    """
    name = public_name(original)
    defaults = {key: p.default for key, p in inspect.signature(original).parameters.items()}

    def register(form: Function) -> Function:
        named = inspect.signature(form).parameters.keys() & defaults.keys()

        def choose(**given: Any) -> Any:
            given = {key: list(x) if isinstance(x, Iterator) else x for key, x in given.items()}
            ours = {key: opened(x) for key, x in given.items()}
            if any(id(code) in REDIRECTED for code in codes_of(users_frames()[:1])):
                ours = {key: _rewritten(x) if key in _HOLD_FUNCTIONS else x for key, x in ours.items()}
            if not Lifted(name, ours).values:
                with filters_kept():
                    return guarded(original)(**given)
            return form(**{key: defaults[key] for key in named - {"kwargs"}} | ours)

        covers(original, callbacks=True)(choose)
        return form

    return register


def _rewritten(x: Any) -> Any:
    """For a call under `traceable`: an argument, with the functions in it made traceable."""
    if isinstance(x, dict):
        return x | {"fun": _rewritten(x["fun"])} if "fun" in x else x
    if type(x) in (list, tuple):
        return list(map(_rewritten, x))
    return traceable(x) if callable(x) else x


def refuse_options(name: str, options: dict[str, Any], remedies: dict[str, str]) -> None:
    """Raise if any of the options that have `remedies` is in use."""
    for key, remedy in remedies.items():
        if options.get(key) is not None and options[key] is not False:
            raise unsupported(f"scipy.optimize.{name}", f"`{key}`", remedy)


def vector(name: str, what: str, x: Any) -> Value:
    """Real numbers of any shape, as a vector in double precision."""
    x = double(array(name, what, x))
    if x.dtype.kind == "c":
        raise ArgumentTypeError(f"{name}: {what} must be real. Use its real and imaginary parts, or its modulus.")
    return np.ravel(x)


def number(name: str, x: Any) -> Value:
    """The result of an objective."""
    x = vector(name, "the objective", x)
    if x.size != 1:
        raise ShapeError(f"{name}: the objective must be one number, but it has {x.size} entries.")
    return x[0]


def for_scipy(derivative: Function) -> Function:
    """One of owlad's derivatives, to help SciPy's search. If it is not finite, the search starts again without help."""

    def finite(x: np.ndarray, *args: Any, **kw: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            result = derivative(np.array(x, float))
        if not np.isfinite(result).all():
            raise NonFiniteError("The derivative of the function is not finite at a point that the solver tried.")
        return result

    return finite
