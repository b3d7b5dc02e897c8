"""Notice that a loop's body keeps state of its own, outside its carry. One recording cannot stand for all its steps."""

from typing import Any

from owlad.compiler.api.guards.search import Search
from owlad.compiler.api.guards.state import Guard
from owlad.compiler.flow.bodies import Unrecordable
from owlad.transforms.capture.saved_state import SavedState


class BodyState(SavedState):
    """What the user's functions for a loop can change. A log or a count that they never read may change freely.

    Finding what they read is slow, so it waits until something has changed.
    """

    def __init__(self, functions: Any) -> None:
        super().__init__(functions)
        self._roots = [functions]
        self._guard: Guard | None = None
        if self.has_iterator and self._reads().may_vary:
            raise Unrecordable("it reads from an iterator")

    def _reads(self) -> Search:
        return Search(self._roots, ["the body"])

    def check(self) -> None:
        """Raise `Unrecordable` if the run that has just ended changed what a later one would compute."""
        if self.has_new_numbers():
            raise Unrecordable("it draws random numbers, or changes numbers that it does not carry")
        if self._guard is not None:
            if not self._guard.is_only_filled(self._roots):
                raise Unrecordable("it changes a value that it reads, and does not carry")
        elif self.has_changed():
            self.restore()  # So the next run makes the same change again, under the guard.
            self._guard = Guard(self._reads())
