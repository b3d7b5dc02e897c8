"""Comparisons, logic and rounding. These ops are piecewise constant, so they have no rules."""

import math
import operator

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.builtin import build_op, elementwise
from owlad.builders.composite import implements
from owlad.core.broadcasting import is_inexact
from owlad.core.spec import Laws, Value
from owlad.errors import ShapeError
from owlad.maths.forms import C
from owlad.maths.pieces import Hold, of_cell, of_difference, of_signs, rounded
from owlad.tracing.registry import NUMPY


def _from_integer(a: Value) -> Value:
    return a - np.rint(a)


def truncation_jump(a: Value) -> Value:
    """The `jump` mark of rounding towards 0, which is continuous at 0 itself."""
    return np.where(a == 0, 1, _from_integer(a))


def _truth_jump(*operands: Value) -> Value:
    """The `jump` mark of an op that takes the truth of floats, which changes at 0."""
    return math.prod(x for x in operands if is_inexact(x))


def _from_half(a: Value, decimals: int = 0) -> Value:
    return _from_integer(a * 10.0**decimals - 0.5)


floor = elementwise("floor", np.floor, jump=_from_integer, pieces=of_cell(np.floor), c="floor({0})")
ceil = elementwise("ceil", np.ceil, jump=_from_integer, pieces=of_cell(np.ceil), c="ceil({0})")
elementwise("rint", np.rint, jump=_from_half, pieces=rounded, c="rint({0})")
elementwise("trunc", np.trunc, jump=truncation_jump, pieces=of_cell(np.trunc), c="trunc({0})")

for _comparison, _symbol, _operator in (
    (np.less, "<", operator.lt),
    (np.less_equal, "<=", operator.le),
    (np.greater, ">", operator.gt),
    (np.greater_equal, ">=", operator.ge),
    (np.equal, "==", operator.eq),
    (np.not_equal, "!=", operator.ne),
):
    _c = C(booleans=f"{{0}} {_symbol} {{1}}", operands=lambda result, common: (common, common))
    elementwise(
        _comparison.__name__,
        _comparison,
        jump=np.subtract,
        pieces=of_difference(_comparison),
        c=_c,
        symbol=_symbol,
        operator=_operator,
    )


def _float_test(expression: str) -> C:
    return C(booleans=expression, operands=lambda result, common: (float,))


isnan = elementwise("isnan", np.isnan, c=_float_test("{0} != {0}"))
isinf = elementwise("isinf", np.isinf, c=_float_test("fabs({0}) == INFINITY"))
elementwise("isfinite", np.isfinite, c=_float_test("fabs({0}) < INFINITY"))
elementwise(
    "signbit", np.signbit, jump=np.positive, pieces=of_signs(np.signbit), c=_float_test("copysign(1.0, {0}) < 0")
)

for _logical, _bitwise, _expression in (
    (np.logical_and, np.bitwise_and, "{0} & {1}"),
    (np.logical_or, np.bitwise_or, "{0} | {1}"),
    (np.logical_xor, np.bitwise_xor, "{0} ^ {1}"),
    (np.logical_not, np.invert, "!{0}"),
):
    elementwise(_logical.__name__, _logical, jump=_truth_jump, pieces=of_signs(_logical), c=C(booleans=_expression))
    elementwise(_bitwise.__name__, _bitwise, c=C(booleans=_expression))

for _other in (np.spacing, np.left_shift, np.right_shift, np.bitwise_count, np.gcd, np.lcm):
    elementwise(_other.__name__, _other)


def _floor_divide(a: Value, b: Value) -> Value:
    # a − r is a multiple of b, whereas a / b may round up to a whole number.
    r = np.fmod(a, b)
    return np.where(b == 0, np.divide(a, b), np.rint((a - r) / b) - ((r != 0) & ((r < 0) != (b < 0))))


def _floor_of_quotient(hold: Hold, a: Value, b: Value) -> Value:
    return np.floor(hold.cell(a / b))


floor_divide = elementwise(
    "floor_divide",
    np.floor_divide,
    jump=np.remainder,
    pieces=_floor_of_quotient,
    c=C(integers="{1} == 0 ? 0 : {1} == -1 ? -{0} : {0} // {1} - ({0} % {1} != 0 && ({0} < 0) != ({1} < 0))"),
    decomposition=_floor_divide,
    operator=operator.floordiv,
)

_round = elementwise("round", np.round, jump=_from_half, pieces=rounded, python="np.round({0}, {decimals})")


@implements(np.round, np.around, wrap=None)
def round(a: Value, decimals: int = 0) -> Value:
    """Round to `decimals` places, halves to even. The derivative is zero."""
    return _round(a, decimals=decimals) if decimals or not is_inexact(pack(a)) else NUMPY[np.rint](a)


detach = elementwise("stop_gradient", lambda a: a, laws=Laws(transparent=True))
"""The identity, without a derivative."""

_nonzero = build_op(
    "nonzero", np.nonzero, ragged=True, jump=_truth_jump, pieces=of_signs(np.nonzero), python="np.nonzero({0})"
)


@implements(np.nonzero, wrap=None)
def _nonzero_of(a: Value) -> tuple[Value, ...]:
    if not a.shape:
        raise ShapeError("np.nonzero needs an array, not a scalar. Use np.atleast_1d.")
    return _nonzero(a)
