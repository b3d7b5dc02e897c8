"""Higher derivatives at kinks: a warning where a convention decides the result, and silence where it does not."""

import warnings

import numpy as np
import pytest
import scipy.special

import owlad
from owlad import maths, nn
from owlad.compiler.runtime import toolchain
from owlad.kinks.sides import CHECKS

X = np.array([0.0, 0.0, 1.0])
AWAY = np.array([0.3, -0.45, 1.2])
V = np.array([0.7, -1.1, 0.4])
KNOTS, HEIGHTS = np.array([-1.0, 0.0, 2.0]), np.array([1.0, 0.0, 3.0])


def pooled(x):
    return nn.max_pool1d(x.reshape(1, -1, 1), 2, stride=1)


KINKED = {
    "abs": lambda x: np.abs(x[0]),
    "abs twice": lambda x: np.sum(abs(x) * abs(x)),
    "cos of abs": lambda x: np.sum(np.cos(np.fabs(x))),
    "complex abs": lambda x: np.cos(np.abs(x[0] + 1j * x[1])),
    "softplus by hand": lambda x: np.sum(np.maximum(x, 0) - x + np.log1p(np.exp(-np.abs(x)))),
    "maximum": lambda x: np.maximum(0, x[0]) ** 2,
    "minimum": lambda x: np.minimum(x[0], x[1]) * x[2],
    "broadcast tie": lambda x: np.sum(np.maximum(x[0], np.array([0.0, 5.0])) ** 2),
    "fmax": lambda x: np.sum(np.fmax(x, 0.0) ** 2),
    "fmin": lambda x: np.sum(np.fmin(x, 0.0) ** 2),
    "clip": lambda x: np.sum(np.clip(x, -1, 1) ** 2),
    "relu": lambda x: np.sum(maths.relu(x) ** 2),
    "softsign": lambda x: np.sum(maths.softsign(x)),
    "huber": lambda x: np.sum(scipy.special.huber(1.0, x)),
    "max": lambda x: np.max(x[:2]) ** 2,
    "min": lambda x: x.min() ** 2,
    "running max": lambda x: np.maximum.accumulate(x)[1] ** 2,
    "sort": lambda x: np.sort(x)[0] ** 2,
    "partition": lambda x: np.partition(x, 1)[1] ** 2,
    "median": lambda x: np.median(x) ** 2,
    "quantile": lambda x: np.quantile(x, 0.1) ** 2,
    "pooling": lambda x: np.sum(pooled(x) ** 2),
    "norm": lambda x: np.cos(np.linalg.norm(x[:2])),
    "1-norm": lambda x: np.linalg.norm(x, 1) ** 2,
    "4-norm": lambda x: np.linalg.norm(x[:2], 4) ** 2,
    "hypot": lambda x: np.cos(np.hypot(x[0], x[1])),
    "std": lambda x: np.cos(np.std(x[:2])),
    "l1 distance": lambda x: np.sum(nn.l1_distance(x[None, :2], np.zeros((1, 2))) ** 2),
    "l2 distance": lambda x: np.sum(nn.l2_distance(x[None, :2], np.zeros((1, 2))) ** 2),
    "interp": lambda x: np.interp(x[0], KNOTS, HEIGHTS) ** 2,
    "interp's samples": lambda x: np.interp(0.0, KNOTS + x[0], HEIGHTS) ** 2,
    "sign": lambda x: np.sum(np.sign(x) * x**2),
    "copysign": lambda x: np.sum(np.copysign(x * x, x)),
    "heaviside": lambda x: np.sum(np.heaviside(x, 0.5) * x**2),
    "where": lambda x: np.sum(np.where(x > 0, x**2, 0)),
    "mask times": lambda x: np.sum((x >= 0) * x**2),
    "guarded sinc": lambda x: np.sum(np.where(x == 0, 1, np.sin(x) / np.where(x == 0, 1, x))),
    "guarded radius": lambda x: np.where(x[:2] @ x[:2] > 0, np.cos(x[0]), 1),
    "guarded norm": lambda x: np.where((r := np.linalg.norm(x[:2])) > 0, np.cos(r), 1),
    "floor": lambda x: (x[2] - np.floor(x[2])) ** 2,
    "remainder": lambda x: (x[2] % 1) ** 2,
    "argmin": lambda x: x[np.argmin(x)] ** 2,
    "argsort": lambda x: x[np.argsort(x)][0] ** 2,
    "searchsorted": lambda x: np.searchsorted(KNOTS, x[0]) * x[0] ** 2,
    "truth of a float": lambda x: np.sum(np.where(x, np.cos(x), 1)),
    "logical_and": lambda x: np.sum(np.logical_and(x, True) * x**2),
    "any": lambda x: np.any(x[:2]) * np.cos(x[0]),
    "all": lambda x: x.all() * np.cos(x[0]),
    "count_nonzero": lambda x: np.count_nonzero(x) * x[0] ** 2,
    "cast to int": lambda x: (x[2] - x[2].astype(int)) ** 2,
    "cast to bool": lambda x: np.sum(x.astype(bool) * x**2),
    "nanargmin": lambda x: x[np.nanargmin(x)] ** 2,
    "complex sign": lambda x: np.real(np.sign(x[0] + 0j)) * x[0] ** 2,
    "both signs": lambda x: np.abs(x[0] ** 2) + np.abs(-(x[0] ** 2)),
    "abs from two relus": lambda x: (maths.relu(x[0]) + maths.relu(-x[0])) ** 2,
    "odd square": lambda x: np.maximum(x[0], 0) ** 2 - np.maximum(-x[0], 0) ** 2,
    "mirrored pairs": lambda x: np.sum(np.abs(x[:, None] - x)) ** 2,
    "isclose": lambda x: np.sum(np.where(np.isclose(x, 0), 1, np.cos(x))),
    "allclose": lambda x: np.where(np.allclose(x[:2], 0), 1, np.cos(x[0])),
    "array_equal": lambda x: np.where(np.array_equal(x[0], x[1]), 1, np.cos(x[0] - x[1])),
    "quantile's level": lambda x: np.quantile(HEIGHTS, 0.5 + x[0] / 4) ** 2,
    "l2 distance of squares": lambda x: np.sum(nn.l2_distance(x[None, :2] ** 2, np.zeros((1, 2)))),
    "zero singular value": lambda x: np.linalg.svdvals(np.diag(x[1:] ** 2))[1],
    "scaled Bessel": lambda x: scipy.special.i0e(x[0]) ** 2,
    "odd scaled Bessel": lambda x: scipy.special.ive(1, x[0]),
    "checkpoint of a sort": owlad.checkpoint(lambda x: np.median(x) ** 2),
    "checkpoint of interp": owlad.checkpoint(lambda x: np.interp(0.0, KNOTS + x[0], HEIGHTS) ** 2),
    "checkpoint": owlad.checkpoint(lambda x: np.sum(np.cos(np.abs(x)))),
}


def softmax_by_hand(x):
    weights = np.exp(x - x.max())
    return weights / weights.sum()


def distances(x):
    points = np.stack([x + np.arange(3), x**2], -1)
    return np.linalg.norm(points[:, None] - points, axis=-1)


def smooth_distances(x):
    points = np.stack([x + np.arange(3), x**2], -1)
    return np.linalg.norm(points[[0, 0, 1]] - points[[1, 2, 2]], axis=-1)


def padded(x):
    return np.concatenate([x + 2, np.zeros(2)])


def exp_sin(x):
    return np.sum(np.exp(np.sin(x)))


# Each beside the same function without its kink.
EXACT = {
    "abs squared": (lambda x: np.sum(np.abs(x) ** 2), lambda x: x @ x),
    "scaled abs squared": (lambda x: np.sum((np.abs(x) / 2) ** 2), lambda x: x @ x / 4),
    "norm squared": (lambda x: np.linalg.norm(x[:2]) ** 2, lambda x: x[:2] @ x[:2]),
    "std squared": (lambda x: np.std(x[:2]) ** 2, lambda x: np.var(x[:2])),
    "constant zero": (lambda x: np.sum(np.abs(padded(x)) ** 3), lambda x: np.sum((x + 2) ** 3)),
    "dead relu": (lambda x: np.sum(maths.relu(maths.relu(x - 0.5)) ** 2), lambda x: (x[2] - 0.5) ** 2),
    "tie with itself": (lambda x: np.sum(np.maximum(x, x) ** 3), lambda x: np.sum(x**3)),
    "both parts": (lambda x: np.sum((np.maximum(x, 0) + np.minimum(x, 0)) ** 3), lambda x: np.sum(x**3)),
    "both parts of a sine": (lambda x: np.sum(np.exp(np.fmax(s := np.sin(x), 0) + np.fmin(s, 0))), exp_sin),
    "unused entry": (lambda x: np.abs(x)[2] ** 3, lambda x: x[2] ** 3),
    "unused branch": (lambda x: np.sum(np.where(X > 0, np.abs(x) ** 3, 0)), lambda x: x[2] ** 3),
    "tie below the top": (lambda x: np.sort(x)[2] ** 3 + np.max(x) ** 3, lambda x: 2 * x[2] ** 3),
    "symmetric in the order": (lambda x: np.sum(np.sort(x + 1) ** 3), lambda x: np.sum((x + 1) ** 3)),
    "softmax's shift": (lambda x: softmax_by_hand(x[:2])[0], lambda x: scipy.special.expit(x[0] - x[1])),
    "pooled zeros": (lambda x: np.sum(pooled(maths.relu(x - 0.5)) ** 3), lambda x: (x[2] - 0.5) ** 3),
    "diagonal distances": (lambda x: np.sum(np.exp(-distances(x))), lambda x: 2 * np.sum(np.exp(-smooth_distances(x)))),
    "guarded diagonal": (
        lambda x: np.sum(np.where((d := distances(x)) > 0, 1 / np.where(d > 0, d, 1), 0)),
        lambda x: 2 * np.sum(1 / smooth_distances(x)),
    ),
    "compared constant": (lambda x: np.sum(np.where(padded(x) > 0, padded(x) ** 3, 1)), lambda x: np.sum((x + 2) ** 3)),
    "compared with its max": (lambda x: np.sum(np.where(x == x.max(), x**3, 0)), lambda x: x[2] ** 3),
    "fixed point on a knot": (lambda x: np.interp(0.0, KNOTS, x) ** 3, lambda x: x[1] ** 3),
    "logaddexp": (lambda x: np.logaddexp(x[0], x[1]), lambda x: np.log(np.exp(x[:2]).sum())),
    "log_sum_exp": (lambda x: maths.log_sum_exp(x[:2]), lambda x: np.log(np.exp(x[:2]).sum())),
    "log_softmax": (lambda x: nn.log_softmax(x[:2])[0], lambda x: x[0] - np.log(np.exp(x[:2]).sum())),
    "softplus": (lambda x: np.sum(maths.softplus(x)), lambda x: np.sum(np.log1p(np.exp(x)))),
    "tanh": (lambda x: np.sum(np.tanh(x)), lambda x: np.sum(np.sinh(x) / np.cosh(x))),
    "any with another entry": (lambda x: np.any(x) * np.sum(x**3), lambda x: np.sum(x**3)),
    "truncated zero": (lambda x: (x[0] - x[0].astype(int)) ** 3, lambda x: x[0] ** 3),
    "guarded root": (lambda x: np.sum(np.where(X > 0, np.sqrt(x), 0)), lambda x: np.sqrt(x[2])),
    "root of a clipped entry": (lambda x: np.sum(np.sqrt(np.maximum(x - 0.5, 0))), lambda x: np.sqrt(x[2] - 0.5)),
    "root of a long clip": (
        lambda x: np.sum(np.sqrt(2 * np.clip(2 * np.clip(x, -2, 2) - 1, 0, 3))),
        lambda x: np.sqrt(4 * x[2] - 2),
    ),
    "high power": (lambda x: np.sum(np.abs(x) ** 4.5), lambda x: x[2] ** 4.5),
    "running max of copies": (lambda x: np.maximum.accumulate(x[[2, 2]])[1] ** 3, lambda x: x[2] ** 3),
    "copies in a pair": (lambda x: np.sum(np.abs(x[[2, 2], None] - x[2])) + x[2] ** 3, lambda x: x[2] ** 3),
    "test of symmetry": (lambda x: np.allclose(x[:2], x[1::-1]) * x[2] ** 3, lambda x: (x[2] < 1.1) * x[2] ** 3),
    "partly close": (lambda x: np.where(np.allclose(x, 0), 0, x[2] ** 3), lambda x: x[2] ** 3),
    "own distances": (
        lambda x: np.sum(nn.l2_distance(x[1:, None], x[1:, None]) ** 3),
        lambda x: 2 * (x[2] - x[1]) ** 3,
    ),
    "squared singular values": (lambda x: np.sum(np.linalg.svdvals(np.diag(x[1:])) ** 2), lambda x: x[1:] @ x[1:]),
    "even norm": (lambda x: np.linalg.norm(x, 4), lambda x: np.sum(x**4) ** 0.25),
}


def along(f):
    return lambda x: owlad.jvp(f, (x,), (V,))[1]


def slope(f):
    return lambda x: owlad.grad(f)(x) @ V


MODES = {
    "hessian": owlad.hessian,
    "hvp": lambda f: lambda x: owlad.hvp(f)(x, V),
    "reverse over forward": lambda f: owlad.grad(along(f)),
    "forward twice": lambda f: along(along(f)),
    "third": lambda f: owlad.grad(slope(slope(f))),
    "taylor": lambda f: lambda x: owlad.taylor(f, x, 3, V)[1:],
    "derivatives": lambda f: lambda x: owlad.derivatives(f, x, 2),
    "jit inside": lambda f: owlad.hessian(owlad.jit(f, "numpy")),
    "jit between": lambda f: owlad.jacobian(owlad.jit(owlad.grad(f), "numpy")),
    "vmap outside": lambda f: lambda x: owlad.vmap(owlad.hessian(f))(np.stack([AWAY, x]))[1],
    "vmap inside": lambda f: owlad.hessian(lambda x: owlad.vmap(f)(np.stack([x + AWAY, x]))[1]),
}


def with_warnings(f, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = f(*args)
    return result, [str(warning.message) for warning in caught if warning.category is not RuntimeWarning]


@pytest.mark.parametrize("name", KINKED)
def test_a_kink_warns_in_every_mode(name):
    for mode, derivative in MODES.items():
        result, messages = with_warnings(derivative(KINKED[name]), X)
        assert messages and all("exactly at a kink" in message for message in messages), mode
        assert isinstance(result, (np.ndarray, np.float64)), mode


@pytest.mark.parametrize("name", KINKED)
def test_first_derivatives_and_other_points_are_silent(name):
    f = KINKED[name]
    with np.errstate(all="ignore"):
        assert np.allclose(slope(f)(X), along(f)(X))
    assert np.allclose(owlad.hessian(f)(AWAY) @ V @ V, 2 * owlad.taylor(f, AWAY, 2, V)[2])


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_exact_result_is_silent(name):
    f, smooth = EXACT[name]
    for mode, derivative in MODES.items():
        np.testing.assert_allclose(derivative(f)(X), derivative(smooth)(X), atol=1e-12, err_msg=mode)


@pytest.mark.parametrize("name", [*KINKED, *EXACT])
def test_jit_checks_each_call(name):
    f = KINKED[name] if name in KINKED else EXACT[name][0]
    for mode in ("hessian", "taylor"):
        derivative = MODES[mode](f)
        compiled = owlad.jit(derivative, "numpy")
        for x in (AWAY, X, AWAY, X):
            got, messages = with_warnings(compiled, x)
            assert len(messages) == (name in KINKED and x is X), mode
            np.testing.assert_allclose(got, with_warnings(derivative, x)[0], atol=1e-12)


@pytest.mark.parametrize("test", [np.isclose, np.allclose])
def test_asserting_an_identity_is_silent(test):
    def f(x):
        p = softmax_by_hand(x)
        assert test(p.sum(), 1)
        return p[0]

    for x in np.random.default_rng(0).normal(size=(8, 3)):
        for mode in ("hessian", "taylor", "third"):
            np.testing.assert_allclose(MODES[mode](f)(x), MODES[mode](lambda x: nn.softmax(x)[0])(x), atol=1e-12)


def softplus(z):
    return np.sum(np.maximum(z, 0) - z + np.log1p(np.exp(-np.abs(z))))


@pytest.mark.skipif(toolchain.compiler() is None, reason="no C compiler")
def test_compiled_c_warns_from_the_first_call_and_only_at_the_kink():
    compiled = owlad.jit(owlad.hessian(lambda x: softplus(x) + np.sum(np.abs(padded(x)))), "c")
    assert [len(with_warnings(compiled, x)[1]) for x in (X, AWAY, X)] == [1, 0, 1]


@pytest.mark.parametrize("name", ["softplus by hand", "broadcast tie", "norm", "where"])
def test_a_traced_graph_holds_no_checks(name):
    graph = owlad.trace(owlad.hessian(KINKED[name]), AWAY)
    assert not any(f"{spec.label}(" in str(graph) for spec in CHECKS)
    assert "int owlad_" in graph.source("c")
    np.testing.assert_allclose(graph(X), with_warnings(owlad.hessian(KINKED[name]), X)[0])


def test_differentiating_a_graph_warns():
    with pytest.warns(owlad.DerivativeWarning, match="kink"):
        owlad.hessian(owlad.trace(softplus, AWAY))(X)


def test_jit_checks_a_captured_point():
    compiled = owlad.jit(lambda v: owlad.hvp(softplus)(X, v), "numpy")
    assert [len(with_warnings(compiled, v)[1]) for v in (V, V)] == [1, 1]


def test_the_warning_names_the_line_and_the_function_runs_once():
    calls = []

    def f(x):
        calls.append(x)
        return np.cos(np.abs(x))

    _, messages = with_warnings(owlad.grad(owlad.grad(f)), 0.0)
    assert len(calls) == 1
    assert f'abs, File "{__file__}", line {f.__code__.co_firstlineno + 2}\n    return np.cos' in messages[0]


def test_a_python_branch_at_its_boundary_warns():
    for second in (owlad.hessian, lambda f: owlad.diff(f, 2)):
        with pytest.warns(owlad.DerivativeWarning, match="greater"):
            second(lambda x: x**2 if x > 0 else 0 * x)(0.0)


@pytest.mark.parametrize(
    "f",
    [
        lambda z: max(0, z) ** 2,
        lambda z: (z + 1 - int(z + 1)) ** 2,
        lambda z: np.unique(np.stack([z, 0 * z]))[0] ** 2,
        lambda z: np.sum(np.flatnonzero(np.stack([0 * z, z]))) * z**2,
    ],
)
def test_other_jumps_that_python_sees(f):
    for second in (owlad.hessian(f), owlad.diff(f, 2), owlad.laplacian(f)):
        with pytest.warns(owlad.DerivativeWarning, match="kink"):
            second(0.0)
        assert np.isfinite(second(0.25))


BRANCH_POINTS = {
    "sqrt": lambda x: np.cos(np.sqrt(x[0] * x[0])),
    "pow": lambda x: np.sum(x[:2] ** 2) ** 1.5,
    "cbrt": lambda x: np.cbrt(x[0] ** 6),
    "acos": lambda x: np.arccos(np.cos(x[0])) ** 2,
}


@pytest.mark.parametrize("label", BRANCH_POINTS)
def test_a_kink_spelled_with_a_root(label):
    for mode, derivative in MODES.items():
        derivative = derivative(BRANCH_POINTS[label])
        for run in [derivative, owlad.jit(derivative, "numpy")][: 1 + (mode in ("hessian", "taylor"))]:
            assert not with_warnings(run, AWAY)[1], mode
            assert any(f"kink or a tie, so it may be wrong:\n  {label}," in m for m in with_warnings(run, X)[1]), mode


def test_an_infinite_derivative_is_no_kink():
    with np.errstate(all="ignore"), owlad.debug_kinks():
        assert owlad.grad(np.sqrt)(0.0) == np.inf


@pytest.mark.parametrize(
    "f", [lambda z: np.cos(np.abs(z)), lambda z: z * z if z > 0 else 0 * z, lambda z: np.digitize(z, KNOTS) * z * z]
)
def test_the_manual_interface(f):
    def second(z):
        inner = owlad.make_forward(z, 1.0, owlad.tag())
        return owlad.tangent(owlad.tangent(f(owlad.make_forward(inner, 1.0, owlad.tag()))))

    assert second(0.5) == owlad.diff(f, 2)(0.5)
    assert owlad.tangent(f(owlad.make_forward(0.0, 1.0, owlad.tag()))) == 0
    with pytest.warns(owlad.DerivativeWarning, match="kink"):
        second(0.0)


def test_two_levels_are_no_kink_if_only_one_traces_it():
    assert owlad.grad(lambda w: owlad.grad(lambda x: w * x**2)(1.0) + np.abs(w))(0.0) == 2


def test_a_pullback_that_outlives_its_kink():
    (_, pullback), _ = with_warnings(owlad.vjp, owlad.grad(softplus), X)
    (_, tangent), messages = with_warnings(owlad.jvp, lambda v: pullback(v)[0], (V,), (V,))
    assert messages
    assert type(tangent) is np.ndarray


def test_a_users_op_can_have_a_kink():
    ramp = owlad.builders.elementwise(
        "ramp", lambda a: np.maximum(a, 0) ** 2, lambda cp, ap, at: 2 * at * ap * (ap > 0), kink=lambda a: a == 0
    )
    with pytest.warns(owlad.DerivativeWarning, match="ramp"):
        owlad.diff(ramp, 2)(0.0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_classifier_with_zero_weights_is_silent(dtype):
    """Every row of scores is a tie, and the gradient is 0, so that the sides differ only by rounding."""
    data = np.random.default_rng(0).standard_normal((20, 4)).astype(dtype)
    labels = np.full((20, 3), 1 / 3, dtype)

    def loss(w):
        scores = data @ w
        scores = scores - scores.max(axis=1, keepdims=True)
        return -np.sum(labels * (scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))))

    w, v = np.zeros((4, 3), dtype), data[:4, :3]
    expected = np.einsum("ik,jl->ijkl", data.T @ data, np.eye(3) / 3 - 1 / 9)
    np.testing.assert_allclose(owlad.hessian(loss)(w), expected, atol=1e-4)
    np.testing.assert_allclose(owlad.hvp(loss)(w, v), np.tensordot(expected, v), atol=1e-4)
