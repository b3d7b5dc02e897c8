"""Solves, determinants, norms and linear matrix equations, beyond the op table's small samples."""

import itertools
import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import owlad
from owlad import linalg as la
from owlad.tracing.registry import NUMPY
from tests.maths.hard_cases import CASES


def draw(*shape, kind=float, seed=0):
    rng = np.random.default_rng([seed, *shape])
    return rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if kind is complex else 0)


KINDS = pytest.mark.parametrize("kind", [float, complex])


def test_all_of_numpy_linalg_is_reached():
    assert [name for name in np.linalg.__all__ if getattr(np.linalg, name) not in NUMPY] == ["LinAlgError"]


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("kind", ["det_solve", "spectral", "qr_cholesky", "norm_"])
def test_hard_derivatives(kind, mode):
    for case in (case for case in CASES if case.kind == kind or case.name.startswith(kind)):
        derivative = lambda x, case=case: case.f(np, x)  # noqa: E731
        for _ in range(case.order):
            derivative = owlad.jacobian(derivative, mode=mode)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", owlad.DerivativeWarning)
            got = derivative(np.array(case.x))
        assert np.allclose(got, case.expected, case.rtol, case.atol) or (caught and "loud" in case.need), case.name


def leibniz(a):
    n = len(a)
    return sum(np.linalg.det(np.eye(n)[list(p)]) * np.prod(a[range(n), p]) for p in itertools.permutations(range(n)))


@KINDS
@pytest.mark.parametrize(
    "values",
    [
        (3, 2, 1, 0),
        (3, 2, 0, 0),
        (3, 0, 0, 0),
        (0, 0, 0, 0),
        (3, 2, 1, 1e-9),
        (3, 2, 1e-7, 1e-12),
        (1, 1e-4, 1e-8, 1e-12),
        (1, 1e-5, 1e-5, 1e-11),
    ],
)
def test_det_at_every_rank_and_order(values, kind):
    u, _, vh = np.linalg.svd(draw(4, 4, kind=kind))
    a, direction = u * values @ vh, draw(4, 4, kind=kind, seed=1)
    expected = owlad.taylor(leibniz, a, 5, direction)
    np.testing.assert_allclose(owlad.taylor(la.det, a, 5, direction), expected, atol=1e-10)
    products = [owlad.hvp(lambda a, f=f: f(a).real)(a, direction) for f in (la.det, leibniz)]
    np.testing.assert_allclose(*products, atol=1e-11)


def test_det_of_a_batch_of_mixed_ranks():
    stack = np.array([draw(3, 3), np.ones((3, 3)), np.zeros((3, 3)), np.diag([1.0, 2, 0])])
    expected = [owlad.hessian(leibniz)(a) for a in stack]
    np.testing.assert_allclose(owlad.vmap(owlad.hessian(la.det))(stack), expected, atol=1e-12)
    compiled = owlad.jit(owlad.hessian(la.det), "numpy")
    np.testing.assert_allclose([compiled(a) for a in stack], expected, atol=1e-12)


@KINDS
@pytest.mark.parametrize(
    "f",
    [
        np.linalg.solve,
        lambda a, b: np.linalg.inv(a) @ b,
        lambda a, b: np.linalg.det(a)[..., None, None] * b,
        lambda a, b: la.solve(a @ a.conj().mT + np.eye(3), b, assume_a="pos"),
        lambda a, b: la.solve_triangular(a, b, "T", lower=True, unit_diagonal=True),
    ],
)
def test_many_small_matrices_agree_with_one_at_a_time(f, kind):
    a, b = draw(50, 3, 3, kind=kind), draw(3, 2, kind=kind)
    a[0] = np.eye(3)[[2, 0, 1]]
    both = owlad.value_and_grad(lambda a: np.sum(f(a, b).real ** 2))
    value, gradient = both(a)
    values, gradients = zip(*map(both, a), strict=True)
    assert value == pytest.approx(sum(values))
    np.testing.assert_allclose(gradient, gradients, rtol=1e-7, atol=1e-9)


@settings(max_examples=25)
@given(st.sampled_from([1, 2, 7, 13, 50]), st.sampled_from([float, complex]), st.booleans(), st.integers(0, 99))
def test_matrix_equations_and_their_adjoints(n, kind, stable, seed):
    a = draw(n, n, kind=kind, seed=seed) / n**0.5 * (0.2 if stable else 1)
    b, q = draw(n + 3, n + 3, kind=kind), draw(2, n, n, kind=kind)
    f = a - stable * np.eye(n)
    equations = [
        (lambda q: la.lyapunov(f, q), lambda x: f @ x + x @ f.conj().T, q),
        (lambda q: la.discrete_lyapunov(a, q), lambda x: x - a @ x @ a.conj().T, q),
        (lambda c: la.sylvester(a, b, c), lambda x: a @ x + x @ b, draw(n, n + 3, kind=kind)),
    ]
    for solve, operator, side in equations:
        x, pullback = owlad.vjp(solve, side)
        np.testing.assert_allclose(operator(x), side, atol=1e-12 * np.abs(x).max())
        (y,) = pullback(side)
        np.testing.assert_allclose(owlad.vjp(operator, x)[1](y)[0], side, atol=1e-12 * np.abs(y).max())


def test_stein_equation_with_poles_near_both_one_and_minus_one():
    poles = np.array([1 - 1e-9, -1 + 1e-9, 0.5])
    np.testing.assert_allclose(la.discrete_lyapunov(np.diag(poles), np.ones((3, 3))), 1 / (1 - np.outer(poles, poles)))


@pytest.mark.parametrize("shape", [(5, 5), (7, 4), (4, 7)])
@pytest.mark.parametrize("trans", [False, True])
@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_sparse_systems(shape, trans, form):
    a, b = draw(*shape), draw(shape[trans], kind=complex)
    inverse = np.linalg.pinv(a.T if trans else a)
    np.testing.assert_allclose(la.linsolve(form(a), b, trans), inverse @ b, atol=1e-12)
    np.testing.assert_allclose(owlad.jacobian(lambda b: la.linsolve(form(a), b, trans))(b.real), inverse, atol=1e-12)


@KINDS
@pytest.mark.parametrize("assume_a", ["gen", "sym", "her", "pos"])
@pytest.mark.parametrize("lower", [False, True])
def test_scipy_solve_reads_what_scipy_reads(assume_a, lower, kind):
    a, b = draw(3, 3, kind=kind) / 3, draw(3, 2, kind=kind)
    np.fill_diagonal(a, 4)
    expected = scipy.linalg.solve(a, b, lower=lower, assume_a=assume_a)
    np.testing.assert_allclose(la.solve(a, b, lower=lower, assume_a=assume_a), expected)


@pytest.mark.parametrize("f", [np.linalg.cholesky, np.linalg.eigvalsh])
def test_the_unread_triangle(f):
    a = np.array([[4.0, 2], [2, 10]])
    gradient = owlad.grad(lambda a: np.sum(np.sin(f(a))))
    symmetric = gradient(a)
    assert symmetric[0, 1] == symmetric[1, 0] != 0
    np.testing.assert_allclose(gradient(a + np.diag([np.nan], 1)), symmetric * [[1, 0], [2, 1]])


@pytest.mark.parametrize("order", [None, 1, 2, 3, 4, 0.5, -1, np.inf, -np.inf, "fro", "nuc"])
def test_norms_have_gradient_zero_at_zero(order):
    for shape in [(3,)] * (not isinstance(order, str)) + [(2, 3)] * (order not in (3, 4, 0.5)):
        value, gradient = owlad.value_and_grad(lambda x: np.linalg.norm(x, order))(np.zeros(shape))
        assert value == 0
        assert not gradient.any()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_p_norms_stay_in_range(scale):
    x = np.array([3.0, -4.0, 0.0])
    gradient = owlad.grad(lambda x: np.linalg.norm(x, 3))(scale * x)
    np.testing.assert_allclose(gradient, x * np.abs(x) / 91 ** (2 / 3))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.linalg.norm(x, keepdims=True),
        lambda x: np.linalg.norm(x, 1, (2, 0), keepdims=True),
        lambda x: np.linalg.norm(x, "nuc", (0, -1)),
        lambda x: np.linalg.norm(x[0, 0, 0]),
        lambda x: np.linalg.vector_norm(x, ord=3, axis=(0, 2), keepdims=True),
        lambda x: np.linalg.vector_norm(x, ord=-np.inf),
        lambda x: np.linalg.matrix_rank(x) * x[:, 0, 0],
        lambda x: np.linalg.matrix_rank(x[0], tol=1.5) * x[0],
        lambda x: np.linalg.cond(x, -2),
        lambda x: 1 / np.linalg.cond(0 * x),
        lambda x: np.linalg.qr(x, "r"),
        lambda x: np.linalg.pinv(x[0] @ x[0].T, hermitian=True),
        lambda x: np.linalg.lstsq(x[0], x[1, :, 0])[1],
        lambda x: np.linalg.lstsq(x[0].T, x[1, 0])[1],
        lambda x: np.linalg.tensorsolve((x[0, :, 0] + np.eye(3))[..., None], x[1, :, :1], axes=(0,)),
        lambda x: np.linalg.solve(x[:0, :, :3], x[0]),
        lambda x: np.linalg.inv(x[:, :0, :0]),
        lambda x: np.linalg.det(x[:, :0, :0]),
        lambda x: np.linalg.det(x[:0, :, :3]),
        lambda x: np.linalg.cholesky(x[:0, :, :3]),
        lambda x: np.linalg.eigh(x[0, :0, :0])[1],
        lambda x: np.linalg.eigvals(x[0, :0, :0]),
        lambda x: np.linalg.pinv(x[0, :0]),
        lambda x: np.linalg.qr(x[0, :, :0])[0],
    ],
)
def test_numpy_options_and_empty_arrays(f):
    x = draw(2, 3, 4)
    value, pullback = owlad.vjp(f, x)
    np.testing.assert_allclose(value, f(x), atol=1e-12, strict=True)
    slope = owlad.jvp(f, (x,), (np.cos(x),))[1]
    assert np.sum(pullback(value)[0] * np.cos(x)) == pytest.approx(np.sum(slope * value))


SINGULAR, EYE, TURN = np.ones((2, 2)), np.eye(2), np.array([[0.0, 1], [-1, 0]])
SQUARE = [
    la.inv,
    la.det,
    la.logdet,
    la.slogdet,
    la.chol,
    la.eig,
    la.eigvals,
    la.eigh,
    la.eigvalsh,
    la.expm,
    la.logm,
    la.sqrtm,
]


@pytest.mark.parametrize("f", [*SQUARE, la.qr, la.lq, la.lu, la.svd, la.svdvals, la.pinv])
def test_bad_matrices(f):
    for bad in (np.nan, np.inf):
        with pytest.raises(ValueError, match=f"^{f.__name__}: a contains NaN or inf"):
            f(np.diag([1, bad]))
    for shape in [(3,), (2, 3)][: 1 + (f in SQUARE)]:
        with pytest.raises(ValueError, match=f"^{f.__name__}: a must be a.* matrix"):
            f(np.ones(shape))
    for wrong in ("text", None, scipy.sparse.eye_array(2), np.eye(2, dtype=np.float16)):
        with pytest.raises(TypeError, match=f"^{f.__name__} "):
            f(wrong)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: la.linsolve(SINGULAR, EYE), "linsolve: a is singular"),
        (lambda: la.linsolve(TURN, EYE, typ="u"), "singular"),
        (lambda: la.linsolve(scipy.sparse.csr_array(SINGULAR), EYE), "singular"),
        (lambda: la.linsolve(EYE, [1, np.nan]), "b contains NaN"),
        (lambda: la.linsolve(np.ones((2, 1)), [1, np.nan]), "b contains NaN"),
        (lambda: la.linsolve(EYE, np.ones(3)), "b must have 2 rows"),
        (lambda: la.linsolve(EYE, EYE, typ="x"), "typ must be"),
        (lambda: la.cho_solve(EYE, EYE), "the pair"),
        (lambda: la.chol(EYE - 2 * SINGULAR), "a is not positive definite"),
        (lambda: la.chol(np.tile(-EYE, (99, 1, 1))), "a is not positive definite"),
        (lambda: la.logdet(np.diag([1, -1])), "negative determinant"),
        (lambda: la.logm(np.diag([1, 0])), "singular"),
        (lambda: la.lyapunov(TURN, EYE), "operator is singular"),
        (lambda: la.lyapunov(np.diag([2, -2]), EYE), "operator is singular"),
        (lambda: la.lyapunov(np.array([[1, 1, 3], [5, 2, 6], [-2, -1, -3]]), np.eye(3)), "singular"),
        (lambda: la.lyapunov(EYE, np.eye(3)), "q must have the shape"),
        (lambda: la.lyapunov(EYE, np.full((2, 2), np.inf)), "q contains NaN or inf"),
        (lambda: la.discrete_lyapunov(TURN, EYE), "operator is singular"),
        (lambda: la.discrete_lyapunov(np.diag([3, 1 / 3]), EYE, "direct"), "operator is singular"),
        (lambda: la.discrete_lyapunov(TURN, EYE, "bilinear"), "operator is singular"),
        (lambda: la.discrete_lyapunov(EYE, EYE, "fast"), "solver must be"),
        (lambda: la.sylvester(TURN, TURN, EYE), "operator is singular"),
        (lambda: la.sylvester(EYE, np.diag([1, np.nan]), EYE), "b contains NaN"),
        (lambda: la.sylvester(EYE, np.eye(3), EYE), "c must have shape"),
        (lambda: la.norm(EYE, 3), "no order for matrices"),
        (lambda: la.matrix_power(EYE, 0.5), "must be an integer"),
        (lambda: owlad.grad(lambda a: la.qr(a)[0][0, 1])(SINGULAR), "rank deficient"),
        (lambda: owlad.grad(lambda a: la.slogdet(a)[1])(SINGULAR), "slogdet: a is singular"),
        (lambda: owlad.grad(lambda a: la.sqrtm(a)[0, 0])(np.diag([1.0, 0])), "no derivative"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(owlad.OwladError, match=message), warnings.catch_warnings():
        warnings.simplefilter("ignore", scipy.linalg.LinAlgWarning)
        call()


def test_a_huge_gramian_of_a_stable_chain_is_not_taken_for_singular():
    a = -np.eye(30) + 3 * np.eye(30, k=1)
    expected = scipy.linalg.solve_continuous_lyapunov(a, np.eye(30))
    np.testing.assert_allclose(la.lyapunov(a, np.eye(30)), expected, rtol=1e-10)
    np.testing.assert_allclose(la.sylvester(a, a.T, np.eye(30)), expected, rtol=1e-10)
