"""Ops that choose between branches. At a kink, abs and relu have slope 0, and ties share equally."""

from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.build import build_op
from owlad.builders.composite import implements
from owlad.builders.elementwise import elementwise
from owlad.core.spec import Op
from owlad.errors import ArgumentError
from owlad.modes.masked_adjoints import masked
from owlad.tracing.registry import Value
from owlad.tracing.traced import dtype_of, is_complex, result_dtype


def _where_df(idxs: list[int], cp: Value, args: Any, tangents: Any) -> Value:
    return _where(args[0], *(0 if t is None else t for t in tangents[1:]))


def _where_dr(idxs: list[int], args: Any, cp: Value, ca: Value) -> list[Value]:
    return [masked(ca, args[0] if i == 1 else np.logical_not(args[0])) for i in idxs]


_where = build_op("where", lambda *args: np.where(*args)[()], _where_df, _where_dr, linear=True, pointwise=True)


@implements(np.where)
def where(condition: Value, *branches: Value) -> Value:
    """np.where. The branch that is not taken gets no adjoint, even if its derivative is NaN."""
    condition = pack(condition)
    if not branches:
        return np.nonzero(condition)
    if len(branches) != 2:
        raise ArgumentError("np.where takes both branches, or neither.")
    return _where(condition if dtype_of(condition).kind == "b" else condition != 0, *branches)


def _gate_ff(a: Value, weight: Value) -> Value:
    with np.errstate(invalid="ignore", over="ignore"):
        c = np.multiply(a, weight)
        return c if np.isfinite(c.sum()) else np.where(weight == 0, 0, c)[()]


gate: Op = elementwise("gate", _gate_ff, lambda t, c, a, weight: gate(t, weight), None, bilinear=True)
"""a·weight for a piecewise constant weight, where a weight of 0 gives 0 even if a is infinite."""


def _share_ff(a: Value, b: Value) -> Value:
    return np.add(a > b, a >= b, dtype=np.finfo(result_dtype(a, b, 0.5)).dtype) * 0.5


share = elementwise("share", _share_ff)
"""1 where a > b, ½ where a = b, and 0 elsewhere."""

max2 = elementwise(
    "max2",
    np.maximum,
    lambda t, c, a, b: gate(t, share(a, b)),
    lambda t, c, a, b: gate(t, share(b, a)),
    reads=("ab", "ab"),
)
min2 = elementwise(
    "min2",
    np.minimum,
    lambda t, c, a, b: gate(t, share(b, a)),
    lambda t, c, a, b: gate(t, share(a, b)),
    reads=("ab", "ab"),
)
relu = elementwise("relu", lambda a: np.maximum(a, 0), lambda t, c, a: gate(t, c > 0), reads=("c",))
relu.__doc__ = "max(a, 0), entry by entry, with slope 0 at 0."

remainder = elementwise("remainder", np.remainder, lambda t, c, a, b: t, lambda t, c, a, b: -t * (a // b))

_sign = elementwise("sign", np.sign)
_abs = elementwise("abs", np.absolute, lambda t, c, a: t * _sign(a), reads=("a",))


@implements(np.absolute, wrap=None)
def abs(a: Value) -> Value:
    """|a|, entry by entry, with slope 0 at 0."""
    a = pack(a)
    return np.hypot(a.real, a.imag) if is_complex(a) else _abs(a)


@implements(np.sign)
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
