"""A solver's result that has no derivative, and says so only when one is asked for.

The result itself stays usable, so code may check `success`, start again from `x`, or take another path.
"""

from collections.abc import Sequence
from functools import partial
from typing import NoReturn

import numpy as np

from owlad.builders.builtin import build_piso
from owlad.core.level import Layer, known, live, peek
from owlad.core.spec import Op, Value, Values
from owlad.kinks.reports import POLICY, Policy, Site
from owlad.maths.ops.comparisons import detach
from owlad.modes.batch import Batch
from owlad.tracing.orders import has_derivatives

_spoiled: Op = build_piso(
    "no_adjoint",
    lambda a, b: np.where(np.broadcast_arrays(a, b)[0] == 0, a, np.nan)[()],
    df_da=lambda cp, ap, at, bp: _spoiled(at, bp),
    df_db=lambda cp, ap, bp, bt: bt * cp,
    dr_a=lambda ap, bp, cp, ca: _spoiled(ca, bp),
    dr_b=lambda ap, bp, cp, ca: ca * cp,
    pointwise=True,
)
"""a times a function of b that is NaN at every order; but 0 if a is, like the adjoint of another solver's start."""

_undefined: Op = build_piso(
    "no_derivative",
    lambda a, b: np.broadcast_arrays(a, b)[0].copy()[()],
    df_da=lambda cp, ap, at, bp: at,
    df_db=lambda cp, ap, bp, bt: bt * cp * np.nan,
    dr_a=lambda ap, bp, cp, ca: ca,
    dr_b=lambda ap, bp, cp, ca: _spoiled(ca, bp),
    pointwise=True,
    branch_point=lambda a, b: np.ones(np.shape(a), bool),
)
"""a, whose slope in b is NaN at every order. Its mark has the driver report that NaN, if it reaches a derivative."""


def _refuse(kind: type[Exception], name: str, reason: str, sites: Sequence[Site]) -> NoReturn:
    raise kind(f"{name}: the result has no derivative, because {reason}")


def without_derivative(kind: type[Exception], name: str, reason: str, causes: Values, x: Value, failed: Value) -> Value:
    """`x`, where a derivative in the `causes` of the entries that `failed` raises an error of this `kind`.

    A tangent is computed before anyone knows whether it is wanted. So the error waits until the transform ends.
    """
    if not has_derivatives(*causes):
        return x
    with np.errstate(all="ignore"):  # Only its derivatives matter, and bounds may be infinite.
        cause = sum(np.sum(np.real(value)) for value in causes if value.dtype.kind in "fc")
    token = POLICY.set(Policy(1, partial(_refuse, kind, name, reason)))
    try:
        return np.where(failed, _undefined(detach(x), cause), x)
    finally:
        POLICY.reset(token)


def distinct(outcome: Value) -> list[int]:
    """The values that a whole number takes among the items of any batches. A graph gets a guard on them."""
    while isinstance(outcome := live(outcome), Layer) and isinstance(outcome.level, Batch):
        outcome = outcome.primal
    # The guard is on which values occur, and not on which items have them. The last count stands for any greater one.
    count = int(np.max(peek(outcome), initial=0)) + 2
    occurs = np.any(np.minimum(np.reshape(outcome, (-1, 1)), count - 1) == np.arange(count), axis=0)
    return np.flatnonzero(known(occurs)).tolist()
