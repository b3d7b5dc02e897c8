"""Hold a function of one array to a closed form, in every mode."""

import numpy as np

import owlad

X = np.array([[0.3, 0.7, 1.1], [0.9, 0.4, 1.2]])
LARGE = np.linspace(0.1, 1.0, 1000)
"""Long enough that a tape drops what no reverse rule reads."""


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=1e-13)


def check_entrywise(f, derivative, x=X):
    """`f` acts entry by entry, and ``derivative(x, k)`` is its k-th derivative."""
    v, w = np.random.default_rng(0).normal(size=(2, *x.shape))

    def loss(x):
        return np.sum(w * f(x))

    def slope(x):
        return owlad.jvp(f, (x,), (v,))[1]

    def along(t):
        return f(x + t * v)

    gradient = owlad.grad(loss)
    close(f(x), derivative(x, 0))
    close(slope(x), v * derivative(x, 1))
    close(gradient(x), w * derivative(x, 1))

    second = v * derivative(x, 2)
    close(owlad.jvp(slope, (x,), (v,))[1], v * second)
    close(owlad.jvp(gradient, (x,), (v,))[1], w * second)
    close(owlad.grad(lambda x: np.sum(w * slope(x)))(x), w * second)
    close(owlad.grad(lambda x: np.sum(v * gradient(x)))(x), w * second)
    close(owlad.diff(along, 5)(0.0), v**5 * derivative(x, 5))

    stack = np.stack([x, x + 0.25, 2 * x, x / 2])
    close(owlad.vmap(gradient)(stack), w * derivative(stack, 1))
    close(owlad.vmap(slope)(stack), v * derivative(stack, 1))
    close(owlad.grad(lambda xs: np.sum(owlad.vmap(loss)(xs)))(stack), w * derivative(stack, 1))

    compiled = owlad.jit(lambda x: (gradient(x), slope(x)), backend="numpy")
    for point in stack[:2]:
        close(compiled(point), [w * derivative(point, 1), v * derivative(point, 1)])


def exponential(rate, scale=1.0):
    """The derivatives of scale · exp(rate · x)."""
    return lambda x, k: scale * rate**k * np.exp(rate * x)
