"""SciPy's root finders: how each is called, and how its result is taken apart and put together again."""

import inspect
from collections import namedtuple
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize

from owlad.core.spec import Function, Keywords, Value
from owlad.maths.ops.comparisons import detach
from owlad.rewriting.runtime import traceable
from owlad.scipy.forms.optimize.roots.search import Finder, Found
from owlad.scipy.forms.optimize.roots.solving import solve
from owlad.scipy.frame.arguments import as_floats
from owlad.scipy.frame.covering import covers
from owlad.scipy.frame.names import public_name
from owlad.scipy.frame.routing import guarded
from owlad.solvers.user_function import array
from owlad.tracing.callers import codes_of, users_frames, warn
from owlad.tracing.rewritten import REDIRECTED
from owlad.transforms.capture.lift import Lifted

_BRACKETING = ("brentq", "brenth", "ridder", "toms748", "bisect")

_Entries = namedtuple("_Entries", ("root", "converged", "zero_der"))


class Call:
    """A call of SciPy's `original`, in whose `given` arguments something is traced."""

    def __init__(self, original: Function, given: Keywords, lifted: Lifted) -> None:
        self.original, self.given, self.lifted = original, given, lifted
        self.f = given[next(iter(inspect.signature(original).parameters))]
        if callable(self.f) and any(id(code) in REDIRECTED for code in codes_of(users_frames()[:1])):
            self.f = traceable(self.f)  # The rewriter does that only for a function: an instance may be data.
        args = given.get("args", ())
        spreads = isinstance(args, tuple) or original in (scipy.optimize.newton, scipy.optimize.fixed_point)
        self.args = tuple(args) if spreads else (args,)

    def solve(
        self, run: Function, is_near: Function, x0: Any, f: Function | None = None, is_entrywise: bool = False
    ) -> tuple[Value, Keywords]:
        """The root and the other fields. ``run(original, given)`` calls SciPy, and `f` gives the residuals."""
        finder = Finder(public_name(self.original), partial(run, guarded(self.original)), is_near, is_entrywise)
        return solve(finder, self.lifted, f or self.f, self.args, x0)


def _covers(*originals: Function) -> Callable[[Function], Function]:
    """As `covers`, for a form that takes a `Call`. Every option goes to SciPy as it was given."""

    def choose(original: Function, form: Function, /, **given: Any) -> Any:
        lifted = Lifted(public_name(original), given)
        return form(Call(original, given, lifted)) if lifted.values else guarded(original)(**given)

    def register(form: Function) -> Function:
        for original in originals:
            covers(original, callbacks=True)(partial(choose, original, form))
        return form

    return register


def _tolerance(given: Keywords, names: str, default: float) -> float:
    options = given | (given.get("options") or {})
    return float(max([np.max(options[name]) for name in names.split() if options.get(name) is not None] or [default]))


def _within_bracket(given: Keywords, root: np.ndarray, x: np.ndarray, x0: np.ndarray) -> Any:
    """A bracketing method's error is within its tolerances, or the rounding of the function."""
    error = _tolerance(given, "xtol", 2e-12) + _tolerance(given, "rtol", 0) * np.abs(x)
    rounding = 1e-6 * np.abs(x) + 1e-12 * np.abs(x0)
    low, high = np.sort(np.hstack(given["bracket"][:2] if "bracket" in given else [given["a"], given["b"]]))
    return (np.abs(root - x) <= 4 * error + rounding) & (low - rounding <= root) & (root <= high + rounding)


def _near(given: Keywords, root: np.ndarray, x: np.ndarray, x0: np.ndarray) -> Any:
    """The other methods stop on a short step or a small residual, which says less about the error."""
    size = max(np.abs(x).max(), np.abs(x0).max())
    return np.abs(root - x) <= 1e-2 * size + 10 * _tolerance(given, "tol xtol rtol", 1.5e-8) * (1 + size)


def _nearer_end(a: Any, b: Any) -> Value:
    """The end of a bracket that gives the smaller scale, other than 0."""
    a, b = (detach(array("bracket", "each end", end)) for end in (a, b))
    return np.where((b == 0) | ((a != 0) & (abs(a) < abs(b))), a, b)


def _first(f: Function, *args: Any) -> Any:
    """The value of a function that gives its derivatives as well."""
    return f(*args)[0]


def _is_flag(option: Any) -> bool:
    return not callable(option) and bool(option)


def _opened(result: Any) -> Found:
    return Found(result.root, result.converged, dict(result, root=None))


def _run_scalar(original: Function, given: Keywords) -> Found:
    return _opened(original(**given | {"full_output": True})[1])


def _root_results(x: Value, fields: Keywords) -> Any:
    result = scipy.optimize.RootResults.__new__(scipy.optimize.RootResults)
    result.update(fields, root=x)
    return result


@_covers(*[getattr(scipy.optimize, name) for name in _BRACKETING])
def _bracketing(call: Call) -> Any:
    x, fields = call.solve(_run_scalar, _within_bracket, _nearer_end(call.given["a"], call.given["b"]))
    return (x, _root_results(x, fields)) if call.given.get("full_output") else x


def _run_entries(original: Function, given: Keywords) -> Found:
    x, converged, zero_der = original(**given | {"full_output": True})
    return Found(x, converged, {"converged": converged, "zero_der": zero_der})


@_covers(scipy.optimize.newton)
def _newton(call: Call) -> Any:
    x0, is_full = as_floats(call.given["x0"]), call.given.get("full_output")
    if x0.size > 1:
        x, fields = call.solve(_run_entries, _near, x0, is_entrywise=True)
        return _Entries(x, **fields) if is_full else x
    x, fields = call.solve(_run_scalar, _near, x0)
    return (x, _root_results(x, fields)) if is_full else x


@_covers(scipy.optimize.root_scalar)
def _root_scalar(call: Call) -> Any:
    get = call.given.get
    f = partial(_first, call.f) if _is_flag(get("fprime")) or _is_flag(get("fprime2")) else call.f
    if get("bracket") is not None and (get("method") or "brentq").lower() in _BRACKETING:
        is_near, x0 = _within_bracket, _nearer_end(*get("bracket", ())[:2])
    else:
        is_near, x0 = _near, 0.0 if get("x0") is None else get("x0")
    return _root_results(*call.solve(lambda original, given: _opened(original(**given)), is_near, x0, f))


def _run_fsolve(original: Function, given: Keywords) -> Found:
    x, info, status, message = original(**given | {"full_output": True})
    if status != 1 and not given.get("full_output"):  # SciPy then has no other way to report it.
        if status not in (2, 3, 4, 5):
            raise TypeError(message)
        warn(message, RuntimeWarning)
    return Found(x, status == 1, info | {"status": status, "message": message})


@_covers(scipy.optimize.fsolve)
def _fsolve(call: Call) -> Any:
    x, info = call.solve(_run_fsolve, _near, as_floats(call.given["x0"]).reshape(-1))
    status, message = info.pop("status"), info.pop("message")
    return (x, info, status, message) if call.given.get("full_output") else x


def _run_root(original: Function, given: Keywords) -> Found:
    result = original(**given)
    return Found(result.x, result.success, dict(result, x=None))


@_covers(scipy.optimize.root)
def _root(call: Call) -> Any:
    x0, f = as_floats(call.given["x0"]), call.f
    if call.given.get("method", "hybr").lower() in ("hybr", "lm"):
        x0, f = x0.reshape(-1), partial(_first, f) if _is_flag(call.given.get("jac")) else f
    elif call.given.get("jac") is True and call.args:  # That is how SciPy reads it.
        f = partial(_first, f)
    x, fields = call.solve(_run_root, _near, x0, f)
    return scipy.optimize.OptimizeResult(fields, x=x)


def _change(f: Function, x: Value, *args: Any) -> Value:
    return array("scipy.optimize.fixed_point", "the function's result", f(x.copy(), *args)) - x


@_covers(scipy.optimize.fixed_point)
def _fixed_point(call: Call) -> Any:
    def run(original: Function, given: Keywords) -> Found:
        return Found(original(**given), True, {})

    return call.solve(run, _near, call.given["x0"], partial(_change, call.f))[0]
