"""Wrap the function that the user gives a solver, and check its results and the solver's arguments."""

import copy
import numbers
import operator
from functools import partial
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.core.broadcasting import cast, dtype_of
from owlad.core.spec import Function, Value, Values
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError, TracingError
from owlad.rewriting.runtime import resolve
from owlad.solvers.recorded import is_recording_for_solver
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import release
from owlad.transforms.capture.lift import Lifted, agree, as_user_value
from owlad.transforms.plain_check import run_checked


class UserFunction:
    """``f(*leading, *args)``, with the traced values in `f` and `args` taken out as `parameters`."""

    def __init__(self, name: str, f: Function, args: Any) -> None:
        if not callable(f):
            raise ArgumentTypeError(f"{name}: the first argument must be a function, not {type(f).__name__}.")
        self.name = name
        self._lifted = Lifted(name, (f, args if type(args) is tuple else (args,)))
        self.parameters = [double(x) if x.dtype.kind in "fc" else x for x in self._lifted.values]
        self._last: tuple[Any, Any] | None = None
        self._sample: tuple[list[Value], Any, Value] | None = None
        self._finished = self._rewrites = False

    def __call__(self, leading: list[Value], parameters: Any) -> Value:
        apply, values = partial(self._apply, len(leading)), [*leading, *parameters]
        # A recording is dropped at the first doubt, so it needs no check.
        result = apply(values) if is_recording_for_solver() else run_checked(apply, values)
        y = array(self.name, "the function's result", result)
        if isinstance(y, Traced) and not any(isinstance(x, Traced) for x in (*leading, *parameters)):
            raise self._lifted.missed()
        y = double(y)
        if self._sample is None and not any(isinstance(x, Traced) for x in (*leading, *parameters)):
            self._sample = [x.copy() for x in leading], parameters, y.copy()
        return y

    def rewritten(self) -> "UserFunction":
        """The same function under `traceable`, so that it can take a traced time where it calls `math`."""
        twin = copy.copy(self)
        twin._rewrites = True
        return twin

    def _apply(self, count: int, values: Values, plain: bool = False) -> Any:
        leading, parameters, last = values[:count], values[count:], self._last  # Plain values never get handles here.
        if last is None or not all(map(operator.is_, last[0], parameters)):
            last = parameters, self._lifted.with_values(parameters)
            self._last = None if any(isinstance(x, Traced) for x in parameters) else last
        f, args = last[1]
        f = resolve(f) if self._rewrites or is_recording_for_solver() else f  # These trace the t of math.sin(t).
        return f(*map(as_user_value, leading), *args)

    def verify(self) -> None:
        """Raise if the function, called for a derivative after the solver has returned, is no longer the same."""
        self._last = None
        if self._finished and self._sample is not None:
            leading, parameters, first = self._sample
            with np.errstate(all="ignore"):
                same = agree(self(leading, parameters), first)
            if not same:
                raise TracingError(
                    f"{self.name}: the function gave another result when it was called again. It must not draw "
                    "random numbers, or read state that changes after the call: pass those in `args`."
                )

    def like_state(self, y: Value, state: Value, what: str) -> Value:
        """A result of the function, checked to have the shape and the kind of its `state`."""
        if y.shape != state.shape:
            if y.size != 1 or state.size != 1:
                raise ShapeError(
                    f"{self.name}: the function returned shape {y.shape}, but {what} has shape {state.shape}. "
                    "They must be the same."
                )
            y = y.reshape(state.shape)
        if y.dtype.kind == "c" and state.dtype.kind != "c":
            raise ArgumentTypeError(f"{self.name}: the function is complex, but {what} is real. Make {what} complex.")
        return cast(y, state.dtype)

    def finish(self, solution: Value, *given: Any) -> Value:
        """The solution for the user: in single precision, if all of its floating-point data are."""
        if isinstance(solution, Traced):  # Otherwise the function is never called again.
            self._lifted.settle()
        self._finished = True
        dtypes = {*self._lifted.dtypes, *(dtype_of(value_of(x)) for x in given if type(x) not in (int, float, complex))}
        floats = {np.finfo(dtype).bits for dtype in dtypes if dtype.kind in "fc"}
        if floats and max(floats) <= 32:
            solution = solution.astype(np.complex64 if solution.dtype.kind == "c" else np.float32)
        return release(solution)


def array(name: str, what: str, x: Any) -> Value:
    """`x` as one array of numbers."""
    try:
        value = value_of(x)
    except ValueError as error:
        raise ShapeError(f"{name}: the parts of {what} differ in shape. Join them with np.hstack.") from error
    value = value if hasattr(value, "dtype") else np.asarray(value)[()]
    if dtype_of(value).kind not in "biufc" or not isinstance(value, (Traced, np.ndarray, np.generic)):
        hint = " Is a `return` missing?" if x is None else ""
        raise ArgumentTypeError(f"{name}: {what} must be a number or an array of numbers, not {x!r:.60}.{hint}")
    return value


def double(x: Value) -> Value:
    """`x` in double precision, in which SciPy solves."""
    return cast(x, np.dtype(complex if x.dtype.kind == "c" else float))


def real(name: str, what: str, x: Any) -> Value:
    """Times or limits, in double precision."""
    x = double(array(name, what, x))
    if x.dtype.kind == "c":
        raise ArgumentTypeError(f"{name}: {what} must be real, not complex.")
    return x


def positive(name: str, what: str, x: Any) -> float:
    """A tolerance or a limit on the work, checked."""
    if isinstance(x, Traced) or not isinstance(x, numbers.Real) or not float(x) > 0:
        raise ArgumentError(f"{name}: {what} must be a plain positive number, not {x!r:.60}.")
    return float(x)
