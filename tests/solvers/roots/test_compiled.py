"""Under `jit`, the function is recorded and compiled, unless no graph can stand for it."""

import numpy as np
import pytest

import owlad
from owlad.errors import ConvergenceError, DerivativeWarning, TracingError
from owlad.solvers import fixed_point, root
from owlad.solvers.user_function import UserFunction
from tests.solvers.modes import close


@pytest.mark.parametrize(
    ("solver", "f", "size", "transform"),
    [
        (root, lambda x, p: x**3 + np.roll(x, 1) - p, 3, owlad.hessian),
        (root, lambda x, p: x**3 + np.roll(x, 1) - p, 500, owlad.grad),
        (fixed_point, lambda x, p: np.tanh(x) / 2 + x.mean() / 4 + p, 500, owlad.grad),
    ],
    ids=["dense", "sparse", "matrix-free"],
)
def test_later_calls_do_not_run_the_function(solver, f, size, transform, monkeypatch):
    derivative = transform(lambda p: solver(f, np.ones(size), (p,)).mean())
    compiled, expected = owlad.jit(derivative), derivative(2.5)
    compiled(3.0)
    calls = []
    monkeypatch.setattr(UserFunction, "__call__", lambda *args: calls.append(args))
    close(compiled(2.5), expected, 1e-11)
    assert not calls


def test_a_function_that_takes_another_branch():
    compiled = owlad.jit(owlad.grad(lambda p: root(lambda x: (x * x if x > 1 else x) - p, 0.7)))
    close([compiled(0.5), compiled(4.0)], [1, 0.25])


def test_a_function_that_cannot_be_recorded():
    compiled = owlad.jit(lambda p: root(lambda x: float(x) ** 2 - p, 1.0))
    close([compiled(4.0), compiled(9.0)], [2, 3])


def test_a_random_draw_is_not_frozen():
    rng = np.random.default_rng(0)
    with pytest.raises((ConvergenceError, TracingError)):
        owlad.jit(owlad.grad(lambda p: root(lambda x: x - p * rng.normal(), 1.0)))(1.0)


def test_a_second_derivative_at_a_kink_still_warns():
    with pytest.warns(DerivativeWarning, match="kink"):
        owlad.jit(owlad.hessian(lambda p: root(lambda x: x - p * abs(p), 1.0)))(0.0)
