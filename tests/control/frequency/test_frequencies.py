"""Peaks and crossovers, whose frequencies move with the parameters."""

import warnings

import hypothesis
import hypothesis.strategies as st
import mpmath
import numpy as np
import pytest
import scipy.optimize
import scipy.signal

import owlad
from owlad import control
from owlad.control import hinf_norm, margin, ss, tf
from tests import shared
from tests.control.helpers import check_derivatives, close, ct, random_system


def dense_peak(sys):
    """The best of a fine grid of frequencies, polished."""

    def gain(omega):
        return np.linalg.norm(sys(np.exp(1j * omega * sys.dt) if sys.dt else 1j * omega, squeeze=False), 2, (0, 1))

    grid = np.linspace(0, np.pi / sys.dt, 400) if sys.dt else np.append(0, np.geomspace(1e-2, 1e3, 400))
    i = np.argmax(gain(grid))
    bounds = grid[max(i - 1, 0)], grid[min(i + 1, len(grid) - 1)]
    polished = scipy.optimize.minimize_scalar(lambda w: -gain(w), bounds=bounds, options={"xatol": 1e-10})
    return max(-polished.fun, gain(grid[i]), 0 if sys.dt else np.linalg.norm(sys.D, 2))


@hypothesis.settings(max_examples=20)
@hypothesis.given(
    st.integers(0, 999), st.integers(1, 7), st.integers(1, 3), st.integers(1, 3), st.sampled_from([0, 0.5])
)
def test_peak_of_a_random_system(seed, n, outputs, inputs, dt):
    sys = random_system(seed, n, outputs, inputs, dt)
    close(hinf_norm(sys), dense_peak(sys))


def test_peak_of_the_badly_scaled_jet_engine():
    data = np.load(shared.path("data/riccati") / "carex_1_6.npz")
    sys = ct.ss(data["A"], data["B"], data["Q"][::4], 0)
    close(hinf_norm(sys), dense_peak(sys))


@pytest.mark.parametrize("frequency", [1e-6, 1.0, 1e7])
@pytest.mark.parametrize("zeta", [1e-7, 0.3, 0.707])
def test_peak_is_found_at_any_scale(frequency, zeta):
    sys = tf(frequency**2, [1, 2 * zeta * frequency, frequency**2])
    close(hinf_norm(sys), 1 / (2 * zeta * np.sqrt(1 - zeta**2)), 1e-11)


def resonance(zeta):
    return 1 / (2 * zeta * mpmath.sqrt(1 - zeta**2))


def beside_two_equal_channels(zeta):
    """Repeated singular values beneath the largest do no harm."""
    A = np.diag([0, -2 * zeta, -1, -1]) + np.diag([1, 0, 0], 1) - np.diag([1, 0, 0], -1)
    turn = np.linalg.qr(np.arange(9.0).reshape(3, 3) ** 2)[0]
    return ss(A, np.eye(4)[:, 1:] @ turn, np.eye(4)[[0, 2, 3]])


@pytest.mark.parametrize(
    ("system", "exact"),
    [
        pytest.param(lambda x: tf(1, [1, 2 * x, 1]), resonance, id="resonance"),
        pytest.param(beside_two_equal_channels, resonance, id="several channels"),
        pytest.param(lambda x: control.c2d(tf(1, [1, 2 * x, 1]), x, "tustin"), resonance, id="discrete"),
        pytest.param(lambda x: tf(1, [1, x]), lambda x: 1 / x, id="zero"),
        pytest.param(lambda x: tf([1, 0.1], [x, 1]), lambda x: 1 / x, id="infinity"),
        pytest.param(lambda x: tf(1, [1, x], 0.1), lambda x: 1 / (1 - x), id="Nyquist"),
        pytest.param(lambda x: ss([], [], [], [[1, 2 * x], [0, 1]]), lambda x: x + mpmath.sqrt(1 + x * x), id="static"),
    ],
)
def test_derivatives_of_the_peak(system, exact):
    check_derivatives(lambda x: hinf_norm(system(x)), exact, 0.3)


def test_a_batch_may_mix_kinds_of_peak():
    zeta = np.array([0.2, 0.9, 0.5])
    curvature = owlad.hessian(lambda z: np.sum(owlad.vmap(lambda x: hinf_norm(tf(1, [1, 2 * x, 1])))(z)))(zeta)
    close(curvature, np.diag([float(mpmath.diff(resonance, x, 2)) if x < 0.7 else 0 for x in zeta]))


def two_channels(k, frequency):
    A = np.kron(np.diag([1, frequency]), [[0, 1], [-1, -0.2]])
    return ss(A, np.kron(np.diag([k, frequency]), [[0], [1]]), np.kron(np.eye(2), [1, 0]))


@pytest.mark.parametrize("mode", [owlad.grad, owlad.diff])
@pytest.mark.parametrize(
    "system",
    [lambda k: two_channels(k, 1), lambda k: two_channels(k, 5), lambda k: tf([-1, k], [1, 1])],
    ids=["repeated singular value", "two equal peaks", "all-pass"],
)
def test_a_tie_is_loud(mode, system):
    assert hinf_norm(system(1.0)) >= 1 - 1e-15
    with pytest.warns(owlad.DerivativeWarning, match="kink"):
        slope = mode(lambda k: hinf_norm(system(k)))(1.0)
    assert -1e-9 <= slope <= float(resonance(0.1)) + 1e-9
    close(mode(lambda k: hinf_norm(system(k)))(1.0001), hinf_norm(system(1.0001)) / 1.0001)


@pytest.mark.parametrize("order", [2, 5])
def test_a_flat_peak_has_a_gradient_and_a_loud_hessian(order):
    den = scipy.signal.butter(order, 1, analog=True)[1]

    def norm(x):
        return hinf_norm(tf(1, den + x * np.eye(order + 1)[-1]))

    close(owlad.grad(norm)(0.0), -1, 1e-6)
    with pytest.warns(owlad.DerivativeWarning, match="flat"):
        owlad.hessian(norm)(0.0)


def test_norms_of_nothing_have_slope_zero():
    for norm in (hinf_norm, control.h2_norm):
        assert owlad.value_and_grad(lambda k, norm=norm: norm(ss(-np.eye(2), k * np.eye(2), np.eye(2))))(0.0) == (0, 0)


@pytest.mark.parametrize(
    "loop",
    [
        ct.tf(4, [1, 3, 3, 1]),
        ct.tf(30, [1, 3, 2, 0]),
        ct.tf(0.5, [1, 1]),
        ct.tf(3, [1, -1]),
        ct.tf(1, [1, 1, 0]),
        ct.tf([2, 1], [1, 0, 0]),
        ct.tf([10, 20, 10], [0.01, 0.2, 1, 0, 0, 0]),
        ct.tf([1e9], [1, 3e3, 2e6, 0]),
        ct.tf([0.3], [1, 0.1, 1, 0]) * ct.tf([-1, 4], [1, 4]),
        ct.tf([1, 1], [1, 0, 4]) * ct.tf(3, [1, 5]),
        ct.tf([1, 0, 4], [1, 3, 3, 1]),
        ct.c2d(ct.tf(2, [1, 3, 2, 0]), 0.5),
        *(10 * random_system(seed, 5, 1, 1) for seed in range(6)),
    ],
)
def test_margins_agree_with_python_control(loop):
    expected = ct.stability_margins(loop, method="poly")
    expected = [expected[i] for i in (0, 1, 3, 4)]
    if not 1e-9 < expected[0] < 1e9:  # It takes a pole or a zero on the axis for a crossover.
        expected[0], expected[2] = np.inf, np.nan
    sys = ss(loop)
    if not sys.dt and sys.D.item() < 0 and abs(np.log(-sys.D.item())) < abs(np.log(expected[0])):
        expected[0], expected[2] = -1 / sys.D.item(), np.inf  # It counts no crossover at ∞.
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal(sys.A.shape))[0]
    for form in (loop, ss(turn.T @ sys.A @ turn, turn.T @ sys.B, sys.C @ turn, sys.D, sys.dt)):
        np.testing.assert_allclose(margin(form), expected, rtol=1e-6 if form is loop else 1e-3)


def test_a_gain_margin_at_the_nyquist_frequency_counts():
    gm, _, wcg, _ = margin(tf(0.5, [1, -0.5], 0.1))
    close((gm, wcg), (3, 10 * np.pi))
    close(control.poles(control.feedback(tf(0.5 * gm, [1, -0.5], 0.1))), [-1 + 0j])
    check_derivatives(lambda a: margin(tf(0.5, [1, -a], 0.1))[0], lambda a: 2 * (1 + a), 0.4)


def gain_crossover(a):
    return mpmath.findroot(lambda w: w * w * (w * w + 1) * (w * w + a * a) - 4, 0.7)


@pytest.mark.parametrize(
    ("which", "exact"),
    [
        (0, lambda a: a * (a + 1) / 2),
        (1, lambda a: 90 - mpmath.degrees(mpmath.atan(gain_crossover(a)) + mpmath.atan(gain_crossover(a) / a))),
        (2, mpmath.sqrt),
        (3, gain_crossover),
    ],
)
def test_derivatives_of_margins(which, exact):
    check_derivatives(lambda a: margin(tf(2, [1, 1 + a, a, 0]))[which], exact, 2.5)


def test_margins_have_derivatives_in_the_sample_time():
    owlad.check_grads(lambda Ts: margin(control.c2d(tf(2, [1, 1, 0]), Ts)), (0.2,), order=2)


def test_a_missing_crossover_leaves_the_other_margin_alone():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for mode in ("forward", "reverse"):
            slopes = owlad.jacobian(lambda k: np.stack(margin(tf(k, [1, 1]))), mode=mode)(2.0)
            close(slopes, [0, -np.degrees(1 / np.sqrt(12)), 0, 2 / np.sqrt(3)])


def test_equal_margins_are_loud():
    # The phase of k·s / (s² + s + 1) at its two crossovers differs only in sign.
    with pytest.warns(owlad.DerivativeWarning, match="two crossovers"):
        owlad.grad(lambda k: margin(tf([k, 0], [1, 1, 1]))[1])(2.0)


def test_margin_needs_one_loop():
    with pytest.raises(owlad.OwladError, match="one input and one output"):
        margin(random_system(0))


@pytest.mark.parametrize("dt", [0.01, 0.013, 0.02])
def test_the_crossover_of_a_fast_sampled_transfer_function_is_found(dt):
    den = np.poly(np.exp(-dt * np.array([0.14, 0.5, 0.9, 2, 10])))
    _, pm, _, wcp = margin(tf(3.5 * den.sum(), den, dt))
    L = 3.5 * den.sum() / np.polyval(den, np.exp(1j * wcp * dt))
    assert abs(L) == pytest.approx(1, 1e-3)
    assert pm == pytest.approx(np.angle(-L, deg=True), 1e-3)
