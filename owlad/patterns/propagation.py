"""Pass sets of inputs through one op, or through the graphs of a loop, a branch or a call, without running them."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.compiler.graph.blocks import Adjoint, Branch, Form, Loop, Nested, all_nodes
from owlad.compiler.graph.nodes import CONSTANT, GUARD, GUARD_TYPE, PICK, Listing, Node
from owlad.compiler.graph.passes import without_dead_code
from owlad.compiler.graph.record import record
from owlad.core.spec import Function, Keywords, Spec, Value
from owlad.errors import UnsupportedError
from owlad.maths.forms import Selected, Written
from owlad.maths.ops.comparisons import detach
from owlad.patterns import rules
from owlad.patterns.closure import most_entries
from owlad.patterns.entries import Entries, Operands, Shape, constant, union_of
from owlad.patterns.in_place import Updates, updates_in
from owlad.patterns.links import Links
from owlad.patterns.selections import selection_of

_MOST_STEPS = 1000
"""A longer loop is treated as if it could run for ever, unless its counter may choose an index or a branch."""

_NO_UPDATES = Updates()


def _is_float(x: Any) -> bool:
    return x.dtype is not None and x.dtype.kind in "fc"


def _without_sets(x: Entries) -> Entries:
    return x if x.sets is None else replace(x, sets=None, selection=None)


class Propagation:
    """Adds to `links` as it meets each op. While it is `conservative`, a Hessian is sure to be symmetric."""

    def __init__(self) -> None:
        self.links = Links()
        self.conservative = True

    def results(self, spec: Spec, args: Operands, kw: Keywords, outs: Sequence[Any]) -> list[Entries]:
        """The entries of an op's results, which have the shapes and dtypes of `outs`."""
        if type(spec.structure) is Nested:
            return self._nested(kw["form"], args)
        if spec is detach.spec or not spec.builtin:  # A user's rule need not be the derivative of anything.
            self.conservative = False
        if spec.first_extra is not None:
            args = [*args[: spec.first_extra], *map(_without_sets, args[spec.first_extra :])]
        if spec.effect and spec.builtin:
            raise UnsupportedError(
                f"{spec.label}: a sparsity pattern cannot follow values between processes. Use owlad.jacobian."
            )
        if spec.push is None or not any(x.sets is not None and (x.sets.size or x.selection) for x in args):
            return [Entries(y.shape, y.dtype) for y in outs]
        found = self._sets(spec, args, kw, [y.shape for y in outs])
        ys = [Entries(y.shape, y.dtype, sets if _is_float(y) else None) for y, sets in zip(outs, found, strict=True)]
        if len(ys) == 1 and ys[0].sets is not None:
            ys[0].selection = selection_of(self.links, spec, args, kw, ys[0].shape)
        return ys

    def _sets(self, spec: Spec, args: Operands, kw: Keywords, shapes: Sequence[Shape]) -> list[Any]:
        if spec.sparsity is not None:
            return rules.by_own_rule(self.links, spec, args, kw, shapes)
        if rule := rules.pointwise if spec.pointwise else rules.BY_STRUCTURE.get(type(spec.structure)):
            return [rule(self.links, spec, args, kw, shape) for shape in shapes]
        if spec.builtin and spec.decomposition and spec.first_extra is None:
            return [y.sets for y in self.run(_decomposed(spec.decomposition, args, kw), args)]
        return rules.dense(self.links, spec, args, kw, shapes)

    def run(self, graph: Listing, inputs: Operands, updates: Updates = _NO_UPDATES) -> list[Entries]:
        """The entries of a graph's outputs. The inputs that have `updates` lose their sets to those."""
        found: dict[Node, Any] = dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            if node.spec is CONSTANT:
                found[node] = constant(node.value)
            elif node.spec is PICK:
                found[node] = found[node.args[0]][node.kw["position"]]
            elif node in updates.writes:
                array, write = updates.writes[node]
                args = [found[x] for x in write.args]
                sets = rules.write_into(self.links, found[array].sets, write.spec, args, write.kw)
                found[node] = Entries(node.shape, node.dtype, sets)
            elif node.spec not in (GUARD, GUARD_TYPE) and node not in updates.scatters:
                found[node] = self._node(graph, node, [found[x] for x in node.args])
        return [found[y] for y in graph.outputs]

    def _node(self, graph: Listing, node: Node, args: Operands) -> Any:
        if type(node.spec.structure) is Nested:
            return self._nested(node.kw["form"], args)
        if node.spec.pointwise and _is_arithmetic(node):  # Most nodes of a long loop, so they skip the other tests.
            sets = union_of(self.links, [x.sets for x in args], node.shape)
            if sets is not None:
                return Entries(node.shape, node.dtype, sets)
        if node.dtype is not None:
            return _computed(node, args) or self.results(node.spec, args, node.kw, [node])[0]
        picks = {x.kw["position"]: x for x in graph.nodes if x.spec is PICK and x.args[0] is node}
        spec = node.spec
        if spec.sparsity or spec.decomposition:  # These rules need every result, and the graph may have dropped some.
            with np.errstate(all="ignore"):
                outs = spec.ff(*[_example(x) for x in args], **node.kw)
            return self.results(spec, args, node.kw, outs)
        return dict(zip(picks, self.results(spec, args, node.kw, list(picks.values())), strict=True))

    def _nested(self, form: Any, args: Operands) -> list[Entries]:
        if type(form) is Loop:
            return self._loop(form, args, ())[0]
        if type(form) is not Adjoint:
            return self._either(form, form.graphs, args)
        operands, seeds, count = args[: form.operands], args[form.operands :], len(form.of.outputs)
        state = [*seeds, *[Entries(operands[i].shape, operands[i].dtype) for i in form.summed]]
        if type(form.of) is not Loop:
            return self._either(form.of, form.graphs, [*operands, *state])[count:]
        return self._backwards(form, operands, state)

    def _backwards(self, form: Any, operands: Operands, state: Operands) -> list[Entries]:
        """The adjoints of a loop, from the `state` in which they start."""
        joint = without_dead_code(form.graphs[0]._replace(outputs=form.outputs))
        read = {*joint.outputs, *[x for node in joint.nodes for x in node.args]}
        kept = [i for i in range(form.operands) if joint.inputs[i] in read]
        _, steps, endless = self._loop(form.of, operands, [0, *kept])
        if endless is not None:
            state = self._repeated(lambda state: self.run(joint, [*endless, *state]), state)
        updates = updates_in(joint, dict(enumerate(joint.inputs[form.operands :])))
        state = updates.owned(state)
        for inputs in reversed(steps):
            state = self.run(joint, [*inputs, *state], updates)
        return state

    def _either(self, form: Form, graphs: Sequence[Listing], args: Operands) -> list[Entries]:
        """The results of whichever graph may run."""
        if type(form) is Branch and (predicate := args[0].plain()) is not None:
            graphs = [graphs[int(predicate)]]
        first, *others = [self.run(graph, args) for graph in graphs]
        for other in others:
            pairs = zip(first, other, strict=True)
            first = [Entries(a.shape, a.dtype, union_of(self.links, [a.sets, b.sets], a.shape)) for a, b in pairs]
        return first

    def _loop(self, form: Loop, args: Operands, kept: Sequence[int]) -> tuple[Any, list[Operands], Operands | None]:
        """The final carry; the body's inputs at each step that is certain; and those at any later step.

        For the certain steps, only the inputs that are `kept` have their sets. If any are, only those are right.
        """
        count, carry, fixed = args[0].plain(), list(args[1 : 1 + form.carries]), args[1 + form.carries :]
        steps: list[Operands] = []
        size = sum(math.prod(x.shape) for i, x in enumerate(carry, 1) if i in kept)
        followed = 0 if count is None else min(_steps_to_follow(form, int(count)), most_entries() // max(size, 1))
        unkept = {i: x for i, x in enumerate(form.body.inputs[1 : 1 + form.carries]) if i + 1 not in kept}
        is_needed = form.tested or not kept or len(unkept) < form.carries
        updates = updates_in(form.body, unkept)
        carry = updates.owned(carry)
        for step in range(followed):
            if form.tested and (goes_on := carry[0].plain()) is None:
                break
            if form.tested and not goes_on:
                return carry, steps, None
            inputs = [Entries((), args[0].dtype, value=np.int64(step), counted=True), *carry, *fixed]
            if kept:
                steps.append([x if i in kept else _without_sets(x) for i, x in enumerate(inputs)])
            if is_needed:
                carry = self.run(form.body, inputs, updates)
        else:
            if count is not None and followed >= count:
                return carry, steps, None
        counter = Entries((), args[0].dtype)
        carry = self._repeated(lambda carry: self.run(form.body, [counter, *carry, *fixed]), carry)
        return carry, steps, [counter, *carry, *fixed]

    def _repeated(self, step: Function, start: Operands) -> list[Entries]:
        """The state after any number of steps. Each of its sets includes its successor, so the links form cycles."""
        state = [Entries(x.shape, x.dtype, self.links.fresh(x.shape) if _is_float(x) else None) for x in start]
        for x, first, following in zip(state, start, step(state), strict=True):
            if x.sets is not None:
                self.links.link(x.sets, first.filled())
                self.links.link(x.sets, following.filled())
        return state


def _steps_to_follow(form: Loop, count: int) -> int:
    """How many of a loop's steps to take one by one."""
    if count <= _MOST_STEPS or any(map(_may_choose, all_nodes(form.body))):
        return count
    return _MOST_STEPS if form.tested else 0


def _may_choose(node: Node) -> bool:
    """Whether a node takes an index or a branch that is found as the loop runs."""
    indexes = type(node.spec.structure) in (Selected, Written)
    return node.spec is Branch.spec or (indexes and any(x.spec is not CONSTANT and not _is_float(x) for x in node.args))


def _is_arithmetic(node: Node) -> bool:
    spec = node.spec
    return _is_float(node) and spec.builtin and spec.push is not None and spec.first_extra is None and not spec.choice


def _computed(node: Node, args: Operands) -> Entries | None:
    """A node with its value, if that follows from constants and counters, and could be part of an index."""
    if any(x.value is None for x in args) or (node.shape and _is_float(node)) or not node.spec.builtin:
        return None
    values = [x.plain() for x in args]
    if all(value is not None for value in values):
        # An error here is that of a branch which is not taken, or else the real run will raise it.
        with contextlib.suppress(ArithmeticError, ValueError, IndexError), np.errstate(all="ignore"):
            value = node.spec.ff(*values, **node.kw)
            return Entries(node.shape, node.dtype, value=value, counted=any(x.counted for x in args))
    return None


def _example(x: Entries) -> Value:
    return np.ones(x.shape, x.dtype)[()] if _is_float(x) or (value := x.plain()) is None else value


def _decomposed(decomposition: Function, args: Operands, kw: Keywords) -> Listing:
    def run(*values: Value) -> list[Value]:
        outs = decomposition(*values, **kw)
        return list(map(value_of, outs if isinstance(outs, (tuple, list)) else [outs]))

    with np.errstate(all="ignore"):
        return record("decomposition", run, [np.ones(x.shape, x.dtype) for x in args])[0]
