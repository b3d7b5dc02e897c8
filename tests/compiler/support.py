"""What the compiler's tests share: running stand-alone source, and random programs."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import owlad
from owlad.compiler.emit import reroll
from owlad.compiler.flow.execution import for_backend
from owlad.compiler.lowering import fusion, nests
from owlad.compiler.runtime import cpu, toolchain
from owlad.core.spec import BUILTIN
from owlad.transforms.trees import flatten

needs_cc = pytest.mark.skipif(toolchain.compiler() is None, reason="no C compiler")
BACKENDS = pytest.mark.parametrize("backend", ["numpy", pytest.param("c", marks=needs_cc)])
STRICT_C = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
CUDA_ON_CPU = ["-x", "c++", "-I", str(Path(__file__).parent), "-fno-exceptions"]


def assert_close(got, expected, rtol=1e-11):
    for a, b in zip(flatten(got)[0], flatten(expected)[0], strict=True):
        assert (np.shape(a), np.asarray(a).dtype) == (np.shape(b), np.asarray(b).dtype)
        np.testing.assert_allclose(a, b, rtol=rtol, atol=rtol * np.max(abs(b * 1.0), initial=0, where=np.isfinite(b)))


def run_python(source, *args):
    scope = {}
    exec(source, scope)
    return scope[re.search(r"^def (\w+)", source, re.M)[1]](*args)


def build_source(source, folder, flags, like):
    """Build the source of a function named `exported`, as a function from its arguments to its status and outputs."""
    code, library = folder / "exported.c", folder / f"exported{abs(hash(source))}.so"
    code.write_text(source)
    done = subprocess.run(
        [*toolchain.compiler(), *flags, "-shared", "-fPIC", code, "-o", library, "-lm"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    sizes = re.search(r"\((\d+) bytes(?:, and (\d+) for each)?", source)
    size = int(sizes[1]) + 1024 * int(sizes[2] or 0) if sizes else 0
    function, work = ctypes.CDLL(str(library)).exported, np.empty(size // 8 + 9)

    def run(args):
        outputs = [np.empty_like(y, order="C") for y in flatten(like)[0]]
        arrays = [*(np.array(x, order="C") for x in flatten(args)[0]), *outputs, work]
        return function(*[ctypes.c_void_p(x.ctypes.data) for x in arrays]), outputs

    return run


def run_source(source, folder, flags, args, like):
    return build_source(source, folder, flags, like)(args)


def random_program(seed):
    """A function of two arrays that mixes arithmetic, views, reductions, products, indexing and writes."""
    sizes = np.random.default_rng(seed).choice([1, 2, 3, 7, 12], 2)

    def f(x, y):
        rng, pool = np.random.default_rng(seed + 1), [x, y]

        def like(a):
            fits = [
                b
                for b in pool
                if b.ndim <= a.ndim and all(m in (1, n) for m, n in zip(b.shape[::-1], a.shape[::-1], strict=False))
            ]
            return fits[rng.integers(len(fits))]

        def axis(a):
            return int(rng.integers(a.ndim))

        def index(a):
            return tuple(slice(int(rng.integers(n)), None, int(rng.choice([1, 1, 2, -1]))) for n in a.shape)

        def written(a):
            b, where = a * 1, index(a)
            b[where] += np.cos(a[where])
            b[rng.integers(len(a), size=3)] = 0.5
            return b

        steps = [
            lambda a: a * like(a) - 0.5,
            lambda a: np.tanh(a) + like(a) / (2 + a**2),
            lambda a: np.where(a > like(a) + 0.01, np.sin(a), 2 * a),
            lambda a: np.maximum(a, 0.1) * np.exp(-abs(a)),
            lambda a: a.transpose(rng.permutation(a.ndim)),
            lambda a: a[index(a)],
            lambda a: a.reshape(a.shape[::-1]),
            lambda a: a[rng.integers(len(a), size=4)],
            lambda a: a.mean(axis(a), keepdims=bool(a.ndim == 1 or rng.integers(2))),
            lambda a: a - a.max(axis(a), keepdims=True),
            lambda a: np.cumsum(a, axis(a)) / 4,
            lambda a: np.concatenate([a, -(a**2)], axis(a)),
            lambda a: np.stack([a, a + like(a)], axis(a)) if a.ndim < 3 else a[0],
            lambda a: a @ rng.standard_normal((a.shape[-1], 5)) / 4,
            lambda a: a.mT @ a / 9 if a.ndim > 1 else a * (a @ a) / 9,
            written,
        ]
        for _ in range(10):
            pool.append(steps[rng.integers(len(steps))](pool[-int(rng.integers(1, min(len(pool), 3) + 1))]))
        return sum(np.sum(np.sin(a)) for a in pool[-3:]), pool[-1]

    draw = np.random.default_rng(seed + 2)
    return f, [(draw.uniform(-1, 1, sizes), draw.uniform(-1, 1, sizes[1])) for _ in range(2)]


def take_the_paths_of_large_programs(monkeypatch):
    """Make small arrays and short lists of statements take the paths that large ones do."""
    monkeypatch.setattr(cpu, "TARGET", cpu.TARGET._replace(largest_product=50, split_from=0, parts=3))
    monkeypatch.setattr(cpu, "WORK_PER_THREAD", 1)
    monkeypatch.setattr(nests, "_FEW_ITEMS", 3)
    monkeypatch.setattr(nests, "_MOST_SIZES", 1)
    monkeypatch.setattr(fusion, "_LARGE", 0)
    monkeypatch.setattr(reroll, "_ROLL_FROM", 0)
    monkeypatch.setattr(reroll, "_LONGEST_BODY", 60)
    monkeypatch.setattr(reroll, "_LEAST_SAVING", 1)
    monkeypatch.setattr(reroll, "_LONGEST_BLOCK", 23)


def compiled(f, *args):
    """`f` as the C backend builds it, from leaves to a list of leaves, with nothing to fall back on."""
    return cpu.function(for_backend(owlad.trace(f, *args)._listing))


def every_c_form(a, b):
    """By label, the result of each elementwise op that has a C expression or a decomposition."""
    specs = [spec for spec in BUILTIN.values() if spec.pointwise and (spec.c or spec.decomposition)]
    others = ("cast", "where", "invert", "alarm", "watch")
    specs = [spec for spec in specs if spec.label not in others and "bitwise" not in spec.label]
    specs = [spec for spec in specs if "owlad.scipy" not in getattr(spec.ff, "__module__", "")]  # They take keywords.
    counts = [getattr(spec.ff, "nin", None) or spec.ff.__code__.co_argcount for spec in specs]
    operands = a, b, np.hypot(a, b)
    return {spec.label: spec.op(*operands[:count]) for spec, count in zip(specs, counts, strict=True)}
