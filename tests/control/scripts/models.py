"""Systems of python-control's that depend on two parameters."""

import numpy as np

from tests.control.helpers import ct

s = ct.tf("s")
FREQUENCIES = np.logspace(-1, 1, 7)


def resonance(p):
    return ct.tf([p[0]], [1, 2 * p[1], 1])


def loop(p):
    return (p[0] + p[1] / s + s * p[1] / 10) * ct.tf(1, [1, 3, 3.5, 1]) * ct.tf(*ct.pade(p[0] / 5, 2))


def spring(p):
    return ct.ss([[0, 1], [-p[0], -p[1]]], [[0], [1]], [[1, 0]], 0)


def mimo(p):
    A, B, C = [[-1, p[0], 0], [-2, -p[1], 1], [0, 0.5, -3]], [[1, 0], [0, p[0]], [1, 1]], [[1, 0, 0], [0, p[1], 1]]
    return ct.StateSpace(A, B, C, [[0, 0.1], [0, 0]], inputs=["a", "b"], outputs=["c", "d"])


def ratios(p):
    return ct.tf([[[p[0]], [1, 2]], [[3], [p[1], 1]]], [[[1, 1], [1, p[1], 4]], [[1, p[0]], [1, 2, 5]]])


def coefficients(sys):
    return sys.num[0][0], sys.den[0][0]


def matrices(sys):
    return sys.A, sys.B, sys.C, sys.D
