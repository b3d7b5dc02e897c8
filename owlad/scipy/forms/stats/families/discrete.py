"""Distributions on the whole numbers. Their quantiles are piecewise constant, and are SciPy's."""

import numpy as np
import scipy.stats

from owlad.builders.builtin import elementwise
from owlad.core.level import known
from owlad.core.spec import Function, Value
from owlad.maths.ops.comparisons import detach
from owlad.maths.ops.reductions import log_sum_exp
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.branches import everywhere, only
from owlad.modes.batch import Batch
from owlad.scipy.forms.stats.families.family import beyond, family
from owlad.scipy.forms.stats.families.implicit import stepwise
from owlad.scipy.forms.stats.families.incomplete import beta, gamma
from owlad.scipy.forms.stats.families.laws import EXPONENTIAL, Law, from_log_tails, from_tails, log1mexp
from owlad.tracing.traced import Traced


def _dual(law_at: Function, x: Value, falling: bool = False) -> Law:
    """The law whose tails at k are those of the continuous ``law_at(k)`` at x, or if `falling`, the opposite ones."""
    return Law(
        lambda k, upper: law_at(k).tail(x, upper != falling),
        lambda k, upper: law_at(k).log_tail(x, upper != falling),
        None,
    )


def _is_whole(x: Value) -> Value:
    return np.floor(x) == x


def _log_choose(n: Value, k: Value) -> Value:
    return np.where((k == 0) | (k == n), 0, -np.log1p(n) - sp.betaln(n - k + 1, k + 1))


def _trials(log_factor: Value, p: Value, successes: Value, failures: Value) -> Value:
    """exp(log_factor)·p^successes·(1 − p)^failures. At p = 0 or 1 a power is kept as it is, since it has a slope."""
    low, high = p == 0, p == 1
    exponent = log_factor + successes * np.log(only(~low, p, 1)) + failures * np.log1p(-only(~high, p, 0))
    if everywhere(~low & ~high):
        return np.exp(exponent)
    powers = np.where(low, p, 1) ** successes * np.where(high, 1 - p, 1) ** failures
    return np.exp(np.where(exponent > 700, 700, exponent)) * powers


def _log_trials(log_factor: Value, p: Value, successes: Value, failures: Value) -> Value:
    return log_factor + sp.xlogy(successes, p) + sp.xlog1py(failures, -p)


def _of_trials(name: str, terms: Function, **formulas: object) -> None:
    """A family whose probabilities are those of `_trials`, with the operands ``terms(k, *shapes)``."""
    family(name, lambda *args: _log_trials(*terms(*args)), density=lambda *args: _trials(*terms(*args)), **formulas)


def _binomial_law(n: Value, p: Value) -> Law:
    return _dual(lambda k: beta(k + 1, only(k < n, n - k, 1)), p, falling=True)


def _binary_entropy(p: Value) -> Value:
    return -sp.xlogy(p, p) - sp.xlog1py(1 - p, -p)


_of_trials(
    "bernoulli",
    lambda k, p: (0.0, p, k, 1 - k),
    law=lambda p: from_tails(lambda k, upper: p if upper else 1 - p, None),
    valid=lambda p: (p >= 0) & (p <= 1),
    safe=(0.5,),
    mean=lambda p: p,
    var=lambda p: p * (1 - p),
    entropy=_binary_entropy,
)
_of_trials(
    "binom",
    lambda k, n, p: (_log_choose(n, k), p, k, n - k),
    law=_binomial_law,
    support=lambda n, p: (0.0, n),
    valid=lambda n, p: (n >= 0) & _is_whole(n) & (p >= 0) & (p <= 1),
    safe=(1.0, 0.5),
    whole=(0,),
    mean=lambda n, p: n * p,
    var=lambda n, p: n * p * (1 - p),
)
_of_trials(
    "nbinom",
    lambda k, n, p: (-np.log(n + k) - sp.betaln(n, k + 1), p, n, k),
    law=lambda n, p: _dual(lambda k: beta(n, k + 1), p),
    valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    safe=(1.0, 0.5),
    mean=lambda n, p: n * (1 - p) / p,
    var=lambda n, p: n * (1 - p) / p**2,
)
_of_trials(
    "geom",
    lambda k, p: (0.0, p, 1.0, k - 1),
    law=lambda p: _dual(lambda k: beta(1.0, k), p),
    valid=lambda p: (p > 0) & (p <= 1),
    safe=(0.5,),
    mean=lambda p: 1 / p,
    var=lambda p: (1 - p) / p**2,
    entropy=lambda p: _binary_entropy(p) / p,
)


def _poisson(k: Value, mu: Value) -> Value:
    rest = np.exp(k * np.log(only(mu > 0, mu, 1)) - mu - sp.gammaln(k + 1))
    return rest if everywhere(mu > 0) else rest * np.where(mu > 0, 1, mu) ** k


family(
    "poisson",
    lambda k, mu: sp.xlogy(k, mu) - mu - sp.gammaln(k + 1),
    density=_poisson,
    law=lambda mu: _dual(lambda k: gamma(k + 1), mu, falling=True),
    valid=lambda mu: mu >= 0,
    mean=lambda mu: mu,
    var=lambda mu: mu,
)
family(
    "planck",
    lambda k, rate: log1mexp(rate) - rate * k,
    law=lambda rate: Law(
        lambda k, upper: EXPONENTIAL.tail(rate * (k + 1), upper),
        lambda k, upper: EXPONENTIAL.log_tail(rate * (k + 1), upper),
        None,
    ),
    mean=lambda rate: 1 / np.expm1(rate),
    var=lambda rate: np.exp(-rate) / np.expm1(-rate) ** 2,
    entropy=lambda rate: rate / np.expm1(rate) - log1mexp(rate),
)


def _zipf_tail(k: Value, a: Value, upper: bool) -> Value:
    above = sp.zeta(a, k + 1) / sp.zeta(a, 1.0)
    return above if upper else 1 - above


family(
    "zipf",
    lambda k, a: -a * np.log(k) - np.log(sp.zeta(a, 1.0)),
    law=lambda a: from_tails(lambda k, upper: _zipf_tail(k, a, upper), None),
    valid=lambda a: a > 1,
    safe=(2.0,),
    mean=lambda a: beyond(a, 2, lambda a: sp.zeta(a - 1, 1.0) / sp.zeta(a, 1.0), np.inf),
)


def _log_beta_binomial(k: Value, n: Value, a: Value, b: Value) -> Value:
    return _log_choose(n, k) + sp.betaln(k + a, n - k + b) - sp.betaln(a, b)


def _largest(n: Value) -> Value:
    """The largest entry, over all the items of a batch too."""
    while isinstance(n, Traced) and isinstance(n.level, Batch):
        n = n.primal
    return known(np.max(n, initial=0))


def _beta_binomial_law(n: Value, a: Value, b: Value) -> Law:
    j = np.arange(_largest(n) + 1)
    n, a, b = (np.expand_dims(x, -1) for x in (n, a, b))
    terms = _log_beta_binomial(np.where(j <= n, j, 0), n, a, b)

    def log_tail(k: Value, upper: bool) -> Value:
        chosen = (j <= n) & ((j > np.expand_dims(k, -1)) == upper)
        return log_sum_exp(np.where(chosen, terms, -np.inf), axis=-1)

    return from_log_tails(log_tail, None)


family(
    "betabinom",
    _log_beta_binomial,
    law=_beta_binomial_law,
    support=lambda n, a, b: (0.0, n),
    valid=lambda n, a, b: (n >= 0) & _is_whole(n) & (a > 0) & (b > 0),
    safe=(1.0, 1.0, 1.0),
    whole=(0,),
    mean=lambda n, a, b: n * a / (a + b),
    var=lambda n, a, b: n * a * b * (a + b + n) / ((a + b) ** 2 * (a + b + 1)),
)


def _log_skellam(k: Value, first: Value, second: Value) -> Value:
    bessel = sp.ive(np.abs(detach(k)), 2 * np.sqrt(first * second))
    return k / 2 * np.log(first / second) - (np.sqrt(first) - np.sqrt(second)) ** 2 + np.log(bessel)


_skellam_cdf = elementwise(
    "skellam_cdf",
    lambda k, first, second: scipy.stats.skellam.cdf(k, first, second),
    None,
    lambda cp, k, first, t, second: -t * np.exp(_log_skellam(k, first, second)),
    lambda cp, k, first, second, t: t * np.exp(_log_skellam(k + 1, first, second)),
)

family(
    "skellam",
    _log_skellam,
    law=lambda first, second: from_tails(
        lambda k, upper: _skellam_cdf(-k - 1, second, first) if upper else _skellam_cdf(k, first, second), None
    ),
    mean=lambda first, second: first - second,
    var=lambda first, second: first + second,
)


def _all_whole(name: str, count: int, valid: Function, **formulas: object) -> None:
    """A family whose shapes are all whole numbers. It has no derivative to take, but can be batched and compiled."""

    def method(which: str) -> Function:
        return lambda *args: stepwise(*args, name=name, method=which)

    def law(*shapes: Value) -> Law:
        return Law(
            lambda k, upper: method("sf" if upper else "cdf")(k, *shapes),
            lambda k, upper: method("logsf" if upper else "logcdf")(k, *shapes),
            None,
        )

    moments = {which: method(which) for which in ("mean", "var", "entropy")}
    family(name, method("logpmf"), law=law, valid=valid, whole=tuple(range(count)), **moments, **formulas)


_all_whole(
    "randint",
    2,
    lambda low, high: (high > low) & _is_whole(low) & _is_whole(high),
    support=lambda low, high: (low, high - 1),
    safe=(0.0, 2.0),
)
_all_whole(
    "hypergeom",
    3,
    lambda total, good, drawn: ~np.isnan(stepwise(0, total, good, drawn, name="hypergeom", method="logpmf")),
    support=lambda total, good, drawn: (np.maximum(drawn + good - total, 0), np.minimum(good, drawn)),
    safe=(2.0, 1.0, 1.0),
)
