"""Find a root or a fixed point: SciPy searches, Newton's method polishes, and the result is checked."""

import contextlib
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.optimize

from owlad.core.spec import Function
from owlad.errors import ArgumentError, ConvergenceError, OwladError
from owlad.solvers.roots.acceptance import solved
from owlad.solvers.roots.equations import SMALL, Equations
from owlad.solvers.roots.newton import EPS, newton

METHODS = ("hybr", "lm", "krylov", "anderson", "broyden1", "df-sane")

_MOST_FOR_MINPACK = 1000


def weakly(f: Function) -> Function:
    """A function that calls `f`, for as long as the caller keeps `f` alive.

    SciPy's root finders leave their function in a reference cycle, which would keep its arrays until the collector ran.
    """
    reference: Any = weakref.ref(f)
    return lambda x: reference()(x)


def _check_start(equations: Equations, x0: np.ndarray) -> None:
    if not (np.isfinite(x0).all() and np.isfinite(equations(x0)).all()):
        raise ArgumentError(
            f"{equations.name}: x0, or the function's value there, is not finite. Start from another point."
        )


def _scipy_root(
    equations: Equations, x0: np.ndarray, method: str, is_exact: bool, tol: float, maxiter: int
) -> np.ndarray:
    budget, guide = maxiter * (2 if is_exact else len(x0) + 1), equations.guide
    limits = {"hybr": {"maxfev": budget}, "lm": {"maxiter": budget}, "df-sane": {"maxfev": 20 * maxiter}}
    options, jacobian = limits.get(method, {"maxiter": maxiter}), weakly(guide) if is_exact else None
    return scipy.optimize.root(weakly(equations), x0, (), method, jacobian, tol, options=options).x


def _attempts(method: str | None, size: int) -> Sequence[tuple[str, bool]]:
    """Each method to try, and whether with the exact Jacobian. Differences take another path, which may end better."""
    if method is not None:
        return [(method, True), (method, False)] if method in ("hybr", "lm") else [(method, False)]
    if size <= SMALL:
        return ("hybr", True), ("newton", True), ("lm", True), ("hybr", False)
    return [("newton", True), *(_attempts("hybr", size) if size <= _MOST_FOR_MINPACK else [("krylov", False)])]


def find_root(equations: Equations, x0: np.ndarray, method: str | None, tol: float, maxiter: int) -> np.ndarray:
    """A root, by `method` or else by the first of several methods that reaches one from `x0`."""
    with np.errstate(all="ignore"):  # A trial point may leave the function's domain.
        _check_start(equations, x0)
        for each, is_exact in _attempts(method, equations.size):
            try:
                start = x0 if each == "newton" else _scipy_root(equations, x0, each, is_exact, tol, maxiter)
            except OwladError:
                raise
            except (ValueError, ArithmeticError):  # As `math.log` does there. Newton's method steps back.
                start = x0
            x = newton(equations, start, x0, maxiter)
            if solved(equations, x, x0, tol).all():
                return x
        residual = np.abs(equations.trial(x)).max()
    raise ConvergenceError(
        f"{equations.name}: the solver did not converge: it stopped at {np.array2string(x, precision=6, threshold=6)}, "
        f"with a residual of {residual:.3g}. That is no root, though it may be a jump, a pole or an asymptote. There "
        "may be no solution; if there is one, start nearer to it or raise maxiter."
    )


def find_fixed_point(equations: Equations, x0: np.ndarray, tol: float, maxiter: int) -> np.ndarray:
    """A root of the `equations` f(x) − x = 0. Iteration goes first, so that an attracting one is preferred."""
    x, best, least = x0, x0, np.inf
    with np.errstate(all="ignore"):
        _check_start(equations, x0)
        with contextlib.suppress(OverflowError):
            for _ in range(maxiter):
                step = equations(x)
                size = np.abs(step).max()
                if not size < 1e8 * least:
                    break
                if size < least:
                    best, least = x, size
                elif least <= 8 * EPS * np.abs(best).max():
                    break
                x = x + step
        x = newton(equations, best, x0, maxiter) if least <= 1e-8 * np.abs(best).max() else best
        if solved(equations, x, x0, tol).all():
            return x
    return find_root(equations, best, None, tol, maxiter)
