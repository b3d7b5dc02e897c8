"""A plain `if`, conditional expression, `and` or `or` on a recorded value, as a branch of the graph."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import Handle
from owlad.compiler.flow.attempts import PYTHON_SCALARS, kind_of
from owlad.compiler.flow.bodies import BODY, Unrecordable, require
from owlad.compiler.flow.recording import Arm, choose
from owlad.compiler.flow.stand_ins import PythonNumber, as_python_number
from owlad.compiler.flow.unrolling import blame_outer_body
from owlad.compiler.graph.record import Recorded
from owlad.compiler.plain.collectors import ask_for_collector
from owlad.compiler.plain.conversion import CONVERSION, Conversion, Misconverted, active
from owlad.compiler.plain.journal import JOURNALS, Journal, refuse
from owlad.compiler.plain.jumps import RESULT
from owlad.compiler.plain.places import Changes, rebound_places
from owlad.compiler.plain.variables import (
    Site,
    Tree,
    Variables,
    as_users,
    described,
    has_repeats,
    joined,
    tree_of,
)
from owlad.core.hooks import Source
from owlad.core.level import Layer, live
from owlad.core.spec import Function, Value
from owlad.tracing.callers import user_source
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


class _Skipped(Exception):
    """The arm at `position` raises an error, or cannot be recorded."""

    def __init__(self, position: int) -> None:
        self.position = position


def _converted(test: Any, site: Site, functions: Sequence[Function]) -> dict[str, Any] | None:
    """The variables after the branch, which have been assigned; or None if it has to run as Python."""
    conversion, source, in_body = active(), user_source(), BODY.get() is not None
    assert conversion is not None
    key = source, functions[0].__code__, functions[1].__code__
    is_recursive = key in conversion.open_arms
    if source in conversion.barred or is_recursive or (not in_body and conversion.done[source] >= _MOST_BRANCHES):
        return None
    variables, predicate = Variables(functions, site.assigned), truth(test)
    if not in_body and id(functions[1].__code__) in REDIRECTED and _tests_equality(predicate):
        return None  # Under `traceable`, the path for a special point is checked when it is recorded.
    conversion.has_tried = True
    conversion.open_arms.append(key)
    try:
        results = _branch(conversion, source, predicate, site, functions, variables)
    except _Skipped as arm:  # A loop goes on without that arm, for as long as no step takes it.
        require(np.logical_not(predicate) if arm.position else predicate)
        return {RESULT: functions[1 - arm.position]()}
    except Unrecordable as cause:
        blame_outer_body(cause)
        (body.unrolled if (body := BODY.get()) else conversion.barred)[source] = cause.reason
        return None
    finally:
        conversion.open_arms.pop()
    variables.write(variables.before | results)
    conversion.note(source, results, is_branch=not in_body)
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


class _PlainArm:
    """One arm, recorded. `trees` has the values that it leaves in the variables that are read after it."""

    def __init__(self, f: Function, site: Site, variables: Variables, conversion: Conversion) -> None:
        self.f, self.site, self.variables, self.conversion = f, site, variables, conversion
        self.is_sure = True
        self.arm = Arm(self._run, lambda: self.is_sure)

    def _run(self) -> list[Value]:
        journal, variables = Journal(), self.variables
        in_loop = journal.body.parent is not None  # Elsewhere a guard costs little, so objects are left alone.
        for x in variables.named:
            journal.body.ages.note(x, before=journal.body)
        try:
            result = journal.run(self.f)
            changed = journal.changed()
            rebound = [
                holder for holder in changed if in_loop and journal.body.ages.is_older(holder.owner, journal.body)
            ]
            for holder in rebound:
                if type(holder.owner) is list and len(holder.owner) > len(holder.before):
                    ask_for_collector(holder.owner)
                variables.add(rebound_places(holder))
            values = variables.read() | ({} if self.site.assigned else {RESULT: result})
            names = [*(self.site.read_after if self.site.assigned else [RESULT]), *variables.places]
            self.values = {name: values[name] for name in names if name in values}
            self.trees = {name: tree_of(x) for name, x in self.values.items()}
            new = [tree for name, tree in self.trees.items() if self.values[name] is not variables.before.get(name)]
            touched = [holder.owner for holder in changed if holder not in rebound]
            touched += [x for tree in new for x in tree.mutable]
        finally:
            journal.undo()
            variables.write(variables.before)
        # What the arm has made for itself is another object the next time. So it may have to run twice.
        if any(journal.body.ages.is_older(x, journal.body) for x in touched) or has_repeats(new):
            raise Unrecordable("it changes or passes on a container, an object or a plain array that was there before")
        for x in touched:
            journal.body.ages.note(x)
        self.is_sure = not touched
        self.sources = {name: list(map(self.conversion.partners, tree.roots)) for name, tree in self.trees.items()}
        return []

    def with_every_place(self) -> "_PlainArm":
        """This arm, with the values of the places that only a later arm has rebound."""
        missing = [place for place in self.variables.places if place not in self.values]
        if missing and self.arm.attempt.written:  # It may have written to an array that is in one of them.
            return _PlainArm(self.f, self.site, self.variables, self.conversion)
        for place in missing:
            self.values[place] = self.variables.before[place]
            self.trees[place] = tree_of(self.values[place])
            self.sources[place] = list(map(self.conversion.partners, self.trees[place].roots))
        return self


def _branch(
    conversion: Conversion, source: Source, predicate: Value, site: Site, functions: Any, variables: Variables
) -> dict[str, Any]:
    arms = []
    for position, f in enumerate(functions):
        try:
            arms.append(_PlainArm(f, site, variables, conversion))
        except Unrecordable as cause:
            if cause.error is not None and BODY.get() is not None:
                raise _Skipped(position) from None
            blame_outer_body(cause)
            if JOURNALS.get() and (loop := JOURNALS.get()[0]).is_outermost_loop:
                loop.skipped = loop.skipped or f"it takes a branch that runs as Python, since {cause.reason}"
                raise _Skipped(position) from None
            raise
    arms = [arm.with_every_place() for arm in arms]
    results: dict[Any, Any] = {}
    pairs: dict[Any, list[Tree]] = {}
    for name in {**arms[0].values, **arms[1].values}:
        if all(name in arm.values and arm.values[name] is arms[0].values[name] for arm in arms):
            results[name] = arms[0].values[name]
        else:
            pairs[name] = _pair(name, [arm.trees.get(name) for arm in arms])
    slots = [(name, k) for name, (a, b) in pairs.items() for k in range(len(a.numbers)) if not _is_same(a, b, k)]
    columns = [[tree.values[k] for tree in pairs[name]] for name, k in slots]
    kinds = [joined(name, kind_of(a), kind_of(b), [a, b]) for (name, _), (a, b) in zip(slots, columns, strict=True)]
    if BODY.get() is None and any(
        kind_of(a) != kind_of(b) and kind.weak for (a, b), kind in zip(columns, kinds, strict=True)
    ):
        raise Changes("it gives an int in one branch and a float in the other")
    for position, arm in enumerate(arms):
        arm.arm.attempt.results = [values[position] for values in columns]
    ys = choose(predicate, [arm.arm for arm in arms], lambda first, second: kinds)
    new = {slot: as_users(y, kind) for slot, y, kind in zip(slots, ys, kinds, strict=True)}
    for (name, k), y in new.items():
        conversion.link(y, [x for arm in arms if name in arm.sources for x in arm.sources[name][k].values()], source)
    for name, (tree, _) in pairs.items():
        results[name] = tree.with_numbers([new.get((name, k), tree.leaves[i]) for k, i in enumerate(tree.numbers)])
    return results


def _pair(name: Any, trees: list[Any]) -> list[Tree]:
    """The values of one variable after each arm."""
    if None in trees:
        if name != RESULT:
            raise Changes(f"{described(name)} is assigned in only one branch")
        return [tree or next(filter(None, trees)).blank() for tree in trees]
    if not trees[0].is_like(trees[1]):
        raise Changes(f"{described(name)} differs between the branches in more than its numbers")
    return trees


def _is_same(first: Tree, second: Tree, k: int) -> bool:
    a, b = (tree.leaves[tree.numbers[k]] for tree in (first, second))
    return a is not None and (a is b or (type(a) is type(b) in PYTHON_SCALARS and repr(a) == repr(b)))
