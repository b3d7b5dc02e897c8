"""Cut long lists of statements into functions, and roll up what Python's loops repeated.

The compiler then sees one step instead of thousands, with tables for the operands that change.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from owlad.compiler.lowering.ir import PLACES, For, Statement, walk

_ROLL_FROM = 300
"""With fewer statements than this, no loops are sought: straight code builds quickly, and is easier to read."""

_LONGEST_BODY = 3000
"""The same for the body of a loop, which is worth a longer build to keep its values in registers."""

_LONGEST_BLOCK = 200
_LONGEST_PERIOD = 5000
_LEAST_SAVING = 40
_CANDIDATES = 40
_PREFIX = 6


@dataclass(eq=False, repr=False, slots=True)
class Function(Statement):
    """Calls a C function that runs `rounds`: lists of statements that differ only in their operands."""

    form: str = ""
    operands: Sequence[Any] = ()
    rounds: Sequence[Sequence[Statement]] = ()


class Block(NamedTuple):
    """The `period` statements from `start`, which repeat `rounds` times with only their operands changing."""

    start: int
    period: int
    rounds: int = 1


def outlined(steps: list[Statement], in_loop: bool = False) -> list[Statement]:
    """`steps`, with each list that is too long for one C function cut into several."""
    for step in steps:
        step.bodies = [outlined(body, in_loop or type(step) is For) for body in step.bodies]
    longest = _LONGEST_BODY if in_loop else _ROLL_FROM
    if sum(1 for _ in walk(steps)) >= longest:
        steps = [Function(rounds=[[step]]) if step.bodies else step for step in steps]
    if len(steps) < longest:
        return steps
    return [
        Function(rounds=[steps[start + r * period : start + (r + 1) * period] for r in range(rounds)])
        for start, period, rounds in _find_blocks(list(map(_token, steps)))
    ]


def _token(statement: Statement) -> Hashable:
    """What two statements must have in common to become one line of a loop."""
    if type(statement) is Function:
        return statement
    return statement.form, statement.dtype, getattr(statement, "status", None), *map(_kind, statement.operands)


def _kind(x: Any) -> tuple[Any, ...]:
    if type(x) not in PLACES:
        return type(x), x.dtype
    return type(x), x.buffer.dtype if x.buffer.role == "held" else x.buffer.name, x.buffer.base, x.at is None


def _find_blocks(forms: Sequence[Hashable]) -> list[Block]:
    """Cut a list of statements into loops, and into straight blocks that are short enough to compile fast."""
    codes: dict[Hashable, str] = {}
    text = "".join([codes.setdefault(form, chr(len(codes))) for form in forms])  # So that `find` does the searching.
    blocks, straight, i = [], 0, 0
    while i < len(text):
        loop = _best_loop(text, i)
        if loop or i - straight == _LONGEST_BLOCK:
            blocks += [Block(straight, i - straight)] if i > straight else []
            straight = i
        if loop:
            blocks.append(loop)
            straight = i = i + loop.period * loop.rounds
        else:
            i += 1
    return blocks + ([Block(straight, i - straight)] if i > straight else [])


def _best_loop(text: str, start: int) -> Block | None:
    """The loop from `start` that saves the most statements, if it saves enough."""
    best, saving, again = None, _LEAST_SAVING, start
    prefix = text[start : start + _PREFIX]
    for _ in range(_CANDIDATES):
        again = text.find(prefix, again + 1, start + _LONGEST_PERIOD)
        if again < 0:
            break
        period, body, count = again - start, text[start:again], 1
        if best is not None and period % best.period == 0 and period < best.period * best.rounds:
            continue
        while text.startswith(body, start + count * period):
            count += 1
        if (count - 1) * period > saving:
            best, saving = Block(start, period, count), (count - 1) * period
    return best
