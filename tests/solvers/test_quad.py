"""`quad` against closed forms."""

import math

import mpmath
import numpy as np
import pytest
import scipy.special

import owlad
from owlad.builders import build_siso
from owlad.errors import ArgumentError, ArgumentTypeError, ConvergenceError, NonFiniteError, ShapeError
from owlad.solvers import quad
from owlad.solvers.quadrature.quadpack import MAX_SEPARATE
from tests.solvers.modes import EVERY, FIRST, close, compare


@pytest.mark.parametrize("mode", EVERY)
def test_parameters_and_limits(mode):
    compare(
        mode,
        lambda x: quad(lambda s, k: x[1] * np.exp(k * s), x[1], x[2], (x[0],)),
        lambda x: x[1] * (np.exp(x[0] * x[2]) - np.exp(x[0] * x[1])) / x[0],
        [0.7, 1.2, 0.3],
        1e-11,
    )


@pytest.mark.parametrize("mode", FIRST)
def test_the_integrand_sees_plain_numbers(mode):
    compare(
        mode,
        lambda x: quad(lambda s: x[0] * math.sin(s) if s > 0 else 0, -1, x[1], points=[0]),
        lambda x: x[0] * (1 - np.cos(x[1])),
        [0.7, 1.2],
    )


@pytest.mark.parametrize("mode", ["reverse", "forward", "hessian", "jit"])
def test_infinite_limits_with_a_complex_vector(mode):
    def solved(x):
        tail = quad(lambda s: [np.exp(-x[0] * s), np.exp((1j - x[0]) * s)], x[1], x[1] + np.inf)
        return tail.real.sum() + quad(lambda s: np.exp(-x[0] * s * s), -np.inf, np.inf)

    def exact(x):
        return np.exp(-x[0] * x[1]) / x[0] + (np.exp((1j - x[0]) * x[1]) / (x[0] - 1j)).real + np.sqrt(np.pi / x[0])

    compare(mode, solved, exact, [1.5, 0.4])


def test_singular_ends():
    def beta(a):
        return quad(lambda s: s ** (a - 1) / np.sqrt(1 - s), 0, 1)

    close(owlad.value_and_grad(beta)(0.5), (np.pi, np.pi * (scipy.special.digamma(0.5) + np.euler_gamma)))


@pytest.mark.parametrize("scale", [1.0, 1e-30])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_zero_integrand_with_a_derivative(mode, scale):
    slope = owlad.jacobian(lambda p: quad(lambda s: scale * p * np.sin(100 * s), 0, 3), mode=mode)(0.0)
    close(slope, scale * (1 - np.cos(300)) / 100, 1e-10)


def test_integrals_that_vanish():
    assert abs(quad(np.sin, -2, 2)) < 1e-15
    assert abs(quad(np.sin, 0, 2 * np.pi)) < 1e-14
    assert abs(owlad.grad(lambda p: quad(lambda s: np.sin(p * s) ** 2 + np.cos(p * s) ** 2, 0, 1))(1.3)) < 1e-14
    assert owlad.value_and_grad(lambda b: quad(np.cos, 0, b))(0.0) == (0, 1)


def test_high_order():
    terms = owlad.taylor(lambda p: quad(lambda s: np.exp(p * s), 0, p), 0.5, 12)
    with mpmath.workdps(40):
        expected = mpmath.taylor(lambda p: mpmath.expm1(p * p) / p, 0.5, 12)
    np.testing.assert_allclose(terms, np.array(expected, float), rtol=1e-10)


def test_inside_a_users_rule():
    def slope(a):
        return 1 + quad(lambda s: a * np.exp(a * s), 0, 1)

    exp = build_siso("exp", np.exp, lambda cp, ap, at: at * slope(ap), lambda ap, cp, ca: ca * slope(ap))
    close(owlad.taylor(exp, 0.3, 4), owlad.taylor(np.exp, 0.3, 4))


@pytest.mark.parametrize("count", [1000, MAX_SEPARATE + 1])
def test_many_parameters_share_their_evaluations(count):
    calls, w = [], np.linspace(1, 30, count)
    gradient = owlad.grad(lambda p: quad(lambda s: calls.append(s) or p @ np.cos(w * s), 0, 1))(np.ones(count))
    close(gradient, np.sin(w) / w, 1e-11)
    assert len(calls) < 1000


def test_double_integral():
    def volume(p):
        return quad(lambda x: quad(lambda y: np.exp(p * y), 0, x), 0, p)

    compare("reverse", lambda x: volume(x[0]), lambda x: np.expm1(x[0] ** 2) / x[0] ** 2 - 1, [0.8])
    close(owlad.diff(volume, 2)(0.8), owlad.diff(lambda p: np.expm1(p**2) / p**2, 2)(0.8))


def test_batches_of_every_shape():
    grid = owlad.vmap(lambda k: owlad.vmap(lambda b: quad(lambda s: k * s, 0, b))(np.arange(3.0)))
    close(grid(np.array([2.0, 4.0])), [[0, 1, 4], [0, 2, 8]])
    assert grid(np.empty(0)).shape == (0, 3)


@pytest.mark.parametrize(
    ("error", "message", "f", "a", "b"),
    [
        (ConvergenceError, "did not converge", lambda s: 1 / s, 0, 1),
        (ConvergenceError, "did not converge", lambda s: s**-2, 0, 1),
        (ConvergenceError, "did not converge", lambda s: s**-1.5, 0, 1),
        (ConvergenceError, "did not converge", np.sin, 0, np.inf),
        (ConvergenceError, "did not converge", lambda s: 1.0, 0, np.inf),
        (NonFiniteError, "not finite", np.sqrt, -1, 1),
        (ArgumentError, "limits", np.sin, 0, np.nan),
        (ShapeError, "one number", np.sin, 0, [1, 2]),
        (ShapeError, "every branch", lambda s: [s, s] if s < 0.5 else s, 0, 1),
        (ArgumentTypeError, "real", np.sin, 0, 1j),
        (ArgumentTypeError, "number", lambda s: "text", 0, 1),
    ],
)
def test_bad_input(error, message, f, a, b):
    with pytest.raises(error, match=message), np.errstate(all="ignore"):
        quad(f, a, b)


def test_derivatives_that_do_not_exist_are_loud():
    with pytest.raises(NonFiniteError, match="limit"), np.errstate(all="ignore"):
        owlad.grad(lambda a: quad(np.log, a, 1))(0.0)
    with pytest.raises(ConvergenceError, match="derivative"):
        owlad.grad(lambda p: quad(lambda s: (s + p) ** -0.5, 0, 1))(0.0)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("mode", ["reverse", "forward", "hessian"])
def test_tails_that_overflow(mode):
    compare(
        mode,
        lambda p: (
            quad(lambda s: s**3 / np.expm1(p[0] * s), 0, np.inf) + quad(lambda s: 1 / (1 + np.exp(s - p[1])), 0, np.inf)
        ),
        lambda p: (np.pi / p[0]) ** 4 / 15 + np.log1p(np.exp(p[1])),
        [1.3, 0.5],
    )
    with pytest.raises(NonFiniteError):
        owlad.grad(lambda p: quad(lambda s: np.sqrt(p) * np.exp(-s), 0, np.inf))(0.0)


def test_each_entry_has_its_own_error_control():
    gradient = owlad.grad(lambda p: quad(lambda s: 1e10 * p[0] * s + 1e-10 * p[1] * np.sin(80 * s), 0, 1))(np.zeros(2))
    np.testing.assert_allclose(gradient, [5e9, 1e-10 * (1 - np.cos(80)) / 80], rtol=1e-11)


@pytest.mark.parametrize("mode", FIRST)
def test_a_limit_may_move_with_an_infinite_slope_of_the_integrand(mode):
    def half_ellipse(x):
        return quad(lambda s: x[1] * np.sqrt(x[0] * x[0] - s * s), -x[0], x[0])

    compare(mode, half_ellipse, lambda x: np.pi / 2 * x[1] * x[0] ** 2, [1.3, 0.7])
