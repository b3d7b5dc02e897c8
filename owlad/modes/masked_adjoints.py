"""Adjoints that are zero outside some entries of their primal, and record which entries those are.

They have two uses. Entries that were never used must get an exact zero, even where the ops that
made them have infinite or NaN derivatives, as in ``np.where(x > 0, np.sqrt(x), 0)``. And reading
n single entries of an array must cost O(n) in the sweep, and not n dense arrays.
"""

from typing import Any

import numpy as np

from owlad.core.broadcasting import cast, fit_adjoint, shape_of, unbroadcast, zeros
from owlad.core.spec import Function, Keywords, Spec, Value, Values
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

    def fit(self, primal: Value, keep_mask: bool) -> Value:
        """This adjoint, summed back to the shape of its primal."""
        return self

    def __radd__(self, other: Value) -> Value:
        return self + other  # type: ignore[operator]


class Masked(Partial):
    """``np.where(mask, value, 0)``, not yet computed, so that the mask can pass back through elementwise ops.

    A `zeroed` value is 0 outside the mask already, except where 0·∞ has made it NaN. An `exact` one always is.
    """

    __slots__ = ("exact", "mask", "value", "zeroed")

    def __init__(self, value: Value, mask: Value, zeroed: bool = False, exact: bool = False) -> None:
        self.value, self.mask, self.zeroed, self.exact = value, mask, zeroed, exact

    def dense(self) -> Value:
        if self.exact or (self.zeroed and type(self.value) is np.ndarray and not np.isnan(self.value.min(initial=0))):
            return self.value
        return np.where(self.mask, self.value, 0)

    def split(self) -> tuple[Value, Value]:
        return self.value, self.mask

    def fit(self, primal: Value, keep_mask: bool) -> Value:
        shape = shape_of(self.value)
        if shape == primal.shape:
            return Masked(cast(self.value, primal.dtype), self.mask, self.zeroed, self.exact)
        total = fit_adjoint(self.dense(), primal)
        return masked(total, unbroadcast(np.broadcast_to(self.mask, shape), primal.shape) != 0) if keep_mask else total

    def __add__(self, other: Value) -> Value:
        if type(other) is Scattered:
            return other + self
        whole = self.dense() + dense(other)
        return masked(whole, self.mask | other.mask, zeroed=True) if type(other) is Masked else whole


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
        """Each piece's index and its used entries. While `masks` is None, every piece was used in full."""
        return self.masks or [(index, True) for index, _ in self.pieces]

    def split(self) -> tuple[Value, Value]:
        if self.rest is not None and not isinstance(self.rest, Masked):
            return self.dense(), True
        mask = self.scatter(self.like.shape, np.dtype(bool), self.used())
        return self.dense(), mask if self.rest is None else mask | self.rest.mask

    def __add__(self, other: Value) -> Value:
        """Extends this adjoint in place, since only the sweep refers to it."""
        if type(other) is Scattered:
            if self.masks or other.masks:
                self.masks = self.used()
                self.masks += other.used()
            self.pieces += other.pieces
            self.entries += other.entries
            other = other.rest
        if other is not None:
            self.rest = other if self.rest is None else self.rest + other
        # Many large pieces would hold many times the memory of their sum.
        overgrown = len(self.pieces) > _FEW_PIECES and self.entries > _MOST_COPIES * self.like.size
        return masked(*self.split()) if overgrown and self.like.size > _FEW_PIECES else self


class Outputs(dict[int, Value]):
    """The adjoints of an op's several outputs, by position."""

    def __add__(self, other: "Outputs") -> "Outputs":
        self.update(other)
        return self


def dense(adjoint: Value) -> Value:
    """Any adjoint as an ordinary array."""
    return adjoint.dense() if isinstance(adjoint, Partial) else adjoint


def masked(adjoint: Value, mask: Value, zeroed: bool = False, exact: bool = False) -> Value:
    """`adjoint` where `mask` holds and zero elsewhere; None if that is known to be nowhere."""
    if not isinstance(mask, Traced):
        count = np.count_nonzero(mask)
        if count == np.size(mask):
            return adjoint
        if count == 0:
            return None
    if type(adjoint) is Masked:
        return Masked(adjoint.value, adjoint.mask & mask, adjoint.zeroed and zeroed, adjoint.exact and exact)
    return Masked(adjoint, mask, zeroed, exact)


def can_use(spec: Spec) -> bool:
    """Whether a mask on the adjoint of this op's output can be passed back to its operands."""
    return spec.pointwise or spec.moves


def separate(spec: Spec, cp: Value, ca: Value, parents_can_use: bool) -> tuple[Value, Value]:
    """The adjoint as `spec.pull` takes it, and its mask. The mask is None if neither the op nor a parent needs it."""
    useful = can_use(spec) and (parents_can_use or not spec.linear)
    if isinstance(cp, tuple):
        given = ca or {}
        pairs = [separate(spec, x, given.get(i), parents_can_use) for i, x in enumerate(cp)]
        masks = [i in given and (True if mask is None else mask) for i, (_, mask) in enumerate(pairs)]
        partly = useful and spec.moves and any(mask is not True for mask in masks)
        values = [value if partly or mask is None else np.where(mask, value, 0) for value, mask in pairs]
        return tuple(values), masks if partly else None
    if not (useful and isinstance(ca, Partial)):
        return zeros(cp) if ca is None and spec.zeros else dense(ca), None
    value, mask = ca.split()
    if not isinstance(mask, Traced) and np.all(mask):
        return value, None
    return (ca.dense() if type(ca) is Masked and not spec.pointwise else value), mask


def pull(
    spec: Spec, idxs: list[int], args: Values, cp: Value, ca: Value, mask: Value, kw: Keywords, zeroed: bool
) -> list[Value]:
    """`spec.pull`, with each term restricted to the entries that `mask` reaches."""
    assert spec.pull is not None
    if spec.pointwise:
        with np.errstate(all="ignore"):
            terms = spec.pull(idxs, args, cp, ca, **kw)
        return [term if term is None else masked(term, mask, zeroed) for term in terms]
    # The op only copies or adds entries, so its reverse rule, applied to the mask, gives the operands' masks.
    used = tuple(map(_weights, mask, cp)) if isinstance(cp, tuple) else _weights(mask, cp)
    return list(map(_narrow, spec.pull(idxs, args, cp, ca, **kw), spec.pull(idxs, args, cp, used, **kw)))


def _weights(mask: Value, cp: Value) -> Value:
    return np.broadcast_to(mask, cp.shape).astype(np.float32)


def _narrow(term: Value, reached: Value) -> Value:
    if term is None or reached is None:
        return None
    if type(term) is Scattered:
        term.masks = [(index, weight != 0) for index, weight in reached.pieces]
        return term
    return masked(term, dense(reached) != 0, zeroed=True, exact=type(term) is Masked)
