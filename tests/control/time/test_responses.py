"""Responses in time, against python-control, SciPy and closed forms."""

import mpmath
import numpy as np
import pytest
import scipy.signal

import owlad
from owlad import control
from tests.control.helpers import check_derivatives, close, ct, random_system

LAG, SAMPLED = control.tf(1, [1, 1]), control.tf(1, [1, -0.5], 0.1)


@pytest.mark.parametrize("n", [3, 18])
@pytest.mark.parametrize("dt", [0, 0.25])
def test_outputs_and_states_are_python_controls(dt, n):
    sys, rng = random_system(1, n, dt=dt, direct=bool(dt)), np.random.default_rng(0)
    t, x0, u = 0.25 * np.arange(21), rng.standard_normal(n), rng.standard_normal((3, 21))
    for name, args in [("step_response", ()), ("impulse_response", ()), ("initial_response", (x0,))]:
        expected = getattr(ct, name)(sys, t, *args)
        for picked in (slice(None), slice(3, None, 2), [7, 0, 20, 1], []):
            y, x = getattr(control, name)(sys, t[picked], *args, return_states=True)
            close(y, expected.outputs[..., picked])
            close(x, expected.states[..., picked])
    sys = random_system(2, n, dt=dt)
    for times in (t, 3 * t - 1):
        y, x = control.forced_response(sys, times, u, x0, return_states=True)
        expected = ct.forced_response(sys, times - times[0], u, x0)
        close(y, expected.outputs)
        close(x, expected.states)


@pytest.mark.parametrize("dt", [0, 0.25])
def test_uneven_times_give_what_a_fine_grid_gives(dt):
    sys, t, picked = random_system(3, inputs=1, dt=dt), 0.25 * np.arange(30), [0, 1, 5, 6, 13, 29]
    u = np.cos(t[picked])
    expected = ct.forced_response(sys, t, np.interp(t, t[picked], u), 0.5).outputs
    close(control.forced_response(sys, t[picked], u, 0.5), expected[:, picked])


def test_jumps_constants_static_gains_and_single_times():
    close(control.forced_response(LAG, [0, 1, 1, 2], [0, 0, 1, 1]), [[0, 0, 0, 1 - np.exp(-1)]])
    close(control.forced_response(LAG, [0, 1, 2], 2), 2 * control.step_response(LAG, [0, 1, 2])[0])
    close(control.forced_response(control.ss(-1, 1, 2, 1), 5.0, 3, x0=1), [[5.0]])
    gain = control.tf(2, 1)
    close(control.forced_response(gain, [0, 1, 2], [1, 2, 3]), [[2.0, 4.0, 6.0]])
    close(control.step_response(gain, [0, 1, 2]), [[[2.0, 2.0, 2.0]]])
    close(control.initial_response(gain, [0, 1], 0), [[0.0, 0.0]])
    close(control.step_response(control.tf(1, [1, -1], 1), [1e9, 3]), [[[1e9, 3]]])
    with pytest.warns(UserWarning, match="impulse at time 0"):
        close(control.impulse_response(control.ss(-1, 1, 1, 1), [0, 1]), [[[1, np.exp(-1)]]])


@pytest.mark.parametrize("rate", [1e-4, 2e5 * np.pi, 1e9])
def test_no_response_depends_on_the_unit_of_time(rate):
    sys, slow = control.tf(*scipy.signal.butter(8, rate, analog=True)), scipy.signal.butter(8, 1.0, analog=True)
    t = np.linspace(0, 20, 50)
    for picked in (slice(None), [0, 7, 9, 49]):
        close(control.step_response(sys, t[picked] / rate)[0, 0], scipy.signal.step(slow, T=t)[1][picked])
        close(control.impulse_response(sys, t[picked] / rate)[0, 0] / rate, scipy.signal.impulse(slow, T=t)[1][picked])
    close(control.forced_response(sys, t / rate, np.sin(t))[0], scipy.signal.lsim(slow, np.sin(t), t)[1])


def test_a_fast_sampled_transfer_function_is_as_accurate_as_its_filter():
    b, a = scipy.signal.butter(4, 0.002)
    got = control.step_response(control.tf(b, a, 1), np.arange(3000))[0, 0]
    close(got, scipy.signal.lfilter(b, a, np.ones(3000)), 1e-5)


@pytest.mark.parametrize("t", [np.linspace(0, 2, 5), np.array([0, 0.3, 1.1, 2])])
def test_derivatives_of_the_response_to_a_ramp(t):
    def end(a, t):
        return control.forced_response(control.ss(-a, 1, 1, 0), t, t, x0=a)[0, -1]

    def exact(a, T):
        return T / a - (1 - mpmath.exp(-a * T)) / a**2 + a * mpmath.exp(-a * T)

    check_derivatives(lambda a: end(a, t), lambda a: exact(a, 2), 1.5)
    close(
        owlad.taylor(lambda T: end(1.5, T * t / 2), 2.0, 3),
        np.array(mpmath.taylor(lambda T: exact(1.5, T), 2, 3), float),
    )


@pytest.mark.parametrize("discrete", [False, True])
def test_every_response_follows_its_arguments_under_jit_and_vmap(discrete):
    def responses(a, dt, t):
        sys = control.ss([[0, 1], [-a, -0.5]], [0, 1], [1, a], 0, dt * discrete)
        y = control.forced_response(sys, dt * t, np.sin(a * t), [a, 1])
        return y + control.initial_response(sys, dt * t, [1, a]) + control.impulse_response(sys, dt * t)[0]

    slopes = owlad.grad(lambda *args: np.sum(responses(*args) ** 2), (0, 1))
    batched = owlad.jit(owlad.vmap(slopes), backend="numpy")
    for a, dt, t in [
        ([0.3, 0.6], [0.1, 0.2], [[0, 1, 2], [0, 2, 3]]),
        ([0.2, 0.9], [0.3, 0.1], [[0, 1, 5], [1, 2, 3]]),
    ]:
        a, dt, t = (np.array(x, float) for x in (a, dt, t))
        close(np.transpose(batched(a, dt, t)), [slopes(*item) for item in zip(a, dt, t, strict=True)])
    owlad.check_grads(lambda a, dt: responses(a, dt, t[0]), (0.4, 0.2), order=1)


@pytest.mark.parametrize("dt", [0, 1])
def test_a_step_response_can_be_exported_as_c(dt):
    def total(a):
        return control.step_response(control.ss(a, 1, 1, 0, dt), np.arange(4)).sum()

    assert "for (" in owlad.trace(owlad.grad(total), -0.5).source("c")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: control.forced_response(LAG, [0, 2, 1], 1), "must not decrease"),
        (lambda: control.forced_response(LAG, [], 1), "at least one time"),
        (lambda: control.forced_response(LAG, [0, np.nan], 1), "finite"),
        (lambda: control.forced_response(LAG, [0, 1], [1, 2, 3]), r"u has shape \(3,\)"),
        (lambda: control.forced_response(SAMPLED, [0, 0.15], 1), "multiples of dt"),
        (lambda: control.initial_response(LAG, [0, 1], [1, 2]), "has 1 states"),
        (lambda: control.impulse_response(LAG, [-1]), "not negative"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(owlad.errors.ArgumentError, match=message):
        call()
