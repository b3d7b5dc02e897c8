"""`scan`, `fori_loop`, `while_loop` and `cond`, against closed forms and plain Python."""

import collections
import dataclasses
import math
import pickle
import re

import numpy as np
import pytest
import scipy.sparse

import owlad
from owlad import cond, fori_loop, grad, hessian, jit, jvp, scan, trace, vmap, while_loop
from owlad.errors import BranchError, IndexingError, ShapeError, TracingError
from tests.compiler.support import BACKENDS, CUDA_ON_CPU, STRICT_C, assert_close, needs_cc, run_python, run_source

P, V = np.array([0.7, -0.4, 0.9]), np.array([0.2, 0.5, -0.3])
ROWS = np.cos(np.arange(21.0)).reshape(7, 3)
SCALES = np.array([[1.0], [-1.0], [0.5]])
WAYS = pytest.mark.parametrize("way", [lambda f: f, lambda f: jit(f, "numpy")], ids=["eager", "jit"])


def recurrence(p):
    def step(state, x):
        h = np.tanh(state["h"] * p + x)
        return {"total": state["total"] + h @ h, "h": h}, (h.sum(), 2 * h)

    state, (sums, doubles) = scan(step, {"h": np.zeros(3), "total": 0.0}, ROWS, reverse=True)
    return state["total"] + np.sum(sums**2) + np.sum(np.sin(doubles))


def growth(p):
    return while_loop(
        lambda c: c[0] < 10, lambda c: (c[0] * (1.2 + p[0] ** 2), c[1] + np.sin(c[0] * p[1])), (1.0, p[2])
    )[1]


def either(p):
    return cond(p[0] > 0, lambda x: np.sum(np.sqrt(p[0]) * x**3), lambda x: np.sum(np.log(-p[0]) * x * x), p)


def cholesky(p):
    a = np.outer(p, p) + 3 * np.eye(3)

    def row(i, factor):
        def entry(j, factor):
            rest = fori_loop(0, j, lambda k, s: s - factor[i, k] * factor[j, k], a[i, j])
            factor[i, j] = cond(i == j, np.sqrt, lambda s: s / factor[j, j], rest)
            return factor

        return fori_loop(0, i + 1, entry, factor)

    return np.sum(np.sin(fori_loop(0, 3, row, np.zeros((3, 3)))))


def descent(p):
    def energy(y):
        return fori_loop(0, 3, lambda k, s: s + np.sum(np.cos(y * p * k)), 0.0)

    return np.sum(fori_loop(0, 4, lambda i, x: x - 0.1 * grad(energy)(x), p) ** 2)


def filling(p):
    out = np.zeros_like(p)

    def step(i, c):
        out[i] = c * p[i] * ROWS[i, 0]
        return np.cos(c + out[i]) + math.sin(i)

    return fori_loop(0, 3, step, 1.0) + np.sum(out**2)


TRANSFORMS = {
    "gradient": grad,
    "forward over reverse": hessian,
    "reverse, three times": lambda f: grad(lambda p: grad(lambda q: grad(f)(q) @ V)(p) @ V),
    "series of the gradient": lambda f: lambda p: owlad.taylor(lambda t: grad(f)(p + t * V), 0.0, 3),
    "batch of gradients": lambda f: lambda p: vmap(grad(f))(p * SCALES),
    "gradient of a batch": lambda f: grad(lambda p: np.sum(vmap(f)(p * SCALES) ** 2)),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("f", [recurrence, growth, either, cholesky, descent, filling])
def test_one_graph_gives_what_the_python_loops_do(f, transform):
    g = TRANSFORMS[transform](f)
    graph = trace(g, P)
    assert not re.search(r"^  v\d+ = guard", str(graph), re.M) and not graph.unrolled
    assert_close([graph(P), graph(-1.1 * P)], [g(P), g(-1.1 * P)], 1e-10)


@pytest.mark.parametrize("f", [recurrence, growth, either, cholesky, descent])
def test_the_items_of_a_batch_go_their_own_ways(f):
    points = P * SCALES
    assert_close(vmap(f)(points), np.array(list(map(f, points))))
    assert_close(vmap(grad(f))(points), np.array(list(map(grad(f), points))))
    owlad.check_grads(vmap(f), (points,), order=2)


def test_a_factorisation_matches_lapack():
    assert_close(jit(cholesky, "numpy")(P), np.sum(np.sin(np.linalg.cholesky(np.outer(P, P) + 3 * np.eye(3)))))


@BACKENDS
def test_a_power_has_every_derivative_for_any_count(backend):
    runs = []

    def power(x, n):
        runs.append(1)
        return fori_loop(0, n, lambda i, y: y * x, 1.0)

    second = jit(grad(grad(power)), backend)
    counts = [5, 0, -3, 1, 200]
    assert_close([second(1.01, n) for n in counts], [np.float64(max(n, 0) * (n - 1) * 1.01 ** (n - 2)) for n in counts])
    assert len(runs) == 1


def test_recording_does_not_grow_with_the_steps():
    def size(steps):
        runs = []
        graph = trace(grad(lambda x: fori_loop(0, steps, lambda i, y: runs.append(1) or np.sin(y * x), x)), 0.9)
        return len(runs), len(graph), len(graph.source().splitlines())

    assert size(10) == size(1000)
    assert size(10**9)[:2] == size(10)[:2]


@WAYS
def test_the_carry_may_be_written_to_and_the_callers_arrays_are_not(way):
    def f(start, xs):
        def step(carry, x):
            x *= 2
            carry[0] += x[1]
            return carry, carry

        return scan(step, start, xs), start, xs

    start, xs = np.zeros(2), np.ones((3, 2))
    assert_close(way(f)(start, xs), ((np.array([6.0, 0]), np.array([[2.0, 0], [4, 0], [6, 0]])), start, xs))
    assert not start.any() and np.all(xs == 1)


@WAYS
def test_containers_lengths_and_python_scalars(way):
    @dataclasses.dataclass
    class State:
        count: int
        total: float

    Pair = collections.namedtuple("Pair", "a b")

    def f(x):
        state, ys = scan(lambda s, _: (State(s.count + 1, s.total + x), Pair(s.count, None)), State(0, 0), length=3)
        empty = scan(lambda c, row: (c + row[0], row * x), 0.0, np.zeros((0, 2), np.float32))
        return state, ys, empty[1]

    expected = State(np.int64(3), np.float32(1.5)), Pair(np.arange(3), None), np.zeros((0, 2), np.float32)
    assert_close(way(f)(np.float32(0.5)), expected)


@BACKENDS
def test_an_untaken_branch_gives_no_nan_and_no_error(backend):
    def f(x, k):
        root = cond(x[0] > 0, lambda: np.linalg.cholesky(np.diag(x))[0, 0] + np.log(x[0]), lambda: x[0] ** 2)
        return root + cond(k < 2, lambda: x[k], lambda: 0.0)

    compiled = jit(grad(f), backend)
    assert_close(
        [compiled(np.array([-3.0, 1.0]), 7), compiled(np.array([4.0, 1.0]), 1)],
        [np.array([-6.0, 0]), np.array([0.5, 1])],
    )
    assert_close(vmap(grad(f))(np.array([[-3.0, 1], [4, 1]]), np.array([7, 1])), np.array([[-6.0, 0], [0.5, 1]]))


@needs_cc
@pytest.mark.parametrize("f", [recurrence, growth, cholesky])
def test_exports(f, tmp_path):
    g = owlad.value_and_grad(f)
    graph = pickle.loads(pickle.dumps(trace(g, P)))
    source = graph.source("numpy", name="range")
    assert "    for " in source and "owlad.compiler" not in source
    assert_close(run_python(source, -P), g(-P))
    for language, flags, x in (("c", STRICT_C, -P), ("cuda", CUDA_ON_CPU, 1.001 * P)):
        status, outputs = run_source(graph.source(language, "exported"), tmp_path, flags, x, g(x))
        assert status == 0
        assert_close(outputs, list(g(x)))


BAD = [
    (
        lambda x: fori_loop(0, 3, lambda i, c: {"a": c["a"], "b": c["b"][:1]}, {"a": x, "b": x}),
        r"carry\['b'\] is float64\[3\]",
    ),
    (lambda x: scan(lambda c, y: ((c[0], c[1] * y), y), (x, np.arange(3)), x), r"carry\[1\] is int64\[3\] before"),
    (
        lambda x: while_loop(lambda c: c[0][0] > 0, lambda c: (-c[0], [1.0]), (x, 1.0)),
        r"carry\[1\] should be one array",
    ),
    (lambda x: scan(lambda c, y: (c, y), 0.0, {"u": x, "v": x[1:]}), r"xs\['u'\] has 3, xs\['v'\] has 2"),
    (lambda x: scan(lambda c, y: (c, y), 0.0, x, length=4), "length is 4, xs has 3"),
    (lambda x: scan(lambda c, y: (c, y), 0.0), "number of steps is unknown"),
    (lambda x: scan(lambda c, y: c + y, 0.0, x), "must return a pair"),
    (lambda x: while_loop(lambda c: c > 0, lambda c: c - 1, x), r"one boolean, but it is bool\[3\]"),
    (lambda x: cond(x[0], lambda: x, lambda: x), r"one boolean, but it is float64\[\]"),
    (lambda x: fori_loop(0, x[0], lambda i, c: c, x), "upper must be one integer"),
]


@WAYS
@pytest.mark.parametrize(("f", "message"), BAD)
def test_bad_input_names_the_leaf_and_the_line(f, message, way):
    with pytest.raises(ShapeError, match=rf'test_loops.py", line \d+\): .*{message}'):
        way(f)(P)


@pytest.mark.parametrize("way", [lambda f: jit(f, "numpy"), lambda f: lambda x: vmap(f)(x * SCALES)])
def test_branches_that_disagree_are_refused(way):
    with pytest.raises(ShapeError, match=r"line \d+\): the result\[1\] is float64\[2\] in false_fun, and float64\[3\]"):
        way(lambda x: cond(x[0] > 0, lambda: (x, x), lambda: (x, x[1:])))(P)
    with pytest.raises(ShapeError, match="should be a tuple of 2, but it is one array"):
        way(lambda x: cond(x[0] > 0, lambda: x, lambda: (x, x)))(P)


@BACKENDS
def test_an_error_at_a_later_step_is_raised_or_caught_as_in_python(backend):
    def total(x, n):
        return fori_loop(0, n, lambda i, s: s + x[i], 0.0)

    def guarded(x, n):
        try:
            return total(x, n)
        except IndexError:
            return x[0]

    with pytest.raises(IndexError, match="index 3 is out of bounds for axis 0 with size 3"):
        jit(total, backend)(P, 4)
    with pytest.raises((IndexingError, IndexError), match="index 3"):
        trace(total, P, 2)(P, 4)
    assert_close([jit(guarded, backend)(P, n) for n in (4, 2)], [P[0], P[0] + P[1]])


def test_a_body_that_cannot_be_recorded_once_is_unrolled():
    def noisy(x):
        rng = np.random.default_rng(0)
        return fori_loop(0, 5, lambda i, c: c * x + rng.normal(), 0.0)

    def keyed(x):
        return fori_loop(0, 3, lambda i, c: c + x * {0: 1.0, 1: 5.0, 2: 7.0}[i], 0.0)

    for f, reason in ((noisy, "random"), (keyed, "plain value")):
        graph = trace(grad(f), 0.5)
        assert reason in graph.unrolled[0]
        assert_close(graph(0.3), grad(f)(0.3))
    with pytest.raises(BranchError, match="stop at different steps"):
        vmap(lambda n: fori_loop(0, n, lambda i, c: c + {0: 1.0, 1: 5.0}[i], 0.0))(np.array([1, 2]))
    with pytest.warns(RuntimeWarning, match="1,000 steps is unrolled"):
        trace(lambda x: fori_loop(0, 1000, lambda i, c: c + x * len(str(i)), 0.0), 1.0)


def test_a_body_that_leaks_a_value_is_loud():
    def leaks(x):
        log = []
        fori_loop(0, 5, lambda i, c: log.append(c) or c * x, x)
        return log[-1]

    with pytest.raises(TracingError, match="Return it from the body"):
        trace(leaks, 1.0)


def from_an_iterator():
    inputs = iter([0, 0, 0, 1, 1, 1])
    return lambda: next(inputs)


def from_a_list():
    inputs = [1, 1, 1, 0, 0, 0]
    return lambda: inputs.pop()


def from_a_counter():
    count = 0

    def signal():
        nonlocal count
        count += 1
        return int(count > 3)

    return signal


def from_a_flag():
    state = {"is_first": True}

    def signal():
        value, state["is_first"] = 3 * state["is_first"], False
        return value

    return signal


@pytest.mark.parametrize("make_signal", [from_an_iterator, from_a_list, from_a_counter, from_a_flag])
def test_a_body_with_state_of_its_own_is_unrolled(make_signal):
    def f(x):
        first, second, third = make_signal(), make_signal(), make_signal()
        total = fori_loop(0, 6, lambda i, c: c + x * first(), 0.0)
        total = scan(lambda c, _: (c + x * second(), None), total, length=6)[0]
        return while_loop(lambda c: c[0] < 6, lambda c: (c[0] + 1, c[1] + x * third()), (0, total))[1]

    graph = trace(grad(f), 1.0)
    assert graph(2.0) == 9
    assert len(graph.unrolled) == 3


def test_a_body_that_only_counts_its_runs_is_still_one_op():
    runs = {"count": 0}

    def body(i, c):
        runs["count"] += 1
        return np.sin(c)

    assert trace(lambda x: fori_loop(0, 100, body, x), 1.0).unrolled == []


@BACKENDS
def test_infinities_and_unused_entries_give_what_they_do_eagerly(backend):
    def logistic(k, xs):
        return scan(lambda s, x: (s + 1 / (1 + np.exp(k * x)), None), 0.0, xs)[0]

    def early(x):
        return np.sum(scan(lambda c, _: (c - x, np.sqrt(c)), 2 * x, length=3)[1][:2])

    with np.errstate(all="ignore"):
        compiled = jit(grad(logistic), backend)
        assert_close(
            [compiled(1.0, np.array(xs)) for xs in ([1.0, 0], [1.0, np.inf])],
            [-np.e / (1 + np.e) ** 2 * np.float64(1)] * 2,
        )
        assert_close(jit(grad(early), backend)(4.0), np.float64((np.sqrt(2) + 1) / 4))


def test_a_second_derivative_at_a_kink_warns_unless_the_entry_is_constant():
    def drag(p):
        return fori_loop(0, 20, lambda i, v: v + 0.1 * (p[0] - p[1] * np.abs(v) * v), 0.0)

    def hinge(p):
        return fori_loop(0, 20, lambda i, s: s + np.maximum(p[0] - i, 0) ** 2, 0.0)

    assert_close(jit(hessian(drag), "numpy")(P), hessian(drag)(P))
    compiled = jit(hessian(hinge), "numpy")
    assert compiled(np.array([2.5]))[0, 0] == 6
    with pytest.warns(owlad.DerivativeWarning, match="a compiled loop or branch"):
        compiled(np.array([2.0]))


def test_complex_carries_and_tangents():
    def f(z):
        return fori_loop(0, 4, lambda i, w: w * z + 1j, 0j)

    assert_close(jit(lambda z: jvp(f, (z,), (1 + 0j,))[1])(0.5j), np.complex128(1j * (3 * 0.5j**2 + 2 * 0.5j + 1)))


@BACKENDS
def test_a_body_may_multiply_by_a_sparse_matrix(backend):
    matrix = scipy.sparse.csr_array(np.eye(3, k=1) + np.eye(3) / 2)

    def f(p, a=matrix):
        return fori_loop(0, 12, lambda i, y: np.sin(a @ y) + (y * p) @ a, p).sum()

    def dense(p):
        return f(p, matrix.toarray())

    assert_close([jit(grad(f), backend)(P), grad(jit(f, backend))(P)], [grad(dense)(P)] * 2)
    assert_close(jit(hessian(f), backend)(P), hessian(dense)(P))
