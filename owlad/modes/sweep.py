"""Reverse mode's second half: sweep a tape backwards, by a loop, applying each node's reverse rule."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from owlad.core.broadcasting import cast, fit_adjoint, unbroadcast, zeros
from owlad.core.hooks import SWEEPING, WATCHER
from owlad.core.spec import Spec
from owlad.modes.masked_adjoints import Masked, Outputs, Partial, Scattered, accumulate, dense, masked
from owlad.modes.reverse import OUTPUT, Node
from owlad.tracing.registry import Value
from owlad.tracing.traced import Traced, live, shape_of

PLAIN = frozenset({np.float64, np.ndarray})


def sweep(nodes: Iterable[Node], last: bool = False) -> None:
    """Pass each node's adjoint on to its parents, from the last op to the first.

    On the `last` sweep of a tape, each node lets go of its values once it has used them.
    """
    for node in nodes:
        ca, partials = node.adjoint, node.lean
        node.adjoint = None
        if partials is None or type(ca) not in PLAIN:
            if ca is not None or node.spec.effect:
                step(node, ca, last)
        elif len(partials) == 2:
            (left, right), (ap, bp) = node.parents, node.args
            if left is not None:
                term = partials[0](ca, node.out, ap, bp)
                left.adjoint = term if left.adjoint is None else accumulate(left.adjoint, term)
            if right is not None:
                term = partials[1](ca, node.out, ap, bp)
                right.adjoint = term if right.adjoint is None else accumulate(right.adjoint, term)
        else:
            (parent,), (ap,), kw = node.parents, node.args, node.kw
            term = partials[0](ca, ap, **kw) if kw else partials[0](ca, node.out, ap)
            parent.adjoint = term if parent.adjoint is None else accumulate(parent.adjoint, term)
        if last:
            node.args = node.out = node.parents = term = ap = bp = None


def step(node: Node, ca: Value, last: bool = False) -> None:
    """Apply one node's reverse rule, in full generality."""
    if node.spec is OUTPUT:
        (parent,) = node.parents
        parent.adjoint = parent.adjoint or Outputs()
        parent.adjoint[node.kw["position"]] = dense(ca)
        return
    source = getattr(node, "source", None)
    token = source and SWEEPING.set(source)
    try:
        parents, terms = [parent for parent in node.parents if parent is not None], contributions(node, ca)[::-1]
        if last:
            node.args = node.out = None
        watcher = WATCHER.get()
        for parent in parents:
            if watcher and terms[-1] is not None:
                watcher.adjoint(node.spec, terms[-1], source)
            if type(parent.adjoint) is type(terms[-1]) is np.ndarray:
                parent.adjoint = terms.pop() + parent.adjoint  # Unnamed, a new term is reused by NumPy for the sum.
            elif (term := terms.pop()) is not None:
                parent.adjoint = accumulate(parent.adjoint, term)
    finally:
        if token:
            SWEEPING.reset(token)


def contributions(node: Node, ca: Value) -> list[Value]:
    """The term that the adjoint `ca` of `node` adds to that of each of its parents."""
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

    if mask is None and spec.partials and len(idxs) > 1:
        # One at a time and the smallest first, so that a large term is summed before the next is made.
        fitted = {
            i: _fit(spec.pull([i], args, node.out, ca, **node.kw)[0], args[i], parents[i])
            for i in sorted(idxs, key=lambda i: args[i].size)
        }
        return [fitted[i] for i in idxs]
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
    return [_fit(term, args[i], parents[i]) for i, term in zip(idxs, terms, strict=True)]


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
        term.masks = [(index, weight != 0) for index, weight in reached.pieces]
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
