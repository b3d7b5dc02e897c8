"""Run a jitted function inside a transform, as one op whose derivatives are compiled too.

That only ever saves time. Wherever the op could differ from the function itself, the function runs instead, and the
transform sees each of its ops: if it captures traced values, changes any state, or meets a kink or a NaN.
"""

import contextlib
import math
from collections.abc import Hashable, Sequence
from contextvars import Context
from typing import Any, NamedTuple

import numpy as np

from owlad.arrays.conversion import value_of
from owlad.arrays.handles import Array, Scalar
from owlad.compiler.api.calls import PythonCall
from owlad.compiler.api.guards.randomness import random_states
from owlad.compiler.api.guards.search import Search
from owlad.compiler.api.guards.state import Guard
from owlad.compiler.api.recording import Recording, record_call
from owlad.compiler.api.reruns import ERRORS_OF_OPS, Errors, final_errors, is_short
from owlad.compiler.api.signatures import Arguments, quick_signature, split
from owlad.compiler.api.steep_operands import follow_infinite_slope
from owlad.compiler.api.variants import MAX_SIGNATURES, MAX_VARIANTS, Entry, State, States
from owlad.compiler.flow.bodies import example_of
from owlad.compiler.flow.kinks import Avoided
from owlad.compiler.flow.ops import apply
from owlad.compiler.graph.blocks import Call, all_nodes
from owlad.compiler.graph.nodes import GuardError
from owlad.compiler.graph.passes import optimise
from owlad.compiler.graph.record import JIT_BACKEND
from owlad.core.effects import EFFECTS_BARRED
from owlad.core.hooks import WATCHER
from owlad.core.level import Layer, Level, open_levels, peek
from owlad.core.spec import Function, Value, Values
from owlad.errors import ArgumentTypeError
from owlad.kinks.checks import COLLECTOR, order_of
from owlad.modes.batch import Batch
from owlad.modes.forward import Forward
from owlad.modes.reverse import Tape
from owlad.modes.taylor import Taylor
from owlad.tracing.layers import levels_of
from owlad.tracing.ties import MAY_TIE
from owlad.transforms.arguments import name_of, release
from owlad.transforms.capture.saved_state import SavedState
from owlad.transforms.trees import Structure

AS_PYTHON = object()
"""The answer that the function itself must run."""

_MODES = (Forward, Tape, Taylor, Batch)
_HANDLES = frozenset({Scalar, Array})
_FLAT = _HANDLES | {float, np.float64, np.ndarray}


class _Path(NamedTuple):
    """One path through the function. If it `chooses`, it has an op such as `maximum`.

    Unless it `is_short`, a NaN is no reason to run the function itself. Nor is one of its `final_errors`.
    """

    form: Call
    results: Structure
    chooses: bool
    is_short: bool
    final_errors: Errors


class AsOp:
    """The graphs of one jitted function, for calls inside a transform."""

    def __init__(self, f: Function, backend: str, static: Sequence[int]) -> None:
        self.f, self.backend, self.static = f, backend, static
        self._states: dict[Hashable, States] = {}
        self._flat_calls: dict[Hashable, Arguments] = {}
        self._is_impure = False

    def call(self, args: tuple[Any, ...], kw: dict[str, Any]) -> Any:
        """``f(*args, **kw)``, or AS_PYTHON."""
        levels = open_levels()
        if self._is_impure or WATCHER.get() or any(type(level) not in _MODES or level.in_step for level in levels):
            return AS_PYTHON
        try:
            arguments = self._split(args, kw)
        except ArgumentTypeError:
            return AS_PYTHON
        values = list(map(value_of, arguments.values))
        if not _suit_an_op(values, levels) or (state := self._state(arguments)) is None:
            return AS_PYTHON
        order = min(order_of(levels), 2)  # All higher orders avoid the same kinks.
        if (entry := state.entry((order, arguments.signature))) is None:
            return AS_PYTHON
        for path in entry.variants:
            with contextlib.suppress(GuardError):
                return _apply(path, values)
        if path := self._new_path(entry, arguments, values, order):
            with contextlib.suppress(GuardError):
                return _apply(path, values)
        return AS_PYTHON

    def _split(self, args: tuple[Any, ...], kw: dict[str, Any]) -> Arguments:
        """As `split`. A call with only floats and arrays, traced or not, is sorted once for each signature."""
        if kw or self.static or not _FLAT.issuperset(map(type, args)):
            return split(args, kw, self.static)
        key = tuple([(x.shape, x.dtype) if type(x) in _HANDLES else quick_signature((x,)) for x in args])
        if (known := self._flat_calls.get(key)) is not None:
            return known._replace(values=[value_of(x) if type(x) in _HANDLES else x for x in args], leaves=list(args))
        arguments = split(args, kw, ())
        if len(arguments.values) == len(args) and len(self._flat_calls) < MAX_SIGNATURES:
            self._flat_calls[key] = arguments._replace(values=[], leaves=[])
        return arguments

    def _new_path(self, entry: Entry, arguments: Arguments, values: Values, order: int) -> Any:
        """Record the path that these values take, and add it to the entry. None if there is no new one to try."""
        if entry.is_closed:
            return None
        path = Context().run(self._record, arguments, values, order)
        entry.recordings += 1
        entry.is_closed = path is None or entry.recordings >= MAX_VARIANTS
        if path is None or path in entry.variants:
            return None
        entry.variants = (path, *entry.variants)
        return path

    def _state(self, arguments: Arguments) -> State | None:
        """The state of all that the function reads; None if that changes too often, or is traced."""
        if arguments.kinds not in self._states and len(self._states) >= MAX_SIGNATURES:
            return None
        states, roots = self._states.setdefault(arguments.kinds, States()), (self.f, *arguments.objects)
        if (state := states.find(roots)) is None and not states.are_short_lived():
            search = Search(roots, [""] * len(roots))
            if search.met_traced or search.may_vary or search.makes_unseeded_generator:
                self._is_impure = True
                return None
            states.add(state := State(Guard(search)))
        if state is not None:
            state.calls += 1
        return state

    def _record(self, arguments: Arguments, values: Values, order: int) -> Any:
        """The path that the function takes on these values, or None. It runs where no transform can see it."""
        roots = (self.f, *arguments.objects)
        search, saved = Search(roots, [""] * len(roots)), SavedState(roots)
        guard, generators, call = Guard(search), random_states(search.generators), PythonCall(self.f, arguments)
        examples = [example_of(x) if isinstance(x, Layer) else x for x in values]
        pinned = {i for i, x in enumerate(examples) if type(x) in search.exact_types}

        def is_pure() -> bool:
            return random_states(search.generators) == generators and guard.is_only_filled(roots)

        owner = None if self.backend == "cuda" else roots
        EFFECTS_BARRED.set(True)
        COLLECTOR.set(Avoided(order))
        MAY_TIE.set([])
        JIT_BACKEND.set(self.backend)
        np.seterr(all="ignore")
        recording: Recording | None = None
        with contextlib.suppress(Exception):  # The function itself will raise it again, if the fault is its own.
            recording = record_call("jit", name_of(self.f), call, examples, pinned, is_pure, call.as_arrays, owner)
        self._is_impure |= not is_pure()
        if recording is None or self._is_impure or not recording.faithful or call.wrote or call.finishers:
            saved.restore()
            return None
        if order and MAY_TIE.get():  # The slope of traceable code is checked at a tie, which a graph would hide.
            return None
        if order and any(isinstance(values[i], Layer) for i in recording.fixed_order):
            return None
        specs = {node.spec for node in all_nodes(recording.listing)}
        if any(spec.effect or spec.ragged or (spec.laws.transparent and spec.push) for spec in specs):
            return None
        form = Call(optimise(recording.listing), self.backend)
        chooses = any(spec.choice for spec in specs)
        return _Path(form, recording.outputs, chooses, is_short(form.graph), final_errors(form.graph, search))


def _suit_an_op(values: Values, levels: Sequence[Level]) -> bool:
    """Whether some operands are traced, all by these levels, and none needs the care of the function's own ops."""
    traced = [x for x in values if isinstance(x, Layer)]
    if not traced or any(level not in levels for x in traced for level in levels_of(x)):
        return False
    return _are_finite(traced) and not follow_infinite_slope(traced)


def _apply(path: Any, values: Values) -> Any:
    """The result of one path, or AS_PYTHON. It raises `GuardError` if the values take another."""
    try:
        results = apply(path.form, values)
    except GuardError:
        raise
    except path.final_errors:
        raise
    except ERRORS_OF_OPS:  # The function may catch what its op raised.
        return AS_PYTHON
    if (path.is_short and not _are_finite(results)) or (path.chooses and _may_be_clipped(results)):
        return AS_PYTHON
    return path.results.build(map(release, results))


def _are_finite(values: Values) -> bool:
    """Whether there is no NaN or infinity, which only the function's own ops can keep out of other entries."""
    return all(map(_is_finite, map(peek, values)))


def _is_finite(x: Value) -> bool:
    return math.isfinite(x) if isinstance(x, float) else np.isfinite(x).all()


def _may_be_clipped(results: Sequence[Value]) -> bool:
    """Whether forward mode may need to know that an entry is constant: see infinities/constant_entries.py."""
    is_forward = any(type(level) in (Forward, Taylor) for level in open_levels())
    return is_forward and any(np.isin(peek(y), (-1, 0, 1)).any() for y in results if y.dtype.kind == "f")
