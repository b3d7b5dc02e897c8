"""Functions to explain."""

import numpy as np

import owlad
from owlad import control
from owlad.builders import build_siao, build_siso
from owlad.linalg import care

MARKUP = '</script><b id="bold">"a" \\N &amp; $title <!-- é\n'


def textbook(x1, x2):
    return np.log(x1) + x1 * x2 - np.sin(x2)


def logistic(x, r):
    for _ in range(500):
        x = r * x * (1 - x)
    return x


def doubling(label):
    return build_siso(label, lambda a: 2 * a, lambda cp, ap, at: 2 * at, lambda ap, cp, ca: 2 * ca)


def with_markup(p):
    return doubling(MARKUP)(p[MARKUP])  # </li><b id="bold">


sincos = build_siao(
    "sincos",
    lambda a: (np.sin(a), np.cos(a)),
    lambda cp, ap, at: (cp[1] * at, -cp[0] * at),
    lambda ap, cp, ca: cp[1] * ca[0] - cp[0] * ca[1],
)


PLANT = np.array([[0.0, 1.0], [-2.0, -0.3]]), np.array([[0.0], [1.0]]), np.eye(2), np.eye(1)


def lqr_cost(A, B, Q, R):
    return np.trace(care(A, B, Q, R))


def spring_cost(mass, damping, stiffness, gain):
    A = np.array([[0, 1], [-stiffness / mass, -damping / mass]])
    _K, S, _E = control.lqr(A, [0, gain / mass], np.eye(2), 1)
    return np.trace(S)


_rng = np.random.default_rng(0)
DATA, TARGETS = _rng.normal(size=(8, 3)), _rng.normal(size=(8, 1))
WEIGHTS = _rng.normal(size=(3, 4)), _rng.normal(size=4), _rng.normal(size=(4, 1)), np.zeros(1)


def network(W1, b1, W2, b2):
    hidden = np.maximum(DATA @ W1 + b1, 0)
    return np.mean((hidden @ W2 + b2 - TARGETS) ** 2)


def looped(x, r):
    return owlad.fori_loop(0, 200, lambda i, x: r * x * (1 - x), x) ** 2
