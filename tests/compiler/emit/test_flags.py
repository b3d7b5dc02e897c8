"""Exports give the same bits under any optimisation flags, and build without a warning."""

import functools
import platform
import subprocess

import numpy as np
import pytest

import owlad
from owlad.builders import elementwise
from tests.compiler.emit.building import MOCK, WARNINGS, build, check_with_nvcc, run_compiler
from tests.compiler.support import assert_close, every_c_form

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="these flags are for x86")
quadratic = elementwise(
    "quadratic",
    lambda a, b: a * b + a * a,
    lambda cp, ap, at, bp: (bp + 2 * ap) * at,
    lambda cp, ap, bp, bt: ap * bt,
    c="{0} * {1} + {0} * {0}",
)


def peak(x, y):
    return np.max(x * y + x * x) + np.sum((x * y) ** 2)


def trough(x, y):
    return np.min(quadratic(x, y) - 0.1 * y) + np.sum((x * y) ** 2)


def entries(x, y):
    """Results that one fused product, or one extra digit, would change."""
    return x * y + x * x, x**3 - y / 3 * x, quadratic(x, y), (x * y + 1) - x * y, x - 0.1


def ties(x, y):
    return np.where(x * y + y > 0, x * y, -x * y) - np.abs(x * y), x - 0.1 == 0, x * 0.0, -(y * (x > 0))


SIZES = [(3, np.float64), (13, np.float32), (40_000, np.float64), (40_000, np.float32)]
FUNCTIONS = {"peak": owlad.grad(peak, (0, 1)), "trough": owlad.grad(trough, (0, 1)), "entries": entries, "ties": ties}


@functools.cache
def rounding_cases():
    rng, cases = np.random.default_rng(0), {}
    for n, dtype in SIZES:
        inputs = rng.standard_normal((8, 2, n)).astype(dtype)
        inputs[0, 0, 0] = 0.1
        inputs[1, :, -1] = inputs[1, :, 0] = 9.3, 7.7  # A tie between a loop's vector part and its last entry.
        for label, f in FUNCTIONS.items():
            runs = [(tuple(args), f(*args)) for args in inputs]
            cases[f"{label}_{n}_{dtype.__name__}"] = owlad.trace(f, *inputs[0]), runs
    return cases


def check_rounding(command, folder):
    cases, language = rounding_cases(), "cuda" if MOCK in command else "c"
    built = build({name: graph.source(language, name) for name, (graph, _) in cases.items()}, command, folder)
    for name, (_, runs) in cases.items():
        for args, expected in runs:
            got = built[name](args, expected)
            if name.startswith("ties") and "387" not in command:
                assert [y.tobytes() for y in got] == [y.tobytes() for y in expected]
            elif name.startswith("entries") and "387" not in command:  # x87 rounds twice, and NumPy calls pow.
                np.testing.assert_array_equal([got[0], *got[2:]], [expected[0], *expected[2:]])
            assert_close(got, expected, 1e-6 if "float32" in name else 1e-14)


@on_x86
@pytest.mark.parametrize(
    "command",
    [
        "gcc -O2 -march=native",
        "gcc -O3 -march=native -std=c11 -ffp-contract=fast -flto",
        "gcc -O2 -mfpmath=387",
        "gcc -O1 -mfpmath=387 -std=c99",
        "clang -O2 -march=native -ffp-contract=fast",
        f"g++ -O2 -march=native {MOCK}",
    ],
    ids=lambda command: command.replace(MOCK, "cuda"),
)
def test_rounding_does_not_depend_on_the_flags(command, tmp_path):
    if "387" in command and "__clang__" in run_compiler("gcc", tmp_path, "", "-E", "-dM")[1].read_text():
        pytest.skip("gcc is clang here, which has no x87 arithmetic on x86-64")
    check_rounding(command, tmp_path)


def test_nvcc_fuses_no_product(tmp_path):
    x = np.ones(40_000)
    graph = owlad.trace(lambda x, y: (x * y + x * x, quadratic(y, y) - x), x.astype(np.float32), x)
    done, ptx = run_compiler("nvcc -ptx", tmp_path, graph.source("cuda"), suffix=".cu")
    assert done.returncode == 0, done.stderr
    # The assembler may still fuse a `mul` that names no rounding mode.
    products = {word for word in ptx.read_text().split() if word.startswith(("mul.", "fma.", "mad.")) and ".f" in word}
    assert products == {"mul.rn.f32", "mul.rn.f64"}


@pytest.mark.parametrize("command", ["gcc -Ofast", "gcc -ffinite-math-only", "clang -ffast-math"])
def test_fast_math_stops_the_build(command, tmp_path):
    source = owlad.trace(np.sin, 1.0).source("c")
    assert "Add -fno-fast-math" in run_compiler(command, tmp_path, source, "-c")[0].stderr
    assert run_compiler(f"{command} -O2 -fno-fast-math", tmp_path, source, "-c")[0].returncode == 0


@on_x86
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_loops_are_vectorised_and_the_including_file_keeps_its_settings(compiler, tmp_path):
    source = owlad.trace(lambda x, y: x * y + x, np.ones(1000), np.ones(1000)).source("c", "exported")
    text = source + "double own(double a, double b, double c) { return a * b + c; }\n"
    assembly = run_compiler(f"{compiler} -O3 -march=haswell", tmp_path, text, "-S")[1].read_text()
    assert "vaddpd" in assembly
    assert "vfmadd" in assembly.partition("own:")[2].partition("ret")[0]
    assert "OWLAD" not in run_compiler(compiler, tmp_path, text, "-E", "-dM")[1].read_text()


def rolled(x):
    nearest = elementwise("nearest", lambda a: np.floor(a + 0.5), constant=True, c="round({0})")
    for k in range(120):
        x = np.sin(x) * (1 + 0.1 * k % 0.7) + nearest(x * x) / 8
    return x


def compared(a):
    limits = np.iinfo(a.dtype) if a.dtype.kind == "i" else None
    low, high = (limits.min, limits.max) if limits else (False, True)
    return a == a, a < a, a >= low, a <= high, np.maximum(a, a), np.where(a, a, a), a.max(), a.sum()


def with_constant_entries(x):
    a = np.stack([x, 0.0, np.inf, np.nan, -2.5])
    return a / a[::-1], x / 0.0, np.sign(a), np.where(a, a, 1), np.isnan(a), np.maximum(a, 1), abs(a), a.astype(bool)


X, WIDE = np.linspace(0.1, 0.9, 12), np.array([2**62 + 3, -(2**63), 2**63 - 1] * 4)
GRAPHS = {
    "no_inputs": (lambda: 2.0, ()),
    "no_outputs": (lambda x: (), (X,)),
    "unused_input": (lambda x, y: x, (X, X)),
    "constant_outputs": (lambda x: (np.arange(20.0), np.ones(20, bool), 3, np.float32(0.1)), (X,)),
    "empty": (lambda x, e: (e * 2, e.sum(), x[:0], e @ e.T, np.cumsum(e, 0), e + x[:, None]), (X, np.ones((12, 0)))),
    "only_empty": (lambda e: np.sin(e), (np.ones(0),)),
    "guarded": (lambda x, n: x * 2 if x[0] == 0.1 and n > 2 and int(n) == 3 else x, (X, np.int64(3))),
    "only_a_guard": (lambda x: () if x > 0 else x, (1.0,)),
    "wrapping": (lambda a: (a * a, a + 1 > a, -a, abs(a), a.sum(), a.prod(), a @ a, a[:2] * 3, np.cumsum(a)), (WIDE,)),
    "wrapping_32": (lambda a: (a * 2 > a, a - 1, np.sign(a)), (np.array([2**30, -(2**31), 5], np.int32),)),
    "comparisons": (lambda *arrays: list(map(compared, arrays)), (WIDE, WIDE[:2].astype(np.int32), X > 0.5, X[:2] > 0)),
    "logic": (lambda a, b: (a & b, a ^ True, ~a, a + b, a * b, a.any(), a @ b, a * 0.1), (X > 0.5, X > 0.2)),
    "constant_entries": (with_constant_entries, (np.float64(0.5),)),
    "indexed": (owlad.grad(lambda x: np.sum(x[[0, 0, 5] * 4] * np.cumprod(x))), (X,)),
    "rolled": (rolled, (X[:2],)),
    "forms_64": (lambda a: every_c_form(a, a + 1), (X,)),
    "forms_32": (lambda a: every_c_form(a, a + 1), (X[:1].astype(np.float32),)),
}


@functools.cache
@np.errstate(all="ignore")
def graphs():
    return {name: (owlad.trace(f, *args), args, f(*args)) for name, (f, args) in GRAPHS.items()}


def check_graphs(command, folder):
    language = "cuda" if MOCK in command else "c"
    built = build({name: graph.source(language, name) for name, (graph, *_) in graphs().items()}, command, folder)
    for name, (_, args, expected) in graphs().items():
        assert_close(built[name](args, expected), expected, 1e-5 if name == "forms_32" else 1e-11)


@pytest.mark.parametrize(
    "command",
    ["gcc -O2 -std=c99", "clang -O1", "clang++ -x c++", f"g++ {MOCK}"],
    ids=lambda command: command.replace(MOCK, "cuda"),
)
def test_every_kind_of_graph_builds_without_warnings(command, tmp_path):
    check_graphs(command, tmp_path)


def test_every_kind_of_graph_builds_with_nvcc(tmp_path):
    check_with_nvcc({name: graph.source("cuda", name) for name, (graph, *_) in graphs().items()}, tmp_path)


@pytest.mark.parametrize("language", ["c", "cuda"])
def test_complex_numbers_are_refused(language):
    with pytest.raises(owlad.errors.CompileError, match="complex128"):
        owlad.trace(np.sin, 1j).source(language)
    with pytest.raises(owlad.errors.CompileError, match="complex128"):
        owlad.trace(lambda x: np.abs(x * 1j + 1), X).source(language)


def test_two_exports_link_into_one_program(tmp_path):
    for name, weights in (("first", X), ("second", X**2)):
        graph = owlad.trace(lambda x, weights=weights: np.sum(x * weights), X)
        (tmp_path / f"{name}.c").write_text(graph.source("c", name))
    main = """#include "first.c"
int second(const double *, double *, void *);
int main(void) {
    static double x[12] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 100}, a, b, scratch[64];
    static first_work work;
    return first(x, &a, &work) || second(x, &b, scratch) ? 1 : (int)(a + b + 0.5);
}
"""
    done, program = run_compiler(f"gcc -I {tmp_path}", tmp_path, main, tmp_path / "second.c", *WARNINGS, "-lm")
    assert done.returncode == 0, done.stderr
    assert subprocess.run([program]).returncode == 90 + 81
