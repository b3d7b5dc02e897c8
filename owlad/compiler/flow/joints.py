"""Record the joint graphs of an `Adjoint`: one step forwards and then backwards."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.compiler.flow.bodies import derive, replay
from owlad.compiler.flow.pruning import without_guard
from owlad.compiler.graph.blocks import Adjoint, Call, Form, Loop
from owlad.compiler.graph.dependence import as_set, sources, union
from owlad.compiler.graph.editing import rewritten
from owlad.compiler.graph.nodes import Listing
from owlad.compiler.graph.postponed import CAREFUL
from owlad.core.spec import Value, Values
from owlad.maths.ops.indexing import getitem, put, put_op, writes_of
from owlad.modes.reverse import Pullback


def adjoint_of(form: Form, traced: Sequence[int], used: Sequence[int], operands: Values) -> Adjoint | None:
    """The adjoint of a form, in the operands that are `traced`, of the results that were `used`; None if it is 0."""
    results, given = sources(form, smoothly=True).results, as_set(traced)
    seeded = tuple(j for j in used if results[j] & given)
    reached = union(results[j] for j in seeded)
    wanted = tuple(i for i in traced if reached >> i & 1)
    if type(form) is Loop:  # The carry that lies on a path from the one to the other has an adjoint at every step.
        seeded = tuple(k for k, bits in enumerate(results) if bits & given and reached >> (k + 1) & 1)
        wanted = (*[k + 1 for k in seeded], *[i for i in wanted if i > form.carries])
    if not wanted:
        return None

    def record() -> Adjoint:
        adjoint = Adjoint(form, wanted, seeded, is_derivative=True)
        inputs = [np.int64(0), *operands[1:]] if type(form) is Loop else list(operands)
        likes = [*[form.outputs[j] for j in seeded], *[inputs[i] for i in adjoint.summed]]
        examples = [*inputs, *[np.ones(x.shape, x.dtype) for x in likes]]
        joints = [derive(graph.name, functools.partial(_joint, adjoint, graph), examples) for graph in form.graphs]
        joints = [rewritten(joint, without_guard) for joint in joints] if type(form) is Call else joints
        for node in (node for joint in joints for node in joint.nodes if node.spec is _PUT_IN_PLACE):
            node.spec = put_op.spec
        return dataclasses.replace(adjoint, graphs=tuple(joints))

    return form.once((Adjoint, wanted, seeded, CAREFUL.get()), record)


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
