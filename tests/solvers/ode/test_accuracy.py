"""Derivatives through relaxation jumps, from singular points, and at late times."""

import numpy as np
import pytest
import scipy.integrate

import owlad
from owlad.errors import ConvergenceError
from owlad.solvers import odeint
from tests.solvers.modes import close


def van_der_pol(y, t, mu, force):
    return [y[1], np.mean(mu) * (1 - y[0] ** 2) * y[1] - y[0] + force * np.sin(t / 50)]


@pytest.mark.parametrize(("end", "force"), [(1000.0, 0.0), (1700.0, 0.3)])
def test_a_relaxation_oscillator_by_sensitivities_and_by_the_adjoint(end, force):
    def by_scipy(mu):
        def f(y, t):
            return [y[1], mu * (1 - y[0] ** 2) * y[1] - y[0] + force * np.sin(t / 50)]

        return scipy.integrate.odeint(f, [2.0, 0.0], [0, end], rtol=1e-13, atol=1e-17, mxstep=10**6)[-1, 0]

    def solved(mu):
        return odeint(van_der_pol, [2.0, 0.0], [0, end], (mu, force))[-1, 0]

    slope = np.dot([1, -8, 8, -1], [by_scipy(1000 + h) for h in (-0.4, -0.2, 0.2, 0.4)]) / 2.4
    close(owlad.grad(solved)(1000.0), slope, 5e-8)
    close(owlad.grad(solved)(np.full(200, 1000.0)).sum(), slope, 5e-8)


def final(f, y0, end=2.0):
    return odeint(f, y0, [0, end])[-1, -1]


SINGULAR = {
    "a power's exponent": (lambda n: final(lambda y, t: [1.0, y[0] ** n], [0, 0]), lambda n: 2 ** (n + 1) / (n + 1)),
    "a root of a ramp": (lambda k: final(lambda y, t: [k, np.sqrt(y[0])], [0, 0]), lambda k: np.sqrt(8 * k) * 2 / 3),
    "from rest": (
        lambda k: final(lambda y, t: [y[1], 2 * k, y[0] ** 0.7], [0, 0, 0]),
        lambda k: k**0.7 * 2**2.4 / 2.4,
    ),
    "away from zero": (lambda k: final(lambda y, t: [k, np.sqrt(y[0] - 1)], [1, 0]), lambda k: np.sqrt(8 * k) * 2 / 3),
    "an entry that stays there": (
        lambda k: final(lambda y, t: [-k * y[0], k * k + y[0] ** k], [0, 0]),
        lambda k: 2 * k * k,
    ),
    "an infinite operand": (
        lambda k: final(lambda y, t: [1.0, 1 / (1 + k / y[0])], [0, 0]),
        lambda k: 2 - k * np.log(1 + 2 / k),
    ),
}


@pytest.mark.parametrize("transform", [owlad.diff, owlad.grad, owlad.hessian])
@pytest.mark.parametrize("name", SINGULAR)
def test_a_singular_start(name, transform):
    solved, exact = SINGULAR[name]
    close(transform(solved)(0.7), transform(exact)(0.7), 1e-7)


def test_a_singular_start_on_the_adjoint_path():
    by_parts = owlad.grad(lambda n: final(lambda y, t: [1.0, y[0] ** n.sum()], [0, 0]))(np.full(200, 0.0035))
    close(by_parts, np.full(200, 2**1.7 * (np.log(2) / 1.7 - 1 / 1.7**2)), 1e-7)


def test_moving_a_singular_start_is_right_or_loud():
    close(owlad.diff(lambda a: final(lambda y, t: [1.0, np.sqrt(y[0])], [a, 0]))(0.0), np.sqrt(2), 1e-7)
    for f in (
        lambda p: final(lambda y, t: [0.0, np.sqrt(y[0])], [p, 0]),
        lambda p: final(lambda y, t: np.sqrt(y) + p, 0),
    ):
        with pytest.raises(ConvergenceError):
            owlad.diff(f)(0.0)


@pytest.mark.parametrize("size", [1, 200])
@pytest.mark.parametrize("span", [2.0**-20, 64.0])
def test_a_late_start(span, size):
    by_rate = owlad.grad(lambda k: odeint(lambda y, t: -k.sum() * y**2, 1.0, [1.7e9, 1.7e9 + span])[-1, 0])
    close(by_rate(np.full(size, 1 / size)), np.full(size, -span / (1 + span) ** 2))
