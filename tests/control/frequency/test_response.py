"""Frequency responses of large systems, which are reduced once."""

import tracemalloc

import numpy as np
import pytest
import scipy.signal

import owlad
from owlad import control
from owlad.control import frequency_response, ss
from owlad.control.frequency import response
from tests.control.helpers import close, ct, random_system

OMEGA = np.geomspace(1e-2, 1e2, 120)


def by_elimination(sys, omega):
    points = np.exp(1j * omega * sys.dt) if sys.dt else 1j * omega
    return np.stack([sys.C @ np.linalg.solve(s * np.eye(len(sys.A)) - sys.A, sys.B) + sys.D for s in points], -1)


def masses(count, grounded=0.01):
    """A chain of masses and springs, pushed at one end and measured at both."""
    K = 2 * np.eye(count) - np.eye(count, k=1) - np.eye(count, k=-1)
    A = np.block([[0 * K, np.eye(count)], [-K, -0.02 * K - grounded * np.eye(count)]])
    return ss(A, np.eye(2 * count)[:, count], np.eye(2 * count)[[0, count - 1]])


@pytest.mark.parametrize(("outputs", "inputs", "dt"), [(1, 1, 0), (2, 3, 0), (3, 2, 0.03)])
def test_a_dense_system(outputs, inputs, dt):
    sys = random_system(1, 70, outputs, inputs, dt)
    close(frequency_response(sys, OMEGA), by_elimination(sys, OMEGA), 1e-12)


def test_a_chain_is_accurate_far_into_its_roll_off():
    sys = masses(25)
    expected = by_elimination(sys, OMEGA)
    assert np.abs(expected).min() < 1e-80
    np.testing.assert_allclose(frequency_response(sys, OMEGA), expected, rtol=1e-9)


def test_a_polynomial_is_accurate_far_into_its_roll_off():
    omega = 1e5 * np.geomspace(1e-3, 1e4, 2000)
    gain = np.abs(frequency_response(ss(control.tf(*scipy.signal.butter(10, 1e5, analog=True))), omega)[0, 0])
    np.testing.assert_allclose(gain, (1 + (omega / 1e5) ** 20) ** -0.5, rtol=1e-10)


@pytest.mark.parametrize("kept", [10**6, 0], ids=["whole", "in blocks"])
def test_every_mode_uses_the_reduced_form(monkeypatch, kept):
    sys = random_system(2, 3, 2, 3)

    def f(A, B, omega):
        G = frequency_response(ss(A, B, sys.C, sys.D), omega)
        return G.real + G.imag**2

    args = sys.A, sys.B, np.array([0.3, 1.0, 1.0, 2.0])
    expected = f(*args)
    monkeypatch.setattr(response, "DIRECT", 0)
    monkeypatch.setattr(response, "KEPT", kept)
    close(f(*args), expected)
    owlad.check_grads(f, args, order=2)
    gradient = owlad.grad(lambda A: np.sum(f(A, *args[1:])))
    compiled = owlad.jit(gradient, "numpy")
    close([compiled(sys.A), compiled(1.1 * sys.A)], owlad.vmap(gradient)(np.array([sys.A, 1.1 * sys.A])))


def test_memory_does_not_grow_with_the_states_at_every_frequency(monkeypatch):
    sys, omega = random_system(3, 60, 2, 2), np.geomspace(0.01, 100, 2000)
    monkeypatch.setattr(response, "KEPT", 0)  # The allowance for small systems.
    tracemalloc.start()
    owlad.grad(lambda A: np.sum(frequency_response(ss(A, sys.B, sys.C), omega).real))(sys.A)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60 * 2 * 2000 * 16


@pytest.mark.parametrize("banded", [False, True])
def test_a_pole_on_the_axis_is_named(banded):
    A = masses(20).A.copy() if banded else random_system(0, 40).A
    A[:, 0] = 0
    with pytest.raises(owlad.OwladError, match="is a pole"):
        frequency_response(ss(A, np.ones(40), np.ones(40)), np.linspace(0, 1, 200))


@pytest.mark.parametrize("sys", [masses(20), random_system(4, 40), random_system(5, 40, dt=0.1)])
def test_the_peak_of_a_large_system(sys):
    pytest.importorskip("slycot")
    close(control.hinf_norm(sys), ct.linfnorm(ct.ss(sys.A, sys.B, sys.C, sys.D, sys.dt), 1e-12)[0])


def test_the_margins_of_a_large_system():
    lag = ss(np.eye(40, k=-1) - np.eye(40), np.eye(40)[0], 2 * np.eye(40)[-1])
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((40, 40)))[0]
    phase_crossovers = np.tan(np.pi / 40 * np.arange(1, 20, 2))
    margins = (1 + phase_crossovers**2) ** 20 / 2
    for sys in (lag, ss(turn.T @ lag.A @ turn, turn.T @ lag.B, lag.C @ turn)):
        gm, _, _, wcp = control.margin(sys)
        close((gm, wcp), (margins[np.abs(np.log(margins)).argmin()], np.sqrt(2 ** (1 / 20) - 1)))


@pytest.mark.parametrize("dt", [0, 0.02])
def test_an_improper_transfer_function(dt):
    s, points = control.tf("z", dt=dt) if dt else control.tf("s"), np.exp(1j * OMEGA * dt) if dt else 1j * OMEGA

    def pid(kd):
        return frequency_response(2 + 3 / s + kd * s, OMEGA)

    value, slope = owlad.jvp(pid, (0.5,), (1.0,))
    close(value, [[2 + 3 / points + 0.5 * points]])
    close(slope, [[points]])
    with pytest.raises(owlad.OwladError, match="is a pole"):
        frequency_response(s * s / (s - bool(dt)), [0, 1])


@pytest.mark.parametrize("lags", [0, 6])
@pytest.mark.parametrize("count", [9, 40])
def test_a_dense_plant_keeps_the_roll_off_of_a_filter_in_its_loop(lags, count):
    rng = np.random.default_rng(0)
    A = rng.standard_normal((130, 130)) / 12 - 1.2 * np.eye(130)
    plant = control.ss(A, rng.standard_normal(130), rng.standard_normal(130))
    omega = np.geomspace(0.1, 1e3, count)
    L = np.array([plant.C @ np.linalg.solve(1j * w * np.eye(130) - A, plant.B) for w in omega]).ravel()
    L = L / (1j * omega + 1) ** lags
    closed = control.feedback(control.series(plant, *[control.ss(-1, 1, 1)] * lags))
    np.testing.assert_allclose(control.frequency_response(closed, omega)[0, 0], L / (1 + L), rtol=1e-10)
