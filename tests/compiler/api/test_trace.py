"""Graphs, their passes, and the source that they emit."""

import ast
import math
import runpy
import shutil
import subprocess

import numpy as np
import pytest
import scipy.special

import owlad
from owlad.builders import build_siso
from owlad.compiler.runtime import cuda, toolchain
from tests.compiler.support import (
    CUDA_ON_CPU,
    STRICT_C,
    assert_close,
    build_source,
    every_c_form,
    needs_cc,
    run_python,
    run_source,
)
from tests.shared import ROOT

X = np.linspace(0.1, 2, 12)
HOSTILE = "a\"\"\"'''*/ ??/\\\n#error out\nraise SystemExit\r\u2028é\x00\\"


def loss(p):
    hidden = np.tanh(p["w"] * p["x"])
    return np.sum(hidden**2)


def test_a_graph_is_printed_called_and_differentiated_again():
    p, other = {"w": 0.5, "x": X}, {"x": X[::-1], "w": 2}
    graph = owlad.trace(loss, p)
    assert "float64[12] = tanh(v0)" in str(graph)
    assert 'hidden = np.tanh(p["w"] * p["x"])' in str(graph)
    assert_close(owlad.value_and_grad(graph)(other), owlad.value_and_grad(loss)(other))
    owlad.check_grads(owlad.trace(owlad.grad(loss), p), (other,))
    with pytest.raises(ValueError, match=r"float64\[3\].*float64\[12\]"):
        graph({"w": 1.0, "x": X[:3]})


def test_passes_fold_share_and_drop_but_keep_nan_and_stopped_gradients():
    def f(x):
        np.cos(x)
        return np.sin(x * 1 - 0) / 1 + np.negative(-np.sin(x)) * np.exp(np.zeros_like(x))

    assert len(owlad.trace(f, X)) == 2
    assert np.isnan(owlad.trace(lambda x: x * 0, 1.0)(np.nan))
    assert not np.signbit(owlad.trace(lambda x: x + 0.0, 1.0)(-0.0))
    assert owlad.grad(owlad.trace(lambda x: x * owlad.stop_gradient(x), 1.0))(3.0) == 3


@needs_cc
def test_a_guard_holds_in_the_graph_and_in_its_source(tmp_path):
    graph = owlad.trace(lambda x: [x, x * 2][bool(x > 0)], 1.0)
    with pytest.raises(owlad.OwladError, match="another branch"):
        graph(-1.0)
    with pytest.raises(ValueError, match="another branch"):
        run_python(graph.source(), -1.0)
    for language, flags in (("c", STRICT_C), ("cuda", CUDA_ON_CPU)):
        assert [run_source(graph.source(language, "exported"), tmp_path, flags, x, x)[0] for x in (3.0, -1.0)] == [0, 1]


def test_numpy_source_reads_forward_then_reverse_and_needs_only_numpy():
    p = {"w": 0.5, "x": X}
    source = owlad.trace(owlad.value_and_grad(loss), p).source("numpy")
    assert [line.strip() for line in source.splitlines() if "sweep" in line] == ["# Forward sweep", "# Reverse sweep"]
    assert all("# test_trace.py:" in line for line in source.splitlines() if line.startswith("    v"))
    assert [line for line in source.splitlines() if "import" in line] == ["import numpy as np"]
    assert_close(run_python(source, p), owlad.value_and_grad(loss)(p))
    with pytest.raises(ValueError, match=r"shape \(12,\)"):
        run_python(source, {"w": 0.5, "x": X[:5]})


def test_numpy_source_holds_large_constants_and_other_ops():
    data = np.random.default_rng(0).standard_normal((50, 12))
    twice = build_siso("twice", lambda a: 2 * a, lambda cp, ap, at: 2 * at, lambda ap, cp, ca: 2 * ca)
    dawsn = build_siso("mine", scipy.special.dawsn, lambda cp, ap, at: at, lambda ap, cp, ca: ca)
    f = owlad.grad(lambda x: np.linalg.slogdet(data.T @ data + np.diag(twice(dawsn(x))))[1])
    assert_close(run_python(owlad.trace(f, X).source(), X + 1), f(X + 1))


@needs_cc
def test_names_and_paths_stay_text(tmp_path):
    scope = {"np": np}
    exec(compile("f = lambda p: {key: np.sin(x) for key, x in p.items()}", HOSTILE.replace("\0", ""), "exec"), scope)
    scope["f"].__name__ = HOSTILE
    graph = owlad.trace(scope["f"], {HOSTILE: X})
    assert [type(node) for node in ast.parse(graph.source()).body] == [ast.Expr, ast.Import, ast.FunctionDef]
    assert_close(run_python(graph.source(), {HOSTILE: X})[HOSTILE], np.sin(X))
    assert_close(run_source(graph.source("c", "exported"), tmp_path, STRICT_C, X, X)[1], [np.sin(X)])
    assert "#line 1 " in graph.source("c")
    for name in (HOSTILE, "double", "sinf", "loop0", "c0"):
        with pytest.raises(ValueError, match="identifier"):
            graph.source("c", name)

    labelled = owlad.trace(build_siso(HOSTILE, lambda a: a + 1, print, print), X)
    assert_close(run_python(labelled.source(), X), X + 1)
    assert len(str(labelled).splitlines()) == 4
    if shutil.which("dot"):
        drawn = subprocess.run(["dot", "-Tplain"], input=labelled.to_dot(), capture_output=True, text=True, check=True)
        assert drawn.stdout.count("\nnode ") == 3


@pytest.mark.parametrize("language", ["c", "cuda"])
def test_an_op_with_no_c_form_is_refused_by_name(language):
    impostor = build_siso("sin", np.vectorize(math.cos), print, print)
    with pytest.raises(owlad.OwladError, match=r"no form for the op 'sin'.*test_trace\.py"):
        owlad.trace(lambda x: impostor(x), X).source(language)


def pendulum_energy(state, gravity):
    q, v = state
    for _ in range(5):
        q, v = q + 0.1 * v, v - 0.1 * gravity[0] * np.sin(q)
    return v * v / 2 - np.cos(q)


KERNELS = {
    "elementwise": (
        lambda x: owlad.vjp(lambda x: np.tanh(x) * np.exp(-x), x)[1](x),
        (X.reshape(3, 4).astype(np.float32),),
    ),
    "vmapped": (
        owlad.vmap(owlad.value_and_grad(pendulum_energy)),
        (np.linspace(0, 1, 40).reshape(20, 2), np.ones((20, 1))),
    ),
}


@needs_cc
@pytest.mark.parametrize("name", KERNELS)
def test_cuda_source_is_one_grid_stride_kernel_with_the_right_numbers(name, tmp_path):
    f, args = KERNELS[name]
    source = owlad.trace(f, *args).source("cuda", "exported")
    assert source.count("__global__") == 1
    assert_close(run_source(source, tmp_path, CUDA_ON_CPU, args, f(*args))[1], list(f(*args)), 1e-6)
    if shutil.which("nvcc"):
        (tmp_path / "kernel.cu").write_text(source)
        subprocess.run(["nvcc", "-c", "kernel.cu"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("name", KERNELS)
def test_the_cuda_backend_runs_on_a_gpu_or_says_why_not(name, monkeypatch):
    f, args = KERNELS[name]
    if cuda._compute_capability() is None or not shutil.which("nvcc"):
        with pytest.raises(owlad.OwladError, match=r"needs (an NVIDIA GPU|nvcc)"):
            owlad.jit(f, "cuda")(*args)
        if toolchain.compiler() is None:
            return
        monkeypatch.setattr(cuda, "toolchain", lambda: [*toolchain.compiler(), *CUDA_ON_CPU, "-shared", "-fPIC"])
    compiled = owlad.jit(f, "cuda")
    compiled(*args)
    assert_close(compiled(*args), f(*args), 1e-6)


@needs_cc
def test_a_failed_allocation_on_the_gpu_does_not_spoil_the_next_call(tmp_path):
    source = owlad.trace(np.sin, X).source("cuda", "exported")
    run = build_source(source, tmp_path, [*CUDA_ON_CPU, "-DFAILING_ALLOCATION=2"], X)
    assert run([X])[0] == -2
    status, outputs = run([X])
    assert status == 0
    assert_close(outputs, [np.sin(X)])


@needs_cc
def test_the_exported_jacobian_runs_without_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC", " ".join(toolchain.compiler()))
    assert runpy.run_path(str(ROOT / "examples" / "export_c.py"))["main"]() < 1e-13


@needs_cc
def test_every_form_is_strict_c_and_cuda(tmp_path):
    def f(*arrays):
        maps = [every_c_form(a, a + 1) for a in arrays[:2]]
        return maps, arrays[2].min(), abs(arrays[2])

    args = X / 3, (X / 3).astype(np.float32), np.arange(12)
    with np.errstate(invalid="ignore"):
        graph, expected = owlad.trace(f, *args), f(*args)
    assert_close(run_source(graph.source("c", "exported"), tmp_path, STRICT_C, args, expected)[1], expected, 1e-5)
    if shutil.which("nvcc"):
        (tmp_path / "kernel.cu").write_text(graph.source("cuda"))
        subprocess.run(["nvcc", "-c", "kernel.cu"], cwd=tmp_path, check=True)
