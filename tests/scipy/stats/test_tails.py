"""Far in the tails, the logarithms keep their digits, and so do their derivatives. The oracle is mpmath."""

import mpmath as mp
import numpy as np
import pytest

import owlad
from owlad.scipy import stats


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True)


def lower_beta(a, b, x):
    return x**a * (1 - x) ** b * mp.hyp2f1(a + b, 1, a + 1, x) / (a * mp.beta(a, b))


def student(df, x):
    return lower_beta(df / 2, 0.5, df / (df + x * x)) / 2


def inverse_gaussian_sf(mu, x):
    return mp.ncdf(-(x / mu - 1) / mp.sqrt(x)) - mp.exp(2 / mu) * mp.ncdf(-(x / mu + 1) / mp.sqrt(x))


# A function of one number, the logarithm of what it should be, and the points.
CASES = {
    "norm": (lambda s: stats.norm.logcdf(-50, 0, s), lambda s: mp.ncdf(-50 / s), [1.0]),
    "gamma sf in a": (lambda a: stats.gamma.logsf(1000, a), lambda a: upper_gamma(a, 1000), [2.5, 600.5, 650.5]),
    "gamma sf in x": (lambda x: stats.gamma.logsf(x, 2.5), lambda x: upper_gamma(2.5, x), [1e-9, 95.0, 105.0]),
    "gamma cdf": (lambda a: stats.gamma.logcdf(30, a), lambda a: lower_gamma(a, 30), [125.5, 135.5, 2000.5]),
    "poisson": (lambda mu: stats.poisson.logsf(400, mu), lambda mu: lower_gamma(401, mu), [3.0, 190.0]),
    "beta": (lambda a: stats.beta.logcdf(0.9, a, 2.5), lambda a: lower_beta(a, 2.5, mp.mpf(0.9)), [900.0, 1e3]),
    "binom": (lambda p: stats.binom.logsf(900, 1000, p), lambda p: lower_beta(901, 100, p), [0.01, 0.7]),
    "f": (lambda d: stats.f.logsf(1e30, 3, d), lambda d: lower_beta(d / 2, 1.5, d / (d + 3 * mp.mpf(1e30))), [40.0]),
    "t in df": (lambda df: stats.t.logcdf(-60, df), lambda df: student(df, 60), [3.0, 50.0, 2000.0]),
    "t near 0": (lambda df: stats.t.logsf(0.01, df), lambda df: student(df, mp.mpf(0.01)), [0.7, 9.0]),
    "t in x": (lambda x: stats.t.logsf(x, 30), lambda x: student(mp.mpf(30), x), [1e20]),
    "cauchy": (stats.cauchy.logsf, lambda x: mp.atan(1 / x) / mp.pi, [1e30]),
    "laplace": (stats.laplace.logcdf, lambda x: mp.exp(x) / 2, [-2000.0]),
    "gumbel": (stats.gumbel_r.logsf, lambda x: -mp.expm1(-mp.exp(-x)), [2000.0, 3.0, -3.0]),
    "weibull": (lambda c: stats.weibull_min.logcdf(0.01, c), lambda c: -mp.expm1(-(mp.mpf(0.01) ** c)), [300.0]),
    "halfnorm": (stats.halfnorm.logsf, lambda x: 2 * mp.ncdf(-x), [1e-12, 100.0]),
    "invgauss": (lambda mu: stats.invgauss.logsf(900, mu), lambda mu: inverse_gaussian_sf(mu, 900), [0.5]),
    "truncnorm": (lambda a: stats.truncnorm.logsf(70, a, np.inf), lambda a: mp.ncdf(-70) / mp.ncdf(-a), [50.0]),
    "gennorm": (lambda b: stats.gennorm.logsf(30, b), lambda b: upper_gamma(1 / b, 30**b) / 2, [2.5]),
    "genpareto": (
        lambda c: stats.genpareto.logsf(900, c),
        lambda c: mp.exp(-900 * mp.hyp2f1(1, 1, 2, -900 * c)),
        [0.0],
    ),
}


@pytest.mark.parametrize(("name", "x"), [(name, x) for name, case in CASES.items() for x in case[2]])
def test_a_log_tail_and_its_derivatives(name, x):
    f, reference, _ = CASES[name]
    with mp.workdps(70):
        step = (abs(x) or 1) * mp.mpf(10) ** -20
        below, centre, above = (mp.log(reference(x + k * step)) for k in (-1, 0, 1))
        expected = [float(c) for c in (centre, (above - below) / (2 * step), (above - 2 * centre + below) / step**2)]
    floor = 1e-15 * abs(expected[1]) / (abs(x) or 1)
    np.testing.assert_allclose(owlad.taylor(f, x, 2) * [1, 1, 2], expected, rtol=1e-7, atol=floor)
    np.testing.assert_allclose(owlad.vmap(owlad.grad(f))(np.array([x])), expected[1], rtol=1e-9)
