"""Batch mode, for `vmap`: a level whose values carry a hidden leading axis, and the batch rules that ops share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from owlad.core.broadcasting import shape_of
from owlad.core.level import Level, bind
from owlad.core.spec import Function, Keywords, Spec, Value, Values
from owlad.errors import BranchError, ShapeError, TracingError
from owlad.tracing.traced import Traced

Flags = Sequence[bool]


class Batched(Traced):
    """One item of a batch. `primal` holds all of them, along its first axis."""

    __slots__ = ("__weakref__", "level", "primal")

    def __init__(self, primal: Value, level: Level) -> None:
        self.primal = primal
        self.level = level

    @property
    def shape(self) -> tuple[int, ...]:
        return self.primal.shape[1:]

    def __format__(self, spec: str) -> str:
        return str(self)


@dataclass
class Shared:
    """What a batch rule gives, in place of a stack, for a result that is the same for every item."""

    value: Value


class Batch(Level):
    """The level of `vmap`."""

    differentiates = False
    advice = "\nInside vmap, a value stands for a whole batch and has no single plain form."

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        batched = [type(x) is Batched and x.level is self for x in args]
        stacks = [x.primal if flag else x for x, flag in zip(args, batched, strict=True)]
        if spec.batch is not None:
            out = spec.batch(stacks, batched, **kw)
        elif spec.pointwise:
            out = bind(spec, align(stacks, batched), kw)
        else:
            out = self._loop(spec, stacks, batched, kw)
        return tuple(self.item(spec, x) for x in out) if isinstance(out, tuple) else self.item(spec, out)

    def item(self, spec: Spec, stack: Value) -> Value:
        """An op's stacked result, as a value of this level."""
        if type(stack) is Shared:
            return stack.value
        stack = self.beneath(spec, stack)
        if stack.shape[:1] != (self.size,):
            raise ShapeError(
                f"{spec.label}: the batch rule gave shape {stack.shape}, "
                f"which does not start with the batch's size, {self.size}."
            )
        return Batched(stack, self)

    def _loop(self, spec: Spec, stacks: list[Value], batched: Flags, kw: Keywords) -> Value:
        def item(x: Value, i: int) -> Value:
            return x[i] if self.size else np.ones(x.shape[1:], x.dtype)

        def stack(items: Sequence[Value]) -> Value:
            if len({shape_of(x) for x in items}) > 1:
                raise BranchError(
                    f"{spec.label}: the result's shape differs between the items of a batch, as that of "
                    "x[mask] does. Keep the shape fixed, with np.where(mask, x, 0)."
                )
            return np.stack(items)[: self.size]

        outs = [
            self.lower(spec, [item(x, i) if flag else x for x, flag in zip(stacks, batched, strict=True)], kw)
            for i in range(max(self.size, 1))
        ]
        return tuple(map(stack, zip(*outs, strict=True))) if isinstance(outs[0], tuple) else stack(outs)

    def lift(self, x: Value) -> Value:
        return Batched(np.broadcast_to(x, (self.size, *x.shape)), self)

    def known(self, x: Value) -> Value:
        raise BranchError(
            "Python cannot branch on, or count with, a batched value: the items may disagree. "
            "Use np.where(condition, a, b) in place of `if`, `max` and `min`."
        )

    def outlived(self, x: Value) -> Value:
        raise TracingError(
            "A batched value was used after its vmap had returned. "
            "Return it from the mapped function, instead of storing it outside."
        )


def map_items(f: Function, stacks: Values, batched: Sequence[bool], level: Batch) -> list[Value]:
    """The results of `f` on each item, stacked along a first axis like the `batched` inputs."""
    ys = level.run(f, [Batched(x, level) if flag else x for x, flag in zip(stacks, batched, strict=True)])
    return [y.primal if level.owns_result(y) else np.broadcast_to(y, (level.size, *y.shape)) for y in ys]


def batch_size(stacks: Sequence[Value], batched: Flags) -> int:
    """The length of the batch axis."""
    return next(x.shape[0] for x, flag in zip(stacks, batched, strict=True) if flag)


def spread(stacks: Sequence[Value], batched: Flags) -> list[Value]:
    """Give a batch axis, by broadcasting, to the operands that lack one."""
    size = batch_size(stacks, batched)
    return [x if flag else np.broadcast_to(x, (size, *shape_of(x))) for x, flag in zip(stacks, batched, strict=True)]


def align(stacks: Sequence[Value], batched: Flags, cores: Sequence[int] | None = None) -> list[Value]:
    """Pad batched operands with unit axes, so that broadcasting keeps the batch axis in front.

    `cores` gives the number of trailing axes of each operand that do not broadcast.
    """
    cores = cores or [0] * len(stacks)
    loops = [len(shape_of(x)) - flag - core for x, flag, core in zip(stacks, batched, cores, strict=False)]
    most = max(loops)
    return [
        x.reshape((x.shape[0], *(1,) * (most - n), *x.shape[1:])) if flag and n < most else x
        for x, flag, n in zip(stacks, batched, loops, strict=True)
    ]


def item_by_item(spec: Spec) -> Function:
    """The batch rule of an op whose items share no work, such as an iterative solve."""
    return lambda stacks, batched, **kw: Batch(batch_size(stacks, batched))._loop(spec, stacks, batched, kw)


def over_leading_axes(spec: Spec, cores: Sequence[int]) -> Function:
    """The batch rule of an op that already broadcasts over all but the last `cores` axes of each operand."""
    return lambda stacks, batched, **kw: bind(spec, align(stacks, batched, cores), kw)
