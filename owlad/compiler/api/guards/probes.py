"""A guard: a flat list of probes, compiled into one Python function.

Each probe either reads a value, starting from the function and its arguments, or tests one. So a guard
reaches the user's objects afresh at each call, and keeps none of them alive. A user's names and keys
are passed to the generated code as constants, never as text.
"""

import enum
import functools
import itertools
import operator
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from owlad.tracing.constants.keys import constant_key
from owlad.tracing.traced import Traced

ABSENT = object()
"""What a probe reads for an attribute, an item or a variable that is not there."""


class Place(NamedTuple):
    """A variable of the generated code, and how the user would write the value that it holds."""

    variable: str
    path: str


class Change(enum.Enum):
    """What has happened when a test fails."""

    VALUE = enum.auto()
    """A number, a text, a length or an array's entries differ."""
    OBJECT = enum.auto()
    """Another object stands in the place of the first."""
    FILL = enum.auto()
    """Something that was missing, or None, is now there, as when a cache is filled."""


class _Probe(NamedTuple):
    """An assignment that reads a value, or else a condition, whose failure means `change`."""

    text: str
    path: str
    change: Change | None = None


def _same(x: Any, expected: Any) -> bool:
    """Equality of type and value, by which NaN equals itself and -0.0 differs from 0.0."""
    return type(x) is type(expected) and constant_key(x) == constant_key(expected)


def cell_contents(cell: types.CellType) -> Any:
    """The value of a closure variable, or ABSENT if it has none."""
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def _slot_contents(slot: Any, instance: Any) -> Any:
    try:
        return slot.__get__(instance)
    except AttributeError:
        return ABSENT


def form(x: Any) -> tuple[Any, ...] | None:
    """The shape and the dtype of a number or an array of numbers, traced or not; None for anything else."""
    if type(x) in (int, float):
        return (), np.dtype(type(x))
    is_array = type(x) is np.ndarray or issubclass(type(x), (np.generic, Traced))
    return (x.shape, x.dtype) if is_array and x.dtype.kind in "iufc" else None


def _same_table(table: Any, kept: Any) -> bool:
    """Equality of xarray's or pandas' data, with its labels, names and attributes."""
    if hasattr(type(kept), "identical"):
        return table.identical(kept)
    if not _same(table.attrs, kept.attrs) or (kept.ndim == 1 and not _same(table.name, kept.name)):
        return False
    return table.equals(kept) and all(a.names == b.names for a, b in zip(table.axes, kept.axes, strict=True))


_HELPERS = {
    "ABSENT": ABSENT,
    "same": _same,
    "form": form,
    "cell_contents": cell_contents,
    "slot_contents": _slot_contents,
    "same_table": _same_table,
    "asarray": np.asarray,
    "islice": itertools.islice,
    "is_": operator.is_,
}


@functools.lru_cache(maxsize=512)
def _compiled(source: str, mode: str = "exec") -> types.CodeType:
    return compile(source, "<owlad.jit guard>", mode)


class Probes:
    """The probes of one guard. They start from `roots`, a tuple that is given again at each check."""

    def __init__(self) -> None:
        self._probes: list[_Probe] = []
        self._scope: dict[str, Any] = dict(_HELPERS)

    def _text(self, template: str, parts: Sequence[Any]) -> str:
        """`template` with each of `parts` as a variable: its own if it is a place, and otherwise a new constant."""
        names = []
        for part in parts:
            names.append(part.variable if type(part) is Place else f"c{len(self._scope)}")
            if type(part) is not Place:
                self._scope[names[-1]] = part
        return template.format(*names)

    def read(self, path: str, template: str, *parts: Any) -> Place:
        """Add a probe that reads the expression `template`."""
        place = Place(f"t{len(self._probes)}", path[-120:])
        self._probes.append(_Probe(f"{place.variable} = {self._text(template, parts)}", place.path))
        return place

    def test(self, template: str, place: Place, *parts: Any, change: Change = Change.VALUE) -> None:
        """Add a probe that the expression `template` is true."""
        self._probes.append(_Probe(self._text(template, (place, *parts)), place.path, change))

    def test_identity(self, place: Place, x: Any) -> None:
        """Add a probe that `place` holds `x` itself."""
        if type(x).__weakrefoffset__ and not isinstance(x, (type, types.ModuleType, types.BuiltinFunctionType)):
            self.test("{} is {}() is not None", place, weakref.ref(x), change=Change.OBJECT)
        else:
            self.test("{} is {}", place, x, change=Change.FILL if x is None or x is ABSENT else Change.OBJECT)

    def test_value(self, place: Place, x: Any) -> None:
        """Add a probe that `place` holds a value equal to the immutable `x`."""
        self.test("{0} is {1} or same({0}, {1})", place, x)

    def function(self) -> Callable[[Sequence[Any]], bool]:
        """A function of the roots that says whether every test passes."""
        body = [
            f"  if not ({probe.text}): return False" if probe.change else f"  {probe.text}" for probe in self._probes
        ]
        # Whatever a probe raises, the object that it read is no longer of the kind that was recorded.
        source = "\n".join(["def holds(roots):", " try:", *body, "  return True", " except Exception: return False"])
        exec(_compiled(source), self._scope)
        return self._scope.pop("holds")  # Left in its own globals, the function would be a reference cycle.

    def changes(self, roots: Sequence[Any]) -> dict[str, Change]:
        """By path, the first test of each value that fails. This is slow, as it runs every probe on its own."""
        variables: dict[str, Any] = {"roots": roots}
        changes: dict[str, Change] = {}
        for probe in self._probes:
            try:
                passed = eval(_compiled(probe.text, "eval" if probe.change else "exec"), self._scope, variables)
                if probe.change and not passed:
                    changes.setdefault(probe.path, probe.change)
            except Exception:
                changes.setdefault(probe.path, Change.OBJECT)
        return changes
