"""`least_squares` and `leastsq`. Their derivatives use the full Hessian of the cost, so residuals may be large."""

from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
from scipy.optimize import OptimizeResult

from owlad.core.spec import Function, Value, Values
from owlad.scipy.forms.optimize.minima.calls import covers_minimiser, for_scipy, refuse_options, vector
from owlad.scipy.forms.optimize.minima.limits import closed, lower_and_upper
from owlad.scipy.forms.optimize.minima.results import Withheld, count, message, result_of
from owlad.scipy.forms.optimize.minima.squares import NO_SPARSITY, cost, covariance, weighted_jacobian
from owlad.scipy.frame.arguments import as_tuple
from owlad.solvers.optima.optimum import Optimum
from owlad.solvers.optima.verdicts import Verdict
from owlad.solvers.optima.zeros import sparing_zeros
from owlad.solvers.undefined import distinct
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import release
from owlad.transforms.grad import grad
from owlad.transforms.jacobian import jacobian

_MOST_ENTRIES = 2 * 10**7


class Fit(NamedTuple):
    """A call of `solver`, which gets this task and a Jacobian, and calls one of SciPy's functions."""

    solver: Function
    fun: Function
    start: Any
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    jac: Any
    bounds: Any
    options: dict[str, Any]
    spares_zeros: bool = False

    @property
    def helps(self) -> tuple[bool, ...]:
        return (False,) if callable(self.jac) or self.options.get("callback") else (True, False)

    def residuals(self, x: Value) -> Value:
        def at(x: Value) -> Value:
            return vector("least_squares", "the residuals", self.fun(x, *self.args, **self.keywords))

        return sparing_zeros(at, x) if self.spares_zeros else at(x)

    def objective(self, x: Value) -> Value:
        return cost(self.residuals(x), self.options)

    def jacobian(self, x: Value) -> Value:
        return weighted_jacobian(self.residuals, x, self.options)

    def covariance(self, x: Value) -> Value:
        return covariance(self.jacobian(x))

    def constraints(self, x: Value) -> list[Values]:
        return []

    def box(self, n: int) -> Values | None:
        return lower_and_upper("least_squares", self.bounds, n)

    def linearised(self, x: np.ndarray) -> tuple[Value, Value] | None:
        r = self.residuals(x.copy())
        return (r, jacobian(self.residuals, mode="forward")(x)) if r.size * x.size <= _MOST_ENTRIES else None

    def exact_jacobian(self) -> Function:
        return for_scipy(jacobian(self.residuals, mode="forward"))

    def search(self, helped: bool) -> dict[str, Any]:
        return self.solver(self, self.exact_jacobian() if helped else None)


def solve_fit(name: str, task: Fit) -> Optimum:
    """The solution. If its derivatives are not finite, zeros among the data may be all that is to blame."""
    optimum = Optimum(name, task)
    return (
        Optimum(name, task._replace(spares_zeros=True)) if Verdict.NOT_FINITE in distinct(optimum.verdict) else optimum
    )


def fit_result(optimum: Optimum) -> OptimizeResult:
    """The result of `least_squares` or `lsq_linear`."""
    fields = {
        "x": lambda: optimum.finish(optimum.x),
        "cost": lambda: optimum.finish(optimum.evaluate(Fit.objective)),
        "fun": lambda: optimum.finish(optimum.evaluate(Fit.residuals)),
        "jac": lambda: optimum.finish(optimum.evaluate(Fit.jacobian)),
        "grad": lambda: optimum.finish(optimum.evaluate(lambda task, x: grad(task.objective)(x))),
        "active_mask": lambda: release(optimum.sides if optimum.sizes else np.zeros(optimum.x.shape, int)),
    }
    result = result_of(optimum, fields)
    result.update(v=[optimum.finish(optimum.v)] if optimum.sizes else [])
    return result


def _least_squares(task: Fit, exact: Function | None) -> dict[str, Any]:
    arguments = {"args": task.args, "kwargs": task.keywords, **task.options}
    return scipy.optimize.least_squares(task.fun, task.start, exact or task.jac, closed(task.bounds), **arguments)


@covers_minimiser(scipy.optimize.least_squares)
def least_squares(fun: Function, x0: Any, jac: Any, bounds: Any, args: Any, **options: Any) -> OptimizeResult:
    refuse_options("least_squares", options, NO_SPARSITY)
    keywords = options.pop("kwargs", None) or {}
    task = Fit(_least_squares, fun, x0, tuple(args), keywords, jac, bounds, options)
    return fit_result(solve_fit("least_squares", task))


def details(optimum: Optimum) -> tuple[dict[str, Any], str, Any]:
    """The `infodict`, the message and the flag that `leastsq` and `curve_fit` give with `full_output`."""
    info: dict[str, Any] = {key: Withheld(key) for key in optimum.first["info"]}
    info["fvec"] = optimum.finish(optimum.evaluate(Fit.residuals))
    info |= {key: count(optimum, key) for key in ("nfev", "njev") if key in optimum.numbers}
    return info, message(optimum), count(optimum, "status")


def as_result(x: np.ndarray, matrix: np.ndarray | None, info: dict[str, Any], text: str, flag: int) -> dict[str, Any]:
    """The full output of `leastsq` or `curve_fit`, as a task's result. A covariance that is missing is infinite."""
    extras = {"covariance": np.full((x.size, x.size), np.inf) if matrix is None else matrix}
    counts: dict[str, int] = {key: info[key] for key in ("nfev", "njev") if key in info}
    return {
        "x": x,
        "status": flag,
        "success": 1 <= flag <= 4,
        "message": text,
        "info": info,
        "extras": extras,
        **counts,
    }


def or_scipys(optimum: Optimum, matrix: Value) -> Value:
    """A covariance. It is SciPy's at a point with no derivative, and infinite where SciPy could not estimate it."""
    scipys = optimum.numbers["covariance"]
    return np.where(optimum.is_regular & np.isfinite(scipys), matrix, scipys)


def _leastsq(task: Fit, exact: Function | None) -> dict[str, Any]:
    options = task.options | ({"Dfun": exact, "col_deriv": False} if exact else {"Dfun": task.jac})
    output = scipy.optimize.leastsq(task.fun, task.start, task.args, **options)
    return as_result(*output) if options["full_output"] else as_result(output[0], None, {}, "", output[1])


@covers_minimiser(scipy.optimize.leastsq)
def leastsq(func: Function, x0: Any, args: Any, Dfun: Any, full_output: Any, **options: Any) -> tuple[Any, ...]:
    options["full_output"] = full_output
    optimum = solve_fit("leastsq", Fit(_leastsq, func, x0, as_tuple(args), {}, Dfun, (-np.inf, np.inf), options))
    x = optimum.finish(optimum.x)
    if not full_output:
        return x, count(optimum, "status")
    scipys = optimum.numbers["covariance"]
    if not isinstance(scipys, Traced) and np.isinf(scipys).all():
        return x, None, *details(optimum)
    return x, optimum.finish(or_scipys(optimum, optimum.evaluate(Fit.covariance))), *details(optimum)
