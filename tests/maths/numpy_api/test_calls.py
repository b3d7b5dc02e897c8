"""Each call in calls.txt gives NumPy's own result when traced, and a derivative that finite differences confirm."""

import numpy as np
import pytest

import owlad
from tests.maths.numpy_api.calls import CALLS

pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning"),
    pytest.mark.parametrize("call", CALLS, ids=lambda call: call.text[:70]),
]


def leaves(result):
    return [leaf for item in result for leaf in leaves(item)] if isinstance(result, (tuple, list)) else [result]


def outline(result):
    return (type(result), *map(outline, result)) if isinstance(result, (tuple, list)) else None


def flat(call):
    return lambda *args: [x if hasattr(x, "dtype") else np.asarray(x) for x in leaves(call.f(*args))]


def assert_same(got, expected, dtype):
    tolerance = 1e-4 if dtype == np.float32 else 1e-11
    assert len(got) == len(expected)
    for i, (a, b) in enumerate(zip(got, expected, strict=True)):
        assert (a.shape, a.dtype) == (b.shape, b.dtype), f"result {i}"
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, err_msg=f"result {i}")


def numpy_result(call, dtype):
    """The arguments and NumPy's result; or nothing, if NumPy does not take that dtype."""
    args = call.arguments(dtype)
    try:
        return args, flat(call)(*args)
    except (TypeError, ValueError, ZeroDivisionError, np.exceptions.ComplexWarning):
        assert dtype != np.float64
        return args, None


def check_derivatives(call, args, dtype):
    """Forward mode against a central difference, result by result; then reverse mode against forward."""

    def f(*args):
        return [x for x in flat(call)(*args) if x.dtype.kind in "fc"]

    step, direction = 1e-6, call.arguments(dtype, seed=2)
    tangents = owlad.jvp(f, args, direction)[1]
    ahead, behind = (f(*(x + h * d for x, d in zip(args, direction, strict=True))) for h in (step, -step))
    for i, tangent in enumerate(tangents):
        np.testing.assert_allclose(tangent, (ahead[i] - behind[i]) / (2 * step), 1e-5, 1e-6, err_msg=f"result {i}")
    seeds = [np.exp(1j * np.arange(1, t.size + 1)).reshape(t.shape) for t in tangents]
    seeds = [seed if np.iscomplexobj(t) else seed.real for seed, t in zip(seeds, tangents, strict=True)]
    adjoints = owlad.vjp(f, *args)[1](seeds)
    assert inner(adjoints, direction) == pytest.approx(inner(seeds, tangents), rel=1e-9, abs=1e-11)


def inner(xs, ys):
    return sum(np.vdot(x, y).real for x, y in zip(xs, ys, strict=True))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128])
def test_value_and_derivative(call, dtype):
    args, expected = numpy_result(call, dtype)
    if expected is not None:
        assert_same(owlad.vjp(flat(call), *args)[0], expected, dtype)
        if dtype != np.float32:
            check_derivatives(call, args, dtype)


def test_containers_and_views(call):
    """The result is built as NumPy's is, and shares memory with the same inputs."""
    seen = []

    def observe(*args):
        result = call.f(*args)
        arrays = [x for x in leaves(result) if np.ndim(x)]
        seen.append((outline(result), [[np.shares_memory(x, arg) for arg in args] for x in arrays]))
        return 0.0

    args = call.arguments()
    observe(*args)
    owlad.vjp(observe, *args)
    assert seen[1] == seen[0]


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_batch(call, dtype):
    """Under vmap the piecewise constant parts are traced too, and so are integers."""
    args, expected = numpy_result(call, dtype)
    if expected is None:
        return
    others = args if call.concrete or dtype == np.int32 else call.arguments(dtype, seed=1)
    try:
        got = owlad.vmap(flat(call))(*map(np.stack, zip(args, others, strict=True)))
    except owlad.errors.TracingError:
        assert call.concrete
    else:
        assert_same(got, [np.stack(pair) for pair in zip(expected, flat(call)(*others), strict=True)], dtype)


def test_compiled(call):
    """A graph recorded on one input must not have frozen anything that depends on it."""
    compiled = owlad.jit(flat(call), backend="numpy")
    for seed in (0, 1):
        args = call.arguments(seed=seed)
        assert_same(compiled(*args), flat(call)(*args), np.float64)
