"""Write a graph as a block of Python, with `for` and `if` for its loops and branches."""

from collections.abc import Collection, Iterator, Sequence

from owlad.compiler.emit.python_ownership import Ownership, updated
from owlad.compiler.emit.python_statements import Writer
from owlad.compiler.graph.blocks import HEIGHT, NEW_STACK, PUSH, ROW, Branch, Loop, form_of
from owlad.compiler.graph.nodes import CONSTANT, PICK, Listing, Node

Line = tuple[str, Node | None]
"""A line of source, and the node that it is for."""

_ENDLESS = 2**63 - 1


class Block:
    """The lines of one graph, whose inputs have names already. It may write to those that are `owned`."""

    def __init__(self, writer: Writer, listing: Listing, owned: Collection[Node] = ()) -> None:
        self.writer, self.listing, self.memory = writer, listing, Ownership(listing, owned)
        self._results: dict[Node, list[str]] = {}

    def lines(self) -> Iterator[Line]:
        writer, memory = self.writer, self.memory
        for node in memory.nodes:
            if node.spec is CONSTANT:
                writer.define(node)
            elif node.spec is PICK and node.args[0] in self._results:
                writer.names[node] = self._results[node.args[0]][node.kw["position"]]
            elif form := form_of(node):
                yield from self._loop(node, form) if type(form) is Loop else self._branch(node, form)
            else:
                yield from ((line, node) for line in self._statements(node))
            if writer.scope is not None:  # Free large arrays early.
                yield from ((f"del {writer.names[x]}", None) for x in memory.last_uses(node) if x.size > 1000)

    def _statements(self, node: Node) -> list[str]:
        writer, memory = self.writer, self.memory
        name, args = writer.name(node), [writer.operand(x) for x in memory.operands(node)]
        if node.spec is NEW_STACK:
            return [f"{name} = []"]
        if node.spec is PUSH:
            row = [f"{text}.copy()" if x.shape else text for x, text in zip(node.args[1:], args[1:], strict=True)]
            return [f"{name} = {args[0]}", f"{name}.append({_tuple(row)})"]
        if node.spec is HEIGHT:
            return [f"{name} = np.int64({writer.builtin('len')}({args[0]}))"]
        if node.spec is ROW:
            return [f"{name} = {args[0]}[{args[1]}]"]
        if node in memory.added or (node in memory.written and memory.can_take(node, 0)):
            start = args[0] if memory.can_take(node, 0) else f"np.array({args[0]})"
            return [f"{name} = {start}", *writer.writes(memory.added.get(node, node), name, args[1:])]
        *lines, last = writer.statements(node)
        return [*lines, f"{last}.copy()" if node in memory.copied else last]

    def _enter(self, node: Node, i: int) -> str:
        """An operand that an inner graph will write to."""
        text = self.writer.operand(node.args[i])
        return text if self.memory.can_take(node, i) else f"np.array({text})"

    def _inner(
        self, graph: Listing, inputs: Sequence[str], results: Sequence[str], owned: dict[int, int]
    ) -> list[Line]:
        """The indented lines of an inner graph, which end by assigning its `results`."""
        writer = self.writer
        for x in graph.nodes:  # The graph may have been written before, in another place.
            writer.names.pop(x, None)
        writer.names.update(zip(graph.inputs, inputs, strict=True))
        block = Block(writer, graph, [graph.inputs[i] for i in owned.values()])
        lines = list(block.lines())
        values = [
            f"np.array({writer.operand(y)})" if block.memory.is_shared(j, owned) else writer.operand(y)
            for j, y in enumerate(graph.outputs)
        ]
        lines.append((f"{', '.join(results)} = {', '.join(values)}" if results else "pass", None))
        return [(f"    {text}", node) for text, node in lines]

    def _loop(self, node: Node, loop: Loop) -> Iterator[Line]:
        writer, owned = self.writer, updated(loop)
        count, *operands = map(writer.operand, node.args)
        step, carry = writer.fresh("step"), [writer.fresh("s") for _ in range(loop.carries)]
        self._results[node] = carry
        for k, name in enumerate(carry):
            yield f"{name} = {self._enter(node, k + 1) if k in owned else operands[k]}", None
        count = "2**63 - 1" if node.args[0].value == _ENDLESS else count
        yield f"for {step} in {writer.builtin('map')}(np.int64, {writer.builtin('range')}({count})):", node
        if loop.tested:
            yield f"    if not {carry[0]}: break", None
        yield from self._inner(loop.body, [step, *carry, *operands[loop.carries :]], carry, owned)

    def _branch(self, node: Node, branch: Branch) -> Iterator[Line]:
        writer, owned = self.writer, updated(branch)
        operands = list(map(writer.operand, node.args))
        results = self._results[node] = [writer.fresh("s") for _ in branch.outputs]
        for j, i in owned.items():
            yield f"{results[j]} = {self._enter(node, i)}", None
            operands[i] = results[j]
        yield f"if {operands[0]}:", node
        yield from self._inner(branch.graphs[1], operands, results, owned)
        yield "else:", None
        yield from self._inner(branch.graphs[0], operands, results, owned)


def _tuple(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"
