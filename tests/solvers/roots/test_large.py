"""Large systems: sparse Jacobians, and fixed points that are differentiated without a matrix."""

import numpy as np
import pytest

import owlad
from owlad.errors import ConvergenceError, LinAlgError
from owlad.solvers import fixed_point, root
from owlad.solvers.roots.equations import Equations
from tests.solvers.modes import EVERY, close, compare


@pytest.fixture(autouse=True)
def no_large_dense_jacobian(monkeypatch):
    dense = Equations.dense

    def checked(self, x):
        if self.size > 1000:
            pytest.fail("A dense Jacobian was formed.")
        return dense(self, x)

    monkeypatch.setattr(Equations, "dense", checked)


def laplacian(u):
    v, inner = np.pad(u, 1), [slice(1, -1)] * u.ndim
    pairs = [v[(*inner[:i], part, *inner[i + 1 :])] for i in range(u.ndim) for part in (slice(2, None), slice(-2))]
    return (sum(pairs) - 2 * u.ndim * u) * (len(u) + 1) ** 2


def bratu(load, shape):
    return root(lambda u: laplacian(u) + load * np.exp(u), np.zeros(shape))


def test_bratu_on_a_line_against_its_closed_form():
    def middle(load):
        theta = root(lambda theta: theta - np.sqrt(2 * load) * np.cosh(theta / 4), 1.0)
        return 2 * np.log(np.cosh(theta / 4))

    close(owlad.taylor(lambda load: bratu(load, 9999)[4999], 2.0, 3), owlad.taylor(middle, 2.0, 3), 1e-6)
    close(owlad.grad(lambda load: bratu(load, 9999)[4999])(2.0), owlad.grad(middle)(2.0), 1e-6)


def test_bratu_on_a_square():
    def mean(load):
        return bratu(load, (100, 100)).mean()

    close(owlad.grad(mean)(5.0), (mean(5.0001) - mean(4.9999)) / 2e-4, 1e-7)


def test_bratu_past_its_fold_has_no_solution():
    with pytest.raises(ConvergenceError):
        root(lambda u: laplacian(u) + 4 * np.exp(u), np.zeros(5000), maxiter=10)


def test_a_singular_sparse_jacobian_is_loud():
    with pytest.raises(LinAlgError, match="singular"):
        owlad.grad(lambda p: root(lambda x: np.sin(x - np.roll(x, 1)) - p, np.ones(2000))[0])(0.0)


WAVE = np.cos(np.arange(5000.0))


def shifted(x):
    """A dense Jacobian that is not symmetric."""
    return np.fft.irfft(np.exp(-1j * np.arange(len(x) // 2 + 1.0)) * np.fft.rfft(x)) + x.mean()


def chosen(p):
    return p[0] * WAVE + np.sin(p[0] * p[1])


@pytest.mark.parametrize("mode", EVERY)
@pytest.mark.parametrize("couple", [shifted, lambda x: np.roll(x, 1)], ids=["dense", "sparse"])
def test_every_mode_on_a_large_system(couple, mode):
    def contraction(x, p):
        return p[1] / 9 * couple(np.tanh(x))

    def solved(p):
        def step(x):
            return contraction(x, p) - contraction(chosen(p), p) + chosen(p)

        return fixed_point(step, 0 * WAVE) if couple is shifted else root(lambda x: step(x) - x, 0 * WAVE)

    compare(mode, lambda p: np.mean(solved(p) ** 3), lambda p: np.mean(chosen(p) ** 3), [1.0, 0.7], 1e-10)


def test_a_fixed_point_with_a_mean_and_100000_parameters():
    b = np.sin(np.arange(100_000.0))
    gradient = owlad.grad(lambda b: fixed_point(lambda x: x / 2 + x.mean() / 4 + b, np.zeros(len(b))) @ b**2)(b)
    close(gradient, 6 * b**2 + 2 * np.mean(b**2) + 4 * b * b.mean(), 1e-11)


def test_a_root_whose_jacobian_is_large_and_dense():
    close(owlad.grad(lambda p: root(lambda x: x**3 + x.mean() - p, np.full(10_000, 0.9))[0])(2.0), 0.25)


def test_a_slow_fixed_point_turns_to_sparse_factors():
    def solved(load, n=2001):
        return fixed_point(lambda u: u + (laplacian(u) + load) / (2 * (n + 1) ** 2), np.zeros(n))[n // 2]

    close(owlad.value_and_grad(solved)(2.0), (0.25, 0.125))


def test_a_large_complex_system():
    c = 2 + 1j * WAVE[:300]
    close(owlad.jvp(lambda p: root(lambda z: z * z - p * c, c), (1.0,), (1.0,))[1], np.sqrt(c) / 2, 1e-12)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_linear_solve_that_does_not_converge_is_loud(mode):
    def solved(p):  # Any constant can be added to this fixed point.
        return fixed_point(lambda x: x.mean() + p * (WAVE - WAVE.mean()), 0 * WAVE)[3]

    close(solved(1.0), WAVE[3] - WAVE.mean())
    with pytest.raises(ConvergenceError, match="linear solve"):
        owlad.jacobian(solved, mode=mode)(1.0)


def test_a_system_on_which_newtons_method_stalls():
    def brown(x):
        return np.append((x + x.sum() - len(x) - 1)[:-1], np.prod(x) - 1)

    assert np.abs(brown(root(brown, np.full(200, 0.95)))).max() < 1e-11
