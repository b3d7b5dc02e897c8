"""Compiled libraries are shared and unloaded, and their threads keep to the user's limits."""

import gc
import multiprocessing
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import owlad
from owlad.compiler.runtime import cpu, toolchain
from tests.compiler.support import needs_cc
from tests.shared import ROOT

MAPS = Path("/proc/self/maps")
pytestmark = [needs_cc, pytest.mark.skipif(not MAPS.exists(), reason="needs Linux's /proc")]


def loaded():
    return {line.split()[5] for line in MAPS.read_text().splitlines() if "/owlad-" in line}


def compiled(f, x):
    jitted = owlad.jit(f, "c")
    jitted(x)
    return jitted


def in_child(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("cached", [True, False])
def test_a_library_is_shared_and_unloaded_after_its_last_user(cached, monkeypatch):
    if not cached:
        monkeypatch.setenv("OWLAD_CACHE_DIR", os.path.join(os.devnull, "cache"))
    before, x = loaded(), np.arange(37.0)
    users = [compiled(lambda x: x * x + 37, x) for _ in range(3)]
    assert len(loaded() - before) == 1
    del users[1:]
    gc.collect()
    np.testing.assert_array_equal(users[0](x), x * x + 37)
    users.clear()
    gc.collect()
    assert not loaded() - before


def test_a_library_is_unloaded_without_the_cycle_collector():
    before = loaded()
    gc.disable()
    try:
        run = cpu.function(owlad.trace(lambda x: x * x + 38, np.ones(38))._listing)
        assert len(loaded() - before) == 1
        del run
        assert not loaded() - before
    finally:
        gc.enable()


def test_threads_load_run_and_drop_the_same_library():
    x, results = np.linspace(0, 1, 100_000), []

    def work():
        for _ in range(8):
            results.append(compiled(lambda x: np.sum(np.sin(x)), x)(x))

    workers = [threading.Thread(target=work) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    np.testing.assert_allclose(results, [np.sum(np.sin(x))] * 24, rtol=1e-12)


def test_a_destructor_in_a_cycle_may_call_compiled_code():
    script = """
import gc, owlad
class Model:
    def __del__(self): print(self.f(3.0))
model = Model()
model.f, model.itself = owlad.jit(lambda x: x * x, "c"), model
model.f(1.0)
del model
gc.collect()
"""
    assert in_child(script) == "9.0\n"


def test_openmps_runtime_stays_loaded(tmp_path):
    code = tmp_path / "probe.c"  # Zig's clang takes the flag, but has no runtime to link.
    code.write_text("int omp_get_max_threads(void); int f(void) { return omp_get_max_threads(); }")
    probe = [*toolchain.compiler(), "-fopenmp", "-shared", "-fPIC", "-Wl,-z,defs", code, "-o", tmp_path / "probe.so"]
    if subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("the compiler has no OpenMP")
    script = """
import gc, sys
from owlad.compiler.runtime import libraries, toolchain
source = "int f(void) { int n = 0;\\n#pragma omp parallel num_threads(2) reduction(+ : n)\\nn += %d; return n; }"
for k in range(3):
    print(libraries.load(source % k, [*toolchain.compiler(), "-fopenmp", "-shared", "-fPIC"]).f())
    gc.collect()
print(len({line.split()[5] for line in open("/proc/self/maps") if "/owlad-" in line}))
"""
    assert in_child(script).split() == ["0", "2", "4", "1"]


LARGE = np.linspace(0, 1, 600_000)
total = owlad.jit(lambda x: np.sum(np.sin(x) * np.cos(x)), "c")


def call_total(scale):
    return total(LARGE * scale)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_runs_inherited_code_and_builds_its_own(allow_threads):
    allow_threads(2)
    total(LARGE)
    scales = [2.0, np.ones((2, 1))]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        got = pool.map_async(call_total, scales * 2).get(60)
    np.testing.assert_allclose(got, [np.sum(np.sin(2 * LARGE * scale)) / 2 for scale in scales * 2], rtol=1e-12)


def test_the_thread_limit_is_read_at_every_call(tmp_path, monkeypatch, allow_threads):
    # The library is built with a pthread_create that writes a byte to a file for each thread that it starts.
    (header := tmp_path / "count.h").write_text(
        "#include <pthread.h>\n#include <stdio.h>\n"
        f'static void count(void) {{ FILE *f = fopen("{tmp_path}/started", "a"); fputc(0, f); fclose(f); }}\n'
        "#define pthread_create(...) (count(), pthread_create(__VA_ARGS__))\n"
    )
    monkeypatch.setenv("CC", " ".join([*toolchain.compiler(), "-include", str(header)]))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(8))
    for variable in ("OWLAD_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(variable, raising=False)
    f, results = compiled(lambda x: np.sum(np.sin(x) * np.cos(x)), LARGE), set()
    for limit in (1, 3, 2, 1):
        allow_threads(limit)
        (tmp_path / "started").write_bytes(b"")
        results.add(f(LARGE))
        assert (tmp_path / "started").stat().st_size == limit - 1
    assert len(results) == 1
