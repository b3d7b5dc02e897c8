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

MASK = np.array([[1, 1, 0, 1], [0, 0, 0, 0], [1, 0, 1, 1]], bool)
BAND = {"left_bound": 2, "right_bound": 1, "alignment": "bottom_right", "seq_len_q": [3, 2], "seq_len_kv": [4, 3]}
QKV = (2, 2, 3, 2), (2, 1, 4, 2), (2, 2, 4, 3)


def with_options(name, ours, theirs, *samples, order=2, **options):
    return Record(f"nn.{name}", partial(ours, **options), partial(theirs, **options), list(samples), order=order)


def everything(attention, q, k, v, bias, sink, cap):
    options = {"mask": MASK, "alibi": True, "dropout": 0.25, "dropout_mask": MASK[::-1, ::-1] | MASK[0], **BAND}
    return attention(q, k, v, bias=bias, sink=sink, score_mod=lambda s: cap * np.tanh(s / cap), **options)


def seeded(q, k, v):
    # The seed is computed, so that a batch of inputs gives a batch of seeds.
    return nn.attention(q, k, v, dropout=0.4, seed=np.argmax(q), offset=2)


def unseeded(q, k, v):
    """`seeded` with its mask given, which values that are the identity reveal."""
    identity = np.broadcast_to(np.eye(4), (2, 2, 4, 4))
    return reference.attention(q, k, v, dropout=0.4, dropout_mask=seeded(q, k, identity) != 0)[0]


def saved_backward(q, k, v, do):
    o, stats = nn.attention(q, k, v, causal=True, return_stats=True)
    return nn.attention_backward(q, k, v, o, do, stats, causal=True).dq


def looped_backward(q, k, v, do):
    def f(q):
        return np.sum(reference.attention(q, k, v, causal=True)[0] * do)

    steps = np.eye(q.size).reshape(-1, *q.shape)
    return np.array([reference.slope(f, [q], 0, step) for step in steps], q.dtype).reshape(q.shape)


RECORDS = [
    with_options("conv1d", nn.conv1d, reference.conv, ((2, 5, 4), (2, 2, 6)), order=3, dilation=2, groups=2),
    with_options("conv2d", nn.conv2d, reference.conv, ((2, 4, 3, 2), (3, 2, 2, 3)), stride=(2, 1)),
    with_options("conv3d", nn.conv3d, reference.conv, ((1, 2, 3, 2, 2), (2, 2, 1, 2, 3)), padding=1),
    with_options(
        "transpose_conv", nn.transpose_conv2d, reference.transpose_conv, ((2, 2, 3, 2), (3, 2, 2, 3)), stride=2
    ),
    with_options("max_pool", nn.max_pool2d, partial(reference.pool, np.max), ((2, 3, 4, 2),), window=2, padding="same"),
    with_options(
        "avg_pool", nn.avg_pool2d, partial(reference.pool, np.mean), ((2, 3, 4, 2),), window=3, stride=2, padding=1
    ),
    Record(
        "nn.upsampling2d",
        partial(nn.upsampling2d, size=(2, 3)),
        lambda x: x.repeat(2, 1).repeat(3, 2),
        [((2, 2, 1, 2),)],
        order=2,
    ),
    Record(
        "nn.pad",
        lambda x, c: nn.pad(x, [(0, 1), (2, 1)], c),
        lambda x, c: np.pad(x, [(0, 1), (2, 1)], constant_values=c),
        [((2, 3), ())],
        order=2,
    ),
    Record(
        "nn.attention",
        partial(nn.attention, causal=True, return_stats=True),
        partial(reference.attention, causal=True),
        [QKV],
    ),
    Record(
        "nn.attention_options",
        partial(everything, partial(nn.attention, return_stats=True)),
        partial(everything, reference.attention),
        [(*QKV, (2, 1, 4), (2,), 1.5)],
        order=2,
    ),
    Record(
        "nn.attention_scale",
        lambda q, k, v, scale: nn.attention(q, k, v, scale=scale, mask=MASK),
        lambda q, k, v, scale: reference.attention(q, k, v, scale=scale, mask=MASK)[0],
        [(*QKV, 0.6)],
        order=2,
    ),
    Record("nn.attention_seeded", seeded, unseeded, [QKV], order=2),
    Record("nn.attention_backward", saved_backward, looped_backward, [(*QKV, (2, 2, 3, 3))], order=2),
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
    Record(
        "nn.dropout_computed",
        lambda x: nn.dropout(x, 0.4, np.argmax(x)),
        lambda x: x * (np.random.default_rng(np.argmax(x)).random(x.shape) >= 0.4) / 0.6,
        [((2, 3),)],
        order=2,
    ),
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
