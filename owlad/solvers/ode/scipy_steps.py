"""Drive SciPy's ODE solvers over one time interval, on a real vector."""

import contextlib
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.integrate

from owlad.core.spec import Function, Value
from owlad.errors import ConvergenceError
from owlad.solvers.ode.jacobians import Jacobian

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
    """The ODE y′ = slope(t, y), in which t counts from the time `epoch`. Errors call it `what`.

    Without a `jacobian`, an implicit method takes differences.
    """

    what: str
    slope: Function
    jacobian: Jacobian | None = None
    epoch: float = 0.0


@dataclass
class Stepper:
    """One of SciPy's methods, with its limits. If it has a `first_step`, it first tries one of at most that."""

    method: str
    rtol: float
    max_step: float
    max_steps: int
    first_step: float | None = None

    def run(self, system: System, start: float, stop: float, y: np.ndarray, atol: np.ndarray, visit: Function) -> Value:
        """The vector at `stop`. After each step, `visit` is given SciPy's solver.

        The solver's own time is t − `start`, so that it can resolve a fast transient at a late time.
        """
        if self.method == "LSODA" and _INSIDE_LSODA.get():
            return replace(self, method="Radau").run(system, start, stop, y, atol, visit)
        if not np.isfinite(system.slope(np.float64(start), y)).all():
            raise _failed(system, start, "its right-hand side is not finite there")
        with _only_lsoda() if self.method == "LSODA" else contextlib.nullcontext(), contextlib.ExitStack() as cleanup:
            solvers = _Solvers(self, system, start, stop, atol, cleanup)
            solver, mark, stalls = solvers.new(0.0, y), 0.0, 0
            for count in range(1, self.max_steps + 1):
                _step(system, solver, start)
                visit(solver)
                if solver.status == "finished":
                    return solver.y.copy()
                if solvers.stiffness:
                    solver = solvers.new(solver.t, solver.y)
                if count % _WINDOW == 0:
                    stalls, mark = stalls + 1 if self._stalled(solver, mark) else 0, solver.t
                    if stalls > MAX_STALLS:
                        break
                    if stalls and self.method == "LSODA":  # After a jump in f, it can be stuck on one tiny step size.
                        solver = solvers.new(solver.t, solver.y)
            raise ConvergenceError(
                f"odeint: {system.what} did not converge: {count} steps of {self.method} reached only "
                f"t = {system.epoch + start + solver.t:g}. If the function chatters there, smooth it; if it is stiff, "
                "use method='Radau'; otherwise loosen rtol or raise max_steps."
            )

    def in_one_call(
        self, system: System, times: np.ndarray, y: np.ndarray, atol: np.ndarray
    ) -> tuple[Value, int] | None:
        """The vector at each of the `times`, and the number of steps. No Python runs between steps.

        It is None if the method cannot do that, or fails. Then `run` finds a way, or the cause.
        """
        jacobian, options = system.jacobian, dict[str, Any]()
        if self.method != "LSODA" or _INSIDE_LSODA.get():
            return None
        if jacobian is not None:
            if not (jacobian.is_surveyed and jacobian.exists and jacobian.suits_a_band(len(y))):
                return None
            options = jacobian.for_lsoda(len(y), lambda f: f, padded=False)
        band = options.get("lband", -1), options.get("uband", -1)
        ends, steps = np.full(len(times), times[-1]), min(self.max_steps, 1 << 30)
        with _only_lsoda():
            # SciPy's own wrapper of this turns a failure into a warning, which only a global filter could stop.
            rows, report, status = scipy.integrate._odepack.odeint(
                *(system.slope, y.copy(), times.copy(), (), options.get("jac"), 0, *band, 1, self.rtol, atol, ends),
                *(0.0, self.max_step, 0.0, 0, steps, 0, 12, 5, 1),
            )
        has_failed = status < 0 or report["nst"][-1] > self.max_steps or not np.isfinite(rows).all()
        return None if has_failed else (rows, int(report["nst"][-1]))

    def _stalled(self, solver: Any, mark: float) -> bool:
        """Whether the steps since the time `mark` have all but stopped, at a pace that could never finish."""
        advance = abs(solver.t - mark)
        return advance < 1e-3 * abs(solver.t) and advance / _WINDOW * self.max_steps < abs(solver.t_bound - solver.t)


class _Solvers:
    """Makes SciPy's solvers for one interval.

    On a large system, LSODA starts with no Jacobian and no room for one. When it first asks, the system is stiff: a
    note goes into `stiffness`, and the next solver is made for the Jacobian's pattern. That is BDF if no band holds it.
    """

    def __init__(
        self, stepper: Stepper, system: System, start: float, stop: float, atol: Value, cleanup: contextlib.ExitStack
    ) -> None:
        self.stepper, self.system, self.start, self.stop = stepper, system, start, stop
        self.atol, self.cleanup = atol, cleanup
        self.stiffness: list[float] = []

    def _timed(self, f: Function) -> Function:
        start, (low, high) = self.start, sorted((self.start, self.stop))
        return lambda elapsed, y: f(np.float64(min(max(start + elapsed, low), high)), y)

    def new(self, elapsed: float, y: np.ndarray) -> Any:
        stepper, span = self.stepper, self.stop - self.start
        method, options = self._method(self.start + elapsed, y)
        options |= {"rtol": stepper.rtol, "atol": self.atol, "max_step": stepper.max_step}
        if stepper.first_step and not elapsed:
            options["first_step"] = min(stepper.first_step, abs(span), stepper.max_step)
        solver = getattr(scipy.integrate, method)(self._timed(self.system.slope), elapsed, y.copy(), span, **options)
        # SciPy's solvers refer to themselves, and would keep the whole problem until the collector ran.
        self.cleanup.callback(vars(solver).clear)
        if method == "LSODA":
            integrator = solver._lsoda_solver._integrator
            integrator.runner = partial(_without_warning, integrator.runner)
            if _SCIPY in ((1, 17), (1, 18)):
                self.cleanup.callback(_free_workspace, solver)
        elif "jac" in options and self.system.jacobian:
            self.system.jacobian.share_factors(solver)
        return solver

    def _method(self, t: float, y: np.ndarray) -> tuple[str, dict[str, Any]]:
        """The method to go on with, and the options that give it the Jacobian."""
        method, jacobian, stiffness = self.stepper.method, self.system.jacobian, self.stiffness
        if jacobian is None or method not in ("LSODA", "Radau", "BDF"):
            return method, {}
        if not jacobian.is_surveyed:
            if method == "LSODA" and not stiffness:
                return method, {"jac": partial(_note_stiffness, stiffness), "lband": 0, "uband": 0}
            jacobian.survey(t, y)
        stiffness.clear()
        if not jacobian.exists:
            return method, {}
        if method == "LSODA" and jacobian.suits_a_band(len(y)):
            return method, jacobian.for_lsoda(len(y), self._timed, padded=_FORTRAN)
        return "BDF" if method == "LSODA" else method, {"jac": jacobian.first_block(len(y), self._timed)}


def _note_stiffness(notes: list[float], t: float, y: np.ndarray) -> np.ndarray:
    notes.append(t)
    return np.zeros((1, len(y)))


class _StepFailed(Exception):
    """LSODA could not take a step."""


def _without_warning(take_step: Function, *args: Any) -> Any:
    """A step of LSODA. Its failure is raised here, before SciPy can make a warning of it."""
    y, t, status = take_step(*args)
    if status < 0:
        raise _StepFailed
    return y, t, status


@contextlib.contextmanager
def _only_lsoda() -> Iterator[None]:
    token = _INSIDE_LSODA.set(True)
    try:
        with _ONE_THREAD:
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
    except _StepFailed:
        solver.status = "failed"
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
        f"odeint: {system.what} did not converge at t = {system.epoch + t:g}: {reason}. Check whether the solution "
        "blows up, chatters or leaves the function's domain there; if not, try another method or tolerance."
    )
