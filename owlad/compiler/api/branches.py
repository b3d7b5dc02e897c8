"""`cond`: an `if` that is compiled with both of its branches."""

import functools
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.compiler.api.carries import Checks, finished
from owlad.compiler.flow.arms import Arm, choose
from owlad.compiler.flow.attempts import Kind, as_kind
from owlad.compiler.flow.bodies import BODY, Unrecordable, require
from owlad.compiler.flow.stand_ins import own_copy
from owlad.compiler.flow.unrolling import any_batched, blame_outer_body
from owlad.compiler.plain.calls import resolve
from owlad.core.level import recording
from owlad.core.spec import Function, Value
from owlad.errors import BranchError, ShapeError
from owlad.tracing.doubts import refused
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import check_callable
from owlad.transforms.capture.saved_state import SavedState
from owlad.transforms.trees import Structure, tree_map

_DIFFERS = "is {} in false_fun, and {} in true_fun. Both must give the same shapes and dtypes."


def cond(pred: Any, true_fun: Function, false_fun: Function, *operands: Any) -> Any:
    """``true_fun(*operands)`` if `pred` holds, and ``false_fun(*operands)`` if not.

    Unlike an `if`, it is compiled once for both branches, and under `vmap` each item takes its own. Unlike
    `np.where`, it runs only the branch that is taken, so the other gives no NaN and no error.

    Examples
    --------
    >>> import owlad
    >>> slope = owlad.jit(owlad.grad(lambda x: cond(x > 0, np.sqrt, np.negative, x)))
    >>> print(slope(4.0), slope(-4.0))
    0.25 -1.0
    """
    check_callable("cond", true_fun)
    check_callable("cond", false_fun)
    checks = Checks("cond")
    pred = value_of(checks.predicate("the predicate", pred))
    if isinstance(pred, Traced) and (recording() or any_batched([pred])):
        state = SavedState((true_fun, false_fun))
        try:
            return _recorded(checks, pred, [false_fun, true_fun], operands, state)
        except Unrecordable as cause:
            state.restore()
            blame_outer_body(cause)
            if any_batched([pred]):
                message = "cond: the items of a batch may take different branches, so both must be recorded, but"
                raise refused(BranchError(f"{message} {cause.reason}.")) from cause.error
    return _in_python(checks, true_fun if pred else false_fun, operands)


def _in_python(checks: Checks, f: Function, operands: Any) -> Any:
    leaves, structure = checks.leaves("the results", f(*tree_map(_copied, operands)))
    return structure.build(map(finished, leaves))


def _copied(x: Any) -> Any:
    return own_copy(x) if isinstance(x, (np.ndarray, Traced)) else x


def _recorded(checks: Checks, pred: Value, functions: list[Function], operands: Any, state: SavedState) -> Any:
    structures: list[Structure] = []

    def run(f: Function) -> list[Value]:
        result = f(*tree_map(_copied, operands))
        if not structures:
            structures.append(checks.leaves("the results", result)[1])
        return list(map(value_of, checks.like("the result", result, structures[0], "Both must give the same.")))

    arms = []
    for i, f in enumerate(functions):
        try:
            arms.append(Arm(functools.partial(run, resolve(f))))
        except Unrecordable as cause:
            if isinstance(cause.error, ShapeError) and str(cause.error).startswith(checks.place):
                raise cause.error from None
            if cause.error is None or BODY.get() is None:
                raise
            # A loop goes on without a branch that raises, for as long as no step takes it.
            state.restore()
            require(np.logical_not(pred) if i else pred)
            return _in_python(checks, functions[1 - i], operands)
    if state.has_new_numbers():
        raise Unrecordable("a branch draws random numbers, or changes numbers that it does not return")

    def join(first: list[Kind], second: list[Kind]) -> list[Kind]:
        return checks.joined("the result", structures[0], first, second, _DIFFERS)

    results = choose(as_kind(pred, Kind((), np.dtype(bool))), arms, join)
    return structures[0].build(map(finished, results))
