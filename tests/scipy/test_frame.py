"""Both routes to a traced form, and what happens to a call that has none."""

import importlib
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.constants
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.optimize
import scipy.signal
import scipy.spatial
import scipy.special
import scipy.stats

import owlad
import owlad.numpy as onp
from owlad.errors import ArgumentError, TracingError, UnsupportedError
from owlad.rewriting.table import replacement
from owlad.scipy import integrate, optimize, signal, stats
from owlad.scipy.frame.coverage import covered_names
from owlad.scipy.frame.covering import covers
from owlad.scipy.frame.namespaces import mirror_class
from tests.shared import ROOT

PARTS = [*owlad.scipy.__all__, "spatial.distance", "spatial.transform", "sparse.linalg"]
X = np.array([0.3, 0.7, 1.5])


@pytest.mark.parametrize("part", PARTS)
def test_a_module_has_all_of_scipys_names(part):
    ours, theirs = importlib.import_module(f"owlad.scipy.{part}"), importlib.import_module(f"scipy.{part}")
    assert ours.__all__ == theirs.__all__
    assert all(callable(getattr(ours, name)) == callable(getattr(theirs, name)) for name in theirs.__all__)


def test_it_is_loaded_on_demand():
    script = """
import sys, owlad, scipy.integrate
from owlad.rewriting.table import replacement
assert "owlad.scipy" not in sys.modules
assert abs(owlad.grad(lambda y: replacement(scipy.integrate.simpson)([y, y, y]))(1.0) - 2) < 1e-15
assert "scipy.stats" not in sys.modules
assert owlad.scipy.spatial.distance.__name__ == "owlad.scipy.spatial.distance"
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def scale(a, factor=2.0, mode="fast", overwrite_a=False, check_finite=True):
    return np.asarray(a, float) * factor


class Line:
    def __init__(self, slope):
        self.slope = slope

    def __call__(self, x):
        return self.slope * np.asarray(x, float)

    def inverse(self, y):
        return np.asarray(y, float) / self.slope

    @classmethod
    def unit(cls):
        return cls(1.0)


for mock in (Line, Line.__call__, Line.inverse):
    mock.__module__ = "scipy.mock"
covers(scale)(lambda a, factor: a * factor)
covers(Line.__call__)(lambda self, x: self.slope * x)


def test_a_form_gets_scipys_defaults_and_harmless_options():
    for options in ({}, {"mode": "fast"}, {"overwrite_a": True}, {"check_finite": False}):
        assert owlad.grad(lambda a, options=options: replacement(scale)(a, **options))(1.0) == 2
    assert owlad.grad(lambda k: replacement(scale)(factor=k, a=3.0))(1.0) == 3


def test_another_option_is_refused_by_name_but_only_with_traced_values():
    with pytest.raises(UnsupportedError, match="scale cannot take `mode='slow'`"):
        owlad.grad(lambda a: replacement(scale)(a, 2.0, "slow"))(1.0)
    assert replacement(scale)(1.0, 2.0, "slow") == 2


def test_check_finite_keeps_its_meaning():
    with pytest.raises(ArgumentError, match="infs or NaNs"):
        owlad.grad(replacement(scale))(np.inf)
    assert owlad.grad(lambda a: replacement(scale)(a, check_finite=False))(np.inf) == 2


def test_an_object_made_earlier_takes_traced_values_by_both_routes():
    line, mirrored = Line(3.0), mirror_class(Line)
    routes = [replacement(line), replacement(line.__call__), mirrored(3.0)]
    assert [owlad.grad(f)(1.0) for f in routes] == [3, 3, 3]
    assert owlad.grad(mirrored.unit())(1.0) == 1
    assert isinstance(line, mirrored)
    assert isinstance(mirrored(3.0), Line)
    for inverse in (replacement(line.inverse), mirrored(3.0).inverse):
        with pytest.raises(UnsupportedError, match=r"Line\.inverse cannot take traced values"):
            owlad.grad(inverse)(1.0)


def test_a_function_can_be_pickled():
    assert pickle.loads(pickle.dumps(integrate.simpson)) is integrate.simpson


@pytest.mark.parametrize("find_peaks", [signal.find_peaks, replacement(scipy.signal.find_peaks)])
def test_a_refusal_names_the_function_and_sticks(find_peaks):
    def f(x):
        try:
            return find_peaks([0.0, x, 0.0], height=0)[1]["peak_heights"][0]
        except TypeError:
            return 0.0

    assert f(2.0) == 2
    with pytest.raises(TracingError, match=r"scipy\.signal\.find_peaks cannot take traced values"):
        owlad.grad(f)(2.0)


@pytest.mark.parametrize(
    "solve",
    [
        lambda a: optimize.shgo(lambda x: (x[0] - a) ** 2, [(0, 3)]).x[0],
        lambda a: optimize.brute(lambda x: (x[0] - a) ** 2, [(0, 3)])[0],
        lambda a: optimize.fmin_powell(func=lambda x: (x[0] - a) ** 2, x0=[0.0], disp=False)[0],
    ],
)
def test_a_function_that_captures_traced_values_is_refused(solve):
    with pytest.raises(UnsupportedError, match=r"scipy\.optimize\.\w+ cannot take a function that gives traced"):
        owlad.grad(solve)(2.0)


def test_a_refusal_does_not_offer_traceable_which_would_refuse_too():
    with pytest.raises(UnsupportedError) as caught:
        owlad.grad(lambda x: signal.find_peaks([0.0, x, 0.0]))(1.0)
    assert "traceable" not in str(caught.value)


def test_work_that_is_not_traced_runs_inside_a_transform():
    def line(t, slope, offset):
        y = onp.zeros(3)
        y[:] = slope * t + offset
        return y

    def f(a):
        fitted, _ = optimize.curve_fit(line, onp.linspace(0, 1, 3), [1.0, 2.1, 3.0])
        return a * fitted[0]

    assert owlad.grad(f)(1.0) == pytest.approx(2)


def test_the_coverage_page_lists_the_table():
    assert "simpson" in covered_names()["scipy.integrate"]


@pytest.mark.parametrize("n", [1, 2, 5, 6])
@pytest.mark.parametrize("name", ["trapezoid", "cumulative_trapezoid", "simpson"])
def test_rules_for_samples(name, n):
    rng = np.random.default_rng(n)
    y, x = rng.normal(size=(n, 2)), np.cumsum(rng.uniform(0.5, 1, (n, 2)), axis=0)
    calls = [
        lambda rule, y, x: rule(y, x=x, axis=0),
        lambda rule, y, x: rule(y.T, x=x[:, 0]),
        lambda rule, y, x: rule(y, dx=x[0, 0], axis=0, **({"initial": 0} if name[0] == "c" else {})),
    ]
    for call in calls:

        def f(y, x, call=call):
            return call(getattr(integrate, name), y, x)

        np.testing.assert_allclose(owlad.vjp(f, y, x)[0], call(getattr(scipy.integrate, name), y, x), atol=1e-14)
        if n > 2:
            owlad.check_grads(f, (y, x), order=1)


@pytest.mark.parametrize(
    ("name", "f", "is_cured"),
    [
        ("stats.norm.logpdf", lambda x: scipy.stats.norm.logpdf(x), True),
        ("stats.gamma.cdf", lambda x: scipy.stats.gamma(2).cdf(x), True),
        ("stats.gaussian_kde.evaluate", lambda x: scipy.stats.gaussian_kde([0, 1.0, 3]).evaluate(x)[0], True),
        ("spatial.distance.cdist", lambda x: scipy.spatial.distance.cdist([[x]], [[1.0]]).sum(), True),
        ("stats.ncx2.pdf", lambda x: scipy.stats.ncx2.pdf(x, 1, 1), False),
        ("stats.multivariate_normal.cdf", lambda x: scipy.stats.multivariate_normal.cdf(x), False),
        ("linalg.schur", lambda x: scipy.linalg.schur(x * np.eye(2))[0].sum(), False),
    ],
)
def test_a_direct_call_is_named_and_offers_traceable_only_as_a_cure(name, f, is_cured):
    with pytest.raises(owlad.OwladError, match=f"^scipy.{name} cannot take") as caught:
        owlad.grad(f)(0.5)
    assert ("traceable" in str(caught.value)) == is_cured


def test_a_plain_rotation_takes_a_traced_power():
    turn = scipy.spatial.transform.Rotation.from_euler("z", 0.3)
    assert owlad.grad(owlad.traceable(lambda n: (turn**n).magnitude()))(2.0) == pytest.approx(0.3)


@pytest.mark.parametrize(
    "f",
    [
        lambda k, p: stats.poisson.logpmf(k, p),
        lambda k, p: stats.binom.cdf(1, k, p),
        lambda k, p: stats.multinomial.logpmf([k, 1], 3, [p, 1 - p]),
        lambda k, p: stats.multinomial.pmf([2, 1], k + 1, [p, 1 - p]),
    ],
)
def test_a_derivative_in_a_count_warns_outside_jit_too(f):
    compiled = owlad.jit(f, backend="numpy")
    assert compiled(2.0, 0.4) == pytest.approx(f(2.0, 0.4))
    assert owlad.grad(compiled, 1)(2.0, 0.4) == pytest.approx(owlad.grad(f, 1)(2.0, 0.4))
    with pytest.warns(owlad.DerivativeWarning, match="whole number"):
        assert owlad.grad(compiled)(2.0, 0.4) == 0


@pytest.mark.parametrize(
    "f",
    [
        *(lambda x, a=a, b=b: scipy.constants.convert_temperature(x, a, b) for a, b in ("CF", "FK", "KC", "RF")),
        lambda x: scipy.constants.lambda2nu([x[0], 2.0]) * scipy.constants.nu2lambda(x[1]),
        lambda x: scipy.special.legendre(3)(x) + scipy.special.hermite(4, monic=True)(x[0]),
    ],
)
def test_conversions_of_units_and_orthogonal_polynomials(f):
    np.testing.assert_allclose(owlad.jvp(owlad.traceable(f), (X,), (X,))[0], f(X), rtol=1e-13)
    owlad.check_grads(owlad.traceable(f), (X,))
