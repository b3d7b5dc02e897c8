"""The matrix exponential for a system whose poles may be many decades apart."""

import numpy as np

from owlad import linalg
from owlad.core.level import peek
from owlad.core.spec import Value

LOSS = 0.45
"""The share of the slow modes' digits that the usual method may lose. It loses one for each power of ten in M."""


def exponential(M: Value) -> Value:
    """exp(M), for a matrix or a stack of them.

    The usual method squares the exponential for a step that suits the fastest mode. There, a slow mode is 1 plus a
    change that is mostly rounded away. So for a stiff M, each entry of the diagonal is held as its change from 1,
    for as long as that is small.
    """
    size = np.abs(peek(M)).max(initial=0)  # What follows is valid for any values, so a graph needs no guard.
    if not np.finfo(M.dtype).eps ** -LOSS < size < np.inf:
        return linalg.expm(M)
    n, doublings = M.shape[-1], int(np.log2(size))
    identity, step = np.eye(n, dtype=M.dtype), M * 2.0**-doublings
    top = np.concatenate([step, step], axis=-1)
    E = linalg.expm(np.concatenate([top, 0 * top], axis=-2))[..., :n, n:]  # exp(step) − I, with no subtraction.
    X, change = identity + E, _diagonal(E)
    for _ in range(doublings):
        links, square = X * (1 - identity), X @ X
        change = change * (2 + change) + np.sum(links * links.mT, axis=-1)
        diagonal = np.where(np.abs(change) < 0.5, 1 + change, _diagonal(square))
        X = np.where(identity == 1, diagonal[..., None], square)
    return X


def _diagonal(M: Value) -> Value:
    return np.diagonal(M, axis1=-2, axis2=-1)
