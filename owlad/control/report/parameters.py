"""Named parameters: their entries, their uncertainties, and how a user's function receives them."""

import contextlib
import inspect
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from owlad.control.arguments import real
from owlad.core.broadcasting import cast
from owlad.core.level import peek
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, ArgumentTypeError, ShapeError
from owlad.rewriting.runtime import traceable
from owlad.transforms.arguments import check_callable, release
from owlad.transforms.trees import LEAF, Structure, children, container_of

CHANGE = 0.1
"""The relative change of each parameter that plots show, where no standard deviations are given."""

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def members(tree: Any) -> dict[Any, Any] | None:
    """The items of a mapping, a pandas Series, a dataclass or a named tuple; None for anything else."""
    if isinstance(tree, Mapping) or (hasattr(type(tree), "index") and hasattr(type(tree), "items")):
        return dict(tree.items())
    found = children(tree)
    keys = getattr(type(tree), "_fields", found[0] if found else ())
    return dict(zip(keys, found[1], strict=True)) if keys and found else None


class Parameters:
    """A copy of the user's parameters as `leaves`, each a number or an array, and each with a path of keys."""

    def __init__(self, name: str, params: Any, std: Any) -> None:
        self.name = name
        self.paths: list[tuple[Any, ...]] = []
        self.leaves: list[Value] = []
        if not members(params):
            raise ArgumentTypeError(
                f"{name}: params must name its values, as {{'mass': 1.2, 'A': A}}, a dataclass or a named tuple "
                f"does, but it is {'empty' if members(params) == {} else f'a {type(params).__name__}'}."
            )
        self.structure = self._collect(params, ())
        self.std = None if std is None else self._deviations(std)

    def _collect(self, tree: Any, path: tuple[Any, ...]) -> Structure:
        """Gather the leaves, and give the structure that holds them. A list of numbers is one array."""
        items = None if path and _is_array(tree) else members(tree)
        if items is not None:
            parts = tuple(self._collect(item, (*path, key)) for key, item in items.items())
            return Structure(dict if children(tree) is None else type(container_of(tree)), tuple(items), parts)
        value = real(self.name, f"the parameter {_label(path)!r}", tree)
        self.paths.append(path)
        self.leaves.append(release(value if value.dtype.kind == "f" else value.astype(float)))
        return LEAF

    def _deviations(self, std: Any) -> list[Value]:
        """A standard deviation for each leaf: zero where `std` names none."""
        given = dict.fromkeys(self.paths, 0.0)
        for path, leaf in _leaves(std):
            if path not in given:
                known = ", ".join(map(_label, self.paths))
                problem = f"names {_label(path)!r}, which is no parameter" if path else "must name its values"
                raise ArgumentError(f"{self.name}: std {problem}. Give a dict with any of: {known}.")
            given[path] = leaf
        return [self._deviation(path, given[path], leaf) for path, leaf in zip(self.paths, self.leaves, strict=True)]

    def _deviation(self, path: tuple[Any, ...], given: Any, leaf: Value) -> Value:
        what = f"the std of {_label(path)!r}"
        std = cast(real(self.name, what, given), leaf.dtype)
        if std.shape not in ((), leaf.shape):
            raise ShapeError(f"{self.name}: {what} has shape {std.shape}. Give a number, or shape {leaf.shape}.")
        if not np.all((peek(std) >= 0) & np.isfinite(peek(std))):
            raise ArgumentError(f"{self.name}: {what} must be finite and not negative, but it is {std}.")
        return release(np.broadcast_to(std, leaf.shape))

    @cached_property
    def labels(self) -> list[str]:
        """The name of each entry, such as ``mass`` or ``A[0, 1]``."""
        return [
            _label(path) + (str(list(index)) if index else "")
            for path, leaf in zip(self.paths, self.leaves, strict=True)
            for index in np.ndindex(leaf.shape)
        ]

    def steps(self) -> np.ndarray:
        """The change in each entry that a plot shows."""
        return entries(self.std) if self.std is not None else CHANGE * entries(self.leaves)

    def differentiated(self, f: Function, differentiate: Function) -> Any:
        """What `differentiate` gives for `f` as a function of the leaves, under `traceable`.

        `traceable` refuses all of SciPy that it does not cover, although some takes traced values as it is. So a
        function that fails gets a second try without. If that fails too, the first error stands.
        """
        try:
            return differentiate(self.function_of_leaves(f))
        except Exception:
            with contextlib.suppress(Exception):
                return differentiate(self.function_of_leaves(f, rewritten=False))
            raise

    def function_of_leaves(self, f: Function, rewritten: bool = True) -> Function:
        """`f`, made traceable if it is to be `rewritten`, as a function of the list of leaves.

        A function of one argument gets the whole container, unless that argument is named after the
        only parameter. Any other gets, by keyword, the parameters that it names.
        """
        check_callable(self.name, f)
        keys = list(dict.fromkeys(path[0] for path in self.paths))
        wanted = self._keywords(f, keys)
        f = traceable(f) if rewritten else f

        def call(leaves: Sequence[Value]) -> Any:
            params = self.structure.build(leaves)
            if wanted is None:
                return f(params)
            items = members(params) or {}
            return f(**{key: items[key] for key in wanted})

        return call

    def _keywords(self, f: Function, keys: list[Any]) -> list[Any] | None:
        try:
            arguments = inspect.signature(f).parameters.values()
        except ValueError:
            return None
        named = [a.name for a in arguments if a.kind in _NAMED]
        required = [
            a.name for a in arguments if a.default is a.empty and a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)
        ]
        missing = [name for name in required if name not in keys or name not in named]
        takes_any = any(a.kind is a.VAR_KEYWORD for a in arguments)
        wanted = keys if takes_any else [key for key in keys if key in named]
        if wanted and not missing and (len(arguments) > 1 or wanted == keys):
            return wanted
        if len(required) > 1 or not arguments:
            raise ArgumentTypeError(
                f"{self.name}: the function takes {required}, but the parameters are {keys}. Name its arguments "
                "after the parameters, or let it take them all as one dict."
            )
        return None


def _leaves(tree: Any, path: tuple[Any, ...] = ()) -> list[tuple[tuple[Any, ...], Any]]:
    """Each leaf of nested containers, with the keys that lead to it."""
    items = None if path and _is_array(tree) else members(tree)
    if items is None:
        return [(path, tree)]
    return [pair for key, item in items.items() for pair in _leaves(item, (*path, key))]


def _is_array(x: Any) -> bool:
    return hasattr(type(x), "__array__")


def _label(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))


def entries(leaves: Sequence[Value]) -> np.ndarray:
    """The entries of all the leaves in one plain vector, for display."""
    return np.concatenate([np.ravel(peek(leaf)) for leaf in leaves])
