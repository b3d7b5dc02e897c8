"""Reverse mode: a flat tape of nodes, written as ops run. sweeping.py reads it back."""

import gc
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from owlad.core.hooks import WATCHER, Source, user_source
from owlad.core.level import OPEN_LEVELS, Keywords, Level
from owlad.core.spec import Spec
from owlad.modes.snapshots import Snapshots
from owlad.tracing.registry import Function, Value
from owlad.tracing.traced import Traced, is_inexact

INPUT = Spec("input", lambda a: a)
OUTPUT = Spec("output", lambda outputs, position: outputs[position])

FORGET_FROM = 256
"""Entries from which it pays to swap an array that `dr` does not read for its shape."""

_COLLECT_AFTER = 50_000


class Node:
    """One op on a tape. `parents` lines up with `args`, and holds None for a constant.

    `lean` holds the op's partials when they can be applied as they are, with nothing to
    broadcast, cast or conjugate. For a linear op with keywords, it holds the transpose.
    """

    __slots__ = ("adjoint", "args", "kw", "lean", "out", "parents", "source", "spec")
    source: Source

    def __init__(
        self, spec: Spec, parents: Any, args: Any, out: Value, kw: Keywords, lean: Sequence[Function] | None = None
    ) -> None:
        self.spec = spec
        self.parents = parents
        self.args = args
        self.out = out
        self.kw = kw
        self.lean = lean
        self.adjoint: Value = None


class Blank:
    """The shape and dtype of an array that the tape has let go."""

    __slots__ = ("dtype", "ndim", "shape", "size")

    def __init__(self, x: Value) -> None:
        self.shape, self.dtype, self.ndim, self.size = x.shape, x.dtype, x.ndim, x.size


class DR(Traced):
    """A primal, and the node that collects its adjoint."""

    __slots__ = ("level", "node", "primal")
    level: "Tape"

    def __init__(self, primal: Value, node: Node, level: "Tape") -> None:
        self.primal = primal
        self.node = node
        self.level = level


class Tape(Level):
    """The level of `grad` and `vjp`."""

    def __init__(self, tag: float | None = None) -> None:
        super().__init__(tag)
        self.nodes: list[Node] = []
        self.record = self.nodes.append
        self.snapshots = Snapshots()
        self.keeps_sources = WATCHER.get() is not None
        for level in OPEN_LEVELS.get():
            self.keeps_sources |= level.keeps_sources
        self.fast = not self.keeps_sources
        self._hint: Any = None

    def __enter__(self) -> Self:
        # Nodes form no cycles, yet Python's collector would spend half of a scalar loop searching them.
        self._thresholds = gc.get_threshold()
        if 0 < self._thresholds[0] < _COLLECT_AFTER:
            gc.set_threshold(_COLLECT_AFTER)
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        if 0 < self._thresholds[0] < _COLLECT_AFTER:
            gc.set_threshold(*self._thresholds)
        self.fast, self._hint = False, None
        super().__exit__(*exception)

    def input(self, primal: Value) -> DR:
        """Start tracing `primal`."""
        self.snapshots.watch(primal)
        return DR(primal, Node(INPUT, (), (), primal, {}), self)

    lift = input  # type: ignore[assignment]

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        primals, parents = list(args), [None] * len(args)
        for i, x in enumerate(args):
            if type(x) is DR and x.level is self:
                primals[i], parents[i] = x.primal, x.node  # type: ignore[call-overload]
        if spec.hint:  # A solve and a determinant of one matrix share its factors.
            if (hint := self._hint) is None or hint[0] != (spec, parents):
                hint = self._hint = (spec, parents), self.lower(spec, primals, kw)
            return hint[1]
        cp = self.lower(spec, primals, kw)
        if spec.pull is None:
            return cp
        if not isinstance(cp, tuple):
            return DR(cp, self.note(spec, parents, primals, cp, kw), self) if is_inexact(cp) else cp
        node = self.note(spec, parents, primals, cp, kw)
        return tuple(self._output(node, i, x) if is_inexact(x) else x for i, x in enumerate(cp))

    def note(self, spec: Spec, parents: Any, primals: list[Value], cp: Value, kw: Keywords, lean: Any = None) -> Node:
        """Record an op, keeping only what its adjoints will read."""
        reads = _reads(spec, parents)
        for i, x in enumerate(primals):
            if not hasattr(x, "dtype"):
                continue
            is_read = x.dtype.kind not in "fc" or ("ab"[i] in reads if i < 2 else not spec.linear)
            if is_read and parents[i] is None:
                primals[i] = self.snapshots.keep(x, spec.label, whole=x.size <= getattr(cp, "size", 0))
            elif not is_read and x.size >= FORGET_FROM:
                primals[i] = _stand_in(x) if i == 0 and "A" in reads else Blank(x)
        if "c" not in reads and not isinstance(cp, tuple) and cp.size >= FORGET_FROM:
            cp = Blank(cp)
        node = Node(spec, parents, primals, cp, kw, lean)
        if self.keeps_sources:
            node.source = user_source()
        self.record(node)
        return node

    def _output(self, node: Node, position: int, primal: Value) -> DR:
        output = Node(OUTPUT, (node,), (), primal, {"position": position})
        self.record(output)
        return DR(primal, output, self)


def _reads(spec: Spec, parents: Any) -> str:
    """The letters of the values that the adjoints of the traced operands need."""
    if spec.linear:
        return ""
    if spec.reads is None:
        return "abc"
    return "".join([letters for letters, parent in zip(spec.reads, parents, strict=False) if parent is not None])


def _stand_in(x: Value) -> Value:
    """An operand whose entries a hint stands for. Only a lower level that traces it still needs it."""
    return x if isinstance(x, Traced) else np.broadcast_to(x.dtype.type(0), x.shape)
