"""The second IR, which is close to C: buffers, scalar statements and loop nests.

A *nest* is a set of nested loops with one body. An *item* is a slice of its outer loop, such as one row of a matrix.
A *stage* is a group of nests over the same items. It is cut into *parts*, ranges of items that may run in parallel.
A *form* is C text with {0}, {1}… in place of its operands.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from owlad.compiler.graph.nodes import Node
from owlad.core.hooks import Source
from owlad.core.spec import Op


class Target(NamedTuple):
    """The settings in which the backends differ.

    Arrays of up to `unroll` entries become scalars. Products of two matrices with more than
    `largest_product` multiplications go to BLAS. A nest whose `work` is at least `split_from` starts a
    stage of up to `parts` parts. With `items`, as on a GPU, each index of an array's first axis is a
    part of its own. With `merged_items` too, each entry of the whole array is. A routine whose first
    operand has more than `largest_routine` rows and columns goes to LAPACK. `prefix` starts the names of routines.
    """

    unroll: int = 8
    largest_product: float = math.inf
    split_from: float = math.inf
    parts: int = 1
    items: bool = False
    merged_items: bool = False
    largest_routine: float = math.inf
    prefix: str = ""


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
    """A line of C. With a `dtype` it is an expression, whose value later statements use.

    Otherwise it is a guard; or it writes to its first operand; or it runs `nests` in `parts` parts.
    """

    form: str
    operands: Sequence[Any]
    dtype: Any = None
    source: Source | None = None
    nests: Sequence["Nest"] = ()
    parts: int = 1

    @property
    def is_guard(self) -> bool:
        """Whether this statement checks a guard. No other statement may be moved across one."""
        return self.form.startswith("if ")


@dataclass(eq=False)
class Nest:
    """Loops over `extents`, whose `body` gives a `value` that is stored at `out`, or combined into it.

    With `at`, the position in `out` is offset by that value, as in a scatter. With `start`, `out` is first
    filled with that value. A `serial` nest must run in order.
    The outer loop runs over `items` items. If they all write the same entries, each part of a stage
    has its own copy of `out`, `part_stride` apart. `work` estimates the arithmetic.
    """

    extents: Sequence[int]
    body: list[Statement]
    value: Any
    out: Ref
    combine: Op | None = None
    at: Any = None
    serial: bool = False
    start: Literal | None = None
    items: int = 1
    part_stride: int = 0
    work: float = 0
    source: Source | None = None

    @property
    def reduces_items(self) -> bool:
        """Whether every item writes the same entries."""
        return not self.out.strides[0]

    def statement(self) -> Statement:
        """The statement that runs this nest."""
        operands = [Address(x.buffer, x.offset) if type(x) is Ref else x for x in self.parameters()]
        return Statement("", operands, source=self.source, nests=[self])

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
    routines: dict[tuple[str, str], str] = field(default_factory=dict)
    """The name of each C routine that the steps call, by its parameters and its statements."""

    def allocate(self) -> None:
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
                if last[buffer] == i:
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
