"""Rewrite a graph so that more of its writes can be done in place."""

from collections import Counter, defaultdict

from owlad.arrays.indices import covers
from owlad.compiler.graph.blocks import form_of
from owlad.compiler.graph.nodes import Listing, Node
from owlad.compiler.graph.passes import without_dead_code
from owlad.compiler.lowering.fusion import Kind, classify
from owlad.compiler.lowering.ir import Target
from owlad.maths.forms import Rearranged, Written
from owlad.maths.ops.arithmetic import add
from owlad.maths.ops.index_operands import Index

_MOST_MOVED = 64


def prepared(listing: Listing, target: Target) -> Listing:
    """The graph as it is lowered."""
    return _with_reads_first(_with_sums_merged(listing, target), target)


def _is_scatter(node: Node) -> bool:
    return type(node.spec.structure) is Written and node.spec.structure.adds


def _with_sums_merged(listing: Listing, target: Target) -> Listing:
    """Make ``a + scatter(pieces)`` one scatter, whose first piece is all of `a`. The others can be added in place."""
    if not any(map(_is_scatter, listing.nodes)):
        return listing
    uses = Counter([*(x for node in listing.nodes for x in node.args), *listing.outputs])
    new: dict[Node, Node] = {}
    for node in listing.nodes:
        args = [new.get(x, x) for x in node.args]
        if node.spec is add.spec and node.size > target.unroll and {x.type for x in args} == {node.type}:
            # A scatter that is also needed by itself stays, but adding a few entries again costs less than a pass.
            flags = [
                _is_scatter(x) and classify(x, target) is Kind.ASSEMBLE and (uses[old] == 1 or _is_sparse(x))
                for x, old in zip(args, node.args, strict=True)
            ]
            if any(flags):
                new[node] = _merged(node, args, flags)
                continue
        if args != list(node.args):
            new[node] = Node(node.spec, args, node.kw, node.shape, node.dtype, node)
    nodes, outputs = ([new.get(x, x) for x in xs] for xs in (listing.nodes, listing.outputs))
    return without_dead_code(listing._replace(nodes=nodes, outputs=outputs))


def _is_sparse(scatter: Node) -> bool:
    return 4 * sum(x.size for x in scatter.args) < scatter.size


def _merged(total: Node, terms: list[Node], are_scatters: list[bool]) -> Node:
    whole: list[tuple[Index, Node]] = []
    parts: list[tuple[Index, Node]] = []
    arrays: list[Node] = []
    for term, is_scatter in zip(terms, are_scatters, strict=True):
        indices = term.kw["indices"] if is_scatter else [(...,)]
        operands = term.args if is_scatter else [term]
        for index, x in zip(indices, operands, strict=False):
            (whole if covers(index) else parts).append((index, x))
        arrays += operands[len(indices) :]
    scatter = terms[are_scatters.index(True)]
    kw = {**scatter.kw, "indices": tuple(index for index, _ in whole + parts)}
    return Node(scatter.spec, [*(x for _, x in whole + parts), *arrays], kw, total.shape, total.dtype, scatter)


def _overwritten(node: Node) -> list[Node]:
    """The operands whose memory `node` could take over."""
    if form := form_of(node):
        return list(node.args[1 : 1 + getattr(form, "carries", len(node.args))])
    return list(node.args[:1]) if type(node.spec.structure) is Written else []


def _with_reads_first(listing: Listing, target: Target) -> Listing:
    """Move the readers of an array ahead of the node that could overwrite it, unless they depend on that node."""
    users: dict[Node, list[Node]] = defaultdict(list)
    epochs, epoch = {}, 0  # Nothing moves across a guard or an effect.
    for node in listing.nodes:
        epoch += node.stays
        epochs[node] = epoch
        epoch += node.stays
        for x in node.args:
            users[x].append(node)

    order, done = {x: k for k, x in enumerate(listing.nodes)}, dict.fromkeys(listing.inputs)

    def still_needed(reader: Node, writer: Node) -> list[Node]:
        """What has to run for `reader`, in order; nothing if that cannot be done before `writer`."""
        found, queue = {reader}, [reader]
        while queue:
            if (node := queue.pop()) is writer or epochs[node] != epochs[writer] or len(found) > _MOST_MOVED:
                return []
            queue += (more := {x for x in node.args if x not in done and x not in found})
            found.update(more)
        return sorted(found, key=order.__getitem__)

    for node in listing.nodes:
        arrays = [x for x in _overwritten(node) if x.size > target.unroll] if node not in done else []
        while arrays:
            for reader in users[arrays.pop()][:_MOST_MOVED]:
                arrays += [reader] if type(reader.spec.structure) is Rearranged else []
                if reader not in done and not _overwritten(reader):
                    done |= dict.fromkeys(still_needed(reader, node))
        done[node] = None
    return listing._replace(nodes=list(done)[len(listing.inputs) :])
