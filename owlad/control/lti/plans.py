"""How a transfer function is to be given states.

The most accurate states depend on the values of the coefficients. If nobody sees them, any values will do to choose by.
If the user can, each choice must be the same under every transform: `jit` guards it, and each item of a batch makes
its own.
"""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

import numpy as np

from owlad.control.arguments import every_item, sample_of
from owlad.control.lti.blocks import Matrices
from owlad.core.spec import Value
from owlad.maths.ops.comparisons import detach


class States(Enum):
    """Who sees the states."""

    HIDDEN = "Nobody does."
    JOINED = "They become part of a larger system. Factors stay as they were written, unless that loses digits."
    OWN = "They are those of sys.A. A polynomial in z also stays as it is, unless that loses most digits."


class _Disagreement(Exception):
    """The items of a batch answer a question differently. The argument has their answers."""


class Plan(NamedTuple):
    """What a realisation is for. Its choices hold for the items of a batch that are `among` those meant."""

    name: str
    discrete: bool
    states: States
    dtype: np.dtype
    among: Value = np.True_
    arranges: bool = True  # Whether sections are put in the order of their speeds.

    def seen(self, x: Value) -> Value:
        """`x`, to choose by."""
        return sample_of(x).astype(float) if self.states is States.HIDDEN else detach(x)

    def holds(self, flag: Value) -> bool:
        """The answer to a question about values that were `seen`."""
        if not np.any(every_item(flag & self.among)):
            return False
        if np.any(every_item(~flag & self.among)):
            raise _Disagreement(flag)
        return True


def item_by_item(build: Callable[[Plan], Matrices], plan: Plan) -> Matrices:
    """``build(plan)``. Where the items of a batch choose differently, it is built both ways, and each takes its own."""
    try:
        return build(plan)
    except _Disagreement as disagreement:
        (flag,) = disagreement.args
    yes, no = (item_by_item(build, plan._replace(among=plan.among & side)) for side in (flag, ~flag))
    A, B, C, D = (np.where(flag, x, y) for x, y in zip(yes, no, strict=True))
    return A, B, C, D
