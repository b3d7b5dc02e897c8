"""The places where Python's floats and NumPy's part ways: 1/0 and an overflowing power raise, and (−1)**0.5 is complex.

They differ too in what a comparison gives: NumPy's truth values add as `or`, cannot be subtracted, and are not `True`.
A traced scalar does not know which of the two it stands for. Python's meaning is taken where the code could rely on
it, and the driver then holds the result to that of a run on plain numbers.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.handles import Scalar
from owlad.core.level import Level, glance, is_live, known, open_levels
from owlad.core.spec import Function
from owlad.tracing.callers import caller_catches_arithmetic
from owlad.tracing.doubts import Doubts
from owlad.tracing.layers import levels_of
from owlad.tracing.ties import note_tie


def _as_python(x: Any) -> Any:
    """The Python number that `x` is, or may stand for; or else None."""
    if type(x) is Scalar:
        x = glance(x)
        return float(x) if type(x) is np.float64 else None
    return x if type(x) is float or type(x) is int else None


def _doubt(levels: Sequence[Level], where: str) -> None:
    for level in levels[:1]:  # Only the outermost transform knows what the plain arguments were.
        level.doubts = level.doubts or Doubts()
        level.doubts.blind_spot = level.doubts.blind_spot or where


def as_in_python(function: Function, a: Any, b: Any) -> tuple[Any, ...]:
    """The call that gives ``function(a, b)``, a division or a power of which one operand is a traced scalar."""
    x, y = _as_python(a), _as_python(b)
    if x is None or y is None:
        return function, a, b
    try:
        is_complex = type(function(x, y)) is complex
        if not is_complex or any(getattr(level, "has_numpy_scalars", False) for level in open_levels()):
            return function, a, b
    except ArithmeticError:
        is_complex = False
    traced = b if is_live(b) else a
    _doubt(list(levels_of(traced))[::-1], "a division by 0, an overflow or a negative number's root")
    if is_complex:
        return (operator.pow, a + 0j, b) if a < 0 else (function, a, b)  # A graph guards the sign.
    if not caller_catches_arithmetic():
        return function, a, b
    note_tie(traced)
    return function, *(float(known(x)) if type(x) is Scalar else x for x in (a, b))


def is_truth(x: Any) -> bool:
    """Whether `x` is what a comparison of traced scalars gives."""
    return type(x) is np.bool_ or (issubclass(type(x), Scalar) and x.dtype.kind == "b")


def counted(x: Any) -> Any:
    """`x`, or else the 0 or 1 that it counts as, if it is NumPy's truth value inside a transform."""
    return x.astype(int) if is_truth(x) and open_levels() else x


def with_truths(name: str, function: Function, a: Any, b: Any) -> tuple[Any, ...]:
    """The call that gives ``function(a, b)``, a sum or a difference, as in ``(x > 0) - (x < 0)``."""
    if not all(type(x) is bool or is_truth(x) for x in (a, b)) or type(a) is type(b) is bool:
        return function, a, b
    if name.endswith("add"):  # NumPy has no difference to be confused with.
        _doubt(open_levels(), "a sum of two comparisons, which Python counts and NumPy takes for `or`")
    return function, counted(a), counted(b)


def as_index(x: Any) -> Any:
    """An index. A list takes only Python's truth values, and an array takes both alike."""
    return bool(x) if type(x) is not int and is_truth(x) and open_levels() else x


def as_singleton(x: Any) -> Any:
    """The `x` of ``x is True``."""
    if not (is_truth(x) and open_levels()):
        return x
    _doubt(open_levels(), "a comparison that is tested with `is`")
    return bool(x)
