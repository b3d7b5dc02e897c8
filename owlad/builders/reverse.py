"""Reverse mode: a flat tape of nodes, written as ops run and swept backwards by a loop."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from owlad.builders.adjoints import Masked, Outputs, Partial, Scattered, accumulate, dense, masked
from owlad.builders.fit import cast, fit_adjoint, unbroadcast, zeros
from owlad.builders.level import OPEN_LEVELS, Keywords, Level
from owlad.builders.registry import Function, Value
from owlad.builders.snapshots import Snapshots
from owlad.builders.spec import Spec
from owlad.builders.traced import Traced, is_inexact, live, shape_of
from owlad.builders.watch import SWEEPING, WATCHER, Source, user_source

INPUT = Spec("input", lambda a: a)
OUTPUT = Spec("output", lambda outputs, position: outputs[position])
PLAIN = frozenset({np.float64, np.ndarray})

FORGET_FROM = 256
"""Entries from which it pays to swap an array that `dr` does not read for its shape."""


class Node:
    """One op on a tape. `parents` lines up with `args`, and holds None for a constant.

    `lean` holds the op's partials when they can be applied as they are, with nothing to
    broadcast, cast or conjugate.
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
        self.keeps_sources = WATCHER.get() is not None or any(
            getattr(level, "keeps_sources", False) for level in OPEN_LEVELS.get()
        )
        self.fast = not self.keeps_sources

    def __exit__(self, *exception: object) -> None:
        self.fast = False
        super().__exit__(*exception)

    def input(self, primal: Value) -> DR:
        """Start tracing `primal`."""
        return DR(primal, Node(INPUT, (), (), primal, {}), self)

    lift = input  # type: ignore[assignment]

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        primals, parents = list(args), [None] * len(args)
        for i, x in enumerate(args):
            if type(x) is DR and x.level is self:
                primals[i], parents[i] = x.primal, x.node  # type: ignore[call-overload]
        cp = self.lower(spec, primals, kw)
        if spec.pull is None:
            return cp
        if not isinstance(cp, tuple):
            return DR(cp, self.note(spec, parents, primals, cp, kw), self) if is_inexact(cp) else cp
        node = self.note(spec, parents, primals, cp, kw)
        return tuple(self._output(node, i, x) if is_inexact(x) else x for i, x in enumerate(cp))

    def note(self, spec: Spec, parents: Any, primals: list[Value], cp: Value, kw: Keywords) -> Node:
        """Record an op, keeping only what its adjoints will read."""
        if spec.linear:
            reads = ""
        elif spec.reads is None:
            reads = "abc"
        else:
            reads = "".join([r for r, parent in zip(spec.reads, parents, strict=False) if parent is not None])
        for i, x in enumerate(primals):
            if not hasattr(x, "dtype"):
                continue
            if x.dtype.kind not in "fc" or ("ab"[i] in reads if i < 2 else not spec.linear):
                if parents[i] is None:
                    primals[i] = self.snapshots.keep(x, spec.label)
            elif x.size >= FORGET_FROM:
                primals[i] = Blank(x)
        if "c" not in reads and not isinstance(cp, tuple) and cp.size >= FORGET_FROM:
            cp = Blank(cp)
        node = Node(spec, parents, primals, cp, kw)
        if self.keeps_sources:
            node.source = user_source()
        self.record(node)
        return node

    def _output(self, node: Node, position: int, primal: Value) -> DR:
        output = Node(OUTPUT, (node,), (), primal, {"position": position})
        self.record(output)
        return DR(primal, output, self)


def sweep(nodes: Iterable[Node], last: bool = False) -> None:
    """Pass each node's adjoint on to its parents, from the last op to the first.

    On the `last` sweep of a tape, each node lets go of its values once it has used them.
    """
    for node in nodes:
        ca, partials = node.adjoint, node.lean
        node.adjoint = None
        if partials is not None and type(ca) in PLAIN:
            i = 0
            for parent in node.parents:
                if parent is not None:
                    term, total = partials[i](ca, node.out, *node.args, **node.kw), parent.adjoint
                    if total is None:
                        parent.adjoint = term
                    elif type(total) is type(term) is np.float64:
                        parent.adjoint = total + term
                    else:
                        parent.adjoint = accumulate(total, term)
                i += 1  # noqa: SIM113 (enumerate costs a fifth of a scalar step)
        elif ca is not None or node.spec.effect:
            step(node, ca)
        if last:
            node.args = node.out = node.parents = None


def step(node: Node, ca: Value) -> None:
    """Apply one node's reverse rule, in full generality."""
    if node.spec is OUTPUT:
        (parent,) = node.parents
        parent.adjoint = parent.adjoint or Outputs()
        parent.adjoint[node.kw["position"]] = dense(ca)
        return
    source = getattr(node, "source", None)
    token = source and SWEEPING.set(source)
    try:
        watcher = WATCHER.get()
        for parent, term in contributions(node, ca):
            if term is not None:
                parent.adjoint = accumulate(parent.adjoint, term)
                if watcher:
                    watcher.adjoint(node.spec, term, source)
    finally:
        if token:
            SWEEPING.reset(token)


def contributions(node: Node, ca: Value) -> list[tuple[Node, Value]]:
    """Each parent of `node`, with the term that the adjoint `ca` adds to its own."""
    spec, args, parents = node.spec, node.args, node.parents
    assert spec.pull is not None
    idxs = [i for i, parent in enumerate(parents) if parent is not None]
    mask = None
    if isinstance(node.out, tuple):
        ca = tuple((ca or {})[i] if i in (ca or ()) else zeros(x) for i, x in enumerate(node.out))
    elif ca is None:
        ca = zeros(node.out)
    elif isinstance(ca, Partial):
        ca, mask = _open(ca, spec, [parents[i] for i in idxs])

    if mask is None:
        terms = spec.pull(idxs, args, node.out, ca, **node.kw)
    elif spec.pointwise:
        with np.errstate(all="ignore"):
            terms = spec.pull(idxs, args, node.out, ca, **node.kw)
        terms = [term if term is None else masked(term, mask) for term in terms]
    else:
        used = np.broadcast_to(mask, node.out.shape).astype(np.float32)
        reached = spec.pull(idxs, args, node.out, used, **node.kw)
        terms = list(map(_narrow, spec.pull(idxs, args, node.out, ca, **node.kw), reached))
    return [(parents[i], _fit(term, args[i], parents[i])) for i, term in zip(idxs, terms, strict=True)]


def _carries_masks(node: Node) -> bool:
    return node.spec.pointwise or node.spec.moves


def _open(ca: Partial, spec: Spec, parents: list[Node]) -> tuple[Value, Value]:
    """An adjoint's values, and its mask if this op or one behind it can use that."""
    if not ((spec.pointwise or spec.moves) and (not spec.linear or any(map(_carries_masks, parents)))):
        return ca.dense(), None
    value, mask = ca.split()
    if not isinstance(mask, Traced) and np.all(mask):
        return value, None
    return (ca.dense() if type(ca) is Masked and not spec.pointwise else value), mask


def _narrow(term: Value, reached: Value) -> Value:
    """Restrict the adjoint of an op that moves entries to those that its mask reached."""
    if term is None or reached is None:
        return None
    if type(term) is Scattered:
        term.pieces = [(*ours[:2], theirs[1] != 0) for ours, theirs in zip(term.pieces, reached.pieces, strict=True)]
        return term
    return masked(term, dense(reached) != 0)


def _fit(term: Value, primal: Value, parent: Node) -> Value:
    if term is None or type(term) is Scattered:
        return term
    if type(term) is not Masked:
        return fit_adjoint(live(term), primal)
    shape = shape_of(term.value)
    if shape == primal.shape:
        return Masked(cast(term.value, primal.dtype), term.mask)
    total = fit_adjoint(term.dense(), primal)
    if not _carries_masks(parent):
        return total
    return masked(total, unbroadcast(np.broadcast_to(term.mask, shape), primal.shape) != 0)


def peak_entries(nodes: Sequence[Node]) -> int:
    """The most adjoint entries that are alive at once in a sweep of `nodes`."""

    def size(node: Node) -> int:
        return math.prod(shape_of(node.out))

    alive: set[Node] = set()
    now = peak = 0
    for node in reversed(nodes):
        for each in (node, *node.parents):
            if each is not None and each not in alive:
                alive.add(each)
                now += size(each)
        peak = max(peak, now)
        now -= size(node)
    return peak
