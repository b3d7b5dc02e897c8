"""Levels keep perturbations apart: through closures, after their call, across threads and errors."""

import contextvars
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import owlad

MODES = {
    "reverse": owlad.grad,
    "forward": lambda f: lambda x: owlad.jvp(f, (x,), (1.0,))[1],
    "taylor": lambda f: lambda x: owlad.taylor(f, x, 2)[1],
}
PAIRS = pytest.mark.parametrize(("outer", "inner"), list(itertools.product(MODES.values(), repeat=2)))
EACH = pytest.mark.parametrize("d", MODES.values(), ids=MODES)


@PAIRS
def test_perturbation_confusion(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(x))(3.0) == 6
    assert outer(lambda x: x * inner(lambda y: x)(2.0))(3.0) == 0


@pytest.mark.parametrize("modes", list(itertools.product(MODES.values(), repeat=3)))
def test_three_levels_of_closures(modes):
    a, b, c = modes
    assert a(lambda x: b(lambda y: c(lambda z: (x * y * z) ** 2)(1.0))(2.0))(3.0) == 48


@PAIRS
def test_a_value_that_outlives_its_level_is_its_primal(outer, inner):
    leaked = []

    def f(x):
        inner(lambda y: leaked.append(x * y) or y)(2.0)
        return inner(lambda z: z * leaked[0])(1.0) * x

    assert outer(f)(3.0) == 12
    assert type(leaked[0] + 1) is np.float64
    assert float(leaked[0]) == 6
    assert outer(lambda x: x * leaked[0])(1.0) == 6


def test_a_value_that_outlives_a_batch_or_a_graph_raises():
    for transform in (owlad.vmap, owlad.jit):
        leaked = []
        transform(lambda x, leaked=leaked: leaked.append(x) or x)(np.ones(2))
        with pytest.raises(owlad.OwladError, match="after"):
            leaked[0] + 1


@EACH
def test_the_next_call_works_after_an_exception(d):
    def broken(x):
        raise KeyError(np.sin(x))

    def recovering(x):
        with pytest.raises(KeyError):
            d(broken)(x)
        return x**2

    assert d(recovering)(3.0) == 6


def test_threads_do_not_share_levels():
    def work(k):
        return [owlad.grad(lambda x: owlad.diff(lambda y: k * x * y**2)(x))(1.0) for _ in range(40)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [[4.0 * k] * 40 for k in range(8)]


def test_a_function_may_use_threads_and_a_pullback_may_be_shared():
    with ThreadPoolExecutor(4) as pool:
        _, pullback = owlad.vjp(lambda x: sum(pool.map(lambda k: k * x * x, range(200))), 1.0)
        assert [g for (g,) in pool.map(pullback, range(12))] == [39800.0 * k for k in range(12)]


@pytest.mark.parametrize(("mode", "ops"), [("reverse", 200_000), ("forward", 200_000), ("taylor", 100_000)])
def test_a_long_chain_needs_no_recursion(mode, ops):
    def chain(x):
        for _ in range(ops):
            x = x * 1.00001
        return x

    assert MODES[mode](chain)(1.0) == pytest.approx(1.00001**ops, rel=1e-9)


def is_outside_every_transform():
    """Whether `owlad.numpy` gives plain arrays, and `jit` records a function once."""
    runs = []
    fast = owlad.jit(lambda x: runs.append(0) or 2 * x, "numpy")
    results = [fast(1.0), len(runs), fast(2.0), fast(3.0), len(runs)]
    return type(owlad.numpy.zeros(2)) is np.ndarray and results[1] == results[4] and results[2:4] == [4, 6]


def test_a_context_that_outlives_its_transform():
    """Python 3.14's threads, asyncio's tasks and `asyncio.to_thread` all start with such a copy."""
    contexts = []
    owlad.grad(lambda x: contexts.append(contextvars.copy_context()) or x)(1.0)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(contexts[0].run, is_outside_every_transform).result()


def interrupted(f, line):
    """Call `f`, with Ctrl-C at the start of this line of owlad's, counting from 0. False if it has fewer."""
    lines = itertools.count()

    def trace(frame, event, arg):
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace if frame.f_globals["__name__"].startswith("owlad.") and frame.f_code.co_name != "__del__" else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        f()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


@pytest.mark.parametrize("d", [*MODES.values(), lambda f: owlad.grad(owlad.checkpoint(f))], ids=[*MODES, "checkpoint"])
def test_ctrl_c_at_any_line_leaves_nothing_behind(d):
    def attempt(line):
        if not interrupted(lambda: d(lambda x: x * x)(1.0), line):
            return False
        assert [var.name for var, value in contextvars.copy_context().items() if value and "owlad" in var.name] == []
        return True

    line = 0
    while contextvars.Context().run(attempt, line):
        line += 1
    assert line > 50
    assert d(lambda x: x * x)(1.0) == 2
    assert is_outside_every_transform()
