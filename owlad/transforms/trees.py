"""Nests of tuples, lists, dicts, named tuples, dataclasses and sparse matrices, as a flat list of leaves."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from owlad.core.spec import Function
from owlad.errors import ArgumentTypeError
from owlad.tracing.registry import HOOKS, TracedSparse
from owlad.tracing.traced import Traced


class Structure(NamedTuple):
    """A container without its leaves. `keys` name the items of a dict or a dataclass.

    `factory` is a defaultdict's, or else the layout of a sparse matrix, whose one leaf is its stored entries.
    """

    kind: type | None
    keys: tuple[Hashable, ...] = ()
    children: tuple["Structure", ...] = ()
    factory: Any = None

    def build(self, leaves: Iterable[Any]) -> Any:
        """The container that has these leaves."""
        return next(iter(leaves)) if self.kind is None else self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> Any:
        kind = self.kind
        if kind is None:
            return next(leaves)
        items = [child._build(leaves) for child in self.children]
        if kind is type(None):
            return None
        if kind is TracedSparse:
            return self.factory(*items)
        if issubclass(kind, dict):
            mapping = kind() if self.factory is None else kind(self.factory)
            for key, item in zip(self.keys, items, strict=True):
                mapping[key] = item
            return mapping
        if issubclass(kind, (tuple, list)):
            return kind._make(items) if hasattr(kind, "_make") else kind(items)
        # Not through the constructor: a check such as `mass > 0` does not hold for a gradient.
        instance: Any = object.__new__(kind)
        for name, item in zip(self.keys, items, strict=True):
            object.__setattr__(instance, str(name), item)
        return instance

    def paths(self) -> list[str]:
        """Each leaf's place, as it would be written after the container's name."""
        if self.kind is None:
            return [""]
        if self.kind is TracedSparse:
            return [".data"]
        if dataclasses.is_dataclass(self.kind) or hasattr(self.kind, "_fields"):
            steps = [f".{name}" for name in self.keys or self.kind._fields]  # type: ignore[union-attr]
        else:
            steps = [f"[{key!r}]" for key in self.keys or range(len(self.children))]
        return [step + path for step, child in zip(steps, self.children, strict=True) for path in child.paths()]


LEAF = Structure(None)
_LEAVES = frozenset({np.ndarray, float, np.float64, int})
_SCIPY_SPARSE = (scipy.sparse.sparray, scipy.sparse.spmatrix)


def children(tree: Any) -> tuple[tuple[Any, ...], Any] | None:
    """The keys and the items of a container; None for a leaf or a sparse matrix."""
    if type(tree) in _LEAVES or isinstance(tree, (Traced, TracedSparse, *_SCIPY_SPARSE)):
        return None
    if tree is None:
        return (), ()
    if isinstance(tree, (tuple, list)):
        return (), tree
    if isinstance(tree, dict):
        return tuple(tree), tuple(tree.values())
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        tree = container_of(tree)
        names = tuple(field.name for field in dataclasses.fields(tree))
        _require_only_fields(tree, names)
        return names, [getattr(tree, name) for name in names]
    return None


def container_of(tree: Any) -> Any:
    """`tree`; or the dataclass that it names to be taken apart in its place, as a transfer function does."""
    return tree.__owlad_container__() if hasattr(type(tree), "__owlad_container__") else tree


def _require_only_fields(instance: Any, fields: tuple[str, ...]) -> None:
    kind = type(instance)
    for name in getattr(instance, "__dict__", ()):
        if (
            name not in fields
            and name[:2] != "__"
            and not isinstance(getattr(kind, name, None), functools.cached_property)
        ):
            raise ArgumentTypeError(
                f"{kind.__name__}.{name} is not a field, so it would be lost, or lose its derivative, when the "
                "dataclass is traced. Make it a @property, or a field."
            )


def flatten(tree: Any, whole: tuple[type, ...] = ()) -> tuple[list[Any], Structure]:
    """The leaves of `tree` in order, and its structure. None is an empty container.

    A sparse matrix whose class is among `whole` is a leaf.
    """
    if type(tree) in _LEAVES:
        return [tree], LEAF
    if type(tree) is tuple and _LEAVES.issuperset(map(type, tree)):
        return list(tree), Structure(tuple, (), (LEAF,) * len(tree))
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves, whole)


def _collect(node: Any, leaves: list[Any], whole: tuple[type, ...]) -> Structure:
    # Not a closure in `flatten`: one that called itself would form a cycle, and keep the leaves alive.
    if (found := children(node := container_of(node))) is None:
        if issubclass(type(node), (TracedSparse, *_SCIPY_SPARSE)) and not issubclass(type(node), whole):
            data, layout = HOOKS.open_sparse(node)
            leaves.append(data)
            return Structure(TracedSparse, (), (LEAF,), layout)
        leaves.append(node)
        return LEAF
    factory = node.default_factory if isinstance(node, defaultdict) else None
    return Structure(type(node), found[0], tuple([_collect(item, leaves, whole) for item in found[1]]), factory)


def leaves_like(structure: Structure, tree: Any) -> list[Any] | None:
    """The parts of `tree` at the leaves of `structure`; None if it has another structure.

    Dicts may differ in order, and any sequence or array may stand for a tuple or a list.
    """
    if structure.kind is None:
        return [tree]
    if structure.kind is TracedSparse:
        return [structure.factory.leaf_of(tree)]
    found = ((), tree) if isinstance(tree, (np.ndarray, Traced)) and tree.ndim else children(tree)
    if found is None or len(found[1]) != len(structure.children) or set(found[0]) != set(structure.keys):
        return None
    keys, items = found
    if keys:
        items = map(dict(zip(keys, items, strict=True)).get, structure.keys)
    parts = [leaves_like(child, item) for child, item in zip(structure.children, items, strict=True)]
    return None if any(part is None for part in parts) else [leaf for part in parts for leaf in part or ()]


def tree_map(function: Function, tree: Any) -> Any:
    """`tree` with `function` applied to each leaf."""
    leaves, structure = flatten(tree)
    return structure.build(map(function, leaves))
