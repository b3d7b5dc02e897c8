"""Find the loops that tracing unrolled, so that the compiler sees one step instead of thousands."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

_ROLL_FROM = 300
"""With fewer statements than this, no loops are sought: straight code builds quickly, and is easier to read."""

_LONGEST_BLOCK = 200
_LONGEST_PERIOD = 5000
_LEAST_SAVING = 40
_CANDIDATES = 40
_PREFIX = 6


class Block(NamedTuple):
    """The `period` statements from `start`, which repeat `rounds` times with only their operands changing."""

    start: int
    period: int
    rounds: int = 1


def find_blocks(forms: Sequence[Hashable]) -> list[Block]:
    """Cut a list of statements into loops, and into straight blocks that are short enough to compile fast."""
    if len(forms) < _ROLL_FROM:
        return [Block(0, len(forms))]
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
