"""A checksum sees every kind of change, in every dtype and layout, and is the same for an unchanged array."""

import numpy as np
import pytest

from owlad.tracing.constants import checksums
from owlad.tracing.constants.checksums import checksum, checksum_during

LAYOUTS = {
    "C": lambda a: a,
    "F": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "reversed": lambda a: a[::-1, ::-1],
    "unaligned": lambda a: np.frombuffer(bytearray(b"0" + a.tobytes()), a.dtype, offset=1).reshape(a.shape),
}


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(checksums, "BLOCK_BYTES", 1 << 18)
    monkeypatch.setattr(checksums, "THREADS_FROM", 1 << 19)


def changed(a, index, value):
    before, old = checksum(a), a[index].copy()
    a[index] = value
    after = checksum(a)
    a[index] = old
    assert checksum(a) == before
    return after != before


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["d", "f", "e", "g", "D", "F", ">f8", "i8", "i1", "?"])
def test_one_entry_or_a_swap(dtype, layout):
    rng = np.random.default_rng(0)
    a = LAYOUTS[layout](rng.integers(0, 2, (301, 250)).astype(dtype))
    for i, j in [(0, 0), (300, 249), *rng.integers(0, 250, (3, 2))]:
        assert changed(a, (i, j), not a[i, j])
        other = np.flatnonzero(a[i] != a[i, j])[0]
        assert changed(a, (i, [j, other]), a[i, [other, j]])
        assert changed(a, [i, 299], a[[299, i]])


@pytest.mark.parametrize("dtype", ["d", "f"])
@pytest.mark.parametrize("neighbour", [1.0, 1e30, np.inf, np.nan])
@pytest.mark.parametrize("width", [16, 1021, 1024])
def test_changes_that_a_sum_would_lose(dtype, neighbour, width):
    a = np.random.default_rng(1).standard_normal((2 * (50_000 // width), width)).astype(dtype)
    a[:, 0] = neighbour
    assert changed(a, (5, 3), np.nextafter(a[5, 3], 9))
    assert changed(a, (5, [3, 4]), a[5, [4, 3]])
    for index in [..., np.s_[5], np.s_[:, 3], np.s_[5, 2:4], np.s_[:, 1:]]:
        assert changed(a, index, -a[index])
        assert changed(a, index, 2 * a[index])
    a[5, 3] = 0
    assert changed(a, (5, 3), -0.0)


@pytest.mark.parametrize("entry", [1.0, 2.0, 1e-300])
def test_two_rows_of_a_permutation(entry):
    a = entry * np.eye(1021)[:100]
    assert all(changed(a, [i, i + 1], a[[i + 1, i]]) for i in range(10))


def test_equal_arrays_at_other_addresses():
    a = np.random.default_rng(2).standard_normal((301, 250))
    assert len({checksum(LAYOUTS[name](a), any_address=True) for name in ("C", "strided", "unaligned")}) == 1


def test_the_checksum_taken_during_a_task():
    a = np.random.default_rng(3).standard_normal((301, 250))
    during, parts = checksum_during(lambda rows: a[rows], a)
    assert during == checksum(a) == checksum(a.T)
    assert len(parts) > 1 and np.array_equal(np.vstack(parts), a)
