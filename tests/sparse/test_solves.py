"""Solves and eigenvalues with traced sparse matrices, against the same computed densely."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

import owlad
from owlad.errors import ArgumentError, ConvergenceError, LinAlgError, ShapeError, UnsupportedError
from owlad.scipy import sparse
from owlad.scipy.sparse import linalg
from owlad.sparse import factors
from owlad.sparse.patterns import diagonal_pattern

N = 6
POINT, LOAD = 1 + np.sin(np.arange(N)) / 2, np.cos(np.arange(N))
TIGHT = {"rtol": 1e-13}


def rod(x, skew=0.0, sp=sparse):
    return sp.diags_array([-x[1:] + skew * x[:-1], 3 * x + 1, -x[1:]], offsets=[-1, 0, 1], format="csc")


def dense_rod(x, skew=0.0):
    return np.diag(-x[1:] + skew * x[:-1], -1) + np.diag(3 * x + 1) + np.diag(-x[1:], 1)


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-7, atol=1e-9)


def check(f, reference, backend="numpy"):
    """Two scalar functions agree in every mode, to third order, in a batch and compiled."""
    direction, gradient = np.arange(1.0, N + 1), owlad.grad(reference)
    assert_close(owlad.value_and_grad(f)(POINT)[0], reference(POINT))
    assert_close(owlad.hessian(f)(POINT), owlad.hessian(reference)(POINT))
    twice = [owlad.grad(lambda x, g=g: owlad.grad(g)(x) @ direction)(POINT) for g in (f, reference)]
    assert_close(*twice)
    assert_close(*[owlad.taylor(lambda t, g=g: g(POINT + t * direction / 9), 0.0, 3) for g in (f, reference)])
    points = np.stack([POINT, POINT + 0.1])
    assert_close(owlad.vmap(owlad.grad(f))(points), [gradient(x) for x in points])
    compiled = owlad.jit(owlad.grad(f), backend)
    for x in [*points, POINT * 1.2]:
        assert_close(compiled(x), gradient(x))


def operator(x, skew=0.0, module=linalg):
    matrix = dense_rod(x, skew)
    return module.LinearOperator((N, N), lambda v: matrix @ v)


class Subclass(scipy.sparse.linalg.LinearOperator):
    def __init__(self, x):
        super().__init__(float, (N, N))
        self.x = x

    def _matvec(self, v):
        return rod(self.x, 0.5) @ v


def incomplete(x, b):
    a = rod(x, 0.5)
    return linalg.gmres(a, b, M=linalg.LinearOperator(a.shape, linalg.spilu(a, drop_tol=0.1).solve), **TIGHT)[0]


GENERAL = {
    "spilu": incomplete,
    "spsolve": lambda x, b: linalg.spsolve(rod(x, 0.5), b),
    "splu": lambda x, b: linalg.splu(rod(x, 0.5).T.tocsc()).solve(b, "T"),
    "factorized": lambda x, b: linalg.factorized(rod(x, 0.5))(b),
    "linsolve": lambda x, b: owlad.linalg.linsolve(rod(x, 0.5).T, b, trans=True),
    "SciPy's names": owlad.traceable(lambda x, b: scipy.sparse.linalg.spsolve(rod(x, 0.5, scipy.sparse), b)),
    "gmres": lambda x, b: linalg.gmres(rod(x, 0.5), b, x0=x, **TIGHT)[0],
    "bicgstab": lambda x, b: linalg.bicgstab(dense_rod(x, 0.5), b, **TIGHT)[0],
    "cgs": lambda x, b: linalg.cgs(rod(x, 0.5), b, **TIGHT)[0],
    "gcrotmk": lambda x, b: linalg.gcrotmk(rod(x, 0.5), b, m=8, **TIGHT)[0],
    "sparse sides": lambda x, b: linalg.spsolve(rod(x, 0.5), sparse.diags_array(b, format="csc")).sum(axis=1),
    "operator": lambda x, b: linalg.gmres(operator(x, 0.5), b, **TIGHT)[0],
    "subclass": lambda x, b: linalg.lgmres(Subclass(x), b, **TIGHT)[0],
    "linsolve of an operator": lambda x, b: owlad.linalg.linsolve(2 * operator(x, 0.5).T, 2 * b, trans=True),
}
SYMMETRIC = {
    "cg": lambda x, b: linalg.cg(rod(x), b, M=sparse.diags_array(1 / rod(x).diagonal()), **TIGHT)[0],
    "minres": lambda x, b: linalg.minres(linalg.aslinearoperator(rod(x)), b, **TIGHT)[0],
    "sum of operators": lambda x, b: linalg.cg(x[0] * operator(x) + operator(x), b * (1 + x[0]), **TIGHT)[0],
    "cg by SciPy's names": owlad.traceable(
        lambda x, b: scipy.sparse.linalg.cg(operator(x, module=scipy.sparse.linalg), b, **TIGHT)[0]
    ),
}


@pytest.mark.parametrize("name", [*GENERAL, *SYMMETRIC])
def test_solves(name):
    solve, skew = (GENERAL | SYMMETRIC)[name], 0.5 * (name in GENERAL)
    check(
        lambda x: np.sum(solve(x, LOAD * x) ** 3),
        lambda x: np.sum(np.linalg.solve(dense_rod(x, skew), LOAD * x) ** 3),
        "auto" if name == "spsolve" else "numpy",
    )


@pytest.mark.parametrize(("lower", "unit"), [(True, False), (False, True)])
def test_triangular_solves(lower, unit):
    options = {"lower": lower, "unit_diagonal": unit}
    check(
        lambda x: np.sum(linalg.spsolve_triangular(rod(x, 0.5), LOAD, **options) ** 2),
        lambda x: np.sum(owlad.linalg.solve_triangular(dense_rod(x, 0.5), LOAD, **options) ** 2),
    )


def test_least_squares():
    check(
        lambda x: np.sum(owlad.linalg.linsolve(rod(x, 0.5)[:, :4], LOAD) ** 2),
        lambda x: np.sum(owlad.linalg.linsolve(dense_rod(x, 0.5)[:, :4], LOAD) ** 2),
    )


def test_a_constant_matrix_with_a_traced_side():
    a, expected = rod(POINT, 0.5, scipy.sparse), np.linalg.inv(dense_rod(POINT, 0.5))
    theirs, preconditioner = scipy.sparse.linalg.splu(a), linalg.LinearOperator(a.shape, linalg.spilu(a).solve)
    for f in (
        linalg.splu(a).solve,
        linalg.factorized(a),
        owlad.traceable(lambda b: theirs.solve(b)),
        lambda b: linalg.spsolve(a, b),
        lambda b: linalg.gmres(a, b, M=preconditioner, **TIGHT)[0],
    ):
        assert_close(owlad.jacobian(f, mode="reverse")(LOAD), expected)


def stepped(x, varying):
    solve = linalg.factorized(rod(x))

    def step(i, u):
        return linalg.spsolve(rod(x + u**2), u) if varying else solve(u)

    return owlad.fori_loop(0, 5, step, LOAD * x).sum()


@pytest.fixture
def factorisations(monkeypatch):
    calls, splu = [], scipy.sparse.linalg.splu
    linalg.splu, linalg.factorized  # noqa: B018 (The forms must first be registered for the real function.)
    monkeypatch.setattr(scipy.sparse.linalg, "splu", lambda *args, **kw: calls.append(1) or splu(*args, **kw))
    return calls


@pytest.mark.parametrize("name", ["spsolve", "splu", "factorized", "linsolve"])
def test_one_factorisation_serves_every_derivative(name, factorisations):
    def f(x):
        return np.sum(GENERAL[name](x, LOAD * x) ** 3)

    compiled = owlad.jit(owlad.hessian(f), "numpy")
    compiled(POINT + 1)
    for derivative in (owlad.grad(f), owlad.hessian(f), compiled, lambda x: owlad.taylor(lambda t: f(x + t), 0.0, 5)):
        factorisations.clear()
        derivative(POINT)
        assert len(factorisations) == 1


@pytest.mark.parametrize(("varying", "count"), [(False, 1), (True, 5)])
def test_solves_in_a_compiled_loop(varying, count, factorisations):
    def reference(x):
        u = LOAD * x
        for _ in range(5):
            u = np.linalg.solve(dense_rod(x + varying * u**2), u)
        return u.sum()

    compiled = owlad.jit(owlad.grad(lambda x: stepped(x, varying)))
    compiled(POINT + 1)
    factorisations.clear()
    assert_close(compiled(POINT), owlad.grad(reference)(POINT))
    assert len(factorisations) == count


def test_a_matrix_as_a_carry_and_in_a_checkpoint():
    def f(x):
        a = owlad.fori_loop(0, 3, lambda i, a: a * x[i], rod(x))
        return owlad.checkpoint(lambda b: linalg.spsolve(a, b))(x).sum()

    check(f, lambda x: np.linalg.solve(dense_rod(x) * np.prod(x[:3]), x).sum())


@pytest.mark.parametrize(("options", "kept"), [({"which": "LA"}, slice(4, 6)), ({"sigma": 0.0}, slice(2))])
def test_eigenpairs(options, kept):
    def summary(w, v):
        return w @ np.array([1, 2.0]) + np.sum((LOAD @ v) ** 2)

    def reference(x):
        w, v = np.linalg.eigh(dense_rod(x) / np.sqrt(np.outer(x + 1, x + 1)))
        return summary(w[kept], v[:, kept] / np.sqrt(x + 1)[:, None])

    check(lambda x: summary(*linalg.eigsh(rod(x), 2, sparse.diags_array(x + 1), **options)), reference)


@pytest.mark.parametrize("sigma", [None, 4.1])
@pytest.mark.parametrize("which", ["LM", "SM", "LA", "SA"])
def test_eigenvalues_come_in_scipys_order(which, sigma):
    def f(x):
        return linalg.eigsh(
            rod(x) - 3.5 * sparse.eye_array(N), 3, None, sigma and sigma - 3.5, which, return_eigenvectors=False
        )

    assert_close(owlad.vjp(f, POINT)[0], f(POINT))


@pytest.mark.parametrize("name", ["spsolve", "cg", "eigsh"])
def test_nothing_is_dense(name):
    n = 20_000
    solves = {
        "spsolve": lambda a: linalg.spsolve(a @ a, np.ones(n)),
        "cg": lambda a: linalg.cg(a, np.ones(n))[0],
        "eigsh": lambda a: linalg.eigsh(a + sparse.diags_array(np.arange(1.0 * n)), 1, sigma=0)[1],
    }
    tracemalloc.start()
    try:
        product = owlad.hvp(lambda x: np.sum(solves[name](rod(x)) ** 3))(np.ones(n), np.ones(n))
        assert tracemalloc.get_traced_memory()[1] < n * n / 4
    finally:
        tracemalloc.stop()
    assert np.isfinite(product).all()


@pytest.mark.parametrize("f", [lambda a, b: a @ b, linalg.spsolve, lambda a, b: b[0] * (b.T @ a @ a)[0, :2]])
def test_the_pattern_of_a_jacobian_is_exact_for_separate_blocks(f):
    def g(x):
        return f(sparse.block_diag([rod(x[:2], 0.5), rod(x[2:4], 0.5)], "csr"), x[4:].reshape(4, 2))

    x = 1 + np.sin(np.arange(12.0)) / 2
    np.testing.assert_array_equal(owlad.sparsity(g, x).toarray(), owlad.jacobian(g)(x).reshape(-1, 12) != 0)


def test_a_sparse_hessian_through_products():
    def f(x):
        return np.sum((rod(x) @ x) ** 2)

    hessian = owlad.sparse_hessian(f)(POINT)
    assert hessian.nnz == 5 * N - 6
    assert_close(hessian.toarray(), owlad.hessian(f)(POINT))


def unsupported_rod(x):
    difference = scipy.sparse.eye_array(N, N + 1) - scipy.sparse.eye_array(N, N + 1, k=1)
    return difference.T @ sparse.diags_array(x) @ difference


@pytest.mark.parametrize(("method", "is_preconditioned"), [("gmres", True), ("bicgstab", True), ("bicgstab", False)])
def test_the_adjoint_of_strong_convection_converges(method, is_preconditioned):
    line = scipy.sparse.diags_array([-11.0, 12.0, -1.0], offsets=[-1, 0, 1], shape=(30, 30))
    a = scipy.sparse.kronsum(line, line, "csc")

    def probe(b):
        factors = linalg.spilu(a * (1 + 0 * b[0]))
        m = linalg.LinearOperator(a.shape, lambda v: factors.solve(v)) if is_preconditioned else None
        return getattr(linalg, method)(a, b, M=m, rtol=1e-10)[0][-5]

    assert_close(owlad.grad(probe)(np.ones(900)), scipy.sparse.linalg.spsolve(a.T, np.eye(900)[-5]))


def test_a_fine_beam_is_not_singular():
    n = 15_000
    curvature = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n))
    bending, mode = (curvature @ curvature).tocsc(), np.sin(np.pi * np.arange(1, n + 1) / (n + 1))
    load = (2 * np.sin(np.pi / 2 / (n + 1))) ** 4 * mode
    value, slope = owlad.jvp(lambda e: linalg.spsolve(bending * e, load), (1.0,), (1.0,))
    np.testing.assert_allclose([value, -slope], [mode, mode], atol=0.05)  # The condition number is 10¹⁶.


def test_a_constant_matrix_may_be_singular_but_for_rounding():
    a, u = unsupported_rod(POINT * np.pi), np.sin(np.arange(N + 1))
    assert_close(np.diff(owlad.linalg.linsolve(a, a @ u)), np.diff(u))


def test_newtons_method_in_a_compiled_loop():
    a = rod(POINT, 0.5, scipy.sparse)

    def root(x):
        def step(i, u):
            return u - linalg.spsolve(a + sparse.diags_array(3 * u**2), a @ u + u**3 - x)

        return owlad.fori_loop(0, 12, step, 0 * x)

    expected = np.linalg.solve((a.toarray() + np.diag(3 * root(LOAD) ** 2)).T, np.ones(N))
    assert_close(owlad.jit(owlad.grad(lambda x: root(x).sum()))(LOAD), expected)


def test_all_solves_share_one_bound_on_earlier_factors(monkeypatch):
    monkeypatch.setattr(factors, "KEPT_ENTRIES", 20_000)
    keepers = [factors.Factors(diagonal_pattern(N)) for _ in range(5)]
    for i in range(20):
        for keeper in keepers:
            assert_close(keeper.of(POINT + i, "splu").solve(LOAD), LOAD / (POINT + i))
    assert sum(len(keeper._kept) - 1 for keeper in keepers) <= 10


def test_threads_share_factors():
    solve = owlad.jit(owlad.grad(lambda x: linalg.spsolve(sparse.diags_array(x), LOAD).sum()), "numpy")
    points = POINT + np.arange(40)[:, None] % 7
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(solve, points)), -LOAD / points**2)


def test_eigsh_starts_from_v0():
    def top(x, v0):
        return linalg.eigsh(sparse.diags_array(x), 1, v0=v0, ncv=3)[0][0]

    x = np.arange(1.0, 31)
    assert_close(owlad.grad(top)(x, np.ones(30)), x == 30)
    assert_close(owlad.grad(top)(x, 1.0 * (x <= 20)), x == 20)  # No iterate leaves the first 20 axes.


def test_bad_scaling_is_not_singular():
    def f(x):
        a = unsupported_rod(x).tolil()
        a[0, 0] += 1e30
        scales = scipy.sparse.diags_array(10.0 ** (20 * (np.arange(N + 1) % 3)))
        return (scales @ linalg.spsolve(a @ scales, np.eye(N + 1)[-1]))[-1]

    assert_close(owlad.grad(f)(POINT), -1 / POINT**2)


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: linalg.spsolve(0 * rod(x), LOAD), LinAlgError, "spsolve: .* singular"),
        (lambda x: linalg.splu(unsupported_rod(x * np.pi)), LinAlgError, "splu: .* singular"),
        (lambda x: linalg.spsolve_triangular(sparse.tril(rod(x), -1), LOAD), LinAlgError, "singular"),
        (lambda x: linalg.spsolve(rod(x * np.nan), LOAD), LinAlgError, "NaN"),
        (lambda x: linalg.spsolve(rod(x), LOAD[1:]), ShapeError, "must have 6 rows"),
        (lambda x: linalg.spsolve(rod(x)[:, 1:], LOAD), ShapeError, "square"),
        (lambda x: linalg.spsolve(*[x[0] * sparse.eye_array(10**4)] * 2), UnsupportedError, "sparse `b`"),
        (lambda x: linalg.spsolve(unsupported_rod(x * np.pi).astype("f"), np.ones(7, "f")), LinAlgError, "singular"),
        (lambda x: linalg.eigsh(rod(x), 1, v0=LOAD[1:]), ShapeError, "v0 has shape"),
        (lambda x: linalg.spilu(rod(x)).solve(LOAD), UnsupportedError, "only in `M`"),
        (lambda x: linalg.splu(rod(x)).L, UnsupportedError, "`L`"),
        (lambda x: linalg.cg(rod(x), LOAD, maxiter=1)[0], ConvergenceError, "cg did not converge"),
        (lambda x: linalg.gmres(0 * rod(x), LOAD)[0], ConvergenceError, "gmres did not converge"),
        (lambda x: linalg.cg(rod(x, 0.01), LOAD)[0], ArgumentError, "not symmetric"),
        (lambda x: linalg.cg(rod(x), LOAD[1:]), ShapeError, "b has shape"),
        (lambda x: linalg.cg(rod(x), LOAD, callback=print), UnsupportedError, "callback"),
        (lambda x: linalg.eigsh(rod(x, 0.5), 1)[0], ArgumentError, "not symmetric"),
        (lambda x: linalg.eigsh(sparse.block_diag([rod(x)] * 2), 1)[0], ArgumentError, "repeated"),
        (lambda x: linalg.eigsh(rod(x), 1, sigma=1, mode="cayley"), UnsupportedError, "mode"),
        (lambda x: linalg.eigsh(sparse.diags_array(x), 1, sigma=x[0]), LinAlgError, "singular"),
    ],
)
def test_bad_input(f, error, message):
    with pytest.raises(error, match=message):
        owlad.grad(lambda x: f(x).sum())(POINT)
