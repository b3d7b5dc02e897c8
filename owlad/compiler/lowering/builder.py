"""Build a program's statements and loops, and keep track of where each node's entries are."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from owlad.compiler.graph.nodes import CONSTANT, Node
from owlad.compiler.lowering import affine, c_expressions, c_types
from owlad.compiler.lowering.affine import Point, Position
from owlad.compiler.lowering.fusion import Kind, constant_indices
from owlad.compiler.lowering.ir import Address, Buffer, Literal, Nest, Program, Ref, Statement, Target, contiguous
from owlad.core.hooks import Source
from owlad.core.spec import Op

Operand = Statement | Literal
Entry = Callable[["Scope", Point], Operand]
"""Gives the entry of an array at a point."""

_SLOW_STEP = 8
"""The cost of a call to the maths library, in arithmetic operations."""

_FEW_ITEMS = 64


class Scope:
    """A list of statements inside `loops` loops, in which each entry is computed once."""

    def __init__(self, statements: list[Any], loops: int = 0) -> None:
        self.statements, self.loops = statements, loops
        self.memo: dict[Any, Operand] = {}
        self.source: Source | None = None

    def emit(self, form: str, operands: Sequence[Any], dtype: Any = None, source: Source | None = None) -> Statement:
        """Add a statement."""
        self.statements.append(statement := Statement(form, operands, dtype, source or self.source))
        return statement

    def load(self, array: Ref, point: Point) -> Operand:
        """Read an entry from memory."""
        ref = affine.locate(array, point, self.loops)
        if ref not in self.memo:
            self.memo[ref] = self.emit("{0}", [ref], ref.buffer.dtype)
        return self.memo[ref]

    def cast(self, x: Operand, dtype: np.dtype) -> Operand:
        """`x` in `dtype`."""
        if x.dtype == dtype:
            return x
        if isinstance(x, Literal):
            with np.errstate(all="ignore"):
                return Literal(np.asarray(x.value).astype(dtype).item(), dtype)
        return self.emit("{0} != 0" if dtype == c_types.BOOL else f"({c_types.TYPES[dtype]}){{0}}", [x], dtype)


def points(shape: Sequence[int]) -> list[Point]:
    """Every entry of a small array, in order."""
    return list(itertools.product(*[map(Position, range(n)) for n in shape]))


class LoopBuilder:
    """A node's entries are scalars (`cells`), are in memory (`arrays`), or are computed where they are read."""

    def __init__(self, kinds: dict[Node, Kind], target: Target) -> None:
        self.kinds, self.target = kinds, target
        self.program = Program()
        self.top = Scope(self.program.steps)
        self.cells: dict[Node, list[Operand]] = {}
        self.arrays: dict[Node, Ref] = {}
        self.tuples: dict[Node, list[Ref]] = {}
        """The results of a node that has several."""
        self.homes: dict[Node, Buffer] = {}
        """The output buffer in which a node is to be stored."""
        self._positions: dict[Node, Ref] = {}
        self._constant_sizes: dict[np.dtype, int] = {}

    def entry(self, scope: Scope, node: Node, point: Point) -> Operand:
        """The entry of `node` at `point`."""
        if (node in self.cells or node.spec is CONSTANT) and not any(p.step for p in point):
            if node.spec is CONSTANT:
                value = node.value[tuple(p.start for p in point)] if point else node.value
                return Literal(np.asarray(value).item(), node.dtype)
            return self.cells[node][sum(p.start * n for p, n in zip(point, contiguous(node.shape), strict=True))]
        if node in self.arrays or node in self.cells or self.kinds[node] in (Kind.GIVEN, Kind.CALL):
            return scope.load(self.array(node), point)
        if (node, point) not in scope.memo:
            scope.memo[node, point] = self.compute(scope, node, point)
        return scope.memo[node, point]

    def broadcast(self, node: Node, scope: Scope, point: Point) -> Operand:
        """The entry of `node` that broadcasting brings to `point`."""
        return self.entry(scope, node, affine.broadcast(point, node.shape))

    def compute(self, scope: Scope, node: Node, point: Point) -> Operand:
        """The entry at `point` of an elementwise op, a view or a gather, from its operands."""
        if self.kinds[node] is Kind.VIEW:
            return self.entry(scope, node.args[0], affine.through(node, point))
        if self.kinds[node] is Kind.GATHER:
            source = self.array(node.args[0], dense=True)
            if node not in self._positions:
                self._positions[node] = self.positions(node.args[0].shape, constant_indices(node)[0])  # type: ignore[index]
            at = scope.load(self._positions[node], point)
            return scope.emit("({0})[{1}]", [Address(source.buffer, source.offset), at], node.dtype, node.source)
        text, read = c_expressions.form(node)  # type: ignore[misc]
        operands = [scope.cast(self.broadcast(x, scope, point), dtype) for x, dtype in read]
        return operands[0] if text == "{0}" else scope.emit(text, operands, node.dtype, node.source)

    def positions(self, shape: tuple[int, ...], index: Any) -> Ref:
        """The flat positions that a constant index selects, as a constant array."""
        return self.constant(np.asarray(np.arange(math.prod(shape)).reshape(shape)[index]))

    def constant(self, value: np.ndarray) -> Ref:
        """Add an array to the pool of constants."""
        offset = self._constant_sizes.get(value.dtype, 0)
        self._constant_sizes[value.dtype] = offset + value.size
        self.program.constants[value.dtype].append(value)
        return Ref(Buffer("constant", value.dtype, value.size, offset=offset), 0, contiguous(value.shape))

    def new_array(self, node: Node) -> Ref:
        """Memory for `node`: its output buffer if it has one."""
        buffer = self.homes.pop(node) if node in self.homes else Buffer("work", node.dtype, node.size)
        return Ref(buffer, 0, contiguous(node.shape))

    def array(self, node: Node, dense: bool = False) -> Ref:
        """`node` in memory; with `dense`, in C order. It is stored now if it is not there yet."""
        if node not in self.arrays:
            self.arrays[node] = self._place(node)
        array = self.arrays[node]
        wanted = contiguous(node.shape)
        if dense and any(n > 1 and a != b for n, a, b in zip(node.shape, array.strides, wanted, strict=True)):
            self.arrays[node] = array = self.copy(node, self.new_array(node))
        return array

    def _place(self, node: Node) -> Ref:
        if node.spec is CONSTANT:
            return self.constant(np.asarray(node.value))
        if self.kinds[node] in (Kind.GIVEN, Kind.CALL):
            # A transposed result, such as LAPACK's, is read where it lies.
            strides = contiguous(node.shape[::-1])[::-1] if node.fortran else contiguous(node.shape)
            buffer = Buffer("result", node.dtype, node.size, len(self.program.held))
            self.program.held[node] = Ref(buffer, 0, strides)
            return self.program.held[node]
        if self.kinds[node] is Kind.VIEW and node not in self.cells and self.in_memory(node):
            point = affine.through(node, affine.counters(node.shape))
            return affine.locate(self.array(node.args[0]), point, len(node.shape))
        return self.copy(node, self.new_array(node))

    def in_memory(self, node: Node) -> bool:
        """Whether `node` is an array in memory, or a view of one."""
        while node not in self.arrays and self.kinds[node] is Kind.VIEW:
            node = node.args[0]
        return node in self.arrays or self.kinds[node] in (Kind.GIVEN, Kind.CALL)

    def copy(self, node: Node, out: Ref) -> Ref:
        """Store the entries of `node` at `out`."""
        known = node in self.cells or node in self.arrays or self.kinds[node] in (Kind.GIVEN, Kind.CALL)
        read = self.entry if known else self.compute
        if node in self.cells:
            for point, cell in zip(points(node.shape), self.cells[node], strict=True):
                self.top.emit("{0} = {1};", [affine.locate(out, point, 0), cell])
        else:
            self.loop(node.shape, lambda scope, point: read(scope, node, point), out)
        return out

    def loop(
        self, extents: Sequence[int], entry: Entry, out: Ref, combine: Op | None = None, at: Ref | None = None
    ) -> None:
        """Store `entry` at every point of `out`, or combine it with what is there."""
        steps = math.prod(extents)
        if steps > self.target.unroll or (at is not None and steps):
            self.run(self.nest(extents, entry, out, combine, at))
            return
        for point in points(extents):
            place, value = affine.locate(out, point, 0), self.top.cast(entry(self.top, point), out.buffer.dtype)
            form = c_expressions.combiner(combine, value.dtype) if combine else "{1}"
            self.top.emit(f"{{0}} = {form};", [place, value])

    def nest(self, extents: Sequence[int], entry: Entry, out: Ref, combine: Op | None, at: Ref | None = None) -> Nest:
        """The nest that `loop` runs, for a caller that changes it first."""
        scope, point = Scope([], len(extents)), affine.counters(extents)
        scope.source = self.top.source
        value = scope.cast(entry(scope, point), out.buffer.dtype)
        place = None if at is None else scope.load(at, point)
        nest = Nest(extents, scope.statements, value, out, combine, place, serial=at is not None, source=scope.source)
        _arrange(nest, self.target)
        steps = math.prod(extents)
        nest.work = steps * (2 + sum(_SLOW_STEP if c_expressions.is_slow(s.form) else 0.5 for s in nest.body))
        return nest

    def run(self, nest: Nest) -> None:
        """Add a nest to the program."""
        self.program.steps.append(nest.statement())


def _arrange(nest: Nest, target: Target) -> None:
    """Order a nest's loops for the cache, and merge neighbouring loops that step through memory as one."""
    keep_first = target.items
    refs, extents = nest.refs(), nest.extents
    order = [k for k, n in enumerate(extents) if n > 1] or [0]
    # The inner loop should be a long one that steps through memory by one entry.
    candidates = [k for k in order[keep_first:] if extents[k] >= 4]
    if len(candidates) > 1 and not nest.serial:
        inner = min(reversed(candidates), key=lambda k: sum(abs(ref.strides[k]) > 1 for ref in refs))
        if inner != candidates[-1]:
            order = [*(k for k in order if k != inner), inner]

    merged: list[tuple[int, int]] = []
    for k in order:
        joinable = merged and all(r.strides[merged[-1][0]] == r.strides[k] * extents[k] for r in refs)
        merged.append((k, extents[k] * merged.pop()[1]) if joinable else (k, extents[k]))

    def rearranged(x: Any) -> Any:
        return x._replace(strides=tuple(x.strides[k] for k, _ in merged)) if type(x) is Ref else x

    nest.extents, nest.out = [n for _, n in merged], rearranged(nest.out)
    by_rows = not target.merged_items and (keep_first or extents[order[0]] >= _FEW_ITEMS)
    nest.items = extents[order[0]] if by_rows else nest.extents[0]
    for statement in nest.body:
        statement.operands = list(map(rearranged, statement.operands))
