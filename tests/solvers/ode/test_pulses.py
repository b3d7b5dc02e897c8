"""Smooth pulses in time that are far briefer than the solver's steps."""

import numpy as np
import pytest

import owlad
from owlad.solvers import odeint
from tests.solvers.modes import close

PULSES = {
    "gaussian": lambda t: np.exp(-(((t - 37.3) / 0.03) ** 2)) / (0.03 * np.sqrt(np.pi)),
    "window": lambda t: 5 * (np.tanh(200 * (t - 37.3)) - np.tanh(200 * (t - 37.4))),
    "after a switch": lambda t: (t > 1) * 10 / np.cosh(np.clip(20 * (t - 37.3), -300, 300)) ** 2,
}


@pytest.mark.parametrize("name", PULSES)
def test_a_pulse_that_acts_only_on_the_derivative(name):
    close(owlad.diff(lambda p: odeint(lambda y, t: p * PULSES[name](t), 1.0, [0, 100.0])[-1, 0])(0.0), 1.0)


def test_each_of_many_pulses_is_found_by_an_explicit_method():
    def rate(y, t):
        return np.sum(np.exp(-(((t - np.array([7.0, 50, 81])) / 0.2) ** 2)))

    close(odeint(rate, 0.0, [0, 100.0], method="DOP853")[-1, 0], 0.6 * np.sqrt(np.pi))
