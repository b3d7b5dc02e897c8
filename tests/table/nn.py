"""Records for the neural ops."""

from functools import partial

import numpy as np
import scipy.special

from owlad import nn
from tests.nn import reference
from tests.table import UNARY, Record

ROWS = np.array([[2, 0], [2, 3]])
EDGES = np.array([[0, 1], [1, 2], [0, 1]]), np.array([[0, 3], [2, 3]])
KEPT = np.random.default_rng(1).random((2, 3)) >= 0.4

RECORDS = [
    Record("nn.log_sigmoid", nn.log_sigmoid, scipy.special.log_expit, UNARY),
    Record("nn.log_softmax", nn.log_softmax, partial(scipy.special.log_softmax, axis=-1), [((2, 3),)]),
    Record(
        "nn.log_softmax_axes",
        partial(nn.log_softmax, axis=(0, 2)),
        partial(scipy.special.log_softmax, axis=(0, 2)),
        [((2, 3, 2),)],
        order=2,
    ),
    Record("nn.dropout", lambda x: nn.dropout(x, 0.4, 1), lambda x: x * KEPT / 0.6, [((2, 3),)], order=2),
    Record("nn.embedding", lambda table: nn.embedding(table, ROWS), lambda table: table[ROWS], [((4, 3),)], order=2),
    Record(
        "nn.embedding_computed",
        lambda table: nn.embedding(table, np.argmax(table, axis=1)),
        lambda table: table[np.argmax(table, axis=1)],
        [((4, 3),)],
        order=2,
    ),
    Record("nn.l1_distance", nn.l1_distance, partial(reference.distance, power=1), [((2, 4), (3, 4))]),
    Record("nn.l2_distance", nn.l2_distance, partial(reference.distance, power=2), [((2, 4), (3, 4))]),
    Record(
        "nn.umap_loss",
        lambda z, a, b: nn.umap_loss(z, *EDGES, a, b, 0.7),
        lambda z, a, b: reference.umap_loss(z, *EDGES, a, b, 0.7),
        [((4, 2), 1.5, 0.9)],
        order=2,
    ),
]
