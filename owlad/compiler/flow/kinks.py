"""Kinks inside a graph that is differentiated after it has been recorded, where owlad/kinks cannot check them."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from owlad.compiler.flow.bodies import Body, require
from owlad.core.level import Layer, Level, live, open_levels
from owlad.core.spec import Function, Value
from owlad.kinks.checks import check_jump, order_of
from owlad.kinks.reports import POLICY
from owlad.maths.ops.comparisons import detach

_GOLDEN = (math.sqrt(5) - 1) / 2


def _avoid(find: Function) -> bool:
    with np.errstate(all="ignore"):
        require(np.logical_not(find()))
    return True


class Avoided:
    """The collector for a call inside derivatives of this `order`. Its guards fail wherever a check would be needed."""

    def __init__(self, order: int) -> None:
        self.order = order

    def __call__(self, find: Function, switches: Function | None) -> bool:
        return _avoid(find) if switches is None or self.order + order_of(open_levels()) >= POLICY.get().order else False


class Switches:
    """The collector for the body of a loop or a branch, under a second or higher derivative.

    It notes whether any entry lay on a kink, and adds up those that did, with uneven weights. If that `total` does
    not change with the inputs, they were all constants, and no derivative depends on a convention.
    """

    def __init__(self, body: Body) -> None:
        self.body, self.outside = body, order_of(open_levels())
        self.found: list[tuple[Value, Value]] = []

    def __call__(self, find: Function, switches: Function | None) -> bool:
        inside, checked = order_of([x for x in open_levels() if x.tag > self.body.tag]), POLICY.get().order
        if switches is None or inside + self.outside < checked:
            return True
        if inside >= checked:  # Those derivatives end inside the body. So it runs as Python if it meets a kink.
            return _avoid(find)
        with np.errstate(all="ignore"):
            mask = find()
            terms = [(-1) ** i * np.where(mask, x * _weights(x, len(self.found)), 0) for i, x in enumerate(switches())]
            total = sum(np.sum(_at(self.body, np.real(term) + np.imag(term))) for term in terms)
            self.found.append((np.any(_at(self.body, mask)), total))
        return True

    def added_to(self, was_met: Value, total: Value) -> list[Value]:
        """Whether a kink has been met, and the total, given those two before this body."""
        flags, totals = zip(*self.found, strict=True) if self.found else ((), ())
        return [functools.reduce(np.logical_or, flags, was_met), sum(totals, total)]


NONE_MET: Sequence[Value] = np.False_, np.float64(0)


def _weights(x: Value, seed: int) -> np.ndarray:
    return 1 + (np.arange(np.size(x)).reshape(np.shape(x)) + seed * math.pi) * _GOLDEN % 1


def _at(level: Level, x: Value) -> Value:
    """`x` without the levels inside this one."""
    while isinstance(x := live(x), Layer) and x.level.tag > level.tag:
        x = x.primal
    return x


def check_switches(was_met: Value, total: Value) -> None:
    """Have the running transforms report a loop or a branch, given what its `Switches` came to."""
    check_jump("a compiled loop or branch", lambda x: np.where(was_met, x - detach(x), 1), [total], {})
