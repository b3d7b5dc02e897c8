"""Check a compiled higher derivative for kinks at each call.

The compiled function also tells whether any entry lay on a kink. Only then does a second function run, which
computes the derivative on both sides. That one is compiled when it is first needed.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from owlad.compiler.flow.execution import for_backend
from owlad.compiler.graph.editing import has_nested
from owlad.compiler.graph.nodes import INPUT, Listing, Node
from owlad.compiler.graph.record import record
from owlad.core.spec import Function, Op, Value
from owlad.kinks.reports import Site, report
from owlad.kinks.sides import AT_KINK, COMPARE, NONZERO, NUDGE, Sides
from owlad.maths.ops.arithmetic import add
from owlad.maths.ops.reductions import any_op


def build_checked(build: Callable[[Listing], Function], listing: Listing, examples: Sequence[Value]) -> Function:
    """Compile a graph as it was recorded, and check the call on `examples` that recorded it."""
    masks = [node.args[0] for node in listing.nodes if node.spec is AT_KINK]
    if not masks or any(node.spec.effect for node in listing.nodes):  # The check would repeat the effects.
        return build(for_backend(listing))
    run = build(for_backend(with_any(listing, masks)))
    checker: list[tuple[Function, list[Sequence[Site]]]] = []

    def checked(*values: Value) -> list[Value]:
        results = run(*values)
        if results.pop():
            if not checker:
                sided, sites = _on_both_sides(listing, values)
                checker.append((build(for_backend(sided)), sites))
            check, sites = checker[0]
            with np.errstate(all="ignore"):
                report(zip(check(*values), sites, strict=True))
        return results

    if not has_nested(listing):  # Otherwise the first call runs the compiled code anyway.
        with np.errstate(all="ignore"):
            checked(*examples)
    return checked


def with_any(listing: Listing, masks: Sequence[Node]) -> Listing:
    """The graph with one more output: whether any of the masks has an entry set."""
    nodes = list(listing.nodes)

    def apply(op: Op, *args: Node, **kw: Value) -> Node:
        nodes.append(Node(op.spec, args, kw, (), np.dtype(bool)))
        return nodes[-1]

    flags = [apply(any_op, mask, axis=tuple(range(len(mask.shape)))) if mask.shape else mask for mask in masks]
    flag = functools.reduce(functools.partial(apply, add), flags)  # A sum of booleans is their "or".
    return listing._replace(nodes=nodes, outputs=[*listing.outputs, flag])


def _on_both_sides(listing: Listing, values: Sequence[Value]) -> tuple[Listing, list[Sequence[Site]]]:
    """A graph whose outputs are flags, and the sites that each one reports."""
    trigger, found = Node(INPUT, (), {}), []  # type: ignore[var-annotated]
    copies = {node: node for node in listing.inputs}
    for node in listing.nodes:
        args = [copies[x] for x in node.args]
        kw = {**node.kw, "found": found} if node.spec in (COMPARE, NONZERO) else node.kw
        copies[node] = Node(node.spec, [*args[:-1], trigger] if node.spec in (NUDGE, NONZERO) else args, kw)
        copies[node].value = node.value
    sided = Listing(listing.name, [*listing.inputs, trigger], [copies[node] for node in listing.nodes], [])

    def flags(*inputs: Value) -> list[Value]:
        level = Sides()
        with np.errstate(all="ignore"):
            level.while_open(lambda: sided.run([*inputs, level.trigger]))
        return [flag for flag, _ in found]

    examples = [np.asarray(x, node.dtype)[()] for x, node in zip(values, listing.inputs, strict=True)]
    return record(listing.name, flags, examples)[0], [sites for _, sites in found]
