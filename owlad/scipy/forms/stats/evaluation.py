"""A distribution's methods, from its family's formulas: loc and scale, and what lies outside the support."""

from typing import Any

import numpy as np

from owlad.core.spec import Value
from owlad.maths.ops.assertions import slope_warns_where
from owlad.maths.ops.comparisons import detach
from owlad.maths.special.branches import everywhere, only
from owlad.nn.arguments import is_differentiated
from owlad.scipy.forms.stats.families.implicit import stepwise
from owlad.scipy.forms.stats.member import Member
from owlad.scipy.frame.arguments import is_traced
from owlad.scipy.frame.covering import unsupported


def _standardised(member: Member, x: Any) -> Value:
    """(x − loc) / scale. It is a constant where it is infinite or NaN, or is 0 for every scale."""
    gap = member.operand(x) - member.loc
    if member.discrete:
        return gap
    varies = np.isfinite(gap) if is_traced(gap) else np.isfinite(gap) & (gap != 0)
    return only(varies, only(varies, gap, 0) / member.scale, detach(gap))


def _ends(member: Member) -> list[Value]:
    """The ends of the support that may be finite."""
    return [end for end in (member.low, member.high) if member.family.support or np.isfinite(end)]


def _inside(member: Member, z: Value) -> tuple[Value, Value]:
    """The entries where the density's formula holds, and those at a pole on an end of the support."""
    family, inside, pole = member.family, (z > member.low) & (z < member.high), False
    for end in [] if family.open else _ends(member):
        away = (z != end) | np.isinf(z)
        if not everywhere(away):
            point = np.where(np.isinf(end), member.interior(), detach(end))
            limit = 0.0 if family.closed else family.log_density(point, *map(detach, member.shapes))
            inside, pole = inside | (~away & np.isfinite(limit)), pole | (~away & (limit == np.inf))
    return inside, pole


def density(member: Member, x: Any, log: bool) -> Value:
    """`pdf` or `logpdf`."""
    z, family = _standardised(member, x), member.family
    inside, pole = _inside(member, z)
    point = z if everywhere(inside) else np.where(inside, z, member.interior())
    if family.density and not log:
        y = family.density(point, *member.shapes) / member.scale
    else:
        y = family.log_density(point, *member.shapes) - np.log(member.scale)
        inside = inside & (y != -np.inf)
        y = y if log else np.exp(only(inside, y, 0))
    return member.result(only(inside, y, np.where(pole, np.inf, -np.inf if log else 0.0)), ~np.isnan(z))


def mass(member: Member, x: Any, log: bool) -> Value:
    """`pmf` or `logpmf`."""
    k, family = member.counts.whole(_standardised(member, x), "k - loc"), member.family
    inside = (k >= member.low) & (k <= member.high) & (np.floor(k) == k) & np.isfinite(k)
    point = k if everywhere(inside) else np.where(inside, k, member.interior())
    if log:
        y = family.log_density(point, *member.shapes)
        y = only(inside & (y != -np.inf), y, -np.inf)
    elif family.density:
        y = only(inside, family.density(point, *member.shapes), 0)
    else:
        y = only(inside, np.exp(family.log_density(point, *member.shapes)), 0)
    return member.result(y, ~np.isnan(k))


def tail(member: Member, x: Any, upper: bool, log: bool) -> Value:
    """`cdf`, `sf` if `upper`, or their logarithms."""
    law, z = member.family.law(*member.shapes), _standardised(member, x)
    if member.discrete:
        z = np.floor(detach(z))
        below, above = z < member.low, z >= member.high
    else:
        # An end of a closed support is inside, unless the logarithm of its tail is infinite.
        closed = member.family.closed
        below = z < member.low if closed and (upper or not log) else z <= member.low
        above = z > member.high if closed and not (upper and log) else z >= member.high
    below, above = below | (z == -np.inf), above | (z == np.inf)
    inside = ~(below | above | np.isnan(z))
    y = (law.log_tail if log else law.tail)(z if everywhere(inside) else np.where(inside, z, member.interior()), upper)
    certain = below if upper else above
    if log:
        y = only(inside & (y != -np.inf), y, np.where(certain, 0.0, -np.inf))
    else:
        y = only(inside, y, np.where(certain, 1.0, 0.0))
    return member.result(y, ~np.isnan(z))


def _placed(member: Member, z: Value) -> Value:
    """loc + scale·z. Where z is infinite, it is a constant."""
    finite = np.isfinite(z)
    return only(finite, member.loc + member.scale * only(finite, z, 0), detach(z))


def quantile(member: Member, q: Any, upper: bool) -> Value:
    """`ppf`, or `isf` if `upper`."""
    p = member.operand(q)
    inside = (p > 0) & (p < 1)
    if member.discrete and member.own:
        raise unsupported(member.name, "this distribution", "It is piecewise constant: use owlad.stop_gradient.")
    if member.discrete:
        z = stepwise(p, *member.shapes, name=member.dist.name, method="isf" if upper else "ppf")
    else:
        end = np.where(p == upper, member.low, member.high)
        at_end = ((p == 0) | (p == 1)) & np.isfinite(end)
        if member.family.closed and not member.family.support:
            inside = inside | at_end
        elif _ends(member) and is_differentiated(p):
            message = f"{member.name}: the derivative in q at q = 0 or 1 is given as 0. It is 1 / pdf, often infinite."
            end = end + 0 * slope_warns_where(np.where(at_end, p, 0), at_end, message=message)
        z = only(inside, member.family.law(*member.shapes).quantile(only(inside, p, 0.5), upper), end)
    return member.result(_placed(member, z), (p >= 0) & (p <= 1))


def support(member: Member) -> tuple[Value, Value]:
    return member.result(_placed(member, member.low)), member.result(_placed(member, member.high))


def moment(member: Member, which: str) -> Value:
    """The mean, var, skew, kurtosis or entropy. That of shapes which are not traced is SciPy's own."""
    if is_traced(member.shapes) or (member.own and is_traced(member.dist)):
        y = member.formula(which)(*member.shapes)
    elif which == "entropy":
        y = member.dist.entropy(*member.shapes)
    else:
        y = member.dist.stats(*member.shapes, moments=which[0])
    if which == "mean":
        y = _placed(member, y)
    elif which == "var":
        y = only(np.isfinite(y), only(np.isfinite(y), y, 0) * member.scale**2, detach(y))
    elif which == "entropy":
        y = y + np.log(member.scale)
    return member.result(y)
