"""Build the statements of one graph, and keep track of where each node's entries are."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from owlad.compiler.graph.nodes import CONSTANT, PICK, Listing, Node
from owlad.compiler.lowering import affine, c_expressions, nests
from owlad.compiler.lowering.affine import Point, Position
from owlad.compiler.lowering.fusion import Kind, classify
from owlad.compiler.lowering.ir import Buffer, Literal, Nest, Operand, Ref, contiguous, is_dense
from owlad.compiler.lowering.program import Program, Target
from owlad.compiler.lowering.scope import Entry, Scope
from owlad.core.spec import Op


def points(shape: Sequence[int]) -> list[Point]:
    """Every entry of a small array, in order."""
    return list(itertools.product(*[map(Position, range(n)) for n in shape]))


class Place(NamedTuple):
    """Where a value is as it passes from one graph to another. The fields are those of `LoopBuilder`."""

    cells: list[Operand] | None = None
    array: Ref | None = None
    held: Any = None
    stack: Any = None
    bounds: tuple[int, int] | None = None


class LoopBuilder:
    """A node's entries are scalars (`cells`), are in memory (`arrays`), or are computed where they are read.

    Attributes
    ----------
    held
        For a node whose value Python has: its held buffer, or a constant's node.
    stacks, bounds, positions
        A stack's memory (its cell is its height); the least and the greatest value of an integer, where they are known;
        and where a gather finds each entry.
    owned, tenants
        The buffers that this graph may overwrite, and the nodes that have been placed in each buffer.
    order, users, now
        Each node's position in the list, the nodes that read it, and the position that is being lowered.
    """

    def __init__(self, program: Program, listing: Listing, target: Target, top: Scope, in_loop: bool = False) -> None:
        self.program, self.listing, self.target, self.top, self.in_loop = program, listing, target, top, in_loop
        self.kinds = dict.fromkeys(listing.inputs, Kind.GIVEN) | {x: classify(x, target) for x in listing.nodes}
        self._form = functools.cache(c_expressions.form)
        self.cells: dict[Node, list[Operand]] = {}
        self.arrays: dict[Node, Ref] = {}
        self.held: dict[Node, Any] = {}
        self.stacks: dict[Node, Any] = {}
        self.bounds: dict[Node, tuple[int, int]] = {}
        self.positions: dict[Node, Entry] = {}
        self.owned: set[Buffer] = set()
        self.tenants: dict[Buffer, list[Node]] = defaultdict(list)
        self.order, self.now, self.outputs = {x: k for k, x in enumerate(listing.nodes)}, 0, set(listing.outputs)
        self.users: dict[Node, list[Node]] = defaultdict(list)
        for node in listing.nodes:
            for x in node.args:
                self.users[x].append(node)

    def is_small(self, node: Node) -> bool:
        """Whether `node` is best kept as scalars."""
        return node.size <= self.target.unroll

    def is_known(self, node: Node) -> bool:
        """Whether the entries of `node` can be read, and need not be computed."""
        return node in self.cells or node in self.arrays or node.spec is CONSTANT

    def entry(self, scope: Scope, node: Node, point: Point) -> Operand:
        """The entry of `node` at `point`."""
        if (node in self.cells or node.spec is CONSTANT) and not any(p.step for p in point):
            if node.spec is CONSTANT:
                value = node.value[tuple(p.start for p in point)] if point else node.value
                return Literal(np.asarray(value).item(), node.dtype)
            return self.cells[node][sum(p.start * n for p, n in zip(point, contiguous(node.shape), strict=True))]
        if (node, point) not in scope.memo:
            known = self.is_known(node)
            scope.memo[node, point] = scope.load(self.array(node), point) if known else self.compute(scope, node, point)
        return scope.memo[node, point]

    def entries(self, node: Node) -> list[Operand]:
        """Every entry of a small node."""
        return self.cells.get(node) or [self.entry(self.top, node, point) for point in points(node.shape)]

    def broadcast(self, node: Node, scope: Scope, point: Point) -> Operand:
        """The entry of `node` that broadcasting brings to `point`."""
        return self.entry(scope, node, affine.broadcast(point, node.shape))

    def compute(self, scope: Scope, node: Node, point: Point) -> Operand:
        """The entry at `point` of an elementwise op, a view or a gather, from its operands."""
        if self.kinds[node] is Kind.VIEW:
            return self.entry(scope, node.args[0], affine.through(node, point))
        if self.kinds[node] is Kind.GATHER:
            source, at = self.array(node.args[0], dense=True), self.positions[node](scope, point)
            return scope.emit("({0})[{1}]", [source.address(), at], node.dtype, node.source)
        text, read = self._form(node)  # type: ignore[misc]
        operands = [scope.cast(self.broadcast(x, scope, point), dtype) for x, dtype in read]
        return operands[0] if text == "{0}" else scope.emit(text, operands, node.dtype, node.source)

    def new_array(self, shape: Sequence[int], dtype: np.dtype) -> Ref:
        """Work memory that this graph owns."""
        self.owned.add(buffer := Buffer("work", dtype, math.prod(shape)))
        return Ref(buffer, 0, contiguous(shape))

    def place(self, node: Node, array: Ref) -> Ref:
        """Note that `node` lies at `array`."""
        self.arrays[node] = array
        self.tenants[array.buffer].append(node)
        return array

    def view(self, node: Node, array: Ref) -> None:
        """Note that `node` lies in another's memory. A small one is read at once, which frees that memory."""
        if self.is_small(node):
            self.cells[node] = [self.top.load(array, point) for point in points(node.shape)]
        else:
            self.place(node, array)

    def bind(self, node: Node, place: Place) -> None:
        """Note where a value from another graph is."""
        tables: list[dict[Node, Any]] = [self.cells, self.held, self.stacks, self.bounds]
        for table, value in zip(tables, (place.cells, place.held, place.stack, place.bounds), strict=True):
            if value is not None:
                table[node] = value
        if place.array is not None:
            self.view(node, place.array)

    def bind_results(self, node: Node, places: Sequence[Place]) -> None:
        """Note where the results of a node that has several are."""
        for pick in self.users[node]:
            if pick.spec is PICK:
                self.bind(pick, places[pick.kw["position"]])

    def store(self, node: Node) -> Ref:
        """Give `node` an array of its own."""
        return self.place(node, self.copy(node, self.new_array(node.shape, node.dtype)))

    def array(self, node: Node, dense: bool = False) -> Ref:
        """`node` in memory; with `dense`, in C order. It is stored now if it is not there yet."""
        if node in self.arrays:
            array = self.arrays[node]
        elif node.spec is CONSTANT:
            array = self.place(node, self.program.constant(np.asarray(node.value)))
        elif node not in self.cells and self.in_memory(node):
            point = affine.through(node, affine.counters(node.shape))
            array = self.place(node, affine.locate(self.array(node.args[0]), point, len(node.shape)))
        else:
            array = self.store(node)
        return self.store(node) if dense and not is_dense(array, node.shape) else array

    def in_memory(self, node: Node) -> bool:
        """Whether `node` is an array in memory, or a view of one."""
        while node not in self.arrays and self.kinds[node] is Kind.VIEW:
            node = node.args[0]
        return node in self.arrays or node.spec is CONSTANT

    def copy(self, node: Node, out: Ref) -> Ref:
        """Store the entries of `node` at `out`."""
        if node in self.cells:
            for point, cell in zip(points(node.shape), self.cells[node], strict=True):
                self.top.assign(affine.locate(out, point, 0), self.top.cast(cell, out.buffer.dtype))
        else:
            self.loop(node.shape, lambda scope, point: self.entry(scope, node, point), out)
        return out

    def loop(
        self, extents: Sequence[int], entry: Entry, out: Ref, combine: Op | None = None, at: Entry | None = None
    ) -> None:
        """Store `entry` at every point of `out`, or combine it with what is there."""
        steps = math.prod(extents)
        if steps > self.target.unroll or (at is not None and steps):
            self.run(self.nest(extents, entry, out, combine, at))
            return
        form = c_expressions.combiner(combine, out.buffer.dtype) if combine else "{1}"
        for point in points(extents):
            value = self.top.cast(entry(self.top, point), out.buffer.dtype)
            self.top.emit(f"{{0}} = {form};", [affine.locate(out, point, 0), value])

    def nest(self, extents: Sequence[int], entry: Entry, out: Ref, combine: Op | None, at: Entry | None = None) -> Nest:
        """The nest that `loop` runs, for a caller that changes it first."""
        nest = nests.build(extents, entry, out, at, self.target, self.top.source)
        nest.combine = combine
        return nest

    def run(self, nest: Nest) -> None:
        """Add a nest to the program."""
        self.top.add(nest.statement())
