"""Ops that choose between branches. At a kink, abs and relu have slope 0, and ties share equally."""

import operator
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.builtin import build_aiso, elementwise
from owlad.builders.composite import implements
from owlad.core.broadcasting import dtype_of, is_complex, result_dtype
from owlad.core.level import Layer, pattern_level
from owlad.core.spec import Laws, Op, Value
from owlad.errors import ArgumentError
from owlad.maths.choices import Choice
from owlad.maths.forms import C, any_number
from owlad.maths.pieces import absolute, chosen, of_difference, of_signs
from owlad.modes.masked_adjoints import masked


def is_zero(a: Value) -> Value:
    """The `kink` mark of an op whose slope jumps at 0."""
    return a == 0


def _where_df(idxs: list[int], cp: Value, args: Any, tangents: Any) -> Value:
    return _where(args[0], *(0 if t is None else t for t in tangents[1:]))


def _where_dr(idxs: list[int], args: Any, cp: Value, ca: Value) -> list[Value]:
    return [masked(ca, args[0] if i == 1 else np.logical_not(args[0])) for i in idxs]


_CHOICE = "{0} ? {1} : {2}"

_where = build_aiso(
    "where",
    lambda *args: np.where(*args)[()],
    _where_df,
    _where_dr,
    zeros=False,
    linear=True,
    pointwise=True,
    choice=Choice(lambda i, cp, condition, a, b: condition if i == 1 else np.logical_not(condition), masks=True),
    c=C(_CHOICE, _CHOICE, _CHOICE, operands=lambda result, common: (bool, result, result)),
    python="np.where({all})",
    textbook=lambda cp, condition, a, b: ([], [condition], [1 - condition]),
)


@implements(np.where, wrap=None)
def where(condition: Value, *branches: Value) -> Value:
    """np.where. The branch that is not taken gets no adjoint, even if its derivative is NaN."""
    condition = pack(condition)
    if not branches:
        return np.nonzero(condition)
    if len(branches) != 2:
        raise ArgumentError("np.where takes both branches, or neither.")
    if not isinstance(condition, Layer) and (level := pattern_level(branches[0]) or pattern_level(branches[1])):
        condition = level.lift(condition)  # Otherwise the sweep would drop a side that this call never takes.
    return _where(condition if dtype_of(condition).kind == "b" else condition != 0, *branches)


def _gate_ff(a: Value, weight: Value) -> Value:
    with np.errstate(invalid="ignore", over="ignore"):
        c = np.multiply(a, weight)
        return c if np.isfinite(c.sum()) else np.where(weight == 0, 0, c)[()]


gate: Op = elementwise(
    "gate",
    _gate_ff,
    lambda cp, ap, at, weight: gate(at, weight),
    None,
    bilinear=True,
    choice=Choice(lambda i, cp, a, weight: weight != 0),
    laws=Laws(neutral=1),
    c="{1} == 0 ? 0 : {0} * {1}",
    python="np.where({1} == 0, 0, {0} * {1})",
)
"""a·weight, for a weight that has no derivative. A weight of 0 gives 0 even if a is infinite or NaN."""


def _share_ff(a: Value, b: Value) -> Value:
    return np.add(a > b, a >= b, dtype=np.finfo(result_dtype(a, b, 0.5)).dtype) * 0.5


share: Op = elementwise(
    "share",
    _share_ff,
    pieces=of_difference(lambda a, b: share(a, b)),
    c="{0} > {1} ? 1.0f : {0} == {1} ? 0.5f : 0.0f",
    python="np.add({0} > {1}, {0} >= {1}, dtype={result}) / 2",
)
"""1 where a > b, ½ where a = b, and 0 elsewhere."""


def _steps(a: Value, b: Value) -> list[Value]:
    """The slope of max(a, b) in a, as it is written without a tie and with one."""
    return [a > b, (a > b) + 0.5 * (a == b)]


max2 = elementwise(
    "max2",
    np.maximum,
    lambda cp, ap, at, bp: gate(at, share(ap, bp)),
    lambda cp, ap, bp, bt: gate(bt, share(bp, ap)),
    reads=["ap bp", "ap bp"],
    choice=Choice(lambda i, cp, a, b: b >= a if i else a >= b),
    pieces=lambda hold, a, b: chosen(hold.sign(a - b), a, b),
    kink=np.equal,
    c=C("({0} > {1}) | ({0} != {0}) ? {0} : {1}", "{0} > {1} ? {0} : {1}", "{0} | {1}"),
    textbook=lambda cp, a, b: (_steps(a, b), _steps(b, a)),
)
min2 = elementwise(
    "min2",
    np.minimum,
    lambda cp, ap, at, bp: gate(at, share(bp, ap)),
    lambda cp, ap, bp, bt: gate(bt, share(ap, bp)),
    reads=["ap bp", "ap bp"],
    choice=Choice(lambda i, cp, a, b: b <= a if i else a <= b),
    pieces=lambda hold, a, b: chosen(hold.sign(a - b), b, a),
    kink=np.equal,
    c=C("({0} < {1}) | ({0} != {0}) ? {0} : {1}", "{0} < {1} ? {0} : {1}", "{0} & {1}"),
    textbook=lambda cp, a, b: (_steps(b, a), _steps(a, b)),
)
relu = elementwise(
    "relu",
    lambda a: np.maximum(a, 0),
    lambda cp, ap, at: gate(at, cp > 0),
    reads=["cp"],
    choice=Choice(lambda i, cp, a: cp > 0),
    pieces=lambda hold, a: np.where(hold.sign(a) <= 0, 0, a),
    kink=is_zero,
    c=any_number("{0} < 0 ? 0 : {0}"),
    python="np.maximum({0}, 0)",
    textbook=lambda cp, a: ([a > 0],),
)
relu.__doc__ = "max(a, 0), entry by entry, with slope 0 at 0."


def _remainder(a: Value, b: Value) -> Value:
    # C's remainder has the sign of a, and Python's has that of b.
    r = np.fmod(a, b)
    return np.where(r == 0, np.copysign(r, b), np.where((r < 0) != (b < 0), r + b, r))


remainder = elementwise(
    "remainder",
    np.remainder,
    lambda cp, ap, at, bp: at,
    lambda cp, ap, bp, bt: -bt * (ap // bp),
    jump=np.remainder,
    pieces=lambda hold, a, b: a - b * np.floor(hold.cell(a / b)),
    c=C(integers="{1} == 0 || {1} == -1 ? 0 : {0} % {1} + ({0} % {1} != 0 && ({0} < 0) != ({1} < 0) ? {1} : 0)"),
    decomposition=_remainder,
    operator=operator.mod,
)

_sign = elementwise(
    "sign",
    np.sign,
    jump=lambda a: a,
    pieces=of_signs(np.sign),
    c=any_number("{0} > 0 ? 1 : {0} < 0 ? -1 : {0} == 0 ? 0 : {0}"),
)
_abs = elementwise(
    "abs",
    np.absolute,
    lambda cp, ap, at: at * _sign(ap),
    reads=["ap"],
    kink=is_zero,
    pieces=absolute,
    c=C("fabs({0})", "{0} < 0 ? -{0} : {0}"),
    operator=operator.abs,
)


@implements(np.absolute, wrap=None)
def abs(a: Value) -> Value:
    """|a|, entry by entry, with slope 0 at 0."""
    a = pack(a)
    return np.hypot(a.real, a.imag) if is_complex(a) else _abs(a)


@implements(np.sign, wrap=None)
def signum(a: Value) -> Value:
    """−1, 0 or 1 for a real a, and a / |a| for a complex one."""
    a = pack(a)
    return a / np.where(a == 0, 1, abs(a)) if is_complex(a) else _sign(a)


@implements(np.clip)
def _clip(
    a: Value,
    a_min: Value = None,
    a_max: Value = None,
    *,
    min: Value = None,
    max: Value = None,
    dtype: Any = None,
    casting: Any = None,
) -> Value:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    a = pack(a) if low is None else max2(a, low)
    a = a if high is None else min2(a, high)
    return a if dtype is None else a.astype(dtype)
