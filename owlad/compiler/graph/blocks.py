"""The nodes that hold graphs of their own: loops and branches. Also the stacks on which they save values.

Such a node has the structure `Nested`, and its keyword `form` says what it runs. Its result is a tuple, which PICK
nodes take apart. An inner graph reads nothing but its inputs and its constants, and has no effect and no GUARD.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from owlad.compiler.graph.nodes import Listing, Node
from owlad.core.spec import Spec, Value

Type = tuple[tuple[int, ...], np.dtype]
"""A shape and a dtype."""


class Nested(NamedTuple):
    """The `structure` of an op that runs its keyword `form`."""


@dataclass(frozen=True, eq=False, repr=False)
class Loop:
    """For the operands ``count, *carry, *fixed``, the final carry of::

        for step in range(count):
            if tested and not carry[0]:
                break
            carry = body(step, *carry, *fixed)

    So the body's inputs line up with the operands. `count` and `step` are int64 scalars, and a count may be negative.
    The types of the carry do not change. `most` is a bound on the steps, if one is known.
    """

    body: Listing
    tested: bool = False
    most: int | None = None

    @property
    def carries(self) -> int:
        """The number of values in the carry."""
        return len(self.body.outputs)

    @property
    def graphs(self) -> Sequence[Listing]:
        return [self.body]

    def map(self, change: Callable[[Listing], Listing]) -> Self:
        """This form, with `change` applied to its graph."""
        return replace(self, body=change(self.body))


@dataclass(frozen=True, eq=False, repr=False)
class Branch:
    """For the operands ``predicate, *values``, the outputs of ``graphs[predicate](predicate, *values)``.

    The predicate is a boolean scalar, so the graph for False comes first. Both give the same types.
    """

    graphs: Sequence[Listing]

    def map(self, change: Callable[[Listing], Listing]) -> Self:
        """This form, with `change` applied to each graph."""
        return replace(self, graphs=tuple(map(change, self.graphs)))


def form_of(node: Node) -> Any:
    """The form of a node that holds graphs, and None for any other."""
    return node.kw["form"] if type(node.spec.structure) is Nested else None


# Stacks appear only in the graph that a backend is given. A stack is a scalar of dtype STACK, and a list of rows.
# Nothing uses a stack again once PUSH, a loop's carry or a branch has given its successor. So all the nodes that
# descend from one NEW_STACK can stand for one piece of memory, and a row that has been pushed never changes.

STACK = np.dtype(object)


@dataclass(frozen=True, eq=False)
class Rows:
    """The `types` of the values in each row of one stack, and the `most` rows that it can get, if that is known."""

    types: Sequence[Type]
    most: int | None = None


def _push(stack: list[Any], *values: Value) -> list[Any]:
    stack.append(tuple([x.copy() if type(x) is np.ndarray else x for x in values]))
    return stack


NEW_STACK = Spec("new_stack", lambda rows: [])
"""(rows=Rows): an empty stack. Each time that the node runs, the rows from its last run are no longer needed."""

PUSH = Spec("push", _push)
"""(stack, *values): the stack with one more row."""

HEIGHT = Spec("height", lambda stack: np.int64(len(stack)))
"""(stack): the number of rows, as an int64. In a graph, it comes before the node that gives the stack's successor."""

ROW = Spec("row", lambda stack, index: stack[index])
"""(stack, index): the tuple of values in a row. The index is an int64 scalar, and is always in range."""

STACK_OPS = frozenset({NEW_STACK, PUSH, HEIGHT, ROW})
