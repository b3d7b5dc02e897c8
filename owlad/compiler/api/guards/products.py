"""Prove that a large captured array is used only in matrix products with traced values.

Compiled code reads such an array in place, so it needs no checksum, which would cost as much as the product. The
bytecode gives every site that uses the array, and the recording gives the sites at which it met a traced value. If
those are the same, and none of them can run twice, then NumPy computed nothing from the array that could go stale.
"""

import collections
import functools
import types
from collections.abc import Collection
from typing import Any

import numpy as np

from owlad.compiler.api.guards.bytecode import ANY_USE, Site, Use
from owlad.tracing.callers import Position
from owlad.transforms.wrappers import FunctionLike

MEASURES = frozenset({"shape", "size", "ndim", "dtype"})
"""The attributes of an array that do not depend on its entries."""


class Sites:
    """Where the code that `root` can reach uses each array and each function. None is a use of an unknown kind."""

    def __init__(self, root: Any) -> None:
        while isinstance(root, (FunctionLike, functools.partial, types.MethodType)):
            root = getattr(root, "wrapped", None) or getattr(root, "func", None) or root.__func__  # type: ignore[union-attr]
        self._entry = root.__code__ if type(root) is types.FunctionType else None
        self._sites: dict[int | types.CodeType, set[Site | None]] = collections.defaultdict(set)

    def add(self, x: Any, use: Use) -> None:
        """Note one `use` of `x`."""
        if type(x) is types.FunctionType:
            self._add_function(x.__code__, use)
        elif issubclass(type(x), np.ndarray):
            self._add_array(x, use)

    def _add_function(self, code: types.CodeType, use: Use) -> None:
        if use is not ANY_USE or code != self._entry:  # The transforms round the entry hold it in that way.
            self._sites[code].update([*use.sites, *(None for _ in use.arguments)])
        for inner in code.co_consts:
            if isinstance(inner, types.CodeType):
                self._sites[inner].add(None)

    def _add_array(self, array: np.ndarray, use: Use) -> None:
        self._sites[id(array)].update(use.sites)
        for name, inner in use.attributes.items():
            if name == "T" and not (inner.aliases or inner.arguments):
                self._add_array(array, inner)
            elif name not in MEASURES:
                self._sites[id(array)].add(None)
        if use.items or use.is_written:
            self._sites[id(array)].add(None)

    def products(self, array: np.ndarray) -> Collection[Position] | None:
        """The positions of all the uses of a matrix, if each is a product that runs at most once in a call."""
        sites = self._sites[id(array)]
        if array.ndim == 2 and all(
            site and site.kind == "product" and self._runs_once(site.position.code) for site in sites
        ):
            return {site.position for site in sites if site}
        return None

    def _runs_once(self, code: types.CodeType) -> bool:
        sites = self._sites[code]
        if code == self._entry:  # Only transforms call it, and always with the traced arguments.
            return not sites
        site = next(iter(sites)) if len(sites) == 1 else None
        return site is not None and site.kind == "call" and self._runs_once(site.position.code)
