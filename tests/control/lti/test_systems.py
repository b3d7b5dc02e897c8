"""Making, converting, connecting and sampling systems, and their responses."""

import types

import numpy as np
import pytest
import scipy.signal

import owlad
from owlad import control
from tests.control.helpers import check_derivatives, close, ct, random_system, same_system

OMEGA = np.array([0.1, 0.7, 2.0])
TIMEBASES = pytest.mark.parametrize("dt", [0, 0.25])


def response(sys):
    return sys.frequency_response(OMEGA, squeeze=False).complex


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (ct.tf([2, 1], [2, 3, 4]), None),
        (ct.tf([2, 1, 1], [2, 0.3, 0.4], True), None),
        (ct.tf(3, 1), None),
        (ct.zpk([-1], [-2 + 1j, -2 - 1j], 3), None),
        (ct.tf([[[1], [2, 1]], [[0], [3]]], [[[1, 1], [1, 2]], [[1], [1, 1, 1]]]), None),
        (scipy.signal.lti([2, 1], [2, 3, 4]), ct.tf([2, 1], [2, 3, 4])),
        (scipy.signal.lti([[0, 1], [2, 1]], [1, 3, 4]), ct.tf([[[1]], [[2, 1]]], [[[1, 3, 4]]] * 2)),
        (scipy.signal.lti([], [-2 + 1j, -2 - 1j], 3), ct.tf(3, [1, 4, 5])),
        (scipy.signal.lti(-1, 2, 3, 4), ct.ss(-1, 2, 3, 4)),
        (scipy.signal.dlti([1], [1, 0.5]), ct.tf(1, [1, 0.5], True)),
        (scipy.signal.dlti([0.2], [0.5], 2, dt=0.1), ct.zpk([0.2], [0.5], 2, 0.1)),
        (types.SimpleNamespace(A=[[-1]], B=[[2]], C=[[3]], D=[[4]]), ct.ss(-1, 2, 3, 4)),
    ],
)
def test_other_libraries_systems(given, expected):
    expected = given if expected is None else expected
    close(control.frequency_response(given, OMEGA), response(expected))
    assert control.ss(given).dt == expected.dt


def test_entries_of_a_transfer_matrix_share_their_poles():
    plant = ct.tf([[[1], [2]], [[3], [6]]], [[[1, -1]] * 2] * 2)
    close(control.poles(control.feedback(plant, 1)), [-6 + 0j])


def test_a_system_owns_its_matrices_and_keeps_float32():
    A = -np.eye(2, dtype=np.float32)
    sys = control.ss(A, [1, -2.0], A, 0)
    assert not np.shares_memory(sys.A, A) and sys.D.shape == (2, 1) and sys.D.flags.writeable
    loop = control.feedback(control.series(2.0, control.c2d(sys, 0.1)), [[0, 0.5]])
    results = loop.A, control.step_response(loop, [0, 0.1]), control.dcgain(loop), *control.damp(loop)[:2]
    results += control.hinf_norm(loop), control.h2_norm(sys), control.step_response(sys, [0, 1, 2.5])
    assert {x.dtype for x in results} == {np.dtype(np.float32)}
    assert control.frequency_response(loop, OMEGA).dtype == np.complex64


@TIMEBASES
def test_connections(dt):
    G, H, F = random_system(0, dt=dt), random_system(1, 2, 3, 2, dt), random_system(2, 3, dt=dt)
    gain = np.arange(6.0).reshape(3, 2) / 10
    same_system(control.series(G, H, F), ct.series(G, H, F))
    same_system(control.series(2.0, G, gain), ct.series(2.0, G, gain))
    same_system(control.parallel(G, F, 1.5), ct.parallel(G, F, 1.5))
    same_system(control.feedback(G, H), ct.feedback(G, H))
    same_system(control.feedback(G, gain, 1), ct.feedback(G, gain, 1))
    same_system(control.feedback(1, H * G), ct.feedback(ct.ss([], [], [], np.eye(3)), H * G))


def test_unstated_sample_times_take_their_neighbours():
    def lag(dt):
        return control.ss(0.5, 1, 1, 0, dt)

    pairs = [(True, 0.1), (0.1, True), (None, 0.1), (0, None), (True, True), (0.1, 0.3 - 0.2)]
    close([control.series(lag(a), lag(b)).dt for a, b in pairs], [0.1, 0.1, 0.1, 0, True, 0.1])


@pytest.mark.parametrize(
    "options",
    [{"method": method} for method in ("zoh", "foh", "impulse", "tustin", "euler", "backward_diff")]
    + [{"method": "gbt", "alpha": 0.3}, {"method": "bilinear", "prewarp_frequency": 2.0}],
    ids=str,
)
def test_c2d(options):
    sys = random_system(3, direct=options["method"] != "impulse")
    same_system(control.c2d(sys, 0.3, **options), ct.c2d(sys, 0.3, **options))


@TIMEBASES
def test_poles_gains_and_responses(dt):
    sys = random_system(4, dt=dt)
    for got, expected in zip(control.damp(sys), ct.damp(sys, doprint=False), strict=True):
        close(got, expected)
    close(control.poles(sys), ct.poles(sys))
    close(control.dcgain(sys), ct.dcgain(sys))
    close(control.dcgain(sys[0, 0]), ct.dcgain(sys[0, 0]))
    close(control.frequency_response(sys, OMEGA), response(sys))
    t = 0.25 * np.arange(21)
    expected = ct.step_response(sys, t).outputs
    for picked in (slice(None), slice(3, None, 2), [7, 0, 20, 1], []):
        close(control.step_response(sys, t[picked]), expected[..., picked])


def test_only_entries_with_an_integrator_have_infinite_gain():
    def cart(friction):
        return control.dcgain(control.ss([[0, 1], [0, -friction]], [0, 1], np.eye(2), 0))

    close(cart(4.0), [[np.inf], [0.25]])
    assert control.dcgain(control.tf(1, np.poly([1, 0.9, 0.3]), 0.1)) == np.inf  # Singular only to rounding.
    with pytest.warns(owlad.DerivativeWarning, match="integrator"):
        owlad.grad(lambda friction: cart(friction)[0, 0])(4.0)
    close(owlad.grad(lambda friction: cart(friction)[1, 0])(4.0), -1 / 16)


def test_an_integrator_leaves_the_other_poles_their_damping():
    def damping(k):
        _, zeta, roots = control.damp(control.tf(1, [1, 1, k, 0]))
        return zeta[np.argmax(roots.imag)]

    check_derivatives(damping, lambda k: k**-0.5 / 2, 2.0)


def sampled_loop(A, k, Ts):
    plant = control.c2d(control.ss(A, [0, 1], [1, 0], 0), Ts)
    loop = control.feedback(control.series(control.c2d(control.tf([k, 1], [0.1, 1]), Ts, "tustin"), plant))
    return control.step_response(loop, Ts * np.arange(4)), control.frequency_response(loop, k), control.dcgain(loop)


def test_derivatives_pass_through_sampling_and_connections():
    A = np.array([[0, 1], [-2, -0.5]])
    owlad.check_grads(sampled_loop, (A, 0.7, 0.2), order=1)
    owlad.check_grads(lambda Ts: control.damp(control.c2d(control.ss(A, [0, 1], [1, 0]), Ts, "euler")), (0.2,))


def test_step_response_has_derivatives_in_time_and_in_the_plant():
    def step(a, t):
        return control.step_response(control.tf(a, [1, a]), t)[0, 0]

    t = np.linspace(0, 2, 6)
    close(owlad.diff(step, 3)(1.5, t), t**3 * np.exp(-1.5 * t))
    close(owlad.diff(lambda t: step(1.5, t), 2)(0.4), [-2.25 * np.exp(-0.6)])


def test_a_compiled_batch_of_step_responses_follows_its_times():
    steps = owlad.jit(owlad.vmap(lambda t: control.step_response(control.tf(1, [1, -1], 1), t)), backend="numpy")
    for t in ([[1.0], [2.0]], [[3.0], [40.0]]):
        close(steps(np.array(t))[:, 0, 0], t)


def test_a_system_is_an_argument_and_a_result_of_transforms():
    gradient = owlad.grad(control.dcgain)(control.ss(-2, 3, 5, 0))
    close([gradient.A, gradient.B, gradient.C, gradient.D], np.reshape([3.75, 2.5, 1.5, 1], (4, 1, 1)))
    stack = owlad.vmap(lambda a: control.tf(1, [1, a], 0.1))(np.array([0.25, -0.5]))
    close(owlad.vmap(control.dcgain)(stack), [0.8, 2])


def test_linearize_is_differentiable_in_what_it_captures_and_in_the_point():
    def stiffness(length, angle):
        A, B = control.linearize(lambda x, u: np.array([x[1], u[0] - np.sin(x[0]) / length]), [angle, 0], [0])
        return A[1, 0] + B[1, 0]

    close(owlad.grad(stiffness, (0, 1))(2.0, 0.3), (np.cos(0.3) / 4, np.sin(0.3) / 2))
    close(control.linearize(lambda x, u, k: k * x * u, 2, 3, 10), ([[30]], [[20]]))


LAG, SAMPLED, WIDE = control.tf(1, [1, 1]), control.tf(1, [1, 0.5], 0.1), control.ss(-1, [1, 1], 1, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: control.ss(np.ones((2, 3)), [1, 1], [1, 1]), "ss: A has shape .2, 3.*square"),
        (lambda: control.ss(np.eye(2), np.ones((3, 1)), [1, 1]), "ss: B has shape"),
        (lambda: control.ss(np.eye(2), [1, 1], np.ones((2, 3))), "ss: C has shape"),
        (lambda: control.ss(np.eye(2), np.eye(2), np.eye(2), 1), "ss: D has shape"),
        (lambda: control.ss([[1, 2], [3]], [1, 1], [1, 1]), "rows of A differ"),
        (lambda: control.ss(LAG, dt=0.1), "use c2d"),
        (lambda: control.frequency_response(control.tf(1, [1, np.nan]), 1), "NaN"),
        (lambda: control.ss(1j, 1, 1), "A must be a real"),
        (lambda: control.ss(1, 1, 1, 0, -0.1), "sample time"),
        (lambda: control.poles(np.eye(2)), "poles: expected a linear system"),
        (lambda: control.poles(ct.tf([1, 1], [1])), "improper"),
        (lambda: control.tf(1, [0, 0]), "denominator"),
        (lambda: control.series(LAG, WIDE), "series: .*1 output.*2 input"),
        (lambda: control.parallel(LAG, WIDE), "parallel: .*the same"),
        (lambda: control.feedback(WIDE, LAG), "feedback: .*return path"),
        (lambda: control.feedback(control.tf([1, 0], [1, 1]), -1), "not well posed"),
        (lambda: control.series(LAG, SAMPLED), "sample times: continuous time and dt = 0.1"),
        (lambda: control.feedback(SAMPLED, control.c2d(LAG, 0.2)), "sample times: dt = 0.1 and dt = 0.2"),
        (lambda: control.parallel(control.tf(1, [1, 0], True), LAG), "sample times"),
        (lambda: control.c2d(SAMPLED, 0.1), "already discrete"),
        (lambda: control.c2d(LAG, 0), "positive"),
        (lambda: control.c2d(LAG, 0.1, "exact"), "method must be"),
        (lambda: control.step_response(SAMPLED, [0.15]), "multiples of dt"),
        (lambda: control.step_response(LAG, [-1]), "not negative"),
        (lambda: control.frequency_response(control.tf(1, [1, 0]), [0, 1]), "is a pole"),
        (lambda: control.linearize(lambda x, u: np.outer(x, x), [1, 2], 0), "must return a vector"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(owlad.OwladError, match=message):
        call()


@pytest.mark.parametrize("special", [0.0, 1.0])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_delay_or_an_integrator_leaves_the_other_poles_their_damping(special, mode):
    def measures(a):
        wn, zeta, _ = control.damp(control.ss(np.diag([special, a]), [1, 1], [1, 1], 0, 0.1))
        return np.array([wn[1], zeta[1]])

    size = np.hypot(np.log(0.4), np.pi)
    close(owlad.jacobian(measures, mode=mode)(-0.4), [-10 * np.log(0.4) / (0.4 * size), np.pi**2 / (0.4 * size**3)])
