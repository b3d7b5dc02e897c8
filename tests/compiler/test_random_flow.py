"""Random programs with loops, branches, calls, writes, aliases and side effects are held to plain Python."""

import functools

import numpy as np
import pytest

import owlad
from tests.compiler.programs import IN_OWLAD, IN_PYTHON, random_module
from tests.compiler.support import assert_close, needs_cc, run_python

POINTS = np.random.default_rng(0).uniform(-1, 1, (3, 4))


def check(seed, folder, with_ops, backend):
    """Gives the graph of the program's gradient."""
    program, log, expected_log = random_module(seed, folder, with_ops).program, [], []

    def f(p):
        return program(p, IN_OWLAD, log)

    values = [program(p.copy(), IN_PYTHON, expected_log if i == 0 else []) for i, p in enumerate(POINTS)]
    both = owlad.value_and_grad(f)
    compiled = owlad.jit(both, backend)
    results = [compiled(POINTS[0])]
    assert log == expected_log
    results += map(compiled, POINTS[1:])
    assert_close([value for value, _ in results], list(map(np.float64, values)), 1e-9)
    assert_close(results, list(map(both, POINTS)), 1e-9)
    graph = owlad.trace(both, POINTS[0])
    assert_close(run_python(graph.source("numpy"), POINTS[0]), results[0], 1e-9)
    return graph


@pytest.mark.parametrize("with_ops", [False, True])
@pytest.mark.parametrize("seed", range(30))
def test_with_numpy(seed, with_ops, tmp_path):
    check(seed, tmp_path, with_ops, "numpy")


@needs_cc
@pytest.mark.parametrize("seed", range(40, 48))
def test_with_c(seed, tmp_path):
    check(seed, tmp_path, seed % 2, "c")


@pytest.mark.filterwarnings("ignore::owlad.DerivativeWarning")  # A program may compare a value with itself.
@pytest.mark.parametrize("seed", range(48, 56))
def test_higher_orders_and_batches(seed, tmp_path):
    program = random_module(seed, tmp_path, seed % 2).program

    def f(p):
        return program(p, IN_OWLAD, [])

    for derivative in (owlad.hessian(f), lambda p: owlad.taylor(lambda t: f(p + t * POINTS[1]), 0.0, 3)):
        assert_close(owlad.jit(derivative, "numpy")(POINTS[0]), derivative(POINTS[0]), 1e-8)


def test_both_paths_are_taken(tmp_path):
    programs = [random_module(seed, tmp_path, False).program for seed in range(10, 30)]
    graphs = [owlad.trace(functools.partial(f, ops=IN_OWLAD, log=[]), POINTS[0]) for f in programs]
    assert sum("loop(" in str(graph) for graph in graphs) >= 6
    assert sum(any("short" not in line for line in graph.unrolled) for graph in graphs) >= 3
