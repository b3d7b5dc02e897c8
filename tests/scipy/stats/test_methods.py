"""What all univariate distributions share: freezing, broadcasting, bad points, compiling, and refusals."""

import pickle

import numpy as np
import pytest
import scipy.special
import scipy.stats

import owlad
from owlad.errors import ArgumentError, ShapeError, UnsupportedError
from owlad.rewriting.table import replacement
from owlad.scipy import stats
from owlad.scipy.frame.coverage import covered_names

X = np.array([0.4, 1.0, 2.5])
EARLIER = scipy.stats.gamma(2.5, scale=2.0)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: stats.gamma.logpdf(x, 2.5, scale=2.0),
        lambda x: stats.gamma.logpdf(x=x, a=2.5, scale=2.0),
        lambda x: stats.gamma(2.5, 0, 2.0).logpdf(x),
        lambda x: stats.gamma(a=2.5, loc=1 - x, scale=2.0).logpdf(1.0),
        lambda x: stats.gamma.freeze(2.5, [1 - x], 2.0).logpdf(1.0)[0],
        lambda x: -stats.gamma.nnlf((2.5, 0, 2.0), [x]),
        lambda x: replacement(scipy.stats.gamma.logpdf)(x, 2.5, scale=2.0),
        lambda x: replacement(replacement(scipy.stats.gamma)(2.5, 1 - x, 2.0).logpdf)(1.0),
        replacement(EARLIER.logpdf),
    ],
)
def test_every_spelling_gives_the_same(f):
    np.testing.assert_allclose(owlad.value_and_grad(f)(0.75), [EARLIER.logpdf(0.75), 1.5 / 0.75 - 0.5])


def test_the_summaries_of_a_frozen_distribution():
    def summaries(stats, loc, scale):
        dist = stats.gamma(2.5, loc, scale)
        numbers = [*dist.stats("mvsk"), *dist.stats(), dist.std(), dist.entropy(), dist.median(), dist.support()[0]]
        return np.hstack([*numbers, *dist.interval(0.9), dist.a])

    np.testing.assert_allclose(owlad.vjp(lambda *p: summaries(stats, *p), 1.0, 2.0)[0], summaries(scipy.stats, 1, 2))
    owlad.check_grads(lambda *p: summaries(stats, *p), (1.0, 2.0))


def test_with_nothing_traced_it_is_scipy():
    assert isinstance(stats.norm, scipy.stats.rv_continuous)
    assert stats.norm.fit(X) == scipy.stats.norm.fit(X)
    assert stats.norm(1, 2).rvs(random_state=0) == scipy.stats.norm(1, 2).rvs(random_state=0)
    assert pickle.loads(pickle.dumps(stats.gamma(2.0))).cdf(1.0) == scipy.stats.gamma.cdf(1.0, 2.0)
    assert {"norm", "poisson"} <= set(covered_names()["scipy.stats"])


@pytest.mark.parametrize("method", ["logpdf", "cdf", "ppf"])
def test_broadcasting_and_single_precision(method):
    args = np.float32([[0.25], [0.5]]), np.float32([1.5, 2, 3]), np.float32(-1), np.float32([[[2]]])
    value, pullback = owlad.vjp(getattr(stats.gamma, method), *args)
    np.testing.assert_allclose(value, getattr(scipy.stats.gamma, method)(*args), rtol=1e-6, strict=True)
    assert [(g.shape, g.dtype) for g in pullback(np.ones_like(value))] == [(x.shape, x.dtype) for x in args]
    assert owlad.vjp(getattr(stats.gamma, method), np.zeros((0, 2)), 2.0)[0].shape == (0, 2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["gamma", "lognorm", "weibull_min", "invgauss", "chi2"])
@pytest.mark.parametrize("method", ["pdf", "logpdf", "cdf", "sf", "logcdf", "logsf"])
def test_points_outside_the_support_have_no_slope_and_spoil_no_other(name, method):
    f, x = getattr(getattr(stats, name), method), np.array([1.5, -1.0, 0.0, np.inf, -np.inf])
    theta = np.array([2.5, 1.5])
    alone = owlad.hessian(lambda t: f(x[0], t[0], 0, t[1]))(theta)
    np.testing.assert_allclose(owlad.hessian(lambda t: np.sum(f(x, t[0], 0, t[1])))(theta), alone)
    slopes = owlad.jvp(lambda x, t: f(x, t[0], 0, t[1]), (x, theta), (np.ones(5), np.ones(2)))[1]
    np.testing.assert_array_equal(slopes[1:], 0)


def test_at_the_edge_a_positive_density_has_the_slope_from_inside():
    assert owlad.grad(stats.expon.cdf)(0.0) == 1
    assert owlad.grad(stats.expon.pdf)(0.0) == -1
    assert owlad.grad(stats.uniform.ppf)(1.0) == 1
    assert owlad.grad(lambda scale: stats.gamma.logpdf(0.0, 1, scale=scale))(2.0) == -0.5
    assert owlad.grad(lambda b: stats.truncnorm.ppf(1, 0, b))(2.0) == 1
    with pytest.warns(owlad.DerivativeWarning, match="gamma.ppf: the derivative in q"):
        owlad.grad(lambda q: stats.gamma.ppf(q, 2))(0.0)


def test_data_on_a_cusp_has_slopes_in_the_parameters():
    owlad.check_grads(lambda beta, scale: stats.gennorm.logpdf([0.0, 1.0], beta, scale=scale), (0.6, 1.5))


def test_a_probability_of_zero_still_has_a_slope():
    k = np.arange(3)
    np.testing.assert_allclose(owlad.jacobian(lambda p: stats.binom.pmf(k, 5, p))(0.0), [-5, 5, 0])
    np.testing.assert_allclose(owlad.taylor(lambda mu: stats.poisson.pmf(k, mu), 0.0, 2)[2], [0.5, -1, 0.5])


def test_an_invalid_parameter_gives_nan_in_its_own_entry_only():
    scale = np.array([2.0, -1.0, 0.0])
    value, slope = owlad.jvp(lambda s: stats.norm.logpdf(0, 0, s), (scale,), (np.ones(3),))
    np.testing.assert_allclose(value, scipy.stats.norm.logpdf(0, 0, scale))
    np.testing.assert_array_equal(slope, [-0.5, np.nan, np.nan])
    np.testing.assert_array_equal(owlad.grad(lambda s: np.nansum(stats.norm.logpdf(0, 0, s)))(scale), [-0.5, 0, 0])
    assert np.isnan(owlad.grad(lambda a: stats.gamma.cdf(1.0, a))(-1.0))


def test_an_infinite_bound_may_be_standardised():
    def log_likelihood(stats, theta):
        return np.sum(stats.truncnorm.logpdf(X, -theta[0] / theta[1], (np.inf - theta[0]) / theta[1], *theta))

    def by_hand(theta):
        return np.sum(stats.norm.logpdf(X, *theta) - stats.norm.logsf(0, *theta))

    theta = np.array([0.5, 1.5])
    np.testing.assert_allclose(owlad.hessian(lambda t: log_likelihood(stats, t))(theta), owlad.hessian(by_hand)(theta))


@pytest.mark.parametrize("backend", ["numpy", "auto"])
def test_compiled_code_takes_other_branches_without_recording_again(backend):
    runs = []

    def f(x, k, theta):
        runs.append(1)
        terms = stats.gamma.logsf(x, theta[0]) + stats.t.cdf(x, theta[1]) + stats.binom.pmf(k, 4, theta[2])
        return np.sum(terms + stats.genpareto.pdf(x, theta[2] - 0.5) + stats.skewnorm.ppf(0.3, theta[1]))

    plain = owlad.value_and_grad(f, 2)
    compiled = owlad.jit(plain, backend)
    compiled(X, np.array([0, 1, 2]), np.array([2.5, 4.0, 0.75]))
    args = np.array([-1.0, 0.0, 900.0]), np.array([-1, 1, 9]), np.array([1.5, 2.0, 0.0])
    count, got = len(runs), compiled(*args)
    assert len(runs) == count
    np.testing.assert_allclose(np.hstack(got), np.hstack(plain(*args)), rtol=1e-12)


def test_a_derivative_in_a_whole_number_warns():
    with pytest.warns(owlad.DerivativeWarning, match="binom.logpmf is defined only for a whole number `n`"):
        assert owlad.grad(lambda n: stats.binom.logpmf(2, n, 0.5))(5.0) == 0
    with pytest.warns(owlad.DerivativeWarning, match="poisson.pmf"):
        assert owlad.grad(lambda k: stats.poisson.pmf(k, 0.5))(2.0) == 0
    assert owlad.grad(lambda k: stats.poisson.cdf(k, 0.5))(2.5) == 0


class Power(scipy.stats.rv_continuous):
    def _pdf(self, x, a):
        y = np.zeros(len(x))
        y[x > 0] = (a * x ** (a - 1))[x > 0]
        return y

    def _cdf(self, x, a):
        return x**a

    def _ppf(self, q, a):
        return q ** (1 / a)


class Coin(stats.rv_discrete):
    def _pmf(self, k, p):
        return np.where(k == 1, p, 1 - p)

    def _argcheck(self, p):
        return (p > 0) & (p < 1)

    def _get_support(self, p):
        return 0, 1


class Changed(type(scipy.stats.norm)):
    def _pdf(self, x):
        return np.exp(-np.abs(x)) / 2


POWER = Power(a=0, b=1)


@pytest.mark.parametrize("method", ["pdf", "logpdf", "cdf", "sf", "logcdf", "logsf", "ppf", "isf"])
def test_a_subclass_is_differentiated_through_its_own_methods(method):
    def of(dist):
        return owlad.traceable(lambda x, a, scale: getattr(dist(a, scale=scale), method)(x))

    args = np.array([[0.3], [0.8], [5.0]]), np.array([1.5, 2.5]), 2.0
    tangents = np.ones((3, 1)), np.ones(2), 1.0
    np.testing.assert_allclose(*(owlad.jvp(of(dist), args, tangents) for dist in (POWER, scipy.stats.powerlaw)))


def test_a_discrete_subclass():
    value, slope = owlad.jvp(lambda p: Coin().logpmf([0, 1, 2], p), (0.25,), (1.0,))
    np.testing.assert_allclose([value, slope], [Coin().logpmf([0, 1, 2], 0.25), [-4 / 3, 4, 0]])


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda a: stats.kstwobign.cdf(a), UnsupportedError, r"scipy\.stats\.kstwobign\.cdf"),
        (lambda a: replacement(Changed(name="norm").pdf)(a), UnsupportedError, r"Changed\.pdf cannot take this"),
        (lambda a: Coin().cdf(0, a), UnsupportedError, "Define _cdf in Coin"),
        (lambda a: Coin().mean(a), UnsupportedError, r"Coin\.mean"),
        (lambda a: stats.gamma(a).rvs(3), UnsupportedError, "pass them to ppf"),
        (lambda a: stats.gamma.stats(a, moments="s"), UnsupportedError, r"gamma\.stats cannot take shape"),
        (lambda a: stats.gamma(a).moment(2), UnsupportedError, "moment cannot take traced"),
        (lambda a: stats.norm.fit([a, 1.0]), UnsupportedError, "fit cannot take traced"),
        (lambda a: stats.gamma.pdf(a), TypeError, r"gamma\.pdf\(\) missing 1 required"),
        (lambda a: stats.norm.pdf(a, sigma=1), TypeError, "sigma"),
        (lambda a: stats.norm.pdf(a * 1j), TypeError, "real numbers"),
        (lambda a: stats.norm.pdf(X, [a, a]), ShapeError, "cannot be broadcast"),
        (lambda a: stats.norm.interval(3 * a), ArgumentError, "between 0 and 1"),
    ],
)
def test_bad_input_is_refused_by_name(f, error, message):
    with pytest.raises(error, match=message):
        owlad.grad(f)(0.5)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: stats.norm(a).pdf(X),
        lambda a: stats.zscore(X**a),
        lambda a: stats.multivariate_normal(a).logpdf(X),
        lambda a: stats.gaussian_kde(X, a)(X),
    ],
)
def test_a_result_may_be_written_to(f):
    def written(a):
        y = f(a)
        y[1:] = 0
        return np.sum(y)

    assert owlad.grad(written)(0.5) == pytest.approx(owlad.jacobian(f)(0.5)[0])


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: stats.t.logcdf(x, 3 + x), 0.0),
        (lambda x: stats.t.ppf(x, 3 + x), 0.5),
        (lambda x: stats.gennorm.ppf(x, 3.5 + x), 0.5),
        (lambda x: stats.cauchy.ppf(x) + stats.cauchy.logpdf(x - 0.5), 0.5),
        (lambda c: stats.genextreme.logcdf(1.0, c) + stats.genextreme.ppf(0.3, c) + stats.genextreme.var(c), 0.0),
        (lambda c: stats.genpareto.logpdf(1.0, c) + stats.genpareto.isf(0.3, c), 0.0),
        (lambda x: stats.truncnorm.ppf(0.5, x - 1, 1, loc=2), 0.0),
        (lambda x: stats.f.logsf(x, 4, 4), 1.0),
    ],
)
def test_where_two_formulas_meet_there_is_no_kink(f, x):
    owlad.check_grads(f, (x,), order=2)


@owlad.traceable
def written_for_scipy(theta):
    prior = scipy.stats.multivariate_normal([2.0, 1.0], [1.0, 4.0]).logpdf(theta) + EARLIER.logsf(theta[0])
    fitted = scipy.stats.weibull_min(theta[0], scale=theta[1])
    mixture = scipy.special.logsumexp([fitted.logpdf(X), scipy.stats.norm.logpdf(X, *theta)], axis=0)
    return prior + mixture.sum() + scipy.stats.gaussian_kde(X * theta[0])(1.0)[0] + scipy.stats.skew(fitted.ppf(X / 3))


def test_traceable_reaches_the_forms_through_scipys_own_names():
    owlad.check_grads(written_for_scipy, (np.array([1.5, 2.0]),), order=2)
