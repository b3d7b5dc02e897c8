"""A rule that is None is derived from the other, by transposition."""

import math

import numpy as np
import pytest
import scipy.fft

import owlad
from owlad.builders import build_aiso, build_op, build_piso, build_siao, build_siso, elementwise, linear
from owlad.errors import ArgumentTypeError, RuleError
from owlad.tracing.traced import Traced
from owlad.transforms.trees import flatten
from tests.builders.closed_forms import LARGE, X, check_entrywise, close, exponential

untraceable_exp = np.vectorize(math.exp)
missing = pytest.mark.parametrize("missing", ["df", "dr"])


def without(missing, **rules):
    return {name: None if name.startswith(missing) else rule for name, rule in rules.items()}


@missing
@pytest.mark.parametrize("x", [X, LARGE[:300]], ids=["small", "large"])
def test_siso(missing, x):
    rules = without(missing, df=lambda cp, ap, at: cp * at, dr=lambda ap, cp, ca: cp * ca)
    check_entrywise(build_siso("exp", untraceable_exp, **rules, reads=["cp"], pointwise=True), exponential(1), x)


@missing
def test_a_rule_may_call_its_own_op_on_a_primal(missing):
    rules = without(missing, df=lambda cp, ap, at: op(ap) * at, dr=lambda ap, cp, ca: op(ap) * ca)
    op = build_siso("exp", untraceable_exp, **rules)
    check_entrywise(op, exponential(1))


def test_a_reverse_rule_may_call_its_own_op_on_the_adjoint():
    op = build_siso("running_sum", np.cumsum, None, lambda ap, cp, ca: op(ca[::-1])[::-1])
    check_entrywise(lambda x: np.diff(op(np.exp(x)), prepend=0), exponential(1), X[0])


@missing
def test_siao_with_an_unused_output_and_an_integer_one(missing):
    rules = without(
        missing,
        df=lambda cp, ap, at: (cp[0] * at, 2 * cp[1] * at, np.sum(at), None),
        dr=lambda ap, cp, ca: cp[0] * ca[0] + 2 * cp[1] * ca[1] + ca[2],
    )
    op = build_siao("powers", lambda a: (np.exp(a), np.exp(2 * a), np.sum(a), np.argmax(a)), **rules)
    check_entrywise(lambda x: op(x)[0] * op(x)[1], exponential(3))


PAIR = {
    "df_da": lambda cp, ap, at, bp: cp * at,
    "df_db": lambda cp, ap, bp, bt: 2 * cp * bt,
    "dr_a": lambda ap, bp, cp, ca: cp * ca,
    "dr_b": lambda ap, bp, cp, ca: 2 * cp * ca,
}


@pytest.mark.parametrize("missing", ["df", "dr", "df_da", "dr_b", ("df_da", "dr_b"), ("df_db", "dr_a")], ids=str)
def test_piso(missing):
    op = build_piso("mix", lambda a, b: untraceable_exp(a + 2 * b), **without(missing, **PAIR))
    check_entrywise(lambda x: op(3 * x, -x / 2), exponential(2))
    value = np.exp(X + 2 * X[0])
    close(owlad.grad(lambda b: np.sum(op(X, b)))(X[0]), 2 * value.sum(axis=0))
    close(owlad.jvp(lambda b: op(X, b), (X[0],), (X[1],))[1], 2 * value * X[1])
    close(owlad.jvp(lambda a: op(a, X[0]), (X,), (X,))[1], value * X)


@missing
def test_aiso_with_a_constant_among_its_inputs(missing):
    rules = without(
        missing,
        df=lambda idxs, cp, inputs, tangents: cp * sum(tangents),
        dr=lambda idxs, inputs, cp, ca: [cp * ca for i in idxs],
    )
    op = build_aiso("exp_of_sum", lambda *inputs: untraceable_exp(sum(inputs)), **rules)
    check_entrywise(lambda x: op(x, math.log(5), x / 2), exponential(1.5, 5))


@missing
def test_several_inputs_and_several_outputs(missing):
    rules = without(
        missing,
        df=lambda idxs, cp, inputs, t: (cp[0] * (t[0] + t[1]), cp[1] * (t[0] - t[1])),
        dr=lambda idxs, inputs, cp, ca: [cp[0] * ca[0] + (-1) ** i * cp[1] * ca[1] for i in idxs],
    )
    op = build_op("both", lambda a, b: (untraceable_exp(a + b), untraceable_exp(a - b)), **rules)
    check_entrywise(lambda x: op(x, 2 * x)[0] * op(1.0, x)[1], exponential(2, math.e))


@missing
@pytest.mark.parametrize("unit", [1, 1 + 2j], ids=["real", "complex"])
def test_a_map_that_is_not_square_is_transposed_and_conjugated(missing, unit):
    m = unit * X
    rules = without(missing, df=lambda cp, ap, at: m @ at, dr=lambda ap, cp, ca: m.conj().T @ ca)
    op = build_siso("product", lambda a: m @ a, **rules)
    x, u = unit * X[0], X[:, 1] / unit
    close(owlad.jvp(op, (x,), (x**2,))[1], m @ x**2)
    close(owlad.vjp(op, x)[1](u)[0], m.conj().T @ u)


def test_a_linear_op_needs_no_rule_at_all():
    op = linear("differences", lambda a: a[1:] - a[:-1], None)
    matrix = np.diff(np.eye(3), axis=0)
    for mode in ("forward", "reverse"):
        close(owlad.jacobian(op, mode=mode)(X[0]), matrix)
    close(owlad.hessian(lambda x: np.sum(op(x) ** 2))(X[0]), 2 * matrix.T @ matrix)


@missing
def test_float32_stays_float32(missing):
    rules = without(missing, df=lambda cp, ap, at: cp * at, dr=lambda ap, cp, ca: cp * ca)
    op, x = build_siso("exp", np.exp, **rules), np.float32(0.5)
    for derivative in (owlad.grad(op)(x), owlad.diff(op)(x)):
        assert derivative.dtype == np.float32 and derivative == np.exp(x)


@missing
def test_an_infinite_slope_is_no_fault_of_the_rule(missing):
    rules = without(missing, df=lambda cp, ap, at: at / (2 * cp), dr=lambda ap, cp, ca: ca / (2 * cp))
    op = build_siso("root", np.sqrt, **rules)
    with np.errstate(divide="ignore"):
        assert owlad.grad(op)(0.0) == owlad.diff(op)(0.0) == np.inf


@pytest.mark.parametrize(
    "build",
    [
        lambda: build_siso("bare", np.exp, None, None),
        lambda: build_siao("bare", np.exp, None, None),
        lambda: build_aiso("bare", np.exp, None, None),
        lambda: build_piso("bare", np.add, **without(("df_db", "dr_b"), **PAIR)),
    ],
)
def test_each_input_needs_one_rule(build):
    with pytest.raises(ArgumentTypeError, match="bare: each input needs"):
        build()


def test_a_rule_that_cannot_be_transposed_is_refused():
    circular = build_siso("circular", lambda a: 2 * a, lambda cp, ap, at: circular(at), None)
    with pytest.raises(RuleError, match=r"circular: .* its own op"):
        owlad.grad(circular)(1.0)
    with pytest.raises(RuleError, match="opaque: the rule cannot be traced"):
        owlad.grad(build_siso("opaque", np.sin, lambda cp, ap, at: np.cos(ap) * float(at), None))(1.0)


def test_a_rule_that_forgets_its_derivative_is_refused():
    with pytest.raises(RuleError, match="sine: the rule is not linear"):
        owlad.grad(build_siso("sine", np.sin, lambda cp, ap, at: np.cos(ap), None))(1.0)
    with pytest.raises(RuleError, match="sine: the rule is not linear"):
        owlad.diff(build_siso("sine", np.sin, None, lambda ap, cp, ca: np.cos(ap)))(1.0)


@missing
@pytest.mark.parametrize(
    "times",
    [
        lambda t, slope: np.where(t == 0, 0, t * slope),
        lambda t, slope: t * slope if np.any(t) else np.zeros(t.shape),
        lambda t, slope: (np.maximum(t, 0) + np.minimum(t, 0)) * slope,
    ],
    ids=["where", "if", "by sign"],
)
def test_a_rule_may_treat_a_zero_derivative_specially(missing, times):
    rules = without(missing, df=lambda cp, ap, at: times(at, cp), dr=lambda ap, cp, ca: times(ca, cp))
    op = build_siso("exp", untraceable_exp, **rules)
    close(owlad.grad(lambda x: np.sum(op(x)))(X), np.exp(X))
    close(owlad.jvp(op, (X,), (X,))[1], np.exp(X) * X)


def test_a_complex_elementwise_rule_may_skip_zero_tangents():
    root = elementwise("root", np.sqrt, lambda cp, ap, at: np.where(at == 0, 0, at / (2 * cp)))
    close(owlad.grad(lambda z: root(z).real)(3 + 4j), np.conj(0.5 / (2 + 1j)))


@missing
@pytest.mark.parametrize("bend", [np.square, np.abs, np.tanh, lambda t: np.clip(t, -1, 1), lambda t: t + 0.1])
def test_a_rule_that_is_not_linear_is_refused(missing, bend):
    op = build_siso("bent", np.exp, **without(missing, df=lambda cp, ap, at: bend(at), dr=lambda ap, cp, ca: bend(ca)))
    with pytest.raises(RuleError, match="bent: the rule is not linear"):
        (owlad.diff if missing == "df" else owlad.grad)(op)(1.0)


def test_a_linear_op_with_no_rule_must_be_linear_and_traceable():
    with pytest.raises(RuleError, match="square: the rule is not linear"):
        owlad.grad(linear("square", np.square, None))(1.0)
    with pytest.raises(RuleError, match="dct: the rule cannot be traced"):
        owlad.grad(lambda x: linear("dct", scipy.fft.dct, None)(x)[0])(X[0])


def test_a_slope_that_underflows_is_not_taken_for_a_rule_that_is_not_linear():
    x = np.linspace(-104, -90, 15, dtype=np.float32)
    op = build_siso("exp", np.exp, lambda cp, ap, at: cp * at, None)
    assert [owlad.grad(op)(a) for a in x] == [np.exp(a) for a in x]


def compiled(rule):
    """`rule`, refusing anything but plain values, as C does."""

    def call(*args, **kw):
        assert not any(isinstance(x, Traced) for x in flatten(args)[0])
        return rule(*args, **kw)

    return call


def opaque_ops(missing):
    """Through each builder, a function that gives (a·exp(a)) @ X.T, and has one compiled rule."""

    def rules(**both):
        return {name: rule and compiled(rule) for name, rule in without(missing, **both).items()} | {"opaque": True}

    slope = rules(df=lambda cp, ap, at, k: cp * at * k, dr=lambda ap, cp, ca, k: cp * ca * k)
    siso = build_siso("exp", lambda a, k: untraceable_exp(k * a), **slope)
    two = rules(df=lambda cp, ap, at: (cp[0] * at, at, None), dr=lambda ap, cp, ca: cp[0] * ca[0] + ca[1])
    siao = build_siao("exp_too", lambda a: (np.exp(a), a, np.argmax(a)), **two)
    piso = build_piso("mix", lambda a, b: np.exp(a + 2 * b), **rules(**PAIR))
    product = rules(
        df=lambda idxs, cp, x, t: X @ (t[0] * x[1] + x[0] * t[1]),
        dr=lambda idxs, x, cp, ca: [ca @ X * x[1 - i] for i in idxs],
    )
    aiso, general = (build("product", lambda a, b: X @ (a * b), **product) for build in (build_aiso, build_op))
    yield lambda a: X @ (a * siso(a / 2, k=2.0))
    yield lambda a: X @ (siao(a)[0] * siao(a)[1])
    yield lambda a: X @ (a * piso(a - 2 * a[0], a[0]))
    yield lambda a: aiso(a, np.exp(a))
    yield lambda a: general(a * np.exp(a), np.ones(3))


@missing
def test_a_compiled_rule_gives_the_other_in_every_builder(missing):
    x = X[0]
    expected = X * (1 + x) * np.exp(x)
    for f in opaque_ops(missing):
        for mode in ("forward", "reverse"):
            jacobian = owlad.jacobian(f, mode=mode)
            close(jacobian(x), expected)
            close(owlad.vmap(jacobian)(X[::-1])[-1], expected)
            fast = owlad.jit(jacobian, backend="numpy")
            close([fast(X[1]), fast(x)][1], expected)
        assert owlad.grad(lambda a, f=f: f(a)[0])(x.astype(np.float32)).dtype == np.float32


@missing
def test_what_a_compiled_rule_cannot_give_is_refused(missing):
    rules = without(missing, df=lambda cp, ap, at: cp * at, dr=lambda ap, cp, ca: np.conj(cp) * ca)
    op = build_siso("exp", np.exp, **rules, opaque=True)
    for second in (owlad.hessian(op), owlad.grad(owlad.grad(op)), owlad.diff(op, 2)):
        with pytest.raises(RuleError, match="exp: its rules are opaque"):
            second(0.5)


@missing
def test_a_compiled_rule_is_transposed_on_complex_values(missing):
    m = (1 + 2j) * X + 1j
    rules = without(
        missing,
        df=lambda cp, ap, at: 2 * ((m @ ap).conj() * (m @ np.asarray(at, complex))).real,
        dr=lambda ap, cp, ca: 2 * m.conj().T @ (m @ ap * np.asarray(ca, float)),
    )
    owlad.check_grads(build_siso("power", lambda a: abs(m @ a) ** 2, opaque=True, **rules), (X[0] + 0.5j,), order=1)
    rules = without(missing, df=lambda cp, ap, at: m @ at, dr=lambda ap, cp, ca: (m.conj().T @ ca).real)
    owlad.check_grads(build_siso("field", lambda a: m @ a, opaque=True, **rules), (X[0],), order=1)
