"""The forms of `scipy.linalg`, against SciPy across their options."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
import scipy.linalg as sl

import owlad
from owlad.errors import BranchError, DerivativeWarning, UnsupportedError
from owlad.scipy import linalg
from owlad.scipy.frame.coverage import covered_names
from tests.scipy.agreement import agrees, needs_scipy, random
from tests.shared import ROOT

both_fields = pytest.mark.parametrize("dtype", [float, complex])


def dominant(n=3, dtype=float, seed=0):
    """Either triangle gives a positive definite matrix, and the two differ."""
    a = random(n, n, dtype=dtype, seed=seed)
    return a - np.diag(np.diag(a)) + np.diag(2 * n + np.arange(n))


@both_fields
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize(
    "assume_a",
    ["gen", "sym", "her", "pos"]
    + [pytest.param(x, marks=needs_scipy(1, 15)) for x in ("diagonal", "tridiagonal", "upper triangular", "banded")],
)
def test_solve(assume_a, lower, dtype):
    options = {"assume_a": assume_a, "lower": lower, "transposed": lower and dtype is float}
    agrees(sl.solve, lambda f, a, b: f(a, b, **options), dominant(4, dtype), random(4, 2))


@pytest.mark.parametrize(
    ("original", "call"),
    [
        (sl.solve, lambda f, a: f(a, [1.0, 2.0, 3.0], assume_a="pos")),
        (sl.solve, lambda f, a: f(a, [1.0, 2.0, 3.0], assume_a="sym", lower=True)),
        (sl.cholesky, lambda f, a: f(a)),
        (sl.eigvalsh, lambda f, a: f(a)),
        (sl.eigh, lambda f, a: f(a, a @ a + np.eye(3), lower=False)),
        (sl.pinvh, lambda f, a: f(a)),
    ],
)
def test_the_triangle_that_is_not_read_has_no_derivative_at_a_symmetric_matrix(original, call):
    agrees(original, call, dominant() + dominant().T)


SQUARE = [
    (sl.inv, {}),
    pytest.param(sl.inv, {"assume_a": "pos", "lower": True}, marks=needs_scipy(1, 17)),
    (sl.det, {}),
    (sl.cholesky, {}),
    (sl.cholesky, {"lower": True}),
    (sl.lu_factor, {}),
    (sl.pinvh, {"lower": False, "return_rank": True}),
    (sl.eig, {}),
    (sl.eig, {"right": False}),
    (sl.eigvals, {}),
    (sl.eigvalsh, {"subset_by_value": [9.5, 100]}),
    (sl.fractional_matrix_power, {"t": -2}),
    *[(f, {}) for f in (sl.expm, sl.logm, sl.cosm, sl.sinm, sl.tanm, sl.coshm, sl.sinhm)],
    pytest.param(sl.sqrtm, {}, marks=needs_scipy(1, 16)),  # Before that, it gave another precision.
]


@both_fields
@pytest.mark.parametrize(("original", "options"), SQUARE)
def test_functions_of_a_square_matrix(original, options, dtype):
    a = dominant(4, dtype)
    agrees(original, lambda f, a: f(a, **options), a[::-1] if original is sl.lu_factor else a)


@both_fields
@pytest.mark.parametrize("shape", [(4, 3), (2, 3), (3, 3)])
@pytest.mark.parametrize(
    ("original", "options"),
    [
        (sl.qr, {"mode": "economic"}),
        (sl.qr, {"mode": "r"}),
        (sl.qr, {"mode": "economic", "pivoting": True, "lwork": 100}),
        (sl.lu, {}),
        (sl.lu, {"permute_l": True}),
        (sl.lu, {"p_indices": True}),
        (sl.svd, {"full_matrices": False}),
        (sl.svd, {"compute_uv": False, "lapack_driver": "gesvd"}),
        (sl.svdvals, {}),
        (sl.polar, {}),
        (sl.polar, {"side": "left"}),
        (sl.pinv, {}),
        (sl.pinv, {"rtol": 0.5, "return_rank": True}),
        (sl.norm, {"ord": "nuc"}),
        (sl.norm, {"ord": 3, "axis": 0, "keepdims": True}),
    ],
)
def test_functions_of_any_matrix(original, options, shape, dtype):
    agrees(original, lambda f, a: f(a, **options), random(*shape, dtype=dtype))


@pytest.mark.parametrize("original", [sl.qr, sl.svd])
def test_full_factors_are_the_default(original):
    agrees(original, lambda f, a: f(a), random(4, 3))


@pytest.mark.parametrize("original", [sl.det, sl.cholesky, sl.eigh, sl.eigvals, sl.lu_factor, sl.polar, sl.tanhm])
def test_single_precision(original):
    agrees(original, lambda f, a: f(a / 8), dominant().astype(np.float32), order=0, tolerance=1e-4)


@needs_scipy(1, 16)
@pytest.mark.parametrize("original", [sl.cholesky, sl.eigvalsh, sl.eigvals, sl.lu_factor, sl.polar, sl.pinv, sl.qr])
def test_stacks(original):
    agrees(original, lambda f, a: f(a), np.stack([dominant(), dominant(seed=1)]))


@both_fields
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lower": False, "driver": "evd"},
        {"subset_by_index": [1, 2]},
        {"subset_by_value": [-np.inf, 9.5], "driver": "evx"},
    ],
)
def test_eigh(options, dtype):
    agrees(sl.eigh, lambda f, a: f(a, **options), dominant(4, dtype), order=0)
    # The signs that the default driver gives depend on rounding, which would spoil finite differences.
    agrees(sl.eigh, lambda f, a: [x**2 for x in f(a, **options)], dominant(4, dtype))


@both_fields
@pytest.mark.parametrize("type", [1, 2, 3])
@pytest.mark.parametrize("options", [{}, {"lower": False}, {"subset_by_index": [0, 1]}, {"eigvals_only": True}])
def test_generalised_eigh(options, type, dtype):
    agrees(sl.eigh, lambda f, a, b: f(a, b, type=type, **options), random(4, 4, dtype=dtype), dominant(4, dtype))


def test_a_subset_by_value_in_a_batch():
    lowest = owlad.vmap(lambda a: linalg.eigvalsh(a, subset_by_value=(0, 2.5)))
    np.testing.assert_allclose(lowest(np.stack([np.diag([1.0, 3.0]), np.diag([2.0, 4.0])])), [[1], [2]])
    with pytest.raises(BranchError, match="Use subset_by_index"):
        lowest(np.stack([np.diag([1.0, 3.0]), np.eye(2)]))


@pytest.mark.parametrize("eigh", [linalg.eigh, np.linalg.eigh])
def test_compiling_eigenvectors_gives_no_warning(eigh):
    gradient = owlad.grad(lambda a: np.sum(eigh(a)[1] ** 4))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        np.testing.assert_allclose(owlad.jit(gradient)(dominant(5)), gradient(dominant(5)))
    assert caught == []


def test_generalised_and_left_eigenvectors():
    a, b = np.diag([1.0, -4.0, 6.0]) + 0.3 * random(3, 3), dominant()
    agrees(sl.eig, lambda f, a: f(a, left=True), a)
    agrees(sl.eig, lambda f, a, b: f(a, b, left=True), a, b, order=2)
    agrees(sl.eigvals, lambda f, a, b: f(a, b), random(5, 5), dominant(5))
    agrees(sl.eig, lambda f, a, b: f(a, b, left=True), random(5, 5), dominant(5), order=0)


def test_a_complex_generalised_eigenvector_warns_only_if_it_is_differentiated():
    def pairs(k):
        return linalg.eig([[0.0, k], [-1.0, 0.0]], np.eye(2))

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert owlad.diff(lambda k: abs(pairs(k)[0][0]))(4.0) == pytest.approx(0.25)
    with pytest.warns(DerivativeWarning, match="not unique"):
        owlad.grad(lambda k: pairs(k)[1][0, 0].real)(4.0)


@both_fields
@pytest.mark.parametrize("trans", [0, 1, 2])
@pytest.mark.parametrize("changed", [False, True])
def test_lu_solve(trans, changed, dtype):
    def call(f, a, b):
        lu, piv = linalg.lu_factor(a)
        return f((2 * lu if changed else lu, piv), b, trans)

    agrees(sl.lu_solve, call, dominant(4, dtype)[[2, 0, 3, 1]], random(4), order=2 if trans == 1 else 1)


def test_lu_solve_reads_the_factors_and_pivots_that_it_is_given():
    def call(f, a):
        lu, piv = linalg.lu_factor(a)
        first = f((lu, piv[::-1]), np.arange(3.0))
        lu[0, 0] += 1
        return first, f((lu, piv), np.arange(3.0))

    agrees(sl.lu_solve, call, dominant())


def test_lu_solve_factorises_once_and_does_not_differentiate_the_factors(monkeypatch):
    def f(a):
        factors = linalg.lu_factor(a)
        return linalg.lu_solve(factors, linalg.lu_solve(factors, np.ones(3))).sum()

    expected = owlad.hessian(lambda a: np.linalg.solve(a @ a, np.ones(3)).sum())(dominant())
    calls, getrf = [], sl.lapack.dgetrf
    monkeypatch.setattr(sl.lapack, "dgetrf", lambda a: calls.append(a) or getrf(a))
    np.testing.assert_allclose(owlad.hessian(f)(dominant()), expected, atol=1e-14)
    assert len(calls) == 1
    monkeypatch.delattr(sl.blas, "dtrsm")
    owlad.grad(f)(dominant())


@both_fields
@pytest.mark.parametrize("lower", [False, True])
def test_cholesky_and_triangular_solves(lower, dtype):
    a, b = dominant(3, dtype), random(3, 2)
    agrees(sl.cho_solve, lambda f, a, b: f(linalg.cho_factor(a, lower), b), a, b)
    agrees(sl.solve_triangular, lambda f, a, b: f(a, b, "C", lower, unit_diagonal=lower), a, b)


@pytest.mark.parametrize("driver", [None, "gelsy"])
@pytest.mark.parametrize(("a", "b"), [((5, 2), (5,)), ((5, 2), (5, 3)), ((2, 4), (2,))])
def test_lstsq(a, b, driver):
    agrees(sl.lstsq, lambda f, a, b: f(a, b, lapack_driver=driver), random(*a), random(*b))


def test_polar_is_smooth_at_repeated_singular_values():
    agrees(sl.polar, lambda f, a: f(a), np.eye(3), order=3)


@pytest.mark.parametrize(
    ("original", "call"),
    [
        (sl.solve, lambda f, a, b: f(a[0, 0], b[0])),
        (sl.solve_sylvester, lambda f, a, b: f(a, b[:2, :2], b[:, :2])),
        (sl.solve_continuous_lyapunov, lambda f, a, b: f(a, b)),
        (sl.solve_discrete_lyapunov, lambda f, a, b: f(a, b, method="bilinear")),
        (sl.solve_continuous_are, lambda f, a, b: f(b, a[:, :2], a @ a.T, np.eye(2))),
        (sl.solve_discrete_are, lambda f, a, b: f(b, a[:, :2], a @ a.T, np.eye(2), balanced=False)),
        (sl.expm_frechet, lambda f, a, b: f(a / 9, b)),
        (sl.fractional_matrix_power, lambda f, a, b: f(a, b[0, 0]).real),
        (sl.orthogonal_procrustes, lambda f, a, b: f(a[:, :2], b[:, :2])),
        (sl.block_diag, lambda f, a, b: f(a, b[0], [[b[1, 1], 2.0]])),
        (sl.khatri_rao, lambda f, a, b: f(a, b[:2])),
        (sl.diagsvd, lambda f, a, b: (f(a[0], 3, 4), f(b[0], 5, 3))),
    ],
)
def test_functions_of_two_matrices(original, call):
    agrees(original, call, dominant(), random(3, 3))


@both_fields
@pytest.mark.parametrize(
    ("original", "call"),
    [
        (sl.toeplitz, lambda f, c, r: (f(c), f(c, r[:2]), f([c[0], 1.0], r))),
        (sl.hankel, lambda f, c, r: (f(c), f(c, r[:2]))),
        (sl.circulant, lambda f, c, r: f(c)),
        (sl.companion, lambda f, c, r: f(c)),
        (sl.matmul_toeplitz, lambda f, c, r: (f(c, r), f((c, r[:2]), np.outer(r[:2], c)))),
        (sl.solve_toeplitz, lambda f, c, r: (f(c, r), f((c, r), np.outer(r, c[:2])))),
    ],
)
def test_structured_matrices(original, call, dtype):
    agrees(original, call, random(4, dtype=dtype) + np.array([5, 0, 0, 0]), random(4, dtype=dtype, seed=1))


def test_an_exported_module_finds_the_ops_in_a_new_process():
    source = owlad.trace(lambda a: linalg.polar(a)[0], dominant()).source("numpy")
    assert "polar_hint" in source
    subprocess.run([sys.executable, "-c", source], cwd=ROOT, check=True)


def test_all_of_owlads_linalg_is_covered():
    shared = set(owlad.linalg.__all__) & set(sl.__all__)
    assert shared <= set(covered_names()["scipy.linalg"])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: linalg.qr(a, mode="raw"), UnsupportedError, "mode='raw'.*economic"),
        (lambda a: linalg.svd(a, lapack_driver="gesvd"), UnsupportedError, "gesvd"),
        (lambda a: linalg.eig(a, homogeneous_eigvals=True), UnsupportedError, "homogeneous_eigvals"),
        (lambda a: linalg.schur(a), UnsupportedError, r"(?s)scipy\.linalg\.schur.*Use owlad\.scipy\.linalg\.eig"),
        (lambda a: linalg.lu_factor(a[:2]), UnsupportedError, "not square"),
        (lambda a: linalg.lu_solve((a, [0, 1, 7]), a), ValueError, "piv must hold"),
        (lambda a: linalg.solve(a, a, assume_a="sparse"), ValueError, "assume_a"),
        (lambda a: linalg.eigh(a, driver="gvd"), ValueError, "driver"),
        (lambda a: linalg.eigh(a, subset_by_index=[1, 3]), ValueError, "(?i)subset_by_index|indices"),
        (lambda a: linalg.eigvals(a, 0 * a), np.linalg.LinAlgError, "b is singular"),
        (lambda a: linalg.polar(a * [1, 1, 0])[0], np.linalg.LinAlgError, "rank deficient"),
        (lambda a: linalg.solve_toeplitz(0 * a[0], a), np.linalg.LinAlgError, "minor is singular"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        owlad.jacobian(call)(dominant())
