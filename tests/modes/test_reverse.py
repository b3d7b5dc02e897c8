"""What the tape keeps, and the adjoints that reach only some entries."""

import gc
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import owlad


@pytest.mark.parametrize("size", [3, 5000])
@pytest.mark.parametrize(
    "d", [owlad.grad, lambda f: owlad.jit(owlad.grad(f)), lambda f: owlad.jacobian(f, mode="forward")]
)
def test_a_refilled_scratch_array_does_not_change_the_gradient(d, size):
    def f(x):
        scratch, index, total = np.empty(size), np.zeros(1, int), 0.0
        for k in range(2):
            scratch[:], index[0] = k + 1, k
            total = total + np.sum(x[index] * scratch)
        scratch[:] = index[0] = 0
        return total

    gradient = d(f)
    for _ in range(2):
        assert list(gradient(np.ones(2))) == [size, 2 * size]


def test_a_large_array_that_changes_raises_and_keeps_its_flags():
    data = np.ones(200_000)

    def f(x):
        y = np.sum(x * data)
        data[:] = 2
        return y

    with pytest.raises(owlad.OwladError, match="changed after it was used"):
        owlad.grad(f)(1.0)
    assert data.flags.writeable


def test_one_entry_that_moves_in_a_large_operand_is_seen():
    def f(x):
        one_hot, total = np.zeros(len(x)), 0.0
        for i in (10, 11):
            one_hot[:] = 0
            one_hot[i] = 1
            total = total + np.sum(one_hot * x)
        return total

    with pytest.raises(owlad.OwladError, match="changed after it was used"):
        owlad.grad(f)(np.ones(200_000))


def test_the_collector_is_left_as_it_was():
    before = gc.get_threshold()
    with pytest.raises(ZeroDivisionError):
        owlad.hessian(lambda x: 1 // 0)(1.0)
    assert gc.get_threshold() == before


def test_vjp_keeps_its_own_inputs_and_outputs():
    x = np.ones(200_000)
    y, pullback = owlad.vjp(lambda x: np.exp(x * x), x)
    x[:] = y[:] = 0
    np.testing.assert_allclose(pullback(np.ones_like(x))[0], 2 * np.e)


def test_the_tape_keeps_one_copy_of_a_matrix_and_none_of_what_dr_does_not_read():
    matrix, x = np.eye(200), np.ones((200, 200))

    def f(x):
        for _ in range(50):
            x = matrix @ x + 1
        return x.sum()

    tracemalloc.start()
    owlad.grad(f)(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * x.nbytes


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)),
        lambda x: np.sum(np.sqrt(x)[x > 0]),
        lambda x: np.sqrt(x).reshape(1, 3).T[2, 0],
        lambda x: np.sum(np.where([False, True], np.sqrt(x)[1:], 0)),
        lambda x: np.sum(np.where((x > 0)[:, None], np.sqrt(x)[:, None] * [0.5, 0.5], 0)),
        lambda x: np.sum(np.stack([np.sqrt(x), x], 1).sum(1)[2:] - x[2]),
        lambda x: np.sum(owlad.maths.set_slice(np.sqrt(x), np.s_[:2], 0.0)),
        lambda x: np.where(x[0] > 0, np.sqrt(x[0]), np.sqrt(x[2])),
    ],
)
@pytest.mark.filterwarnings("ignore:A second or higher derivative was taken exactly at a kink")
def test_entries_that_were_not_used_get_an_exact_zero(f):
    x = np.array([-1.0, 0.0, 4.0])
    assert list(owlad.grad(f)(x)) == [0, 0, 0.25]
    np.testing.assert_array_equal(owlad.hessian(f)(x), np.diag([0, 0, -1 / 32]))
    np.testing.assert_array_equal(owlad.hvp(f)(x, np.ones(3)), [0, 0, -1 / 32])
    compiled = owlad.jit(owlad.grad(f), "numpy")
    assert list(compiled(x)) == list(compiled(x)) == [0, 0, 0.25]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_zero_times_infinity_is_not_hidden():
    assert np.isnan(owlad.grad(lambda x: np.cbrt(x) ** 3)(0.0))


@st.composite
def indexed(draw):
    shape = draw(hnp.array_shapes(min_dims=1, max_dims=4, max_side=3))
    parts = [
        draw(
            st.one_of(
                st.integers(-n, n - 1),
                st.slices(n),
                hnp.arrays(int, st.sampled_from([(2,), (2, 1)]), elements=st.integers(-n, n - 1)),
            )
        )
        for n in shape[: draw(st.integers(0, len(shape)))]
    ]
    if draw(st.booleans()):
        parts.insert(draw(st.integers(0, len(parts))), None)
    return shape, tuple(parts)


@given(indexed(), st.booleans())
def test_any_index_reads_writes_and_batches_as_in_numpy(case, batch_arrays):
    shape, index = case
    stack = np.random.default_rng(0).standard_normal((2, *shape))
    arrays = [np.stack([part, part[::-1]]) for part in index if isinstance(part, np.ndarray)] if batch_arrays else []

    def item(x, *arrays):
        given = iter(arrays)
        own = tuple(next(given, part) if isinstance(part, np.ndarray) else part for part in index)
        y = x * 1
        y[own] = x[own] ** 2
        return y, x[own], owlad.grad(lambda x: np.sum(x[own] ** 2))(x), (stack[0] + 0 * np.sum(x))[own]

    for got, *expected in zip(owlad.vmap(item)(stack, *arrays), *map(item, stack, *arrays), strict=True):
        np.testing.assert_allclose(got, expected)
    counts = np.zeros(shape)
    np.add.at(counts, index, 1)
    np.testing.assert_allclose(item(stack[0])[2], 2 * counts * stack[0])
    owlad.check_grads(lambda x: item(x)[:2], (stack[0],))


@pytest.mark.parametrize("shape", [(450_001,), (901, 500)])
def test_large_arrays_run_in_chunks_with_the_same_results(shape):
    x, w = np.random.default_rng(0).uniform(0.5, 2, (2, *shape))

    def f(x):
        return np.sin(x[::-1]) / w + np.maximum(x, 1) ** 2.5 + np.tanh(x.T).T + 2 / x + np.hypot(x, w[0])

    y, pullback = owlad.vjp(f, x)
    np.testing.assert_allclose(y, f(x), rtol=1e-15)
    slope = (np.cos(x[::-1]) / w)[::-1] + 2.5 * x**1.5 * (x > 1) + np.cosh(x) ** -2 - 2 / x**2 + x / np.hypot(x, w[0])
    np.testing.assert_allclose(pullback(np.ones(shape))[0], slope, atol=1e-13)
