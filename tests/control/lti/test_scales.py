"""No result depends on the unit of time, or on how a system was written."""

import contextlib
import functools
import operator

import mpmath
import numpy as np
import pytest
import scipy.signal

import owlad
from owlad import control
from owlad.control.lti.statespace import read
from owlad.core.hooks import SWEEPING
from tests.control.helpers import check_derivatives, close, ct

SCALES = [1e-3, 1.0, 1e3, 1e6]
s = control.tf("s")


def same_roots(got, expected, rtol=1e-7, origin=0):
    assert len(got) == len(expected)
    distances = np.abs(np.subtract.outer(got, expected)) / np.abs(expected - origin)
    assert max(distances.min(axis=0).max(initial=0), distances.min(axis=1).max(initial=0)) < rtol


def random_roots(rng, count, low, high):
    """Stable roots, real and in pairs, whose sizes are spread over the decades between `low` and `high`."""
    sizes = np.exp(rng.uniform(np.log(low), np.log(high), count))
    pairs = sizes[: rng.integers(count // 2 + 1)]
    pairs = -pairs * np.exp(1j * rng.uniform(0.2, 1.5, len(pairs)))
    return np.concatenate([pairs, pairs.conj(), -sizes[2 * len(pairs) :]])


def spellings(zeros, poles, gain, rng):
    """One continuous system, written in each way."""
    factors = [control.zpk([x, np.conj(x)][: 1 + (x.imag > 0)], [], 1) for x in zeros if x.imag >= 0]
    factors += [1 / (s * s - 2 * x.real * s + abs(x) ** 2 if x.imag else s - x.real) for x in poles if x.imag >= 0]
    product = functools.reduce(operator.mul, [factors[i] for i in rng.permutation(len(factors))], gain)
    expanded = control.tf(gain * np.poly(zeros), np.poly(poles))
    units = 10 ** rng.uniform(-6, 6, len(poles))
    odd = control.ss(expanded.A * units / units[:, None], expanded.B / units[:, None], expanded.C * units, expanded.D)
    return control.zpk(zeros, poles, gain), scipy.signal.ZerosPolesGain(zeros, poles, gain), product, expanded, odd


def exact_h2(zeros, poles, gain):
    """The root of the sum of the residues of G(s)·G(−s) at the poles."""
    with mpmath.workdps(60):
        zs, ps = [mpmath.mpc(x) for x in zeros], [mpmath.mpc(x) for x in poles]
        terms = [
            mpmath.fprod((p - x) * (-p - x) for x in zs) / mpmath.fprod((-p - x) * (p - x or 1) for x in ps) for p in ps
        ]
        return gain * float(mpmath.sqrt(mpmath.re(sum(terms))))


def check_continuous(seed, low, high):
    rng = np.random.default_rng(seed)
    poles = random_roots(rng, n := rng.integers(3, 9), low, high)
    zeros = random_roots(rng, rng.integers(1, n), low, high)
    gain, points = np.abs(np.prod(poles) / np.prod(zeros)), 1j * np.geomspace(low, high, 7)
    values = gain * np.prod(points[:, None] - zeros, axis=1) / np.prod(points[:, None] - poles, axis=1)
    for sys in spellings(zeros, poles, gain, rng):
        np.testing.assert_allclose(control.frequency_response(sys, points.imag)[0, 0], values, rtol=1e-6)
        np.testing.assert_allclose(control.ss(sys)(points), values, rtol=1e-6)
        assert control.dcgain(sys) == pytest.approx(1, rel=1e-6)
        assert control.h2_norm(sys) == pytest.approx(exact_h2(zeros, poles, gain), rel=1e-6)
        same_roots(control.poles(sys), poles)
        same_roots(control.zeros(sys), zeros)
    assert control.minreal(sys).nstates == n
    np.testing.assert_allclose(control.tf(sys).num[0][0], gain * np.poly(zeros), rtol=1e-7)


@pytest.mark.parametrize(("low", "high"), [*((w / 10, w * 10) for w in SCALES), (1e-3, 1e6)])
def test_random_systems_at_any_scale(low, high):
    for seed in range(3):
        check_continuous(seed, low, high)


def check_sampled(seed, dt, rate):
    """A sampled system whose poles are near z = 1, as sections, as a product and in a loop."""
    rng, z = np.random.default_rng(seed), control.tf("z", dt=dt)
    poles, zeros = (np.exp(random_roots(rng, n, rate / 10, rate)) for n in (7, rng.integers(1, 6)))
    gain, angles = np.abs(np.prod(1 - poles) / np.prod(1 - zeros)), rate * np.geomspace(0.01, 3, 5)
    points = np.exp(1j * angles)[:, None]
    values = gain * np.prod(points - zeros, axis=1) / np.prod(points - poles, axis=1)
    G = control.zpk(zeros, poles, gain, dt)
    L, loop = G * rate / 50 / (z - 1) / z**3, values * rate / 50 / (points[:, 0] - 1) / points[:, 0] ** 3
    cases = [
        (scipy.signal.ZerosPolesGain(zeros, poles, gain, dt=dt), values),
        (L / (1 + L), loop / (1 + loop)),
        (1 - 1 / (1 + L), loop / (1 + loop)),
        (G / (1 + L), values / (1 + loop)),
        (control.feedback(L) * (2 + G), loop / (1 + loop) * (2 + values)),
    ]
    for sys, expected in cases:
        for form in (sys, read("ss", sys)):
            np.testing.assert_allclose(control.frequency_response(form, angles / dt)[0, 0], expected, rtol=1e-6)
    same_roots(control.poles(control.ss(G)), poles, origin=1)
    same_roots(control.zeros(control.ss(G)), zeros, origin=1)
    close([control.dcgain(x) for x in (G, control.feedback(L), L)], [1, 1, np.inf], 1e-7)


@pytest.mark.parametrize(("dt", "rate"), [(10.0, 0.3), (1e-3, 1e-2), (1e-7, 1e-4)])
def test_random_sampled_systems(dt, rate):
    for seed in range(3):
        check_sampled(seed, dt, rate)


@pytest.mark.parametrize(("order", "cutoff"), [(8, 0.01), (5, 0.002), (4, 0.3)])
def test_coefficients_whose_roots_crowd_at_one_are_taken_exactly(order, cutoff):
    b, a = scipy.signal.butter(order, cutoff)
    a, angles = np.append(a, [0, 0]), np.pi * cutoff * np.array([0, 0.3, 1, 2])

    def exact(scale, angle):
        point = mpmath.expj(angle)
        return scale * mpmath.polyval(list(b), point) / mpmath.polyval(list(a), point)

    with mpmath.workdps(40):
        expected = np.array([complex(exact(1, angle)) for angle in angles])
    with pytest.warns(owlad.DerivativeWarning, match="crowded") if order == 8 else contextlib.nullcontext():
        realised = control.ss(control.tf(b, a, 1))
    for sys in (control.tf(b, a, 1), ct.tf(b, a, 1), realised):
        close(control.frequency_response(sys, angles)[0, 0], expected)
    slope = owlad.grad(lambda a: control.dcgain(control.tf(b, a, 1)))(a)
    close(slope, np.full(len(a), -(expected[0].real ** 2) / b.sum()), 1e-6)


@pytest.mark.parametrize(
    ("order", "band", "kind"), [(12, 0.001, "low"), (12, 0.999, "high"), (8, [0.02, 0.024], "band")]
)
def test_the_h2_norm_of_a_narrow_filter(order, band, kind):
    zeros, poles, gain = scipy.signal.butter(order, band, kind, output="zpk")
    with mpmath.workdps(150):
        ps = [mpmath.mpc(p) for p in poles]

        def value(z):  # At a pole, the residue.
            return gain * mpmath.fprod(z - complex(x) for x in zeros) / mpmath.fprod(z - p or 1 for p in ps)

        energy = float(mpmath.re(sum(value(p) * value(1 / p) / p for p in ps) + gain * value(mpmath.mpf(0))))
    close(control.h2_norm(control.zpk(zeros, poles, gain, True)), energy**0.5)


@pytest.mark.parametrize("w", SCALES)
@pytest.mark.parametrize("method", ["zoh", "foh", "tustin", "matched"])
def test_sampling_at_any_scale(w, method):
    def sampled(w):
        sys = control.c2d(control.tf(*scipy.signal.butter(6, w, analog=True)), 0.01 / w, method)
        return control.frequency_response(sys, w * np.array([0.1, 1, 3])), control.h2_norm(sys), control.hsvd(sys)[:3]

    for got, expected in zip(sampled(w), sampled(7.0), strict=True):
        close(got, expected, 1e-7)


@pytest.mark.parametrize("w", SCALES)
def test_a_design_and_a_gramian_at_any_scale(w):
    def results(w):
        G = control.tf(*scipy.signal.butter(6, w, analog=True))
        E, W = control.lqr(G, G.C.T @ G.C, 1e-2)[2], control.gram(G, "c")
        return np.sort(E.imag) / w, G.C @ W @ G.C.T / w, np.sort(control.lqe(G, 1, 1e-2)[2].imag) / w

    for got, expected in zip(results(w), results(2.0), strict=True):
        close(got, expected)


def test_a_stop_band_and_an_improper_response_keep_their_digits():
    b, a = scipy.signal.butter(8, 1e4, "highpass", analog=True)
    np.testing.assert_allclose(abs(control.frequency_response(ct.tf(b, a), 1)), 1e-32)
    assert control.dcgain(control.tf(b, a)) == 0
    close(control.frequency_response(1 + 2 / s + s, [1, 2]), [[[1 - 1j, 1 + 1j]]])


def test_a_sum_of_many_modes_under_a_pid():
    modes = np.arange(1.0, 21)
    plant, omega = sum(1 / (s * s + 0.02 * w * s + w * w) for w in modes), np.linspace(0.5, 21, 9)
    L = (1 + 0.5 / s + 0.1 * s) * plant
    for sys in (L, 1 / (1 + L), L / (1 + L), plant / (1 + L)):
        np.testing.assert_allclose(control.ss(sys)(1j * omega), sys(1j * omega), rtol=1e-9)


@pytest.mark.parametrize("fast", [1e2, 1e6, 1e9])
@pytest.mark.parametrize("w", [1e-3, 1.0, 1e3])
def test_entries_share_equal_poles_and_no_others(w, fast):
    x = ct.tf("s") / w
    lag = 1 / (x / fast + 1) ** 2
    apart = ct.combine_tf([[(x + 1) / (x + 2) * lag, 1 / (x + 1), 1 / (x + 1.000001)]])
    close(control.dcgain(apart), [[0.5, 1, 1 / 1.000001]])
    shared = ct.combine_tf([[lag / (x - 1) / x, 2 / (x - 1) / x**2]])
    assert (control.ss(apart).nstates, control.ss(shared).nstates) == (5, 5)
    np.testing.assert_allclose(control.ss(shared)(1j * w), shared(1j * w))


@pytest.mark.parametrize("w", SCALES)
@pytest.mark.parametrize("d", [1e-5, 1e-8, 1e-11])
def test_the_h2_norm_of_a_small_difference(w, d):
    def norm(d):
        return control.h2_norm(w / (s + w) - w / (s + w * (1 + d))) / w**0.5

    assert norm(d) == pytest.approx(d / np.sqrt(2 * (1 + d) * (2 + d)), rel=1e-3)
    close([owlad.grad(norm)(d), owlad.diff(norm)(d)], [0.5, 0.5], 1e-3)


def test_the_h2_norm_of_a_difference_of_higher_order():
    def norm(d, dt):
        G, H = (control.tf([1, 2], np.polymul([1, 0.2, 4], [1, a])) for a in (3, 3 + d))
        return control.h2_norm(control.c2d(G, dt) - control.c2d(H, dt) if dt else G - H)

    for dt in (0, 0.05):
        close([norm(1e-9, dt) / 1e-9, owlad.grad(norm)(1e-9, dt)], [norm(1e-4, dt) / 1e-4] * 2, 1e-4)
        assert norm(0.0, dt) == 0


def derivatives_of(f):
    jit = functools.partial(owlad.jit, backend="numpy")
    return owlad.grad(f), owlad.diff(f), jit(owlad.grad(f)), owlad.grad(jit(f)), lambda x: owlad.taylor(f, x, 1)[1]


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda d: control.h2_norm(control.tf([d, 1], [1, 1])), "stays zero"),
        (lambda d: control.h2_norm(control.ss(-1, [1, 1], 1, [0, d])), "stays zero"),
        (lambda d: control.dcgain((s + d) / (s * (s + 1))), "cancels only"),
        (lambda d: control.dcgain(control.feedback((1 + d / s) / (s + 1))), "cancels only"),
        (lambda d: control.minreal((s + 1 + d) / (s + 1) / (s + 2)).poles().real.sum(), "cancels only"),
        (lambda d: control.zeros(control.tf([[s + 1 + d], [s + 1]]) / (s + 2)).real.sum(), "exists only"),
    ],
)
def test_a_result_that_holds_at_one_point_has_no_derivative(f, message):
    for derivative in derivatives_of(f):
        with pytest.warns(owlad.DerivativeWarning, match=message):
            assert np.isnan(derivative(0.0))
    assert SWEEPING.get() is None


def test_a_direct_term_that_is_traced_but_stays_zero():
    def norm(k):
        return control.h2_norm((1 - 1 / (1 + k / s)) * control.ss([], [], [], [[k, k]])[0, 0])

    for derivative in derivatives_of(norm):
        close(derivative(2.0), 1.5)


def test_an_unstable_system_may_have_an_infinite_norm():
    def norm(a, dt=0):
        return control.h2_norm(control.tf(1, [1, a], dt), unstable="inf")

    both = owlad.jit(owlad.vmap(owlad.value_and_grad(norm)), backend="numpy")
    close(both(np.array([2.0, -1, 0])), [[0.5, np.inf, np.inf], [-0.125, 0, 0]])
    close(both(np.array([-3.0, 2, 2]))[0], [np.inf, 0.5, 0.5])
    close([norm(0.6, 1), norm(1.5, 1)], [1.25, np.inf])
    with pytest.raises(owlad.OwladError, match="'raise' or 'inf'"):
        control.h2_norm(1 / s, unstable="nan")


@pytest.mark.parametrize("w", SCALES)
def test_the_gain_where_an_integrator_cancels(w):
    z, turn = control.tf("z", dt=1 / w), np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]

    def turned(a):
        G = control.ss(control.tf([a, 0, 0], [1, a + 2, 0, 0]))
        return control.ss(w * turn @ G.A @ turn.T, w * turn @ G.B, G.C @ turn.T, 0)

    for make in (
        lambda a: control.tf([a * w, 0], [1, (a + 2) * w, 0]),
        lambda a: a * s * s / (s / w + a + 2) / s**2 * (1 + s / w) ** 2,
        lambda a: a * (z - 1) / (z * z + a * z - a - 1),
        turned,
    ):
        close(owlad.taylor(lambda a, make=make: control.dcgain(make(a)), 2.0, 2), [0.5, 0.125, -1 / 32], 1e-7)
    assert control.dcgain((s + 1e-9 * w) / s / (s + w)) == control.dcgain(1 + w / s + s) == np.inf


def test_a_batch_in_which_some_gains_are_limits():
    def gain(a, b):
        return control.dcgain(a * (s + b) / ((s + b) * (s + a + 1)))

    close(owlad.vmap(owlad.grad(gain))(np.array([1.0, 3.0]), np.array([0.0, 2.0])), [0.25, 1 / 16])


@pytest.mark.parametrize("delays", [1, 3])
def test_a_delay_is_fully_damped(delays):
    def least(a):
        return np.min(control.damp(control.tf(1, [1, -a, 0.5] + [0] * delays, 1.0))[1])

    sigma = np.log(0.5) / 2
    check_derivatives(least, lambda a: -sigma / mpmath.hypot(sigma, mpmath.acos(a / mpmath.sqrt(2))), 1.0, order=3)
    close(control.damp(control.tf(1, [1, 0], 1.0))[:2], [[np.inf], [1]])
