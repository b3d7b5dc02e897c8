"""The mark of an op that uses only some entries of its operands, as `maximum` does.

The other entries get an adjoint of 0. That is not enough if an earlier op has an infinite slope there, as in
``np.maximum(np.log(p), -100)`` at 0, since 0·∞ is NaN. So the adjoint also gets a mask, as that of `np.where` does.
A mask takes time, and is left out where only sums and products precede the op, as in a network's layer.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from owlad.core.broadcasting import shape_of, unbroadcast
from owlad.core.level import bind
from owlad.core.spec import Function, Value, Values
from owlad.kinks.sides import NUDGE, STRETCH, WIDEN
from owlad.modes.masked_adjoints import can_use, masked
from owlad.modes.sweep import Rule, Steps, Terms, contributions

_MOST_STEPS = 16


class Choice(NamedTuple):
    """``used(i, cp, *args, **kw)`` gives the entries of operand i that reach the result.

    An op that `skips_nan` can give a finite result from an operand that is NaN. The reverse rule of one that `masks`
    gives masked adjoints already.
    """

    used: Function
    skips_nan: bool = False
    masks: bool = False

    def restrict(self, steps: Steps, node: int, idxs: Iterable[int], terms: Values) -> list[Value]:
        """The adjoints of a step's operands at `idxs`, each with a mask if it needs one."""
        if self.masks:
            return list(terms)
        args, cp, kw = steps.args[node], steps.outs[node], dict(steps.keywords[node])

        def restricted(i: int, term: Value) -> Value:
            if term is None or not self._needs_mask(steps, steps.parents[node][i]):
                return term
            mask, shape = self.used(i, cp, *args, **kw), args[i].shape
            if (whole := np.broadcast_shapes(shape_of(mask), shape)) != shape:
                mask = unbroadcast(np.broadcast_to(mask, whole), shape) != 0
            if steps.specs[steps.parents[node][i]] in (NUDGE, STRETCH):  # type: ignore[index]
                mask = bind(WIDEN, (mask,), {})
            return masked(term, mask, zeroed=True)

        return list(map(restricted, idxs, terms))

    def fast(self, rule: Rule) -> Rule:
        """Wrap a fast-path rule, so that a step which needs a mask takes the general path instead."""

        def choose(steps: Steps, node: int, ca: Value) -> Terms:
            for parent in steps.parents[node]:
                if self._needs_mask(steps, parent):
                    return contributions(steps, node, ca)
            return rule(steps, node, ca)

        return choose

    def _needs_mask(self, steps: Steps, node: int | None) -> bool:
        """Whether a mask on this node's adjoint could reach an op whose slope may be infinite."""
        pending = [node]
        for _ in range(_MOST_STEPS):
            if not pending:
                return False
            if (node := pending.pop()) is not None and can_use(spec := steps.specs[node]):
                if not (spec.moves or spec.linear or spec.choice or (spec.bilinear and not self.skips_nan)):
                    return True
                pending += steps.parents[node]
        return True
