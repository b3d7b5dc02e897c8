"""Zeros, minimal realisations, conversion to a transfer function, and matched sampling."""

import mpmath
import numpy as np
import pytest

import owlad
from owlad import control
from tests.control.helpers import check_derivatives, close, ct, random_system
from tests.control.lti.test_scales import same_roots

s = control.tf("s")


def turned(sys, seed=0):
    """The system in states in which no entry is zero."""
    turn = np.linalg.qr(np.random.default_rng(seed).normal(size=sys.A.shape))[0]
    return control.ss(turn @ sys.A @ turn.T, turn @ sys.B, sys.C @ turn.T, sys.D, sys.dt)


@pytest.mark.parametrize("direct", [True, False])
@pytest.mark.parametrize(("size", "dt"), [(1, 0), (2, 0.1), (3, 0)])
def test_zeros_of_square_systems(size, dt, direct):
    for seed in range(4):
        sys = random_system(seed, 6, size, size, dt, direct)
        expected = ct.zeros(sys)
        same_roots(control.zeros(sys), expected[np.abs(expected) < 1e6])


def test_zeros_at_a_high_relative_degree_and_from_sampling():
    same_roots(turned(control.zpk([-3], -np.arange(1.0, 7) / 2 - 0.1, 2)).zeros(), np.array([-3.0]))
    same_roots(control.zeros(control.c2d(1 / s**5, 1e-4)), np.roots([1, 26, 66, 26, 1]))  # An Eulerian polynomial.
    assert control.zeros(random_system(0, 4, 2, 3)).size == control.zeros(0 * s).size == 0


@pytest.mark.parametrize("shape", [(2, 2), (3, 2), (1, 3)])
def test_derivatives_of_a_multivariable_zero(shape):
    plant = random_system(1, 2, *shape)

    def zero(a):
        filters = control.append((s + a**3) / (s + 9), *[1] * (min(shape) - 1))
        zeros = control.zeros(plant * filters if shape[0] > 1 else filters * plant)
        return zeros[np.argmin(np.abs(zeros + 3.375))].real

    check_derivatives(zero, lambda a: -(a**3), 1.5, order=3)
    close(owlad.jit(owlad.vmap(owlad.grad(zero)), backend="numpy")(np.array([1.5, 1.51])), [-6.75, -6.8403])


def test_a_finite_zero_depends_on_a_coefficient_that_is_zero():
    check_derivatives(lambda d: (2 + 1 / s + d * s).zeros()[0].real, lambda d: -1 / (1 + mpmath.sqrt(1 - d)), 0.0, 3)


def test_repeated_roots():
    close(owlad.jacobian(lambda a: ((s + a) ** 2 / (s + 2 * a) ** 3).poles().real)(1.0), [-2, -2, -2])
    with pytest.warns(owlad.DerivativeWarning, match="zero is repeated"):
        slopes = owlad.diff(
            lambda a: control.ss(control.tf(np.polymul([1, 2, a], [1, 3 * a]), [1, 0, 0, 0, 1])).zeros()
        )(1.0)
    close(slopes.real, [-3, np.nan, np.nan])


def test_traced_roots():
    def gain(b):
        return control.dcgain(control.zpk([-b - 1], [-1 + 1j * b, -2, -1 - 1j * b], 2))

    for b in (0.0, 0.5):
        check_derivatives(gain, lambda b: (b + 1) / (1 + b * b), b, order=3)
    close(owlad.jit(owlad.vmap(gain), backend="numpy")(np.array([0.0, 2.0])), [1, 0.6])


@pytest.mark.parametrize("dt", [0, 0.1])
def test_minreal_in_state_space(dt):
    for seed in range(5):
        G, hidden = control.ss(random_system(seed, 3, 2, 2, dt)), control.ss(random_system(seed + 9, 2, 2, 2, dt))
        for padded, factor in ((G + G, 2), (turned(G + 0 * hidden + hidden * 0), 1), (turned(G - 3 * G), -2)):
            reduced = control.minreal(padded)
            assert reduced.nstates == 3
            close(reduced(0.3 + 1j), factor * G(0.3 + 1j))
        assert control.ss(control.tf(control.tf(G).num, control.tf(G).den, dt)).nstates == 3


def test_minreal_with_poles_in_clusters():
    G = control.ss(np.diag([-1, -1.01, -1.02, -3, -3.001, -0.2]), np.ones(6), np.arange(1.0, 7))
    same_roots(control.minreal(turned(G) + turned(G)).poles(), np.diag(G.A))


@pytest.mark.parametrize("w", [1e-3, 1.0, 1e6])
def test_minreal_of_transfer_functions(w):
    common = np.poly(w * np.array([0, -1, -1, -1, -2 + 5j, -2 - 5j]))
    G = control.tf(np.polymul(common, [1, 3 * w]), np.polymul(common, [1, w, 4 * w * w]))
    for reduced in (G.minreal(), 1 / (1 / G).minreal()):
        np.testing.assert_allclose(reduced.den[0][0] / reduced.num[0][0][0], [1, w, 4 * w * w], rtol=1e-7)
    near = (s + w) / (s + 1.00001 * w) / (s + 1e6 * w)
    assert (near.minreal().nstates, near.minreal(1e-3).nstates) == (2, 1)


def test_minreal_has_derivatives_while_a_pole_goes_on_cancelling():
    def pole(a):
        sys = control.tf([1, a + 5, 5 * a], ((s + a) * (s + a**3) * (s + 7)).num[0][0])
        return control.minreal(sys).den[0][0][-1] + np.max(control.minreal(turned(sys)).poles().real)

    check_derivatives(pole, lambda a: 6 * a**3, 1.5, order=3)
    close(owlad.jit(owlad.vmap(owlad.grad(pole)), backend="numpy")(np.array([0.5, 1.5])), [4.5, 40.5])


def test_minreal_removes_an_unstable_pole_that_traced_entries_repeat():
    def norm(a):
        plant = control.minreal(control.ss(control.tf([[[1], [2]], [[3], [6]]], [1, -a])))
        return control.h2_norm(control.feedback(plant))

    # 5 / √(7 − a), whose coefficients are binomial.
    close(owlad.taylor(norm, 1.0, 3), 5 / np.sqrt(6) * np.array([1, 1 / 12, 3 / 8 / 36, 5 / 16 / 216]), 1e-8)
    close(owlad.hessian(norm)(1.0), 15 / 4 / 6**2.5, 1e-8)


def test_coefficients_of_a_traced_system_with_repeated_and_distant_poles():
    def coefficients(a):
        G = control.tf(control.ss((s + a) / (s + a * a) ** 2 / (s + 1e6)))
        return np.concatenate([G.num[0][0], G.den[0][0]])

    np.testing.assert_allclose(owlad.diff(coefficients)(1.0), [0, 0, 1, 0, 4, 4e6 + 4, 4e6], rtol=1e-9, atol=1e-8)
    check_derivatives(
        lambda a: (1 / control.ss([[0, 1], [-a, -1]], [0, a], [1, 0]))(1.0).real, lambda a: 1 + 2 / a, 2.0, 3
    )


def test_matched():
    G = ct.tf([1, 2], [1, 3, 4.5, 2])
    got, expected = control.c2d(G, 0.1, "matched"), ct.c2d(G, 0.1, "matched")
    close(got.num, expected.num)
    close(control.ss(G).sample(0.1, "matched").den, expected.den)
    close(control.c2d(2 / s, 0.1, "matched")(3.0), 0.1)

    def gain(a):
        return control.c2d(control.tf([1, 1], [1, 2 * a, a * a]), a / 5, "matched")(2.0).real

    def exact(a):
        zero, pole = mpmath.exp(-a / 5), mpmath.exp(-a * a / 5)
        return (2 - zero) / (1 - zero) * ((1 - pole) / (2 - pole) / a) ** 2

    check_derivatives(gain, exact, 1.5, order=3)
    with pytest.raises(owlad.OwladError, match="one input and one output"):
        control.c2d(control.append(G, G), 0.1, "matched")
