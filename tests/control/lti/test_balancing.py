"""Scaling the states changes no response, and leaves no entry far from the system's own rates."""

import numpy as np
import pytest
import scipy.signal

import owlad
from owlad import control
from owlad.control.lti.balancing import balanced, state_scales
from tests.control.helpers import close, random_system


def servo(w):
    parts = ([w * w / 3], [1, 0, 0]), ([3 / w, 1], [1 / (3 * w), 1]), ([36 * w * w], [1, 0.6 * w, 36 * w * w])
    return control.series(*(control.ss(control.tf(*part)) for part in parts))


@pytest.mark.parametrize("w", [1e-3, 1.0, 1e6])
@pytest.mark.parametrize(
    "make",
    [servo, lambda w: control.tf(*scipy.signal.butter(8, w, analog=True)), lambda w: control.tf(w**3, [1, 0, 0, 0])],
)
def test_the_entries_follow_the_rates_in_any_units(make, w):
    sys = control.ss(make(w))
    units = 10.0 ** np.random.default_rng(0).uniform(-9, 9, len(sys.A))
    for given in (sys, control.ss(sys.A * units / units[:, None], sys.B / units[:, None], sys.C * units)):
        scaled = balanced(given)
        assert np.abs(scaled.A).max() < 20 * w and 1e-3 * w < np.abs(scaled.B @ scaled.C).max() < 1e3 * w
        assert np.all(np.frexp(state_scales(given))[0] == 0.5)
        close(control.frequency_response(scaled, w), control.frequency_response(sys, w))


def test_states_that_the_input_or_the_output_misses_follow_their_neighbours():
    A = -np.eye(4) + np.diag([1e12, 1e-9, 1e15], -1)
    scaled = balanced(control.ss(A, [0, 1, 0, 0], [0, 0, 1, 0]))
    assert np.all(np.abs(np.log2(np.diag(scaled.A, -1))) <= 1)


@pytest.mark.parametrize("dt", [0, 0.1])
def test_it_is_transparent_to_every_transform(dt):
    sys = random_system(0, dt=dt)

    def markov(k):
        scaled = balanced(control.ss(sys.A, sys.B * k, sys.C * k**2, 0, dt))
        return np.sum(scaled.C @ scaled.A @ scaled.B)

    k, unit = np.array([1e-4, 3.0, 1e7]), np.sum(sys.C @ sys.A @ sys.B)
    slopes = owlad.jit(owlad.vmap(owlad.grad(markov)), backend="numpy")
    for gains in (k, k[::-1]):
        np.testing.assert_allclose(slopes(gains), 3 * gains**2 * unit)
    close(owlad.taylor(markov, 2.0, 3), np.array([8, 12, 6, 1]) * unit)
