"""Stiff method-of-lines systems get a banded or a sparse Jacobian, and need no n² memory."""

import tracemalloc

import numpy as np
import pytest

import owlad
from owlad.solvers import odeint
from owlad.solvers.ode import paths
from tests.solvers.modes import close

END = 0.05


def rod(m):
    """The Laplacian on a grid, an eigenvector, and its eigenvalue."""
    mode = np.sin(np.pi * np.arange(1, m + 1) / (m + 1))
    return (
        lambda u: np.diff(u, 2, prepend=0, append=0) * (m + 1) ** 2,
        mode,
        -((2 * (m + 1) * np.sin(np.pi / 2 / (m + 1))) ** 2),
    )


def plate(m):
    _, mode, rate = rod(m)

    def laplacian(u):
        z = np.pad(u, 1)
        return (z[2:, 1:-1] + z[:-2, 1:-1] + z[1:-1, 2:] + z[1:-1, :-2] - 4 * u) * (m + 1) ** 2

    return laplacian, np.outer(mode, mode), 2 * rate


def ring(m):
    mode = np.cos(2 * np.pi * np.arange(m) / m)
    return lambda u: (np.roll(u, 1) + np.roll(u, -1) - 2 * u) * m**2, mode, -((2 * m * np.sin(np.pi / m)) ** 2)


def amplitude(grid, d, source=0.0, **options):
    laplacian, mode, _ = grid
    u = odeint(lambda u, t: d * laplacian(u) + source, mode, [0, END], rtol=1e-7, atol=1e-9, **options)[-1]
    return np.sum(u * mode) / np.sum(mode**2)


@pytest.mark.parametrize("grid", [rod(4000), plate(64), ring(4000)], ids=["rod", "plate", "ring"])
def test_every_mode_in_linear_memory(grid):
    _, mode, rate = grid
    decay = np.exp(rate * END)
    tracemalloc.start()
    try:
        close(amplitude(grid, 1.0), decay, 1e-5)
        close(owlad.grad(lambda d: amplitude(grid, d))(1.0), rate * END * decay, 1e-5)
        by_source = owlad.grad(lambda source: amplitude(grid, 1.0, source))(np.zeros_like(mode))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    close(by_source, (decay - 1) / rate * mode / np.sum(mode**2), 1e-5)
    assert peak < 8 * mode.size**2 / 2


@pytest.mark.parametrize("method", ["LSODA", "BDF", "Radau"])
def test_a_dense_row_and_column(method):
    laplacian, mode, rate = rod(150)

    def total(d):
        def f(y, t):
            return np.append(d * laplacian(y[:-1]) + 0 * y[-1], y[:-1] @ mode / (mode @ mode))

        return odeint(f, np.append(mode, 0), [0, END], rtol=1e-7, atol=1e-9, method=method)[-1, -1]

    close(owlad.grad(total)(1.0), owlad.grad(lambda d: np.expm1(d * rate * END) / (d * rate))(1.0), 1e-5)


def test_a_dense_jacobian():
    q = np.linalg.qr(np.random.default_rng(0).normal(size=(40, 40)))[0]
    rates = np.logspace(0, 5, 40)
    a = q * rates @ q.T
    by_matrix = owlad.grad(
        lambda a: odeint(lambda y, t: -a @ y, q[:, 0], [0, 1.0], rtol=1e-8, atol=1e-10)[-1] @ q[:, 0]
    )
    close(by_matrix(a), -np.exp(-1) * np.outer(q[:, 0], q[:, 0]), 1e-6)


@pytest.mark.parametrize("end", [6.0, -6.0])
def test_a_long_path_is_solved_again_in_segments(end, monkeypatch):
    monkeypatch.setattr(paths, "SEGMENT_BYTES", 0)

    def final(w):
        return odeint(lambda y, t: [y[1], -(w.sum() ** 2) * y[0]], [1.0, 0.0], [0, end / 2, end])[1:, 0].sum()

    close(owlad.grad(final)(np.full(200, 0.01)), np.full(200, -end * np.sin(2 * end) - end / 2 * np.sin(end)))
