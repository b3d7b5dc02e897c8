"""Run a call in each mode, and fill in the derivatives of the steps that are shown."""

import itertools
from collections.abc import Iterator, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any

import numpy as np

from owlad.core.broadcasting import zeros
from owlad.core.level import live
from owlad.core.spec import Value
from owlad.modes.batch import Batch, Batched
from owlad.modes.forward import DF
from owlad.modes.masked_adjoints import dense
from owlad.modes.reverse import OUTPUT
from owlad.modes.sweep import Rule, Steps, Terms, sweep
from owlad.teaching.notation import Name, index_text
from owlad.teaching.record.inlining import tangent_formula, term_formulas
from owlad.teaching.record.levels import Entry, Journal, JournalledForward, JournalledTape, plain
from owlad.teaching.record.stories import Part
from owlad.teaching.steps import Step, Story, Term
from owlad.tracing.callers import running_frame
from owlad.transforms.arguments import Call, matching

MOST_SWEEPS = 4
"""The most input entries that forward mode takes a sweep for."""


class Run:
    """A call at a level with a journal. `ys` are its results, and `results` their numbers."""

    journal: Journal
    columns: list[str]

    def __init__(self, call: Call, inputs: Sequence[Value]) -> None:
        self.call = call
        for x in inputs:
            self.journal.add(Entry("input", x))
        self.journal.root = running_frame()
        try:
            self.ys = list(map(live, call(*inputs)))
        finally:
            self.journal.root = None
            self.journal.end_calls()
        self.primals = [y.primal if self.journal.owns_result(y) else y for y in self.ys]
        found = map(self.journal.operand, self.ys)
        self.results = [
            name.step if type(name) is Name else self.journal.add(Entry("constant", name)) for name in found
        ]

    def traced(self, parts: Sequence[Part]) -> Iterator[tuple[Part, Value]]:
        """The parts that have derivatives, each with its dual number or its value on the tape."""
        for part in parts:
            if self.journal.owns(x := self.journal.entries[part.row.number].value):
                yield part, x

    def differentiate(self, parts: Sequence[Part]) -> Any:
        """Give the steps their derivatives, and return the gradient if the mode finds one."""
        raise NotImplementedError


class ForwardRun(Run):
    """Forward mode. The function runs once, and the sweeps' tangents are a batch, as in `jacobian`."""

    def __init__(self, call: Call, names: Sequence[str], seed: Any) -> None:
        if seed is None:
            sweeps = dict(itertools.islice(_unit_directions(call.inputs, names), MOST_SWEEPS))
        else:
            sweeps = {"tangent": matching("explain", "seed", seed, call.structure, call.inputs)}
        sweeps = sweeps or {"tangent": list(map(zeros, call.inputs))}
        self.columns = list(sweeps)
        self._batch, self.journal = Batch(len(sweeps)), JournalledForward(names)
        tangents = [
            Batched(np.stack(ts), self._batch) if len(ts) > 1 else ts[0] for ts in zip(*sweeps.values(), strict=True)
        ]
        inputs = [DF(p, t, self.journal) for p, t in zip(call.inputs, tangents, strict=True)]
        self._batch.while_open(self.journal.while_open, super().__init__, call, inputs)

    def differentiate(self, parts: Sequence[Part]) -> None:
        for part, x in self.traced(parts):
            each = x.tangent.primal if self._batch.owns(x.tangent) else [x.tangent] * len(self.columns)
            part.step.tangents = tuple(map(plain, each))
            if part.step.kind == "op":
                part.step.tangent_formula = tangent_formula(self.journal, part)


def _unit_directions(inputs: Sequence[Value], names: Sequence[str]) -> Iterator[tuple[str, list[Value]]]:
    """For each input entry, a heading and the tangents that move that entry alone."""
    for i, (x, name) in enumerate(zip(inputs, names, strict=True)):
        parts = {"d/dRe ": 1, "d/dIm ": 1j} if x.dtype.kind == "c" else {"d/d": 1}
        for index in np.ndindex(x.shape):
            for heading, unit in parts.items():
                tangents = [np.zeros(other.shape, other.dtype) for other in inputs]
                tangents[i][index] = unit
                yield heading + name + (index_text(index) if index else ""), [t[()] for t in tangents]


class ReverseRun(Run):
    """Reverse mode: the engine's sweep, pausing at each step that is shown to note what it adds."""

    journal: JournalledTape

    def __init__(self, call: Call, names: Sequence[str], seed: Any) -> None:
        self.columns = ["adjoint"]
        self.journal = JournalledTape(names)
        self._inputs = [self.journal.input(p) for p in call.inputs]
        self.journal.while_open(super().__init__, call, self._inputs)
        if seed is None:
            self._seeds = [np.ones(y.shape, y.dtype)[()] for y in self.primals]
        else:
            self._seeds = matching("explain", "seed", seed, call.outputs, self.primals)

    def differentiate(self, parts: Sequence[Part]) -> Any:
        self.journal.snapshots.verify()
        tape = self.journal.steps
        adjoints: dict[int, Value] = {}
        seeds: dict[int, Value] = {}
        for y, number, seed in zip(self.ys, self.results, self._seeds, strict=True):
            if self.journal.owns(y):
                seeds[number] = seeds[number] + seed if number in seeds else seed
                adjoints[y.node] = adjoints[y.node] + seed if y.node in adjoints else seed
        for part, x in self.traced(parts):
            step = part.step
            step.adjoint = zeros(step.value)
            tape.rules[x.node] = partial(_noting_adjoint, step, tape.rules[x.node])
            if not part.story.is_loop:
                step.seed = plain(seeds.get(step.number))
            self._watch_terms(part, adjoints)
        for story in {id(part.story): part.story for part in parts if part.story.is_loop}.values():
            self._watch_seeds(story, adjoints)
        copy_context().run(sweep, tape, adjoints)
        found = [dense(adjoints[x.node]) if x.node in adjoints else zeros(x.primal) for x in self._inputs]
        return self.call.like_inputs(found)

    def _node(self, number: int) -> int | None:
        """The node at which the sweep applies the rule of the op that made a value."""
        values = (self.journal.entries[output].value for output in self.journal.outputs(number))
        node, tape = next((x.node for x in values if self.journal.owns(x)), None), self.journal.steps
        return tape.parents[node][0] if node is not None and tape.specs[node] is OUTPUT else node

    def _watch_seeds(self, story: Story, adjoints: dict[int, Value]) -> None:
        """Note the adjoints that a loop's results have from outside it, when the sweep comes to the last of them."""
        values = {number: self.journal.entries[number].value for number in story.results}
        nodes = {number: x.node for number, x in values.items() if self.journal.owns(x)}
        pending = [(story.steps[number], node) for number, node in nodes.items() if number in story.steps]

        def noting(rule: Rule, tape: Steps, here: int, ca: Value) -> Terms:
            while pending:
                step, node = pending.pop()
                step.seed = plain(dense(ca if node == here else adjoints.get(node)))
            return rule(tape, here, ca)

        for node in nodes.values():
            self.journal.steps.rules[node] = partial(noting, self.journal.steps.rules[node])

    def _watch_terms(self, part: Part, adjoints: dict[int, Value]) -> None:
        """Make the rules of a step's ops note what they add."""
        formulas, rules = term_formulas(self.journal, part), self.journal.steps.rules
        for first in part.row.ops:
            if (node := self._node(first)) is not None:
                rules[node] = partial(self._noting_terms, part, first, formulas, adjoints, rules[node])

    def _noting_terms(
        self, part: Part, first: int, formulas: Any, adjoints: Any, rule: Rule, tape: Steps, node: int, ca: Value
    ) -> Terms:
        """`rule`, noting each term that it adds to a named step. The terms of a call's ops make one for each step."""
        op, terms = self.journal.entries[first].op, part.step.terms
        assert op is not None
        positions = [i for i, parent in enumerate(tape.parents[node]) if parent is not None]
        for parent, term in rule(tape, node, ca):
            positions.remove(i := next(i for i in positions if tape.parents[node][i] == parent))
            target = op.operands[i].step
            if target in part.story.names and target != part.row.number:
                value = plain(dense(term))
                earlier = [k for k, each in enumerate(terms) if each.target == target] if part.row.call else []
                if earlier:
                    terms[earlier[0]] = terms[earlier[0]]._replace(value=terms[earlier[0]].value + value)
                else:
                    formula = formulas.get(target if part.row.call else i)
                    terms.append(Term(target, formula, value, plain(dense(adjoints.get(parent)))))
            yield parent, term


def _noting_adjoint(step: Step, rule: Rule, tape: Steps, node: int, ca: Value) -> Terms:
    if ca is not None:
        step.adjoint = plain(dense(ca))
    return rule(tape, node, ca)
