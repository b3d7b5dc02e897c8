"""Unroll the loops and branches of a graph, for a language that has none. Guards keep it to the examples' path."""

from owlad.compiler.graph.blocks import STACK_OPS, Loop, form_of
from owlad.compiler.graph.nodes import CONSTANT, GUARD, PICK, Listing
from owlad.compiler.graph.passes import values_only
from owlad.compiler.graph.record import record
from owlad.core.level import bind
from owlad.core.spec import Value, Values


def written_out(listing: Listing, examples: Values) -> Listing:
    """A graph that is ready for a backend, without its nested nodes."""
    return values_only(record(listing.name, lambda *values: _run(listing, values), examples)[0])


def _run(graph: Listing, values: Values) -> list[Value]:
    results = dict(zip(graph.inputs, values, strict=True))
    for node in graph.nodes:
        args = [results[x] for x in node.args]
        if node.spec is CONSTANT:
            results[node] = node.value
        elif form := form_of(node):
            results[node] = _repeat(form, args) if type(form) is Loop else _run(form.graphs[bool(args[0])], args)
        elif node.spec in (PICK, GUARD, *STACK_OPS):
            results[node] = node.spec.ff(*args, **node.kw)
        else:
            results[node] = bind(node.spec, args, node.kw)
    return [results[y] for y in graph.outputs]


def _repeat(loop: Loop, operands: Values) -> Values:
    count, carry, fixed = operands[0], operands[1 : 1 + loop.carries], operands[1 + loop.carries :]
    for step in range(count):
        if loop.tested and not carry[0]:
            break
        carry = _run(loop.body, [count.dtype.type(step), *carry, *fixed])
    return carry
