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
from owlad.teaching.record.formulas import adjoint_formulas, tangent_formulas
from owlad.teaching.record.levels import Entry, Journal, JournalledForward, JournalledTape, plain
from owlad.teaching.steps import Step, Term
from owlad.transforms.arguments import Call, matching

MOST_SWEEPS = 4
"""The most input entries that forward mode takes a sweep for."""


class Run:
    """A call at a level with a journal. `ys` are its results, and `results` their numbers."""

    journal: Journal
    columns: list[str]

    def __init__(self, call: Call, names: Sequence[str], inputs: Sequence[Value]) -> None:
        self.call = call
        for x, name in zip(inputs, names, strict=True):
            self.journal.add(Entry("input", x), name)
        self.ys = list(map(live, call(*inputs)))
        self.primals = [y.primal if self.journal.owns_result(y) else y for y in self.ys]
        found = map(self.journal.operand, self.ys)
        self.results = [
            name.step if type(name) is Name else self.journal.add(Entry("constant", name)) for name in found
        ]

    def traced(self, steps: dict[int, Step]) -> Iterator[tuple[Step, Value]]:
        """The steps that have derivatives, each with its dual number or its value on the tape."""
        for step in steps.values():
            if step.kind != "cut" and self.journal.owns(x := self.journal.entries[step.number].value):
                yield step, x

    def differentiate(self, steps: dict[int, Step]) -> Any:
        """Give `steps` their derivatives, and return the gradient if the mode finds one."""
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
        self._batch.while_open(self.journal.while_open, super().__init__, call, names, inputs)

    def differentiate(self, steps: dict[int, Step]) -> None:
        for step, x in self.traced(steps):
            each = x.tangent.primal if self._batch.owns(x.tangent) else [x.tangent] * len(self.columns)
            step.tangents = tuple(map(plain, each))
            if step.kind == "op" and (formulas := tangent_formulas(*self.journal.rule_arguments(step.number))):
                step.tangent_formula = formulas[step.formula.output or 0]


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
        self.journal.while_open(super().__init__, call, names, self._inputs)
        if seed is None:
            self._seeds = [np.ones(y.shape, y.dtype)[()] for y in self.primals]
        else:
            self._seeds = matching("explain", "seed", seed, call.outputs, self.primals)

    def differentiate(self, steps: dict[int, Step]) -> Any:
        self.journal.snapshots.verify()
        tape, shown = self.journal.steps, {x.node: step for step, x in self.traced(steps)}
        adjoints: dict[int, Value] = {}
        for y, seed in zip(self.ys, self._seeds, strict=True):
            if self.journal.owns(y):
                adjoints[y.node] = adjoints[y.node] + seed if y.node in adjoints else seed
        for node, step in shown.items():
            step.seed, step.adjoint = plain(adjoints.get(node)), zeros(step.value)
            tape.rules[node] = partial(_noting_adjoint, step, tape.rules[node])

        # An op with several outputs applies its rule once, at the last of them that the sweep reaches.
        ruling = {_op_of(tape, node): step for node, step in reversed(shown.items())}
        for node, step in ruling.items():
            if step.kind == "op":
                tape.rules[node] = partial(self._noting_terms, step, adjoints, tape.rules[node])
        copy_context().run(sweep, tape, adjoints)
        found = [dense(adjoints[x.node]) if x.node in adjoints else zeros(x.primal) for x in self._inputs]
        return self.call.like_inputs(found)

    def _noting_terms(
        self, step: Step, adjoints: dict[int, Value], rule: Rule, tape: Steps, node: int, ca: Value
    ) -> Terms:
        """`rule`, noting each parent's adjoint before and after the sweep adds a term to it."""
        op, args, idxs, out, first = self.journal.rule_arguments(step.number)
        formulas = adjoint_formulas(op, args, idxs, out, first) or [None] * len(idxs)
        operands = list(zip(idxs, formulas, strict=True))
        for parent, term in rule(tape, node, ca):
            i, formula = operands.pop(next(k for k, (i, _) in enumerate(operands) if tape.parents[node][i] == parent))
            before, value = plain(dense(adjoints.get(parent))), plain(dense(term))
            yield parent, term
            step.terms.append(Term(op.operands[i].step, formula, value, before, plain(dense(adjoints[parent]))))


def _noting_adjoint(step: Step, rule: Rule, tape: Steps, node: int, ca: Value) -> Terms:
    if ca is not None:
        step.adjoint = plain(dense(ca))
    return rule(tape, node, ca)


def _op_of(tape: Steps, node: int) -> Any:
    return tape.parents[node][0] if tape.specs[node] is OUTPUT else node
