"""Plain loops that keep their state in objects, append at some steps only, or are comprehensions."""

import collections
import itertools
import linecache
import math
import types
import warnings

import numpy as np
import pytest
import scipy.integrate
import scipy.sparse

import owlad
from owlad import grad, jit, trace
from tests.compiler.support import assert_close

P = np.array([0.7, -0.4, 0.9])
POINTS = P, -1.1 * P, P[::-1] / 2
DATA, ROWS = np.sin(np.arange(100.0)), np.cos(np.arange(300.0)).reshape(100, 3)
CONVERTED, KEPT = [], []


def converted(f):
    CONVERTED.append(f)
    return f


def kept(f):
    """The meaning of this function is easily lost, whether or not its loop is converted."""
    KEPT.append(f)
    return f


class Spring:
    def __init__(self, p):
        self.k, self.x, self.v, self.t, self.bounces, self.path = p[2], p[0], 0.0, 0.0, 0, []

    @staticmethod
    def force(x):
        return -np.sin(x)

    def step(self, dt):
        self.v += dt * self.k**2 * self.force(self.x)
        self.x += dt * self.v
        if self.x < -0.1 and self.v < 0:
            self.v, self.bounces = -self.v, self.bounces + 1
        self.t += dt
        self.path.append(self.x)


@converted
def steps_an_object(p):
    spring = Spring(p)
    while spring.t < 9:
        spring.step(0.1)
    return spring.x * spring.bounces + math.sin(spring.t) + np.sum(np.array(spring.path) ** 2) + max(spring.path)


@converted
def keeps_state_in_a_dict_and_a_list(p):
    state, pair = {"x": p[0], "history": []}, [p[1], p[2]]
    for d in DATA:
        state["x"] = np.sin(state["x"] + d * pair[0])
        pair[0], pair[1] = pair[1], min([np.cos(pair[0]), state["x"], 0.7])
        state["history"].append(pair[0])
    return sum((y - d) ** 2 for y, d in zip(state["history"], DATA, strict=True))


@converted
def takes_snapshots(p):
    u, snapshots = p * 1.0, [(0, p)]
    for i in range(100):
        u[1:] += 0.1 * np.sin(u[:-1])
        if i % 40 == 7:
            snapshots.append((i, u.copy()))
    return sum(DATA[i] * (snapshot @ snapshot) for i, snapshot in snapshots)


@converted
def appends_in_a_triangle(p):
    products = []
    for i in range(12):
        for j in range(i):
            products.append(p[0] * DATA[i] + p[1] * DATA[j])
    return np.array(products) ** 2 @ DATA[:66]


@converted
def comprehensions(p):
    residuals = np.array([np.sin(p[0] * d) for d in DATA if d > -0.5])
    return residuals @ residuals + sum(row * p for row in ROWS) @ p + sum(p[1] * d for d in DATA if d > p[0])


@converted
def sums_inside_a_loop(p):
    x = np.zeros_like(p, shape=20)
    for i in range(20):
        x[i] = p[0] - sum(DATA[i + k] * x[k] for k in range(i)) * p[1]
    return x @ x


@converted
def warns_if_it_fails(p):
    x = p[0]
    for d in DATA:
        with np.errstate(all="ignore"):
            x = np.sin(x + d)
        if not np.isfinite(x):
            warnings.warn("diverged", stacklevel=1)
            break
    return x


@converted
def goes_over_index_tuples(p):
    x = p[0]
    for i, j in itertools.combinations(range(6), 2):
        x = np.sin(x + i * DATA[j])
    for i, j in np.ndindex(4, 3):
        x = np.sin(x + ROWS[i, j])
    for n in itertools.count(3, 2):
        x += 0.1 * p[1] ** 2
        if x > 2:
            return x * n


@pytest.mark.parametrize("f", CONVERTED, ids=lambda f: f.__name__)
def test_one_small_graph_serves_every_path(f):
    graph = trace(owlad.value_and_grad(f), P)
    assert [line for line in graph.unrolled if "short" not in line] == []
    assert len(graph) < 90
    for p in POINTS:
        assert_close(graph(p), (np.float64(f(p.copy())), grad(f)(p)), 1e-10)


@kept
def appends_events(p):
    x, events = p[0], []
    for i in range(40):
        x = x + p[1] * DATA[i]
        if x > 0.3:
            events.append((i, x))
    return x + sum(DATA[i] * y for i, y in events)


@kept
def appends_at_times_what_it_updates(p):
    u, snapshots = p * 1.0, []
    for i in range(20):
        u *= 0.9
        if i % 7 == 0:
            snapshots.append(u)
    return np.sum(np.array(snapshots) ** 2)


@kept
def writes_to_the_last_snapshot(p):
    snapshots = []
    for i in range(15):
        p = np.sin(p)
        if i % 7 == 0:
            snapshots.append(p)
    p[0] = 3
    return np.sum(np.array(snapshots) ** 2)


@kept
def collects_one_array_many_times(p):
    u = p * 1.0
    rows = [u for _ in range(70)]
    rows[3][0] = 5
    return rows[5].sum()


@kept
def writes_to_the_last_row_of_a_plain_array(p):
    rows, x = ROWS.copy(), p[0]
    for row in rows:
        x = np.sin(x + row[0])
    row[0] = 9
    return x + rows.sum()


@kept
def changes_a_list_that_it_rebinds(p):
    first = pair = [p[0], p[1]]
    for _ in range(12):
        first[0] = first[0] + 1
        pair = [pair[1], np.sin(pair[0])]
    return pair[0] + first[0]


@kept
def writes_in_one_arm_and_rebinds_in_the_other(p):
    box = types.SimpleNamespace(u=p * 1.0)
    for i in range(21):
        if i % 3:
            box.u = np.sin(box.u)
        else:
            box.u[0] += box.u[1]
    return box.u @ box.u


@kept
def prints_at_times(p):
    print("start")
    for i in range(20):
        p = np.sin(p)
        if i % 5 == 4:
            print(i)
    return p.sum()


@kept
def asks_for_attributes(p):
    x, t = p[0], 0.0
    for _ in range(12):
        t += 0.1
        x = 2 * x if hasattr(t, "shape") else np.sin(x + getattr(t, "size", 0))
    return x


@kept
def picks_an_int_or_a_float(p):
    k = 1 if p[0] > 0 else 2.5
    return p[0] * isinstance(k, int)


@kept
def recurses_deeply(p):
    def nest(x, n):
        return x if n == 0 else nest(np.sin(x), n - 1)

    return nest(p[0], 600)


@pytest.mark.parametrize("f", KEPT, ids=lambda f: f.__name__)
def test_the_meaning_is_kept(f, capsys):
    compiled = jit(owlad.value_and_grad(f), "numpy")
    for p in POINTS:
        value, printed = f(p.copy()), capsys.readouterr().out
        result = compiled(p)
        assert capsys.readouterr().out == (printed if p is P else "")
        assert_close(result, (np.float64(value), grad(f)(p)))
        capsys.readouterr()


class Settings(dict):
    count = 0


def increments(x, index):
    x[index] += 1
    return x[index]


def counts(settings):
    settings.count += 1
    return settings.count


def advances(solver):
    solver.step()
    return solver.t


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: bytearray(2), lambda x: increments(x, 0)),
        (lambda: scipy.sparse.lil_array((2, 2)), lambda x: increments(x, (0, 0))),
        (lambda: collections.Counter(), lambda x: increments(x, "a")),
        (lambda: np.ma.ones(2), lambda x: np.add(x, 1, out=x)[0]),
        (Settings, counts),
        (lambda: scipy.integrate.RK45(lambda t, y: -y, 0, [1.0], 100, max_step=0.1), advances),
        (lambda: [iter(range(3))], lambda x: len(list(zip(*x, strict=True)))),
        (lambda: np.random.seed(0), lambda _: scipy.sparse.rand(3, 3, 0.5).toarray().sum()),
    ],
)
def test_a_librarys_hidden_state_changes_at_every_step(make, change):
    def f(x):
        state = make()
        for _ in range(12):
            x = np.sin(x + change(state))
        return x

    assert_close(jit(f, "numpy")(0.5), f(0.5))


def test_an_object_that_outlives_the_call_is_left_plain_numbers():
    statistics = {"steps": 0}

    def halve(x):
        while x > 1:
            x, statistics["steps"] = x / 2, statistics["steps"] + 1
        return x

    assert jit(halve, "numpy")(1000.0) == 1000 / 1024
    assert type(statistics["steps"]) is int and statistics["steps"] == 10


def cell(monkeypatch, source):
    """The function `f` of a notebook's cell."""
    monkeypatch.setitem(linecache.cache, "<cell>", (len(source), None, source.splitlines(keepends=True), "<cell>"))
    exec(compile(source, "<cell>", "exec"), scope := {"DATA": DATA, "__name__": "__main__"})
    return scope["f"]


def test_many_branches_after_a_loop_do_not_keep_it_from_being_offered(monkeypatch):
    head = "def f(x):\n    for _ in range(500):\n        x = 0.99 * x\n"
    branches = "".join(f"    if DATA[{k}] > 2:\n        return x\n" for k in range(70))
    assert len(trace(cell(monkeypatch, f"{head}{branches}    return x\n"), 1.0)) < 10


def test_a_million_paths_are_not_all_recorded(monkeypatch):
    levels = [f"def f{k + 1}(x):\n    return f{k}(x / 2) if x > 1 else f{k}(3 * x)\n" for k in range(20)]
    f = cell(monkeypatch, "".join(["f0 = abs\n", *levels, "f = f20\n"]))
    assert_close(jit(f, "numpy")(0.7), np.float64(f(0.7)))
