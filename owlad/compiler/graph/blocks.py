"""The nodes that hold graphs of their own: loops, branches and calls. Also the stacks on which they save values.

Such a node has the structure `Nested`, and its keyword `form` says what it runs. Its result is a tuple, which PICK
nodes take apart. An inner graph reads nothing but its inputs and its constants, and has no effect. It may have GUARDs.
A backend meets only `Loop` and `Branch`.
"""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from owlad.compiler.graph.digests import digest
from owlad.compiler.graph.nodes import Listing, Node
from owlad.core.spec import Spec, Value

Type = tuple[tuple[int, ...], np.dtype]
"""A shape and a dtype."""


class Nested(NamedTuple):
    """The `structure` of an op that runs its keyword `form`."""


@dataclass(frozen=True, eq=False, repr=False)
class Form:
    """What a nested node runs. The inputs of each of its `graphs` line up with the node's operands.

    Two forms are equal if they have the same settings and graphs. One that a rule has derived `is_derivative`.
    """

    spec: ClassVar[Spec]
    is_derivative: bool = field(default=False, kw_only=True)

    @property
    def graphs(self) -> Sequence[Listing]:
        raise NotImplementedError

    def map(self, change: Callable[[Listing], Listing]) -> Self:
        """This form, with `change` applied to each of its graphs."""
        raise NotImplementedError

    @property
    def outputs(self) -> Sequence[Node]:
        """Nodes with the types of the results."""
        return self.graphs[0].outputs

    @property
    def controls(self) -> int:
        """How many of the first operands decide what runs: a predicate, or a count and a test."""
        return 0

    @functools.cached_property
    def has_guards(self) -> bool:
        """Whether it must run although nothing reads its results."""
        return any(node.stays for graph in self.graphs for node in graph.nodes)

    @functools.cached_property
    def derived(self) -> dict[Hashable, Any]:
        """What has been worked out from this form, such as its derivatives and its compiled code."""
        return {}

    def once(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        """``compute()``, or its result from an earlier call with this `key`."""
        if key not in self.derived:
            self.derived[key] = compute()
        return self.derived[key]

    def __getstate__(self) -> dict[str, Any]:
        return {setting.name: getattr(self, setting.name) for setting in fields(self)}

    def _key(self) -> Hashable:
        return self.once(digest, lambda: (type(self), *map(_digests, self.__getstate__().values())))

    def __hash__(self) -> int:
        return self.once(hash, lambda: hash(self._key()))

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Form) and hash(self) == hash(other) and self._key() == other._key())


def _digests(x: Any) -> Hashable:
    return digest(x) if type(x) is Listing else tuple(map(_digests, x)) if type(x) in (tuple, list) else x


@dataclass(frozen=True, eq=False, repr=False)
class Loop(Form):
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
    def controls(self) -> int:
        return 2 if self.tested else 1

    @property
    def graphs(self) -> Sequence[Listing]:
        return [self.body]

    def map(self, change: Callable[[Listing], Listing]) -> Self:
        return replace(self, body=change(self.body))


@dataclass(frozen=True, eq=False, repr=False)
class Branch(Form):
    """For the operands ``predicate, *values``, the outputs of ``graphs[predicate](predicate, *values)``.

    The predicate is a boolean scalar, so the graph for False comes first. Both give the same types.
    """

    graphs: Sequence[Listing] = ()

    @property
    def controls(self) -> int:
        return 1

    def map(self, change: Callable[[Listing], Listing]) -> Self:
        return replace(self, graphs=tuple(map(change, self.graphs)))


@dataclass(frozen=True, eq=False, repr=False)
class Call(Form):
    """The outputs of `graph`, which one of jit's backends computes. The adjoint of a checkpoint runs it again."""

    graph: Listing
    backend: str
    is_checkpoint: bool = False

    @property
    def graphs(self) -> Sequence[Listing]:
        return [self.graph]

    def map(self, change: Callable[[Listing], Listing]) -> Self:
        return replace(self, graph=change(self.graph))


@dataclass(frozen=True, eq=False, repr=False)
class Adjoint(Form):
    """For the operands of the form `of`, and then adjoints of its results at `seeded`, those of its operands `wanted`.

    For each graph of `of`, there is a joint graph, which runs it forwards and then backwards::

        (*inputs, *seeds, *totals) -> (*outputs, *adjoints)

    There is a total for each operand that is `summed`, and its adjoint is added to that. A loop's `seeded` results are
    exactly its `wanted` carry. If the loop is part of one that was cut into segments, `part` says which.
    """

    of: Form
    wanted: tuple[int, ...]
    seeded: tuple[int, ...]
    graphs: Sequence[Listing] = ()
    part: str | None = None

    has_guards = False  # The node of `of` has checked them.

    @property
    def operands(self) -> int:
        """The number of operands that `of` has."""
        return len(self.of.graphs[0].inputs)

    @property
    def summed(self) -> tuple[int, ...]:
        """The `wanted` operands that are not a loop's carry."""
        return self.wanted[len(self.seeded) :] if type(self.of) is Loop else self.wanted

    @property
    def outputs(self) -> Sequence[Node]:
        return self.graphs[0].outputs[len(self.of.outputs) :]

    def map(self, change: Callable[[Listing], Listing]) -> Self:
        return replace(self, of=self.of.map(change), graphs=tuple(map(change, self.graphs)))


def form_of(node: Node) -> Any:
    """The form of a node that holds graphs, and None for any other."""
    return node.kw["form"] if type(node.spec.structure) is Nested else None


def all_nodes(listing: Listing) -> Iterator[Node]:
    """The nodes of a graph, and of the graphs inside it."""
    for node in listing.nodes:
        yield node
        for graph in form.graphs if (form := form_of(node)) else ():
            yield from all_nodes(graph)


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
