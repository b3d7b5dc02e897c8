"""Operating points, against python-control and closed forms."""

import numpy as np
import pytest

import owlad
from owlad import control
from owlad.errors import OwladError
from tests.control.helpers import check_derivatives, close, ct


def tanks(x, u, area=0.5):
    return [u[0] - area * np.sqrt(x[0]), u[1] + area * np.sqrt(x[0]) - 0.3 * x[1] ** 2]


def levels(x, u):
    return [x[0] + x[1], x[1] * u[0]]


@pytest.mark.filterwarnings("ignore:number of constraints")
@pytest.mark.parametrize("dt", [0, 0.1])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"y0": [5, 2]},
        {"y0": [5, 0], "iy": [0], "iu": [1]},
        {"ix": [0, 1]},
        {"state_indices": [1], "deriv_indices": [0], "input_indices": [1, 0]},
        {"ix": [0], "iu": [1], "dx0": [0.1, -0.2]},
    ],
)
def test_every_choice_of_unknowns_is_python_controls(options, dt):
    def model(x, u):
        return np.stack(tanks(x, u)) + bool(dt) * x

    sys = ct.nlsys(
        lambda t, x, u, p: model(x, u), lambda t, x, u, p: levels(x, u), states=2, inputs=2, outputs=2, dt=dt
    )
    expected = ct.find_operating_point(sys, [3, 2], [1, 0.2], **options)
    x, u = control.find_operating_point(model, [3, 2], [1, 0.2], output=levels, dt=dt, **options)
    close(x, expected.states, 1e-7)
    close(u, expected.inputs, 1e-7)


def test_derivatives_in_arguments_inputs_and_outputs():
    def level(a):
        return control.find_operating_point(tanks, [3, 2], [a * a, 0], args=(a / 2,))[0][0]

    def pole(height):
        def tank(x, u):
            return u - 0.5 * np.sqrt(x)

        x, u = control.find_operating_point(tank, 1.0, 1.0, height)
        return u + control.linearize(tank, x, u)[0][0, 0]

    check_derivatives(level, lambda a: 4 * a * a, 1.1, order=3)
    check_derivatives(pole, lambda h: h**0.5 / 2 - h**-0.5 / 4, 2.0, order=3)
    heights = np.array([1.0, 4.0])
    close(owlad.jit(owlad.vmap(owlad.grad(pole)), backend="numpy")(heights), heights**-0.5 / 4 + heights**-1.5 / 8)


def test_a_model_with_no_input():
    x, u = control.find_operating_point(lambda x, u: 2 - x**2, [1.0])
    close(x, [np.sqrt(2)])
    assert u.shape == (0,)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda x, u: 1 + x**2, {}, "no operating point was found"),
        (tanks, {"iu": [0]}, "2 equations for 3 unknowns"),
        (tanks, {"ix": [2]}, "ix must list integers from 0 to 1"),
        (tanks, {"iy": [0]}, "give y0"),
        (tanks, {"y0": [1]}, "y0 must be a vector of 2"),
        (tanks, {"inputs": [1, 1]}, "Give it once"),
        (tanks, {"params": {}}, "no argument 'params'"),
        (ct.nlsys(lambda t, x, u, p: u - x, states=2, inputs=2), {}, "under owlad.traceable"),
        (lambda x, u: x[0], {}, "result must be a vector of 2"),
    ],
)
def test_bad_input(model, options, message):
    with pytest.raises(OwladError, match=message):
        control.find_operating_point(model, [3, 2], [1, 0.2], **options)
