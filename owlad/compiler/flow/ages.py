"""Tell the objects that a body has captured from those that it makes for itself.

Python does not say when an object was made. But one that was met before a recording began is older than it.
"""

from typing import Any

from owlad.core.level import Level, fresh_tag


class Ages:
    """When each object was first met, on the clock of the levels' tags."""

    def __init__(self) -> None:
        self._met: dict[int, tuple[float, Any]] = {}

    def note(self, x: Any, before: Level | None = None) -> None:
        """Note that `x` exists now, or already did `before` a level began."""
        time = fresh_tag() if before is None else before.tag - 0.5
        self._met[id(x)] = min(time, self._met.get(id(x), (time,))[0]), x

    def is_older(self, x: Any, level: Level) -> bool:
        """Whether `x` is known to have been there before a level began."""
        return id(x) in self._met and self._met[id(x)][0] < level.tag
