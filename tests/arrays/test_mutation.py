"""Writes keep NumPy's meaning, in every mode."""

import numpy as np
import pytest

import owlad

X = np.array([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]])

PROGRAMS = [
    "np.copyto(y, x[0] ** 2, where=x > 0)",
    "np.put(y, [0, 7, -9], x[0, :2] ** 2, mode='wrap')",
    "y.put([1, 99], x[1, 1] ** 3, 'clip')",
    "np.putmask(y, x > 0, x[0, :2] ** 2)",
    "np.place(y, x > 0, x[0] ** 2)",
    "np.put_along_axis(y, np.argmax(x, axis=1, keepdims=True), x[:, :1] ** 2, 1)",
    "np.put_along_axis(y, np.array([4, 1]), x[:, 0] ** 2, None)",
    "np.fill_diagonal(y.T, x[0] ** 2, wrap=True)",
    "np.add.at(y, ([0, 0, 1], [2, 2, 0]), x[0] ** 2)",
    "np.add.at(y[0], np.argsort(x[1]) // 2, x[0] ** 2)",
    "np.subtract.at(y, 1, x[0] ** 2)",
    "np.maximum.at(y[1], [0, 1, 1], x[0] ** 3)",
    "np.sin.at(y, [0, 0])",
    "np.cumsum(x**2, 1, None, y)",
    "np.clip(y, -0.5, 1, y)",
    "np.matmul(x, x.T, out=y[:, 1:])",
    "np.sqrt(x, out=y, where=x > 0)",
    "y[x > 0] = x[0, 0] ** 2",
    "y[np.argmax(x[:, 0])] *= x[0]",
    "y.flat = x[0, :2] ** 2",
    "y.flat[np.argmin(x)] = x[0, 0] ** 2",
    "y.sort(); y[0].partition(0); y[0, 1:].sort()",
    "y.shape = (3, 2); y[0] *= x[:, 0]",
    "y @= np.outer(x[0], x[1])",
    "y[0], y[1] = y[1], y[0] ** 2",
    "z = y + 0j; z.imag = x**2; z.real[0] *= x[1]; z[1].imag[::2] = 1; y = z * z",
    "s = y[0, 0]; t = s; s += x[1, 1]; y[0] = s * t",
    "z = np.zeros_like(x[0, 0]); z += x[0, 1]; z[...] *= z; y[0] = z",
    "a = np.asarray(y); y[0] = x[1] ** 2; y = a * x",
    "for row in y: row *= row[0]",
    "np.flip(y)[0] *= x[0]; np.atleast_3d(y)[1, 1] = 0; np.split(y, 3, axis=1)[1][...] *= x[0, 0]",
    "np.rot90(y)[0] *= x[:, 0]; np.moveaxis(y, 0, 1)[1] += x[0, 0] ** 2",
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_write(program):
    def f(x):
        scope = {"np": np, "x": x, "y": x * 1.0}
        exec(program, scope)
        return scope["y"]

    np.testing.assert_allclose(owlad.vjp(f, X)[0], f(X), rtol=1e-14)
    np.testing.assert_allclose(owlad.vmap(f)(np.stack([X, -X])), [f(X), f(-X)], rtol=1e-14)
    compiled = owlad.jit(f, backend="numpy")
    np.testing.assert_allclose([compiled(X), compiled(-X)], [f(X), f(-X)], rtol=1e-14)
    owlad.check_grads(f, (X,), order=2)


def test_the_callers_array_is_untouched():
    def f(x):
        x *= x
        return x.sum()

    x = X.copy()
    np.testing.assert_array_equal(owlad.grad(f)(x), 2 * X)
    np.testing.assert_array_equal(x, X)


def test_memory_attributes_are_numpys():
    def describe(x):
        arrays = [x, x.T, x[:, ::2], (x + 0j).imag, np.broadcast_to(x, (2, 2, 3)), x.copy("F")]
        return [(a.strides, a.flags.c_contiguous, a.flags.f_contiguous, a.flags.writeable) for a in arrays]

    seen = []
    owlad.vmap(lambda x: seen.append(describe(x)) or x)(np.stack([X, X]))
    assert seen == [describe(X)]


def test_a_square_follows_a_write():
    def f(x):
        r = np.abs(x)
        x[0] = 0.0
        r[1] = 1.0
        return np.sum(r**2)

    np.testing.assert_array_equal(owlad.hessian(f)(np.array([1.0, 2.0])), [[2, 0], [0, 0]])
