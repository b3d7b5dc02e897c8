"""jit gives what the function gives: across branches, arguments, transforms and threads."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

import owlad
from benchmarks import workloads
from owlad.builders import build_siso
from owlad.compiler.api import variants
from owlad.compiler.runtime import cpu
from tests.compiler.support import BACKENDS, assert_close, every_c_form, needs_cc

X = np.linspace(-1, 2, 12)


def replayed(f, *args, backend="auto", **options):
    compiled = owlad.jit(f, backend, **options)
    compiled(*args)
    return compiled(*args)


@BACKENDS
def test_branches_and_loops_on_values_stay_right(backend):
    runs = []

    def f(x):
        runs.append(1)
        while x.sum() > 1:
            x = x / 2
        return np.sum(x[x > 0] ** 2) if x[0] < 0 else x[int(x[-1] * 10)]

    compiled, inputs = owlad.jit(owlad.grad(f), backend), [X, 0.1 * X, abs(X) / 20, X / 10 - 0.09, 1.01 * X]
    expected = [owlad.grad(f)(x) for x in inputs]
    runs.clear()
    assert_close([compiled(x) for x in inputs * 2], expected * 2)
    assert len(runs) == 3


def test_too_many_variants_warn_once_and_run_eagerly():
    compiled = owlad.jit(lambda x: x * int(x), "numpy")
    with pytest.warns(RuntimeWarning, match="more than 16 paths") as caught:
        assert [compiled(k + 0.5) for k in range(variants.MAX_VARIANTS + 4)] == [k * (k + 0.5) for k in range(20)]
    assert len(caught) == 1


@BACKENDS
def test_an_ops_error_is_raised_or_caught_as_it_is_eagerly(backend):
    def guarded(a):
        try:
            return np.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            return -a

    compiled, eye = owlad.jit(guarded, backend), np.eye(2)
    assert_close([compiled(-4 * eye), compiled(4 * eye), compiled(-4 * eye)], [4 * eye, 2 * eye, 4 * eye])
    lookup = owlad.jit(lambda x, i: x[i], backend)
    assert (lookup(X, 0), lookup(X, -1)) == (-1, 2)
    with pytest.raises(IndexError):
        lookup(X, 12)


@BACKENDS
def test_arguments_keep_their_dtypes_and_static_ones_are_keys(backend):
    def f(p, n, how, scale=1):
        return {"y": getattr(np, how)(p["x"][:n] * p["k"] * scale), "n": p["i"] + 1}

    compiled = owlad.jit(f, backend, static_argnums=1)
    for x in (X, X.astype(np.float32), X[::-1], X + 1j, np.arange(12), X.astype(">f8")):
        for n, how, scale in [(3, "sin", 2), (3, "sin", 3), (10, "sin", 2), (3, "cos", 2)] * 2:
            p = {"x": x, "k": 0.3, "i": np.int32(4)}
            assert_close(compiled(p, n, how, scale=scale), f(p, n, how, scale=scale), 1e-6)
    with pytest.raises(owlad.OwladError, match="hashable"):
        compiled(p, [3], "sin")


@BACKENDS
def test_results_are_new_arrays(backend):
    captured = np.arange(12.0)

    def f(x):
        y = x + captured
        x += 1
        return x, y, y, y[::2], captured, np.sort(y)

    compiled, x = owlad.jit(f, backend), X.copy()
    expected = f(X.copy())
    with pytest.warns(RuntimeWarning, match="caller will not see"):
        compiled(x)
    first, second = compiled(x), compiled(x)
    arrays = [x, captured, *first, *second]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])
    assert_close([first, second, x], [expected, expected, X])


@needs_cc
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_each_c_form_keeps_nan_and_inf(dtype):
    values = np.array([0.0, -0.0, 1.0, -1.0, 0.3, -2.5, 3.0, 800.0, -800.0, 1e-30, np.inf, -np.inf, np.nan], dtype)
    a, b = (x.ravel() for x in np.meshgrid(values, values))

    def f(a, b):
        maps = every_c_form(a, b)
        powers = {power: a**power for power in [0.5, *range(-16, 17)]}
        grid = b.reshape(13, 13)
        return (
            maps
            | powers
            | {
                "max": grid.max(1),
                "min": grid.T.min(0),
                "0": a * 0,
                "-": a - a,
                "norm": owlad.maths.l2norm(grid[:, :3], 1),
            }
        )

    expected = f(a, b)
    for label, got in replayed(f, a, b, backend="c").items():
        np.testing.assert_allclose(
            got, expected[label], rtol=20 * np.finfo(dtype).eps, atol=np.finfo(dtype).tiny, err_msg=str(label)
        )


@needs_cc
@pytest.mark.parametrize(
    "workload",
    [
        workloads.pendulum(300),
        workloads.rosenbrock(300_000),
        workloads.logistic(3000, 20),
        workloads.gaussian_process(60),
        workloads.mixture(600, 20, 25),
    ],
    ids=lambda workload: workload.name,
)
def test_large_and_long_programs(workload):
    f = owlad.value_and_grad(workload.objective(np, np.asarray))
    compiled = owlad.jit(f, "c")
    compiled(workload.x * 0.9)
    assert_close(compiled(workload.x), f(workload.x), 1e-10)


@needs_cc
def test_a_long_simulation_becomes_a_short_c_loop(monkeypatch):
    def simulate(u, k):
        for step in range(200):
            u[1:-1] += k * np.cos(0.1 * step) * (u[2:] - 2 * u[1:-1] + u[:-2])
        return np.sum(u**2)

    sources, load = [], cpu.load
    monkeypatch.setattr(cpu, "load", lambda source, *rest: sources.append(source) or load(source, *rest))
    f, u = owlad.grad(simulate, (0, 1)), np.sin(np.arange(40.0))
    assert_close(replayed(f, u, 0.1, backend="c"), f(u, 0.1))
    assert sources[0].count("\n") < 800


@BACKENDS
def test_float32_sums_stay_accurate_and_sparse_products_work(backend):
    assert replayed(np.sum, np.full(3_000_000, 0.1, np.float32), backend=backend) == pytest.approx(3e5, rel=1e-6)
    matrix = scipy.sparse.random_array((5, 12), density=0.5, random_state=0)
    f = owlad.grad(lambda x: np.sum((matrix @ np.sin(x)) ** 2))
    assert_close(replayed(f, X, backend=backend), f(X))


@BACKENDS
def test_a_python_complex_constant_does_not_take_over(backend):
    assert_close(replayed(lambda x: (1j * x)[..., None], 2.0, backend=backend), np.array([2j]))


def test_it_composes_with_every_transform_inside_and_outside():
    def f(x):
        return np.sum(np.sin(x) * x[0])

    for transform in (
        owlad.grad,
        owlad.hessian,
        owlad.laplacian,
        owlad.checkpoint,
        owlad.jit,
        lambda f: lambda x: owlad.taylor(f, x, 4, x),
    ):
        assert_close([replayed(transform(f), X), transform(owlad.jit(f))(X)], [transform(f)(X)] * 2)
    assert_close(
        replayed(owlad.vmap(owlad.jit(owlad.grad(f))), X.reshape(4, 3)), owlad.vmap(owlad.grad(f))(X.reshape(4, 3))
    )
    assert owlad.grad(lambda a: owlad.jit(lambda b: a * b)(2.0))(3.0) == 2
    assert owlad.tangent(owlad.jit(np.square)(owlad.make_forward(3.0, 1.0, owlad.tag()))) == 6


_SHARED = owlad.jit(lambda x: np.sum(np.exp(x) / np.sum(np.exp(x)) * x))


def _in_child(x):
    return _SHARED(x)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_it_is_safe_across_threads_and_forks():
    inputs = [np.linspace(0, k, 400_000) for k in range(8)]
    expected = [_SHARED.__wrapped__(x) for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(_SHARED, inputs * 4)), expected * 4)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_close(pool.apply_async(_in_child, (inputs[1],)).get(60), expected[1])


def test_bad_input(monkeypatch):
    with pytest.raises(ValueError, match="backend"):
        owlad.jit(np.sin, "gpu")
    with pytest.raises(TypeError, match="static argument"):
        owlad.jit(lambda x: float(x))(1.0)
    monkeypatch.setattr("owlad.compiler.graph.record.MAX_NODES", 100)
    with pytest.raises(owlad.OwladError, match="limit of 100 nodes"):
        owlad.jit(lambda x: sum(x for _ in iter(range(10**9))))(1.0)


@BACKENDS
@pytest.mark.parametrize(
    ("f", "calls"),
    [
        (lambda a, n: (a / n, a < n), [(np.array([1, 100], "i2"), n) for n in (3, 32768)]),
        (lambda x, n: x * n, [(X, 3), (X, 10**20), (X, 2**63)]),
        (lambda x, n: x * 10**n * 2**-n + np.ldexp(x, n), [(X, 3), (X, 20)]),
        (lambda x, a: x * ((a > 0) + (a > 1) - (a < 0)) * +a, [(X.astype("f4"), a) for a in (0.5, 2.0, -1.0)]),
        (lambda x, flag: x if flag is True else -x, [(X, True), (X, False)]),
        (lambda a: a.ravel("K"), [(X.reshape(3, 4),), (np.asfortranarray(X.reshape(3, 4)),)]),
        (lambda a: (a < 2**40, a == 2**32, a.min()), [(np.arange(12, dtype="i4"),)]),
        (build_siso("kind", lambda a: a * isinstance(a, float), print, print), [(np.float64(2),)]),
    ],
)
def test_arguments_mean_what_they_do_eagerly(f, calls, backend):
    compiled = owlad.jit(f, backend)
    assert_close([compiled(*args) for args in calls * 2], [f(*args) for args in calls * 2], 1e-6)


def test_a_generator_as_an_argument_is_refused():
    with pytest.raises(TypeError, match="drawn outside"):
        owlad.jit(lambda rng, x: rng.normal() * x)(np.random.default_rng(0), X)


def test_debug_nans_sees_through_compiled_code():
    compiled = owlad.jit(owlad.grad(np.sqrt))
    assert compiled(1.0) == 0.5
    with owlad.debug_nans(), pytest.raises(FloatingPointError, match="sqrt"):
        compiled(0.0)
