"""`traceable` with the other transforms, and as an object."""

import concurrent.futures
import copy
import inspect
import math
import pickle
import sys
import traceback

import cloudpickle
import numpy as np
import pytest
import scipy.linalg

import owlad
from owlad import grad, traceable
from owlad.errors import ArgumentTypeError, TracingError
from tests.rewriting import programs
from tests.rewriting.support import differences

RATE = 2.0


def wave(x):
    return math.sin(RATE * x)


@traceable
def decorated(x, scale=1.0):
    """A wave."""
    return scale * wave(x)


class Model:
    rate = 3.0

    @traceable
    def loss(self, x):
        return math.exp(self.rate * x)


def jit(f):
    return owlad.jit(f, backend="numpy")


def test_every_mode():
    xs = np.array([0.1, 0.2, 0.3])
    np.testing.assert_allclose(owlad.vmap(grad(decorated))(xs), 2 * np.cos(2 * xs))
    np.testing.assert_allclose(traceable(owlad.vmap(grad(wave)))(xs), 2 * np.cos(2 * xs))
    np.testing.assert_allclose(owlad.diff(decorated, 5)(0.3), 32 * math.cos(0.6))
    np.testing.assert_allclose(
        owlad.hessian(traceable(lambda v: math.fsum(map(wave, v))))(xs), np.diag(-4 * np.sin(2 * xs))
    )
    for g in (owlad.jit(grad(decorated)), grad(jit(decorated)), traceable(jit(grad(wave))), grad(traceable(jit(wave)))):
        np.testing.assert_allclose([g(x) for x in xs], 2 * np.cos(2 * xs))
    y = decorated(owlad.make_forward(0.3, 1.0, owlad.tag()))
    np.testing.assert_allclose(owlad.tangent(y), 2 * math.cos(0.6))


@pytest.mark.parametrize("f", [f for f in programs.PROGRAMS if f.__name__ != "threads"], ids=lambda f: f.__name__)
@pytest.mark.filterwarnings("ignore:jit")
def test_a_program_compiles(f):
    compiled = jit(grad(traceable(f)))
    for x in (0.7, 0.72):
        np.testing.assert_allclose(compiled(x), differences(f, x)[0], rtol=1e-7)


def test_functions_that_are_handed_to_owlad_keep_what_they_capture():
    def f(x):
        def inner(y):
            return math.sin(x * y)

        root = owlad.solvers.root(lambda y: math.exp(y) - 2 - x, 0.5)
        decay = owlad.solvers.odeint(lambda y, t: -math.exp(x) * y, 1.0, [0.0, 1.0], rtol=1e-10, atol=1e-12)[-1]
        area, batch = owlad.solvers.quad(inner, 0.0, 1.0), owlad.vmap(inner)(np.array([1.0, 2.0])).sum()
        return root + decay + area + batch + grad(inner)(2.0) + owlad.checkpoint(inner)(x)

    def closed_form(x):
        solved = np.log(2 + x) + np.exp(-np.exp(x)) + (1 - np.cos(x)) / x
        return solved + np.sin(x) + np.sin(2 * x) + x * np.cos(2 * x) + np.sin(x * x)

    np.testing.assert_allclose(grad(traceable(f))(0.7), grad(closed_form)(0.7), rtol=1e-7)


def test_a_traceable_function_may_capture_traced_values():
    def f(x):
        residual = traceable(lambda y: math.exp(y) - x)
        return owlad.solvers.root(residual, 0.5) + owlad.checkpoint(residual)(x)

    np.testing.assert_allclose(grad(grad(f))(0.7), -1 / 0.49 + math.exp(0.7))


def test_jit_sees_what_the_function_reads(monkeypatch):
    model, shift = Model(), 0.0

    def make():
        return jit(grad(lambda x: math.exp(model.rate * x + shift) + wave(x)))

    def f(x):
        return math.exp(model.rate * x + shift) + wave(x)

    inner = traceable(make)()  # Its function is rewritten code from the start.
    for g in (jit(grad(traceable(f))), jit(traceable(grad(f))), traceable(jit(grad(f))), inner):
        for step in range(3):
            monkeypatch.setattr(sys.modules[__name__], "RATE", RATE + (step == 0))
            model.rate, shift = model.rate + (step == 1), shift + (step == 2)
            np.testing.assert_allclose(g(0.1), differences(f, 0.1)[0], rtol=1e-8)


def test_a_compiled_function_that_is_called_from_traceable_code_records_once():
    calls = []
    compiled = jit(lambda x: calls.append(1) or math.sin(x))
    f = traceable(lambda x: compiled(x))
    assert [f(0.5), f(0.5)] == [pytest.approx(math.sin(0.5))] * 2
    count = len(calls)
    assert f(0.25) == pytest.approx(math.sin(0.25)) and len(calls) == count


def test_it_stands_for_the_function():
    assert (decorated.__name__, decorated.__doc__, decorated.__module__) == ("decorated", "A wave.", __name__)
    assert str(inspect.signature(decorated)) == "(x, scale=1.0)" and traceable(decorated) is decorated
    assert grad(Model().loss)(0.0) == 3 and grad(decorated)(0.0, scale=2) == 4 and grad(traceable(math.sin))(0.0) == 1
    with pytest.raises(ArgumentTypeError, match="traceable: expected a function"):
        traceable(1.0)


def test_pickles():
    assert pickle.loads(pickle.dumps(decorated)) is decorated is copy.deepcopy(decorated)
    for g in (grad(traceable(wave)), traceable(grad(wave)), jit(grad(decorated))):
        assert pickle.loads(pickle.dumps(g))(0.0) == 2
    made = traceable(lambda: lambda x: math.sin(3 * x))()
    for g in (traceable(lambda x: math.sin(3 * x)), made):
        assert grad(cloudpickle.loads(cloudpickle.dumps(g)))(0.0) == 3


def test_nothing_is_patched_while_threads_run():
    def f(x):
        assert type(math.sin) is type(len) and "owlad" not in np.zeros.__module__
        return programs.methods_and_properties(x)

    before, xs = (wave.__code__, dict(globals())), np.linspace(0.3, 0.7, 16)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        slopes = list(pool.map(grad(traceable(f)), xs))
    np.testing.assert_allclose(slopes, [differences(f, x)[0] for x in xs], rtol=1e-7)
    assert (wave.__code__, globals()) == before


def test_a_traceback_ends_on_the_users_own_expression():
    def f(x):
        y = math.sin(x)
        return y + 1 / len([])

    def last_frame(g):
        with pytest.raises(ZeroDivisionError) as caught:
            g(1.0)
        frame = traceback.extract_tb(caught.tb)[-1]
        return frame.filename, frame.name, frame.lineno, frame.colno, frame.end_colno

    assert last_frame(grad(traceable(f))) == last_frame(f)


def test_explain_and_debug_nans_give_the_users_lines():
    assert "math.sin(RATE * x)" in str(owlad.explain(traceable(wave), 0.3))
    with pytest.raises(FloatingPointError, match=r"test_transforms\.py"), owlad.debug_nans():
        grad(traceable(lambda x: 0 * math.sqrt(x)))(0.0)


def stores(x):
    y = np.zeros(2)
    y[0] = x
    return y.sum()


def catches(x):
    try:
        return math.exp(x)
    except TypeError:
        return 0.0


@pytest.mark.parametrize(
    "f",
    [
        *(wave, stores, catches, lambda x: float(x), lambda x: np.asarray(x, float), lambda x: np.float64(x)),
        *(lambda x: complex(x).real, lambda x: np.linalg.det([[x]]), lambda x: scipy.linalg.det(x * np.eye(2))),
        lambda x: np.vectorize(math.exp)(x),
    ],
)
def test_an_error_that_traceable_cures_names_it(f):
    for transform in (grad, lambda f: grad(grad(f))):
        with pytest.raises(TracingError, match=r"owlad\.traceable") as caught:
            transform(f)(0.5)
        assert str(caught.value).count("owlad.traceable") == 1
    np.testing.assert_allclose(grad(traceable(f))(0.5), differences(f, 0.5)[0], rtol=1e-8)


def test_an_error_that_it_does_not_cure_does_not_name_it():
    shared = np.zeros(2)

    def f(x):
        shared[0] = x

    with pytest.raises(TracingError, match="plain array") as caught:
        grad(traceable(f))(0.5)
    assert "traceable" not in str(caught.value) and not shared.any()


def test_a_compiled_loop_may_use_math():
    def step(y, t):
        return y + 0.1 * math.log(2 + math.sin(y * t)) / math.sqrt(1 + y), None

    def looped(y):
        for t in np.arange(5.0):
            y, _ = step(y, t)
        return y

    f = traceable(lambda y: owlad.scan(step, y, np.arange(5.0))[0])
    for g in (grad(f), jit(grad(f))):
        np.testing.assert_allclose([g(0.7), g(0.2)], [differences(looped, y)[0] for y in (0.7, 0.2)], rtol=1e-8)
