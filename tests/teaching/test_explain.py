"""The steps of an explanation, and its table."""

import math

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import owlad
from owlad.builders import build_siso
from owlad.teaching import explain
from owlad.teaching.render.narration import Narrator
from tests.teaching.programs import MARKUP, logistic, sincos, textbook, with_markup

both_modes = pytest.mark.parametrize("mode", ["reverse", "forward"])


def working(explanation):
    return [line for frame in Narrator(explanation._story).frames() for lines in frame.working for line in lines]


def slope(explanation):
    """The derivative of a function of one scalar, from whichever mode."""
    return explanation.steps[-1].tangents[0] if explanation.gradient is None else explanation.steps[0].adjoint


@both_modes
def test_the_textbook_example(mode):
    explanation = owlad.explain(textbook, 2, 5, mode=mode)
    for shown in (str(explanation), explanation.to_dot(), explanation.to_html()):
        assert all(number in shown for number in ("11.652", "5.5", "1.716"))
    steps = explanation.steps
    assert [step.expression for step in steps[2:]] == ["log(x1)", "x1 * x2", "v1 + v2", "sin(x2)", "v3 - v4"]
    assert {(step.line, step.code) for step in steps[2:]} == {
        (textbook.__code__.co_firstlineno + 1, "return np.log(x1) + x1 * x2 - np.sin(x2)")
    }
    if mode == "reverse":
        assert_allclose([step.adjoint for step in steps], [5.5, 2 - math.cos(5), 1, 1, 1, -1, 1])
    else:
        assert_allclose([step.tangents[0] for step in steps], [1, 0, 0.5, 5, 5.5, 0, 5.5])
        assert_allclose(steps[-1].tangents[1], 2 - math.cos(5))


def test_arrays_in_containers_agree_with_grad():
    data = np.arange(12.0).reshape(4, 3) / 10

    def loss(p, activation):
        h = activation(data @ p["w"] + p["b"][0])
        y = np.zeros_like(h)
        y[0] = h[1] ** 2
        y[[1, 2]] += h[2:4]
        return np.sum(np.where(y > 0, np.sqrt(y), 0))

    p = {"w": np.ones((3, 2)), "b": [np.array([0.1, 0.2])]}
    explanation, expected = explain(loss, p, np.tanh), owlad.grad(loss)(p, np.tanh)
    assert [step.name for step in explanation.steps[:2]] == ["p['w']", "p['b'][0]"]
    assert_allclose(explanation.steps[0].adjoint, expected["w"])
    assert_allclose(explanation.gradient[0]["b"][0], expected["b"][0])
    assert "(4, 3) [0, 0.1, ..., 1.1]" in str(explanation)
    assert "nan" not in str(explanation)


@both_modes
def test_a_long_program_is_cut_with_a_count(mode):
    explanation = explain(logistic, 0.3, 2.5, mode=mode)
    assert (len(explanation.steps), explanation.omitted) == (60, 1442)
    for shown in (str(explanation), explanation.to_dot(), explanation.to_html()):
        assert "1,442 steps not shown" in shown
    # The fixed point is 1 − 1/r.
    found = explanation.steps[1].adjoint if mode == "reverse" else explanation.steps[-1].tangents[1]
    assert_allclose(found, 1 / 2.5**2)
    assert explain(textbook, 2, 5, mode=mode, max_steps=None).omitted == 0


@both_modes
@pytest.mark.parametrize("most", range(2, 7))
def test_a_cut_changes_no_number(mode, most):
    def f(x):
        s, c = sincos(x * x)
        return s * c + x

    whole = {step.name: step for step in explain(f, 0.7, mode=mode).steps}
    cut = explain(f, 0.7, mode=mode, max_steps=most)
    assert all((s.adjoint, s.tangents) == (whole[s.name].adjoint, whole[s.name].tangents) for s in cut.steps)
    assert_allclose(slope(cut), 1.4 * math.cos(0.98) + 1)
    assert cut.steps[-1].name in cut.to_html()


@both_modes
@pytest.mark.parametrize("inner", [owlad.grad, owlad.diff, owlad.jacobian])
def test_nested_derivatives(mode, inner):
    def f(x):
        return x * np.sin(x)

    explanation = explain(inner(f), 1.0, mode=mode)
    assert_allclose(slope(explanation), 2 * math.cos(1) - math.sin(1))
    assert next(step for step in explanation.steps if step.expression == "cos(x)").code == "return x * np.sin(x)"


@both_modes
def test_other_transforms_inside(mode):
    assert_allclose(slope(explain(owlad.diff(np.sin, 3), 1.0, mode=mode)), math.sin(1))
    assert_allclose(slope(explain(owlad.checkpoint(np.sin), 1.0, mode=mode)), math.cos(1))
    assert_allclose(slope(explain(lambda x: owlad.vmap(lambda a: a * x)(np.arange(4.0)).sum(), 1.0, mode=mode)), 6)


def test_explain_inside_a_transform_keeps_its_derivative():
    assert_allclose(owlad.grad(lambda x: explain(np.sin, x).gradient[0])(1.0), -math.sin(1))


def test_rules_are_shown_as_formulas_and_adjoints_add_up():
    lines = working(explain(textbook, 2, 5))
    assert {"x̄2 += v̄4 * cos(x2)", "= (-1) * cos(5)", "x̄1 is now 5 + 0.5 = 5.5"} <= set(lines)
    assert "v\u03072 = x\u03071 * x2 + x\u03072 * x1" in working(explain(textbook, 2, 5, mode="forward"))
    assert "x̄ += v2 * v̄1 - v1 * v̄2" in working(explain(lambda x: sincos(x)[0], 1.0))


@both_modes
def test_a_users_own_rule_gives_the_numbers_even_if_wrong_and_untraceable(mode):
    op = build_siso("odd", np.sin, lambda cp, ap, at: at * math.exp(ap), lambda ap, cp, ca: ca * math.exp(ap))
    explanation = explain(op, 1.0, mode=mode)
    assert_allclose(slope(explanation), math.e)
    assert any(f"the {mode} rule of odd" in line for line in working(explanation))


@pytest.mark.parametrize(
    ("f", "expression"),
    [
        (lambda x: (-2.0) ** x[0], "(-2)**v1"),
        (lambda x: x[::-1, None], "x[::-1, None]"),
        (lambda x: x[[1, 0]], "x[c1]"),
        (lambda x: scipy.sparse.eye_array(2).tocsr() @ x, "c1 @ x"),
        (lambda v1: -v1, "-v1"),
    ],
)
def test_expressions(f, expression):
    with np.errstate(invalid="ignore"):
        steps = explain(f, np.array([2.0, 3.0])).steps
    assert steps[-1].expression == expression
    assert len({step.name for step in steps}) == len(steps)


def test_steps_without_a_derivative():
    steps = explain(lambda x: x * np.floor(x) if x > 0 else x, 2.5).steps
    assert [(step.expression, step.adjoint) for step in steps] == [
        ("input", 2),
        ("x > 0", None),
        ("floor(x)", None),
        ("x * v2", 1),
    ]
    assert "No derivative reaches" in str(explain(lambda x: 3.0, 1.0))


def test_a_refilled_constant_is_shown_as_it_was():
    def f(x):
        buffer, total = np.empty(2), 0
        for fill in (1.0, 2.0):
            buffer[:] = fill
            total = total + x @ buffer
        return total

    explanation = explain(f, np.ones(2))
    assert [step.value.tolist() for step in explanation.steps if step.expression == "constant"] == [[1, 1], [2, 2]]
    assert explanation.gradient[0].tolist() == [3, 3]


def test_seeds():
    x = np.array([1, 2, 3, 4, 5], np.float32)
    summed = explain(np.square, x)
    assert "their sum" in str(summed)
    assert summed.steps[0].adjoint.dtype == np.float32
    assert_allclose(explain(np.square, x, seed=x).gradient[0], 2 * x**2)
    assert_allclose(explain(np.square, x, mode="forward", seed=(x,)).steps[-1].tangents, [2 * x**2])
    units = explain(np.square, x, mode="forward")
    assert_allclose(units.steps[-1].tangents, np.diag(2 * x)[:4])
    assert "5 sweeps" in str(units)
    assert_allclose(explain(np.square, 1 + 2j, mode="forward").steps[-1].tangents, [2 + 4j, -4 + 2j])


@both_modes
def test_f_runs_once_and_other_arguments_pass_through(mode):
    calls = []
    explanation = explain(lambda x, n: calls.append(n) or x**n, 2.0, 3, argnums=0, mode=mode)
    assert (calls, slope(explanation)) == ([3], 12)
    assert slope(explain(lambda name, flag, x: x * len(name) * flag, "ab", True, 1.0, mode=mode)) == 2


def test_a_count_that_was_differentiated_points_to_argnums():
    with pytest.raises(owlad.OwladError, match="argnums"):
        explain(lambda x, n: sum(x**k for k in range(n)), 2.0, 3)


@both_modes
def test_a_solver_is_one_step_and_its_function_runs_no_more_than_usual(mode):
    calls = []

    def square_root(a):
        return owlad.solvers.root(lambda x: calls.append(1) or x * x - a, 1.0)

    (owlad.grad if mode == "reverse" else owlad.diff)(square_root)(4.0)
    usual = len(calls)
    explanation = explain(square_root, 4.0, mode=mode)
    assert_allclose(slope(explanation), 0.25)
    assert len(calls) == 2 * usual


@both_modes
def test_code_without_a_source_file(mode):
    scope = {}
    exec("def f(x):\n    return x * x", scope)
    explanation = explain(scope["f"], 3.0, mode=mode)
    assert (explanation.steps[1].line, explanation.steps[1].code, slope(explanation)) == (2, "", 6)
    assert "x * x" in explanation.to_html()


def test_a_label_cannot_break_a_row_of_the_table():
    assert len(str(explain(with_markup, {MARKUP: 1.0})).splitlines()) == len(str(explain(np.sin, 1.0)).splitlines())


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((2.0, 1.0), {}, "expected a function"),
        ((np.sin,), {}, "no argument to differentiate"),
        ((np.sin, "1"), {}, "no argument to differentiate"),
        ((np.sin, 1.0), {"mode": "backward"}, "'reverse' or 'forward'"),
        ((np.sin, 1.0), {"max_steps": 0}, "max_steps"),
        ((np.sin, 1.0), {"digits": 1.5}, "digits"),
        ((np.sin, 1.0), {"argnums": 1}, "argument 1"),
        ((np.sin, 1.0), {"seed": np.ones(2)}, "seed"),
        ((lambda x: None, 1.0), {}, "returned None"),
        ((math.sin, 1.0), {}, "np.sin"),
    ],
)
def test_bad_input(args, options, message):
    with pytest.raises(owlad.OwladError, match=message):
        explain(*args, **options)
