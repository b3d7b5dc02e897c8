"""Checks on values. They are identity ops, so they also run for each item of a batch and in compiled code."""

import numpy as np

from owlad.builders.builtin import build_op, elementwise
from owlad.core.spec import Op, Value
from owlad.errors import ArgumentError
from owlad.maths.forms import Routine
from owlad.tracing.callers import warn


class ZeroError(ArgumentError, ZeroDivisionError):
    """An argument that is used as a divisor is zero."""


def _within_ff(a: Value, low: float, high: float, message: str) -> Value:
    if not np.all((a >= low) & (a <= high)):
        raise ArgumentError(message)
    return a


def _nonzero_ff(a: Value, message: str) -> Value:
    if np.any(a == 0):
        raise ZeroError(message)
    return a


def _broadcast_ff(a: Value, inaccurate: Value, message: str) -> Value:
    c: Value = np.where(inaccurate, a, a)
    return c[()]


def _warn_ff(a: Value, inaccurate: Value, message: str) -> Value:
    if np.any(inaccurate):
        warn(message)
    return _broadcast_ff(a, inaccurate, message)


within = elementwise("within", _within_ff, lambda cp, ap, at, **kw: at, linear=True)
"""a, or an error with `message` unless low ≤ a ≤ high."""

required = build_op(
    "required",
    lambda holds, message: _within_ff(holds, 1, 1, message),
    cores=(0,),
    constant=True,
    structure=Routine("require", "holds[]", "one[]", "if (holds[0] != 1) return FAILED;\none[0] = 1;"),
)
"""`holds`, which is the float 1, or else an error with `message`. Unlike the other checks, it has a C form."""

nonzero_or = elementwise("nonzero_or", _nonzero_ff, lambda cp, ap, at, **kw: at, linear=True)
"""a, or an error with `message` if any entry is zero."""

warn_where: Op = elementwise("warn_where", _warn_ff, lambda cp, ap, at, inaccurate, message: at, None, linear=True)
"""a, with a `DerivativeWarning` if any entry of `inaccurate` is true."""

slope_warns_where = elementwise(
    "slope_warns_where",
    _broadcast_ff,
    lambda cp, ap, at, inaccurate, message: warn_where(at, inaccurate, message=message),
    None,
)
"""a. Only its derivative gives that warning."""
