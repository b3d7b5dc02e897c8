"""Group loop nests into stages, which run in parallel parts.

Nests over the same items join one stage as long as each item reads only what it wrote itself. A
part then runs all of them on its own items. On a CPU that keeps the items in cache, so X·w and
Xᵀg read X once; on a GPU it makes a vmapped function one kernel.
"""

import math
from collections import defaultdict
from typing import Any

from owlad.compiler.lowering.ir import PLACES, Buffer, Check, Nest, Ref, Stage, Statement, Status
from owlad.compiler.lowering.program import Target

_MAX_PARTIALS = 1 << 20


Rows = tuple[int, int] | None


def _row(nest: Nest, ref: Ref) -> Rows:
    """(r, s) such that item i of `nest` touches only entries s + i·r … s + (i + 1)·r of the buffer."""
    spans, stride = [step * (n - 1) for step, n in zip(ref.strides[1:], nest.extents[1:], strict=True)], ref.strides[0]
    low, high = ref.offset + sum(min(s, 0) for s in spans), ref.offset + sum(max(s, 0) for s in spans)
    if ref.at is not None or stride <= 0 or low // stride != high // stride:
        return None
    return stride * (nest.extents[0] // nest.items), low // stride * stride


def _rows(nest: Nest) -> dict[Buffer, set[Rows]]:
    rows: dict[Buffer, set[Rows]] = defaultdict(set)
    for x in nest.parameters():
        if type(x) in PLACES:
            rows[x.buffer].add(_row(nest, x) if type(x) is Ref else None)
    return rows


class _Accesses:
    """The buffers and the scalars that some statements read and write."""

    def __init__(self) -> None:
        self.used: set[Any] = set()
        self.written: set[Any] = set()

    @staticmethod
    def _of(statement: Statement) -> tuple[list[Any], Any]:
        used = statement.uses()
        return used, used[0] if statement.dtype is None and type(statement) in (Statement, Stage) else statement

    def add(self, statement: Statement) -> None:
        used, written = self._of(statement)
        self.used.update(used)
        self.written.add(written)

    def must_precede(self, statement: Statement) -> bool:
        used, written = self._of(statement)
        return written in self.used or not self.written.isdisjoint(used)


class _Stage:
    """A stage that is being built, and the other statements that depend on it and so must run after it."""

    def __init__(self, first: Nest, target: Target) -> None:
        self.items = first.items
        self.parts = self.items if target.items else min(target.parts, max(self.items // 4, 2))
        if first.reduces_items:
            self.parts = min(self.parts, math.isqrt(self.items), _MAX_PARTIALS // first.out.buffer.size)
        self.nests: list[Nest] = []
        self.rows: dict[Buffer, set[Rows]] = defaultdict(set)
        self.inside, self.waiting = _Accesses(), _Accesses()
        self.later: list[Statement] = []

    def admits(self, nest: Nest, statement: Statement) -> bool:
        if nest.items != self.items or self.parts < 2 or self.waiting.must_precede(statement):
            return False
        if nest.reduces_items and (2 * self.parts > self.items or self.parts * nest.out.buffer.size > _MAX_PARTIALS):
            return False
        shared = [
            self.rows[buffer] | rows
            for buffer, rows in _rows(nest).items()
            if self.rows.get(buffer) and (buffer in self.inside.written or buffer is nest.out.buffer)
        ]
        return all(len(rows) == 1 and None not in rows for rows in shared)

    def must_precede(self, statement: Statement) -> bool:
        return self.inside.must_precede(statement) or self.waiting.must_precede(statement)

    def add(self, nest: Nest) -> None:
        if nest.reduces_items:
            self.postpone(self._sum_by_parts(nest).statement())
        self.nests.append(nest)
        self.inside.add(nest.statement())
        for buffer, rows in _rows(nest).items():
            self.rows[buffer] |= rows

    def _sum_by_parts(self, nest: Nest) -> Nest:
        """Give each part of `nest` its own copy of the result, and return the nest that combines them."""
        out, size = nest.out.buffer, nest.out.buffer.size
        partials = Buffer("work", out.dtype, self.parts * size)
        nest.out, nest.part_stride = nest.out._replace(buffer=partials), size
        load = Statement("{0}", [Ref(partials, 0, (size, 1))], out.dtype)
        return Nest([self.parts, size], [load], load, Ref(out, 0, (0, 1)), nest.combine, start=nest.start)

    def postpone(self, statement: Statement) -> None:
        self.later.append(statement)
        self.waiting.add(statement)

    def close(self) -> list[Statement]:
        operands = [x for nest in self.nests for x in nest.arguments()]
        return [Stage("", operands, source=self.nests[0].source, nests=self.nests, parts=self.parts), *self.later]


def gather(statements: list[Statement], target: Target) -> None:
    """Start a stage at each nest that has enough work, and add to it the later nests that can join it."""
    steps: list[Statement] = []
    stage: _Stage | None = None
    for step in statements:
        for body in step.bodies:
            gather(body, target)
        nest = step.nests[0] if type(step) is Stage and not step.nests[0].serial else None
        waits = stage is not None and stage.must_precede(step)
        is_test = type(step) is Check and step.status is not Status.ROUTINE  # It only reads, so it may be done early.
        if type(step) not in (Statement, Stage) and (waits or not is_test):
            steps += [*(stage.close() if stage else ()), step]
            stage = None
        elif stage and nest and stage.admits(nest, step):
            stage.add(nest)
        elif nest and nest.work >= target.split_from and (fresh := _Stage(nest, target)).admits(nest, step):
            steps += stage.close() if stage else ()
            stage = fresh
            stage.add(nest)
        elif stage and waits:
            stage.postpone(step)
        else:
            steps.append(step)
    statements[:] = [*steps, *(stage.close() if stage else ())]
