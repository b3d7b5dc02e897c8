"""What a connection gives: its kind, and states that are the same under every transform."""

import dataclasses
import pickle

import mpmath
import numpy as np
import pytest
import scipy.signal

import owlad
from owlad import control
from owlad.errors import LinAlgError, TracingError
from tests.control.helpers import close, ct

s = control.tf("s")
LAG = control.ss(-1, 1, 1, 0)
MODELS = {
    "product": lambda k: (s + k) * (s + 2) / (s + 3) / (s + 4 * k) / (s + 1),
    "joined": lambda k: (s + k) * (s + 2) / (s + 3 * k) / (s + 1) * LAG,
    "sampled": lambda k: control.c2d((s + 2) / (s + k) / (s + 1), 0.01),
    "crowded": lambda k: control.tf(1, [1, -3 * (r := 1 / (1 + k / 1e3)), 3 * r * r, -r * r * r], 1),
    "matrix": lambda k: control.tf([[k / (s + 3), 1 / (s + 2)], [(s + 5) / (s + k), 0]]),
}


@pytest.mark.parametrize("name", MODELS)
def test_states_are_the_same_under_every_transform(name):
    def matrices(k):
        sys = MODELS[name](k)
        return np.concatenate([sys.A, sys.B, sys.C.T], axis=1)

    points, compiled = np.array([1e3, 1e-3]), owlad.jit(matrices)
    expected = np.stack([matrices(k) for k in points])
    if name in ("joined", "crowded"):
        np.testing.assert_allclose([compiled(k) for k in points], expected, rtol=1e-6, atol=1e-15)
    np.testing.assert_allclose(owlad.vmap(matrices)(points), expected, rtol=1e-6, atol=1e-15)


@pytest.mark.parametrize("k", [1.0, 100.0])
def test_states_do_not_jump_where_speeds_are_equal_or_a_hundred_apart(k):
    def gain(k):
        return control.lqr((s + 2) * (s + 3) / (s + k) / (s + 1) / (s + 100), np.eye(3), 1)[0]

    close(owlad.diff(gain)(k), (gain(k + 1e-4) - gain(k - 1e-4)) / 2e-4, 1e-6)


def test_states_that_only_plain_entries_share_are_loud():
    with pytest.raises(TracingError, match="transfer matrix whose states"):
        owlad.grad(lambda k: np.trace(control.tf([[1 / (s + k), 2 / (s + k)]]).A))(1.0)


def test_transfer_functions_give_transfer_functions():
    theirs = ct.c2d(ct.tf([1, 2], [1, 3, 1]), 0.1)
    sampled = control.c2d((s + 2) / (s * s + 3 * s + 1), 0.1)
    closed = control.feedback(2 * sampled * ct.tf(1, [1, -0.5], 0.1))
    for got, expected in ((sampled, theirs), (closed, ct.feedback(2 * theirs * ct.tf(1, [1, -0.5], 0.1)))):
        assert isinstance(got, control.TransferFunction) and "z^2" in repr(got) and "dfrac" in got._repr_latex_()
        close(got.num[0][0], expected.num[0][0])
        close(pickle.loads(pickle.dumps(got)).den[0][0], expected.den[0][0])
    close(owlad.grad(lambda a: control.c2d(1 / (s + a), 0.1).den[0][0][1])(2.0), 0.1 * np.exp(-0.2))
    loops = control.minreal(control.feedback(control.append(1 / s, 2 / s)))
    close(loops.den[1][1], [1, 2])
    assert type(control.c2d(LAG, 0.1)) is type(owlad.jit(lambda k: k * sampled)(2.0)) is control.StateSpace
    with pytest.raises(AttributeError, match=r"tf\(sys\)"):
        _ = LAG.num


def test_a_matrix_of_a_transfer_function_can_be_replaced():
    for sys in (control.tf(1, [1, 2]), control.c2d(1 / (s + 2), 0.1)):
        close(control.dcgain(dataclasses.replace(sys, D=np.ones((1, 1)))), 1.5)


def test_python_controls_transfer_function_can_be_divided_by_a_system():
    G = ct.tf(1, [1, 1])
    close((G / LAG)(2j), 1)
    close((ct.append(G, 2 * G) / (s + 2))(0), np.diag([0.5, 1]))
    close(owlad.grad(lambda k: (G / (s + k)).dcgain())(2.0), -0.25)
    assert np.array([s, LAG]).shape == (2,)


def test_a_loop_that_is_algebraic_but_for_rounding_is_refused():
    D = np.array([[0.1, 0.2], [0.3, 0.4]])
    for direct, gain in ((49, 1 / 49), (D, np.linalg.inv(D))):
        with pytest.raises(LinAlgError, match="algebraic loop"):
            control.feedback(control.ss([], [], [], direct), gain, sign=1)
    with pytest.raises(LinAlgError, match="D is singular"):
        1 / control.ss([], [], [], [[0.1, 0.3], [0.7, 2.1]])
    close(control.feedback(control.ss([], [], [], [[0, 1e20], [0, 0]])).D, [[0, 1e20], [0, 0]])


def test_a_sampled_polynomial_responds_as_its_coefficients_say():
    """Rounding the coefficients has moved this filter's response by 1%."""
    (b, a), y = scipy.signal.butter(8, 0.01), []
    with mpmath.workdps(50):
        for k in range(300):
            y.append(mpmath.fsum(b[: k + 1]) - mpmath.fdot(a[1:], y[::-1]))
    close(control.step_response(control.tf(b, a, 1), np.arange(300))[0, 0], np.array(y, float), 1e-12)


def test_a_long_response_keeps_the_digits_of_its_tail():
    np.testing.assert_allclose(control.impulse_response(LAG, [30, 1e8])[0, 0], [np.exp(-30), 0], rtol=1e-12)


def test_a_stiff_system_responds_in_single_precision():
    sys, t = control.tf(np.float32([1e6]), np.float32([1, 1e6 + 1, 1e6])), np.float32([0, 1, 3])
    close(control.step_response(sys, t)[0, 0], 1 - np.exp(-t), 1e-5)


def test_a_very_fast_pole_costs_no_digits():
    fast = 1e11

    def measures(a, lag):
        sys = lag * a * a / (s * s + 0.6 * a * s + a * a)
        info, sampled = control.step_info(sys), control.step_response(control.c2d(sys, 0.5), [3])
        return np.stack(
            [info["SettlingTime"], info["PeakTime"], *control.step_response(sys, [3])[0, 0], *sampled[0, 0]]
        )

    stiff, slow = (owlad.jvp(lambda a, x=x: measures(a, x), (1.0,), (1.0,)) for x in (fast / (s + fast), 1))
    close(np.array(stiff), np.array(slow), 1e-10)


def test_a_proper_transfer_function_has_the_fields_of_a_state_space():
    sys = control.tf(3, [1, 2])
    assert list(dataclasses.asdict(sys)) == ["A", "B", "C", "D", "dt"]
    close(np.hstack(dataclasses.astuple(sys)[:4]), [[-2, 1, 3, 0]])
    assert dataclasses.replace(sys, dt=0.1).dt == 0.1
