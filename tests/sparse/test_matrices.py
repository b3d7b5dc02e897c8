"""Sparse matrices with traced entries, against SciPy's own values and their finite differences."""

import copy

import numpy as np
import pytest
import scipy.sparse

import owlad
import owlad.scipy.sparse
from owlad.errors import ShapeError, TracingError, UnsupportedError

pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")

ROWS, COLUMNS = np.array([0, 2, 1, 0, 2, 3, 0, 3]), np.array([0, 2, 1, 2, 0, 3, 0, 1])
POINT = np.array([1.5, -2.0, 0.0, 0.7, 1.1, 3.0, -1.5, 0.4])  # One entry is 0, and two duplicates cancel.
DENSE = np.cos(np.arange(16.0)).reshape(4, 4) * (np.arange(16).reshape(4, 4) % 3 > 0)
FREE = np.array([3, 0, 2])
CLASSES = [f"{format}_{family}" for format in ("coo", "csr", "csc") for family in ("array", "matrix")]


def entries(y):
    if type(y) is tuple:
        return np.concatenate([entries(part) for part in y])
    return np.ravel(y.toarray() if scipy.sparse.issparse(y) else np.asarray(y) if type(y) is np.matrix else y)


def check(f, x=POINT):
    """`f(module, x)` agrees with SciPy in value and slope, by either route, and so does its compiled gradient."""

    def plain(x):
        return entries(f(scipy.sparse, x))

    value = plain(x.copy())
    slopes = np.transpose([(plain(x + step) - plain(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))])
    weights = np.cos(np.arange(len(value)))
    for g in (owlad.traceable(plain), lambda x: entries(f(owlad.scipy.sparse, x))):
        y, pullback = owlad.vjp(g, x)
        np.testing.assert_allclose(y, value, atol=1e-12)
        np.testing.assert_allclose(pullback(weights)[0], weights @ slopes, atol=1e-6)
    np.testing.assert_allclose(owlad.jacobian(g, mode="forward")(x), slopes, atol=1e-6)
    compiled = owlad.jit(owlad.grad(lambda x: weights @ g(x)), "numpy")
    compiled(x + 0.5)
    np.testing.assert_allclose(compiled(x), weights @ slopes, atol=1e-6)


def scaled_in_place(a, x):
    alias = a
    a *= x[0]
    a /= 2
    a += a.T
    return a, alias


def data_in_place(a, x):
    a.data[1:3] *= x[0]
    a.data = a.data**2
    return a


METHODS = {
    "sums": lambda a, b, x: (a + a.T, a - b, b - a, -a, a + DENSE, DENSE - a, sum([a, a]), b + x[:4]),
    "scaling": lambda a, b, x: (2 * a, a * x[0], x[1] * a, a / x[0], b * x[0], x[0] * b, b / x[1], b.dot(x[0])),
    "star": lambda a, b, x: (a * a, a * b, b * a, a * x[:4], x[:4] * a, b * x[:4], a**2),
    "elementwise": lambda a, b, x: (a.multiply(b), b.multiply(a), b.multiply(x[:4, None]), a.power(3), a / (2 + DENSE)),
    "products": lambda a, b, x: (a @ a, a @ b, b @ a, a @ DENSE, DENSE @ a, x[:4] @ a, a.dot(x[4:]), b @ x[:4]),
    "reductions": lambda a, b, x: (a.sum(), a.sum(0), a.sum(axis=-1), a.mean(), a.trace(), a.diagonal(-2), a.todense()),
    "conversions": lambda a, b, x: (a.tocsc().tocoo(), a.tolil().tocsr(), a.todok(), a.todia(), a.reshape(2, 8)),
    "copies": lambda a, b, x: (a.copy(), copy.deepcopy(a), a.conj().T, a.astype(complex).real, type(b)(a)),
    "in place": lambda a, b, x: (scaled_in_place(a.copy(), x), scaled_in_place(b, x), data_in_place(a, x)),
}


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("kind", CLASSES)
def test_methods_and_operators(name, kind):
    check(lambda sp, x: METHODS[name](getattr(sp, kind)((x, (ROWS, COLUMNS))), getattr(sp, kind)(DENSE), x))


def written(a, x):
    a[0, :] = 0
    a[0, 0] = x[1] ** 2
    a[1, 3] += x[0]
    a[np.ix_(FREE[:2], FREE[1:])] += np.outer(x[:2], x[2:4])
    a[:, [1]] = a[:, [2]]
    a.setdiag(x[5:], 1)
    return a


INDEXING = {
    "free": lambda a, x: (a[FREE, :][:, FREE], a[np.ix_(FREE, FREE)], a[1:, ::2], a[np.arange(4) != 1], a[[1, 1], :]),
    "entries": lambda a, x: (a[0, 2], a[1, 0], a[-1, 1], a[FREE, FREE[::-1]]),
    "writes": written,
}


@pytest.mark.parametrize("name", INDEXING)
@pytest.mark.parametrize("kind", ["csr_matrix", "csc_array", "lil_matrix", "dok_matrix"])
def test_indexing(name, kind):
    check(lambda sp, x: INDEXING[name](getattr(sp, kind)(sp.coo_array((x, (ROWS, COLUMNS)))), x))


@pytest.mark.parametrize("kind", [*CLASSES, "dia_array", "lil_matrix", "dok_array"])
def test_a_plain_matrix_on_the_left_needs_no_rewriting(kind):
    a = getattr(scipy.sparse, kind)(DENSE)

    def f(x):
        return entries((a * x[0], a / x[1], a.dot(x[3]), a * x[:4], a * coo(owlad.scipy.sparse, x)))

    differences = [(f(POINT + step) - f(POINT - step)) / 2e-6 for step in 1e-6 * np.eye(len(POINT))]
    np.testing.assert_allclose(owlad.jacobian(f)(POINT).T, differences, atol=1e-7)


def coo(sp, x):
    return sp.coo_array((x, (ROWS, COLUMNS)), shape=(4, 4))


CONSTRUCTORS = {
    "compressed": lambda sp, x: sp.csr_array((x[:4], [2, 0, 1, 1], [0, 2, 2, 4]), shape=(3, 3)),
    "by columns": lambda sp, x: sp.csc_matrix(([x[0], 2.0, x[1]], [2, 0, 1], [0, 2, 3])),
    "dense": lambda sp, x: sp.csr_array(x.reshape(2, 4)),
    "dia": lambda sp, x: sp.dia_array((x.reshape(2, 4), [0, -1]), shape=(4, 4)),
    "diags": lambda sp, x: (
        sp.diags([x[:3], 2.0, x[0]], [-1, 0, 2], (4, 4)),
        sp.diags(x, format="csc"),
        sp.diags([x[0], x[1]]),
    ),
    "diags_array": lambda sp, x: sp.diags_array([x[:3], x[3:7]], offsets=[1, 0]) @ x[:4],
    "spdiags": lambda sp, x: sp.spdiags(x.reshape(2, 4), [1, -1], 4, 4),
    "eye": lambda sp, x: (x[0] * sp.eye(3) + sp.identity(3) * x[1], sp.eye_array(4) - coo(sp, x)),
    "kron": lambda sp, x: (
        sp.kron(coo(sp, x), sp.eye(2)),
        sp.kron(DENSE, x.reshape(2, 4)),
        sp.kronsum(coo(sp, x), DENSE),
    ),
    "blocks": lambda sp, x: (
        sp.bmat([[coo(sp, x), None], [DENSE, coo(sp, x).T]]),
        sp.block_diag([coo(sp, x), x[None, :2], x[0]]),
    ),
    "stacks": lambda sp, x: (sp.hstack([coo(sp, x), sp.eye(4)]), sp.vstack([coo(sp, x).tocsr()] * 2, format="csc")),
    "places": lambda sp, x: (*sp.find(coo(sp, x + 5)), *coo(sp, x + 5).nonzero(), *coo(sp, x + 5).tocsc().nonzero()),
    "triangles": lambda sp, x: (sp.tril(coo(sp, x)), sp.triu(coo(sp, x), 1, "csr")),
    "norms": lambda sp, x: tuple(sp.linalg.norm(sp.csr_matrix(coo(sp, x + 5)), order) for order in (None, 1, np.inf)),
}


@pytest.mark.parametrize("name", CONSTRUCTORS)
def test_constructors(name):
    check(CONSTRUCTORS[name])


def assembled(kind, stiffness):
    k = kind((len(stiffness) + 1,) * 2)
    alias = k
    for i in range(len(stiffness)):
        k[i, i] += stiffness[i]
        k[i + 1, i + 1] += stiffness[i]
        k[i, i + 1] = k[i + 1, i] = -stiffness[i]
        k[i : i + 2, i : i + 2] += stiffness[i] ** 2 * np.eye(2)
    return alias.tocsr()


@pytest.mark.parametrize("kind", ["lil_array", "lil_matrix", "dok_array", "dok_matrix"])
def test_filling_in_a_loop(kind):
    check(lambda sp, x: assembled(getattr(sp, kind), x), POINT[:4])


def new_data(sp, x):
    a, b = sp.csr_array(DENSE), sp.csc_matrix(DENSE)
    a.data = a.data * x[0]
    b.data = x[1] + b.data
    a.data[:3] = x[:3]
    return a.T, -b, a @ x[:4], x[:4] @ b, a[1:], a + b, b.sum(axis=1).A1, a.max()


def shared_data(sp, x):
    data = 2 * x[:4]
    a = sp.csr_array((data, np.arange(4), np.arange(5)))
    transpose, twin, copied = a.T, sp.csr_matrix(a), a.copy()
    data[0] = x[4] ** 2
    a *= x[5]
    a[1, 1] = x[6]
    return data, transpose, twin, copied


def changed_in_a_loop(sp, x):
    a, b, holder = coo(sp, x).tocsr(), sp.csr_array(DENSE), [coo(sp, x).tocsc()]
    for _ in range(40):
        a *= x[4] ** 0.1
    for _ in range(40):
        b *= 1.01
    for _ in range(40):
        holder[0].setdiag(holder[0].diagonal() * 0.99)
    return a, b @ x[:4], holder[0]


@pytest.mark.parametrize("f", [new_data, shared_data, changed_in_a_loop])
def test_changes_in_place(f):
    check(f)


@pytest.mark.parametrize("kind", ["lil_array", "dok_matrix", "csr_array"])
def test_a_matrix_from_outside_is_scipys_again_afterwards(kind):
    a = getattr(scipy.sparse, kind)(DENSE)

    @owlad.traceable
    def f(x):
        a[0, 0] = 2 * x
        return x

    for x, transform in enumerate([owlad.grad, owlad.jit]):
        transform(f)(x + 1.0)
        assert type(a) is getattr(scipy.sparse, kind)
        assert a.toarray()[0, 0] == 2 * x + 2


def test_a_plain_loop_with_a_sparse_product_is_compiled_as_a_loop():
    constant = scipy.sparse.csr_array(DENSE)

    def f(x):
        a, u = coo(owlad.scipy.sparse, x), x[:4]
        for _ in range(500):
            u = np.tanh(constant @ u + a @ u)
        return u

    assert len(owlad.trace(f, POINT)._listing.nodes) < 100


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_jit_traces_a_sparse_argument_whose_entries_change():
    a = scipy.sparse.csr_array(DENSE)
    needs_scipy = owlad.jit(lambda a: a.sqrt().sum(), "numpy")
    compiled = owlad.jit(owlad.grad(lambda a: a.power(2).sum()), "numpy")
    for k in range(1, 30):
        np.testing.assert_allclose(compiled(k * a).toarray(), 2 * k * DENSE)  # It would warn if it kept recording.
    for k in range(1, 4):
        assert needs_scipy(abs(k * a)) == pytest.approx(np.sqrt(np.abs(k * DENSE)).sum())


def test_filling_records_work_in_proportion_to_the_entries():
    def work(n):
        graph = owlad.trace(lambda x: assembled(owlad.scipy.sparse.lil_array, x).sum(), np.ones(n))
        return sum(node.size for node in graph._listing.nodes)

    assert work(60) < 2.2 * work(30)


@pytest.mark.parametrize("kind", [*CLASSES, "lil_array", "dok_matrix", "dia_array", "bsr_array"])
def test_a_sparse_argument_has_a_gradient_on_its_pattern(kind):
    a = getattr(scipy.sparse, kind)(coo(scipy.sparse, POINT + 5))
    before, x = a.toarray(), np.arange(1.0, 5)
    stored = a.copy().tocsr().toarray() != 0 if kind[:3] not in ("dia", "bsr") else None

    def f(a):
        assert scipy.sparse.issparse(a)
        assert isinstance(a, getattr(scipy.sparse, kind))
        return np.sum((a @ x) ** 2) / 2

    compiled = owlad.jit(owlad.grad(f))
    for gradient in (owlad.grad(f)(a), compiled(a), compiled(a), owlad.hvp(f)(a, a)):
        assert type(gradient) is type(a)
        assert gradient.nnz == (a.nnz if stored is None else stored.sum())
        mask = before != 0 if stored is None else 1
        np.testing.assert_allclose(gradient.toarray() * mask, np.outer(before @ x, x) * (before != 0))
    np.testing.assert_allclose(owlad.jvp(f, (a,), (before,))[1], np.sum((before @ x) ** 2))
    np.testing.assert_array_equal(a.toarray(), before)


def test_a_stored_zero_has_a_derivative():
    a = scipy.sparse.diags_array([0.0, 0.0], offsets=1)
    np.testing.assert_array_equal(owlad.grad(lambda a: (a @ np.arange(3.0)).sum())(a).diagonal(1), [1, 2])


def test_a_sparse_result():
    def f(x):
        return {"a": coo(owlad.scipy.sparse, x**2).tocsc()}

    expected, slope = coo(scipy.sparse, POINT**2).toarray(), coo(scipy.sparse, 2 * POINT).toarray()
    y, tangent = owlad.jvp(f, (POINT,), (np.ones(8),))
    assert type(y["a"]) is scipy.sparse.csc_array
    np.testing.assert_allclose(tangent["a"].toarray(), slope)
    np.testing.assert_allclose(owlad.vjp(f, POINT)[1](y)[0], 2 * POINT * expected[ROWS, COLUMNS])
    compiled = owlad.jit(f)
    compiled(np.ones(8))["a"].indices[:] = 0
    np.testing.assert_allclose(compiled(POINT)["a"].toarray(), expected)


def test_jit_sees_a_change_of_pattern_or_entries():
    compiled = owlad.jit(lambda x, rows: owlad.scipy.sparse.csr_array((x, (rows, COLUMNS))) @ np.arange(4.0))
    for rows in (ROWS, ROWS[::-1].copy(), ROWS):
        np.testing.assert_allclose(
            compiled(POINT, rows), scipy.sparse.csr_array((POINT, (rows, COLUMNS))) @ np.arange(4.0)
        )
    gradient, a = owlad.jit(owlad.grad(lambda a: a.power(2).sum())), scipy.sparse.csr_array(DENSE)
    for _ in range(4):
        a.data += 1
        np.testing.assert_allclose(gradient(a).toarray(), 2 * a.toarray())


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_the_star_of_a_dense_matrix_is_never_taken_for_an_arrays():
    with pytest.raises(TracingError, match=r"np\.matrix"):
        owlad.grad(owlad.traceable(lambda x: (scipy.sparse.diags(x).todense() * DENSE).sum()))(POINT[:4])


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda sp, a: a @ np.ones(3), ShapeError, r"\(4, 4\) and \(3,\)"),
        (lambda sp, a: a @ sp.eye(3), ShapeError, "do not align"),
        (lambda sp, a: a + sp.eye(3), ShapeError, "inconsistent shapes"),
        (lambda sp, a: a.multiply(np.ones(3)), ShapeError, "does not broadcast"),
        (lambda sp, a: sp.hstack([a, sp.eye(3)]), ShapeError, "hstack"),
        (lambda sp, a: sp.coo_array((a.data, (ROWS[:3], COLUMNS))), ShapeError, "do not fit"),
        (lambda sp, a: a + 1, UnsupportedError, "scalar"),
        (lambda sp, a: a.nonzero(), UnsupportedError, "nonzero"),
        (lambda sp, a: sp.linalg.expm(a), UnsupportedError, "expm"),
        (lambda sp, a: scipy.sparse.csr_array(a), (TracingError, ValueError), "traced"),
    ],
)
def test_bad_input(f, error, message):
    with pytest.raises(error, match=message):
        owlad.grad(lambda x: f(owlad.scipy.sparse, coo(owlad.scipy.sparse, x)).sum())(POINT)


def test_a_direction_must_keep_to_the_pattern():
    with pytest.raises(ShapeError, match="outside the pattern"):
        owlad.jvp(lambda a: a.sum(), (scipy.sparse.eye_array(4),), (DENSE,))
