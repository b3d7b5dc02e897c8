"""A user's op is exported through its C expression, its decomposition or its traced `ff`; or it is refused."""

import functools
import itertools
import math

import numpy as np
import pytest
import scipy.linalg
import scipy.special

import owlad
from owlad.builders import build_op, build_siao, build_siso, elementwise, linear
from owlad.errors import CompileError, RuleError
from tests.compiler.emit.building import MOCK, build, check_with_nvcc
from tests.compiler.support import BACKENDS, assert_close, needs_cc, run_python

X = np.linspace(0.1, 2, 12)
COLUMN = np.array([[0.5], [-1.5]])
WEIGHTS = np.arange(12.0) - 3

# Each `ff` that goes through `math` or np.vectorize cannot be traced, so the mark beside it must be what is used.
bell = elementwise(
    "bell",
    np.vectorize(lambda a, width=2.0: math.exp(-a * a / width)),
    lambda cp, ap, at, width=2.0: -2 / width * ap * cp * at,
    c="exp(-{0} * {0} / {width})",
)
power = elementwise(
    "power",
    lambda a, n=3: np.vectorize(math.pow, otypes=[a.dtype])(a, n),
    lambda cp, ap, at, n=3: n * power(ap, n=n - 1) * at,
    c="pow({0}, {n})",
)
blend = elementwise(
    "blend",
    np.vectorize(lambda a, b: a * b if a > b and a != 0 else math.pi * (a - b)),
    lambda cp, ap, at, bp: np.where(ap > bp, bp, np.pi) * at,
    lambda cp, ap, bp, bt: np.where(ap > bp, ap, -np.pi) * bt,
    c="{0} > {1} && {0} || isnan({0}) ? {0}*{1} : M_PI * -({1} - +{0})",
)
bessel = elementwise(
    "bessel", lambda a: scipy.special.y0(a) + scipy.special.j1(a), constant=True, c="y0({0}) + j1({0})"
)
softplus = elementwise(
    "softplus", lambda a: np.logaddexp(0, 100 * a), constant=True, c="fmax(log1p(exp(100 * fabs((double){0}))), {0})"
)
logistic = elementwise(
    "logistic",
    np.vectorize(lambda a, gain: 1 / (1 + math.exp(-gain * a))),
    lambda cp, ap, at, gain: gain * cp * (1 - cp) * at,
    decomposition=lambda a, gain: 0.5 + 0.5 * np.tanh(gain * a / 2),
)
sincos = build_siao(
    "sincos",
    lambda a: (np.sin(a), np.cos(a)),
    lambda cp, ap, at: (cp[1] * at, -cp[0] * at),
    lambda ap, cp, ca: cp[1] * ca[0] - cp[0] * ca[1],
)
moments = build_op(
    "moments",
    lambda a, b, axis: (np.sum(a * b, axis), np.mean(a * a)),
    lambda idxs, cp, x, t, axis: (np.sum(t[0] * x[1] + x[0] * t[1], axis), 2 * np.mean(x[0] * t[0])),
)
weighted = elementwise("weighted", lambda a: WEIGHTS * a, lambda cp, ap, at: WEIGHTS * at)
nested = elementwise("nested", lambda a: sincos(power(a, n=2))[0], lambda cp, ap, at: 2 * ap * np.cos(ap * ap) * at)
picked = linear("picked", lambda a, index: a[index], None, extras=1)


def _differences(a):
    out = np.zeros_like(a)
    out[1:] = a[1:] - a[:-1]
    return out


differences = linear("differences", _differences, lambda ap, cp, ca: -np.diff(ca[1:], prepend=0, append=0))
listed = build_op("listed", lambda a: [a[0], 2 * a[1]], constant=True)
root = elementwise("root", lambda a: np.sqrt(a - 1), lambda cp, ap, at: at / (2 * cp))


def gradient(f):
    return owlad.value_and_grad(lambda *args: np.sum(f(*args) ** 2))


def sine_and_hessian(x):
    return np.sin(x), np.diag(-np.sin(x))


# Each case has a function of the user's ops, the same function in plain NumPy, and arguments.
CASES = {
    "expression": (
        gradient(lambda x: bell(x, width=3) + bell(x, width=-7.5)),
        gradient(lambda x: np.exp(-x * x / 3) + np.exp(x * x / 7.5)),
        (X,),
    ),
    "default_keyword": (owlad.hessian(lambda x: power(x).sum()), lambda x: np.diag(6 * x), (X[:3],)),
    "single": (gradient(lambda x: power(x, n=1.1)), gradient(lambda x: x**1.1), (X.astype(np.float32),)),
    "single_in_double": (softplus, lambda x: 100 * x, (X.astype(np.float32),)),  # expf would overflow.
    "broadcast": (gradient(blend), gradient(lambda a, b: np.where(a > b, a * b, np.pi * (a - b))), (COLUMN, X)),
    "integers": (lambda n: blend(n, 2.5), lambda n: np.where(n > 2.5, n * 2.5, np.pi * (n - 2.5)), (np.arange(12),)),
    "posix": (bessel, lambda x: scipy.special.y0(x) + scipy.special.j1(x), (X,)),
    "decomposed": (gradient(lambda x: logistic(x, gain=3)), gradient(lambda x: 1 / (1 + np.exp(-3 * x))), (X,)),
    "two_outputs": (lambda x: (sincos(x)[0], owlad.hessian(lambda x: sincos(x)[0].sum())(x)), sine_and_hessian, (X,)),
    "two_singles": (sincos, lambda x: (np.sin(x), np.cos(x)), (np.float32(0.3),)),
    "two_inputs": (
        gradient(lambda a, b: np.multiply(*moments(a, b, axis=1))),
        gradient(lambda a, b: np.sum(a * b, 1) * np.mean(a * a)),
        (COLUMN, X),
    ),
    "holds_an_array": (lambda s: weighted(np.broadcast_to(s, 12)), lambda s: WEIGHTS * s, (np.float64(0.7),)),
    "nested": (owlad.vmap(gradient(nested)), owlad.vmap(gradient(lambda x: np.sin(x * x))), (X.reshape(3, 4),)),
    "constant_index": (lambda x: picked(x, np.array([5, 0, 5])), lambda x: x[[5, 0, 5]], (X,)),
    "writes": (gradient(differences), gradient(np.diff), (X**2,)),
    "returns_a_list": (listed, lambda x: x[:2] * [1, 2], (X,)),
    "nan_on_samples": (gradient(root), gradient(lambda x: np.sqrt(x - 1)), (X + 1,)),
}


def later(args):
    """Other values than those that were traced."""
    return tuple(x + x.dtype.type(1) for x in args)


def check(name, got):
    _, plain, args = CASES[name]
    assert_close(got, plain(*later(args)), 1e-5 if "single" in name else 1e-12)


@functools.cache
def sources(language):
    return {name: owlad.trace(f, *args).source(language, name) for name, (f, _, args) in CASES.items()}


@pytest.mark.parametrize("command", ["gcc -O2 -std=c99", "clang", f"g++ {MOCK}"], ids=["gcc", "clang", "cuda"])
def test_exports_give_the_values_of_plain_numpy(command, tmp_path):
    for name, call in build(sources("cuda" if MOCK in command else "c"), command, tmp_path).items():
        _, plain, args = CASES[name]
        check(name, call(later(args), plain(*args)))


def test_nvcc_builds_them(tmp_path):
    check_with_nvcc(sources("cuda"), tmp_path)


@BACKENDS
def test_jit_gives_the_same(backend):
    calls = []
    compiled = owlad.jit(
        lambda arguments: calls.append(1) or {k: CASES[k][0](*x) for k, x in arguments.items()}, backend
    )
    compiled({name: args for name, (*_, args) in CASES.items()})
    for name, got in compiled({name: later(args) for name, (*_, args) in CASES.items()}).items():
        check(name, got)
    assert len(calls) == 1


def _catches(a):
    try:
        return np.array([math.sin(x) for x in a])
    except TypeError:
        return a


def _stores(a):
    out = np.zeros(12)
    out[:] = a
    return out * a


UNTRACEABLE = {
    "scipy": (lambda a: scipy.linalg.solve_toeplitz(WEIGHTS + 9, a.copy()), "cannot be traced"),
    "math": (lambda a: np.array([math.erf(x) for x in a]), "cannot be traced"),
    "stores": (_stores, "cannot be traced"),
    "catches": (_catches, "cannot be traced"),
    "no_c_form": (np.sort, "uses the op"),
    "branch": (lambda a: a if a[0] < 1.05 else -a, "branches on a value"),
    "loop": (lambda a: a / 2 ** int(a.max()), "branches on a value"),
    "mask": (lambda a: a * len(a[a > 1.5]), "shape depends on values"),
    "rare_mask": (lambda a: a * (1 + len(a[a > 1e9])), "shape depends on values"),
    "tiny_type_test": (lambda a: a * 0 if type(a) is not np.ndarray else 1e-23 * np.sin(a), "other values"),
    "type_test": (lambda a: np.minimum(a, 2.5) if type(a) is np.ndarray else a, "other values"),
    "bytes": (lambda a: np.frombuffer(a.tobytes()) * a, "cannot be traced|branches"),
}


@pytest.mark.parametrize("name", UNTRACEABLE)
def test_an_ff_that_cannot_become_a_graph_is_refused_and_still_runs_under_jit(name):
    ff, cause = UNTRACEABLE[name]
    op = build_op(name, ff, constant=True)
    graph = owlad.trace(lambda x: op(x) * 2, X)
    for language in ("c", "cuda"):
        with pytest.raises(
            CompileError, match=rf"the op '{name}'.*test_user_ops\.py.*Its ff [a-z ]*({cause}).*owlad\.jit"
        ):
            graph.source(language)
    compiled = owlad.jit(lambda x: op(x) * 2)
    for x in (X, X + 1, X):
        assert_close(compiled(x), ff(x) * 2)


@pytest.mark.parametrize(
    "formula",
    [math.exp, lambda x: 1e-23 * math.sin(x), lambda x: max(float(x) - 5000, 0.0)],
    ids=["large", "tiny", "zero_on_every_sample"],
)
@pytest.mark.parametrize("mark", ["ff", "decomposition"])
def test_a_fallback_after_a_caught_refusal_is_not_exported(formula, mark):
    def guarded(x):
        try:
            return formula(x)
        except Exception:
            return 0.0

    op = build_op("guarded", guarded, constant=True, decomposition=guarded if mark == "decomposition" else None)
    graph = owlad.trace(op, 0.5)
    for language in ("c", "cuda"):
        with pytest.raises(CompileError, match=rf"the op 'guarded'.*Its {mark} cannot be traced \(TracingError"):
            graph.source(language)
    with pytest.raises(CompileError, match="neither traced nor imported"):
        graph.source("numpy")
    compiled = owlad.jit(op)
    for x in (0.5, 2.0, 6000.0):
        assert compiled(x) == guarded(x)


def test_an_ff_with_random_numbers_or_state_is_not_frozen():
    rng, counter = np.random.default_rng(0), itertools.count()
    for ff in (lambda a: a + rng.standard_normal(12), lambda a: a * next(counter)):
        graph = owlad.trace(build_op("noisy", ff, constant=True), X)
        with pytest.raises(CompileError, match="other values"):
            graph.source("c")
        with pytest.raises(CompileError, match="neither traced nor imported"):
            graph.source("numpy")


def test_a_keyword_that_the_expression_ignores_is_not_lost():
    op = elementwise("scaled", lambda a, by=1: np.vectorize(float)(a) * by, constant=True, c="{0}")
    with pytest.raises(CompileError, match="'scaled'"):
        owlad.trace(lambda x: op(x, by=3), X).source("c")
    compiled = owlad.jit(lambda x: op(x, by=3))
    assert_close([compiled(X), compiled(X)], [3 * X, 3 * X])


@pytest.mark.parametrize(
    "text",
    [
        *("{0}; return 0", "{0} /* */", "{0}\n#include <x>", "{0.real}", "{0}) + ({0}", "{0}, 1", "{0} ??< 1"),
        *("abort()", "exit(1)", "abs({0})", "{0}++", "{0} = 1", "x0[99]", "*&{0}", "({0}", "{0} +", "pow({0})", "t0"),
        *("{0} ^ 2", "1 / 2 * {0}", "<% {0} %>", "{0} {0}", "２ * {0}", "{0}\r+ é"),
    ],
)
def test_only_an_expression_is_compiled(text):
    with pytest.raises((RuleError, CompileError), match="c="):
        owlad.trace(elementwise("op", np.sin, constant=True, c=text), X).source("c")


@needs_cc
def test_a_hostile_label_stays_text(tmp_path):
    label = 'a"""*/ ??/\\\n#error out\n{0}{x}%s\r\u2028é\x00\\'
    ops = [
        elementwise(label, np.sin, constant=True, c="sin({0})"),
        elementwise(label, np.cos, constant=True, decomposition=np.cos),
        build_siso(label, lambda a: a * a, print, print),
    ]
    graph, expected = owlad.trace(lambda x: [op(x) for op in ops], X), [np.sin(X), np.cos(X), X * X]
    assert_close(run_python(graph.source("numpy"), X), expected)
    for language, command in (("c", "gcc"), ("cuda", f"g++ {MOCK}")):
        assert_close(build({"f": graph.source(language, "f")}, command, tmp_path)["f"](X, expected), expected)
