"""The bandwidth, the distance from −1, disk margins, and norms that pass through unstable points."""

import mpmath
import numpy as np
import pytest

import owlad
from owlad import control
from owlad.control import bandwidth, disk_margins, hinf_norm, ss, stability_margins, tf
from tests.control.helpers import check_derivatives, close, ct, random_system

CONDITIONAL = ct.tf([10, 20, 10], [0.01, 0.2, 1, 0, 0, 0])
RESONANT = ct.tf([0.3], [1, 0.1, 1, 0]) * ct.tf([-1, 4], [1, 4])
OMEGA = np.geomspace(0.11, 100, 40)


@pytest.mark.parametrize("options", [{}, {"returnall": True}, {"epsw": 0.9}, {"returnall": True, "epsw": 2.0}])
@pytest.mark.parametrize("loop", [CONDITIONAL, RESONANT, ct.tf(2, [1, 3, 2, 0]), ct.tf(0.5, [1, 1])])
def test_stability_margins_agree_with_python_control(loop, options):
    for got, expected in zip(stability_margins(loop, **options), ct.stability_margins(loop, **options), strict=True):
        close(got, expected, 1e-7)


def test_an_end_of_the_axis_can_be_closest():
    close(stability_margins(tf(1.5, [1, -1]))[2::3], (0.5, 0))
    close(stability_margins(tf([-0.5, 1], [1, 1]))[2::3], (0.5, np.inf))
    close(stability_margins(tf(1, [1, -1], 0.5))[2::3], (0.5, 2 * np.pi))
    close(stability_margins(tf(1, [1, -1], 0.5), epsw=7)[2::3], (np.inf, np.nan))


def closest(a):
    """The distance from −1 of 1 / (s² + as), and its frequency."""
    x = (1 + mpmath.sqrt(1 + 2 * a * a)) / 2
    return mpmath.sqrt(1 + (1 - 2 * x) / (x * x + a * a * x)), mpmath.sqrt(x)


def first_order_bandwidth(a):
    return a * mpmath.sqrt(10 ** mpmath.mpf("0.3") - 1)


@pytest.mark.parametrize(
    ("metric", "exact"),
    [
        (lambda a: stability_margins(tf(1, [1, a, 0]))[2], lambda a: closest(a)[0]),
        (lambda a: stability_margins(tf(1, [1, a, 0]), returnall=True)[5][0], lambda a: closest(a)[1]),
        (lambda a: disk_margins(tf(1, [1, a, 0]), skew=1)[0], lambda a: closest(a)[0]),
        (lambda a: bandwidth(tf(-2, [1, a])), first_order_bandwidth),
        (
            lambda a: bandwidth(control.c2d(tf(2, [1, 1]), a, "tustin")),
            lambda a: 2 / a * mpmath.atan(first_order_bandwidth(a) / 2),
        ),
    ],
    ids=["distance", "its frequency", "disk", "bandwidth", "sampled bandwidth"],
)
def test_derivatives(metric, exact):
    check_derivatives(metric, exact, 0.8, order=3)


def test_a_batch_is_padded_to_its_most_crossovers():
    def crossovers(k):
        return stability_margins(tf(k, [1, 0.1, 1, 0]), returnall=True)[1::3]

    pm, wgc = owlad.vmap(crossovers)(np.array([0.3, 2.0]))
    close((pm[0], wgc[0]), crossovers(0.3))
    close(pm[1], [crossovers(2.0)[0][0], np.inf, np.inf])
    close(wgc[1], [crossovers(2.0)[1][0], np.nan, np.nan])
    compiled = owlad.jit(crossovers, "numpy")
    for k in (0.3, 0.31, 2.0):
        close(compiled(k), crossovers(k))


@pytest.mark.parametrize("dbdrop", [-3, -20.0])
@pytest.mark.parametrize(
    "sys",
    [ct.tf(1, [1, 0.2, 1]), ct.tf(1e12, [1, 1e6, 1e12]), ct.tf([1, 0.01, 1], [1, 1, 1]) * ct.tf(50, [1, 50])],
    ids=["resonant", "fast", "notched"],
)
def test_bandwidth_agrees_with_python_control(sys, dbdrop):
    close(bandwidth(sys, dbdrop), ct.bandwidth(sys, dbdrop), 1e-8)


def test_bandwidth_where_there_is_none():
    assert np.isnan(bandwidth(tf(1, [1, 0])))
    assert [bandwidth(sys) for sys in (tf([1, 1], [1, 1.1]), tf([1, 0], [1, 1]), tf(2, 1))] == [np.inf] * 3
    slopes = owlad.vmap(owlad.grad(lambda d: bandwidth(tf([d, 1], [1, 1]))))(np.array([0.0, 0.9]))
    close(slopes, [0, 0])


PAIR = ct.ss([[0, 10], [-10, 0]], np.eye(2), [[1, 10], [-10, 1]], 0) * ct.ss([], [], [], [[1, -2], [0, 1]])


@pytest.mark.parametrize("returnall", [False, True])
@pytest.mark.parametrize("skew", [0.0, 1.0, -0.4])
@pytest.mark.parametrize(
    "loop",
    [ct.tf(25, [1, 10, 10, 10]), ct.c2d(ct.tf(2, [1, 1, 0]), 0.03), PAIR, 0.1 * random_system(1, 4, 2, 2)],
    ids=["one", "sampled", "satellite", "two"],
)
def test_disk_margins_agree_with_python_control(loop, skew, returnall):
    if not loop.issiso():
        pytest.importorskip("slycot")
    expected = ct.disk_margins(loop, OMEGA, skew, returnall)
    np.testing.assert_allclose(disk_margins(loop, OMEGA, skew, returnall), expected, rtol=1e-6)


def test_the_exact_disk_margin_is_the_limit_of_a_fine_grid():
    loop = ct.tf(25, [1, 10, 10, 10])
    close(disk_margins(loop), disk_margins(loop, np.linspace(1, 3, 20_000)), 1e-7)


def test_disk_margins_of_two_loops_have_derivatives():
    sys = 0.1 * random_system(1, 4, 2, 2)
    owlad.check_grads(lambda B, skew: disk_margins(ss(sys.A, B, sys.C, sys.D), OMEGA[::8], skew)[0], (sys.B, 0.3), 2)
    with pytest.warns(owlad.DerivativeWarning, match="equally"):
        owlad.grad(lambda k: disk_margins(ss(-np.eye(2), np.diag([1, k]), np.eye(2)), OMEGA)[0])(1.0)


@pytest.mark.parametrize("omega", [None, [1.0, np.sqrt(3)]])
def test_an_unstable_loop_has_no_disk_margin(omega):
    def margins(k):
        return np.stack(disk_margins(tf(k, [1, 3, 3, 1]), omega))

    gains = np.array([2.0, 8.0, 20.0])
    close(owlad.vmap(margins)(gains), [margins(2.0), [0, 0, 0], [0, 0, 0]])
    close(owlad.vmap(owlad.jacobian(margins))(gains), [owlad.jacobian(margins)(2.0), [0, 0, 0], [0, 0, 0]])


@pytest.mark.parametrize("dt", [0, 0.1])
def test_a_batch_passes_through_unstable_points(dt):
    def norm(a, gain=1.0):
        return hinf_norm(tf(gain, [1, a - bool(dt)], dt), unstable="inf") ** 2

    a = np.array([0.5, 0.0, -0.5])
    close(owlad.vmap(norm)(a), [4, np.inf, np.inf])
    close(owlad.vmap(owlad.grad(norm))(a), [-16, 0, 0])
    close(owlad.grad(lambda gain: np.sum(np.minimum(owlad.vmap(lambda a: norm(a, gain))(a), 10)))(1.0), 8)
    compiled = owlad.jit(owlad.value_and_grad(norm), "numpy")
    close([compiled(x) for x in a], [(4, -16), (np.inf, 0), (np.inf, 0)])
    close(owlad.taylor(lambda a: hinf_norm(tf(1, [1, a - bool(dt)], dt), "inf"), -0.5, 2), [np.inf, 0, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hinf_norm(tf(1, [1, -1])), "hinf_norm: the system is unstable"),
        (lambda: hinf_norm(tf(1, [1, 1]), unstable="nan"), "'raise' or 'inf'"),
        (lambda: hinf_norm(ss(np.nan, 1, 1), unstable="inf"), "NaN"),
        (lambda: bandwidth(tf(1, [1, 1]), 3), "negative number"),
        (lambda: bandwidth(random_system(0)), "bandwidth: .* one input and one output"),
        (lambda: stability_margins(random_system(0)), "stability_margins: .* one input and one output"),
        (lambda: stability_margins(CONDITIONAL, epsw=-1), "epsw"),
        (lambda: stability_margins(CONDITIONAL, method="grid"), "method"),
        (lambda: disk_margins(random_system(0), OMEGA), "as many outputs as inputs"),
        (lambda: disk_margins(random_system(0, 4, 3, 3), OMEGA), "structured singular value"),
        (lambda: disk_margins(PAIR), "give the frequencies"),
        (lambda: disk_margins(CONDITIONAL, skew=[0, 1]), "one finite number"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(owlad.OwladError, match=message):
        call()
