"""Derivatives of a model such as (dose / k)ⁿ or √(D t), where the dose or the time is 0.

The chain rule gives 0·∞ there, although that entry does not vary at all. So a level follows which entries are products
with a plain 0, and keeps those away from the slopes of powers and roots.
"""

import operator
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.core.level import Level
from owlad.core.spec import Function, Keywords, Spec, Value
from owlad.maths.ops.comparisons import detach
from owlad.tracing.traced import Traced
from owlad.transforms.capture.lift import as_user_value


class _WithZeros(Traced):
    """A value, and which of its entries are 0 whatever the unknowns are."""

    __slots__ = ("level", "primal", "zeros")

    def __init__(self, primal: Value, level: Level, zeros: Any = False) -> None:
        self.primal, self.level, self.zeros = primal, level, zeros


class _Sparing(Level):
    differentiates = False

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        primals = [self.peeled(x) for x in args]
        is_power = spec.operator is operator.pow or (spec.branch_point and spec.pointwise and len(args) == 1)
        if is_power and self.owns(args[0]) and np.any(zeros := args[0].zeros):
            others = self.lower(spec, [np.where(zeros, 0.5, primals[0]), *primals[1:]], kw)
            constant = self.lower(spec, list(map(detach, primals)), kw)
            power: Value = np.where(zeros, constant, others)
            return _WithZeros(power[()], self)
        out = self.lower(spec, primals, kw)
        if isinstance(out, tuple):
            return tuple(_WithZeros(y, self) for y in out)
        if spec.operator is operator.mul:
            return _WithZeros(out, self, self._zeros(args[0]) | self._zeros(args[1]))
        return _WithZeros(out, self, spec.operator in (operator.truediv, operator.neg) and self._zeros(args[0]))

    def _zeros(self, x: Value) -> Any:
        return x.zeros if self.owns(x) else not isinstance(x, Traced) and x == 0

    def peeled(self, x: Value) -> Value:
        return x.primal if self.owns(x) else x


def sparing_zeros(f: Function, x: Value) -> Value:
    """The array ``f(x)``, in which a power of a product with a plain 0 is a constant."""
    if not isinstance(x, Traced):
        return f(x)
    level = _Sparing()
    (y,) = level.run(lambda x: [value_of(f(as_user_value(x)))], [_WithZeros(value_of(x), level)])
    return level.peeled(y)
