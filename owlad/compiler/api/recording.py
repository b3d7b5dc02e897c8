"""Record one call of a user's function, with stand-ins for its numbers. `jit` and `trace` share this."""

import hashlib
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from owlad.arrays.handles import Scalar
from owlad.compiler.api.stand_ins import NumPyNumber, PythonNumber
from owlad.compiler.graph.nodes import Listing, Node
from owlad.compiler.graph.record import Recorder, record
from owlad.core.effects import EFFECT_LOG, EffectLog
from owlad.core.spec import Function, Value
from owlad.errors import CompileError
from owlad.modes.snapshots import constant_key
from owlad.transforms.arguments import TypedCall
from owlad.transforms.trees import Structure


class Recording(NamedTuple):
    """A call's graph and its results. It is not `faithful` if the function caught an op's exception."""

    listing: Listing
    results: list[Value]
    outputs: Structure
    faithful: bool
    originals: dict[Node, np.ndarray]
    pinned: Collection[int]

    def digest(self) -> Hashable:
        """A value that two recordings share only if their graphs are the same."""
        numbers = {node: i for i, node in enumerate([*self.listing.inputs, *self.listing.nodes])}
        nodes = [
            (node.spec, *map(numbers.get, node.args), constant_key(node.kw), _constant_digest(node.value))
            for node in self.listing.nodes
        ]
        return (*nodes, *map(numbers.get, self.listing.outputs), self.outputs)


def _constant_digest(x: Value) -> Hashable:
    if type(x) is np.ndarray:
        return x.shape, x.dtype, hashlib.sha256(x.tobytes()).digest()
    if hasattr(x, "nnz"):
        return tuple(map(_constant_digest, (x.data, x.indices, x.indptr)))
    return constant_key(x)


def name_of(f: Function) -> str:
    """What to call a function in a graph."""
    return str(getattr(f, "__name__", type(f).__name__))


def integer_places(values: Sequence[Value]) -> set[int]:
    """The positions of the Python and NumPy integers among `values`."""
    return {i for i, x in enumerate(values) if type(x) is int or isinstance(x, np.integer)}


def record_call(
    transform: str,
    name: str,
    f: Function,
    values: Sequence[Value],
    pinned: Collection[int],
    may_repeat: Callable[[], bool],
) -> Recording:
    """Record ``f(*values)``. The numbers at the positions `pinned` are passed as they are, under a guard.

    Compiled code, such as NumPy's for a seed, takes no stand-in for an int. So if the call raises, and
    `may_repeat` says that it has changed nothing, it is made once more with every integer pinned.
    """
    log = EFFECT_LOG.get() or EffectLog()
    token = EFFECT_LOG.set(log)
    try:
        try:
            return _record(transform, name, f, values, pinned)
        except Exception as error:
            everything = {*pinned, *integer_places(values)}
            if isinstance(error, (CompileError, Warning)) or len(everything) == len(pinned) or not may_repeat():
                raise
        log.rewind()
        return _record(transform, name, f, values, everything)
    finally:
        EFFECT_LOG.reset(token)


def _record(transform: str, name: str, f: Function, values: Sequence[Value], pinned: Collection[int]) -> Recording:
    # A graph from `trace` may be batched or exported, so it does plain 64-bit arithmetic, with no guards of its own.
    guarded = transform == "jit"

    def stand_in(i: int, x: Value) -> Value:
        if type(x) is not Scalar or x.dtype.kind == "c" or (x.dtype.kind == "f" and not guarded):
            return x
        number = PythonNumber(x.primal, guarded) if x.primal.weak else NumPyNumber(x.primal)
        return number.pin() if i in pinned else number

    def with_stand_ins(*handles: Value) -> Any:
        return f(*[stand_in(i, x) for i, x in enumerate(handles)])

    call, level = TypedCall(transform, with_stand_ins, values, argnums=range(len(values))), Recorder()
    listing, results, faithful = record(name, call, values, level)
    # The level lives on for as long as the user keeps any value that it traced.
    originals, level.originals = level.originals, {}
    return Recording(listing, results, call.outputs, faithful, originals, pinned)
