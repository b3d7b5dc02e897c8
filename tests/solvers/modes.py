"""Hold a function of a vector to a closed form of it, through every nesting of the modes."""

import numpy as np

import owlad


def _direction(x):
    return np.cos(np.arange(len(x)) + 1.0)


def _pair(x):
    return np.stack([x, 1.1 * x])


def _jitted(f, x):
    compiled = owlad.jit(owlad.grad(f), backend="numpy")
    return compiled(x), compiled(1.1 * x)


FIRST = {
    "value": lambda f, x: f(x),
    "reverse": lambda f, x: owlad.grad(f)(x),
    "forward": lambda f, x: owlad.jacobian(f, mode="forward")(x),
    "vmap over reverse": lambda f, x: owlad.vmap(owlad.grad(f))(_pair(x)),
    "reverse over vmap": lambda f, x: owlad.grad(lambda z: owlad.vmap(f)(_pair(z)).prod())(x),
    "jit": _jitted,
    "checkpoint": lambda f, x: owlad.grad(owlad.checkpoint(f))(x),
}
HIGHER = {
    "hessian": lambda f, x: owlad.hessian(f)(x),
    "forward over reverse": lambda f, x: owlad.jvp(owlad.grad(f), (x,), (_direction(x),))[1],
    "reverse over forward": lambda f, x: owlad.grad(lambda z: owlad.jvp(f, (z,), (z,))[1])(x),
    "taylor": lambda f, x: owlad.taylor(f, x, 4, _direction(x)),
    "taylor over reverse": lambda f, x: owlad.taylor(owlad.grad(f), x, 2, _direction(x)),
    "reverse thrice": lambda f, x: owlad.grad(lambda z: owlad.grad(lambda w: owlad.grad(f)(w)[0] ** 2)(z)[-1])(x),
}
EVERY = FIRST | HIGHER


def close(got, expected, tolerance=1e-8):
    assert np.shape(got) == np.shape(expected)
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * np.max(np.abs(expected)))


def compare(mode, f, closed_form, x, tolerance=1e-8):
    close(*(EVERY[mode](g, np.array(x)) for g in (f, closed_form)), tolerance)
