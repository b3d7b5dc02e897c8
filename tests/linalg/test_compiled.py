"""Linear algebra in C: under `jit`, and as exported source."""

import itertools
import math
import shutil

import mpmath
import numpy as np
import pytest
import scipy.linalg as sl

import owlad
from owlad import linalg as la
from owlad.builders import build_op
from owlad.compiler.lowering import calls
from owlad.compiler.runtime import backends, callbacks
from owlad.errors import LinAlgError
from owlad.linalg.kernels.c_determinants import GAP
from owlad.transforms.trees import flatten
from tests.compiler.support import CUDA_ON_CPU, STRICT_C, assert_close, build_source, needs_cc, run_source

pytestmark = needs_cc

FAILED = 3


def draw(rng, kind, *shape):
    """A random array that is "any", "regular", "definite", or definite by its "upper" triangle alone."""
    a = rng.normal(size=shape)
    if kind == "any":
        return a
    n = shape[-1]
    if kind == "regular":
        return (a / (1 + n) + np.eye(n))[..., rng.permutation(n), :]
    return a @ a.mT / (1 + n) + np.eye(n) + (kind == "upper") * np.tril(a, -1)


def triangular_solves(solve):
    options = itertools.product([0, 1], [False, True], [False, True])
    options = [dict(zip(("trans", "lower", "unit_diagonal"), option, strict=True)) for option in options]
    return lambda a, b: [solve(a, b, **option) for option in options]


def same(f):
    return f, f


def functions(n):
    """By name: owlad's function, a reference for its value, and how to draw its arguments."""
    square, sides, definite = ("regular", n, n), ("any", n, 2), ("definite", n, n)
    return {
        "solve": (*same(np.linalg.solve), ("regular", 2, 1, n, n), ("any", 3, n, 2)),
        "transposed": (lambda a, b: la.linsolve(a, b, True), lambda a, b: np.linalg.solve(a.T, b), square, ("any", n)),
        "symmetric": (lambda a, b: la.solve(a, b, assume_a="sym"), np.linalg.solve, definite, sides),
        "inv": (*same(np.linalg.inv), ("regular", 2, n, n)),
        "det": (*same(np.linalg.det), ("regular", 2, n, n)),
        "slogdet": (*same(lambda a: tuple(np.linalg.slogdet(a))), square),
        "logdet": (la.logdet, lambda a: np.linalg.slogdet(a)[1], definite),
        "cholesky": (*same(np.linalg.cholesky), ("definite", 2, n, n)),
        "one_triangle": (la.chol, lambda a: np.linalg.cholesky(a, upper=True), ("upper", n, n)),
        "cho_solve": (lambda a, b: la.cho_solve(la.cho_factor(a), b), np.linalg.solve, definite, sides),
        "triangular": (triangular_solves(la.solve_triangular), triangular_solves(sl.solve_triangular), definite, sides),
        "qr_tall": (*same(lambda a: tuple(np.linalg.qr(a))), ("any", 2, n + 2, n)),
        "qr_wide": (*same(lambda a: tuple(np.linalg.qr(a))), ("any", n, n + 2)),
        "qr_complete": (*same(lambda a: tuple(np.linalg.qr(a, "complete"))), ("any", n + 1, n)),
        "lq": (la.lq, lambda a: [x.T for x in np.linalg.qr(a.T)[::-1]], square),
        "expm": (la.expm, sl.expm, ("any", 2, n, n)),
    }


def arguments(kinds, seed, dtype=np.float64):
    rng = np.random.default_rng(seed)
    return tuple(draw(rng, *kind).astype(dtype) for kind in kinds)


def with_derivatives(f, order):
    """`f`, with the gradient of a function of it, and that gradient's derivative in one direction."""

    def total(*args):
        return sum(np.sum(np.sin(y)) for y in flatten(f(*args))[0])

    def results(*args):
        gradient = owlad.grad(total, tuple(range(len(args))))
        return f(*args), gradient(*args) if order == 1 else owlad.jvp(gradient, args, tuple(map(np.cos, args)))

    return results


def exported(f, example, folder, flags=("-O1",)):
    """`f` as stand-alone C. It gives a status, and the leaves of its result."""
    source, like = owlad.trace(f, *example).source("c", name="exported"), f(*example)
    run = build_source(source, folder, [*STRICT_C, *flags], like)
    return lambda *args: run(args)


@pytest.fixture
def only_c(monkeypatch):
    """Make a call from compiled code to Python an error, as well as a second run with NumPy."""
    monkeypatch.setattr(calls, "Apply", lambda node, *rest: pytest.fail(f"{node.spec} has no C form"))
    monkeypatch.setattr(backends, "_with_numpy", lambda listing: pytest.fail("a routine failed"))


@pytest.mark.parametrize("name", functions(4))
def test_values_and_two_derivatives_under_jit(name, only_c):
    f, reference, *kinds = functions(4)[name]
    results = with_derivatives(f, 2)
    compiled, args = owlad.jit(results, "c"), arguments(kinds, 1)
    compiled(*arguments(kinds, 0))
    assert_close(compiled(*args)[0], reference(*args))
    assert_close(compiled(*args), results(*args), 1e-10)


@pytest.mark.parametrize(
    ("n", "dtype", "order", "compiler", "level"),
    [
        (0, np.float64, 2, "gcc", "-O2"),
        (0, np.float32, 1, "clang", "-O0"),
        (1, np.float64, 2, "clang", "-O0"),
        (3, np.float32, 1, "gcc", "-O2"),
        (35, np.float64, 1, "clang", "-O1"),
    ],
)
def test_exports_build_without_warnings_at_any_size(n, dtype, order, compiler, level, tmp_path, monkeypatch):
    if not shutil.which(compiler):
        pytest.skip(f"no {compiler}")
    monkeypatch.setenv("CC", compiler)
    cases = list(functions(n).values())

    def everything(operands):
        return [with_derivatives(case[0], order)(*args) for case, args in zip(cases, operands, strict=True)]

    example, operands = ([arguments(case[2:], seed, dtype) for case in cases] for seed in (0, 1))
    status, results = exported(everything, [example], tmp_path, [level])(operands)
    assert status == 0
    assert_close(results, flatten(everything(operands))[0], 1e-9 if dtype == np.float64 else 2e-4)


def test_the_cuda_source_has_the_routines(tmp_path):
    f, args = owlad.value_and_grad(lambda a: la.logdet(a) + la.expm(la.chol(a))[0, 1]), [np.eye(3) + 0.5]
    source = owlad.trace(f, *args).source("cuda", name="exported")
    status, results = run_source(source, tmp_path, CUDA_ON_CPU, args, f(*args))
    assert status == 0
    assert_close(results, f(*args))
    assert run_source(source, tmp_path, CUDA_ON_CPU, [-args[0]], f(*args))[0] == FAILED


def test_vmap_shares_what_is_not_batched(only_c):
    def f(a, b):
        return la.logdet(a) * np.sum(np.linalg.solve(a, b) @ la.expm(np.outer(b, b)) @ np.linalg.qr(a).Q)

    def batched(a, b):
        gradient = owlad.grad(f, (0, 1))
        return owlad.vmap(gradient, (0, None))(a, b[0]), owlad.vmap(gradient, (None, 0))(a[0], b)

    compiled, kinds = owlad.jit(batched, "c"), [("definite", 5, 3, 3), ("any", 6, 3)]
    for seed in range(2):
        assert_close(compiled(*arguments(kinds, seed)), batched(*arguments(kinds, seed)))


@pytest.mark.parametrize(("n", "called"), [(32, []), (33, ["lu_hint", "solve"])])
def test_jit_leaves_large_matrices_to_lapack(n, called, monkeypatch):
    labels, callback = [], callbacks.callback
    monkeypatch.setattr(callbacks, "callback", lambda x, *rest: labels.append(x.node.spec.label) or callback(x, *rest))
    compiled, args = owlad.jit(np.linalg.solve, "c"), arguments([("regular", n, n), ("any", n, 50)], 0)
    compiled(*args)
    assert_close(compiled(*args), np.linalg.solve(*args))
    assert [label for label in labels if label != "pick"] == called


GOOD = np.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 2]])
SINGULAR = np.array([[1.0, 2, 0], [2, 4, 0], [0, 0, 1]])


def spoiled(value, i=1, j=1):
    a = GOOD.copy()
    a[i, j] = value
    return a


NOT_FINITE = [spoiled(value, *at) for value in (np.nan, np.inf, -np.inf) for at in ((0, 0), (2, 2), (0, 2), (2, 0))]
AWKWARD = [SINGULAR, -GOOD, 0 * GOOD, spoiled(0.0), spoiled(0.5, 0, 2), spoiled(1e-14, 0, 2), *NOT_FINITE]

CHECKED = {
    "solve": lambda a: np.linalg.solve(a, np.ones(3)),
    "sides": lambda b: np.linalg.solve(GOOD, b),
    "inv": np.linalg.inv,
    "det": owlad.value_and_grad(np.linalg.det),
    "slogdet": lambda a: tuple(np.linalg.slogdet(a)),
    "slogdet_gradient": owlad.grad(lambda a: np.linalg.slogdet(a)[1]),
    "logdet": la.logdet,
    "cholesky": owlad.value_and_grad(lambda a: np.sum(np.linalg.cholesky(a))),
    "triangular": lambda a: la.solve_triangular(a, np.ones(3)),
    "unit_triangular": lambda a: la.solve_triangular(a, np.ones(3), lower=True, unit_diagonal=True),
    "triangular_sides": lambda b: la.solve_triangular(GOOD, b),
    "qr": lambda a: np.abs(np.linalg.qr(a).R),
    "qr_gradient": owlad.grad(lambda a: np.sum(np.linalg.qr(a).Q)),
    "expm": owlad.value_and_grad(lambda a: la.expm(a)[0, 1]),
}


@np.errstate(invalid="ignore")
def outcome(f, a):
    try:
        return f(a)
    except np.linalg.LinAlgError as error:
        return error


@pytest.mark.parametrize("name", CHECKED)
def test_what_is_refused_eagerly_is_refused_in_c(name, tmp_path):
    f = CHECKED[name]
    compiled, in_c, refusals = owlad.jit(f, "c"), exported(f, [GOOD], tmp_path, ["-O0"]), 0
    compiled(GOOD)
    graph = owlad.trace(f, GOOD)
    for a in AWKWARD:
        (status, results), got, expected = in_c(a), outcome(compiled, a), outcome(f, a)
        if isinstance(expected, Exception):
            assert (type(got), str(got)) == (type(expected), str(expected))
        else:
            assert_close(got, expected)
        # On plain arrays, some of NumPy's functions accept the NaN that owlad's ops refuse.
        if isinstance(outcome(graph, a), LinAlgError):
            refusals += 1
            assert status == FAILED
        else:
            assert status == 0
            assert_close(results, expected)
    assert refusals >= 3


def test_the_header_gives_the_status_only_where_it_can_occur():
    assert "It is 3" in owlad.trace(np.linalg.inv, GOOD).source("c")
    assert "It is 3" not in owlad.trace(np.sin, GOOD).source("c")


def test_one_bad_matrix_in_a_stack_fails_the_call():
    compiled = owlad.jit(la.inv, "c")
    compiled(np.stack([GOOD] * 3))
    with pytest.raises(LinAlgError, match="inv: a is singular"):
        compiled(np.stack([GOOD, GOOD, SINGULAR]))


@pytest.mark.parametrize("n", [3, 4, 6])
@pytest.mark.parametrize(("f", "gram"), [(la.inv, False), (la.chol, True)], ids=["inv", "chol"])
def test_c_accepts_no_singular_matrix_that_lapack_refuses(f, gram, n, tmp_path):
    """The two round in different orders, so a pivot that is 0 in one is only small in the other."""
    rng, in_c, refusals = np.random.default_rng(n), exported(f, [np.eye(n)], tmp_path), 0
    for _ in range(1000):
        left, right = rng.integers(-9, 10, (2, n, n - 1)).astype(float)
        a = left @ (left if gram else right).T
        try:
            f(a)
        except LinAlgError:
            refusals += 1
            assert in_c(a)[0] == FAILED
    assert refusals > 50


def test_a_badly_scaled_matrix_is_not_taken_for_a_singular_one(tmp_path):
    f, scales = lambda a: (la.inv(a), la.chol(a), la.det(a)), np.array([1e-100, 1, 1e100])
    a = scales[:, None] * GOOD * scales
    status, results = exported(f, [GOOD], tmp_path)(a)
    assert status == 0
    for got, expected in zip(results, f(a), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-12)


def test_lapack_decides_a_matrix_that_is_singular_to_working_precision():
    a, calls = np.array([[1.0, 1], [1, 1 + 2**-52]]), []
    counted = build_op("counted", lambda x: calls.append(1) or x, effect=True)
    for f in (la.inv, lambda a: la.inv(counted(a))):
        compiled = owlad.jit(f, "c")
        compiled(np.eye(2))
        calls.clear()
        assert_close(compiled(a), la.inv(a))
    assert calls == [1]


def expanded_det(a):
    """Leibniz's formula, which has no divisions."""
    rows = np.arange(len(a))
    orders = np.array(list(itertools.permutations(rows)))
    signs = np.linalg.det(np.eye(len(a))[orders]).round()
    return np.sum(signs * math.prod(a[row, orders[:, row]] for row in rows))


@pytest.mark.parametrize("n", [2, 5])
def test_one_export_gives_the_derivatives_of_det_at_every_rank(n, tmp_path):
    def derivatives(det):
        def f(a, e):
            return owlad.taylor(lambda t: det(a + t * e), 0.0, n), owlad.grad(det)(a), owlad.hessian(det)(a)

        return f

    rng = np.random.default_rng(0)
    e = rng.normal(size=(n, n))
    in_c = exported(derivatives(np.linalg.det), [np.eye(n), e], tmp_path, ["-O0"])
    for rank, noise in itertools.product(range(n + 1), [0, 1e-15, 1e-9, 1e-4]):
        a = rng.integers(-3, 4, (n, rank)) @ rng.integers(-3, 4, (rank, n)) / 4
        a = a + noise * (rank >= max(n - 3, 1)) * rng.normal(size=(n, n))
        status, results = in_c(a, e)
        assert status == 0
        # As it does eagerly, each order past the first may lose the two digits of GAP.
        orders = np.maximum(np.arange(n + 1), 1), 1, 2
        for got, expected, order in zip(results, derivatives(expanded_det)(a, e), orders, strict=True):
            assert np.all(np.abs(got - expected) <= 1e-14 * GAP ** (1 - order) * max(1, np.max(np.abs(expected))))


def test_cofactors_whose_partial_products_overflow(tmp_path):
    a = np.diag([1e200, 1e200, 1e-100, 1e-100, 1e-100])
    status, (cofactors,) = exported(owlad.grad(la.det), [np.eye(5)], tmp_path)(a)
    assert status == 0
    np.testing.assert_allclose(cofactors, np.diag(1e100 / np.diag(a)), rtol=1e-14)


def test_a_large_det_allows_three_zero_singular_values_or_as_many_as_it_was_traced_with(tmp_path):
    def f(a):
        return owlad.taylor(lambda t: la.det(a + t * np.eye(17)), 0.0, 4)

    matrices = [np.diag(1.0 * (np.arange(17) >= zeros)) for zeros in range(5)]
    compiled, narrow, wide = owlad.jit(f, "c"), *(exported(f, [matrices[i]], tmp_path, ["-O0"]) for i in (0, 4))
    for zeros, a in enumerate(matrices):
        expected = np.array([math.comb(17 - zeros, k - zeros) if k >= zeros else 0.0 for k in range(5)], float)
        assert_close([compiled(a), wide(a)[1]], [expected, expected])
        status, results = narrow(a)
        assert status == (FAILED if zeros > 3 else 0)
        if not status:
            assert_close(results, expected)


def test_qr_has_numpys_signs_at_zeros_and_at_extreme_scales(tmp_path):
    def f(a):
        return [
            tuple(np.linalg.qr(x, mode)) for x, mode in ((a, "reduced"), (a[:, :1], "complete"), (a[:2], "reduced"))
        ]

    in_c = exported(f, [GOOD], tmp_path)
    for a in (np.eye(3), -np.eye(3), np.eye(3)[::-1], 0 * GOOD, np.triu(-GOOD), 1e300 * GOOD, 1e-300 * GOOD):
        status, results = in_c(a)
        assert status == 0
        assert_close(results, flatten(f(a))[0], 1e-14)


def exact_expm(a):
    with mpmath.workdps(60):
        return np.array(mpmath.expm(mpmath.matrix(a.tolist())).tolist(), float)


def test_one_export_gives_expm_and_its_derivatives_at_every_norm(tmp_path):
    def f(a, e):
        return la.expm(a), owlad.taylor(lambda t: la.expm(a + t * e), 0.0, 3)[1:]

    e, zero = np.array([[0.3, -1], [0.7, 0.2]]), np.zeros((2, 2))
    in_c = exported(f, [zero, e], tmp_path)
    for a in (
        [[0, 0], [0, 0]],
        [[1e-9, 0], [2e-9, 0]],
        [[0, 900], [-900, 0]],
        [[-49, 24], [-64, 31]],
        [[90, 3], [1, 80]],
    ):
        a = np.array(a, float)
        # The first block row of this matrix's exponential is the series.
        series = np.split(exact_expm(np.kron(np.eye(4), a) + np.kron(np.eye(4, k=1), e))[:2], 4, axis=1)
        status, results = in_c(a, e)
        assert status == 0
        assert_close(results, [series[0], np.array(series[1:])], 1e-11)


def test_expm_keeps_the_slow_modes_of_a_stiff_triangular_matrix(tmp_path):
    in_c = exported(la.expm, [np.eye(2)], tmp_path)
    for a in ([[-1e12, 0], [0, -1]], [[-1e12, 1e12], [0, -1]], [[-1, 0], [1e8, -1e5]], [[1, 1e30], [0, -1]]):
        np.testing.assert_allclose(in_c(np.array(a))[1][0], exact_expm(np.array(a)), rtol=1e-13)
    assert in_c(np.diag([1e3, 0]))[0] == FAILED
