"""Notice when a compiled derivative meets an infinity where its recording had none.

The rules in owlad/infinities add nothing to a graph for operands that are finite, so such a graph would give NaN.
The compiled function therefore also tells whether any result is NaN. Only then does a second function run, which is
compiled when it is first needed. If that finds one of those operands infinite, `jit` records again.

The derivative of a compiled loop has no such record of its operands, and does not know which entries of its carry and
results go unused. So after a NaN it is recorded again with the rules for infinities. If the NaN stays, that call runs
eagerly, unless it would take very long.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from owlad.compiler.api.kink_checks import build_checked, with_any
from owlad.compiler.api.reruns import is_short
from owlad.compiler.flow.execution import for_backend
from owlad.compiler.graph.blocks import all_nodes, form_of
from owlad.compiler.graph.nodes import CONSTANT, GuardError, Listing, Node
from owlad.compiler.graph.postponed import CAREFUL
from owlad.core.spec import Function, Op, Value
from owlad.maths.ops import arithmetic, comparisons


def build_with_checks(build: Callable[[Listing], Function], listing: Listing, examples: Sequence[Value]) -> Function:
    """Compile a graph as it was recorded, with the checks for infinities and for kinks that it needs."""
    assumed = [node for node in (*listing.inputs, *listing.nodes) if node.assumed_finite]
    results = [node for node in listing.outputs if _is_inexact(node)]
    has_effects = any(node.spec.effect for node in listing.nodes)  # The second function would repeat them.
    in_loops = any(form.is_derivative for form in map(form_of, all_nodes(listing)) if form)
    is_doubtful = in_loops or (assumed and not all(map(_keeps_infinities, listing.nodes)))
    if not (is_doubtful and results) or has_effects:
        return build_checked(build, listing, examples)
    run = build_checked(build, _with_test(listing, comparisons.isnan, results), examples)
    is_careful, may_rerun = CAREFUL.get(), is_short(listing)

    @functools.cache
    def finds_infinity() -> Function:
        return build(for_backend(_with_test(listing._replace(outputs=[]), comparisons.isinf, assumed)))

    def checked(*values: Value) -> list[Value]:
        results = run(*values)
        if not results.pop():
            return results
        if in_loops and is_careful and may_rerun:
            raise FloatingPointError
        with np.errstate(all="ignore"):
            if (in_loops and not is_careful) or (assumed and finds_infinity()(*values)[0]):
                raise GuardError
        return results

    return checked


def _is_inexact(node: Node) -> bool:
    return node.dtype is not None and node.dtype.kind in "fc"


def _keeps_infinities(node: Node) -> bool:
    """Whether the node is part of a polynomial. If all are, no infinity turns into a finite result."""
    if node.spec is arithmetic.pow.spec:
        exponent = node.args[1]
        return exponent.spec is CONSTANT and bool(np.all(np.real(exponent.value) > 0))
    spec = node.spec
    return spec.push is None or spec.linear or spec.bilinear or spec.moves or spec is arithmetic.sqr.spec


def _with_test(listing: Listing, test: Op, operands: Sequence[Node]) -> Listing:
    """The graph with one more output: whether `test` holds for any entry of the `operands`."""
    masks = [Node(test.spec, [x], {}, x.shape, np.dtype(bool)) for x in operands]
    return with_any(listing._replace(nodes=[*listing.nodes, *masks]), masks)
