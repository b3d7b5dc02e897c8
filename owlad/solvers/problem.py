"""A solver's problem, and the larger problem whose solution is the Taylor terms of the first one's.

If y′ = f(y, p), and p is a power series in ε, then the terms of y solve another ODE, whose
right-hand side is the terms of f. The same holds for a root and for an integral. So each solver
needs only a `Method` on plain arrays, and `solvers.ops` derives every mode and order from that.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from owlad.core.spec import Function, Value, Values
from owlad.modes.batch import Batch, Flags, batch_size, map_items
from owlad.modes.forward import push_forward
from owlad.modes.reverse import Pullback
from owlad.modes.taylor import expand
from owlad.transforms.capture.lift import restrict
from owlad.transforms.capture.provenance import HoldsFunction
from owlad.transforms.directions import in_blocks, units


class Method:
    """How one kind of problem is solved.

    Operands that are flagged in `batched` hold many directions of differentiation along a first
    axis. If any is flagged, every result has that axis too.
    """

    verifies = False  # It calls the problem's `verify` itself, and only before it runs the user's function.

    def prefers_forwards(self, derivatives: int, order: int) -> bool:
        """Whether solving for this many derivatives of up to this order, with the solution, is quicker than `pull`."""
        return False

    def seeds_instead(self, args: Values, directions: int) -> tuple[int, ...] | None:
        """The solution's shape, if a `pull` for each of its entries is quicker than this many first derivatives."""
        return None

    def solve(self, problem: "Problem", args: Values, batched: Flags) -> Values:
        """The solution: one array, followed by its Taylor terms if the problem has been expanded."""
        raise NotImplementedError

    def pull(self, problem: "Problem", args: Values, batched: Flags, wanted: Sequence[int]) -> Values:
        """The adjoints of the `wanted` operands. `args` ends with an adjoint for each result.

        A method whose operands are never differentiated does not need it.
        """
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class Problem(HoldsFunction):
    """A method, and the function ``f(t, *states, *parameters) -> list`` that it works on.

    The operands come in three groups. The first `settings` of them have no derivatives, like an ODE's
    output times. The next `states` are the initial values of the unknowns. The rest are parameters.

    Attributes
    ----------
    ranks
        The number of axes of each operand. Any before those are batch axes.
    posed
        The positions of the original problem's operands. The others are their Taylor terms.
    origin
        The original problem's function.
    verify
        Raises if the user's function no longer computes what it did.
    order
        The total order to which the original problem has been expanded.
    expansions
        The order of each expansion, and the number of terms that it gave each of the function's operands.
    """

    method: Method
    f: Function
    settings: int
    states: int
    ranks: tuple[int, ...]
    posed: tuple[int, ...]
    origin: Function
    verify: Callable[[], None]
    order: int = 0
    expansions: tuple[tuple[int, tuple[int, ...]], ...] = ()

    def __repr__(self) -> str:
        return type(self.method).__name__.strip("_").lower()

    def sample(self, operands: Values, draw: Function) -> Values:
        unbatched = [(operands[i], self.ranks[i]) for i in self.posed[self.settings :]]
        return self.origin(draw((), float), *[draw(x.shape[x.ndim - rank :], x.dtype) for x, rank in unbatched])

    def expanded(self, order: int, args: Values, terms: dict[int, Values]) -> "Expanded":
        """The problem for the terms up to `order`, given those of some operands."""
        states = range(self.settings, self.settings + self.states)
        terms = {i: constant(args[i], order, self.ranks[i]) for i in states} | terms
        groups = [terms.get(i, [args[i]]) for i in range(len(self.ranks))]
        starts = np.cumsum([0, *map(len, groups)]).tolist()
        counts = tuple(len(group) for group in groups[self.settings :])
        problem = replace(
            self,
            f=_terms_of(self.f, order, counts),
            expansions=(*self.expansions, (order, counts)),
            states=self.states * (order + 1),
            ranks=tuple(rank for rank, group in zip(self.ranks, groups, strict=True) for _ in group),
            posed=tuple(starts[i] for i in self.posed),
            order=self.order + order,
        )
        return Expanded(problem, [x for group in groups for x in group], starts)

    def with_origin(self, origin: Function) -> "Problem":
        """The same problem, with another function that computes what the original one does."""
        f = origin
        for order, counts in self.expansions:
            f = _terms_of(f, order, counts)
        return replace(self, f=f, origin=origin)

    def slopes(self, t: Any, values: Values, batched: Flags) -> Values:
        """The function's results, at states and parameters that may hold batches."""
        return mapped(partial(self.f, t), values, batched)

    def adjoints(self, t: Any, values: Values, batched: Flags, wanted: Collection[int]) -> Values:
        """The adjoints of the function's `wanted` operands. `values` ends with those of its results."""
        count = len(self.ranks) - self.settings
        places = [i - self.settings for i in wanted]

        def pull(*xs: Value) -> list[Value]:
            restricted = restrict(partial(self.f, t), xs[:count], places)
            return Pullback(restricted, [xs[i] for i in places])(xs[count:], last=True)

        return mapped(pull, values, batched)

    def state_flags(self, batched: Flags) -> list[bool]:
        """Which states hold a batch: never the first, which is the solution itself, but its Taylor terms may."""
        return [False, *[any(batched[: len(self.ranks)])] * (self.states - 1)]

    def parameters(self, args: Values) -> list[Value]:
        """The original problem's parameters."""
        return [args[i] for i in self.posed if i >= self.settings + self.states]

    def jacobian(self, t: Any, state: Value, args: Values) -> np.ndarray:
        """The original problem's ∂f/∂state, as a real matrix whose entries are ordered as by `join`."""
        parameters = self.parameters(args)
        directions, count = units([join([state])])

        def column(direction: Value) -> list[Value]:
            if state.dtype.kind == "c":
                direction = direction[::2] + 1j * direction[1::2]
            return push_forward(lambda y: self.origin(t, y, *parameters), [state], [direction.reshape(state.shape)])[1]

        return join(in_blocks(column, directions, range(count))).reshape(count, count).T


@dataclass
class Expanded:
    """An expanded problem and its operands. The Taylor terms of the old operand i begin at ``args[starts[i]]``."""

    problem: Problem
    args: list[Value]
    starts: list[int]


def constant(x: Value, order: int, rank: int) -> list[Value]:
    """The Taylor terms of a constant operand."""
    return [x, *[np.zeros(x.shape[x.ndim - rank :], x.dtype)] * order]


def _terms_of(f: Function, order: int, counts: Sequence[int]) -> Function:
    """The function from the Taylor terms of `f`'s operands to those of its results. `counts` has 1 for a constant."""

    def terms_of_f(t: Any, *values: Value) -> list[Value]:
        rest = iter(values)
        groups = [[next(rest) for _ in range(count)] for count in counts]
        series = [group for group in groups if len(group) > 1]

        def along(*traced: Value) -> list[Value]:
            given = iter(traced)
            return f(t, *[next(given) if len(group) > 1 else group[0] for group in groups])

        if order > 1:
            return [term for terms in expand(along, series, order) for term in terms]
        pairs = push_forward(along, [group[0] for group in series], [group[1] for group in series])
        return [term for pair in zip(*pairs, strict=True) for term in pair]

    return terms_of_f


def mapped(f: Function, values: Values, batched: Flags) -> Values:
    """The results of `f`, stacked over the batch if there is one."""
    return map_items(f, values, batched, Batch(batch_size(values, batched))) if any(batched) else f(*values)


def lead_of(args: Values, batched: Flags) -> tuple[int, ...]:
    """The results' leading shape: the size of the batch, or () if there is none."""
    return (batch_size(args, batched),) if any(batched) else ()


def blank(x: Value, flag: bool, lead: tuple[int, ...]) -> np.ndarray:
    """Zeros with the dtype of `x`, and its shape with `lead` in place of any batch axis."""
    return np.zeros(lead + x.shape[flag:], x.dtype)


def join(blocks: Values) -> np.ndarray:
    """Double-precision arrays as one new real vector, with a complex entry as two real ones."""
    return np.concatenate([np.ravel(x).view(np.float64) for x in blocks])


def split(vector: np.ndarray, like: Values) -> list[Value]:
    """The arrays that `join` made into `vector`, or into each of its rows."""
    blocks, start = [], 0
    for x in like:
        stop = start + x.nbytes // 8
        blocks.append(vector[..., start:stop].copy().view(x.dtype).reshape(vector.shape[:-1] + x.shape)[()])
        start = stop
    return blocks
