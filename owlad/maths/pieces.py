"""The `pieces` mark, which says where an op has its jumps and kinks, so that a solver can find them and step across.

``pieces(hold, *args, **kw)`` gives the op's value by a formula that is smooth but for its calls of `hold`. While their
results are held, the formula continues one piece of the op beyond its ends. So |a| is ``hold.sign(a) * a``.
It may give NotImplemented for operands that it does not cover.
"""

from typing import Any, Protocol

import numpy as np

from owlad.core.spec import Function, Value, Values

MAX_RANKED = 32
"""The most entries whose order is followed, since that takes a sign for each pair."""


class Hold(Protocol):
    """What a `pieces` mark is written with. All that is piecewise constant is made from `sign` and `cell`."""

    def sign(self, x: Value) -> Value:
        """−1, 0 or 1."""

    def cell(self, x: Value) -> Value:
        """`x` if it is whole, and else the middle between the whole numbers on either side."""

    def origin(self, x: Value) -> tuple[Function | None, Values]:
        """The `ff` of the op that made `x`, and its operands. An inverse function folds what it is applied to."""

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


def _is(x: Value, number: float) -> bool:
    return isinstance(x, (int, float, np.number)) and x == number


def _squared(hold: Hold, a: Value) -> Value | None:
    """The x of which `a` was computed as the square, if any."""
    ff, args = hold.origin(a)
    is_square = ff is np.square or (ff is np.multiply and args[0] is args[1]) or (ff is np.power and _is(args[1], 2))
    return args[0] if is_square else None


def of_root(hold: Hold, a: Value, power: Value = 0.5) -> Value:
    """The mark of a square root, since √(k x²) is √k |x|."""
    ff, args = hold.origin(a)
    for factor, square in [(1.0, a), *([args, args[::-1]] if ff is np.multiply else [])] if _is(power, 0.5) else ():
        if (x := _squared(hold, square)) is not None:
            return factor**0.5 * np.abs(x)
    return NotImplemented


def of_inverse(f: Function, phase: float, alternates: bool) -> Function:
    """The mark of the inverse of sin, cos or tan. Applied to `f` itself it gives a sawtooth, or a triangle wave.

    The principal range has its middle at `phase`, and `f` `alternates` in sign from one half turn to the next.
    """

    def pieces(hold: Hold, a: Value) -> Value:
        ff, args = hold.origin(a)
        if ff is not f:
            return NotImplemented
        turns = rounded(hold, (args[0] - phase) / np.pi)
        return phase + (1 - 2 * (turns % 2) * alternates) * (args[0] - phase - np.pi * turns)

    return pieces
