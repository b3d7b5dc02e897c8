"""`minimize`, with bounds and constraints, and `fmin`."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
from scipy.optimize import LinearConstraint, OptimizeResult

from owlad.core.spec import Function, Value, Values
from owlad.scipy.forms.optimize.minima.calls import (
    covers_minimiser,
    for_scipy,
    number,
    refuse_options,
    vector,
)
from owlad.scipy.forms.optimize.minima.limits import closed, limits, times
from owlad.scipy.forms.optimize.minima.results import count, result_of
from owlad.scipy.forms.optimize.minima.updates import QuietBFGS, with_quiet_updates
from owlad.scipy.frame.arguments import as_tuple
from owlad.scipy.frame.covering import unsupported
from owlad.solvers.optima.optimum import Optimum
from owlad.transforms.grad import grad, hvp
from owlad.transforms.jacobian import hessian, jacobian

_WITH_CONSTRAINTS = ("cobyla", "cobyqa", "slsqp", "trust-constr")
_WITH_BOUNDS = (*_WITH_CONSTRAINTS, "nelder-mead", "powell", "l-bfgs-b", "tnc")
_USES_GRADIENT = ("cg", "bfgs", "l-bfgs-b", "tnc", "slsqp", "trust-constr")
_NEEDS_HESSIAN = ("dogleg", "trust-exact", "trust-ncg", "trust-krylov")
_NEEDS_GRADIENT = (*_NEEDS_HESSIAN, "newton-cg")
_NO_ITERATES = "The iterates have no derivative. Collect them with `callback`."


class Minimisation(NamedTuple):
    """A call of `minimize`. The `given` constraints are dicts, of SciPy's kind or opened."""

    fun: Function
    start: Any
    args: tuple[Any, ...]
    method: Any
    jac: Any
    bounds: Any
    given: list[dict[str, Any]]
    others: dict[str, Any]

    @property
    def helps(self) -> tuple[bool, ...]:
        if self.method in _NEEDS_GRADIENT:
            return (True,)
        is_lacking = not self._has_gradient or not all(map(_has_jacobian, self.given))
        # A callback is to see one run.
        return (
            (True, False) if self.method in _USES_GRADIENT and is_lacking and not self.others["callback"] else (False,)
        )

    @property
    def _has_gradient(self) -> bool:
        return self.jac is True or callable(self.jac)

    def objective(self, x: Value) -> Value:
        result = self.fun(x, *self.args)
        return number("minimize", result[0] if self.jac is True else result)

    def constraints(self, x: Value) -> list[Values]:
        return [_rows(constraint, x.copy()) for constraint in self.given]

    def box(self, n: int) -> Values | None:
        if self.bounds is None:
            return None
        if isinstance(self.bounds, dict):
            return limits("minimize", self.bounds["lb"], self.bounds["ub"], n)
        lower = [-np.inf if low is None else low for low, _ in self.bounds]
        upper = [np.inf if high is None else high for _, high in self.bounds]
        return limits("minimize", np.hstack(lower), np.hstack(upper), n)

    def linearised(self, x: np.ndarray) -> None:
        return None

    def search(self, helped: bool) -> dict[str, Any]:
        arguments = {"jac": self.jac, **self.others}
        if helped and not self._has_gradient:
            arguments["jac"] = for_scipy(grad(self.objective))
        if self.method in _NEEDS_HESSIAN and arguments["hess"] is None and arguments["hessp"] is None:
            if self.method in ("dogleg", "trust-exact"):
                arguments["hess"] = for_scipy(hessian(self.objective))
            else:
                arguments["hessp"] = lambda x, direction, *args: hvp(self.objective)(x, direction)
        constraints = [closed(_with_jacobian(each) if helped else each) for each in self.given]
        if helped and self.method == "trust-constr":
            constraints = list(map(with_quiet_updates, constraints))
            if arguments["hess"] is None and arguments["hessp"] is None:
                arguments["hess"] = QuietBFGS()
        result = scipy.optimize.minimize(
            self.fun,
            self.start,
            self.args,
            self.method,
            bounds=closed(self.bounds),
            constraints=constraints,
            **arguments,
        )
        return result | {"extras": _slsqp_order(self.constraints(np.array(result["x"], float)))}


def _values(constraint: dict[str, Any], x: Value) -> Value:
    if constraint.get("class") is LinearConstraint:
        return times(constraint["A"], x)
    return vector("minimize", "a constraint", constraint["fun"](x, *constraint.get("args", ())))


def _rows(constraint: dict[str, Any], x: Value) -> Values:
    values = _values(constraint, x)
    if "class" in constraint:
        return [values, *limits("minimize", constraint["lb"], constraint["ub"], len(values))]
    return [values, *limits("minimize", 0, 0 if constraint["type"].lower() == "eq" else np.inf, len(values))]


def _has_jacobian(constraint: dict[str, Any]) -> bool:
    return constraint.get("class") is LinearConstraint or callable(constraint.get("jac"))


def _with_jacobian(constraint: dict[str, Any]) -> dict[str, Any]:
    if _has_jacobian(constraint) or "fun" not in constraint:
        return constraint
    return constraint | {"jac": for_scipy(jacobian(partial(_values, constraint)))}


def _slsqp_order(blocks: list[Values]) -> dict[str, np.ndarray]:
    """The row and the side of each of SLSQP's multipliers. An equality has the side 0.

    The equalities come first. Then, for each constraint, come its finite lower limits and its finite upper ones; but
    those of a constraint that also has equalities come last.
    """
    equalities: list[tuple[int, int]] = []
    inequalities: list[tuple[int, int]] = []
    last: list[tuple[int, int]] = []
    start = 0
    for _, lower, upper in blocks:
        rows, is_equal = start + np.arange(len(lower)), lower == upper
        equalities += [(row, 0) for row in rows[is_equal]]
        for side, limit in ((-1, lower), (1, upper)):
            (last if is_equal.any() else inequalities).extend(
                (row, side) for row in rows[np.isfinite(limit) & ~is_equal]
            )
        start += len(rows)
    rows, sides = np.array([*equalities, *inequalities, *last], int).reshape(-1, 2).T
    return {"multiplier_rows": rows, "multiplier_sides": sides.astype(float)}


def _slsqp_multipliers(optimum: Optimum) -> Value:
    """SLSQP's λ, for constraints written as g = 0 or g ≥ 0, and ∇f = Σ λ ∇g."""
    rows, sides = optimum.numbers["multiplier_rows"], optimum.numbers["multiplier_sides"]
    v = np.where((sides == 0) | (sides == optimum.sides[rows]), optimum.v[rows], 0)
    return optimum.finish(np.where(sides == 0, -1, sides) * v + 0.0, of_multipliers=True)


def _gradient(task: Minimisation, x: Value) -> Value:
    return grad(task.objective)(x)


def _all_values(task: Minimisation, x: Value) -> Value:
    parts = [_values(constraint, x.copy()) for constraint in task.given]
    return np.concatenate([np.zeros(0), *parts, *([] if task.bounds is None else [x])])


def _result(optimum: Optimum, method: Any) -> OptimizeResult:
    def by_constraint(rows: Value, of_multipliers: bool = False) -> list[Value]:
        ends = np.cumsum(optimum.sizes).tolist()
        parts = [rows[end - size : end] for size, end in zip(optimum.sizes, ends, strict=True)]
        return [optimum.finish(part, of_multipliers) for part in parts]

    fields = {
        "x": lambda: optimum.finish(optimum.x),
        "fun": lambda: optimum.finish(optimum.evaluate(Minimisation.objective)),
        "jac": lambda: optimum.finish(optimum.evaluate(_gradient)),
    }
    if method == "trust-constr":
        gradient = optimum.evaluate(_gradient)
        slopes = optimum.evaluate(lambda task, x: jacobian(partial(_all_values, task))(x))
        fields |= {
            "grad": lambda: optimum.finish(gradient),
            "lagrangian_grad": lambda: optimum.finish(gradient + optimum.v @ slopes),
            "constr": lambda: by_constraint(optimum.evaluate(_all_values)),
            "jac": lambda: by_constraint(slopes),
        }
    result = result_of(optimum, fields)
    result.update(multipliers=_slsqp_multipliers(optimum), v=by_constraint(optimum.v, of_multipliers=True))
    return result


@covers_minimiser(scipy.optimize.minimize)
def minimize(
    fun: Function,
    x0: Any,
    args: Any,
    method: Any,
    jac: Any,
    hess: Any,
    hessp: Any,
    bounds: Any,
    constraints: Any,
    tol: Any,
    callback: Any,
    options: Any,
) -> OptimizeResult:
    given = [constraints] if isinstance(constraints, dict) else list(constraints or ())
    if not callable(method):
        method = (method or ("slsqp" if given else "bfgs" if bounds is None else "l-bfgs-b")).lower()
        for what, is_ignored in [
            ("constraints", given and method not in _WITH_CONSTRAINTS),
            ("bounds", bounds is not None and method not in _WITH_BOUNDS),
        ]:
            if is_ignored:
                remedy = "That method would ignore them: use SLSQP or trust-constr."
                raise unsupported("scipy.optimize.minimize", f"`{what}` with method={method!r}", remedy)
    refuse_options("minimize", options or {}, {"return_all": _NO_ITERATES})
    others = {"hess": hess, "hessp": hessp, "tol": tol, "callback": callback, "options": options}
    return _result(
        Optimum("minimize", Minimisation(fun, x0, as_tuple(args), method, jac, bounds, given, others)), method
    )


@covers_minimiser(scipy.optimize.fmin)
def fmin(
    func: Function,
    x0: Any,
    args: Any,
    xtol: Any,
    ftol: Any,
    maxiter: Any,
    maxfun: Any,
    full_output: Any,
    disp: Any,
    retall: Any,
    callback: Any,
    initial_simplex: Any,
) -> Any:
    refuse_options("fmin", {"retall": bool(retall)}, {"retall": _NO_ITERATES})
    options = {"xatol": xtol, "fatol": ftol, "maxiter": maxiter, "maxfev": maxfun, "disp": disp}
    options["initial_simplex"] = initial_simplex
    others = {"callback": callback, "options": options}
    task = Minimisation(func, vector("fmin", "x0", x0), tuple(args), "nelder-mead", None, None, [], others)
    optimum = Optimum("fmin", task)
    x = optimum.finish(optimum.x)
    if not full_output:
        return x
    least = optimum.finish(optimum.evaluate(Minimisation.objective))
    return x, least, *(count(optimum, key) for key in ("nit", "nfev", "status"))
