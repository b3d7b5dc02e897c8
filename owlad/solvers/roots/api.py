"""`root` and `fixed_point`: the solution of an equation, differentiable in its parameters."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from owlad.core.spec import Function, Value, Values
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.comparisons import detach
from owlad.modes.batch import Flags
from owlad.solvers.ops import solution
from owlad.solvers.problem import Problem, join, split
from owlad.solvers.recorded import under_jit
from owlad.solvers.roots.compiled import Code
from owlad.solvers.roots.implicit import OnEquations, implicit_root
from owlad.solvers.roots.scipy_search import METHODS, find_fixed_point, find_root
from owlad.solvers.user_function import UserFunction, array, double, positive


@dataclass
class _Search(OnEquations):
    """Finds the root by ``find(equations, x0)``. The first operand is x0."""

    find: Function

    def solve(self, problem: Problem, args: Values, batched: Flags) -> Values:
        self.code.begin(problem.verify)
        return split(self.find(self.equations(problem, args), join(args[:1])), args[:1])


def _solve(name: str, f: Function, x0: Any, args: Any, find: Function) -> Value:
    function, start = UserFunction(name, f, args), double(array(name, "x0", x0))
    if not start.size:
        raise ShapeError(f"{name}: x0 is empty. It must have at least one entry.")

    def residual(x: Value, *parameters: Value) -> Value:
        y = function.like_state(function([x], parameters), x, "x0")
        return y - x if name == "fixed_point" else y

    plain, code = [detach(p) for p in function.parameters], Code(under_jit())
    (x,) = solution(
        function, _Search(name, code, find), lambda t, *values: [residual(*values)], [], [detach(start)], plain
    )
    x = implicit_root(function, residual, x, function.parameters, code)
    return function.finish(x, x0)


def _limits(name: str, tol: Any, maxiter: Any) -> dict[str, Any]:
    return {"tol": positive(name, "tol", tol), "maxiter": int(min(positive(name, "maxiter", maxiter), 1e5))}


def root(
    f: Function, x0: Any, args: Any = (), *, method: str | None = None, tol: float = 1e-13, maxiter: int = 200
) -> Value:
    """The x near `x0` at which ``f(x, *args)`` is zero.

    It is differentiable in `args` and in whatever `f` captures, by the implicit function theorem:
    dx = −(∂f/∂x)⁻¹ (∂f/∂p) dp. One factorisation of ∂f/∂x serves every direction and order.

    Parameters
    ----------
    x0
        A first guess: a real or complex number or array. `f` returns the same shape.
    method : {"hybr", "lm", "krylov", "anderson", "broyden1", "df-sane"}, optional
        As in `scipy.optimize.root`. By default a small system starts with "hybr", and a large one with Newton's
        method on its sparse Jacobian. Whatever is found is polished, and checked to be a root.
    tol, maxiter
        The method's tolerance, and about how many iterations it may take.

    Returns
    -------
    number or array
        The root alone, with the shape of `x0`.

    Examples
    --------
    >>> import owlad
    >>> sqrt = lambda p: root(lambda x: x**2 - p, 1.0)
    >>> print(sqrt(4.0).round(12), owlad.grad(sqrt)(4.0).round(12))
    2.0 0.25
    """
    if method is not None and method not in METHODS:
        raise ArgumentError(f"root: method must be one of {', '.join(METHODS)}, not {method!r}.")
    return _solve("root", f, x0, args, partial(find_root, method=method, **_limits("root", tol, maxiter)))


def fixed_point(f: Function, x0: Any, args: Any = (), *, tol: float = 1e-13, maxiter: int = 500) -> Value:
    """The x at which ``f(x, *args)`` equals x.

    `f` is iterated from `x0`, and `root`'s search takes over if that is slow or diverges. The
    derivative is that of the fixed point, not of the iteration: dx = (I − ∂f/∂x)⁻¹ (∂f/∂p) dp.
    The parameters and the result are as in `root`.

    Examples
    --------
    >>> import numpy as np, owlad
    >>> dottie = lambda a: fixed_point(lambda x: a * np.cos(x), 0.0)
    >>> print(dottie(1.0).round(6), owlad.grad(dottie)(1.0).round(6))
    0.739085 0.441611
    """
    return _solve("fixed_point", f, x0, args, partial(find_fixed_point, **_limits("fixed_point", tol, maxiter)))
