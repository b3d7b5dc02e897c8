"""A list of statements that is being built."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from owlad.compiler.lowering import affine, c_types
from owlad.compiler.lowering.affine import Point
from owlad.compiler.lowering.c_types import I64
from owlad.compiler.lowering.ir import Literal, Operand, Ref, Statement
from owlad.core.hooks import Source

Entry = Callable[["Scope", Point], Operand]
"""Gives the entry of an array at a point."""


class Scope:
    """A list of statements inside the `loops` loops of a nest, in which each entry is computed once."""

    def __init__(self, statements: list[Statement], loops: int = 0, source: Source | None = None) -> None:
        self.statements, self.loops, self.source = statements, loops, source
        self.memo: dict[Any, Operand] = {}

    def add(self, statement: Statement) -> Statement:
        """Add a statement of any kind."""
        statement.source = statement.source or self.source
        self.statements.append(statement)
        return statement

    def emit(self, form: str, operands: Sequence[Any], dtype: Any = None, source: Source | None = None) -> Statement:
        """Add a plain statement."""
        return self.add(Statement(form, operands, dtype, source))

    def read(self, entry: Ref) -> Statement:
        """The value that an entry or a variable has now."""
        return self.emit("{0}", [entry], entry.buffer.dtype)

    def assign(self, entry: Ref, value: Operand) -> None:
        """Write to an entry or a variable."""
        self.emit("{0} = {1};", [entry, value])

    def load(self, array: Ref, point: Point) -> Operand:
        """Read an entry from memory. Outside a nest it is read afresh, since it may have been overwritten."""
        ref = affine.locate(array, point, self.loops)
        if not self.loops:
            return self.read(ref)
        if ref not in self.memo:
            self.memo[ref] = self.read(ref)
        return self.memo[ref]

    def cast(self, x: Operand, dtype: np.dtype) -> Operand:
        """`x` in `dtype`."""
        if x.dtype == dtype:
            return x
        if isinstance(x, Literal):
            with np.errstate(all="ignore"):
                return Literal(np.asarray(x.value).astype(dtype).item(), dtype)
        return self.emit("{0} != 0" if dtype == c_types.BOOL else f"({c_types.TYPES[dtype]}){{0}}", [x], dtype)

    def integer(self, form: str, *operands: Operand) -> Statement:
        """A step of the arithmetic on indices. Equal steps are one statement, so equal offsets can be recognised."""
        if (form, operands) not in self.memo:
            self.memo[form, operands] = self.emit(form, operands, I64)
        return self.memo[form, operands]  # type: ignore[return-value]

    def shifted(self, array: Ref, steps: Operand, stride: int) -> Ref:
        """`array`, moved along by a number of `steps` of `stride` entries."""
        if isinstance(steps, Literal):
            return array._replace(offset=array.offset + steps.value * stride)
        at = steps if stride == 1 else self.integer("{0} * {1}", steps, Literal(stride))
        return array._replace(at=at if array.at is None else self.integer("{0} + {1}", array.at, at))
