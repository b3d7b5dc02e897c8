"""The four operations, powers and roots.

A rule gives the output's tangent, from the output `cp`, the operands `ap` and `bp`, and the tangent `at` or `bt` of
one of them. The marks after the rules say what the tape must keep, and how the op is simplified, compiled and printed.
"""

import cmath
import operator

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.builtin import elementwise
from owlad.builders.composite import implements
from owlad.core.broadcasting import result_dtype, shape_of
from owlad.core.spec import Laws, Op, Value, Values
from owlad.maths.forms import C, any_number
from owlad.maths.pieces import of_root
from owlad.tracing.traced import Traced

add = elementwise(
    "add",
    np.add,
    lambda cp, ap, at, bp: at,
    lambda cp, ap, bp, bt: bt,
    linear=True,
    laws=Laws(commutative=True),
    c=any_number("{0} + {1}", booleans="{0} | {1}"),
    symbol="+",
    operator=operator.add,
)
sub = elementwise(
    "sub",
    np.subtract,
    lambda cp, ap, at, bp: at,
    lambda cp, ap, bp, bt: -bt,
    df_dab=lambda cp, ap, at, bp, bt: at - bt,
    linear=True,
    laws=Laws(neutral=0),
    c=any_number("{0} - {1}"),
    symbol="-",
    operator=operator.sub,
)
mul = elementwise(
    "mul",
    np.multiply,
    lambda cp, ap, at, bp: at * bp,
    lambda cp, ap, bp, bt: bt * ap,
    bilinear=True,
    saturates=True,
    laws=Laws(neutral=1, commutative=True),
    c=any_number("{0} * {1}", booleans="{0} & {1}"),
    symbol="*",
    operator=operator.mul,
)
# b c = a, so b c′ = a′ − c b′.
div = elementwise(
    "div",
    np.divide,
    lambda cp, ap, at, bp: at / bp,
    lambda cp, ap, bp, bt: -bt * cp / bp,
    df_dab=lambda cp, ap, at, bp, bt: (at - cp * bt) / bp,
    reads=["bp", "bp cp"],
    quotient=0,
    saturates=True,
    laws=Laws(neutral=1),
    c="{0} / {1}",
    symbol="/",
    operator=operator.truediv,
)
neg = elementwise(
    "neg",
    np.negative,
    lambda cp, ap, at: -at,
    linear=True,
    laws=Laws(involution=True),
    c=any_number("-{0}"),
    python="-{0}",
    symbol="-",
    operator=operator.neg,
)
positive = elementwise(
    "positive", np.positive, lambda cp, ap, at: at, linear=True, laws=Laws(converts=True), operator=operator.pos
)

reciprocal = elementwise("reciprocal", np.reciprocal, lambda cp, ap, at: -at * cp * cp, reads=["cp"], c="1 / {0}")
sqr = elementwise(
    "sqr", np.square, lambda cp, ap, at: 2 * at * ap, reads=["ap"], saturates=True, c=any_number("{0} * {0}")
)
sqrt = elementwise(
    "sqrt",
    np.sqrt,
    lambda cp, ap, at: 0.5 * at / cp,
    reads=["cp"],
    branch_point=lambda a: a == 0,
    pieces=of_root,
    c="sqrt({0})",
)
cbrt = elementwise(
    "cbrt",
    np.cbrt,
    lambda cp, ap, at: at / (3 * cp * cp),
    reads=["cp"],
    saturates=True,
    branch_point=lambda a: a == 0,
    c="cbrt({0})",
)


def _pow_da(cp: Value, ap: Value, at: Value, bp: Value) -> Value:
    # Differentiating an integer power must end at a⁰: going on to 0·a⁻¹ would be NaN at a = 0.
    if type(bp) is int and bp == 2:
        return at * (ap + ap)
    if hasattr(bp, "dtype") and bp.dtype != cp.dtype:
        bp = bp.astype(cp.dtype)  # So that b − 1 does not round.
    if isinstance(bp, Traced):
        return at * (bp * ap ** np.where((bp == 0) & (ap == 0), 0, bp - 1))
    if shape_of(bp):
        return at * (bp * ap ** np.where(bp == 0, 0, bp - 1))
    if cmath.isinf(bp):  # The power is 0 or ∞, and so is its slope.
        return at * ap**bp
    return at * bp if bp in (0, 1) else at * (bp * (ap if bp == 2 else ap ** (bp - 1)))


def _pow_db(cp: Value, ap: Value, bp: Value, bt: Value) -> Value:
    # 0ᵇ is 0 for every b > 0, and ∞ᵇ for every b < 0. So the slope is 0, not 0·log a.
    return bt * (cp * np.log(np.where(cp == 0, 1, ap).astype(cp.dtype)))


def _pow_series_da(cp: Value, ap: Value, at: Value, bp: Value) -> Value:
    # The slope b·aᵇ⁻¹ expands into aᵇ⁻², aᵇ⁻³, …, whose terms cancel unless that chain ends, as it does for a whole b.
    # The slope b·c / a has no chain, but cancels when b is nearly whole.
    whole = np.floor(np.real(bp) + 0.5)
    ends = (bp == 0) | ((np.abs(bp - whole) < 1e-3) & (whole > 0))
    if not isinstance(ends, Traced) and np.all(ends):
        return _pow_da(cp, ap, at, bp)
    lower = ends | (ap == 0)
    if not isinstance(lower, Traced) and not np.any(lower):
        return bp * cp * at / ap
    return np.where(lower, _pow_da(cp, ap, at, bp), bp * cp * at / np.where(lower, 1, ap))


def _pow_series_push(idxs: list[int], cp: Value, args: Values, tangents: Values) -> Value:
    (ap, bp), (at, bt) = args, tangents
    terms = [_pow_db(cp, ap, bp, bt) if i else _pow_series_da(cp, ap, at, bp) for i in idxs]
    return sum(terms[1:], terms[0])


def _pow_branch_point(a: Value, b: Value) -> Value:
    if type(b) is int:
        return False
    fractional = (np.real(b) > 0) & (np.floor(np.real(b)) != b)
    return (a == 0) & fractional if isinstance(fractional, Traced) or fractional.any() else False


def _pow_c(a: Value, b: Value) -> str:
    """A small constant power is a product, made by squaring. The C compiler shares the repeated halves."""
    if b in (0, 0.5, 1):
        return {0: "1", 0.5: "sqrt({0})", 1: "{0}"}[b]
    if b not in range(-16, 17):
        return "pow({0}, {1})"
    return (
        f"1 / {_pow_c(a, -b)}" if b < 0 else f"({_pow_c(a, b // 2)} * {_pow_c(a, b // 2)}{' * {0}' if b % 2 else ''})"
    )


pow = elementwise(
    "pow",
    np.power,
    _pow_da,
    _pow_db,
    reads=["ap bp", "ap cp"],
    saturates=True,
    series_push=_pow_series_push,
    branch_point=_pow_branch_point,
    pieces=of_root,
    laws=Laws(neutral=1),
    c=C(_pow_c),
    symbol="**",
    textbook=lambda cp, a, b: ([b * a ** (b - 1)], [a**b * np.log(a)]),
    operator=operator.pow,
)


@implements(np.float_power)
def _float_power(a: Value, b: Value) -> Value:
    a, b = pack(a), pack(b)
    return pow(a * np.ones((), np.promote_types(result_dtype(a, b), float)), b)


def _over_radius(x: Value, radius: Value) -> Value:
    return x / np.where(radius == 0, np.inf, radius)


direction_cosine: Op = elementwise(
    "direction_cosine",
    lambda a, b, radius: _over_radius(a, radius),
    lambda cp, ap, at, bp, radius: at * _over_radius(np.square(direction_cosine(bp, ap, radius)), radius),
    lambda cp, ap, bp, bt, radius: -bt * _over_radius(cp * direction_cosine(bp, ap, radius), radius),
    lambda cp, ap, bp, radius, t: 0 * t,  # The other two rules count the change in the radius.
    c="{2} == 0 ? 0 : {0} / {2}",
    python="{0} / np.where({2} == 0, np.inf, {2})",
)
"""a / radius, given radius = hypot(a, b); 0 at the origin. As a quotient, its slope in a would cancel for a ≫ b."""


hypot = elementwise(
    "hypot",
    np.hypot,
    lambda cp, ap, at, bp: at * direction_cosine(ap, bp, cp),
    lambda cp, ap, bp, bt: bt * direction_cosine(bp, ap, cp),
    reads=["ap bp cp", "ap bp cp"],
    saturates=True,
    kink=lambda a, b: (a == 0) & (b == 0),
    c="hypot({0}, {1})",
    textbook=lambda cp, a, b: ([a / cp], [b / cp]),
)
