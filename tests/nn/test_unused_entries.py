"""A NaN or an inf in an entry that the result does not use reaches none of its derivatives."""

import numpy as np
import pytest

import owlad
from owlad import nn

INF, NAN = np.inf, np.nan
KEPT = np.array([True, False, True])


def image(x):
    return np.sin(x).reshape(1, -1, 1)


def nearest(distance):
    return lambda x: np.sort(distance(x[:1], x[1:]))[0, 0] ** 3


def first(distance):
    return lambda x: distance(x[:1], x[1:])[0, 0] ** 3


def cross_entropy(x):
    # The target of the middle row is ignored.
    return -np.sum(np.where(KEPT, nn.log_softmax(x)[np.arange(3), [0, -1, 1]], 0))


def skipping_conv(x):
    # The stride skips the middle row and column. The kernel is differentiated too.
    return np.sum(nn.conv2d(np.sin(x[0, 0] * x)[None, :, :, None], x[:1, :1, None, None], 2, "valid") ** 2)


# A function, an input, and the ordinary number that can stand for its NaN or inf without changing the function.
CASES = {
    "softmax": (lambda x: np.sin(nn.softmax(x)) @ np.arange(3.0), [1, -INF, 2], -1e4),
    "softmax_masked": (lambda x: nn.softmax(np.where(KEPT, x, -INF))[0], [1, NAN, 2], 0),
    "softmax_row": (lambda x: nn.softmax(x)[0, 0], [[1, 2], [-INF, -INF], [NAN, 1]], 0),
    "log_softmax": (lambda x: np.sum(np.where(KEPT, nn.log_softmax(x), 0)), [1, -INF, 2], -1e4),
    "log_softmax_row": (lambda x: nn.log_softmax(x.T, 0)[0, 0], [[1, 2], [-INF, -INF], [NAN, 1]], 0),
    "ignored_target": (cross_entropy, [[1, 2, -INF], [NAN, INF, 0], [0, 3, 1]], -1e4),
    "ignored_row": (cross_entropy, [[1, 2, 0], [-INF, -INF, -INF], [0, 3, 1]], 0),
    "log_sigmoid": (lambda x: np.sum(nn.log_sigmoid(x)), [1, INF], 1e4),
    "max_pool_loser": (lambda x: np.sum(nn.max_pool1d(x.reshape(1, 4, 1), 2) ** 3), [1, -INF, 2, 0], -9),
    "max_pool": (lambda x: nn.max_pool1d(image(x), 2)[0, 0, 0], [1, 0, NAN, 0, NAN], 0),
    "avg_pool": (lambda x: nn.avg_pool1d(image(x), 2)[0, 0, 0], [1, 0, NAN, 0, NAN], 0),
    "max_pool_padded": (lambda x: np.sum(nn.max_pool1d(x[None, :, None], 3, 1, "same") ** 3), [-INF, -2, -INF], -9),
    "avg_pool_skipped": (lambda x: np.sum(nn.avg_pool1d(image(x), 2, 3) ** 2), [1, 0, NAN, 2, 3, INF], 0),
    "conv_skipped": (skipping_conv, [[1, NAN, 2], [INF, 0, NAN], [3, 1, 2]], 0),
    "dropout": (lambda x: np.sum(nn.dropout(np.sin(x), 0.5, 0)), [1, NAN, INF, NAN, 1, 1], 0),
    "embedding": (lambda x: np.sum(nn.embedding(np.sin(x), [0, 0])), [[1, 2], [NAN, INF]], 0),
    "l1_nearest": (nearest(nn.l1_distance), [[0, 1], [2, 4], [INF, INF]], 99),
    "l2_nearest": (nearest(nn.l2_distance), [[0, 1], [2, 4], [INF, INF]], 99),
    "l1_first": (first(nn.l1_distance), [[0, 1], [2, 4], [NAN, 1]], 9),
    "l2_first": (first(nn.l2_distance), [[0, 1], [2, 4], [NAN, 1]], 9),
    "umap_loss": (lambda z: nn.umap_loss(z, [[0, 1]], [[0, 1]], 1.5, 0.9), [[0, 1], [2, 4], [NAN, INF]], 0),
}


@pytest.mark.parametrize("name", CASES)
def test_every_mode(name):
    f, x, stand_in = CASES[name]
    x = np.array(x)
    step = np.cos(np.arange(x.size)).reshape(x.shape)

    def forward(f):
        return lambda x: owlad.jvp(f, (x,), (step,))[1]

    def reverse(f):
        return owlad.grad(lambda x: np.sum(f(x) * step))

    second = [outer(inner(f)) for outer in (forward, reverse) for inner in (forward, reverse)]
    for g in (f, forward(f), reverse(f), *second, lambda x: owlad.taylor(f, x, 3, step)):
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(g(x), g(np.where(np.isfinite(x), x, stand_in)), atol=1e-12, equal_nan=False)


@pytest.mark.parametrize("distance", [nn.l1_distance, nn.l2_distance])
def test_a_nan_distance_that_is_used_is_not_hidden(distance):
    assert np.isnan(owlad.grad(lambda a: distance(a, [[1, 2], [NAN, NAN]]).sum())(np.zeros((1, 2)))).all()
