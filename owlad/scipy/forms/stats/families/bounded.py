"""Continuous distributions on an interval."""

import numpy as np

from owlad.core.spec import Value
from owlad.maths.scipy_ufuncs import sp
from owlad.scipy.forms.stats.families.family import LOG_ROOT_2PI, family
from owlad.scipy.forms.stats.families.laws import EXPONENTIAL, Law, both, from_tails, log1mexp, log_difference, mapped
from owlad.scipy.forms.stats.families.real_line import log_normal


def _flipped(x: Value, upper: bool) -> Value:
    return 1 - x if upper else x


_UNIFORM = from_tails(_flipped, _flipped)

family("uniform", lambda x: 0 * x, law=lambda: _UNIFORM, closed=True)
family(
    "powerlaw",
    lambda x, a: np.where((x == 0) & (a < 1), -np.inf, np.log(a) + sp.xlogy(a - 1, x)),  # SciPy leaves out the pole.
    law=lambda a: mapped(EXPONENTIAL, lambda x: -a * np.log(x), lambda h: np.exp(-h / a), falling=True),
    mean=lambda a: a / (a + 1),
    var=lambda a: a / ((a + 1) ** 2 * (a + 2)),
    entropy=lambda a: 1 - 1 / a - np.log(a),
)


def _log_uniform(a: Value, b: Value) -> Law:
    width = np.log(b) - np.log(a)
    return from_tails(
        lambda x, upper: (np.log(b) - np.log(x) if upper else np.log(x) - np.log(a)) / width,
        lambda p, upper: b * np.exp(-p * width) if upper else a * np.exp(p * width),
    )


def _log_uniform_mean(a: Value, b: Value) -> Value:
    return (b - a) / (np.log(b) - np.log(a))


family(
    "loguniform reciprocal",
    lambda x, a, b: -np.log(x) - np.log(np.log(b) - np.log(a)),
    law=_log_uniform,
    support=lambda a, b: (a, b),
    valid=lambda a, b: (a > 0) & (b > a),
    safe=(1.0, 2.0),
    mean=_log_uniform_mean,
    var=lambda a, b: _log_uniform_mean(a, b) * ((a + b) / 2 - _log_uniform_mean(a, b)),
    entropy=lambda a, b: (np.log(a) + np.log(b)) / 2 + np.log(np.log(b) - np.log(a)),
    closed=True,
)


def _triangle_side(x: Value, c: Value) -> tuple[Value, Value, Value]:
    """Whether x is left of the peak c, its distance from the end on that side, and the width of that side."""
    left = (x < c) | (c == 1)
    return left, np.where(left, x, 1 - x), np.where(left, c, 1 - c)


def _triangle_density(x: Value, c: Value) -> Value:
    _, distance, width = _triangle_side(x, c)
    return 2 * distance / width


def _triangle(c: Value) -> Law:
    def tail(x: Value, upper: bool) -> Value:
        left, distance, width = _triangle_side(x, c)
        across = np.where(left, 1 - c, c) + np.where(left, c - x, x - c) * (width + distance) / width
        return np.where(left != upper, distance**2 / width, across)

    def quantile(p: Value, upper: bool) -> Value:
        below, above = both(p, upper)
        left = (below < c) | (c == 1)
        distance = np.sqrt(np.where(left, c * below, (1 - c) * above))
        return np.where(left, distance, (c + (1 - c) * below) / (1 + distance))

    return from_tails(tail, quantile)


family(
    "triang",
    lambda x, c: sp.xlogy(1, _triangle_density(x, c)),
    law=_triangle,
    valid=lambda c: (c >= 0) & (c <= 1),
    mean=lambda c: (1 + c) / 3,
    var=lambda c: (1 - c + c * c) / 18,
    entropy=lambda c: 0.5 - np.log(2),
)


def _truncated_exponential(b: Value) -> Law:
    mass = -np.expm1(-b)
    return from_tails(
        lambda x, upper: -(np.exp(-x) * np.expm1(x - b) if upper else np.expm1(-x)) / mass,
        lambda p, upper: -np.log(np.exp(-b) + p * mass) if upper else -np.log1p(-p * mass),
        lambda p, x, upper: log1mexp(b - x) - x - np.log(mass) if upper else np.log(p),
    )


family(
    "truncexpon",
    lambda x, b: -x - log1mexp(b),
    law=_truncated_exponential,
    support=lambda b: (0.0, b),
    mean=lambda b: 1 - 1 / sp.exprel(b),
    var=lambda b: 1 - 1 / (sp.exprel(b) * sp.exprel(-b)),
    entropy=lambda b: log1mexp(b) + 1 - 1 / sp.exprel(b),
    closed=True,
)


def _finite(bound: Value) -> Value:
    """A constant in place of an infinite bound, so far out that the normal distribution cannot tell them apart."""
    return np.where(bound == np.inf, 1e100, np.where(bound == -np.inf, -1e100, bound))


def _log_ends(a: Value, b: Value) -> tuple[Value, Value]:
    """log Φ at the ends of an interval, the larger first. One right of 0 is reflected, so that no digits are lost."""
    a, b = _finite(a), _finite(b)
    return sp.log_ndtr(np.where(a > -b, -a, b)), sp.log_ndtr(np.where(a > -b, -b, a))


def _log_mass(a: Value, b: Value) -> Value:
    return log_difference(*_log_ends(a, b))


def _truncated_normal(a: Value, b: Value) -> Law:
    log_mass = _log_mass(a, b)

    def tail(x: Value, upper: bool) -> Value:
        larger, smaller = _log_ends(*((x, b) if upper else (a, x)))
        return -np.exp(larger - log_mass) * np.expm1(smaller - larger)

    def quantile(p: Value, upper: bool) -> Value:
        # Φ(x) is a weighted mean of Φ(a) and Φ(b), and so is Φ(−x) of Φ(−a) and Φ(−b). The smaller one is inverted.
        log_below, log_above = (np.log1p(-p), np.log(p)) if upper else (np.log(p), np.log1p(-p))
        left, right = (
            np.logaddexp(log_above + sp.log_ndtr(sign * _finite(a)), log_below + sp.log_ndtr(sign * _finite(b)))
            for sign in (1, -1)
        )
        return np.where(left < right, 1, -1) * sp.ndtri_exp(np.where(left < right, left, right))

    return from_tails(tail, quantile, lambda p, x, upper: _log_mass(*((x, b) if upper else (a, x))) - log_mass)


def _boundary_term(a: Value, b: Value, power: int) -> Value:
    """xᵖ times the density, at a, less the same at b."""
    at_a, at_b = (x**power * np.exp(log_normal(x) - _log_mass(a, b)) for x in (_finite(a), _finite(b)))
    return at_a - at_b


family(
    "truncnorm",
    lambda x, a, b: log_normal(x) - _log_mass(a, b),
    law=_truncated_normal,
    support=lambda a, b: (a, b),
    valid=lambda a, b: a < b,
    safe=(0.0, 1.0),
    mean=lambda a, b: _boundary_term(a, b, 0),
    var=lambda a, b: 1 + _boundary_term(a, b, 1) - _boundary_term(a, b, 0) ** 2,
    entropy=lambda a, b: 0.5 + LOG_ROOT_2PI + _log_mass(a, b) + _boundary_term(a, b, 1) / 2,
    closed=True,
)
