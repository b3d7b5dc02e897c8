"""Plain loops and branches under `jit` and `trace`: which become ops, which are left, and that both mean the same."""

import collections
import contextlib
import dataclasses
import functools
import json
import math
import traceback

import numpy as np
import pytest

import owlad
from owlad import grad, jit, trace
from owlad.errors import CompileError
from tests.compiler.support import BACKENDS, assert_close

P = np.array([0.7, -0.4, 0.9])
DATA, ROWS = np.sin(np.arange(30.0)), np.cos(np.arange(90.0)).reshape(30, 3)
NUMBERS = DATA.tolist()
CONVERTED, LEFT = [], []


def converted(f):
    CONVERTED.append(f)
    return f


def left(reason):
    return lambda f: LEFT.append((f, reason)) or f


@converted
def oscillator(p):
    x, v, t = p[0], 0.0, 0.0
    for i in range(30):
        v += 0.1 * (math.cos(t) + DATA[i] - p[1] * np.sin(x) - p[2] * v)
        x, t = x + 0.1 * v, t + 0.1
    return x * x + v * math.sin(t) + i


@converted
def collects_rows(p):
    xs, ts = [p], []
    for k, (row, number) in enumerate(zip(ROWS, NUMBERS, strict=True), 1):
        xs.append(np.tanh(xs[-1] * p + row * number))
        ts.append(k * 0.1)
    return np.sum(np.array(xs) ** 2) + np.stack(xs, axis=1)[1, 3] * math.exp(ts[5]) + xs[-1][0] + np.vstack(xs)[4, 0]


@converted
def collects_by_the_counter(p):
    ys = [p[0], p[1]]
    for i in range(2, 30):
        ys.append(np.sin(ys[i - 1] * p[1]) + p[2] * ys[i - 2] / 2)
    total = 0
    for y in reversed(ys):
        total = total / 2 + y
    return sum(ys) + np.mean(ys) + total


@converted
def collects_pairs_in_a_while(p):
    t, x, pairs = 0.0, p.copy(), []
    while t < 2:
        x += 0.1 * np.cos(x * t)
        t += 0.1
        pairs.append((t, x[0]))
    return np.sum(np.array(pairs) ** 2) + x[1] + len(pairs)


@converted
def newton(p):
    x = 1.0
    for _ in range(50):
        step = (x * x - p[0] ** 2 - 1) / (2 * x)
        x -= step
        if abs(step) < 1e-12:
            return x * p[1]
    raise RuntimeError(f"no root near {x}")


@converted
def until_large(p):
    x, n = p, 0
    while np.sum(x * x) < 50 and n < 100:
        x, n = 1.3 * x + 0.1 * np.sin(p), n + 1
        assert x[0] != 17
    return np.sum(x) / n


@converted
def with_else_and_continue(p):
    total = 0
    for x in ROWS @ p:
        if not -1 < x < 0.5:
            continue
        if (total := total + max(x, 0.1, p[1])) > 3:
            break
    else:
        total = -total
    return total


@converted
def rotates_buffers(p):
    u = np.zeros_like(p, shape=10)
    u[3:6] = p
    old, new = u.copy(), u.copy()
    for _ in range(20):
        new[1:-1] = 2 * u[1:-1] - old[1:-1] + 0.3 * p[0] * (u[2:] - 2 * u[1:-1] + u[:-2])
        old, u, new = u, new, old
    return np.sum(u**2)


def definite(p):
    return np.outer(ROWS[:10] @ p, ROWS[:10] @ p) + 3 * np.eye(10)


@converted
def cholesky_by_entries(p):
    a = definite(p)
    factor = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i + 1):
            s = 0.0
            for k in range(j):
                s += factor[i, k] * factor[j, k]
            if i == j:
                factor[i][j] = np.sqrt(a[i, i] - s)
            else:
                factor[i, j] = (a[i, j] - s) / factor[j, j]
    return np.sum(np.sin(factor))


@converted
def shrinking_slices(p):
    a, x = definite(p), np.zeros_like(p, shape=10)
    for k in range(9):
        for i in range(k + 1, 10):
            a[i, k:] -= a[i, k] / a[k, k] * a[k, k:]
    for i in range(9, -1, -1):
        x[i] = (DATA[i] - np.dot(a[i, i + 1 :], x[i + 1 :])) / a[i, i] + sum(x[i:] ** 2) + np.max(np.abs(a[i, i:])) / 9
        x[i] = np.sin(x[i] + np.argmax(a[i:, 0] + DATA[:10][i:]))
    return x @ x


@converted
def windows(p):
    x, total = ROWS @ p, 0.0
    for i in range(27):
        x[i + 1 : i + 3] += 0.1 * np.dot(x[i : i + 3], p)
        total += x[i] * DATA[i : i + 2].sum()
    return total


@converted
def returns_early(p):
    if p[0] > 0 and p[1] < 0:
        return np.sqrt(p[0]) * p[1] ** 3
    y = p[2] if p[2] > 0 else -(p[2] ** 2)
    return min(y, p[0]) * np.log(abs(p[0]))


@dataclasses.dataclass
class State:
    x: object
    v: object


class Pendulum:
    def __init__(self, p):
        self.p = p

    @property
    def stiffness(self):
        return self.p[0] ** 2

    def __call__(self, state):
        return State(state.x + 0.1 * state.v, state.v - 0.1 * self.stiffness * np.sin(state.x))


@converted
def objects_and_a_first_step(p):
    model, state, previous, total = Pendulum(p), State(p, 0 * p), None, 0
    for _ in range(20):
        state = model(state)
        if previous is not None:
            total = total + (state.x - previous) ** 2
        previous = state.x
    return np.sum(total)


@converted
def limits_and_then_writes(p):
    v = p * 1.0
    for _ in range(12):
        if v @ v > 2:
            v = v / np.sqrt(v @ v)
        v += 0.3 * np.cos(p)
    return v.sum()


@converted
def calls_transforms(p):
    step = functools.partial(lambda rate, x: x - rate * grad(lambda y: np.sum(np.cos(y * p)))(x), 0.1)
    x = p
    for _ in range(12):
        x = owlad.checkpoint(step)(x)
    return np.sum(x**2)


@converted
@owlad.traceable
def as_it_was_written(p):
    y = np.zeros(20)
    y[0] = float(p[0])
    for i in range(1, 20):
        y[i] = math.exp(-(y[i - 1] ** 2)) * p[1] + min(p[2], y[i - 1])
    return y.sum()


@pytest.mark.parametrize("f", CONVERTED, ids=lambda f: f.__name__)
def test_one_small_graph_serves_every_path(f):
    both = owlad.value_and_grad(f)
    graph = trace(both, P)
    assert graph.unrolled == []
    assert len(graph) < 90
    for p in (P, -1.1 * P, P[::-1] / 2):
        assert_close(graph(p), (np.float64(f(p.copy())), grad(f)(p)), 1e-10)


@left("calls print")
def prints(p):
    for i in range(10):
        p = np.sin(p)
        print(i)
    return p.sum()


@left("calls random")
def draws(p):
    rng, x = np.random.default_rng(0), p
    for _ in range(10):
        x = x * p + (rng.random() < 0.3)
    return x.sum()


@left("changes a deque")
def rotates_a_queue(p):
    queue = collections.deque(p, 3)
    for _ in range(10):
        queue.append(np.cos(queue[0]))
    return sum(queue)


@left("changes a ndarray")
def counts_in_a_plain_array(p):
    counts = np.zeros(2)
    for _ in range(10):
        counts += 1
        p = p * counts[0] / 5
    return p.sum()


@left("assigns a variable outside")
def counts_in_a_closure(p):
    calls = 0

    def slope(x):
        nonlocal calls
        calls += 1
        return np.sin(x)

    for _ in range(10):
        p = slope(p)
    return p.sum() * calls


@left("iterator")
def consumes(p):
    numbers = iter(NUMBERS)
    for _ in range(10):
        p = np.sin(p) + sum(x for x, _ in zip(numbers, range(2), strict=False))
    return p.sum()


class Logged:
    def __init__(self):
        self.log = []

    def __mul__(self, x):
        print("times")
        return 0.5 * x


@left("special methods")
def multiplies_an_object(p):
    half = Logged()
    for _ in range(10):
        p = half * np.cos(p)
    return p.sum()


@left("is float64")
def grows(p):
    for _ in range(10):
        p = np.append(p, np.sin(p[-1]))
    return p.sum()


@left("several names")
def appends_what_it_updates(p):
    x, xs = p * 1.0, []
    for _ in range(10):
        x *= 0.9
        xs.append(x)
    return np.sum(np.array(xs) ** 2)


@left("may share memory")
def swaps_arrays_that_have_other_names(p):
    a, b = p * 1.0, p * 2.0
    first = a
    for _ in range(11):
        a[0] += np.sin(b[1])
        a, b = b, a
    return first @ p


@left("appends objects")
def makes_closures(p):
    functions = []
    for i in range(10):
        p = np.sin(p)
        functions.append(lambda: i)  # noqa: B023
    return p.sum() * functions[0]()


@left("as text")
def labels(p):
    seen = []
    for t in DATA:
        p = p + 0.1 * t
        seen.append(f"{t:.1f}")
    return p.sum() * len(set(seen))


@left("Python's own arithmetic")
def overflows(p):
    k = 1
    for _ in range(50):
        k, p = 3 * k, np.sin(p)
    return p.sum() * (k % 7)


@left("`try` statement")
def catches(p):
    for i in range(10):
        try:
            p = p + 1 / (i - 4)
        except ZeroDivisionError:
            p = 2 * p
    return np.sum(p**2)


@pytest.mark.parametrize(("f", "reason"), LEFT, ids=[f.__name__ for f, _ in LEFT])
def test_what_cannot_be_converted_runs_as_python_and_says_why(f, reason, capsys):
    value, printed = f(P.copy()), capsys.readouterr().out
    compiled = jit(owlad.value_and_grad(f), "numpy")
    result = compiled(P)
    assert capsys.readouterr().out == printed
    assert_close(result, (value, grad(f)(P)))
    (sentence,) = compiled.unrolled
    assert reason in sentence and "test_conversion.py" in sentence


@BACKENDS
def test_a_long_loop_is_recorded_once_for_any_count(backend):
    runs = []

    def decay(k, steps):
        runs.append(1)
        x = 1.0
        for _ in range(steps):
            x = x - k * x / steps
        return x

    compiled, counts = jit(grad(decay), backend), (3, 0, 20_000)
    assert_close(
        [compiled(2.0, n) for n in counts], [np.float64(-((1 - 2 / n) ** (n - 1)) if n else 0) for n in counts]
    )
    assert len(runs) == 1


def test_collecting_many_results_takes_few_ops():
    def path(x):
        xs = []
        for _ in range(50_000):
            x = x * 0.99999
            xs.append(x)
        return np.array(xs).sum()

    assert [len(trace(grad(path), x)) < 12 for x in (1.0, P)] == [True, True]


@BACKENDS
def test_an_error_in_a_later_step_is_the_users_own(backend):
    def drains(x):
        for i in range(100):
            x = x - 1
            if x < 0:
                raise ValueError(f"empty at step {i}")
        return x

    compiled = jit(drains, backend)
    assert compiled(150.0) == 50
    with pytest.raises(ValueError, match="empty at step 41") as caught:
        compiled(41.5)
    assert traceback.extract_tb(caught.tb)[-1].name == "drains"
    assert compiled(160.0) == 60


def test_python_numbers_keep_their_meaning():
    def f(x):
        found, n = False, 0
        for row in ROWS:
            if row @ x > 0.5:
                found, n = True, n + 1
        return x * (found is True) * (type(n) is int) * len([0] * n) * np.float32(2)

    compiled = jit(f, "numpy")
    assert_close([compiled(x.astype("f4")) for x in (P, 0 * P)], [f(x.astype("f4")) for x in (P, 0 * P)], 1e-6)


def test_a_branch_does_not_lose_an_alias():
    def f(x):
        a, b = x * 1.0, x * 2.0
        chosen = a if x[0] > 0 else b
        chosen[1] = 5
        return a, b

    compiled = jit(f, "numpy")
    assert_close([compiled(P), compiled(-P)], [f(P), f(-P)])


def test_a_variable_that_was_never_assigned_is_not_made_up():
    def f(x, n):
        for _ in range(n):
            y = 2 * x
        return y

    compiled = jit(f, "numpy")
    assert compiled(1.0, 12) == 2
    with pytest.raises(NameError):
        compiled(1.0, 0)


def test_recursion_generators_and_functions_without_source():
    def halve(x):
        return x if x < 1 else halve(x / 2)

    def terms(x):
        for k in range(12):
            with contextlib.nullcontext():
                yield x**k

    scope = {}
    exec("def unseen(x):\n    for _ in range(12):\n        x = x * 1.5\n    return x", scope)
    for f in (halve, lambda x: sum(terms(x)), scope["unseen"]):
        compiled = jit(grad(f), "numpy")
        assert_close([compiled(x) for x in (5.0, 0.5, 2.5)], [grad(f)(x) for x in (5.0, 0.5, 2.5)])


def test_the_limit_on_nodes_says_why_the_loop_was_left(monkeypatch):
    monkeypatch.setattr(owlad.compiler.graph.record, "MAX_NODES", 8)
    with pytest.raises(CompileError, match=r"line \d+: the loop runs as Python, because it changes a deque"):
        trace(rotates_a_queue, P)


def chosen_as_text(x):
    n = 3 if x > 1 else 400
    try:
        return len(json.dumps(n)) * x
    except TypeError:
        return 0 * x


def counted_as_text(x):
    n = 0
    while x < 100:
        x, n = 2 * x, n + 1
    try:
        return len(json.dumps({"n": n})) * x
    except Exception:
        return 0 * x


def stuck_in_an_untaken_arm(x):
    if x < 0:
        while True:
            pass
    return x * x


@pytest.mark.parametrize("f", [chosen_as_text, counted_as_text, stuck_in_an_untaken_arm])
def test_a_conversion_is_given_up_where_it_would_show(f):
    compiled = jit(f, backend="numpy")
    for x in np.array([1.5, 0.01]):
        assert compiled(x) == f(x) != 0
