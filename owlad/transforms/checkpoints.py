"""`checkpoint`: keep a function's inputs on the tape, and run it again when its adjoint is needed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.builders.batch import Batch, batch_size, spread
from owlad.builders.build import build_op
from owlad.builders.handle import Array, hold
from owlad.builders.level import OPEN_LEVELS, Keywords, Level, bind
from owlad.builders.registry import Function, Value
from owlad.builders.reverse import Tape
from owlad.builders.spec import Spec
from owlad.builders.traced import Traced, is_inexact, live, peek
from owlad.errors import TracingError
from owlad.maths.logic import detach
from owlad.transforms.boundary import numeric
from owlad.transforms.closures import Lifted
from owlad.transforms.containers import flatten
from owlad.transforms.gradients import named
from owlad.transforms.modes import Pullback, Values, map_items, push_forward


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

    def outlived(self, x: Value) -> Value:
        if not any(isinstance(level, Tape) and level.tag < self.tag for level in OPEN_LEVELS.get()):
            return x.primal
        raise TracingError(
            "checkpoint: a value was stored outside the function, where it has no derivative. Return it instead."
        )


def _traced_only(run: Function, inputs: Values, places: Sequence[int]) -> Function:
    def restricted(*values: Value) -> list[Value]:
        given = dict(zip(places, values, strict=True))
        return run(*[given.get(i, x) for i, x in enumerate(inputs)])

    return restricted


def _check_same(again: Values, first: Values) -> None:
    for a, b in zip(map(peek, again), map(peek, first), strict=True):
        if a.shape == b.shape and is_inexact(b):
            slack = np.sqrt(np.finfo(b.dtype).eps) * np.max(np.abs(b), initial=0, where=np.isfinite(b))
            if not np.allclose(a, b, rtol=0, atol=slack, equal_nan=True):
                raise TracingError(
                    "checkpoint: the function gave another result when it was run again. It must not draw "
                    "random numbers or read state that changes: pass those in as arguments."
                )


def _recompute_df(idxs: Any, cp: Any, args: Any, tangents: Any, run: Function, count: int) -> tuple[Value, ...]:
    return tuple(push_forward(run, args[count:], tangents[count:])[1])


def _recompute_dr(idxs: Any, args: Any, cp: Any, ca: Any, run: Function, count: int) -> list[Value]:
    restricted = _traced_only(run, args[count:], [i - count for i in idxs])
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
    "checkpoint", lambda *args, run, count: args[:count], _recompute_df, _recompute_dr, batch=_recompute_batch
)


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
        lifted, structures = Lifted("checkpoint", (f, args, tuple(kw.items()))), []
        written: list[Array] = []

        def run(*values: Value) -> list[Value]:
            handles = [Array(x) if x.shape else x for x in values]
            function, arguments, keywords = lifted.with_values(handles)
            leaves, structure = flatten(function(*arguments, **dict(keywords)))
            structures.append(structure)
            written.extend(x for x in handles if isinstance(x, Array) and x.version)
            return [numeric("checkpoint", "the function's results", y) for y in leaves]

        try:
            with _Seal() as seal:
                ys = [y.primal if seal.owns(y) else y for y in run(*[_Sealed(detach(x), seal) for x in lifted.values])]
        except TracingError:
            ys = []
        # A write must reach the caller's array, and a value that the search missed needs its tape.
        if written or not ys or any(_is_differentiated(y) for y in ys):
            return f(*args, **kw)
        outs = bind(_recompute.spec, [*map(live, ys), *lifted.values], {"run": run, "count": len(ys)})
        return structures[0].build(map(hold, outs))

    return named("checkpoint", f, checkpointed)


def _is_differentiated(y: Value) -> bool:
    while isinstance(y, Traced):
        if y.level.differentiates:
            return True
        y = y.primal
    return False
