"""The four operations, powers and roots.

Each rule is ``t`` times a partial derivative, given the output ``c`` and the operands.
"""

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.composite import implements
from owlad.builders.elementwise import elementwise
from owlad.modes.taylor import Series
from owlad.tracing.registry import Value
from owlad.tracing.traced import Traced, result_dtype, shape_of

neg = elementwise("neg", np.negative, lambda t, c, a: -t, linear=True)
positive = elementwise("positive", np.positive, lambda t, c, a: t, linear=True)
add = elementwise("add", np.add, lambda t, c, a, b: t, lambda t, c, a, b: t, linear=True)


def _sub_df(idxs: list[int], cp: Value, args: Value, tangents: Value) -> Value:
    at, bt = tangents
    return at if bt is None else -bt if at is None else at - bt


sub = elementwise("sub", np.subtract, lambda t, c, a, b: t, lambda t, c, a, b: -t, push=_sub_df, linear=True)
mul = elementwise("mul", np.multiply, lambda t, c, a, b: t * b, lambda t, c, a, b: t * a, bilinear=True)


def _div_df(idxs: list[int], cp: Value, args: Value, tangents: Value) -> Value:
    # b c = a, so b c′ = a′ − c b′.
    return _sub_df(idxs, cp, args, (tangents[0], None if tangents[1] is None else cp * tangents[1])) / args[1]


div = elementwise(
    "div",
    np.divide,
    lambda t, c, a, b: t / b,
    lambda t, c, a, b: -t * c / b,
    push=_div_df,
    reads=("b", "bc"),
    quotient=0,
)
reciprocal = elementwise("reciprocal", np.reciprocal, lambda t, c, a: -t * c * c, reads=("c",))
sqr = elementwise("sqr", np.square, lambda t, c, a: 2 * t * a, reads=("a",))
sqrt = elementwise("sqrt", np.sqrt, lambda t, c, a: 0.5 * t / c, reads=("c",))
cbrt = elementwise("cbrt", np.cbrt, lambda t, c, a: t / (3 * c * c), reads=("c",))


def _lowered_power(t: Value, a: Value, b: Value) -> Value:
    # Differentiating an integer power must end at a⁰: going on to 0·a⁻¹ would be NaN at a = 0.
    if isinstance(b, Traced):
        return t * (b * a ** np.where((b == 0) & (a == 0), 0, b - 1))
    if shape_of(b):
        return t * (b * a ** np.where(b == 0, 0, b - 1))
    return t * b if b in (0, 1) else t * (b * (a if b == 2 else a ** (b - 1)))


def _pow_da(t: Value, c: Value, a: Value, b: Value) -> Value:
    if type(b) is int and b == 2:
        return t * (a + a)
    if hasattr(b, "dtype") and b.dtype != c.dtype:
        b = b.astype(c.dtype)  # So that b − 1 does not round.
    if not isinstance(c, Series):
        return _lowered_power(t, a, b)
    # In a series the chain aᵇ⁻¹, aᵇ⁻², … cancels unless it ends, so b·c / a takes its place where it can.
    ends = (b == np.floor(np.real(b))) & (np.real(b) >= 0)
    if not isinstance(ends, Traced) and np.all(ends):
        return _lowered_power(t, a, b)
    lower = ends | (a == 0)
    if not isinstance(lower, Traced) and not np.any(lower):
        return b * c * t / a
    return np.where(lower, _lowered_power(t, a, b), b * c * t / np.where(lower, 1, a))


def _pow_db(t: Value, c: Value, a: Value, b: Value) -> Value:
    # 0ᵇ is 0 for every b > 0, so its slope is 0, not 0·log 0.
    return t * (c * np.log(np.where((a == 0) & (c == 0), 1, a).astype(c.dtype)))


pow = elementwise("pow", np.power, _pow_da, _pow_db, reads=("ab", "ac"))


@implements(np.float_power)
def _float_power(a: Value, b: Value) -> Value:
    a, b = pack(a), pack(b)
    return pow(a * np.ones((), np.promote_types(result_dtype(a, b), float)), b)


def _hypot_partial(t: Value, c: Value, a: Value) -> Value:
    return t * (a / np.where(c == 0, np.inf, c))


hypot = elementwise(
    "hypot",
    np.hypot,
    lambda t, c, a, b: _hypot_partial(t, c, a),
    lambda t, c, a, b: _hypot_partial(t, c, b),
    reads=("ac", "bc"),
)
