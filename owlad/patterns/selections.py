"""Follow entries that are read at an index which the inputs choose, and are written back at the same index.

In ``y[mask] = np.sin(y[mask])``, an entry of ``y[mask]`` may be any of `y`, so its set is that of all of them. But
wherever it came from, it goes back there. So it also has a `Selection`: the sets that it would have at each place.
"""

from typing import Any

from owlad.core.spec import Keywords, Spec
from owlad.maths.forms import Selected
from owlad.maths.ops.index_operands import Index, assemble
from owlad.patterns.entries import Entries, Operands, Selection, Shape, union_of
from owlad.patterns.links import Links, Sets, empty


def selection_of(links: Links, spec: Spec, args: Operands, kw: Keywords, shape: Shape) -> Selection | None:
    """The selection of an op's result: one that it makes, or one that it passes on entry by entry."""
    if type(spec.structure) is Selected and len(args) > 1:
        is_chosen = shape and all(x.value is None for x in args[1:])
        return Selection(assemble([kw["index"]], args[1:])[0], args[0].filled().copy()) if is_chosen else None
    if not (spec.pointwise and shape):
        return None
    arrays = [x for x in args if x.sets is not None and x.shape]
    if not arrays or (first := arrays[0].selection) is None:
        return None
    if not all(x.shape == shape and _is_from(x, first.at, first.sets.shape) for x in arrays):
        return None
    parts = [x.sets if x.selection is None else x.selection.sets for x in args]
    sets: Any = union_of(links, parts, first.sets.shape)
    return Selection(first.at, sets)


def _is_from(x: Entries, index: Index, shape: Shape) -> bool:
    return x.selection is not None and x.selection.sets.shape == shape and x.selection.at == index


def put_back(x: Entries, index: Index, shape: Shape) -> Sets | None:
    """The sets that writing `x` at `index` can bring to an array of this shape, if `x` was read at that index."""
    if x.selection is None or not _is_from(x, index, shape):
        return None
    sets, reach = empty(shape), tuple(slice(None) if type(part) is Entries else part for part in index)
    sets[reach] = x.selection.sets[reach]
    return sets
