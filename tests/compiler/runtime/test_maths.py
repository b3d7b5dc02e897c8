"""owlad's own vector maths, against NumPy and mpmath in higher precision."""

import ctypes
import platform
import re
import shutil

import mpmath as mp
import numpy as np
import pytest
import scipy.special

import owlad
from owlad.compiler.emit.c_file import HEADERS
from owlad.compiler.runtime import toolchain
from owlad.compiler.runtime.libraries import load
from owlad.compiler.runtime.maths import choice, source, tables
from tests.compiler.emit.building import run_compiler
from tests.compiler.runtime import fitting
from tests.compiler.support import assert_close, compiled, needs_cc

pytestmark = [needs_cc, pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")]

BINARY = ("pow", "hypot", "atan2")
MOST_ULPS = {
    **dict.fromkeys(source.FUNCTIONS, 3),
    **dict.fromkeys(("sin", "cos", "exp", "exp2", "log", "log2", "log1p", "cbrt", "pow", "hypot", "erf"), 2),
    **dict.fromkeys(("tan", "erfc"), 4),
}
SUFFIXES = {np.float64: "", np.float32: "f"}


def loops():
    """A loop for each function, one to a line. Its result is the flag for a huge angle."""
    lines = []
    for name in source.FUNCTIONS:
        for kind, suffix in (("double", ""), ("float", "f")):
            call = source.with_own(f"{name}{suffix}(x[i]{', y[i]' * (name in BINARY)})", [name + suffix])
            head = f"int each_{name}{suffix}(long n, {kind} *x, {kind} *y, {kind} *restrict out)"
            lines.append(f"{head} {{ int huge = 0; for (long i = 0; i < n; i++) out[i] = {call}; return huge; }}")
    return "\n".join([HEADERS, source.definitions(), *lines])


def caller(library):
    def call(name, x, y=None):
        out = np.empty_like(x)
        arrays = [ctypes.c_void_p(a.ctypes.data) for a in (x, x if y is None else y, out)]
        return out, library[f"each_{name}{SUFFIXES[x.dtype.type]}"](ctypes.c_long(len(x)), *arrays)

    return call


@pytest.fixture(scope="module")
def vectorised(tmp_path_factory):
    """The loops as jit would build them with clang, or else with the compiler that there is; and clang's remarks."""
    if toolchain.required().is_clang or shutil.which("clang"):
        command = " ".join(toolchain.compiler()) if toolchain.required().is_clang else "clang"
        options = [*toolchain.flags(2), "-Rpass=loop-vectorize", "-lm"]
        done, product = run_compiler(command, tmp_path_factory.mktemp("maths"), loops(), *options)
        return caller(ctypes.CDLL(str(product))), done.stderr
    return caller(load(loops(), [*toolchain.compiler(), *toolchain.flags(2)], ["-lm"])), None


@pytest.fixture(scope="module", params=["native", "without fused products"])
def call(request, vectorised):
    if request.param == "native":
        return vectorised[0]
    return caller(load(loops(), [*toolchain.compiler(), *toolchain.flags(0), "-U__FMA__", "-U__FP_FAST_FMA"], ["-lm"]))


def samples(rng, dtype, count):
    """Small and large numbers, any bits at all, numbers near 1, and multiples of π/2."""
    widest = 1.1 * np.log(np.finfo(dtype).max)
    parts = [rng.uniform(-limit, limit, count) for limit in (1, 6, 30, widest)]
    parts.append(np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype))
    parts.append(1 + rng.normal(size=count) * 10 ** rng.uniform(-16, 0, count))
    return np.concatenate([*parts, rng.integers(1, 600_000, count) * np.pi / 2]).astype(dtype)


def edges(dtype):
    """Every pair of zeros, infinities, NaN, subnormal numbers and the like, and the ends of the exponentials' range."""
    info = np.finfo(dtype)
    x = [0, 0.5, 1, 2, 3, np.inf, np.nan, 1 + info.eps, 1 - info.epsneg, 2.0**info.nmant + 1, 1e10, info.max, info.tiny]
    x += [info.smallest_subnormal * k for k in (1, 2, 1001)]
    x += [np.log(info.max) + step for step in (-0.01, 0.01, 0.69, 0.7)] + [np.log(info.smallest_subnormal)]
    x = np.array([*x, *np.negative(x)], dtype)
    return np.repeat(x, len(x)), np.tile(x, len(x))


def exact(name, x, y):
    wide = np.float64 if x.dtype == np.float32 else np.longdouble
    if "erf" not in name:
        return getattr(np, name)(*[a.astype(wide) for a in (x, y)[: 1 + (name in BINARY)]])
    values = getattr(scipy.special, name)(x.astype(float)).astype(wide)
    with mp.workdps(25):
        for i in np.flatnonzero((x != 0) & (abs(x) < 30)):
            values[i] = wide(str(getattr(mp, name)(float(x[i]))))
    return values


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="the reference needs a long double")
@pytest.mark.parametrize("dtype", SUFFIXES)
@pytest.mark.parametrize("name", source.FUNCTIONS)
def test_errors_are_a_few_ulps_and_special_values_are_numpys(call, name, dtype):
    rng, info, count = np.random.default_rng(0), np.finfo(dtype), 60 if "erf" in name else 1000
    x, y = samples(rng, dtype, count), samples(rng, dtype, count)
    if name == "pow":  # Powers all over the range, and integer exponents for negative numbers.
        y = np.where(x > 0, rng.uniform(-1.1, 1.1, len(x)) * np.log(info.max) / np.log(x), np.rint(y)).astype(dtype)
    more = edges(dtype) if name in BINARY else [np.unique(edges(dtype)[0])] * 2
    x, y = np.concatenate([x, more[0], dtype([0, -0.0])]), np.concatenate([y, more[1], dtype([1, 1])])
    x = x[~(abs(x) > 2**20)] if name in source.LIMITED else x
    (got, huge), expected = call(name, x, y), exact(name, x, y)
    rounded = expected.astype(dtype)
    finite, signed = np.isfinite(rounded), ~np.isnan(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(got[signed]), np.signbit(rounded[signed]))
    ulps = abs(got - expected) / np.spacing(np.minimum(abs(rounded), 0.75 * info.max))
    assert (ulps[finite].max() <= MOST_ULPS[name], huge) == (True, 0)


@pytest.mark.parametrize("dtype", SUFFIXES)
def test_results_that_are_integers_are_exact(call, dtype):
    info = np.finfo(dtype)
    k, n = np.arange(info.minexp - info.nmant, info.maxexp), np.arange(1, 250)
    digits = np.arange(23 if dtype is np.float64 else 11)
    bases, powers = np.array([(b, p) for b in range(-60, 60) for p in range(54) if abs(b) ** p < 2**info.nmant]).T
    cases = [
        ("exp2", [k], np.ldexp(1.0, k)),
        ("log2", [np.ldexp(1.0, k)], k),
        ("log10", [[float(10 ** int(d)) for d in digits]], digits),
        ("cbrt", [n**3], n),
        ("hypot", [3 * n, 4 * n], 5 * n),
        ("pow", [bases, powers], bases**powers),
    ]
    for name, args, expected in cases:
        np.testing.assert_array_equal(call(name, *[np.array(x, dtype) for x in args])[0], expected, name)


def test_clang_vectorises_every_function(vectorised):
    if vectorised[1] is None or platform.machine() != "x86_64":
        pytest.skip("needs clang on x86-64")
    assert len(set(re.findall(r":(\d+):\d+: remark: vectorized loop", vectorised[1]))) == 2 * len(source.FUNCTIONS)


def test_the_tables_are_what_fitting_gives():
    assert fitting.derived() == (tables.CONSTANTS, tables.POLYNOMIALS)


def test_without_glibc_jit_uses_them_and_leaves_huge_angles_to_the_c_library(monkeypatch):
    def f(*arrays):
        return [(np.sin(x), np.tan(x).sum(0), np.cos(x * np.tanh(x)), np.cumsum(np.cos(x), 0)) for x in arrays]

    needed, is_needed_by = [], source.is_needed_by
    monkeypatch.setattr(choice, "_in_glibc", dict)
    monkeypatch.setattr(source, "is_needed_by", lambda code: needed.append(is_needed_by(code)) or needed[-1])
    x = np.random.default_rng(0).uniform(-1, 1, (30, 21))
    run = compiled(f, x, x.astype(np.float32))
    assert needed == [True]
    for angle in (0.5, 2.0**20, -(2.0**21), 1e15, 1e38, np.inf, np.nan):
        x[17, 5] = angle
        got, (double, single) = run(x, x.astype(np.float32)), f(x, x.astype(np.float32))
        assert_close(got[:4], double, 1e-14)
        assert_close(got[4:], single, 1e-6)


def test_an_export_calls_only_the_c_library():
    assert not source.is_needed_by(owlad.trace(np.tanh, np.ones(100)).source("c", "exported"))
