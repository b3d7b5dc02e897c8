"""A jitted function inside a transform is one op, and gives what the function itself would."""

import math

import numpy as np
import pytest

import owlad
from owlad import grad, hessian, jit, jvp, vmap
from owlad.builders import elementwise
from owlad.errors import BranchError
from tests.compiler.support import BACKENDS, assert_close

X = np.array([0.7, -0.4, 0.9])
TRANSFORMS = [
    grad,
    hessian,
    lambda f: grad(lambda x: grad(f)(x) @ X),
    lambda f: lambda x: owlad.taylor(lambda t: f(x + t * X), 0.0, 4),
    lambda f: lambda x: vmap(grad(f))(np.stack([x, 2 * x])),
]


@BACKENDS
def test_the_function_is_recorded_once_for_each_order(backend):
    runs = []

    def f(x):
        runs.append(1)
        for _ in range(5):
            x = np.sin(x) + x[::-1] ** 2 / 4
        return x @ x

    compiled = jit(f, backend)
    expected = [transform(f)(x) for transform in TRANSFORMS for x in (X, -X)]
    runs.clear()
    assert_close([transform(compiled)(x) for transform in TRANSFORMS for x in (X, -X)], expected)
    assert len(runs) == 2


def test_branches_on_values_and_values_from_outside():
    settings = {"scale": 2.0}
    compiled = jit(lambda x, name: x[int(x[0] > 0)] ** 2 * settings["scale"] * len(name), "numpy")
    assert_close([grad(compiled)(x, "ab") for x in (X, -X)], [np.array([0, -3.2, 0]), np.array([-5.6, 0, 0])])
    settings["scale"] = 1.0
    assert_close(grad(compiled)(X, "a"), np.array([0, -0.8, 0]))
    with pytest.raises(BranchError):
        vmap(compiled, (0, None))(np.stack([X, -X]), "a")


def test_a_captured_traced_value_keeps_its_derivative():
    state = {"k": 1.0}
    compiled = jit(lambda y: y * state["k"] if state["k"] > 0 else y, "numpy")

    def f(k):
        state["k"] = k
        return compiled(k * k)

    assert grad(compiled)(2.0) == 1
    assert [grad(f)(k) for k in (2.0, 3.0, -1.0)] == [12, 27, -2]
    assert grad(lambda x: jit(lambda y: x * y)(x))(3.0) == 6


def test_what_only_the_function_itself_can_do_still_works():
    def doubles(x):
        x *= 2
        return x.sum()

    rng, count = np.random.default_rng(0), [0]
    noisy = jit(lambda x: x * rng.normal(), "numpy")
    assert [grad(noisy)(1.0) for _ in range(2)] == list(np.random.default_rng(0).normal(size=2))
    assert_close(grad(lambda x: jit(doubles, "numpy")(x) + x.sum())(X), np.full(3, 4.0))
    assert grad(jit(lambda x, t: x * math.sin(t), "numpy"))(1.0, 0.5) == math.sin(0.5)

    def counts(x):
        count[0] += 1
        return x * count[0]

    assert [grad(compiled)(1.0) for compiled in [jit(counts, "numpy")] * 3] == [1, 2, 3]


def test_masks_infinities_and_kinks_cross_the_call():
    root, clip = jit(np.sqrt, "numpy"), jit(lambda x: np.maximum(x, 0), "numpy")
    with np.errstate(all="ignore"):
        for x in ([4.0, 1.0], [4.0, 0.0], [4.0, -1.0]):
            assert_close(grad(lambda x: np.sum(np.where(x > 2, root(x), 0)))(np.array(x)), np.array([0.25, 0]))
        assert jvp(lambda x: np.sqrt(clip(x)), (-1.0,), (1.0,))[1] == 0
        assert grad(jit(lambda s, bound: s * np.tanh(bound / s), "numpy"))(2.0, np.inf) == 1
    assert grad(grad(lambda x: clip(x) ** 2))(1.0) == 2
    with pytest.warns(owlad.DerivativeWarning, match="kink"):
        grad(grad(lambda x: clip(x) ** 2))(0.0)


@pytest.mark.parametrize("size", [2, 300])
@pytest.mark.parametrize("before", [np.sqrt, lambda x: 2 * np.sin(x**0.5)[:], lambda x: np.exp(np.log(x))])
def test_an_unused_entry_with_an_infinite_slope_gets_a_zero(before, size):
    def tail(y):
        return np.sum(y[1:] ** 2)

    compiled, x = jit(tail, "numpy"), np.arange(float(size))
    with np.errstate(all="ignore"):
        for point in (x + 1, x):
            slopes = grad(lambda x: compiled(before(x)))(point)
            assert slopes[0] == 0
            assert_close(slopes, grad(lambda x: tail(before(x)))(point))


@pytest.mark.parametrize(
    "place",
    [
        lambda f: f,
        lambda f: lambda x: owlad.fori_loop(0, 2, lambda i, y: owlad.cond(i > 0, f, lambda y: y, y), x),
        lambda f: lambda x: owlad.while_loop(lambda c: c[0] < x * x, lambda c: (c[0] + 9, f(c[1])), (0, x))[1],
    ],
    ids=["alone", "branch in a loop", "while"],
)
def test_a_rule_that_cannot_be_recorded(place):
    cube = elementwise("cube", lambda a: abs(a) ** 3, lambda cp, ap, at: (3 if ap > 0 else -3) * ap * ap * at)
    f = place(cube)
    compiled = jit(f, "numpy")
    for slope in (grad(compiled), jit(grad(f), "numpy"), lambda x: jvp(compiled, (x,), (1.0,))[1]):
        assert [slope(2.0), slope(-2.0)] == [12, -12]
    for curvature in (grad(grad(compiled)), hessian(compiled), jit(hessian(f), "numpy")):
        assert [curvature(2.0), curvature(-1.0)] == [12, 6]


def test_a_rule_that_needs_plain_numbers():
    sine = elementwise("sine", np.sin, lambda cp, ap, at: math.cos(ap) * at)
    assert grad(jit(lambda x: 2 * sine(x), "numpy"))(0.5) == 2 * math.cos(0.5)
