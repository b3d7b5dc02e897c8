"""The places where Python's floats and NumPy's part ways: 1/0 and an overflowing power raise, and (−1)**0.5 is complex.

A traced scalar does not know which of the two it stands for. Python's meaning is taken where the code could rely on
it, and the driver then holds the result to that of a run on plain numbers.
"""

import operator
from typing import Any

import numpy as np

from owlad.arrays.handles import Scalar
from owlad.core.level import glance, is_live, known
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


def as_in_python(function: Function, a: Any, b: Any) -> tuple[Any, ...]:
    """The call that gives ``function(a, b)``, a division or a power of which one operand is a traced scalar."""
    x, y = _as_python(a), _as_python(b)
    if x is None or y is None:
        return function, a, b
    try:
        is_complex = type(function(x, y)) is complex
        if not is_complex:
            return function, a, b
    except ArithmeticError:
        is_complex = False
    traced = b if is_live(b) else a
    for level in list(levels_of(traced))[-1:]:  # Only the outermost transform knows what the plain arguments were.
        level.doubts = level.doubts or Doubts()
        level.doubts.blind_spot = level.doubts.blind_spot or "a division by 0, an overflow or a negative number's root"
    if is_complex:
        return (operator.pow, a + 0j, b) if a < 0 else (function, a, b)  # A graph guards the sign.
    if not caller_catches_arithmetic():
        return function, a, b
    note_tie(traced)
    return function, *(float(known(x)) if type(x) is Scalar else x for x in (a, b))
