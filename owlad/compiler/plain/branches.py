"""A plain `if`, conditional expression, `and` or `or` on a recorded value, as a branch of the graph."""

import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import Handle
from owlad.compiler.flow.bodies import BODY, Unrecordable, require
from owlad.compiler.flow.stand_ins import PythonNumber, as_python_number
from owlad.compiler.flow.unrolling import blame_outer_body
from owlad.compiler.graph.record import Recorded
from owlad.compiler.plain.arms import Skipped, branch
from owlad.compiler.plain.conversion import CONVERSION, Misconverted, active
from owlad.compiler.plain.journal import JOURNALS, refuse
from owlad.compiler.plain.jumps import RESULT
from owlad.compiler.plain.variables import (
    Site,
    Variables,
)
from owlad.core.level import Layer, live
from owlad.core.spec import Function, Value
from owlad.tracing.callers import user_source, variables_of_failed_calls
from owlad.tracing.rewritten import REDIRECTED

_MOST_BRANCHES = 64
"""The most times that one `if` is converted outside any loop op. After that it takes guards, which cost less."""

_EXPRESSION = (), (), ()


def is_open(test: Any) -> bool:
    """Whether Python could only branch on `test` under a guard."""
    if not issubclass(type(test), Handle) or test.size != 1 or active() is None:
        return False
    return isinstance(value := live(test), Layer) and not getattr(value, "pinned", False)


def truth(test: Any) -> Value:
    """``bool(test)``, as a value that may be traced."""
    if not is_open(test):
        return np.bool_(bool(test))
    return value_of((test if test.dtype == bool else test != 0).reshape(()))


def holds(test: Any) -> Any:
    """The hook for the test of an `assert`. A body checks it as it runs."""
    if BODY.get() is None or not is_open(test):
        return test
    require(truth(test))
    return True


def negate(x: Any, is_true: Function) -> Any:
    """``not x``. Here and below, `is_true` is `bool` as the user's own code would apply it."""
    if not is_open(x) or (x.dtype.kind == "f" and BODY.get() is None and id(is_true.__code__) in REDIRECTED):
        return not is_true(x)  # Under `traceable`, a test for 0 is a tie.
    return as_python_number(np.logical_not(truth(x)))


def exact(x: Any) -> Any:
    """The hook for a value whose identity or type is asked for, which a stand-in does not have."""
    if (conversion := CONVERSION.get()) is None or not issubclass(type(x), Handle):
        return x
    if type(x) is PythonNumber and (conversion.done or BODY.get()):
        return x.pin()
    if JOURNALS.get():
        refuse("asks for the identity or the type of a traced value")
    if (site := conversion.results.get(id(x), (None, None))[1]) is not None:
        raise Misconverted(site)
    return x


def handling() -> None:
    """The hook for an `except`. Code that rejected a stand-in for its type would have taken the number itself."""
    if (conversion := CONVERSION.get()) is None or not isinstance(error := sys.exception(), TypeError):
        return
    sites = [site for x, site in conversion.results.values() if type(x) is PythonNumber]
    if sites and (PythonNumber.__name__ in str(error) or PythonNumber in map(type, variables_of_failed_calls(error))):
        raise Misconverted(sites[-1], "it gives a number to code that takes only Python's own")


def pick(test: Any, is_true: Function, then: Function, otherwise: Function) -> Function:
    """A function that gives ``then() if test else otherwise()``."""
    if is_open(test) and (results := _converted(test, Site(*_EXPRESSION), [otherwise, then])) is not None:
        return lambda: results[RESULT]
    return then if is_true(test) else otherwise


def both(first: Any, is_true: Function, second: Function) -> Function:
    """A function that gives ``first and second()``."""
    return pick(first, is_true, second, lambda: first)


def either(first: Any, is_true: Function, second: Function) -> Function:
    """A function that gives ``first or second()``."""
    return pick(first, is_true, lambda: first, second)


def offer(test: Any, site: Any, then: Function, otherwise: Function) -> bool:
    """Run an `if` as a branch of the graph, and say whether that could be done."""
    return _converted(test, Site(*site), [otherwise, then]) is not None


def run_if(test: Any, site: Any, then: Function, otherwise: Function) -> None:
    """An `if` inside a body that is being recorded."""
    if not (is_open(test) and offer(test, site, then, otherwise)):
        (then if test else otherwise)()


def _converted(test: Any, site: Site, functions: Sequence[Function]) -> dict[str, Any] | None:
    """The variables after the branch, which have been assigned; or None if it has to run as Python."""
    conversion, source, in_body = active(), user_source(), BODY.get() is not None
    assert conversion is not None
    key = source, functions[0].__code__, functions[1].__code__
    is_recursive = key in conversion.open_arms
    if source in conversion.barred and (body := BODY.get()):
        body.unrolled[source] = conversion.barred[source]
    has_had_enough = conversion.done[source] >= _MOST_BRANCHES or conversion.allowance < 0
    if source in conversion.barred or is_recursive or (has_had_enough and not in_body):
        return None
    variables, predicate = Variables(functions, site.assigned), truth(test)
    if not in_body and id(functions[1].__code__) in REDIRECTED and _tests_equality(predicate):
        return None  # Under `traceable`, the path for a special point is checked when it is recorded.
    conversion.has_tried = True
    conversion.open_arms.append(key)
    try:
        results = branch(conversion, source, predicate, site, functions, variables)
    except Skipped as arm:  # A loop goes on without that arm, for as long as no step takes it.
        require(np.logical_not(predicate) if arm.position else predicate)
        return {RESULT: functions[1 - arm.position]()}
    except Unrecordable as cause:
        blame_outer_body(cause)
        reasons = body.unrolled if (body := BODY.get()) else conversion.barred
        reasons[source] = cause.reason
        return None
    finally:
        conversion.open_arms.pop()
    variables.write(variables.before | results)
    conversion.note(source, results, is_loop=False)
    return results


def _tests_equality(predicate: Value) -> bool:
    """Whether a boolean comes from a test of whether two floats are equal."""
    pending = [predicate.node] if type(predicate) is Recorded else []
    while pending:
        node = pending.pop()
        if node.spec.operator in (operator.eq, operator.ne) and any(x.dtype.kind in "fc" for x in node.args):
            return True
        pending += [x for x in node.args if x.dtype == bool and node.spec.pointwise]
    return False
