"""Notes that rewritten code has come to a point where it may be right in value and wrong in slope.

Code that was not written to be differentiated has shortcuts for special points: ``if n == 2: return x * x``, or
``if T == self.last_T: return self.last_value``. It also halves an interval until the ends meet, and passes numbers
through text. Each shows as a tie, or nearly one. owlad/transforms/slope_check.py acts on these notes.
"""

import math
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from owlad.core.hooks import Source
from owlad.core.level import OPEN_LEVELS, Level, glance, is_live, live
from owlad.core.spec import Value
from owlad.tracing.callers import rewritten_caller, user_source
from owlad.tracing.layers import levels_of

NEARLY = 1e-6
"""Two numbers nearly tie if they differ by this much, or by this share. Iterations end at such tolerances."""

_REALS = frozenset({float, int, np.float64, np.float32, np.int64})

REHEARSING: ContextVar[Level | None] = ContextVar("owlad_rehearsing", default=None)
"""If the user's function is being run again only to check it, the level of the run that is checked."""

MAY_TIE: ContextVar[list[None] | None] = ContextVar("owlad_may_tie", default=None)
"""If it is set, it gets an entry for each comparison or rounding that is a tie, or would be at another point."""


@dataclass
class Ties:
    """What the comparisons of one level's values have shown."""

    source: Source | None = None  # The line of a tie, if there has been one.
    exact: int = 0  # The number of exact ties.
    converged: bool = False  # The sides of one comparison closed in on each other, as in a bisection.
    unseen: bool = False  # A compiled loop compares values, so no tie in its steps would have shown.
    gaps: dict[Any, tuple[int, float]] = field(default_factory=dict)  # For each comparison, its runs and widest gap.


def _ties_of(level: Level) -> Ties:
    if level.ties is None:
        level.ties = Ties()
    return level.ties


def _note_chance() -> None:
    if (chances := MAY_TIE.get()) is not None:
        chances.append(None)


def note_tie(x: Value, exact: bool = True, converged: bool = False) -> None:
    """Note that the path of the code depends on `x` being just what it is."""
    _note_chance()
    for ties in [_ties_of(level) for level in levels_of(x) if level.differentiates]:
        if ties.source is None or (exact and not ties.exact):
            ties.source = user_source()
        ties.exact += exact
        ties.converged |= converged


def note_comparison(a: Value, b: Any) -> None:
    """Note a tie, if rewritten code is comparing the traced `a` with something that it equals, or nearly."""
    if (site := rewritten_caller()) is None or not is_live(a) or a.dtype.kind != "f":
        return
    _note_chance()
    if (levels := OPEN_LEVELS.get()) and levels[0].records and levels[-1].records:
        for level in levels:
            _ties_of(level).unseen |= level.differentiates
    x, y = glance(a), glance(b)
    if type(x) in _REALS and type(y) in _REALS:
        gap = abs(float(x) - float(y)) if type(y) is not int or y.bit_length() < 1000 else math.inf
        converged = _is_converging(_ties_of(live(a).level), site, gap)
        if (converged or gap <= NEARLY * max(1.0, abs(float(x))) < math.inf) and live(a) is not live(b):
            note_tie(a, gap == 0, converged)
    elif _can_equal(x, y) and np.any(x == y) and live(a) is not live(b):
        note_tie(a)


def _can_equal(x: np.ndarray, y: Any) -> bool:
    return type(y) in _REALS or (type(y) is np.ndarray and y.shape == x.shape and y.dtype.kind in "iuf")


def _is_converging(ties: Ties, site: Any, gap: float) -> bool:
    """Whether a comparison has run several times, and its gap has shrunk nearly as fast as halving would shrink it."""
    runs, widest = ties.gaps.get(site, (0, 0.0))
    ties.gaps[site] = runs + 1, max(widest, gap)
    return 7 <= runs < 64 and gap < widest * 0.6**runs


def note_text(x: Value) -> None:
    """Note that rewritten code is writing `x` as text, which may be read back, or be the key of a cache."""
    if x.dtype.kind == "f" and rewritten_caller() and is_live(x):
        note_tie(x)
