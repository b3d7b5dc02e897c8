"""Run a call in each mode, and fill in the derivatives of the steps that are shown."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from owlad.core.broadcasting import zeros
from owlad.modes import reverse, sweep
from owlad.modes.batch import Batch, Batched
from owlad.modes.forward import DF
from owlad.modes.masked_adjoints import accumulate, dense
from owlad.teaching.notation import Name, index_text
from owlad.teaching.record.formulas import adjoint_formulas, tangent_formulas
from owlad.teaching.record.levels import Entry, Journal, JournalledForward, JournalledTape, plain
from owlad.teaching.steps import Step, Term
from owlad.tracing.registry import Value
from owlad.tracing.traced import live
from owlad.transforms.arguments import Call, at_level, matching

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
        self.primals = [y.primal if at_level(self.journal, y) else y for y in self.ys]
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
    """Forward mode. The function runs once, and its sweeps go side by side, as a Jacobian's do."""

    def __init__(self, call: Call, names: Sequence[str], seed: Any) -> None:
        if seed is None:
            sweeps = dict(itertools.islice(_unit_directions(call.inputs, names), MOST_SWEEPS))
        else:
            sweeps = {"tangent": matching("explain", "seed", seed, call.structure, call.inputs)}
        sweeps = sweeps or {"tangent": list(map(zeros, call.inputs))}
        self.columns = list(sweeps)
        with Batch(len(sweeps)) as self._batch, JournalledForward(names) as self.journal:
            tangents = [
                Batched(np.stack(ts), self._batch) if len(ts) > 1 else ts[0]
                for ts in zip(*sweeps.values(), strict=True)
            ]
            super().__init__(call, names, [DF(p, t, self.journal) for p, t in zip(call.inputs, tangents, strict=True)])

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
        with JournalledTape(names) as self.journal:
            self._inputs = [self.journal.input(p) for p in call.inputs]
            super().__init__(call, names, self._inputs)
        if seed is None:
            self._seeds = [np.ones(y.shape, y.dtype)[()] for y in self.primals]
        else:
            self._seeds = matching("explain", "seed", seed, call.outputs, self.primals)

    def differentiate(self, steps: dict[int, Step]) -> Any:
        self.journal.snapshots.verify()
        shown = {x.node: step for step, x in self.traced(steps)}
        for y, seed in zip(self.ys, self._seeds, strict=True):
            if self.journal.owns(y):
                y.node.adjoint = accumulate(y.node.adjoint, seed)
        for node, step in shown.items():
            step.seed = plain(node.adjoint)

        # An op with several outputs applies its rule once, at the last of them that the sweep reaches.
        ruling = {_op_of(node): step for node, step in reversed(shown.items())}
        for node in reversed(self.journal.nodes):
            if node.adjoint is None and not node.spec.effect:
                continue
            if node in ruling:
                self._apply_rule(node, ruling[node])
            else:
                sweep.step(node, node.adjoint)
            if node not in shown:
                node.adjoint = None

        for step, x in self.traced(steps):
            step.adjoint = plain(_adjoint(x))
        return self.call.like_inputs(list(map(_adjoint, self._inputs)))

    def _apply_rule(self, node: reverse.Node, step: Step) -> None:
        op, args, idxs, out, first = self.journal.rule_arguments(step.number)
        formulas = adjoint_formulas(op, args, idxs, out, first) or [None] * len(idxs)
        for i, formula, term in zip(idxs, formulas, sweep.contributions(node, node.adjoint), strict=True):
            parent = node.parents[i]
            if term is not None:
                before, value = plain(dense(parent.adjoint)), plain(dense(term))
                parent.adjoint = accumulate(parent.adjoint, term)
                step.terms.append(Term(op.operands[i].step, formula, value, before, plain(dense(parent.adjoint))))


def _op_of(node: reverse.Node) -> reverse.Node:
    return node.parents[0] if node.spec is reverse.OUTPUT else node


def _adjoint(x: reverse.DR) -> Value:
    return zeros(x.primal) if x.node.adjoint is None else dense(x.node.adjoint)
