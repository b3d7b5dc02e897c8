"""Statistics of samples, against SciPy across their options."""

import numpy as np
import pytest
import scipy.stats

import owlad
from owlad.errors import ArgumentError, ShapeError, UnsupportedError
from owlad.scipy import stats
from tests.scipy.stats.agreement import assert_agree, check

X, Y = np.random.default_rng(0).uniform(0.5, 3, (2, 6, 5))
GAPS = np.where(np.eye(6, 5) > 0, np.nan, 0)

OPTIONS = {
    "skew": [{}, {"bias": False}],
    "kurtosis": [{}, {"bias": False, "fisher": False}],
    "sem": [{}, {"ddof": 0}],
    "variation": [{}, {"ddof": 1}],
    "zscore": [{}, {"ddof": 1}],
    "gmean": [{}, {"weights": Y}],
    "hmean": [{}, {"weights": Y}],
    "entropy": [{}, {"qk": Y, "base": 2}],
}


@pytest.mark.parametrize(("name", "options"), [(name, options) for name in OPTIONS for options in OPTIONS[name]])
def test_a_statistic_across_its_options(name, options):
    check(lambda stats, x: getattr(stats, name)(x, **options), stats, scipy.stats, X, order=1)
    kept = {} if name == "zscore" else {"keepdims": True}
    for x, more in [(X, {"axis": None}), (X, {"axis": -1, **kept}), (X + GAPS, {}), (X + GAPS, {"nan_policy": "omit"})]:
        check(lambda s, x, more=more: getattr(s, name)(x, **options, **more), stats, scipy.stats, x, order=0)
    if not options:
        single = X.astype(np.float32)
        assert_agree(owlad.vjp(getattr(stats, name), single)[0], np.float32(getattr(scipy.stats, name)(X)), rtol=1e-3)


@pytest.mark.parametrize(
    "f",
    [
        lambda s, x, y: s.entropy(x[0], y[0], base=y[1, 0] + 2),
        lambda s, x, y: s.gmean(x, weights=y, axis=1),
        lambda s, x, y: s.zmap(x[:2], y, ddof=1),
        lambda s, x, y: (s.moment(x, 3), s.moment(x, 2, axis=None, center=y[0, 0])),
        lambda s, x, y: (s.iqr(x), s.iqr(y, 1, (90, 20), "normal", interpolation="lower", keepdims=True)),
        lambda s, x, y: (s.median_abs_deviation(x, 1), s.median_abs_deviation(y, None, scale="normal")),
        lambda s, x, y: (*(line := s.linregress(x[0], y[0], "greater")), line.intercept_stderr),
        lambda s, x, y: s.boxcox(x[0], y[0, 0]),
        lambda s, x, y: tuple(s.pearsonr(x[0], y[0])),
        lambda s, x, y: s.pearsonr(list(x[0]), -y[0], alternative="less").pvalue,
    ],
)
def test_two_samples(f):
    check(f, stats, scipy.stats, X, Y, order=1)


def test_an_omitted_nan_has_no_slope():
    x = X[:, 0] + GAPS[:, 0]
    gradient = owlad.grad(lambda x: stats.skew(x, nan_policy="omit"))(x)
    np.testing.assert_allclose(gradient, [0, *owlad.grad(stats.skew)(x[1:])])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_zero_probability_spoils_no_other_slope():
    gradient = owlad.grad(stats.entropy)(np.array([0.0, 1.0, 3.0]))
    np.testing.assert_allclose(gradient, [np.inf, *owlad.grad(stats.entropy)(np.array([1.0, 3.0]))])
    divergence = owlad.grad(lambda q: stats.entropy([0, 1, 1], q))(np.array([1.0, 1.0, 2.0]))
    np.testing.assert_allclose(divergence, [0.25, -0.25, 0], atol=1e-16)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_constant_sample_has_no_skew():
    assert np.isnan(owlad.value_and_grad(lambda a: stats.skew(a * np.ones(7)))(0.1)).all()


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: stats.skew(x + GAPS, nan_policy="raise"), ArgumentError, "contains nan"),
        (lambda x: stats.skew(x, nan_policy="skip"), ArgumentError, "nan_policy"),
        (lambda x: stats.entropy(x, base=-1), ArgumentError, "base"),
        (lambda x: stats.entropy(x, Y.T), ShapeError, "broadcast"),
        (lambda x: stats.pearsonr(x[0], Y[0, :1]), ShapeError, "same length"),
        (lambda x: stats.linregress(np.ones(5), x[0]), ArgumentError, "identical"),
        (lambda x: stats.iqr(x, nan_policy="omit"), UnsupportedError, "nan_policy"),
        (lambda x: stats.gmean(x, dtype=np.float32), UnsupportedError, "dtype"),
        (lambda x: stats.boxcox(x[0]), UnsupportedError, "lmbda"),
        (lambda x: stats.spearmanr(x, Y), UnsupportedError, r"scipy\.stats\.spearmanr"),
    ],
)
def test_bad_input_is_refused_by_name(f, error, message):
    with pytest.raises(error, match=message):
        owlad.vjp(f, X)
