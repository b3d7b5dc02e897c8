"""Regulators, filters and Gramians."""

import warnings

import mpmath
import numpy as np
import pytest
import scipy.linalg

import owlad
from owlad import control
from tests.control.helpers import check_derivatives, close, ct, random_system

Q, R, N = np.diag([1.0, 2, 3, 4]), np.array([[2, 0.25, 0], [0.25, 1, 0], [0, 0, 3]]), np.full((4, 3), 0.1)


@pytest.mark.parametrize(("prefix", "dt"), [("", 0), ("d", 0.1)])
def test_designs_agree_with_python_control(prefix, dt):
    sys, RN = random_system(0, dt=dt), np.diag([0.5, 2])
    sys.B = sys.B.round()  # python-control wants G·QN·Gᵀ symmetric to the last bit.
    A, B, C = sys.A, sys.B, sys.C
    calls = [
        ("lqr", A, B, Q, R),
        ("lqr", A, B, Q, R, N),
        ("lqe", A, B, C, R, RN),
        ("lqr", sys, Q, R),
        ("lqe", sys, R, RN),
    ]
    for name, *args in [(prefix + name, *args) for name, *args in calls] + [("lqr", sys, Q, R, N), calls[-1]]:
        (K, S, E), expected = getattr(control, name)(*args), getattr(ct, name)(*args, method="scipy")
        close(K, expected[0])
        close(S, expected[1])
        close(np.sort_complex(E.round(10)), np.sort_complex(expected[2].round(10)))


@pytest.mark.parametrize("name", ["lqr", "dlqr", "lqe", "dlqe"])
def test_designs_have_derivatives(name):
    def design(A, B, q):
        args = (q * np.eye(2), 1.5, 0.1 * B) if "r" in name else ([1, 0.5], q, 1.5)
        return getattr(control, name)(A, B, *args)

    owlad.check_grads(design, (np.array([[0.2, 1], [-0.9, 0.1]]), np.array([0.3, 1]), 0.8), order=1)


def test_weights_have_symmetric_gradients():
    sys = random_system(1)
    for gradient in owlad.grad(lambda Q, R: control.lqr(sys, Q, R)[0][0, 1], (0, 1))(Q, R):
        close(gradient, gradient.T)


def critically_damped(q):
    """At q = 1 the double integrator's loop has both poles at −1. Its gain is (√q, √(2 + 2√q))."""
    return control.lqr([[0, 1], [0, 0]], [0, 1], [[q, 0], [0, 2]], 1)


def test_gain_and_cost_of_a_critically_damped_loop_are_right_and_quiet():
    def gain(q):
        return mpmath.sqrt(2 + 2 * mpmath.sqrt(q))

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_derivatives(lambda q: critically_damped(q)[0][0, 1], gain, 1.0)
        check_derivatives(lambda q: np.trace(critically_damped(q)[1]), lambda q: (1 + q**0.5) * gain(q), 1.0)


@pytest.mark.parametrize(
    "mode", [owlad.grad, owlad.diff, lambda f: owlad.diff(f, 3), lambda f: owlad.jacobian(f, mode="forward")]
)
@pytest.mark.parametrize(
    "pole",
    [
        lambda q: critically_damped(q)[2][0].real,
        lambda q: control.poles(control.ss([[-1, q - 1], [q - 1, -1]], [1, 1], [1, 1]))[0].real,
        lambda q: control.poles(control.tf(1, [1, 2, q]))[0].real,
        lambda q: control.damp(control.tf(1, [1, 0.3, 0.03, 0.001 * q]))[1][0],
    ],
)
def test_a_repeated_pole_is_loud(mode, pole):
    with pytest.warns(owlad.DerivativeWarning, match="repeated"):
        assert np.isnan(mode(pole)(1.0))


def test_a_simple_pole_beside_repeated_ones_keeps_its_derivatives():
    def unstable_pole(k):
        A = np.diag([1.0, 0, 1], 1) + k * np.diag([0, 0, 1], -1) + np.diag([0, 1], 2)
        return np.max(control.poles(control.ss(A, np.ones(4), np.ones(4))).real)

    close([owlad.grad(unstable_pole)(4.0), owlad.hessian(unstable_pole)(4.0)], [1 / 4, -1 / 32])


def test_poles_have_derivatives_of_any_order():
    def pole(c):
        return control.lqr([[0, 1], [0, 0]], [0, 1], [[1, 0], [0, c]], 1)[2][0]

    check_derivatives(lambda c: np.abs(pole(c).imag), lambda c: mpmath.sqrt(2 - c) / 2, 0.5)


def test_a_critically_damped_gain_is_quiet_in_the_manual_interface_and_compiled():
    close(owlad.tangent(critically_damped(owlad.make_forward(1.0, 1.0, owlad.tag()))[0]), [[0.5, 0.25]])
    close(owlad.jit(owlad.diff(lambda q: critically_damped(q)[0]), backend="numpy")(1.0), [[0.5, 0.25]])


def test_compiled_code_keeps_its_checks():
    norm = owlad.jit(lambda a: control.h2_norm(control.tf(1, [1, a])), backend="numpy")
    slope = owlad.jit(owlad.grad(lambda q: critically_damped(q)[2][0].real), backend="numpy")
    close(norm(2.0), 0.5)
    assert np.isfinite(slope(2.0))
    with pytest.raises(owlad.OwladError, match="unstable"):
        norm(-2.0)
    with pytest.warns(owlad.DerivativeWarning, match="repeated"):
        slope(1.0)


def test_repeated_poles_may_be_looked_at():
    def gain_and_poles(q):
        K, _, E = critically_damped(q)
        assert (E.shape, E.dtype) == ((2,), complex)
        return K[0, 0], E

    slope, E = owlad.grad(gain_and_poles, has_aux=True)(1.0)
    close(slope, 0.5)
    close(E, [-1, -1], 1e-6)
    close(owlad.diff(lambda q: gain_and_poles(q)[0])(1.0), 0.5)


@pytest.mark.parametrize("dt", [0, 0.1])
def test_gramians_and_their_norms(dt):
    sys = random_system(2, dt=dt, direct=bool(dt))
    solve = ct.dlyap if dt else ct.lyap
    Wc, Wo = solve(sys.A, sys.B @ sys.B.T, method="scipy"), solve(sys.A.T, sys.C.T @ sys.C, method="scipy")
    close(control.gram(sys, "c"), Wc)
    close(control.gram(sys, "o"), Wo)
    close(control.hsvd(sys), scipy.linalg.svdvals(np.linalg.cholesky(Wo).T @ np.linalg.cholesky(Wc)))
    close(control.h2_norm(sys), ct.norm(sys, 2, method="scipy"))

    def measures(A, B):
        changed = control.ss(A, B, sys.C, sys.D, dt)
        return control.hsvd(changed), control.h2_norm(changed), control.gram(changed, "o")

    owlad.check_grads(measures, (sys.A, sys.B), order=1)


def test_hankel_values_of_a_system_with_idle_states():
    def values(a):
        return control.hsvd(control.ss(np.diag([-a, -2, -3]), [1, 0, 0], [1, 1, 1]))

    close(values(2.5), [0.2, 0, 0])
    check_derivatives(lambda a: values(a)[0], lambda a: 1 / (2 * a), 2.5)


def test_h2_norm_with_a_direct_term_is_infinite_and_has_no_derivative():
    def norm(d):
        return control.h2_norm(control.ss(-1, 1, 1, d))

    assert norm(0.5) == np.inf
    for mode in (owlad.grad, owlad.diff):
        with pytest.warns(owlad.DerivativeWarning, match="D ≠ 0"):
            assert np.isnan(mode(norm)(0.5))


@pytest.mark.parametrize("measure", [control.h2_norm, control.hinf_norm, control.hsvd, lambda G: control.gram(G, "o")])
@pytest.mark.parametrize(("den", "dt"), [([1, -1], 0), ([1, 1, 0], 0), ([1, 0, 2], 0), ([1, 1.5], 1), ([1, -1], 1)])
def test_an_unstable_system_has_no_norm(measure, den, dt):
    with pytest.raises(owlad.OwladError, match="unstable: its pole at"):
        owlad.grad(lambda k: np.sum(measure(control.tf(k, den, dt))))(1.0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: control.lqr(np.eye(2), [1, 1, 1], np.eye(2), 1), "lqr: B has shape"),
        (lambda: control.lqr(np.eye(2), [1, 1], 1, 1), "lqr: Q has shape"),
        (lambda: control.dlqr(np.eye(2), [1, 1], np.eye(2), np.eye(2)), "dlqr: R has shape"),
        (lambda: control.lqr(np.eye(2), [1, 1], np.eye(2), 1, np.eye(2)), "lqr: N has shape"),
        (lambda: control.lqr(1, 1, 1), "call it as"),
        (lambda: control.lqr(1, 1, 1, N=1), "call it as"),
        (lambda: control.lqr(np.eye(2), [1, 0], np.eye(2), 1), "stabilisable"),
        (lambda: control.lqe(np.eye(2), np.eye(2), [1, 0], np.eye(2), 1), "lqe: .*detectable"),
        (lambda: control.lqe(np.eye(2), [1, 1], [1, 0], np.eye(2), 1), "lqe: QN has shape"),
        (lambda: control.dlqr(control.tf(1, [1, 1]), 1, 1), "continuous time"),
        (lambda: control.gram(control.tf(1, [1, 1]), "x"), "type must be"),
        (lambda: control.h2_norm(control.tf(1, [1, np.nan])), "NaN"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(owlad.OwladError, match=message):
        call()
