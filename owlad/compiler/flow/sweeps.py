"""Turn each `Adjoint` into a forward and a backward loop or branch, and write each `Call` out in place.

The forward one also gives the results of the node that was differentiated, and takes that node's place.
"""

import collections
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from owlad.compiler.flow.halves import A_STACK, Halves
from owlad.compiler.flow.pruning import pruned
from owlad.compiler.flow.residuals import USUAL_STEPS, computed_from, nbytes
from owlad.compiler.flow.segments import in_segments, segment_length
from owlad.compiler.graph.blocks import NEW_STACK, Adjoint, Branch, Call, Loop, form_of
from owlad.compiler.graph.editing import COUNT, Draft, new_inputs, type_of
from owlad.compiler.graph.nodes import CONSTANT, PICK, Listing, Node
from owlad.compiler.graph.passes import optimise
from owlad.maths.ops.arithmetic import add, sub

Totals = Sequence[Node | None]
"""For each summed operand of an adjoint, the node to add its adjoint to, if there is one."""


def with_sweeps(listing: Listing, free: Collection[Node] | None = None) -> Listing:
    """The graph with only loops and branches for nested nodes.

    Inside a joint graph, `free` has the inputs that the backward sweep can have without saving them.
    """
    is_outermost = free is None
    free = {*listing.inputs, *listing.nodes} if free is None else {*free, *computed_from(free, listing)}
    sums = _sums(listing)
    totals = {pick: total for pick, total in sums.values()}
    picks = {(node.args[0], node.kw["position"]): node for node in listing.nodes if node.spec is PICK}
    adjoints = collections.defaultdict(list)
    for node in listing.nodes:
        if type(form := form_of(node)) is Adjoint:
            adjoints[form.of, *node.args[: form.operands]].append(node)
    sweeps: dict[Node, Any] = {}
    new: dict[Node, Any] = {}
    draft = Draft()

    def totals_of(node: Node) -> Totals:
        form = form_of(node)
        places = range(len(form.wanted) - len(form.summed), len(form.wanted))
        return [totals.get(picks.get((node, k))) for k in places]  # type: ignore[arg-type]

    def start(node: Node, args: list[Node]) -> None:
        """Add the forward part of an adjoint."""
        form = form_of(node)
        flags = [x in free for x in node.args[: form.operands]]
        has_totals = [x is not None for x in totals_of(node)]
        sweeps[node] = _sweeps(draft, form, args[: form.operands], flags, has_totals, is_outermost)

    def expand(node: Node, args: list[Node]) -> Any:
        draft.like, form = node, form_of(node)
        if node in sums:
            return new[sums[node][0]]
        if form is None:
            return None
        if type(form) is Adjoint:
            if node not in sweeps:
                start(node, args)
            starts = [None if x is None else new[x] for x in totals_of(node)]
            return sweeps.pop(node).backward(args[form.operands :], starts)
        if type(form) is Call:
            return draft.splice(with_sweeps(form.graph), args)
        if waiting := adjoints.get((form, *node.args)):  # The forward part of its adjoint gives the same results.
            start(waiting[0], args)
            return sweeps[waiting[0]].results
        return draft.run(form.once(with_sweeps, lambda: form.map(with_sweeps)), args)

    return draft.listing(listing.name, listing.inputs, draft.splice(listing, listing.inputs, expand, new))


def _sums(listing: Listing) -> dict[Node, tuple[Node, Node]]:
    """The nodes that add an adjoint's result to an earlier total, with those two. The sweep can do that as it goes."""
    uses = collections.Counter([*listing.outputs, *[x for node in listing.nodes for x in node.args]])
    places, sums = {node: i for i, node in enumerate(listing.nodes)}, {}
    for node in listing.nodes:
        for pick, total in (node.args, node.args[::-1]) if node.spec is add.spec else ():
            form = form_of(pick.args[0]) if pick.spec is PICK else None
            if type(form) is not Adjoint or form.wanted[pick.kw["position"]] not in form.summed or uses[pick] > 1:
                continue
            is_strong = total.spec is not CONSTANT or hasattr(total.value, "dtype")
            if is_strong and type_of(total) == type_of(pick) and places.get(total, -1) < places[pick.args[0]]:
                sums[node] = pick, total
    return sums


def _sweeps(
    draft: Draft, form: Adjoint, operands: list[Node], free: list[bool], has_totals: list[bool], is_outermost: bool
) -> Any:
    """Add the forward part of an adjoint. What it gives has its `results`, and can add the `backward` part."""
    if type(form.of) is Call:
        return _CallSweeps(draft, form, operands, has_totals)
    if type(form.of) is Branch:
        return _BranchSweeps(draft, form, operands, free, has_totals)
    halves = _halves(form, form.graphs[0], free)
    if length := segment_length(form, halves, is_outermost):
        form, operands = in_segments(draft, form, operands, length)
        halves = _halves(form, form.graphs[0], [*free, True])
    return _LoopSweeps(draft, form, operands, halves)


def _halves(form: Adjoint, joint: Listing, free: Sequence[bool]) -> Halves:
    inputs, steps, carry = joint.inputs[: form.operands], 1, []
    if type(loop := form.of) is Loop:
        steps, carry = USUAL_STEPS if loop.most is None else max(loop.most, 1), list(inputs[1 : 1 + loop.carries])
    # An operand that is not free must be saved by the step of an outer loop, once for all the steps of this one.
    prices = {
        x: nbytes(x) if x in carry else 0 if flag or x is inputs[0] else nbytes(x) / steps
        for x, flag in zip(inputs, free, strict=True)
    }
    joint = optimise(pruned(with_sweeps(joint, [x for x in inputs if not prices[x]])))
    return Halves(joint, len(form.of.outputs), prices, carry, may_keep_stacks=form.part != "outer")


def _without_totals(joint: Listing, has_totals: Sequence[bool]) -> Listing:
    """A joint graph without the totals that would be zeros, which are only ever added to."""
    first = len(joint.inputs) - len(has_totals)
    absent = {x for x, flag in zip(joint.inputs[first:], has_totals, strict=True) if not flag}
    draft = Draft()
    zeros = {x: draft.zeros(type_of(x)) for x in joint.inputs if x in absent}

    def skip(node: Node, args: list[Node]) -> Node | None:
        others = [new for x, new in zip(node.args, args, strict=True) if x not in absent]
        return others[0] if node.spec is add.spec and len(others) == 1 and type_of(others[0]) == type_of(node) else None

    outputs = draft.splice(joint, [zeros.get(x, x) for x in joint.inputs], skip)
    return draft.listing(joint.name, [x for x in joint.inputs if x not in absent], outputs)


class _CallSweeps:
    """A call's joint graph is written out whole. What it repeats of the call is then merged with that.

    For a checkpoint that must not happen, so it stands in a branch that is always taken.
    """

    def __init__(self, draft: Draft, form: Adjoint, operands: list[Node], has_totals: list[bool]) -> None:
        self.draft, self.form, self.operands = draft, form, operands
        self.joint = with_sweeps(_without_totals(form.graphs[0], has_totals))

    def backward(self, seeds: list[Node], totals: Totals) -> list[Node]:
        operands = [*self.operands, *seeds, *filter(None, totals)]
        backward = self.joint._replace(outputs=self.joint.outputs[len(self.form.of.outputs) :])
        if not cast(Call, self.form.of).is_checkpoint:
            return self.draft.splice(backward, operands)
        never, inputs = Draft(), [*new_inputs([((), np.dtype(bool))]), *backward.inputs]
        zeros = never.listing("never", inputs, [never.zeros(type_of(y)) for y in backward.outputs])
        branch = Branch((zeros, backward._replace(inputs=inputs)))
        return self.draft.run(branch, [self.draft.constant(np.True_), *operands])


class _LoopSweeps:
    """The forward loop pushes a row at each step. The backward loop carries the adjoints, and reads those rows."""

    def __init__(self, draft: Draft, form: Adjoint, operands: list[Node], halves: Halves) -> None:
        loop = self.loop = cast(Loop, form.of)
        self.draft, self.form, self.operands, self.halves = draft, form, operands, halves
        stacks = [draft.add(NEW_STACK, [], A_STACK, rows=rows) for rows in halves.rows(loop.most)]
        extras = [*stacks, draft.zeros(COUNT), draft.zeros(COUNT)]  # The first stack's height, and the steps so far.

        body, end = Draft(draft.like), 1 + loop.carries  # The extras join the carry, at its end.
        inputs, more = new_inputs(map(type_of, operands)), new_inputs(map(type_of, extras))
        outputs, saved = halves.forward(body, inputs, more[: len(stacks)])
        outputs += [*saved, body.count(add, inputs[0], 1)]
        forward = replace(loop, body=body.listing("forward", [*inputs[:end], *more, *inputs[end:]], outputs))
        results = draft.run(forward, [*operands[:end], *extras, *operands[end:]])
        self.results = results[: loop.carries]
        *self.stacks, self.height, steps = results[loop.carries :]
        self.steps = steps if loop.tested else operands[0]

    def backward(self, seeds: list[Node], totals: Totals) -> list[Node]:
        draft, form = self.draft, self.form
        starts = [x or draft.zeros(type_of(self.operands[i])) for i, x in zip(form.summed, totals, strict=True)]
        carry, fixed = [*seeds, *starts], [self.steps, self.height, *self.stacks, *self.operands[1:]]

        body = Draft(draft.like)
        inputs = new_inputs([COUNT, *map(type_of, [*carry, *fixed])])
        step, adjoints = inputs[0], inputs[1 : 1 + len(carry)]
        steps, height, *rest = inputs[1 + len(carry) :]
        stacks, others = rest[: len(self.stacks)], rest[len(self.stacks) :]
        if self.steps.spec is CONSTANT:
            steps = body.constant(self.steps.value)
        # Step k of this loop undoes step n − 1 − k of the forward one, whose row is k below the top of the stack.
        forward_step = body.count(sub, body.count(sub, steps, 1), step)
        row = body.count(sub, body.count(sub, height, 1), step)
        outputs = self.halves.backward(body, [forward_step, *others], stacks, row, adjoints)
        backward = Loop(body.listing("backward", inputs, outputs), most=self.loop.most)
        return draft.run(backward, [self.steps, *carry, *fixed])


class _BranchSweeps:
    """Each arm has stacks of its own, and passes on those of the other."""

    def __init__(
        self, draft: Draft, form: Adjoint, operands: list[Node], free: list[bool], has_totals: list[bool]
    ) -> None:
        self.draft, self.form, self.operands = draft, form, operands
        self.arms = [_halves(form, _without_totals(joint, has_totals), free) for joint in form.graphs]
        rows = [arm.rows(1) for arm in self.arms]
        self.places = [slice(len(rows[0])), slice(len(rows[0]), None)]
        stacks = [draft.add(NEW_STACK, [], A_STACK, rows=each) for each in (*rows[0], *rows[1])]
        graphs = []
        for arm, place in zip(self.arms, self.places, strict=True):
            body, inputs = Draft(draft.like), new_inputs(map(type_of, [*operands, *stacks]))
            passed = inputs[len(operands) :]
            outputs, (*pushed, height) = arm.forward(body, inputs[: len(operands)], passed[place])
            passed[place] = pushed
            graphs.append(body.listing("forward", inputs, [*outputs, *passed, height]))
        results = draft.run(Branch(tuple(graphs)), [*operands, *stacks])
        count = len(form.of.outputs)
        self.results = results[:count]
        *self.stacks, self.height = results[count:]

    def backward(self, seeds: list[Node], totals: Totals) -> list[Node]:
        groups = [self.operands, self.stacks, [self.height], [*seeds, *filter(None, totals)]]
        graphs = []
        for arm, place in zip(self.arms, self.places, strict=True):
            body = Draft(self.draft.like)
            parts = [new_inputs(map(type_of, group)) for group in groups]
            inputs, stacks, (height,), adjoints = parts
            outputs = arm.backward(body, inputs, stacks[place], body.count(sub, height, 1), adjoints)
            graphs.append(body.listing("backward", [x for part in parts for x in part], outputs))
        return self.draft.run(Branch(tuple(graphs)), [x for group in groups for x in group])
