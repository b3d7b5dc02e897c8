"""Indices that are known only when compiled code runs."""

import itertools

import numpy as np
import pytest

import owlad
from owlad.compiler.lowering import calls
from owlad.errors import IndexingError
from tests.compiler.support import CUDA_ON_CPU, STRICT_C, assert_close, build_source, compiled, needs_cc

pytestmark = needs_cc

A = np.random.default_rng(0).standard_normal((4, 5, 3, 6))
FIXED = np.array([2, -1])
INDICES = [
    lambda i, j, v, m: np.s_[i],
    lambda i, j, v, m: np.s_[i, j, j, i],
    lambda i, j, v, m: np.s_[1:, i, None, ::-2, j],
    lambda i, j, v, m: np.s_[..., i],
    lambda i, j, v, m: np.s_[v],
    lambda i, j, v, m: np.s_[::-1, v, j],
    lambda i, j, v, m: np.s_[None, :, m, v, 1:],
    lambda i, j, v, m: np.s_[1, :, v],
    lambda i, j, v, m: np.s_[m, ..., v],
    lambda i, j, v, m: np.s_[..., i, FIXED],
    lambda i, j, v, m: np.s_[:, v, None, FIXED],
]


@pytest.fixture
def only_c(monkeypatch):
    monkeypatch.setattr(calls, "Apply", lambda node, *rest: pytest.fail(f"{node.spec} has no C form"))


def reads_and_writes(a, *parts):
    results = []
    for index in INDICES:
        b, where = a * 1, index(*parts)
        b[where] = np.cos(a[where]) + np.arange(a[where].size).reshape(a[where].shape)
        results += [a[where], b, owlad.grad(lambda a, where=where: np.sum(np.sin(a[where])))(a)]
    return results


def indices(seed):
    """Two scalars, a vector and a column, with negative and repeated entries."""
    rng = np.random.default_rng(seed)
    return rng.integers(-3, 3), rng.integers(-3, 3, dtype=np.int32), rng.integers(-3, 3, 2), rng.integers(-3, 3, (3, 1))


def test_reads_writes_and_adjoints_agree_with_numpy(only_c):
    run = compiled(reads_and_writes, A, *indices(0))
    for seed in range(12):
        assert_close(run(A, *indices(seed)), reads_and_writes(A, *indices(seed)))


def write_and_read(a, i, v):
    b = a * 2
    b[v, 0] = 1
    return b[1, i]


@pytest.mark.parametrize("shape", [(2, 3), (7, 9)])
def test_an_index_out_of_range_raises_in_numpys_words(shape, only_c):
    a, (rows, columns) = np.ones(shape), shape
    run = compiled(write_and_read, a, np.int64(0), np.zeros(3, int))
    bad_scalars = [(i, [0, 0, 0], "return b") for i in (columns, -columns - 1, 2**63 - 1, -(2**63))]
    bad_arrays = [(0, v, "b[v, 0] = 1") for v in ([0, rows, -99], [-rows - 1, 0, 0], [0, 0, 2**62])]
    for i, v, line in bad_scalars + bad_arrays:
        with pytest.raises(IndexError) as plain:
            write_and_read(a, i, np.array(v))
        with pytest.raises(IndexingError, match=r"test_indices\.py") as error:
            run(a, i, v)
        assert str(error.value).startswith(str(plain.value))
        assert line in str(error.value)
    assert run(a, -columns, [-rows, rows - 1, 1]) == [1]


@pytest.mark.parametrize(("language", "flags"), [("c", STRICT_C), ("cuda", CUDA_ON_CPU)])
def test_an_export_gives_status_2(language, flags, tmp_path):
    a = np.arange(63.0).reshape(7, 9)
    source = owlad.trace(write_and_read, a, np.int64(0), np.zeros(3, int)).source(language, "exported")
    assert "It is 2, with no valid outputs either, if an index is out of range." in source
    run = build_source(source, tmp_path, flags, 0.0)
    assert run((a, -2, np.array([0, 1, -7]))) == (0, [32])
    assert run((a, 9, np.array([0, 1, 2])))[0] == run((a, 0, np.array([0, 1 << 40, 2])))[0] == 2


def test_only_indices_that_may_leave_the_range_are_checked():
    def differences(steps):
        return lambda x: owlad.fori_loop(0, steps, lambda i, total: total + x[i + 1] * x[18 - 2 * i], 0.0)

    x = np.arange(20.0)
    assert "return 2" not in owlad.trace(differences(19), x).source("c")
    assert compiled(differences(19), x)(x) == [sum(x[i + 1] * x[18 - 2 * i] for i in range(19))]
    with pytest.raises(IndexError, match="index 20 is out of bounds for axis 0 with size 20"):
        compiled(differences(20), x)(x)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_division_rounds_down(dtype, only_c):
    limits = np.iinfo(dtype)
    a, b = np.array(list(itertools.product([limits.min, -7, -6, -1, 0, 1, 3, 7, limits.max], repeat=2)), dtype).T
    with np.errstate(all="ignore"):
        for got, expected in zip(compiled(divmod, a, b)(a, b), (a // b, a % b), strict=True):
            np.testing.assert_array_equal(got, expected, strict=True)
