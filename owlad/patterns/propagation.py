"""Pass sets of inputs through one op, or through the graphs of a loop, a branch or a call, without running them."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.compiler.graph.blocks import Adjoint, Branch, Form, Loop, Nested
from owlad.compiler.graph.nodes import CONSTANT, GUARD, GUARD_TYPE, PICK, Listing, Node
from owlad.compiler.graph.record import record
from owlad.core.spec import Function, Keywords, Spec, Value
from owlad.errors import UnsupportedError
from owlad.maths.ops.comparisons import detach
from owlad.patterns import loops, rules
from owlad.patterns.entries import Entries, Operands, Shape, constant, union_of
from owlad.patterns.in_place import Updates, updates_in
from owlad.patterns.links import Links
from owlad.patterns.selections import selection_of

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
            return self._loop(form, form.body, args)[0]
        if type(form) is not Adjoint:
            return self._either(form, form.graphs, args)
        operands, seeds, count = args[: form.operands], args[form.operands :], len(form.of.outputs)
        state = [*seeds, *[Entries(operands[i].shape, operands[i].dtype) for i in form.summed]]
        if type(form.of) is not Loop:
            return self._either(form.of, form.graphs, [*operands, *state])[count:]
        return self._backwards(form, operands, state)

    def _backwards(self, form: Any, operands: Operands, state: Operands) -> list[Entries]:
        """The adjoints of a loop, from the `state` in which they start."""
        forward, backward = loops.halves(form)
        _, steps, endless = self._loop(form.of, forward, operands)
        if endless is not None:
            state = self._repeated(lambda state: self.run(backward, [*state, *endless]), state)
        updates = updates_in(backward, backward.inputs[: len(state)])
        state = updates.owned(state)
        for residuals in reversed(steps):
            state = self.run(backward, [*state, *residuals], updates)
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

    def _loop(self, form: Loop, body: Listing, args: Operands) -> tuple[Any, list[Operands], Operands | None]:
        """The final carry; the residuals of each step that is certain; and those of any later step.

        The residuals are any outputs that `body` has after the carry.
        """
        count, fixed = args[0].plain(), args[1 + form.carries :]
        updates = updates_in(body, body.inputs[1 : 1 + form.carries])
        steps: list[Operands] = []

        def advance(counter: Any, carry: Operands, updates: Updates = _NO_UPDATES) -> list[Entries]:
            first = Entries((), args[0].dtype, value=counter, counted=counter is not None)
            outputs = self.run(body, [first, *carry, *fixed], updates)
            steps.append(outputs[form.carries :])
            return outputs[: form.carries]

        carry = updates.owned(args[1 : 1 + form.carries])
        for step in range(0 if count is None else loops.steps_to_follow(form, body, int(count))):
            if form.tested and not carry[0].plain():
                break
            carry = advance(np.int64(step), carry, updates)
        goes_on = carry[0].plain() if form.tested else True
        if (count is not None and len(steps) >= count) or (goes_on is not None and not goes_on):
            return carry, steps, None
        carry = self._repeated(lambda carry: advance(None, carry), carry)
        return carry, steps[:-1], steps[-1]

    def _repeated(self, step: Function, start: Operands) -> list[Entries]:
        """The state after any number of steps. Each of its sets includes its successor, so the links form cycles."""
        state = [Entries(x.shape, x.dtype, self.links.fresh(x.shape) if _is_float(x) else None) for x in start]
        for x, first, following in zip(state, start, step(state), strict=True):
            if x.sets is not None:
                self.links.link(x.sets, first.filled())
                self.links.link(x.sets, following.filled())
        return state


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
