"""Random programs give their eager results in every backend and every emitted language."""

import pytest

import owlad
from owlad.transforms.trees import flatten
from tests.compiler.random_flow import plain_cond, plain_fori_loop, random_flow
from tests.compiler.support import (
    CUDA_ON_CPU,
    STRICT_C,
    assert_close,
    compiled,
    needs_cc,
    random_program,
    run_python,
    run_source,
    take_the_paths_of_large_programs,
)

SEEDS = 24


@needs_cc
@pytest.mark.parametrize("seed", range(0, 3 * SEEDS, 3))
def test_random_program(seed, tmp_path, monkeypatch):
    if seed % 2:
        take_the_paths_of_large_programs(monkeypatch)
    f, (first, second) = random_program(seed)
    f = owlad.value_and_grad(f, (0, 1), has_aux=True)
    expected, graph = f(*second), owlad.trace(f, *first)
    for backend in ("numpy", "c"):
        jitted = owlad.jit(f, backend)
        jitted(*first)
        assert_close(jitted(*second), expected)
    assert_close(graph(*second), expected)
    assert_close(run_python(graph.source("numpy"), *second), expected)
    for language, flags in (("c", STRICT_C), ("cuda", CUDA_ON_CPU)):
        status, outputs = run_source(graph.source(language, "exported"), tmp_path, flags, second, expected)
        assert status == 0
        assert_close(outputs, flatten(expected)[0])


@needs_cc
@pytest.mark.parametrize("seed", range(12))
def test_random_loops_branches_and_writes(seed, tmp_path, monkeypatch):
    if seed % 2:
        take_the_paths_of_large_programs(monkeypatch)
    f, (first, second) = random_flow(seed, owlad.fori_loop, owlad.cond)
    plain, _ = random_flow(seed, plain_fori_loop, plain_cond)
    if seed % 3:
        f, plain = (owlad.value_and_grad(g, (0, 1, 2), has_aux=True) for g in (f, plain))
    run = compiled(f, *first)
    for args in (second, first):
        expected = flatten(plain(*args))[0]
        assert_close(run(*args), expected, 1e-10)
    if seed % 4 == 0:
        status, outputs = run_source(
            owlad.trace(f, *second).source("c", "exported"), tmp_path, STRICT_C, first, expected
        )
        assert status == 0
        assert_close(outputs, expected, 1e-10)
