"""A graph in the terms of C: buffers, scalar statements, and loop nests."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from owlad.builders.watch import Source
from owlad.compiler.nodes import Node


class Target(NamedTuple):
    """What the code is for.

    Arrays of up to `unroll` entries become scalars. Products of more than `largest_product`
    multiplications go to BLAS. A loop nest with `split_from` steps of work is cut into up to
    `parts` parts, which run in parallel. With `items`, a nest's first axis stays its outer loop.
    """

    unroll: int = 8
    largest_product: float = math.inf
    split_from: float = math.inf
    parts: int = 1
    items: bool = False


@dataclass(eq=False)
class Buffer:
    """Contiguous memory. Work and constant buffers lie at `offset` in a pool for their dtype."""

    role: str  # "input", "output", "result" (of a call), "work" or "constant"
    dtype: np.dtype
    size: int
    number: int = 0
    offset: int = 0

    @property
    def name(self) -> str:
        """The C name of the memory that holds it."""
        if self.role in ("work", "constant"):
            return f"{self.role}_{self.dtype}"
        return f"{dict(input='x', output='y', result='r')[self.role]}{self.number}"


class Ref(NamedTuple):
    """Entry ``offset + Σ strides[k]·i[k]`` of a buffer, i being an array's index or a nest's counters."""

    buffer: Buffer
    offset: int = 0
    strides: tuple[int, ...] = ()


class Address(NamedTuple):
    """A pointer to an entry."""

    buffer: Buffer
    offset: int = 0


class Literal(NamedTuple):
    """A number."""

    value: Any
    dtype: np.dtype


@dataclass(eq=False, slots=True)
class Statement:
    """A line of C. With a `dtype` it is an expression, whose value later statements use."""

    form: str
    operands: Sequence[Any]
    dtype: Any = None
    source: Source | None = None
    nest: "Nest | None" = None


@dataclass(eq=False)
class Nest:
    """Loops over `extents`, whose `body` gives a `value` that is stored at `out`, or combined into it.

    With `at`, the place is further offset by that value. The outer loop can run as `parts` parts,
    and each has its own copy of `out`, `part_stride` apart, if they would all write the same entries.
    """

    extents: Sequence[int]
    body: list[Statement]
    value: Any
    out: Ref
    combine: str | None = None
    at: Any = None
    serial: bool = False
    parts: int = 1
    part_stride: int = 0

    def refs(self) -> list[Ref]:
        """Everything that the loops index, `out` first."""
        return [self.out, *(x for statement in self.body for x in statement.operands if type(x) is Ref)]

    def parameters(self) -> list[Any]:
        """What the nest takes from outside: `out`, what it reads, and scalars."""
        inside = set(self.body)
        used = [x for statement in self.body for x in statement.operands] + [self.value, self.at]
        outside = [x for x in used if x is not None and not (type(x) is Statement and x in inside)]
        return [self.out, *{id(x): x for x in outside}.values()]


class Call(NamedTuple):
    """An op that Python runs, by its `ff`. An operand is a node that Python holds, or a Ref."""

    node: Node
    operands: Sequence[Node | Ref]


@dataclass
class Program:
    """`steps` compute `outputs`: each an output buffer, or a node that Python holds."""

    steps: list[Statement | Call] = field(default_factory=list)
    outputs: list[Buffer | Node] = field(default_factory=list)
    held: dict[Node, Ref] = field(default_factory=dict)
    """The inputs and results of calls that C reads."""
    constants: dict[np.dtype, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))
    pools: dict[np.dtype, int] = field(default_factory=lambda: defaultdict(int))
    """The number of work entries of each dtype."""

    def allocate(self, reuse: bool = True) -> None:
        """Place the work buffers in their pools. A buffer takes the place of a dead one of its size."""
        last = {buffer: i for i, step in enumerate(self.steps) for buffer in _work_buffers(step)}
        free: dict[Any, list[int]] = defaultdict(list)
        placed: set[Buffer] = set()
        for i, step in enumerate(self.steps):
            buffers = dict.fromkeys(_work_buffers(step))
            for buffer in buffers:
                if buffer not in placed:
                    placed.add(buffer)
                    spare = free[buffer.dtype, buffer.size]
                    buffer.offset = spare.pop() if spare else self.reserve(buffer.dtype, -(-buffer.size // 8) * 8)
            for buffer in buffers:
                if reuse and last[buffer] == i:
                    free[buffer.dtype, buffer.size].append(buffer.offset)

    def reserve(self, dtype: np.dtype, size: int) -> int:
        """The offset of `size` new entries in a work pool."""
        self.pools[dtype] += size
        return self.pools[dtype] - size


def _work_buffers(step: Statement | Call) -> Iterator[Buffer]:
    return (x.buffer for x in step.operands if type(x) in (Ref, Address) and x.buffer.role == "work")  # type: ignore[union-attr]


def contiguous(shape: Sequence[int]) -> tuple[int, ...]:
    """The strides, in entries, of a C-ordered array."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
