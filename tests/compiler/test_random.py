"""Random programs give their eager results in every backend and every emitted language."""

import pytest

import owlad
from owlad.compiler.emit import reroll
from owlad.compiler.lowering import fusion, nests
from owlad.compiler.runtime import cpu
from owlad.transforms.trees import flatten
from tests.compiler.support import CUDA_ON_CPU, STRICT_C, assert_close, needs_cc, random_program, run_python, run_source

SEEDS = 24


@needs_cc
@pytest.mark.parametrize("seed", range(0, 3 * SEEDS, 3))
def test_random_program(seed, tmp_path, monkeypatch):
    if seed % 2:  # Small arrays take the paths that large ones do.
        monkeypatch.setattr(cpu, "TARGET", cpu.TARGET._replace(largest_product=50, split_from=0, parts=3))
        monkeypatch.setattr(cpu, "WORK_PER_THREAD", 1)
        monkeypatch.setattr(nests, "_FEW_ITEMS", 3)
        monkeypatch.setattr(fusion, "_LARGE", 0)
        monkeypatch.setattr(reroll, "_ROLL_FROM", 0)
        monkeypatch.setattr(reroll, "_LEAST_SAVING", 1)
        monkeypatch.setattr(reroll, "_LONGEST_BLOCK", 7)
    f, (first, second) = random_program(seed)
    f = owlad.value_and_grad(f, (0, 1), has_aux=True)
    expected, graph = f(*second), owlad.trace(f, *first)
    for backend in ("numpy", "c"):
        compiled = owlad.jit(f, backend)
        compiled(*first)
        assert_close(compiled(*second), expected)
    assert_close(graph(*second), expected)
    assert_close(run_python(graph.source("numpy"), *second), expected)
    for language, flags in (("c", STRICT_C), ("cuda", CUDA_ON_CPU)):
        status, outputs = run_source(graph.source(language, "exported"), tmp_path, flags, second, expected)
        assert status == 0
        assert_close(outputs, flatten(expected)[0])
