"""Entries that a maximum passes over, and those of −∞ in a log-sum-exp, add nothing to a derivative."""

import itertools

import numpy as np
import pytest

import owlad
from owlad import maths, nn
from owlad.compiler.runtime import toolchain
from owlad.modes import masked_adjoints

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INF = np.inf
BACKEND = "numpy" if toolchain.compiler() is None else "c"
GRADIENTS = {
    "reverse": owlad.grad,
    "forward": lambda f: owlad.jacobian(f, mode="forward"),
    "vmap": lambda f: lambda x: owlad.vmap(owlad.grad(f))(np.stack([x + 1, x]))[1],
    "float32": lambda f: lambda x: owlad.grad(f)(x.astype(np.float32)),
}
HESSIANS = {
    "reverse twice": owlad.hessian,
    "forward over reverse": lambda f: owlad.jacobian(owlad.grad(f), mode="forward"),
    "reverse over forward": lambda f: owlad.jacobian(owlad.jacobian(f, mode="forward"), mode="reverse"),
    "forward twice": lambda f: owlad.jacobian(owlad.jacobian(f, mode="forward"), mode="forward"),
    "taylor": lambda f: lambda x: owlad.derivatives(f, x, 2),
}


def assert_same_derivatives(f, reference, x):
    """`f` in every mode against `reference`, which never forms the unused entries."""
    gradient, hessian = owlad.grad(reference)(x), owlad.hessian(reference)(x)
    assert np.isfinite(gradient).all() and gradient.any()
    for name, mode in GRADIENTS.items():
        np.testing.assert_allclose(mode(f)(x), gradient, atol=1e-5 if name == "float32" else 1e-13, err_msg=name)
    for name, mode in HESSIANS.items():
        np.testing.assert_allclose(mode(f)(x), hessian, atol=1e-13, err_msg=name)
    compiled = owlad.jit(lambda x: (owlad.grad(f)(x), owlad.hessian(f)(x)), "numpy")
    compiled(x + 0.3)
    for got, expected in zip(compiled(x), (gradient, hessian), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-13, err_msg="jit")


LOSERS = {
    "maximum": lambda x: np.sum(np.maximum(np.sqrt(x), 0.1)),
    "second operand": lambda x: np.sum(np.maximum(0.1, np.sqrt(x))),
    "minimum": lambda x: -np.sum(np.minimum(-np.sqrt(x), -0.1)),
    "log": lambda x: np.sum(np.exp(np.maximum(np.log(x), -100) / 2)),
    "clip": lambda x: np.sum(np.clip(np.sqrt(x), 0.1, 50)),
    "fmax": lambda x: np.sum(np.fmax(np.sqrt(x - [1, 0]), 0.1)),
    "fmin of NaN data": lambda x: np.sqrt(np.sum(np.fmin(x * [np.nan, 1], [0, 9]))),
    "relu": lambda x: np.sum(maths.relu(2 * np.sqrt(x) - 1)) / 2,
    "max": lambda x: np.max(np.sqrt(x)),
    "min of rows": lambda x: np.min(1 / np.sqrt(x)[None], axis=1)[0] * x[1],
    "running max": lambda x: np.maximum.accumulate(np.sqrt(x)[::-1])[1],
    "scalars": lambda x: np.maximum(np.sqrt(x[0]), np.sqrt(x[1])),
    "broadcast": lambda x: np.sum(np.maximum(np.sqrt(x)[:, None], [0.1, 0.2])) / 2,
    "used twice": lambda x: np.sum(np.maximum(r := np.sqrt(x), 0.1) + np.clip(r, 1, None)) / 2,
    "behind many sums": lambda x: np.sum(np.maximum(sum([1e-3] * 40, np.sqrt(x)), 0.1)),
}


@pytest.mark.parametrize("name", LOSERS)
def test_a_singular_entry_that_loses(name):
    assert_same_derivatives(LOSERS[name], lambda x: np.sqrt(x[1]), np.array([0.0, 4.0]))


def draining(h):
    """Two tanks, of which the first is empty all the time."""
    for _ in range(15):
        h = np.clip(h - 0.01 - 0.01 * np.sqrt(19.6 * np.maximum(h, 0)), -1, 9)
    return h


CLIPPED = {
    "sqrt": (lambda x: np.sum(np.sqrt(np.maximum(x - 1, 0))), lambda x: np.sqrt(x[1] - 1)),
    "powers": (lambda x: np.sum(maths.relu(x - 1) ** 0.7), lambda x: (x[1] - 1) ** 0.7),
    "acos": (lambda x: np.sum(np.arccos(np.clip(2 - x / 3, -1, 1))), lambda x: np.arccos(2 - x[1] / 3)),
    "circle": (lambda x: np.sum(np.sqrt(1 - np.clip(x / 3 - 2, -1, 1) ** 2)), lambda x: np.sin(np.acos(x[1] / 3 - 2))),
    "where": (lambda x: np.sum(np.cbrt(np.where(x > 1, x, 0))), lambda x: np.cbrt(x[1])),
    "entry by entry": (lambda x: sum(np.sqrt(2 * h) for h in np.fmax(x - 1, 0)), lambda x: np.sqrt(2 * x[1] - 2)),
    "distance to a box": (
        lambda x: np.sum(np.sqrt(np.sum(np.maximum(x[:, None] - [1, 2], 0) ** 2, 1))),
        lambda x: np.hypot(x[1] - 1, x[1] - 2),
    ),
    "many steps": (lambda x: np.sum(draining(x - 2)), lambda x: draining(x[1] - 2)),
}


@pytest.mark.parametrize("name", CLIPPED)
def test_a_clipped_entry_on_a_branch_point(name):
    assert_same_derivatives(*CLIPPED[name], np.array([0.0, 4.0]))


def test_a_tangent_of_zero_is_not_taken_for_a_constant():
    """This is x, so a slope of 0 would be wrong."""
    assert np.isnan(owlad.jvp(lambda x: np.cbrt(np.maximum(x**3, -1)), (0.0,), (1.0,))[1])


def test_large_arrays_and_c():
    x = np.tile([0.0, 4.0], 200_000)
    np.testing.assert_array_equal(owlad.grad(LOSERS["clip"])(x), x / 16)
    compiled = owlad.jit(owlad.grad(LOSERS["clip"]), BACKEND)
    compiled(x[:100] + 1)
    np.testing.assert_array_equal(compiled(x[:100]), x[:100] / 16)


def test_a_singular_entry_that_wins_is_not_hidden():
    x = np.array([0.0, 4.0])
    assert owlad.grad(lambda x: np.sum(np.minimum(np.sqrt(x), 1)))(x).tolist() == [INF, 0]
    assert np.isnan(owlad.grad(lambda x: np.max(np.sqrt(x - 1)))(x)[0])


def test_a_layer_makes_no_mask(monkeypatch):
    monkeypatch.setattr(masked_adjoints, "Masked", None)
    w = np.array([[1.0, -1.0], [2.0, -3.0]])
    gradient = owlad.grad(lambda w: np.sum(np.maximum(2 * maths.relu(np.ones(2) @ w + 0.5) - 1, 0)))(w)
    np.testing.assert_array_equal(gradient, [[2, 0], [2, 0]])


OFFSETS = np.array([[-INF, -INF, -INF], [0.0, -INF, 1.0]])
LOG_SUMS = {
    "log_sum_exp": lambda a: maths.log_sum_exp(a, axis=-1),
    "logaddexp.reduce": lambda a: np.logaddexp.reduce(a, axis=-1),
    "logaddexp.accumulate": lambda a: np.logaddexp.accumulate(a, axis=-1)[..., -1],
}


@pytest.mark.parametrize("name", LOG_SUMS)
def test_a_row_of_minus_infinity(name):
    def f(x):
        return np.sum(np.exp(LOG_SUMS[name](x + OFFSETS)))

    assert_same_derivatives(f, lambda x: np.exp(x[0]) + np.exp(x[2] + 1), np.array([0.5, 0.2, -0.3]))


@pytest.mark.parametrize("softmax", [nn.softmax, lambda a: np.exp(nn.log_softmax(a))])
def test_softmax_of_masked_scores(softmax):
    def f(x):
        return softmax(x + OFFSETS)[1, 0]

    assert_same_derivatives(f, lambda x: 1 / (1 + np.exp(x[2] + 1 - x[0])), np.array([0.5, 0.2, -0.3]))


@pytest.mark.parametrize("name", LOG_SUMS)
def test_a_hidden_markov_model_with_impossible_states(name):
    start, moves = np.array([1.0, 0, 0]), np.array([[0.6, 0.4, 0], [0, 0.7, 0.3], [0, 0, 1]])
    seen = np.array([0.1, 0.4, 1.2, 1.9])

    def forward_recursion(means):
        alpha = np.log(start) - (seen[0] - means) ** 2
        for y in seen[1:]:
            alpha = LOG_SUMS[name](alpha + np.log(moves.T)) - (y - means) ** 2
        return LOG_SUMS[name](alpha)

    paths = np.array(list(itertools.product(range(3), repeat=4)))
    chances = start[paths[:, 0]] * moves[paths[:, :-1], paths[:, 1:]].prod(axis=1)

    def over_all_paths(means):
        return np.log(chances @ np.exp(-np.sum((seen - means[paths]) ** 2, axis=1)))

    assert_same_derivatives(forward_recursion, over_all_paths, np.array([0.0, 1.0, 2.0]))


def test_log_sum_exp_keeps_its_values_and_hides_no_pole():
    rows = np.array([[-INF, -INF], [INF, 0], [np.nan, 0], [0, -INF]], np.float32)
    np.testing.assert_array_equal(maths.log_sum_exp(rows, 1), np.float32([-INF, INF, np.nan, 0]), strict=True)
    # This is p₀ + p₁, so a derivative of 0 would be wrong.
    assert np.isnan(owlad.grad(lambda p: np.exp(maths.log_sum_exp(np.log(p))))(np.zeros(2))).all()
