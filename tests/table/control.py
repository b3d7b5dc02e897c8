"""Records for owlad.control's own ops. The references are closed forms and dense searches."""

import numpy as np
import scipy.optimize
import scipy.signal

from owlad import control
from owlad.control.frequency.response import reduced
from tests.table import Record

A = np.array([[-0.3, 1.1], [-0.9, -0.2]])
B = np.array([[1.0, 0.3], [-0.4, 0.8]])
C = np.array([[0.5, 1.0], [1.2, -0.3], [0.1, 0.4]])


def peak(A, B):
    def gain(omega):
        return np.linalg.norm(C @ np.linalg.solve(1j * omega * np.eye(2) - A, B), 2)

    return A.dtype.type(-scipy.optimize.minimize_scalar(lambda omega: -gain(omega), (0.8, 1.0, 1.2)).fun)


def margins(k):
    """Those of k / (s + 1)³."""
    crossover = np.sqrt(k ** (2 / 3) - 1)
    return 8 / k, 180 - 3 * np.degrees(np.arctan(crossover)), np.sqrt(3, dtype=k.dtype), crossover


def closest(a):
    """The least |1 + L| for L = 1 / (s² + as), where ω² = x."""
    x = (1 + np.sqrt(1 + 2 * a * a)) / 2
    return np.sqrt(1 + (1 - 2 * x) / (x * x + a * a * x))


def resolved(omega, A, B):
    return (C @ np.linalg.solve(1j * omega[:, None, None] * np.eye(2) - A, B)).astype((1j * A).dtype)


def poles(A):
    return control.poles(control.ss(A, [1, 1, 1], [1, 1, 1]))


def filtered(a, u):
    return control.forced_response(control.ss(a, 1, 1, 0, 1), np.arange(4), u)[0]


def placed_polynomial(A, B, p):
    loop = A - B @ control.place(A, B, p)
    return np.stack([np.trace(loop), np.linalg.det(loop), np.sum(A * A) + np.sum(B * B)])


def first_peak(zeta):
    info = control.step_info(control.tf(1, [1, 2 * zeta, 1]))
    return info["PeakTime"], info["Overshoot"]


RECORDS = [
    Record(
        "control.step_info",
        first_peak,
        lambda zeta: (np.pi / np.sqrt(1 - zeta**2), 100 * np.exp(-np.pi * zeta / np.sqrt(1 - zeta**2))),
        [(0.4,)],
        order=1,
    ),
    Record(
        "control.place",
        placed_polynomial,
        lambda A, B, p: np.stack([p.sum(), p.prod(), np.sum(A * A) + np.sum(B * B)]),
        [(A, B, np.array([-1.0, -2.5])), (A, B[:, :1], np.array([-2.0, -2.0]))],
        order=1,
    ),
    Record(
        "control.forced_response",
        filtered,
        lambda a, u: scipy.signal.lfilter([0, 1], [1, -a], u).astype(u.dtype),
        [((), (4,))],
    ),
    Record(
        "control.poles",
        poles,
        np.linalg.eigvals,
        [(np.array([[0.1, 1, 0.3], [-2, -0.5, 0], [0.4, 0.2, -3]]),)],
        order=2,
    ),
    Record(
        "control.hinf_norm",
        lambda A, B: control.hinf_norm(control.ss(A, B, C.astype(A.dtype), 0)),
        peak,
        [(A, B)],
        order=2,
    ),
    Record("control.margin", lambda k: control.margin(control.tf(k, [1, 3, 3, 1])), margins, [(3.0,)], order=2),
    Record(
        "control.stability_margins",
        lambda a: control.stability_margins(control.tf(1, [1, a, 0]))[2],
        closest,
        [(1.5,)],
        order=1,
    ),
    Record(
        "control.hinf_norm of a sampled polynomial",
        lambda a: control.hinf_norm(control.tf(1, [1, -0.2, -0.1, -a], 1.0)),
        lambda a: 1 / (0.7 - a),
        [(0.3,)],
        order=1,
    ),
    Record(
        "control.bandwidth",
        lambda a: control.bandwidth(control.tf(1, [1, a])),
        lambda a: a * (10**0.3 - 1) ** 0.5,
        [(1.5,)],
        order=1,
    ),
    Record(
        "control.disk_margins",
        lambda a: control.disk_margins(control.tf(1, [1, a]), [1.0], skew=1)[0],
        lambda a: np.abs(1 + 1 / (1j + a)),
        [(1.5,)],
        order=1,
    ),
    Record(
        "control.frequency_response",
        lambda omega, A, B: reduced("frequency_response", 1j * omega, A, B, C.astype(A.dtype)),
        resolved,
        [((3,), A, B)],
        order=2,
    ),
    Record(
        "control.h2_norm",
        lambda a: control.h2_norm(control.tf(1, [1, a])),
        lambda a: 1 / np.sqrt(2 * a),
        [(1.5,)],
        order=2,
    ),
    Record(
        "control.zeros",
        lambda b: control.zeros(control.ss(A.astype(b.dtype), b, [1, 2], 1)),
        lambda b: np.sort_complex(np.linalg.eigvals(A.astype(b.dtype) - np.outer(b, np.array([1, 2], b.dtype)))),
        [(np.array([0.3, 0.1]),)],
        order=2,
    ),
    Record(
        "control.minreal",
        lambda a: control.tf(control.minreal(control.ss(-a * np.eye(2, dtype=a.dtype), [1, 2], [1, 1]))).den[0][0],
        lambda a: np.array([1, a], a.dtype),
        [(1.5,)],
        order=2,
    ),
    Record(
        "control.crowded_poles",
        lambda a: control.ss(control.series(control.tf(a, [a, -2 * a, a], 1), control.ss(0, 1, a, 0, 1))).C.sum(),
        lambda a: a,
        [(1.5,)],
        order=2,
    ),
    Record("control.dcgain", lambda a: control.dcgain(control.tf(1, [1, a])), lambda a: 1 / a, [(1.5,)], order=2),
    Record(
        "control.dcgain_limit",
        lambda a: control.dcgain(control.tf([1, 0], [1, a, 0])),
        lambda a: 1 / a,
        [(1.5,)],
        order=2,
    ),
]
