"""A recorded function gives what the function gives, on floats, with NumPy and in C."""

import numpy as np
import pytest
import scipy.special

import owlad
from owlad.compiler.graph.nodes import GuardError
from owlad.solvers.recorded import fast, graph_of, kernel, under_jit
from owlad.solvers.recorded.scalars import on_floats
from owlad.transforms.capture.lift import as_user_value

A = np.arange(6.0).reshape(2, 3)


def written(t, y):
    z = np.zeros_like(as_user_value(y))
    z[1:] = y[:-1] * t
    z[[0, 2]] += 1.0
    return z


FUNCTIONS = {
    "arithmetic": lambda t, y: -(y**2) / (1 + y**3) - y**-2 + np.abs(y) ** 0.7 * t,
    "functions": lambda t, y: np.exp(-t) * np.sin(y) + np.arctan2(y, t) + np.tanh(y) + np.hypot(y, t),
    "special": lambda t, y: scipy.special.gammaln(y * y) + scipy.special.expit(y) + np.logaddexp(y, t) + y % 0.3,
    "choices": lambda t, y: np.where((y > t) & ~(y > 1), y, -y) + np.maximum(y, t) * np.sign(y) + np.floor(y) * (y < t),
    "truths": lambda t, y: (y > t) + (y < 1),
    "products": lambda t, y: (A @ y) @ A + y @ y + (np.outer(y, y) @ A.T).sum(axis=1),
    "moves": lambda t, y: np.concatenate([y[::-1], y[[0, 0]], np.stack([t, y[1]])]).reshape(7, 1).T,
    "other ops": lambda t, y: np.cumsum(y) * np.prod(y) + np.max(y) * t + np.linalg.norm(y) * np.sum(y * y) - y,
    "writes": written,
    "scatter": lambda t, y: owlad.grad(lambda z: np.sum(z[[0, 0, 2]] ** 2) + z[1] * t)(y),
    "number": lambda t, y: y.sum() * t,
    "outside the domain": lambda t, y: np.log(y) + 1 / (t - t) + np.exp(1000 * y),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_entry_as_a_statement(name):
    f, rng = FUNCTIONS[name], np.random.default_rng(0)
    listing = graph_of(lambda t, y: [f(t, y)], [np.float64(0.5), np.ones(3)])
    assert on_floats(listing, 2) is not None
    run = kernel(listing, 2, False)()
    with np.errstate(all="ignore"):
        for _ in range(20):
            t, y = np.float64(rng.normal()), rng.normal(size=3)
            np.testing.assert_allclose(run(t, y)[0], f(t, y), rtol=1e-13, strict=True)


@pytest.mark.parametrize(("size", "compiled"), [(2, False), (200, False), (2, True)])
def test_fixed_operands_and_their_branches(size, compiled):
    def f(y, p):
        return [y * np.exp(p).sum() if p[0] > 0 else y, p[::-1]]

    y, p = np.arange(size) + 1.0, np.array([0.3, 0.2])
    bind = kernel(graph_of(f, [y, p]), 1, compiled)
    for got, expected in zip(bind(2 * p)(3 * y), f(3 * y, 2 * p), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-14)
    with pytest.raises(GuardError):
        bind(-p)


def test_the_function_itself_serves_other_branches_and_what_cannot_be_recorded():
    calls = []
    run = fast(lambda y: calls.append(y) or [y * y if y > 0 else -y], [np.float64(1)])
    assert [run(np.float64(3)), len(calls), run(np.float64(-3)), len(calls)] == [[9], 1, [3], 2]

    def opaque(y):
        return [np.float64(float(y))]

    assert fast(opaque, [np.float64(1)]) is opaque


def test_only_a_compiling_jit_asks_for_c():
    seen = []

    def f(x):
        seen.append(under_jit())
        return x

    for run in (owlad.grad(f), owlad.jit(f, backend="numpy"), lambda x: owlad.trace(f, x), owlad.jit(f)):
        run(1.0)
    assert seen == [False, False, False, True]
