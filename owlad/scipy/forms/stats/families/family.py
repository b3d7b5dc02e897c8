"""What is known about a family of distributions, and the table of families."""

import functools
import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.stats

from owlad.core.spec import Function, Value
from owlad.scipy.frame.coverage import ALSO_LISTED


def all_positive(*shapes: Value) -> Value:
    return functools.reduce(operator.and_, [shape > 0 for shape in shapes], True)


@dataclass(frozen=True)
class Family:
    """The formulas of a distribution with loc 0 and scale 1. Each takes the shape parameters, in SciPy's order.

    They meet only valid shapes, and points of the support. A family without shapes needs no moments: SciPy's serve.
    """

    log_density: Function
    """``log_density(x, *shapes)``, of a continuous or a discrete distribution."""
    law: Function
    """``law(*shapes)`` gives its tails and quantiles: see `laws`."""
    density: Function | None = None
    """For a density that has a slope where it is 0, which its logarithm cannot give."""
    mean: Function | None = None
    var: Function | None = None
    entropy: Function | None = None
    support: Function | None = None
    """The two ends, if they depend on the shapes."""
    valid: Function = all_positive
    safe: tuple[float, ...] = (1.0, 1.0)
    """Valid shapes, which stand in for those that are not."""
    whole: tuple[int, ...] = ()
    """The positions of the shapes that must be whole numbers."""
    closed: bool = False
    """The density is positive and smooth up to the ends of the support, so derivatives there are taken from inside."""
    open: bool = False
    """SciPy gives the density 0 at the ends of the support, whatever its limit is."""


FAMILIES: dict[type, Family] = {}
"""By the class of SciPy's distribution."""


def family(names: str, log_density: Function, **formulas: Any) -> None:
    """Add a family, under each of SciPy's `names` for it."""
    for name in names.split():
        FAMILIES[type(getattr(scipy.stats, name))] = Family(log_density, **formulas)
        ALSO_LISTED.setdefault("scipy.stats", []).append(name)


LOG_2, LOG_PI, LOG_ROOT_2PI = math.log(2), math.log(math.pi), math.log(2 * math.pi) / 2


def beyond(shape: Value, bound: float, moment: Function, otherwise: Value) -> Value:
    """``moment(shape)``, which exists only if the shape exceeds `bound`."""
    return np.where(shape > bound, moment(np.where(shape > bound, shape, bound + 1)), otherwise)
