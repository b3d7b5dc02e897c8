"""Under `jit`, integer arguments are traced: indices, seeds and options must not be frozen."""

import numpy as np
import pytest

import owlad
from owlad import nn

X = np.random.default_rng(0).standard_normal((2, 4, 5, 3))


@pytest.mark.parametrize("backend", ["numpy", "auto"])
@pytest.mark.parametrize(
    "f",
    [
        lambda x, n: nn.dropout(x, 0.5, n),
        lambda x, n: nn.dropout(x, n / 4, 0),
        lambda x, n: nn.embedding(x[0, 0], [n, 1]),
        lambda x, n: nn.conv2d(x, x[:, :2, :3], stride=n, padding=n),
        lambda x, n: nn.max_pool2d(x, (n, 2)),
        lambda x, n: nn.pad(x, (n, 1)),
        lambda x, n: nn.attention(x, x, x, dropout=0.5, seed=1, offset=n),
        lambda x, n: nn.attention(x, x, x, seq_len_kv=[n, 4], left_bound=n, causal=n > 1),
        lambda x, n: nn.attention(x, x, x, scale=1 / n, score_mod=lambda s: n * np.tanh(s / n)),
    ],
)
def test_a_compiled_gradient_follows_its_integers(f, backend):
    gradient = owlad.grad(lambda x, n: np.sum(f(x, n) ** 2))
    compiled = owlad.jit(gradient, backend)
    for n in (1, 2, 1):
        np.testing.assert_allclose(compiled(X, n), gradient(X, n), rtol=1e-10, atol=1e-12)


@pytest.mark.filterwarnings("error")
def test_a_frozen_dropout_mask_warns():
    rng = np.random.default_rng(0)
    gradient = owlad.grad(lambda x: nn.dropout(x, 0.5, rng).sum())
    owlad.vmap(gradient)(X)
    with pytest.warns(RuntimeWarning, match="drop the same entries"):
        owlad.jit(gradient, "numpy")(X)


def test_compiled_code_checks_its_indices():
    compiled = owlad.jit(nn.embedding)
    compiled(X[0, 0], np.array([0, 4]))
    with pytest.raises(owlad.OwladError, match="one is -1"):
        compiled(X[0, 0], np.array([0, -1]))


def test_an_option_has_no_derivative():
    with pytest.raises(owlad.OwladError, match="constant number"):
        owlad.grad(lambda rate: nn.dropout(X, rate, 0).sum())(0.5)
