"""Adjoints that reach only some entries of their primal.

They serve two ends. Entries that were never used must get an exact zero, even where the ops
behind them have infinite or NaN derivatives, as in ``np.where(x > 0, np.sqrt(x), 0)``. And n
reads of single entries must cost O(n), not n dense arrays.
"""

from typing import Any

import numpy as np

from owlad.tracing.registry import Function, Value
from owlad.tracing.traced import Traced

_MOST_COPIES, _FEW_PIECES = 4, 16


class Partial:
    """An adjoint that is zero outside a mask."""

    __slots__ = ()
    __array_ufunc__ = None

    def dense(self) -> Value:
        """The adjoint as an ordinary array."""
        raise NotImplementedError

    def split(self) -> tuple[Value, Value]:
        """Values that are right inside the mask, and the mask."""
        raise NotImplementedError


class Masked(Partial):
    """``np.where(mask, value, 0)``, put off until the adjoint leaves the elementwise ops."""

    __slots__ = ("mask", "value")

    def __init__(self, value: Value, mask: Value) -> None:
        self.value = value
        self.mask = mask

    def dense(self) -> Value:
        return np.where(self.mask, self.value, 0)

    def split(self) -> tuple[Value, Value]:
        return self.value, self.mask


class Scattered(Partial):
    """The sum of `rest` and of `pieces` (index, value), which `scatter` adds up in one op.

    `masks` holds, for each piece, its index and the entries of it that were used.
    """

    __slots__ = ("entries", "like", "masks", "pieces", "rest", "scatter")

    def __init__(self, scatter: Function, like: Value, index: Any, value: Value) -> None:
        self.scatter = scatter
        self.like = like
        self.pieces = [(index, value)]
        self.masks: list[tuple[Any, Value]] | None = None
        self.entries = value.size
        self.rest: Value = None

    def dense(self) -> Value:
        total = self.scatter(self.like.shape, self.like.dtype, self.pieces)
        return total if self.rest is None else total + dense(self.rest)

    def used(self) -> list[tuple[Any, Value]]:
        """`masks`, for which None means that every piece was used in full."""
        return self.masks or [(index, True) for index, _ in self.pieces]

    def split(self) -> tuple[Value, Value]:
        if self.rest is not None and not isinstance(self.rest, Masked):
            return self.dense(), True
        mask = self.scatter(self.like.shape, np.dtype(bool), self.used())
        return self.dense(), mask if self.rest is None else mask | self.rest.mask


class Outputs(dict[int, Value]):
    """The adjoints of an op's several outputs, by position."""


def dense(adjoint: Value) -> Value:
    """Any adjoint as an ordinary array."""
    return adjoint.dense() if isinstance(adjoint, Partial) else adjoint


def masked(adjoint: Value, mask: Value) -> Value:
    """`adjoint` where `mask` holds and zero elsewhere; None if that is known to be nowhere."""
    if not isinstance(mask, Traced):
        count = np.count_nonzero(mask)
        if count == np.size(mask):
            return adjoint
        if count == 0:
            return None
    if type(adjoint) is Masked:
        return Masked(adjoint.value, adjoint.mask & mask)
    return Masked(adjoint, mask)


def accumulate(total: Value, term: Value) -> Value:
    """The sum of two adjoints of one value. A Scattered `total` is extended in place."""
    if total is None:
        return term
    if type(total) is type(term) is np.float64:
        return total + term
    if type(term) is Scattered and type(total) is not Scattered:
        total, term = term, total
    if type(total) is Scattered:
        if type(term) is Scattered:
            if total.masks or term.masks:
                total.masks = total.used()
                total.masks += term.used()
            total.pieces += term.pieces
            total.entries += term.entries
            term = term.rest
        if term is not None:
            total.rest = accumulate(total.rest, term)
        # Many large pieces would hold many times the memory of their sum.
        overgrown = total.entries > _MOST_COPIES * total.like.size and len(total.pieces) > _FEW_PIECES
        return masked(*total.split()) if overgrown and total.like.size > _FEW_PIECES else total
    if type(total) is Masked and type(term) is Masked:
        return masked(total.dense() + term.dense(), total.mask | term.mask)
    return dense(total) + dense(term)
