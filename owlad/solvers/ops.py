"""The two ops behind every solver: the solution F(x) of a problem, and its adjoint G(x, u) = F′(x)ᵀu.

The derivatives of either are again these two ops. The Taylor terms of F solve a larger problem (see `problem`).
And G is the gradient of ⟨u, F(x)⟩, so its derivatives are adjoints of larger problems. No rule runs
the user's function: only `ff` does, on plain values, which is why that function may branch.

Both ops broadcast over leading axes. Items with different data are solved one by one, each with its
own steps. Items that differ only in their tangents or adjoints share one solve.
"""

import contextlib
import math
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from owlad.builders.builtin import build_op
from owlad.core.effects import EFFECTS_BARRED
from owlad.core.level import OPEN_LEVELS, bind
from owlad.core.spec import Function, Value, Values
from owlad.errors import OwladError
from owlad.modes.batch import Flags, align
from owlad.solvers.by_cost import as_polynomial, pull_forwards, push_backwards
from owlad.solvers.problem import Method, Problem, constant
from owlad.solvers.user_function import UserFunction


def _over_items(run: Function, args: Values, ranks: Sequence[int], posed: Collection[int]) -> tuple[Value, ...]:
    """Call ``run(args, batched)`` on each item of the `posed` operands, with the others' items as one batch."""
    args = [np.array(x) for x in args]
    cores = [x.shape[x.ndim - rank :] for x, rank in zip(args, ranks, strict=True)]
    lead = np.broadcast_shapes(*[x.shape[: x.ndim - rank] for x, rank in zip(args, ranks, strict=True)])
    if not lead:
        return tuple(np.array(y)[()] for y in run([x[()] for x in args], [False] * len(args)))
    if 0 in lead:  # One item has to run, to show the shapes.
        items = [x.reshape(-1, *c)[0] if x.size else np.ones(c, x.dtype) for x, c in zip(args, cores, strict=True)]
        return tuple(np.zeros(lead + y.shape, y.dtype) for y in _over_items(run, items, ranks, posed))

    args = [x[(None,) * (len(lead) + rank - x.ndim)] for x, rank in zip(args, ranks, strict=True)]
    looped = np.broadcast_shapes(*[args[i].shape[: len(lead)] for i in posed])
    shared = tuple(n // m for n, m in zip(lead, looped, strict=True))
    results: list[np.ndarray] = []
    for index in np.ndindex(looped):
        place = tuple(slice(i, i + 1) if m > 1 else slice(None) for i, m in zip(index, looped, strict=True))
        parts = [x[tuple(p if n > 1 else slice(None) for p, n in zip(place, x.shape, strict=False))] for x in args]
        batched = [math.prod(x.shape[: len(lead)]) > 1 for x in parts]
        items = [
            np.broadcast_to(x, shared + core).reshape(math.prod(shared), *core) if flag else x.reshape(core)[()]
            for x, core, flag in zip(parts, cores, batched, strict=True)
        ]
        ys = [np.reshape(y, shared + y.shape[any(batched) :]) for y in run(items, batched)]
        results = results or [np.empty(lead + y.shape[len(lead) :], y.dtype) for y in ys]
        for result, y in zip(results, ys, strict=True):
            result[place] = y
    return tuple(results)


def _outside_transforms(run: Function, args: Values, ranks: Sequence[int], problem: Problem) -> tuple[Value, ...]:
    levels, barred = OPEN_LEVELS.set(()), EFFECTS_BARRED.set(True)
    try:
        if not problem.method.verifies:
            problem.verify()
        return _over_items(run, args, ranks, problem.posed)
    finally:
        OPEN_LEVELS.reset(levels)
        EFFECTS_BARRED.reset(barred)


def _solve(problem: Problem, args: Values) -> tuple[Value, ...]:
    return bind(_solution.spec, args, {"problem": problem})


def _pull(problem: Problem, args: Values, seeds: Values, wanted: Sequence[int], rank: int) -> tuple[Value, ...]:
    return bind(_adjoint.spec, [*args, *seeds], {"problem": problem, "wanted": tuple(wanted), "rank": rank})


def _grouped(terms: Values, order: int) -> list[Values]:
    return [terms[i : i + order + 1] for i in range(0, len(terms), order + 1)]


def _first_order(series: Function) -> Function:
    """The forward rule that a `series` rule implies."""

    def df(idxs: Any, cp: Any, args: Any, tangents: Any, **kw: Any) -> tuple[Value, ...]:
        return tuple(terms[1] for terms in series(idxs, 1, args, list(zip(args, tangents, strict=True)), **kw))

    return df


def _solution_ff(*args: Value, problem: Problem) -> tuple[Value, ...]:
    return _outside_transforms(partial(_solve_by_cost, problem), args, problem.ranks, problem)


def _solve_by_cost(problem: Problem, args: Values, batched: Flags) -> Values:
    with contextlib.suppress(OwladError):  # The derivatives in these directions may exist where a gradient does not.
        if results := push_backwards(_solve, problem, args, batched):
            return results
    return problem.method.solve(problem, args, batched)


def _solution_series(idxs: Any, order: int, args: Any, terms: Any, problem: Problem) -> list[Values]:
    larger = problem.expanded(order, args, {i: terms[i] for i in idxs})
    return _grouped(_solve(larger.problem, larger.args), order)


def _solution_dr(idxs: Any, args: Any, cp: Any, ca: Any, problem: Problem) -> Values:
    leading = max(x.ndim - rank for x, rank in zip(args, problem.ranks, strict=True))
    return _pull(problem, args, ca, idxs, cp[0].ndim - leading)


def _solution_batch(args: Any, batched: Flags, problem: Problem) -> Values:
    return _solve(problem, align(args, batched, problem.ranks))


_solution = build_op(
    "solution",
    _solution_ff,
    _first_order(_solution_series),
    _solution_dr,
    zeros=False,
    series=_solution_series,
    batch=_solution_batch,
)


def _ranks(args: Values, problem: Problem, rank: int) -> list[int]:
    """The number of axes of each of the adjoint op's operands: the problem's own, then `rank` for each seed u."""
    return [*problem.ranks, *[rank] * (len(args) - len(problem.ranks))]


def _adjoint_ff(*args: Value, problem: Problem, wanted: Sequence[int], rank: int) -> tuple[Value, ...]:
    ranks = _ranks(args, problem, rank)
    return _outside_transforms(partial(_pull_by_cost, problem, wanted), args, ranks, problem)


def _pull_by_cost(problem: Problem, wanted: Sequence[int], args: Values, batched: Flags) -> Values:
    with contextlib.suppress(OwladError):  # The adjoint may exist where the derivative in some entry does not.
        if adjoints := pull_forwards(_solve, problem, args, batched, wanted):
            return adjoints
    return problem.method.pull(problem, args, batched, wanted)


def _adjoint_series(
    idxs: Any, order: int, args: Any, terms: Any, problem: Problem, wanted: Sequence[int], rank: int
) -> list[Values]:
    # Term n of ⟨u, F(x)⟩ is Σ ⟨u_(n−j), F_j⟩, and its gradient in x_(n−k) is term k of G.
    count, ranks = len(problem.ranks), _ranks(args, problem, rank)
    series = [terms[i] if i in idxs else constant(x, order, ranks[i]) for i, x in enumerate(args)]
    larger = problem.expanded(order, args, {i: series[i] for i in (*idxs, *wanted) if i < count})
    seeds = [term for seed in series[count:] for term in reversed(seed)]
    places = [larger.starts[i] + order - k for i in wanted for k in range(order + 1)]
    return _grouped(_pull(larger.problem, larger.args, seeds, places, rank), order)


def _adjoint_dr(idxs: Any, args: Any, cp: Any, ca: Any, problem: Problem, wanted: Sequence[int], rank: int) -> Values:
    # ⟨v, G(x, u)⟩ = ⟨u, F′(x) v⟩, and F′(x) v is the first term of F along v.
    count = len(problem.ranks)
    adjoints: dict[int, Value] = {}
    larger = problem.expanded(1, args, {i: (args[i], v) for i, v in zip(wanted, ca, strict=True)})
    if inputs := [i for i in idxs if i < count]:
        seeds = [term for u in args[count:] for term in reversed(constant(u, 1, rank))]
        places = [larger.starts[i] for i in inputs]
        adjoints.update(zip(inputs, _pull(larger.problem, larger.args, seeds, places, rank), strict=True))
    if len(inputs) < len(idxs):
        adjoints.update(enumerate(_solve(larger.problem, larger.args)[1::2], count))
    return [adjoints[i] for i in idxs]


def _adjoint_batch(args: Any, batched: Flags, **kw: Any) -> Values:
    return bind(_adjoint.spec, align(args, batched, _ranks(args, kw["problem"], kw["rank"])), kw)


_adjoint = build_op(
    "solution_adjoint",
    _adjoint_ff,
    _first_order(_adjoint_series),
    _adjoint_dr,
    zeros=False,
    series=_adjoint_series,
    batch=_adjoint_batch,
)


def solution(
    user: UserFunction, method: Method, f: Function, settings: Values, states: Values, parameters: Values
) -> Values:
    """Solve `f`, which calls the `user`'s function, by `method`. Every operand but the `settings` has derivatives."""
    args = [*settings, *states, *parameters]
    ranks = tuple(x.ndim for x in args)
    problem = Problem(method, f, len(settings), len(states), ranks, tuple(range(len(args))), f, user.verify)
    with contextlib.suppress(OwladError):  # The value may exist where a derivative does not.
        if results := as_polynomial(_solve, problem, args):
            return results
    return _solve(problem, args)
