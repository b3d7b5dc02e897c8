"""An error that tracing causes stops the derivative even if it is caught, unless what follows is the same function."""

import contextlib
import itertools
import math
import random
import warnings
from concurrent.futures import ThreadPoolExecutor

import chemicals
import fluids
import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.linalg
import scipy.sparse
import scipy.special

import owlad
from owlad import solvers
from owlad.errors import TracingError
from owlad.threads import parallel_map

SLOPES = {
    "grad": lambda f, x: owlad.grad(f)(x),
    "jvp": lambda f, x: owlad.jvp(f, (x,), (1.0,))[1],
    "taylor": lambda f, x: owlad.taylor(f, x, order=2)[1],
    "jacobian": lambda f, x: owlad.jacobian(f, mode="forward")(x),
    "vmap": lambda f, x: owlad.vmap(owlad.grad(f))(np.array([x, x]))[1],
    "inside vmap": lambda f, x: owlad.grad(lambda x: owlad.vmap(f)(x * np.ones(2))[0])(x),
    "jit": lambda f, x: owlad.jit(owlad.grad(f), backend="numpy")(x),
    "checkpoint": lambda f, x: owlad.grad(owlad.checkpoint(f))(x),
    "captured": lambda f, x: owlad.grad(lambda x: owlad.grad(lambda y: y * f(x))(1.0))(x),
    "thread": lambda f, x: owlad.grad(lambda x: in_a_thread(f, x))(x),
    "thread in a checkpoint": lambda f, x: SLOPES["checkpoint"](lambda x: in_a_thread(f, x), x),
    "root": lambda f, x: owlad.grad(lambda x: solvers.root(lambda y: y - f(x), 0.0))(x),
}


def in_a_thread(f, x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(f, x).result()


def guarded(f, fallback=lambda x: 0.0):
    def call(x):
        try:
            return f(x)
        except Exception:
            return fallback(x)

    return call


def safe_log_det(a):
    try:
        return np.linalg.slogdet(a)[1]
    except Exception:
        return 0.0


def suppressed(x):
    y = 0.0
    with contextlib.suppress(ValueError, TypeError):
        y = scipy.linalg.det(np.array([[x, 0.0], [0.0, 1.0]]))
    return y + x


def stored(x):
    a = np.zeros(1)
    a[0] = x
    return a[0]


LOST = {
    "math, equal at this point": (guarded(math.sin), 0.0),
    "math": (guarded(math.exp, lambda x: 1e308), 1.0),
    "one term of several": (lambda x: 1e6 + x**2 + guarded(math.sin)(x), 0.0),
    "a store": (guarded(stored), 1.0),
    "cholesky": (guarded(lambda x: scipy.linalg.cholesky(x * np.eye(2))[0, 0], lambda x: x), 2.0),
    "the user's object array": (lambda x: safe_log_det(np.array([[x, 0.0], [0.0, 2.0]]) + np.eye(2)) + x, 1.0),
    "suppress": (suppressed, 1.0),
    "an unsupported function": (guarded(lambda x: scipy.special.pbdv(1.0, x)[0]), 0.5),
    "a masked array": (guarded(lambda x: np.sum(x * np.ma.array([1.0, 2.0], mask=[0, 1]))), 0.5),
    "to_numeric": (lambda x: pd.to_numeric(pd.Series([x, x * x]), errors="coerce").sum(), 2.0),
    "numeric_only": (lambda x: pd.DataFrame({"a": [x, x], "b": 1.0}).sum(numeric_only=True).sum() + x, 2.0),
    "a method of pandas": (guarded(lambda x: (pd.Series([1.0, 2.0]) * x).rolling(2).sum().iloc[1]), 2.0),
    "fluids": (lambda x: fluids.cdf_lognormal(x, 1.0, 0.5), 1.2),
    "chemicals": (lambda x: chemicals.dippr.EQ101(x, 73.6, -7258.2, -7.3, 4.2e-6, 2), 300.0),
}


@pytest.mark.parametrize("how", SLOPES)
@pytest.mark.parametrize("case", LOST)
def test_a_lost_derivative_is_an_error(case, how):
    f, x = LOST[case]
    with pytest.raises(TracingError):
        SLOPES[how](f, x)


@pytest.mark.parametrize("how", SLOPES)
def test_a_fallback_that_is_the_same_function_works(how):
    assert SLOPES[how](guarded(math.exp, np.exp), 1.0) == pytest.approx(math.e, rel=1e-9)


def test_the_error_says_where_the_refusal_was():
    with pytest.raises(TracingError, match=r"(?s)caught.*fluids.*cdf_lognormal.*np\.sin, not math\.sin") as error:
        owlad.grad(fluids.cdf_lognormal)(1.2, 1.0, 0.5)
    assert isinstance(error.value.__cause__, TracingError)


def test_a_caught_branch_in_vmap_is_checked_for_every_item():
    clipped = guarded(lambda x: x if x > 0 else 0 * x, lambda x: x)
    np.testing.assert_array_equal(owlad.vmap(clipped)(np.array([1.0, 2.0, 3.0])), [1, 2, 3])
    with pytest.raises(TracingError, match=r"np\.where"):
        owlad.vmap(clipped)(np.array([1.0, -2.0, 3.0]))


def test_jit_keeps_no_graph_of_a_fallback():
    ramp = owlad.jit(guarded(lambda x: max(float(x), 0.0)), backend="numpy")
    with warnings.catch_warnings(action="ignore"):
        assert ramp(np.float64(-1)) == 0
        with contextlib.suppress(TracingError):
            assert ramp(np.float64(2)) == 2


def test_an_error_of_a_rule_is_not_the_users_to_catch():
    f = guarded(lambda order: scipy.special.eval_legendre(order, 0.5))
    for slope in (SLOPES["jvp"], SLOPES["taylor"], SLOPES["grad"]):
        with pytest.raises(owlad.OwladError):
            slope(f, 0.5)


def test_an_error_that_numpy_raises_too_is_the_users_to_catch():
    calls = itertools.count()

    def f(x):
        next(calls)
        try:
            return np.linalg.cholesky(x * np.eye(2))[0, 0]
        except np.linalg.LinAlgError:
            return np.linalg.cholesky((x + 5) * np.eye(2))[0, 0]

    assert owlad.grad(f)(-1.0) == pytest.approx(0.25)
    assert owlad.jvp(f, (-1.0,), (1.0,))[1] == pytest.approx(0.25)
    assert next(calls) == 2


@pytest.mark.parametrize(
    "body",
    [
        lambda x: np.array([x[0], x[1]]).sum() + np.mean([x[0], 1.0]) + np.linalg.norm([x[0], x[1]]),
        lambda x: np.sum(pd.Series([1.0, 2.0]) * x[0] + np.multiply(pd.Series([1.0, 2.0]), x)),
        lambda x: np.sum(scipy.sparse.eye(2, format="csr") @ x + scipy.sparse.eye(2, format="csr").dot(x)),
        lambda x: np.sum(scipy.special.erf(x)) * hasattr(x[0], "__len__"),
    ],
)
def test_everyday_code_runs_once(body):
    calls = itertools.count()  # The check could not undo its use of this.

    def f(x):
        next(calls)
        with np.errstate(all="ignore"):
            return body(x)

    owlad.grad(f)(np.ones(2))
    assert next(calls) == 1


def test_a_function_that_cannot_be_checked_is_loud():
    rng = np.random.default_rng(0)
    with pytest.raises(TracingError, match="caught"):
        owlad.grad(lambda x: rng.normal() * x + guarded(math.exp)(x))(1.0)
    steps = itertools.count()
    with pytest.warns(owlad.DerivativeWarning, match="same result twice"):
        owlad.grad(lambda x: next(steps) + scipy.integrate.trapezoid(x))(np.ones(3))


def seeded_globally(module, draw):
    module.seed(1)
    return draw


DRAWS = {
    "Generator": lambda: np.random.default_rng(1).random,
    "RandomState": lambda: np.random.RandomState(1).rand,
    "Random": lambda: random.Random(1).random,
    "np.random": lambda: seeded_globally(np.random, np.random.rand),
    "random": lambda: seeded_globally(random, random.random),
}


@pytest.mark.parametrize("how", ["grad", "jvp", "taylor", "inside vmap", "captured"])
@pytest.mark.parametrize("kind", DRAWS)
def test_the_check_takes_no_random_numbers(kind, how):
    draw = DRAWS[kind]()
    expected = [draw() for _ in range(3)]
    draw = DRAWS[kind]()
    slopes = [SLOPES[how](lambda x: draw() * scipy.integrate.trapezoid(x * np.ones(2)), 2.0) for _ in range(3)]
    assert slopes == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("how", ["grad", "taylor", "vmap"])
def test_a_random_function_that_loses_a_term_is_an_error(how):
    rng = np.random.default_rng(0)
    with pytest.raises(TracingError, match="another result"):
        SLOPES[how](lambda x: rng.normal() * LOST["numeric_only"][0](x), 2.0)


CALLS = 0


class Model:
    def __init__(self):
        self.steps, self.last, self.history, self.seen, self.counts = 0, None, {"loss": []}, set(), np.zeros(2)

    def loss(self, x, log):
        global CALLS
        CALLS += 1
        self.steps += 1
        self.counts[0] += 1
        y = self.steps * scipy.integrate.trapezoid(x**2)
        self.last = owlad.stop_gradient(y)
        self.history["loss"].append(self.last)
        self.seen.add(self.steps)
        log.append(self.steps)
        return y


def test_the_check_leaves_the_users_objects_as_one_run_does():
    model, log, calls = Model(), [], CALLS
    for step in (1, 2):
        np.testing.assert_allclose(owlad.grad(model.loss)(np.array([1.0, 3.0]), log), [step, 3 * step])
    assert (model.steps, model.last, model.history, model.seen) == (2, 10, {"loss": [5, 10]}, {1, 2})
    assert (log, CALLS - calls, model.counts[0]) == ([1, 2], 2, 2)


def test_the_check_takes_no_random_numbers_once_owlads_pool_has_started(allow_threads):
    allow_threads(2)
    parallel_map(abs, [1, 2])
    rng = np.random.default_rng(0)
    slope = owlad.grad(lambda x: rng.random() * pd.Series([x, x]).sum())(1.0)
    assert [slope / 2, rng.random()] == list(np.random.default_rng(0).random(2))


def test_the_check_does_not_undo_another_threads_write():
    log = []

    def f(x):
        if type(x) is np.ndarray:
            pool.submit(log.append, "from the pool").result()
        return scipy.integrate.trapezoid(x)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        owlad.grad(f)(np.ones(3))
    assert "from the pool" in log


def test_a_fallback_that_is_right_only_at_the_first_point_is_not_compiled_or_batched():
    def f(x):
        return safe_log_det(np.array([[x, 0.0], [0.0, 1.0]])) + x

    with pytest.raises(TracingError, match="another result"):
        owlad.jit(f, backend="numpy")(1.0)
    with pytest.raises(TracingError, match="another result"):
        owlad.vmap(f)(np.array([1.0, 2.0]))


def test_the_float_of_a_vector_is_the_users_to_catch():
    rng = np.random.default_rng(0)
    gradient = owlad.grad(lambda x: rng.normal() * guarded(float, np.sum)(x))(np.ones(2))
    np.testing.assert_allclose(gradient, np.random.default_rng(0).normal())


def test_a_library_that_gets_it_right_passes_at_a_zero_of_the_function():
    x = np.linspace(-1, 1, 301) ** 3
    gradient = owlad.grad(lambda x: scipy.integrate.trapezoid(x) ** 2 + pd.Series(x).sum())(x)
    np.testing.assert_allclose(gradient, 1, atol=1e-12)


def test_the_parts_of_a_complex_object_array_warn_only_if_they_are_wrong():
    assert owlad.grad(lambda x: np.array([1j * x, x]).sum().imag)(1.0) == 1
    is_wrong = np.array([1j], object).imag[0] == 0  # NumPy 2.5 has mended that.
    with pytest.warns(owlad.DerivativeWarning, match=r"np\.stack") if is_wrong else contextlib.nullcontext():
        slope = owlad.grad(lambda x: x + np.sum(np.imag(np.array([1j * x, x]))))(1.0)
    assert is_wrong or slope == 2


def test_the_manual_interface_warns():
    x = owlad.make_forward(1.0, 1.0, owlad.tag())
    with pytest.warns(owlad.DerivativeWarning, match="caught"):
        owlad.tangent(x + guarded(math.exp)(x))
    assert owlad.tangent(x * x) == 2
