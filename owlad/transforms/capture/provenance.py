"""A level that notes how each value of a checkpointed function was computed, so that two runs can be compared.

Equal results do not prove that two runs have the same derivative: ``k * sin(t)`` is 0 at k = 0, whatever t is.
So each value carries an *origin*, a hash of its op, keywords and constant operands and of its other operands' origins.
Work that does not reach a result, such as logging, is in no result's origin.
"""

import enum
from collections import Counter
from contextvars import copy_context
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.sparse.linalg import SuperLU

from owlad.core.broadcasting import is_inexact
from owlad.core.level import OPEN_LEVELS, Level, live, open_levels
from owlad.core.spec import Function, Keywords, Spec, Value, Values
from owlad.errors import TracingError
from owlad.kinks.sides import KEEP_MAIN, NUDGE, STRETCH, WIDEN
from owlad.maths.ops.comparisons import detach
from owlad.modes.reverse import Tape
from owlad.tracing.constants.checksums import checksum
from owlad.tracing.constants.copies import snapshot, sparse_parts
from owlad.tracing.traced import Traced

_BYTES_PER_SAVED = 128  # What a saved operand costs besides its entries.


def fingerprint(x: Any, unread: set[type]) -> Any:
    """A hashable summary of a constant. An object that is not data gives only its type, which is added to `unread`."""
    if isinstance(x, (np.ndarray, np.generic)) and not x.dtype.hasobject:
        return x.dtype, x.shape, checksum(np.asarray(x), any_address=True)
    if x is None or isinstance(x, (int, float, complex, slice, range)):
        return repr(x)  # Python gives -1 and -2 one hash.
    if isinstance(x, (tuple, list)):
        return tuple([fingerprint(item, unread) for item in x])
    if isinstance(x, dict):
        return fingerprint(list(x.items()), unread)
    if isinstance(x, (str, bytes, np.dtype, enum.Enum)):
        return x
    if issparse(x):
        return x.shape, fingerprint(sparse_parts(x), unread)
    if isinstance(x, SuperLU):
        return fingerprint((x.L, x.U, x.perm_r, x.perm_c), unread)
    if isinstance(x, type):
        return x.__qualname__
    unread.add(type(x))
    return type(x).__qualname__


class HoldsFunction:
    """An op's keyword that holds a user's function. Two runs compare that function's results at a fixed point."""

    def sample(self, operands: Values, draw: Function) -> Values:
        """The function's results on arguments made by ``draw(shape, dtype)``. The op's `operands` give the shapes."""
        raise NotImplementedError


def _sample(keyword: HoldsFunction, operands: Values) -> Any:
    """The function's result at a fixed point that has no zeros, or None if it fails there."""
    rng = np.random.default_rng(0)
    OPEN_LEVELS.set(())  # The caller gives this a context of its own.
    try:
        with np.errstate(all="ignore"):
            results = keyword.sample(operands, lambda shape, dtype: np.asarray(rng.uniform(0.5, 1, shape), dtype)[()])
            return [y.astype(np.complex64) for y in results]  # A warm start may change the last digits.
    except Exception:
        return None


class Tracked(Traced):
    """A value that a checkpointed function has computed from its inputs. A `constant` one has no derivative."""

    __slots__ = ("constant", "level", "origin", "primal")

    def __init__(self, primal: Value, level: Level, origin: int, constant: bool = False) -> None:
        self.primal, self.level, self.origin, self.constant = primal, level, origin, constant


class Run(Level):
    """One run of a checkpointed function.

    The run is `partial` if `Lifted` skipped a large object that the function captures. The values in that object are
    neither lifted nor copied. So the first run saves each op's untracked operands, and a later run uses those.

    Attributes
    ----------
    saved
        The plain operands that were saved, each under a hash of its op and its position.
    needs_tape
        Whether the function did something that a rerun could not repeat.
    met_kink
        Whether an op was checked at a kink.
    unread
        The types of the constants that `fingerprint` could not look inside, such as a solver's function.
    ops, entries, history
        The number of ops so far, the size of their operands, and a hash of them all.
    """

    def __init__(self, partial: bool, saved: dict[int, Value]) -> None:
        super().__init__()
        self.partial, self.saved = partial, saved
        self.needs_tape = self.met_kink = False
        self.unread: set[type] = set()
        self.ops = self.entries = self.history = 0
        self.notes: dict[Any, Any] = {}  # For the checkpoints that are nested in this one.
        self._repeats: Counter[int] = Counter()

    def close(self, outside: tuple[Level, ...]) -> None:
        self.notes.clear()
        self._repeats.clear()
        super().close(outside)

    def inputs(self, values: Values) -> list[Tracked]:
        """Start tracking the values that were lifted from the function and its arguments."""
        return [Tracked(x, self, i) for i, x in enumerate(values)]

    def apply(self, spec: Spec, args: Any, kw: Keywords) -> Value:
        if spec in (NUDGE, STRETCH, WIDEN, KEEP_MAIN):  # Only a rerun checks kinks with these, so they keep the origin.
            self.met_kink = True
            out, x = self.lower(spec, [x.primal if self.owns(x) else x for x in args], kw), args[0]
            return self._track(out, x.origin, x.constant) if self.owns(x) else out
        primals, origins, outside, constant = list(args), [], [], True
        for i, x in enumerate(args):
            if type(x) is Tracked and x.level is self:
                primals[i], constant = x.primal, constant and x.constant
                origins.append((i, x.origin))
            else:
                outside.append(i)
            self.entries += getattr(x, "size", 0)
        origin = hash((spec.label, fingerprint(kw, self.unread) if kw else None, *origins))
        if outside and self.partial:  # y * rows[0] and y * rows[1] need different keys.
            self._repeats[origin] += 1
            origin = hash((origin, self._repeats[origin]))
        for i in outside:
            primals[i], traced = self.outside_operand(hash((origin, i)), primals[i])
            origin, constant = (
                hash((origin, i, None if traced else fingerprint(primals[i], self.unread))),
                constant and not traced,
            )

        out, constant = self.lower(spec, primals, kw), constant or spec.push is None
        for x in kw.values():
            if isinstance(x, HoldsFunction):
                origin = hash((origin, fingerprint(copy_context().run(_sample, x, primals), self.unread)))
        self.ops, self.history = self.ops + 1, self.history + origin
        if isinstance(out, tuple):
            return tuple(self._track(x, hash((origin, i)), constant) for i, x in enumerate(out))
        return self._track(out, origin, constant)

    def _track(self, x: Value, origin: int, constant: bool) -> Value:
        """Wrap an op's result. One with no derivative is returned as it is, unless vmap or jit is tracing it."""
        constant = constant or not is_inexact(x)
        return x if constant and not isinstance(x, Traced) else Tracked(x, self, origin, constant)

    def outside_operand(self, key: int, x: Value) -> tuple[Value, bool]:
        """What to use for an operand that this level does not track, and whether it was traced in the first run."""
        raise NotImplementedError

    def lift(self, x: Value) -> Value:
        self.needs_tape = True
        raise TracingError("checkpoint: a function with an effect cannot be run again.")

    def outlived(self, x: Value) -> Value:
        if x.constant or not any(isinstance(level, Tape) and level.tag < self.tag for level in open_levels()):
            return x.primal
        raise TracingError(
            "checkpoint: a value was stored outside the function, where it has no derivative. Return it instead."
        )


class FirstRun(Run):
    """The run without derivatives. A partial one saves every traced operand from outside, and `room` bytes of others.

    `found` lists those traced operands without repeats, and `found_at` maps an operand's key to its index there.
    """

    def __init__(self, partial: bool, room: int) -> None:
        super().__init__(partial, {})
        self.found: list[Value] = []
        self.found_at: dict[int, int] = {}
        self._room = room if partial else 0
        self._positions: dict[int, int] = {}

    @property
    def order(self) -> int:
        """A solver with traced limits chooses its ops by the order, which a rerun changes. So it needs the tape."""
        self.needs_tape = True
        return 1

    def meet(self, x: Value) -> None:
        """Note a traced value from outside. Only a partial run expects one."""
        self.needs_tape |= not (self.partial and usable_later(x))

    def outside_operand(self, key: int, x: Value) -> tuple[Value, bool]:
        if isinstance(x := live(x), Traced):
            self.meet(x)
            self.found_at[key] = self._positions.setdefault(id(x), len(self.found))
            if self.found_at[key] == len(self.found):
                self.found.append(x)
            return detach(x), True
        if (size := getattr(x, "nbytes", 0) + _BYTES_PER_SAVED) <= self._room and not issparse(x):
            self._room -= size
            self.saved[key] = snapshot(x) if type(x) is np.ndarray else x
        return x, False


class Rerun(Run):
    """A later run. `found` maps the key of each traced operand from outside to the value that replaces it."""

    def __init__(self, partial: bool, saved: dict[int, Value], found: dict[int, Value]) -> None:
        super().__init__(partial, saved)
        self._found = found

    def close(self, outside: tuple[Level, ...]) -> None:
        self._found = {}
        super().close(outside)

    def outside_operand(self, key: int, x: Value) -> tuple[Value, bool]:
        return (self._found[key], True) if key in self._found else (live(self.saved.get(key, x)), False)


def usable_later(x: Value) -> bool:
    """Whether `x` can still be computed with during the sweep. A batch cannot, once its vmap has returned."""
    oldest = min((level.tag for level in open_levels() if isinstance(level, Tape)), default=0)
    while isinstance(x, Traced):
        if x.level.tag > oldest and (isinstance(x.level, Run) or not x.level.differentiates):
            return False
        x = x.primal
    return True
