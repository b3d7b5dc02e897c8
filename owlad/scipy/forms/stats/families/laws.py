"""The tails and quantiles of a few basic distributions. Most others are one of these after a change of variable.

Each tail is computed by itself, and never as 1 minus the other, so that it keeps its digits however small it is.
"""

import math
from typing import NamedTuple

import numpy as np

from owlad.core.spec import Function, Value
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.branches import either, only


class Law(NamedTuple):
    """``tail(x, upper)`` is the probability below x, or above it. ``quantile(p, upper)`` is its inverse."""

    tail: Function
    log_tail: Function
    quantile: Function | None


def from_tails(tail: Function, quantile: Function | None, small_log_tail: Function | None = None) -> Law:
    """A law whose logarithm near 1 comes from the other tail. ``small_log_tail(p, x, upper)`` gives it up to ½."""

    def log_tail(x: Value, upper: bool) -> Value:
        p = tail(x, upper)
        large = p > 0.5
        return either(
            large,
            lambda: np.log1p(-only(large, tail(x, not upper), 0.5)),
            lambda: small_log_tail(p, x, upper) if small_log_tail else np.log(p),
        )

    return Law(tail, log_tail, quantile)


def from_log_tails(small_log_tail: Function, quantile: Function | None) -> Law:
    """A law from the logarithms of its tails, each of which need be accurate only where it is the smaller one."""
    return from_tails(
        lambda x, upper: np.exp(small_log_tail(x, upper)), quantile, lambda p, x, upper: small_log_tail(x, upper)
    )


def symmetric(cdf: Function, log_cdf: Function, ppf: Function) -> Law:
    """A law that is symmetric about 0, from its lower tail."""
    return Law(
        lambda x, upper: cdf(-x if upper else x),
        lambda x, upper: log_cdf(-x if upper else x),
        lambda p, upper: -ppf(p) if upper else ppf(p),
    )


def mapped(law: Law, to: Function, back: Function, falling: bool = False) -> Law:
    """The law of x, if ``to(x)`` has that `law`. `back` is the inverse of `to`, which rises unless it is `falling`."""
    quantile = law.quantile
    assert quantile is not None
    return Law(
        lambda x, upper: law.tail(to(x), upper != falling),
        lambda x, upper: law.log_tail(to(x), upper != falling),
        lambda p, upper: back(quantile(p, upper != falling)),
    )


def both(p: Value, upper: bool) -> tuple[Value, Value]:
    """The probabilities below and above a point, from that of one tail."""
    return (1 - p, p) if upper else (p, 1 - p)


def log1mexp(h: Value) -> Value:
    """log(1 − exp(−h)), for h > 0."""
    small = h < math.log(2)
    return either(small, lambda: np.log(-np.expm1(-only(small, h, 1))), lambda: np.log1p(-np.exp(-only(~small, h, 1))))


def log_difference(larger: Value, smaller: Value) -> Value:
    """log(exp(larger) − exp(smaller))."""
    return larger + log1mexp(larger - smaller)


NORMAL = symmetric(sp.ndtr, sp.log_ndtr, sp.ndtri)
LOGISTIC = symmetric(sp.expit, sp.log_expit, sp.logit)


def _hazard(p: Value, upper: bool) -> Value:
    return -np.log(p) if upper else -np.log1p(-p)


EXPONENTIAL = Law(
    lambda h, upper: np.exp(-h) if upper else -np.expm1(-h), lambda h, upper: -h if upper else log1mexp(h), _hazard
)
"""The law of any distribution's cumulative hazard, −log sf(x), and of −log cdf(x)."""


def _bounded_exp(u: Value) -> Value:
    """exp u, or a constant where exp(−exp u) has underflowed."""
    return np.exp(only(~(u > 7), u, 7))


def _gumbel_log_tail(u: Value, upper: bool) -> Value:
    if upper:
        return -np.exp(u)
    left = u < -1  # There 1 − exp(−h) = h·exprel(−h), whose logarithm needs only that of h.
    return either(
        left, lambda: u + np.log(sp.exprel(-_bounded_exp(u))), lambda: log1mexp(_bounded_exp(only(~left, u, 0)))
    )


GUMBEL = Law(
    lambda u, upper: EXPONENTIAL.tail(_bounded_exp(u), upper),
    _gumbel_log_tail,
    lambda p, upper: np.log(_hazard(p, upper)),
)
"""The law of the logarithm of a cumulative hazard."""

_ROOT_2 = math.sqrt(2)

HALF_NORMAL = from_tails(
    lambda x, upper: (sp.erfc if upper else sp.erf)(x / _ROOT_2),
    lambda p, upper: _ROOT_2 * (sp.erfcinv if upper else sp.erfinv)(p),
    lambda p, x, upper: math.log(2) + sp.log_ndtr(-x) if upper else np.log(p),
)


def from_hazard(to: Function, back: Function) -> Law:
    """The law with the cumulative hazard `to`, whose inverse is `back`."""
    return mapped(EXPONENTIAL, to, back)


def of_power(law: Law, c: Value, falling: bool = False) -> Law:
    """The law of x, if c·log x has that `law`."""
    return mapped(law, lambda x: c * np.log(x), lambda u: np.exp(u / c), falling)
