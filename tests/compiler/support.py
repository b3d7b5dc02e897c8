"""What the compiler's tests share: running stand-alone source, and random programs."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from owlad.compiler.runtime import toolchain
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
    size = re.search(r"\((\d+) bytes\)", source)
    function, work = ctypes.CDLL(str(library)).exported, np.empty(int(size[1]) // 8 + 9 if size else 0)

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


def every_c_form(a, b):
    """By label, the result of each elementwise op that has a C expression or a decomposition."""
    specs = [spec for spec in BUILTIN.values() if spec.pointwise and (spec.c or spec.decomposition)]
    others = ("cast", "where", "invert", "alarm", "watch")
    specs = [spec for spec in specs if spec.label not in others and "bitwise" not in spec.label]
    counts = [getattr(spec.ff, "nin", None) or spec.ff.__code__.co_argcount for spec in specs]
    operands = a, b, np.hypot(a, b)
    return {spec.label: spec.op(*operands[:count]) for spec, count in zip(specs, counts, strict=True)}
