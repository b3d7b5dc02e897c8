"""Record both arms of a plain branch, and join what they leave in the variables."""

from typing import Any

from owlad.compiler.flow.arms import Arm, choose
from owlad.compiler.flow.attempts import PYTHON_SCALARS, Kind, kind_of
from owlad.compiler.flow.bodies import BODY, Unrecordable
from owlad.compiler.flow.unrolling import blame_outer_body
from owlad.compiler.plain.collectors import ask_for_collector
from owlad.compiler.plain.conversion import Conversion
from owlad.compiler.plain.journal import JOURNALS, Journal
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
from owlad.core.spec import Function, Value

_OPS_PER_ARM = 10
"""An empty arm takes about as long to record as this many ops."""


class Skipped(Exception):
    """The arm at `position` raises an error, or cannot be recorded."""

    def __init__(self, position: int) -> None:
        self.position = position


class _PlainArm:
    """One arm, recorded. `trees` has the values that it leaves in the variables that are read after it."""

    def __init__(self, f: Function, site: Site, variables: Variables, conversion: Conversion) -> None:
        self.f, self.site, self.variables, self.conversion = f, site, variables, conversion
        self.is_sure = True
        self.arm = Arm(self._run, lambda: self.is_sure)

    def _run(self) -> list[Value]:
        journal, variables = Journal(), self.variables
        for x in variables.named:
            journal.body.ages.note(x, before=journal.body)
        try:
            result = journal.run(self.f)
            touched = self._take_places(journal)
            values = variables.read() | ({} if self.site.assigned else {RESULT: result})
            names = [*(self.site.read_after if self.site.assigned else [RESULT]), *variables.places]
            self.values = {name: values[name] for name in names if name in values}
            self.trees = {name: tree_of(x) for name, x in self.values.items()}
            new = [tree for name, tree in self.trees.items() if self.values[name] is not variables.before.get(name)]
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
        _charge(self.conversion, journal)
        self.sources = {name: list(map(self.conversion.partners, tree.roots)) for name, tree in self.trees.items()}
        return []

    def _take_places(self, journal: Journal) -> list[Any]:
        """Count the places that the arm has rebound among the variables. Gives the other objects that it changed."""
        others, body = [], journal.body
        for holder in journal.changed():
            if body.parent is None or not body.ages.is_older(holder.owner, body):  # Outside loops, a guard will do.
                others.append(holder.owner)
                continue
            if type(holder.owner) is list and len(holder.owner) > len(holder.before):
                ask_for_collector(holder.owner)
            self.variables.add(rebound_places(holder))
        return others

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


def _charge(conversion: Conversion, journal: Journal) -> None:
    """Count the work of recording an arm outside any loop. Past a limit, give up the outermost branch."""
    outermost = (JOURNALS.get() or [journal])[0]
    if outermost.is_outermost_loop or outermost.body.parent is not None:
        return
    conversion.allowance -= _OPS_PER_ARM + len(journal.body.nodes)
    if conversion.allowance < 0:
        raise outermost.body.object_to("has too many paths to record them all")


def _arm(position: int, f: Function, site: Site, variables: Variables, conversion: Conversion) -> _PlainArm:
    """Record an arm. Inside a loop, one that cannot be recorded is `Skipped`."""
    try:
        return _PlainArm(f, site, variables, conversion)
    except Unrecordable as cause:
        if cause.error is not None and BODY.get() is not None:
            raise Skipped(position) from None
        blame_outer_body(cause)
        if JOURNALS.get() and (loop := JOURNALS.get()[0]).is_outermost_loop:
            loop.skipped = loop.skipped or f"it takes a branch that runs as Python, since {cause.reason}"
            raise Skipped(position) from None
        raise


def branch(
    conversion: Conversion, source: Source, predicate: Value, site: Site, functions: Any, variables: Variables
) -> dict[str, Any]:
    """Apply the op, whose arm for False is the first of `functions`. Gives the values of the variables after it."""
    arms = [_arm(position, f, site, variables, conversion) for position, f in enumerate(functions)]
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
    kinds = [_kind(name, *values) for (name, _), values in zip(slots, columns, strict=True)]
    for position, arm in enumerate(arms):
        arm.arm.attempt.results = [values[position] for values in columns]
    ys = choose(predicate, [arm.arm for arm in arms], lambda first, second: kinds)
    new = {slot: as_users(y, kind) for slot, y, kind in zip(slots, ys, kinds, strict=True)}
    for (name, k), y in new.items():
        conversion.link(y, [x for arm in arms if name in arm.sources for x in arm.sources[name][k].values()], source)
    for name, (tree, _) in pairs.items():
        results[name] = tree.with_numbers([new.get((name, k), tree.leaves[i]) for k, i in enumerate(tree.numbers)])
    return results


def _kind(name: Any, first: Value, second: Value) -> Kind:
    """The kind of a result that is one of these values. Outside a loop, a guard keeps an int apart from a float."""
    kind = joined(name, kind_of(first), kind_of(second), [first, second])
    if BODY.get() is None and kind.weak and kind_of(first) != kind_of(second):
        raise Changes(f"{described(name)} is an int in one branch, and a float in the other")
    return kind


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
