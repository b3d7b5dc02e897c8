"""Jumps and kinks of an ODE's function, against closed forms."""

import math

import numpy as np
import pytest
import scipy.interpolate
from numpy import exp

import owlad
from owlad.errors import ConvergenceError
from owlad.solvers import odeint
from owlad.solvers.ode import survey
from tests.solvers.modes import EVERY, close, compare

MODES = ["forward", "reverse"]


def final(f, y0, stop, entry=0, start=0.0, **options):
    return odeint(f, y0, [start, stop], **options)[-1, entry]


def slope(f, x, mode):
    return owlad.jacobian(f, mode=mode)(x)


def lagged(p):
    return final(lambda y, t: (p[1] * exp(-2 * (t - p[0])) if t > p[0] else 0.0) - 0.5 * y, 0.0, 4.0)


def lagged_exactly(p):
    return p[1] / 1.5 * (exp(-(4 - p[0]) / 2) - exp(-2 * (4 - p[0])))


def braked(p):
    return final(lambda y, t: (p[1] if y[0] < p[0] else 0.8) * y, 1.0, 2.0)


def braked_exactly(p):
    return p[0] * exp(0.8 * (2 - np.log(p[0]) / p[1]))


def saturated(p):
    return final(lambda y, t: np.minimum(p[0], p[1] - y), 0.0, 3.0)


def saturated_exactly(p):
    return p[1] - p[0] * exp((p[1] - p[0]) / p[0] - 3)


@pytest.mark.parametrize("mode", EVERY)
def test_a_jump_in_the_state_in_every_mode(mode):
    compare(mode, braked, braked_exactly, [2.0, 1.2])


@pytest.mark.parametrize("mode", ["value", "forward", "reverse", "hessian", "taylor"])
@pytest.mark.parametrize(("f", "exact"), [(lagged, lagged_exactly), (saturated, saturated_exactly)])
def test_a_jump_in_time_and_a_kink(f, exact, mode):
    compare(mode, f, exact, [0.6, 1.5])


STEPS = {
    "where": lambda t, c: np.where(t < c, 0.0, 1.0),
    "product": lambda t, c: 1.0 * (t >= c),
    "sign": lambda t, c: (1 + np.sign(t - c)) / 2,
    "heaviside": lambda t, c: np.heaviside(t - c, 0.5),
    "floor": lambda t, c: np.floor((t - c) / 5 + 1),
    "round": lambda t, c: np.round((t - c) / 5 + 0.5),
    "int": lambda t, c: int((t - c) / 5 + 1),
    "remainder": lambda t, c: ((t - c) - (t - c) % 5) / 5 + 1,
    "quotient": lambda t, c: (t - c) // 5 + 1,
    "abs": lambda t, c: (1 + (t - c) / abs(t - c)) / 2,
    "copysign": lambda t, c: 0.5 + np.copysign(0.5, t - c),
    "argmax": lambda t, c: np.argmax(np.stack([c, t])),
    "searchsorted": lambda t, c: np.searchsorted(np.stack([c, c + 9]), t),
    "angle": lambda t, c: (t - c + np.pi - np.arctan2(-np.sin(t - c), -np.cos(t - c))) / (2 * np.pi),
    "tangent": lambda t, c: ((t - c) / 2 + np.pi / 2 - np.arctan(np.tan((t - c) / 2 + np.pi / 2))) / np.pi,
    "isclose": lambda t, c: 1.0 * np.isclose(t, c + 2, 0, 2),
    "twice": lambda t, c: 0.25 * (t > c) + 0.75 * (t / 3 - c / 3 > 0),
    "nested": lambda t, c: (1.0 if t - c >= 0 else 7.0) if t > c else 0.0,
    "math": lambda t, c: math.cos(0 * t) * (t > c),
}


@pytest.mark.parametrize("name", STEPS)
def test_each_spelling_of_a_step(name):
    def f(c):
        return final(lambda y, t: STEPS[name](t, c) - y, 0.0, 2.0)

    close(owlad.taylor(f, 0.7, 2), [1 - exp(-1.3), -exp(-1.3), -exp(-1.3) / 2])


RAMPS = {
    "maximum": lambda x: np.maximum(x, 0),
    "builtin": lambda x: max(x, 0),
    "abs": lambda x: (x + abs(x)) / 2,
    "root": lambda x: (x + np.sqrt(4 * x**2) / 2) / 2,
    "power": lambda x: (x + (x * x) ** 0.5) / 2,
    "cosine": lambda x: (x + np.arccos(np.cos(x))) / 2,
    "sine": lambda x: (x + np.pi / 2 - np.arcsin(np.sin(x + np.pi / 2))) / 2,
    "clip": lambda x: np.clip(x, 0, 9),
    "fmax": lambda x: np.fmax(x, 0),
    "max": lambda x: np.max(np.stack([x, 0 * x, x - 1])),
    "sort": lambda x: np.sort(np.stack([x, 0 * x]))[1],
    "interp": lambda x: np.interp(x, [-9, 0, 9], [0, 0, 9]),
    "scipy": lambda x: scipy.interpolate.interp1d([-9, 0, 9], [0, 0, 9])(x),
    "jit": owlad.jit(lambda x: np.maximum(x, 0), backend="numpy"),
}


@pytest.mark.parametrize("name", RAMPS)
def test_each_spelling_of_a_kink(name):
    def f(c):
        return final(lambda y, t: [1.0, RAMPS[name](y[0] - c)], [0.0, 0.0], 2.0, 1)

    close(owlad.taylor(owlad.traceable(f) if name == "scipy" else f, 0.7, 2), [1.3**2 / 2, -1.3, 0.5])


@pytest.mark.parametrize("mode", MODES)
class TestHardSwitches:
    def test_after_a_fast_transient(self, mode):
        def rates(y, t, c):
            return [-1e6 * y[0], 1e6 * y[0] - 0.1 * y[1] + (1.0 if t < c else 0.0)]

        close(slope(lambda c: final(rates, [1.0, 0.0], 10.0, 1, args=(c,)), 5.0, mode), exp(-0.5))

    def test_at_a_loose_tolerance(self, mode):
        def rate(y, t, c):
            return (1.0 if y[0] < c else 0.8) * y

        def f(c):
            return final(rate, 1.0, 2.0, args=(c,), method="RK45", rtol=1e-4, atol=1e-6)

        close(slope(f, 2.0, mode), 0.2 * 2**-0.8 * exp(1.6), 1e-3)

    @pytest.mark.parametrize(("base", "size"), [(300.0, 1.0), (0.0, 1e-6)])
    def test_a_state_that_travels_less_than_the_tolerance(self, mode, base, size):
        def f(c):
            def rates(y, t):
                return [base + size - y[0], 1.0 * (y[0] > c)]

            return final(rates, [base, 0.0], 10.0, 1, rtol=1e-3, atol=1e-6)

        close(slope(f, base + size / 2, mode), -2 / size, 1e-3)

    def test_at_a_late_time(self, mode):
        def f(c):
            return final(lambda y, t: -y / 60 + (1.0 if t < 1.7e9 + c else 0.0), 0.0, 1.7e9 + 120, start=1.7e9)

        close(slope(f, 0.5, mode), exp(-119.5 / 60), 1e-7)

    def test_a_tiny_jump(self, mode):
        close(slope(lambda c: final(lambda y, t: 1 + 1e-7 * (t < c), 0.0, 2.0), 0.5, mode), 1e-7)

    def test_from_rest(self, mode):
        def f(k):
            return final(lambda y, t: -y / 10 + (k if t > 24 else 0.0), 0.0, 48.0)

        close(slope(f, 100.0, mode), 10 * (1 - exp(-2.4)))

    def test_a_parameter_that_acts_briefly(self, mode):
        def f(u):
            return final(lambda y, t: -y + u[min(int(20 * t), 19)], 0.0, 1.0)

        close(slope(f, np.ones(20), mode), np.diff(exp(np.linspace(-1, 0, 21))))

    @pytest.mark.parametrize("method", ["LSODA", "RK45"])
    def test_a_window_within_one_step(self, mode, method):
        def f(w):
            return final(lambda y, t: 1.0 if (t - 37) ** 2 < w * w else 0.0, 0.0, 100.0, method=method)

        close(slope(f, 1e-3, mode), 2.0, 1e-7)

    def test_switches_that_coincide_keep_their_own_terms(self, mode):
        def f(c):
            return final(lambda y, t: np.array([1.0, 2.0]) @ (t < c) + 4.0 * (t < 1), 0.0, 2.0)

        close(slope(f, np.ones(2), mode), [1.0, 2.0])

    def test_backwards_in_time(self, mode):
        close(slope(lambda c: final(lambda y, t: y * (t < c), 1.0, 0.0, start=2.0), 0.5, mode), -exp(-0.5))

    def test_a_piece_that_ends_with_its_domain(self, mode):
        def f(c):
            return final(lambda y, t: 1 + (c - t) ** 1.5 if t < c else 0.0, 0.0, 2.0)

        close(slope(f, 0.7, mode), 1 + 0.7**1.5)

    def test_a_state_that_stops_on_the_switch(self, mode):
        def rates(y, t, k):
            return [-0.5 * k * (y[0] > 0) - 0.5 * k * (2 * y[0] > 0), 1.0 * (y[0] > 0)]

        close(slope(lambda k: odeint(rates, [1.0, 0.0], [0, 3.0], args=(k,))[-1], 2.0, mode), [0, -0.25])

    def test_a_function_that_takes_only_plain_times(self, mode):
        rate = eval("lambda y, t, c: math.cos(t) if t < c else 2.0 if math.sin(t) > 0.99 else 0.0")
        close(slope(lambda c: final(rate, 0.0, 1.5, args=(c,)), 0.7, mode), np.cos(0.7), 1e-7)


@pytest.mark.parametrize("order", [2, 3])
def test_higher_derivatives_of_a_function_that_takes_only_plain_times(order):
    rate = eval("lambda y, t, c: math.cos(t) if math.exp(t) < c else 0.0")
    got = owlad.taylor(lambda c: final(rate, 0.0, 1.5, args=(c,)), 2.0, order)
    close(got, owlad.taylor(lambda c: np.sin(np.log(c)), 2.0, order), 1e-7)


def test_repeated_doses_with_outputs_between_them():
    times = np.linspace(0, 47, 9)

    def exact(p):
        on = 12 * np.arange(4)[:, None] + p[0]
        return ((exp(-p[1] * np.maximum(times - on - 1, 0)) - exp(-p[1] * np.maximum(times - on, 0))) / p[1]).sum(0)

    def f(p):
        return odeint(lambda y, t: ((t - p[0]) % 12 < 1) - p[1] * y, 0.0, times)[:, 0]

    for mode in ("value", "reverse", "hessian"):
        compare(mode, lambda p: np.sum(f(p) ** 2), lambda p: np.sum(exact(p) ** 2), [0.3, 0.2])


def test_a_kink_that_is_crossed_by_less_than_the_tolerance():
    def f(c):
        def rates(y, t):
            return [np.cos(t), max(y[0] - c, 0)]

        return final(rates, [300.0, 0.0], 6 * np.pi, 1, method="RK45", rtol=1e-3, max_step=0.3)

    close(owlad.taylor(f, 300.5, 2), [3**1.5 - np.pi, -2 * np.pi, 3 / 0.75**0.5], 1e-4)


def test_traced_times_and_start():
    def f(p):
        return odeint(lambda y, t: (1.0 if y[0] < 2 else 0.5) * y, p[0], p[1:])[-1, 0]

    compare("hessian", f, lambda p: 2 * exp(0.5 * (p[2] - p[1] - np.log(2 / p[0]))), [1.1, 0.1, 2.0])


def test_a_compiled_function_finds_its_switches_at_each_call():
    def f(p):
        return final(lambda y, t: 1.0 * (t < p) if p > 0 else 3 * p, 0.0, 2.0)

    gradient = owlad.jit(owlad.grad(f), backend="numpy")
    close([gradient(p) for p in (-1.0, 0.5, 3.0)], [6, 1, 0])


def test_a_clipped_state_that_starts_at_0_and_decays_to_noise():
    def solved(clip):
        def rates(y, t, k):
            return [-k[0] * clip(y[0]), k[0] * clip(y[0]) - k[1] * clip(y[1]), k[1] * clip(y[1])]

        return lambda k: np.sum(odeint(rates, [1.0, 0.0, 0.0], [0, 1.0, 60.0], args=(k,)) ** 2)

    compare("hessian", solved(lambda x: np.maximum(x, 0)), solved(lambda x: x), [2.0, 1.0])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("height", [1.0, 1 + 1e-12, 1 - 1e-12])
def test_grazing_warns(height, mode):
    def rates(y, t, c):
        return [y[1], -y[0], 1.0 * (y[0] > c)]

    with pytest.warns(owlad.DerivativeWarning, match="grazes"):
        slope(lambda c: final(rates, [0.0, 1.0, 0.0], 3.0, 2, args=(c,)), height, mode)


def test_near_grazing_is_right():
    def f(c):
        return final(lambda y, t: [y[1], -y[0], 1.0 * (y[0] > c)], [0.0, 1.0, 0.0], 3.0, 2)

    close(owlad.grad(f)(0.9999), -2 / np.sqrt(1 - 0.9999**2), 1e-6)


@pytest.mark.parametrize("transform", [owlad.grad, lambda f: owlad.jacobian(f, mode="forward"), lambda f: f])
def test_sliding_raises(transform):
    with pytest.raises(ConvergenceError, match="slides"):
        transform(lambda k: final(lambda y, t: 0.3 - k * np.sign(y), 1.0, 5.0))(1.0)


def test_a_second_derivative_warns_if_a_switch_moves_through_an_output_time():
    with pytest.warns(owlad.DerivativeWarning, match="kink"):
        owlad.hessian(lambda c: odeint(lambda y, t: 1.0 * (t < c), 0.0, [0, 1.0, 2.0])[1, 0])(1.0)


def test_a_second_derivative_does_not_blame_a_constant_start_on_a_switch():
    def f(x):
        return final(lambda y, t: [y[1], -y[0] - 0.1 * np.sign(y[1])], [x, 0.0], 2.0) ** 2

    close(owlad.hessian(f)(1.0), 2 * np.cos(2.0) ** 2)


def test_a_second_derivative_warns_if_a_kink_is_grazed():
    def f(c):
        return final(lambda y, t: [y[1], -y[0], max(y[0] - c, 0)], [0.0, 1.0, 0.0], 3.0, 2)

    assert abs(owlad.grad(f)(1.0)) < 1e-4
    with pytest.warns(owlad.DerivativeWarning, match="grazes"):
        owlad.diff(f, 2)(1 + 1e-10)


def test_endless_switching_stops(monkeypatch):
    monkeypatch.setattr(survey, "MAX_SWITCHES", 10)
    with pytest.raises(ConvergenceError, match="switched 10 times"):
        owlad.diff(lambda k: final(lambda y, t: k * np.sign(np.sin(20 * t)), 0.0, 5.0))(1.0)


def test_jumps_are_still_found_among_many_kinks(monkeypatch):
    monkeypatch.setattr(survey, "MAX_KINKS", 2)

    def f(c):
        return final(lambda y, t: [y[1], -y[0], abs(y[0]) + (t < c)], [0.0, 1.0, 0.0], 4.5 * np.pi, 2)

    close(owlad.jvp(f, (13.0,), (1.0,)), [9 + 13, 1])


@pytest.mark.parametrize(("fast", "rtol"), [(1e4, 1e-6), (1e6, 1e-11)])
def test_a_switch_on_a_fast_variable_has_the_accuracy_of_the_tolerance(fast, rtol):
    def rates(y, t, c):
        return [fast * (exp(t) - y[0]), 1.0 * (y[0] > c)]

    def f(c):
        return final(rates, [fast / (fast + 1), 0.0], 2.0, 1, args=(c,), rtol=rtol, atol=rtol / 100)

    close([owlad.grad(f)(2.0), owlad.hessian(f)(2.0)], [-0.5, 0.25], 10 * rtol)


def test_a_fast_transient_that_a_moving_switch_starts():
    def rates(y, t, c):
        return [1e6 * (exp(t) * (t > c) - y[0]), y[0]]

    series = owlad.taylor(lambda c: final(rates, [0.0, 0.0], 2.0, 1, args=(c,)), 0.7, 3)
    close(series[1:], -exp(0.7) / np.array([1, 2, 6]))


@pytest.mark.parametrize("outer", [owlad.grad, owlad.diff])
@pytest.mark.parametrize("inner", [owlad.grad, owlad.diff])
def test_levels_that_move_different_things(outer, inner):
    """One level moves only the time of a switch, or of the end, and the other only the rate."""

    def switched(c, k):
        return final(lambda y, t: k * y * (t < c), 1.0, 2.0)

    def ended(c, k):
        return final(lambda y, t: k * y, 1.0, c)

    for f in (switched, ended):
        close(outer(lambda k, f=f: inner(lambda c: f(c, k))(0.7))(1.5), (1 + 0.7 * 1.5) * exp(0.7 * 1.5))
        close(outer(lambda c, f=f: inner(lambda k: f(c, k))(1.5))(0.7), (1 + 0.7 * 1.5) * exp(0.7 * 1.5))
