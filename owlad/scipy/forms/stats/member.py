"""One member of a family: a distribution of SciPy's with its parameters, checked and made safe to compute with."""

import functools
import operator
from typing import Any

import numpy as np
import scipy.stats

from owlad.arrays.conversion import value_of
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentTypeError, ShapeError
from owlad.maths.ops.assertions import slope_warns_where
from owlad.maths.ops.comparisons import detach
from owlad.maths.special.branches import everywhere, only
from owlad.nn.arguments import is_differentiated
from owlad.scipy.forms.stats import families  # noqa: F401
from owlad.scipy.forms.stats.families.family import FAMILIES
from owlad.scipy.forms.stats.subclasses import is_own, own_family
from owlad.scipy.frame.arguments import as_array
from owlad.scipy.frame.covering import unsupported
from owlad.tracing.callers import warn
from owlad.tracing.layers import levels_of


def as_double(name: str, x: Any) -> Value:
    """`x` in double precision, in which SciPy computes every distribution."""
    x = as_array(value_of(x))
    if x.dtype.kind not in "biuf":
        raise ArgumentTypeError(f"{name} takes real numbers, not {x.dtype}.")
    return x if x.dtype == np.float64 else x.astype(np.float64)


class Counts:
    """The arguments of the function `name` that must be whole numbers, and so have no derivative."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._recorded: list[Value] = []

    def whole(self, x: Value, what: str) -> Value:
        """The argument `what`, as a constant."""
        message = (
            f"{self.name} is defined only for a whole number `{what}`, and its derivative in that is given as 0. "
            "Wrap it in owlad.stop_gradient, or for a smooth extension write the formula with gammaln."
        )
        if is_differentiated(x):
            warn(message)
        elif any(level.records for level in levels_of(x)) and x.size:
            self._recorded.append(slope_warns_where(x.ravel()[0], True, message=message))
        return detach(x)

    def behind(self, y: Value) -> Value:
        """The result `y`. If its graph is later differentiated in a count, that warns."""
        for count in self._recorded:
            y = y + 0 * np.where(np.isfinite(count), count, 0)
        return y


class Member:
    """The arguments of one call of a distribution's `method`.

    Where the parameters are not `valid`, others stand in for them, so that no formula meets a NaN or an infinity.
    """

    def __init__(self, dist: Any, method: str, args: Any, kw: dict[str, Any]) -> None:
        self.dist = dist
        self.discrete = isinstance(dist, scipy.stats.rv_discrete)
        kind = vars(type(dist)).get("_mirrored", type(dist))
        self.name = (
            f"scipy.stats.{dist.name}.{method}" if kind.__module__[:6] == "scipy." else f"{kind.__name__}.{method}"
        )
        self.counts = Counts(self.name)
        self.own = kind not in FAMILIES
        if self.own and not is_own(dist):
            remedy = "Write its formula with NumPy and the ufuncs of scipy.special, or take a covered distribution."
            raise unsupported(self.name, "this distribution", remedy)
        self.family = own_family(dist, self.name) if self.own else FAMILIES[kind]
        try:
            shapes, loc, scale = dist._parse_args(*args, **kw)
        except TypeError as error:
            raise ArgumentTypeError(f"{self.name}{str(error).removeprefix('_parse_args')}") from None
        self.operands = [as_double(self.name, x) for x in (*shapes, loc, scale)]
        self.shape = self._broadcast(self.operands)
        *shapes, self.loc, scale = self.operands
        for i in self.family.whole:
            shapes[i] = self.counts.whole(shapes[i], dist.shapes.split(", ")[i])
        fits = self.family.valid(*shapes)
        self.valid = fits & (scale > 0) & ~np.isnan(self.loc)
        self.shapes = [only(fits, x, safe) for x, safe in zip(shapes, self.family.safe, strict=False)]
        self.scale = only(scale > 0, scale, 1)
        self.low, self.high = self.family.support(*self.shapes) if self.family.support else (dist.a, dist.b)

    def _broadcast(self, operands: list[Value]) -> tuple[int, ...]:
        shapes = [x.shape for x in operands]
        try:
            return np.broadcast_shapes(*shapes)
        except ValueError:
            raise ShapeError(f"{self.name}: arguments of the shapes {shapes} cannot be broadcast together.") from None

    def operand(self, x: Any) -> Value:
        """One more argument, such as the data, which is broadcast with the parameters."""
        self.operands.append(as_double(self.name, x))
        self.shape = self._broadcast(self.operands)
        return self.operands[-1]

    def formula(self, which: str) -> Function:
        """The family's formula for a moment, if it has one."""
        if (found := getattr(self.family, which, None)) is None:
            remedy = f"Integrate or sum the density for the {which}: see owlad.solvers.quad."
            raise unsupported(self.name, "shape parameters", remedy)
        return found

    def interior(self) -> Value:
        """A constant point of the support, which stands in for those outside."""
        low, high = detach(self.low), detach(self.high)
        if self.discrete:
            return np.where(low > -np.inf, low, 0)
        half = (high - low) / 2
        middle = np.where(low == -np.inf, high - 1, low + np.where(half < 1, half, 1))
        return np.where((low < 0.5) & (high > 0.5), 0.5, middle)

    def result(self, y: Value, defined: Value = True) -> Value:
        """`y` in its full shape. It and its derivatives are NaN where it is not `defined`, or not `valid`."""
        defined = defined & self.valid
        if not everywhere(defined):
            y = np.where(defined, y, np.nan * functools.reduce(operator.add, self.operands))
        y = as_array(self.counts.behind(y))
        return (y if y.shape == self.shape else y + np.zeros(self.shape))[()]
