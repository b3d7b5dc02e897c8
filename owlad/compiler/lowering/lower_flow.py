"""Lower loops and branches.

A small value leaves an inner graph through variables. A large one leaves by swapping buffers, so it is never copied:
a carry is either updated in place or alternates between two buffers.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from owlad.compiler.graph.blocks import STACK
from owlad.compiler.graph.nodes import Listing, Node
from owlad.compiler.lowering import c_types, calls, in_place, nests, rewrites
from owlad.compiler.lowering.builder import LoopBuilder, Place
from owlad.compiler.lowering.c_types import BOOL, I64
from owlad.compiler.lowering.ir import (
    Buffer,
    Check,
    For,
    If,
    Literal,
    Offset,
    Ref,
    Stage,
    Statement,
    Status,
    Swap,
)
from owlad.compiler.lowering.lower_indices import bounds_of
from owlad.compiler.lowering.lower_stacks import NoLoopForm
from owlad.compiler.lowering.scope import Scope

LowerNodes = Callable[[LoopBuilder], None]

_PATIENCE = 100_000_000
"""The arithmetic between two looks for a signal: some tens of milliseconds."""


class Home(NamedTuple):
    """Where a carry or a branch's result is kept: in `variables`, or else in `array`."""

    variables: Sequence[Ref] = ()
    array: Ref | None = None

    def read(self, scope: Scope, stack: Any) -> Place:
        """The value that it has now."""
        return Place(array=self.array) if self.array else Place(list(map(scope.read, self.variables)), stack=stack)


def _is_large(builder: LoopBuilder, node: Node) -> bool:
    if node.dtype not in c_types.TYPES and node.dtype != STACK:
        raise NoLoopForm(f"C has no form for a loop or a branch that gives {node.type}. Use float32 or float64.")
    return not builder.is_small(node)


def _variables(builder: LoopBuilder, like: Node) -> Home:
    return Home([builder.program.variable(I64 if like.dtype == STACK else like.dtype) for _ in range(like.size)])


def _assign(builder: LoopBuilder, home: Home, node: Node) -> None:
    if node.dtype == STACK and node not in builder.stacks:
        raise NoLoopForm("C has no form for a loop or a branch that gives a Python object.")
    for variable, cell in zip(home.variables, builder.entries(node), strict=True):
        builder.top.assign(variable, builder.top.cast(cell, variable.buffer.dtype))


def _lend(builder: LoopBuilder, node: Node, like: Node) -> Place:
    """An operand, for an inner graph that only reads it, as its input `like`."""
    if node in builder.stacks:
        return Place(builder.cells[node], stack=builder.stacks[node])
    if node.dtype not in c_types.TYPES:
        return Place(held=builder.held.get(node, node))
    if not builder.is_small(node):
        return Place(array=builder.array(node))
    return Place([builder.top.cast(x, like.dtype) for x in builder.entries(node)], bounds=bounds_of(builder, node))


def _inner(builder: LoopBuilder, graph: Listing, in_loop: bool) -> LoopBuilder:
    target, scope = builder.target, Scope([], source=builder.top.source)
    return LoopBuilder(builder.program, rewrites.prepared(graph, target), target, scope, in_loop)


def _deliver(inner: LoopBuilder, homes: Sequence[Home]) -> None:
    """Put the outputs of an inner graph in their homes, all at once: an output may lie in another's home."""
    moves: dict[Buffer, Buffer] = {}
    for node, home in zip(inner.listing.outputs, homes, strict=True):
        if home.array is None:
            _assign(inner, home, node)
            continue
        array = in_place.own_array(inner, node)
        if array is None or array.buffer in moves.values():
            array = inner.copy(node, inner.new_array(node.shape, node.dtype))
        moves[home.array.buffer] = array.buffer
    while moves:
        destination, source = moves.popitem()
        if source is not destination:
            inner.top.add(Swap("", [Offset(destination), Offset(source)]))
            moves = {key: source if value is destination else value for key, value in moves.items()}


def _agree(a: Sequence[Any], b: Sequence[Any]) -> None:
    if any(x is not y for x, y in zip(a, b, strict=True)):
        raise NoLoopForm("C has no form for a loop or a branch that exchanges one stack for another.")


def loop(lower_nodes: LowerNodes, builder: LoopBuilder, node: Node) -> None:
    """A C loop."""
    form, (count, *operands) = node.kw["form"], node.args
    inner = _inner(builder, form.body, in_loop=True)
    step, *inputs = inner.listing.inputs
    homes, stacks = [], [builder.stacks.get(x) for x in operands[: form.carries]]
    for k, x in enumerate(operands[: form.carries]):
        if _is_large(builder, inputs[k]):
            array = in_place.claim_or_copy(builder, x, also=operands[k + 1 :])
            homes.append(Home(array=array))
            inner.owned.add(array.buffer)
        else:
            homes.append(_variables(builder, inputs[k]))
            _assign(builder, homes[-1], x)
    for x, like in list(zip(operands, inputs, strict=True))[form.carries :]:
        inner.bind(like, _lend(builder, x, like))
    for like, home, stack in zip(inputs, homes, stacks, strict=False):
        inner.bind(like, home.read(inner.top, stack))

    counter, most = builder.program.variable(I64), (bounds_of(builder, count) or (0, 1 << 61))[1]
    inner.bind(step, Place([inner.top.read(counter)], bounds=(0, max(most - 1, 0))))
    lower_nodes(inner)
    _agree(stacks, [inner.stacks.get(x) for x in inner.listing.outputs])
    _deliver(inner, homes)
    if builder.target.hosted:
        _poll(inner, most)
    test, tested = "{0} < {1} && {2}" if form.tested else "{0} < {1}", homes[0].variables if form.tested else ()
    builder.top.add(For(test, [counter, *builder.entries(count), *tested], bodies=[inner.top.statements], most=most))
    builder.bind_results(node, [home.read(builder.top, stack) for home, stack in zip(homes, stacks, strict=True)])


def _work(steps: Sequence[Statement]) -> float:
    """An estimate of the arithmetic in `steps`, leaving out the loops that count their own."""
    total = 1.0
    for step in steps:
        if type(step) is Stage:
            total += sum(nest.work for nest in step.nests)
        elif type(step) is For:
            total += work if (work := step.most * _work(step.bodies[0])) < _PATIENCE / 100 else 0
        elif type(step) is Check and step.status is Status.ROUTINE:
            total += 10 * sum(x.buffer.size for x in step.operands)
        else:
            total += nests.cost(step) + sum(map(_work, step.bodies))
    return total


def _poll(inner: LoopBuilder, most: int) -> None:
    """Let a loop that may be long stop now and then, so that Ctrl-C can end it."""
    program, work = inner.program, _work(inner.top.statements)
    if most * work >= _PATIENCE / 100:
        program.patience = program.patience or program.variable(I64, _PATIENCE)
        pause = Scope([], source=inner.top.source)
        pause.assign(program.patience, Literal(_PATIENCE))
        calls.call(program, pause, calls.Poll(), [])
        operands = [program.patience, Literal(math.ceil(work))]
        inner.top.add(If("OWLAD_RARELY(({0} -= {1}) < 0)", operands, bodies=[pause.statements, []]))


def branch(lower_nodes: LowerNodes, builder: LoopBuilder, node: Node) -> None:
    """A C `if`. Either side may overwrite the operands that are dead afterwards."""
    graphs = node.kw["form"].graphs
    given = [
        in_place.claim(builder, x, [*node.args[:k], *node.args[k + 1 :]], x.size // 8) for k, x in enumerate(node.args)
    ]
    places = [_lend(builder, x, like) for x, like in zip(node.args, graphs[0].inputs, strict=True)]
    homes = [
        Home(array=builder.new_array(x.shape, x.dtype)) if _is_large(builder, x) else _variables(builder, x)
        for x in graphs[0].outputs
    ]
    bodies, stacks = [], []
    for graph in reversed(graphs):
        inner = _inner(builder, graph, builder.in_loop)
        inner.owned.update(array.buffer for array in given if array)
        for like, place in zip(inner.listing.inputs, places, strict=True):
            inner.bind(like, place)
        lower_nodes(inner)
        _deliver(inner, homes)
        bodies.append(inner.top.statements)
        stacks.append([inner.stacks.get(x) for x in inner.listing.outputs])
    _agree(*stacks)
    builder.top.add(If("{0}", [builder.top.cast(builder.entries(node.args[0])[0], BOOL)], bodies=bodies))
    builder.bind_results(node, [home.read(builder.top, stack) for home, stack in zip(homes, stacks[0], strict=True)])
