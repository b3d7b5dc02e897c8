"""SciPy's result objects for a traced problem: each field has its derivative, is a count, or refuses to be used."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from scipy.optimize import OptimizeResult

from owlad.core.level import peek
from owlad.core.spec import Value
from owlad.errors import UnsupportedError
from owlad.solvers.optima.optimum import Optimum
from owlad.tracing.doubts import refused
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import release

_ZERO_AT_A_SOLUTION = ("optimality", "constr_violation", "maxcv")


class Withheld(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for a field that depends on the path of the search, such as BFGS's `hess_inv`. Any use of it raises."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return "<not available with traced values>"

    def _refuse(self, *args: Any, **kw: Any) -> NoReturn:
        raise refused(
            UnsupportedError(
                f"`{self._name}` comes from the solver's iterations, and has no derivative. Compute what you need at "
                "the solution, as with owlad.hessian(fun)(result.x), or solve on owlad.stop_gradient of the data."
            )
        )

    __array__ = __array_ufunc__ = __array_function__ = __getitem__ = __call__ = __float__ = __bool__ = _refuse

    def __getattr__(self, key: str) -> NoReturn:
        if key.startswith("_"):
            raise AttributeError(key)
        self._refuse()


class Result(OptimizeResult):  # type: ignore[misc]
    """SciPy's result, which prints the numbers in its traced fields."""

    def __repr__(self) -> str:
        return repr(OptimizeResult({key: _shown(x) for key, x in self.items()}))


def _shown(x: Any) -> Any:
    return list(map(_shown, x)) if type(x) is list else peek(x)


def count(optimum: Optimum, key: str) -> Any:
    """One of SciPy's counts or flags. It is a Python number, unless `vmap` or `jit` traces it."""
    x = optimum.numbers[key]
    return release(x) if isinstance(x, Traced) else x.item()


def message(optimum: Optimum) -> str:
    """SciPy's message. Text cannot differ between the items of a batch or the calls of a graph."""
    if isinstance(optimum.verdict, Traced):
        return "Under vmap and jit there is no message: see `success` and `status`."
    return optimum.first["message"]


def result_of(optimum: Optimum, fields: dict[str, Callable[[], Value]]) -> OptimizeResult:
    """The fields that SciPy's own result has. Those with a derivative are computed by `fields`."""

    def field(key: str, value: Any) -> Any:
        if key in fields:
            return fields[key]()
        if key in _ZERO_AT_A_SOLUTION:
            measure = np.where(optimum.is_regular, 0, optimum.numbers[key])
            return optimum.finish(np.where(False, optimum.x[0], measure))  # It is traced, so that it can be refused.
        if key in optimum.numbers and optimum.numbers[key].dtype.kind in "biu":
            return count(optimum, key)
        return message(optimum) if key == "message" else value if isinstance(value, str | None) else Withheld(key)

    return Result({key: field(key, value) for key, value in optimum.first.items() if key != "extras"})
