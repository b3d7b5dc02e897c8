"""Records for sparse matrices with traced entries, against dense NumPy."""

import numpy as np
import scipy.linalg
import scipy.sparse

from owlad.scipy.sparse import linalg
from owlad.sparse.matrix import with_data
from tests.table import Record

ROWS, COLUMNS = np.array([0, 2, 1, 0, 2, 3, 0, 3, 1]), np.array([0, 2, 1, 2, 0, 3, 0, 1, 3])
TEMPLATE = scipy.sparse.coo_array((np.ones(9), (ROWS, COLUMNS)))


def dense(data):
    a = np.zeros((4, 4), data.dtype)
    np.add.at(a, (ROWS, COLUMNS), data)
    return a


def products(a, x):
    return a @ x, x.T @ a


def dominant(data):
    return data + np.array([4, 9, 14, 0, 0, 20, 4, 0, 0], data.dtype)


def iterative(data, b):
    tolerance = 1e-6 if b.dtype == np.float32 else 1e-14
    return linalg.gmres(with_data(TEMPLATE, dominant(data)), b, rtol=tolerance)[0]


def modes(eigsh, a, m):
    w, v = eigsh(a + a.T, m @ m.T)
    return w, v**2


def largest(a, m):
    return linalg.eigsh(a, 1, m, which="LA")


def dense_largest(a, m):
    w, v = scipy.linalg.eigh(a, m)
    return w[-1:], v[:, -1:]


CONSTANT = dense(dominant(np.ones(9)))
FACTORS = linalg.splu(scipy.sparse.csc_array(CONSTANT))
WEIGHTS = np.array([1, 1, 1, 0.1, 0.1, 1, 1, 0.1, 0.1])

RECORDS = [
    Record(
        "traced sparse product",
        lambda data, x: products(with_data(TEMPLATE, data), x),
        lambda data, x: products(dense(data), x),
        [((9,), (4, 2)), ((9,), (4,))],
        complex=True,
    ),
    Record(
        "spsolve",
        lambda data, b: linalg.spsolve(with_data(TEMPLATE, dominant(data)).tocsc(), b),
        lambda data, b: np.linalg.solve(dense(dominant(data)), b),
        [((9,), (4, 2)), ((9,), (4,))],
        complex=True,
    ),
    Record("SuperLU", FACTORS.solve, lambda b: np.linalg.solve(CONSTANT, b), [((4, 2),), ((4,),)], single=False),
    Record(
        "gmres",
        iterative,
        lambda data, b: np.linalg.solve(dense(dominant(data)), b),
        [((9,), (4,))],
        complex=True,
        order=2,
    ),
    Record(
        "eigsh",
        lambda a, m: modes(largest, with_data(TEMPLATE, dominant(a)), with_data(TEMPLATE, WEIGHTS * m)),
        lambda a, m: modes(dense_largest, dense(dominant(a)), dense(WEIGHTS * m)),
        [((9,), (9,))],
        domain=(1.0, 1.2),
        single=False,
        order=2,
    ),
]
