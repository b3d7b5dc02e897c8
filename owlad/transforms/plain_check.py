"""Run the user's function, and make sure that no derivative was lost where an error could not get out.

After a caught refusal, or a trip through another library, the function may have taken a path that it does not take on
plain numbers. That path can be right, as when `math.exp` fails and `np.exp` is tried next. The test is whether it gives
the plain function's values, both here and at a point nearby: if it does, it is the same function.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from owlad.core.level import Level
from owlad.core.spec import Function, Value, Values
from owlad.errors import OwladError, TracingError
from owlad.modes.batch import Batch
from owlad.tracing.callers import frames_of, warn
from owlad.tracing.doubts import Doubts, refused
from owlad.tracing.traced import Traced
from owlad.transforms.error_hints import diagnose, name_refusal, with_cure
from owlad.transforms.extra_runs import ExtraRuns, items_of, numbers_in, top_level
from owlad.transforms.slope_check import with_true_slope

_REMEDY = (
    "Keep traced values in arrays (`import owlad.numpy as np`, or np.stack), and give them only to NumPy's and owlad's "
    "functions. If no derivative is wanted there, pass owlad.stop_gradient(x)."
)
_COMPLEX_OBJECTS = (
    "Complex traced values were put in an object array, whose real part NumPy takes to be the array itself, "
    "and whose imaginary part zero. Build the array with np.stack, or write `import owlad.numpy as np`."
)


def run_checked(f: Function, values: Values) -> Any:
    """``f(values)``, or an error that names what lost a derivative.

    `f` calls the user's function. With ``plain=True`` it must pass it NumPy's own arrays, and not handles.
    """
    try:
        result = f(values)
    except Exception as error:
        _raise_the_cause(error, f, values)
        raise
    for x in values:
        if isinstance(x, Traced) and (x.level.doubts is not None or x.level.ties is not None):
            _settle(f, values, result)
            level = top_level(values)
            return with_true_slope(f, values, result, level) if level and level.ties else result
    return result


def _raise_the_cause(error: Exception, f: Function, values: Values) -> None:
    """If tracing caused `error`, raise an error that says so."""
    level = top_level(values)
    better = diagnose(error, level.doubts if level else None)
    if better is error:
        if level is None or level.doubts is None or not _tracing_is_to_blame(error, f, values, level):
            return
        better = TracingError(f"The function fails on traced values, but not on plain ones: {error}\n{_REMEDY}")
        with_cure(better, frames_of(error))
    try:
        raise refused(better) from error
    finally:
        del better  # Its traceback holds this frame, and the cycle would keep the function's arrays alive.


def warn_of_doubts(level: Level) -> None:
    """For a level of the manual interface, which has no function to run again, and no end at which to raise."""
    doubts, level.doubts = level.doubts, None
    if doubts is not None and doubts.refusal is not None:
        warn(f"An earlier error may have been caught by code that went on without the derivative:\n{doubts.refusal}")
    elif doubts is not None and doubts.complex_objects:
        warn(_COMPLEX_OBJECTS)


def _tracing_is_to_blame(error: Exception, f: Function, values: Values, level: Level) -> bool:
    if isinstance(error, (OwladError, Warning)) or level.in_step:
        return False
    return ExtraRuns(f, level).plain(items_of(values, 0)) is not None


def _is_serious(doubts: Doubts) -> bool:
    return doubts.refusal is not None or doubts.blind_spot is not None or doubts.complex_objects


def _settle(f: Function, values: Values, result: Any) -> None:
    """Raise unless the doubts of the innermost level prove groundless."""
    level = top_level(values)
    if level is None or (doubts := level.doubts) is None:
        return
    ys = numbers_in(result)
    if not _is_serious(doubts) and any(map(level.owns, ys)):
        return  # Object arrays alone are no cause for doubt, unless the result has lost all trace of the inputs.
    items = level.size if isinstance(level, Batch) else 1
    # One process cannot run the function again alone, since the others would not join its collectives.
    verdicts = [None] if level.in_step else _verdicts(f, values, ys, level, items if doubts.refusal else min(items, 1))
    verdict = next((verdict for verdict in verdicts if not verdict), True)
    where = doubts.blind_spot or "an object array"
    if doubts.refusal is not None:
        level.faithful = False
        if not verdict:
            message = "This error was caught inside the function, which then went on without the derivative:\n"
            raise refused(with_cure(TracingError(message + str(name_refusal(doubts))), [])) from doubts.refusal
    elif not verdict and doubts.complex_objects and not doubts.blind_spot:
        warn(_COMPLEX_OBJECTS)
    elif verdict is False:
        message = f"The function gives another result on traced values than on plain ones, after they entered {where}."
        raise refused(with_cure(TracingError(f"{message}\n{_REMEDY}"), []))
    elif verdict is None and doubts.blind_spot:
        warn(
            f"Traced values entered {where}. That could have lost a derivative, and the function cannot be checked, "
            f"since on plain values it fails, or does not give the same result twice.\n{_REMEDY}"
        )


def _verdicts(f: Function, values: Values, ys: Values, level: Level, items: int) -> Iterator[bool | None]:
    """For each item of a batch, whether the traced run agrees with a plain one; None if there is no telling."""
    rng, runs = np.random.default_rng(0), ExtraRuns(f, level)
    for i in range(items):
        here = items_of(values, i)
        yield _verdict(runs, items_of(ys, i), here, [_moved(x, rng) for x in here])


def _verdict(runs: ExtraRuns, ys: Values, here: Values, nearby: Values) -> bool | None:
    was_refused = runs.level.doubts.refusal is not None
    plain, plain_nearby = runs.plain(here), runs.plain(nearby)
    same = partial(_agree, slack=runs.level.slack)
    agree = same(ys, plain, plain_nearby)
    if not agree and not was_refused and runs.state.was_changed:
        # The first run had other random numbers, or other state. So compare two runs that start from the same state.
        # That is too weak after a refusal, where the next random numbers could hide a term that is probably lost.
        if (again := runs.traced(here, only_like_first=True)) is None:
            return None
        agree = same(again, plain, plain_nearby)
    if agree and runs.level.differentiates and (plain_nearby is not None or was_refused):
        # A fallback such as `return 0.0` can be right at one point, and still have the wrong slope.
        agree = same(runs.traced(nearby), plain_nearby, plain)
    elif agree and not was_refused and plain_nearby is not None:
        # It would be wrong for a batch's other items and a graph's later calls too. Here forward mode may fail.
        again = runs.traced(nearby, only_like_first=True)
        agree = again is None or same(again, plain_nearby, plain)
    return agree or (False if _agree(runs.plain(here), plain, None) else None)


def _moved(x: Value, rng: np.random.Generator) -> Value:
    """`x` moved by about a thousandth of itself, which is far more than rounding could hide."""
    if x.dtype.kind not in "fc":
        return x
    step = np.finfo(x.dtype).eps ** (1 / 6) * rng.uniform(0.5, 1, x.shape)
    return (x + step * np.where(x == 0, 1, -x)).astype(x.dtype)[()]


def _agree(ys: Values | None, expected: Values | None, others: Values | None, slack: float = 0.0) -> bool:
    """Whether `ys` are as `expected`, but for rounding. `others`, from a point nearby, show what change is small."""
    if ys is None or expected is None or [y.shape for y in ys] != [y.shape for y in expected]:
        return False
    if others is None or [y.shape for y in others] != [y.shape for y in expected]:
        others = expected
    with np.errstate(all="ignore"):
        for y, wanted, other in zip(ys, expected, others, strict=True):
            eps, change = np.finfo(np.result_type(wanted, 1.0)).eps, np.abs(1.0 * other - wanted)
            share = max(np.sqrt(eps), min(1e5 * slack, 0.05))  # The point nearby is a thousandth away.
            small = share * np.max(change, initial=0, where=np.isfinite(change))
            if not np.allclose(y, wanted, 64 * eps, small, equal_nan=True):
                return False
    return True
