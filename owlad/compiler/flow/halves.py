"""Cut a joint graph in two: a forward half that pushes residuals on a stack, and a backward half that reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from owlad.compiler.flow.pruning import without_guard
from owlad.compiler.flow.residuals import computed_from, origin, residuals
from owlad.compiler.graph.blocks import HEIGHT, PUSH, ROW, STACK, Rows
from owlad.compiler.graph.editing import COUNT, Draft, type_of
from owlad.compiler.graph.nodes import Listing, Node

A_STACK = (), STACK


class Halves:
    """The halves of `joint`, whose first inputs are those in `prices` and whose first `outputs` are primals.

    The inputs in `carry` change from step to step. The backward half is given the others again.

    The halves use a list of stacks. The first is their own. The rest belong to the loops and branches inside, and now
    keep their rows from one step to the next.
    """

    def __init__(
        self, joint: Listing, outputs: int, prices: Mapping[Node, float], carry: Sequence[Node], may_keep_stacks: bool
    ) -> None:
        self.joint, self.inputs, self.outputs = joint, list(prices), outputs
        saved = residuals(joint, outputs, prices, may_keep_stacks)
        self.row = [x for x in saved if x.dtype != STACK and (x not in prices or x in carry)]
        self.inner = [x for x in saved if x.dtype == STACK]

    def rows(self, steps: int | None) -> list[Rows]:
        """What each stack holds, if the forward half runs at most `steps` times."""
        each: list[Rows] = [Rows([type_of(x) for x in self.row], 1), *[origin(x).kw["rows"] for x in self.inner]]
        return [replace(rows, most=None if steps is None or rows.most is None else rows.most * steps) for rows in each]

    def forward(self, draft: Draft, inputs: Sequence[Node], stacks: Sequence[Node]) -> tuple[list[Node], list[Node]]:
        """Add the forward half. Gives its outputs; and the stacks, followed by the height of the first."""
        given = dict(zip(map(origin, self.inner), stacks[1:], strict=True))
        outputs = [*self.joint.outputs[: self.outputs], *self.row, *self.inner]
        graph = Listing(self.joint.name, self.inputs, computed_from(self.inputs, self.joint), outputs)
        ys = draft.splice(graph, inputs, lambda node, args: given.get(node))
        first, last = self.outputs, self.outputs + len(self.row)
        if not self.row:
            return ys[:first], [stacks[0], *ys[last:], draft.zeros(COUNT)]
        pushed = draft.add(PUSH, [stacks[0], *ys[first:last]], A_STACK)
        return ys[:first], [pushed, *ys[last:], draft.add(HEIGHT, [pushed], COUNT)]

    def backward(
        self, draft: Draft, inputs: Sequence[Node], stacks: Sequence[Node], index: Node, adjoints: Sequence[Node]
    ) -> list[Node]:
        """Add the backward half, for the row at `index`. Gives the new adjoints.

        The whole joint graph is copied, with the saved nodes replaced. What is then not needed is dead code.
        """
        row = draft.parts(draft.add(ROW, [stacks[0], index]), map(type_of, self.row))
        given: dict[Node, Any] = dict(zip([*self.row, *self.inner], [*row, *stacks[1:]], strict=True))
        operands = [*[given.get(x, value) for x, value in zip(self.inputs, inputs, strict=True)], *adjoints]

        def replace(node: Node, args: list[Node]) -> Any:
            return given.get(node) or without_guard(draft, node, args)

        return draft.splice(self.joint, operands, replace)[self.outputs :]
