"""The distributions of maxima, of minima, and of the excess over a threshold."""

import numpy as np

from owlad.core.spec import Value
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.branches import only
from owlad.maths.special.logistic import inv_boxcox_log
from owlad.scipy.forms.stats.families.family import beyond, family
from owlad.scipy.forms.stats.families.laws import EXPONENTIAL, GUMBEL, from_hazard, log1mexp, mapped, of_power

family("gumbel_l", lambda x: x - np.exp(x), law=lambda: GUMBEL)
family("gumbel_r", lambda x: -x - np.exp(-x), law=lambda: mapped(GUMBEL, np.negative, np.negative, falling=True))


def _log_weibull(x: Value, c: Value) -> Value:
    return np.log(c) + sp.xlogy(c - 1, x) - x**c


def _weibull_var(c: Value) -> Value:
    return sp.gamma(1 + 2 / c) - sp.gamma(1 + 1 / c) ** 2


def _weibull_entropy(c: Value) -> Value:
    return np.euler_gamma * (1 - 1 / c) - np.log(np.abs(c)) + 1


family(
    "weibull_min",
    _log_weibull,
    law=lambda c: of_power(GUMBEL, c),
    mean=lambda c: sp.gamma(1 + 1 / c),
    var=_weibull_var,
    entropy=_weibull_entropy,
)
family(
    "weibull_max",
    lambda x, c: _log_weibull(-x, c),
    law=lambda c: mapped(of_power(GUMBEL, c), np.negative, np.negative, falling=True),
    mean=lambda c: -sp.gamma(1 + 1 / c),
    var=_weibull_var,
    entropy=_weibull_entropy,
)
family(
    "invweibull",
    lambda x, c: np.log(c) - (c + 1) * np.log(x) - x**-c,
    law=lambda c: of_power(GUMBEL, -c, falling=True),
    entropy=lambda c: _weibull_entropy(-c),
    open=True,
)
family(
    "exponweib",
    lambda x, a, c: np.log(a * c) + sp.xlogy(a * c - 1, x) + (a - 1) * np.log(sp.exprel(-(x**c))) - x**c,
    law=lambda a, c: mapped(
        EXPONENTIAL, lambda x: -a * log1mexp(x**c), lambda h: (-log1mexp(h / a)) ** (1 / c), falling=True
    ),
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


def _end_of_support(c: Value, finite: Value, otherwise: float) -> Value:
    """1/c where that end is `finite`."""
    return np.where(finite, 1 / np.where(finite, c, 1), otherwise)


family(
    "genextreme",
    _extreme_log_density,
    law=lambda c: mapped(GUMBEL, lambda x: _extreme_exponent(x, c), lambda u: -u * sp.exprel(c * u), falling=True),
    support=lambda c: (_end_of_support(c, c < 0, -np.inf), _end_of_support(c, c > 0, np.inf)),
    valid=np.isfinite,
    mean=lambda c: beyond(c, -1, _extreme_mean, np.nan),
    var=lambda c: beyond(c, -0.5, _extreme_var, np.nan),
    entropy=lambda c: np.euler_gamma * (1 - c) + 1,
)


def _log_generalised_pareto(x: Value, c: Value) -> Value:
    inside = c * x > -1
    at_end = np.where(c == -1, 0.0, np.where(c < -1, np.inf, -np.inf))
    return only(inside, -(1 + c) * inv_boxcox_log(only(inside, x, 0), c), at_end)


# The hazard log(1 + cx) / c and its inverse are smooth through c = 0.
family(
    "genpareto",
    _log_generalised_pareto,
    law=lambda c: from_hazard(lambda x: inv_boxcox_log(x, c), lambda h: h * sp.exprel(c * h)),
    support=lambda c: (0.0, _end_of_support(-c, c < 0, np.inf)),
    valid=np.isfinite,
    mean=lambda c: beyond(-c, -1, lambda minus: 1 / (1 + minus), np.inf),
    var=lambda c: beyond(-c, -0.5, lambda minus: 1 / ((1 + minus) ** 2 * (1 + 2 * minus)), np.nan),
    entropy=lambda c: 1 + c,
)
