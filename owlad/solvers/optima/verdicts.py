"""Why a solver's result may have no derivative, and an op that says so only when one is asked for.

The result itself stays usable, so code may check `success`, start again from `x`, or take another path.
"""

import enum
from collections.abc import Sequence
from functools import partial
from typing import NoReturn

import numpy as np

from owlad.builders.builtin import build_siso, elementwise
from owlad.core.spec import Op, Value
from owlad.errors import ConvergenceError, LinAlgError, NonFiniteError
from owlad.kinks.reports import POLICY, Policy, Site
from owlad.tracing.callers import warn
from owlad.tracing.traced import Traced


class Verdict(enum.IntEnum):
    """What kind of point a solver has found. Those after WEAK have no derivative."""

    REGULAR = 0
    WEAK = 1
    FAILED = 2
    NOT_FINITE = 3
    KINK = 4
    FLAT = 5
    SADDLE = 6
    REDUNDANT = 7


_ERRORS = {
    Verdict.FAILED: (
        ConvergenceError,
        "the solver did not converge to a feasible minimum. Check `success` before using the result, start nearer, "
        "allow more iterations, or try another method.",
    ),
    Verdict.NOT_FINITE: (
        NonFiniteError,
        "the functions, or their first two derivatives, are not finite at the solution. Rewrite them, or set bounds "
        "that keep clear of the singularity.",
    ),
    Verdict.KINK: (
        ConvergenceError,
        "no smooth strict minimum lies there: it seems to be on a kink, as of abs or max. Write the kink as "
        "constraints, such as −t ≤ x ≤ t with t in place of |x|.",
    ),
    Verdict.FLAT: (
        LinAlgError,
        "the KKT system is singular to working precision: the objective is flat along some direction, or has no "
        "minimum. Remove a redundant unknown, centre the data, or add a small penalty.",
    ),
    Verdict.SADDLE: (
        ConvergenceError,
        "the solver stopped at a saddle point or a maximum, and not at a minimum. Start from another point.",
    ),
    Verdict.REDUNDANT: (
        LinAlgError,
        "the KKT system is singular, since the active constraints and bounds are linearly dependent. "
        "Remove one that is redundant.",
    ),
}
_WEAK = (
    "a constraint or a bound is weakly active: the solution touches it, but its multiplier is 0. So the derivative "
    "holds on one side only. Move the parameters off that point."
)


def _refuse(name: str, verdict: int, sites: Sequence[Site] = ()) -> NoReturn:
    kind, reason = _ERRORS[Verdict(verdict)]
    raise kind(f"{name}: the result has no derivative, because {reason}")


def _checked_ff(a: Value, verdict: Value, name: str) -> Value:
    if (worst := np.where(a != 0, verdict, 0).max(initial=0)) > Verdict.WEAK:
        _refuse(name, worst)
    if np.any(verdict == Verdict.WEAK):
        warn(f"{name}: {_WEAK}")
    return _judged_ff(a, verdict, name)


_checked: Op = elementwise(
    "optimum_slope",
    _checked_ff,
    lambda cp, ap, at, verdict, name: _checked(at, verdict, name=name),
    None,
    linear=True,
)
"""A derivative of a result. Where there is none, it must be 0, as the adjoint of an unused entry is."""


def _judged_ff(a: Value, verdict: Value, name: str) -> Value:
    c: Value = np.where(verdict, a, a)
    return c[()]


def _judged_df(cp: Value, ap: Value, at: Value, verdict: Value, name: str) -> Value:
    # A tangent is computed before anyone knows whether it is wanted. So it is NaN, and `judged` has the driver raise if
    # that reaches its result. A graph needs no such delay, since it drops what is not used.
    if not isinstance(verdict, Traced) and np.all(verdict > Verdict.WEAK):
        return at * np.nan
    return at * _checked(np.ones((), at.dtype), verdict, name=name)


_judged = build_siso(
    "optimum",
    _judged_ff,
    _judged_df,
    lambda ap, cp, ca, verdict, name: _checked(ca, verdict, name=name),
    extras=1,
    pointwise=True,
)

_lacking = elementwise(
    "failed_optimum", lambda a: a, lambda cp, ap, at: at, branch_point=lambda a: np.ones(a.shape, bool)
)
"""a. Its mark has the driver report a derivative that is NaN."""


def judged(name: str, x: Value, verdict: Value) -> Value:
    """`x`, whose derivative raises or warns as the `verdict` demands."""
    if isinstance(verdict, Traced) or verdict == Verdict.WEAK:
        return _judged(x, verdict, name=name)
    if verdict == Verdict.REGULAR:
        return x
    token = POLICY.set(Policy(1, partial(_refuse, name, verdict)))
    try:
        return _lacking(_judged(x, verdict, name=name))
    finally:
        POLICY.reset(token)
