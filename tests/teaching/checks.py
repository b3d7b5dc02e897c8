"""Check that an explanation's working is true: its formulas give its numbers, and its terms add up."""

import numpy as np
from numpy.testing import assert_allclose

from owlad.core.level import bind
from owlad.teaching.notation import Expression, Name


def evaluate(story, formula, k=0):
    if type(formula) is Name:
        step = story.steps[formula.step]
        return story.derivatives(step)[k] if formula.derivative else step.value
    if type(formula) is not Expression:
        return formula
    operands = [evaluate(story, operand, k) for operand in formula.operands]
    if formula.spec.first_extra and formula.spec.cores and len(operands) < len(formula.spec.cores):
        raise NotImplementedError("The formula leaves out a factorisation.")
    out = bind(formula.spec, operands, formula.kw)
    return out if formula.output is None else out[formula.output]


def assert_near(got, expected):
    assert_allclose(np.broadcast_to(got, np.shape(expected)), expected, rtol=1e-6, atol=1e-9)


def check_working(explanation):
    """The number of formulas that were checked. No step may have been cut."""
    count = 0
    for story in explanation._story.with_loops():
        totals = {number: 0 if step.seed is None else step.seed for number, step in story.steps.items()}
        claims = []
        for step in reversed(story.steps.values()):
            if step.adjoint is not None and (step.kind == "op" or not story.is_loop):
                assert_near(totals[step.number], step.adjoint)
            for term in step.terms:
                assert term.target in step.operands
                totals[term.target] = totals[term.target] + term.value
                claims.append((term.formula, 0, term.value))
            claims += [(step.tangent_formula, k, tangent) for k, tangent in enumerate(step.tangents)]
        for formula, k, value in claims:
            if formula is not None:
                try:
                    assert_near(evaluate(story, formula, k), value)
                except NotImplementedError:
                    continue
                count += 1
    return count
