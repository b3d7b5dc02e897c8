"""Find whether the operands of a jitted call come from an op with an infinite slope, as ``np.sqrt(x)`` has at 0.

The sweep gives such an entry an exact zero only if a mask says that it went unused: see modes/masked_adjoints.py.
A compiled call gives its operands no masks, so the function must then run as Python.
"""

from collections.abc import Iterator

import numpy as np

from owlad.core.level import Layer, peek
from owlad.core.spec import Value, Values
from owlad.modes.masked_adjoints import can_use, dense
from owlad.modes.reverse import DR
from owlad.modes.sweep import Steps


def follow_infinite_slope(values: Values) -> bool:
    """Whether a mask on any of these values could reach an op whose slope is not finite."""
    return any(_follows_infinite_slope(x) for value in values for x in _taped_layers(value))


def _taped_layers(x: Value) -> Iterator[DR]:
    while isinstance(x, Layer):
        if type(x) is DR and x.level.open:
            yield x
        x = x.primal


def _follows_infinite_slope(x: DR) -> bool:
    """Walk up the tape, through the ops that pass masks on. The tape notes the clean steps, so each is tried once."""
    steps, clean = x.level.steps, x.level.notes.setdefault(follow_infinite_slope, set())
    pending, seen = [x.node], set()
    while pending:
        node = pending.pop()
        if node is None or node in clean or node in seen or not can_use(steps.specs[node]):
            continue
        if _is_steep(steps, node):
            return True
        seen.add(node)
        pending += steps.parents[node]
    clean |= seen
    return False


def _is_steep(steps: Steps, node: int) -> bool:
    spec, args, cp = steps.specs[node], steps.args[node], steps.outs[node]
    if spec.linear or spec.bilinear or spec.choice or spec.effect or isinstance(cp, tuple):
        return False
    if not (spec.pointwise and spec.builtin and spec.pull):
        return False
    traced = [i for i, parent in enumerate(steps.parents[node]) if parent is not None]
    with np.errstate(all="ignore"):
        slopes = spec.pull(traced, list(map(peek, args)), peek(cp), np.ones((), cp.dtype), **dict(steps.keywords[node]))
    return not all(np.isfinite(dense(slope)).all() for slope in slopes if slope is not None)
