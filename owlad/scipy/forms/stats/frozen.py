"""A multivariate distribution is written once, as a class. SciPy's spellings, frozen or not, all lead to it."""

import inspect
from typing import Any

from owlad.core.spec import Function
from owlad.scipy.frame.coverage import ALSO_LISTED
from owlad.scipy.frame.covering import covers, unsupported

_UNCOVERED = ("cdf", "logcdf", "entropy", "marginal", "rvs")


class Frozen:
    """A distribution with its parameters, any of which may be traced."""

    name: str

    def __getattr__(self, method: str) -> Any:
        if method not in _UNCOVERED:
            raise AttributeError(f"{self.name} with traced parameters has no attribute {method!r}.")

        def refuse(*args: Any, **kw: Any) -> None:
            remedy = "Write it with NumPy, or if no derivative is wanted, pass it owlad.stop_gradient(x)."
            raise unsupported(f"{self.name}.{method}", "parameters", remedy)

        return refuse


def _method_form(method: Function, kind: Function, name: str) -> Function:
    """The form of a `method` that takes the parameters after x. It names those that both SciPy and `kind` know."""

    def form(self: Any, *values: Any) -> Any:
        arguments = dict(zip(names[1:], values, strict=True))
        data = [arguments.pop("x")] if "x" in arguments else []
        arguments.pop("seed", None)  # It serves only rvs, which is refused.
        frozen = kind(**arguments)
        return frozen if name == "__call__" else getattr(frozen, name)(*data)

    known = {"self", "x", "seed", *inspect.signature(kind).parameters}
    names = [key for key in inspect.signature(method).parameters if key in known]
    parameters = [inspect.Parameter(key, inspect.Parameter.POSITIONAL_OR_KEYWORD) for key in names]
    form.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return form


def covers_distribution(dist: Any, kind: Any, methods: list[str], example: Any, thawed: Function) -> None:
    """Route the `methods` of SciPy's `dist` to the class `kind`.

    `example` is one of SciPy's frozen instances, and `thawed` makes a `kind` from any such instance.
    """
    ALSO_LISTED.setdefault("scipy.stats", []).append(kind.name.rpartition(".")[2])
    for name in ["__call__", *methods]:
        method = getattr(type(dist), name)
        covers(method, listed=False)(_method_form(method, kind, name))
    for name in methods:
        if "x" in inspect.signature(getattr(kind, name)).parameters:
            covers(getattr(type(example), name), listed=False)(_frozen_form(thawed, name))


def _frozen_form(thawed: Function, name: str) -> Function:
    return lambda self, x: getattr(thawed(self), name)(x)
