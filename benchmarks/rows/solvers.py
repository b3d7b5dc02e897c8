"""Derivatives through a solver, against CasADi's CVODES and differences through SciPy, at the same tolerances."""

import timeit
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.integrate
import scipy.optimize

import owlad
from benchmarks.harness import Peer, Row
from owlad import solvers

PLAIN = {
    "odeint": partial(scipy.integrate.odeint, rtol=1e-11, atol=1e-13, mxstep=10**5),
    "quad": lambda f, a, b: scipy.integrate.quad(f, a, b, epsabs=0, epsrel=1e-11)[0],
    "root": lambda f, x0: scipy.optimize.root(f, x0, tol=1e-13).x,
}


def forced_pendulum(odeint, p):
    rates = np.linspace(1, 3, len(p))

    def slope(y, t):
        return [y[1], p @ np.cos(rates * t) - np.sin(y[0]) - 0.1 * y[1]]

    return np.sum(odeint(slope, [1.0, 0.0], np.linspace(0, 5, 21)) ** 2)


def partition_function(quad, p):
    rates = np.linspace(1, 3, len(p))
    return quad(lambda x: np.exp(p @ np.cos(rates * x)), 0, 5)


def equilibrium(root, p):
    mixing = np.cos(np.outer(np.arange(10), np.arange(len(p))))
    load = mixing @ p
    return np.sum(root(lambda x: x + x**3 + 0.3 * np.roll(x, 1) - load, np.zeros(10)) ** 2)


def differences(f, p, h=1e-4):
    return np.array([f(p + step) - f(p - step) for step in h * np.eye(len(p))]) / (2 * h)


RTOL, ATOL = 1e-8, 1e-10


class Fit(NamedTuple):
    """An ODE, the times at which it is observed, and the parameters at which the misfit is differentiated."""

    slope: Any
    start: list[float]
    times: np.ndarray
    p: np.ndarray

    def data(self):
        return PLAIN["odeint"](self.slope, self.start, self.times, (1.1 * self.p,))[1:]


def robertson(y, t, k):
    decay, pairing, exchange = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return [exchange - decay, decay - pairing - exchange, pairing]


def predators(y, t, p):
    return [p[0] * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1]]


STIFF = Fit(robertson, [1.0, 0.0, 0.0], np.append(0, np.logspace(-2, 3, 20)), np.array([0.04, 3e7, 1e4]))
CYCLIC = Fit(predators, [1.0, 1.0], np.linspace(0, 10, 21), np.array([1.5, 1.0, 3.0, 1.0]))


def in_owlad(fit, transform):
    data = fit.data()

    def misfit(p):
        return np.sum((solvers.odeint(fit.slope, fit.start, fit.times, (p,), RTOL, ATOL)[1:] - data) ** 2)

    return partial(transform(misfit), fit.p)


def in_casadi(fit, order):
    """The derivative through CVODES, with its gradient by sensitivities or by the adjoint, whichever is quicker."""
    import casadi

    y, k, p = casadi.SX.sym("y", len(fit.start)), casadi.SX.sym("k", len(fit.p)), casadi.MX.sym("p", len(fit.p))
    equation = {"x": y, "p": k, "ode": casadi.vertcat(*fit.slope(y, 0, k))}
    solve = casadi.integrator("solve", "cvodes", equation, 0, fit.times[1:], {"reltol": RTOL, "abstol": ATOL})
    misfit = casadi.sumsqr(solve(x0=fit.start, p=p)["xf"] - fit.data().T)

    def without(mode):
        gradient = casadi.jacobian(misfit, p, {f"allow_{mode}": False})
        result = gradient if order == 1 else casadi.jacobian(gradient, p, {"allow_reverse": False})
        function = casadi.Function("derivative", [p], [result])
        return lambda: function(fit.p).full().squeeze()

    return min(map(without, ("reverse", "forward")), key=lambda run: min(timeit.repeat(run, number=1, repeat=3)))


def fits():
    compiled = {1: lambda f: owlad.jit(owlad.grad(f)), 2: lambda f: owlad.jit(owlad.hessian(f))}
    for workload, fit, transform, order, bar in [
        ("jit(grad) of a fit of Robertson's problem", STIFF, compiled[1], 1, 1.0),
        ("jit(grad) of a fit of predators and prey", CYCLIC, compiled[1], 1, 1.0),
        ("jit(hessian) of a fit of predators and prey", CYCLIC, compiled[2], 2, 1.0),
        ("grad of a fit of Robertson's problem", STIFF, owlad.grad, 1, 20),
        ("grad of a fit of predators and prey", CYCLIC, owlad.grad, 1, 20),
    ]:
        peer = Peer("CasADi's CVODES", partial(in_casadi, fit, order), bar)
        yield Row("solvers", workload, partial(in_owlad, fit, transform), [peer], 1e-4)


def rows(tiny):
    yield from fits()
    p = np.full(count := 3 if tiny else 1000, 1 / count)
    for name, workload in {"odeint": forced_pendulum, "quad": partition_function, "root": equilibrium}.items():
        ours = partial(owlad.grad(partial(workload, getattr(solvers, name))), p)
        theirs = partial(differences, partial(workload, PLAIN[name]), p)
        peer = Peer("SciPy, central differences", lambda run=theirs: run)
        yield Row("solvers", f"{name}, gradient in {count:,} parameters", lambda run=ours: run, [peer], 1e-5, 3)
