"""Drop the statements that nothing needs, and give each work buffer a place that it shares with others over time."""

import bisect
import heapq
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from owlad.compiler.lowering.c_types import I64
from owlad.compiler.lowering.calls import Apply
from owlad.compiler.lowering.ir import Buffer, Call, Keep, Offset, Stage, Statement, Swap, walk
from owlad.compiler.lowering.program import Program

Span = tuple[int, int]
"""The first and the last statement at which memory is in use, counted in the order of `walk`."""


_SKEW = 136


def drop_unused(steps: list[Statement]) -> None:
    """Remove values that are never used, and writes to work buffers and variables that are never read."""
    statements, size = list(walk(steps))[::-1], -1
    used: set[Any] = set()
    has_loops = any(step.bodies for step in statements)
    while size < len(used) and (has_loops or size < 0):  # In a loop, a write may be read by an earlier statement.
        size = len(used)
        for step in statements:
            if step in used or _has_effect(step, used):
                used.update([step, *step.uses()])
    for body in (steps, *(body for step in statements for body in step.bodies)):
        body[:] = [step for step in body if step in used]


def _has_effect(step: Statement, used: set[Any]) -> bool:
    if type(step) not in (Statement, Stage):
        return True
    return step.dtype is None and ((out := step.operands[0].buffer) in used or out.role not in ("work", "variable"))


def _spans(steps: Sequence[Statement]) -> dict[Buffer, Span]:
    """A buffer that is used both inside and outside a loop or a branch is in use for the whole of it."""
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    nested: list[tuple[int, int, set[Buffer]]] = []

    def visit(body: Sequence[Statement], now: int, inside: set[Buffer]) -> int:
        for step in body:
            now += 1
            for x in step.uses():
                if type(x) is Buffer and x.role in ("work", "held"):
                    first.setdefault(x, now)
                    last[x] = now
                    inside.add(x)
            if step.bodies:
                start, buffers = now, set[Buffer]()
                for inner in step.bodies:
                    now = visit(inner, now, buffers)
                nested.append((start, now, buffers))
                inside |= buffers
        return now

    visit(steps, -1, set())
    for start, end, buffers in nested:
        for x in buffers:
            if first[x] < start or last[x] > end:
                first[x], last[x] = min(first[x], start), max(last[x], end)
    return {x: (first[x], last[x]) for x in first}


def _swapped_together(steps: Sequence[Statement]) -> list[list[Buffer]]:
    """The groups of buffers among which memory is passed around."""
    groups: dict[Buffer, list[Buffer]] = {}
    for step in walk(steps):
        if type(step) is Swap:
            small, large = sorted((groups.setdefault(x, [x]) for x in step.uses()), key=len)
            if small is not large:
                large += small
                groups |= dict.fromkeys(small, large)
    return list({id(group): group for group in groups.values()}.values())


def _share_bases(group: Sequence[Buffer], spans: dict[Buffer, Span]) -> list[list[Buffer]]:
    """Cut a group into lists of buffers that are never in use at once. Each list needs only one piece of memory."""
    lists: list[list[Buffer]] = []
    for x in sorted(group, key=spans.__getitem__):
        free = next((others for others in lists if spans[others[-1]][1] < spans[x][0]), None)
        if free is None:
            lists.append(free := [])
        free.append(x)
    return lists


class _Pool:
    """Hands out the smallest gap that fits. `gaps` has (offset, size) in order, and `end` is the size so far."""

    def __init__(self) -> None:
        self.gaps: list[tuple[int, int]] = []
        self.end = 0

    def take(self, size: int) -> int:
        fitting = [gap for gap in self.gaps if gap[1] >= size]
        last = self.gaps[-1:] if self.gaps and sum(self.gaps[-1]) == self.end else []
        offset, room = gap = min(fitting or last or [(self.end, 0)], key=lambda gap: gap[1])
        if room:
            k = bisect.bisect_left(self.gaps, gap)
            self.gaps[k : k + 1] = [(offset + size, room - size)] if room > size else []
        self.end = max(self.end, offset + size)
        return offset

    def give_back(self, offset: int, size: int) -> None:
        k = bisect.bisect(self.gaps, (offset, size))
        if k < len(self.gaps) and self.gaps[k][0] == offset + size:
            size += self.gaps.pop(k)[1]
        if k and sum(self.gaps[k - 1]) == offset:
            k -= 1
            offset, size = self.gaps[k][0], size + self.gaps.pop(k)[1]
        self.gaps.insert(k, (offset, size))


def _padded(size: int) -> int:
    """Whole cache lines. Large arrays are skewed, so that those of one size do not compete for the same cache sets."""
    return -(-max(size, 1) // 8) * 8 + (_SKEW if size >= 16 * _SKEW else 0)


def _place(program: Program, spans: dict[Buffer, Span]) -> None:
    pools: dict[Any, _Pool] = defaultdict(_Pool)
    in_use: list[tuple[int, int, Buffer]] = []
    for k, x in enumerate(sorted(spans, key=spans.__getitem__)):
        while in_use and in_use[0][0] < spans[x][0]:
            dead = heapq.heappop(in_use)[2]
            pools[dead.dtype].give_back(dead.offset, _padded(dead.size))
        x.offset = pools[x.dtype].take(_padded(x.size))
        heapq.heappush(in_use, (spans[x][1], k, x))
    program.pools.update({dtype: pool.end for dtype, pool in pools.items()})


def _plan_calls(steps: Sequence[Statement], spans: dict[Buffer, Span]) -> None:
    """Tell each call whether C reads its result, and which earlier results it may drop."""
    statements = list(walk(steps))
    applied = {step.action.result for step in statements if type(step) is Call and type(step.action) is Apply}
    read = {x.buffer for step in statements for x in step.operands if type(x) is not Offset and hasattr(x, "buffer")}
    read |= {x.buffer for action in _applications(statements) for x in action.operands if hasattr(x, "buffer")}
    dead = sorted(applied, key=lambda x: spans[x][1], reverse=True)
    for now, step in enumerate(statements):
        for action in _applications([step]):
            action.is_read_by_c = action.result in read
            while dead and spans[dead[-1]][1] < now:
                action.release.append(dead.pop())


def _applications(statements: Sequence[Statement]) -> list[Apply]:
    return [step.action for step in statements if type(step) is Call and type(step.action) is Apply]


def allocate(program: Program) -> None:
    """Place the work buffers in their pools. A swapped buffer gets a variable for its offset."""
    spans = _spans(program.steps)
    _plan_calls(program.steps, spans)
    work, shared = {x: span for x, span in spans.items() if x.role == "work"}, []
    for group in _swapped_together(program.steps):
        shared += (lists := _share_bases(group, spans))
        starts, ends = zip(*map(work.pop, group), strict=True)
        work |= {buffers[0]: (min(starts), max(ends)) for buffers in lists}
    _place(program, work)
    for buffers in shared:
        base = program.variable(I64, buffers[0].offset).buffer
        for x in buffers:
            x.offset, x.base = 0, base
    for body in (program.steps, *(body for step in walk(program.steps) for body in step.bodies)):
        body[:] = [step for step in body if type(step) is not Keep]
