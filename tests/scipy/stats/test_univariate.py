"""Every univariate distribution against SciPy: its values, and its derivatives in every mode."""

import numpy as np
import pytest
import scipy.stats

import owlad
from owlad.scipy import stats
from owlad.scipy.forms.stats.families.family import FAMILIES
from tests.scipy.stats.examples import DISCRETE, SHAPES

TAILS = ["cdf", "sf", "logcdf", "logsf"]
SUMMARIES = ["mean", "var", "entropy", "median"]


def family_of(name):
    return FAMILIES[type(getattr(scipy.stats, name))]


def methods_of(name):
    family = family_of(name)
    at_point = (["pmf", "logpmf"] if name in DISCRETE else ["pdf", "logpdf"]) + TAILS
    summaries = [m for m in SUMMARIES[:3] if getattr(family, m) or not SHAPES[name][0]]
    return at_point, ["ppf", "isf"], [*summaries, "median"]


def traced_value(f, *args):
    """The value of `f` when every argument is traced, as a batch of one."""
    return owlad.vmap(f)(*(np.array([x], float) for x in args))[0]


def test_every_family_has_examples():
    assert {type(getattr(scipy.stats, name)) for name in SHAPES} == set(FAMILIES)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::scipy.integrate.IntegrationWarning")
@pytest.mark.parametrize("name", SHAPES)
def test_values_inside_outside_and_on_the_edge_of_the_support(name):
    ours, theirs = getattr(stats, name), getattr(scipy.stats, name)
    place = (1.0,) if name in DISCRETE else (0.5, 2.0)
    q = np.array([0.01, 0.3, 0.5, 0.77, 0.999, 0, 1, -0.1, 1.2, np.nan])
    at_point, quantiles, summaries = methods_of(name)
    for shapes in SHAPES[name]:
        low, high = theirs.support(*shapes, *place)
        x = np.array([*theirs.ppf(q[:5], *shapes, *place), low, high, low - 1, high + 1, 2.0, np.nan])
        x = x[~np.isinf(x)]
        calls = [(m, (x,)) for m in at_point] + [(m, (q,)) for m in quantiles] + [(m, ()) for m in summaries]
        for method, data in calls:
            expected = getattr(theirs, method)(*data, *shapes, *place)
            if method == "entropy" and np.isnan(expected):
                continue  # SciPy's formula meets 0·∞.
            got = traced_value(getattr(ours, method), *data, *shapes, *place)
            tolerance = 1e-6 if method in SUMMARIES else 1e-8  # SciPy integrates for some.
            np.testing.assert_allclose(got, expected, tolerance, 1e-13, err_msg=f"{method} of {shapes}")


def smooth_part(name):
    """A function of all that the distribution is smooth in, a point, and the same function from SciPy."""
    theirs, whole, shapes = getattr(scipy.stats, name), family_of(name).whole, SHAPES[name][0]
    at_point, quantiles, summaries = methods_of(name)
    q = np.array([0.04, 0.45, 0.9])
    points = theirs.ppf(q, *shapes)

    def of(dist, theta):
        own = [shape if i in whole else theta[4 + i] for i, shape in enumerate(shapes)]
        place = () if name in DISCRETE else (theta[0], theta[1])
        x = points if name in DISCRETE else 0.5 + 2 * points + theta[2]
        values = [getattr(dist, m)(x, *own, *place) for m in at_point]
        values += [getattr(dist, m)(q + theta[3], *own, *place) for m in quantiles]
        return np.hstack(values + [getattr(dist, m)(*own, *place) for m in summaries if m != "median"])

    return (lambda t: of(getattr(stats, name), t)), np.array([0.5, 2, 0, 0, *shapes]), (lambda t: of(theirs, t))


@pytest.mark.filterwarnings("ignore:The shape parameter of the erlang")
@pytest.mark.parametrize("name", [name for name in SHAPES if name not in ("randint", "hypergeom")])
def test_derivatives_in_the_data_and_every_parameter(name):
    f, theta, reference = smooth_part(name)
    rng, h = np.random.default_rng(0), 1e-4
    v = rng.uniform(0.2, 0.5, theta.size) * np.where(np.arange(theta.size) == 3, 0.1, 1)
    if name in ("arcsine", "levy", "halfcauchy"):
        v /= 20  # A point lies near a pole.
    below2, below, centre, above, above2 = (reference(theta + k * h * v) for k in range(-2, 3))
    finite = np.isfinite(centre)
    series = owlad.taylor(lambda t: f(theta + t * v)[finite], 0.0, 2)
    first = (8 * (above - below)[finite] - (above2 - below2)[finite]) / (12 * h)
    np.testing.assert_allclose(series[1], first, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(2 * series[2], (above - 2 * centre + below)[finite] / h**2, rtol=1e-3, atol=1e-4)

    weights = rng.normal(size=finite.sum())
    gradient = owlad.grad(lambda theta: weights @ f(theta)[finite])
    slope, curvature = owlad.jvp(gradient, (theta,), (v,))
    np.testing.assert_allclose([slope @ v, curvature @ v / 2], series[1:] @ weights, rtol=1e-9, atol=1e-12)
