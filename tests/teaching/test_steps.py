"""Which steps are shown for library calls, loops and nested derivatives, and the formulas of their rules."""

import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from numpy.testing import assert_allclose

import owlad
from owlad.builders import elementwise
from owlad.linalg import care, dare, linsolve
from owlad.teaching import explain
from owlad.teaching.render.narration import Narrator
from tests.teaching.checks import check_working
from tests.teaching.programs import PLANT, WEIGHTS, looped, lqr_cost, network, spring_cost
from tests.teaching.test_explain import both_modes, working

M = np.array([[2.0, 1.0], [0.5, 3.0]])


def ops(explanation):
    return [step.expression for step in explanation.steps if step.kind == "op"]


@both_modes
def test_an_lqr_cost_is_four_inputs_and_two_steps(mode):
    explanation = explain(lqr_cost, *PLANT, mode=mode)
    assert [step.title for step in explanation.steps] == [*"ABQR", "v1 = care(A, B, Q, R)", "v2 = trace(v1)"]
    assert len(explanation._story.edges()) == 5
    assert_allclose(explanation.steps[4].value, scipy.linalg.solve_continuous_are(*PLANT))
    assert check_working(explanation)


@pytest.mark.parametrize("solver", [care, dare])
def test_the_words_for_a_riccati_rule_give_its_numbers(solver):
    A, B, _, R = PLANT
    explanation = explain(lambda *data: np.trace(solver(*data)), *PLANT)
    step = explanation.steps[4]
    X = step.value
    if solver is care:
        K = np.linalg.solve(R, B.T @ X)
        Z, P, words = scipy.linalg.solve_continuous_lyapunov(A - B @ K, -np.eye(2)), X, "A gets 2XZ"
    else:
        K = np.linalg.solve(R + B.T @ X @ B, B.T @ X @ A)
        Z, P, words = scipy.linalg.solve_discrete_lyapunov(A - B @ K, np.eye(2)), X @ (A - B @ K), "A gets 2XFZ"
    assert words in step.lesson
    for found, expected in zip(explanation.gradient, [2 * P @ Z, -2 * P @ Z @ K.T, Z, K @ Z @ K.T], strict=True):
        assert_allclose(found, expected)


def test_the_readmes_example_quotes_only_the_users_lines():
    explanation = explain(spring_cost, 2.0, 0.5, 3.0, 1.5)
    assert ops(explanation)[-2:] == ["S of lqr([[0, 1], [v2, v4]], [0, v5], c1, 1)", "trace(v6)"]
    assert {step.file for step in explanation.steps if step.kind == "op"} == {spring_cost.__code__.co_filename}
    check_working(explanation)


def both_parts(A):
    w, V = np.linalg.eigh(A)
    return w[0] * (V @ V[:, 1])


def filled(x):
    y = np.zeros_like(x[0])
    y[0] = x[1, 1]
    return np.linalg.norm(y)


@both_modes
@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda A: linsolve(A, A[0]), ["A[0]", "linsolve(A, v1)"]),
        (lambda A: np.linalg.det(A) * np.linalg.inv(A), ["det(A)", "inv(A)", "v1 * v2"]),
        (lambda A: A.mean(axis=0) + np.var(A.T), ["mean(A, axis=0)", "A.T", "var(v2)", "v1 + v3"]),
        (lambda A: np.maximum(A, 1.5), ["maximum(A, 1.5)"]),
        (lambda A: owlad.maths.relu(A), ["relu(A)"]),
        (lambda A: owlad.nn.softmax(A), ["softmax(A)"]),
        (lambda A: owlad.solvers.root(lambda x: x * x - A, M), ["root(<lambda>, c1) with A"]),
        (both_parts, ["w of eigh(A)", "V of eigh(A)", "v1[0]", "v2[:, 1]", "v2 @ v4", "v3 * v5"]),
        (filled, ["x[0]", "x[1, 1]", "put(c1, v2 at [0])", "norm(v3)"]),
    ],
)
def test_a_library_call_is_one_step_under_its_own_name(f, expected, mode):
    explanation = explain(f, M, mode=mode)
    assert ops(explanation) == expected
    assert {step.file for step in explanation.steps if step.kind == "op"} == {__file__}
    check_working(explanation)


def test_an_array_of_scalars_adds_no_dead_step():
    assert ops(explain(lambda x, y: np.array([x * y, x + y]), 2.0, 3.0)) == ["x * y", "x + y", "array([v1, v2])"]
    summed = explain(lambda x, y: np.sum(np.array([x * y, x + y]) ** 2), 2.0, 3.0)
    assert all(step.adjoint != 0 for step in summed.steps)


def test_unused_eigenvectors_are_not_read():
    with warnings.catch_warnings(action="error"):
        explanation = explain(lambda A: np.linalg.eigh(A)[1][:, 2], np.diag([1.0, 1.0, 2.0]), mode="forward")
    assert "watch" not in str(explanation)


@both_modes
def test_a_network_has_a_true_formula_for_every_rule(mode):
    explanation = explain(network, *WEIGHTS, mode=mode)
    assert check_working(explanation) == {"reverse": 11, "forward": 32}[mode]


@pytest.mark.parametrize(
    ("f", "x", "slope"),
    [
        (lambda x: 2**x, 1.5, "* (2**x * log(2))"),
        (lambda x: x**2, 1.5, "* (2 * x)"),
        (owlad.maths.relu, 0.0, "* (x > 0)"),
        (lambda x: np.maximum(x, 0), -1.0, "* (x > 0)"),
        (lambda x: np.maximum(x, 0), 0.0, "* ((x > 0) + 0.5 * (x == 0))"),
        (np.tanh, 0.3, "* (1 - v1**2)"),
        (np.tanh, 30.0, "* sech2(x)"),  # 1 − tanh² x is 0 in floats, and the slope is not.
        (scipy.special.expit, 0.3, "* (v1 * (1 - v1))"),
        (np.arcsin, 0.3, "/ sqrt(1 - x**2)"),
    ],
)
def test_rules_are_written_as_in_a_textbook_where_that_gives_their_numbers(f, x, slope):
    reverse, forward = (explain(lambda x: f(x), x, mode=mode) for mode in ("reverse", "forward"))
    assert f"x\u0304 += v\u03041 {slope}" in working(reverse)
    assert f"v\u03071 = x\u0307 {slope}" in working(forward)
    assert check_working(reverse) == check_working(forward) == 1


def test_a_wrong_textbook_mark_is_not_shown():
    op = elementwise("sine", np.sin, lambda cp, ap, at: at * np.cos(ap), textbook=lambda cp, a: ([a],))
    assert "x\u0304 += v\u03041 * cos(x)" in working(explain(op, 1.0))


@both_modes
def test_a_loop_is_one_step_with_others_inside(mode):
    explanation = explain(looped, 0.3, 2.5, mode=mode, max_steps=8)
    assert ops(explanation) == ["fori_loop(0, 200, <lambda>, x) with r", "v1**2"]
    inner = explanation.steps[2].inner
    assert [step.title for step in inner[:3]] == ["x", "r", "v1_1 = r * x"]
    assert (len(inner), inner[-1].title) == (8, "v1 = v1_598 * v1_599")
    assert_allclose(inner[-1].value, 0.6)


def scanned(x, r):
    def step(carry, u):
        return owlad.while_loop(lambda y: y < 2, lambda y: y * r + u, np.sin(carry)), carry

    last, earlier = owlad.scan(step, x, np.ones(2))
    return last * earlier.sum()


@both_modes
@pytest.mark.parametrize("recorded", [False, True])
def test_loops_inside_loops_open_and_their_terms_add_up(mode, recorded):
    explanation = explain(owlad.trace(scanned, 0.3, 1.5) if recorded else scanned, 0.3, 1.5, mode=mode)
    assert len(explanation._story.with_loops()) >= 4
    assert check_working(explanation) > 10
    found = explanation.gradient or explanation.steps[-1].tangents
    assert_allclose(found, owlad.grad(scanned, (0, 1))(0.3, 1.5))


def g(x):
    return x * np.sin(x)


@both_modes
@pytest.mark.parametrize(
    ("f", "rules"),
    [
        (owlad.diff(g), {(2, "forward")}),
        (owlad.diff(g, 3), {(2, "forward")}),
        (owlad.grad(g), {(2, "reverse")}),
        (owlad.diff(owlad.grad(g)), {(2, "forward"), (3, "reverse")}),
        (owlad.grad(owlad.diff(g)), {(2, "reverse"), (3, "forward")}),
    ],
)
def test_each_step_and_frame_of_a_nested_derivative_has_its_level(f, rules, mode):
    explanation = explain(f, 1.0, mode=mode)
    assert {(step.level, step.rule.split()[1]) for step in explanation.steps if step.rule} == rules
    assert next(step.level for step in explanation.steps if step.expression == "x * v1") == 1
    frames = [frame for frame in Narrator(explanation._story).frames() if frame.heading.startswith("v")]
    assert all(frame.level.startswith(f"Level {explanation._story.steps[frame.step].level}") for frame in frames)
    assert "level" in str(explanation) and "level 2" in explanation.to_dot()
    check_working(explanation)


@pytest.mark.parametrize("inner", [owlad.grad, owlad.diff])
def test_a_library_call_inside_a_derivative_is_still_one_step(inner):
    explanation = explain(inner(lambda q: np.trace(care(*PLANT[:2], q * PLANT[2], 1))), 1.0, max_steps=None)
    assert "care(c2, c3, v1, 1)" in ops(explanation)
    assert "hint" not in str(explanation)
    check_working(explanation)


def test_a_value_that_only_an_inner_rule_needs_is_not_passed_off_as_the_result():
    steps = {step.expression: step.value for step in explain(owlad.grad(np.var), M).steps}
    assert_allclose(steps["var(x)"], np.var(M))
    assert_allclose(steps["part of var(x)"], M - M.mean())


def test_a_derivative_inside_a_loop_has_its_level_only_there():
    explanation = explain(lambda x: owlad.fori_loop(0, 2, lambda i, y: y - owlad.grad(g)(y), x), 1.0)
    assert [(step.title, step.level) for step in explanation.steps[1:]] == [("v1 = fori_loop(0, 2, <lambda>, x)", 1)]
    assert {step.level for step in explanation.steps[1].inner} == {1, 2}
    check_working(explanation)


def test_the_table_keeps_its_columns_and_its_order_in_any_script():
    lines = str(explain(lambda 質量, x: 質量 * x, 2.0, 3.0)).splitlines()
    assert lines[4].index("input") + 2 == lines[5].index("input")
    assert "\u05d0\u200e / \u05d1\u200e" in str(explain(eval("lambda \u05d0, \u05d1: \u05d0 / \u05d1"), 2.0, 3.0))
