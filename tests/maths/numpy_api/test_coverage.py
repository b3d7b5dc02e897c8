"""A walk over NumPy's public namespace: every function is in a class, and behaves as that class does."""

import functools
import io
import re

import numpy as np
import pytest

import owlad
from owlad.core.level import live
from owlad.tracing.registry import NUMPY
from owlad.tracing.traced import Traced
from tests.maths.numpy_api import coverage
from tests.maths.numpy_api.calls import CALLS
from tests.maths.numpy_api.test_calls import flat, leaves

FUNCTIONS = coverage.functions()
CLASSES = {name: coverage.classify(name, function) for name, function in FUNCTIONS.items()}
RELEASE, TABLED = (tuple(map(int, v.split(".")[:2])) for v in (np.__version__, coverage.TABLE_VERSION))

TESTED_ELSEWHERE = re.compile(r"np\.(linalg\..*|copyto|fill_diagonal|place|put|put_along_axis|putmask)")


def test_every_function_is_in_a_class():
    unknown = [name for name, kind in CLASSES.items() if kind is None]
    if RELEASE <= TABLED:
        assert unknown == []
    for name in unknown:  # What a later NumPy adds is refused by name.
        if coverage.can_be_overridden(FUNCTIONS[name]) and not isinstance(FUNCTIONS[name], np.ufunc):
            with pytest.raises(owlad.OwladError, match=name.rpartition(".")[2]):
                owlad.grad(lambda x, f=FUNCTIONS[name]: x.__array_function__(f, (), (x,), {}))(np.ones(2))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
def test_each_function_is_called_and_is_in_the_right_class(monkeypatch):
    """Some call of a differentiated function gives a traced result, and no call of the others does."""
    carries_derivative = {}

    def watched(key, function):
        @functools.wraps(function)
        def call(*args, **kw):
            result = function(*args, **kw)
            traced = any(isinstance(live(x), Traced) for x in leaves(result))
            carries_derivative[key] = carries_derivative.get(key) or traced
            return result

        return call

    for function in {*FUNCTIONS.values()} & NUMPY.keys():
        monkeypatch.setitem(NUMPY, function, watched(function, NUMPY[function]))
    for call in CALLS:
        owlad.vjp(flat(call), *call.arguments())

    expected = {coverage.DIFFERENTIATED: True, coverage.CONSTANT: False, coverage.DESCRIPTIVE: False}
    wrong = [
        name
        for name, function in FUNCTIONS.items()
        if coverage.can_be_overridden(function) and CLASSES[name] in expected and not TESTED_ELSEWHERE.fullmatch(name)
        if carries_derivative.get(function, None if expected[CLASSES[name]] else False) != expected[CLASSES[name]]
    ]
    assert wrong == []


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed, np.savetxt])
def test_saving_is_refused_by_name_with_a_remedy(save):
    with pytest.raises(owlad.OwladError, match=f"np.{save.__name__} .*stop_gradient"):
        owlad.grad(lambda x: save(io.BytesIO(), x))(np.ones(2))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("f", [np.asmatrix, lambda x: np.bmat([[x, x]])])
def test_matrices_are_refused(f):
    with pytest.raises(owlad.OwladError):
        owlad.grad(lambda x: np.sum(x[0, 0] * f(x)))(np.ones((2, 2)))


@pytest.mark.parametrize("text", [np.array2string, np.array_str, np.array_repr])
def test_text_is_that_of_the_value(text):
    x, seen = np.array([1.5, -2.0]), []
    owlad.grad(lambda x: seen.append(text(x, precision=2)) or x[0])(x)
    assert seen == [text(x, precision=2)]


@pytest.mark.skipif(RELEASE != TABLED, reason="the page lists another release of NumPy")
def test_the_page_is_current():
    assert coverage.PAGE.read_text(encoding="utf-8").endswith(coverage.table()), coverage.__doc__
