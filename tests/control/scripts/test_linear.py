"""python-control's linear systems under `traceable`: making them, analysing them and designing for them."""

from sys import modules

import numpy as np
import pytest

import owlad
from owlad import control
from owlad.errors import TracingError, UnsupportedError
from owlad.tracing.control_releases import is_python_control
from tests.control.helpers import close, ct
from tests.control.scripts.helpers import POINT, check_script
from tests.control.scripts.models import FREQUENCIES, coefficients, loop, matrices, mimo, ratios, resonance, s, spring

pytest.importorskip("slycot")
matlab = pytest.importorskip("control.matlab")

DESCRIPTOR = np.array([[1, 0.3], [0, 2]])

SCRIPTS = {
    "a PID with a delay": lambda p: coefficients(loop(p)),
    "gains on each side": lambda p: coefficients(
        (p[0] - resonance(p)) / (1 + p[1] * s**2) - s / p[0] + resonance(p) ** -1
    ),
    "feedback": lambda p: coefficients(ct.feedback(loop(p), p[1])) + coefficients(ct.feedback(p[0], resonance(p))),
    "series and parallel": lambda p: matrices(ct.parallel(ct.series(spring(p), p[0], spring(p)), spring(p), p[1])),
    "sum": lambda p: coefficients(sum([resonance(p), 1 / s])),
    "zpk": lambda p: coefficients(ct.zpk([-p[0]], [-1 + 1j * p[1], -1 - 1j * p[1], 0], p[0])),
    "leading zeros": lambda p: coefficients(ct.TransferFunction([0, p[0]], [0, 1, p[1]]) ** -1 + 0 / (s + p[1])),
    "to state space": lambda p: matrices(ct.ss(loop(p))) + matrices(ct.tf2ss([p[0], 1], [2, 30 * p[1], 500])),
    "to a transfer function": lambda p: (ct.ss2tf(mimo(p))(2j), *coefficients(ct.tf(spring(p)))),
    "both kinds": lambda p: [(resonance(p) * spring(p))(1j), (spring(p) * resonance(p))(1j), (spring(p) + 1 / s)(2j)],
    "matrix gains": lambda p: matrices(ct.feedback(np.array([[p[0], 1], [0, 2]]) * mimo(p) * np.diag(p), np.diag(p))),
    "named channels": lambda p: matrices(mimo(p)["d", "a"]),
    "append, lft, inverse": lambda p: matrices(ct.append(1 / (spring(p) + p[0]), mimo(p).lft(spring(p)))),
    "several ratios": lambda p: ((ratios(p) * ratios(p) + p[0])(1j * FREQUENCIES), ratios(p).dcgain()),
    "poles": lambda p: (ct.poles(ct.feedback(loop(p))), *ct.damp(mimo(p), doprint=False)),
    "zeros": lambda p: (ct.zeros(loop(p)), mimo(p).zeros(), mimo(p)[0, 0].zeros()),
    "dcgain": lambda p: (ct.dcgain(resonance(p)), mimo(p).dcgain(), ct.bandwidth(resonance(p))),
    "margins": lambda p: ct.margin(loop(p)) + ct.stability_margins(loop(p), returnall=True),
    "disk margins": lambda p: ct.disk_margins(loop(p), FREQUENCIES),
    "norms": lambda p: (ct.norm(resonance(p), 2), ct.norm(1 / (1 + loop(p)), "inf", tol=1e-13)),
    "a norm with a pole that cancels": lambda p: ct.norm((L := p[0] / s / (s + p[1])) / (1 + L)),
    "the peak of an unstable system": lambda p: [
        ct.norm(sys, "inf", tol=1e-13) for sys in (spring(p * [1, -1]), spring(p * [1, -1]).sample(0.3))
    ],
    "frequency response": lambda p: tuple(ct.frequency_response(loop(p), FREQUENCIES * p[0])),
    "default frequencies": lambda p: ct.frequency_response(mimo(p), omega_num=5).magnitude["c", "b"],
    "nyquist": lambda p: ct.nyquist_response(resonance(p), omega_num=9).response,
    "sampled frequencies": lambda p: ct.feedback(ct.frd(loop(p), FREQUENCIES) * resonance(p), 1).magnitude,
    "singular values": lambda p: ct.singular_values_response(mimo(p), FREQUENCIES).magnitude,
    "sampling": lambda p: [
        x for how in ("zoh", "foh", "matched") for x in coefficients(ct.c2d(resonance(p), p[0] / 9, how))
    ],
    "prewarping": lambda p: matrices(mimo(p).sample(0.1, "bilinear", prewarp_frequency=p[0])),
    "lqr": lambda p: ct.lqr(spring(p), np.eye(3), p[1], integral_action=np.eye(1, 2), method="scipy"),
    "dlqr": lambda p: ct.dlqr(spring(p).sample(0.1), np.eye(2), p[1], [[0.1], [0]]),
    "lqe": lambda p: ct.lqe(spring(p), p[0], p[1])[:2] + ct.dlqe(spring(p).sample(0.1), p[0], p[1]),
    "riccati": lambda p: [
        x for f in (ct.care, ct.dare) for x in f(spring(p).A, [[0], [1]], np.eye(2), p[0], E=DESCRIPTOR)
    ],
    "lyapunov": lambda p: [f(spring(p).A, np.eye(2), E=E) for f in (ct.lyap, ct.dlyap) for E in (None, DESCRIPTOR)],
    "sylvester": lambda p: [f(spring(p).A, [[3 * p[0]]], [[1], [2]]) for f in (ct.lyap, ct.dlyap)],
    "place": lambda p: [f(spring(p).A, spring(p).B, [-p[0], -3]) for f in (ct.place, ct.acker)],
    "gramians": lambda p: [*(ct.gram(mimo(p), kind) for kind in ("c", "of")), ct.hsvd(mimo(p))],
    "minreal": lambda p: coefficients(ct.minreal(resonance(p) * (s + p[0]) / (s + p[0]), verbose=False)),
    "matlab": lambda p: (matlab.dcgain(matlab.feedback(matlab.tf(p[0], [1, p[1]]), 1)), matlab.mag2db(p[0])),
    "a write into a matrix": lambda p: overwritten(p).dcgain(),
}


def overwritten(p):
    sys = ct.ss([[0, 1], [-1, -1]], [0, 1], [1, 0], 0)
    sys.A[1, 0] = -p[0]
    sys.B = sys.B * p[1]
    return sys


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_has_the_values_and_slopes_of_python_control(name):
    check_script(SCRIPTS[name])


def test_outside_a_transform_a_script_is_python_controls():
    got = owlad.traceable(lambda p: (ct.ss(loop(p)), ct.step_info(resonance(p))))(POINT)
    assert type(got[0].A) is np.ndarray and np.array_equal(got[0].A, ct.ss(loop(POINT)).A)
    assert got[1] == ct.step_info(resonance(POINT))


def test_a_system_that_is_kept_becomes_plain():
    kept = {}

    def script(p):
        kept.update(ratio=resonance(p), states=spring(p))
        return kept["ratio"].dcgain()

    owlad.grad(owlad.traceable(script))(POINT)
    assert type(kept["ratio"].num[0][0]) is type(kept["states"].A) is np.ndarray


def test_a_coefficient_that_is_zero_keeps_its_derivative():
    @owlad.traceable
    def response(p):
        return np.real((ct.tf([p[0], p[1]], [1, 1, 2]) + ct.ss(-1, 1, 1, p[2]))(1j))

    close(owlad.grad(response)(np.zeros(3)), [0.5, 0.5, 1])


def test_poles_that_python_control_would_drop_are_loud():
    with pytest.raises(TracingError, match="leading coefficient of zero"):
        owlad.grad(owlad.traceable(lambda p: np.sum((resonance(p) * 0 + 1 / (s + p[0])).poles().real)))(POINT)


def test_every_transform_takes_a_script():
    def script(p):
        return ct.margin(loop(p))[1] + ct.norm(ct.feedback(spring(p), p[0])) + ct.lqr(spring(p), np.eye(2), 1)[1][0, 0]

    f, points = owlad.traceable(script), np.array([POINT, [1.1, 0.6]])
    slopes = np.stack([owlad.grad(f)(p) for p in points])
    close(owlad.vmap(f)(points), list(map(script, points)))
    close(owlad.vmap(owlad.grad(f))(points), slopes)
    close(list(map(owlad.jit(owlad.grad(f)), points)), slopes)
    step = np.array([1e-5, 0])
    close(owlad.hessian(f)(POINT)[0], (owlad.grad(f)(POINT + step) - owlad.grad(f)(POINT - step)) / 2e-5, 1e-6)


def test_owlads_functions_take_traced_systems_of_python_control():
    got = owlad.grad(owlad.traceable(lambda p: control.h2_norm(resonance(p)) ** 2))(POINT)
    close(got, [POINT[0] / (2 * POINT[1]), -((POINT[0] / POINT[1]) ** 2) / 4])  # The square is k² / 4ζ.


def test_a_norm_that_does_not_exist_is_infinite():
    with pytest.warns(UserWarning, match="not stable"):
        assert owlad.value_and_grad(owlad.traceable(lambda a: ct.norm(ct.tf(1, [1, -a]))))(1.0)[0] == np.inf


@pytest.mark.parametrize(
    ("inputs", "poles"),
    [(2, [-1, -4, -2, -3, -6]), (3, [-2 + 1j, -1, -2 - 1j, -3 - 2j, -3 + 2j]), (3, [-1 + 1j, -2, -1 - 1j])],
)
def test_placing_with_several_inputs_gives_python_controls_gain(inputs, poles):
    A, B = np.split(np.random.default_rng(1).normal(size=(len(poles), len(poles) + inputs)), [len(poles)], axis=1)

    def gain(k):
        return ct.place(A + k * A.T, B / k, k * np.array(poles))

    value, slope = owlad.jvp(owlad.traceable(gain), (1.5,), (1.0,))
    close(value, gain(1.5), 1e-8)
    close(slope, (gain(1.5 + 1e-5) - gain(1.5 - 1e-5)) / 2e-5, 1e-5)
    close(owlad.vmap(owlad.traceable(gain))(np.array([1.5, 3]))[1], gain(3), 1e-8)


def test_a_gain_that_rounding_decides_is_right_or_loud():
    A, B = np.split(np.random.default_rng(1).normal(size=(4, 7)), [4], axis=1)

    def gain(p):
        return ct.place(A, B * p[1], [-p[0], -p[0], -3, -3])

    close(owlad.grad(owlad.traceable(lambda p: np.trace(A - p[1] * B @ gain(p))))(POINT), [-2, 0])
    with pytest.raises(TracingError, match=r"control\.place with several inputs"):
        owlad.grad(owlad.traceable(lambda p: gain(p)[0, 0]))(POINT)


def test_states_that_python_control_would_choose_otherwise_are_loud():
    with pytest.raises(TracingError, match="states are not those"):
        owlad.grad(owlad.traceable(lambda p: np.sum(ct.ss(ratios(p)).B)))(POINT)


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("control.h2syn", lambda p: ct.h2syn(mimo(p), 1, 1)),
        ("control.balanced_reduction", lambda p: ct.balred(mimo(p), 2)),
        ("control.linfnorm", lambda p: ct.linfnorm(mimo(p))),
        ("control.care", lambda p: ct.care(p[0], 1, 1, 1, stabilizing=False)),
        ("margin cannot take a FrequencyResponseData", lambda p: ct.margin(ct.frd(loop(p), FREQUENCIES))),
        ("control.nyquist_response", lambda p: np.abs(ct.nyquist_response(ct.tf(p[0], [1, 0, 2])).response).max()),
        ("control.root_locus_map", lambda p: np.real(ct.root_locus_map(resonance(p)).loci[1, 0])),
    ],
)
def test_what_is_not_covered_is_refused_by_name(name, script):
    with pytest.raises(UnsupportedError, match=name):
        owlad.grad(owlad.traceable(script))(POINT)


def test_without_traceable_the_error_recommends_it():
    with pytest.raises(TracingError, match=r"control\.place cannot take traced values.*\nUse owlad\.traceable"):
        owlad.grad(lambda k: ct.place([[k]], [[1]], [-1])[0, 0])(1.0)


def test_another_release_is_rewritten_like_any_package(monkeypatch):
    monkeypatch.setattr(ct, "__version__", "0.9.4")
    assert not is_python_control("control.statesp")
    assert control.sensitivity(lambda k: k * ct.norm(ct.tf(1, [1, 2])), {"k": 3.0}).gradient["k"] == pytest.approx(0.5)


def test_a_users_own_package_may_be_called_control(monkeypatch):
    assert is_python_control("control.statesp") and not is_python_control("controller.pid")
    monkeypatch.setitem(modules, "control", owlad.control)
    assert not is_python_control("control.pid")


def test_an_error_in_another_release_says_which_are_covered(monkeypatch):
    monkeypatch.setattr(ct, "__version__", "0.10.1")
    with pytest.raises(TracingError, match=r"covers python-control 0\.10\.2 .* but this is 0\.10\.1"):
        owlad.grad(lambda k: ct.place([[k]], [[1]], [-1])[0, 0])(1.0)
