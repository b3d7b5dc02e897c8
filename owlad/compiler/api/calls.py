"""Call a jitted function's Python, for a recording or eagerly: watch its arguments, and take its results apart."""

import copy
import dataclasses
import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.handles import Array
from owlad.compiler.api.signatures import Arguments, has_own_meaning
from owlad.core.level import running
from owlad.core.spec import Function, Value
from owlad.tracing.foreign_operands import has_labels
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import numeric, release
from owlad.transforms.trees import children, flatten, tree_map


class PythonCall:
    """`f` on these `arguments`, as a function of their traced values.

    A graph gives only arrays. So a result of another kind is replaced by one, and `finish` turns that back.
    """

    def __init__(self, f: Function, arguments: Arguments) -> None:
        self.f, self.arguments = f, arguments
        self.finishers: dict[int, Function] = {}
        self.wrote = False

    def __call__(self, *values: Value) -> Any:
        result, wrote = self._run(values)
        leaves, outputs = flatten(result)
        finishers = {}
        for i, y in enumerate(leaves):
            if isinstance(y, Traced) and has_labels(y):
                finishers[i] = _labeller(y.axes)  # type: ignore[attr-defined]
            elif _is_no_array(y):
                finishers[i], leaves[i] = _repeater(y), 0.0
        if running():  # Otherwise this run only checks the recording against plain values.
            self.finishers, self.wrote = finishers, wrote or any(type(x) is Array and x.version for x in values)
        return outputs.build(leaves)

    def eagerly(self) -> Any:
        """The result without a graph, in the form that a graph would give it."""
        values = self.arguments.values
        copies = [x.copy("K") if type(x) is np.ndarray else x for x in values]
        result, wrote = self._run(copies)
        pairs = [(x, y) for x, y in zip(values, copies, strict=True) if x is not y]
        self.wrote = wrote or any(x.tobytes() != y.tobytes() for x, y in pairs)
        return tree_map(
            lambda y: y if _is_no_array(y) else release(numeric("jit", "the function's results", y)), result
        )

    def _run(self, values: Sequence[Value]) -> tuple[Any, bool]:
        """The function's result, and whether it changed a list, a dict or a dataclass among its arguments."""
        static, (positional, keywords) = self.arguments.static, self.arguments.with_values(values)
        before = _contents(positional) + _contents(keywords)
        result = self.f(*[static.get(i, x) for i, x in enumerate(positional)], **keywords)
        after = _contents(positional) + _contents(keywords)
        return result, len(before) != len(after) or not all(map(operator.is_, before, after))


def _contents(tree: Any) -> list[Any]:
    """Every container, key and leaf in `tree`."""
    if dataclasses.is_dataclass(tree) and hasattr(tree, "__dict__") and not isinstance(tree, type):
        cached = {name for name in vars(tree) if isinstance(getattr(type(tree), name, None), functools.cached_property)}
        return [tree, *(x for name, part in vars(tree).items() if name not in cached for x in _contents(part))]
    keys, parts = children(tree) or ((), ())
    return [tree, *keys, *(x for part in parts for x in _contents(part))]


def _is_no_array(y: Any) -> bool:
    """Whether `y` is a numerical result that would lose its meaning or its digits in an array."""
    return has_own_meaning(y) or (type(y) is int and not -(2**63) <= y < 2**63)


def finish(results: Sequence[Value], finishers: dict[int, Function]) -> list[Any]:
    """The results of a graph, as the function gave them."""
    return [finishers[i](y) if i in finishers else y for i, y in enumerate(results)]


def _labeller(axes: list[Any]) -> Function:
    pandas = sys.modules["pandas"]
    return lambda y: (pandas.Series, pandas.DataFrame)[len(axes) - 1](y, *axes)


def _repeater(result: Any) -> Function:
    """A result that was not traced depends only on what is guarded, so it is the same at every run."""
    kept = copy.deepcopy(result)
    return lambda placeholder: copy.deepcopy(kept)
