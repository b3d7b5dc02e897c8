"""Records for the solvers, on problems with closed forms."""

import numpy as np

from owlad.solvers import fixed_point, odeint, quad, root
from owlad.solvers.undefined import _spoiled, _undefined
from tests.table import Record


def decay(k, y0):
    return odeint(lambda y, t: -k * y, y0, [0.0, 0.1, 0.2], method="DOP853")


RECORDS = [
    Record(
        "root",
        lambda p, q: root(lambda x, q: x * x * q - p, np.ones_like(p), (q,)),
        lambda p, q: np.sqrt(p / q),
        [((2, 3), ()), ((), ())],
        domain=(0.5, 2.0),
        complex=True,
    ),
    Record("no_adjoint", lambda x: np.sin(x) + _spoiled(np.zeros(x.shape, x.dtype), x), np.sin, [((2, 3),), ((),)]),
    Record("no_derivative", lambda x: _undefined(np.sin(x), 1.0), np.sin, [((2, 3),), ((),)]),
    Record(
        "fixed_point",
        lambda p: fixed_point(lambda x: (x + p / x) / 2, np.ones_like(p)),
        np.sqrt,
        [((2,),)],
        domain=(0.5, 2.0),
        order=2,
    ),
    Record(
        "quad",
        lambda k, a, b: quad(lambda x: np.cos(k * x), a, b),
        lambda k, a, b: (np.sin(k * b) - np.sin(k * a)) / k,
        [((2,), (), ())],
        domain=(0.5, 2.0),
        order=2,
    ),
    Record(
        "odeint",
        decay,
        lambda k, y0: np.stack([y0 * np.exp(-k * t) for t in (0.0, 0.1, 0.2)]),
        [((), (2,))],
        domain=(0.5, 2.0),
        order=2,
    ),
]
