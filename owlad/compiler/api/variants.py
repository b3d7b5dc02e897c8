"""What a jitted function has compiled: for each state of what it reads, and each signature, a few variants."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from owlad.compiler.api.guards.search import Search
from owlad.compiler.api.guards.state import Guard
from owlad.core.spec import Function
from owlad.transforms.trees import Structure

MAX_VARIANTS = 16
"""The most paths through a function that are compiled for one signature, and the most short-lived states."""

MAX_SIGNATURES = 128
MAX_STATES = 32

STEADY_CALLS = 50
"""The number of calls after which a state no longer counts as short-lived."""


class Variant(NamedTuple):
    """One compiled path. It `changes_state` if recording it changed a value that the function also reads."""

    run: Function
    results: Structure
    changes_state: bool


class State:
    """One state of what the function reads from outside, and what was compiled in it, by signature.

    Attributes
    ----------
    eager
        The signatures for which no more variants are compiled.
    trials
        The digest of each recording that has to be repeated before it can be trusted.
    integers
        For a signature that needed its integers pinned, their values at its last recording.
    """

    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        self.calls = 0
        self.variants: dict[Hashable, tuple[Variant, ...]] = {}
        self.eager: set[Hashable] = set()
        self.trials: dict[Hashable, Hashable] = {}
        self.integers: dict[Hashable, dict[int, Any]] = {}

    def add(self, signatures: Sequence[Hashable], variant: Variant) -> None:
        """Add a variant under each of the equivalent `signatures`."""
        self.variants.update(dict.fromkeys(signatures, (variant, *self.variants.get(signatures[0], ()))))
        trim(self.variants)

    def move_on(self, guard: Guard, was_changed: bool) -> None:
        """Take the state that a recording left behind in place of this one.

        A variant still serves only if it changes the state in the same way, and was seen not to depend on that.
        """
        kept = {
            signature: tuple(variant for variant in variants if was_changed and variant.changes_state)
            for signature, variants in list(self.variants.items())
        }
        self.variants, self.guard = kept, guard


class States:
    """The states in which a function has been called with one kind of objects, the latest first."""

    def __init__(self) -> None:
        self.states: tuple[State, ...] = ()
        self.eager: set[Hashable] = set()
        self.has_warned = False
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
                state.variants = {}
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


def trim(cache: dict[Any, Any]) -> None:
    """Drop the oldest entries of a cache by signature."""
    for key in list(cache)[:-MAX_SIGNATURES]:
        cache.pop(key, None)
