"""Record a plain loop as one op, which carries the variables that it rebinds and the ends of lists that it fills."""

from typing import Any

from owlad.arrays.handles import hold
from owlad.compiler.flow.attempts import Kind, kind_of
from owlad.compiler.flow.bodies import BODY, Unrecordable, require
from owlad.compiler.flow.recording import Step
from owlad.compiler.flow.stand_ins import own_copy
from owlad.compiler.graph.postponed import carefully
from owlad.compiler.plain.branches import truth
from owlad.compiler.plain.collectors import NOT_BY_APPEND, NeedsCollector, ask_for_collector
from owlad.compiler.plain.conversion import Conversion, root_of
from owlad.compiler.plain.journal import Journal
from owlad.compiler.plain.jumps import RESULT
from owlad.compiler.plain.lists import Lists
from owlad.compiler.plain.names import Names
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
from owlad.core.level import Layer
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentTypeError

_MOST_PLANS = 12
_FEW_STEPS = 1024
"""A loop of this many steps can be unrolled in a second or so."""

UNTRACED = "nothing in it is traced"


class _Replan(BaseException):
    """More has been learnt of what the loop carries, so the recording starts again."""


class PlainLoop:
    """One attempt to convert a loop. `body` takes ``item(step)``, if there is one. `test` says whether to go on.

    What it carries is learnt by recording the body. `firsts` has the first value of each part of the carry, under the
    name of a variable, a place, or the id of a list whose tail it is. `lasts` has their values after a step.
    """

    def __init__(
        self, conversion: Conversion, source: Source, site: Site, body: Function, test: Any, item: Function | None
    ) -> None:
        self.conversion, self.source, self.site = conversion, source, site
        self.body, self.test, self.item = body, test, item
        self.variables = Variables([body, test], site.assigned)
        self.firsts: dict[Any, Tree] = {}
        self.lists = Lists()
        self.unchanged: set[str] = set()  # The variables that keep their objects, as `x` does in ``x += v``.
        self.needs_a_step = False

    def run(self, count: Value, goes_on: Value) -> None:
        """Apply the op and assign the variables, or raise `Unrecordable` with nothing changed."""
        self.tests = [] if goes_on is None else [goes_on]
        self.is_cheap_to_unroll = BODY.get() is None and type(count) is int and count <= _FEW_STEPS
        before = self.variables.before
        try:
            self.firsts = {name: tree_of(before[name]) for name in self.site.read_first if name in before}
        except ArgumentTypeError as error:
            raise Unrecordable(str(error)) from error
        for _ in range(_MOST_PLANS):
            self.firsts |= {key: tree_of(tail) for key, tail in self.lists.tails().items()}
            try:
                step = Step(self._step, [*self.tests, *self._flat(self.firsts)], self._join)
            except _Replan:
                continue
            except NeedsCollector as need:
                if BODY.get() is not None:
                    raise
                self.lists.add_collector(need.items)
                self.firsts.pop(id(need.items), None)
                continue
            if not self._allocate(step, count):
                return self._apply(step, count)
        raise Unrecordable("what it carries keeps changing")

    def _flat(self, trees: dict[Any, Tree]) -> list[Any]:
        return [x for name in self.firsts for x in trees[name].values]

    def _built(self, numbers: list[Any]) -> dict[Any, Any]:
        remaining = iter(numbers)
        return {name: tree.with_numbers([next(remaining) for _ in tree.numbers]) for name, tree in self.firsts.items()}

    def _join(self, first: list[Kind], second: list[Kind]) -> list[Kind]:
        names = [".test"] * len(self.tests) + self._slot_names()
        values = [*self.tests, *self._flat(self.firsts)]
        return [
            a if a == b else joined(name, a, b, [x]) for name, a, b, x in zip(names, first, second, values, strict=True)
        ]

    def _step(self, number: Value, *values: Value) -> list[Value]:
        """Run the body on a carry, and undo it. Gives the next carry, and then the numbers that it has appended."""
        self.inputs = list(map(own_copy, values[len(self.tests) :]))
        given = self._built(self.inputs)
        given_objects = [x for value in given.values() for x in tree_of(value).mutable]
        journal = self.journal = Journal()
        journal.is_outermost_loop = journal.body.parent is None
        journal.is_cheap_to_unroll = self.is_cheap_to_unroll
        self.lists.start_step(journal)
        for x in [*self.variables.named, *given_objects]:
            journal.body.ages.note(x, before=journal.body)
        for x in given_objects:
            journal.watch(x)
        with self.lists.with_tails(given):
            try:
                self.variables.write({name: self.variables.before[name] for name in self.unchanged} | given)
                tests = journal.run(self._run, number)
                has_new_objects = self._take_objects(journal, given_objects)
                if self._take_variables(given) or has_new_objects:
                    raise _Replan
                self._take_results(journal)
            finally:
                journal.undo()
                self.variables.write(self.variables.before)
        return [*tests, *self._flat(self.lasts), *[x for _, tree in self.lists.appended for x in tree.values]]

    def _run(self, number: Value) -> list[Value]:
        self.body(*[self.item(number)] if self.item else [])
        return [truth(self.test())] if self.tests else []

    def _take_results(self, journal: Journal) -> None:
        """Find the next carry and the appended items, at the end of a step."""
        values = self.variables.read() | self.lists.tails()
        self.lasts = {name: tree_of(values[name]) for name in self.firsts}
        for name, tree in self.lasts.items():
            if not tree.is_like(self.firsts[name]):
                raise Changes(f"{described(name)} changes in more than its numbers")
        trees = [*self.lasts.values(), *[tree for _, tree in self.lists.appended]]
        objects = [x for tree in trees for x in tree.mutable]
        if has_repeats(trees) or any(journal.body.ages.is_older(x, journal.body) for x in objects):
            raise Unrecordable("it passes on a list, a dict or a dataclass that has several names")
        for x in objects:
            journal.body.ages.note(x)
        self.names = Names(
            self.conversion, journal, self.inputs, [tree.leaves[i] for tree in trees for i in tree.numbers]
        )

    def _take_objects(self, journal: Journal, given_objects: list[Any]) -> bool:
        """Note how the step has changed objects that were there before, and say whether the plan has changed."""
        carried = [*given_objects, *[x for tree in self.firsts.values() for x in tree.mutable]]
        for collector in self.lists.collectors.values():
            collector.check(journal)
        is_new = False
        for holder in journal.changed():
            owner = holder.owner
            if not journal.body.ages.is_older(owner, journal.body):
                continue
            if any(x is owner for x in carried):
                raise Unrecordable(f"it both changes a {type(owner).__name__} and rebinds it")
            if type(owner) is list and len(owner) > len(holder.before):
                is_new |= self.lists.take(journal, owner, holder.before)
                continue
            places = {place: x for place, x in rebound_places(holder).items() if place not in self.firsts}
            self.variables.add(places)
            self.firsts |= {place: tree_of(x) for place, x in places.items()}
            is_new |= bool(places)
        return is_new

    def _take_variables(self, given: dict[Any, Any]) -> bool:
        """Note which variables the step has rebound, and say whether the plan has changed."""
        values = self.variables.read()
        if any(values.get(name) is not self.variables.before[name] for name in self.unchanged):
            raise Changes("what it carries keeps changing")
        is_new = False
        for name in sorted({*self.site.read_first, *self.site.read_after} & values.keys() - self.unchanged):
            if name not in self.firsts:
                self._add_result(name, tree_of(values[name]))
                is_new = True
            elif values[name] is given[name] and name in self.variables.before:
                self.unchanged.add(name)
                del self.firsts[name]
                is_new = True
        return is_new

    def _add_result(self, name: str, tree: Tree) -> None:
        """Carry a variable that the step assigns without reading it."""
        if name in self.site.read_first and name != RESULT:
            raise Changes(f"{described(name)} has no value before the first step")
        first = tree_of(self.variables.before.get(name))
        kinds = [list(map(kind_of, each.values)) for each in (first, tree)]
        if name not in self.variables.before or not first.is_like(tree) or kinds[0] != kinds[1]:
            first, self.needs_a_step = tree.blank(), self.needs_a_step or name != RESULT
        self.firsts[name] = first

    def _allocate(self, step: Step, count: Value) -> bool:
        """Make room for the items that the collectors have counted, and say whether there were any such."""
        counting = [collector for collector in self.lists.collectors.values() if collector.columns is None]
        for collector in counting:
            if collector.counter not in self.firsts:
                raise Unrecordable(NOT_BY_APPEND)
            slot = self._slot_names().index(collector.counter) + len(self.tests)
            collector.allocate(self._compute(step.last_count, count, bool(self.tests), slot))
        return bool(counting)

    def _slot_names(self) -> list[Any]:
        return [name for name, tree in self.firsts.items() for _ in tree.numbers]

    def _check_collectors(self, step: Step) -> None:
        columns = [id(x) for collector in self.lists.collectors.values() for x in collector.columns or ()]
        writes = self.names.written or any(id(a) not in columns for a in step.arrays)
        if writes and any(collector.named for collector in self.lists.collectors.values()):
            raise Unrecordable("it writes to arrays, and appends one under a condition without copying it")

    def _compute(self, f: Function, *args: Any) -> Any:
        """``f(*args)``. A loop that has gone on without an arm runs at once, to show whether any step takes it."""
        if self.journal.skipped is None:
            return f(*args)
        try:
            return carefully(f, *args)
        except Unrecordable:
            raise Unrecordable(self.journal.skipped) from None

    def _apply(self, step: Step, count: Value) -> None:
        if not step.reads_traced(count):
            raise Unrecordable(UNTRACED)
        if self.tests or type(count) is not int:  # Then an outer loop's steps would append different numbers of items.
            for items, _ in self.lists.appended:
                ask_for_collector(items)
        self._check_collectors(step)
        firsts = [tree.leaves[i] for tree in self.firsts.values() for i in tree.numbers]
        self.names.check(firsts, step.arrays)
        if self.needs_a_step:
            self._require_a_step(count)
        tested, skip = bool(self.tests), len(self.tests)
        if (steps := self._compute(step.count_steps, count, tested, bool(self.lists.appended))) is not None:
            count, tested = steps, False
        names = self._slot_names()
        needed = {*self.site.read_after, *self.variables.places}
        used = [k for k in range(len(names) + len(step.extras)) if k >= len(names) or names[k] in needed]
        ys = self._compute(step.repeat, count, tested, None, [skip + k for k in used])[skip:]
        results = list(map(as_users, ys, step.kinds[skip:]))
        columns = [hold(y) if isinstance(y, Layer) else y for y in ys[len(firsts) :]]
        self.names.settle([*results, *columns], firsts, count if type(count) is int and not tested else 0, self.source)
        new = {name: x for name, x in self._built(results).items() if name not in self.lists.growing}
        self.variables.write(self.variables.before | new)
        self.lists.extend(columns, list(map(kind_of, step.extras)), count)
        self.conversion.has_collected |= bool(self.lists.appended or self.lists.collectors)
        for collector in self.lists.collectors.values():
            collector.extend(self.conversion, list(map(root_of, [*firsts, *results, *columns])), self.source)
        self.conversion.note(self.source, new, is_loop=True)

    def _require_a_step(self, count: Value) -> None:
        for condition in (count > 0, *self.tests):
            if BODY.get() is not None:
                require(condition)
            elif not condition:
                raise Unrecordable("it takes no step")
