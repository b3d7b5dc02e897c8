"""The functions of scipy.special that are not ufuncs, against SciPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.special

import owlad
from owlad.errors import ArgumentError, UnsupportedError
from owlad.scipy import special
from tests.scipy.stats.agreement import assert_agree, check
from tests.shared import ROOT

A, B = np.random.default_rng(0).normal(size=(2, 3, 4))
ORDERS, POINTS = np.arange(4)[:, None], np.array([0.3, 2.5, 11.0])

CASES = {
    "logsumexp": (lambda s, a: s.logsumexp(a), A),
    "logsumexp, axes": (lambda s, a: s.logsumexp(a[None] + 900, (0, -1), keepdims=True), A),
    "logsumexp, a list": (lambda s, a: s.logsumexp([a, 1.0, 1.0]), 0.5),
    "logsumexp, a number": (lambda s, a: s.logsumexp(a), 0.5),
    "logsumexp, weights": (lambda s, a, b: s.logsumexp(a, 1, b), A[0], B * B),
    "logsumexp, signed": (lambda s, a, b: s.logsumexp(a, 0, b, return_sign=True), A, B),
    "logsumexp, a weight of 0": (lambda s, b: s.logsumexp([1.0, 2.0], b=b), [0.5, 0.0]),
    "logsumexp, complex": (lambda s, a, b: s.logsumexp(a + 1j * b, axis=1), A, B),
    "softmax": (lambda s, a: (s.softmax(a), s.softmax(a + 900, axis=0)), A),
    "log_softmax": (lambda s, a: (s.log_softmax(a), s.log_softmax(a + 900, axis=0)), A),
    "polygamma": (lambda s, x: s.polygamma(ORDERS, x), POINTS),
    "multigammaln": (lambda s, a: (s.multigammaln(a, 3), s.multigammaln(a[0], 1)), POINTS + 1),
    "zeta": (lambda s, x, q: (s.zeta(x, q), s.zeta(x)), 2.5, POINTS),
    "lambertw": (lambda s, x: s.lambertw(x, k=1), POINTS),
    "sinc": (lambda s, x: s.sinc(x), POINTS + 0.1),
    "factorial": (lambda s, x: s.factorial(x - 1), POINTS),
    "comb and perm": (lambda s, n, k: (s.comb(n, k), s.comb(n + 1, k, repetition=True), s.perm(n, k)), POINTS, 1.5),
    "derivatives": (lambda s, v, x: (s.jvp(v, x), s.yvp(v, x, 2), s.kvp(v, x, 0), s.h1vp(v, x)), 1.3, POINTS),
    **{
        name: (lambda s, x, name=name: [getattr(s, name)(ORDERS, x, slope) for slope in (False, True)], POINTS)
        for name in ("spherical_jn", "spherical_yn", "spherical_in", "spherical_kn")
    },
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives(name):
    f, *args = CASES[name]
    check(f, special, scipy.special, *args, order=1 if name.startswith(("sph", "comb", "deriv")) else 2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("b", [None, [1.0, 2.0], [1.0, 0.0], [1.0, -1.0], [0.0, 0.0]])
@pytest.mark.parametrize("return_sign", [False, True])
def test_logsumexp_with_infinities_and_ties(b, return_sign):
    a = np.array([[-np.inf, 1], [-np.inf, -np.inf], [np.inf, 1], [2, 2], [0, -50], [1, 900], [np.nan, 0]])
    a = a[:2] if b == [0.0, 0.0] else a  # SciPy meets 0·∞ in the others.
    got = owlad.vjp(lambda a: special.logsumexp(a, 1, b, return_sign=return_sign), a)[0]
    np.testing.assert_allclose(got, scipy.special.logsumexp(a, 1, b, return_sign=return_sign), atol=1e-15)


@pytest.mark.parametrize("b", [None, 1.0])
def test_logsumexp_gives_minus_infinity_no_slope(b):
    def f(a):
        return special.logsumexp(special.logsumexp(a, axis=1, b=b))

    a = np.array([[-np.inf, 1.0, 1.0], [-np.inf] * 3])
    np.testing.assert_allclose(owlad.grad(f)(a), [[0, 0.5, 0.5], [0, 0, 0]])
    np.testing.assert_allclose(owlad.taylor(f, a, 2, np.eye(2, 3, 1)), [1 + np.log(2), 0.5, 0.125])


def test_logsumexp_keeps_small_results_and_single_precision():
    assert owlad.vjp(special.logsumexp, np.array([0.0, -50.0]))[0] == pytest.approx(np.exp(-50), rel=1e-14, abs=0)
    assert owlad.vjp(special.logsumexp, np.zeros(0))[0] == -np.inf
    single = A.astype(np.float32)
    for f in (lambda s, a: s.logsumexp(a), lambda s, a: s.logsumexp(a, b=2.0), lambda s, a: s.log_softmax(a, 1)):
        expected = np.float32(f(scipy.special, single))
        assert_agree(owlad.vjp(lambda a, f=f: f(special, a), single)[0], expected, rtol=1e-5)


def test_a_spherical_function_is_smooth_through_zero():
    np.testing.assert_allclose(owlad.taylor(lambda x: special.spherical_jn(1, x), 0.0, 3), [0, 1 / 3, 0, -1 / 30])
    x = -POINTS
    closed = [np.sin(x) / x, -np.cos(x) / x, np.sinh(x) / x, np.pi / 2 * np.exp(-x) / x]
    for name, expected in zip(("jn", "yn", "in", "kn"), closed, strict=True):
        np.testing.assert_allclose(
            owlad.vjp(lambda x, n=name: getattr(special, f"spherical_{n}")(0, x), x)[0], expected
        )


def test_the_ufuncs_are_reached_behind_the_wrappers_of_the_array_api():
    script = "import owlad; from owlad.scipy import special; assert owlad.grad(special.expit)(0.0) == 0.25"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=os.environ | {"SCIPY_ARRAY_API": "1"}, check=True)


def test_the_order_of_polygamma_may_be_batched():
    got = owlad.vmap(lambda n: owlad.grad(lambda x: special.polygamma(n, x))(1.5))(np.arange(3))
    np.testing.assert_allclose(got, scipy.special.polygamma([1, 2, 3], 1.5))


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: special.multigammaln(x, 3), ArgumentError, "a must exceed"),
        (lambda x: special.multigammaln(x, 1.5), ArgumentError, "positive integer"),
        (lambda x: special.polygamma(x, 1.0), UnsupportedError, "polygamma"),
        (lambda x: special.polygamma(-1, x), ArgumentError, "whole numbers"),
        (special.zeta, ArgumentError, "from 1 up"),
        (lambda x: special.jvp(1, x, -1), ArgumentError, "non-negative"),
        (lambda x: special.factorial(x, exact=True), UnsupportedError, "exact=True"),
        (lambda x: special.spherical_jn(x, 1.0), UnsupportedError, r"jv\(n \+ 0.5"),
        (lambda x: special.factorial2(x), UnsupportedError, r"scipy\.special\.factorial2"),
    ],
)
def test_bad_input_is_refused_by_name(f, error, message):
    with pytest.raises(error, match=message):
        owlad.grad(f)(0.5)
