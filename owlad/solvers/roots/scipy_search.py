"""Find a root or a fixed point with SciPy, on a real vector, and check that it is one."""

import contextlib
import weakref
from typing import Any

import numpy as np
import scipy.optimize

from owlad.core.spec import Function
from owlad.errors import ArgumentError, ConvergenceError

METHODS = ("hybr", "lm", "krylov", "anderson", "broyden1", "df-sane")

MAX_DENSE = 300
"""The most unknowns for which a fixed point that iteration has already found is polished by MINPACK."""

_EPS = np.finfo(float).eps
_ACCEPTED = 1e-8


def weakly(f: Function) -> Function:
    """A function that calls `f`, for as long as the caller keeps `f` alive.

    SciPy's root finders leave their function in a reference cycle, which would keep its arrays until the collector ran.
    """
    reference: Any = weakref.ref(f)
    return lambda x: reference()(x)


def _is_root(residual: Function, x: np.ndarray, x0: np.ndarray, tol: float) -> bool:
    """Whether a tiny step in x can change each residual by its own size. SciPy's `success` can be wrong either way."""
    if not (np.isfinite(x).all() and np.isfinite(r := residual(x)).all()):
        return False
    move = max(_ACCEPTED, 100 * tol) * (np.abs(x) + min(np.abs(x0).max() or 1.0, 1.0))
    reach = np.zeros_like(r)
    for signs in np.random.default_rng(0).uniform(-1, 1, (4, len(x))):
        for step in (signs * move, -signs * move):
            with contextlib.suppress(ValueError, ArithmeticError):  # The root may lie on the edge of the domain.
                reach = np.fmax(reach, np.abs(residual(x + step) - r))
            if np.all(np.abs(r) <= reach):
                return True
    return False


def _check_start(name: str, residual: Function, x0: np.ndarray) -> None:
    if not (np.isfinite(x0).all() and np.isfinite(residual(x0)).all()):
        raise ArgumentError(f"{name}: x0, or the function's value there, is not finite. Start from another point.")


def _scipy_root(residual: Function, x0: np.ndarray, method: str, tol: float, maxiter: int) -> np.ndarray:
    budget = maxiter * (len(x0) + 1)
    options = {"hybr": {"maxfev": budget}, "lm": {"maxiter": budget}, "df-sane": {"maxfev": 20 * maxiter}}
    weak = weakly(residual)
    return scipy.optimize.root(weak, x0, method=method, tol=tol, options=options.get(method, {"maxiter": maxiter})).x


def find_root(
    name: str, residual: Function, x0: np.ndarray, methods: tuple[str, ...], tol: float, maxiter: int
) -> np.ndarray:
    """A zero of `residual`, by the first of `methods` that reaches one from `x0`."""
    with np.errstate(all="ignore"):  # A trial point may leave the function's domain.
        _check_start(name, residual, x0)
        for method in methods:
            if _is_root(residual, x := _scipy_root(residual, x0, method, tol, maxiter), x0, tol):
                return x
        raise ConvergenceError(
            f"{name}: the solver did not converge: it stopped at {np.array2string(x, precision=6, threshold=6)}, "
            f"with a residual of {np.abs(residual(x)).max():.3g}. There may be no solution; if there is one, "
            "start nearer to it or raise maxiter."
        )


def find_fixed_point(residual: Function, x0: np.ndarray, tol: float, maxiter: int) -> np.ndarray:
    """A zero of ``residual(x) = f(x) − x``. Iteration goes first, so that an attracting one is preferred."""
    x, best, least = x0, x0, np.inf
    with np.errstate(all="ignore"):
        _check_start("fixed_point", residual, x0)
        with contextlib.suppress(OverflowError):
            for _ in range(maxiter):
                step = residual(x)
                size = np.abs(step).max()
                if not size < 1e8 * least:
                    break
                if size < least:
                    best, least = x, size
                if np.all(np.abs(step) <= _EPS * np.abs(x)):
                    return x + step
                x = x + step
    if len(x0) > MAX_DENSE and least <= tol * np.abs(best).max():
        return best
    methods = ("hybr", "lm") if len(x0) <= MAX_DENSE else ("krylov", "hybr")
    return find_root("fixed_point", residual, best, methods, tol, maxiter)
