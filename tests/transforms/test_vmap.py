"""vmap against a loop."""

import numpy as np
import pytest

import owlad

A = np.arange(24.0).reshape(2, 3, 4) / 10


def test_axes_containers_and_shared_arguments():
    def f(p, scale, name, *, shift):
        assert name == "label"
        return {"y": p["a"] @ p["x"] * scale + shift, "same": p["x"]}

    mapped = owlad.vmap(f, ({"x": None, "a": 1}, 0, None), out_axes={"y": -1, "same": None})
    result = mapped({"a": A, "x": A[0, 0]}, np.arange(3), "label", shift=1)
    np.testing.assert_allclose(result["y"], A @ A[0, 0] * np.arange(3) + 1)
    np.testing.assert_array_equal(result["same"], A[0, 0])


def test_nesting_with_itself_and_with_gradients():
    x = A[0, 0]
    np.testing.assert_allclose(owlad.vmap(lambda a: owlad.vmap(lambda b: a - b)(x))(x), x[:, None] - x)
    np.testing.assert_allclose(
        owlad.vmap(owlad.grad(lambda w, v: np.sin(w @ v)), (None, 0))(x, A[0]), np.cos(A[0] @ x)[:, None] * A[0]
    )
    np.testing.assert_allclose(owlad.grad(lambda w: owlad.vmap(lambda v: w @ v)(A[0]).sum())(x), A[0].sum(0))


def test_the_function_runs_once_and_may_index_by_value():
    calls = []

    def f(row, k):
        calls.append(1)
        out = np.zeros_like(row)
        out[k] = row[np.argmax(row)]
        return out, 1.0

    out, ones = owlad.vmap(f)(A[0], np.array([0, 2, -1]))
    assert (len(calls), list(ones), list(out.argmax(1)), list(out.max(1))) == (
        1,
        [1, 1, 1],
        [0, 2, 3],
        list(A[0, :, 3]),
    )


def test_an_empty_batch():
    assert owlad.vmap(lambda x: np.sum(x[:, None] * x, 0))(np.ones((0, 3))).shape == (0, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: owlad.vmap(lambda x: x if x > 0 else -x)(A[0, 0]), "np.where"),
        (lambda: owlad.vmap(lambda x: x[x > 0.55])(A[0]), "np.where"),
        (lambda: owlad.vmap(np.add)(np.ones(2), np.ones(3)), r"\[2, 3\]"),
        (lambda: owlad.vmap(np.sin)(1.0), "None"),
        (lambda: owlad.vmap(np.sin, None)(A), "at least one"),
        (lambda: owlad.vmap(np.sin, (0, 0))(A), "in_axes"),
        (lambda: owlad.vmap(np.sin, out_axes=None)(A), "out_axes"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(owlad.OwladError, match=message):
        call()
