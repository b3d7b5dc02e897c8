"""`odeint` against closed forms and SciPy."""

import math
import types

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg

import owlad
import owlad.numpy as onp
from owlad.errors import ArgumentError, ArgumentTypeError, ConvergenceError, ShapeError, TracingError
from owlad.solvers import odeint, quad, root
from tests.solvers.modes import EVERY, FIRST, close, compare


@pytest.mark.parametrize("mode", EVERY)
def test_parameters_state_and_times(mode):
    def solved(x):
        return np.sum(odeint(lambda y, t, d: -d["k"] * t * y**2, x[1], [x[2], 0.6, x[3]], ({"k": x[0]},)) ** 2)

    def exact(x):
        return np.sum((1 / x[1] + x[0] * (np.stack([x[2], 0.6, x[3]]) ** 2 - x[2] ** 2) / 2) ** -2)

    compare(mode, solved, exact, [0.7, 1.2, 0.3, 0.8])


@pytest.mark.parametrize("mode", FIRST)
def test_the_function_sees_plain_times_and_may_branch(mode):
    def solved(x):
        def f(y, t, label):
            dy = np.zeros_like(y)
            dy[0] = x[0] * math.sin(t) if t > 0 and y[0] > -1 and label == "on" else 0.0
            dy[1] = y[0]
            return dy

        return odeint(f, [0, 0], [0, x[1]], ("on",))[-1, 1]

    compare(mode, solved, lambda x: x[0] * (x[1] - np.sin(x[1])), [0.7, 1.2])


@pytest.mark.parametrize("build", [list, tuple, np.array, np.stack, onp.array])
def test_results_of_every_kind(build):
    def solved(w):
        return odeint(lambda y, t: build([y[1], -w * w * y[0]]), [1.0, 0.0], [0, 1])[-1, 0]

    close(owlad.value_and_grad(solved)(2.0), (np.cos(2), -np.sin(2)))


def robertson(y, t, k):
    a, b, c = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return [c - a, a - b - c, b]


@pytest.mark.parametrize(
    ("method", "rtol", "tolerance"), [("LSODA", 1e-10, 1e-7), ("Radau", 1e-6, 1e-5), ("BDF", 1e-7, 1e-4)]
)
def test_stiff(method, rtol, tolerance):
    k, start = np.array([0.04, 3e7, 1e4]), [1.0, 0.0, 0.0]

    def by_scipy(k):
        return scipy.integrate.odeint(robertson, start, [0, 4], (k,), rtol=1e-13, atol=1e-18, mxstep=10**5)[-1, 0]

    def solved(k):
        return odeint(robertson, start, [0, 4], (k,), rtol, rtol * 1e-3, method)[-1, 0]

    elasticities = [(by_scipy(k * (1 + h)) - by_scipy(k * (1 - h))) / 2e-4 for h in 1e-4 * np.eye(3)]
    close(k * owlad.grad(solved)(k), elasticities, tolerance)
    close(k * owlad.jacobian(solved, mode="forward")(k), elasticities, tolerance)


def test_strong_dissipation():
    def solved(x):
        return odeint(lambda y, t: -x[0] * (y - x[1] * math.cos(t)), 1.0, [0, 5])[-1, 0]

    def exact(x):
        return x[1] * x[0] * (x[0] * np.cos(5) + np.sin(5)) / (1 + x[0] ** 2)

    x = np.array([1e3, 2.0])
    np.testing.assert_allclose(owlad.grad(solved)(x), owlad.grad(exact)(x), rtol=1e-6)


@pytest.mark.parametrize("scale", [1.0, 1e-14])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_error_control_covers_an_oscillating_sensitivity_at_equilibrium(mode, scale):
    def solved(p):
        return odeint(lambda y, t: [y[1], scale * p - 100 * y[0]], [0.0, 0.0], [0, 3])[-1, 0]

    close(owlad.jacobian(solved, mode=mode)(0.0), scale * (1 - np.cos(30)) / 100)


def test_each_taylor_term_is_accurate_however_small():
    terms = owlad.taylor(lambda k: odeint(lambda y, t: k * y, 1.0, [0, 1])[-1, 0], 0.0, 16)
    np.testing.assert_allclose(terms, [1 / math.factorial(n) for n in range(17)], rtol=1e-7)


def test_a_thousand_parameters_take_one_adjoint_solve():
    calls, w = [], np.linspace(1, 3, 1000)

    def solved(p):
        return odeint(lambda y, t: calls.append(t) or p @ np.cos(w * t), 0.0, [0, 1])[-1, 0]

    close(owlad.grad(solved)(np.ones(1000)), np.sin(w) / w)
    assert len(calls) < 600


@pytest.mark.parametrize("times", [[0, 0, 0.5, 0.5, 1], [1, 0.5, -0.5], [2.0], [1e6, 1e6 + 1]])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_linear_system_at_unusual_times(times, mode):
    a = np.array([[-1.0, 2.0], [-3.0, 0.5]])
    jacobian = owlad.jacobian(lambda y0: odeint(lambda y, t: a @ y, y0, times), mode=mode)(np.ones(2))
    close(jacobian, [scipy.linalg.expm(a * (t - times[0])) for t in times])


@pytest.mark.parametrize("mode", ["reverse", "forward", "hessian"])
def test_complex_matrix_state(mode):
    y0 = np.array([[1, 2j], [0.5, 1 - 1j]])
    compare(
        mode,
        lambda x: odeint(lambda y, t: (1j * x[0] - x[1]) * y, y0, [0, 0.5])[-1].real.sum(),
        lambda x: (y0 * np.exp((1j * x[0] - x[1]) / 2)).real.sum(),
        [2.0, 0.3],
    )


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_solvers_and_transforms_nest(mode):
    def solved(x):
        def f(y, t):
            rate = root(lambda r: r**3 - x[0], 1.0) * quad(lambda s: 2 * s * x[1], 0, 1)
            return -owlad.grad(lambda z: rate * z**2 / 2)(y)

        return odeint(f, 1.0, [0, 0.1], method="DOP853")[-1, 0]

    compare(mode, solved, lambda x: np.exp(-np.cbrt(x[0]) * x[1] / 10), [2.0, 0.5])


def test_lsoda_inside_lsoda():
    def square(t):
        return odeint(lambda z, s: 2 * s, 0.0, [0, t], rtol=0.1, atol=0.1)[-1, 0]

    close(owlad.diff(lambda k: odeint(lambda y, t: k * square(t), 0.0, [0, 1], atol=1e-10)[-1, 0])(2.0), 1 / 3)


def test_later_changes_do_not_reach_the_derivative():
    def solved(p):
        y, model, rates = 1.0, types.SimpleNamespace(), np.empty(1)
        for i in (1.0, 2.0):
            model.gain, rates[0] = i, i
            y = odeint(lambda z, t: -p * i * model.gain * rates[0] * z, y, [0, 1])[-1, 0]  # noqa: B023
        return y

    close(owlad.grad(solved)(0.1), -9 * np.exp(-0.9))


def test_what_cannot_be_reached_is_loud_and_a_recording_is_frozen():
    settings = types.ModuleType("settings")

    def hidden(p):
        settings.k = p
        return odeint(lambda y, t: settings.k * y, 1.0, [0, 1])[-1, 0]

    def changed(p):
        y = p[0] * hidden(1.0) + odeint(lambda y, t: settings.k * y * p.mean(), 1.0, [0, 1])[-1, 0]
        settings.k = 2.0
        return y

    with pytest.raises(TracingError, match="out of owlad's reach"):
        owlad.grad(hidden)(1.0)
    close(owlad.grad(changed)(np.ones(200)), np.e * (np.eye(200)[0] + 1 / 200))


def test_a_change_in_a_function_that_cannot_be_recorded_is_loud():
    settings = types.ModuleType("settings")
    settings.k = 1.0

    def changed(p):
        y = odeint(lambda y, t: settings.k * p.mean() * y if t != -1 else y, 1.0, [0, 1])[-1, 0]
        settings.k = 2.0
        return y

    with pytest.raises(TracingError, match="another result"):
        owlad.grad(changed)(np.ones(200))


@pytest.mark.parametrize(
    ("error", "message", "f", "y0", "t", "options"),
    [
        (ConvergenceError, "did not converge", lambda y, t: y**2, 1.0, [0, 2], {}),
        (ConvergenceError, "did not converge", lambda y, t: y**2, 1.0, [0, 2], {"method": "DOP853"}),
        (ConvergenceError, "not finite", lambda y, t: np.nan, 1.0, [0, 2], {}),
        (ConvergenceError, "did not converge", lambda y, t: np.nan if t > 1 else 1.0, 1.0, [0, 2], {}),
        (ConvergenceError, "stiff", lambda y, t: -1e8 * y, 1.0, [0, 2], {"method": "RK45", "max_steps": 100}),
        (ShapeError, "returned shape", lambda y, t: y[:1], [1, 2], [0, 1], {}),
        (ShapeError, "vector of times", lambda y, t: y, 1.0, 1.0, {}),
        (ArgumentError, "order", lambda y, t: y, 1.0, [0, 2, 1], {}),
        (ArgumentError, "y0 must be finite", lambda y, t: y, np.nan, [0, 1], {}),
        (ArgumentError, "method", lambda y, t: y, 1.0, [0, 1], {"method": "euler"}),
        (ArgumentError, "rtol", lambda y, t: y, 1.0, [0, 1], {"rtol": -1}),
        (ArgumentError, "atol", lambda y, t: y, 1.0, [0, 1], {"atol": [1, 2]}),
        (ArgumentTypeError, "return", lambda y, t: None, 1.0, [0, 1], {}),
        (ArgumentTypeError, "complex", lambda y, t: 1j * y, 1.0, [0, 1], {}),
        (ArgumentTypeError, "function", 3, 1.0, [0, 1], {}),
    ],
)
def test_bad_input(error, message, f, y0, t, options):
    with pytest.raises(error, match=message), np.errstate(all="ignore"):
        odeint(f, y0, t, **options)


@pytest.mark.parametrize(("rate", "calls_each"), [(1.0, 20), (1e4, 1000)])
def test_many_observations(rate, calls_each):
    times, calls = np.linspace(0, 2, 101 if rate == 1 else 6), []

    def solved(p):
        return np.sum(odeint(lambda y, t: calls.append(t) or rate * (p - y), 0.0, times) ** 2)

    close(owlad.grad(solved)(1.0), 2 * np.sum(np.expm1(-rate * times) ** 2))
    assert len(calls) < calls_each * len(times)


def test_a_pulse_after_a_long_rest():
    def solved(p):
        return odeint(lambda y, t: p * np.exp(-10 * (t - 5) ** 2), 0.0, [0, 10])[-1, 0]

    close([solved(1.0), owlad.grad(solved)(0.0), owlad.diff(solved)(0.0)], [np.sqrt(np.pi / 10)] * 3)


def test_chattering_fails_quickly():
    calls = []
    with pytest.raises(ConvergenceError, match="chatters"):
        odeint(lambda y, t: calls.append(t) or -np.sign(y), 1.0, [0, 2])
    assert len(calls) < 100_000


def test_a_number_is_a_vector_of_one_entry_as_in_scipy():
    def decay(y, t):
        return -y[0]

    close(odeint(decay, 2.0, [0, 1, 2]), scipy.integrate.odeint(decay, 2.0, [0, 1, 2]), 1e-7)
