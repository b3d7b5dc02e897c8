"""jit's memory and its number of recordings stay bounded, however it is called."""

import gc
import math

import numpy as np
import pytest

import owlad
from owlad.compiler.api import variants
from tests.compiler.support import BACKENDS, assert_close

pytestmark = pytest.mark.filterwarnings("error")


def test_a_rotation_of_shapes_is_not_recorded_again(builds):
    compiled = owlad.jit(np.negative, "numpy")
    for n in [*range(variants.MAX_SIGNATURES + 20)] * 3:
        assert_close(compiled(np.ones(n)), -np.ones(n))
    assert len(builds) == variants.MAX_SIGNATURES


def test_a_new_shape_takes_the_place_of_an_idle_one(builds, monkeypatch):
    monkeypatch.setattr(variants, "MAX_SIGNATURES", 2)
    monkeypatch.setattr(variants, "IDLE_CALLS", 10)
    compiled = owlad.jit(np.negative, "numpy")
    for n in [1, 2, *[1, 3] * 10]:
        assert_close(compiled(np.ones(n)), -np.ones(n))
    assert [listing.inputs[0].shape for listing in builds] == [(1,), (2,), (3,)]


def exp_or(fallback):
    def f(x):
        try:
            return math.exp(x)
        except Exception:
            return fallback(x)

    return f


@pytest.mark.parametrize("transform", [lambda f: f, owlad.grad])
def test_a_caught_refusal_is_never_compiled(transform, builds):
    compiled, xs = owlad.jit(transform(exp_or(np.exp)), "numpy"), np.linspace(0, 1, 20)
    with pytest.warns(RuntimeWarning, match="keeps catching") as caught:
        assert_close(np.array([compiled(x) for x in xs]), np.exp(xs))
    assert (len(caught), len(builds)) == (1, 0)

    compiled = owlad.jit(transform(exp_or(lambda x: 1 + x)), "numpy")  # This fallback is right only at 0.
    with pytest.raises(owlad.OwladError, match="caught"):
        compiled(0.0), compiled(1.0)
    with pytest.raises(owlad.OwladError, match="caught"):
        owlad.trace(transform(exp_or(np.exp)), 0.0)


@BACKENDS
def test_no_array_is_left_in_a_reference_cycle(backend):
    data, small = np.ones((50_000, 3)), np.ones(3)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        compiled = owlad.jit(owlad.grad(lambda x, n, k: k * np.sum((data @ (small * x)) ** 2) / n), backend)
        for n in (1, 2, 3):
            compiled(np.ones(3), n, 0.5)
        del compiled
        gc.collect()
        assert not [x for x in gc.get_referents(*gc.garbage) if type(x) is np.ndarray]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
