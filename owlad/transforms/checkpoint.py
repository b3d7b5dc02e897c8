"""`checkpoint`: keep a function's inputs on the tape, and run it again when its adjoint is needed.

A call has three parts. `Lifted` turns the traced values that the function captures into operands. `_Trial` runs the
function on them without derivatives. Its results then go on the tape as one op, whose rules run the function again,
and raise if that run differs from the first (see capture/provenance.py).
"""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from owlad.arrays.conversion import holds_traced, value_of
from owlad.arrays.handles import hold
from owlad.builders.builtin import build_op
from owlad.core.level import bind, live, open_levels, peek
from owlad.core.spec import Function, Laws, Value, Values
from owlad.errors import TracingError
from owlad.kinks.reports import without_checks
from owlad.maths.ops.comparisons import detach
from owlad.modes.batch import Batch, batch_size, map_items, spread
from owlad.modes.forward import push_forward
from owlad.modes.reverse import Pullback, Tape
from owlad.modes.taylor import expand
from owlad.tracing.constants.copies import same_bits
from owlad.tracing.doubts import pass_outwards
from owlad.tracing.foreign_operands import has_labels
from owlad.tracing.registry import HOOKS
from owlad.tracing.traced import Traced
from owlad.transforms.capture.lift import BYTES_PER_COST, LARGE, Lifted, agree, labelled_like, restrict
from owlad.transforms.capture.provenance import FirstRun, Rerun, Run, usable_later
from owlad.transforms.trees import Structure, flatten
from owlad.transforms.wrappers import transformed

_CHANGED = (
    "checkpoint: the function gave another result, or computed it in another way, when it was run again. It must not "
    "draw random numbers or read state that changes: pass those in as arguments. An array over 1 MB is not copied, "
    "so it must not be refilled: pass array.copy()."
)

_SAVED_BYTES, _SAVED_PER_INPUT_BYTE = 1 << 15, 4
"""How much of its plain operands a partial run may save: a fixed amount, and a multiple of the size of its inputs."""


class _Again(functools.partial[Values]):
    """A checkpointed function, as a function from its lifted values to its results."""


def _check_same(again: Values, first: Values) -> None:
    """Compare the values of two runs' results. Their origins miss a change inside a function that an op takes."""
    for a, b in zip(again, first, strict=True):
        # Under vmap, one of the two may hold a batch that the other does not.
        if a.shape != b.shape or (peek(a).shape == peek(b).shape and not agree(peek(a), peek(b))):
            raise TracingError(_CHANGED)


def _recompute_df(idxs: Any, cp: Any, args: Any, tangents: Any, run: Function, count: int, **_: Any) -> Values:
    ys, dys = push_forward(run, args[count:], tangents[count:])
    _check_same(ys, cp)
    return tuple(dys)


def _recompute_series(idxs: Any, order: int, args: Any, terms: Any, run: Function, count: int, **_: Any) -> Values:
    restricted = restrict(run, args[count:], [i - count for i in idxs])
    expansions = expand(restricted, [terms[i] for i in idxs], order)
    _check_same([terms[0] for terms in expansions], args[:count])
    return expansions


def _recompute_dr(idxs: Any, args: Any, cp: Any, ca: Any, run: Function, count: int, **_: Any) -> Values:
    restricted = restrict(run, args[count:], [i - count for i in idxs])
    pullback = Pullback(restricted, [args[i] for i in idxs])
    _check_same(pullback.ys, cp)
    return pullback(ca, last=True)


def _recompute_batch(args: Any, batched: Any, run: Function, count: int, **kw: Any) -> Value:
    size = batch_size(args, batched)
    stacks = [*spread(args, batched)[:count], *args[count:]]
    mapped = _Again(lambda *xs: map_items(run, xs, batched[count:], Batch(size)))
    return bind(recompute.spec, stacks, {"run": mapped, "count": count, **kw})


# The operands are the results, computed without derivatives, and then the inputs that gave them.
# No rule reads the keyword `origins`. An enclosing checkpoint hashes it, and so sees a change inside this one.
recompute = build_op(
    "checkpoint",
    lambda *args, run, count, origins=(): args[:count],
    _recompute_df,
    _recompute_dr,
    zeros=False,
    series=_recompute_series,
    batch=_recompute_batch,
    laws=Laws(transparent=True),
)


@dataclass
class _Notes:
    """What the calls of one function on one tape have shown so far."""

    skip: dict[int, Any] = field(default_factory=dict)  # By id, the captured objects that cost too much to search.
    failures: int = 0  # The consecutive calls that could not be checkpointed.


def _notes(f: Function) -> _Notes | None:
    """The notes for `f`, or None if it should be called without a checkpoint.

    A nested checkpoint must make the same choices in each run of the outer one, so each run has its own notes.
    Inside a partial run that is impossible, since the skipped values are traced in the first run only.
    """
    levels = open_levels()
    runs, tapes = [x for x in levels if isinstance(x, Run)], [x for x in levels if isinstance(x, Tape)]
    if runs[-1].partial if runs else not tapes:
        return None
    while isinstance(f, functools.partial):
        f = f.func
    notes = (runs[-1] if runs else tapes[0]).notes.setdefault(getattr(f, "__code__", type(f)), _Notes())
    return notes if notes.failures < 2 else None


def _call(lifted: Lifted, values: Values) -> tuple[list[Any], Structure]:
    function, args, kw = lifted.with_values(values)
    return flatten(function(*args, **dict(kw)))


def _without_handles(leaves: list[Any]) -> list[Any]:
    return [value_of(x) if holds_traced(x) else x for x in leaves]


def _hides_traced(leaves: list[Any]) -> bool:
    """Whether a result that is neither an array nor a container has a traced value inside."""
    objects = [np.asarray(x) if has_labels(x) else x for x in leaves if not isinstance(x, (Traced, np.ndarray))]
    return bool(objects and Lifted("checkpoint", objects, ()).values)


class _Trial:
    """The first run of a call, without derivatives.

    It is not `usable` if the function must be recorded on the tape op by op. That is so if it writes to
    a traced argument, has an effect, or uses a traced value that `Lifted` did not find.
    """

    def __init__(self, call: tuple[Any, ...], skip: dict[int, Any]) -> None:
        self.lifted = lifted = Lifted("checkpoint", call, skip)
        room = _SAVED_BYTES + _SAVED_PER_INPUT_BYTE * sum(x.nbytes for x in lifted.values)
        self.run = run = FirstRun(lifted.skipped, room)
        values = list(map(detach, lifted.values))
        try:
            hidden = run.while_open(self._call, values)
        except TracingError:
            self.usable = False
        else:
            for y in self.leaves:
                if isinstance(y, Traced) and not run.owns(y):
                    run.meet(y)
            self.usable = not (hidden or run.needs_tape or lifted.wrote_to_copy())

    def _call(self, values: Values) -> bool:
        """Run the function, and say whether it returned a traced value that cannot be replaced."""
        self.returned, self.structure = _call(self.lifted, self.run.inputs(values))
        self.leaves = _without_handles(self.returned)
        pass_outwards(self.run)
        return _hides_traced(self.leaves)

    def costly_parts(self) -> dict[int, Any]:
        """By id, the captured objects that later calls should skip, because the search cost more than the run."""
        work = self.run.ops / 2 + 8 * self.run.entries / BYTES_PER_COST
        if self.lifted.cost <= LARGE + work:
            return {}
        # A solver searches its own function for traced values. In a rerun it would miss the skipped ones.
        lifts = bool(self.run.unread - {_Again})
        return {
            id(part.owner): part.owner
            for part in self.lifted.large
            if all(not lifts and usable_later(x) for x in part.values)
            and all(same_bits(x, kept) for x, kept in part.arrays)  # If it wrote to one, a rerun needs a copy.
        }

    def take_back(self, call: tuple[Any, ...]) -> None:
        """Undo this run's writes. Raise if a second trial then differs, since some state was not restored."""
        self.lifted.undo()
        second = _Trial(call, {})
        wrote = second.lifted.undo()
        if wrote if self.run.partial else second.run.history != self.run.history:
            raise TracingError(_CHANGED)

    def results(self) -> Any:
        """What the function returned, recorded as one op whose rules run the function again."""
        lifted, run, leaves = self.lifted, self.run, self.leaves
        lifted.settle()
        origins = _origins(run, leaves)
        leaves = [y.primal if run.owns(y) else y for y in leaves]
        if origins:
            again = _Again(_run_again, lifted, run.saved, run.found_at, origins)
            operands = [*(live(leaves[i]) for i in origins), *lifted.values, *run.found]
            kw = {"run": again, "count": len(origins), "origins": tuple(origins.values())}
            for i, y in zip(origins, bind(recompute.spec, operands, kw), strict=True):
                leaves[i] = y
        pairs = zip(self.returned, leaves, strict=True)
        return self.structure.build(labelled_like(old, hold(x)) if isinstance(x, Traced) else x for old, x in pairs)


def _origins(run: Run, leaves: list[Any]) -> dict[int, int]:
    """By position, the origins of the results that have derivatives."""
    return {i: y.origin for i, y in enumerate(leaves) if run.owns(y) and not y.constant}


def _run_again(lifted: Lifted, saved: Any, found_at: dict[int, int], origins: dict[int, int], *values: Value) -> Values:
    """The results that have derivatives, from the lifted values and then those that the first run found."""
    count = len(lifted.values)

    def rerun() -> tuple[Run, list[Any]]:
        run = Rerun(lifted.skipped, saved, {key: values[count + i] for key, i in found_at.items()})
        try:
            return run, run.while_open(lambda: _without_handles(_call(lifted, run.inputs(values[:count]))[0]))
        except (LookupError, StopIteration) as error:  # What the first run read is no longer there.
            raise TracingError(_CHANGED) from error

    run, leaves = rerun()
    found = _origins(run, leaves)
    if found != origins and run.met_kink:  # At a tie the check traces the indices of a sort, which takes other ops.
        found = without_checks(lambda: _origins(*rerun()))
    if found != origins:
        raise TracingError(_CHANGED)
    return [leaves[i].primal for i in origins]


def _checkpointed(f: Function, /, *args: Any, **kw: Any) -> Any:
    notes = _notes(f)
    if (result := HOOKS.checkpoint(f, args, kw, notes is not None)) is not NotImplemented:
        return result
    if notes is None:
        return f(*args, **kw)
    call = f, args, tuple(kw.items())
    trial = _Trial(call, notes.skip)
    if not trial.usable:
        trial.take_back(call)
        notes.failures += 1
        return f(*args, **kw)
    notes.failures = 0
    notes.skip |= trial.costly_parts()
    return trial.results()


def checkpoint(f: Function) -> Function:
    """`f`, with its intermediate values recomputed in the reverse sweep instead of stored.

    This trades a second run of `f` for memory. `f` may capture traced values. It must compute the
    same thing each time, and return what it computes instead of storing it elsewhere.

    Examples
    --------
    >>> import owlad
    >>> print(owlad.grad(checkpoint(lambda x: np.sin(x) ** 2))(0.5).round(6))
    0.841471
    """
    return transformed("checkpoint", _checkpointed, f)
