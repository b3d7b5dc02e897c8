"""`np.where` for formulas with several cases. A case that no entry needs is skipped, if the mask is known.

Under `vmap` and `jit` the mask is traced, and every case is computed. So a case must be safe for all entries.
"""

from collections.abc import Callable

import numpy as np

from owlad.core.spec import Value
from owlad.tracing.traced import Traced


def everywhere(mask: Value) -> bool:
    """Whether `mask` is known to be true for every entry."""
    return not isinstance(mask, Traced) and bool(np.all(mask))


def only(mask: Value, x: Value, safe: Value) -> Value:
    """`x` under `mask`, and `safe` elsewhere. The result need not have been broadcast to the mask's shape."""
    return x if everywhere(mask) else np.where(mask, x, safe)


def either(mask: Value, first: Callable[[], Value], second: Callable[[], Value]) -> Value:
    """``first()`` under `mask`, and ``second()`` elsewhere. Each must have the shape of the result."""
    if everywhere(mask):
        return first()
    return second() if everywhere(np.logical_not(mask)) else np.where(mask, first(), second())
