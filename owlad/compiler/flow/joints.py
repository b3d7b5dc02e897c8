"""Record the joint graphs of an `Adjoint`: one step forwards and then backwards."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.compiler.flow.bodies import derive, replay
from owlad.compiler.flow.pruning import without_guard
from owlad.compiler.graph.blocks import Adjoint, Call, Form, Loop
from owlad.compiler.graph.dependence import as_set, members, sources, union
from owlad.compiler.graph.editing import rewritten
from owlad.compiler.graph.nodes import Listing
from owlad.compiler.graph.postponed import CAREFUL
from owlad.core.spec import Value, Values
from owlad.maths.ops.indexing import getitem, put, put_op, writes_of
from owlad.modes.reverse import Pullback

Positions = tuple[int, ...]


def adjoint_of(form: Form, traced: Sequence[int], used: Sequence[int], operands: Values) -> Adjoint | None:
    """The adjoint of a form, in the operands that are `traced`, of the results that were `used`; None if it is 0."""
    wanted, seeded = form.once((_ends, tuple(traced), tuple(used)), lambda: _ends(form, traced, used))
    if not wanted:
        return None
    return form.once((Adjoint, wanted, seeded, CAREFUL.get()), lambda: _recorded(form, wanted, seeded, operands))


def _ends(form: Form, traced: Sequence[int], used: Sequence[int]) -> tuple[Positions, Positions]:
    """The operands and the results that lie on a smooth path from a traced operand to a used result."""
    results, given = sources(form, smoothly=True).results, as_set(traced)
    seeded = tuple(j for j in used if results[j] & given)
    reached = set(members(union(results[j] for j in seeded)))
    wanted = tuple(i for i in traced if i in reached)
    if type(form) is Loop:  # All the carry on such a path has an adjoint at every step. Result k is operand k + 1.
        seeded = tuple(k for k, bits in enumerate(results) if bits & given and k + 1 in reached)
        wanted = (*[k + 1 for k in seeded], *[i for i in wanted if i > form.carries])
    return wanted, seeded


def _recorded(form: Form, wanted: Positions, seeded: Positions, operands: Values) -> Adjoint:
    adjoint = Adjoint(form, wanted, seeded, is_derivative=True)
    inputs = [np.int64(0), *operands[1:]] if type(form) is Loop else list(operands)
    seeds = [np.ones(form.outputs[j].shape, form.outputs[j].dtype) for j in seeded]
    totals = [np.ones(inputs[i].shape, inputs[i].dtype) for i in adjoint.summed]
    joints = []
    for graph in form.graphs:
        joint = derive(graph.name, functools.partial(_joint, adjoint, graph), [*inputs, *seeds, *totals])
        for node in joint.nodes:
            if node.spec is _PUT_IN_PLACE:  # It was needed only for its rule.
                node.spec = put_op.spec
        joints.append(rewritten(joint, without_guard) if type(form) is Call else joint)
    return dataclasses.replace(adjoint, graphs=tuple(joints))


def _joint(adjoint: Adjoint, graph: Listing, *values: Value) -> list[Value]:
    inputs, seeds = list(values[: adjoint.operands]), values[adjoint.operands :]
    outputs: list[Value] = []

    def forward(*wanted: Value) -> list[Value]:
        for i, x in zip(adjoint.wanted, wanted, strict=True):
            inputs[i] = x
        outputs.extend(replay(graph, inputs, {put_op.spec: _PUT_IN_PLACE}))
        # A total is the seed of its own operand, so that the sweep adds each read's adjoint straight into it.
        return [*[outputs[j] for j in adjoint.seeded], *[inputs[i] for i in adjoint.summed]]

    pullback = Pullback(forward, [inputs[i] for i in adjoint.wanted])
    adjoints = pullback(seeds, last=True)
    return [*[y.primal if pullback.tape.owns(y) else y for y in outputs], *adjoints]


def _put_in_place_dr(idxs: Any, args: Any, cp: Value, ca: Value, indices: Any) -> list[Value]:
    """The rule of `put` without its masks, each of which would cost a pass over the whole array at every step."""
    writes = writes_of(args[1:], indices)
    if any(np.ndim(part) for index, _ in writes for part in index if hasattr(part, "shape")):  # Entries may repeat.
        return put_op.spec.pull(idxs, args, cp, ca, indices=indices)  # type: ignore[misc]
    adjoints = []
    for index, _ in reversed(writes):
        adjoints.append(getitem(ca, index))
        ca = put(ca, [(index, 0)])
    return [adjoints[-i] if i else ca for i in idxs]


_PUT_IN_PLACE = dataclasses.replace(put_op.spec, pull=_put_in_place_dr, moves=False)
