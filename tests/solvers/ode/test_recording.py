"""An ODE's function is recorded once, where that is safe, and the cheaper of the two modes serves both."""

import math
import threading
import warnings

import numpy as np
import pytest

import owlad
from owlad.errors import ConvergenceError
from owlad.solvers import odeint
from owlad.solvers.ode.scipy_steps import Stepper
from tests.solvers.modes import close


@pytest.fixture
def solves(monkeypatch):
    """The name of each system that is integrated."""
    names = []
    for name in ("run", "in_one_call"):

        def counted(self, system, *args, original=getattr(Stepper, name)):  # noqa: B008
            names.append(system.what)
            return original(self, system, *args)

        monkeypatch.setattr(Stepper, name, counted)
    return names


def driven(p, f):
    return odeint(f, [0.0, 1.0], [0, 1.0], ({"rate": p[0], "gain": p[1]},))[-1].sum()


def exact(p):
    return p[1] * (np.exp(-1) - np.exp(-p[0])) / (p[0] - 1) + np.exp(-p[0])


def with_math(y, t, p):
    a, b = y
    return np.array([p["gain"] * math.exp(-t) - p["rate"] * a, -p["rate"] * b])


def with_stores(y, t, p):
    slope = np.zeros(2)
    for i in range(2):
        slope[i] = -p["rate"] * y[i]
    slope[0] += p["gain"] / np.exp(t)
    return slope


@pytest.mark.parametrize("f", [with_math, with_stores])
@pytest.mark.parametrize("transform", [owlad.value_and_grad, owlad.hessian])
def test_few_parameters_take_one_solve_and_four_calls(transform, f, solves):
    calls, p = [], np.array([2.0, 0.7])
    got = transform(lambda p: driven(p, lambda *args: calls.append(args[1]) or f(*args)))(p)
    close(np.hstack(got), np.hstack(transform(exact)(p)))
    assert solves == ["the sensitivity equation"]
    assert np.array(calls, float).tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(("transform", "size"), [(owlad.hessian, 2), (owlad.grad, 200)])
def test_a_later_compiled_call_runs_no_python_even_if_it_is_the_first_stiff_one(transform, size):
    calls = []

    def relaxed(p):
        return odeint(lambda y, t: calls.append(0) or p.mean() * (np.cos(t) - y), 0.0, [0, 1.0])[-1, 0]

    def closed_form(p):
        k = p.mean()
        return k * (k * np.cos(1) + np.sin(1) - k * np.exp(-k)) / (1 + k**2)

    compiled = owlad.jit(transform(relaxed))
    for _ in range(2):  # A function that changes a list is recorded twice.
        compiled(np.ones(size))
    calls.clear()
    for rate in (2.0, 1e3):
        close(compiled(np.full(size, rate)), transform(closed_form)(np.full(size, rate)), 1e-6)
    assert not calls


@pytest.mark.parametrize("transform", [owlad.grad, owlad.diff])
def test_a_branch_on_a_parameter_is_taken_anew_at_each_compiled_call(transform):
    compiled = owlad.jit(
        transform(lambda k: odeint(lambda y, t: -k * y if k > 0 else k * k * y, 1.0, [0, 1.0])[-1, 0]), backend="numpy"
    )
    close([compiled(k) for k in (1.0, -1.0, 2.0)], [-np.exp(-1), -2 * np.e, -np.exp(-2)])


def test_a_function_that_tests_types_runs_as_python():
    def f(y, t, k):
        return k * (t if isinstance(t, np.floating) and type(t) is np.float64 else 2 * t) + 0 * y

    close(owlad.value_and_grad(lambda k: odeint(f, 0.0, [0, 1.0], (k,))[-1, 0])(3.0), (1.5, 0.5))


def test_a_refilled_array_is_never_stale_in_silence():
    table = np.ones(200_000)
    compiled = owlad.jit(
        owlad.grad(lambda k: odeint(lambda y, t: (k * table).mean(), 0.0, [0, 1.0])[-1, 0]), backend="numpy"
    )
    close(compiled(1.0), 1.0)
    table[:] = 2
    close(compiled(1.0), 2.0)


def test_a_traced_gradient_can_be_differentiated_again():
    graph = owlad.trace(owlad.grad(lambda k: odeint(lambda y, t: -k * y, 1.0, [0, 2.0])[-1, 0]), 0.5)
    close(owlad.grad(graph)(0.5), 4 * np.exp(-1))


def test_many_directions_and_few_results_take_the_adjoint(solves):
    w = np.linspace(1, 3, 600)
    jacobian = owlad.jacobian(lambda p: odeint(lambda y, t: p @ np.cos(w * t), 0.0, [0, 1])[-1, 0], mode="forward")
    close(jacobian(np.ones(600)), np.sin(w) / w)
    assert "the adjoint equation" in solves


def test_the_adjoint_serves_where_an_unused_sensitivity_overflows():
    def first(start):
        return odeint(lambda y, t: [-y[0], 1000 * y[1]], start, [0, 1.0], rtol=1e-6)[-1, 0]

    close(owlad.grad(first)(np.array([1.0, 0.0])), [np.exp(-1), 0], 1e-5)


def test_threads_share_a_compiled_solve_and_leave_the_filters_alone():
    compiled = owlad.jit(owlad.grad(lambda k: odeint(lambda y, t: -k * y, 1.0, [0, 1.0])[-1, 0]))
    compiled(1.0)
    results, filters = {}, warnings.filters

    def work(k):
        with pytest.raises(ConvergenceError):
            odeint(lambda y, t: y * y * (warnings.filters is filters) if t != -1 else y, k, [0, 2.0], rtol=1e-4)
        results[k] = [compiled(k) for _ in range(10)]

    threads = [threading.Thread(target=work, args=(k,)) for k in (1.0, 2.0, 3.0)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for k in (1.0, 2.0, 3.0):
        close(results[k], [-np.exp(-k)] * 10)
