"""Build a nest with its loops in a good order, and let nests that differ only in their sizes share a function."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from owlad.compiler.lowering import affine, c_expressions
from owlad.compiler.lowering.ir import PLACES, Nest, Ref, Stage, Statement, Varying, walk
from owlad.compiler.lowering.program import Target
from owlad.compiler.lowering.scope import Entry, Scope
from owlad.core.hooks import Source

_SLOW_STEP = 8
"""The cost of a call to the maths library, in arithmetic operations."""

_FEW_ITEMS = 64

_MOST_SIZES = 3
"""Up to this many sizes of a nest get a function each, in which the compiler knows the sizes."""


def cost(statement: Statement) -> float:
    """An estimate of a plain statement's arithmetic."""
    return _SLOW_STEP if c_expressions.is_slow(statement.form) else 0.5


def build(
    extents: Sequence[int], entry: Entry, out: Ref, at: Entry | None, target: Target, source: Source | None
) -> Nest:
    """The nest that stores `entry` at every point of `out`, or that many entries further on as `at` says."""
    scope, point = Scope([], len(extents), source), affine.counters(extents)
    value = scope.cast(entry(scope, point), out.buffer.dtype)
    place = None if at is None else at(scope, point)
    nest = Nest(extents, scope.statements, value, out, at=place, serial=at is not None, source=source)
    _arrange(nest, target)
    nest.work = math.prod(extents) * (2 + sum(map(cost, nest.body)))
    return nest


def change_refs(nest: Nest, change: Callable[[Ref], Ref]) -> None:
    """Apply `change` to everything that the loops index, in the order of `Nest.refs`."""
    nest.out = change(nest.out)
    for statement in nest.body:
        statement.operands = [change(x) if type(x) is Ref else x for x in statement.operands]


def _arrange(nest: Nest, target: Target) -> None:
    """Order a nest's loops for the cache, and merge neighbouring loops that step through memory as one."""
    keep_first = target.items
    refs, extents = nest.refs(), nest.extents
    order = [k for k, n in enumerate(extents) if n > 1] or [0]
    # The inner loop should be a long one that steps through memory by one entry.
    candidates = [k for k in order[keep_first:] if extents[k] >= 4]
    if len(candidates) > 1 and not nest.serial:
        inner = min(reversed(candidates), key=lambda k: sum(abs(ref.strides[k]) > 1 for ref in refs))
        if inner != candidates[-1]:
            order = [*(k for k in order if k != inner), inner]

    merged: list[tuple[int, int]] = []
    for k in order:
        joinable = merged and all(r.strides[merged[-1][0]] == r.strides[k] * extents[k] for r in refs)
        merged.append((k, extents[k] * merged.pop()[1]) if joinable else (k, extents[k]))

    nest.extents = [n for _, n in merged]
    change_refs(nest, lambda ref: ref._replace(strides=tuple(ref.strides[k] for k, _ in merged)))
    by_rows = not target.merged_items and (keep_first or extents[order[0]] >= _FEW_ITEMS)
    nest.items = extents[order[0]] if by_rows else nest.extents[0]


def share(steps: Sequence[Statement]) -> None:
    """Where one kind of nest has many sizes, as when slices shrink from step to step, make those sizes arguments."""
    families: dict[Any, list[Stage]] = defaultdict(list)
    for step in walk(steps):
        if type(step) is Stage:
            families[_kind(step.nests[0])].append(step)
    for family in families.values():
        if len(family) > _MOST_SIZES and len(sizes := {_sizes(step.nests[0]) for step in family}) > _MOST_SIZES:
            varies = [len(set(column)) > 1 for column in zip(*sizes, strict=True)]
            for step in family:
                _generalise(step.nests[0], varies)
                step.operands = step.nests[0].arguments()


def _kind(nest: Nest) -> tuple[Any, ...]:
    """All of a nest but its sizes. Strides of 0 and ±1 are kept, since they decide how it is vectorised."""
    lines = {statement: k for k, statement in enumerate(nest.body)}

    def operand(x: Any) -> Any:
        if type(x) in PLACES:
            return x.buffer.dtype, *(n if abs(n) < 2 else None for n in getattr(x, "strides", ()))
        return lines.get(x) if type(x) is Statement else None

    body = [(statement.form, *map(operand, statement.operands)) for statement in nest.body]
    return nest.combine, nest.serial, nest.start, operand(nest.out), *body


def _sizes(nest: Nest) -> tuple[int, ...]:
    """The outer extent is not among them: it is always an argument."""
    return *nest.extents[1:], *(n for ref in nest.refs() for n in ref.strides)


def _generalise(nest: Nest, varies: Sequence[bool]) -> None:
    sizes = (Varying(n) if flag else n for n, flag in zip(_sizes(nest), varies, strict=True))
    nest.extents = [nest.extents[0], *(next(sizes) for _ in nest.extents[1:])]
    change_refs(nest, lambda ref: ref._replace(strides=tuple(next(sizes) for _ in ref.strides)))
