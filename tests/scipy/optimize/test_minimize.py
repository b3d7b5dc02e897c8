"""`minimize` and `minimize_scalar`, against closed forms."""

import functools
import math

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse

import owlad
from owlad.scipy import optimize
from owlad.scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, minimize, minimize_scalar
from tests.solvers.modes import EVERY, close, compare

CONSTRAINED = ["SLSQP", "trust-constr", "COBYLA", *["COBYQA"] * ("cobyqa" in scipy.optimize._minimize.MINIMIZE_METHODS)]
BOUNDED = [*CONSTRAINED, "Nelder-Mead", "Powell", "L-BFGS-B", "TNC"]
FREE = [*BOUNDED, "CG", "BFGS", "Newton-CG", "dogleg", "trust-ncg", "trust-exact", "trust-krylov"]


def jacobians(f, closed_form, p, tolerance=1e-9):
    p = np.array(p, float)
    for mode in ("forward", "reverse"):
        close(owlad.jacobian(f, mode=mode)(p), owlad.jacobian(closed_form)(p), tolerance)


def on_a_disc(p):
    """The nearest point of a disc of radius p[2] to p[:2], with the distance squared and the multiplier."""
    disc = {"type": "ineq", "fun": lambda x: p[2] ** 2 - x @ x}
    res = minimize(lambda x, c: np.sum((x - c) ** 2), [0.1, 0.1], args=(p[:2],), constraints=disc)
    return res.x[0] * res.fun + res.multipliers[0] + res.jac[1]


def on_a_disc_exactly(p):
    length = np.hypot(p[0], p[1])
    x = p[:2] * p[2] / length
    return x[0] * (length - p[2]) ** 2 + (length / p[2] - 1) + 2 * (x[1] - p[1])


@pytest.mark.parametrize("mode", [mode for mode in EVERY if mode != "value"])
def test_every_mode(mode):
    compare(mode, on_a_disc, on_a_disc_exactly, [2.0, 1.0, 0.7], 1e-10)


@pytest.mark.parametrize("method", FREE)
def test_every_method_is_polished_from_a_loose_tolerance(method):
    def f(p):
        return minimize(lambda x: np.sum(np.exp(x) - p * x), [0.2, 0.2], method=method, tol=1e-2).x

    value, slope = owlad.jvp(f, (np.array([2.0, 0.5]),), (np.ones(2),))
    close(value, np.log([2.0, 0.5]), 1e-14)
    close(slope, np.array([0.5, 2.0]), 1e-13)


@pytest.mark.filterwarnings("ignore:delta_grad")
@pytest.mark.parametrize("method", BOUNDED)
def test_a_traced_bound(method):
    def f(p):
        def cost(x):
            return (x[0] - 3) ** 2 + (x[1] - p[1] * x[0]) ** 2

        res = minimize(cost, [0.5, 0.5], method=method, bounds=[(None, p[0]), (0, None)], tol=1e-3)
        return np.hstack([res.x, res.fun, res.v[-1]])

    def exact(p):
        return np.hstack([p[0], p[0] * p[1], (p[0] - 3) ** 2, 6 - 2 * p[0], 0])

    close(owlad.jacobian(f)(np.array([1.0, 2.0])), owlad.jacobian(exact)(np.array([1.0, 2.0])), 1e-12)


@pytest.mark.parametrize("method", CONSTRAINED)
def test_traced_constraint_objects(method):
    """The nearest point to 0 with a·x ≥ b is b a/|a|², and the other constraints are slack."""

    def f(p):
        constraints = [NonlinearConstraint(lambda x: x @ x, -np.inf, 9 * p[2]), LinearConstraint([p[:2]], p[2], 5)]
        bounds = Bounds(-3 * p[2], 3)
        return minimize(lambda x: x @ x, [1.0, 1.0], method=method, bounds=bounds, constraints=constraints, tol=1e-3).x

    def exact(p):
        return p[2] * p[:2] / (p[:2] @ p[:2])

    close(*(owlad.jacobian(g)(np.array([1.0, 2.0, 1.5])) for g in (f, exact)), 1e-12)


def test_a_sparse_constraint_with_traced_entries():
    def f(a):
        row = owlad.scipy.sparse.csr_array((a, [0, 2], [0, 2]), shape=(1, 3))
        return minimize(lambda x: x @ x, np.ones(3), constraints=LinearConstraint(row, 1, 1)).x[::2]

    jacobians(f, lambda a: a / (a @ a), [1.0, 2.0])


def random_programme(rng, n, equalities, inequalities, active):
    """A strictly convex quadratic programme, built round its solution."""
    root, A = rng.normal(size=(n, n)), rng.normal(size=(equalities + inequalities, n))
    H, x, held = root @ root.T + np.eye(n), rng.normal(size=n), equalities + active
    v = np.r_[rng.normal(size=equalities), rng.uniform(0.1, 1, active)]
    b = A @ x + np.r_[np.zeros(held), rng.uniform(0.01, 1, inequalities - active)]
    return H, -H @ x - v @ A[:held], A, b, held


@pytest.mark.parametrize("seed", range(8))
def test_random_quadratic_programmes(seed):
    rng = np.random.default_rng(seed)
    n, equalities = 5, seed % 3
    *data, held = random_programme(rng, n, equalities, 7, seed % 4)

    def solved(H, g, A, b):
        constraints = [
            {"type": "eq", "fun": lambda x: (b - A @ x)[:equalities]},
            {"type": "ineq", "fun": lambda x, A: (b - A @ x)[equalities:], "args": (A,)},
        ]
        res = minimize(lambda x: x @ H @ x / 2 + g @ x, np.zeros(n), constraints=constraints, tol=0.1)
        return np.hstack([res.x, res.multipliers])

    def exact(H, g, A, b):
        matrix = np.block([[(H + H.T) / 2, A[:held].T], [A[:held], np.zeros((held, held))]])
        return np.hstack([np.linalg.solve(matrix, np.hstack([-g, b[:held]])), np.zeros(len(b) - held)])

    moves = [rng.normal(size=x.shape) for x in data]
    close(*(np.array(owlad.jvp(f, data, moves)) for f in (solved, exact)), 1e-11)


def test_a_linear_programme_and_a_curved_constraint_give_all_the_curvature():
    def vertex(p):
        return minimize(
            lambda x: -x[0] - x[1], [0, 0], bounds=[(0, p[0]), (0, 9)], constraints=LinearConstraint([1, 2], ub=p[1])
        ).x

    jacobians(vertex, lambda p: np.stack([p[0], (p[1] - p[0]) / 2]), [1.0, 4.0])
    circle = {"type": "eq", "fun": lambda x: x @ x - 1}

    def lowest(c):
        return minimize(lambda x: c @ x, [-1.0, 0.0], constraints=circle).x

    jacobians(lowest, lambda c: -c / np.sqrt(c @ c), [1.0, 2.0])


@pytest.mark.filterwarnings("ignore:Equality and inequality", "ignore:delta_grad")
@pytest.mark.parametrize("method", ["SLSQP", "trust-constr"])
def test_the_fields_are_those_of_scipy(method):
    def solve(p):
        constraints = [
            LinearConstraint([[1, 1, 0], [0, 0, 1], [1, 0, 1]], [-np.inf, 1, -4], [p, 1, 4]),
            {"type": "ineq", "fun": lambda x: 0.2 - x[0]},
        ]

        def cost(x):
            return np.sum((x - [2, 2, 0]) ** 2)

        return minimize(cost, np.zeros(3), method=method, constraints=constraints, bounds=[(-5, 5)] * 3)

    def compared(p):
        res = solve(p)
        assert isinstance(res, scipy.optimize.OptimizeResult) and res.keys() >= theirs.keys()
        assert res.success is True and res.status == theirs.status and res.message == theirs.message
        for key in theirs.keys() & {"x", "fun", "jac", "grad", "lagrangian_grad", "constr", "v", "multipliers"}:
            for ours, expected in zip(*(x if type(x) is list else [x] for x in (res[key], theirs[key])), strict=True):
                assert np.shape(ours) == np.shape(expected)
                np.testing.assert_allclose(owlad.stop_gradient(ours), expected, atol=2e-3)
        return res.fun, res.v[0][0]

    theirs = solve(1.0)
    (_, multiplier), (slope, _) = owlad.jvp(compared, (1.0,), (1.0,))
    assert slope == pytest.approx(-multiplier, abs=1e-13) == -2.4  # The envelope theorem.


@pytest.mark.parametrize("transform", [owlad.vmap, lambda f: lambda ps: list(map(owlad.jit(f, backend="numpy"), ps))])
def test_the_active_set_varies_under_vmap_and_jit(transform):
    def clipped(p):
        def branching(x):
            return (x[0] - p) ** 2 if x[0] > -5 else 99.0

        res = minimize(branching, [0.5], bounds=[(0, 1)])
        return 2 * res.x[0] + res.fun

    close(np.array(transform(owlad.grad(clipped))(np.array([-1.0, 0.3, 3.0]))), np.array([-2.0, 2.0, 4.0]), 1e-12)


def test_limits_that_meet_follow_the_one_that_pushes():
    def held(p, target):
        return minimize(lambda x: (x[0] - target) ** 2, [1.0], bounds=[(p[0], p[1])]).x[0]

    assert owlad.grad(held)(np.ones(2), 3.0).tolist() == [0, 1]
    assert owlad.grad(held)(np.ones(2), -3.0).tolist() == [1, 0]


@pytest.mark.parametrize("error", [0.0, 1e-3])
def test_a_users_gradient_only_guides_the_search(error):
    def f(p, together):
        cost, slope = lambda x: np.sum(np.exp(x) - p * x), lambda x: np.exp(x) - p * (1 + error)
        fun, jac = ((lambda x: (cost(x), slope(x))), True) if together else (cost, slope)
        return minimize(fun, [0.0], jac=jac, tol=0.01).x[0]

    for together in (False, True):
        assert owlad.value_and_grad(f)(2.0, together) == pytest.approx((np.log(2), 0.5), rel=1e-13)


@pytest.mark.parametrize("method", ["Nelder-Mead", "Newton-CG", "L-BFGS-B"])
@pytest.mark.parametrize("weight", [1e-12, 1.0])
def test_unknowns_of_very_different_sizes(method, weight):
    sizes = np.array([1e-6, 1e6])

    def f(p):
        def cost(x):
            u = x / sizes
            return weight * (np.hypot(1, u[0] - p[0]) + (u[1] - u[0] * p[1]) ** 2)

        return minimize(cost, sizes, method=method).x / sizes

    jacobians(f, lambda p: np.stack([p[0], p[0] * p[1]]), [1.5, 0.5])


def test_a_start_where_the_exact_gradient_is_not_finite():
    def f(p):
        return minimize(lambda x: p * x[0] - np.sqrt(x[0]), [0.0], bounds=[(0, 9)]).x[0]

    assert owlad.grad(f)(0.5) == pytest.approx(-4, rel=1e-12)


def test_the_first_guess_and_the_callback():
    seen = []

    def f(x0):
        return minimize(lambda x: np.sum((x - 1) ** 2), x0, callback=seen.append).x.sum()

    assert owlad.grad(f)(np.zeros(2)).tolist() == [0, 0]
    close(seen[-1], np.ones(2), 1e-6)


def test_a_minimum_inside_a_minimum():
    def inner(a, p):
        return minimize_scalar(lambda t: np.exp(t) - a * p * t).x

    def outer(p):
        return minimize(lambda x: (inner(x[0], p) - 1) ** 2, [1.0], bounds=[(0.5, 3)], tol=1e-3).x[0]

    assert owlad.grad(outer)(2.0) == pytest.approx(-np.e / 4, rel=1e-10)


def ceiling(x, top):
    return top - math.exp(x[0])


def test_traceable_reaches_scipys_own_names():
    def f(p):
        constraints = [{"type": "ineq", "fun": ceiling, "args": (p[0],)}, scipy.optimize.LinearConstraint([0, 1], p[1])]
        box = scipy.optimize.Bounds([-9, -9], [float(p[0]), 9])
        return scipy.optimize.minimize(
            lambda x: math.cosh(x[1]) - x[0], np.zeros(2), bounds=box, constraints=constraints
        ).x

    jacobians(owlad.traceable(f), lambda p: np.stack([np.log(p[0]), p[1]]), [2.0, 0.5])


@pytest.mark.parametrize("options", [{}, {"method": "golden"}, {"bracket": (0, 1)}, {"bounds": (-3, 3)}])
def test_minimize_scalar(options):
    def f(p):
        res = minimize_scalar(lambda x, p: np.exp(x) - p * x, args=(p,), **options)
        return np.stack([res.x, res.fun])

    close(owlad.taylor(f, 2.0, 3), owlad.taylor(lambda p: np.stack([np.log(p), p - p * np.log(p)]), 2.0, 3), 1e-12)


@pytest.mark.parametrize("cost", [lambda x: -x, lambda x: -(x**2), lambda x: (x - 5) ** 2])
def test_a_scalar_minimum_on_its_bound(cost):
    assert owlad.value_and_grad(lambda b: minimize_scalar(cost, bounds=(0, b)).x)(2.0) == (2, 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda f: optimize.fmin(lambda x: f(x[0]), 0.5, disp=False, full_output=True),
        lambda f: optimize.fminbound(f, 0, 3, full_output=True),
        lambda f: optimize.brent(f, full_output=True),
        lambda f: optimize.golden(f, brack=(0, 1), full_output=True),
    ],
)
def test_the_older_spellings(call):
    def f(p):
        x, least, *counts = call(lambda x: np.exp(x) - p * x)
        assert counts == list(call(lambda x: np.exp(x) - 2 * x)[2:])
        return np.hstack([x, least])

    close(owlad.jacobian(f)(2.0), np.array([0.5, -np.log(2)]), 1e-12)


def test_bounds_and_constraints_may_be_iterators_and_the_result_may_be_printed():
    def f(p):
        floors = ({"type": "ineq", "fun": lambda x, i=i: x[i] - i * p} for i in (1, 2))
        res = minimize(lambda x: x @ x, [5, 5, 5], bounds=zip([p / 2, 0, 0], [9] * 3, strict=True), constraints=floors)
        assert "fun: 21.0" in str(res)
        return res.x

    close(owlad.jacobian(f)(2.0), np.array([0.5, 1, 2]), 1e-14)


def gap(x, p):
    return math.exp(x) - p * x


def test_traceable_reaches_a_partial():
    f = owlad.traceable(lambda p: scipy.optimize.minimize_scalar(functools.partial(gap, p=p)).x)
    assert owlad.grad(f)(2.0) == pytest.approx(0.5, rel=1e-13)


def test_rosenbrocks_function():
    x = np.array([0.3, -1.0, 2.0])
    for name in ("rosen", "rosen_der", "rosen_hess"):
        close(owlad.jvp(getattr(optimize, name), (x,), (x,))[0], getattr(scipy.optimize, name)(x), 1e-14)

    def shifted(p):
        return minimize(lambda x: optimize.rosen(x - p), x, jac=lambda x: optimize.rosen_der(x - p)).x

    close(owlad.jacobian(shifted)(0.5), np.ones(3), 1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_random_nonlinear_programmes_in_wild_units(seed):
    """The unknowns, the objective and each constraint have units of 1e-6 to 1e6, and SciPy's answer is rough."""
    rng, n = np.random.default_rng(seed), 4
    H, g, A, b, held = random_programme(rng, n, 0, 5, 1 + seed % 3)
    matrix = np.block([[H, A[:held].T], [A[:held], np.zeros((held, held))]])
    best, v = np.split(np.linalg.solve(matrix, np.r_[-g, b[:held]]), [n])
    sizes, weight, units = (10 ** rng.uniform(-6, 6, shape) for shape in (n, (), 5))
    bends, moves = rng.uniform(0, 1, 5), rng.normal(size=5)

    def rough(fun, x0, **options):
        return scipy.optimize.OptimizeResult(x=(best + 0.1 * np.cos(np.arange(n))) * sizes)

    def f(p):
        def cost(x):
            u = x / sizes
            return weight * (u @ H @ u / 2 + g @ u + np.sum((u - best) ** 4))

        def rows(x):
            return units * (b + p * moves - A @ (x / sizes) - bends * np.sum((x / sizes - best) ** 2))

        return minimize(cost, sizes, method=rough, constraints={"type": "ineq", "fun": rows}).x / sizes

    matrix[:n, :n] += 2 * (v @ bends[:held]) * np.eye(n)
    close(owlad.jacobian(f)(0.0), np.linalg.solve(matrix, np.r_[np.zeros(n), moves[:held]])[:n], 1e-10)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_dict", [True, False])
def test_the_exact_slope_of_a_linear_function_draws_no_warning_from_trust_constr(is_dict):
    def room(x, total=1):
        return total - 0.3 * x[0] - 1.7 * x[1]

    limit = {"type": "ineq", "fun": room, "args": (1,)} if is_dict else optimize.NonlinearConstraint(room, 0, np.inf)

    def f(p):
        bounds = [(0, 5), (p, 5)]
        return optimize.minimize(
            lambda x: -np.sum(x), [0.1, 0.2], method="trust-constr", bounds=bounds, constraints=limit
        ).x[0]

    assert owlad.grad(f)(0.1) == pytest.approx(-1.7 / 0.3)
