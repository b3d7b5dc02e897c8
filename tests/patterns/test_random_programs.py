"""The pattern of a random program holds the Jacobian's non-zeros at other points, eagerly and under jit."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import owlad
from owlad.patterns import closure, colouring
from owlad.patterns.links import Links
from tests.compiler.programs import IN_OWLAD, random_module
from tests.compiler.random_flow import plain_cond, plain_fori_loop, random_flow
from tests.compiler.support import random_program
from tests.patterns.support import assert_agrees, dense_jacobian, flat

pytestmark = pytest.mark.filterwarnings("ignore::owlad.DerivativeWarning")  # A program may compare a value with itself.


def recorded_pattern(f, x):
    """The pattern as jit finds it, where loops and branches are ops."""
    found = []
    owlad.trace(lambda x: found.append(owlad.sparsity(f, x)) or 0.0, x)
    return found[-1].toarray()


def assert_holds(pattern, jacobian):
    assert np.max(np.abs(jacobian[~pattern]), initial=0) <= 1e-13 * np.max(np.abs(jacobian), initial=0)


@pytest.mark.parametrize("seed", range(40))
def test_array_programs(seed):
    f, (first, second) = random_program(seed)
    pattern = owlad.sparsity(lambda xs: f(*xs, *first[2:]), first[:2]).toarray()
    expected = dense_jacobian(lambda *xs: f(*xs, *first[2:]), second[:2])
    assert_holds(pattern, expected)
    tolerance = 1e-4 if any(x.dtype == np.float32 for x in first) else 1e-10
    assert_agrees(owlad.sparse_jacobian(f, (0, 1))(*second[:2], *first[2:]), expected, tolerance)


@pytest.mark.parametrize("seed", [seed for seed in range(40) if np.random.default_rng(seed).choice(5) < 3])
def test_loops_branches_and_writes(seed):
    f, (first, second) = random_flow(seed, owlad.fori_loop, owlad.cond)
    plain, _ = random_flow(seed, plain_fori_loop, plain_cond)
    pattern = recorded_pattern(lambda xs: f(*xs, *first[3:]), first[:3])
    of_gradient = recorded_pattern(owlad.grad(lambda xs: f(*xs, *first[3:])[0]), first[:3])
    for xs in (first[:3], second[:3]):
        assert_holds(pattern, dense_jacobian(lambda *xs: plain(*xs, *first[3:]), xs))
        assert_holds(of_gradient, dense_jacobian(owlad.grad(lambda *xs: plain(*xs, *first[3:])[0], (0, 1, 2)), xs))


@pytest.mark.parametrize("seed", [0, 1, 2, 4, 6, 8, 9, 10])
def test_python_programs(seed, tmp_path):
    program = random_module(seed, tmp_path, seed % 2).program

    def f(p):
        return program(p, IN_OWLAD, [])

    compiled = owlad.jit(owlad.sparse_hessian(f), "numpy")
    for p in np.random.default_rng(seed).uniform(-1, 1, (2, 4)):
        expected = owlad.hessian(f)(p)
        assert_agrees(owlad.sparse_hessian(f)(p), expected, 1e-8)
        assert_agrees(compiled(p), expected, 1e-8)


LOCAL_STEPS = [
    lambda x, y, k: np.where(x > y, np.roll(x, k), y),
    lambda x, y, k: np.maximum(x, y[::-1]),
    lambda x, y, k: np.sin(x) * np.roll(y, 1, k % 2),
    lambda x, y, k: np.sort(x, k % 2),
    lambda x, y, k: x * y[k % 5, np.argmax(x[0])],
    lambda x, y, k: np.cumsum(x, k % 2) * 0.3,
    lambda x, y, k: np.concatenate([x[:1] * np.max(y[k % 5]), x[1:]]),
    lambda x, y, k: np.take_along_axis(x, np.argsort(y, 1), 1),
    lambda x, y, k: x + np.pad(y[:2, :2] @ x[-2:, :3], ((k % 3, 3 - k % 3), (0, 3))),
    lambda x, y, k: owlad.maths.set_slice(x, (np.argmin(y[:, 0]), k % 6), y[1, 1] ** 2),
    lambda x, y, k: np.stack([np.convolve(row, y[0, :2], "same") for row in x]),
    lambda x, y, k: np.cos(x),
]


@pytest.mark.parametrize("seed", range(60))
def test_programs_whose_patterns_stay_sparse(seed):
    def f(x):
        rng, values = np.random.default_rng(seed), [x]
        for step, k in rng.integers(len(LOCAL_STEPS), size=(3, 2)):
            values.append(LOCAL_STEPS[step](values[-1], values[rng.integers(len(values))], int(k)))
        return values[-1]

    def energy(x):
        return np.sum(np.sin(f(x)))

    jacobian, hessian = owlad.sparse_jacobian(f), owlad.sparse_hessian(energy)
    first, *others = np.random.default_rng(seed).normal(size=(3, 5, 6))
    for sparse, g in [(jacobian, flat(f)), (hessian, owlad.grad(energy))]:
        pattern = sparse(first)
        for x in others:
            matrix = sparse(x)
            assert np.array_equal(matrix.indptr, pattern.indptr)
            assert np.array_equal(matrix.indices, pattern.indices)
            assert_agrees(matrix, dense_jacobian(g, [x]))


def random_matrix(rng, m, n):
    """A sparse matrix with a few lines that are nearly dense."""
    chance = rng.uniform(0, 0.15) + 0.8 * (rng.random((m, 1)) < 0.06) + 0.8 * (rng.random(n) < 0.06)
    return rng.normal(size=(m, n)) * (rng.random((m, n)) < chance)


@pytest.mark.parametrize("seed", range(10))
def test_colours_recover_every_entry(seed):
    rng = np.random.default_rng(seed)
    for m, n in rng.integers(1, 60, (20, 2)):
        square = random_matrix(rng, n, n)
        for method, matrix in [(colouring.general, random_matrix(rng, m, n)), (colouring.symmetric, square + square.T)]:
            columns, rows, places = method(csr_array(matrix != 0))
            found = [matrix @ (columns == k) for k in range(colouring.count(columns))]
            found += [(rows == k) @ matrix for k in range(colouring.count(rows))]
            assert np.array_equal(np.concatenate([[], *found])[places], matrix[matrix != 0])


@pytest.mark.parametrize("small", [1, 4, 256])
@pytest.mark.parametrize("seed", range(8))
def test_the_closure_is_reachability(seed, small, monkeypatch):
    monkeypatch.setattr(closure, "_SMALL_SET", small)
    monkeypatch.setattr(closure, "_SEARCH_STEPS", seed % 2 * 10**7)
    rng, links = np.random.default_rng(seed), Links()
    links.fresh((30,))
    unions = rng.choice(links.fresh((90,)), 170)
    parts = np.where(rng.random(170) < 0.1, rng.integers(121, size=170), rng.integers(unions))
    links.link(unions, parts)
    reaches = np.eye(121)
    reaches[unions, parts] = 1
    outputs = rng.integers(121, size=70)
    expected = np.linalg.matrix_power(reaches, 128)[outputs, 1:31] > 0
    assert np.array_equal(closure.pattern_of("sparsity", links, 30, outputs).toarray(), expected)
