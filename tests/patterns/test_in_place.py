"""Entries that are written in place, at a mask or by a compiled loop, neither spread nor get lost."""

import numpy as np
import pytest

import owlad
from owlad.patterns import loops
from tests.patterns.support import assert_agrees, dense_jacobian, stored

X = np.random.default_rng(0).normal(size=24)


def updated(x, read=lambda x: x > 0, write=lambda x: x > 0, g=np.sin):
    y = x * np.roll(x, 1)
    y[write(x)] = g(y[read(x)])
    return y


def updated_column(x):
    y, z = x.reshape(8, 3), np.zeros_like(x).reshape(8, 3)
    rows = (y[:, 1] > 0) & ~(y[:, 2] > 1)
    z[rows, 0] += y[rows, 0] ** 2 * x[0]
    return z.ravel()


def with_a_buffer(x):
    buffer, total = np.zeros_like(x[:3]), 0.0
    for i in range(len(x) - 1):
        buffer[0] = x[i] * x[i + 1]
        total = total + np.sum(np.sin(buffer))
    return total


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: owlad.jit(f, "numpy")])
@pytest.mark.parametrize(
    ("f", "entries"),
    [
        (updated, 48),
        (updated_column, 15),
        (lambda x: np.piecewise(x, [x > 0], [np.sin, np.cos]), 24),
        (owlad.grad(lambda x: np.sum(updated(x) ** 2)), 72),
        (owlad.grad(lambda x: np.sum(x[x > 0] ** 3)), 24),
        (owlad.grad(with_a_buffer), 70),
    ],
)
def test_entries_that_are_written_in_place_stay_apart(f, entries, wrap):
    jacobian = wrap(owlad.sparse_jacobian(f))
    for x in (X, -np.abs(X), np.abs(X), X[::-1]):
        assert jacobian(x).nnz == entries
        assert_agrees(jacobian(x), dense_jacobian(f, [x]))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: updated(x, write=lambda x: np.roll(x, 1) > 0),
        lambda x: updated(x, write=lambda x: x[::-1] > 0),
        lambda x: updated(x, g=lambda y: y * y[::-1]),
        lambda x: updated(x, g=lambda y: y * np.sum(y)),
        lambda x: updated(x, g=lambda y: y * x[np.roll(x, 5) > 0]),
    ],
)
def test_entries_that_are_written_elsewhere_are_not_taken_to_stay(f):
    pattern = owlad.sparsity(f, np.abs(X)).toarray()
    assert np.all(pattern | (dense_jacobian(f, [X]) == 0))


def read_after_the_loop(x):
    start = np.sin(x)
    y = start.copy()
    for i in range(1, len(x), 2):
        y[i] = x[i - 1] * x[0]
    return y + start[::-1]


def read_by_the_next_step(x):
    y = x.copy()
    for i in range(2, len(x), 3):
        y[i] = np.sin(y[i - 1] * y[i - 2])
        y[i - 1] = y[i] * x[-1]
    return y


def swapped(x):
    a, b = x.copy(), x[::-1].copy()
    for i in range(len(x)):
        b = a.copy()
        a[i] = x[i - 5] ** 2
    return a * b


def read_twice_at_once(x):
    y = np.zeros_like(x)
    for i in range(len(x) - 2):
        y[i] = np.prod(x[i + np.array([0, 2, 0])]) * x[i : i + 2].sum()
    return y


@pytest.mark.parametrize("f", [read_after_the_loop, read_by_the_next_step, swapped, read_twice_at_once])
def test_a_compiled_loop_changes_no_set_that_is_still_in_use(f):
    for g in (f, owlad.grad(lambda x: np.sum(np.sin(f(x))))):
        matrix = owlad.jit(owlad.sparse_jacobian(g), "numpy")(X)
        assert_agrees(matrix, dense_jacobian(g, [X]))
        assert np.array_equal(stored(matrix), owlad.sparsity(g, X).toarray())


def test_the_hessian_of_a_compiled_loop_keeps_no_copy_of_an_array_for_each_step(monkeypatch):
    def f(x):
        y = x.copy()
        for i in range(len(x)):
            y[i] = np.sin(y[i])
        return np.sum(y)

    monkeypatch.setattr(loops, "most_entries", lambda: 8 * X.size)
    matrix = owlad.jit(owlad.sparse_hessian(f), "numpy")(X)
    assert matrix.nnz == X.size
    assert_agrees(matrix, np.diag(-np.sin(X)))

    monkeypatch.setattr(loops, "most_entries", lambda: 9)  # The later steps are then taken all together.
    matrix = owlad.jit(owlad.sparse_hessian(f), "numpy")(X)
    assert matrix.nnz > X.size
    assert_agrees(matrix, np.diag(-np.sin(X)))
