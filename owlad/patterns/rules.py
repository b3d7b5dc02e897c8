"""How an op passes sets of inputs from its operands to its results. All of it follows from the marks on its spec.

No rule reads a float or a condition. The only values that count are those of indices that the inputs do not affect.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array, issparse

from owlad.core.spec import Keywords, Spec, Unknown
from owlad.errors import RuleError
from owlad.maths.forms import Joined, Product, Rearranged, Reduced, Running, Selected, Written
from owlad.maths.ops.index_operands import Index, assemble
from owlad.patterns.entries import Entries, Operands, Shape, stretched, union_of
from owlad.patterns.links import Links, Sets, empty, positions
from owlad.patterns.selections import put_back
from owlad.sparse.patterns import split


def pointwise(links: Links, spec: Spec, args: Operands, kw: Keywords, shape: Shape) -> Any:
    if spec.linear and spec.choice and args[0].counted:  # A `where` on a loop's counter, which masks a slice.
        return stretched(np.asarray(spec.ff(args[0].value, *[x.filled() for x in args[1:]])), shape)
    return union_of(links, [x.sets for x in args], shape)


def _moved(links: Links, spec: Spec, args: Operands, kw: Keywords, shape: Shape) -> Sets:
    return np.asarray(spec.ff(*[x.filled() for x in args], **kw))


def _reduced(links: Links, spec: Spec, args: Operands, kw: Keywords, shape: Shape) -> Sets:
    return links.reduce(args[0].filled(), kw["axis"]).reshape(shape)


def _running(links: Links, spec: Spec, args: Operands, kw: Keywords, shape: Shape) -> Sets:
    return links.accumulate(pointwise(links, spec, args, kw, shape), kw.get("axis", -1))


def _resolved(index: Index, ndim: int) -> tuple[Index, Shape]:
    """An index with zeros in place of the arrays that can vary, and the axes that those arrays select from."""
    widths = [_width(part) for part in index]
    parts, free, axis = [], [], 0
    for part, width in zip(index, widths, strict=True):
        if type(part) is Entries and (value := part.plain()) is None:
            value = empty(part.shape)
            free.append(axis)
        parts.append(value if type(part) is Entries else part)
        axis += ndim - sum(widths) if part is ... else width
    return tuple(parts), tuple(free)


def _width(part: Any) -> int:
    """The number of axes that a part of an index uses up."""
    if type(part) is Entries:
        return len(part.shape) if part.dtype == bool else 1
    return 0 if part is None or part is ... or type(part) is bool else 1


def _selected(links: Links, spec: Spec, args: Operands, kw: Keywords, shape: Shape) -> Sets:
    sets, index = args[0].filled(), kw["index"]
    if len(args) > 1:
        index, free = _resolved(assemble([index], args[1:])[0], sets.ndim)
        if free:
            sets = stretched(links.reduce(sets, free), sets.shape)
    return np.array(sets[index])  # A view would keep each version of an array that a loop writes to.


def _added(links: Links, shape: Shape, free: Sequence[int], pieces: Sequence[tuple[Index, Sets]]) -> Sets:
    """The sets of zeros with each piece added at its index, which may be anywhere along the `free` axes."""
    small = tuple(1 if axis in free else n for axis, n in enumerate(shape))
    places = stretched(positions(small), shape)
    targets = [np.asarray(places[index]) for index, _ in pieces]
    parts = [stretched(sets, at.shape).ravel() for at, (_, sets) in zip(targets, pieces, strict=True)]
    return links.collect(small, np.concatenate([at.ravel() for at in targets]), np.concatenate(parts))


def _writes(spec: Spec, args: Operands, kw: Keywords) -> list[tuple[Index, Entries]]:
    """Each index of a put or a scatter, with the value that goes there."""
    start = 0 if spec.structure.adds else 1
    stop = start + len(kw["indices"])
    return list(zip(assemble(kw["indices"], args[stop:]), args[start:stop], strict=True))


def _written(links: Links, spec: Spec, args: Operands, kw: Keywords, shape: Shape) -> Any:
    if spec.structure.adds:
        return _scattered(links, shape, _writes(spec, args, kw))
    return write_into(links, np.array(args[0].filled()), spec, args, kw)


def _scattered(links: Links, shape: Shape, writes: Sequence[tuple[Index, Entries]]) -> Sets | None:
    parts: list[Sets] = []
    by_free_axes: dict[Shape, list[tuple[Index, Sets]]] = {}
    for index, x in writes:
        if (returned := put_back(x, index, shape)) is not None:
            parts.append(returned)
        elif x.sets is not None:
            resolved, free = _resolved(index, len(shape))
            by_free_axes.setdefault(free, []).append((resolved, x.sets))
    parts += [_added(links, shape, free, pieces) for free, pieces in by_free_axes.items()]
    return union_of(links, parts, shape)


def write_into(links: Links, sets: Sets, spec: Spec, args: Operands, kw: Keywords) -> Sets:
    """Change `sets` as a put does, or as adding a scatter does."""
    adds = spec.structure.adds
    for index, x in _writes(spec, args, kw):
        resolved, free = _resolved(index, sets.ndim)
        may_repeat = adds and any(type(part) is Entries and part.shape for part in index)
        if free or may_repeat:  # With a free axis, any entry may be replaced, and any may be kept.
            sets[...] = union_of(links, [sets, _scattered(links, sets.shape, [(index, x)])], sets.shape)
        else:
            sets[resolved] = links.union(sets[resolved], x.filled()) if adds else x.filled()
    return sets


def _product(links: Links, spec: Spec, args: Operands, kw: Keywords, shape: Shape) -> Any:
    a, b = args
    if issparse(a.value):
        return _sparse_product(links, a.value, b.filled(), -min(len(b.shape), 2)).reshape(shape)
    if issparse(b.value):
        return _sparse_product(links, b.value.T, a.filled(), -1).reshape(shape)
    left = a.filled() if len(a.shape) > 1 else a.filled()[None]
    right = b.filled() if len(b.shape) > 1 else b.filled()[:, None]
    return links.union(links.reduce(left, [-1]), links.reduce(right, [-2])).reshape(shape)


def _sparse_product(links: Links, matrix: Any, sets: Sets, axis: int) -> Sets:
    """The sets of a sparse matrix's product with one axis of an array. A stored zero counts as an entry."""
    sets, (_, entries) = np.moveaxis(sets, axis, 0), split(matrix if issparse(matrix) else coo_array(matrix))
    shape = (entries.shape[0], *sets.shape[1:])
    return np.moveaxis(links.collect(shape, positions(shape)[entries.rows], sets[entries.columns]), 0, axis)


BY_STRUCTURE = {
    Rearranged: _moved,
    Joined: _moved,
    Selected: _selected,
    Written: _written,
    Reduced: _reduced,
    Running: _running,
    Product: _product,
}


def _for_rule(x: Entries) -> Any:
    """An operand as a spec's own rule gets it."""
    is_number = x.dtype is not None and x.dtype.kind in "fc" and not issparse(x.value)
    return Unknown(x.shape, x.dtype) if is_number or (value := x.plain()) is None else value


def by_own_rule(links: Links, spec: Any, args: Operands, kw: Keywords, shapes: Sequence[Shape]) -> list[Sets]:
    """The sets of each result, from the mark `sparsity`. Several results count as one, end to end."""
    sizes, operands = list(map(math.prod, shapes)), list(map(_for_rule, args))
    total, sets = sum(sizes), empty((sum(sizes),))
    for i, x in enumerate(args):
        if x.sets is None:
            continue
        if (matrix := spec.sparsity(i, *operands, **kw)) is None:
            sets = links.union(sets, links.reduce(x.sets.ravel()))
        elif getattr(matrix, "shape", None) == (total, x.sets.size):
            sets = links.union(sets, _sparse_product(links, matrix, x.sets.ravel(), 0))
        else:
            raise RuleError(
                f"{spec.label}: for operand {i}, the `sparsity` rule must give None or a boolean matrix of shape "
                f"{(total, x.sets.size)}, with a row for each entry of the result, not {matrix!r:.60}."
            )
    return [part.reshape(shape) for part, shape in zip(np.split(sets, np.cumsum(sizes)[:-1]), shapes, strict=True)]


def dense(links: Links, spec: Spec, args: Operands, kw: Keywords, shapes: Sequence[Shape]) -> list[Any]:
    """Every result depends on every entry of every operand; or of the matching ones, if the op runs over a stack."""
    axis, pairs = kw.get("axis", kw.get("axes")), list(zip(args, spec.cores or (), strict=False))
    if spec.builtin and spec.cores == (0,) and type(axis) is int:  # A transform of each line, such as an FFT.
        return [stretched(links.reduce(args[0].filled(), [axis]), shape) for shape in shapes]
    has_cores = all(0 < core <= len(x.shape) for x, core in pairs if x.sets is not None)
    if axis is None and has_cores and len(pairs) == len(args):
        leading = np.broadcast_shapes(*[x.shape[: max(len(x.shape) - core, 0)] for x, core in pairs])
        if all(shape[: len(leading)] == leading for shape in shapes):
            parts = [_of_items(links, x.sets, core) for x, core in pairs if x.sets is not None]
            sets: Any = union_of(links, parts, leading)
            return [stretched(sets.reshape(leading + (1,) * (len(shape) - len(leading))), shape) for shape in shapes]
    whole = links.reduce(np.concatenate([x.sets.ravel() for x in args if x.sets is not None])).reshape(())
    return [stretched(whole, shape) for shape in shapes]


def _of_items(links: Links, sets: Sets, core: int) -> Sets:
    return links.reduce(sets, range(-core, 0)).reshape(sets.shape[:-core])
