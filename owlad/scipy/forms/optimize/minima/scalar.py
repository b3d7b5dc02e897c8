"""`minimize_scalar`, and its older spellings `fminbound`, `brent` and `golden`."""

from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
from scipy.optimize import OptimizeResult

from owlad.core.spec import Function, Value, Values
from owlad.scipy.forms.optimize.minima.calls import covers_minimiser, number
from owlad.scipy.forms.optimize.minima.limits import limits
from owlad.scipy.forms.optimize.minima.results import result_of
from owlad.scipy.frame.arguments import as_tuple
from owlad.solvers.optima.optimum import Optimum


class ScalarMinimisation(NamedTuple):
    """A call of `minimize_scalar`, none of whose methods uses a derivative."""

    fun: Function
    args: tuple[Any, ...]
    bracket: Any
    bounds: Any
    others: dict[str, Any]

    @property
    def helps(self) -> tuple[bool, ...]:
        return (False,)

    @property
    def start(self) -> Any:
        ends = self.bracket if self.bounds is None else self.bounds
        return None if ends is None else max(np.abs(end).max() for end in ends)

    def objective(self, x: Value) -> Value:
        return number("minimize_scalar", self.fun(x[0], *self.args))

    def constraints(self, x: Value) -> list[Values]:
        return []

    def box(self, n: int) -> Values | None:
        return None if self.bounds is None else limits("minimize_scalar", self.bounds[0], self.bounds[1], 1)

    def linearised(self, x: np.ndarray) -> None:
        return None

    def search(self, helped: bool) -> dict[str, Any]:
        return scipy.optimize.minimize_scalar(self.fun, self.bracket, self.bounds, self.args, **self.others)


def _solve(name: str, fun: Function, args: Any, bracket: Any, bounds: Any, **others: Any) -> OptimizeResult:
    optimum = Optimum(name, ScalarMinimisation(fun, as_tuple(args), bracket, bounds, others))
    shape = np.shape(optimum.first["x"])
    fields = {
        "x": lambda: optimum.finish(optimum.x.reshape(shape)),
        "fun": lambda: optimum.finish(optimum.evaluate(ScalarMinimisation.objective).reshape(shape)),
    }
    result = result_of(optimum, fields)
    result.update(v=[] if bounds is None else [optimum.finish(optimum.v)])
    return result


@covers_minimiser(scipy.optimize.minimize_scalar)
def minimize_scalar(
    fun: Function, bracket: Any, bounds: Any, args: Any, method: Any, tol: Any, options: Any
) -> OptimizeResult:
    return _solve("minimize_scalar", fun, args, bracket, bounds, method=method, tol=tol, options=options)


@covers_minimiser(scipy.optimize.fminbound)
def fminbound(func: Function, x1: Any, x2: Any, args: Any, xtol: Any, maxfun: Any, full_output: Any, disp: Any) -> Any:
    options = {"xatol": xtol, "maxiter": maxfun, "disp": int(disp)}
    result = _solve("fminbound", func, tuple(args), None, (x1, x2), options=options)
    return (result.x, result.fun, result.status, result.nfev) if full_output else result.x


@covers_minimiser(scipy.optimize.brent)
def brent(func: Function, args: Any, brack: Any, tol: Any, full_output: Any, maxiter: Any) -> Any:
    result = _solve("brent", func, tuple(args), brack, None, method="brent", tol=tol, options={"maxiter": maxiter})
    return (result.x, result.fun, result.nit, result.nfev) if full_output else result.x


@covers_minimiser(scipy.optimize.golden)
def golden(func: Function, args: Any, brack: Any, tol: Any, full_output: Any, maxiter: Any) -> Any:
    result = _solve("golden", func, tuple(args), brack, None, method="golden", tol=tol, options={"maxiter": maxiter})
    return (result.x, result.fun, result.nfev) if full_output else result.x
