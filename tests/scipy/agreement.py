"""Hold a traced form to SciPy: its value directly, and its derivatives through `check_grads`."""

import numpy as np
import pytest
import scipy

import owlad
from owlad.rewriting.table import replacement
from owlad.transforms.trees import flatten


def needs_scipy(*version):
    """Mark a test of what SciPy itself has only from this version on."""
    return pytest.mark.skipif(tuple(map(int, scipy.__version__.split(".")[:2])) < version, reason="SciPy is too old")


def random(*shape, dtype=float, seed=0):
    rng = np.random.default_rng([seed, *shape])
    x = rng.normal(size=shape)
    return np.asarray(x + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else x, dtype)[()]


def traced_value(f, *args):
    """What `f` gives when all its arguments are traced, integers and all."""
    return owlad.grad(lambda args: (0.0, f(*args)), has_aux=True)(args)[1]


def agrees(original, call, *args, order=1, tolerance=1e-10):
    """``call(f, *args)`` has one value, shape and dtype for SciPy's `original` and for its form."""

    def f(*args):
        return call(replacement(original), *args)

    expected, got = flatten(call(original, *[np.copy(x)[()] for x in args]))[0], flatten(traced_value(f, *args))[0]
    assert len(got) == len(expected)
    for a, b in zip(map(np.asarray, got), map(np.asarray, expected), strict=True):
        assert (a.shape, a.dtype.kind) == (b.shape, b.dtype.kind)
        assert a.dtype == b.dtype or a.dtype.kind == "i"
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance * np.abs(b * 1.0).max(initial=1e-3))
    if order:
        owlad.check_grads(lambda *args: [y for y in flatten(f(*args))[0] if _is_inexact(y)], args, order)


def _is_inexact(y):
    return hasattr(y, "dtype") and y.dtype.kind in "fc"
