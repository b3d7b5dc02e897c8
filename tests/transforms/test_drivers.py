"""Gradients, Jacobians and Hessians: their values, their containers, and their errors."""

import dataclasses
import math
import tracemalloc
from collections import Counter, defaultdict, namedtuple

import numpy as np
import pytest
import scipy.optimize as so

import owlad
from owlad.builders import build_siso
from owlad.transforms import directions

X = np.array([0.3, -0.8, 1.2, 0.5])
V = np.array([1.0, 2.0, -1.0, 0.5])
Pair = namedtuple("Pair", "left right")


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@dataclasses.dataclass(frozen=True)
class Spring:
    mass: float
    more: dict

    def __post_init__(self):
        assert self.mass > 0


def test_every_driver_agrees_with_scipys_rosenbrock():
    g, h = so.rosen_der(X), so.rosen_hess(X)
    for got, expected in [
        (owlad.grad(rosenbrock)(X), g),
        (owlad.value_and_grad(rosenbrock)(X)[0], so.rosen(X)),
        (owlad.hessian(rosenbrock)(X), h),
        (owlad.gradhessian(rosenbrock, X)[1], h),
        (owlad.hvp(rosenbrock)(X, V), h @ V),
        (owlad.hessianv(rosenbrock, X, V), h @ V),
        (owlad.laplacian(rosenbrock)(X), np.trace(h)),
        (owlad.jacobianv(rosenbrock, X, V), g @ V),
        (owlad.jacobianTv(rosenbrock, X, 2.0), 2 * g),
        (owlad.derivatives(rosenbrock, X, 2), h),
    ]:
        np.testing.assert_allclose(got, expected, rtol=1e-12, atol=1e-12)


def test_results_go_straight_into_scipy():
    f = owlad.value_and_grad(rosenbrock)
    np.testing.assert_allclose(
        so.minimize(f, X, jac=True, hess=owlad.hessian(rosenbrock), method="trust-exact", tol=1e-10).x, 1
    )
    np.testing.assert_allclose(
        so.minimize(f, X, jac=True, hessp=owlad.hvp(rosenbrock), method="trust-ncg", tol=1e-10).x, 1
    )
    t = np.linspace(0, 1, 9)

    def residuals(p, y):
        return p[0] * np.exp(p[1] * t) - y

    fit = so.least_squares(residuals, [1, 0], owlad.jacobian(residuals), args=(2 * np.exp(-t),))
    np.testing.assert_allclose(fit.x, [2, -1])


def test_gradients_mirror_their_containers():
    def f(s, scale, *, offset):
        return scale * s.more["pair"].left[1] / s.mass + np.sum(s.more["pair"].right) + offset

    spring = Spring(2, {"pair": Pair([1.0, 3.0], np.ones(2, np.float32)), "nothing": None})
    g, g_scale = owlad.grad(f, argnums=(0, 1))(spring, 4, offset=1)
    assert (g.mass, g.more["pair"].left, g.more["nothing"], g_scale) == (-3, [0, 2], None, 1.5)
    assert g.more["pair"].right.dtype == np.float32
    assert type(g.mass) is np.float64


def test_a_gradient_is_a_new_writable_array_and_the_input_is_untouched():
    def f(a, b):
        a += b
        return a.sum()

    a = np.broadcast_to(1.0, 3)
    ga, gb = owlad.grad(f, (0, 1))(a, a)
    ga += 1
    assert (list(ga), list(gb), list(a)) == ([2] * 3, [1] * 3, [1] * 3)
    y, dy = owlad.jvp(lambda x: x, (X,), (V,))
    assert not np.shares_memory(y, X)
    assert not np.shares_memory(dy, V)


def test_aux_results_are_plain_and_are_differentiable_outside():
    def f(x):
        return np.array([[1.0]]) * x**2, {"cube": x**3, "name": "f"}

    (value, aux), g = owlad.value_and_grad(f, has_aux=True)(2.0)
    assert (value, aux, g, type(aux["cube"])) == (4, {"cube": 8, "name": "f"}, 4, np.float64)
    assert owlad.grad(lambda x: owlad.grad(f, has_aux=True)(x)[1]["cube"])(2.0) == 12


@pytest.mark.parametrize("mode", ["auto", "forward", "reverse"])
def test_jacobians_nest_the_input_inside_the_output(mode):
    a = np.arange(6.0).reshape(2, 3)
    j = owlad.jacobian(lambda p: (p["a"] @ p["x"], {"s": 2 * p["x"][0]}), mode=mode)({"a": a, "x": X[:3]})
    np.testing.assert_array_equal(j[0]["x"], a)
    np.testing.assert_array_equal(j[0]["a"], np.einsum("ij,k->ijk", np.eye(2), X[:3]))
    np.testing.assert_array_equal(j[1]["s"]["x"], [2, 0, 0])
    assert j[1]["s"]["a"].shape == (2, 3)
    assert owlad.jacobian(np.sin, mode=mode)(np.ones((0, 2), np.float32)).shape == (0, 2, 0, 2)
    assert owlad.jacobian(np.sin, mode=mode)(np.ones(2, np.float32)).dtype == np.float32


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_complex_jacobians(mode):
    z = np.array([1 + 2j, -0.5j])
    np.testing.assert_allclose(owlad.jacobian(lambda z: z**2, mode=mode)(z), np.diag(2 * z))
    np.testing.assert_allclose(owlad.jacobian(lambda z: abs(z) ** 2, mode=mode)(z), np.diag(2 * z))
    np.testing.assert_allclose(owlad.jacobian(lambda x: np.exp(1j * x), mode=mode)(X), np.diag(1j * np.exp(1j * X)))
    with pytest.raises(ValueError, match="holomorphic"):
        owlad.jacobian(np.conj, mode=mode)(z)


def test_directions_go_in_blocks_that_bound_memory(monkeypatch):
    calls, x = [], np.linspace(0, 1, 300)

    def wide(x):
        calls.append(1)
        return np.sin(x[:, None] * x).sum(axis=1)

    expected = np.cos(np.outer(x, x)) * x[:, None] + np.diag(np.cos(np.outer(x, x)) @ x)
    monkeypatch.setattr(directions, "BLOCK_ENTRIES", 1 << 20)
    tracemalloc.start()
    np.testing.assert_allclose(owlad.jacobian(wide)(x), expected, atol=1e-12)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(calls) == 1
    assert peak < 300**3 * 8 / 10
    np.testing.assert_allclose(owlad.jacobian(wide, mode="forward")(x), expected, atol=1e-12)


def test_the_laplacian_never_forms_the_hessian():
    x = np.linspace(0, 1, 4000)
    tracemalloc.start()
    assert owlad.laplacian(lambda x: np.sum(x**3))(x) == pytest.approx(6 * x.sum())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2 * 8 / 3


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: owlad.grad(np.sin)(X), ValueError, r"shape \(4,\).*jacobian"),
        (lambda: owlad.grad(lambda x: (x, x))(1.0), TypeError, "has_aux"),
        (lambda: owlad.grad(lambda x: None)(1.0), TypeError, "returned None"),
        (lambda: owlad.grad(lambda x: 1j * x)(1.0), TypeError, "complex"),
        (lambda: owlad.grad(np.sin)("1"), TypeError, "str"),
        (lambda: owlad.grad(np.sin, 1)(1.0), TypeError, "argnums"),
        (lambda: owlad.grad(1.0), TypeError, "expected a function"),
        (lambda: owlad.grad(float)(1.0), TypeError, "np.sin, not math.sin"),
        (lambda: owlad.grad(math.sin)(1.0), TypeError, "np.sin, not math.sin"),
        (lambda: owlad.grad(lambda x: np.packbits(x))(X), TypeError, "np.packbits has no derivative"),
        (lambda: owlad.jvp(np.sin, (X,), (1.0,)), ValueError, r"shape \(\).*\(4,\)"),
        (lambda: owlad.jvp(np.sin, X, X), TypeError, "tuples"),
        (lambda: owlad.jvp(np.sin, (1.0,), (1.0, 2.0)), ValueError, "structure"),
        (lambda: owlad.vjp(np.sin, X)[1](X[:2]), ValueError, "adjoint has shape"),
        (lambda: owlad.jacobian(np.sin, mode="fast"), ValueError, "mode"),
    ],
)
def test_bad_input_names_the_cause_and_the_remedy(call, kind, message):
    with pytest.raises(kind, match=message) as caught:
        call()
    assert isinstance(caught.value, owlad.OwladError)
    assert owlad.grad(np.sin)(0.0) == 1


def test_containers_keep_their_state_or_are_refused():
    @dataclasses.dataclass
    class Derived:
        k: float

        def __post_init__(self):
            self.twice = 2 * self.k

    with pytest.raises(TypeError, match=r"Derived.twice.*@property"):
        owlad.grad(lambda p: p.twice)(Derived(1.0))
    assert owlad.vmap(lambda p, x: p.twice * x, (None, 0))(Derived(1.0), np.ones(1)) == 2
    assert owlad.grad(lambda p: p["a"] * p["b"])(defaultdict(lambda: 3.0, a=1.0)) == {"a": 3}
    assert owlad.grad(lambda p: 2 * p["a"])(Counter(a=1.5)) == Counter(a=2)


def test_extreme_operands():
    assert owlad.grad(np.log)(10**30) == pytest.approx(1e-30, rel=1e-15, abs=0)
    assert owlad.grad(owlad.maths.softsign)(1e17) == pytest.approx(1e-34, rel=1e-15, abs=0)
    b = np.float32(0.1)
    assert owlad.grad(lambda x: x**b)(1e10) == pytest.approx(float(b) * 1e10 ** (float(b) - 1), rel=1e-13, abs=0)
    with pytest.warns(owlad.DerivativeWarning, match="kink"):
        assert not owlad.taylor(lambda x: np.hypot(x, x), 0.0, 3).any()


@pytest.mark.parametrize(
    ("mode", "f", "diagonal"),
    [
        ("reverse", lambda x: sum(x[::-1][::-1] * k for k in range(100)) + sum(x[:] * k for k in range(100)), 9900),
        ("forward", lambda x: sum([x * k for k in range(100)]), 4950),
    ],
)
def test_memory_is_bounded_when_many_arrays_are_alive(mode, f, diagonal):
    tracemalloc.start()
    np.testing.assert_array_equal(owlad.jacobian(f, mode=mode)(np.ones(500)), diagonal * np.eye(500))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6


def test_a_function_that_changes_between_blocks_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="random numbers"):
        owlad.jacobian(lambda x: x * rng.normal(), mode="forward")(np.ones(40))


def test_a_small_part_that_is_not_holomorphic_is_refused():
    z = np.array([1j, 2])
    with pytest.raises(ValueError, match="holomorphic"):
        owlad.jacobian(lambda z: np.array([1e10 * z[0], np.conj(z[1])]))(z)
    with pytest.raises(ValueError, match="holomorphic"):
        owlad.derivatives(lambda z: np.sum(abs(z) ** 2), z, 1)
    np.testing.assert_allclose(owlad.derivatives(lambda z: np.sum(z**3), z, 2), np.diag(6 * z), atol=1e-14)


def test_the_square_of_a_norm_has_its_hessian_at_zero():
    np.testing.assert_array_equal(owlad.hessian(lambda x: owlad.maths.l2norm(x) ** 2)(np.zeros(2)), 2 * np.eye(2))


def test_large_gradients_share_memory_with_nothing():
    x, seed, held = np.ones(200_000), np.ones(200_000), np.full(200_000, 2.0)
    leaky = build_siso("leaky", lambda a: a, print, lambda ap, cp, ca: held)
    y, pullback = owlad.vjp(lambda a, b, c, d: a + b + np.exp(c) + leaky(d), x, x, x, x)
    arrays = [
        x,
        seed,
        held,
        y,
        *pullback(seed),
        *pullback(seed),
        *owlad.grad(lambda a, b: np.sum(np.sin(a + b)), (0, 1))(x, x),
    ]
    assert all(a.flags.writeable for a in arrays)
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_a_large_stack_of_products_is_shared_among_threads():
    a, b = np.random.default_rng(0).standard_normal((2, 9, 80, 80))
    np.testing.assert_allclose(owlad.grad(lambda a: np.sum(a @ b))(a), np.ones_like(a) @ b.mT, atol=1e-12)
