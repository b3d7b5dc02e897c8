"""Record one call of a user's function, with stand-ins for its numbers. `jit` and `trace` share this."""

import contextlib
import functools
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from owlad.compiler.api.calls import finish
from owlad.compiler.flow.stand_ins import stand_in
from owlad.compiler.graph.digests import digest
from owlad.compiler.graph.nodes import Listing, Node
from owlad.compiler.graph.postponed import CAREFUL, carefully
from owlad.compiler.graph.record import Original, Recorder, record
from owlad.compiler.plain.conversion import converting
from owlad.core.effects import EFFECT_LOG, EffectLog
from owlad.core.hooks import Source
from owlad.core.level import peek
from owlad.core.spec import Function, Value
from owlad.errors import CompileError
from owlad.maths.ops.matmul import LARGE_PRODUCTS, matmul
from owlad.tracing.constants.copies import COPY_LIMIT
from owlad.transforms.arguments import TypedCall, release
from owlad.transforms.trees import Structure


class Recording(NamedTuple):
    """A call's graph and its results.

    Attributes
    ----------
    faithful
        False if the function caught an error, since the graph then has no guard for the branch that it took.
    originals
        For each large constant of the graph, the array that it was copied from.
    pinned
        The positions of the numbers that the function was given as they are.
    unrolled
        For each loop that ran as Python, why it was not recorded as one op.
    fixed_order
        The positions of the inputs in which the graph cannot be differentiated: see tracing/orders.py.
    """

    listing: Listing
    results: list[Value]
    outputs: Structure
    faithful: bool
    originals: dict[Node, Original]
    pinned: Collection[int]
    unrolled: dict[Source, str]
    fixed_order: Sequence[int]

    def returned(self, finishers: dict[int, Function]) -> Any:
        """The results, as the function returned them."""
        return self.outputs.build(finish([release(peek(y)) for y in self.results], finishers))

    def digest(self) -> Hashable:
        """A value that two recordings share only if their graphs are the same."""
        return digest(self.listing), self.outputs


def integer_places(values: Sequence[Value]) -> set[int]:
    """The positions of the Python and NumPy integers among `values`."""
    return {i for i, x in enumerate(values) if type(x) is int or isinstance(x, np.integer)}


@contextlib.contextmanager
def effect_log() -> Iterator[EffectLog]:
    """The log of effects in force, or else a new one for this block. After `rewind`, a run repeats no effect."""
    token = EFFECT_LOG.set(log := EFFECT_LOG.get() or EffectLog())
    try:
        yield log
    finally:
        EFFECT_LOG.reset(token)


def record_call(
    transform: str,
    name: str,
    f: Function,
    values: Sequence[Value],
    pinned: Collection[int],
    may_repeat: Callable[[], bool],
    as_arrays: Function = lambda result: result,
    owner: Any = None,
) -> Recording:
    """Record ``as_arrays(f(*values))``. The numbers at the positions `pinned` are passed as they are, under a guard.

    Code that is written in C, such as NumPy's for a seed, takes no stand-in for an int. So if the call raises, and
    `may_repeat` says that it has changed nothing, it is made once more with every integer pinned. Before that,
    it is made with each loop run at once, since the error may be that of a loop which ran later than it was called.

    If there is an `owner`, which leads to the state that `f` can change, plain loops and branches are converted.
    """

    def attempt(pinned: Collection[int]) -> Recording:
        return once(pinned) if owner is None else converting(functools.partial(once, pinned), owner)

    def once(pinned: Collection[int]) -> Recording:
        log.position = start
        call, level = _StandInCall(transform, f, values, pinned, as_arrays), Recorder()
        level.nests = owner is not None
        products: list[None] = []
        token = LARGE_PRODUCTS.set(products)
        try:
            listing, results, faithful = record(name, call, values, level)
        finally:
            postponed.append(bool(level.postponed.nodes) and not CAREFUL.get())
            LARGE_PRODUCTS.reset(token)
        # The level lives for as long as the user keeps any value that it traced, so it must not hold these arrays.
        originals, level.originals = level.originals, {}
        if len(products) != sum(map(_is_large_product, listing.nodes)):
            # A rule multiplied by a constant adjoint or tangent, so the graph holds a result that could go stale.
            originals = {node: original._replace(positions=set()) for node, original in originals.items()}
        fixed = _inputs_behind(level.fixed_order, listing)
        return Recording(listing, results, call.outputs, faithful, originals, pinned, level.unrolled, fixed)

    postponed: list[bool] = []
    with effect_log() as log:
        start = log.position
        try:
            return attempt(pinned)
        except Exception as error:
            everything = {*pinned, *integer_places(values)}
            is_hopeless = len(everything) == len(pinned) and not postponed[-1]
            if isinstance(error, (CompileError, Warning)) or is_hopeless or not may_repeat():
                raise
        log.position = start
        if postponed[-1]:
            return carefully(record_call, transform, name, f, values, pinned, may_repeat, as_arrays, owner)
        return attempt(everything)


def _inputs_behind(nodes: set[Node | None], listing: Listing) -> list[int]:
    """The positions of the inexact inputs that these nodes are computed from. None stands for every node."""
    behind = set(nodes)
    for node in reversed(listing.nodes) if nodes else ():
        behind.update(node.args if node in behind else ())
    return [i for i, x in enumerate(listing.inputs) if x.dtype.kind in "fc" and (x in behind or None in behind)]


def _with_stand_ins(f: Function, pinned: Collection[int], guarded: bool, *handles: Value) -> Any:
    return f(*[stand_in(x, i in pinned, guarded) for i, x in enumerate(handles)])


def _is_large_product(node: Node) -> bool:
    if node.spec is not matmul.spec or any(x.dtype is None for x in node.args):
        return False
    return any(x.size * x.dtype.itemsize > COPY_LIMIT for x in node.args)


class _StandInCall(TypedCall):
    """A call in which the function gets a stand-in for each number, and `as_arrays` converts what it returns."""

    def __init__(
        self, transform: str, f: Function, values: Sequence[Value], pinned: Collection[int], as_arrays: Function
    ) -> None:
        # A graph from `trace` may be batched or exported, so it does plain 64-bit arithmetic, with no extra guards.
        call = functools.partial(_with_stand_ins, f, pinned, transform == "jit")
        super().__init__(transform, call, values, argnums=range(len(values)))
        self.as_arrays = as_arrays

    def run(self, values: Sequence[Value]) -> Any:
        return self.as_arrays(super().run(values))
