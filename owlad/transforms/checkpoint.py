"""`checkpoint`: keep a function's inputs on the tape, and run it again when its adjoint is needed."""

import pickle
import random
from typing import Any

import numpy as np

from owlad.arrays.conversion import holds_traced, value_of
from owlad.arrays.handles import hold
from owlad.builders.builtin import build_op
from owlad.core.broadcasting import is_inexact
from owlad.core.level import OPEN_LEVELS, Level, bind, live, peek
from owlad.core.spec import Function, Keywords, Laws, Spec, Value, Values
from owlad.errors import TracingError
from owlad.maths.ops.comparisons import detach
from owlad.modes.batch import Batch, batch_size, map_items, spread
from owlad.modes.forward import push_forward
from owlad.modes.reverse import Pullback, Tape
from owlad.modes.taylor import expand
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import named, numeric
from owlad.transforms.capture.lift import Lifted, agree, restrict
from owlad.transforms.trees import Structure, flatten

_CHANGED = (
    "checkpoint: the function gave another result when it was run again. It must not draw random "
    "numbers or read state that changes: pass those in as arguments."
)


class _Sealed(Traced):
    __slots__ = ("level", "primal")

    def __init__(self, primal: Value, level: Level) -> None:
        self.primal, self.level = primal, level


class _Seal(Level):
    """Marks what the unrecorded run computes, which has no derivative if it leaves by a side door."""

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        out = self.lower(spec, [x.primal if self.owns(x) else x for x in args], kw)
        if spec.push is None:
            return out
        seal = lambda x: _Sealed(x, self) if is_inexact(x) else x  # noqa: E731
        return tuple(map(seal, out)) if isinstance(out, tuple) else seal(out)

    def lift(self, x: Value) -> Value:
        raise TracingError("checkpoint: a function with an effect cannot be run again.")

    def outlived(self, x: Value) -> Value:
        if not any(isinstance(level, Tape) and level.tag < self.tag for level in OPEN_LEVELS.get()):
            return x.primal
        raise TracingError(
            "checkpoint: a value was stored outside the function, where it has no derivative. Return it instead."
        )


def _check_same(again: Values, first: Values) -> None:
    for a, b in zip(again, first, strict=True):
        # Under vmap, one of the two may hold a batch that the other does not.
        if a.shape != b.shape or (peek(a).shape == peek(b).shape and not agree(peek(a), peek(b))):
            raise TracingError(_CHANGED)


def _recompute_df(idxs: Any, cp: Any, args: Any, tangents: Any, run: Function, count: int) -> tuple[Value, ...]:
    ys, dys = push_forward(run, args[count:], tangents[count:])
    _check_same(ys, cp)
    return tuple(dys)


def _recompute_series(idxs: Any, order: int, args: Any, terms: Any, run: Function, count: int) -> list[list[Value]]:
    restricted = restrict(run, args[count:], [i - count for i in idxs])
    expansions = expand(restricted, [terms[i] for i in idxs], order)
    _check_same([terms[0] for terms in expansions], args[:count])
    return expansions


def _recompute_dr(idxs: Any, args: Any, cp: Any, ca: Any, run: Function, count: int) -> list[Value]:
    restricted = restrict(run, args[count:], [i - count for i in idxs])
    pullback = Pullback(restricted, [args[i] for i in idxs])
    _check_same(pullback.ys, cp)
    return pullback(ca, last=True)


def _recompute_batch(args: Any, batched: Any, run: Function, count: int) -> Value:
    size = batch_size(args, batched)
    stacks = [*spread(args, batched)[:count], *args[count:]]
    return bind(
        _recompute.spec, stacks, {"run": lambda *xs: map_items(run, xs, batched[count:], Batch(size)), "count": count}
    )


# The operands are the results, computed without derivatives, and then the inputs that gave them.
_recompute = build_op(
    "checkpoint",
    lambda *args, run, count: args[:count],
    _recompute_df,
    _recompute_dr,
    zeros=False,
    series=_recompute_series,
    batch=_recompute_batch,
    laws=Laws(transparent=True),
)


def _is_differentiated(y: Value) -> bool:
    while isinstance(y, Traced):
        if y.level.differentiates:
            return True
        y = y.primal
    return False


def _random_states(lifted: Lifted) -> bytes:
    return pickle.dumps([x for x in lifted.generators if not isinstance(x, random.SystemRandom)])


def _unrecorded(lifted: Lifted, call: Function) -> tuple[list[Any], Structure, list[int]] | None:
    """The leaves and structure of a run without derivatives, and the places of the leaves that need them.

    None if the function must run in the ordinary way: a write has to reach the caller's array, and
    a traced value that the search missed needs its tape.
    """
    states = _random_states(lifted)
    try:
        with _Seal() as seal:
            leaves, structure = call([_Sealed(detach(x), seal) for x in lifted.values])
            hidden = Lifted("checkpoint", [x for x in leaves if not isinstance(x, (Traced, np.ndarray))]).values
    except TracingError:
        return None
    places = [i for i, y in enumerate(leaves) if seal.owns(y)]
    leaves = [y.primal if seal.owns(y) else y for y in leaves]
    if hidden or lifted.wrote_to_copy() or any(map(_is_differentiated, leaves)):
        return None
    if places and _random_states(lifted) != states:
        raise TracingError(
            "checkpoint: the function drew random numbers, and would draw others when it is run again. "
            "Draw them outside and pass them in, or make the generator inside from a seed."
        )
    return leaves, structure, places


def checkpoint(f: Function) -> Function:
    """`f`, with its intermediate values recomputed in the reverse sweep instead of stored.

    This trades a second run of `f` for memory. `f` may capture traced values. It must give the
    same result each time, and hand back what it computes by returning it.

    Examples
    --------
    >>> import owlad
    >>> print(owlad.grad(checkpoint(lambda x: np.sin(x) ** 2))(0.5).round(6))
    0.841471
    """

    def checkpointed(*args: Any, **kw: Any) -> Any:
        if not any(isinstance(level, Tape) for level in OPEN_LEVELS.get()):
            return f(*args, **kw)
        lifted = Lifted("checkpoint", (f, args, tuple(kw.items())))

        def call(values: Values) -> tuple[list[Any], Structure]:
            function, arguments, keywords = lifted.with_values(values)
            leaves, structure = flatten(function(*arguments, **dict(keywords)))
            return [value_of(x) if holds_traced(x) else x for x in leaves], structure

        if (trial := _unrecorded(lifted, call)) is None:
            lifted.undo()
            return f(*args, **kw)
        lifted.settle()
        leaves, structure, places = trial
        count = len(leaves)

        def run(*values: Value) -> list[Value]:
            again = call(values)[0]
            if len(again) != count:
                raise TracingError(_CHANGED)
            return [numeric("checkpoint", "the function's results", again[i]) for i in places]

        if places:
            operands = [*(live(leaves[i]) for i in places), *lifted.values]
            for i, y in zip(places, bind(_recompute.spec, operands, {"run": run, "count": len(places)}), strict=True):
                leaves[i] = y
        return structure.build(hold(x) if isinstance(x, Traced) else x for x in leaves)

    return named("checkpoint", f, checkpointed)
