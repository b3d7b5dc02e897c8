"""`checkpoint` gives what the plain function gives, in less memory, or is loud."""

import gc
import itertools
import random
import sys
import tracemalloc
import types
import weakref
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse

import owlad
import owlad.numpy as onp
from examples import checkpoint_memory
from owlad import checkpoint
from owlad.errors import TracingError
from owlad.solvers import odeint, quad, root
from owlad.transforms.capture.lift import Lifted

X = np.array([0.3, -0.7, 1.1])
GAIN = 1.0


@dataclass
class Layer:
    weight: object
    shift: float = 0.0

    def __call__(self, y):
        return np.tanh(self.weight * y + self.shift)


def reads_global(y):
    return np.sin(GAIN * y)


def closure(wrap, x):
    return wrap(lambda y: np.sin(y * x[0]) * x)(x**2)


def captures_only(wrap, x):
    return wrap(lambda: np.exp(x) * x[1])()


def global_variable(wrap, x):
    global GAIN
    GAIN = x[1]
    y = wrap(lambda z: reads_global(z) ** 2)(x)
    GAIN = 1.0
    return y


def attributes(wrap, x):
    layer, y = Layer(x), x
    for i in range(3):
        layer.shift = 0.1 * i
        y = wrap(layer)(y)
        layer.weight = layer.weight * y
    return y


def rebound(wrap, x):
    y, options, scratch, scales = x, {}, np.empty(3), [1.0]
    for i in range(3):
        k, options["shift"], scratch[:] = x[i], i, i + 0.5
        scales.append(i + 2.0)
        y = wrap(lambda z: np.sin(k * z + options["shift"]) * scratch / scales[-1] + i)(y)  # noqa: B023
    return y


def nested(wrap, x):
    def descend(y, depth):
        return wrap(lambda z: descend(descend(z, depth - 1), depth - 1))(y) if depth else np.sin(y * x)

    return descend(x, 2)


def structures(wrap, x):
    out = wrap(lambda d, name, *, n: {"y": [d["a"] ** n, d["a"][0]], "name": name, "n": n, "big": d["a"] > 0})(
        {"a": x}, "text", n=3
    )
    assert out["name"] == "text" and type(out["n"]) is int
    return np.where(out["big"], out["y"][0], out["y"][1])


def writes_argument(wrap, x):
    def update(y, count):
        count += 1
        y[0] = y[1] * y[2]
        return y * count

    y, count = x * 2, np.ones(1)
    return wrap(update)(y, count) + y * count


def writes_container(wrap, x):
    def update(state):
        state["y"] = state["y"] * x
        return np.cos(state["y"])

    state = {"y": np.sin(x)}
    return wrap(update)(state) * state["y"]


def writes_plain(wrap, x):
    def step(y, clock):
        clock += 1
        return np.sin(y * clock)

    clock = np.zeros(1)
    return wrap(step)(wrap(step)(x, clock), clock) * clock


def fills_buffer(wrap, x):
    buffer = onp.zeros(3)

    def fill(y):
        buffer[1] = y[0] ** 2
        return y * buffer

    return wrap(fill)(x) + buffer


def fills_empty(wrap, x):
    def fill(y):
        np.full(3, float(id(y.primal)))  # NumPy hands this memory out again.
        buffer = onp.empty(3)
        buffer[0], buffer[1:] = y[2] ** 2, y[:2]
        return y * buffer

    return wrap(fill)(x)


def out_of_reach(wrap, x):
    module = types.ModuleType("settings")
    module.gain = x[0]
    return wrap(lambda y: np.sin(y * module.gain))(x)


def out_of_reach_in_a_try(wrap, x):
    module = types.ModuleType("settings")
    module.gain = x[0]

    def guarded(y):
        try:
            return y * module.gain
        except TypeError:
            return y

    return wrap(guarded)(x)


def returns_object(wrap, x):
    return wrap(lambda y: types.SimpleNamespace(y=np.sin(y)))(x).y


def transforms_inside(wrap, x):
    return wrap(lambda y: owlad.vmap(owlad.grad(lambda s: np.sin(s * x[0])))(y) * owlad.jit(lambda z: z * x)(y))(x)


def inside_transforms(wrap, x):
    return owlad.vmap(owlad.grad(wrap(lambda s: np.sin(s * x[0]))))(x) + owlad.diff(wrap(lambda s: np.exp(s * x)), 3)(
        x[1]
    )


def many_rows(wrap, x):
    plain, traced, y = [X + i for i in range(70)], {i: x * (i / 70) for i in range(70)}, x
    for i in range(3):
        y = wrap(lambda z: np.sin(z * traced[i + 5] + plain[i]) * np.exp(traced[9])[0] + z * traced[i + 5])(y)  # noqa: B023
        plain[i] = plain[i] * 0
    return y


def growing_history(wrap, x):
    history, inputs = [x * (i / 70) for i in range(70)], [X * i for i in range(70)]

    def step(y):
        return np.sin(y * history[-1] + np.cos(inputs[-1])) + y * history[-2] ** 2, history[-3]

    y = x
    for i in range(3):
        y, old = wrap(step)(y)
        history.append(y * old)
        inputs.append(X + i)
    return y


def nested_over_many_rows(wrap, x):
    rows = [types.SimpleNamespace(gain=x[0] * i, shift=i) for i in range(40)]

    def stretch(y, start):
        for i in (start, start + 1):
            y = wrap(lambda z, row: np.sin(z * rows[row].gain + rows[row].shift))(y, i)
        return y

    return wrap(stretch)(wrap(stretch)(x, 0), 2)


def values_without_derivatives(wrap, x):
    def softmax(y):
        weights = np.exp(y - 2 * owlad.stop_gradient(y).max()) * (y > -0.5)
        return weights / weights.sum() + y[np.argmax(y)], np.floor(y), np.linalg.solve(np.diag(y) + 3, y)

    return sum(wrap(softmax)(np.sin(x)))


def harmless_kinks(wrap, x):
    return wrap(lambda y: np.exp(y - y.max()) / np.exp(y - y.max()).sum() + np.maximum(y * [0, 1, 1], 0))(x[[2, 2, 0]])


def solvers(wrap, x):
    return wrap(lambda y: root(lambda u: u**3 + u - y, 0 * X) * quad(lambda s: np.sin(s * x[0]), 0, 1))(x)


PROGRAMS = [
    *(closure, captures_only, global_variable, attributes, rebound, nested, structures, writes_argument),
    *(writes_container, writes_plain, fills_buffer, out_of_reach, returns_object, transforms_inside, inside_transforms),
    *(many_rows, growing_history, nested_over_many_rows, values_without_derivatives, out_of_reach_in_a_try),
    *(harmless_kinks, fills_empty),
]
TRANSFORMS = {
    "grad": owlad.value_and_grad,
    "hessian": owlad.hessian,
    "forward over reverse": lambda f: owlad.jacobian(owlad.grad(f), mode="forward"),
    "reverse over forward": lambda f: owlad.grad(lambda x: owlad.jvp(f, (x,), (X,))[1]),
    "taylor over reverse": lambda f: lambda x: owlad.taylor(owlad.grad(f), x, 4, X),
    "reverse over taylor": lambda f: owlad.grad(lambda x: owlad.taylor(f, x, 4, X)[4]),
    "vmap over reverse": lambda f: lambda x: owlad.vmap(owlad.grad(f))(np.stack([x, 2 * x])),
    "reverse over vmap": lambda f: owlad.grad(lambda x: owlad.vmap(f)(np.stack([x, 2 * x])).prod()),
    "jit": lambda f: lambda x: [(g := owlad.jit(owlad.grad(f), backend="numpy"))(x), g(x / 2)],
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("program", PROGRAMS)
def test_same_as_without(program, transform):
    got, expected = (
        TRANSFORMS[transform](lambda x, wrap=wrap: np.sum(program(wrap, x) ** 2))(X)
        for wrap in (checkpoint, lambda f: f)
    )
    np.testing.assert_allclose(np.hstack(got), np.hstack(expected), rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(
    "program", [closure, global_variable, attributes, rebound, structures, transforms_inside, harmless_kinks, solvers]
)
def test_recomputes(program):
    runs = []

    def counted(f):
        def g(*args, **kw):
            runs.append(None)
            return f(*args, **kw)

        return checkpoint(g)

    _, pullback = owlad.vjp(lambda x: program(counted, x), X)
    first = len(runs)
    pullback(X)
    assert len(runs) == 2 * first > 0


def test_third_order_and_dtypes():
    owlad.check_grads(lambda x: closure(checkpoint, x), (X,), order=3)
    owlad.check_grads(lambda x: closure(checkpoint, x), (X + 0.5j,))
    assert owlad.grad(lambda x: closure(checkpoint, x).sum())(X.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize("draw", [np.random.default_rng(0).random, np.random.random, random.random])
@pytest.mark.parametrize("transform", ["grad", "reverse over forward", "reverse over taylor"])
def test_random_numbers_are_loud(draw, transform):
    with pytest.raises(TracingError, match="random"):
        TRANSFORMS[transform](checkpoint(lambda x: np.sum(x**2) * draw()))(X)


def test_a_generator_is_loud_where_the_result_hides_it():
    rng = np.random.default_rng(0)
    with pytest.raises(TracingError, match="random"):
        owlad.grad(checkpoint(lambda x: x * rng.random()))(0.0)
    seeded = checkpoint(lambda x: x * np.random.default_rng(1).random())
    assert owlad.grad(seeded)(0.0) == np.random.default_rng(1).random()


def test_state_that_cannot_be_frozen_is_loud(monkeypatch):
    module = sys.modules[__name__]

    def f(x):
        y = checkpoint(lambda z: z * module.GAIN)(x)
        monkeypatch.setattr(module, "GAIN", 2.0)
        return y

    with pytest.raises(TracingError, match="another result"):
        owlad.grad(f)(1.0)


def test_a_value_that_is_stored_outside_is_loud():
    def f(x):
        log = []
        return checkpoint(lambda z: log.append(z**2) or z)(x) + log[0]

    with pytest.raises(TracingError, match="Return it"):
        owlad.grad(f)(1.0)


USES_OF_STATE = {
    "operand": lambda k, t: k * np.sin(t),
    "array": lambda k, t: k * np.full(3, t),
    "long array": lambda k, t: k * (np.arange(30_000.0) == t).astype(float),
    "negative index": lambda k, t: (k * X)[-t],
    "index array": lambda k, t: (k * X)[[t]],
    "branch": lambda k, t: np.sin(k) if t == 1 else k * k,
    "order of operands": lambda k, t: np.subtract(*(k, k * k)[:: 3 - 2 * t]),
    "choice of result": lambda k, t: (k * k, np.sin(k))[t - 1],
    "sparse product": lambda k, t: (t * scipy.sparse.eye_array(3)) @ (k * X),
    "sparse solve": lambda k, t: owlad.linalg.linsolve(t * scipy.sparse.eye_array(3), k * X),
    "nested": lambda k, t: checkpoint(lambda z: z * t)(k),
}


@pytest.mark.parametrize("use", USES_OF_STATE)
@pytest.mark.parametrize("transform", ["grad", "reverse over forward", "vmap over reverse", "reverse over vmap", "jit"])
def test_a_clock_is_loud_at_a_parameter_of_zero(use, transform):
    clock = itertools.cycle([1, 2])
    step = checkpoint(lambda k: USES_OF_STATE[use](k, next(clock)))
    with pytest.raises(TracingError, match="state that changes"):
        TRANSFORMS[transform](lambda x: np.sum(step(x[0])))(np.zeros(3))


@pytest.mark.parametrize("draw", [np.random.default_rng(0).normal, np.random.normal, random.random])
def test_random_numbers_are_loud_at_a_parameter_of_zero(draw):
    with pytest.raises(TracingError, match="random"):
        owlad.grad(checkpoint(lambda k: 1 + k * draw()))(0.0)


SOLVES = {
    "odeint": lambda k, t: odeint(lambda y, _: k * t * y, 1.0, [0.0, 1.0])[-1],
    "odeint from zero": lambda k, t: odeint(lambda y, _: -t * y, k, [0.0, 1.0])[-1],
    "root": lambda k, t: root(lambda y, t: y - k * t, 0.0, args=(t,)),
    "quad": lambda k, t: quad(lambda s: k * np.sin(t * s), 0, 1),
    "scaled by zero": lambda k, t: k * root(lambda y: y - t - k, 0.0),
}


@pytest.mark.parametrize("solve", SOLVES)
@pytest.mark.parametrize("transform", ["grad", "reverse over forward", "reverse over vmap"])
def test_a_clock_that_only_a_solver_reads(solve, transform):
    def derivative(wrap, times):
        clock = itertools.cycle(times)
        step = wrap(lambda k: SOLVES[solve](k, next(clock)))
        return TRANSFORMS[transform](lambda x: np.sum(step(x[0])))(np.zeros(3))

    with pytest.raises(TracingError, match="state that changes"):
        derivative(checkpoint, [1, 2])
    np.testing.assert_allclose(np.hstack(derivative(checkpoint, [2])), np.hstack(derivative(lambda f: f, [2])))


def test_a_solver_whose_function_counts_its_calls_and_has_a_narrow_domain():
    calls = []

    def slope(y, t, k):
        calls.append(t)
        assert t > 4
        return -k * y

    final = checkpoint(lambda k: odeint(slope, 1.0, [5.0, 6.0], args=(k,))[-1, 0])
    assert owlad.grad(final)(0.5) == pytest.approx(-np.exp(-0.5))


@pytest.mark.parametrize(
    "program",
    [
        lambda wrap, frame, x: wrap(lambda y: y * frame)(x).sum().iloc[1],
        lambda wrap, frame, x: wrap(lambda y: wrap(lambda z: z.std().iloc[1])(y * y))(x * frame),
        lambda wrap, frame, x: wrap(np.matmul)(frame, x).iloc[1],
        lambda wrap, frame, x: root(lambda u, y: u - y.mean().iloc[1], 0.0, args=(x * frame,)),
    ],
)
def test_pandas_labels_pass_through(program):
    frame = pytest.importorskip("pandas").DataFrame(np.arange(6.0).reshape(2, 3))
    expected = [
        (program(lambda f: f, frame, X + h) - program(lambda f: f, frame, X - h)) / 2e-5 for h in 1e-5 * np.eye(3)
    ]
    np.testing.assert_allclose(owlad.grad(lambda x: program(checkpoint, frame, x))(X), expected, atol=1e-7)


def test_state_that_does_not_reach_the_results_is_allowed():
    calls, log, cache, rng = itertools.count(), [], {}, np.random.default_rng(0)

    def step(y, n):
        if next(calls) % 2:
            log.append((rng.random(), float(owlad.stop_gradient(np.sum(y * 2.0)))))
        if n not in cache:
            cache[n] = np.full(3, n)
        return y * 2.0 * cache[n]

    np.testing.assert_array_equal(owlad.grad(lambda x: checkpoint(step)(checkpoint(step)(x, 2), 3).sum())(X), 24)
    assert log


def test_a_trial_that_cannot_be_taken_back_is_loud():
    batches = iter(range(1, 9))

    def update(y):
        y *= next(batches)

    with pytest.raises(TracingError, match="state that changes"):
        owlad.grad(lambda x: checkpoint(update)(x) or x.sum())(X)


def test_a_late_write_beside_a_large_capture():
    def f(x, wrap, count):
        rows, totals, y = [X + i for i in range(100)], list(map(np.zeros, [1] * 100)), x * 1

        def step(y, i):
            if i == 2:
                y[0] = y[1]
                totals[0] += count
            return np.sin(y * rows[i])

        for i in range(4):
            y = wrap(step)(y, i)
        return y.sum() * (1 + totals[0][0])

    np.testing.assert_allclose(owlad.grad(f)(X, checkpoint, 0), owlad.grad(f)(X, lambda f: f, 0))
    with pytest.raises(TracingError):
        owlad.grad(f)(X, checkpoint, 1)


def test_a_solver_that_captures_one_of_many_traced_values():
    def f(x):
        targets = [x * i for i in range(100)]
        solve = checkpoint(lambda y, i: owlad.solvers.root(lambda u: u - y - targets[i], 0.0))
        return solve(solve(x, 2), 3)

    assert owlad.grad(f)(1.0) == pytest.approx(6)


def test_captured_rows_are_written_to_once():
    counts = [np.zeros(1) for _ in range(100)]

    def step(y, i):
        counts[i] += 1
        return np.sin(y)

    owlad.grad(lambda x: checkpoint(step)(checkpoint(step)(x, 0), 1))(1.0)
    assert counts[0] == counts[1] == 1


CAPTURES = {
    "list": (list, lambda rows, i: rows[i]),
    "tuple": (tuple, lambda rows, i: rows[i]),
    "dict": (lambda rows: dict(enumerate(rows)), lambda rows, i: rows[i]),
    "objects": (lambda rows: types.SimpleNamespace(all=list(map(Layer, rows))), lambda rows, i: rows.all[i].weight),
    "lists": (lambda rows: [rows[i : i + 10] for i in range(0, len(rows), 10)], lambda rows, i: rows[i // 10][i % 10]),
}


@pytest.mark.parametrize("capture", CAPTURES)
@pytest.mark.parametrize("traced", [False, True])
def test_cost_is_linear_in_what_is_captured(capture, traced, monkeypatch):
    gather, row = CAPTURES[capture]

    def f(x, n, wrap):
        rows, y, log = gather([(x if traced else X) * (i / n) for i in range(n)]), x, []
        for i in range(n):
            y = wrap(lambda y: log.append(i) or np.sin(y + row(rows, i)))(y)  # noqa: B023
        return y.sum()

    n = 200
    gc.collect()  # A full collection empties Python's free lists. So have it now, and fill them again.
    owlad.grad(f)(X, n, checkpoint)
    visits, visit = itertools.count(), Lifted._visit
    monkeypatch.setattr(Lifted, "_visit", lambda *args: (next(visits), visit(*args))[1])
    tracemalloc.start()
    gradient = owlad.grad(f)(X, n, checkpoint)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert next(visits) < 25 * n
    assert peak < 12_000 * n
    np.testing.assert_allclose(gradient, owlad.grad(f)(X, n, lambda f: f))


def test_a_large_state_that_is_updated_in_place_is_still_checkpointed():
    runs = []

    def step(state):
        runs.append(None)
        return [np.sin(y) * y for y in state]

    def f(x):
        state = [x + i for i in range(100)]
        for _ in range(3):
            state[:] = checkpoint(step)(state)
        return sum(state)

    owlad.grad(f)(1.0)
    assert len(runs) == 6


@pytest.mark.parametrize("rows", [2, 100])
@pytest.mark.parametrize("driver", [owlad.grad, lambda f: lambda x: owlad.vjp(f, x)[1](1.0), owlad.hessian])
def test_no_reference_cycle_holds_an_array(driver, rows):
    arrays = []

    def f(x):
        data, layer, y = [X + i for i in range(rows)], Layer(x), x
        arrays.extend(map(weakref.ref, data))
        for _ in range(3):
            y, _ = checkpoint(lambda y: (checkpoint(layer)(y * data[0] * x), y))(y)
        return y.sum()

    gc.collect()
    gc.disable()
    try:
        driver(f)(X)
        assert not any(array() is not None for array in arrays)
    finally:
        gc.enable()


def test_memory_example():
    saving, difference = checkpoint_memory.main(steps=400, pendulums=2000)
    assert saving > 6
    assert difference < 1e-13
