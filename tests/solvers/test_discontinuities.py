"""A jump that moves with the parameters is loud. Kinks, fixed jumps and steep slopes are not."""

import numpy as np
import pytest

import owlad
from owlad.solvers import odeint, quad
from tests.solvers.modes import close


def final(f):
    return odeint(f, 0.0, [0, 2])[-1, 0]


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(
    "solved",
    [
        lambda p: final(lambda y, t: p if owlad.stop_gradient(y) < 0.5 else 3 * p),
    ],
)
def test_a_moving_jump_is_loud(solved, mode):
    with pytest.warns(owlad.DerivativeWarning, match="jumps"):
        owlad.jacobian(solved, mode=mode)(0.7)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(
    ("solved", "slope"),
    [
        (lambda p: final(lambda y, t: p if t < 0.5 else 3 * p), 5.0),
        (lambda p: final(lambda y, t: p if y < 1 else p * y), 2 * np.exp(0.4)),
        (lambda p: final(lambda y, t: 50 * (p - y)), 1.0),
        (lambda p: quad(lambda s: np.abs(s - p), 0, 2), -0.6),
        (lambda p: quad(lambda s: np.tanh(100 * (s - p)), 0, 2), -2.0),
        (lambda p: quad(lambda s: p * np.floor(s), 0, 2.5), 2.0),
    ],
)
def test_other_branches_are_right(solved, slope, mode):
    close(owlad.jacobian(solved, mode=mode)(0.7), slope, 1e-7)


def test_a_jump_at_a_compiled_constant_is_fixed():
    slope = owlad.jit(owlad.grad(lambda p, c: final(lambda y, t: p if t < c else 0.0)), backend="numpy")
    close([slope(0.7, 0.5), slope(0.7, 1.5)], [0.5, 1.5])


@pytest.mark.parametrize("second", [owlad.hessian, lambda f: owlad.diff(f, 2), lambda f: owlad.grad(owlad.grad(f))])
@pytest.mark.parametrize(
    "solved",
    [
        lambda p: final(lambda y, t: np.hypot(t - p, 0) - y),
    ],
)
def test_a_moving_kink_is_loud_at_second_order(solved, second):
    with pytest.warns(owlad.DerivativeWarning, match="kink"):
        second(solved)(0.7)


@pytest.mark.parametrize(
    ("solved", "curvature"),
    [
        (lambda p: quad(lambda s: p * p * np.abs(s - 0.6), 0, 2), 2.32),
        (lambda p: quad(lambda s: np.maximum(s - p, 0) ** 2, 0, 2), 2.6),
        (lambda p: quad(lambda s: np.abs(s - p), 0, 0.5) + p * p, 2.0),
    ],
)
def test_other_kinks_are_right_at_second_order(solved, curvature):
    close(owlad.hessian(solved)(0.7), curvature, 1e-7)
