"""Run SciPy's own solver on the plain values of a traced problem, for what it alone can tell: steps and events."""

import weakref
from collections.abc import Hashable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from owlad.arrays.conversion import plain
from owlad.core.level import OPEN_LEVELS, Level, known
from owlad.core.spec import Function, Value, Values
from owlad.errors import BranchError
from owlad.maths.ops.comparisons import detach
from owlad.modes.batch import Batch
from owlad.rewriting.runtime import resolve
from owlad.scipy.frame.routing import guarded
from owlad.solvers.leibniz import Evaluation
from owlad.solvers.ops import solution
from owlad.solvers.user_function import UserFunction
from owlad.tracing.layers import levels_of
from owlad.tracing.ties import REHEARSING
from owlad.tracing.traced import Traced
from owlad.transforms.capture.lift import Lifted
from owlad.transforms.extra_runs import items_of

_SLACK = 1e-7  # A solve takes other steps when it carries derivatives.
_SOLVED: weakref.WeakKeyDictionary[Level, set[Any]] = weakref.WeakKeyDictionary()


def needs_form(f: Function, *parts: Any) -> bool:
    """Whether a solver's function, or any of its other arguments, is or holds a traced value.

    A form is more accurate than SciPy. So one that has run also serves the plain runs by which owlad checks its
    derivative, which would otherwise find another function.
    """
    values, key = Lifted("", (f, parts)).values, getattr(f, "__code__", type(f))
    for level in {level for x in values for level in levels_of(x)}:
        level.slack = max(level.slack, _SLACK)
        _SOLVED.setdefault(level, set()).add(key)
    checked = REHEARSING.get()
    return bool(values) or (checked is not None and key in _SOLVED.get(checked, ()))


def is_concrete(*parts: Any) -> bool:
    """Whether the traced values in `parts` each have one known value, as they do outside `jit` and `vmap`."""
    return not any(isinstance(detach(x), Traced) for x in Lifted("", parts).values)


def rewritten(f: Any) -> Any:
    """A partial or a callable object as `traceable` would run it. That leaves such arguments, which may be data."""
    if type(f) in (FunctionType, MethodType) or not callable(f):
        return f

    def call(*args: Any) -> Any:
        return resolve(f)(*args)

    vars(call).update({name: getattr(f, name) for name in ("terminal", "direction") if hasattr(f, name)})
    return call


def scipys_own(original: Function, /, *args: Any, **kw: Any) -> Any:
    """SciPy's function, on a problem in which nothing is traced."""
    return guarded(original)(*args, **kw)


def with_known_values(original: Function, /, *args: Any, **kw: Any) -> Any:
    """SciPy's function, with each traced value replaced by its number. `jit` guards those, and `vmap` refuses."""
    lifted = Lifted(original.__name__, (args, kw))
    values = [known(x) for x in lifted.values]
    return _outside_transforms(lambda args, kw: original(*args, **kw), lifted, values)


def _outside_transforms(f: Function, lifted: Lifted, values: Values) -> Any:
    token = OPEN_LEVELS.set(())
    try:
        return f(*map(plain, lifted.with_values(values)))
    finally:
        OPEN_LEVELS.reset(token)


def on_plain_values(name: str, varies: str, f: Function, *args: Any) -> tuple[Any, list[Value]]:
    """``f(*args)`` on plain values, which gives a summary and a list of arrays whose shapes depend on the data.

    The arrays have no derivatives. Under `jit` and `vmap` they are the results of an op, and so the summary and the
    shapes must stay as they are: `jit` records again if they do not, and `vmap` raises the error `varies`.
    """
    lifted = Lifted(name, args)
    values = [detach(x) for x in lifted.values]
    summary, arrays = _outside_transforms(f, lifted, [x[()] for x in items_of(values, 0)])
    if not any(isinstance(x, Traced) for x in values):
        return summary, arrays
    is_batch = any(isinstance(level, Batch) for x in values for level in levels_of(x))
    expected = _outline(summary, arrays)

    def packed(*args: Any) -> np.ndarray:
        new = f(*args)
        if not (same := _outline(*new) == expected) and is_batch:
            raise BranchError(f"{name}: {varies}")
        return np.concatenate([[same], *map(np.ravel, new[1] if same else arrays)])

    user = UserFunction(name, packed, args)
    operands = [detach(x) for x in user.parameters]
    (vector,) = solution(user, Evaluation(), lambda t, *xs: [user([], xs)], [np.float64(0)], [], operands)
    if not is_batch:
        known(vector[0] != 0)
    stops = 1 + np.cumsum([x.size for x in arrays], dtype=int)
    parts = [vector[stop - x.size : stop].reshape(x.shape) for x, stop in zip(arrays, stops, strict=True)]
    return summary, [y if x.dtype.kind == "c" else y.real for x, y in zip(arrays, parts, strict=True)]


def _outline(summary: Hashable, arrays: Values) -> Hashable:
    return summary, *(x.shape for x in arrays)
