"""Patterns are tight where they should be, and never rest on a value that can change."""

import itertools
import math
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.signal
import scipy.sparse
import scipy.special

import owlad
import owlad.nn
import owlad.scipy.sparse
from owlad.errors import ArgumentError, ArgumentTypeError, PatternError, RuleError, ShapeError
from owlad.patterns import colouring
from tests.patterns.support import assert_agrees, dense_jacobian, flat, stored

X = np.random.default_rng(0).normal(size=24)
BAND = scipy.sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(24, 24))


def chain(x):
    return np.sum(np.sin(x[1:] * x[:-1]))


def filled_in_a_loop(x):
    y = np.zeros_like(x)
    for i in range(1, len(x)):
        y[i] = x[i] * np.sin(x[i - 1])
    return y


def summed_in_a_loop(x):
    total = 0.0
    for i in range(1, len(x)):
        total = total + np.sin(x[i] * x[i - 1])
    return total


def smoothed(x):
    return owlad.fori_loop(0, 3, lambda i, u: np.sin(u + np.roll(u, 1)), x)


def roots(x):
    return owlad.while_loop(lambda r: np.max(np.abs(r**3 + r - x)) > 1e-9, lambda r: (2 * r**3 + x) / (3 * r**2 + 1), x)


LOOPS = [filled_in_a_loop, smoothed, roots, owlad.grad(summed_in_a_loop), owlad.grad(lambda x: np.sum(roots(x) ** 2))]
LOOPS += [lambda x: owlad.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] * np.roll(c[1], 1)), (0, x))[1]]
LOOPS += [lambda x: owlad.scan(lambda last, u: (u, last * u), 1.0, x)[1], owlad.grad(lambda x: chain(smoothed(x)))]
TIGHT = [
    *LOOPS,
    lambda x: np.cumsum(x**2),
    lambda x: np.cumprod(x.reshape(4, 6), 0),
    lambda x: np.convolve(x, [1.0, 2.0, 3.0]),
    lambda x: np.convolve(x[:20], x[20:], "valid"),
    owlad.traceable(lambda x: scipy.signal.convolve2d(x.reshape(4, 6), np.ones((2, 3)))),
    lambda x: owlad.nn.conv1d(x.reshape(2, 6, 2), np.ones((3, 2, 2))),
    lambda x: owlad.nn.avg_pool2d(x.reshape(1, 4, 3, 2), 2),
    lambda x: BAND @ np.sin(x),
    lambda x: x.reshape(1, 24) @ BAND.tocsr(),
    lambda x: x[:12].reshape(3, 4) @ x[12:].reshape(4, 3),
    lambda x: np.linalg.solve(x[:16].reshape(4, 2, 2), x[16:].reshape(4, 2, 1)),
    lambda x: np.linalg.norm(x.reshape(8, 3), axis=1),
    lambda x: np.split(x, 3)[1] * x[[0, 0, 1, 2, 3, 5, 8, 13]],
    lambda x: np.abs(np.fft.fft(x.reshape(4, 6))),
    lambda x: np.bincount(np.arange(24) // 5, x**2),
    lambda x: x * owlad.stop_gradient(np.sum(x)),
    lambda x: x * np.floor(x[::-1] + 9) * (x[0] < 9),
    owlad.vmap(lambda u: u * np.sin(u)),
    owlad.grad(lambda x: chain(owlad.checkpoint(np.cos)(x))),
]


@pytest.mark.parametrize("f", TIGHT)
def test_the_pattern_has_only_the_entries_that_it_needs(f):
    assert np.array_equal(owlad.sparsity(f, X).toarray(), dense_jacobian(f, [X]) != 0)


@pytest.mark.parametrize("f", LOOPS)
def test_a_compiled_loop_has_the_same_pattern(f):
    compiled = owlad.jit(owlad.sparse_jacobian(f), "numpy")
    for x in (X, X[::-1] / 2):
        expected = dense_jacobian(f, [x])
        assert_agrees(compiled(x), expected)
        assert np.array_equal(stored(compiled(x)), expected != 0)


def test_a_loop_that_is_too_long_to_follow_step_by_step():
    def f(x):
        return owlad.fori_loop(0, 5000, lambda i, u: u + np.sin(u * u[::-1]) / 5000, x)

    for g in (f, owlad.grad(lambda x: np.sum(f(x) ** 2))):
        matrix = owlad.jit(owlad.sparse_jacobian(g))(X)
        assert matrix.nnz == 48
        assert_agrees(matrix, owlad.jit(owlad.jacobian(g))(X))


def test_a_compiled_branch_has_the_pattern_of_both_sides():
    compiled = owlad.jit(owlad.sparse_jacobian(lambda x: owlad.cond(x[0] > 0, np.sin, np.flip, x)), "numpy")
    for x in (X, -X):
        assert np.array_equal(stored(compiled(x)), np.eye(24) + np.eye(24)[::-1] > 0)
        assert_agrees(compiled(x), np.diag(np.cos(x)) if x[0] > 0 else np.eye(24)[::-1])


@pytest.mark.parametrize(
    "f",
    [
        lambda x, p: np.where(x > 0, x, x[::-1]),
        lambda x, p: np.where(p > 0, x, x[::-1]),
        lambda x, p: np.maximum(x[1:], x[:-1]),
        lambda x, p: x[np.argmax(x)],
        lambda x, p: x[np.searchsorted(np.arange(-3.0, 3.0), x[:2])],
        lambda x, p: np.interp(x[0], np.arange(-5.0, 5.0), x[-10:]),
        lambda x, p: np.sort(x.reshape(4, 6)),
        lambda x, p: owlad.nn.max_pool1d(x.reshape(1, 12, 2), 3),
        lambda x, p: p * x * x[::-1],
        lambda x, p: np.diag(p) @ x,
        lambda x, p: scipy.sparse.diags_array(p) @ x,
        owlad.grad(lambda x, p: p[1:] @ (x[1:] * x[:-1])),
    ],
)
def test_the_pattern_does_not_depend_on_a_choice_or_a_zero(f):
    pattern = owlad.sparsity(f, np.zeros(24), np.zeros(24)).toarray()
    for x, p in np.random.default_rng(1).normal(size=(4, 2, 24)):
        matrix = owlad.sparse_jacobian(f)(x, p)
        assert np.array_equal(stored(matrix), pattern)
        assert_agrees(matrix, dense_jacobian(lambda x, p=p: f(x, p), [x]))


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: owlad.jit(f, "numpy")])
def test_the_pattern_is_found_again_when_anything_that_it_rests_on_changes(wrap):
    picks, matrix, shift = np.array([0, 1]), scipy.sparse.eye_array(2, format="csr"), [1]

    def f(x, others):
        y = x[picks] * x[others] + matrix @ x[:2] + np.roll(x, shift[0])[:2]
        return y * x[3] if x[0] > 0 else y

    jacobian = wrap(owlad.sparse_jacobian(f))

    def check(x, others=(2, 2)):
        others = np.array(others)
        assert_agrees(jacobian(x, others), owlad.jacobian(f)(x, others))

    for x in (X, -X, X[:9]):
        check(x)
    check(X, (7, 8))
    picks[1] = 5
    check(X)
    matrix.indices[:] = 1, 0
    check(X)
    shift[0] = 2
    check(X)


def test_a_result_can_be_changed_without_harm_to_the_next():
    jacobian = owlad.sparse_jacobian(lambda x: x[1:] * x[:-1])
    for f in (jacobian, owlad.jit(jacobian, "numpy")):
        for _ in range(3):
            matrix = f(np.array([0.0, 0.0, 1.0]))
            assert (type(matrix), matrix.indices.tolist()) == (scipy.sparse.csr_array, [0, 1, 1, 2])
            matrix.eliminate_zeros()


def test_a_value_without_a_derivative_may_leave_numpy():
    def f(x):
        scale = math.cos(owlad.stop_gradient(x[0])) + float(np.floor(x[1]))
        return scale * np.sort(x[:3]) * np.arange(9.0)[np.argsort(x[3:6])].sum()

    assert_agrees(owlad.sparse_jacobian(f)(X), owlad.jacobian(f)(X))
    assert owlad.sparsity(f, X).nnz == 9


def test_a_shortcut_at_a_special_point_is_treated_as_jacobian_treats_it():
    @owlad.traceable
    def f(x):
        return x[:2] if x[2] == 0 else x[:2] * np.exp(x[2])

    x = np.array([1.0, 2.0, 0.0])
    assert_agrees(owlad.sparse_jacobian(f)(x), np.array([[1, 0, 1], [0, 1, 2]]), 1e-6)


def test_through_the_assembly_of_a_sparse_matrix_and_a_solve():
    def matrix(x):
        return owlad.scipy.sparse.diags_array([x[1:], 4 + x**2, x[:-1]], offsets=[-1, 0, 1], format="csc")

    for f, entries in [(lambda x: matrix(x) @ x, 70), (lambda x: owlad.linalg.linsolve(matrix(x), x), 24 * 24)]:
        assert owlad.sparsity(f, X).nnz == entries
        assert_agrees(owlad.sparse_jacobian(f)(X), owlad.jacobian(f)(X))

    def newton_step(x):
        return owlad.linalg.linsolve(owlad.sparse_jacobian(lambda x: matrix(x) @ x)(x), x)

    expected = np.linalg.solve(owlad.jacobian(lambda x: matrix(x) @ x)(X), X)
    np.testing.assert_allclose(owlad.jit(newton_step, "numpy")(X), expected, rtol=1e-10)


def test_a_users_op_is_dense_unless_it_is_marked():
    def flip(**marks):
        return owlad.builders.linear("flip", lambda a: a[::-1], lambda ap, cp, ca: ca[::-1], **marks)

    cube = owlad.builders.elementwise("cube", lambda a: a**3, lambda a, c: 3 * a**2)
    marked = flip(sparsity=lambda i, a: np.eye(a.size, dtype=bool)[::-1])
    assert [owlad.sparsity(op, X).nnz for op in (flip(), marked, cube)] == [24 * 24, 24, 24]
    assert_agrees(owlad.sparse_jacobian(marked)(X), np.eye(24)[::-1])
    with pytest.raises(RuleError, match=r"flip: .* shape \(24, 24\)"):
        owlad.sparsity(flip(sparsity=lambda i, a: np.eye(3)), X)


def test_a_gradient_that_is_not_conservative_is_not_taken_to_be_symmetric():
    def f(x):
        return chain(x) + np.sum(owlad.stop_gradient(x[1:]) * x[:-1] ** 2) + x[0] * np.sum(x)

    assert_agrees(owlad.sparse_hessian(f)(X), owlad.hessian(f)(X))


@pytest.mark.parametrize(
    ("method", "f", "most"),
    [
        (colouring.general, lambda x: x[2:] * x[1:-1] * x[:-2], 3),
        (colouring.general, lambda x: (x[1:] * x[:-1], np.sum(x)), 3),
        (colouring.general, lambda x: (x[1:] * x[:-1] * x[0], np.sum(x), np.sum(x**2)), 5),
        (colouring.general, lambda x: np.sum(x.reshape(100, -1), 1) * x[0], 2),
        (colouring.general, lambda x: [np.var(x), np.mean((x - np.mean(x)) ** 3)], 2),
        (colouring.symmetric, owlad.grad(chain), 3),
        (colouring.symmetric, owlad.grad(lambda x: chain(x * x[-1]) + np.sum(np.sin(x * x[77]))), 5),
    ],
)
def test_dense_rows_and_columns_do_not_spoil_the_rest(method, f, most):
    columns, rows, _ = method(owlad.sparsity(f, np.ones(20_000)))
    assert colouring.count(columns) + colouring.count(rows) <= most


def test_containers_shapes_and_dtypes():
    def f(scale, p, q, power=1):
        return {"a": scale * p["w"] ** power * p["b"], "b": (q[::-1], 3)}

    w, b, q = X[:6].reshape(2, 3), X[6:9], X[9:11]
    expected = dense_jacobian(lambda w, b, q: f(2.0, {"w": w, "b": b}, q, power=3), [w, b, q])
    assert_agrees(owlad.sparse_jacobian(f, (1, 2))(2.0, {"w": w, "b": b}, q, power=3), expected)
    single = owlad.sparse_hessian(chain)(X.astype(np.float32))
    assert single.dtype == np.float32
    assert_agrees(single, owlad.hessian(chain)(X), 1e-5)
    assert owlad.sparse_jacobian(np.sin)(0).toarray().tolist() == [[1.0]]
    assert (owlad.sparse_hessian(np.sum)(X).nnz, owlad.sparse_jacobian(np.sin)(X[:0]).shape) == (0, (0, 0))
    assert_agrees(pickle.loads(pickle.dumps(owlad.sparse_hessian(chain)))(X), owlad.hessian(chain)(X))


def test_they_can_be_batched_and_differentiated_again():
    def bordered(x):
        return np.append(x[1:] * np.sin(x[:-1]) * x[0], chain(x))

    for sparse, dense in [
        (owlad.sparse_jacobian(bordered), owlad.jacobian(bordered)),
        (owlad.sparse_hessian(chain), owlad.hessian(chain)),
    ]:
        ours, expected = (lambda x, g=g: np.sum((g(x) @ x) ** 2) for g in (sparse, dense))
        for transform in (owlad.grad, owlad.hessian, lambda f: owlad.jit(owlad.grad(f))):
            np.testing.assert_allclose(transform(ours)(X), transform(expected)(X), rtol=1e-10, atol=1e-10)
        batch = np.stack([X, -X / 2])
        np.testing.assert_allclose(owlad.vmap(ours)(batch), list(map(expected, batch)), rtol=1e-12)
        assert_agrees(owlad.jit(sparse)(X), dense(X))


@pytest.mark.parametrize("f", [lambda x: x / np.sum(x), np.sort, lambda x: np.abs(np.fft.fft(x))])
def test_a_pattern_too_dense_for_memory_is_refused_before_it_is_allocated(f):
    x = np.arange(300_000.0)
    tracemalloc.start()
    try:
        with pytest.raises(PatternError, match="300,000 × 300,000 pattern is too dense"):
            owlad.sparse_jacobian(f)(x)
        assert tracemalloc.get_traced_memory()[1] < 2e8
    finally:
        tracemalloc.stop()


def test_bad_input():
    counter = itertools.count()
    with pytest.raises(ArgumentError, match="gave another result"):
        owlad.sparse_jacobian(lambda x: np.roll(x, next(counter)))(X)
    with pytest.raises(ArgumentTypeError, match="results must be real"):
        owlad.sparse_jacobian(lambda x: 1j * x)(X)
    with pytest.raises(ArgumentTypeError, match="arguments must be real"):
        owlad.sparse_jacobian(flat(np.abs))(1j * X)
    with pytest.raises(ShapeError, match="sparse_hessian: the function must return one real number"):
        owlad.sparse_hessian(np.sin)(X)
    with pytest.raises(ArgumentTypeError, match="expected a function"):
        owlad.sparsity(X, X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, p: np.sum(np.where(p > 0, x * np.roll(x, 1), x * np.roll(x, 2))),
        lambda x, p: np.where(p[0] > 0, chain(x), np.sum(x**3)),
        lambda x, p: np.sum(np.select([p > 0, p < 0], [x**3, x * x[::-1]])),
        lambda x, p: np.sum((scipy.sparse.diags_array([p, p[1:]], offsets=[0, 1]) @ x) ** 2),
    ],
)
def test_a_hessian_keeps_its_entries_when_data_switch_a_term_off(f):
    matrices = [owlad.sparse_hessian(f)(X, p) for p in (X, np.zeros(24), np.ones(24))]
    assert all(np.array_equal(stored(matrix), stored(matrices[0])) for matrix in matrices)
    assert_agrees(matrices[1], owlad.hessian(f)(X, np.zeros(24)))
