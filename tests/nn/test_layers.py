"""Activations, dropout, embedding, distances and the UMAP loss."""

from functools import partial

import mpmath
import numpy as np
import pytest

import owlad
from owlad import nn
from owlad.nn import distances
from tests.nn import reference

close = partial(np.testing.assert_allclose, rtol=1e-12)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


@pytest.mark.parametrize("x", [-700.0, -40.0, 0.0, 40.0, 700.0])
@pytest.mark.parametrize("f", [nn.log_sigmoid, lambda x: nn.log_softmax([x, 0.0])[0]])
def test_tails(f, x):
    e = mpmath.exp(-x)
    expected = [-mpmath.log1p(e), e / (1 + e), -e / (1 + e) ** 2]
    close([f(x), owlad.grad(f)(x), owlad.diff(f, 2)(x)], list(map(float, expected)))


def test_log_softmax_with_impossible_entries():
    x = np.array([-np.inf, 1000.0, 1000.0])
    close(nn.log_softmax(x), [-np.inf, -np.log(2), -np.log(2)])
    close(owlad.grad(lambda x: nn.log_softmax(x)[1])(x), [0, 0.5, -0.5])


def test_a_kept_zero_passes_its_gradient():
    gradient = owlad.grad(lambda x: nn.dropout(x, 0.2, np.random.default_rng(0)).sum())(np.zeros(5000))
    close(gradient, nn.dropout(np.ones(5000), 0.2, 0))
    assert set(gradient) == {0, 1.25}
    assert abs(gradient.mean() - 1) < 0.03


def test_repeated_indices_add_up():
    gradient = owlad.grad(lambda table: nn.embedding(table, [[2, 0], [2, 2]]).sum())(np.ones((3, 2)))
    assert gradient.tolist() == [[1, 1], [0, 0], [3, 3]]
    assert nn.embedding(gradient, []).shape == (0, 2)
    assert not np.shares_memory(nn.embedding(gradient, 1), gradient)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("distance", [nn.l1_distance, nn.l2_distance])
def test_a_zero_distance_has_a_zero_gradient(distance):
    def f(a):
        return distance(a, np.ones((1, 3))).sum()

    a = np.ones((2, 3))
    assert not owlad.grad(f)(a).any()
    with pytest.warns(owlad.DerivativeWarning, match="kink"):
        assert not owlad.hessian(f)(a).any()
    assert owlad.jvp(f, (a,), (a,)) == (0, 0)


@pytest.mark.parametrize(("centre", "unit"), [(1e9, 2.0**-20), (0, 1e-200), (0, 1e200)])
def test_l2_distance_neither_cancels_nor_overflows(centre, unit):
    b = np.full((1, 2), centre, float)
    value, gradient = owlad.value_and_grad(lambda a: nn.l2_distance(a, b))(b + np.array([3, 4]) * unit)
    close(value, 5 * unit)
    close(gradient, [[0.6, 0.8]])


@pytest.mark.parametrize("distance", [nn.l1_distance, nn.l2_distance])
def test_distances_in_blocks(distance, peak_bytes, monkeypatch):
    a, b = normal(150, 400), normal(160, 400)
    _, peak = peak_bytes(owlad.hvp(lambda a: np.sum(distance(a, b) ** 2)), a, a)
    assert peak < 150 * 160 * 400 * 8 / 5
    monkeypatch.setattr(distances, "BLOCK_ENTRIES", 20)
    owlad.check_grads(distance, (normal(5, 3), normal(3, 3)))


def test_umap_loss_at_its_floors():
    z, edges = np.array([[0, 0], [0, 0], [1e5, 0], [1, 2.0]]), np.array([[0, 1], [0, 2], [1, 3]])
    ours, theirs = (
        partial(f, positive=edges, negative=edges, a=1.6, b=0.9) for f in (nn.umap_loss, reference.umap_loss)
    )
    close(ours(z), theirs(z))
    close(np.vdot(owlad.grad(ours)(z), normal(4, 2)), reference.slope(theirs, [z], 0, normal(4, 2)))
    assert nn.umap_loss(z, [], [], 1.6, 0.9) == 0


@pytest.mark.filterwarnings("error")
def test_umap_loss_does_not_overflow():
    z = np.array([[0, 0], [0, 0], [1e5, 0]], np.float32)
    value, gradient = owlad.value_and_grad(nn.umap_loss)(z, [[0, 2]], [[0, 1]], 1.5, 5)
    close(value, -2 * np.log(1e-6), rtol=1e-6)
    assert not gradient.any()


def test_against_pytorch():
    torch = pytest.importorskip("torch")
    functional, rows, args = torch.nn.functional, np.array([3, 0, 3]), (normal(4, 3), normal(5, 3))
    pairs = [
        (nn.l1_distance, partial(torch.cdist, p=1)),
        (nn.l2_distance, torch.cdist),
        (lambda a, b: nn.log_softmax(a @ b.T, 0), lambda a, b: functional.log_softmax(a @ b.T, 0)),
        (lambda a, b: nn.log_sigmoid(a @ b.T), lambda a, b: functional.logsigmoid(a @ b.T)),
        (lambda a, b: nn.embedding(a @ b.T, rows), lambda a, b: functional.embedding(torch.tensor(rows), a @ b.T)),
    ]
    for ours, theirs in pairs:
        y, pullback = owlad.vjp(ours, *args)
        seed, tensors = normal(*y.shape), [torch.tensor(x, requires_grad=True) for x in args]
        expected = [theirs(*tensors), *torch.autograd.grad(theirs(*tensors), tensors, torch.tensor(seed))]
        for got, tensor in zip([y, *pullback(seed)], expected, strict=True):
            close(got, tensor.detach().numpy(), atol=1e-13)


Z = np.ones((3, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.dropout(Z, 1.0, 0), r"\[0, 1\)"),
        (lambda: nn.dropout(Z, -0.1, 0), r"\[0, 1\)"),
        (lambda: nn.dropout(Z, 0.5, None), "default_rng"),
        (lambda: nn.embedding(Z, [3]), r"from 0 to 2.*\(3, 2\).*one is 3"),
        (lambda: nn.embedding(Z, [-1]), "one is -1"),
        (lambda: nn.embedding(Z, [1.0]), "must be integers"),
        (lambda: nn.embedding(Z[0], [0]), r"\(rows, width\)"),
        (lambda: nn.l1_distance(Z, Z.T), r"\(M, K\).*\(3, 2\) and \(2, 3\)"),
        (lambda: nn.log_softmax(Z, 2), "axis"),
        (lambda: nn.umap_loss(Z, [[0, 3]], [[0, 1]], 1, 1), "positive edges must be from 0 to 2"),
        (lambda: nn.umap_loss(Z, [[0, 1]], [0, 1], 1, 1), r"negative edges must be \(E, 2\)"),
        (lambda: nn.umap_loss(Z, [[0, 1]], [[0, 1]], -1, 1), "a is -1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(owlad.OwladError, match=message):
        call()


def test_log_softmax_of_one_class():
    np.testing.assert_array_equal(nn.log_softmax([[np.nan], [3.0]]), [[np.nan], [0]])
    assert owlad.grad(lambda x: nn.log_softmax(x).sum())(np.ones(1)) == 0
