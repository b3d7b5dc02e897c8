"""A jitted function can be sent to another process, and outlasts Ctrl-C."""

import copy
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest

import owlad
from owlad.compiler.runtime.backends import BACKENDS
from tests.shared import ROOT

X = np.array([1.0, 2.0])

SCRIPT = """
import multiprocessing, pickle
import joblib, numpy as np, owlad

SCALE = 3.0

@owlad.jit
def power(x, n=2):
    return SCALE * x if n == 1 else x * power(x, n - 1)

class Model:
    def __init__(self):
        self.k, self.fast = 2.0, owlad.jit(self.slow)

    def slow(self, x):
        return self.k * x

    @owlad.jit
    def loss(self, x):
        return self.k * x

if __name__ == "__main__":
    model = Model()
    functions = [power, model.loss, model.fast, owlad.jit(np.square)]
    expected = [f(2.0) for f in functions]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert [pool.apply_async(f, (2.0,)).get(30) for f in functions] == expected
    assert joblib.Parallel(2)(joblib.delayed(f)(2.0) for f in functions) == expected
    print(*expected)
"""


@owlad.jit
def cube(x):
    """The third power."""
    return x**3


def test_it_keeps_the_functions_name_and_signature():
    assert (cube.__name__, cube.__doc__, str(inspect.signature(cube))) == ("cube", "The third power.", "(x)")
    assert owlad.jit(lambda self: 2 * self)(self=1.0) == 2


def test_a_decorated_function_is_pickled_by_name():
    cube(X)
    assert pickle.loads(pickle.dumps(cube)) is cube


def test_a_copy_keeps_the_options_and_not_the_compiled_code(builds):
    cloudpickle = pytest.importorskip("cloudpickle")
    for f, dumps in [(np.repeat, pickle.dumps), (lambda x, n: np.repeat(x, n), cloudpickle.dumps)]:
        builds.clear()
        compiled = owlad.jit(f, "numpy", static_argnums=1)
        compiled(X, 2)
        for twin in (pickle.loads(dumps(compiled)), copy.deepcopy(compiled)):
            assert [list(twin(X, 2)) for _ in range(2)] == [[1, 1, 2, 2]] * 2
        assert [len(listing.inputs) for listing in builds] == [1, 1]  # As with any function, a deep copy is itself.


def test_process_pools_take_a_scripts_own_functions(tmp_path):
    pytest.importorskip("joblib")
    (script := tmp_path / "script.py").write_text(f"import sys; sys.path.insert(0, {str(ROOT)!r})\n{SCRIPT}")
    assert subprocess.check_output([sys.executable, script], text=True, timeout=120) == "12.0 4.0 4.0 4.0\n"


def test_it_compiles_after_an_interrupt(builds, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    runs, steps = [], [interrupt]
    compiled = owlad.jit(owlad.grad(lambda x: runs.append(1) or steps[0](x).sum()), "numpy")
    with pytest.raises(KeyboardInterrupt):
        compiled(X)
    steps[0] = np.square
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setitem(BACKENDS, "numpy", interrupt)
        compiled(X)
    assert [list(compiled(X)) for _ in range(3)] == [[2, 4]] * 3
    assert (len(runs), len(builds)) == (3, 1)
