"""`vmap`: run a function of one item on a whole batch."""

from typing import Any

import numpy as np

from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, IndexingError, ShapeError
from owlad.modes.batch import Batch, map_items
from owlad.transforms.arguments import TypedCall
from owlad.transforms.trees import children, flatten, tree_map
from owlad.transforms.wrappers import transformed


def _axes(what: str, axes: Any, tree: Any) -> list[int | None]:
    """An axis for each leaf of `tree`, from a container that may stop short of its leaves."""
    if axes is None or isinstance(axes, (int, np.integer)):
        return [None if axes is None else int(axes)] * len(flatten(tree)[0])
    given, found = children(axes), children(tree)
    if given is None or found is None or len(given[1]) != len(found[1]) or set(given[0]) != set(found[0]):
        raise ArgumentError(
            f"vmap: {what}={axes!r} must be an int, None, or a container of them that matches the values."
        )
    ordered = [dict(zip(*given, strict=True))[key] for key in found[0]] if found[0] else given[1]
    return [axis for part, item in zip(ordered, found[1], strict=True) for axis in _axes(what, part, item)]


def _move(what: str, x: Value, axis: int, to_front: bool) -> Value:
    if not -x.ndim <= axis < x.ndim:
        raise IndexingError(
            f"vmap: {what} names axis {axis} of a value with shape {x.shape}. Use None for one that is not batched."
        )
    return x if axis == 0 else np.moveaxis(x, *((axis, 0) if to_front else (0, axis)))


def _mapped(f: Function, in_axes: Any, out_axes: Any, /, *args: Any, **kw: Any) -> Any:
    # An argument that all items share passes through as it is, whatever it is.
    each = in_axes if isinstance(in_axes, (tuple, list)) and len(in_axes) == len(args) else [0] * len(args)
    mapped_args = tuple(None if axis is None else x for x, axis in zip(args, each, strict=True))
    leaves, structure = flatten(mapped_args)
    axes = _axes("in_axes", in_axes, mapped_args)
    places = [i for i, axis in enumerate(axes) if axis is not None]

    def item(*values: Any) -> Any:
        given = dict(zip(places, values, strict=True))
        rebuilt = structure.build(given.get(i, leaf) for i, leaf in enumerate(leaves))
        return f(*[old if axis is None else new for old, new, axis in zip(args, rebuilt, each, strict=True)], **kw)

    call = TypedCall("vmap", item, [leaves[i] for i in places], argnums=range(len(places)))
    stacks = [_move("in_axes", x, axes[i] or 0, to_front=True) for x, i in zip(call.inputs, places, strict=True)]
    call.leaves = [0.0] * len(stacks)  # An item of a vector is a scalar.
    if len(sizes := {x.shape[0] for x in stacks}) != 1:
        raise ShapeError(
            f"vmap: the mapped axes must have one length, but they have {[x.shape[0] for x in stacks]}. "
            "Check in_axes, which must name at least one."
        )
    level, shared = Batch(sizes.pop()), {}

    def run(*items: Value) -> list[Value]:
        ys = call(*items)
        shared.update({i: y for i, y in enumerate(ys) if not level.owns(y)})
        return ys

    outs = map_items(run, stacks, [True] * len(stacks), level)
    results = []
    for i, axis in enumerate(_axes("out_axes", out_axes, tree_map(lambda x: 0, call.outputs.build(outs)))):
        if axis is None and i not in shared:
            raise ArgumentError("vmap: out_axes is None for a result that differs between items. Give it an axis.")
        results.append(shared[i] if axis is None else _move("out_axes", outs[i], axis, to_front=False))
    return call.like_outputs(results)


def vmap(f: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """Map `f` over an axis of its arguments, running each op once for the whole batch.

    Parameters
    ----------
    in_axes
        The axis to map over: an int, None for an argument that all items share, or a tuple with
        an entry (itself perhaps a container) for each positional argument. Keywords are shared.
    out_axes
        Where the batch axis goes in each result, or None for a result that all items share.

    Examples
    --------
    >>> vmap(np.dot, in_axes=(0, None))(np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([1.0, 1.0]))
    array([3., 7.])
    """
    return transformed("vmap", _mapped, f, in_axes, out_axes)
