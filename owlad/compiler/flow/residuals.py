"""Choose what a step saves for the backward sweep, and what that sweep computes again.

Each value of the forward sweep that the backward sweep reads is either saved, at a price in bytes, or computed again
from its operands, at a price in time. The cheapest choice is a minimum cut between the step's inputs and those values.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from owlad.compiler.graph.blocks import NEW_STACK, STACK, Loop, Rows, form_of
from owlad.compiler.graph.dependence import members, sources
from owlad.compiler.graph.nodes import CONSTANT, INPUT, PICK, Listing, Node
from owlad.maths.forms import Product, Rearranged, Selected, Written

USUAL_STEPS = 16
"""The length that is assumed for a loop whose count is not known."""

# The time to compute one entry, as the number of bytes that could be saved and read back in that time.
_ARITHMETIC, _DIVISION, _FUNCTION, _SCALAR_FUNCTION, _OTHER = 1, 3, 12, 40, 100


def nbytes(node: Node) -> int:
    """The memory that a value takes. For a stack, that is an estimate."""
    if node.dtype != STACK:
        return node.size * node.dtype.itemsize
    rows: Rows = origin(node).kw["rows"]
    return (USUAL_STEPS if rows.most is None else rows.most) * row_bytes(rows)


def row_bytes(rows: Rows) -> int:
    """The memory that one row of a stack takes."""
    return sum(math.prod(shape) * dtype.itemsize for shape, dtype in rows.types)


def origin(stack: Node) -> Node:
    """The NEW_STACK node, or the input, from which a stack descends."""
    while stack.args:
        if stack.spec is PICK:
            graph = form_of(stack.args[0]).graphs[0]
            stack = stack.args[0].args[graph.inputs.index(origin(graph.outputs[stack.kw["position"]]))]
        else:
            stack = stack.args[0]
    return stack


_SPARSE_ROW = 8
"""The entries that a row of a sparse constant is taken to have. Its node has no shape."""


def _time(node: Node) -> float:
    """The price of computing a node again."""
    spec = node.spec
    if form := form_of(node):
        steps = (USUAL_STEPS if form.most is None else form.most) if type(form) is Loop else 1
        return steps * max(sum(map(_time, graph.nodes)) for graph in form.graphs)
    if spec in (CONSTANT, PICK) or node.dtype == STACK or type(spec.structure) in (Rearranged, Selected):
        return 0
    if type(spec.structure) is Written:
        return sum(x.size for x in node.args[not spec.structure.adds :])
    if type(spec.structure) is Product:
        return node.size * (node.args[0].shape or (_SPARSE_ROW,))[-1] / 2
    size = max(x.size for x in [node, *node.args])
    if spec.builtin and (spec.linear or spec.bilinear or spec.choice or (spec.pointwise and spec.push is None)):
        return size * _ARITHMETIC
    if spec.builtin and spec.pointwise:
        return size * (_DIVISION if spec.quotient is not None else _FUNCTION if size > 8 else _SCALAR_FUNCTION)
    return size * _OTHER


def _operands(node: Node) -> Sequence[Node]:
    """What a node is computed from. One result of a loop needs only some of the loop's operands."""
    if node.spec is PICK and (form := form_of(nested := node.args[0])):
        return [nested, *[nested.args[i] for i in members(sources(form).results[node.kw["position"]])]]
    return () if form_of(node) else node.args


def computed_from(inputs: Iterable[Node], graph: Listing) -> list[Node]:
    """The nodes of a graph that need no inputs but these."""
    known = set(inputs)
    for node in graph.nodes:
        if known.issuperset(node.args):
            known.add(node)
    return [node for node in graph.nodes if node in known]


def residuals(joint: Listing, outputs: int, prices: Mapping[Node, float], may_keep_stacks: bool) -> list[Node]:
    """The nodes to save, of a graph whose first `outputs` are those of the forward sweep.

    `prices` has each input of the forward sweep, and the price of keeping it. The other inputs are adjoints.
    """
    forward = dict.fromkeys([*prices, *computed_from(prices, joint)])
    read = [*joint.outputs[outputs:], *[x for node in joint.nodes if node not in forward for x in node.args]]
    primal = set(joint.outputs[:outputs])
    for node in reversed(joint.nodes):
        primal.update(node.args if node in primal else ())

    # Vertex 0 is the source and 1 the sink. A node has one vertex for being computed, and the next for being at hand.
    vertex = {node: 2 + 2 * i for i, node in enumerate(forward)}

    def edges() -> Iterator[tuple[int, int, float]]:
        for node, v in vertex.items():
            yield v, v + 1, prices[node] if node in prices else _price_of_saving(node, may_keep_stacks)
            yield 0, v, _price_of_computing(node, node in primal)
            yield from ((vertex[x] + 1, v, math.inf) for x in dict.fromkeys(_operands(node)))
        yield from ((vertex[x] + 1, 1, math.inf) for x in dict.fromkeys(read) if x in vertex)

    needed = _sink_side(list(edges()), 2 + 2 * len(vertex))
    return [node for node, v in vertex.items() if needed[v + 1] and not needed[v]]


def _price_of_saving(node: Node, may_keep_stacks: bool) -> float:
    if node.dtype is None or node.spec in (CONSTANT, NEW_STACK) or (node.dtype == STACK and not may_keep_stacks):
        return math.inf
    return nbytes(node) + 0.25  # In a tie, it is computed again.


def _price_of_computing(node: Node, is_primal: bool) -> float:
    if node.spec is INPUT:
        return math.inf
    return _time(node) if is_primal else min(_time(node), 0.5)  # What only the backward sweep needs runs once anyway.


def _sink_side(edges: list[tuple[int, int, float]], size: int) -> np.ndarray:
    """For each vertex, whether it lies behind the minimum cut that is nearest to the sink."""
    starts, ends, capacities = map(np.array, zip(*edges, strict=True))
    finite = np.isfinite(capacities)
    scale = min(4, 2**28 / max(capacities[finite].sum(), 1))  # SciPy's flows are 32-bit integers.
    capacities = np.where(finite, np.ceil(capacities * scale), 2**30 - 1).astype(np.int32)
    network = csr_array((capacities, (starts.astype(np.int32), ends.astype(np.int32))), (size, size))
    spare = network - maximum_flow(network, 0, 1).flow
    spare.eliminate_zeros()
    behind = np.zeros(size, bool)
    behind[breadth_first_order(spare.T, 1, return_predecessors=False)] = True
    return behind
