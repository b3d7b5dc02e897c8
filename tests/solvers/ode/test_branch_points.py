"""Switches at which a piece has a branch point, as in weirs, orifices, Hertzian contact and draining tanks."""

import numpy as np
import pytest

import owlad
from owlad.errors import ConvergenceError
from owlad.solvers import odeint
from tests.solvers.modes import compare


def final(f, y0, stop):
    return odeint(f, y0, [0.0, stop])[-1]


@pytest.mark.parametrize(("power", "mode"), [(0.5, "reverse"), (0.5, "taylor"), (1.5, "hessian")])
def test_a_power_that_begins_at_a_switch(power, mode):
    def f(p):
        return final(lambda y, t: [p[0] * y[0], p[0] * y[0] * np.maximum(y[0] - p[1], 0) ** power], [1.0, 0.0], 1.0)[1]

    compare(mode, f, lambda p: (np.exp(p[0]) - p[1]) ** (power + 1) / (power + 1), [1.1, 2.0], 1e-7)


@pytest.mark.parametrize(("power", "mode"), [(0.5, "forward"), (1.5, "hessian")])
def test_a_power_that_ends_at_a_switch(power, mode):
    def f(p):
        return final(lambda y, t: [y[0], y[0] * np.maximum(p[0] - y[0], 0) ** power], [1.0, 0.0], 1.0)[1]

    compare(mode, f, lambda p: (p[0] - 1) ** (power + 1) / (power + 1), [2.2])


@pytest.mark.parametrize("mode", ["hessian", "taylor"])
def test_a_tank_that_runs_dry(mode):
    def f(p):
        return final(lambda y, t: [-p[0] * np.sqrt(max(y[0], 0)), y[0]], [p[1], 0.0], 5.0).sum()

    compare(mode, f, lambda p: 2 / 3 * p[1] ** 1.5 / p[0], [1.0, 1.2], 1e-7)


def test_two_tanks_that_level_out_are_refused():
    def rates(y, t, k):
        return k * np.sign(y[0] - y[1]) * np.sqrt(abs(y[0] - y[1])) * np.array([-1, 1])

    with pytest.raises(ConvergenceError, match="from both sides"):
        owlad.diff(lambda k: odeint(rates, [1.0, 0.0], [0, 5.0], args=(k,))[-1, 0], 2)(1.0)


def test_a_tank_that_stays_empty_until_it_is_filled():
    def f(p):
        return final(lambda y, t: (1 + p[0]) * max(t - 1, 0) * 2 - p[0] * 2 * np.sqrt(max(y[0], 0)), 0.0, 3.0)[0]

    compare("forward", lambda p: f(p) * p[0], lambda p: 4 * p[0], [0.3], 1e-7)


def test_a_power_of_a_state_that_rests_at_0_until_a_switch():
    def f(p):
        return final(lambda y, t: [1.0 * (t > p[0]), y[0] ** 2.5], [0.0, 0.0], 2.0)[1]

    compare("hessian", f, lambda p: (2 - p[0]) ** 3.5 / 3.5, [0.4])
