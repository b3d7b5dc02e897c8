"""Drive SciPy's ODE solvers over one stretch of time, on a real vector."""

import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.integrate
import scipy.sparse

from owlad.builders.registry import Function
from owlad.errors import ConvergenceError

METHODS = ("LSODA", "Radau", "BDF", "DOP853", "RK45", "RK23")

# Before SciPy 1.17, LSODA keeps its state in globals, so a second one cannot run inside the first.
_REENTRANT = tuple(map(int, scipy.__version__.split(".")[:2])) >= (1, 17)
_LSODA = threading.Lock()


@dataclass
class System:
    """y′ = slope(t, y), named `what` in errors.

    In the equations for derivatives, ``block(t, y)`` is an n × n matrix that stands `repeats` times
    down the diagonal of the Jacobian. The rest of it is nilpotent, and Newton's iteration does
    without it, so an implicit step costs in proportion to the number of derivatives.
    """

    what: str
    slope: Function
    block: Function | None = None
    n: int = 0
    repeats: int = 0


@dataclass
class Stepper:
    """One of SciPy's methods, with its limits."""

    method: str
    rtol: float
    max_step: float
    max_steps: int

    def steps(self, system: System, start: float, stop: float, y: np.ndarray, atol: np.ndarray) -> Iterator[Any]:
        """SciPy's solver after each step. Its clock reads t − `start`, to resolve a fast transient at a late time."""
        exclusive = self.method == "LSODA" and not _REENTRANT
        locked = exclusive and _LSODA.acquire(blocking=False)
        method = "Radau" if exclusive and not locked else self.method
        low, high = sorted((start, stop))

        def timed(f: Function) -> Function:
            return lambda elapsed, y: f(np.float64(min(max(start + elapsed, low), high)), y)

        try:
            if not np.isfinite(system.slope(np.float64(start), y)).all():
                raise _failed(system, start, "its right-hand side is not finite there")
            options = _jacobian(method, system, timed(system.block), len(y)) if system.block else {}
            solver = getattr(scipy.integrate, method)(
                timed(system.slope), 0.0, y, stop - start, rtol=self.rtol, atol=atol, max_step=self.max_step, **options
            )
            for _ in range(self.max_steps):
                _step(system, solver, start)
                yield solver
                if solver.status == "finished":
                    return
            raise ConvergenceError(
                f"odeint: {system.what} did not converge: {self.max_steps} steps of {method} reached only "
                f"t = {start + solver.t:g}. Use method='Radau' if it is stiff, loosen rtol, or raise max_steps."
            )
        finally:
            if locked:
                _LSODA.release()


def _step(system: System, solver: Any, start: float) -> None:
    before = solver.t
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "lsoda: ")
            message = solver.step()
    except ValueError as error:
        if "infs or NaNs" not in str(error):
            raise
        raise _failed(system, start + before, "it is no longer finite") from error
    if not np.isfinite(solver.y).all():
        raise _failed(system, start + before, "it is no longer finite")
    if solver.status == "failed" or solver.t == before:
        raise _failed(system, start + before, (message or "the step size has fallen to zero").rstrip("."))


def _failed(system: System, t: float, reason: str) -> ConvergenceError:
    return ConvergenceError(
        f"odeint: {system.what} did not converge at t = {t:g}: {reason}. Check whether the solution "
        "blows up or leaves the function's domain there; if not, try another method or tolerance."
    )


def _jacobian(method: str, system: System, block: Function, size: int) -> dict[str, Any]:
    """The options that give `method` the block-diagonal Jacobian."""
    n, filled = system.n, system.n * system.repeats

    def banded(t: float, y: np.ndarray) -> np.ndarray:
        rows, columns = np.indices((n, n))
        # Older versions of SciPy want room below the band for the factorisation.
        band = np.zeros((2 * n - 1 if _REENTRANT else 3 * n - 2, n))
        band[n - 1 + rows - columns, columns] = block(t, y)
        return np.pad(np.tile(band, system.repeats), ((0, 0), (0, size - filled)))

    def sparse(t: float, y: np.ndarray) -> Any:
        matrix = scipy.sparse.kron(scipy.sparse.identity(system.repeats), block(t, y), "csc")
        matrix.resize(size, size)
        return matrix

    if method == "LSODA":
        return {"jac": banded, "lband": n - 1, "uband": n - 1}
    return {"jac": sparse} if method in ("Radau", "BDF") else {}
