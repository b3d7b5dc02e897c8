"""Decide how each call of a jitted function runs: as code already compiled, as a new recording, or eagerly."""

import contextlib
import functools
import threading
from collections.abc import Hashable, Sequence
from typing import Any

from scipy.sparse import issparse

from owlad.compiler.api.as_op import AS_PYTHON, AsOp
from owlad.compiler.api.calls import PythonCall, finish
from owlad.compiler.api.guards.probes import Change
from owlad.compiler.api.guards.randomness import random_states
from owlad.compiler.api.guards.search import Search
from owlad.compiler.api.guards.state import Guard
from owlad.compiler.api.infinity_checks import build_with_checks
from owlad.compiler.api.recording import Recording, integer_places, record_call
from owlad.compiler.api.reruns import ERRORS_OF_OPS, final_errors
from owlad.compiler.api.signatures import Arguments, quick_signature, split
from owlad.compiler.api.table_checks import may_trace_tables, record_and_compare
from owlad.compiler.api.tables import TRACE_FROM, entries_of, is_table_class
from owlad.compiler.api.unread import is_unread
from owlad.compiler.api.variants import (
    MAX_FAILED_PROOFS,
    MAX_SIGNATURES,
    MAX_VARIANTS,
    Entry,
    State,
    States,
    Trial,
    Variant,
)
from owlad.compiler.graph.editing import has_nested
from owlad.compiler.graph.nodes import GuardError
from owlad.compiler.graph.postponed import CAREFUL, carefully
from owlad.compiler.graph.record import JIT_BACKEND
from owlad.compiler.plain.calls import resolve
from owlad.compiler.runtime.backends import BACKENDS
from owlad.core.effects import EFFECT_LOG, EffectLog
from owlad.core.hooks import WATCHER, Source
from owlad.core.level import OPEN_LEVELS, running
from owlad.core.spec import Function, Value
from owlad.errors import CompileError, TracingError
from owlad.tracing.callers import warn
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import name_of
from owlad.transforms.trees import LEAF

_NO_VARIANT = object()

_WRITES = (
    "writes into an argument, and the caller will not see the change. "
    "Return the new value instead, or copy the argument first."
)
_MANY_PATHS = (
    f"has taken more than {MAX_VARIANTS} paths through its branches, so it runs eagerly on new ones. Use "
    "np.where in place of `if`, and fixed counts for loops. A number that is printed, or that indexes "
    "a list or a captured array, makes a path for each value: pass such an array as an argument."
)
_CATCHES = (
    "keeps catching an error that a traced value causes, which compiled code cannot do, so those calls run eagerly. "
    "Branch with `if`, and give traced values only to NumPy's and owlad's functions."
)
_KEEPS_CHANGING = (
    "reads {}, which keeps changing, so it runs eagerly until that settles. "
    "Pass what changes as an argument that is traced: a number, a NumPy array, or a dict or a dataclass of them."
)
_DRAWS = "draws random numbers, which compiled code would repeat"
_EVOLVES = "depends on {}, which changes each time that it runs"
_UNREPEATABLE = "{}, so it runs eagerly. Compute such values outside it, and pass them as arguments."


class Dispatcher:
    """A function, and all that has been compiled for it."""

    def __init__(self, f: Function, backend: str, static: Sequence[int]) -> None:
        self.f, self.backend, self.static = f, backend, static
        self.roots = (f,)
        self.as_op = AsOp(f, backend, static)
        self.plain = States()
        """The states for calls whose arguments hold no objects. Those for other calls are `by_kinds`."""
        self.by_kinds: dict[Hashable, States] = {}
        self.traces_tables: bool | None = None
        """Whether the entries of pandas tables are traced. It is None until that has been tried."""
        self.traces_sparse: bool | None = None
        """Likewise for sparse arguments, which are constants until a call brings other entries."""
        self.unrolled: dict[Source, str] = {}
        self.has_effects = False
        self.has_warned_of_writes = False
        self.lock = threading.Lock()

    def call(self, args: tuple[Any, ...], kw: dict[str, Any], log: EffectLog | None = None) -> Any:
        """``f(*args, **kw)``. If a guard fails after an op with an effect has run, the `log` replays that op."""
        if OPEN_LEVELS.get() and running():
            return resolve(self.f)(*args, **kw) if (result := self.as_op.call(args, kw)) is AS_PYTHON else result
        if WATCHER.get():
            return self._eagerly(split(args, kw, self.static))
        if self.has_effects and log is None:
            token = EFFECT_LOG.set(log := EffectLog())
            try:
                return self.call(args, kw, log)
            finally:
                EFFECT_LOG.reset(token)

        # The usual call: plain arrays and numbers, in the same state as last time.
        if (latest := self.plain.states) and not kw and (state := latest[0]).quick_entries:
            entry = state.quick_entries.get(quick_signature(args))
            if entry and state.guard.holds(self.roots):
                state.calls = entry.last_call = state.calls + 1
                result = self._run(entry, args, args, kw, log)
                return self._compile(split(args, kw, ()), args, self.plain, state) if result is _NO_VARIANT else result

        if not self.traces_sparse or log:
            return self._split_and_call(args, kw, log, False)
        with contextlib.suppress(Exception):  # The function may need more of a matrix than a traced one has.
            return self._split_and_call(args, kw, log, True)
        result = self._split_and_call(args, kw, log, False)
        self.traces_sparse = False
        return result

    def _split_and_call(self, args: tuple[Any, ...], kw: Any, log: EffectLog | None, trace_sparse: bool) -> Any:
        arguments = split(args, kw, self.static, bool(self.traces_tables), trace_sparse)
        if any(isinstance(x, Traced) for x in arguments.values):
            return self.f(*args, **kw)
        result = self._find_or_compile(arguments, args, kw, log)
        return arguments.tables.with_real_labels(result) if arguments.tables else result

    def _find_or_compile(self, arguments: Arguments, args: Any, kw: Any, log: EffectLog | None) -> Any:
        states = self._states_for(arguments.kinds) if arguments.kinds else self.plain
        if found := states.find((self.f, *arguments.objects)):
            found.calls += 1
            if entry := found.entries.get(arguments.signature):
                entry.last_call = found.calls
                if (result := self._run(entry, arguments.values, args, kw, log)) is not _NO_VARIANT:
                    return result
        if self.traces_sparse is None and states.states and not found and any(map(issparse, arguments.objects)):
            self.traces_sparse = True
            return self.call(args, kw, log)
        # Tables are traced once a call needs a second state, or at once if they are large or pandas refuses the work.
        if found or not self._has_tables_to_trace(arguments, 0 if states.states else TRACE_FROM):
            try:
                return self._compile(arguments, None if kw else args, states, found)
            except TracingError:
                if not self._has_tables_to_trace(arguments, 0):
                    raise
        self.traces_tables = True
        return self.call(args, kw, log)

    def _has_tables_to_trace(self, arguments: Arguments, size: int) -> bool:
        """Whether an argument is a table of at least `size` entries, and tracing such tables is yet to be tried."""
        tables = [x for x in arguments.objects if is_table_class(type(x)) and x.size >= size]
        return self.traces_tables is None and any(entries_of(x) is not None for x in tables)

    def _states_for(self, kinds: Hashable) -> States:
        if (states := self.by_kinds.get(kinds)) is None:
            states = self.by_kinds[kinds] = States()
            for oldest in list(self.by_kinds)[:-MAX_SIGNATURES]:
                self.by_kinds.pop(oldest, None)
        return states

    def _run(self, entry: Entry, values: Sequence[Value], args: Any, kw: Any, log: EffectLog | None) -> Any:
        """The result of the variant whose branches `values` take, if there is one."""
        variants = entry.variants
        for variant in variants:
            try:
                results = variant.run(*values)
            except GuardError:
                if log:
                    log.rewind()
                continue
            except ERRORS_OF_OPS as error:
                if log or isinstance(error, (CompileError, *variant.final_errors)):
                    raise
                return self._eagerly(split(args, kw, self.static))  # The function may catch what its op raised.
            if variant is not variants[0]:
                with self.lock:
                    entry.prefer(variant)
            return results[0] if variant.results is LEAF else variant.results.build(results)
        return _NO_VARIANT

    def _eagerly(self, arguments: Arguments) -> Any:
        if arguments.tables:
            args, kw = arguments.structure.build(arguments.leaves)
            args = tuple(arguments.static.get(i, x) for i, x in enumerate(args))
            arguments = split(args, kw, self.static)
        result = (call := PythonCall(self.f, arguments)).eagerly()
        self._warn_of_writes(call)
        return result

    def _warn_of_writes(self, call: PythonCall) -> None:
        if call.wrote and not self.has_warned_of_writes:
            self._warn(_WRITES)
            self.has_warned_of_writes = True

    def _warn(self, predicate: str) -> None:
        warn(f"jit: {name_of(self.f)} {predicate}", RuntimeWarning)

    def _roots(self, arguments: Arguments) -> tuple[tuple[Any, ...], list[str]]:
        """The objects from which a guard starts, and their names in a message."""
        names = [f"an argument ({type(x).__name__})" for x in arguments.objects]
        return (self.f, *arguments.objects), [name_of(self.f), *names]

    def _is_worth_recording(self, arguments: Arguments, states: States, state: State | None) -> bool:
        if arguments.signature in states.eager:
            return False
        if state is None:
            return not states.are_short_lived() or self._has_settled(arguments, states)
        if (entry := state.entries.get(arguments.signature)) is None:
            return state.has_room()
        if not entry.is_closed and max(len(entry.variants), entry.caught) >= MAX_VARIANTS:
            entry.is_closed = True
            self._warn(_CATCHES if entry.caught >= MAX_VARIANTS else _MANY_PATHS)
        return not entry.is_closed

    def _has_settled(self, arguments: Arguments, states: States) -> bool:
        roots, paths = self._roots(arguments)
        if not states.has_warned:
            states.has_warned = True
            changes = states.states[0].guard.changes(roots)
            self._warn(_KEEPS_CHANGING.format(next(iter(changes), "a captured value")))
        return states.has_settled(roots, paths)

    def _compile(self, arguments: Arguments, args: tuple[Any, ...] | None, states: States, state: State | None) -> Any:
        """Record the call, and build a variant if that can be trusted. Gives the call's result."""
        if not self._is_worth_recording(arguments, states, state):
            return self._eagerly(arguments)
        (roots, paths), values = self._roots(arguments), arguments.values
        search = Search(roots, paths)
        before, generators = Guard(search), random_states(search.generators)
        changed = {} if state or not states.states else states.states[0].guard.changes(roots)
        state = state or State(before)
        entry = state.entries.setdefault(arguments.signature, Entry(state.calls))

        def has_drawn() -> bool:
            return search.makes_unseeded_generator or random_states(search.generators) != generators

        def may_repeat() -> bool:
            return not has_drawn() and before.is_only_filled(roots)

        # An integer that has changed since it was last pinned may be a step counter, which need not be pinned.
        pinned = {i for i, x in entry.integers.items() if values[i] == x}
        pinned |= {i for i, x in enumerate(values) if type(x) in search.exact_types}
        call = PythonCall(self.f, arguments)

        def record(call: PythonCall = call) -> Recording:
            owner = None if self.backend == "cuda" else roots
            token = JIT_BACKEND.set(self.backend)
            try:
                return record_call("jit", name_of(self.f), call, values, pinned, may_repeat, call.as_arrays, owner)
            finally:
                JIT_BACKEND.reset(token)

        if arguments.tables:
            real, recording = record_and_compare(
                lambda: self._eagerly(arguments), record, lambda: may_repeat() and may_trace_tables(search), call
            )
            if recording is None:
                self.traces_tables = False
                return real
        else:
            recording = record()
        self._warn_of_writes(call)
        self.unrolled |= recording.unrolled
        if recording.pinned:
            entry.integers = {i: values[i] for i in integer_places(values)}
        changes = before.changes(roots)
        after = Search(roots, paths) if changes else search
        if changes and self.traces_sparse is None:  # It may write into its matrix, which must then be the caller's own.
            self.traces_sparse = False

        # If values have changed and the graph has not, the function may not read them at all.
        unread = state.guard.unread or frozenset({*changed, *changes} if changed else ())
        may_prove = unread and changes.keys() <= unread and not (search.may_vary or has_drawn())
        prove = functools.partial(is_unread, unread, after, paths, call, record)
        if may_prove and _is_proved_unread(unread, after, recording, prove, states, state):
            changes = {}
            if not state.guard.unread:
                state.move_on(Guard(Search(roots, paths, unread)))
        elif changes or state.guard.unread:
            state.move_on(Guard(after))
        states.add(state)

        # A function that may do something else the next time is recorded twice, and compiled only if it does not.
        earlier, entry.trial = entry.trial, None
        if not recording.faithful:
            entry.caught += 1
        elif (is_doubtful := changes or search.may_vary or has_drawn()) and earlier is None:
            entry.trial = Trial(recording.digest(), state.guard)
        elif is_doubtful and earlier and (cause := _variation(earlier, recording, roots, search, has_drawn())):
            if changes:
                states.eager.add(arguments.signature)
            entry.is_closed = True
            self._warn(_UNREPEATABLE.format(cause))
        else:
            run = self._build(recording, state.guard, call)
            errors = final_errors(recording.listing, search)
            variant = Variant(run, recording.outputs, bool(changes), state.guard.unread, CAREFUL.get(), errors)
            with self.lock:
                entry.prefer(variant)
            if args is not None and not (self.static or arguments.kinds) and _are_same(args, values):
                state.quick_entries[quick_signature(args)] = entry
            if has_nested(recording.listing) and not self.has_effects:
                return self._first_run(arguments, states, state, variant)
        try:
            return recording.returned(call.finishers)
        except ERRORS_OF_OPS:
            if self.has_effects or not has_nested(recording.listing):
                raise
        return self._eagerly(arguments)

    def _first_run(self, arguments: Arguments, states: States, state: State, variant: Variant) -> Any:
        """The result of a call whose recording has not run its loops."""
        try:
            return variant.results.build(variant.run(*arguments.values))
        except CompileError:
            raise
        except variant.final_errors:
            raise
        except GuardError:
            if not variant.is_careful:
                with self.lock:  # After the first, this is most likely a copy of a variant that has just failed.
                    entry = state.entries[arguments.signature]
                    entry.variants = entry.variants[1:] or entry.variants
                with contextlib.suppress(CompileError):  # The loop may be too long to unroll.
                    return carefully(self._compile, arguments, None, states, state)
        except ERRORS_OF_OPS:
            pass
        return self._eagerly(arguments)

    def _build(self, recording: Recording, guard: Guard, call: PythonCall) -> Function:
        listing, fetchers = guard.read_in_place(recording.listing, recording.originals)
        examples, finishers = [*call.arguments.values, *[fetch() for fetch in fetchers]], call.finishers
        self.has_effects |= any(node.spec.effect for node in listing.nodes)
        run = build_with_checks(BACKENDS[self.backend], listing, examples)
        if not (fetchers or finishers):
            return run
        return lambda *values: finish(run(*values, *[fetch() for fetch in fetchers]), finishers)


def _is_proved_unread(
    unread: frozenset[str], search: Search, recording: Recording, prove: Function, states: States, state: State
) -> bool:
    """Whether ``prove(digest)`` succeeds. It takes another run, so it is tried only if the graph suggests it will."""
    if states.failed_proofs >= MAX_FAILED_PROOFS or not unread <= {path for path, _ in search.numbers}:
        return False
    if not recording.faithful or any(node.spec.effect for node in recording.listing.nodes):
        return False
    last, states.last_digest = states.last_digest, recording.digest()
    if not state.guard.unread and last != states.last_digest:
        return False
    is_proved = prove(states.last_digest)
    states.failed_proofs += not is_proved
    return is_proved


def _variation(earlier: Trial, recording: Recording, roots: Sequence[Any], search: Search, has_drawn: bool) -> str:
    """Why the function differs from call to call, given a second recording of it. It is empty if it does not.

    Equal graphs are not enough if a number keeps changing, since the function may wait for a count to be reached.
    """
    if has_drawn:
        return _DRAWS
    changes = earlier.guard.changes(roots)
    evolving = [path for path, change in changes.items() if change is Change.VALUE]
    if not evolving and earlier.digest == recording.digest():
        return ""
    return _EVOLVES.format(next(iter(evolving or changes), search.may_vary or "a captured value"))


def _are_same(args: Sequence[Any], values: Sequence[Value]) -> bool:
    return list(map(id, args)) == list(map(id, values))
