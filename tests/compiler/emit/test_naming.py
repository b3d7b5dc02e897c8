"""An export works under the name that it is given, or the name is refused with another that works."""

import ast
import builtins
import re

import numpy as np
import pytest

import owlad
from owlad.errors import ArgumentError, ArgumentTypeError
from tests.compiler.emit.building import MOCK, build, check_with_nvcc
from tests.compiler.support import assert_close, run_python

X = np.linspace(0.1, 2, 12)
GRADIENT = owlad.grad(lambda x: np.sum(np.sin(x) * np.cos(x) * X) / np.max(x * x))
GRAPH = owlad.trace(GRADIENT, X)

EVERYWHERE = (
    "total low zero hidden step item error stopped s0 p0 i0 table0 d_x0 f_ a__b work_rate OWLAD_MUL cudaKernel1"
)
ONLY_C = "index finite significand M_PI linux y1f alloca fork time select norm max class new dim3 threadIdx open"
NOT_C = (
    "int bool asm main exp y1 gamma ldexp nan isnan abs printf memset free sincos INT32_MAX FP_NAN x0 work _g __g gé"
)


def suggestion(name, language):
    with pytest.raises(ArgumentError, match="not a free identifier") as refusal:
        GRAPH.source(language, name)
    return re.search(r"Try name='(\w+)'", str(refusal.value))[1]


@pytest.mark.parametrize("command", ["gcc -O1", "gcc -std=c99", "clang", "clang -std=c99 -D_GNU_SOURCE"])
def test_names_that_c_allows(command, tmp_path):
    names = [*EVERYWHERE.split(), *ONLY_C.split(), "lambda", "np", *(suggestion(name, "c") for name in NOT_C.split())]
    # A header is read once, so a name that must be hidden from it needs a file of its own.
    alone = ["finite", "significand", "y1f"]
    names = [name for name in dict.fromkeys(names) if name not in alone]
    graph = owlad.trace(lambda x: x * X[0], X[:2])
    for group in (names, *zip(alone)):
        for call in build({name: graph.source("c", name) for name in group}, command, tmp_path).values():
            assert_close(call(X[:2], X[:2]), X[:2] * X[0])


def cuda_sources():
    names = [*EVERYWHERE.split(), *(suggestion(name, "cuda") for name in f"{ONLY_C} {NOT_C} cudaFree std".split())]
    return {name: owlad.trace(lambda x: x * X, X).source("cuda", name) for name in names}


def test_names_that_cuda_allows(tmp_path):
    for call in build(cuda_sources(), f"g++ {MOCK}", tmp_path).values():
        assert_close(call(X, X), X * X)


def test_names_that_nvcc_allows(tmp_path):
    check_with_nvcc(cuda_sources(), tmp_path)


def test_names_that_python_allows():
    refused = ["lambda", "None", "np", "ValueError", "c0", "_op0", "__name__", "a b", "", "ﬁt"]
    names = [*NOT_C.split(), "v0", "arg0", "sum", "range", "match", *(suggestion(name, "numpy") for name in refused)]
    for name in names:
        source = GRAPH.source("numpy", name)
        assert f"def {name}(" in source
        assert_close(run_python(source, X + 1), GRADIENT(X + 1))
    with pytest.raises(ArgumentTypeError, match="string"):
        GRAPH.source("numpy", 3)


def test_every_global_of_an_exported_module_is_reserved():
    data = np.arange(500.0)
    graph = owlad.trace(lambda x: (np.linalg.det(np.diag(x)) * data * 1j, x[x > 1], np.sort(x)), X)
    tree = ast.parse(graph.source())
    read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    local = {
        node.id
        for node in ast.walk(tree.body[-1])
        if isinstance(getattr(node, "ctx", None), ast.Store) and hasattr(node, "id")
    }
    assert {"np", "owlad", "base64", "c0"} <= read - local and read & vars(builtins).keys()
    for name in read - local:
        assert suggestion(name, "numpy") != name
