"""Continuous distributions on the whole real line."""

import math

import numpy as np
import scipy.stats

from owlad.builders.builtin import elementwise
from owlad.core.spec import Function, Value
from owlad.maths.ops.comparisons import detach
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special import student
from owlad.maths.special.branches import either, only
from owlad.maths.special.gamma import psi_gap
from owlad.scipy.forms.stats.families import incomplete
from owlad.scipy.forms.stats.families.family import LOG_2, LOG_PI, LOG_ROOT_2PI, beyond, family
from owlad.scipy.forms.stats.families.implicit import implicit_quantile
from owlad.scipy.forms.stats.families.laws import (
    LOGISTIC,
    NORMAL,
    Law,
    from_log_tails,
    from_tails,
    log_difference,
    mapped,
)

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)


def log_normal(x: Value) -> Value:
    """The logarithm of the standard normal density."""
    return -0.5 * x * x - LOG_ROOT_2PI


def _from_lower_tail(cdf: Function, lower_ppf: Function, log_cdf: Function | None = None) -> Law:
    """A symmetric law, from its distribution function and its quantiles up to ½."""

    def quantile(p: Value, upper: bool) -> Value:
        x = lower_ppf(np.where(p > 0.5, 1 - p, p))
        return np.where((p > 0.5) != upper, -x, x)

    small_log_tail = log_cdf and (lambda p, x, upper: log_cdf(-x if upper else x))
    return from_tails(lambda x, upper: cdf(-x if upper else x), quantile, small_log_tail)


def _laplace_cdf(x: Value) -> Value:
    tail = 0.5 * np.exp(np.where(x < 0, x, -x))
    return np.where(x < 0, tail, 1 - tail)


def _secant_cdf(x: Value) -> Value:
    tail = 2 / np.pi * np.arctan(np.exp(np.where(x < 0, x, -x)))
    return np.where(x < 0, tail, 1 - tail)


def _log_secant_cdf(x: Value) -> Value:
    return np.where(x < -30, x + LOG_2 - LOG_PI, np.log(_secant_cdf(np.where(x < -30, 0, x))))


def _cauchy_ppf(p: Value) -> Value:
    central = p > 0.25
    return np.where(central, np.tan(np.pi * (p - 0.5)), -1 / np.tan(np.pi * p))


def log_cauchy(x: Value) -> Value:
    """The logarithm of the standard Cauchy density. The square of x may overflow."""
    far = np.abs(x) > 1e50
    return -LOG_PI - either(far, lambda: 2 * np.log(np.abs(only(far, x, 1))), lambda: np.log1p(only(~far, x, 0) ** 2))


_CAUCHY = _from_lower_tail(lambda x: np.arctan2(1, -x) / np.pi, _cauchy_ppf)
_SECANT = _from_lower_tail(_secant_cdf, lambda p: np.log(np.tan(np.pi / 2 * p)), _log_secant_cdf)
_LAPLACE = _from_lower_tail(_laplace_cdf, lambda p: np.log(2 * p), lambda x: x - LOG_2)

family("norm", log_normal, law=lambda: NORMAL)
family("logistic", lambda x: sp.log_expit(x) + sp.log_expit(-x), law=lambda: LOGISTIC)
family("laplace", lambda x: -np.abs(x) - LOG_2, law=lambda: _LAPLACE)
family("cauchy", log_cauchy, law=lambda: _CAUCHY)
family("hypsecant", lambda x: LOG_2 - LOG_PI - np.logaddexp(x, -x), law=lambda: _SECANT)


def _log_von_mises(x: Value, kappa: Value) -> Value:
    return kappa * sp.cosm1(x) - np.log(2 * np.pi * sp.i0e(kappa))


def _von_mises_cdf(x: Value, kappa: Value) -> Value:
    """It grows by 1 in each turn. The nearer tail is integrated up to π, or until the density is negligible."""
    turns = np.rint(detach(x) / (2 * np.pi))
    x = x - 2 * np.pi * turns
    start = np.where(x < 0, -x, x)
    half = (np.minimum(detach(start) + 15 / np.sqrt(detach(kappa) + 1), np.pi) - start) / 2
    nodes = np.expand_dims(start, -1) + np.expand_dims(half, -1) * (1 + _NODES)
    tail = half * (np.exp(_log_von_mises(nodes, np.expand_dims(kappa, -1))) @ _WEIGHTS)
    return turns + np.where(x < 0, tail, 1 - tail)


family(
    "vonmises",
    _log_von_mises,
    law=lambda kappa: from_tails(
        lambda x, upper: _von_mises_cdf(-x if upper else x, kappa), implicit_quantile("vonmises", kappa)
    ),
    valid=lambda kappa: kappa >= 0,
    mean=lambda kappa: 0.0,
    entropy=lambda kappa: kappa * (1 - sp.i1e(kappa) / sp.i0e(kappa)) - _log_von_mises(0.0, kappa),
)


def _student_entropy(df: Value) -> Value:
    df = student.finite_freedom(df)
    return (df + 1) / 2 * psi_gap(df / 2, 0.5, n=0) - student.log_density(df, 0.0)


family(
    "t",
    lambda x, df: student.log_density(df, x),
    law=incomplete.student,
    mean=lambda df: np.where(df > 1, 0.0, np.inf),
    var=lambda df: beyond(df, 2, lambda df: 1 + 2 / (df - 2), np.where(df > 1, np.inf, np.nan)),
    entropy=_student_entropy,
)

family(
    "johnsonsu",
    lambda x, a, b: np.log(b / np.hypot(1, x)) + log_normal(a + b * np.arcsinh(x)),
    law=lambda a, b: mapped(NORMAL, lambda x: a + b * np.arcsinh(x), lambda z: np.sinh((z - a) / b)),
    valid=lambda a, b: (b > 0) & ~np.isnan(a),
    mean=lambda a, b: -np.exp(0.5 / b**2) * np.sinh(a / b),
    var=lambda a, b: 0.5 * np.expm1(1 / b**2) * (np.exp(1 / b**2) * np.cosh(2 * a / b) + 1),
)


def _generalised_normal(beta: Value) -> Law:
    halves = incomplete.gamma(1 / beta)

    def central(x: Value) -> Value:
        # The incomplete gamma function of |x|^β is not smooth at 0. Its series over x is.
        u = np.abs(x) ** beta
        series = sum((-u) ** k / (math.factorial(k) * (beta * k + 1)) for k in range(1, 8))
        return 0.5 + 0.5 * x * (1 + series) * sp.rgamma(1 + 1 / beta)

    def outer(x: Value) -> Value:
        tail = 0.5 * halves.tail(np.abs(x) ** beta, True)
        return np.where(x < 0, tail, 1 - tail)

    def cdf(x: Value) -> Value:
        near = np.abs(x) < 0.01 ** (1 / beta)
        return either(near, lambda: central(only(near, x, 0)), lambda: outer(only(~near, x, 1)))

    def log_cdf(p: Value, x: Value, upper: bool) -> Value:
        far = p < 1e-3
        in_tail = lambda: halves.log_tail(np.abs(only(far, x, 1)) ** beta, True) - LOG_2  # noqa: E731
        return either(far, in_tail, lambda: np.log(only(~far, p, 1)))

    return from_tails(lambda x, upper: cdf(-x if upper else x), implicit_quantile("gennorm", beta), log_cdf)


family(
    "gennorm",
    lambda x, beta: -(np.abs(x) ** beta) - sp.gammaln(1 + 1 / beta) - LOG_2,
    law=_generalised_normal,
    mean=lambda beta: 0.0,
    var=lambda beta: np.exp(sp.gammaln(3 / beta) - sp.gammaln(1 / beta)),
    entropy=lambda beta: 1 / beta + sp.gammaln(1 + 1 / beta) + LOG_2,
)


def _log_skew_normal(x: Value, a: Value) -> Value:
    return LOG_2 + log_normal(x) + sp.log_ndtr(a * x)


_skew_normal_cdf = elementwise(
    "skewnorm_cdf",
    lambda x, a: scipy.stats.skewnorm.cdf(x, a),
    lambda cp, x, t, a: t * np.exp(_log_skew_normal(x, a)),
    lambda cp, x, a, t: -t * (np.exp(-0.5 * x * x * (1 + a * a)) / (np.pi * (1 + a * a))),
)
"""Φ(x) − 2T(x, a), with Owen's T. In the thin tail those terms cancel, and SciPy integrates the density."""

family(
    "skewnorm",
    _log_skew_normal,
    law=lambda a: from_tails(
        lambda x, upper: _skew_normal_cdf(-x, -a) if upper else _skew_normal_cdf(x, a), implicit_quantile("skewnorm", a)
    ),
    valid=np.isfinite,
    mean=lambda a: math.sqrt(2 / math.pi) * a / np.hypot(1, a),
    var=lambda a: 1 - 2 / np.pi * a * a / (1 + a * a),
)


def _log_delayed(x: Value, k: Value) -> Value:
    """log(k·density) of a normal variable plus an exponential one of mean k. The distribution function is Φ − this."""
    return (0.5 / k - x) / k + sp.log_ndtr(x - 1 / k)


def _exponential_normal(k: Value) -> Law:
    def log_tail(x: Value, upper: bool) -> Value:
        if upper:
            return np.logaddexp(sp.log_ndtr(-x), _log_delayed(x, k))
        return log_difference(sp.log_ndtr(x), _log_delayed(x, k))

    return from_log_tails(log_tail, implicit_quantile("exponnorm", k))


family(
    "exponnorm",
    lambda x, k: _log_delayed(x, k) - np.log(k),
    law=_exponential_normal,
    mean=lambda k: k,
    var=lambda k: 1 + k * k,
)
