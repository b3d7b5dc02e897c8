"""The incomplete gamma and beta functions and their inverses, in every argument.

Each is the integral of a density p. Its derivative in a shape parameter a is the integral of p
times the score s = ∂ log p / ∂a, and further derivatives bring higher powers of the scores. The
score has mean zero, so these moments can be integrated from whichever end is nearer.
"""

import itertools

import numpy as np
import scipy.special as sp

from owlad.builders.builtin import elementwise
from owlad.builders.composite import implements
from owlad.core.spec import Function, Op, Value
from owlad.maths.special.gamma import psi_derivative, psi_gap
from owlad.maths.special.nth_derivatives import from_slope, in_double

# The trapezoidal rule on (0, ∞) after v = exp(s − exp(−s)), for integrands that decay exponentially.
_STEP = 1 / 12
_S = np.arange(-4, 16, _STEP)
_NODES = np.exp(_S - np.exp(-_S))
_WEIGHTS = _STEP * _NODES * (1 + np.exp(-_S))


def _from_end(integrand: Function, start: np.ndarray, upper: np.ndarray, width: np.ndarray) -> np.ndarray:
    """∫ integrand(u) du up to `start`, from +∞ where `upper` holds and from −∞ elsewhere."""
    stride, total = np.where(upper, width, -width), np.zeros_like(start)
    for node, weight in zip(_NODES, _WEIGHTS, strict=True):
        density, scores = integrand(start + stride * node)
        total += weight * np.where(density == 0, 0, density * scores)
    return np.where(np.isinf(start), 0, -stride * total)


def _power(x: Value, exponent: Value) -> tuple[Value, Value]:
    """xᵉ as factor · exp(term): the second cannot overflow, and the first is smooth near x = 0."""
    direct = (x == 0) | ((x < 1) & (exponent < 12))
    return np.where(direct, x, 1) ** exponent, exponent * np.log(np.where(direct, 1, x))


def _gamma_density(a: Value, x: Value) -> Value:
    factor, term = _power(x, a - 1)
    return factor * np.exp(term - x - sp.gammaln(a))


def _gamma_moment_ff(a: np.ndarray, x: np.ndarray, upper: np.ndarray, n: int) -> np.ndarray:
    mean, scale = sp.psi(a), sp.gammaln(a)
    width = 1 / (np.abs(a - x) + np.sqrt(x))
    return _from_end(lambda u: (np.exp(a * u - np.exp(u) - scale), (u - mean) ** n), np.log(x), upper > 0, width)


def _gamma_moment_da(cp: Value, a: Value, t: Value, x: Value, upper: Value, n: int) -> Value:
    lower = n * psi_derivative(a, n=1) * _gamma_moment(a, x, upper, n=n - 1) if n else 0
    return t * (_gamma_moment(a, x, upper, n=n + 1) - lower)


_gamma_moment: Op = elementwise(
    "gamma_moment",
    in_double(_gamma_moment_ff),
    _gamma_moment_da,
    lambda cp, a, x, t, upper, n: t * (_gamma_density(a, x) * (np.log(x) - sp.psi(a)) ** n),
    None,
)


def _beta_density(a: Value, b: Value, x: Value) -> Value:
    (left, left_term), (right, right_term) = _power(x, a - 1), _power(1 - x, b - 1)
    return left * right * np.exp(left_term + right_term - sp.betaln(a, b))


def _beta_moment_ff(a: np.ndarray, b: np.ndarray, x: np.ndarray, upper: np.ndarray, i: int, j: int) -> np.ndarray:
    gap_a, gap_b, scale = psi_gap(a, b, n=0), psi_gap(b, a, n=0), sp.betaln(a, b)

    def integrand(u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        left, right = sp.log_expit(u), sp.log_expit(-u)
        return np.exp(a * left + b * right - scale), (left + gap_a) ** i * (right + gap_b) ** j

    width = 1 / (np.abs(a - (a + b) * x) + np.sqrt((a + b) * x * (1 - x)))
    return _from_end(integrand, sp.logit(x), upper > 0, width)


def _beta_moment_da(cp: Value, a: Value, t: Value, b: Value, x: Value, upper: Value, i: int, j: int) -> Value:
    slope = _beta_moment(a, b, x, upper, i=i + 1, j=j)
    if i:
        slope = slope + i * psi_gap(a, b, n=1) * _beta_moment(a, b, x, upper, i=i - 1, j=j)
    if j:
        slope = slope + j * psi_derivative(a + b, n=1) * _beta_moment(a, b, x, upper, i=i, j=j - 1)
    return t * slope


def _beta_moment_db(cp: Value, a: Value, b: Value, t: Value, x: Value, upper: Value, i: int, j: int) -> Value:
    slope = _beta_moment(a, b, x, upper, i=i, j=j + 1)
    if i:
        slope = slope + i * psi_derivative(a + b, n=1) * _beta_moment(a, b, x, upper, i=i - 1, j=j)
    if j:
        slope = slope + j * psi_gap(b, a, n=1) * _beta_moment(a, b, x, upper, i=i, j=j - 1)
    return t * slope


def _beta_moment_dx(cp: Value, a: Value, b: Value, x: Value, t: Value, upper: Value, i: int, j: int) -> Value:
    scores = (np.log(x) + psi_gap(a, b, n=0)) ** i * (np.log1p(-x) + psi_gap(b, a, n=0)) ** j
    return t * (_beta_density(a, b, x) * scores)


_beta_moment: Op = elementwise(
    "beta_moment", in_double(_beta_moment_ff), _beta_moment_da, _beta_moment_db, _beta_moment_dx, None
)


def _distribution(ufuncs: tuple[np.ufunc, ...], *slopes: Function) -> None:
    """The ops of a distribution function P, of 1 − P and of their inverses, from the slopes of P."""
    *shape_slopes, density = slopes

    def direct(slope: Function, sign: int) -> Function:
        return lambda cp, *args: sign * slope(*args)

    def implicit(slope: Function) -> Function:
        return lambda cp, *args: -slope(*args[:-1], cp) / density(*args[:-1], cp)

    def inverse(sign: int) -> Function:
        return lambda cp, *args: sign / density(*args[:-1], cp)

    for sign, function, quantile in zip((1, -1), ufuncs[:2], ufuncs[2:], strict=True):
        elementwise(
            function.__name__, function, *map(from_slope, itertools.count(), [direct(slope, sign) for slope in slopes])
        )
        elementwise(
            quantile.__name__,
            quantile,
            *map(from_slope, itertools.count(), [*map(implicit, shape_slopes), inverse(sign)]),
        )


def _beta_is_upper(a: Value, b: Value, x: Value) -> Value:
    return x * (a + b + 2) > a + 1


_distribution(
    (sp.gammainc, sp.gammaincc, sp.gammaincinv, sp.gammainccinv),
    lambda a, x: _gamma_moment(a, x, x > a + 1, n=1),
    _gamma_density,
)
_distribution(
    (sp.betainc, sp.betaincc, sp.betaincinv, sp.betainccinv),
    lambda a, b, x: _beta_moment(a, b, x, _beta_is_upper(a, b, x), i=1, j=0),
    lambda a, b, x: _beta_moment(a, b, x, _beta_is_upper(a, b, x), i=0, j=1),
    _beta_density,
)


def _student_density(df: Value, x: Value) -> Value:
    return np.exp(-0.5 * (df + 1) * np.log1p(x * x / df) - sp.betaln(0.5 * df, 0.5)) / np.sqrt(df)


elementwise("stdtr", sp.stdtr, None, lambda cp, df, x, t: t * _student_density(df, x))
implements(sp.chdtr)(lambda df, x: sp.gammainc(np.divide(df, 2), np.divide(x, 2)))
implements(sp.chdtrc)(lambda df, x: sp.gammaincc(np.divide(df, 2), np.divide(x, 2)))
