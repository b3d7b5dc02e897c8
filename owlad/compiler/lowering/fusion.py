"""Decide how each node becomes C, and which arrays are stored rather than fused into their readers."""

import enum
from collections import defaultdict
from typing import Any

from owlad.arrays.indices import is_basic
from owlad.compiler.graph.blocks import HEIGHT, NEW_STACK, PUSH, ROW, Loop, form_of
from owlad.compiler.graph.nodes import CONSTANT, GUARD, PICK, Listing, Node
from owlad.compiler.lowering import affine, c_expressions, c_types, routines
from owlad.compiler.lowering.indices import indices_of, is_constant, is_mask
from owlad.compiler.lowering.program import Target
from owlad.maths.forms import Joined, Product, Rearranged, Reduced, Routine, Running, Selected, Written

_MAX_DEPTH = 48
_LARGE = 1 << 15
_RECOMPUTE_LIMIT = 5


class Kind(enum.Enum):
    """How a node is lowered.

    GIVEN is an input or a constant, MAP is elementwise, SLICE is a view at an offset that is found at run time,
    PART is one of several results, and CALL runs `ff` in Python.
    """

    GIVEN = enum.auto()
    MAP = enum.auto()
    VIEW = enum.auto()
    RESHAPE = enum.auto()
    SLICE = enum.auto()
    GATHER = enum.auto()
    REDUCE = enum.auto()
    PRODUCT = enum.auto()
    ASSEMBLE = enum.auto()
    SCAN = enum.auto()
    ROUTINE = enum.auto()
    LOOP = enum.auto()
    BRANCH = enum.auto()
    NEW_STACK = enum.auto()
    PUSH = enum.auto()
    HEIGHT = enum.auto()
    ROW = enum.auto()
    PART = enum.auto()
    GUARD = enum.auto()
    CALL = enum.auto()


FUSIBLE = (Kind.MAP, Kind.VIEW, Kind.GATHER)


_STACK_KINDS = {NEW_STACK: Kind.NEW_STACK, PUSH: Kind.PUSH, HEIGHT: Kind.HEIGHT, ROW: Kind.ROW}
_WITH_PARTS = (Kind.ROUTINE, Kind.LOOP, Kind.BRANCH, Kind.ROW)
_READING_MEMORY = (Kind.CALL, Kind.RESHAPE, Kind.GATHER, Kind.SLICE, Kind.ROUTINE, Kind.LOOP, Kind.BRANCH)


def _indexing(node: Node) -> Kind:
    """The kind of a getitem, a scatter or a put. Python keeps the rare indices whose checks are NumPy's own affair."""
    reads, indices = type(node.spec.structure) is Selected, indices_of(node)
    for index in indices:
        empty = not (node.args[0].size if reads else node.size) or any(not getattr(part, "size", 1) for part in index)
        if not is_constant(index) and (empty or any(map(is_mask, index))):
            return Kind.CALL
    if not reads:
        return Kind.ASSEMBLE
    if len(node.args) == 1 and is_basic(indices[0]):
        return Kind.VIEW
    return Kind.GATHER if any(getattr(part, "shape", ()) or is_mask(part) for part in indices[0]) else Kind.SLICE


def classify(node: Node, target: Target) -> Kind:
    """The way in which `node` is computed."""
    args = node.args
    if node.spec is CONSTANT:
        return Kind.GIVEN
    if node.spec in _STACK_KINDS:
        return _STACK_KINDS[node.spec]
    if form := form_of(node):
        return Kind.LOOP if type(form) is Loop else Kind.BRANCH
    if node.spec is PICK and classify(args[0], target) in _WITH_PARTS:
        return Kind.PART
    if not all(x.dtype in c_types.TYPES for x in args):
        return Kind.CALL
    if type(node.spec.structure) is Routine:
        used = routines.instance(node)
        return Kind.ROUTINE if used and routines.rows(used) <= target.largest_routine else Kind.CALL
    if node.spec is GUARD:
        return Kind.GUARD if args[0].size == 1 else Kind.CALL
    if node.dtype not in c_types.TYPES:
        return Kind.CALL
    match node.spec.structure:
        case Rearranged():
            return Kind.RESHAPE if affine.sources(node) is None else Kind.VIEW
        case Selected() | Written():
            return _indexing(node)
        case Joined():
            return Kind.ASSEMBLE
        case Reduced():
            return Kind.REDUCE
        case Running():
            return Kind.SCAN
        case Product():
            # A product with a vector is bound by memory, so BLAS has no edge, and it cannot be fused.
            with_vector = min(len(x.shape) for x in args) == 1 or 1 in node.shape[-2:]
            small = node.size * args[0].shape[-1] <= target.largest_product
            return Kind.PRODUCT if with_vector or small else Kind.CALL
    return Kind.MAP if c_expressions.form(node) else Kind.CALL


def _is_cheaper_than_memory(node: Node, kinds: dict[Node, Kind]) -> bool:
    """Whether a node is cheap arithmetic on a large array, or one step, such as a negation, from any array."""
    form = c_expressions.form(node) if kinds[node] is Kind.MAP else None
    if form and c_expressions.is_slow(form[0]):
        return False
    arrays = [kinds[x] for x in node.args if x.size > 1]
    return node.size >= _LARGE or bool(form and "/" not in form[0] and len(arrays) == 1 and Kind.MAP not in arrays)


def choose_stored(listing: Listing, kinds: dict[Node, Kind], target: Target) -> set[Node]:
    """The fusible nodes that get a loop and an array of their own.

    A node is fused when one loop reads each entry once. Cheap arithmetic on large arrays is even
    computed again in a few loops, which costs less than a trip to memory.
    """
    stored: set[Node] = set()
    sites: dict[Node, set[Any]] = defaultdict(set)  # The loops, and the paths of views, that read a node.
    depth: dict[Node, int] = defaultdict(int)
    forced = set(listing.outputs)
    reread: set[Node] = set()

    for node in reversed(listing.nodes):
        kind, mine = kinds[node], sites.pop(node, set())
        if kind in FUSIBLE and node.size > target.unroll:
            limit = _RECOMPUTE_LIMIT if len(mine) > 1 and _is_cheaper_than_memory(node, kinds) else 1
            if depth[node] > _MAX_DEPTH or (
                kind is not Kind.VIEW and (node in forced or node in reread or len(mine) > limit)
            ):
                stored.add(node)
        fused = kind in FUSIBLE and node.size > target.unroll and node not in stored
        if not fused:
            mine, depth[node] = {node}, 0
        for i, x in enumerate(node.args):
            depth[x] = max(depth[x], depth[node] + 1)
            if kind in _READING_MEMORY or (fused and node in forced):
                forced.add(x)
            if kind is Kind.PRODUCT or (kind in FUSIBLE and x.size < node.size) or (fused and node in reread):
                reread.add(x)
            if len(sites[x]) <= _RECOMPUTE_LIMIT:
                sites[x] |= (
                    {(site, node) for site in mine}
                    if kind is Kind.VIEW
                    else {(node, i)}
                    if kind is Kind.ASSEMBLE
                    else mine
                )
    return stored
