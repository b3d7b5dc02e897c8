"""What the backward sweep of a loop keeps."""

import math
import tracemalloc

import numpy as np
import pytest

import owlad
from owlad import fori_loop, grad, jit, trace, while_loop
from owlad.compiler.flow import segments
from owlad.compiler.flow.execution import for_backend
from owlad.compiler.graph.blocks import NEW_STACK, all_nodes
from tests.compiler.support import BACKENDS, assert_close

X = np.linspace(0.1, 1, 200)


def saved(f, *args):
    """For each stack of the gradient, its most rows and the floats in each."""
    nodes = all_nodes(for_backend(trace(grad(f), *args)._listing))
    stacks = [node.kw["rows"] for node in nodes if node.spec is NEW_STACK]
    return [(x.most, sum(math.prod(shape) for shape, dtype in x.types if dtype.kind == "f")) for x in stacks]


def test_a_step_saves_its_carry_if_that_is_less_than_its_rules_read():
    assert saved(lambda x: fori_loop(0, 50, lambda i, y: (y * y + 1) * (y - 2) * (y + 3) / 9, x).sum(), X) == [
        (50, 200)
    ]


def test_a_linear_step_saves_nothing():
    assert saved(lambda x: fori_loop(0, 50, lambda i, y: np.roll(y, 1) / 2 + y, x).sum(), X) == []


def test_a_step_that_touches_one_entry_saves_one():
    def f(x):
        def step(i, y):
            y[i] = owlad.cond(i % 2 == 0, lambda: y[i - 1] ** 2, lambda: y[i] / 2)
            return y

        return fori_loop(1, 200, step, x).sum()

    assert sum(size for _, size in saved(f, X)) == 1


def test_what_does_not_change_is_computed_once():
    graph = trace(grad(lambda x: fori_loop(0, 50, lambda i, y: y * np.exp(x), x).sum()), X)
    assert [line for line in graph.source().splitlines() if "= np.exp" in line and line.startswith(" " * 5)] == []


def swing(x, steps):
    return fori_loop(0, steps, lambda i, y: y + 0.01 * np.sin(y * x + i), x).sum()


def swing_until(x, steps):
    return while_loop(lambda c: c[0] < steps, lambda c: (c[0] + 1, c[1] + 0.01 * np.sin(c[1] * x)), (0, x))[1].sum()


@BACKENDS
def test_a_long_loop_is_cut_into_segments(backend, monkeypatch):
    monkeypatch.setattr(segments, "BUDGET", 50_000)
    assert sorted(saved(lambda x: swing(x, 10_000), X)) == [(100, 200), (100, 200)]
    assert_close(jit(grad(lambda x: swing(x, 101)), backend)(X), grad(swing)(X, 101))
    for f in (swing, swing_until):
        compiled = jit(grad(f), backend)
        assert len(saved(f, X, 5)) == 2
        assert_close([compiled(X, n) for n in (0, 1, 16, 37)], [grad(f)(X, n) for n in (0, 1, 16, 37)])


def test_segments_have_second_derivatives(monkeypatch):
    monkeypatch.setattr(segments, "BUDGET", 50_000)
    product = owlad.hvp(lambda x: swing(x, 101))
    assert_close(jit(product, "numpy")(X, X), product(X, X))


@pytest.mark.parametrize("looped", [False, True])
@pytest.mark.parametrize("jit_is_inside", [False, True])
def test_checkpoint_saves_memory_under_jit(looped, jit_is_inside):
    def stretch(y):
        for _ in range(8):
            y = np.sin(y @ weights)
        return y

    def peak(wrap):
        def f(y):
            for _ in range(9) if looped else iter(range(9)):
                y = wrap(stretch)(y)
            return y.sum()

        compiled = grad(jit(f, "numpy")) if jit_is_inside else jit(grad(f), "numpy")
        compiled(start)
        tracemalloc.start()
        result = compiled(start)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size, result

    weights, start = np.cos(np.arange(1600.0)).reshape(40, 40) / 4, np.ones((200, 40))
    (whole, expected), (less, result) = peak(lambda f: f), peak(owlad.checkpoint)
    assert less < whole / 2
    assert_close(result, expected)
