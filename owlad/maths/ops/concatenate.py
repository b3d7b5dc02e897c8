"""Joining arrays, splitting them, and repeating their entries."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import pack
from owlad.arrays.handles import Array
from owlad.arrays.views import View
from owlad.builders.builtin import build_aiso, build_siao
from owlad.builders.composite import implements
from owlad.core.broadcasting import cast, shape_of
from owlad.core.level import known, live
from owlad.core.spec import Op, Value, Values
from owlad.errors import ShapeError
from owlad.maths.forms import Joined
from owlad.maths.ops.index_operands import Index
from owlad.maths.ops.indexing import along, getitem
from owlad.maths.ops.shapes import Shape, as_axis, as_ints
from owlad.modes.batch import spread
from owlad.tracing.traced import Traced


def _blocks(shapes: Sequence[Shape], axis: int) -> list[Index]:
    """Where arrays of these shapes lie, once they are joined along `axis`."""
    ends = [0, *itertools.accumulate(shape[axis] for shape in shapes)]
    return [along(axis, slice(*pair)) for pair in itertools.pairwise(ends)]


def _concatenate_dr(idxs: list[int], inputs: Values, cp: Value, ca: Value, axis: int) -> Values:
    blocks = _blocks([x.shape for x in inputs], axis)
    return [ca[blocks[i]] for i in idxs]


_concatenate: Op = build_aiso(
    "concatenate",
    lambda *inputs, axis: np.concatenate(inputs, axis),
    lambda idxs, cp, inputs, tangents, axis: _concatenate(*tangents, axis=axis),
    _concatenate_dr,
    batch=lambda args, batched, axis: _concatenate(*spread(args, batched), axis=axis + 1),
    linear=True,
    moves=True,
    structure=Joined(_blocks),
    python="np.concatenate([{all}], {axis})",
)

_stack: Op = build_aiso(
    "stack",
    lambda *inputs, axis: np.stack(inputs, axis) if axis else np.array(inputs),
    lambda idxs, cp, inputs, tangents, axis: _stack(*tangents, axis=axis),
    lambda idxs, inputs, cp, ca, axis: [ca[along(axis, i)] for i in idxs],
    batch=lambda args, batched, axis: _stack(*spread(args, batched), axis=axis + 1),
    linear=True,
    moves=True,
    structure=Joined(lambda shapes, axis: [along(axis, i) for i in range(len(shapes))]),
    python="np.stack([{all}], {axis})",
)


def _parts(cuts: Shape, axis: int) -> list[Index]:
    return [along(axis, slice(*ends)) for ends in itertools.pairwise([0, *cuts, None])]


def _split_ff(a: Value, cuts: Shape, axis: int) -> tuple[Value, ...]:
    return tuple(a[part] for part in _parts(cuts, axis))


# The cuts ascend, so the parts do not overlap, and joining them is the adjoint.
_split: Op = build_siao(
    "split",
    _split_ff,
    lambda cp, ap, at, cuts, axis: _split(at, cuts=cuts, axis=axis),
    lambda ap, cp, ca, cuts, axis: _concatenate(*ca, axis=axis),
    batch=lambda args, batched, cuts, axis: _split(args[0], cuts=cuts, axis=axis + 1),
    linear=True,
    moves=True,
    decomposition=_split_ff,
    python="np.split({0}, {cuts}, {axis})",
)


def _operands(name: str, arrays: Sequence[Value]) -> list[Value]:
    parts = [pack(x) for x in arrays]
    if not parts:
        raise ShapeError(f"{name} needs at least one array.")
    return parts


@implements(np.concatenate)
def concatenate(arrays: Sequence[Value], axis: int | None = 0, *, dtype: Any = None, casting: Any = None) -> Value:
    """Join arrays along an existing axis; with `axis=None`, after flattening them."""
    parts = _operands("concatenate", arrays)
    if axis is None:
        parts, axis = [np.ravel(x) for x in parts], 0
    shapes = [shape_of(x) for x in parts]
    axis = as_axis(axis, len(shapes[0]))
    if len({(len(s), s[:axis], s[axis + 1 :]) for s in shapes}) > 1:
        raise ShapeError(f"concatenate: the shapes {shapes} must agree on every axis but {axis}.")
    joined = _concatenate(*parts, axis=axis)
    return joined if dtype is None else cast(joined, np.dtype(dtype))


@implements(np.stack)
def stack(arrays: Sequence[Value], axis: int = 0, *, dtype: Any = None, casting: Any = None) -> Value:
    """Join arrays of one shape along a new axis."""
    parts = _operands("stack", arrays)
    if len(shapes := set(map(shape_of, parts))) > 1:
        raise ShapeError(f"stack: the parts of an array must have one shape, not {sorted(shapes)}.")
    joined = _stack(*parts, axis=as_axis(axis, len(shapes.pop()) + 1))
    return joined if dtype is None else cast(joined, np.dtype(dtype))


@implements(np.array_split, wrap=None)
def _array_split(a: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    a, cuts = pack(a), known(pack(indices_or_sections))
    axis = as_axis(axis, a.ndim)
    if not np.ndim(cuts):
        cuts = np.cumsum([len(part) for part in np.array_split(np.empty(a.shape[axis], bool), cuts)])[:-1]
    cuts = as_ints(cuts)
    parts = _parts(cuts, axis)
    if not isinstance(live(a), Traced) or sorted(cuts) != list(cuts) or min(cuts, default=0) < 0:
        return [a[part] for part in parts]
    values = _split(live(a), cuts=cuts, axis=axis)
    if not isinstance(a, Array):
        return list(values)
    # As in NumPy, the parts are views: writing to one changes the original array.
    return [View(a, operator.itemgetter(part), value, part) for part, value in zip(parts, values, strict=True)]


@implements(np.split, wrap=None)
def split(a: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    """Cut `a` along `axis`, into that many equal parts or at those indices."""
    a = pack(a)
    if not np.ndim(indices_or_sections) and a.shape[as_axis(axis, a.ndim)] % max(indices_or_sections, 1):
        raise ShapeError(f"split: axis {axis} of shape {a.shape} has no {indices_or_sections} equal parts.")
    return _array_split(a, indices_or_sections, axis)


@implements(np.tile)
def tile(a: Value, reps: Any) -> Value:
    """`a` repeated as a block, `reps` times along each axis."""
    a, reps = pack(a), as_ints(reps)
    ndim = max(len(reps), len(shape_of(a)))
    pairs = list(zip((1,) * (ndim - len(reps)) + reps, (1,) * (ndim - len(shape_of(a))) + shape_of(a), strict=True))
    copies = np.broadcast_to(np.reshape(a, [k for _, n in pairs for k in (1, n)]), [k for pair in pairs for k in pair])
    return np.copy(copies, "C").reshape([r * n for r, n in pairs])


@implements(np.repeat)
def repeat(a: Value, repeats: Any, axis: int | None = None) -> Value:
    """Each entry of `a` repeated along `axis`; with `axis=None`, after flattening."""
    a, repeats = pack(a), known(pack(repeats))
    if axis is None or not shape_of(a):
        a, axis = np.ravel(a), 0
    axis = as_axis(axis, a.ndim)
    if np.ndim(repeats) or not isinstance(a, Traced):
        return getitem(a, along(axis, np.repeat(np.arange(a.shape[axis]), repeats)))
    before, n, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    copies = np.broadcast_to(np.expand_dims(a, axis + 1), (*before, n, repeats, *after))
    return np.copy(copies, "C").reshape((*before, n * repeats, *after))
