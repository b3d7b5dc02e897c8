"""Drop the results of loops and branches that nothing reads, and the operands that only those need."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from owlad.compiler.graph.blocks import Form, Loop, form_of
from owlad.compiler.graph.dependence import members, sources, union
from owlad.compiler.graph.editing import Draft, rewritten
from owlad.compiler.graph.nodes import Listing, Node


def pruned(listing: Listing) -> Listing:
    """The graph without dead code, at any depth."""
    needed, used = set(listing.outputs), defaultdict[Node, set[int]](set)
    nodes: list[Node] = []
    operands: dict[Node, list[int]] = {}
    for node in reversed(listing.nodes):
        if node not in needed and not node.stays:
            continue
        nodes.append(node)
        if form := form_of(node):
            found = sources(form)
            operands[node] = list(members(union([found.guards, *[found.results[j] for j in used[node]]])))
            needed.update(node.args[i] for i in operands[node])
        else:
            needed.update(node.args)
            if node.args and form_of(node.args[0]):
                used[node.args[0]].add(node.kw["position"])
    if not operands:
        return listing._replace(nodes=nodes[::-1])

    def replace(draft: Draft, node: Node, args: list[Node]) -> Any:
        if node not in operands:
            return None
        form, kept = form_of(node), operands[node]
        results = [i - 1 for i in kept if 0 < i <= form.carries] if type(form) is Loop else sorted(used[node])
        ys = draft.run(narrowed(form, tuple(kept), tuple(results)), [args[i] for i in kept])
        return dict(zip(results, ys, strict=True))

    return rewritten(listing._replace(nodes=nodes[::-1]), replace)


def narrowed(form: Form, operands: Sequence[int], results: Sequence[int]) -> Form:
    """The form with only these results, and only these operands, which must be all that they need."""

    def narrow(graph: Listing) -> Listing:
        inputs, outputs = [graph.inputs[i] for i in operands], [graph.outputs[j] for j in results]
        return pruned(graph._replace(outputs=outputs))._replace(inputs=inputs)

    return form.once((pruned, operands, results), lambda: form.map(narrow))


def without_guard(draft: Draft, node: Node, args: list[Node]) -> Any:
    """What stands for a node, in a graph that repeats work which has passed its guards already."""
    if not node.stays:
        return None
    if (form := form_of(node)) is None:
        return ()
    unguarded = form.once(without_guard, lambda: form.map(lambda graph: rewritten(graph, without_guard)))
    return draft.add(node.spec, args, form=unguarded)
