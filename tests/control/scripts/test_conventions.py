"""Where python-control makes an arbitrary choice, a traced script makes the same one, at every point."""

import numpy as np
import pytest

import owlad
from tests.control.helpers import close, ct
from tests.control.scripts.helpers import POINT, check_script, flat


def states(p):
    sys = ct.ss(ct.tf(p[0], [1, 30 * p[1], 200 * p[0] ** 4, 500 * p[0] ** 4]))
    return sys.A, sys.B, sys.C


def order_of_roots(p):
    loop = ct.feedback(ct.tf([0.1 * p[0] ** 3], [1, 3, 2, 0]))
    sys = ct.ss([[-p[0], 1, 0], [0, -2, 1], [-0.1, 0, -3 * p[1]]], [1, 0, 1], [1, 1, 0], 0)
    regulated = ct.lqr(np.diag([-p[0], -3 * p[1]]), np.eye(2), np.eye(2), np.eye(2))[2]
    return loop.poles(), sys.poles(), sys.zeros(), regulated


def shared_poles(p):
    lag = [1, p[0]]
    return ct.tf([[[1], [2]], [[p[1]], [1]]], [[lag, lag], [lag, [1, 2, 5 * p[1]]]]).poles()


@pytest.mark.parametrize("script", [states, order_of_roots, shared_poles])
def test_a_choice_is_made_again_for_each_call_and_item(script):
    points = POINT * np.array([[1, 1], [1.9, 0.6], [0.1, 3]])
    expected = np.stack([flat(script(p)) for p in points])
    traced = owlad.traceable(lambda p: flat(script(p)))
    close(owlad.vmap(traced)(points), expected, 1e-6)
    close(np.stack(list(map(owlad.jit(traced), points))), expected, 1e-6)


def test_a_pole_that_entries_share_has_a_derivative():
    check_script(shared_poles)


def linearised(update, x0, u0):
    sys = ct.linearize(ct.nlsys(update, None, inputs=len(u0), states=len(x0)), x0, u0)
    return sys.A, sys.B


CORNERS = {
    "clip": lambda p: linearised(lambda t, x, u, _: p[0] * np.clip(u, 0, 1) - p[1] * abs(x), [0], [0]),
    "if": lambda p: linearised(lambda t, x, u, _: p[0] * (u - x) if u[0] > x[0] else p[1] * (u - x), [1], [1]),
    "drag": lambda p: linearised(lambda t, x, u, _: u - x * (p[0] * np.sqrt(x @ x) + p[1]), [0, 0], [0]),
    "gear": lambda p: linearised(lambda t, x, u, _: [3, p[0]][int(u[1])] * u[0] - x**2, [1], [p[1], 1]),
}


@pytest.mark.parametrize("kind", CORNERS)
def test_linearize_takes_the_rising_side_of_a_corner(kind):
    check_script(CORNERS[kind], rtol=1e-4, step=1e-3)


def test_a_function_may_limit_its_input_in_place_but_not_its_state():
    def rate(limit, state):
        def update(t, x, u, _):
            u[0], x[0] = min(u[0], limit), max(x[0], 0)
            return u - x

        return ct.nlsys(update, None, inputs=1, states=1).dynamics(0, [state], [1.0])[0]

    assert owlad.grad(owlad.traceable(rate))(0.5, 2.0) == 1
    with pytest.raises(owlad.errors.ArgumentError, match="changes its state x in place"):
        owlad.grad(owlad.traceable(rate))(0.5, -2.0)


def test_minreal_does_not_warn_of_the_poles_that_it_counts():
    def script(p):
        loop = ct.tf(p[0], [1, 1]) ** 2
        return ct.minreal(loop / (1 + loop))(1j * p[1])

    check_script(script)
