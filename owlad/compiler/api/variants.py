"""What a jitted function has compiled: for each state of what it reads, and each signature, a few variants.

A signature is the shapes, dtypes and static values of a call's arguments. A variant is one path through the
function's branches.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from owlad.compiler.api.guards.search import Search
from owlad.compiler.api.guards.state import Guard
from owlad.compiler.api.reruns import Errors
from owlad.core.spec import Function
from owlad.transforms.trees import Structure

MAX_VARIANTS = 16
"""The most paths through a function that are compiled for one signature, and the most short-lived states."""

MAX_SIGNATURES = 128
MAX_STATES = 32
MAX_FAILED_PROOFS = 3

IDLE_CALLS = 8 * MAX_SIGNATURES
"""The number of calls for which a signature must have gone unused, before a new one may take its place."""

STEADY_CALLS = 50
"""The number of calls after which a state no longer counts as short-lived."""


class Variant(NamedTuple):
    """One compiled path. It `changes_state` if recording it changed a value that the function also reads.

    `unread` has the paths of the values that it was proved not to read. A variant that `is_careful` serves the calls on
    which an assumption about a loop fails, and is tried last. After an error other than its `final_errors`, the call
    runs again as Python.
    """

    run: Function
    results: Structure
    changes_state: bool
    unread: frozenset[str]
    is_careful: bool
    final_errors: Errors


class Trial(NamedTuple):
    """A recording that must be repeated before it can be trusted, and the state that it left behind."""

    digest: Hashable
    guard: Guard


class Entry:
    """What is known of one signature in one state.

    Attributes
    ----------
    variants
        The compiled paths, with the one last taken first.
    is_closed
        Whether no more variants are to be compiled.
    caught
        The number of recordings in which the function caught an error.
    recordings
        The number of recordings for calls inside a transform.
    integers
        By position, the integer arguments of the last recording that had to pin some of them.
    """

    def __init__(self, last_call: int) -> None:
        self.last_call = last_call
        self.variants: tuple[Variant, ...] = ()
        self.is_closed = False
        self.caught = 0
        self.recordings = 0
        self.trial: Trial | None = None
        self.integers: dict[int, Any] = {}

    def prefer(self, variant: Variant) -> None:
        """Make a variant the first of its kind to be tried."""
        others = [other for other in self.variants if other is not variant]
        self.variants = tuple(sorted([variant, *others], key=lambda each: each.is_careful))


class State:
    """One state of what the function reads from outside, and an entry for each signature that was met in it.

    `quick_entries` holds the same entries by `quick_signature`, for calls with only plain arrays and numbers.
    """

    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        self.calls = 0
        self.entries: dict[Hashable, Entry] = {}
        self.quick_entries: dict[Hashable, Entry] = {}

    def entry(self, signature: Hashable) -> Entry | None:
        """The entry for a signature, which is added if there is room."""
        if signature not in self.entries and not self.has_room():
            return None
        entry = self.entries.setdefault(signature, Entry(self.calls))
        entry.last_call = self.calls
        return entry

    def has_room(self) -> bool:
        """Whether another entry can be added. An idle one is dropped if that is needed.

        Dropping an entry that is still in use would make a long rotation of shapes record at every call.
        """
        if len(self.entries) < MAX_SIGNATURES:
            return True
        signature, oldest = min(list(self.entries.items()), key=lambda item: item[1].last_call)
        if self.calls - oldest.last_call < IDLE_CALLS:
            return False
        self.entries.pop(signature, None)
        self.quick_entries = {key: entry for key, entry in list(self.quick_entries.items()) if entry is not oldest}
        return True

    def move_on(self, guard: Guard) -> None:
        """Replace this state with the one that a recording left behind.

        The only variants that still serve are those that also change the state, and were seen not to depend on it.
        """
        for entry in list(self.entries.values()):
            kept = [variant for variant in entry.variants if variant.changes_state]
            entry.variants = tuple(variant for variant in kept if guard.unread <= variant.unread)
        self.guard = guard


class States:
    """The states in which a function has been called with one kind of objects, the latest first.

    `eager` holds the signatures for which the function changes its own state at each call. `last_digest` is that of
    the latest recording, and `failed_proofs` counts the attempts to show that what had changed was not read.
    """

    def __init__(self) -> None:
        self.states: tuple[State, ...] = ()
        self.eager: set[Hashable] = set()
        self.has_warned = False
        self.last_digest: Hashable = None
        self.failed_proofs = 0
        self._waiting: State | None = None
        self._misses = 0

    def find(self, roots: Sequence[Any]) -> State | None:
        """The state that holds now, if there is one."""
        states = self.states
        for state in states:
            if state.guard.holds(roots):
                if state is not states[0]:
                    self.add(state)
                return state
        for state in states:
            if state.guard.is_obsolete():
                state.entries, state.quick_entries = {}, {}
        return None

    def add(self, state: State) -> None:
        """Make `state` the latest."""
        self.states = (state, *(other for other in self.states if other is not state))[:MAX_STATES]

    def are_short_lived(self) -> bool:
        """Whether states come and go too quickly for compiling to pay."""
        return sum(state.calls < STEADY_CALLS for state in self.states) >= MAX_VARIANTS

    def has_settled(self, roots: Sequence[Any], paths: Sequence[str]) -> bool:
        """Count a call in a new state, and say whether that state has now lasted long enough to be compiled."""
        self._misses += 1
        if (waiting := self._waiting) is not None and waiting.guard.holds(roots):
            waiting.calls += 1
            return waiting.calls >= STEADY_CALLS
        # A search costs more than a call, so one is not made for every new state.
        self._waiting = State(Guard(Search(roots, paths))) if self._misses % 10 == 0 else None
        return False
