"""Continuous distributions on a half line. Most are given by their cumulative hazard."""

import numpy as np
import scipy.stats

from owlad.builders.builtin import elementwise
from owlad.core.spec import Value
from owlad.maths.scipy_ufuncs import sp
from owlad.maths.special.branches import only
from owlad.scipy.forms.stats.families.family import LOG_2, LOG_ROOT_2PI, beyond, family
from owlad.scipy.forms.stats.families.implicit import implicit_quantile
from owlad.scipy.forms.stats.families.laws import (
    EXPONENTIAL,
    HALF_NORMAL,
    LOGISTIC,
    NORMAL,
    Law,
    from_hazard,
    from_log_tails,
    from_tails,
    log_difference,
    mapped,
    of_power,
)
from owlad.scipy.forms.stats.families.real_line import log_cauchy, log_normal

_HALF_CAUCHY = from_tails(
    lambda x, upper: 2 / np.pi * (np.arctan2(1, x) if upper else np.arctan(x)),
    lambda p, upper: np.sin(np.pi / 2 * (1 - p if upper else p)) / np.sin(np.pi / 2 * (p if upper else 1 - p)),
)

family("expon", np.negative, law=lambda: EXPONENTIAL, closed=True)
family("halfnorm", lambda x: LOG_2 + log_normal(x), law=lambda: HALF_NORMAL, closed=True)
family("halfcauchy", lambda x: LOG_2 + log_cauchy(x), law=lambda: _HALF_CAUCHY, closed=True)
family(
    "halflogistic",
    lambda x: LOG_2 + sp.log_expit(x) + sp.log_expit(-x),
    law=lambda: from_hazard(lambda x: x + np.log1p(np.expm1(-x) / 2), lambda h: h + np.log1p(-np.expm1(-h))),
    closed=True,
)
family(
    "rayleigh",
    lambda x: np.log(x) - x * x / 2,
    law=lambda: from_hazard(lambda x: x * x / 2, lambda h: np.sqrt(2 * h)),
    open=True,
)
family(
    "levy",
    lambda x: -0.5 / x - 1.5 * np.log(x) - LOG_ROOT_2PI,
    law=lambda: mapped(HALF_NORMAL, lambda x: x**-0.5, lambda z: z**-2, falling=True),
    open=True,
)
family(
    "lognorm",
    lambda x, s: log_normal(np.log(x) / s) - np.log(x) - np.log(s),
    law=lambda s: of_power(NORMAL, 1 / s),
    mean=lambda s: np.exp(s * s / 2),
    var=lambda s: np.exp(s * s) * np.expm1(s * s),
    entropy=lambda s: 0.5 + LOG_ROOT_2PI + np.log(s),
    open=True,
)
family(
    "fatiguelife",
    lambda x, c: log_normal((x - 1) / (c * np.sqrt(x))) + np.log((x + 1) / (2 * c)) - 1.5 * np.log(x),
    law=lambda c: mapped(NORMAL, lambda x: (x - 1) / (c * np.sqrt(x)), lambda z: np.exp(2 * np.arcsinh(c * z / 2))),
    mean=lambda c: 1 + c * c / 2,
    var=lambda c: c * c * (1 + 1.25 * c * c),
    open=True,
)


family(
    "gompertz",
    lambda x, c: np.log(c) + x - c * np.expm1(x),
    law=lambda c: from_hazard(lambda x: c * np.expm1(x), lambda h: np.log1p(h / c)),
    closed=True,
)


def _log1p_power(x: Value, c: Value) -> Value:
    """log(1 + xᶜ), without overflow."""
    return only(x > 0, -sp.log_expit(-c * np.log(only(x > 0, x, 1))), only(x <= 0, x, 0) ** c)


def _log_burr(x: Value, c: Value, d: Value) -> Value:
    return np.log(c * d) + sp.xlogy(c - 1, x) - (d + 1) * _log1p_power(x, c)


family(
    "fisk",
    lambda x, c: _log_burr(x, c, 1.0),
    law=lambda c: of_power(LOGISTIC, c),
    mean=lambda c: beyond(c, 1, lambda c: 1 / np.sinc(1 / c), np.nan),
    var=lambda c: beyond(c, 2, lambda c: 1 / np.sinc(2 / c) - 1 / np.sinc(1 / c) ** 2, np.nan),
    entropy=lambda c: 2 - np.log(c),
)
family(
    "burr",
    lambda x, c, d: np.log(c * d) + sp.xlogy(c * d - 1, x) - (d + 1) * _log1p_power(x, c),
    law=lambda c, d: mapped(
        EXPONENTIAL, lambda x: -d * sp.log_expit(c * np.log(x)), lambda h: np.expm1(h / d) ** (-1 / c), falling=True
    ),
)
family(
    "burr12",
    _log_burr,
    law=lambda c, d: from_hazard(lambda x: d * _log1p_power(x, c), lambda h: np.expm1(h / d) ** (1 / c)),
)


def _pareto_var(b: Value) -> Value:
    return beyond(b, 2, lambda b: b / ((b - 1) ** 2 * (b - 2)), np.inf)


family(
    "pareto",
    lambda x, b: np.log(b) - (b + 1) * np.log(x),
    law=lambda b: of_power(EXPONENTIAL, b),
    mean=lambda b: beyond(b, 1, lambda b: b / (b - 1), np.inf),
    var=_pareto_var,
    entropy=lambda b: 1 + 1 / b - np.log(b),
    closed=True,
)
family(
    "lomax",
    lambda x, c: np.log(c) - (c + 1) * np.log1p(x),
    law=lambda c: from_hazard(lambda x: c * np.log1p(x), lambda h: np.expm1(h / c)),
    mean=lambda c: beyond(c, 1, lambda c: 1 / (c - 1), np.inf),
    var=_pareto_var,
    entropy=lambda c: 1 + 1 / c - np.log(c),
    closed=True,
)


def _inverse_gaussian(mu: Value) -> Law:
    def log_tail(x: Value, upper: bool) -> Value:
        z, reflected = (x / mu - 1) / np.sqrt(x), 2 / mu + sp.log_ndtr(-(x / mu + 1) / np.sqrt(x))
        return log_difference(sp.log_ndtr(-z), reflected) if upper else np.logaddexp(sp.log_ndtr(z), reflected)

    return from_log_tails(log_tail, implicit_quantile("invgauss", mu))


def _log_inverse_gaussian(x: Value, mu: Value) -> Value:
    return log_normal((x / mu - 1) / np.sqrt(x)) - 1.5 * np.log(x)


family("wald", lambda x: _log_inverse_gaussian(x, 1.0), law=lambda: _inverse_gaussian(1.0), open=True)
family(
    "invgauss",
    _log_inverse_gaussian,
    law=_inverse_gaussian,
    mean=lambda mu: mu,
    var=lambda mu: mu**3,
    open=True,
)


def _log_rice(x: Value, b: Value) -> Value:
    return np.log(x) - (x - b) ** 2 / 2 + np.log(sp.i0e(x * b))


_rice_tail = elementwise(
    "rice_tail",
    lambda x, b, upper: (scipy.stats.ncx2.sf if upper else scipy.stats.ncx2.cdf)(x * x, 2, b * b),
    lambda cp, x, t, b, upper: (-t if upper else t) * np.exp(_log_rice(x, b)),
    lambda cp, x, b, t, upper: (t if upper else -t) * (x * np.exp(-((x - b) ** 2) / 2) * sp.i1e(x * b)),
)
"""The upper tail is Marcum's Q₁(b, x)."""

family(
    "rice",
    _log_rice,
    law=lambda b: from_tails(lambda x, upper: _rice_tail(x, b, upper=upper), implicit_quantile("rice", b)),
    valid=lambda b: b >= 0,
)
