"""An error late in a long compiled loop comes without a second run in Python, and names the user's line."""

import numpy as np
import pytest

from owlad import fori_loop, grad, jit, while_loop
from tests.compiler.support import BACKENDS, assert_close, needs_cc

X = np.array([0.5, 1.0, 1.5])
STEPS = 1_000_000


def reads(i, y, x):
    return np.sin(y) + x[i // 1000]


def solves(i, y, x):
    return np.linalg.solve(np.diag(x) * (i - 3000), y) + x


def factors(i, y, x):
    return np.linalg.cholesky(np.diag(x) * (3000 - i)) @ np.sin(y)


@BACKENDS
@pytest.mark.parametrize(
    ("step", "error", "words"),
    [(reads, IndexError, "index 3"), (solves, np.linalg.LinAlgError, "singular"), (factors, ValueError, "definite")],
)
def test_the_loop_is_not_run_again(backend, step, error, words):
    runs = []

    def body(i, y, x):
        runs.append(1)
        return step(i, y, x)

    def f(x):
        return fori_loop(0, STEPS, lambda i, y: body(i, y, x), x).sum()

    for compiled in (jit(grad(f), backend), grad(jit(f, backend))):
        for _ in range(2):
            with pytest.raises(error, match=words) as caught:
                compiled(X)
            text = "".join([str(caught.value), *getattr(caught.value, "__notes__", [])])
            assert f"test_errors.py:{step.__code__.co_firstlineno + 1}" in text
    assert len(runs) < 100


def test_a_function_that_catches_the_error_still_does():
    def f(x):
        try:
            return while_loop(lambda c: c[1] < 100, lambda c: (c[0] + 1, c[1] + x[c[0]]), (0, 0.0))[1]
        except IndexError:
            return x[0] ** 2

    for compiled in (jit(grad(f), "numpy"), grad(jit(f, "numpy"))):
        assert_close([compiled(100 * X), compiled(X)], [np.array([1.0, 1, 0]), np.array([1.0, 0, 0])])


@needs_cc
def test_a_matrix_that_only_the_c_routine_refuses_is_no_error():
    def f(x):
        return fori_loop(0, 20, lambda i, y: y + np.linalg.slogdet(np.diag(x) * i)[0], x)

    assert_close(jit(f, "c")(X), X + 19)
