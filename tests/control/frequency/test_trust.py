"""Margins and peaks do not depend on the unit of time, or on how a system was written. Or else they are loud."""

import mpmath
import numpy as np
import pytest
import scipy.signal

import owlad
from owlad import control
from owlad.control import hinf_norm, margin, tf
from owlad.control.frequency import crossovers, search
from owlad.control.lti.sections import companion
from tests.control.frequency import servos
from tests.control.helpers import close, ct
from tests.expect import right, slope

BOTH = pytest.mark.parametrize("sampled", [False, True], ids=["continuous", "sampled"])


@BOTH
@pytest.mark.parametrize("seed", range(5))
def test_every_form_has_the_exact_margins(seed, sampled):
    loop = servos.servo(seed, sampled)
    exact = servos.exact_margins(loop)
    for form in servos.FORMS:
        error = servos.verdict(form, loop, exact)
        if sampled and form is servos.polynomial:  # Its coefficients may not determine the margins.
            assert error is None or error < 1e-2
        else:
            assert error < 1e-6, form.__name__


def unstable_poles(loop, gain):
    """How many poles of the closed loop are unstable, from its polynomial in s or z − 1."""
    shift = bool(loop.dt)
    unit = np.abs(loop.poles - shift).max()
    den, num = (np.atleast_1d(np.poly((roots - shift) / unit)) for roots in (loop.poles, loop.zeros))
    poles = unit * np.roots(np.polyadd(den, gain * loop.gain * unit ** (len(num) - len(den)) * num))
    return np.sum(2 * poles.real + shift * np.abs(poles) ** 2 > 0)


@BOTH
def test_a_pole_of_the_closed_loop_crosses_at_each_margin_and_not_before(sampled):
    for seed in range(100, 125):
        loop = servos.servo(seed, sampled)
        gm, pm, _, _ = margin(servos.chain(loop))
        nominal, reach = unstable_poles(loop, 1), min(max(gm, 1 / gm), 1e4)
        assert {unstable_poles(loop, k) for k in reach ** np.linspace(-0.999, 0.999, 21)} == {nominal}, seed
        assert gm == np.inf or unstable_poles(loop, gm**1.001) != nominal, seed
        turn = np.exp(1j * np.radians(min(abs(pm), 180)) * np.append(np.linspace(0, 0.999, 11), 1.001))
        assert {unstable_poles(loop, k) for k in turn[:-1]} == {nominal}, seed
        assert pm == np.inf or unstable_poles(loop, turn[-1]) != nominal, seed


def swept_peak(loop):
    """The peak of |1 / (1 + L)|, from a fine sweep of the loop's factors that is polished at each local maximum."""
    rates = np.abs(np.log(loop.poles[loop.poles != 0]) / loop.dt if loop.dt else loop.poles)
    low, high = 1e-4 * rates[rates > 0].min(), np.pi / loop.dt if loop.dt else 1e4 * rates.max()
    omega = np.geomspace(low, high, 60_000)
    gains = 1 / np.abs(1 + loop(omega))
    peaks = [gains.max(), not loop.dt]
    for i in 1 + np.flatnonzero((gains[1:-1] > np.maximum(gains[:-2], gains[2:])) & (gains[1:-1] > 1.001)):
        peaks.append(np.max(1 / np.abs(1 + loop(np.linspace(omega[i - 1], omega[i + 1], 10_000)))))
    return max(peaks)


@BOTH
def test_the_peak_of_sensitivity_is_that_of_a_fine_sweep(sampled):
    loops = [loop for seed in range(200, 216) if not unstable_poles(loop := servos.servo(seed, sampled), 1)]
    assert len(loops) >= 5
    for loop in loops:
        peak = swept_peak(loop)
        for form in servos.FORMS[sampled:]:
            assert hinf_norm(control.feedback(1, form(loop))) == pytest.approx(peak, 1e-6), form.__name__


@pytest.mark.parametrize("w", [1e-3, 1.0, 100.0, 1e6])
def test_a_servo_given_as_one_polynomial_has_one_margin_at_any_speed(w):
    factors = [([w * w / 3], [1, 0, 0]), ([3 / w, 1], [1 / (3 * w), 1]), ([1, w / 10], [1, 0]), ([10 * w], [1, 10 * w])]
    num, den = [1], [1]
    for n, d in [*factors, ([36 * w * w], [1, 0.6 * w, 36 * w * w]), ct.pade(0.1 / w, 3)]:
        num, den = np.polymul(num, n), np.polymul(den, d)
    right(lambda: margin(tf(num, den))[0], 3.25748005, rtol=1e-8)
    slope(lambda k: margin(tf(k * num, den))[0], 1.0, -3.25748005)


def test_a_narrow_digital_filter_has_its_margin_and_its_norm():
    H = scipy.signal.ZerosPolesGain(*scipy.signal.butter(8, 0.01, output="zpk"), dt=1.0)
    slope(lambda g: margin(control.series(g, H))[0], 2.0, -0.25, rtol=2e-3)
    right(lambda: hinf_norm(H), 1, rtol=1e-9)


def companion_form(num, den, dt):
    return control.ss(*companion(np.array(num), den), dt)


@pytest.mark.parametrize("metric", [margin, hinf_norm, control.bandwidth, control.stability_margins])
@pytest.mark.parametrize(("order", "cutoff"), [(8, 0.01), (6, 0.002)])
def test_a_polynomial_that_does_not_determine_its_response_is_loud(metric, order, cutoff):
    num, den = scipy.signal.butter(order, cutoff)
    with pytest.warns(owlad.DerivativeWarning, match=f"{metric.__name__}: .* crowded at z = 1"):
        metric(tf(2 * num, den, 1.0))
    with pytest.raises(owlad.OwladError, match=f"{metric.__name__}: the system is too ill-conditioned"):
        metric(companion_form(2 * num, den, 1.0))


@pytest.mark.parametrize("make", [tf, ct.tf, lambda num, den, dt: scipy.signal.dlti(num, den, dt=dt)])
@pytest.mark.filterwarnings("ignore::scipy.signal.BadCoefficients")
def test_such_a_polynomial_is_loud_as_it_enters_state_space(make):
    lag = control.ss(0.5, 1, 1, 0, 1.0)
    for convert in (control.ss, control.h2_norm, lambda G: lag * G, lambda G: control.feedback(G, lag)):
        with pytest.warns(owlad.DerivativeWarning, match="crowded at z = 1"):
            convert(make(*scipy.signal.butter(8, 0.01), 1.0))
        convert(make(*scipy.signal.butter(8, 0.1, "high"), 1.0))
    control.ss(make([1], np.poly([1, 1, 1, 0.9, 0.5, 0]), 1.0))


def test_the_warning_is_given_by_a_compiled_function_too():
    compiled = owlad.jit(lambda num, den: margin(tf(2 * num, den, 1.0))[0], "numpy")
    close(compiled(*scipy.signal.butter(8, 0.1)), 0.5, 1e-3)
    with pytest.warns(owlad.DerivativeWarning, match="crowded"):
        compiled(*scipy.signal.butter(8, 0.01))


def test_an_ill_conditioned_polynomial_is_evaluated_without_rounding():
    den = np.poly(np.exp(-0.02 * np.array([0.14, 0.5, 0.9, 2, 10])))
    sys = companion_form([3.5 * den.sum()], den, 0.02)

    def L(w):
        return mpmath.mpf(3.5 * den.sum()) / np.polyval(list(den), mpmath.expj(w))

    with mpmath.workdps(40):
        crossover = mpmath.findroot(lambda w: abs(L(w)) - 1, (0.005, 0.01), solver="anderson")
        close(margin(sys)[1], float(mpmath.degrees(mpmath.arg(-L(crossover)))), 1e-10)
        close(hinf_norm(sys), float(abs(L(0))), 1e-10)


@pytest.mark.parametrize("level", [None, 1.0])
def test_a_missed_crossover_is_caught_by_the_closed_loop(monkeypatch, level):
    monkeypatch.setattr(
        crossovers, "sign_changes", lambda *args: [] if args[2] == level else search.sign_changes(*args)
    )
    with pytest.raises(owlad.OwladError, match="crosses the axis short of the margin"):
        margin(tf(2, [1, 3, 2, 0]))


def test_a_false_crossover_is_caught_by_the_closed_loop(monkeypatch):
    monkeypatch.setattr(crossovers, "sign_changes", lambda *args: [0.9 * v for v in search.sign_changes(*args)])
    with pytest.raises(owlad.OwladError, match="lacks the pole"):
        margin(tf(2, [1, 3, 2, 0]))


def test_a_peak_that_is_too_low_is_caught_by_the_sweep(monkeypatch):
    monkeypatch.setattr(search, "climb", lambda G, v: 0.5)
    with pytest.raises(owlad.OwladError, match="higher gain"):
        hinf_norm(tf(1, [1, 0.1, 1]))


@pytest.mark.parametrize("gain", [1e-20, 1e20])
def test_a_crossover_far_from_every_pole_is_found(gain):
    crossover = gain if gain < 1 else gain**0.5
    close(margin(tf(gain, [1, 1, 0]))[3], crossover)


def test_a_cancelled_integrator_keeps_the_crossover_at_zero():
    def gain_margin(kp):
        return margin(control.series(control.ss(0, 1, 0, kp), tf(1, [1, -1])))

    close(gain_margin(4.0)[::2], (0.25, 0))
    with pytest.warns(owlad.DerivativeWarning, match="integrator cancels"):
        close(owlad.grad(lambda kp: gain_margin(kp)[0])(4.0), -1 / 16, 1e-8)


def test_the_norm_of_a_difference_may_be_rounding_error():
    assert hinf_norm(control.parallel(control.ss(-1, 1, 1), control.ss(-1, 3, -1 / 3))) < 1e-15


def test_a_loop_that_only_its_rounded_coefficients_make_unstable_is_loud():
    loop = servos.servo(1100, sampled=True)
    assert not unstable_poles(loop, 1)
    with pytest.warns(owlad.DerivativeWarning, match="crowded"):
        hinf_norm(control.feedback(1, servos.polynomial(loop)), unstable="inf")


@pytest.mark.parametrize("order", [1, 3])
def test_a_pole_that_crosses_through_infinity_limits_the_gain(order):
    """A PI controller on a pure delay. Its gain falls towards kp, so the last crossover is the only one for order 1."""

    def loop(kp):
        return tf([kp, 0.1], [1, 0]) * tf(*control.pade(2, order)) * tf([2, 1], [1, 1])

    close(margin(loop(0.2))[::2], (2.5, np.inf))
    close(owlad.hessian(lambda p: margin(loop(p[0]))[0])(np.array([0.2])), [[125]])
    assert [control.poles(control.feedback(k * loop(0.2))).real.max() < 0 for k in (2.49, 2.51)] == [True, False]


def test_a_static_loop_has_one_crossover():
    for dt in (0, 1.0):
        slope(lambda k, dt=dt: margin(tf(-k, 1, dt))[0], 0.5, -4)


def test_a_steady_gain_that_is_zero_but_for_rounding_has_no_bandwidth():
    s = tf("s")
    for k in (2, 3, 7.3):
        assert control.bandwidth(control.feedback(s / (s + 1) ** 2 * k)) == np.inf


@pytest.mark.parametrize(("order", "gain"), [(3, 1e-8), (8, 1e-8), (8, 1e-14), (20, 1e-30)])
def test_the_h2_norm_of_a_weak_loop(order, gain):
    omega = np.exp(np.arange(-35, 15, 0.02))
    L = gain / (1j * omega + 1) ** order
    norm = np.sqrt(0.02 / np.pi * np.sum(np.abs(L / (1 + L)) ** 2 * omega))

    def scaled_norm(k):
        return control.h2_norm(control.feedback(k * gain / tf([1, 1], 1) ** order)) / norm

    right(lambda: scaled_norm(1.0), 1, rtol=1e-10)
    close(owlad.grad(scaled_norm)(1.0), 1, 1e-7)


@pytest.mark.parametrize("dt", [0, 0.1])
@pytest.mark.parametrize(
    "metric",
    [
        lambda L: hinf_norm(control.feedback(1, L), "inf"),
        lambda L: control.h2_norm(control.feedback(L), "inf"),
        lambda L: control.disk_margins(L)[0],
        lambda L: control.disk_margins(L, [1.0, 2.0])[0],
    ],
)
def test_a_loop_that_only_a_cancelled_integrator_makes_unstable_is_loud(metric, dt):
    def of_gains(kp, ki):
        L = (kp + ki / tf("s")) / tf([1, 1], 1) ** 3
        return metric(control.c2d(L, dt) if dt else L)

    with pytest.warns(owlad.DerivativeWarning, match="integrator that cancels"):
        owlad.grad(lambda ki: of_gains(1.0, ki))(0.0)
    assert owlad.grad(lambda ki: of_gains(20.0, ki))(0.0) == 0
    assert owlad.grad(lambda kp: of_gains(kp, 0.0))(-1.0) == 0  # This pole at rest does not cancel.


@pytest.mark.parametrize(("order", "cutoff"), [(6, 0.95), (8, 0.99)])
def test_repeated_zeros_at_the_nyquist_frequency_are_no_reason_to_refuse(order, cutoff):
    sampled = control.zpk(*scipy.signal.butter(order, cutoff, output="zpk"), dt=1.0)
    analogue = control.zpk(*scipy.signal.butter(order, 1, analog=True, output="zpk"))
    close(margin(2 * sampled)[:2], margin(2 * analogue)[:2], 1e-8)
