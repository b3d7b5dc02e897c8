"""Owl's manual interface."""

import gc
import weakref

import numpy as np
import pytest

from owlad import DF, DR, OwladError, adjval, grad, make_forward, make_reverse, primal, reverse_prop, tag, tangent


def test_forward():
    y = np.sin(make_forward(np.array([0.0, np.pi]), np.array([2.0, 3.0]), tag())) + 1
    assert isinstance(y, DF)
    np.testing.assert_allclose([primal(y), tangent(y)], [[1, 1], [2, -3]])
    assert tangent(3.0) == 0


def test_reverse_resets_before_each_sweep():
    t = tag()
    a, b = make_reverse(np.array([1.0, 2.0]), t), make_reverse(3, t)
    middle = a * b
    y = middle[0] * middle[1]
    assert isinstance(y, DR)
    for seed in (1.0, 2.0):
        reverse_prop(seed, y)
        assert (list(adjval(a)), adjval(b), list(adjval(middle))) == (
            [18 * seed, 9 * seed],
            12 * seed,
            [6 * seed, 3 * seed],
        )


def test_tags_nest_with_each_other_and_with_drivers():
    x = make_forward(2.0, 1.0, tag())
    inner = make_reverse(x, tag())
    reverse_prop(1.0, inner**3)
    assert (primal(adjval(inner)), tangent(adjval(inner))) == (12, 12)
    assert tangent(grad(lambda y: y**3)(x)) == 12
    assert grad(lambda z: tangent(make_forward(z, 1.0, tag()) ** 3))(2.0) == 12


def test_a_long_chain_is_swept_and_then_freed():
    x = y = make_reverse(np.ones(1), tag())
    for _ in range(50_000):
        y = np.sqrt(y * y)
    reverse_prop(np.ones(1), y)
    assert adjval(x) == 1
    kept = weakref.ref(y.primal)
    del y
    gc.collect()
    assert kept() is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_forward(np.ones(2), 1.0, tag()), "shape"),
        (lambda: reverse_prop(1.0, make_reverse(np.ones(2), tag())), "shape"),
        (lambda: reverse_prop(1.0, 2.0), "make_reverse"),
        (lambda: make_forward(make_reverse(1.0, t := tag()), 1.0, t), "fresh"),
        (lambda: tangent(make_reverse(1.0, tag())), "adjval"),
        (lambda: grad(lambda x: make_forward(x, 1.0, tag()))(1.0), "still traced"),
    ],
)
def test_misuse_is_loud(call, message):
    with pytest.raises(OwladError, match=message):
        call()


def test_a_drivers_value_is_a_constant_to_a_manual_tag():
    assert grad(lambda x: primal(x) * x + tangent(x) + adjval(x))(3.0) == 6
