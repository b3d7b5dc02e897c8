"""Compiled loops that call Python, grow their stacks, are interrupted, or are exported."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import owlad
from benchmarks import loops
from owlad.builders import elementwise
from owlad.errors import CompileError
from tests.compiler.emit.building import WARNINGS, run_compiler
from tests.compiler.support import STRICT_C, assert_close, build_source, compiled, needs_cc

pytestmark = needs_cc


def count_down(x, n):
    """Σ (x·r^k)², for r = 1 − 10⁻⁴ and k < n."""

    def step(state):
        k, x, total = state
        return k + 1, x * (1 - 1e-4), total + np.sum(x * x)

    return owlad.while_loop(lambda state: state[0] < n, step, (0, x, 0.0))[2]


def slope(x, n):
    return 2 * x * np.sum((1 - 1e-4) ** (2 * np.arange(n)))


def test_stacks_grow_and_each_thread_has_its_own():
    x, counts = np.linspace(1, 2, 20), [0, 3000, 1, 20_000, 7, 500] * 2
    run = compiled(owlad.grad(count_down), x, np.int64(2))
    with ThreadPoolExecutor(3) as pool:
        assert_close(list(pool.map(lambda n: run(x, n)[0], counts)), [slope(x, n) for n in counts], 1e-9)


def test_an_export_has_a_macro_for_the_size_of_its_stacks(tmp_path):
    x = np.array([1.0, 2.0])
    source = owlad.trace(owlad.grad(count_down), x, np.int64(2)).source("c", "exported")
    assert "It is 4" in source
    run = build_source(source, tmp_path, [*STRICT_C, "-Dexported_STACK_ROWS=10"], x)
    status, outputs = run((x, 10))
    assert status == 0
    assert_close(outputs, [slope(x, 10)])
    assert run((x, 11))[0] == 4
    for command in ("gcc -std=c99 -O2", "clang -std=c99 -O2", "g++ -x c++"):
        done, _ = run_compiler(command, tmp_path, source, *WARNINGS, "-c")
        assert done.returncode == 0, done.stderr


def test_ctrl_c_stops_a_loop_that_does_not_end():
    def spin(x):
        return owlad.while_loop(lambda x: x < 2, lambda x: owlad.fori_loop(0, 5, lambda i, x: np.sin(x), x), x)

    run, previous = compiled(spin, np.float64(3)), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()  # It needs the GIL to be free.
            run(1.0)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert run(3.0) == [3]


def test_ops_with_no_c_form_are_called_from_inside():
    def halve(a):
        if np.max(a) > 100:
            raise OverflowError("too large")
        return a / 2

    half = elementwise("half", halve, lambda cp, ap, at: at / 2)

    def f(a, loop=owlad.fori_loop):
        def step(i, b):
            b = half(b @ a) / 40 + np.fft.fft(b[i]).real / 40
            return np.sort(b, axis=0)[::-1] + np.linalg.solve(a + 40 * np.eye(40), b[:, i])

        return np.sum(loop(0, 3, step, a) ** 2)

    def plain(lower, upper, body, b):
        for i in range(lower, upper):
            b = body(i, b)
        return b

    a = np.random.default_rng(0).standard_normal((40, 40))
    run = compiled(owlad.value_and_grad(f), a)
    with pytest.raises(OverflowError, match="too large"):
        run(100 * a)
    assert_close(run(a / 2), list(owlad.value_and_grad(f)(a / 2, plain)), 1e-10)


def test_a_carry_that_c_cannot_hold_runs_on_numpy():
    jitted = owlad.jit(lambda z: owlad.fori_loop(0, 4, lambda i, z: z * (1 + 1j), z), "c")
    jitted(np.ones(2, complex))
    np.testing.assert_array_equal(jitted(np.array([1j, 2])), [-4j, -8])


def test_what_has_no_form_is_refused_by_name():
    def transforms(x):
        return owlad.fori_loop(0, 3, lambda i, x: np.fft.fft(x).real, x)

    with pytest.raises(CompileError, match="CUDA has no form for the op 'loop'"):
        owlad.jit(count_down, "cuda")(np.ones(2), np.int64(2))
    with pytest.raises(CompileError, match="C has no form for the op 'fft'"):
        owlad.trace(transforms, np.ones(4)).source("c")


def test_a_simulation_does_not_depend_on_the_number_of_threads(monkeypatch):
    workload = loops.wave(200, 30)
    run, results = compiled(owlad.grad(workload.objective(loops.style_of("owlad"))), workload.x), []
    for threads in "123":
        monkeypatch.setenv("OWLAD_NUM_THREADS", threads)
        results += run(workload.x)
    assert_close(results[0], owlad.grad(workload.objective(loops.style_of("python")))(workload.x), 1e-10)
    assert all(np.array_equal(results[0], other) for other in results[1:])
