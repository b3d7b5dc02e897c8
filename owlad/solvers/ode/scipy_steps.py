"""Drive SciPy's ODE solvers over one time interval, on a real vector."""

import contextlib
import threading
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.integrate
import scipy.sparse

from owlad.core.spec import Function, Value
from owlad.errors import ConvergenceError

METHODS = ("LSODA", "Radau", "BDF", "DOP853", "RK45", "RK23")

MAX_STALLS = 30
"""The number of windows of steps in a row, each with next to no progress, after which a solver gives up."""

_WINDOW = 500

_SCIPY = tuple(map(int, scipy.__version__.split(".")[:2]))

# Before SciPy 1.17, LSODA is Fortran with global state. In no version can it run inside itself.
_FORTRAN = _SCIPY < (1, 17)
_ONE_THREAD = threading.Lock() if _FORTRAN else contextlib.nullcontext()
_INSIDE_LSODA = ContextVar("owlad_inside_lsoda", default=False)


@dataclass
class System:
    """The ODE y′ = slope(t, y). Errors call it `what`.

    In the equations for derivatives, ``block(t, y)`` is an n × n matrix that is repeated `repeats` times
    along the diagonal of the Jacobian. The rest of it is nilpotent, and Newton's iteration does
    without it, so an implicit step costs in proportion to the number of derivatives.
    """

    what: str
    slope: Function
    block: Function | None = None
    n: int = 0
    repeats: int = 0


@dataclass
class Stepper:
    """One of SciPy's methods, with its limits. If `bold`, it first tries the longest step allowed."""

    method: str
    rtol: float
    max_step: float
    max_steps: int
    bold: bool = False

    def run(self, system: System, start: float, stop: float, y: np.ndarray, atol: np.ndarray, visit: Function) -> Value:
        """The vector at `stop`. After each step, `visit` is given SciPy's solver.

        The solver's own time is t − `start`, so that it can resolve a fast transient at a late time.
        """
        if self.method == "LSODA" and _INSIDE_LSODA.get():
            return replace(self, method="Radau").run(system, start, stop, y, atol, visit)
        low, high = sorted((start, stop))

        def timed(f: Function) -> Function:
            return lambda elapsed, y: f(np.float64(min(max(start + elapsed, low), high)), y)

        if not np.isfinite(system.slope(np.float64(start), y)).all():
            raise _failed(system, start, "its right-hand side is not finite there")
        options = {"rtol": self.rtol, "atol": atol, "max_step": self.max_step}
        if self.bold:
            options["first_step"] = min(high - low, self.max_step)
        if system.block:
            options |= _jacobian(self.method, system, timed(system.block), len(y))
        make = partial(getattr(scipy.integrate, self.method), timed(system.slope), t_bound=stop - start, **options)
        with _only_lsoda() if self.method == "LSODA" else contextlib.nullcontext(), contextlib.ExitStack() as cleanup:

            def new_solver(elapsed: float, y: np.ndarray) -> Any:
                solver = make(elapsed, y.copy())
                # SciPy's solvers refer to themselves, and would keep the whole problem until the collector ran.
                cleanup.callback(vars(solver).clear)
                if self.method == "LSODA" and _SCIPY in ((1, 17), (1, 18)):
                    cleanup.callback(_free_workspace, solver)
                return solver

            solver, mark, stalls = new_solver(0.0, y), 0.0, 0
            for count in range(1, self.max_steps + 1):
                _step(system, solver, start)
                visit(solver)
                if solver.status == "finished":
                    return solver.y.copy()
                if count % _WINDOW == 0:
                    stalls, mark = stalls + 1 if self._stalled(solver, mark) else 0, solver.t
                    if stalls > MAX_STALLS:
                        break
                    if stalls and self.method == "LSODA":  # After a jump in f, it can be stuck on one tiny step size.
                        solver = new_solver(solver.t, solver.y)
            raise ConvergenceError(
                f"odeint: {system.what} did not converge: {count} steps of {self.method} reached only "
                f"t = {start + solver.t:g}. If the function chatters there, smooth it; if it is stiff, use "
                "method='Radau'; otherwise loosen rtol or raise max_steps."
            )

    def _stalled(self, solver: Any, mark: float) -> bool:
        """Whether the steps since the time `mark` have all but stopped, at a pace that could never finish."""
        advance = abs(solver.t - mark)
        return advance < 1e-3 * abs(solver.t) and advance / _WINDOW * self.max_steps < abs(solver.t_bound - solver.t)


@contextlib.contextmanager
def _only_lsoda() -> Iterator[None]:
    token = _INSIDE_LSODA.set(True)
    try:
        with _ONE_THREAD, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "lsoda: ")  # Its failures become errors.
            yield
    finally:
        _INSIDE_LSODA.reset(token)


def _free_workspace(solver: Any) -> None:
    """Empty a finished LSODA solver's work arrays, of up to n² entries, which SciPy 1.17 and 1.18 never free.

    No view of them is left, since the solver's dense output is a copy.
    """
    integrator = solver._lsoda_solver._integrator
    for array in (integrator.rwork, integrator.iwork):
        array.resize(0, refcheck=False)


def _step(system: System, solver: Any, start: float) -> None:
    before = solver.t
    try:
        solver.step()
    except ValueError as error:
        if "infs or NaNs" not in str(error):
            raise
        raise _failed(system, start + before, "it is no longer finite") from error
    if not np.isfinite(solver.y).all():
        raise _failed(system, start + before, "it is no longer finite")
    if solver.status == "failed" or solver.t == before:
        raise _failed(system, start + before, "no step is short enough to meet the tolerance")


def _failed(system: System, t: float, reason: str) -> ConvergenceError:
    return ConvergenceError(
        f"odeint: {system.what} did not converge at t = {t:g}: {reason}. Check whether the solution "
        "blows up, chatters or leaves the function's domain there; if not, try another method or tolerance."
    )


def _jacobian(method: str, system: System, block: Function, size: int) -> dict[str, Any]:
    """The options that give `method` the block-diagonal Jacobian."""
    n, filled = system.n, system.n * system.repeats

    def banded(t: float, y: np.ndarray) -> np.ndarray:
        rows, columns = np.indices((n, n))
        # Older versions of SciPy want room below the band for the factorisation.
        band = np.zeros((3 * n - 2 if _FORTRAN else 2 * n - 1, n))
        band[n - 1 + rows - columns, columns] = block(t, y)
        return np.pad(np.tile(band, system.repeats), ((0, 0), (0, size - filled)))

    def sparse(t: float, y: np.ndarray) -> Any:
        matrix = scipy.sparse.kron(scipy.sparse.identity(system.repeats), block(t, y), "csc")
        matrix.resize(size, size)
        return matrix

    if method == "LSODA":
        return {"jac": banded, "lband": n - 1, "uband": n - 1}
    return {"jac": sparse} if method in ("Radau", "BDF") else {}
