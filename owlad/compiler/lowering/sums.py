"""Merge ``a + scatter(pieces)`` into one scatter, so that the adjoints of reads can be added in place.

Its first piece is all of `a`. If `a` is a put, that is merged too, and the keyword `overwrites` counts the leading
pieces that are written and not added.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from owlad.arrays.indices import covers
from owlad.compiler.graph.editing import type_of
from owlad.compiler.graph.nodes import INPUT, Listing, Node
from owlad.compiler.graph.passes import without_dead_code
from owlad.compiler.lowering import affine
from owlad.compiler.lowering.fusion import Kind, classify
from owlad.compiler.lowering.indices import constant_value, index_operands
from owlad.compiler.lowering.program import Target
from owlad.maths.forms import Selected, Written
from owlad.maths.ops.arithmetic import add
from owlad.maths.ops.index_operands import Index, Slot, assemble

_MOST_WRITES = 8

Pieces = list[tuple[Index, Node]]
"""Indices, whose arrays are nodes, and values."""


class _Sum(NamedTuple):
    """Zeros, after the pieces `written` and then those `added`."""

    written: Pieces
    added: Pieces


def with_sums_merged(listing: Listing, target: Target) -> Listing:
    """The graph with each sum that has a scatter for a term made a scatter."""
    if not any(map(_is_scatter, listing.nodes)):
        return listing
    uses = Counter([*(x for node in listing.nodes for x in node.args), *listing.outputs])
    new: dict[Node, Node] = {}

    def can_merge(old: Node) -> bool:
        # A scatter that is also needed by itself stays, but adding a few entries again costs less than a pass.
        x = new.get(old, old)
        is_cheap = uses[old] == 1 or (_is_scatter(x) and 4 * sum(arg.size for arg in x.args) < x.size)
        return type(x.spec.structure) is Written and is_cheap and classify(x, target) is Kind.ASSEMBLE

    for node in listing.nodes:
        args = [new.get(x, x) for x in node.args]
        if node.spec is add.spec and node.size > target.unroll and set(map(type_of, args)) == {type_of(node)}:
            flags = list(map(can_merge, node.args))
            if scatter := next((x for x, flag in zip(args, flags, strict=True) if flag and _is_scatter(x)), None):
                total = _without_round_trips(_total(args, flags))
                is_unchanged = len(total.written) == 1 and not total.added
                new[node] = total.written[0][1] if is_unchanged else _as_node(total, scatter)
                uses[node] += is_unchanged  # It stands for a node that has other readers.
                continue
        if args != list(node.args):
            new[node] = Node(node.spec, args, node.kw, node.shape, node.dtype, node)
    nodes = dict.fromkeys(new.get(x, x) for x in listing.nodes if new.get(x, x).spec is not INPUT)
    return without_dead_code(listing._replace(nodes=list(nodes), outputs=[new.get(x, x) for x in listing.outputs]))


def _is_scatter(node: Node) -> bool:
    return type(node.spec.structure) is Written and node.spec.structure.adds


def _taken_apart(node: Node) -> _Sum:
    indices = assemble(node.kw["indices"], index_operands(node))
    if not _is_scatter(node):
        return _Sum(list(zip([(...,), *indices], node.args, strict=False)), [])
    pieces, count = list(zip(indices, node.args, strict=False)), node.kw.get("overwrites", 0)
    return _Sum(pieces[:count], pieces[count:])


def _total(terms: Sequence[Node], can_merge: Sequence[bool]) -> _Sum:
    """Only one term can begin with writes. The pieces that cover the array are added first."""
    written: Pieces = []
    added: Pieces = []
    for term, flag in zip(terms, can_merge, strict=True):
        parts = _taken_apart(term) if flag else None
        if parts is None or (written and parts.written):
            parts = _Sum([], [((...,), term)])
        written, added = written + parts.written, added + parts.added
    return _Sum(written, sorted(added, key=lambda piece: not covers(piece[0])))


def _without_round_trips(total: _Sum) -> _Sum:
    """The adjoint of ``a[i] += v`` clears those entries, and then adds them back. Neither need be done."""
    if not 1 < len(total.written) <= _MOST_WRITES:
        return total
    (whole, *writes), added = total.written, list(total.added)
    for write in list(writes):
        index, value = write
        is_alone = all(other is write or affine.are_apart(whole[1].shape, index, other[0]) for other in writes)
        if is_alone and not any(getattr(part, "shape", ()) for part in index) and np.all(constant_value(value) == 0):
            back = next((piece for piece in added if piece[0] == index and _is_read(piece[1], whole[1], index)), None)
            if back:
                writes.remove(write)
                added.remove(back)
    return _Sum([whole, *writes], added)


def _is_read(x: Node, array: Node, index: Index) -> bool:
    return (
        type(x.spec.structure) is Selected and x.args[0] is array and assemble([x.kw["index"]], x.args[1:])[0] == index
    )


def _as_node(total: _Sum, like: Node) -> Node:
    pieces = total.written + total.added
    indices = tuple(tuple(Slot.ARRAY if type(part) is Node else part for part in index) for index, _ in pieces)
    args = [*(x for _, x in pieces), *(part for index, _ in pieces for part in index if type(part) is Node)]
    kw = {**like.kw, "indices": indices, "overwrites": len(total.written)}
    return Node(like.spec, args, kw, like.shape, like.dtype, like)
