"""The laws that come from the incomplete gamma and beta functions.

Far out a tail underflows, and the derivatives of its logarithm overflow long before that. There the tail is the
density's leading factor over a continued fraction (DLMF 8.9 and 8.17), of which a few terms give every digit.
"""

import math

import numpy as np

from owlad.core.spec import Function, Value
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.branches import either, only
from owlad.maths.special.student import finite_freedom
from owlad.scipy.forms.stats.families.laws import Law, from_tails

_FAR, _TERMS = 1e-40, 12


def _logarithm(p: Value, converges: Value, fraction: Function, operands: list[Value], safe: list[float]) -> Value:
    """log p; or far out, ``fraction(*operands)``."""
    far = (p < _FAR) & converges
    return either(
        far,
        lambda: fraction(*(only(far, x, other) for x, other in zip(operands, safe, strict=True))),
        lambda: np.log(only(~far, p, 1)),
    )


def _far_below(a: Value, x: Value) -> Value:
    rest = 0.0
    for k in range(_TERMS, 0, -1):
        rest = k * x / (a - x + k + rest)
    return a * np.log(x) - x - sp.gammaln(a) - np.log(a - x + rest)


def _far_above(a: Value, x: Value) -> Value:
    rest = 0.0
    for k in range(_TERMS, 0, -1):
        rest = k * (a - k) / (x - a + (2 * k + 1) + rest)
    return a * np.log(x) - x - sp.gammaln(a) - np.log(x - a + 1 + rest)


def gamma(a: Value) -> Law:
    def log_tail(p: Value, x: Value, upper: bool) -> Value:
        if upper:
            return _logarithm(p, (x > a + 30) & (x < math.inf), _far_above, [a, x], [1, 100])
        return _logarithm(p, x < a, _far_below, [a, x], [100, 1])

    return from_tails(
        lambda x, upper: (sp.gammaincc if upper else sp.gammainc)(a, x),
        lambda p, upper: (sp.gammainccinv if upper else sp.gammaincinv)(a, p),
        log_tail,
    )


def _far_beta(a: Value, b: Value, x: Value, y: Value) -> Value:
    """log Iₓ(a, b), where y = 1 − x. DiDonato and Morris's form of the fraction does not cancel near x = 1."""
    excess = a * y - b * x

    def denominator(k: int) -> Value:
        inner = k + k * (b - k) * x / (a + (2 * k - 1)) if k else 0
        return inner + (a + k) * (excess + 1 + k * (1 + y)) / (a + (2 * k + 1))

    rest = 0.0
    for k in range(_TERMS, 0, -1):
        rest = (a + (k - 1)) * (a + b + (k - 1)) * k * (b - k) * (x / (a + (2 * k - 1))) ** 2 / (denominator(k) + rest)
    small = x < y
    log_x = np.where(small, np.log(x), np.log1p(-np.where(small, 0, y)))
    log_y = np.where(small, np.log1p(-np.where(small, x, 0)), np.log(y))
    return a * log_x + b * log_y - sp.betaln(a, b) - np.log(denominator(0) + rest)


def _log_beta_tail(p: Value, a: Value, b: Value, x: Value, y: Value, upper: bool) -> Value:
    a, b, x, y = (b, a, y, x) if upper else (a, b, x, y)
    return _logarithm(p, x * (b + 1) < y * (a + 1), _far_beta, [a, b, x, y], [100, 1, 0.25, 0.75])


def beta(a: Value, b: Value) -> Law:
    return from_tails(
        lambda x, upper: (sp.betaincc if upper else sp.betainc)(a, b, x),
        lambda p, upper: (sp.betainccinv if upper else sp.betaincinv)(a, b, p),
        lambda p, x, upper: _log_beta_tail(p, a, b, x, 1 - x, upper),
    )


def beta_odds(a: Value, b: Value) -> Law:
    """The law of x / (1 − x) for a beta variable x. Of x and 1 − x, only the smaller one has all its digits."""

    def tail(odds: Value, upper: bool) -> Value:
        small = odds < 1
        return either(
            small,
            lambda: beta(a, b).tail(only(small, odds / (1 + odds), 0.5), upper),
            lambda: beta(b, a).tail(only(~small, 1 / (1 + odds), 0.5), not upper),
        )

    def quantile(p: Value, upper: bool) -> Value:
        first, second = (sp.betainccinv, sp.betaincinv) if upper else (sp.betaincinv, sp.betainccinv)
        return first(a, b, p) / second(b, a, p)

    return from_tails(tail, quantile, lambda p, r, upper: _log_beta_tail(p, a, b, r / (1 + r), 1 / (1 + r), upper))


def student(df: Value) -> Law:
    df = finite_freedom(df)

    def log_tail(p: Value, x: Value, upper: bool) -> Value:
        total = df + x * x
        return _log_beta_tail(2 * p, df / 2, 0.5, df / total, x * x / total, False) - math.log(2)

    return from_tails(
        lambda x, upper: sp.stdtr(df, -x if upper else x),
        lambda p, upper: (-1 if upper else 1) * sp.stdtrit(df, p),
        log_tail,
    )
