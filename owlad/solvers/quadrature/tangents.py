"""Find where an inner integral gains or loses breaks, as it does where its line is a tangent of a disc.

The outer integrand is like √x there, and its derivative like 1 / √x. QUADPACK needs such places as edges.
"""

import contextlib
import itertools
from contextvars import ContextVar

import numpy as np

from owlad.core.spec import Function, Values
from owlad.errors import OwladError
from owlad.solvers.quadrature.entries import inside

_SAMPLES = 24
_MOST = 8
_COUNTS: ContextVar[list[int] | None] = ContextVar("owlad_break_counts", default=None)


def note_breaks(count: int) -> None:
    """Tell an outer integral, if one is asking, how many breaks this one has."""
    if (counts := _COUNTS.get()) is not None:
        counts.append(count)


def tangents(f: Function, parameters: Values, low: float, high: float) -> list[float]:
    """The places in a finite range at which the first integral inside `f` changes its number of breaks."""

    def count_at(x: float) -> int | None:
        counts: list[int] = []
        token = _COUNTS.set(counts)
        with contextlib.suppress(OwladError, ArithmeticError, ValueError), np.errstate(all="ignore"):
            try:
                f(np.float64(x), *parameters)
            finally:
                _COUNTS.reset(token)
        return counts[0] if counts else None

    if count_at(inside(low, high)) is None:
        return []
    samples = [(x, count_at(x)) for x in low + (high - low) * (np.arange(_SAMPLES) + 0.382) / _SAMPLES]
    changes = [(a, b, first) for (a, first), (b, second) in itertools.pairwise(samples) if first != second]
    places = []
    for a, b, first in changes if len(changes) <= _MOST else ():
        while b - a > 1e-15 * max(abs(a), high - low):
            middle = (a + b) / 2
            a, b = (middle, b) if count_at(middle) == first else (a, middle)
        places.append(a)
    return places
