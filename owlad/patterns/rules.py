"""How an op passes sets of inputs from its operands to its results. All of it follows from the marks on its spec.

No rule reads a float or a condition. The only values that count are those of indices that the inputs do not affect.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import coo_array, issparse

from owlad.core.level import Layer, known
from owlad.core.spec import Keywords, Spec, Unknown, Value
from owlad.errors import BranchError, RuleError
from owlad.maths.forms import Joined, Product, Rearranged, Reduced, Running, Selected, Written
from owlad.maths.ops.index_operands import Index, assemble
from owlad.patterns.links import Links, Sets, empty, positions
from owlad.sparse.patterns import split

Shape = tuple[int, ...]


@dataclass(slots=True)
class Entries:
    """What is certain about an array, whatever the inputs are.

    `sets` holds the inputs in which each entry may have a derivative, and is None if none has any. `value` is None if
    the inputs may affect it. It is `counted` if it follows from the counter of a loop.
    """

    shape: Shape
    dtype: Any
    sets: Sets | None = None
    value: Value = None
    counted: bool = False

    def plain(self) -> Value:
        """The value, or None if it can vary. One that an outer transform traces is known only if it holds integers."""
        if not isinstance(self.value, Layer):
            return self.value
        try:
            return known(self.value) if self.dtype.kind in "iu" else None
        except BranchError:
            return None

    def filled(self) -> Sets:
        """The sets, even if all are empty."""
        return stretched(empty(()), self.shape) if self.sets is None else self.sets


Operands = Sequence[Entries]


def constant(x: Value) -> Entries:
    """The entries of a value that does not depend on the inputs."""
    if type(x) in (float, int, bool, complex):
        return Entries((), np.dtype(type(x)), value=x)
    return Entries(getattr(x, "shape", ()), getattr(x, "dtype", None), value=x)


def stretched(sets: Sets, shape: Shape) -> Sets:
    """`sets`, broadcast to a shape."""
    return sets if sets.shape == shape else np.broadcast_to(sets, shape)


def union_of(links: Links, parts: Sequence[Sets | None], shape: Shape) -> Sets | None:
    """The union of the `parts` that are not None, broadcast to a shape."""
    present = [sets for sets in parts if sets is not None]
    return stretched(functools.reduce(links.union, present), shape) if present else None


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


def _indices(templates: Sequence[Index], arrays: Operands, ndim: int) -> list[tuple[Index, list[int]]]:
    """Each index with zeros in place of the arrays that can vary, and the axes that those arrays select from."""
    found = []
    for index in assemble(templates, arrays):
        widths = [_width(part) for part in index]
        parts, free, axis = [], [], 0
        for part, width in zip(index, widths, strict=True):
            if type(part) is Entries and (value := part.plain()) is None:
                value = empty(part.shape)
                free.append(axis)
            parts.append(value if type(part) is Entries else part)
            axis += ndim - sum(widths) if part is ... else width
        found.append((tuple(parts), free))
    return found


def _width(part: Any) -> int:
    """The number of axes that a part of an index uses up."""
    if type(part) is Entries:
        return len(part.shape) if part.dtype == bool else 1
    return 0 if part is None or part is ... or type(part) is bool else 1


def _selected(links: Links, spec: Spec, args: Operands, kw: Keywords, shape: Shape) -> Sets:
    sets, index = args[0].filled(), kw["index"]
    if len(args) > 1:
        ((index, free),) = _indices([index], args[1:], sets.ndim)
        sets = stretched(links.reduce(sets, free), sets.shape)
    return np.array(sets[index])  # A view would keep each version of an array that a loop writes to.


def _added(links: Links, shape: Shape, free: Sequence[int], pieces: Sequence[tuple[Index, Sets]]) -> Sets:
    """The sets of zeros with each piece added at its index, which may be anywhere along the `free` axes."""
    small = tuple(1 if axis in free else n for axis, n in enumerate(shape))
    places = stretched(positions(small), shape)
    targets = [np.asarray(places[index]) for index, _ in pieces]
    parts = [stretched(sets, at.shape).ravel() for at, (_, sets) in zip(targets, pieces, strict=True)]
    return links.collect(small, np.concatenate([at.ravel() for at in targets]), np.concatenate(parts))


def _written(links: Links, spec: Spec, args: Operands, kw: Keywords, shape: Shape) -> Any:
    adds, count = spec.structure.adds, len(kw["indices"])
    values, indices = args[not adds :], _indices(kw["indices"], args[(not adds) + count :], len(shape))
    writes = [(index, free, x) for (index, free), x in zip(indices, values, strict=False)]
    if adds:
        groups: dict[Shape, list[tuple[Index, Sets]]] = {}
        for index, free, x in writes:
            if x.sets is not None:
                groups.setdefault(tuple(free), []).append((index, x.sets))
        return union_of(links, [_added(links, shape, free, pieces) for free, pieces in groups.items()], shape)
    sets = np.array(args[0].filled())
    for index, free, x in writes:
        if free:  # Any entry may be replaced, and any may be kept.
            sets = np.array(links.union(sets, _added(links, shape, free, [(index, x.filled())])))
        else:
            sets[index] = x.filled()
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
