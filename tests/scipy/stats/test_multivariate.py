"""The multivariate distributions and gaussian_kde, against SciPy."""

import numpy as np
import pytest
import scipy.stats

import owlad
from owlad.errors import ArgumentError, LinAlgError, ShapeError, UnsupportedError
from owlad.scipy import stats
from tests.scipy.stats.agreement import check

RNG = np.random.default_rng(0)
POINTS, MEAN, ROOT = RNG.normal(size=(4, 2, 3)), RNG.normal(size=3), RNG.normal(size=(3, 5))
COV, ALPHA, P = ROOT @ ROOT.T, np.array([0.7, 2.0, 3.5]), np.array([0.2, 0.3, 0.5])
COUNTS = np.array([[1, 0, 4], [2, 2, 1], [1, 1, 1], [-1, 3, 3]])
DATA, WEIGHTS = RNG.normal(size=(2, 7)), RNG.uniform(0.5, 1, 7)
SINGULAR = np.outer(MEAN, MEAN)


def simplex(x):
    return x / np.sum(x, axis=0)


def rebanded(kde, factor):
    kde.set_bandwidth(factor)
    return kde


CASES = {
    "normal": (lambda s, x, m, r: s.multivariate_normal.logpdf(x, m, r @ r.T), POINTS, MEAN, ROOT),
    "normal, frozen": (lambda s, m, r: s.multivariate_normal(m, r @ r.T, True, seed=0).pdf(POINTS[:1]), MEAN, ROOT),
    "normal, made earlier": (lambda s, x: s.multivariate_normal(MEAN, COV).logpdf(x), POINTS[0, 0]),
    "normal, diagonal": (lambda s, d: s.multivariate_normal.pdf(POINTS, MEAN, cov=d), ALPHA),
    "normal, isotropic": (lambda s, c: s.multivariate_normal(MEAN, c).logpdf(POINTS), 2.0),
    "normal, one dimension": (lambda s, x, m, c: s.multivariate_normal.logpdf(x, m, c), P, 0.5, [[2.0]]),
    "normal, no mean": (lambda s, r: s.multivariate_normal(cov=r @ r.T).logpdf(0.5), ROOT),
    "normal, entropy": (lambda s, r: s.multivariate_normal.entropy(MEAN, r @ r.T), ROOT),
    "normal, attributes": (lambda s, m, d: (lambda n: n.cov @ n.mean)(s.multivariate_normal(m, d)), MEAN, ALPHA),
    "normal, a Covariance": (
        lambda s, m: s.multivariate_normal.logpdf(POINTS, m, scipy.stats.Covariance.from_precision(COV)),
        MEAN,
    ),
    "normal, singular": (lambda s, t: s.multivariate_normal.pdf([t * MEAN, t * P], None, SINGULAR, True), 0.5),
    "t": (lambda s, x, m, r, df: s.multivariate_t.logpdf(x, m, r @ r.T, df), POINTS, MEAN, ROOT, 4.5),
    "t, frozen": (lambda s, m, df: s.multivariate_t(m, df=df).pdf(POINTS[0]), MEAN, 0.7),
    "t, made earlier": (lambda s, x: s.multivariate_t(MEAN, COV, 3).logpdf(x), POINTS[0]),
    "t, normal": (lambda s, m: s.multivariate_t(m, COV, np.inf).logpdf(POINTS[0]), MEAN),
    "dirichlet": (lambda s, x, a: s.dirichlet.logpdf(simplex(x), a), np.abs(ROOT), ALPHA),
    "dirichlet, short": (lambda s, x, a: s.dirichlet(a).pdf(x), P[:2], ALPHA),
    "dirichlet, made earlier": (lambda s, x: s.dirichlet(ALPHA).logpdf(x), P[:2]),
    "dirichlet, moments": (
        lambda s, a: (s.dirichlet.mean(a), s.dirichlet(a).var(), s.dirichlet.cov(a), s.dirichlet(a).entropy()),
        ALPHA,
    ),
    "multinomial": (lambda s, p: s.multinomial.logpmf(COUNTS[:2], 5, simplex(p)), ALPHA),
    "multinomial, broadcast": (lambda s, p: s.multinomial([[5], [3]], simplex(p)).pmf(COUNTS), ALPHA),
    "multinomial, moments": (lambda s, p: (s.multinomial.mean(5, simplex(p)), s.multinomial.cov(5, simplex(p))), P),
    "kde": (lambda s, data, w, x: s.gaussian_kde(data, weights=w)(x), DATA, WEIGHTS, ROOT[:2]),
    "kde, log": (lambda s, data, bw: s.gaussian_kde(data, bw).logpdf([[0.5, 40.0]]), DATA, 0.6),
    "kde, made earlier": (lambda s, x: s.gaussian_kde(DATA[0], "silverman").pdf(x), MEAN),
    "kde, a rule": (lambda s, data: s.gaussian_kde(data, lambda kde: 2 * kde.scotts_factor()).pdf(0.5), DATA[0]),
    "kde, set later": (lambda s, bw: rebanded(s.gaussian_kde(DATA[0]), bw).evaluate(MEAN), 0.5),
    "kde, box": (lambda s, data, b: s.gaussian_kde(data, "silverman").integrate_box_1d(-np.inf, b), DATA[0], 0.5),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives(name):
    f, *args = CASES[name]
    check(f, stats, scipy.stats, *args, order=2 if "," not in name else 1)


def test_the_gradient_in_a_covariance_is_symmetric():
    inverse, gap = np.linalg.inv(COV), POINTS[0, 0] - MEAN
    gradient = owlad.grad(lambda cov: stats.multivariate_normal.logpdf(POINTS[0, 0], MEAN, cov))(COV)
    np.testing.assert_allclose(gradient, (inverse @ np.outer(gap, gap) @ inverse - inverse) / 2)


def test_the_last_probability_is_what_the_others_leave():
    slopes = owlad.jacobian(lambda p: stats.multinomial.logpmf(COUNTS, 5, p))(P)
    np.testing.assert_allclose(slopes[:2], COUNTS[:2] / P - COUNTS[:2, 2:] / P[2], atol=1e-14)
    np.testing.assert_array_equal(slopes[2:], 0)
    assert owlad.grad(lambda p: stats.multinomial.pmf([1, 2], 3, [p, 1 - p]))(0.0) == pytest.approx(3)
    assert np.isnan(owlad.value_and_grad(lambda p: stats.multinomial.pmf([1, 2], 3, [p, 1 - p]))(-0.5)).all()


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda a: stats.multivariate_normal.logpdf(P, MEAN, -a * COV), LinAlgError, "not positive definite"),
        (lambda a: stats.multivariate_normal.pdf(P, MEAN, a * SINGULAR, True), ArgumentError, "singular"),
        (lambda a: stats.multivariate_normal.pdf(P, MEAN, -a), ArgumentError, "positive definite"),
        (lambda a: stats.multivariate_normal.pdf(P[:2], MEAN, a), ShapeError, "last axis of x"),
        (lambda a: stats.multivariate_normal.pdf(P, MEAN, a * np.eye(2)), ShapeError, "the matrix has"),
        (lambda a: stats.multivariate_normal.cdf(P, a * MEAN), UnsupportedError, r"stats\.multivariate_normal\.cdf"),
        (lambda a: stats.multivariate_normal(a * MEAN).cdf(P), UnsupportedError, r"multivariate_normal\.cdf"),
        (lambda a: stats.multivariate_t(df=-a), ArgumentError, "df must be greater"),
        (lambda a: stats.dirichlet.pdf(P, -a * ALPHA), ArgumentError, "greater than 0"),
        (lambda a: stats.dirichlet.pdf(a * P, ALPHA), ArgumentError, "add up to 1"),
        (lambda a: stats.multinomial.pmf([1, 2], 3, a * P), ShapeError, "3 categories"),
        (lambda a: stats.gaussian_kde(a * DATA.T), ShapeError, "a column for each point"),
        (lambda a: stats.gaussian_kde(a * DATA, "widest"), ArgumentError, "bw_method"),
        (lambda a: stats.gaussian_kde(a * DATA, weights=WEIGHTS - 0.7), ArgumentError, "negative"),
        (lambda a: stats.gaussian_kde(a * DATA).resample(2), UnsupportedError, r"gaussian_kde\.resample"),
    ],
)
def test_bad_input_is_refused_by_name(f, error, message):
    with pytest.raises(error, match=message):
        owlad.grad(f)(0.5)


def test_compiled_code_repeats_the_checks():
    compiled = owlad.jit(owlad.grad(lambda alpha: stats.dirichlet.logpdf(P, alpha)), "numpy")
    compiled(ALPHA)
    with pytest.raises(ArgumentError, match="greater than 0"):
        compiled(-ALPHA)


def test_an_estimate_outlives_its_transform():
    kept = []
    owlad.grad(lambda data: kept.append(stats.gaussian_kde(data)) or data[0])(DATA[0])
    np.testing.assert_allclose(kept[0](MEAN), scipy.stats.gaussian_kde(DATA[0])(MEAN))
