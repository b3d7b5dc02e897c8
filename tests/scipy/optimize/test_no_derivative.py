"""Minima that have no derivative, and options that are not covered: each is loud, but only when it matters."""

import contextlib
import math
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import owlad
from owlad.errors import ConvergenceError, LinAlgError, NonFiniteError, TracingError, UnsupportedError
from owlad.scipy.optimize import LinearConstraint, curve_fit, least_squares, minimize, minimize_scalar

DERIVATIVES = {
    "reverse": lambda f, p: owlad.grad(f)(p),
    "forward": lambda f, p: owlad.jvp(f, (p,), (1.0,))[1],
    "taylor": lambda f, p: owlad.taylor(f, p, 2)[1],
    "vmap": lambda f, p: owlad.vmap(owlad.grad(f))(np.array([p]))[0],
    "jit": lambda f, p: owlad.jit(owlad.grad(f), backend="numpy")(p),
    "of jit": lambda f, p: owlad.grad(owlad.jit(f, backend="numpy"))(p),
}
MORE = {"forward of jit": lambda f, p: owlad.jvp(owlad.jit(f, backend="numpy"), (p,), (1.0,))[1]}


def valley(x, p):
    return 100 * (x[1] - x[0] ** 2) ** 2 + (p - x[0]) ** 2


def cut_short(p):
    return minimize(valley, [-1.2, 1.0], args=(p,), options={"maxiter": 2})


def at_least(*functions):
    return [{"type": "ineq", "fun": f} for f in functions]


@pytest.mark.parametrize("field", ["x", "fun"])
@pytest.mark.parametrize("derivative", (DERIVATIVES | MORE).values(), ids=DERIVATIVES | MORE)
def test_a_failed_solve_has_no_derivative(derivative, field):
    with pytest.raises(ConvergenceError, match=r"minimize: .* did not converge"):
        derivative(lambda p: np.sum(cut_short(p)[field]), 1.0)


@pytest.mark.parametrize("mode", ["reverse", "forward", "taylor", "jit", "of jit"])
def test_code_that_checks_success_may_start_again(mode):
    def f(p):
        res = cut_short(p)
        if not res.success:
            res = minimize(valley, res.x, args=(p,), method="trust-exact")
        return res.x[1]

    assert DERIVATIVES[mode](f, 1.5) == pytest.approx(3, rel=1e-11)


def test_a_batch_may_choose_by_success():
    def f(p):
        res = minimize(lambda x: x @ x, [1.0], constraints=at_least(lambda x: x - p, lambda x: 2 - x))
        return np.where(res.success, res.x[0], -p)

    assert owlad.vmap(owlad.grad(f))(np.array([1.0, 3.0])).tolist() == [1, -1]


def test_a_loss_of_precision_at_a_minimum_is_no_failure():
    def f(p):
        res = minimize(lambda x: 1e6 + np.sum(np.exp(x) - p * x), [0.0, 3.0], options={"gtol": 1e-30})
        assert "precision loss" in res.message and res.success
        return res.x[0]

    assert owlad.grad(f)(3.7) == pytest.approx(1 / 3.7, rel=1e-12)


def twice(kind, f):
    return [{"type": kind, "fun": f}, {"type": kind, "fun": lambda x: 2 * f(x)}]


def portfolio(greed, returns=(0.3, 0.1, 0.05), cap=1):
    n, whole = len(returns), {"type": "eq", "fun": lambda w: np.sum(w) - 1}
    return minimize(
        lambda w: w @ w / 50 - greed * (w @ returns), np.ones(n) / n, bounds=[(0, cap)] * n, constraints=whole
    )


FAULTS = {
    "flat sum": (LinAlgError, "flat", lambda p: minimize(lambda x: (x[0] + x[1] - p) ** 2, [0.1, 0.3])),
    "flat product": (LinAlgError, "flat", lambda p: least_squares(lambda x: x[0] * x[1] - p * np.arange(3), [1, 2])),
    "unused unknown": (LinAlgError, "flat", lambda p: minimize(lambda x: (x[0] - p) ** 2, [0.1, 0.3])),
    "quartic": (LinAlgError, "flat", lambda p: minimize(lambda x: (x[0] - p) ** 4, [0.0])),
    "quartic at 0": (LinAlgError, "flat", lambda p: minimize_scalar(lambda x: x**4 + (p - 1) * x)),
    "no minimum": (LinAlgError, "no minimum", lambda p: minimize(lambda x: np.exp(-p * x[0]), [0.0])),
    "a whole edge": (
        LinAlgError,
        "flat",
        lambda p: minimize(np.sum, [2.0, 1.0], constraints=LinearConstraint([1, 1], p)),
    ),
    "repeated inequality": (
        LinAlgError,
        "dependent",
        lambda p: minimize(lambda x: x @ x, [2.0, 1.0], constraints=twice("ineq", lambda x: x[0] + x[1] - p)),
    ),
    "repeated equality": (
        LinAlgError,
        "dependent",
        lambda p: minimize(
            lambda x: x @ x, [2, 1, 1], method="trust-constr", constraints=twice("eq", lambda x: x[0] - p)
        ),
    ),
    "repeated equality, which SLSQP rejects": (
        LinAlgError,
        "dependent",
        lambda p: minimize(lambda x: x @ x, [2, 1, 1], constraints=twice("eq", lambda x: x[0] - p)),
    ),
    "a bound and a constraint": (
        LinAlgError,
        "dependent",
        lambda p: minimize(lambda x: x @ x, [2.0], bounds=[(1, 3)], constraints=at_least(lambda x: x - p)),
    ),
    "infeasible": (
        ConvergenceError,
        "feasible",
        lambda p: minimize(lambda x: x @ x, [2.0], constraints=at_least(lambda x: x - p, lambda x: -x)),
    ),
    "saddle": (ConvergenceError, "saddle", lambda p: minimize(lambda x: (x[0] - p) ** 2 + np.cos(x[1]), [0.0, 0.0])),
    "kink": (ConvergenceError, "kink", lambda p: minimize_scalar(lambda x: 3 * abs(x - 0.5) + (x - p) ** 2)),
    "kink at 0": (ConvergenceError, "kink", lambda p: minimize(lambda x: abs(x[0]) + (x[0] - p + 1) ** 2, [0.0])),
    "a branch": (ConvergenceError, "kink", lambda p: minimize_scalar(lambda x: (x - p if x > p else p - x) + x**2 / 9)),
    "slight kink": (
        ConvergenceError,
        "kink",
        lambda p: minimize_scalar(lambda x: 1e-9 * abs(x - 1) + (x - p - 1e-10) ** 2),
    ),
    "hidden kink": (
        (ConvergenceError, LinAlgError),
        "no derivative",
        lambda p: minimize_scalar(lambda x: 1e-7 * np.hypot(x - 1, 0) + (x - p - 2.5e-8) ** 2),
    ),
    "a corner that moves": (LinAlgError, "dependent", lambda p: portfolio(1.0, cap=p)),
    "the edge of a corner": (LinAlgError, "dependent", lambda p: portfolio(p / 5)),
    "a step": (ConvergenceError, "kink", lambda p: minimize_scalar(lambda x: (x - p) ** 2 + (x > 0.5), (0, 0.4, 2))),
    "inflection": (
        LinAlgError,
        "flat",
        lambda p: minimize(lambda x: (x[0] - p) ** 3, [1.1], method="Newton-CG", jac=lambda x: 3 * (x - p) ** 2),
    ),
    "kink far from 0": (
        ConvergenceError,
        "kink",
        lambda p: minimize_scalar(lambda t: 3 * abs(t - 1e9) + (t - 1e9 - p) ** 2, bounds=(1e9 - 50, 1e9 + 50)),
    ),
    "infinite slope": (
        NonFiniteError,
        "not finite",
        lambda p: minimize(lambda x: p * np.sqrt(x[0]), [1.0], bounds=[(0, 2)]),
    ),
}


@pytest.mark.filterwarnings("ignore:divide by zero", "ignore:Singular Jacobian", "ignore:delta_grad")
@pytest.mark.parametrize(("error", "words", "solve"), FAULTS.values(), ids=FAULTS)
def test_a_point_that_is_no_regular_minimum(error, words, solve):
    for mode in ("reverse", "forward"):
        with pytest.raises(error, match=words):
            DERIVATIVES[mode](lambda p: np.sum(solve(p).x), 1.0)
    np.testing.assert_allclose(owlad.vmap(lambda p: solve(p).x)(np.ones(1))[0], solve(1.0).x, atol=2)


@pytest.mark.parametrize("derivative", DERIVATIVES.values(), ids=DERIVATIVES)
def test_at_a_corner_only_the_multipliers_have_no_derivative(derivative):
    assert derivative(lambda p: portfolio(p).fun, 1.0) == pytest.approx(-0.3, rel=1e-12)
    with pytest.raises(LinAlgError, match="not unique"):
        derivative(lambda p: portfolio(p).multipliers[0], 1.0)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_portfolio_that_holds_the_best_assets_up_to_their_caps(count):
    rng = np.random.default_rng(count)
    for returns in [rng.permutation(8) / 10 for _ in range(4)] + [(np.arange(8) < count) * 1.0]:
        best = np.sort(returns)[-count:].mean()
        assert owlad.grad(lambda p, returns: portfolio(p, returns, 1 / count).fun)(1.0, returns) == pytest.approx(-best)


@pytest.mark.filterwarnings("ignore:Covariance of the parameters")
@pytest.mark.parametrize("seed", [4, 10, 20])
def test_a_curved_valley_of_minima_is_flat_even_if_scipy_stops_beside_it(seed):
    rng, t = np.random.default_rng(seed), np.linspace(0, 5, 30)
    noise = rng.normal(size=30) * 10.0 ** rng.integers(-3, 0)

    def f(p):
        return curve_fit(lambda t, a, b, k: a * b * np.exp(-k * t), t, 2 * np.exp(-p * t) + noise, [1, 2, 1])[0][1]

    with pytest.raises(LinAlgError, match="flat"):
        owlad.grad(f)(0.9)


def test_a_batch_may_choose_by_success_in_forward_mode():
    def f(p):
        res = minimize(lambda x: x @ x, [1.0], constraints=at_least(lambda x: x - p, lambda x: 2 - x))
        return np.where(res.success, res.x[0], -p)

    assert owlad.vmap(owlad.diff(f))(np.array([1.0, 3.0])).tolist() == [1, -1]


def test_the_square_of_a_failed_result_has_no_second_derivative_at_0():
    def f(p):
        x = cut_short(p).x[0]
        return (x - owlad.stop_gradient(x)) ** 2

    for second in (owlad.hessian, lambda f: owlad.grad(owlad.grad(f))):
        with pytest.raises(ConvergenceError):
            second(f)(1.0)


def test_polishing_is_not_taken_for_a_lost_derivative():
    def f(p):
        with contextlib.suppress(TypeError):  # The caught refusal has the function checked against plain runs.
            p = float(p)
        return minimize(valley, [-1.2, 1.0], args=(p,), method="Nelder-Mead").x[1]

    assert owlad.grad(f)(1.5) == pytest.approx(3, rel=1e-11)


@pytest.mark.parametrize("derivative", (DERIVATIVES | MORE).values(), ids=DERIVATIVES | MORE)
def test_a_weakly_active_bound_warns(derivative):
    with pytest.warns(owlad.DerivativeWarning, match="weakly active"):
        slope = derivative(lambda p: minimize(lambda x: (x[0] - p) ** 2, [0.5], bounds=[(0, 1)]).x[0], 1.0)
    assert slope in (0, 1)


@pytest.mark.parametrize("method", ["SLSQP", "trust-constr"])
def test_a_weakly_active_constraint_warns_and_one_just_beside_it_does_not(method):
    def f(p):
        def cost(x):
            return (x[0] - 0.6 * p) ** 2 + (x[1] - 0.8 * p) ** 2

        return minimize(cost, [0, 0], method=method, constraints=at_least(lambda x: 1 - x @ x)).x[0]

    with pytest.warns(owlad.DerivativeWarning, match="weakly active"):
        owlad.grad(f)(1.0)
    assert [owlad.grad(f)(1 + gap) for gap in (-1e-8, 1e-8)] == pytest.approx([0.6, 0], abs=1e-12)


@pytest.mark.parametrize(
    ("method", "use"),
    [
        ("BFGS", lambda res: res.hess_inv[0, 0]),
        ("BFGS", lambda res: np.trace(2 * res.hess_inv)),
        ("L-BFGS-B", lambda res: res.hess_inv.todense()),
        ("Nelder-Mead", lambda res: res.final_simplex[1][0]),
        ("trust-exact", lambda res: np.linalg.inv(res.hess)),
    ],
)
def test_a_field_from_the_iterations_is_refused(method, use):
    with pytest.raises(UnsupportedError, match="from the solver's iterations"):
        owlad.grad(lambda p: use(minimize(lambda x: p * x @ x, [1.0], method=method)))(1.0)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("bounds", lambda f: minimize(f, [1.0], method="BFGS", bounds=[(0, 1)])),
        ("constraints", lambda f: minimize(f, [1.0], method="L-BFGS-B", constraints=at_least(np.sum))),
        ("return_all", lambda f: minimize(f, [1.0], options={"return_all": True})),
        ("jac_sparsity", lambda f: least_squares(f, [1.0], jac_sparsity=np.ones((1, 1)))),
    ],
)
@pytest.mark.filterwarnings("ignore:Method .* cannot handle")
def test_an_option_is_refused_by_name_only_if_something_is_traced(name, call):
    with pytest.raises(UnsupportedError, match=name):
        owlad.grad(lambda p: call(lambda x: (x[0] - p) ** 2).x[0])(2.0)
    plain = call(lambda x: (x[0] - 2) ** 2).x[0]
    assert owlad.grad(lambda p: p * call(lambda x: (x[0] - 2) ** 2).x[0])(2.0) == plain


def test_a_traced_value_that_is_out_of_reach_is_refused():
    class Shared:
        target = 0.0

    def f(p, scale):
        Shared.target = p
        return minimize_scalar(lambda x: (x - Shared.target) ** 2 * scale, method="golden").x

    for argnums in (0, (0, 1)):
        with pytest.raises(TracingError):
            owlad.grad(f, argnums)(2.0, 1.0)


def test_a_fit_that_fails_raises_scipys_error_which_may_be_caught():
    t = np.linspace(0, 1, 9)

    def f(p):
        try:
            return curve_fit(lambda t, a, k: a * np.exp(k * t), t, np.exp(5 * p * t), maxfev=2)[0][1]
        except RuntimeError as error:
            assert "Optimal parameters not found" in str(error)
            return -p

    assert owlad.grad(f)(1.0) == -1
    with pytest.raises(TracingError, match="caught"):  # The first item does not fail, since it starts at its solution.
        owlad.vmap(f)(np.array([0.2, 1.0]))


def test_a_model_that_cannot_be_traced_is_loud_even_if_the_error_is_caught():
    def f(y):
        try:
            return curve_fit(lambda t, k: math.exp(k) * t, [1, 2], [y, 2])[0][0]
        except Exception:
            return y

    with pytest.raises(TracingError, match="plain float"):
        owlad.grad(f)(1.5)


def test_threads_leave_the_warnings_filters_alone():
    def f(p):
        return minimize(lambda x: x @ x, [1.0, 0.0], constraints=LinearConstraint([1.0, 1.0], p)).x[0]

    owlad.grad(f)(1.0)
    filters, before = warnings.filters, list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(owlad.grad(f), np.linspace(1, 2, 12))) == pytest.approx([0.5] * 12)
    assert warnings.filters is filters and filters == before


@pytest.mark.filterwarnings("ignore:The line search algorithm")
@pytest.mark.parametrize("is_traced", [False, True])
def test_threads_that_overlap_in_the_fallback_line_search_leave_the_filters_alone(is_traced):
    """The first thread to enter SciPy's `catch_warnings` is the first to leave it."""
    filters, before = warnings.filters, list(warnings.filters)
    entered, ended = [threading.Event(), threading.Event()], threading.Event()

    def solve(i):
        found = warnings.filters

        def cost(x, scale):
            if warnings.filters is not found and not entered[i].is_set():
                entered[i].set()
                assert (ended if i else entered[1]).wait(20)
            return scale * x @ x

        def f(p):  # With the wrong slope, the first line search fails.
            minimize(cost, [1.0], (p if is_traced else 1,), jac=lambda x, scale: -2 * x)
            return p

        owlad.grad(f)(1.0)
        ended.set()

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(solve, 0)
        assert entered[0].wait(20)
        pool.submit(solve, 1).result()
        first.result()
    assert entered[1].is_set() and warnings.filters is filters and filters == before


def test_a_plain_linear_constraint_in_a_transform_does_not_swap_the_filters():
    filters = warnings.filters

    class Row(list):
        def __array__(self, dtype=None, copy=None):
            assert warnings.filters is filters
            return np.ones(2)

    def f(p):
        return minimize(
            lambda x: (x[0] - p) ** 2 + x[1] ** 2, [1.0, 0.0], constraints=LinearConstraint(Row([1, 1]), 1, 1)
        ).x[0]

    assert owlad.grad(f)(2.0) == pytest.approx(0.5)


def test_a_captured_value_of_the_manual_interface_is_found():
    p = owlad.make_forward(1.2, 1.0, owlad.tag())
    assert owlad.tangent(minimize_scalar(lambda x: (x - p**2) ** 2, method="golden").x) == pytest.approx(2.4)
