"""`quad` finds an integrand's mass at any scale of an infinite range, or says that it could not."""

import math

import numpy as np
import pytest
import scipy.special
from numpy import exp, inf, pi, sqrt

import owlad
from owlad.errors import ArgumentError, ConvergenceError, NonFiniteError
from owlad.solvers import quad
from owlad.solvers.quadrature.search import IntegrationWarning
from tests.solvers.modes import close, compare

pytestmark = pytest.mark.filterwarnings("error::scipy.integrate.IntegrationWarning")

SHAPES = {
    "decay": (lambda u: exp(-u), 0, inf, 1.0),
    "growth": (lambda u: exp(u), -inf, 0, 1.0),
    "normal": (lambda u: exp(-u * u), -inf, inf, sqrt(pi)),
    "cauchy": (lambda u: 1 / (1 + u * u), -inf, inf, pi),
    "singular": (lambda u: u**-0.9 * exp(-u), 0, inf, scipy.special.gamma(0.1)),
}


@pytest.mark.parametrize("scale", [1e-21, 1e-6, 1e9])
@pytest.mark.parametrize("shape", SHAPES)
def test_mass_at_any_scale(shape, scale):
    f, a, b, area = SHAPES[shape]
    value, slope = owlad.value_and_grad(lambda s: quad(lambda x: f(x / s), a, b))(scale)
    close(value, scale * area, 1e-10)
    close(slope, area, 1e-10)


@pytest.mark.parametrize("mode", ["forward", "jit"])
def test_two_scales_at_once(mode):
    def both(p):
        return quad(lambda x: 1e6 * exp(-1e6 * p[0] * x) + 1e-9 * exp(-1e-9 * p[1] * x), 0, inf)

    compare(mode, both, lambda p: 1 / p[0] + 1 / p[1], [0.7, 1.9], 1e-10)


@pytest.mark.parametrize("place", [30.0, -1e3, 1e6, 1e9])
@pytest.mark.parametrize("shape", ["normal", "cauchy"])
def test_a_narrow_peak_far_out(shape, place):
    f, a, b, area = SHAPES[shape]
    tolerance = 1e-10 + 1e-16 * abs(place)  # x itself is rounded there.
    close(quad(lambda x: f(x) + f(x - place), a, b), 2 * area, tolerance)
    close(owlad.grad(lambda w: quad(lambda x: f((x - place) / w), a, b))(1.0), area, tolerance)


def test_other_places_for_the_mass():
    close(quad(lambda x: exp(-x * x) + exp(-((x - 17 * 3 * pi) ** 2)), -inf, inf), 2 * sqrt(pi), 1e-11)
    close(quad(lambda x: x**-2, 1e9, inf), 1e-9, 1e-11)
    close(quad(lambda x: exp(1e6 - x), 1e6, inf), 1.0, 1e-10)
    close(quad(lambda x: exp(-1e6 * x), 0, 1), 1e-6, 1e-11)
    close(quad(lambda x: [exp(-1e6 * x), exp(-x / 1e6)], 0, inf) * [1e6, 1e-6], [1, 1], 1e-11)


def test_a_formula_may_overflow_where_it_has_died_out():
    close(quad(lambda x: (1e6 * x) ** 3 / (math.exp(1e6 * x) - 1), 0, inf), pi**4 / 15e6, 1e-11)
    close(quad(lambda x: exp(x) / (1 + exp(x)) ** 2, -inf, inf), 1.0, 1e-11)


def test_mass_that_is_not_found_is_reported_and_can_be_named():
    def hidden(x, m):
        return exp(-((x - 1.7 * m) ** 2))

    with pytest.warns(IntegrationWarning, match="points"):  # A conversion that cannot be recorded hides the place.
        quad(lambda x: hidden(np.frombuffer(x.tobytes())[0], 1e6), 0, inf)
    close(quad(hidden, 0, inf, (1e6,), points=[1.7e6]), sqrt(pi), 1e-9)
    close(
        owlad.grad(lambda m: quad(lambda x: (x - 17e5) * hidden(x, m), inf, -inf, points=[1.7 * m]))(1e6),
        -1.7 * sqrt(pi),
    )
    with pytest.raises(ArgumentError, match="points"):
        quad(hidden, 0, inf, (1.0,), points=[np.nan])


def test_an_amplitude_of_zero_is_no_cause_for_doubt():
    close(owlad.value_and_grad(lambda p: quad(lambda x: p * exp(-x), 0, inf))(0.0), (0, 1))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_rounding_error_is_not_taken_for_mass():
    close(quad(lambda x: (1 - exp(-x)) / x**1.5, 0, inf), 2 * sqrt(pi), 1e-11)
    with pytest.warns(IntegrationWarning, match="cancels"):
        binet = quad(lambda x: (1 / (exp(x) - 1) - 1 / x + 0.5) * exp(-x) / x, 0, inf)
    close(binet, 1 - np.log(2 * pi) / 2)


@pytest.mark.parametrize(
    "f", [lambda x: 1 / (1e-6 + x), lambda x: x**-1.5 * exp(-x / 1e9), lambda x: (1e9 + x) ** -0.5]
)
def test_divergence_at_any_scale_is_loud(f):
    with pytest.raises(ConvergenceError):
        quad(f, 0, inf, limit=60)


@pytest.mark.parametrize("mode", ["reverse", "forward", "jit", "vmap over reverse"])
def test_points_may_be_traced(mode):
    def solved(p):
        return quad(lambda x: x * exp(-((x - 1e4 * p[0] ** 2) ** 2)), 0, inf, points=[1e4 * p[0] ** 2])

    compare(mode, solved, lambda p: 1e4 * p[0] ** 2 * sqrt(pi), [7.0], 1e-6)


def test_a_singularity_that_moves_is_loud():
    with pytest.raises(ConvergenceError, match="derivative"):
        owlad.grad(lambda c: quad(lambda x: ((x - c) ** 2) ** -0.25, 0, 1, points=[c]))(0.3)


def bell(u):
    return exp(-u * u) / sqrt(pi)


@pytest.mark.parametrize(
    "peak",
    [
        lambda x, m: bell(x - 1.7 * m),
        lambda x, m: bell((x / m / 1.7 - 1) * 1e5) * 1e5 / m / 1.7,
        lambda x, m: bell(np.log(x / m / 1.7) * 1e6) * 1e6 / x,
        lambda x, m: bell(x - m * np.array([1.3, 2.1])).mean(),
        lambda x, m: 0.0 if x < 100 else bell(x - 1.7 * m),
    ],
)
def test_a_narrow_peak_at_a_computed_place_is_found_beside_other_mass(peak):
    close(owlad.value_and_grad(lambda m: quad(lambda x: x * (exp(-x) + peak(x, m)), 0, inf))(1e6)[1], 1.7, 1e-4)
    close(quad(lambda x: exp(-x) + peak(x, 1e6), 0, inf), 2.0, 1e-9)


def test_a_break_at_a_number_that_the_function_holds_is_quiet():
    close(owlad.grad(lambda c: quad(lambda x: (x > c) * exp(-x), 0, inf))(9.0), -exp(-9), 1e-11)


def test_a_tail_that_dies_out_and_then_overflows_is_left_alone():
    def payoff(strike):
        return quad(lambda z: max(100 * math.exp(0.2 * z) - strike, 0) * bell(z / sqrt(2)) / sqrt(2), -inf, inf)

    close(owlad.grad(payoff)(110.0), -scipy.special.ndtr(-math.log(1.1) / 0.2), 1e-10)


def test_a_finite_range_that_is_far_too_long_is_surveyed():
    close(quad(lambda x: 1 / (1 + x * x), -1e9, 1e9), 2 * math.atan(1e9), 1e-11)


@pytest.mark.parametrize("high", [10, inf])
@pytest.mark.parametrize(
    "f", [lambda x: exp(-x) / (3 * x - 1), lambda x: exp(-x / 99) + bell(x) * abs(3 * x - 1) ** -1.2]
)
def test_a_pole_is_not_taken_for_a_peak_or_a_break(f, high):
    with np.errstate(all="ignore"), pytest.raises((ConvergenceError, NonFiniteError)):
        quad(f, 0, high)
