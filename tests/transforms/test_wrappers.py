"""Transformed functions act as functions do: in a class, a copy, a pickle and a pool of processes."""

import copy
import inspect
import pickle
import subprocess
import sys
import threading

import cloudpickle
import numpy as np
import pytest

import owlad
import owlad.numpy
from owlad import distributed
from tests.shared import ROOT

X = np.array([1.0, 2.0])


def cubes(x):
    return np.sum(x**3)


@owlad.grad
def decorated(x):
    return np.sum(x**3)


CASES = {
    "grad": (owlad.grad(cubes), [X], 3 * X**2),
    "value_and_grad": (owlad.value_and_grad(cubes), [2.0], (8, 12)),
    "hvp": (owlad.hvp(cubes), [X, X], 6 * X**2),
    "jacobian": (owlad.jacobian(np.square, mode="forward"), [X], np.diag(2 * X)),
    "hessian": (owlad.hessian(cubes), [X], np.diag(6 * X)),
    "laplacian": (owlad.laplacian(cubes), [X], 18),
    "diff": (owlad.diff(cubes, 3), [1.0], 6),
    "vmap": (owlad.vmap(np.multiply, in_axes=(0, None)), [X, 3.0], 3 * X),
    "checkpoint": (owlad.grad(owlad.checkpoint(cubes)), [X], 3 * X**2),
    "nested": (owlad.jit(owlad.vmap(owlad.grad(owlad.grad(cubes))), "numpy"), [X], 6 * X),
    "an op": (owlad.grad(owlad.maths.sqr), [3.0], 6),
    "a constructor": (owlad.jacobian(owlad.numpy.array), [X], np.eye(2)),
    "decorated": (decorated, [X], 3 * X**2),
    "of a decorated one": (owlad.jacobian(decorated), [X], np.diag(6 * X)),
    "distributed.value_and_grad": (distributed.value_and_grad(cubes), [2.0], (8, 12)),
    "distributed.jacobian": (distributed.jacobian(np.square), [X], np.diag(2 * X)),
    "distributed.hessian": (distributed.hessian(cubes), [X], np.diag(6 * X)),
}


@pytest.mark.parametrize("pickler", [pickle, cloudpickle], ids=["pickle", "cloudpickle"])
@pytest.mark.parametrize(("f", "args", "want"), CASES.values(), ids=CASES)
def test_a_round_trip(pickler, f, args, want):
    f(*args)
    again = pickle.loads(pickler.dumps(f))
    np.testing.assert_allclose(again(*args), want)
    assert again.__name__ == f.__name__


@pytest.mark.parametrize("module", [owlad.maths, owlad.linalg, owlad.nn, owlad.numpy], ids=lambda m: m.__name__)
def test_public_functions_are_pickled_by_name(module):
    functions = [f for name in module.__all__ if inspect.isfunction(f := getattr(module, name))]
    assert [pickle.loads(pickle.dumps(f)) for f in functions] == functions


def test_cloudpickle_sends_closures_and_users_ops():
    scale = np.array([2.0, 3.0])
    cube = owlad.builders.elementwise("cube", lambda a: a**3, lambda cp, ap, at: 3 * ap**2 * at)
    again = pickle.loads(cloudpickle.dumps(owlad.hessian(lambda x: np.sum(scale * cube(x)))))
    np.testing.assert_allclose(again(X), np.diag(6 * scale * X))


SCRIPT = """
import multiprocessing
import joblib, numpy as np, owlad

def square(x):
    return x * x

@owlad.checkpoint
def power(x, n=3):
    return x * power(x, n - 1) if n else 1.0

@owlad.jit
@owlad.grad
def slope(x):
    return x**3

if __name__ == "__main__":
    functions = [owlad.grad(square), owlad.grad(power), slope]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*[pool.apply(f, [2.0]) for f in functions])
    print(*joblib.Parallel(2)(joblib.delayed(f)(2.0) for f in functions))
"""


def test_pools_take_the_functions_of_a_script(tmp_path):
    (tmp_path / "script.py").write_text(f"import sys; sys.path.insert(0, {str(ROOT)!r})\n{SCRIPT}")
    output = subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True, timeout=120)
    assert output == "4.0 12.0 12.0\n" * 2


def test_a_transformed_function_is_a_method_in_a_class():
    class Spring:
        k = 3.0

        def energy(self, x):
            return self.k * x**2

        force = owlad.grad(energy, argnums=1)

    assert Spring().force(1.0) == Spring.force(Spring(), 1.0) == 6


def test_a_copy_is_the_function_itself():
    f = owlad.grad(threading.Lock().locked)
    assert copy.copy(f) is f is copy.deepcopy(f)


def test_any_keyword_reaches_the_users_function():
    def f(x, f, name, argnums, mode, n):
        return x * f * name * argnums * mode * n

    for transform in (owlad.grad, owlad.jacobian, owlad.diff):
        assert transform(f)(1.0, f=2, name=3, argnums=5, mode=7, n=11) == 2310


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_graph_can_be_copied_and_pickled(clone):
    def f(x):
        for step in iter([0.0005] * 1000):  # It is unrolled, and longer than the limit on recursion.
            x = x + step
        for _ in range(1000):
            x = x + 0.0005
        return np.sum(np.linalg.eigh(np.diag(x))[0][1:] ** 2) if bool(x[0] > 0) else 0.0

    graph = clone(owlad.trace(f, np.array([1.0, 2.0, 3.0])))
    np.testing.assert_allclose(owlad.grad(graph)(np.array([1.0, 4.0, 3.0])), [0, 10, 8])
    with pytest.raises(owlad.OwladError, match="another branch"):
        graph(np.array([-5.0, 2.0, 3.0]))
