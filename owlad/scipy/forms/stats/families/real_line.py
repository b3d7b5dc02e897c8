"""Continuous distributions on the whole real line, and the extreme-value ones."""

import math

import numpy as np
import scipy.stats

from owlad.builders.builtin import elementwise
from owlad.core.spec import Function, Value
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special import student
from owlad.maths.special.branches import either, only
from owlad.maths.special.gamma import psi_gap
from owlad.maths.special.logistic import inv_boxcox_log
from owlad.scipy.forms.stats.families import incomplete
from owlad.scipy.forms.stats.families.family import LOG_2, LOG_PI, LOG_ROOT_2PI, beyond, family
from owlad.scipy.forms.stats.families.implicit import implicit_quantile
from owlad.scipy.forms.stats.families.laws import (
    GUMBEL,
    LOGISTIC,
    NORMAL,
    Law,
    from_log_tails,
    from_tails,
    log_difference,
    mapped,
)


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


def _cauchy_ppf(p: Value) -> Value:
    central = p > 0.25
    return np.where(central, np.tan(np.pi * (p - 0.5)), -1 / np.tan(np.pi * p))


def log_cauchy(x: Value) -> Value:
    """The logarithm of the standard Cauchy density. The square of x may overflow."""
    far = np.abs(x) > 1e50
    return -LOG_PI - either(far, lambda: 2 * np.log(np.abs(only(far, x, 1))), lambda: np.log1p(only(~far, x, 0) ** 2))


_CAUCHY = _from_lower_tail(lambda x: np.arctan2(1, -x) / np.pi, _cauchy_ppf)
_LAPLACE = _from_lower_tail(_laplace_cdf, lambda p: np.log(2 * p), lambda x: x - LOG_2)

family("norm", log_normal, law=lambda: NORMAL)
family("logistic", lambda x: sp.log_expit(x) + sp.log_expit(-x), law=lambda: LOGISTIC)
family("laplace", lambda x: -np.abs(x) - LOG_2, law=lambda: _LAPLACE)
family("cauchy", log_cauchy, law=lambda: _CAUCHY)
family("gumbel_l", lambda x: x - np.exp(x), law=lambda: GUMBEL)
family("gumbel_r", lambda x: -x - np.exp(-x), law=lambda: mapped(GUMBEL, np.negative, np.negative, falling=True))
family("vonmises", lambda x, k: k * sp.cosm1(x) - np.log(2 * np.pi * sp.i0e(k)), valid=lambda k: k >= 0)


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


def _extreme_exponent(x: Value, c: Value) -> Value:
    """log(1 − cx) / c, which is smooth through c = 0."""
    return inv_boxcox_log(-x, c)


def _extreme_log_density(x: Value, c: Value) -> Value:
    u = _extreme_exponent(only(c * x < 1, x, 0), c)
    return only(c * x < 1, (1 - c) * u - np.exp(u), np.where(c == 1, 0.0, -np.inf))


def _log_gamma_quotient(c: Value, variance: bool) -> Value:
    """log Γ(1 + c) / c; or for the `variance`, log(Γ(1 + 2c) / Γ(1 + c)²) / c². Near c = 0 they are power series."""
    k = np.arange(24, 1, -1)
    terms = (-1.0) ** k * sp.zeta(k) / k
    series = terms * (2.0**k - 2) if variance else np.append(terms, -np.euler_gamma)
    near = np.abs(c) < 0.05
    far = np.where(near, 1, c)
    direct = (sp.gammaln(1 + 2 * far) - 2 * sp.gammaln(1 + far)) / far**2 if variance else sp.gammaln(1 + far) / far
    return np.where(near, np.polyval(series, np.where(near, c, 0)), direct)


def _extreme_mean(c: Value) -> Value:
    quotient = _log_gamma_quotient(c, variance=False)
    return -quotient * sp.exprel(c * quotient)


def _extreme_var(c: Value) -> Value:
    quotient = _log_gamma_quotient(c, variance=True)
    return sp.gamma(1 + c) ** 2 * quotient * sp.exprel(c * c * quotient)


def end_of_support(c: Value, finite: Value, otherwise: float) -> Value:
    """1/c where that end is `finite`."""
    return np.where(finite, 1 / np.where(finite, c, 1), otherwise)


family(
    "genextreme",
    _extreme_log_density,
    law=lambda c: mapped(GUMBEL, lambda x: _extreme_exponent(x, c), lambda u: -u * sp.exprel(c * u), falling=True),
    support=lambda c: (end_of_support(c, c < 0, -np.inf), end_of_support(c, c > 0, np.inf)),
    valid=np.isfinite,
    mean=lambda c: beyond(c, -1, _extreme_mean, np.nan),
    var=lambda c: beyond(c, -0.5, _extreme_var, np.nan),
    entropy=lambda c: np.euler_gamma * (1 - c) + 1,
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
