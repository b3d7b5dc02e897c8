"""SciPy's integrals of functions, against closed forms."""

import math

import numpy as np
import pytest
import scipy.integrate
import scipy.special
from numpy import exp, inf

import owlad
from owlad.errors import ArgumentTypeError, ConvergenceError, ShapeError, UnsupportedError
from owlad.scipy import integrate
from tests.scipy.agreement import traced_value
from tests.solvers.modes import close, compare


@pytest.mark.parametrize("mode", ["value", "reverse", "forward", "hessian", "jit", "vmap over reverse"])
def test_quad(mode):
    def solved(p):
        return integrate.quad(lambda x, k: p[1] * exp(-k * x), p[1], inf, args=p[0])[0]

    compare(mode, solved, lambda p: p[1] * exp(-p[0] * p[1]) / p[0], [0.7, 1.2])


def _decay(x, k):
    return math.exp(-k * x)


def test_quad_through_scipys_own_name():
    def area(k):
        value, error = scipy.integrate.quad(_decay, 0, np.inf, args=(k,))
        assert 0 < float(error) < 1e-8 * value
        return value

    close(owlad.grad(owlad.traceable(area))(1e6), -1e-12)


def test_with_nothing_traced_scipys_code_runs():
    expected = scipy.integrate.quad(np.sin, 0, 1)
    assert traced_value(lambda p: integrate.quad(np.sin, 0, 1), 1.0) == expected


def test_full_output_and_complex_integrands():
    def call(quad, k):
        return quad(lambda x: exp(1j * k * x), 0, 1, complex_func=True, full_output=True)

    got, expected = traced_value(lambda k: call(integrate.quad, k), 2.0), call(scipy.integrate.quad, 2.0)
    close(got[0], expected[0])
    assert got[2]["real"][0]["neval"] == expected[2]["real"][0]["neval"]
    close(owlad.grad(lambda k: call(integrate.quad, k)[0].real)(2.0), np.cos(2) / 2 - np.sin(2) / 4)


@pytest.mark.parametrize(
    ("weight", "wvar"),
    [
        ("cos", lambda p: 9 * p),
        ("sin", lambda p: 9 * p),
        ("cauchy", lambda p: p),
        ("cauchy", lambda p: 4 * p),
        ("alg", lambda p: (-p, p)),
        ("alg-loga", lambda p: (p, -0.5)),
        ("alg-log", lambda p: (-0.5, p)),
    ],
)
def test_weights(weight, wvar):
    def area(p, quad=integrate.quad):
        return quad(lambda x: exp(p * x), p / 4, 1 + p, weight=weight, wvar=wvar(p), epsabs=1e-12)[0]

    value, slope = owlad.value_and_grad(area)(0.6)
    close(value, area(0.6, scipy.integrate.quad))
    close(slope, (area(0.60001, scipy.integrate.quad) - area(0.59999, scipy.integrate.quad)) / 2e-5, 1e-6)


@pytest.mark.parametrize("mode", ["reverse", "forward", "jit"])
def test_quad_vec(mode):
    powers = np.arange(1.0, 7).reshape(2, 3)

    def solved(p):
        total, error = integrate.quad_vec(lambda x, c: c * x**powers, 0, p[0], args=(p[1],), norm="max")
        assert error.shape == ()
        return np.sum(total * powers)

    compare(mode, solved, lambda p: np.sum(p[1] * powers * p[0] ** (powers + 1) / (powers + 1)), [0.7, 1.2])


def test_quad_vec_reports_as_scipy_does():
    report = []
    owlad.grad(lambda b: report.extend(integrate.quad_vec(np.cos, 0, b, full_output=True)) or b)(1.0)
    assert report[2].success
    assert report[2].neval == scipy.integrate.quad_vec(np.cos, 0, 1.0, full_output=True)[2].neval


@pytest.mark.parametrize("mode", ["reverse", "forward", "jit"])
def test_dblquad(mode):
    def solved(p):
        return integrate.dblquad(lambda y, x, k: x * y**k, 0, p[0], 0, lambda x: p[1] * x, (2,))[0]

    compare(mode, solved, lambda p: p[1] ** 3 * p[0] ** 5 / 15, [0.7, 1.2])


def test_dblquad_twice():
    def volume(p):
        return integrate.dblquad(lambda y, x: exp(p * y), 0, p, lambda x: 0, lambda x: x)[0]

    close(owlad.diff(volume, 2)(0.8), owlad.diff(lambda p: np.expm1(p**2) / p**2, 2)(0.8))


def test_the_order_of_the_variables_of_tplquad_and_nquad():
    def f(z, y, x, k):
        return k * z * y**2 * x**3

    def triple(b, module=integrate):
        return module.tplquad(f, 0, b, 0, lambda x: 2 * x, lambda x, y: x, lambda x, y: x + 3 * y, (5,))[0]

    close(owlad.jvp(triple, (0.8,), (1.0,)), triple(0.8, scipy.integrate) * np.array([1, 9 / 0.8]))

    def double(k):
        ranges = [lambda x, k: (0, k * x), (0, 1)]
        return integrate.nquad(lambda y, x, k: y * x**2, ranges, (k,), [{"limit": 9}, lambda k: {"points": [0.5]}])[0]

    close(owlad.grad(double)(3.0), 3 / 5)


def test_fixed_quad():
    close(owlad.grad(lambda p: integrate.fixed_quad(lambda x: p * x**3, 0, p, n=2)[0])(2.0), 20.0)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ShapeError, "quad_vec", lambda p: integrate.quad(lambda x: [p, x], 0, 1)),
        (ArgumentTypeError, "complex_func", lambda p: integrate.quad(lambda x: 1j * p, 0, 1)),
        (ConvergenceError, "did not converge", lambda p: integrate.quad(lambda x: p / x, 0, 1)),
        (UnsupportedError, "maxp1", lambda p: integrate.quad(np.exp, 0, p, maxp1=9)),
        (UnsupportedError, "quadrature", lambda p: integrate.quad_vec(np.exp, 0, p, quadrature="trapezoid")),
    ],
)
def test_bad_input(error, message, call):
    with pytest.raises(error, match=message):
        owlad.grad(lambda p: call(p)[0])(1.0)
