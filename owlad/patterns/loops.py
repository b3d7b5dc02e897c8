"""Plan how to follow a compiled loop: how many steps to take one by one, and what each leaves for the reverse sweep."""

from owlad.compiler.graph.blocks import Adjoint, Branch, Loop, all_nodes
from owlad.compiler.graph.nodes import CONSTANT, Listing, Node
from owlad.compiler.graph.passes import without_dead_code
from owlad.maths.forms import Selected, Written
from owlad.patterns.closure import most_entries

_MOST_STEPS = 1000
"""A longer loop is treated as if it could run for ever, unless its counter may choose an index or a branch."""


def steps_to_follow(form: Loop, body: Listing, count: int) -> int:
    """How many of a loop's steps to take one by one. There must be room for the residuals of them all."""
    if count > _MOST_STEPS and not any(map(_may_choose, all_nodes(form.body))):
        count = _MOST_STEPS if form.tested else 0
    fixed = body.inputs[1 + form.carries :]
    residuals = [x for x in body.outputs[form.carries :] if x.spec is not CONSTANT and x not in fixed]
    return min(count, most_entries() // max(sum(x.size for x in residuals), 1))


def _may_choose(node: Node) -> bool:
    """Whether a node takes an index or a branch that is found as the loop runs."""
    if type(node.spec.structure) in (Selected, Written):
        return any(x.spec is not CONSTANT and x.dtype is not None and x.dtype.kind in "iub" for x in node.args)
    return node.spec is Branch.spec


def halves(form: Adjoint) -> tuple[Listing, Listing]:
    """Cut the joint graph of a loop's step in two. The residuals are what the second half reads of the first::

    (*inputs) -> (*carry, *residuals)
    (*state, *residuals) -> (*state)
    """
    joint = without_dead_code(form.graphs[0])
    inputs, state = joint.inputs[: form.operands], joint.inputs[form.operands :]
    carry, adjoints = joint.outputs[: len(form.of.outputs)], joint.outputs[len(form.of.outputs) :]
    later = set(state)
    for node in joint.nodes:
        if not later.isdisjoint(node.args):
            later.add(node)
    second = [node for node in joint.nodes if node in later]
    read = dict.fromkeys([*[x for node in second for x in node.args], *adjoints])
    residuals = [x for x in read if x not in later]
    first = [node for node in joint.nodes if node not in later]
    return (
        joint._replace(inputs=inputs, nodes=first, outputs=[*carry, *residuals]),
        joint._replace(inputs=[*state, *residuals], nodes=second, outputs=adjoints),
    )
