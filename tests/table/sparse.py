"""Records for sparse matrices with traced entries, against dense NumPy."""

import numpy as np
import scipy.sparse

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


RECORDS = [
    Record(
        "traced sparse product",
        lambda data, x: products(with_data(TEMPLATE, data), x),
        lambda data, x: products(dense(data), x),
        [((9,), (4, 2)), ((9,), (4,))],
        complex=True,
    ),
]
