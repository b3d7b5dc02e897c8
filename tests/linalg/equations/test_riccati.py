"""Riccati equations: the benchmark collections, derivatives of high order, and bad input."""

import mpmath
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st

import owlad
from examples import lqr_series
from owlad import linalg as la
from owlad.linalg.kernels import riccati_newton
from tests import shared
from tests.linalg.plants import CONTINUOUS, DISCRETE, judge, random_plant

BOTH = pytest.mark.parametrize("solver", [la.care, la.dare])
REFERENCES = {la.care: scipy.linalg.solve_continuous_are, la.dare: scipy.linalg.solve_discrete_are}
COLLECTION = [
    *(f"carex_{k}" for k in "1_1 1_2 1_3 1_4 1_6 2_1 2_2 2_4 2_5 2_6 2_8 2_9 3_2 4_2 4_4".split()),  # noqa: SIM905
    *(f"darex_{k}" for k in "1_1 1_3 1_4 1_5 1_7 1_8 1_9 1_11 1_13 2_1 2_3 2_5 4_1".split()),  # noqa: SIM905
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", COLLECTION)
def test_collection(name):
    data, discrete = np.load(shared.path(f"data/riccati/{name}.npz")), name.startswith("darex")
    a, b, q, r, s = (data.get(key) for key in "ABQRS")
    x, pullback = owlad.vjp(lambda q: (la.dare if discrete else la.care)(a, b, q, r, s=s), q)
    residual, margin = judge(x, a, b, q, r, s, discrete)
    assert residual < (1e-9 if name == "carex_2_2" else 1e-12)
    if "X" in data:
        assert np.linalg.norm(x - data["X"]) <= 1e-7 * np.linalg.norm(data["X"])
    if name == "carex_2_5":
        assert margin > -1e-7
        with pytest.raises(np.linalg.LinAlgError, match="marginally stable"):
            pullback(np.eye(len(a)))
    else:
        assert margin > 0
        assert np.trace(pullback(np.eye(len(a)))[0]) > 0  # A Gramian of a stable loop.


@pytest.mark.parametrize("gap", [1e-7, 1e-8, 1e-9])
def test_a_nearly_singular_r_costs_no_digits(gap):
    a, b, q, _ = random_plant(2, 2)
    b[:, 1] = b[:, 0] + gap**0.5 * b[:, 1]
    r = np.array([[1 + gap, 1], [1, 1]])
    x = la.care(a, b, q, r)
    with mpmath.workdps(50):
        a, b, q, r = (mpmath.matrix(m.tolist()) for m in (a, b, q, r))
        expected = care_in_mpmath(a, b * mpmath.cholesky(r**-1), q, x)
    np.testing.assert_allclose(x, np.array(expected.tolist(), float), rtol=1e-14)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("discrete", "name"), [*((False, k) for k in CONTINUOUS), *((True, k) for k in DISCRETE)])
def test_hard_families(discrete, name):
    data = (DISCRETE if discrete else CONTINUOUS)[name]
    x = (la.dare if discrete else la.care)(*data[:4], s=data[4] if data[4:] else None)
    residual, margin = judge(x, *data, discrete=discrete)
    assert residual < 1e-12
    assert margin > 0


@BOTH
@settings(max_examples=25)
@given(st.integers(1, 16), st.integers(0, 99), st.sampled_from([0, 2, 5]))
def test_states_in_any_units(solver, n, seed, decades):
    a, b, q, r = random_plant(n, 1 + n // 3, seed)
    units = 10 ** np.random.default_rng(seed).uniform(-decades, decades, n)
    weights = np.outer(units, units)

    def cost(a):
        return np.trace(solver(a * units / units[:, None], b / units[:, None], q * weights, r) / weights)

    value, gradient = owlad.value_and_grad(cost)(a)
    expected = owlad.grad(lambda a: np.trace(solver(a, b, q, r)))(a)
    assert value == pytest.approx(np.trace(REFERENCES[solver](a, b, q, r)), rel=1e-8)
    np.testing.assert_allclose(gradient, expected, atol=1e-7 * np.abs(expected).max())


@BOTH
@pytest.mark.parametrize("kind", [float, complex])
def test_derivatives_where_doubling_and_smith_run(solver, kind):
    def f(a, b, q, r):
        return solver(a, b, q + q.conj().T, r + r.conj().T, s=0.1 * b)

    owlad.check_grads(f, random_plant(13, 4, kind=kind), order=1)


@BOTH
def test_weights_get_symmetric_gradients(solver):
    gradients = owlad.grad(lambda *data: solver(*data)[0, 1], argnums=(2, 3))(*random_plant(3, 2))
    for gradient in gradients:
        np.testing.assert_array_equal(gradient, gradient.T)


def care_in_mpmath(a, b, q, start):
    """Newton's method on the entries of X, for R = I."""
    n, x, g = a.rows, mpmath.matrix(start.tolist()), b * b.T
    for _ in range(6):
        loop, residual = a - g * x, a.T * x + x * a - x * g * x + q
        operator = mpmath.zeros(n * n)
        for i, j, k in np.ndindex(n, n, n):
            operator[i * n + j, k * n + j] += loop[k, i]
            operator[i * n + j, i * n + k] += loop[k, j]
        step = mpmath.lu_solve(operator, mpmath.matrix([residual[i, j] for i, j in np.ndindex(n, n)]))
        x -= mpmath.matrix([[step[i * n + j] for j in range(n)] for i in range(n)])
    return x


def test_order_20_through_care_against_mpmath():
    a, b, q, _ = random_plant(3, 2, seed=1)
    da, db = random_plant(3, 2, seed=2)[:2]
    terms = owlad.taylor(lambda t: np.trace(la.care(a + t * da, b + t * db, q, np.eye(2))), 0.0, 20)
    start = la.care(a, b, q, np.eye(2))
    with mpmath.workdps(130):
        a, b, q, da, db = (mpmath.matrix(x.tolist()) for x in (a, b, q, da, db))
        # Cauchy's integral on a small circle, by the trapezoidal rule.
        points = [mpmath.mpf("1e-4") * z for z in mpmath.unitroots(22)]
        solutions = [care_in_mpmath(a + t * da, b + t * db, q, start) for t in points]
        values = [x[0, 0] + x[1, 1] + x[2, 2] for x in solutions]
        expected = [float((sum(v / t**k for v, t in zip(values, points, strict=True)) / 22).real) for k in range(21)]
    np.testing.assert_allclose(terms, expected, rtol=1e-9)


def test_dare_series_against_its_closed_form():
    # With b = q = r = 1, x² = a²x + 1.
    terms = owlad.taylor(lambda a: la.dare(a, 1.0, 1.0, 1.0)[0, 0], 0.8, 20)
    with mpmath.workdps(50):
        expected = mpmath.taylor(lambda a: (a**2 + mpmath.sqrt(a**4 + 4)) / 2, mpmath.mpf(0.8), 20)
    np.testing.assert_allclose(terms, np.array(expected, float), rtol=1e-9)


def test_series_example_converges():
    errors = lqr_series.main()
    assert np.all(errors[0] > 0.1)
    assert np.all(errors[-1] < 1e-11)


@BOTH
def test_scalars_vectors_and_empty_problems(solver):
    a, b, q, _ = random_plant(3, 1)
    np.testing.assert_allclose(solver(a.tolist(), b[:, 0], q, 2), REFERENCES[solver](a, b, q, [[2.0]]), rtol=1e-11)
    assert owlad.grad(lambda b, r: np.trace(solver(a, b, q, r)), (0, 1))(b[:, 0], 2.0)[0].shape == (3,)
    assert solver(np.zeros((0, 3, 3)), b, q, 2).shape == (0, 3, 3)
    assert solver(np.zeros((0, 0)), np.zeros((0, 1)), np.zeros((0, 0)), 1).shape == (0, 0)
    assert not solver(-0.5 * np.eye(3), b, 0 * q, 1).any()
    uncontrolled = solver(-0.5 * np.eye(3), np.zeros((3, 0)), q, np.zeros((0, 0)))
    np.testing.assert_allclose(uncontrolled, q if solver is la.care else q / 0.75)


def test_scipy_signatures():
    a, b, q, r = random_plant(3, 2)
    for name in ("solve_continuous_are", "solve_discrete_are"):
        expected = getattr(scipy.linalg, name)(a, b, q, r, q, 0.1 * b)
        np.testing.assert_allclose(getattr(la, name)(a, b, q, r, q, 0.1 * b), expected, rtol=1e-9)


@BOTH
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": np.ones((2, 3))}, "A must be a square"),
        ({"b": np.ones((3, 1))}, r"B must have shape \(2, 1\)"),
        ({"q": 1.0}, "Q must have shape"),
        ({"r": np.eye(2)}, "R must have shape"),
        ({"s": np.eye(2)}, "S must have shape"),
        ({"a": np.ones((3, 2, 2)), "b": np.ones((4, 2, 1))}, "do not broadcast"),
        ({"a": np.diag([np.nan, 1])}, "A contains NaN"),
        ({"q": np.diag([np.inf, 1])}, "Q contains NaN or inf"),
        ({"e": np.diag([np.nan, 1])}, "E contains NaN"),
        ({"e": np.ones((2, 2))}, "E is singular"),
        ({"q": [[1.0, 0.1], [0.0, 1.0]]}, "Q must be symmetric"),
        ({"b": np.eye(2), "r": [[1.0, 0.1], [0.0, 1.0]]}, "R must be symmetric"),
        ({"b": [1.0, 0.0]}, "not stabilisable: the input does not reach the mode at 3"),
        ({"b": [0.0, 0.0]}, "not stabilisable"),
        ({"a": 2 * np.eye(2)}, "not stabilisable: the input"),
        ({"a": 0.5 * np.array([[0, 1.0], [-1, 0]]), "q": -0.3 * np.eye(2)}, "no stabilising solution"),
    ],
)
def test_bad_input(solver, change, message):
    with pytest.raises(owlad.OwladError, match=message):
        solver(**{"a": np.diag([2.0, 3.0]), "b": [1.0, 1.0], "q": np.eye(2), "r": 1.0, **change})


@BOTH
@pytest.mark.parametrize("n", [3, 14])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("growth", [0.0, 0.5])
def test_a_hidden_mode_that_no_input_reaches(solver, n, seed, growth):
    a, b, q, r = random_plant(n, 2, seed)
    a[-1], b[-1] = 0, 0
    a[-1, -1] = growth + (solver is la.dare)
    turn = np.linalg.qr(q)[0]
    with pytest.raises(np.linalg.LinAlgError, match="not stabilisable: the input"):
        solver(turn @ a @ turn.T, turn @ b, q, r)


def test_singular_r_in_continuous_time():
    with pytest.raises(np.linalg.LinAlgError, match="R is singular"):
        la.care(np.eye(2), np.eye(2), np.eye(2), np.diag([1.0, 0.0]))


@BOTH
@pytest.mark.parametrize("n", [1, 2, 4, 14])
@pytest.mark.parametrize("derivative", [owlad.grad, owlad.diff])
def test_a_marginal_loop_has_a_value_but_no_derivative(solver, n, derivative):
    # The first mode is on the boundary, and has no weight.
    turn = np.linalg.qr(random_plant(n, 1)[0])[0]
    a = turn @ np.diag([solver is la.dare, *np.linspace(-0.8, -0.1, n - 1)]) @ turn.T
    q = turn[:, 1:] @ turn[:, 1:].T

    def cost(r):
        return np.trace(solver(a, np.eye(n), q, r * np.eye(n)))

    assert cost(1.0) == pytest.approx(np.trace(solver(a, np.eye(n), q + 1e-12 * np.eye(n), np.eye(n))), abs=1e-5)
    with pytest.raises(np.linalg.LinAlgError, match="marginally stable"):
        derivative(cost)(1.0)


def test_a_large_residual_warns(monkeypatch):
    monkeypatch.setattr(riccati_newton, "MAX_NEWTON_STEPS", 0)
    monkeypatch.setattr(riccati_newton, "starts", lambda problem: [lambda problem: np.array([[1.00001]])])
    with pytest.warns(la.AccuracyWarning, match="residual is 1.0e-05"):
        la.care(0.0, 1.0, 1.0, 1.0)


@BOTH
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("decades", range(0, 13, 2))
def test_a_descriptor_gives_a_small_residual_or_says_so(solver, decades):
    a, b, q, r = random_plant(4, 2)
    e = np.linalg.qr(a)[0] * np.logspace(0, -decades, 4) @ np.linalg.qr(q)[0]
    complaint = ""
    try:
        x = solver(a, b, q, r, e=e)
    except (la.AccuracyWarning, np.linalg.LinAlgError) as error:
        complaint = str(error)
    if complaint:
        assert decades > 4
        assert "ill-conditioned" in complaint or "nearly singular E" in complaint
        return
    if solver is la.care:
        terms = q, a.T @ x @ e, e.T @ x @ a, -e.T @ x @ b @ np.linalg.solve(r, b.T @ x @ e)
    else:
        terms = q, a.T @ x @ a, -e.T @ x @ e, -a.T @ x @ b @ np.linalg.solve(r + b.T @ x @ b, b.T @ x @ a)
    assert np.linalg.norm(sum(terms)) < 1e-8 * sum(map(np.linalg.norm, terms))
