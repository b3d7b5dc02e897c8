"""Distances and rotations."""

import copy
import itertools
import math
import warnings

import mpmath
import numpy as np
import pytest
import scipy.spatial.transform

import owlad
from owlad.errors import ArgumentError, DerivativeWarning, ShapeError, UnsupportedError
from owlad.scipy.forms.spatial.even_functions import arctan_series, cosine_series
from owlad.scipy.spatial import distance
from owlad.scipy.spatial.transform import Rotation
from tests.scipy.agreement import traced_value
from tests.scipy.expressions import Expression, assert_same, since


def variables(seed):
    rng = np.random.default_rng(seed)
    shapes = {"A": (5, 3), "B": (2, 3), "u": (3,), "v": (3,), "q": (4,), "Q": (5, 4), "T": (2, 5, 3)}
    drawn = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    positive = {"w": rng.uniform(0.5, 2, 3), "W": rng.uniform(0.5, 2, 5), "s": np.float64(rng.uniform(1.2, 2.8))}
    return drawn | positive | {"M": np.eye(3) + 0.1 * rng.normal(size=(3, 3))}


def distances(text):
    return Expression(text, "scipy.spatial.distance", variables(0))


def rotations(text):
    return Expression(text.replace("R.", "Rotation."), "scipy.spatial.transform", variables(0))


WEIGHTED = ["braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "cosine", "euclidean", "hamming"]
WEIGHTED += ["minkowski", "sqeuclidean"]
DISTANCES = [
    *(f"cdist(A, B, {name!r}), pdist(A, {name!r}, w=w), {name}(u, v), {name}(u, v, w=w)" for name in WEIGHTED),
    *(f"cdist(A, B, 'minkowski', p={p}), pdist(A, 'm', p={p}, w=w)" for p in ("s", 0.5, 1, 3, 4, "np.inf")),
    "cdist(A, B, 'seuclidean'), pdist(A, 'se'), pdist(A, 'se', V=w), seuclidean(u, v, w)",
    "cdist(A, B, 'mahalanobis'), pdist(A, 'mahal'), pdist(A, 'mahal', VI=M), mahalanobis(u, v, M)",
    "pdist(A * A, 'js'), jensenshannon(u * u, w, s), jensenshannon(A * A, w + A * 0, axis=1, keepdims=True)",
    "correlation(u, v, centered=False)",
    "cdist(B, [u, v], lambda a, b, k: np.sum((a - b) ** 2) * k, k=s), pdist(B, cosine)",
    "squareform(pdist(A)), squareform(u), squareform(M, checks=False), squareform(squareform(v), 'tovector')",
    "pdist(A[:1]), cdist(A[:0], B), squareform(u[:0])",
]

SEQUENCES = ["".join(axes) for axes in itertools.product("xyz", repeat=3) if axes[0] != axes[1] != axes[2]]
ROTATIONS = [
    "[(r.as_quat(), r.as_quat(True), r.as_matrix(), r.as_rotvec(), r.as_mrp(), r.magnitude()) for r in [Rotation(Q)]]",
    "[(r.as_quat(), r.as_matrix(), r.as_rotvec(degrees=True), r.as_mrp(), r.magnitude()) for r in [R.from_quat(q)]]",
    "R.from_rotvec(3 * A).as_quat(), R.from_rotvec(50 * u, degrees=True).as_quat(), R.from_mrp(A).as_quat()",
    "R.from_matrix(M).as_quat(), R.from_matrix(R.from_quat(Q).as_matrix() @ M).as_quat()",
    "R.from_euler('z', s).as_quat(), R.from_euler('XY', A[:, :2], degrees=True).as_quat()",
    "R.from_euler('zyx', A).as_euler('ZXZ', degrees=True), R.from_euler('x', W[:, None]).as_quat()",
    "R.from_quat(q).apply(A), R.from_quat(Q).apply(u), R.from_quat(Q).apply(A, inverse=True)",
    "R.from_quat(q).apply(u), R.from_quat(Q[:1]).apply(u), R.from_quat(q).apply([u])",
    "(R.from_quat(q) * R.from_rotvec(A)).as_quat(), (R.from_quat(Q) * R.from_rotvec(u).inv()).as_quat()",
    "[(R.from_quat(Q) ** n).as_quat() for n in (0, 1, -1, 1.5)]",
    "R.from_quat(Q)[1].as_quat(), R.from_quat(Q)[::2].as_quat(), R.from_quat(Q)[np.array([3, 3])].as_quat()",
    "[r.as_quat() for r in R.concatenate([R.from_quat(q), R.from_rotvec(B)])]",
    "R.from_quat(Q).mean().as_matrix(), R.from_quat(Q).mean(W).as_matrix()",
    "[(r.as_matrix(), rssd) for r, rssd in [R.align_vectors(A, Q[:, :3], W)]]",
    "Slerp(np.cumsum(W), R.from_quat(Q))(np.array([2.1, 2.7]) + s / 9).as_quat()",
    "Slerp([0, 3], R.from_rotvec(B))(s).as_quat()",
    *since("1.14", "R.from_quat(Q, scalar_first=True).as_quat(True, scalar_first=True)"),
    *since("1.17", "R.from_rotvec(T).apply(A), R.from_rotvec(T).mean(axis=1).as_matrix(), R.from_mrp(T)[1].as_quat()"),
    *since("1.17", "R.from_matrix(M, assume_valid=True).as_quat(), (R.from_quat(Q) ** s).as_quat()"),
]


@pytest.mark.parametrize("text", DISTANCES)
def test_distances(text):
    distances(text).check()


@pytest.mark.parametrize("text", ROTATIONS)
def test_rotations(text):
    rotations(text).check()


@pytest.mark.parametrize("seq", SEQUENCES + [seq.upper() for seq in SEQUENCES])
def test_euler_angles(seq):
    rotations(f"R.from_euler({seq!r}, A).as_quat(), R.from_quat(Q).as_euler({seq!r})").check(order=0)
    turns = [0, np.pi] if seq[0] == seq[2] else [-np.pi / 2, np.pi / 2]
    angles = np.array([[0.3, turn, 0.9] for turn in turns])
    with warnings.catch_warnings(action="ignore"):
        expected = Rotation.from_euler(seq, angles).as_euler(seq)
    with pytest.warns(DerivativeWarning, match="Gimbal lock"):
        assert_same(traced_value(lambda x: Rotation.from_euler(seq, x).as_euler(seq), angles), expected)


@pytest.mark.parametrize(
    "case",
    [
        distances("squareform(pdist(A, 'minkowski', p=s, w=w)), cdist(A, B, 'correlation')"),
        rotations("(R.from_matrix(M) * R.from_rotvec(A) ** 1.5).as_euler('xyz'), R.from_quat(Q).as_rotvec()"),
    ],
)
def test_a_batch_and_a_graph_pin_no_value(case):
    case.check_elsewhere(variables(1))


@pytest.mark.parametrize("options", ["", ", w=w", ", 'm', p=3", ", 'm', p=3, w=w", ", 'mahal', VI=M", ", 'js'"])
def test_points_that_coincide_leave_the_other_slopes_alone(options):
    case = distances(f"pdist(A{options})")
    x, *rest = case.args
    x = np.abs(x[[0, 1, 0]])
    jacobian = owlad.jacobian(case.ours)(x, *rest)
    assert not jacobian[1].any()
    assert_same(jacobian[0, :2], owlad.jacobian(case.ours)(x[:2], *rest)[0])
    assert_same(owlad.grad(lambda x: case.ours(x, *rest).sum())(x), jacobian.sum(0))


def test_squared_distances_are_smooth_at_zero():
    x = np.array([1.0, 2.0])
    for f in (
        lambda y: distance.cdist([x], [y], "sqeuclidean")[0, 0],
        lambda y: distance.euclidean(x, y) ** 2,
        lambda y: distance.sqeuclidean(x, y),
    ):
        assert_same(owlad.hessian(f)(x), 2 * np.eye(2))
    with pytest.warns(DerivativeWarning):
        owlad.hessian(lambda y: distance.cdist([x], [y], w=x)[0, 0] ** 2)(x)


def test_a_probability_of_zero_warns_only_if_it_is_differentiated():
    p, q = np.array([0.2, 0.3, 0.5]), np.array([0.5, 0.5, 0.0])
    owlad.check_grads(lambda p: distance.jensenshannon(p, q), (p,))
    with pytest.warns(DerivativeWarning, match="probability that is 0"):
        owlad.grad(distance.jensenshannon)(q, p)


def test_every_derivative_at_the_identity():
    v, order = np.array([0.3, -0.5, 0.8]), 9
    cross = np.cross(np.eye(3), v)
    exponential = [np.linalg.matrix_power(cross, n) / math.factorial(n) for n in range(order + 1)]
    assert_same(owlad.taylor(lambda t: Rotation.from_rotvec(t * v).as_matrix(), 0.0, order), np.stack(exponential))

    def there_and_back(t):
        return Rotation.from_matrix(Rotation.from_rotvec(t * v).as_matrix()).as_rotvec()

    assert_same(owlad.taylor(there_and_back, 0.0, 7), np.outer(np.arange(8) == 1, v))
    assert_same(owlad.hessian(lambda v: Rotation.from_rotvec(v).magnitude() ** 2)(np.zeros(3)), 2 * np.eye(3))


@pytest.mark.parametrize("angle", [0, 1e-15, 1e-9, 1e-3, 3e-3, 1, np.pi - 1e-9, 7, 1e3])
def test_rotation_vectors_keep_their_relative_accuracy(angle):
    def f(v):
        r = Rotation.from_rotvec(v)
        return np.concatenate([r.as_quat()[:3], r.as_rotvec(), Rotation.from_matrix(r.as_matrix()).as_rotvec()])

    v = angle * np.array([0.6, 0.48, -0.64])
    np.testing.assert_allclose(traced_value(f, v), f(v), rtol=1e-12)


@pytest.mark.parametrize("n", [0, 1, 2, 5, 12])
def test_the_compiled_forms_of_the_even_functions(n):
    for op, points, exact in [
        (cosine_series, -np.geomspace(1e-9, 1e3, 25), lambda z: mpmath.hyp0f1(n + 0.5, z)),
        (arctan_series, np.linspace(0, 1, 9), lambda s: mpmath.hyp2f1(n + 0.5, n + 1, n + 1.5, -s)),
    ]:
        expected = [float(exact(x)) for x in points]
        for f in (op, op.spec.decomposition):
            np.testing.assert_allclose(f(points, n=n), expected, rtol=1e-12)


def test_a_rotation_can_be_exported():
    def f(v):
        return (Rotation.from_rotvec(v) * Rotation.from_quat([*v, 1])).as_rotvec()

    v = variables(0)["u"]
    assert "sin(" in owlad.trace(owlad.jacobian(f), v).source("c")
    assert_same(owlad.jit(owlad.jacobian(f))(v), owlad.jacobian(f)(v))


def test_the_sign_of_a_quaternion_is_scipys_for_the_turns_of_a_cube():
    matrices = Rotation.create_group("O").as_matrix().round()
    assert_same(
        traced_value(lambda m: Rotation.from_matrix(m).as_quat(), matrices), Rotation.from_matrix(matrices).as_quat()
    )


def test_a_traced_rotation_acts_as_one_of_scipys():
    fixed = scipy.spatial.transform.Rotation.from_rotvec([0.1, 0.2, 0.3])

    def f(v):
        r = Rotation.from_rotvec(v)
        assert isinstance(r, scipy.spatial.transform.Rotation)
        assert (len(r), r.single, r[0].single, bool(r[0].approx_equal(r[0]))) == (5, False, True, True)
        before = copy.deepcopy(r)
        r[1] = fixed * r[0] * fixed
        q = r.as_quat()
        q[0] = 0
        return q, r.as_quat(), before.as_quat()

    v = variables(0)["A"]
    assert_same(traced_value(f, v), f(v))


@pytest.mark.parametrize(
    ("case", "error", "message"),
    [
        (distances("cdist(A, B, 'dice')"), UnsupportedError, "metric='dice'"),
        (distances("cdist(A, B, out=np.zeros((5, 2)))"), UnsupportedError, "`out`"),
        (distances("pdist(A, p=3)"), UnsupportedError, "`p` for the metric euclidean"),
        (distances("directed_hausdorff(A, B)"), UnsupportedError, "directed_hausdorff"),
        (distances("cdist(A, Q)"), ShapeError, "same number of columns"),
        (distances("pdist(u)"), ShapeError, "must be a matrix"),
        (distances("pdist(A, w=-w)"), ArgumentError, "weights must not be negative"),
        (distances("pdist(B, 'mahal')"), ShapeError, "singular"),
        (distances("squareform(M)"), ArgumentError, "must be symmetric"),
        (distances("squareform(q)"), ShapeError, "number of pairs"),
        (rotations("R.from_quat(0 * q)"), ArgumentError, "zero norm"),
        (rotations("R.from_rotvec(q)"), ShapeError, r"shape \(..., 3\)"),
        (rotations("R.from_quat(Q).apply(B)"), ShapeError, "cannot pair"),
        (rotations("R.from_quat(q).as_euler('xxy')"), ValueError, "consecutive axes"),
        (rotations("R.from_quat(q).reduce()"), UnsupportedError, "Rotation.reduce .* covered is: .*as_euler"),
        (rotations("R.align_vectors(A, A, return_sensitivity=True)"), UnsupportedError, "return_sensitivity"),
        (rotations("Slerp([0, 1], R.from_rotvec(B))(s)"), ArgumentError, "outside the range"),
    ],
)
def test_bad_input(case, error, message):
    with pytest.raises(error, match=message):
        traced_value(case.ours, *case.args)
