"""The events of `solve_ivp`, against closed forms."""

import functools
import math

import numpy as np
import pytest
import scipy.integrate
from numpy import exp, log, pi, sqrt

import owlad
from owlad.errors import BranchError, ConvergenceError
from owlad.scipy import integrate
from owlad.scipy.forms.integrate import events as limits
from tests.scipy.test_ivp import result_of
from tests.solvers.modes import EVERY, close, compare


def event(g, **attributes):
    vars(g).update(attributes)
    return g


def cooling(p, **options):
    """y = exp(−p₀ t), until it meets the threshold p₁ exp(t)."""
    threshold = event(lambda t, y, k: y[0] - p[1] * exp(t), terminal=True)
    return integrate.solve_ivp(lambda t, y, k: -k * y, (0, np.inf), [1.0], events=threshold, args=(p[0],), **options)


def met(p):
    t = -log(p[1]) / (1 + p[0])
    return t + exp(-p[0] * t) ** 2


@pytest.mark.parametrize("mode", sorted(EVERY.keys() - {"value"}))
def test_a_terminal_event(mode):
    def solved(p):
        result = cooling(p)
        return result.t_events[0][0] + result.y_events[0][0, 0] ** 2

    compare(mode, solved, met, [0.7, 0.3], 1e-7)


@pytest.mark.parametrize("mode", ["reverse", "forward", "hessian", "jit"])
def test_the_last_output_is_the_event(mode):
    def solved(p):
        result = cooling(p)
        return result.t[-1] + result.y[0, -1] ** 2

    compare(mode, solved, met, [0.7, 0.3], 1e-7)


def test_outputs_end_at_a_terminal_event():
    def total(p):
        result = cooling(p, t_eval=np.arange(0, 9, 0.25), dense_output=True)
        return result.y.sum() + result.sol.t_max

    compiled = owlad.jit(owlad.grad(total))
    for p, count in ([0.7, 0.3], 3), ([0.7, 0.31], 3), ([0.7, 0.1], 6):
        exact = owlad.grad(lambda p, n=count: exp(-p[0] * np.arange(n) / 4).sum() - log(p[1]) / (1 + p[0]))
        close(compiled(np.array(p)), exact(np.array(p)), 1e-7)


def swinging(w, end=10.0, **options):
    """y = sin(w t), with its falls through 1/2, its turning points, and a level that it never reaches."""
    events = [event(lambda t, y: y[0] - 0.5, direction=-1, **options), lambda t, y: y[1], lambda t, y: y[0] - 2]
    return integrate.solve_ivp(lambda t, y: [y[1], -w * w * y[0]], (0, end), [0.0, w], events=events)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(("options", "turns"), [({}, 5), ({"terminal": 2}, 3)])
def test_several_directed_events(mode, options, turns):
    phases = np.concatenate([pi * (5 / 6 + 2 * np.arange((turns + 1) // 2)), pi * (0.5 + np.arange(turns))])
    close(
        owlad.jacobian(lambda w: np.concatenate(swinging(w, **options).t_events), mode=mode)(1.6),
        -phases / 1.6**2,
        1e-7,
    )


def test_the_result_is_like_the_plain_calls():
    got, expected = (run(lambda w: swinging(w, terminal=2), 1.6) for run in (result_of, lambda f, w: f(w)))
    assert [got[name] for name in ("status", "message", "nfev")] == [
        expected[name] for name in ("status", "message", "nfev")
    ]
    for ours, theirs in zip(
        [got.t, got.y, *got.t_events, *got.y_events],
        [expected.t, expected.y, *expected.t_events, *expected.y_events],
        strict=True,
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-2, strict=True)


def test_backwards_in_time():
    def when(k):
        return integrate.solve_ivp(lambda t, y: -k * y, (k, -9), [1.0], events=lambda t, y: y[0] - 3).t_events[0][0]

    close(owlad.grad(when)(0.7), 1 + log(3) / 0.7**2, 1e-7)


def test_counts_that_change_are_right_or_loud():
    def last(w):
        return swinging(w, 5.0).t_events[1][-1]

    compiled = owlad.jit(owlad.grad(last), backend="numpy")
    close([compiled(w) for w in (1.0, 1.1, 2.0)], -pi * np.array([1.5, 1.5 / 1.21, 2.5 / 4]), 1e-7)
    with pytest.raises(BranchError, match="how often"):
        owlad.vmap(last)(np.array([1.0, 2.0]))


def _ground(t, y, g):
    return y[0]


_ground.terminal, _ground.direction = True, -1


def _falling(t, y, g):
    return np.array([y[1], -math.fabs(g)])


def bouncing(p, count=4):
    t, y = 0.0, np.array([p[0], 0.0])
    for _ in range(count):
        result = scipy.integrate.solve_ivp(_falling, (t, 50.0), y, events=_ground, args=(p[1],))
        t, y = result.t[-1], result.y[:, -1].copy()
        y[1] *= -p[2]
    return t


@pytest.mark.parametrize("mode", ["reverse", "forward", "forward over reverse"])
def test_a_ball_restarts_from_the_ground(mode):
    def exact(p):
        return sqrt(2 * p[0] / p[1]) * (1 + 2 * (p[2] + p[2] ** 2 + p[2] ** 3))

    compare(mode, owlad.traceable(bouncing), exact, [2.0, 9.81, 0.8], 1e-7)


class _Level:
    terminal = True

    def __init__(self, angle):
        self.angle = angle

    def __call__(self, t, y):
        return y[0] - math.sin(self.angle)


def test_the_functions_may_be_objects():
    def when(a):
        return scipy.integrate.solve_ivp(functools.partial(_falling, g=a), (0, 9), [1.0, 0], events=_Level(a)).t[-1]

    close(owlad.grad(owlad.traceable(when))(0.5), owlad.grad(lambda a: sqrt(2 * (1 - np.sin(a)) / a))(0.5), 1e-7)


def test_an_event_at_the_start_is_reported_as_in_scipy():
    def flight(v):
        return integrate.solve_ivp(lambda t, y: [y[1], -2.0], (0, 5), [0.0, v], events=lambda t, y: y[0]).t_events[0]

    close(owlad.jvp(flight, (3.0,), (1.0,)), [[0, 3], [0, 1]])


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("g", [lambda t, y: y[1], lambda t, y: y[0] ** 3 + y[1] ** 3], ids=["at rest", "flat"])
def test_a_grazing_event_is_loud(mode, g):
    def when(p):
        return integrate.solve_ivp(lambda t, y: [p, y[0]], (0, 1), [0.0, 0.0], events=g).t_events[0][0]

    with pytest.raises(ConvergenceError, match="grazes"):
        owlad.jacobian(when, mode=mode)(1.0)


def test_an_event_that_the_plain_call_misses_is_reported():
    def when(p):
        return integrate.solve_ivp(
            lambda t, y: np.cos(t) + 0 * y, (0, 3), [p], events=lambda t, y: y[0] - 0.99
        ).t_events[0][0]

    with pytest.warns(owlad.DerivativeWarning, match="accurate"):
        close(owlad.grad(when)(0.0), -1 / sqrt(1 - 0.99**2), 1e-6)


def test_endless_events_stop(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EVENTS", 20)
    monkeypatch.setattr(limits, "MAX_STALLS", 3)
    with pytest.raises(ConvergenceError, match="more than 20 times"):
        owlad.grad(lambda w: swinging(w, 1e9).y[0, -1])(1.0)

    def stuck(v):
        t, y = 0.0, [0.0, v]
        while t < 1:
            result = integrate.solve_ivp(_falling, (t, 1), y, events=event(lambda t, y, g: y[0], terminal=1), args=(9,))
            t, y = result.t[-1], result.y[:, -1]

    with pytest.raises(ConvergenceError, match="3 solves in a row"):
        owlad.grad(stuck)(1.0)


@pytest.mark.parametrize("mode", ["reverse", "vmap over reverse", "jit", "hessian"])
def test_an_event_on_a_switch_of_the_function_is_met_from_the_first_side(mode):
    def burnout(p):
        def rocket(t, y):
            return [y[1], (p[1] if t < p[0] else 0.0) - 10]

        return integrate.solve_ivp(rocket, (0, 3), [0.0, 0.0], events=lambda t, y: t - p[0]).y_events[0].sum()

    compare(mode, burnout, lambda p: (p[1] - 10) * (p[0] + p[0] ** 2 / 2), [2.0, 30.0], 1e-6)


@pytest.mark.parametrize("terminal", [False, True])
def test_an_event_on_a_surface_where_the_function_jumps(terminal):
    def when(q):
        warm = event(lambda t, y: y[0] - 1, terminal=terminal)
        result = integrate.solve_ivp(lambda t, y: (q if y[0] < 1 else 1.1) - y, (0, 2), [0.0], events=warm)
        return result.t_events[0][0]

    close(owlad.taylor(when, 2.0, 2), owlad.taylor(lambda q: log(q / (q - 1)), 2.0, 2), 1e-6)


@pytest.mark.parametrize(("sign", "level"), [(1, 2.0), (-1, 1e-9)])
def test_a_crossing_is_judged_by_the_size_of_the_solution_nearby(sign, level):
    def when(k):
        result = integrate.solve_ivp(
            lambda t, y: sign * k * y, (0, 30), [1.0], events=lambda t, y: y[0] - level, atol=1e-15
        )
        return result.t_events[0][0]

    close(owlad.grad(when)(1.0), -sign * log(level), 1e-6)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_an_event_without_a_derivative_is_loud_only_if_it_is_used(mode):
    def when(k, i):
        events = [lambda t, y: y[0] - 0.5, lambda t, y: 1 if y[0] > 0.4 else -1]
        return integrate.solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], events=events).t_events[i][0]

    close(owlad.jacobian(when, mode=mode)(1.0, 0), -log(2), 1e-7)
    with pytest.raises(ConvergenceError, match="condition"):
        owlad.jacobian(when, mode=mode)(1.0, 1)
