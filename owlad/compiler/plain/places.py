"""Attributes and items that a plain statement rebinds, as in ``self.t += dt``. It treats them as it does variables."""

import dataclasses
from collections.abc import Hashable
from typing import Any

from owlad.compiler.flow.bodies import Unrecordable
from owlad.transforms.capture.reflection import Attributes, Holder


class Changes(Unrecordable):
    """A variable has no one structure and type. In a loop, that may be so of the first steps only."""


@dataclasses.dataclass(frozen=True)
class Place:
    """An attribute of an object, or an item of a dict or a list. `address` is the id of that `owner`."""

    address: int
    key: Hashable
    owner: Any = dataclasses.field(compare=False)

    def __str__(self) -> str:
        return f"[{self.key!r}]" if type(self.owner) in (dict, list) else f".{self.key}"

    def read(self) -> Any:
        """What is there now, or None if it has been deleted."""
        try:
            return self._parts()[self.key]
        except LookupError:
            return None

    def write(self, value: Any) -> None:
        """Put a value there, without running any of the user's code."""
        parts = self._parts()
        parts[self.key] = value
        if parts is not self.owner:
            Attributes(self.owner).write(self.owner, parts)

    def _parts(self) -> Any:
        return self.owner if type(self.owner) in (dict, list) else Attributes(self.owner).before


def rebound_places(holder: Holder) -> dict[Place, Any]:
    """The places of an object that have been rebound, each with its earlier value. Any other change raises."""
    owner, before, now = holder.owner, holder.before, holder.read()
    reason = f"it changes a {type(owner).__name__} that was there before"
    if type(owner) is list:
        before, now = dict(enumerate(before)), dict(enumerate(now))
    elif type(owner) is not dict and type(holder) is not Attributes:
        raise Unrecordable(reason)
    if list(now) != list(before):
        raise Changes(f"{reason}, in more than its values")
    return {Place(id(owner), key, owner): x for key, x in before.items() if now[key] is not x}
