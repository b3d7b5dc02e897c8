"""A gradient through a solver, against central differences through SciPy at the same tolerance."""

from functools import partial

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


def rows(tiny):
    p = np.full(count := 3 if tiny else 1000, 1 / count)
    for name, workload in {"odeint": forced_pendulum, "quad": partition_function, "root": equilibrium}.items():
        ours = partial(owlad.grad(partial(workload, getattr(solvers, name))), p)
        theirs = partial(differences, partial(workload, PLAIN[name]), p)
        peer = Peer("SciPy, central differences", lambda run=theirs: run)
        yield Row("solvers", f"{name}, gradient in {count:,} parameters", lambda run=ours: run, [peer], 1e-5, 3)
