"""The measures of a step response, against closed forms, a dense search and python-control."""

import mpmath
import numpy as np
import pytest
import scipy.optimize
import scipy.signal

import owlad
from owlad import control
from owlad.errors import OwladError
from tests.control.helpers import check_derivatives, close, ct, random_system

TIMES = ("RiseTime", "SettlingTime", "PeakTime")


def random_model(rng):
    """Zeros on either side, stable poles, and a gain of either sign."""
    pairs = 10 ** rng.uniform(-0.5, 0.5, rng.integers(3)) * np.exp(1j * np.pi * rng.uniform(0.52, 0.95))
    poles = np.r_[pairs, pairs.conj(), -(10 ** rng.uniform(-0.5, 1, rng.integers(1, 3)))]
    zeros = rng.uniform(-4, 2, rng.integers(len(poles) + 1))
    return zeros, poles, rng.standard_normal()


def by_dense_search(zeros, poles, gain):
    """The measures from the partial fractions, on a fine grid to which the turning points are added."""
    final = (gain * np.prod(-zeros) / np.prod(-poles)).real
    residues = np.array([gain * np.prod(p - zeros) / np.prod(p - poles[poles != p]) / p for p in poles])

    def e(t, order=0):
        return (np.exp(np.multiply.outer(t, poles)) @ (residues * poles**order)).real

    def root(f, i):
        return scipy.optimize.brentq(f, t[i], t[i + 1], xtol=1e-15)

    t = np.geomspace(1e-4, 40 / -poles.real.max(), 20000)
    t = t[np.abs(e(t, 1)) > 1e-13 * (np.exp(np.outer(t, poles.real)) @ np.abs(residues * poles))]  # Not rounding.
    turns = [root(lambda t: e(t, 1), i) for i in np.flatnonzero(np.diff(e(t, 1) > 0))]
    t = np.sort(np.r_[0, t, turns])
    y = 1 + e(t) / final

    def reaches(level):
        return 0 if y[0] >= level else root(lambda t: 1 + e(t) / final - level, np.argmax(y >= level) - 1)

    outside = np.flatnonzero(np.abs(y - 1) >= 0.02)
    late = final * np.r_[1 + e(reaches(0.9)) / final, y[t >= reaches(0.9)], 1]
    return {
        "RiseTime": reaches(0.9) - reaches(0.1),
        "SettlingTime": root(lambda t: abs(e(t) / final) - 0.02, outside[-1]) if len(outside) else 0,
        "SettlingMin": late.min(),
        "SettlingMax": late.max(),
        "Overshoot": 100 * max(y.max() - 1, 0),
        "Undershoot": 100 * max(-y.min(), 0),
        "Peak": abs(final) * np.abs(y).max(),
        "PeakTime": t[np.abs(y).argmax()] if np.abs(y).max() > 1 + 1e-12 else np.inf,
        "SteadyStateValue": final,
    }


@pytest.mark.parametrize("seed", range(25))
def test_random_systems_in_any_unit_of_time(seed):
    rng = np.random.default_rng(seed)
    (zeros, poles, gain), rate = random_model(rng), 10 ** rng.uniform(-4, 7)
    sys = control.tf(gain * rate ** (len(poles) - len(zeros)) * np.poly(rate * zeros), np.poly(rate * poles).real)
    info = {key: x * rate if key in TIMES else x for key, x in control.step_info(sys).items()}
    assert info == pytest.approx(by_dense_search(zeros, poles, gain), rel=1e-8, abs=1e-8)


@pytest.mark.parametrize("dt", [0, 0.3])
@pytest.mark.parametrize("keywords", [{}, {"SettlingTimeThreshold": 0.1, "RiseTimeLimits": (0.05, 0.8)}])
def test_several_channels_are_python_controls_up_to_its_grid(dt, keywords):
    sys, t = random_system(5, outputs=2, inputs=3, dt=dt), 0.3 * np.arange(70) if dt else np.linspace(0, 21, 2101)
    got, expected = control.step_info(sys, T=t, **keywords), ct.step_info(sys, T=t, **keywords)
    assert np.shape(got) == (2, 3)
    for ours, theirs in zip(np.ravel(got), np.ravel(expected), strict=True):
        assert list(ours) == list(theirs)
        assert ours == pytest.approx(theirs, nan_ok=True, **({"rel": 1e-9} if dt else {"rel": 0.02, "abs": 0.011}))


@pytest.mark.parametrize(
    ("sys", "keywords", "expected"),
    [
        (control.tf(-2, [1, 1]), {}, {"RiseTime": np.log(9), "Overshoot": 0, "Peak": 2, "PeakTime": np.inf}),
        (control.tf(1, [1, 1]), {"T": 3}, {"SettlingTime": np.nan, "PeakTime": 3, "Peak": 1 - np.exp(-3)}),
        (control.tf(1, [1, 1]), {"yfinal": 1.01}, {"SettlingTime": -np.log(0.0102), "SettlingMax": 1.01}),
        (control.tf(1, [1, 2, 1]), {"RiseTimeLimits": (0, 1)}, {"RiseTime": np.nan, "SettlingMin": 1}),
        (control.tf(2, [1, 2, 2]), {"RiseTimeLimits": (0, 1)}, {"RiseTime": 0.75 * np.pi}),
        (control.tf([3, 1], [1, 1]), {}, {"RiseTime": 0, "Overshoot": 200, "PeakTime": 0, "SettlingMin": 1}),
        (control.tf([1, 0], [1, 2, 1]), {}, {"Peak": 1 / np.e, "PeakTime": 1, "SettlingTime": np.nan}),
        (control.tf(2, 1), {}, {"RiseTime": 0, "SettlingTime": 0, "Peak": 2, "PeakTime": 0}),
        (control.tf(1, [1, 0]), {}, {"RiseTime": np.nan, "Peak": np.inf, "SteadyStateValue": np.nan}),
        (control.tf(1, [1, -1]), {}, {"Overshoot": np.nan, "PeakTime": np.inf, "SteadyStateValue": np.nan}),
        (control.ss([[0, 1], [0, -1]], [0, 1], [0, 1]), {}, {"SettlingTime": np.log(50)}),
        (control.tf([1, 1, 1], [3, 0, 0, 0], 0.5), {}, {"RiseTime": 1, "SettlingTime": 1.5, "PeakTime": 1.5}),
        (control.tf(0.5, [1, -0.5, 0, 0], True), {}, {"RiseTime": 3, "SettlingTime": 8, "PeakTime": np.inf}),
        (control.ss(np.eye(30, k=-1) - np.eye(30), np.eye(30, 1), np.eye(1, 30, 29)), {}, {"Undershoot": 0, "Peak": 1}),
    ],
)
def test_conventions(sys, keywords, expected):
    info = control.step_info(sys, **keywords)
    assert {key: info[key] for key in expected} == pytest.approx(expected, nan_ok=True, rel=1e-10, abs=0)


@pytest.mark.parametrize("zeta", [0.97, 1e-3, 1e-6])
def test_heavy_and_light_damping(zeta):
    info, damped = control.step_info(control.tf(1, [1, 2 * zeta, 1])), np.sqrt(1 - zeta**2)
    assert info["PeakTime"] == pytest.approx(np.pi / damped, rel=1e-10)
    assert info["Overshoot"] == pytest.approx(100 * np.exp(-np.pi * zeta / damped), rel=1e-8)
    last, t = np.pi / damped * np.floor(np.log(50) * damped / zeta / np.pi), info["SettlingTime"]
    assert last < t < last + np.pi / damped
    error = np.exp(-zeta * t) * np.cos(damped * t - np.arcsin(zeta)) / damped
    assert abs(error) == pytest.approx(0.02, rel=1e-13 * t)  # Rounding A shifts the phase in proportion to t.


def exact_time(zeta, fast, order, level, guess):
    """Where this derivative of the response of 1 / (s² + 2ζs + 1)(s / fast + 1) is at the level."""
    poles = [-zeta + 1j * mpmath.sqrt(1 - zeta**2), -zeta - 1j * mpmath.sqrt(1 - zeta**2), -fast]
    terms = [(p, fast * p ** (order - 1) / mpmath.fprod(p - q for q in poles if q != p)) for p in poles]
    return mpmath.findroot(lambda t: (order == 0) + sum(r * mpmath.exp(p * t) for p, r in terms).real - level, guess)


@pytest.mark.parametrize(
    ("key", "fast", "exact"),
    [
        ("RiseTime", 1e6, lambda *model: exact_time(*model, 0, 0.9, 2.1) - exact_time(*model, 0, 0.1, 0.5)),
        ("SettlingTime", 20, lambda *model: exact_time(*model, 0, 0.98, 8.1)),
        ("PeakTime", 1e6, lambda *model: exact_time(*model, 1, 0, 3.6)),
    ],
)
def test_times_have_derivatives_of_every_order_also_when_stiff(key, fast, exact):
    def measure(zeta):
        return control.step_info(control.tf(fast, np.convolve([1, 2 * zeta, 1], [1, fast])))[key]

    check_derivatives(measure, lambda zeta: exact(zeta, fast), 0.5, order=3)


def test_a_stiff_system_whose_states_mix_its_modes():
    def peak_time(zeta):
        A = np.array([[-1e7, 0, 0], [0, 0, 1], [1, -1, 0]]) - 2 * zeta * np.diag([0, 0, 1])
        return control.step_info(control.ss(Q.T @ A @ Q, 1e7 * Q[0], Q[1]))["PeakTime"]

    Q = np.linalg.qr(np.random.default_rng(0).standard_normal((3, 3)))[0]
    with mpmath.workdps(40):
        expected = mpmath.taylor(lambda zeta: exact_time(zeta, 1e7, 1, 0, 3.6), 0.5, 2)
    close(owlad.taylor(peak_time, 0.5, 2), np.array(expected, float), 1e-6)


@pytest.mark.parametrize("dt", [0, 0.25])
def test_every_measure_under_every_transform(dt):
    def measures(c, zero, threshold=0.03):
        sys = control.tf([-zero, -2], [1, c, 1])
        info = control.step_info(control.c2d(sys, dt * c) if dt else sys, SettlingTimeThreshold=threshold)
        return np.stack(list(info.values()))

    owlad.check_grads(measures, (0.9, -0.7, 0.03), order=1)
    slopes = owlad.grad(lambda c, zero: np.cos(np.arange(9)) @ measures(c, zero), (0, 1))
    compiled = owlad.jit(owlad.vmap(slopes), backend="numpy")
    for c, zero in ([[0.9, 0.3], [-0.7, 0.5]], [[1.2, 0.6], [3.0, -2.0]]):
        close(np.transpose(compiled(np.array(c), np.array(zero))), list(map(slopes, c, zero)))


def test_a_batch_passes_through_an_unstable_point():
    rise = owlad.vmap(lambda a: control.step_info(control.tf(1, [1, a]))["RiseTime"])(np.array([2.0, -1.0, 0.0]))
    close(rise, [np.log(3), np.nan, np.nan])


@pytest.mark.parametrize(
    ("sys", "message"),
    [
        (control.ss(*scipy.signal.tf2ss(1e-9, scipy.signal.butter(7, 0.01)[1]), 1), "too crowded"),
        (control.ss(*scipy.signal.tf2ss(1e-9, scipy.signal.butter(8, 0.01)[1]), 1), "too crowded"),
        (control.ss([[-1, 0], [3e14, -3e14]], [1, 0], [0, 1]), "too far apart"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_response_that_rounding_spoils_is_loud(sys, message):
    Q = np.eye(len(sys.A)) if sys.dt else np.array([[0.6, 0.8], [-0.8, 0.6]])
    with pytest.raises((OwladError, owlad.linalg.AccuracyWarning), match=message):
        control.step_info(control.ss(Q.T @ sys.A @ Q, Q.T @ sys.B, sys.C @ Q, sys.D, sys.dt))


TOUCHING = np.log(50) / np.hypot(np.pi, np.log(50))  # The damping ratio for an overshoot of just 2%.


@pytest.mark.parametrize(
    ("model", "key", "message"),
    [
        (lambda a: control.tf(1, [1, 2 * TOUCHING * a, 1]), "SettlingTime", "a jump or a kink"),
        (lambda a: control.tf([-a, 1], [1, 1]), "Peak", "a jump or a kink"),
        (lambda a: control.tf([0.1 * a, 1], [1, 1]), "RiseTime", "a jump or a kink"),
        (lambda a: control.tf([1, a - 1], [1, 2, 1]), "Overshoot", "no derivative"),
        (lambda a: control.tf(1, [1, -a]), "RiseTime", "no derivative"),
        (lambda a: control.ss([[0.1, 0], [0, -1]], [a - 1, 1], [1, 1]), "RiseTime", "hidden"),
    ],
)
def test_a_derivative_that_does_not_exist_is_loud(model, key, message):
    for transform in (owlad.grad, owlad.diff):
        with pytest.warns(owlad.DerivativeWarning, match=message):
            transform(lambda a: control.step_info(model(a))[key])(1.0)


@pytest.mark.filterwarnings("error")
def test_a_measure_that_is_not_used_does_not_warn():
    def peak(a):
        return control.step_info(control.tf([1, 0], [1, 2 * a, a * a]))["Peak"]

    assert (owlad.diff(peak)(1.0), owlad.grad(peak)(1.0)) == pytest.approx((-1 / np.e, -1 / np.e))
    report = control.sensitivity(lambda a: control.step_info(control.tf(a, [1, a])), {"a": 2.0})
    assert report.elasticity["RiseTime"]["a"] == pytest.approx(-1)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"RiseTimeLimits": (10, 90)}, "two rising fractions"),
        ({"SettlingTimeThreshold": 2}, "must be a fraction"),
        ({"T": -1}, "positive, finite time"),
        ({"yfinal": [1, 2]}, "final_output has shape"),
        ({"threshold": 0.1}, "no argument 'threshold'"),
    ],
)
def test_bad_input(keywords, message):
    with pytest.raises(OwladError, match=message):
        control.step_info(control.tf(1, [1, 1]), **keywords)
