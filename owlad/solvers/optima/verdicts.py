"""What kind of point a minimiser has found, and the error or the warning that its derivative then gives."""

import enum

import numpy as np

from owlad.builders.builtin import build_siso, elementwise
from owlad.core.spec import Op, Value, Values
from owlad.errors import ConvergenceError, LinAlgError, NonFiniteError
from owlad.solvers.undefined import distinct, without_derivative
from owlad.tracing.callers import warn


class Verdict(enum.IntEnum):
    """Those after CORNER have no derivative. At a corner, where more limits meet than are needed, only x has one."""

    REGULAR = 0
    WEAK = 1
    CORNER = 2
    FAILED = 3
    NOT_FINITE = 4
    KINK = 5
    FLAT = 6
    SADDLE = 7
    REDUNDANT = 8


_ERRORS = {
    Verdict.CORNER: (
        LinAlgError,
        "the multipliers are not unique: the active bounds and constraints are linearly dependent, so the KKT system "
        "is singular. Remove a bound that the others imply, such as x ≤ 1 where x ≥ 0 sums to 1.",
    ),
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


def _same(a: Value, is_weak: Value, name: str) -> Value:
    c: Value = np.where(is_weak, a, a)
    return c[()]


def _warning_ff(a: Value, is_weak: Value, name: str) -> Value:
    if np.any(is_weak):
        warn(f"{name}: {_WEAK}")
    return _same(a, is_weak, name)


_warning: Op = elementwise(
    "one_sided_slope",
    _warning_ff,
    lambda cp, ap, at, is_weak, name: _warning(at, is_weak, name=name),
    None,
    linear=True,
)
"""A derivative of `_one_sided`. It is an op, so that compiled code warns at every call."""

_one_sided = build_siso(
    "one_sided",
    _same,
    lambda cp, ap, at, is_weak, name: _warning(at, is_weak, name=name),
    lambda ap, cp, ca, is_weak, name: _warning(ca, is_weak, name=name),
    extras=1,
    pointwise=True,
)


def judged(name: str, x: Value, verdict: Value, causes: Values, first_refused: Verdict) -> Value:
    """`x`, whose derivative in the `causes` warns if the `verdict` is WEAK, and raises from `first_refused` on."""
    verdicts = distinct(verdict)
    if Verdict.WEAK in verdicts:
        x = _one_sided(x, verdict == Verdict.WEAK, name=name)
    if (worst := Verdict(max(verdicts, default=0))) < first_refused:
        return x
    kind, reason = _ERRORS[worst]
    return without_derivative(kind, name, reason, causes, x, verdict >= first_refused)
