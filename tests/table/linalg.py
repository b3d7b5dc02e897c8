"""Records for linear algebra, against NumPy and SciPy."""

import numpy as np
import scipy.linalg as sl
import scipy.sparse

import owlad
from owlad import linalg as la
from owlad.linalg.direct.determinants import lifting
from owlad.linalg.direct.lu_solve import lu_hint
from owlad.linalg.exponential import halving_count, squarings
from tests.table import Record, same

SPARSE = scipy.sparse.csr_array(np.array([[4.0, 0, 1], [0, 3, 0], [2, 0, -5], [0, 1, 1]]))
SQUARE, TALL, WIDE, STACK = ((3, 3),), ((4, 2),), ((2, 3),), ((2, 3, 2),)
SPIRAL = np.array([[0.3, 2], [-1, 0.5]])
SINGULAR = np.array([[1.0, 2, 3], [2, 4, 6], [0.5, -1, 1]])


def near(centre, *shape):
    """Samples near a multiple of the identity, which are regular, and stable or definite as needed."""
    return lambda rng: centre * np.eye(*shape[-2:]) + rng.uniform(-0.3, 0.3, shape)


def herm(a):
    return (a + np.conj(np.swapaxes(a, -1, -2))) / 2


def looped(f):
    """A reference for one matrix, over the broadcast stacks of its arguments, and in their dtype."""

    def reference(*args):
        lead = np.broadcast_shapes(*(x.shape[:-2] for x in args))
        args = [np.broadcast_to(x, lead + x.shape[-2:]) for x in args]
        items = [f(*[x[i].astype(np.promote_types(x.dtype, float)) for x in args]) for i in np.ndindex(lead)]
        stack = np.reshape(items, lead + items[0].shape)
        return (stack if np.iscomplexobj(args[0]) else stack.real).astype(args[0].dtype)

    return reference


def record(name, f, reference, *samples, order=2):
    return Record(name, f, reference, list(samples), complex=True, order=order)


def numpy(name, f, *samples, order=2):
    return same(f"linalg.{name}", f, *samples, complex=True, order=order)


def complex_pair(a):
    return tuple(x.astype(np.promote_types(a.dtype, np.complex64)) for x in np.linalg.eig(a))


def riccati(name, reference, centre):
    def call(solver):
        return lambda a, b, q, r, s: solver(a, b, herm(q), herm(r), s=0.2 * s)

    plain = (near(centre, 2, 2), (2, 1), near(2, 2, 2), near(1, 1, 1), (2, 1))
    stacked = (near(centre, 2, 3, 3), (3, 2), near(2, 3, 3), near(1, 2, 2, 2), (3, 2))
    ours = call(getattr(la, name))
    yield record(name, ours, looped(call(reference)), plain)
    yield Record(f"{name}_stacked", ours, looped(call(reference)), [stacked], single=False, order=1)

    def descriptor(solver, **options):
        return lambda a, r, e: solver(a, np.eye(2, dtype=a.dtype) + 1, np.eye(2, dtype=a.dtype), r, e=e, **options)

    yield Record(
        f"{name}_descriptor_diag_r",
        descriptor(getattr(la, name), diag_r=True),
        looped(lambda a, r, e: descriptor(reference)(a, np.diag(np.diag(r)), e)),
        [(near(centre, 2, 2), near(1, 2, 2), near(1, 2, 2))],
        order=1,
    )


def stein(solver):
    samples = (near(0.3, 3, 3), (3, 3)), (near(2, 2, 2, 2), (2, 2))
    ours = lambda a, q: la.discrete_lyapunov(a, q, solver)  # noqa: E731
    return record(
        f"discrete_lyapunov_{solver}", ours, looped(sl.solve_discrete_lyapunov), *samples[: 1 + (solver == "default")]
    )


RECORDS = [
    numpy(
        "solve",
        np.linalg.solve,
        (near(2, 3, 3), (3, 2)),
        (near(2, 2, 1, 2, 2), (3, 2, 1)),
        (near(2, 3, 3), (3,)),
        order=3,
    ),
    record(
        "linsolve_trans",
        lambda a, b: la.linsolve(a, b, True),
        lambda a, b: np.linalg.solve(a.T, b),
        (near(2, 3, 3), (3, 2)),
    ),
    record(
        "linsolve_triangles",
        lambda a, b: (la.linsolve(a, b, typ="u"), la.linsolve(a, b, True, "l")),
        lambda a, b: (sl.solve_triangular(a, b), sl.solve_triangular(a, b, "T", True)),
        (near(2, 3, 3), (3, 2)),
    ),
    record("linsolve_lstsq", la.linsolve, lambda a, b: np.linalg.lstsq(a, b)[0], ((4, 2), (4,)), ((2, 3), (2, 2))),
    record(
        "linsolve_sparse",
        lambda b: (la.linsolve(SPARSE[:3].astype(np.float32), b[:3], True), la.linsolve(SPARSE.astype(np.float32), b)),
        lambda b: (
            np.linalg.solve(SPARSE[:3].toarray().T, b[:3]).astype(b.dtype),
            np.linalg.lstsq(SPARSE.toarray(), b)[0].astype(b.dtype),
        ),
        TALL,
    ),
    record(
        "solve_triangular",
        lambda a, b: la.solve_triangular(a, b, "C", unit_diagonal=True),
        lambda a, b: sl.solve_triangular(a, b, "C", unit_diagonal=True),
        ((3, 3), (3,)),
    ),
    record(
        "solve_hermitian",
        lambda a, b: la.solve(a, b, assume_a="her"),
        lambda a, b: np.linalg.solve(np.triu(a, 1) + np.triu(a, 1).conj().T + np.diag(a.diagonal().real), b),
        (near(2, 3, 3), (3,)),
    ),
    record(
        "cho_solve",
        lambda a, b: la.cho_solve(la.cho_factor(herm(a)), b),
        lambda a, b: np.linalg.solve(herm(a), b),
        (near(2, 3, 3), (3,)),
    ),
    numpy("inv", np.linalg.inv, (near(2, 2, 3, 3),), order=3),
    numpy("det", np.linalg.det, SQUARE, ((2, 2, 2),), order=3),
    numpy("det_singular", lambda a: np.linalg.det(a) + np.sum(a), (SINGULAR,), (np.ones((3, 3)),), order=3),
    record(
        "regular_is_not_lifted", lambda a: a + lifting(a, *lu_hint(a), degree=2), lambda a: a, (near(2, 3, 3),), order=1
    ),
    record(
        "det_gradient",
        owlad.grad(lambda a: np.real(la.det(a))),
        lambda a: np.conj(np.linalg.det(a) * np.linalg.inv(a).T),
        SQUARE,
        order=1,
    ),
    numpy("slogdet", lambda a: tuple(np.linalg.slogdet(a)), ((2, 3, 3),)),
    record("logdet", la.logdet, lambda a: np.log(np.linalg.det(a)), (near(2, 3, 3),)),
    numpy("cholesky", lambda a: np.linalg.cholesky(herm(a)), (near(2, 2, 3, 3),), order=3),
    record("chol_one_triangle", la.chol, lambda a: np.linalg.cholesky(a, upper=True), (near(2, 3, 3),)),
    numpy("qr", lambda a: tuple(np.linalg.qr(a)), STACK, SQUARE),
    numpy("qr_wide", lambda a: tuple(np.linalg.qr(a)), WIDE),
    same("linalg.qr_complete", lambda a: tuple(np.linalg.qr(a, "complete")), ((3, 2),), order=2),
    record("lq", la.lq, lambda a: tuple(x.conj().T for x in np.linalg.qr(a.conj().T)[::-1]), WIDE, TALL, SQUARE),
    record("lq_stacked", lambda a: la.lq(a)[0], looped(lambda a: np.linalg.qr(a.conj().T)[1].conj().T), ((2, 2, 3),)),
    record("lu", lambda a: la.lu(a, True), lambda a: tuple(sl.lu(a, True)), TALL, WIDE, SQUARE),
    numpy("eigh", lambda a: tuple(np.linalg.eigh(herm(a))), SQUARE, ((2, 2, 2),), order=3),
    numpy("eigh_upper", lambda a: tuple(np.linalg.eigh(a, "U")), SQUARE),
    record(
        "eigh_generalised",
        lambda a, b: tuple(la.eigh(a, b)),
        sl.eigh,
        ((3, 3), near(2, 3, 3)),
        order=1,
    ),
    numpy("eigh_values_alone", lambda a: np.linalg.eigh(herm(a))[0], SQUARE),
    numpy("eigh_vectors_alone", lambda a: np.linalg.eigh(herm(a))[1], SQUARE),
    numpy("eigvalsh", lambda a: np.linalg.eigvalsh(herm(a)), SQUARE),
    record(
        "eig",
        lambda a: tuple(la.eig(a)),
        complex_pair,
        (np.array([[1, 2, 0.5], [-1.5, 0.3, 1], [0.2, 0.1, -2]]),),
        (np.array([[[1, 2], [0.5, 3]], [[0, 2], [-1, 0.5]]]),),
    ),
    *(
        record(f"eig_{name}_alone", lambda a, i=i: la.eig(a)[i], lambda a, i=i: complex_pair(a)[i], (SPIRAL,))
        for i, name in enumerate(["values", "vectors"])
    ),
    record("eigvals", la.eigvals, lambda a: complex_pair(a)[0], (SPIRAL,), order=3),
    numpy("svd", lambda a: tuple(np.linalg.svd(a, full_matrices=False)), TALL, SQUARE, STACK),
    numpy("svd_wide", lambda a: tuple(np.linalg.svd(a, full_matrices=False)), ((2, 5),)),
    same("linalg.svd_full", lambda a: tuple(np.linalg.svd(a)), WIDE, order=2),
    *(
        numpy(f"svd_{name}_alone", lambda a, i=i: np.linalg.svd(a, full_matrices=False)[i], WIDE)
        for i, name in enumerate(["u", "s", "vh"])
    ),
    numpy("svdvals", np.linalg.svdvals, WIDE, order=3),
    numpy("pinv", np.linalg.pinv, TALL, WIDE, (near(2, 2, 2, 2),)),
    numpy("pinv_low_rank", lambda a, b: np.linalg.pinv(a @ b, rtol=None), ((4, 2), (2, 3)), order=1),
    numpy(
        "pinv_truncated",
        lambda a: np.linalg.pinv(a, 0.5),
        (lambda rng: np.diag([3.0, 2.2, 0.5]) + near(0, 3, 3)(rng),),
        order=1,
    ),
    numpy("lstsq", lambda a, b: (lambda x, r, _, s: (x, r, s))(*np.linalg.lstsq(a, b)), ((4, 2), (4, 3)), order=1),
    numpy(
        "vector_norms",
        lambda x: [np.linalg.norm(x, p, 1) for p in (None, 0, 1, 3, 4, 0.5, -2, np.inf, -np.inf)],
        WIDE,
        order=1,
    ),
    numpy(
        "matrix_norms",
        lambda x: [np.linalg.matrix_norm(x, ord=p) for p in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)],
        STACK,
        order=1,
    ),
    numpy("cond", lambda a: (np.linalg.cond(a), np.real(np.linalg.cond(a, 1))), (near(1, 3, 3),), order=1),
    numpy(
        "matrix_power", lambda a: [np.linalg.matrix_power(a, n) for n in (0, 1, 5, -2)], (near(1, 2, 2, 2),), order=1
    ),
    numpy("multi_dot", lambda *x: np.linalg.multi_dot(x), ((3,), (3, 2), (2, 4), (4, 2)), order=1),
    numpy("tensorsolve", lambda a, b: np.linalg.tensorsolve(a.reshape(2, 2, 4), b), (near(2, 4, 4), (2, 2)), order=1),
    numpy("tensorinv", lambda a: np.linalg.tensorinv(a.reshape(4, 2, 2), 1), (near(2, 4, 4),), order=1),
    record("block_diag", la.block_diag, sl.block_diag, ((2, 3), (2,), ()), order=1),
    record("expm", la.expm, sl.expm, ((2, 2, 2),), (near(-40, 2, 2),)),
    record(
        "squarings",
        lambda a: squarings(a, halving_count(a, log2_radius=1, least=2)),
        lambda a: np.linalg.matrix_power(a, 4),
        (near(1, 2, 2, 2),),
        order=3,
    ),
    record("sqrtm", la.sqrtm, looped(sl.sqrtm), (near(1, 2, 3, 3),), order=3),
    record("logm", la.logm, looped(sl.logm), (near(1, 3, 3),)),
    record(
        "sylvester",
        la.sylvester,
        looped(sl.solve_sylvester),
        (near(1, 3, 3), near(1, 2, 2), (3, 2)),
        (near(1, 2, 2, 2), near(1, 1, 1), (2, 1)),
    ),
    record(
        "lyapunov",
        la.lyapunov,
        looped(sl.solve_continuous_lyapunov),
        (near(-1, 3, 3), (3, 3)),
        (near(1, 2, 2, 2), (2, 2)),
        order=3,
    ),
    *map(stein, ("default", "direct", "bilinear")),
    *riccati("care", sl.solve_continuous_are, 0.2),
    *riccati("dare", sl.solve_discrete_are, 0.7),
]
