"""Everyday NumPy runs as it is, and whatever would lose a derivative raises with the remedy."""

import copy
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.optimize
import scipy.special
import scipy.stats

import owlad
import owlad.numpy

X = np.array([0.3, 0.7, 1.2])
SCOPE = {"np": np, "math": math, "copy": copy, "pickle": pickle, "scipy": scipy, "owlad": owlad}

WORKS = [
    "np.sin(np.array([a, b]))",
    "np.array([b, -np.sin(a), 1.0])",
    "np.array([[a, 0], [1, b]]) @ x[:2]",
    "np.exp(np.asarray(x))",
    "np.mean([a, b, 1.0]) * np.std([a, b, c]) * np.median([a, c]) * np.average([a, b])",
    "np.mean([x, x * x], axis=0)",
    "np.linalg.norm([a, b]) + np.prod([a, b]) + np.max([a, b])",
    "sum(x) * max(x) * min(a, b) * abs(-a) * sorted(x)[1] * sum(x.flat)",
    "x.tolist()[1] * a.item() * x.item(2)",
    "copy.deepcopy(x) * copy.copy(a)",
    "np.polynomial.chebyshev.chebval(0.5, x)",
    "a * isinstance(x, np.ndarray) * isinstance(a, float) * np.isscalar(a)",
    "a * (not hasattr(a, '__len__')) * (not np.iterable(a)) * (b in x)",
    "scipy.integrate.trapezoid(x * x)",
    "a * (a != 'auto') * (not np.any(x == None))",
]

RAISES = {
    "float(a)": "np.sin, not math.sin",
    "math.sin(a)": "np.sin, not math.sin",
    "np.zeros(3).__setitem__(0, a)": "owlad.numpy",
    "np.zeros(3).__setitem__(slice(None), x)": "owlad.numpy",
    "np.zeros(3).__iadd__(x)": "zeros_like",
    "np.add.at(np.zeros(3), [0], a)": "zeros_like",
    "np.fill_diagonal(np.eye(2), a)": "owlad.numpy",
    "np.array([a, b], float)": "owlad.numpy",
    "np.sin(np.array([a, 1.0]))": "owlad.numpy",
    "np.linalg.inv(np.array([[a, 0], [0, b]]))": r"(?s)np.linalg.inv.*owlad.numpy",
    "(lambda y: y.fill(0))(np.asarray(x))": "read-only",
    "np.broadcast_to(x, (2, 3)).fill(0)": "read-only",
    "x.setflags(write=False) or x.fill(0)": "read-only",
    "np.random.default_rng(0).normal(x[0], x[1])": "standard_normal",
    "x.tobytes()": "stop_gradient",
    "x.view(np.int64)": "astype",
    "x.resize(4)": "np.resize",
    "setattr(x[1:], 'shape', (2, 1))": "reshape",
    "pickle.dumps(x)": "stop_gradient",
    "scipy.linalg.expm(np.outer(x, x))": "owlad.linalg.expm",
    "scipy.linalg.solve(np.eye(3) + np.outer(x, x), x)": "owlad.linalg.solve",
    "scipy.special.logsumexp(x)": "owlad.maths.log_sum_exp",
    "scipy.special.polygamma(1, x)": "owlad.maths.special.polygamma",
    "scipy.integrate.quad(lambda t: a * t, 0, 1)": "owlad.solvers.quad",
    "scipy.integrate.solve_ivp(lambda t, y: -a * y, (0, 1), [1.0])": "owlad.solvers.odeint",
    "scipy.optimize.brentq(lambda t: t - a, 0, 1)": "owlad.solvers.root",
    "scipy.optimize.fsolve(lambda t: t - a, 1.0)": "owlad.solvers.root",
    "scipy.optimize.minimize_scalar(lambda t: (t - a) ** 2, method='golden').x": "owlad.scipy.optimize",
    "scipy.stats.norm.logpdf(x)": "scipy.special",
}


def function(expression):
    return lambda x: eval(expression, {**SCOPE, "x": x, **dict(zip("abc", x, strict=True))})


@pytest.mark.parametrize("expression", WORKS)
def test_works(expression):
    f, v = function(expression), np.cos(X)
    y, dy = owlad.jvp(f, (X,), (v,))
    assert y.dtype == float
    np.testing.assert_allclose(y, f(X), rtol=1e-14)
    np.testing.assert_allclose(dy, (f(X + 1e-6 * v) - f(X - 1e-6 * v)) / 2e-6, rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(owlad.jacobian(f, mode="reverse")(X) @ v, dy, rtol=1e-12)


@pytest.mark.parametrize("expression", RAISES)
def test_raises(expression):
    with pytest.raises(owlad.OwladError, match=RAISES[expression]):
        owlad.jacobian(function(expression))(X)


def test_the_users_own_error_passes_through():
    def f(x):
        return scipy.optimize.brentq(lambda t: {}["missing"] * x, 0, 1)

    with pytest.raises(KeyError):
        owlad.grad(f)(1.0)


@pytest.mark.skipif(np.array([1j], object).imag[0] == 1, reason="this NumPy takes the parts of objects correctly")
def test_parts_of_a_complex_object_array_warn():
    with pytest.warns(owlad.DerivativeWarning, match="np.stack"):
        owlad.jacobian(lambda x: np.array([1j * x, x]).imag)(1.0)


def test_printing():
    def show(x):
        return f"{x} {x!r} {x[0]:.2f} {x[0]}" + "%.1f" % x[1]  # noqa: UP031

    shown = []
    owlad.grad(lambda x: shown.append(show(x)) or x[0])(X)
    assert shown == [show(X)]


def test_pandas_columns():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"t": [1, 2, 3], "y": [0.5, 0.2, 0.1]}, index=[7, 8, 9])

    def loss(p, t, y):
        return np.sum((y - p[0] * np.exp(-t * p[1])) ** 2) + np.dot(y, p * t)

    expected = owlad.grad(loss)(X, table.t.to_numpy(), table.y.to_numpy())
    np.testing.assert_allclose(owlad.grad(loss)(X, table.t, table.y), expected)
    np.testing.assert_allclose(owlad.grad(loss)(pd.Series(X), table.t, table.y), expected)
    np.testing.assert_allclose(owlad.grad(lambda a: np.sum(a**2))(table), 2 * table.to_numpy())


def test_a_traced_index_into_a_plain_array():
    table, stack = np.array([1.0, 10.0, 100.0]), np.stack([X, X[::-1]])

    def f(x, np=np):
        return np.asarray(table)[np.argsort(x)] @ x

    expected = [f(x) for x in stack]
    np.testing.assert_allclose(list(map(owlad.jit(f, backend="numpy"), stack)), expected)
    np.testing.assert_allclose(owlad.vmap(lambda x: f(x, owlad.numpy))(stack), expected)
    with pytest.raises(owlad.OwladError, match=r"owlad\.numpy"):
        owlad.vmap(f)(stack)


def test_filling_an_array_in_another_thread():
    def filled(x):
        y = np.zeros_like(x)
        y[1:][0] = x[0] * x[1]
        return y.sum()

    with ThreadPoolExecutor(1) as pool:
        np.testing.assert_allclose(owlad.grad(lambda x: pool.submit(filled, x).result())(X), [X[1], X[0], 0])


@pytest.mark.parametrize(
    ("source", "curvature"),
    [
        ("(r / 2) ** 2", 0.5),
        ("np.exp(-((3 * r / 2) ** 2))", -4.5),
        ("-0.5 * r * r", -1.0),
        ("np.sum(np.square(np.array([1.0, 2.0]) * r))", 10.0),
        ("(-r / (2 + x[0] ** 2)) ** 2", 0.5),
        ("np.sum((np.abs(x) / 2) ** 2)", 0.5),
        ("np.sum(np.fabs(x) ** np.int64(2))", 2.0),
        ("np.abs(x)[0] ** 2 + np.sum(np.abs(x)[1:, None] ** 2)", 2.0),
        ("np.sum((np.abs(np.fft.fft(x))[[1, 0]] / 2) ** 2)", 1.0),
    ],
)
def test_square_of_a_part_or_multiple_of_a_norm_is_smooth_at_zero(source, curvature):
    def f(x):
        return eval(source, {"np": np, "x": x, "r": np.linalg.norm(x)})

    np.testing.assert_allclose(owlad.hessian(f)(np.zeros(2)), curvature * np.eye(2))
    compiled = owlad.jit(owlad.hessian(f), backend="numpy")
    np.testing.assert_allclose(compiled(X[:2]), owlad.hessian(f)(X[:2]), atol=1e-14)
    np.testing.assert_allclose(compiled(np.zeros(2)), curvature * np.eye(2))


def test_square_of_a_scaled_magnitude_does_not_overflow():
    assert owlad.diff(lambda x: (abs(1e200 * x) / 1e200) ** 2, 2)(3.0) == pytest.approx(2.0)


def test_part_of_a_magnitude_is_still_a_view():
    def f(x):
        r = np.abs(x)
        part = r[:2]
        part += x[2]
        return np.sum(part**2) + np.sum(r**2)

    with pytest.warns(owlad.DerivativeWarning, match="kink"):
        np.testing.assert_allclose(owlad.hessian(f)(np.array([0.0, 1.0, 2.0])), [[0, 0, 0], [0, 4, 4], [0, 4, 10]])


def test_take_with_a_batched_index_names_its_remedy():
    with pytest.raises(owlad.OwladError, match="get_fancy"):
        owlad.vmap(lambda x: np.take(X, np.searchsorted(X, x)))(X)
