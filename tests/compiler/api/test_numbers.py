"""Under jit a Python number means what it does in Python, and one that is only computed with stays traced."""

import collections
import fractions
import functools
import json
import math
import numbers
import operator

import numpy as np
import pytest

import owlad
import owlad.solvers
from tests.compiler.support import BACKENDS, assert_close

pytestmark = pytest.mark.filterwarnings("error")

X = np.linspace(0.5, 2, 6)
SCOPE = {"np": np, "math": math, "json": json, "numbers": numbers, "owlad": owlad, "X": X}
SCOPE |= {"Fraction": fractions.Fraction, "deque": collections.deque, "NUMBERS": (int, float)}


def outcome(f, *args):
    try:
        return f(*args)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        return type(error)


def check(expression, values, backend="numpy"):
    f = eval(f"lambda x, n: {expression}", dict(SCOPE))
    compiled = owlad.jit(f, backend)
    for n in values * 2:
        expected, got = outcome(f, X, n), outcome(compiled, X, n)
        if isinstance(expected, type):
            assert isinstance(got, type) and issubclass(got, expected), n
        else:
            assert_close(got, expected, 1e-6 if "f4" in expression else 1e-12)


INTS = """
np.stack([x] * n) if n > 0 else x
np.concatenate(n * (x,) + (x,))
x * len("ab" * n) * len(deque([1]) * (n + 1))
sum(x**k for k in range(n + 1))
x * isinstance(n, int) + isinstance(n + 1, numbers.Integral) + isinstance(n / 2, float) + isinstance(n, np.integer)
x * (type(n) is int)
x * (type(n) in NUMBERS)
x * np.issubdtype(type(n), np.integer)
x * len(type(n).__name__ == "int" and "ab" or "a")
x * {1: 2.0, 2: 5.0}.get(n, 0.0) + (n - 1 in {1, 2}) + {(2, "a"): 1}.get((n, "a"), 0)
x * len(f"{10 * n}{n:03d}" + str(n * n) + repr(-n) + "%d %s" % (n, n) + bin(n) + str([n]))
x * len(json.dumps({"n": n * 5}))
x / (1 + n * 10**9 * (n * 10**10 + 1))
x * (n**40 % 7) + (3**n % 5) + pow(n, 5, 7) + (1 << 30 * abs(n)) % 11
x * n**-1
x * 2**-n + (-1) ** n
x * (7 // n) + (-7 % n) + divmod(n, 3)[1]
x * n.bit_length() + n.numerator + n.real + n.imag + n.conjugate()
x * np.random.default_rng(abs(n)).normal() + np.random.RandomState(abs(n)).rand()
x * math.sqrt(abs(n)) + float(n) + math.factorial(abs(n)) + math.sqrt(1 - 0.5 ** abs(n))
x * float(Fraction(1, 3) * n) + float(Fraction(n, 7))
np.zeros((abs(n), 2)) + x[:n].sum() + x[n] + X[n] + [1, 2, 3][n]
x.reshape(abs(n) or 1, -1).sum(axis=n % 2)
np.linspace(0, x[0], abs(n)).sum() + np.roll(x, n) + np.repeat(x, abs(n)).sum() + np.diff(x, abs(n)).sum()
x * ((n > 0) + (n > 1) - (n == 2)) * ~n * -(n > 1) + ((n > 0) & (n < 3)) + isinstance(n > 0, bool)
x * (n == "auto") + (n != None) + (n == [2]) + (n in ("a", (1, 2), 2))
x * max(n, 1) * round(n / 2) * int(n / 2) * round(n * 7, -1)
x.astype("f4") * (n + 1) / 2**n
owlad.grad(lambda y: np.sum(np.stack([y] * (abs(n) + 1)) ** {2: 3}.get(n, 2)))(x)
owlad.vmap(lambda y, k: y * {2: 3}.get(k, 2), in_axes=(0, None))(x, n)
owlad.grad(lambda y: owlad.checkpoint(lambda z, k: z * {2: 3}.get(k, 2) * isinstance(k, int))(y, n).sum())(x)
owlad.grad(lambda y: owlad.checkpoint(lambda z: z * {2: 3}.get(n, 2) * len([1] * n))(y).sum())(x)
owlad.taylor(np.sin, x[0], abs(n))
"""


@pytest.mark.parametrize("expression", INTS.strip().splitlines())
def test_ints(expression):
    check(expression, [2, 3, 1, 0, -2])


@pytest.mark.parametrize(
    "expression",
    ["np.stack([x] * (n + 1))", "x * {2: 5.0}.get(n - 1, 0.0)", "x * len(f'{5 * n}') * isinstance(n, int)"],
)
def test_numpy_integers(expression):
    check(expression, list(np.arange(1, 4)))


@pytest.mark.parametrize(
    "expression",
    [
        "np.stack([x] * n[0])",
        "x * {1: 5.0}.get(np.argmax(n), 0.0) + {True: 1}.get(n[0] > 2, 0)",
        "sum(x * {'w1': 1, 'w2': 20, 'w3': 300}[f'w{i}'] for i in n[:2]) + len(str(5 * n[2]))",
    ],
)
def test_integers_that_the_graph_computes(expression):
    check(expression, [np.array(n) for n in [(1, 2, 3), (2, 3, 1), (3, 1, 1)]])


FLOATS = """
x * isinstance(n, float) + isinstance(2 * n, np.floating)
x * (type(n) is float)
x * {0.5: 2.0, 2: 3.0}.get(n, 0.0)
x * len(f"{n:g}" + str(n / 3) + "%g" % n)
x * (1 / n)
x * (3 // n + 3 % n)
x * n**-2
x * n**0.5
x * 1e200 ** abs(n)
x * round(n * 1.3375, 2) + int(n * 1e30) % 7 + math.floor(n) + n.is_integer() + n.as_integer_ratio()[1]
x.astype("f4") * (n + 1) ** 2
x[n]
"""


@pytest.mark.parametrize("expression", FLOATS.strip().splitlines())
def test_floats(expression):
    check(expression, [0.5, 2.0, 0.0, -1.5, math.nan])


@BACKENDS
@pytest.mark.parametrize("name", ["add", "sub", "mul", "floordiv", "mod", "truediv", "pow", "lshift", "rshift", "xor"])
def test_operators_at_the_edges_of_64_bits(name, backend):
    function = getattr(operator, name)
    seconds = [3, -1, 0, 62, 64] if name in ("pow", "lshift", "rshift") else [3, -1, 0, 2**62, -(2**63)]
    for a in (-7, 2**63 - 1, -(2**63)):
        compiled = owlad.jit(lambda a, b: function(a, b), backend)
        for pair in [(5, 2), *((a, b) for b in seconds)]:
            got = outcome(compiled, *pair)
            assert (got.item() if isinstance(got, np.generic) else got) == outcome(function, *pair), pair


@BACKENDS
def test_a_step_counter_is_recorded_once(backend):
    runs, data = [], np.arange(600.0).reshape(100, 6)

    def step(x, t, rate, data):
        runs.append(1)
        assert isinstance(t, int)
        scale = rate / (1 + t) * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * (-1) ** t * t**-0.5
        return x - scale * data[t].T * data[t % 7, t // 50] + np.where(t > 5, rate**2, t * t)

    expected = [step(X, t, 1 / t, data) for t in range(1, 100)]
    compiled = owlad.jit(step, backend)
    assert_close([compiled(X, t, 1 / t, data) for t in range(1, 100)], expected)
    assert len(runs) == 100


@pytest.mark.parametrize(
    "loss",
    [
        lambda x, t: owlad.checkpoint(lambda x, t: np.sin(x * t) / (1 - 0.9**t))(x, t),
        lambda x, t: owlad.checkpoint(lambda x: np.sin(x / t))(x),
        lambda x, t: owlad.solvers.root(lambda y: y**3 + y * t**-1 - x * (1 + isinstance(t, int)), 1.0),
        lambda x, t: owlad.solvers.quad(lambda s: np.sin(x * s * t), 0.0, 1.0),
    ],
)
def test_a_step_counter_passes_through_checkpoints_and_solvers(loss, builds):
    gradient = owlad.value_and_grad(loss)
    compiled = owlad.jit(gradient, "numpy")
    for t in range(1, 6):
        np.testing.assert_allclose(compiled(0.7, t), gradient(0.7, t), rtol=1e-8)
    assert len(builds) == 1


def test_a_seed_does_not_pin_a_step_counter(builds):
    def f(x, t, seed):
        return x * np.random.default_rng(seed).normal() / t

    compiled = owlad.jit(f, "numpy")
    assert_close([compiled(X, t, 7) for t in range(1, 40)], [f(X, t, 7) for t in range(1, 40)])
    assert len(builds) == 2


def test_an_int_may_key_a_cache():
    weights = functools.cache(lambda n: np.arange(n) / (n + 1))
    compiled = owlad.jit(lambda x, n: np.sum(x[0] * weights(n)), "numpy")
    for x, n in [(X, 3), (X, 4), (X[:2], 3)]:
        assert compiled(x, n) == pytest.approx(x[0] * n * (n - 1) / 2 / (n + 1))
    assert type(weights(3)) is np.ndarray


@BACKENDS
def test_a_row_at_an_int_is_a_view(backend):
    def f(x, n):
        y = np.outer(x, x)
        row, other = y[n], y[n - 1]
        row[0] = 7
        y[n + 1] += x
        y[:, 1] *= 2
        y[n][2:].T[0] = other[1]
        return y, row

    compiled = owlad.jit(f, backend)
    assert_close([compiled(X, n) for n in (1, 2, 1)], [f(X, n) for n in (1, 2, 1)])


def test_writes_at_a_computed_row_need_no_guard(builds):
    def eliminate(a):
        a = a.copy()
        pivot = a[np.argmax(a[:, 0])]
        pivot /= pivot[0]
        a[np.argmin(a[:, 0])][1:] -= pivot[1:]
        return a, pivot

    compiled, matrices = owlad.jit(eliminate, "numpy"), np.random.default_rng(0).normal(size=(8, 4, 3))
    assert_close(list(map(compiled, matrices)), list(map(eliminate, matrices)))
    assert len(builds) == 1


def test_a_graph_keeps_an_ints_meaning_or_raises():
    for f in (lambda x, n: np.stack([x] * n), lambda x, n: x * (type(n) is int) * n, lambda x, n: x * {2: 3}.get(n, 0)):
        graph = owlad.trace(f, X, 2)
        assert_close(graph(X, 2), f(X, 2))
        with pytest.raises(owlad.OwladError, match="another branch"):
            graph(X, 3)
    graph = owlad.trace(lambda x, n: x / (n + 1), 1.0, 2)
    assert_close(owlad.vmap(graph)(X, np.arange(6)), X / np.arange(1, 7))
