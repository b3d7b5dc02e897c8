"""python-control's nonlinear and interconnected systems under `traceable`."""

import math

import numpy as np
import pytest

import owlad
from owlad.errors import ArgumentError, ShapeError, UnsupportedError
from tests.control.helpers import close, ct
from tests.control.scripts.helpers import POINT, check_script
from tests.control.scripts.models import matrices

TIMES = np.linspace(0, 1, 6)
FINE = {"rtol": 1e-11, "atol": 1e-12, "method": "DOP853"}


def swing(t, x, u, params):
    return [x[1], u[0] - params["k"] * math.sin(x[0]) - 0.2 * x[1]]


PENDULUM = ct.nlsys(
    swing, lambda t, x, u, _: x[0], inputs="u", outputs="y", states=["angle", "rate"], name="plant", params={"k": 1.0}
)


def loop(p):
    controller = ct.tf([p[0], p[1]], [1, 0.1], inputs="e", outputs="u")
    return ct.interconnect(
        [PENDULUM, controller, ct.summing_junction(["r", "-y"], "e")], inputs="r", outputs=["y", "u"]
    )


def simulated(sys, *args, **kw):
    return ct.input_output_response(sys, TIMES, *args, solve_ivp_kwargs=FINE, **kw)


def with_parameters(p):
    response = simulated(PENDULUM, 1.0, [p[1], 0], params={"k": p[0]})
    return response.time, response.outputs, response.states["rate"], response.inputs


def with_a_closure(p):
    sys = ct.nlsys(lambda t, x, u, _: u - p[0] * x**3, None, inputs=1, outputs=1, states=1)
    return tuple(simulated(sys, U=p[1] * TIMES, X0=1, return_x=True, transpose=True))


def named_signals(p):
    return simulated(loop(p), [0.5]).outputs[["u", "y"]]


def explicit_connections(p):
    wiring = {"connections": [["plant.u", ("plant", "y", -p[0])]], "inplist": ["plant.u"]}
    sys = ct.interconnect([PENDULUM], outlist=[("plant", "y", p[1]), "plant.u"], **wiring)
    return simulated(sys, 1, t_eval=TIMES[1::2]).outputs


def operators(p):
    sys = ct.feedback(p[0] * PENDULUM * ct.ss(-1, 1, p[1], 0), p[1])
    return sys.dynamics(0, [1, 2, 3], [1]), sys.output(0, [1, 2, 3], [1]), (-sys + sys).output(0, np.arange(6.0), [1])


def discrete(p):
    def output(t, x, u, params):
        return x * u if x[0] > 1 else x

    sys = ct.nlsys(lambda t, x, u, q: q["a"] * np.tanh(x) + u, output, inputs=1, outputs=1, states=1, dt=0.2)
    return ct.input_output_response(sys, TIMES, p[1] * np.cos(TIMES), params={"a": p[0]}).outputs


def static(p):
    sys = ct.nlsys(None, lambda t, x, u, _: np.tanh(p[0] * u), inputs=1, outputs=1)
    return sys([p[1]]), ct.input_output_response(sys, TIMES, TIMES).outputs


def operating_points(p):
    x, u = ct.find_eqpt(PENDULUM, [0, 0], [0], [p[1]], params={"k": p[0]})
    _, _, y = ct.find_eqpt(PENDULUM, 0, p[1], params={"k": p[0]}, return_outputs=True)
    point = ct.find_operating_point(loop(p), [0, 0, 0], [0.4], y0=[0.3, 0], iy=[0])
    return x, u, y, point.states, point.inputs, point.outputs


def state_feedback(p):
    plant = ct.nlsys(swing, None, inputs="u", outputs=2, states=2, params={"k": p[0]})
    gain = ct.lqr([[0, 1], [-p[0], -0.2]], [[0], [1]], np.eye(2), p[1])[0]
    return ct.create_statefbk_iosystem(plant, gain)[1].dynamics(0, [0.1, 0.2], [0.3, 0, 0])


def parts_that_feed_each_other(p):
    """The signal goes through each part twice, but never meets itself."""
    first = ct.nlsys(None, lambda t, x, u, _: p * np.sin(u), inputs=["r", "b"], outputs=["a", "c"])
    second = ct.nlsys(None, lambda t, x, u, _: u * (u + p), inputs=["a", "c"], outputs=["b", "y"])
    idle = [ct.ss(-1, 1, 1, 0, inputs="r", outputs=name) for name in "vw"]
    sys = ct.interconnect([first, second, *idle], inputs="r", outputs=["y", "v", "w"])
    return sys.output(0, [0, 0], [0.4])


@pytest.mark.parametrize(
    "script",
    [
        *(with_parameters, with_a_closure, named_signals, explicit_connections, operators, discrete, static),
        *(operating_points, state_feedback, parts_that_feed_each_other),
    ],
)
def test_a_script_has_the_values_and_slopes_of_python_control(script):
    check_script(script, step=1e-4)


def test_linearize_is_exact_at_every_order():
    @owlad.traceable
    def stiffness(angle):
        return ct.linearize(PENDULUM, [angle, 0], 0, params={"k": angle}).A[1, 0]

    sin, cos = np.sin(0.4), np.cos(0.4)
    close(owlad.taylor(stiffness, 0.4, 2), [-0.4 * cos, 0.4 * sin - cos, sin + 0.2 * cos], 1e-13)


def test_a_linearised_loop_has_its_feedthrough_although_every_signal_is_zero():
    got = owlad.jvp(owlad.traceable(lambda p: matrices(loop(p).linearize(0, 0))), (POINT,), (np.array([1.0, 0.0]),))
    for value, expected in zip(got[0], matrices(loop(POINT).linearize(0, 0)), strict=True):
        close(value, expected, 1e-6)
    close(got[1][3], [[0], [1]])


def test_linear_parts_give_a_linear_system():
    def script(p):
        plant = ct.ss([[0, 1], [-1, -p[1]]], [0, 1], [1, 0], 0, inputs="u", outputs="y")
        gain, error = ct.tf(p[0], 1, inputs="e", outputs="u"), ct.summing_junction(["r", "-y"], "e")
        sys = ct.interconnect([plant, gain, error], inputs="r", outputs="y")
        assert isinstance(sys, ct.StateSpace) and sys.input_labels == ["r"]
        return *matrices(sys), ct.step_response(sys, TIMES).outputs

    check_script(script)


def test_a_simulation_has_second_derivatives():
    @owlad.traceable
    def final(k):
        sys = ct.nlsys(lambda t, x, u, q: -q["k"] * x**2, None, inputs=0, states=1)
        return ct.input_output_response(sys, TIMES, 0, 1.0, params={"k": k}).y[0, -1]

    assert owlad.hessian(final)(0.5) == pytest.approx(2 / 1.5**3, rel=1e-6)  # The state is 1 / (1 + kt).


@pytest.mark.parametrize(
    "use",
    [
        lambda sys: ct.linearize(sys, 0, 0).D[0, 0],
        lambda sys: ct.input_output_response(sys, TIMES, 0).outputs[0],
        lambda sys: sys.output(0, [], [1.0])[0],
    ],
)
def test_an_algebraic_loop_names_its_signals(use):
    def script(k):
        amplifier = ct.nlsys(None, lambda t, x, u, _: k * np.tanh(u), inputs="e", outputs="y", name="amp")
        error = ct.summing_junction(["r", "-y"], "e", name="sum")
        return use(ct.interconnect([amplifier, error], inputs="r", outputs="y"))

    with pytest.raises(RuntimeError, match=r"algebraic loop, through amp\.e, sum\.y\. Put a state"):
        owlad.grad(owlad.traceable(script))(0.5)


def test_an_algebraic_loop_that_closes_later_is_found():
    def script(k):
        gate = ct.nlsys(None, lambda t, x, u, _: k * t * u, inputs="e", outputs="y")
        sys = ct.interconnect([gate, ct.summing_junction(["r", "-y"], "e")], inputs="r", outputs="y")
        return ct.input_output_response(sys, TIMES, 1).outputs[-1]

    with pytest.raises(ArgumentError, match="algebraic loop"):
        owlad.grad(owlad.traceable(script))(0.5)


@pytest.mark.parametrize(
    ("script", "error", "message"),
    [
        (lambda k: simulated(PENDULUM, np.ones((2, 6)), [k, 0]), ShapeError, "give 1 input"),
        (lambda k: simulated(PENDULUM, 0, [k, 0, 0]), ShapeError, "has 3 values"),
        (lambda k: simulated(PENDULUM, k, t_eval=None), UnsupportedError, "evaluation_times=None"),
        (lambda k: simulated(ct.tf(k, [1, 1])), TypeError, "control.ss"),
        (lambda k: simulated(ct.ss(k, 1, 1, 0, 0.3)), ArgumentError, "equal steps"),
        (lambda k: ct.input_output_response(PENDULUM, TIMES, k, solve_ivp_kwargs={"events": abs}), TypeError, "events"),
    ],
)
def test_bad_input(script, error, message):
    with pytest.raises(error, match=message):
        owlad.grad(owlad.traceable(script))(0.5)


def test_the_users_system_is_untouched():
    before = dict(PENDULUM._current_params)
    owlad.grad(owlad.traceable(lambda k: PENDULUM.dynamics(0, [1, 1], [0], params={"k": k})[1]))(2.0)
    assert PENDULUM._current_params == before and PENDULUM.params == {"k": 1.0}


def test_an_input_with_many_corners_is_followed_exactly():
    """An integrator gives the trapezoidal sum, in which one brief pulse counts."""
    times = np.linspace(0, 10, 101)
    samples = np.sin(times) * (times < 3) + 5.0 * (np.arange(101) == 80)
    integrator = ct.nlsys(lambda t, x, u, _: u, None, inputs=1, outputs=1, states=1)
    total = owlad.traceable(lambda k: ct.input_output_response(integrator, times, k * samples).outputs[-1])
    close(owlad.value_and_grad(total)(2.0), np.trapezoid(samples, times) * np.array([2, 1]), 1e-6)


@pytest.mark.parametrize("count", [3, 41])
def test_a_switch_that_the_input_causes_moves_with_it(count):
    """The state counts the time for which t² is above a level, as far as the chords of t² say."""
    times = np.linspace(0, 2, count)
    counter = ct.nlsys(lambda t, x, u, p: 1.0 if u[0] > p["level"] else 0.0, None, inputs=1, outputs=1, states=1)

    @owlad.traceable
    def duration(level):
        return ct.input_output_response(counter, times, times**2, params={"level": level}).outputs[-1]

    expected = owlad.value_and_grad(lambda level: 2 - np.interp(level, times**2, times))(0.6)
    close(owlad.value_and_grad(duration)(0.6), expected, 1e-6)
