"""Eigenvalues and singular values, above all where they repeat."""

import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.special

import owlad
from owlad import linalg as la

RNG = np.random.default_rng(0)
TURN, WEIGHTS = np.linalg.qr(RNG.standard_normal((4, 4)))[0], RNG.standard_normal((4, 4))
REPEATED = {"exact": np.diag([1.0, 1, 2, 3]), "rounded": TURN @ np.diag([1.0, 1, 2, 3]) @ TURN.T}
MODES = pytest.mark.parametrize("mode", ["forward", "reverse"])
CLUSTERS = pytest.mark.parametrize("a", REPEATED.values(), ids=REPEATED)
VALUES = {
    "eigvalsh": np.linalg.eigvalsh,
    "eigh": lambda a: np.linalg.eigh(a)[0],
    "eigvals": lambda a: np.linalg.eigvals(a).real,
    "eig": lambda a: np.linalg.eig(a).eigenvalues.real,
    "svdvals": np.linalg.svdvals,
    "svd": lambda a: np.linalg.svd(a).S,
    "hermitian svd": lambda a: np.linalg.svd(a, hermitian=True, compute_uv=False),
}


@MODES
@CLUSTERS
@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_a_function_of_the_values_has_its_gradient_and_no_warning(name, a, mode, scale):
    gradient = owlad.jacobian(lambda a: np.sum((VALUES[name](scale * a) / scale) ** 3), mode=mode)(a)
    np.testing.assert_allclose(gradient, 3 * a @ a, atol=1e-12)


@CLUSTERS
@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize(
    "second",
    [
        owlad.hessian,
        lambda f: owlad.jacobian(owlad.grad(f), mode="reverse"),
        lambda f: lambda a: owlad.taylor(f, a, 2, WEIGHTS),
    ],
)
def test_a_second_derivative_of_repeated_values_warns(name, a, second):
    with pytest.warns(owlad.DerivativeWarning, match="expm, logm or sqrtm"):
        second(lambda a: np.sum((VALUES[name](a) - 1) ** 2))(a)


@MODES
@CLUSTERS
@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: owlad.jit(f, "numpy")])
def test_vectors_of_a_cluster_warn_even_if_their_adjoint_is_zero(a, mode, wrap):
    def entry_of_log(a):
        w, v = np.linalg.eigh(a)
        return (v * np.log(w) @ v.T)[0, 1]

    gradient = wrap(owlad.jacobian(entry_of_log, mode=mode))
    for _ in range(2):
        with pytest.warns(owlad.DerivativeWarning, match="eigh"):
            assert np.isfinite(gradient(a)).all()


@MODES
@CLUSTERS
@pytest.mark.parametrize(
    "top", [lambda a: np.linalg.eigh(a + a.T)[1][:, -1], lambda a: np.linalg.svd(a)[0][:, 0], lambda a: la.svd(a)[2][0]]
)
def test_a_vector_outside_the_cluster_is_right_and_quiet(a, mode, top):
    def f(a):
        return top(a) @ WEIGHTS @ top(a)

    step = 1e-6 * WEIGHTS
    slope = np.sum(owlad.jacobian(f, mode=mode)(a) * step)
    assert slope == pytest.approx((f(a + step) - f(a - step)) / 2, rel=1e-6)


@MODES
def test_the_polar_factor_keeps_its_sum_term(mode):
    def f(a):
        u, _, vt = la.svd(a)
        return np.sum(WEIGHTS * (u @ vt))

    with pytest.warns(owlad.DerivativeWarning):
        gradient = owlad.jacobian(f, mode=mode)(2 * np.eye(4))
    np.testing.assert_allclose(gradient, (WEIGHTS - WEIGHTS.T) / 4, atol=1e-14)


def test_a_cluster_that_earlier_rounding_has_split_is_still_one():
    with pytest.warns(owlad.DerivativeWarning):
        owlad.grad(lambda a: np.sum(WEIGHTS * np.linalg.eigh(a)[1]))(np.diag([1, 1 + 1e-13, 2, 3]))


def test_close_but_distinct_values_stay_coupled():
    slope = owlad.diff(lambda t: np.prod(np.linalg.eigh(np.diag([1, 1 + 2.0**-33]) + t * (1 - np.eye(2)))[1][:, 1]))(
        0.0
    )
    assert slope == pytest.approx(2.0**33)


@pytest.mark.parametrize("turn", [np.eye(4), TURN])
@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_defective_matrix_is_loud(turn, size):
    a = np.diag([1.0] * size + [3.0] * (4 - size)) + np.diag(np.arange(1, 4) < size, 1)
    with pytest.raises((owlad.DerivativeWarning, np.linalg.LinAlgError), match="defective"):
        owlad.grad(lambda a: np.sum(la.eigvals(a) ** 3).real)(turn @ a @ turn.T)


@pytest.mark.parametrize("factor", [lambda a: np.linalg.svd(a)[0], lambda a: np.linalg.qr(a, "complete")[0]])
def test_full_factors(factor):
    a = WEIGHTS[:, :2]
    owlad.check_grads(lambda a: factor(a)[:, :2], (a,))

    def projector(a):
        rest = factor(a)[:, 2:]
        return rest @ rest.T

    with pytest.warns(owlad.DerivativeWarning, match="not unique"):
        owlad.check_grads(projector, (a,))


def test_vectors_are_arrays_that_can_be_written_to():
    def f(a):
        v = np.linalg.eigh(a + a.T)[1]
        column = v[:, 0]
        column *= 2
        v[0, 1] = a[0, 0]
        assert isinstance(v, np.ndarray)
        return np.sum(WEIGHTS * v**2) + np.sum(v.T[[0, 2]] ** 4)

    assert owlad.value_and_grad(f)(WEIGHTS)[0] == pytest.approx(f(WEIGHTS))
    owlad.check_grads(f, (WEIGHTS,), order=1)


@pytest.mark.parametrize("a", [REPEATED["rounded"] + np.triu(WEIGHTS) / 9, np.array([[0.0, 1], [-1, 0]])])
def test_numpy_eig_has_numpy_dtypes(a):
    for wrap in (lambda f: f, lambda f: owlad.jit(f, "numpy")):
        got = wrap(lambda a: owlad.jvp(lambda a: tuple(np.linalg.eig(a)), (a,), (a,))[0])(a)
        for ours, theirs in zip(got, np.linalg.eig(a), strict=True):
            assert ours.dtype == theirs.dtype
            np.testing.assert_allclose(ours, theirs, atol=1e-13)


def test_hermitian_svd():
    def f(a):
        return tuple(np.linalg.svd(a + a.T, hermitian=True))

    for ours, theirs in zip(owlad.vjp(f, WEIGHTS)[0], f(WEIGHTS), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-13)
    owlad.check_grads(f, (WEIGHTS,), order=1)


@pytest.mark.parametrize("shape", [(9, 2), (2, 9), (3, 4), (4, 3)])
def test_complex_singular_vectors_follow_lapack_phases(shape):
    a = RNG.standard_normal(shape) + 1j * RNG.standard_normal(shape)
    owlad.check_grads(lambda a: tuple(la.svd(a)), (a,), order=1)


@pytest.mark.parametrize("name", ["expm", "logm", "sqrtm"])
@pytest.mark.parametrize(
    "a", [np.eye(4), np.eye(4) + np.eye(4, k=1), 30 * np.eye(4) + 9 * WEIGHTS, np.diag([1e-3, 1, 1, 90])]
)
def test_matrix_functions_are_smooth_at_repeated_eigenvalues(name, a):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # SciPy doubts its own accuracy on the block matrix.
        expected = getattr(scipy.linalg, name)(np.block([[a, WEIGHTS], [0 * a, a]]))[:4, 4:]
    slope = owlad.jvp(getattr(la, name), (a,), (WEIGHTS,))[1]
    np.testing.assert_allclose(slope, expected, atol=1e-11 * np.abs(expected).max())


def test_matrix_functions_at_high_order():
    b, k = np.array([[0.5, 1.0], [0.0, 0.5]]), np.arange(1, 41)
    powers = np.array([np.linalg.matrix_power(b, n) for n in k])
    factors = {
        la.expm: 1 / scipy.special.factorial(k),
        la.logm: -((-1.0) ** k) / k,
        la.sqrtm: scipy.special.binom(0.5, k),
    }
    for f, factor in factors.items():
        terms = owlad.taylor(f, np.eye(2) * (f is not la.expm), 40, b)[1:]
        np.testing.assert_allclose(terms, factor[:, None, None] * powers, rtol=1e-9)


def test_expm_of_a_batch_with_very_different_norms():
    stack = np.array([0.1 * WEIGHTS, -1e9 * np.eye(4), np.diag([1e8, 0, 0], 1) - np.eye(4)])
    gradients = owlad.vmap(owlad.grad(lambda a: np.trace(la.expm(a))))(stack)
    np.testing.assert_allclose(gradients, scipy.linalg.expm(stack).mT, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("name", ["sqrtm", "logm"])
def test_a_negative_eigenvalue_gives_a_complex_result(name):
    a, f = TURN @ np.diag([-1.0, 1, 2, 3]) @ TURN.T + WEIGHTS / 9, getattr(la, name)
    np.testing.assert_allclose(f(a), getattr(scipy.linalg, name)(a), atol=1e-12)
    step = 1e-6 * WEIGHTS
    np.testing.assert_allclose(owlad.jvp(f, (a,), (step,))[1], (f(a + step) - f(a - step)) / 2, atol=1e-12)
    with pytest.raises(np.linalg.LinAlgError, match="astype"):
        owlad.vmap(f)(a[None])
