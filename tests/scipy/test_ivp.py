"""SciPy's `odeint` and `solve_ivp`, against closed forms and against SciPy."""

import contextlib
import math

import numpy as np
import pytest
import scipy.integrate
from numpy import exp

import owlad
from owlad.errors import ArgumentError, BranchError, ConvergenceError, ShapeError, UnsupportedError
from owlad.scipy import integrate
from owlad.solvers import quad
from tests.solvers.modes import close, compare

TIMES = np.array([0.0, 0.4, 1.0, 1.5])
MODES = ["reverse", "forward", "hessian", "jit", "vmap over reverse"]


def decay(t, y, k):
    return -k * y


def result_of(f, x):
    """The result of `f`, called under a transform."""
    results = []
    owlad.jvp(lambda x: results.append(f(x)) or x, (x,), (1.0,))
    return results[0]


@pytest.mark.parametrize("mode", MODES)
def test_odeint(mode):
    def solved(p):
        return np.sum(integrate.odeint(decay, p[1], p[1] * TIMES, (p[0],), tfirst=True) ** 2)

    compare(mode, solved, lambda p: np.sum((p[1] * exp(-p[0] * p[1] * TIMES)) ** 2), [0.7, 1.2], 1e-7)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_options_of_odeint(sign):
    def call(k, odeint=integrate.odeint):
        options = {"tcrit": sign * np.array([0.7, 1.5, 9]), "hmax": 0.1, "rtol": 1e-3, "atol": [1e-4, 1e-4]}
        return odeint(
            lambda y, t: -k * y, [1, 2], sign * TIMES, Dfun=lambda y, t: -k * np.eye(2), full_output=1, **options
        )

    expected = np.outer(-sign * TIMES * exp(-0.5 * sign * TIMES), [1, 2])
    close(owlad.jacobian(lambda k: call(k)[0])(0.5), expected, 1e-7)
    assert result_of(call, 0.5)[1]["nfe"].tolist() == call(0.5, scipy.integrate.odeint)[1]["nfe"].tolist()


@pytest.mark.parametrize("mode", MODES)
def test_fixed_outputs_are_accurate_at_the_default_tolerances(mode):
    def solved(p):
        result = integrate.solve_ivp(decay, (p[2], 2 * p[1]), p[:2], t_eval=p[1] * TIMES[1:], args=[p[0]])
        return np.sum(result.y[1] * result.t)

    def exact(p):
        return np.sum(p[1] ** 2 * TIMES[1:] * exp(-p[0] * (p[1] * TIMES[1:] - p[2])))

    compare(mode, solved, exact, [0.7, 1.2, 0.1], 1e-7)


@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853", "Radau", scipy.integrate.BDF, "LSODA"])
def test_without_t_eval_the_result_is_like_the_plain_calls(method):
    def call(k, solve_ivp=integrate.solve_ivp):
        implicit = {"jac": lambda t, y, k: -k * np.eye(2)} if method in ("Radau", "LSODA") else {}
        options = {"vectorized": True, "args": (k,), "max_step": 0.5, "first_step": 0.01}
        return solve_ivp(lambda t, y, k: -k * y[:, :], (2, 0), [1, 2], method, **options, **implicit)

    got, expected = result_of(call, 0.7), call(0.7, scipy.integrate.solve_ivp)
    close(got.t, expected.t, 1e-14)
    close(got.y, expected.y, 2e-2)
    for name in expected.keys() - {"t", "y"}:
        assert getattr(got, name) == expected[name]
    close(owlad.grad(lambda k: call(k).y[1, -1])(0.7), 4 * exp(1.4), 1e-6)


def final(p):
    return integrate.solve_ivp(decay, (0, p[1]), [1.0], args=(p[0],)).y[0, -1]


def test_steps_that_depend_on_the_data_are_right_or_loud():
    compiled = owlad.jit(owlad.grad(final), backend="numpy")
    for k in (0.7, 0.701, 9.0, 0.7):
        close(compiled(np.array([k, 1.0])), -exp(-k) * np.array([1, k]), 1e-6)
    with pytest.raises(BranchError, match="t_eval"):
        owlad.vmap(final)(np.array([[0.7, 1.0], [30.0, 1.0]]))


@pytest.mark.parametrize("mode", MODES)
def test_dense_output(mode):
    def solved(p):
        sol = integrate.solve_ivp(decay, (0, 3), [1.0, 2.0], args=(p[0],), dense_output=True).sol
        return sol(p[1])[1] + sol(np.array([1.0, 0.2, 0.6]) * p[1])[0] @ [1, 2, 3]

    def exact(p):
        return exp(-p[0] * p[1] * np.array([1.0, 0.2, 0.6])) @ [3, 2, 3]

    compare(mode, solved, exact, [0.7, 1.2], 1e-7)


def test_a_dense_output_keeps_its_problem_and_serves_other_solvers():
    def total(p):
        results = []
        for k in (p, 2 * p):
            results.append(integrate.solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], dense_output=True))  # noqa: B023
        return results[0].sol(1.0)[0] + quad(lambda t: results[1].sol(t)[0], 0, 0.1, rtol=1e-6)

    close(owlad.grad(total)(0.7), owlad.grad(lambda p: exp(-p) - np.expm1(-0.2 * p) / (2 * p))(0.7), 1e-7)


def _forced(t, y, a):
    rates = np.zeros(1)
    rates[0] = math.cos(a * t)
    return rates


def test_scipys_own_names():
    def both(a):
        first = scipy.integrate.solve_ivp(_forced, [0, 1], np.array([a]), args=(a,)).y[0][-1]
        return first + scipy.integrate.odeint(_forced, [0.0], [0, 1], (a,), tfirst=True)[-1, 0]

    close(owlad.grad(owlad.traceable(both))(2.0), 1 + np.cos(2) - np.sin(2) / 2, 1e-7)


def test_a_result_can_be_printed_and_returned():
    def end(k):
        result = integrate.solve_ivp(decay, (0, 1), [1.0], args=(k,), dense_output=True)
        assert "success: True" in str(result)
        return result.y[0, -1], result

    slope, result = owlad.grad(end, has_aux=True)(0.5)
    close([slope, *result.sol(0.5)], [-exp(-0.5), exp(-0.25)], 1e-7)
    assert result.nfev == integrate.solve_ivp(decay, (0, 1), [1.0], args=(0.5,)).nfev


def test_a_complex_state():
    def end(w):
        return integrate.solve_ivp(lambda t, y: 1j * w * y, (0, 1), [1 + 0j]).y[0, -1].imag

    close(owlad.grad(end)(2.0), np.cos(2), 1e-7)


class _Own(scipy.integrate.RK45):
    pass


@pytest.mark.parametrize(
    ("error", "message", "changes"),
    [
        (ConvergenceError, "no derivative", {"t_span": (0, 2)}),
        (ConvergenceError, "did not converge", {"t_span": (0, 2), "t_eval": [0.5]}),
        (ArgumentError, "within t_span", {"t_eval": [0.1, 0.9]}),
        (ArgumentError, "method", {"method": "Euler"}),
        (ShapeError, "y0", {"y0": 1.0}),
        (ShapeError, "t_span", {"t_span": (0, 1, 2)}),
        (UnsupportedError, "method", {"method": _Own}),
        (UnsupportedError, "min_step", {"min_step": 0.1}),
    ],
)
def test_bad_input(error, message, changes):
    given = {"t_span": (0, 0.5), "y0": [1.0]} | changes
    with pytest.raises(error, match=message), np.errstate(all="ignore"):
        owlad.grad(lambda k: integrate.solve_ivp(lambda t, y: k * y**2, **given).y[0, -1])(1.0)


def test_an_option_of_odeint_that_is_not_covered_is_refused():
    with pytest.raises(UnsupportedError, match="mxordn"):
        owlad.grad(lambda k: integrate.odeint(lambda y, t: k * y, 1.0, TIMES, mxordn=2)[-1, 0])(1.0)


@pytest.mark.parametrize("name", ["solve_ivp", "odeint"])
def test_the_check_against_a_plain_run_allows_for_the_plain_calls_error(name):
    def final(k):
        with contextlib.suppress(TypeError):  # A caught refusal brings on the check.
            float(k)
        if name == "odeint":
            return integrate.odeint(lambda y, t: [y[1], -k * y[0]], [1.0, 0.0], (0, 5))[-1, 0]
        return integrate.solve_ivp(lambda t, y: [y[1], -k * y[0]], (0, 5), [1.0, 0.0]).y[0, -1]

    close(owlad.grad(final)(1.0), -2.5 * np.sin(5), 1e-7)


@pytest.mark.parametrize("mode", ["forward", "jit", "hessian"])
def test_a_span_may_end_where_the_function_switches(mode):
    def burnt(p):
        return integrate.solve_ivp(lambda t, y: p[1] * y if t < p[0] else -y, (0, p[0]), [1.0], t_eval=[p[0]]).y[0, 0]

    compare(mode, burnt, lambda p: np.exp(p[0] * p[1]), [2.0, 0.3], 1e-7)
