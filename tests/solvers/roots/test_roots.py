"""`root` and `fixed_point` against closed forms."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import owlad
from owlad.errors import ArgumentError, ConvergenceError, LinAlgError, ShapeError
from owlad.solvers import fixed_point, root
from owlad.solvers.roots import linear, scipy_search
from tests.solvers.modes import EVERY, close, compare


@pytest.mark.parametrize("mode", EVERY)
def test_root_of_a_system_that_branches(mode):
    def solved(p):
        def f(x, q):
            return [x[0] * x[1] - p[0], x[0] / x[1] - q["ratio"] if x[1] > 0 else x[1]]

        return root(f, [1, 1], {"ratio": p[1], "name": "text"}) @ np.array([1.0, 2.0])

    compare(mode, solved, lambda p: np.sqrt(p[0] * p[1]) + 2 * np.sqrt(p[0] / p[1]), [2.0, 0.7], 1e-11)


@pytest.mark.parametrize("mode", EVERY)
def test_fixed_point(mode):
    compare(
        mode,
        lambda p: fixed_point(lambda x: np.sqrt(p[0] + p[1] * x), p[0]),
        lambda p: p[1] / 2 + np.sqrt(p[1] ** 2 / 4 + p[0]),
        [2.0, 0.7],
        1e-11,
    )


def test_lambert_series_to_order_20():
    terms = owlad.taylor(lambda z: root(lambda w: w * np.exp(w) - z, 0.5), 0.0, 20)
    np.testing.assert_allclose(terms[1:], [(-n) ** (n - 1) / math.factorial(n) for n in range(1, 21)], rtol=1e-10)


@settings(max_examples=15)
@given(st.integers(1, 6), st.integers(0, 1000))
def test_linear_systems(n, seed):
    a = np.random.default_rng(seed).uniform(-1, 1, (n, n)) / (n + 1)
    for mode in ("forward", "reverse"):
        jacobian = owlad.jacobian(lambda b: fixed_point(lambda x: a @ x + b, np.zeros(n)), mode=mode)(np.ones(n))
        close(jacobian, np.linalg.inv(np.eye(n) - a), 1e-12)


def test_one_factorisation_serves_a_hessian(monkeypatch):
    calls, factorise = [], linear.lapack.dgetrf
    monkeypatch.setattr(linear.lapack, "dgetrf", lambda a: calls.append(a) or factorise(a))
    p = np.linspace(1, 2, 40)

    def total(p):
        return root(lambda x: x * x - p, np.ones(40)).sum()

    total(p)
    for_the_value = len(calls)
    close(owlad.hessian(total)(p), np.diag(-(p**-1.5) / 4))
    assert len(calls) == 2 * for_the_value + 1


@pytest.mark.parametrize(
    ("f", "x0", "p", "x", "slope"),
    [
        (lambda x, p: x * x - p, 1.0, 1e-20, 1e-10, 5e9),
        (lambda x, p: x * x - p, 1e9, 1e20, 1e10, 5e-11),
        (lambda x, p: 1e-30 * (np.exp(x) - p), 1.0, 1.0, 0.0, 1.0),
        (lambda x, p: np.sin(x) - p, 0.3, 0.0, 0.0, 1.0),
        (lambda x, p: np.log(x) - p, 1.0, -3.0, np.exp(-3), np.exp(-3)),
        (lambda x, p: x * x - 2 * x + 1 - p, 2.0, 1e-6, 1.001, 500.0),
        (lambda x, p: np.tanh(x) - p, 2.5, 0.5, np.arctanh(0.5), 4 / 3),
    ],
)
def test_awkward_simple_roots(f, x0, p, x, slope):
    got = owlad.value_and_grad(lambda p: root(f, x0, p))(p)
    np.testing.assert_allclose(got[0], x, rtol=1e-10, atol=1e-15 * (x == 0))
    np.testing.assert_allclose(got[1], slope, rtol=1e-8)


@pytest.mark.parametrize("method", scipy_search.METHODS)
@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
def test_methods(method):
    close(owlad.grad(lambda p: root(lambda x: x + x**3 - p, [0.8, 0.9], method=method).sum())(2.0), 0.5)


def test_slow_repelling_and_large_fixed_points():
    close(owlad.value_and_grad(lambda p: fixed_point(lambda x: 0.9999 * x + p, 0.0))(1.0), (1e4, 1e4))
    close(owlad.value_and_grad(lambda p: fixed_point(lambda x: 3 * x + p, 0.0))(1.0), (-0.5, -0.5))
    close(owlad.grad(lambda p: fixed_point(lambda x: np.roll(x, 1) / 2 + p, np.zeros(400)).sum())(1.0), 800.0)


@pytest.mark.parametrize(
    ("f", "x0"),
    [
        (lambda x, p: x**2 - p, 0.0),
        (lambda x, p: x**2 - p, 1.0),
        (lambda x, p: x**3 - p, 1.0),
        (lambda x, p: (x - 1) ** 2 - p, 2.0),
        (lambda x, p: x * x - 2 * x + 1 - p, 2.3),
        (lambda x, p: 1 - np.cos(x) - p, 0.5),
        (lambda x, p: [x[0] + x[1] - p, 2 * x[0] + 2 * x[1] - p], [1.0, 0.0]),
        (lambda x, p: np.arange(0.1, 1, 0.1).reshape(3, 3) @ (x - 1) - p, [1.0, 0.0, 3.0]),
        (lambda x, p: [x[0] ** 2 + x[1] ** 2 - 1, x[1] - 1 + p], [0.5, 0.5]),
    ],
)
def test_a_singular_jacobian_is_loud(f, x0):
    assert np.max(np.abs(f(root(f, x0, 0.0), 0.0))) < 1e-12
    for mode in ("forward", "reverse"):
        with pytest.raises(LinAlgError, match="singular"):
            owlad.jacobian(lambda p: root(f, x0, p), mode=mode)(0.0)


@pytest.mark.parametrize(
    ("error", "message", "solver", "f", "x0"),
    [
        (ConvergenceError, "did not converge", root, lambda x: x**2 + 1, 1.0),
        (ConvergenceError, "did not converge", root, lambda x: x**2 + 1e-9, 1.0),
        (ConvergenceError, "did not converge", root, np.exp, 1.0),
        (ConvergenceError, "did not converge", root, lambda x: 1 / x, 1.0),
        (ConvergenceError, "did not converge", root, lambda x: 1.0 if x > 0.3 else -1.0, 1.0),
        (ConvergenceError, "did not converge", root, lambda x: [x[0] + x[1], x[0] + x[1] - 1], [1, 1]),
        (ConvergenceError, "did not converge", fixed_point, lambda x: x + 1, 1.0),
        (ConvergenceError, "did not converge", fixed_point, np.exp, 1.0),
        (ArgumentError, "not finite", root, np.log, -1.0),
        (ShapeError, "returned shape", root, np.sum, [1, 2]),
        (ShapeError, "empty", fixed_point, np.cos, []),
    ],
)
def test_bad_input(error, message, solver, f, x0):
    with pytest.raises(error, match=message):
        solver(f, x0)


def test_unknowns_of_very_different_sizes():
    sizes = np.array([1e8, 1e-8, 1.0])
    slopes = owlad.diff(lambda p: root(lambda x: (x / sizes) ** 2 - p, sizes))(2.0)
    np.testing.assert_allclose(slopes, sizes / np.sqrt(8), rtol=1e-10)
