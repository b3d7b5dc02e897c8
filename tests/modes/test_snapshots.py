"""A plain array that changes between its use and the sweep gives the right derivative, or an error."""

import tracemalloc
import types

import numpy as np
import pytest
import scipy.sparse

import owlad
from owlad.builders import build_piso, build_siso
from owlad.errors import TracingError
from owlad.maths.ops import data_products
from owlad.tracing.constants import checksums, loans

N = 400
MATRIX = np.random.default_rng(0).standard_normal((N, N)) / N + np.eye(N)
WEIGHTS = np.random.default_rng(1).standard_normal(N)

by_operand = build_piso(
    "by_operand", np.matmul, None, None, lambda a, b, c, ca: ca[:, None] * b, lambda a, b, c, ca: ca @ a
)
by_keyword = build_siso("by_keyword", lambda x, m: m @ x, None, lambda x, c, ca, m: m.T @ ca)
by_frame = build_siso("by_frame", lambda x, m: m.to_numpy() @ x, None, lambda x, c, ca, m: ca @ m.to_numpy())

USES = {
    "left": lambda a, x: a @ x,
    "right": lambda a, x: x @ a,
    "transposed": lambda a, x: a.T @ x,
    "reversed": lambda a, x: a[::-1] @ x,
    "scaled": lambda a, x: (0.5 * a) @ x,
    "matrices": lambda a, x: (a @ np.stack([x, x], 1))[:, 0],
    "single precision": lambda a, x: a @ x.astype(np.float32),
    "einsum": lambda a, x: np.einsum("ij,j->i", a, x),
    "elementwise": lambda a, x: (a * x).sum(1),
    "triangular": lambda a, x: owlad.linalg.linsolve(a, x, typ="l"),
    "solve": lambda a, x: np.linalg.solve(a, x),
    "convolve": lambda a, x: np.convolve(a.ravel(), x[:3])[200 * N : 201 * N],
    "vmap": lambda a, x: owlad.vmap(lambda row: row @ x)(a),
    "user's operand": by_operand,
    "user's keyword": lambda a, x: by_keyword(x, m=a),
    "checkpoint": lambda a, x: owlad.checkpoint(lambda x: a @ x)(x),
    "solver": lambda a, x: owlad.solvers.root(lambda y: y - a[200, 100] * x[0], 0.0) * WEIGHTS,
}


@pytest.fixture(params=["separate", "fused"])
def products(request, monkeypatch):
    if request.param == "fused":
        monkeypatch.setattr(data_products, "FUSE_FROM", 1 << 20)
        monkeypatch.setattr(checksums, "BLOCK_BYTES", 1 << 18)


def right_or_loud(compute, expected):
    try:
        got = compute()
    except TracingError as error:
        assert "changed after it was used" in str(error) or "run again" in str(error)
    else:
        np.testing.assert_allclose(got, expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("use", USES)
def test_one_entry_changes_before_the_pullback(use):
    a = MATRIX.copy()
    _, pullback = owlad.vjp(lambda x: USES[use](a, x), np.zeros(N))
    (expected,) = pullback(WEIGHTS)
    a.T[100, 200] += 1e-6
    right_or_loud(lambda: pullback(WEIGHTS)[0], expected)
    assert a.flags.writeable


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("use", ["left", "right"])
def test_a_change_that_is_undone_before_the_sweep(use, order, products):
    a = np.array(MATRIX, order=order)

    def f(x, step):
        for entry in (1.0, 1.0 + step, 1.0):
            a[200, 200] = entry
            x = USES[use](a, x)
        return x @ WEIGHTS

    gradient = owlad.grad(f)(np.zeros(N), 0.0)
    np.testing.assert_allclose(gradient, WEIGHTS @ np.linalg.matrix_power(a if use == "left" else a.T, 3))
    with pytest.raises(TracingError, match=r"matmul: a plain array of shape \(400, 400\) changed"):
        owlad.grad(f)(np.zeros(N), 2e-16)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("flip", [False, True])
def test_products_with_a_borrowed_matrix(order, flip, products):
    a, x = np.array(np.vstack([MATRIX, MATRIX[:77]]), order=order), WEIGHTS

    def f(x):
        return np.sum(np.sin(x @ a.T if flip else a @ x)[5:])

    value, gradient = owlad.value_and_grad(f)(x)
    np.testing.assert_allclose(value, f(x))
    np.testing.assert_allclose(gradient, np.cos(a @ x)[5:] @ a[5:])
    np.testing.assert_allclose(owlad.grad(lambda x: (a @ x).sum())(x), a.sum(0))
    np.testing.assert_allclose(owlad.hvp(f)(x, x), -(np.sin(a @ x) * (a @ x))[5:] @ a[5:])
    np.testing.assert_allclose(owlad.jacobian(lambda x: (a @ x)[:3], mode="reverse")(x), a[:3])
    _, pullback = owlad.vjp(f, x)
    a[[7, 8]] = a[[8, 7]]
    with pytest.raises(TracingError, match="changed"):
        pullback(1.0)


@pytest.mark.parametrize("kind", ["index", "mask", "where"])
def test_an_index_or_a_mask_changes(kind):
    size = 1_100_000
    chosen = np.arange(size) // 8 if kind == "index" else np.arange(size) % 2 == 0
    _, pullback = owlad.vjp(lambda x: np.where(chosen, x, 0)[:9] if kind == "where" else x[chosen][:9], np.zeros(size))
    (expected,) = pullback(np.arange(9.0))
    chosen[[7, 8]] = chosen[[8, 7]]
    right_or_loud(lambda: pullback(np.arange(9.0))[0], expected)


@pytest.mark.parametrize("use", ["left", "right", "user's keyword", "checkpoint"])
@pytest.mark.parametrize(("kind", "size"), [("csr", N), ("csc", N), ("coo", N), ("csr", 20)])
@pytest.mark.parametrize("part", ["data", "indices"])
def test_a_sparse_matrix_changes(use, kind, size, part):
    a, x = scipy.sparse.csr_array(MATRIX[:size, :size]).asformat(kind), WEIGHTS[:size]
    _, pullback = owlad.vjp(lambda x: USES[use](a, x), 0 * x)
    (expected,) = pullback(x)
    entries = getattr(a, "col" if (kind, part) == ("coo", "indices") else part)
    entries[[7, 8]] = entries[[8, 7]]
    right_or_loud(lambda: pullback(x)[0], expected)


@pytest.mark.parametrize("size", [5, N])
@pytest.mark.parametrize("kind", ["frame as keyword", "memoryview", "array interface"])
def test_another_kind_of_array_changes(kind, size):
    a, x = MATRIX[:size, :size].copy(), WEIGHTS[:size]
    uses = {
        "frame as keyword": lambda x: by_frame(x, m=pytest.importorskip("pandas").DataFrame(a, copy=False)),
        "memoryview": lambda x: (x * memoryview(a)).sum(1),
        "array interface": lambda x: (x * types.SimpleNamespace(__array_interface__=a.__array_interface__)).sum(1),
    }
    expected, (_, pullback) = x @ a, owlad.vjp(uses[kind], 0 * x)
    np.testing.assert_allclose(pullback(x)[0], expected)
    a[3, 2] += 1
    right_or_loud(lambda: pullback(x)[0], expected)


@pytest.mark.parametrize(
    "gradient",
    [
        owlad.grad,
        lambda f: lambda x: owlad.hvp(f)(x, x),
        lambda f: lambda x: owlad.vmap(owlad.grad(f))(x[None])[0],
    ],
)
def test_the_caller_changes_a_differentiated_input(gradient):
    data = MATRIX.copy()

    def f(x):
        data[1, 2] += 1
        y = np.sum(x[1] * x[1]) + np.sum(x * x)
        data[1, 2] += 1
        return y

    expected = 2 * MATRIX
    expected[1] *= 2
    np.testing.assert_allclose(gradient(f)(data), expected)


def test_the_caller_changes_a_mapped_array():
    data = MATRIX.copy()

    def f(x, row):
        y = row @ x
        data[1, 2] += 1
        return y

    right_or_loud(lambda: owlad.vmap(lambda row: owlad.grad(f)(np.zeros(N), row))(data), MATRIX)


def test_a_change_that_a_rerun_makes_during_the_sweep():
    scratch = np.empty((N, N))

    def step(x):
        scratch[:] = 1
        return 2 * x

    def f(x):
        scratch[:] = MATRIX
        y = scratch @ x
        y = owlad.checkpoint(step)(y)
        scratch[:] = MATRIX
        return y @ WEIGHTS

    right_or_loud(lambda: owlad.grad(f)(WEIGHTS), 2 * WEIGHTS @ MATRIX)


def test_a_change_that_the_sweep_does_not_need_is_allowed():
    a = MATRIX.copy()

    def f(x):
        a @ x
        y = (x + a).sum()
        a[:] = 0
        return y

    np.testing.assert_allclose(owlad.grad(f)(WEIGHTS), N)


def test_passes_over_a_matrix(monkeypatch):
    passes = []
    monkeypatch.setattr(loans, "checksum", lambda x: passes.append(1) or checksums.checksum(x))

    def count(a):
        passes.clear()
        owlad.grad(lambda x: (a @ (a.T.T @ (a @ x))).sum())(WEIGHTS)
        return len(passes)

    a = MATRIX.copy()
    view = a.view()
    view.flags.writeable = False
    assert count(a) == count(view) == 4
    a.flags.writeable = False
    assert count(a) == 0


@pytest.mark.parametrize(
    ("use", "matrix"),
    [
        ("left", MATRIX),
        ("user's keyword", MATRIX),
        ("scaled", MATRIX),
        ("solve", MATRIX),
        ("left", np.where(MATRIX > 1, np.nan, MATRIX)[:300, :300].copy()),
        ("left", scipy.sparse.coo_array(MATRIX)),
        ("user's keyword", scipy.sparse.csr_array(MATRIX)),
    ],
)
def test_a_loop_holds_at_most_one_copy(use, matrix):
    def f(x):
        for _ in range(30):
            x = USES[use](matrix, x)
        return x.sum()

    tracemalloc.start()
    owlad.grad(f)(WEIGHTS[: matrix.shape[0]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * MATRIX.nbytes
