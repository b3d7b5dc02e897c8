"""Find the infinite entries of a rule's operands, and replace them."""

import cmath
import functools
import operator

import numpy as np

from owlad.core.broadcasting import is_inexact
from owlad.core.level import Layer
from owlad.core.spec import Value, Values

_HARMLESS = 0.5
"""A value at which the rules of every saturating op are finite."""

_SMALL = 4096
"""Below this size, searching the bytes of a mask is several times as quick as reducing it."""


def has_infinity(x: Value) -> bool:
    """Whether an entry of `x` is infinite. If none is, a graph that is being recorded notes the assumption."""
    if type(x) is np.ndarray:
        return 1 in np.isinf(x).tobytes() if x.size < _SMALL else bool(np.isinf(x).any())
    if isinstance(x, (float, complex, np.inexact)):
        return cmath.isinf(x)
    if not isinstance(x, Layer):
        return False
    return has_infinity(x.primal) or x.level.may_be_infinite(x)


def _may_be_infinite(x: Value) -> bool:
    """A traced float always may be, since a graph is run again on other values."""
    return is_inexact(x) if isinstance(x, Layer) else has_infinity(x)


def where_infinite(values: Values) -> Value:
    """The mask of the entries at which any of the broadcast `values` is infinite."""
    return functools.reduce(operator.or_, [np.isinf(x) for x in values if _may_be_infinite(x)], np.False_)


def made_finite(mask: Value, values: Values) -> list[Value]:
    """The `values`, with a harmless number under `mask`. A rule then meets no infinity, nor do its own derivatives."""
    return [np.where(mask, _HARMLESS, x) if _may_be_infinite(x) else x for x in values]
