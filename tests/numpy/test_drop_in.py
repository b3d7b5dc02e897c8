"""`owlad.numpy` is NumPy, with constructors whose float arrays can be filled under a transform."""

import importlib

import numpy
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.ndimage
import scipy.sparse

import owlad
import owlad.numpy as np

CONSTRUCTORS = [
    "np.zeros((2, 2))",
    "np.zeros(())",
    "np.ones(3, np.float32)",
    "np.zeros(2, complex)",
    "np.full(2, 1.5)",
    "np.full((2, 2), x)",
    "np.full_like(numpy.ones(2), x)",
    "np.eye(2, k=1)",
    "np.identity(2)",
    "np.zeros_like([1.0, 2.0])",
    "np.ones_like(numpy.arange(2), dtype=float)",
    "np.array([1, 2], dtype=float)",
    "np.array([[x, 1], (2, x * x)], float, order='F')",
    "np.array(x, ndmin=2)",
    "np.asarray([1.0, 2.0])",
    "np.asarray(numpy.arange(3), float)",
    "np.asarray(numpy.ones(3))",
    "np.ascontiguousarray(np.outer([1.0, 2.0], np.array([x, 1.0])).T)",
    "np.require([x, 1], float, ['C', 'W'])",
    "np.asarray_chkfinite([x, 1.0])",
    "np.linspace(0, 1, 3)",
    "np.linspace(0, x, 3)",
    "np.arange(3.0)",
    "np.arange(0, 2, x)",
    "np.diag([x, 2.0])",
    "np.diag([1.0, 2.0])",
    "np.copy(numpy.ones(2))",
    "np.meshgrid([0.0, 1.0], [2.0, 3.0])[1]",
    "np.concatenate(([1.0], [x, 2.0]))",
    "np.block([[x, 1.0], [0.0, x]])",
    "np.fromiter((x**k for k in range(3)), float)",
    "np.exp(np.zeros(2)) * 2",
]


@pytest.mark.parametrize("expression", CONSTRUCTORS)
def test_constructor(expression):
    def f(x, np=np):
        a = eval(expression, {"np": np, "numpy": numpy, "x": x})
        a.flat[0] += x * x
        return a

    y, dy = owlad.jvp(f, (0.75,), (1.0,))
    assert type(f(0.75)) is numpy.ndarray
    numpy.testing.assert_allclose(y, f(0.75, numpy), strict=True)
    numpy.testing.assert_allclose(dy, (f(0.76, numpy) - f(0.74, numpy)) / 0.02, atol=1e-5)


def test_namespace():
    scope = {}
    exec("from owlad.numpy import *", scope)
    assert set(numpy.__all__) <= set(scope)
    assert (scope["sin"], scope["zeros"], np.ndarray, np.pi) == (numpy.sin, np.zeros, numpy.ndarray, numpy.pi)
    for name in ("linalg", "fft", "random"):
        assert importlib.import_module(f"owlad.numpy.{name}") is getattr(numpy, name) is getattr(np, name)


def inside_a_transform(action):
    results = []
    owlad.grad(lambda x: results.append(action()) or x)(1.0)
    return results[0]


def test_only_float_arrays_change():
    arrays = inside_a_transform(lambda: [np.zeros(2, int), np.arange(2), np.array(["a"]), np.empty(1, object)])
    assert {type(a) for a in arrays} == {numpy.ndarray}


@pytest.mark.parametrize(
    "use",
    [
        lambda a: scipy.linalg.expm(np.outer(a, a)),
        lambda a: scipy.linalg.solve_banded((0, 0), a[None], a, overwrite_b=True),
        lambda a: scipy.interpolate.CubicSpline(a, a * a)(a + 0.1),
        lambda a: scipy.integrate.solve_ivp(lambda t, y: -a * y, (0, 1), a).y,
        lambda a: (scipy.ndimage.laplace(a * a, output=a), a)[1],
        lambda a: scipy.sparse.diags(a) @ a,
        lambda a: np.frombuffer(a.tobytes()),
        lambda a: pytest.importorskip("pandas").DataFrame({"a": a, "b": a[::-1]}).rolling(2).mean().to_numpy(),
        lambda a: (pytest.importorskip("pandas").Series([1.0, 3.0, 2.0]) * a).std(),
    ],
)
def test_an_untraced_array_works_as_a_plain_one(use):
    got = inside_a_transform(lambda: numpy.array(use(np.linspace(1, 2, 3))))
    numpy.testing.assert_array_equal(got, use(numpy.linspace(1, 2, 3)))


def test_asarray_is_an_alias():
    def action():
        a, plain = np.zeros(3), numpy.zeros(3)
        view = a[1:]
        numpy.asarray(a)[1] = 1.0
        np.asarray(plain)[2] = 2.0
        return view.tolist(), plain.tolist()

    assert inside_a_transform(action) == ([1, 0], [0, 0, 2])


def test_a_traced_value_cannot_reach_a_plain_alias():
    plain = numpy.zeros(2)
    with pytest.raises(owlad.OwladError, match=r"np\.array in place of np\.asarray"):
        owlad.grad(lambda x: np.asarray(plain).fill(x))(1.0)
    assert not plain.any()


def test_an_array_that_scipy_has_seen_can_still_be_filled():
    def f(x):
        a = np.ones(3)
        total = scipy.linalg.norm(a) ** 2 + np.sum(x * a)
        a[1] = x
        return total + np.sum(a * a)

    assert owlad.grad(f)(2.0) == pytest.approx(7.0)


def test_an_array_that_outlives_its_transform():
    a = inside_a_transform(lambda: np.zeros(3))
    a[1:][0] = 2.0
    assert type(a + 1) is numpy.ndarray
    assert a.tolist() == [0, 2, 0]
