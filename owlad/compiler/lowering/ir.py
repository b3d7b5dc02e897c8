"""The second IR, which is close to C: buffers, and a tree of statements.

A *nest* is a set of nested loops with one body, which computes an array. An *item* is a slice of its outer loop, such
as one row of a matrix. A *stage* is a group of nests over the same items. It is cut into *parts*, ranges of items that
may run in parallel. A *form* is C text with {0}, {1}… in place of its operands.
"""

import enum
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from owlad.compiler.lowering.c_types import I64
from owlad.core.hooks import Source
from owlad.core.spec import Op


class Status(enum.IntEnum):
    """Why a program stopped early. RAISED is for hosted code, and says that Python has raised an error."""

    GUARD = 1
    INDEX = 2
    ROUTINE = 3
    STACK_FULL = 4
    RAISED = 5


@dataclass(eq=False, repr=False, slots=True)
class Buffer:
    """Contiguous memory, in one of these roles.

    - "input" and "output": the program's arguments.
    - "work" and "constant": at `offset` in a pool for the dtype. A work buffer that is swapped has no fixed place,
      and the variable `base` holds its offset.
    - "variable": one entry, in a C variable.
    - "held": an array or another value that Python holds.
    - "stack": in exported code, rows of `size` entries, as many as a macro says.
    """

    role: str
    dtype: Any
    size: int
    number: int = 0
    offset: int = 0
    base: "Buffer | None" = None

    @property
    def name(self) -> str:
        """The C name of the memory that holds it."""
        if self.role in ("work", "constant"):
            return _pool_name(self.role, self.dtype)
        return f"{_LETTERS.get(self.role, self.role)}{self.number}"


@functools.cache
def _pool_name(role: str, dtype: np.dtype) -> str:
    return f"{role}_{dtype}"  # NumPy is slow to print a dtype.


_LETTERS = {"input": "x", "output": "y", "variable": "v"}


class Ref(NamedTuple):
    """Entry ``offset + at + Σ strides[k]·i[k]`` of a buffer, i being an array's index or a nest's counters.

    `at` is a statement, for the part of the offset that is known only at run time.
    """

    buffer: Buffer
    offset: int = 0
    strides: tuple[int, ...] = ()
    at: "Statement | None" = None

    def address(self) -> "Address":
        """The pointer to the entry at i = 0."""
        return Address(self.buffer, self.offset, self.at)


class Address(NamedTuple):
    """A pointer to an entry."""

    buffer: Buffer
    offset: int = 0
    at: "Statement | None" = None


class Offset(Address):
    """An entry's position in the memory that holds its buffer, as a number."""


PLACES = (Ref, Address, Offset)


class Literal(NamedTuple):
    """A number."""

    value: Any
    dtype: np.dtype = I64


@dataclass(eq=False, repr=False, slots=True)
class Statement:
    """A line of C. With a `dtype` it is an expression, whose value later statements use.

    Otherwise it writes to its first operand, unless it is of one of the subclasses.
    """

    form: str
    operands: Sequence[Any]
    dtype: Any = None
    source: Source | None = None
    bodies: Sequence[list["Statement"]] = ()

    def uses(self) -> list[Any]:
        """The buffers and the statements that the operands name."""
        used: list[Any] = []
        for x in self.operands:
            if type(x) is Statement:
                used.append(x)
            elif type(x) is not Literal:
                used += [x.buffer] if x.at is None else [x.buffer, x.at]
        return used


Operand = Statement | Literal


@dataclass(eq=False, repr=False, slots=True)
class Stage(Statement):
    """Runs `nests` in `parts` parts. The operands are their arguments."""

    nests: Sequence["Nest"] = ()
    parts: int = 1


@dataclass(eq=False, repr=False, slots=True)
class Check(Statement):
    """Stops the program with `status` if the form is true."""

    status: Status = Status.GUARD


@dataclass(eq=False, repr=False, slots=True)
class Call(Check):
    """A check whose form asks Python to carry out one of the program's `actions`."""

    action: Any = None


@dataclass(eq=False, repr=False, slots=True)
class For(Statement):
    """Runs its body while the form is true, at `most` so many times. The first operand, a variable, counts from 0."""

    most: int = 0


class If(Statement):
    """Runs its first body if the form is true, and otherwise its second."""


class Swap(Statement):
    """Exchanges the memory of two work buffers of one size and dtype."""


class Keep(Statement):
    """Does nothing, but the buffers of its operands hold their memory here."""


def walk(steps: Sequence[Statement]) -> Iterator[Statement]:
    """Every statement in the tree, each before its bodies."""
    for step in steps:
        yield step
        for body in step.bodies:
            yield from walk(body)


class Varying(int):
    """An extent or a stride that a nest takes as an argument, so that nests of many sizes are one function."""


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

    def refs(self) -> list[Ref]:
        """Everything that the loops index, `out` first."""
        return [self.out, *(x for statement in self.body for x in statement.operands if type(x) is Ref)]

    def reads(self, buffer: Buffer) -> list[Ref | Address]:
        """The operands of the body that lie in `buffer`."""
        return [x for statement in self.body for x in statement.operands if type(x) in PLACES and x.buffer is buffer]

    def parameters(self) -> list[Any]:
        """What the nest takes from outside: `out`, what it reads, scalars, and sizes."""
        inside = set(self.body)
        used = [x for statement in self.body for x in statement.operands] + [self.value, self.at]
        outside = [x for x in used if x is not None and not (type(x) is Statement and x in inside)]
        sizes = [*self.extents, *(n for x in (self.out, *outside) if type(x) is Ref for n in x.strides)]
        return [self.out, *{id(x): x for x in outside + [n for n in sizes if type(n) is Varying]}.values()]

    def arguments(self) -> list[Any]:
        """The operands that give the `parameters`."""
        return [x.address() if type(x) is Ref else Literal(x) if type(x) is Varying else x for x in self.parameters()]

    def statement(self) -> Stage:
        """The statement that runs this nest."""
        return Stage("", self.arguments(), source=self.source, nests=[self])


def contiguous(shape: Sequence[int]) -> tuple[int, ...]:
    """The strides, in entries, of a C-ordered array."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def is_dense(array: Ref, shape: Sequence[int]) -> bool:
    """Whether an array of `shape` lies in C order, with no gaps."""
    return all(n <= 1 or a == b for n, a, b in zip(shape, array.strides, contiguous(shape), strict=True))
