"""Programs for R ranks, each with a twin that computes all the ranks' results in one process.

A program is ``(before, collective, after)``. Rank r computes ``after(r, x, collective(before(r, x)))``,
and the twin does the same with plain NumPy in place of the collective.
"""

import numpy as np

from owlad import distributed

COLLECTIVES = {
    "all_gather": (distributed.all_gather, lambda xs, r: xs),
    "reduce_scatter": (distributed.reduce_scatter, lambda xs, r: np.split(xs.sum(axis=0), len(xs))[r]),
    "all_to_all": (distributed.all_to_all, lambda xs, r: xs[:, r]),
    "all_reduce": (distributed.all_reduce, lambda xs, r: xs.sum(axis=0)),
    "broadcast": (lambda x, comm: distributed.broadcast(x, 1, comm), lambda xs, r: xs[1]),
}


def weighted(r, x, y):
    weights = np.cos(np.arange(y.size) + r).reshape(y.shape)
    return np.sum(np.sin(y) * weights) * x[0, 1]


def curved(r, x):
    return np.sin(x * (r + 1) / 2) * x[0, 0]


def constant(x):
    return np.full(x.shape, 0.3, x.dtype)


STYLES = {
    "all alike": (curved, weighted),
    "one rank ignores the result": (curved, lambda r, x, y: weighted(r, x, y) if r else np.sum(x**3)),
    "one rank returns a constant": (curved, lambda r, x, y: weighted(r, x, y) if r != 1 else 2.0),
    "one rank is linear": (lambda r, x: curved(r, x) if r else x, lambda r, x, y: weighted(r, x, y) if r else y.sum()),
    "one rank is traced": (lambda r, x: curved(r, x) if r == 1 else constant(x), weighted),
    "one rank is constant": (
        lambda r, x: curved(r, x) if r else constant(x),
        lambda r, x, y: weighted(r, x, y) if r else 1.0,
    ),
    "one rank masks": (curved, lambda r, x, y: np.sum(np.where(r > 0, y**3, 0))),
}


def program(collective, style, comm=None):
    """This rank's function of its own x, and the twin's of every rank's, stacked."""
    (real, plain), (before, after) = COLLECTIVES[collective], STYLES[style]
    rank = distributed.rank(comm)

    def twin(xs):
        sent = np.stack([before(r, x) for r, x in enumerate(xs)])
        return np.stack([after(r, x, plain(sent, r)) for r, x in enumerate(xs)])

    return lambda x: after(rank, x, real(before(rank, x), comm)), twin
