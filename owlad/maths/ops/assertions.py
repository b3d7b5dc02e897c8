"""Checks on values. They are identity ops, so they also run for each item of a batch and in compiled code."""

import numpy as np

from owlad.builders.builtin import elementwise
from owlad.core.spec import Value
from owlad.errors import ArgumentError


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


within = elementwise("within", _within_ff, lambda cp, ap, at, **kw: at, linear=True)
"""a, or an error with `message` unless low ≤ a ≤ high."""

nonzero_or = elementwise("nonzero_or", _nonzero_ff, lambda cp, ap, at, **kw: at, linear=True)
"""a, or an error with `message` if any entry is zero."""
