"""The keywords of a builder: what each lets an op do, and the error for a wrong one."""

import math

import numpy as np
import pytest

import owlad
from owlad.builders import build_aiso, build_op, build_piso, build_siao, build_siso, elementwise, linear
from owlad.errors import ArgumentTypeError, CompileError, RuleError
from tests.builders.closed_forms import LARGE, X, check_entrywise, close, exponential

opaque_exp = np.vectorize(math.exp)


def growth(a, rate):
    return opaque_exp(rate * a)


SISO = build_siso("siso", growth, lambda cp, ap, at, k: k * cp * at, lambda ap, cp, ca, k: k * cp * ca, extras=1)
SIAO = build_siao(
    "siao",
    lambda a, k: (growth(a, k), a),
    lambda cp, ap, at, k: (k * cp[0] * at, at),
    lambda ap, cp, ca, k: k * cp[0] * ca[0] + ca[1],
    extras=1,
)
PISO = build_piso(
    "piso",
    lambda a, b, k: growth(a + b, k),
    lambda cp, ap, at, bp, k: k * cp * at,
    lambda cp, ap, bp, bt, k: k * cp * bt,
    lambda ap, bp, cp, ca, k: k * cp * ca,
    None,
    extras=1,
)
AISO = build_aiso(
    "aiso",
    lambda *args: growth(sum(args[:-1]), args[-1]),
    lambda idxs, cp, inputs, tangents, k: k * cp * sum(tangents),
    lambda idxs, inputs, cp, ca, k: [k * cp * ca for i in idxs],
    extras=1,
    reads=["cp"],
)
WITH_EXTRAS = {
    "siso": SISO,
    "siao": lambda x, k: SIAO(x, k)[0],
    "piso": lambda x, k: PISO(x / 2, x / 2, k),
    "aiso": AISO,
}


@pytest.mark.parametrize("name", WITH_EXTRAS)
def test_extras_follow_the_other_arguments_of_every_function(name):
    f = WITH_EXTRAS[name]
    check_entrywise(lambda x: f(x, X[::-1]), exponential(X[::-1]))
    gradient, rates = owlad.grad(lambda x, k: np.sum(f(x, k))), np.stack([LARGE, -LARGE])
    expected = rates * np.exp(rates * LARGE)
    close(owlad.vmap(lambda k: gradient(LARGE, k))(rates), expected)
    compiled = owlad.jit(gradient, backend="numpy")
    close([compiled(LARGE, k) for k in rates], expected)


@pytest.mark.parametrize("name", WITH_EXTRAS)
@pytest.mark.parametrize("transform", [owlad.grad, owlad.diff, lambda f: owlad.diff(f, 3)])
def test_an_extra_cannot_be_differentiated(name, transform):
    with pytest.raises(RuleError, match=rf"{name}: operand \d is an extra"):
        transform(lambda k: WITH_EXTRAS[name](1.0, k))(2.0)


@pytest.mark.parametrize("extras", [-1, 1.5, "1", ...])
def test_extras_is_a_count(extras):
    with pytest.raises(ArgumentTypeError, match="total: extras="):
        build_aiso("total", sum, print, print, extras=extras)


@pytest.mark.parametrize(("zeros", "absent"), [(True, np.ndarray), (False, type(None))])
def test_zeros_chooses_the_tangent_of_a_constant(zeros, absent):
    seen = set()

    def df(idxs, cp, inputs, tangents):
        seen.add(type(tangents[1]))
        assert not zeros or (tangents[1].shape == (3,) and not tangents[1].any())
        return cp * sum(t for t in tangents if t is not None)

    op = build_aiso("exp_of_sum", lambda *inputs: opaque_exp(sum(inputs)), df, None, zeros=zeros)
    check_entrywise(lambda x: op(x, X[0], x), exponential(2, np.exp(X[0])))
    assert seen == {absent}


def test_an_op_without_rules_may_give_an_index():
    largest = build_op("largest", lambda a: max(range(len(a)), key=a.__getitem__))
    gradient = owlad.grad(lambda x: x[largest(x)] ** 3)
    close(gradient(X[0]), [0, 0, 3 * 1.1**2])
    compiled = owlad.jit(gradient, backend="numpy")
    close([compiled(X[0]), compiled(-X[0])], [[0, 0, 3 * 1.1**2], [3 * 0.3**2, 0, 0]])


@pytest.mark.parametrize("build", [build_op, elementwise])
def test_an_op_without_rules_that_gives_floats_must_be_marked_constant(build):
    ceiling = build("ceiling", np.vectorize(math.ceil, [float]), constant=True)
    check_entrywise(lambda x: np.exp(x) * ceiling(x), lambda x, k: np.exp(x) * np.ceil(x))
    for transform in (owlad.grad, owlad.diff, lambda f: owlad.diff(f, 3)):
        with pytest.raises(RuleError, match=r"ceiling has no rules.*constant=True"):
            transform(build("ceiling", np.ceil))(0.5)


def product(reads):
    return build_piso(
        "product",
        lambda a, b: opaque_exp(a) * b,
        lambda cp, ap, at, bp: cp * at,
        lambda cp, ap, bp, bt: np.exp(ap) * bt,
        lambda ap, bp, cp, ca: cp * ca,
        lambda ap, bp, cp, ca: np.exp(ap) * ca,
        reads=reads,
        pointwise=True,
    )


@pytest.mark.parametrize("reads", [["cp", "ap"], ("c", "a"), ["cp bp", ("ap", "cp")], ("bc", "ac")], ids=str)
def test_reads_in_words_or_in_letters(reads):
    op = product(reads)
    check_entrywise(lambda x: op(x, np.exp(x)), exponential(2), LARGE[:300])


@pytest.mark.parametrize("reads", [["cp"], ["cp", "ap", "bp"], ["cp", "at"], ["cp", "ap,bp"], ("c", "x"), 3, [1, 2]])
def test_a_wrong_reads_is_refused_when_the_op_is_built(reads):
    with pytest.raises(RuleError, match="product: reads="):
        product(reads)


def test_an_op_of_one_input_cannot_read_a_second():
    with pytest.raises(RuleError, match="exp: reads="):
        elementwise("exp", np.exp, lambda cp, ap, at: cp * at, reads=["bp"])


USES = {
    "a ufunc": np.cos,
    "an operator": lambda a: 2 * a,
    "a sign": lambda a: -a,
    "an index": lambda a: a[::-1],
    "a method": lambda a: a.sum(),
    "an order": lambda a: a > 0.5,
    "equality": lambda a: a == 1,
    "inequality": lambda a: a != 1,
}


@pytest.mark.parametrize("use", USES)
def test_a_rule_that_reads_what_reads_leaves_out_is_named(use):
    op = elementwise("careless", np.sin, lambda cp, ap, at: at * USES[use](ap), reads=["cp"])
    with pytest.raises(RuleError, match=r"careless: .*`reads`"):
        owlad.grad(lambda x: np.sum(op(x)))(LARGE)
    with pytest.raises(RuleError, match=r"careless: .*`reads`"):
        owlad.hvp(lambda x: np.sum(op(x)))(LARGE, LARGE)


def test_a_rule_may_read_the_shape_of_what_was_left_out():
    op = linear("mean", np.mean, lambda ap, cp, ca: np.broadcast_to(ca / ap.size, ap.shape).astype(ap.dtype))
    close(owlad.grad(op)(LARGE), np.full(1000, 1e-3))


@pytest.mark.parametrize(
    "build",
    [
        lambda **marks: build_siso("typo", np.exp, print, print, **marks),
        lambda **marks: build_siao("typo", np.exp, print, print, **marks),
        lambda **marks: build_piso("typo", np.add, print, print, print, print, **marks),
        lambda **marks: build_aiso("typo", np.add, print, print, **marks),
        lambda **marks: build_op("typo", np.argmax, **marks),
        lambda **marks: elementwise("typo", np.exp, print, **marks),
        lambda **marks: linear("typo", np.cumsum, None, **marks),
    ],
)
def test_an_unknown_mark_is_refused(build):
    with pytest.raises(ArgumentTypeError, match="typo: there is no mark 'pointwize'"):
        build(pointwize=True)


def test_cores_gives_a_batch_one_call():
    shapes = []
    op = linear("reverse", lambda a: shapes.append(a.shape) or a[..., ::-1], lambda ap, cp, ca: op(ca), cores=(1,))
    close(owlad.vmap(op)(X), X[:, ::-1])
    assert shapes == [X.shape]


def exp_with(**marks):
    return build_siso("opaque_exp", opaque_exp, lambda cp, ap, at: cp * at, None, **marks)


@pytest.mark.parametrize(
    "marks", [{"c": "exp({0})"}, {"decomposition": lambda a: np.exp(a / 2) ** 2}], ids=["c", "ops"]
)
def test_an_op_is_compiled_through_its_expression_or_its_decomposition(marks):
    op = exp_with(**marks)
    gradient = owlad.grad(lambda x: np.sum(op(2 * x)))
    assert "exp(" in owlad.trace(gradient, X).source("c")
    compiled = owlad.jit(gradient)
    close([compiled(X), compiled(-X)], 2 * np.exp([2 * X, -2 * X]))
    with pytest.raises(CompileError, match="opaque_exp"):
        owlad.trace(exp_with(), X).source("c")


@pytest.mark.parametrize("text", ["exp({1})", "exp({0}); return", "exp({0", " "])
def test_a_c_expression_is_checked_when_the_op_is_built(text):
    with pytest.raises(RuleError, match="opaque_exp: c="):
        exp_with(c=text)


def test_explain_prints_a_symbol():
    parallel = elementwise(
        "parallel",
        lambda a, b: a * b / (a + b),
        lambda cp, ap, at, bp: at * (cp / ap) ** 2,
        lambda cp, ap, bp, bt: bt * (cp / bp) ** 2,
        symbol="∥",
    )
    root = elementwise("root", np.sqrt, lambda cp, ap, at: at / (2 * cp), symbol="√")
    table = str(owlad.explain(lambda a, b: root(parallel(a, b) + 2), 3.0, 6.0))
    assert "a ∥ b" in table and "√v2" in table and "Result: v3 = 2" in table
    halved = elementwise("halved", lambda a: a / 2, lambda cp, ap, at: at * parallel(ap - ap + 1, 1.0))
    assert "(x - x + 1) \\u2225 1" in owlad.explain(halved, 3.0).to_html()


@pytest.mark.parametrize("mark", ["batch", "series", "decomposition", "kink", "jump", "branch_point"])
def test_a_mark_that_should_be_a_function_is_checked_when_the_op_is_built(mark):
    with pytest.raises(ArgumentTypeError, match=f"sine: `{mark}` must be a function"):
        build_siso("sine", np.sin, lambda cp, ap, at: at * np.cos(ap), None, **{mark: True})
