"""Random systems, and comparisons that the tests of owlad.control share."""

import math

import mpmath
import numpy as np
import pytest

import owlad

ct = pytest.importorskip("control")


def random_system(seed, n=4, outputs=2, inputs=3, dt=0, direct=True):
    """A stable system of python-control's."""
    rng = np.random.default_rng(seed)
    A, B, C, D = (rng.standard_normal(shape) for shape in ((n, n), (n, inputs), (outputs, n), (outputs, inputs)))
    roots = np.linalg.eigvals(A)
    A = A / (1.15 * np.abs(roots).max()) if dt else A - (roots.real.max() + 0.2) * np.eye(n)
    return ct.ss(A, B, C, 0.3 * D * direct, dt)


def close(got, expected, rtol=1e-9):
    assert np.shape(got) == np.shape(expected)
    scale = np.max(np.abs(expected), initial=0, where=np.isfinite(expected))
    np.testing.assert_allclose(got, expected, rtol=rtol, atol=rtol * scale)


def same_system(got, expected):
    for name in "ABCD":
        close(getattr(got, name), getattr(expected, name))
    assert got.dt == expected.dt


def check_derivatives(f, exact, x, order=4):
    """Hold Taylor mode, and each nesting of the other two, to mpmath's derivatives of a closed form."""
    with mpmath.workdps(40):
        terms = [float(term) for term in mpmath.taylor(exact, mpmath.mpf(x), order)]
    close(owlad.taylor(f, x, order), terms, 1e-8)

    def forward(g):
        return lambda x: owlad.jvp(g, (x,), (1.0,))[1]

    for modes in ([owlad.grad], [forward, forward], [owlad.grad, forward], [forward, owlad.grad], [owlad.grad] * 3):
        derivative = f
        for mode in modes:
            derivative = mode(derivative)
        k = len(modes)
        assert derivative(x) == pytest.approx(math.factorial(k) * terms[k], rel=1e-8, abs=1e-9 * abs(terms[0]))
