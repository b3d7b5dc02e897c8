"""Rewrite a graph so that more of its writes can be done in place."""

from collections import defaultdict

from owlad.compiler.graph.blocks import form_of
from owlad.compiler.graph.nodes import Listing, Node
from owlad.compiler.lowering.program import Target
from owlad.compiler.lowering.sums import with_sums_merged
from owlad.maths.forms import Rearranged, Written

_MOST_MOVED = 64


def prepared(listing: Listing, target: Target) -> Listing:
    """The graph as it is lowered."""
    return _with_reads_first(with_sums_merged(listing, target), target)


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
