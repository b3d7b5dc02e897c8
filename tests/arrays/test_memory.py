"""Strides, 0-d arrays and threads: where NumPy's meaning depends on memory that traced values do not have."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
from numpy.lib.stride_tricks import as_strided

import owlad

X = np.arange(1.0, 13.0)


def windows(a, width=2):
    return as_strided(a, (len(a) - width + 1, width, *a.shape[1:]), (a.strides[0], *a.strides))


def converted_after(x):
    strides = x[::2].strides
    return as_strided(np.asarray(x[::2]), (5, 2), strides * 2)


def written_after(x):
    view = windows(x[::3])
    x[3] = x[0]
    return view


def matrix_of(f):
    """The Jacobian of a linear function, from plain calls."""
    return np.stack([np.array(f(unit)) for unit in np.eye(len(X))], axis=-1)


@pytest.mark.parametrize(
    "f",
    [
        windows,
        lambda x: windows(x[::2]),
        lambda x: windows(x[::-3]),
        lambda x: windows(x.reshape(3, 4).T),
        lambda x: windows(np.copy(x.reshape(3, 4), "F")[:, 1::2]),
        lambda x: windows(np.broadcast_to(x[:3], (4, 3))),
        lambda x: as_strided(x[5:], (3, 3), (-x.itemsize, x.itemsize)),
        lambda x: windows(np.asarray(x[::2])),
        converted_after,
        written_after,
        scipy.linalg.circulant,
        lambda x: scipy.linalg.toeplitz(x[::2], x[1::3]),
    ],
)
def test_strides_describe_what_numpy_is_given(f):
    np.testing.assert_array_equal(owlad.jacobian(f)(X), matrix_of(f))
    np.testing.assert_array_equal(owlad.vmap(f)(np.stack([X, -X]))[1], f(-X))


@pytest.mark.parametrize(
    ("f", "dtype"),
    [
        (windows, np.float32),
        (windows, complex),
        (lambda z: windows(z.real), np.complex64),
        (lambda x: as_strided(np.asarray(x[::2]), (5, 2), x[::2].strides * 2), float),
        (lambda x: as_strided(np.asarray(x), (5, 2), x.strides * 2), np.float32),
    ],
)
def test_strides_that_cannot_describe_it_raise(f, dtype):
    with pytest.raises(owlad.OwladError, match="sliding_window_view"):
        owlad.vjp(f, X.astype(dtype))


@pytest.mark.parametrize(
    "make",
    [
        lambda s: np.where(s > 0, s, 0.0),
        lambda s: np.select([s > 0], [s]),
        lambda s: np.piecewise(s, [s > 0], [lambda t: t]),
        lambda s: np.tensordot(s * np.ones(1), np.ones(1), 1),
        lambda s: s[...],
        np.copy,
        lambda s: (s * np.ones(1)).reshape(()),
    ],
)
def test_writes_to_a_0d_array_reach_its_aliases(make):
    def f(s):
        alias = a = make(s)
        np.atleast_1d(a)[0] *= 2
        a.reshape(1, 1)[0, 0] += s
        a *= s
        return alias

    assert f(np.float64(3)) == 27
    assert owlad.value_and_grad(f)(3.0) == (27, 18)
    assert owlad.jvp(f, (3.0,), (1.0,)) == (27, 18)


def by_entry(out, x, i):
    out[i, 0] += x[i] ** 2
    out[i, 0] += out[i, 0]


def by_row(out, x, i):
    row = out[i]
    row += x[i] ** 2 / 2
    row[:] = row + out[i]


def by_functions(out, x, i):
    np.add.at(out, (i, 0), x[i] ** 2)
    np.add(out, x[i] ** 2, out=out, where=np.arange(out.size).reshape(out.shape) == 2 * i)


def by_flat(out, x, i):
    out.flat[2 * i] = x[i] ** 2
    out.T[1, i] = out[i, 0] + 0 * out.sum()


@pytest.mark.parametrize("work", [by_entry, by_row, by_functions, by_flat])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_threads_write_different_entries(work, mode):
    def f(x):
        out = np.zeros_like(x, shape=(len(x), 2))
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda i: work(out, x, i), range(len(x))))
        return out.sum()

    x, interval = np.arange(1.0, 301), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        value, slope = owlad.value_and_grad(f)(x) if mode == "reverse" else owlad.jvp(f, (x,), (x,))
    finally:
        sys.setswitchinterval(interval)
    assert value == 2 * x @ x
    np.testing.assert_allclose(slope, 4 * x if mode == "reverse" else 4 * x @ x)
