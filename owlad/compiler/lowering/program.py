"""A whole program in the second IR, and the settings of the backend that it is for."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from owlad.compiler.lowering.ir import Buffer, Literal, Ref, Statement, contiguous


class Target(NamedTuple):
    """The settings in which the backends differ.

    Arrays of up to `unroll` entries become scalars. Products of two matrices with more than
    `largest_product` multiplications go to BLAS. A nest whose `work` is at least `split_from` starts a
    stage of up to `parts` parts. With `items`, as on a GPU, each index of an array's first axis is a
    part of its own. With `merged_items` too, each entry of the whole array is. A routine whose first
    operand has more than `largest_routine` rows and columns goes to LAPACK. `prefix` starts the names of routines.
    Code that is `hosted` runs in Python's process, and may call it.
    """

    unroll: int = 8
    largest_product: float = math.inf
    split_from: float = math.inf
    parts: int = 1
    items: bool = False
    merged_items: bool = False
    largest_routine: float = math.inf
    prefix: str = ""
    hosted: bool = False


@dataclass
class Program:
    """`steps` compute `outputs`: each an output buffer, or else a held buffer or a constant's node."""

    steps: list[Statement] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    constants: dict[np.dtype, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))
    pools: dict[np.dtype, int] = field(default_factory=lambda: defaultdict(int))
    """The number of work entries of each dtype."""
    routines: dict[tuple[str, str], str] = field(default_factory=dict)
    """The name of each C routine that the steps call, by its parameters and its statements."""
    actions: list[Any] = field(default_factory=list)
    """What the steps ask of Python: see `calls.py`."""
    counts: dict[Any, int] = field(default_factory=lambda: defaultdict(int))
    """The number of buffers in each role, and of constant entries of each dtype."""
    patience: Ref | None = None
    """The variable that counts down the work until Python next looks for a signal."""

    def numbered(self, role: str, dtype: Any, size: int = 1) -> Buffer:
        """A new buffer with a name of its own."""
        self.counts[role] += 1
        return Buffer(role, dtype, size, self.counts[role] - 1)

    def variable(self, dtype: np.dtype, first: Any = None) -> Ref:
        """A new variable. It is set to `first`, if that is given, when the program starts."""
        variable = Ref(self.numbered("variable", dtype))
        if first is not None:
            self.steps.insert(0, Statement("{0} = {1};", [variable, Literal(first, dtype)]))
        return variable

    def action(self, action: Any) -> Literal:
        """The number by which C asks for a new action."""
        self.actions.append(action)
        return Literal(len(self.actions) - 1)

    def constant(self, value: np.ndarray) -> Ref:
        """Add an array to the pool of constants."""
        buffer = Buffer("constant", value.dtype, value.size, offset=self.counts[value.dtype])
        self.counts[value.dtype] += value.size
        self.constants[value.dtype].append(value)
        return Ref(buffer, 0, contiguous(value.shape))

    def reserve(self, dtype: np.dtype, size: int) -> int:
        """The offset of `size` new entries in a work pool."""
        self.pools[dtype] += size
        return self.pools[dtype] - size
