"""The `pieces` mark, which says where an op has its jumps and kinks, so that a solver can find them and step across.

``pieces(hold, *args, **kw)`` gives the op's value by a formula that is smooth but for its calls of `hold`. While their
results are held, the formula continues one piece of the op beyond its ends. So |a| is ``hold.sign(a) * a``.
It may give NotImplemented for operands that it does not cover.
"""

from typing import Any, Protocol

import numpy as np

from owlad.core.spec import Function, Value

MAX_RANKED = 32
"""The most entries whose order is followed, since that takes a sign for each pair."""


class Hold(Protocol):
    """What a `pieces` mark is written with. All that is piecewise constant is made from `sign` and `cell`."""

    def sign(self, x: Value) -> Value:
        """−1, 0 or 1."""

    def cell(self, x: Value) -> Value:
        """`x` if it is whole, and else the middle between the whole numbers on either side."""

    def smooth(self, op: Function, *args: Value) -> Value:
        """An op's value, for operands that are known to stay away from its jumps and kinks."""


def of_signs(f: Function) -> Function:
    """The mark of an op that depends only on the signs of its operands."""
    return lambda hold, *args, **kw: f(*map(hold.sign, args), **kw)


def of_difference(f: Function) -> Function:
    """The mark of an op that depends only on which of its two operands is greater."""
    return lambda hold, a, b: f(hold.sign(a - b), 0)


def of_cell(f: Function) -> Function:
    """The mark of an op that is constant between whole numbers."""
    return lambda hold, a: f(hold.cell(a))


def of_order(f: Function) -> Function:
    """The mark of an op that depends only on the order of the entries along its `axis`."""

    def pieces(hold: Hold, a: Value, axis: int, **kw: Any) -> Value:
        return NotImplemented if a.shape[axis] > MAX_RANKED else f(ranks(hold, a, axis), axis=axis, **kw)

    return pieces


def ranks(hold: Hold, a: Value, axis: int) -> Value:
    """Numbers with the order and the ties of `a` along `axis`: how many entries each is above, less how many below."""
    a = np.moveaxis(a, axis, -1)
    first, second = np.triu_indices(a.shape[-1], 1)
    units = np.eye(a.shape[-1])
    return np.moveaxis(hold.sign(a[..., first] - a[..., second]) @ (units[first] - units[second]), -1, axis)


def rounded(hold: Hold, a: Value, decimals: int = 0) -> Value:
    """The mark of rounding to the nearest."""
    return np.rint(hold.cell(a * 10.0**decimals - 0.5) + 0.5) / 10.0**decimals


def absolute(hold: Hold, a: Value) -> Value:
    """The mark of |a|."""
    return hold.sign(a) * a


def chosen(side: Value, a: Value, b: Value) -> Value:
    """`a` where `side` is positive and `b` where it is negative. At a tie they share the derivative."""
    return np.where(side > 0, a, np.where(side < 0, b, (a + b) / 2))
