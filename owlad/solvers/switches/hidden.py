"""Whether a graph may have a jump or a kink that no decision shows, so that it has to be searched for by its size."""

import operator
from collections.abc import Collection

import numpy as np

from owlad.compiler.graph.blocks import form_of
from owlad.compiler.graph.nodes import GUARD, INPUT, PICK, Node
from owlad.transforms.capture.provenance import HoldsFunction

_AFFINE = (operator.add, operator.sub, operator.neg, operator.mul, operator.truediv)


def is_smooth(varying: Collection[Node]) -> bool:
    """Whether the nodes that vary along a solution are known to have no switch."""
    return not any(_is_switch(node) or _may_fold(node, varying) for node in varying if node.spec not in (INPUT, PICK))


def holds_ops(node: Node) -> bool:
    """Whether a node stands for ops that the graph does not show: a loop, a solver, or an op of the user's."""
    return bool(form_of(node) or not node.spec.builtin or any(isinstance(x, HoldsFunction) for x in node.kw.values()))


def _is_switch(node: Node) -> bool:
    spec, is_discrete = node.spec, node.dtype is not None and node.dtype.kind in "biu"
    return bool(is_discrete or spec.jump or spec.kink or spec is GUARD or holds_ops(node))


def _may_fold(node: Node, varying: Collection[Node]) -> bool:
    """Whether an inverse function is applied to one with a turning point, as in √(1 − cos x).

    A sum of several terms, as in √(x² + y²), has no reason to meet the branch point.
    """
    if not node.spec.branch_point or node.args[0] not in varying or _is_whole_power(node):
        return False
    inner = node.args[0]
    while inner.spec.pointwise:
        moving = [x for x in inner.args if x in varying]
        if len(set(moving)) > 1:
            return False
        if len(moving) > 1 or not (inner.spec.linear or inner.spec.operator in _AFFINE):
            return True
        (inner,) = moving
    return False


def _is_whole_power(node: Node) -> bool:
    exponent = node.args[-1].value if node.spec.operator is operator.pow else None
    return exponent is not None and np.array_equal(exponent, np.round(exponent))
