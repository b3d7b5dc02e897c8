"""Code that prepares only the derivatives that are needed stays right in a graph that is differentiated later."""

import numpy as np
import pytest

from owlad import cond, fori_loop, grad, jit, trace, vmap, while_loop
from owlad.errors import TracingError
from owlad.solvers import fixed_point, odeint, quad, root

CUBES = pytest.mark.parametrize(
    "cube",
    [
        lambda a: root(lambda u: np.cbrt(u) - a, 1.0),
        lambda a: fixed_point(lambda u: (u + a**3) / 2, 1.0),
        lambda a: quad(lambda t: 3 * t * t, 0.0, a),
        lambda a: odeint(lambda y, t: 3 * t * t + 0 * y, 0.0, np.stack([0.0, a]))[-1, 0],
    ],
    ids=["root", "fixed_point", "quad", "odeint"],
)
PLACES = pytest.mark.parametrize(
    "place",
    [
        lambda f: f,
        lambda f: lambda a: fori_loop(0, 1, lambda i, c: f(c), a),
        lambda f: lambda a: cond(a > 0, lambda: f(a), lambda: a),
    ],
    ids=["alone", "loop", "branch"],
)


@CUBES
@PLACES
def test_solvers_keep_their_derivatives(cube, place):
    f = place(cube)
    compiled = jit(f, "numpy")
    slopes = [grad(compiled)(1.1), jit(grad(f), "numpy")(1.1)]
    curvatures = [grad(grad(compiled))(1.1), jit(grad(grad(f)), "numpy")(1.1)]
    np.testing.assert_allclose([*slopes, *curvatures], [3.63, 3.63, 6.6, 6.6], rtol=1e-6)


@CUBES
def test_a_solver_in_a_batched_loop(cube):
    def f(a):
        return while_loop(lambda c: c[0] < a, lambda c: (c[0] + 1, c[1] + cube(a)), (0, 0.0))[1]

    a = np.array([0.9, 1.1])
    np.testing.assert_allclose(vmap(grad(f))(a), [2.43, 7.26], rtol=1e-6)
    np.testing.assert_allclose(grad(lambda a: vmap(f)(a).sum())(a), [2.43, 7.26], rtol=1e-6)


@CUBES
@PLACES
def test_a_graph_refuses_a_derivative_that_it_lacks(cube, place):
    with pytest.raises(TracingError, match="Differentiate first"):
        grad(trace(place(cube), 1.1))(1.1)


@CUBES
def test_a_graph_keeps_its_other_derivatives(cube):
    graph = trace(lambda b, a: b * cube(a), 1.0, 1.1)
    np.testing.assert_allclose(grad(graph)(1.0, 1.1), 1.331, rtol=1e-6)


def test_a_polynomial_keeps_a_leading_coefficient_of_zero():
    def f(c):
        return np.polynomial.polynomial.polyval(2.0, np.polynomial.polynomial.polymul(c, [1.0, 1.0]))

    c = np.array([1.0, 2.0, 0.0])
    np.testing.assert_allclose(grad(jit(f, "numpy"))(c), [3, 6, 12])
