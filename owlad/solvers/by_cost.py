"""Serve each mode with the other's equations where that is quicker: sensitivities if few, and otherwise adjoints.

Reverse mode asks for a value first, and for its derivatives later. But the levels on the operands already show the
order K that will be asked for. So one solve finds every derivative up to K, and the solution becomes its own Taylor
polynomial in δ = x − detach(x). The value of δ is zero, so that is exact in every mode.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from owlad.compiler.graph.record import JIT_BACKEND
from owlad.core.spec import Value, Values
from owlad.maths.ops.comparisons import detach
from owlad.modes.batch import Flags
from owlad.modes.forward import Forward
from owlad.modes.reverse import Tape
from owlad.modes.taylor import Taylor
from owlad.solvers.problem import Problem, lead_of
from owlad.tracing.layers import levels_of
from owlad.tracing.orders import order_of

Solve = Callable[[Problem, Values], Sequence[Value]]


def _directions(args: Values, places: Sequence[int], ranks: Sequence[int], entries: np.ndarray) -> dict[int, Values]:
    """The operands at `places`, each with its part of a unit direction for each of the `entries`."""
    terms, start = dict[int, Values](), 0
    for i in places:
        shape = args[i].shape[args[i].ndim - ranks[i] :]
        own = np.arange(start, start := start + math.prod(shape))
        terms[i] = args[i], (entries[..., None] == own).astype(float).reshape(entries.shape + shape)
    return terms


def _are_real(values: Values) -> bool:
    return all(x.dtype.kind != "c" for x in values)


def as_polynomial(solve: Solve, problem: Problem, args: Values) -> Values | None:
    """The solution, from one solve for it and all of its derivatives. None if that would not pay."""
    levels = {level for x in args for level in levels_of(x)}
    modes = {type(level) for level in levels if level.differentiates}
    if Tape not in modes or not modes <= {Tape, Forward, Taylor} or problem.states != 1 or not _are_real(args):
        return None
    if any(level.later_levels or (level.records and JIT_BACKEND.get() is None) for level in levels):
        return None  # The graph may be differentiated again.
    free = [i for i, x in enumerate(args) if x.dtype.kind == "f" and any(y.differentiates for y in levels_of(x))]
    size, order = sum(args[i].size for i in free), sum(getattr(x, "order", 1) for x in levels if x.differentiates)
    if not size or not problem.method.prefers_forwards(math.comb(size + order - 1, order) * (2**order - 1), order):
        return None
    order_of(*args)  # A graph that holds this must not be differentiated further.
    terms = _derivatives(solve, problem, [detach(x) for x in args], free, size, order)
    x = np.concatenate([args[i].reshape(-1) for i in free])
    x = np.where(np.isfinite(detach(x)), x, 0)
    delta, total = x - detach(x), terms[order]
    for k in range(order, 0, -1):
        total = terms[k - 1] + ((delta if k == 1 else delta / k) @ total.reshape(size, -1)).reshape(terms[k - 1].shape)
    return [total]


def _derivatives(solve: Solve, problem: Problem, args: Values, free: list[int], size: int, order: int) -> list[Value]:
    """The solution's derivatives of each order k, with k first axes for the `size` entries of the `free` operands.

    By symmetry, only sorted tuples of entries are solved for. Each place in a tuple is an expansion of first order.
    """
    tuples = list(itertools.combinations_with_replacement(range(size), order))
    posed = [problem.posed.index(i) for i in free]
    for entries in np.array(tuples).T:
        places = [problem.posed[i] for i in posed]
        larger = problem.expanded(1, args, _directions(args, places, problem.ranks, entries))
        problem, args = larger.problem, larger.args
    results, rows = solve(problem, args), {entries: row for row, entries in enumerate(tuples)}
    derivatives = [results[0][0]]
    for k in range(1, order + 1):
        # Result 2ᵏ − 1 is the derivative in the last k entries of each tuple.
        wanted = [rows[(0,) * (order - k) + tuple(sorted(index))] for index in np.ndindex((size,) * k)]
        derivatives.append(results[2**k - 1][np.reshape(wanted, (size,) * k)])
    return derivatives


def pull_forwards(solve: Solve, problem: Problem, args: Values, batched: Flags, wanted: Sequence[int]) -> Values | None:
    """What the method's `pull` gives, from the derivative in each entry of the `wanted` operands, if that pays."""
    count, lead = len(problem.ranks), lead_of(args, batched)
    shapes = [args[i].shape[batched[i] :] for i in wanted]
    sizes, items = list(map(math.prod, shapes)), math.prod(lead_of(args[:count], batched[:count]))
    derivatives = sum(sizes) * items * (2 * problem.states - 1)
    if not (derivatives and _are_real(args) and problem.method.prefers_forwards(derivatives, problem.order + 1)):
        return None
    entries = np.arange(sum(sizes)).reshape(-1, *[1] * len(lead))
    larger = problem.expanded(1, args[:count], _directions(args, wanted, problem.ranks, entries))
    tangents = solve(larger.problem, larger.args)[1::2]
    pairs = zip(tangents, args[count:], strict=True)
    total = sum((t * u).reshape(sum(sizes), *lead, -1).sum(axis=-1) for t, u in pairs)
    parts = np.split(np.transpose(total), np.cumsum(sizes)[:-1], axis=-1)
    return [part.reshape(lead + shape) for part, shape in zip(parts, shapes, strict=True)]


def push_backwards(solve: Solve, problem: Problem, args: Values, batched: Flags) -> Values | None:
    """What the method's `solve` gives for many first derivatives, from the adjoint of each result, if that pays."""
    lead, posed = lead_of(args, batched), problem.posed
    if not lead or problem.order != 1 or problem.states != 2 or not _are_real(args):
        return None
    primals = [args[i] for i in posed]
    if (shape := problem.method.seeds_instead(primals, lead[0])) is None:
        return None
    ranks, size = tuple(problem.ranks[i] for i in posed), math.prod(shape)
    original = replace(problem, f=problem.origin, states=1, ranks=ranks, posed=tuple(range(len(posed))))
    original = replace(original, order=0, expansions=())
    tangents = {k: args[i + 1] for k, i in enumerate(posed) if i + 1 not in (*posed, len(args)) and args[i + 1].any()}
    (y,), total = solve(original, primals), np.zeros((*lead, size))
    if tangents:
        seeds, flags = np.eye(size).reshape(size, *shape), [*[False] * len(primals), True]
        rows = problem.method.pull(original, [*primals, seeds], flags, list(tangents))
        for (k, tangent), row in zip(tangents.items(), rows, strict=True):
            total += tangent.reshape(-1, primals[k].size) @ row.reshape(size, -1).T
    return [np.broadcast_to(y, lead + shape), total.reshape(lead + shape)]
