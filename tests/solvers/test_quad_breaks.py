"""The jumps and kinks of an integrand are found by its structure, and their terms are in every derivative."""

import math
import warnings

import numpy as np
import pytest
import scipy.special
from numpy import exp, inf, sqrt

import owlad
from owlad.errors import ConvergenceError, NonFiniteError
from owlad.scipy import integrate
from owlad.solvers import quad
from tests.solvers.modes import EVERY, close, compare


@pytest.mark.parametrize("mode", EVERY)
def test_a_jump_that_moves(mode):
    def solved(p):
        return quad(lambda x: exp(p[0] * x) if x * x < p[1] else p[0] * x, 0, 2 * p[1])

    def exact(p):
        return np.expm1(p[0] * sqrt(p[1])) / p[0] + p[0] * (4 * p[1] ** 2 - p[1]) / 2

    compare(mode, solved, exact, [0.7, 0.6], 1e-10)


CASES = {
    "abs": (lambda c: quad(lambda x: exp(abs(x - c)), 0, 1), lambda c: exp(c) + exp(1 - c) - 2, 0.499),
    "abs in the middle": (lambda c: quad(lambda x: abs(x - c), 0, 1), lambda c: c * c - c + 0.5, 0.5),
    "abs at the first sample": (lambda c: quad(lambda x: abs(x - c), 0, 1), lambda c: c * c - c + 0.5, 0.382),
    "reversed limits": (lambda c: quad(lambda x: np.sign(x - c) * x, 1, -1), lambda c: c * c - 1, 0.25),
    "small jump": (lambda c: quad(lambda x: 1 + 1e-6 * x * (x > c), 0, 1), lambda c: -0.5e-6 * c * c, 0.3),
    "narrow window": (
        lambda c: quad(lambda x: np.where(abs(x - c) < 1e-4, x * x, 0.0), 0, 1),
        lambda c: 2e-4 * c * c,
        0.7,
    ),
    "stairs": (lambda c: quad(lambda x: np.floor(c * x), 0, 1), lambda c: 3 - 6 / c, 3.5),
    "index": (lambda c: quad(lambda x: [4.0, 1.0, 2.0][int(c * x)], 0, 1), lambda c: 2 + 1 / c, 2.5),
    "two at one place": (lambda c: quad(lambda x: (x > c) * x * (2 * x > 2 * c), 0, 1), lambda c: -c * c / 2, 0.3),
    "on the limit": (lambda c: quad(lambda x: x if x < c else 9.0, 0, c), lambda c: c * c / 2, 0.3),
    "quotient": (lambda c: quad(lambda x: x * (x - c) / abs(x - c) + c**3, 0, 1), lambda c: c**3 - c * c, 0.3),
    "math": (lambda c: quad(lambda x: math.cos(x) if x < c else 0, 0, 2), np.sin, 0.3),
    "traced point": (lambda c: quad(lambda x: max(x, c), 0, 1, points=[c]), lambda c: c * c / 2, 0.3),
    "table": (
        lambda c: quad(lambda x: np.interp(x - c, [0, 1, 2], [0, 1, 0]) * x * x, -3, 5),
        lambda c: (c + 1) ** 2,
        0.2,
    ),
    "option": (
        lambda k: quad(lambda z: np.maximum(exp(z) - k, 0) * exp(-z * z / 2), -inf, inf) / sqrt(2 * np.pi),
        lambda k: exp(0.5) * scipy.special.ndtr(1 - np.log(k)) - k * scipy.special.ndtr(-np.log(k)),
        1.3,
    ),
    "microseconds": (lambda c: quad(lambda t: 1e6 * exp(-1e6 * t) * (t > 1e-6 * c), 0, inf), lambda c: exp(-c), 2.0),
    "far box": (lambda c: quad(lambda t: 1.0 * (17e5 < t < 17e5 + c * c), 0, inf), lambda c: c * c, 3.0),
}


@pytest.mark.parametrize("case", CASES)
def test_first_and_second_derivatives(case):
    solved, exact, c = CASES[case]
    for transform in (owlad.grad, lambda f: lambda c: owlad.taylor(f, c, 2)[1:]):
        close(transform(solved)(c), transform(exact)(c), 1e-9)


def test_values():
    close(quad(lambda x: exp(abs(x - 0.499)), 0, 1), exp(0.499) + exp(0.501) - 2, 1e-14)
    close(quad(lambda x: abs(np.sin(x)) * exp(-x), 0, inf), 0.5 / np.tanh(np.pi / 2), 1e-12)
    close(quad(lambda x: 1.0 * (abs(x - 0.71) < 1e-5), 0, 1), 2e-5, 1e-10)


def test_the_number_of_breaks_may_change_under_jit_and_vmap():
    slope = owlad.grad(lambda c: quad(lambda x: [np.floor(c * x), 1j], 0, 1)[0].real)
    compiled, cs = owlad.jit(slope), np.array([0.5, 1.5, 3.5])
    close([compiled(c) for c in cs], [0, 1, 6] / cs**2)
    close(owlad.vmap(slope)(cs), [0, 1, 6] / cs**2)


def test_a_piece_may_start_as_a_root():
    for power in (0.1, 0.5):
        close(owlad.grad(lambda c, a=power: quad(lambda x: (x - c) ** a if x > c else 0, 0, 1))(0.3), -(0.7**power))
    with pytest.raises((NonFiniteError, ConvergenceError)):
        owlad.diff(lambda c: quad(lambda x: sqrt(max(x - c, 0)), 0, 1), 2)(0.3)


def test_a_double_integral_may_have_a_break_in_either_variable():
    def area(c):
        return integrate.dblquad(lambda y, x: 1.0 * (y < c * x), 0, 1, 0, 1)[0]

    close(owlad.jvp(area, (0.6,), (1.0,)), (0.3, 0.5))
    close(owlad.grad(lambda c: integrate.dblquad(lambda y, x: y if x < c else 0, 0, 1, 0, lambda x: x)[0])(0.6), 0.18)


def test_the_edge_of_a_region_may_be_a_tangent_of_the_inner_integral():
    def area(c):
        return quad(lambda x: quad(lambda y: 1.0 * (y * y < c - x), -1, 1), 0, 1, limit=4)

    close(owlad.jvp(area, (0.49,), (1.0,)), (4 / 3 * 0.7**3, 1.4), 1e-9)


def test_a_kink_that_no_comparison_shows_is_right_or_loud():
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always", owlad.DerivativeWarning)
        curvature = owlad.diff(lambda c: quad(lambda x: sqrt((x - c) ** 2) + c * c, 0, 2), 2)(0.7)
    assert seen or curvature == pytest.approx(6)


def test_a_jump_that_is_hidden_is_loud():
    with pytest.warns(owlad.DerivativeWarning, match="jumps"):
        owlad.grad(lambda c: quad(lambda x: c * (owlad.stop_gradient(x - c) < 0), 0, 1, rtol=1e-3))(0.3)


@pytest.mark.parametrize("f", [lambda x, c: 1.0 * ((x - 0.5) ** 2 < c), lambda x, c: 1.0 * ((x - 0.6) ** 3 < c)])
def test_a_grazing_break_is_loud(f):
    with pytest.warns(owlad.DerivativeWarning, match="grazes"):
        owlad.grad(lambda c: quad(f, 0, 1, (c,)))(0.0)
