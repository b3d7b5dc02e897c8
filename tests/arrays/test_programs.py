"""Random programs keep NumPy's values, and have the derivatives of finite differences."""

import os

import numpy as np
import pytest

import owlad
import owlad.numpy
from owlad.arrays import views, write_log
from tests.arrays.programs import SHAPE, compile_lines, grow

SEEDS = range(int(os.environ.get("OWLAD_PROGRAMS", 40)))


def loss(f):
    def total(x):
        return sum(np.sum(np.sin(a.real + 0.5 * a.imag + np.arange(a.size).reshape(a.shape))) for a in f(x))

    return total


def central(f, x, v, h=1e-6):
    return (f(x + h * v) - f(x - h * v)) / (2 * h)


@pytest.fixture(params=SEEDS)
def program(request, monkeypatch):
    seed = request.param
    if seed % 2:  # Take the paths of large arrays and long chains.
        monkeypatch.setattr(write_log, "ENTRIES_PER_OP", -100)
        monkeypatch.setattr(views, "MAX_DEPTH", 1)
    x, v = np.random.default_rng(seed).uniform(-1, 1, (2, *SHAPE))
    lines, names = grow(seed, x)
    traced = compile_lines(lines, names, owlad.numpy)
    print(traced.source)
    return compile_lines(lines, names, np), traced, x, v


def test_program(program):
    plain, traced, x, v = program
    original = x.copy()
    for got, expected in zip(owlad.jvp(traced, (x,), (v,))[0], plain(x.copy()), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-12, atol=1e-12, strict=True)

    slope = central(loss(plain), x, v)
    gradient = owlad.grad(loss(traced))
    assert np.sum(gradient(x) * v) == pytest.approx(slope, rel=1e-5, abs=1e-6)
    assert owlad.jvp(loss(traced), (x,), (v,))[1] == pytest.approx(slope, rel=1e-5, abs=1e-6)
    np.testing.assert_allclose(owlad.hvp(loss(traced))(x, v), central(gradient, x, v), rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(owlad.vmap(gradient)(np.stack([x, v])), [gradient(x), gradient(v)], 1e-9, 1e-9)
    compiled = owlad.jit(gradient, backend="numpy")
    np.testing.assert_allclose([compiled(x), compiled(v)], [gradient(x), gradient(v)], 1e-9, 1e-9)
    np.testing.assert_array_equal(x, original)
