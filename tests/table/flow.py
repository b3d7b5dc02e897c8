"""Records for loops, branches and calls. Each is recorded as a graph, since otherwise it would run as Python."""

import functools

import numpy as np

import owlad
from tests.table import Record


def as_op(f):
    @functools.cache
    def graph(*types):
        return owlad.trace(f, *[np.ones(shape, dtype) for shape, dtype in types])

    return lambda *args: graph(*[(x.shape, x.dtype) for x in args])(*args)


def recurrence(a, xs):
    return owlad.scan(lambda h, x: (np.sin(a * h) + x, h * x), xs[0] / 2, xs)


def recurrence_in_python(a, xs):
    h, ys = xs[0] / 2, []
    for x in xs:
        h, ys = np.sin(a * h) + x, [*ys, h * x]
    return h, np.stack(ys)


def doubling(x):
    return owlad.while_loop(lambda y: np.sum(np.abs(y)) < 9, lambda y: 2 * y + np.sin(x) / 8, x)


def doubling_in_python(x):
    y = x
    while np.sum(np.abs(y)) < 9:
        y = 2 * y + np.sin(x) / 8
    return y


def either(a, x):
    return owlad.cond(a.real > 0, lambda: np.sqrt(a) * x**2, lambda: np.log(-a) * np.sin(x))


RECORDS = [
    Record("loop", as_op(recurrence), recurrence_in_python, [((2,), (3, 2)), ((), (2,))], complex=True),
    Record("loop_with_a_test", as_op(doubling), doubling_in_python, [((2, 3),), ((),)], domain=(0.2, 1), order=2),
    Record(
        "branch",
        as_op(either),
        lambda a, x: np.sqrt(a) * x**2 if a.real > 0 else np.log(-a) * np.sin(x),
        [(1.5, (2, 3)), (-0.7, (2,))],
        complex=True,
    ),
    Record("call", owlad.jit(recurrence_in_python, "numpy"), recurrence_in_python, [((2,), (3, 2))], complex=True),
]
