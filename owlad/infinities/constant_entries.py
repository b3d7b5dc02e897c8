"""Forward derivatives of a clipped entry that lies on a branch point, as in ``np.sqrt(np.maximum(x, 0))`` for x < 0.

The chain rule gives 0·∞ there, although the entry does not vary at all. A tangent of 0 does not prove that, since x²
has one at 0 too. So the result of an op with a `choice` mark notes its origin, and so do the results of the elementwise
ops, sums and rearrangements that follow it. Only at a branch point are these notes read, to find the constant entries.

Reverse mode needs none of this: it meets the infinite slope first, and the choice then discards it.
"""

import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from owlad.core.level import Layer, Level
from owlad.core.spec import Function, Keywords, Spec, Value, Values

# An origin keeps its ops' values alive, so it reaches back only so far: from a choice, and in all.
_BEFORE_CHOICE, _MOST_OPS = 3, 15


@dataclass(slots=True)
class Origin:
    """The op that made a value. `parents` has the origin of each traced operand, or None if that is not known."""

    spec: Spec
    primals: Values
    cp: Value
    kw: Keywords
    parents: dict[int, "Origin | None"]
    depth: int


def first_operand(a: Value, *rest: Value, **kw: Any) -> Value:
    """The `ff` of an op that only carries a check. Its result keeps the origin of `a`, at no cost in depth."""
    return a


def note_origin(level: Level, spec: Spec, args: Values, kw: Keywords, out: Value) -> None:
    """Give `out`, the result of an op at this level, an origin if some of its entries may be constant."""
    if spec.effect or not (spec.pointwise or (spec.moves and spec.linear)):
        return
    if spec.ff is first_operand:
        if level.owns(out) and level.owns(args[0]) and hasattr(args[0], "origin"):
            out.origin = args[0].origin
        return
    chooses = spec.choice is not None and not spec.bilinear  # The bilinear one is `gate`, which only rules use.
    parents, primals, depth = {}, list(args), 0
    for i, x in enumerate(args):
        if isinstance(x, Layer) and x.level is level:
            parent = getattr(x, "origin", None)
            if chooses:  # Cutting is costly, so a chain may first grow to twice the length that is kept.
                parent = _shortened(parent, _BEFORE_CHOICE) if parent and parent.depth > 2 * _BEFORE_CHOICE else parent
            elif parent is None or parent.depth == _MOST_OPS:
                return
            parents[i], primals[i], depth = parent, x.primal, max(depth, parent.depth if parent else 0)
    if level.owns(out):
        out.origin, level.has_origins = Origin(spec, primals, out.primal, kw, parents, depth + 1), True


def _shortened(origin: Origin | None, depth: int) -> Origin | None:
    if origin is None or origin.depth <= depth:
        return origin
    if not (depth and origin.parents):
        return None
    parents = {i: parent and _shortened(parent, depth - 1) for i, parent in origin.parents.items()}
    return Origin(origin.spec, origin.primals, origin.cp, origin.kw, parents, depth)


def _varies(origin: Origin | None) -> Value:
    """The entries that may change with the inputs."""
    if origin is None:
        return np.True_
    spec, primals, cp, kw = origin.spec, origin.primals, origin.cp, origin.kw
    masks = {i: _varies(parent) for i, parent in origin.parents.items()}
    if spec.choice is not None:
        masks = {i: mask & spec.choice.used(i, cp, *primals, **kw) for i, mask in masks.items()}
    if spec.pointwise:
        return functools.reduce(operator.or_, masks.values())
    # The op only copies or adds entries, so its forward rule, applied to the operands' masks, gives the output's.
    weights = {i: np.broadcast_to(mask, primals[i].shape).astype(primals[i].dtype) for i, mask in masks.items()}
    assert spec.push is not None
    return spec.push(list(weights), cp, primals, list(map(weights.get, range(len(primals)))), **kw) != 0


def sparing_constants(push: Any, spec: Spec, args: Values, idxs: list[int], kw: Keywords) -> Function:
    """The forward rule `push`, made to give 0 where the first operand is constant and lies on a branch point."""
    if spec.branch_point is None or idxs[0] != 0 or not hasattr(args[0], "origin"):
        return push
    with np.errstate(all="ignore"):
        mask = spec.branch_point(*[x.primal if i in idxs else x for i, x in enumerate(args)], **kw)
        if not isinstance(mask, Layer) and not np.any(mask):
            return push
        mask = mask & ~_varies(args[0].origin)

    def sparing(idxs: list[int], cp: Value, args: Values, tangents: Values, /, **kw: Any) -> Value:
        with np.errstate(all="ignore"):
            return np.where(mask, 0, push(idxs, cp, args, tangents, **kw))

    return sparing
