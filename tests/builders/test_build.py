"""Users' ops get every mode from one spec, and a mistake in a spec is an error."""

import math

import numpy as np
import pytest
from multipledispatch import Dispatcher

import owlad
from owlad.builders import build_aiso, build_piso, build_siao, build_siso

X = np.array([[0.3, -0.7, 1.1], [0.9, 0.4, -1.2]])


def sine(**changes):
    spec = {
        "ff": np.vectorize(math.sin),
        "df": lambda cp, ap, at: np.cos(ap) * at,
        "dr": lambda ap, cp, ca: np.cos(ap) * ca,
    }
    return build_siso("sine", **spec | changes)


def quotient(**more):
    op = build_piso(
        "quotient",
        np.divide,
        lambda cp, ap, at, bp: op(at, bp),
        lambda cp, ap, bp, bt: -op(cp * bt, bp),
        lambda ap, bp, cp, ca: ca / bp,
        lambda ap, bp, cp, ca: -ca * cp / bp,
        **more,
    )
    return op


SPLIT = build_siao(
    "split",
    lambda a: (np.exp(a), np.sum(a**2), np.argmax(a)),
    lambda cp, ap, at: (cp[0] * at, 2 * np.sum(ap * at), None),
    lambda ap, cp, ca: cp[0] * ca[0] + 2 * ap * ca[1],
)
PRODUCT = build_aiso(
    "product",
    lambda *inputs: math.prod(inputs),
    lambda idxs, cp, inputs, tangents: sum(cp / x * t for x, t in zip(inputs, tangents, strict=True)),
    lambda idxs, inputs, cp, ca: [ca * cp / inputs[i] for i in idxs],
)


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: sine()(a * b),
        quotient(),
        lambda a, b: SPLIT(a * b)[0],
        lambda a, b: SPLIT(a)[1] * SPLIT(b)[0],
        lambda a, b: PRODUCT(a, 2.0, b, a),
    ],
)
def test_each_builder_gives_every_mode(f):
    owlad.check_grads(f, (X, X[0]), order=3)
    gradient = owlad.grad(lambda a: np.sum(f(a, X[0]) ** 2))
    compiled = owlad.jit(gradient)
    compiled(X + 0.1)
    np.testing.assert_allclose(compiled(X), gradient(X), rtol=1e-12)


def test_taylor_mode_needs_no_rule():
    assert owlad.diff(sine(), 41)(0.3) == pytest.approx(math.cos(0.3), rel=1e-12)
    op = quotient(df_dab=lambda cp, ap, at, bp, bt: op(at - cp * bt, bp))
    np.testing.assert_allclose(owlad.taylor(lambda x: op(x, 1 - x), 0.0, 25)[1:], 1, rtol=1e-12)


def test_an_exponential_expansion_is_refused():
    op = quotient()
    with pytest.raises(owlad.OwladError, match="df_dab"):
        owlad.taylor(lambda x: op(np.sin(x), np.exp(x)), 0.5, 30)


def test_the_spec_is_kept_and_ff_may_dispatch():
    ff = Dispatcher("ff")
    ff.add((float,), math.sin)
    ff.add((np.ndarray,), np.sin)
    op = sine(ff=ff)
    assert (op.spec.label, op.spec.df(0, 0.0, 2.0)) == ("sine", 2)
    assert owlad.grad(op)(0.0) == 1
    np.testing.assert_allclose(owlad.grad(lambda x: op(x).sum())(X), np.cos(X))


def test_keywords_are_constants():
    scale = build_siso("scale", lambda a, by: a * by, lambda cp, ap, at, by: at * by, lambda ap, cp, ca, by: ca * by)
    factor = np.array(2.0)

    def f(x):
        y = scale(x, by=factor)
        factor[()] = 5
        return y

    assert owlad.grad(f)(1.0) == 2
    with pytest.raises(TypeError, match=r"scale.*`by`.*operand"):
        owlad.grad(lambda x: scale(x, by=x))(1.0)


@pytest.mark.parametrize("wrong", [np.sum, np.transpose, lambda t: t[0], lambda t: t[None], lambda t: None])
def test_a_rule_of_the_wrong_shape_is_named(wrong):
    op = sine(df=lambda cp, ap, at: wrong(at), dr=lambda ap, cp, ca: wrong(ca))
    with pytest.raises(owlad.OwladError, match="sine: df returned"):
        owlad.jvp(op, (X,), (X,))
    with pytest.raises(owlad.OwladError, match="sine: dr returned"):
        owlad.grad(lambda x: op(x).sum())(X)


def test_a_spec_may_not_close_over_a_traced_value_or_write_to_its_arguments():
    with pytest.raises(owlad.OwladError, match="close over"):
        owlad.grad(lambda x: sine(ff=lambda a: a * x)(x))(1.0)
    with pytest.raises(owlad.OwladError, match="wrote into"):
        owlad.grad(lambda x: (sine(dr=lambda ap, cp, ca: np.multiply(ca, 2, out=ca))(x) * x).sum())(X)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"df": lambda cp, ap, at: 1.001 * np.cos(ap) * at}, "forward mode is wrong at order 1, in argument 1"),
        ({"dr": lambda ap, cp, ca: 1.0001 * np.cos(ap) * ca}, "reverse mode is wrong at order 1, in argument 1"),
        (
            {"dr": lambda ap, cp, ca: np.cos(owlad.stop_gradient(ap)) * ca},
            "forward over reverse mode is wrong at order 2",
        ),
        ({"batch": lambda args, batched: np.sin(args[0][::-1])}, "batched mode is wrong at order 1"),
        ({"linear": True}, "mode is wrong"),
    ],
)
def test_check_grads_names_the_mode_order_and_argument(changes, message):
    op = sine(**changes)
    with pytest.raises(AssertionError, match=message):
        owlad.check_grads(lambda a, b: a + op(b), (1.0, X))


def test_check_grads_takes_a_function_that_branches():
    assert owlad.check_grads(lambda x: np.sum(x[x > 0] ** 3) if x[0, 0] > 0 else x, (X,)) is None


def test_a_result_without_a_float_dtype_takes_the_operands():
    straight_through = build_siso("round", lambda a: round(float(a)), lambda cp, ap, at: at, lambda ap, cp, ca: ca)
    assert owlad.value_and_grad(straight_through)(1.4) == (1, 1)
    assert owlad.diff(sine(ff=math.sin))(np.float32(1)).dtype == np.float32


def test_a_keyword_may_have_any_name_and_is_frozen():
    scale = build_siso("scale", lambda a, args: a * args[0], print, lambda ap, cp, ca, args: ca * args[0])
    weights = [2.0]
    _, pullback = owlad.vjp(lambda x: scale(x, args=weights), 1.0)
    weights[0] = 100.0
    assert pullback(1.0) == (2,)


def test_only_an_op_that_broadcasts_has_its_rules_broadcast():
    outer = build_siso("outer", lambda a: np.outer(a, a), lambda cp, ap, at: at, lambda ap, cp, ca: ca)
    with pytest.raises(owlad.OwladError, match="df returned"):
        owlad.jacobianv(outer, X[0], X[0])
    with pytest.raises(owlad.OwladError, match="dr returned"):
        owlad.jacobianTv(outer, X[0], np.eye(3))


def test_check_grads_sees_a_small_derivative_that_is_wrong():
    with pytest.raises(AssertionError, match="forward mode"):
        owlad.check_grads(lambda x: 1e-12 * x * owlad.stop_gradient(x), (2.0,))


def test_the_adjoint_of_an_unused_output_may_be_none():
    def dr(ap, cp, ca):
        assert ca[1] is None
        return cp[1] * ca[0]

    sincos = build_siao("sincos", lambda a: (np.sin(a), np.cos(a)), None, dr, zeros=False)
    np.testing.assert_allclose(owlad.grad(lambda x: sincos(x)[0].sum())(X), np.cos(X))
