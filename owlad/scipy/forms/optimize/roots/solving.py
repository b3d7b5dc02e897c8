"""Solve with SciPy, and give the root its derivatives: by the implicit function theorem, or an error when asked for."""

from functools import partial
from typing import Any

import numpy as np

from owlad.core.spec import Function, Keywords, Value
from owlad.errors import ConvergenceError, ShapeError
from owlad.maths.ops.comparisons import detach
from owlad.modes.batch import Batch
from owlad.scipy.forms.optimize.minima.results import Withheld
from owlad.scipy.forms.optimize.roots.search import RESIDUALS, Finder, Outcome, Search, StoppedError, Trouble, held
from owlad.solvers.ops import solution
from owlad.solvers.roots.implicit import implicit_root
from owlad.solvers.undefined import distinct, without_derivative
from owlad.solvers.user_function import UserFunction, array, double
from owlad.tracing.doubts import refused
from owlad.tracing.layers import levels_of
from owlad.tracing.orders import has_derivatives
from owlad.transforms.arguments import release
from owlad.transforms.capture.lift import Lifted

_REASONS = {
    Trouble.FAILED: "the solver did not converge. Check that before using the result, start nearer, or allow more "
    "iterations.",
    Trouble.NO_ROOT: "the solver stopped at a point that is no root: a jump, a pole, an asymptote or a minimum of the "
    "residual. Look at the function's values there. If a root is near, tighten the tolerance.",
}


def _field(name: str, key: str, outcomes: list[Outcome], arrays: Keywords) -> Any:
    values = [dict(outcome.same) for outcome in outcomes]
    if all(key in each and repr(each[key]) == repr(values[0][key]) for each in values):
        return values[0][key]
    if key in arrays:
        x = arrays[key]
        return x.item() if isinstance(x, np.integer) else release(x)
    return "It differs between the items of this batch." if key in values[0] else Withheld(f"{name}'s {key}")


def _differentiable(user: UserFunction, residual: Function, x: Value, failed: Value | None, start: Value) -> Value:
    """`x`, with the derivatives of a root in the entries that have not `failed`."""
    if failed is None:
        return implicit_root(user, residual, x, user.parameters)

    def others(x: Value, failed: np.ndarray, place: np.ndarray, *values: Value) -> Value:
        return held(lambda x: residual(x, *values), x, failed, place)

    place = np.where(np.isfinite(start), start, 0).astype(x.dtype)
    place = np.broadcast_to(place.reshape(x.shape if place.size == x.size else ()), x.shape)
    good = implicit_root(user, others, np.where(failed, place, x), [failed, place, *user.parameters])
    return np.where(failed, x, good)


def solve(finder: Finder, given: Lifted, f: Function, args: tuple[Any, ...], x0: Any) -> tuple[Value, Keywords]:
    """The root of ``f(x, *args)`` that SciPy finds with the `given` arguments, and the result's other fields."""
    name, user = finder.name, UserFunction(finder.name, f, args)
    start = detach(double(array(name, "the start", x0)))

    def residual(x: Value, *parameters: Value) -> Value:
        y = user([x], parameters)
        if y.size != x.size:
            raise ShapeError(f"{name}: the function returned {y.size} values for {x.size} unknowns.")
        return user.like_state(y.reshape(x.shape), x, "x0")

    search = Search(finder, given, has_derivatives(*user.parameters))
    settings, parameters = ([detach(x) for x in values] for values in (given.values, user.parameters))
    is_batch = any(isinstance(level, Batch) for x in settings for level in levels_of(x))
    try:
        x, failed, place, *arrays = solution(
            user, search, lambda t, *xs: [residual(*xs)], settings, [start], parameters
        )
        outcomes = [search.outcomes[i] for i in distinct(place) or [0]]
    except StoppedError as stopped:
        if is_batch:  # If code catches this, every item takes the path of the one that failed.
            raise refused(ConvergenceError(f"{name}, for an item of a batch: {stopped}")) from stopped.error
        raise stopped.error from stopped.error.__cause__
    named, troubles = dict(zip(outcomes[0].arrays, arrays, strict=True)), [outcome.trouble for outcome in outcomes]

    if search.differentiated and (finder.is_entrywise or not all(troubles)):
        try:
            x = _differentiable(user, residual, x, failed if any(troubles) else None, start)
        except Exception as error:  # The plain call would not have raised this.
            refused(error)
            raise
    if any(troubles):
        lacking = partial(without_derivative, ConvergenceError, name, _REASONS[max(troubles)], given.values)
        x = lacking(x, failed)
        named |= {key: lacking(named[key], np.any(failed)) for key in RESIDUALS if key in named}

    for level in levels_of(x):
        level.slack = max(level.slack, search.moved)
    given.settle()
    x = user.finish(x, np.float64(0))
    # Code often reads what the function stored at its last call, and that too must have derivatives.
    is_eager = not any(troubles) and all(level.differentiates for level in levels_of(x))
    if search.wrote or (search.differentiated and is_eager):
        f(x.copy(), *args)
    return x, {key: _field(name, key, outcomes, named) for key in outcomes[0].names}
