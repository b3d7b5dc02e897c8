"""Continuous distributions that are a gamma or a beta one after a change of variable."""

from typing import Any

import numpy as np

from owlad.core.spec import Function, Value
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.branches import either
from owlad.maths.special.gamma import psi_derivative, psi_gap
from owlad.scipy.forms.stats.families.family import LOG_2, beyond, family
from owlad.scipy.forms.stats.families.incomplete import beta, beta_odds, gamma
from owlad.scipy.forms.stats.families.laws import Law, log1mexp, mapped


def _log_gamma(x: Value, a: Value) -> Value:
    return sp.xlogy(a - 1, x) - x - sp.gammaln(a)


def _gamma_entropy(a: Value) -> Value:
    return a + sp.gammaln(a) + (1 - a) * sp.psi(a)


def _logarithm(a: Value) -> Law:
    """The law of the logarithm of a gamma variable. Far left, where exp x underflows, its cdf is exp(ax) / Γ(a + 1)."""

    def log_tail(x: Value, upper: bool) -> Value:
        far = x < -40
        leading = a * np.where(far, x, -40) - sp.gammaln(a + 1)
        near = gamma(a).log_tail(np.exp(np.where(far, 0, x)), upper)
        return np.where(far, log1mexp(-leading) if upper else leading, near)

    def quantile(p: Value, upper: bool) -> Value:
        leading = ((np.log1p(-p) if upper else np.log(p)) + sp.gammaln(a + 1)) / a
        far = leading < -40
        inverse = sp.gammainccinv if upper else sp.gammaincinv
        return np.where(far, leading, np.log(inverse(np.where(far, 1, a), np.where(far, 0.5, p))))

    return Law(lambda x, upper: np.exp(log_tail(x, upper)), log_tail, quantile)


def _power(a: Value, c: Value) -> Law:
    """The law of x, if xᶜ is a gamma variable. A negative c swaps the tails."""

    def signed(method: Any) -> Function:
        return lambda x, upper: either(c > 0, lambda: method(x, upper), lambda: method(x, not upper))

    return Law(*map(signed, mapped(gamma(a), lambda x: x**c, lambda u: u ** (1 / c))))


family("gamma erlang", _log_gamma, law=gamma, mean=lambda a: a, var=lambda a: a, entropy=_gamma_entropy)
family(
    "chi2",
    lambda x, df: _log_gamma(x / 2, df / 2) - LOG_2,
    law=lambda df: mapped(gamma(df / 2), lambda x: x / 2, lambda u: 2 * u),
    mean=lambda df: df,
    var=lambda df: 2 * df,
    entropy=lambda df: _gamma_entropy(df / 2) + LOG_2,
)
family(
    "invgamma",
    lambda x, a: -(a + 1) * np.log(x) - 1 / x - sp.gammaln(a),
    law=lambda a: mapped(gamma(a), np.reciprocal, np.reciprocal, falling=True),
    mean=lambda a: beyond(a, 1, lambda a: 1 / (a - 1), np.inf),
    var=lambda a: beyond(a, 2, lambda a: 1 / ((a - 1) ** 2 * (a - 2)), np.inf),
    entropy=lambda a: a + sp.gammaln(a) - (1 + a) * sp.psi(a),
    open=True,
)


family(
    "loggamma",
    lambda x, c: c * x - np.exp(x) - sp.gammaln(c),
    law=_logarithm,
    mean=sp.psi,
    var=lambda c: psi_derivative(c, n=1),
    entropy=lambda c: sp.gammaln(c) + c * (1 - sp.psi(c)),
)
family(
    "gengamma",
    lambda x, a, c: np.log(np.abs(c)) + sp.xlogy(a * c - 1, x) - x**c - sp.gammaln(a),
    law=_power,
    valid=lambda a, c: (a > 0) & (np.abs(c) > 0),
)


def _log_root(x: Value, a: Value, rate: Value) -> Value:
    """The log-density of x, if rate·x² is a gamma variable of shape a."""
    return LOG_2 + a * np.log(rate) + sp.xlogy(2 * a - 1, x) - rate * x * x - sp.gammaln(a)


def _root(a: Value, rate: Value) -> Law:
    return mapped(gamma(a), lambda x: rate * x * x, lambda u: np.sqrt(u / rate))


def _root_entropy(a: Value, rate: Value) -> Value:
    return a + sp.gammaln(a) + (0.5 - a) * sp.psi(a) - 0.5 * np.log(rate) - LOG_2


family("maxwell", lambda x: _log_root(x, 1.5, 0.5), law=lambda: _root(1.5, 0.5))
family(
    "chi",
    lambda x, df: _log_root(x, df / 2, 0.5),
    law=lambda df: _root(df / 2, 0.5),
    mean=lambda df: np.sqrt(2) * sp.poch(df / 2, 0.5),
    var=lambda df: df - 2 * sp.poch(df / 2, 0.5) ** 2,
    entropy=lambda df: _root_entropy(df / 2, 0.5),
)
family(
    "nakagami",
    lambda x, nu: _log_root(x, nu, nu),
    law=lambda nu: _root(nu, nu),
    mean=lambda nu: sp.poch(nu, 0.5) / np.sqrt(nu),
    var=lambda nu: 1 - sp.poch(nu, 0.5) ** 2 / nu,
    entropy=lambda nu: _root_entropy(nu, nu),
)


def _log_beta(x: Value, a: Value, b: Value) -> Value:
    return sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b)


def _log_odds(x: Value, a: Value, b: Value) -> Value:
    return sp.xlogy(a - 1, x) - (a + b) * np.log1p(x) - sp.betaln(a, b)


def _odds_mean(a: Value, b: Value) -> Value:
    return beyond(b, 1, lambda b: a / (b - 1), np.inf)


def _odds_var(a: Value, b: Value) -> Value:
    return beyond(b, 2, lambda b: a * (a + b - 1) / ((b - 2) * (b - 1) ** 2), np.inf)


def _odds_entropy(a: Value, b: Value) -> Value:
    return sp.betaln(a, b) + (a - 1) * psi_gap(a, b, n=0) + (b + 1) * psi_gap(b, a, n=0)


def _times(factor: Value, moment: Value) -> Value:
    """A product in which an infinite `moment` stays a constant."""
    return np.where(np.isinf(moment), np.inf, factor * np.where(np.isinf(moment), 0, moment))


family(
    "beta",
    _log_beta,
    law=beta,
    mean=lambda a, b: a / (a + b),
    var=lambda a, b: a * b / ((a + b) ** 2 * (a + b + 1)),
    entropy=lambda a, b: sp.betaln(a, b) + (a - 1) * psi_gap(a, b, n=0) + (b - 1) * psi_gap(b, a, n=0),
)
family("arcsine", lambda x: _log_beta(x, 0.5, 0.5), law=lambda: beta(0.5, 0.5))
family("betaprime", _log_odds, law=beta_odds, mean=_odds_mean, var=_odds_var, entropy=_odds_entropy, open=True)
family(
    "f",
    lambda x, n, d: _log_odds(x * (n / d), n / 2, d / 2) + np.log(n / d),
    law=lambda n, d: mapped(beta_odds(n / 2, d / 2), lambda x: x * (n / d), lambda odds: odds * (d / n)),
    mean=lambda n, d: _times(d / n, _odds_mean(n / 2, d / 2)),
    var=lambda n, d: _times((d / n) ** 2, _odds_var(n / 2, d / 2)),
    entropy=lambda n, d: _odds_entropy(n / 2, d / 2) + np.log(d / n),
)
