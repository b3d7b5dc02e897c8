"""Call a jitted function's Python, for a recording or eagerly: watch its arguments, and take its results apart."""

import copy
import dataclasses
import functools
import operator
import pickle
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.arrays.conversion import holds_traced, value_of
from owlad.arrays.handles import Array
from owlad.compiler.api.guards.kinds import instance_dict, is_table
from owlad.compiler.api.signatures import Arguments, has_own_meaning
from owlad.compiler.plain.calls import resolve
from owlad.core.level import Layer, running
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentTypeError, TracingError
from owlad.tracing.foreign_operands import has_labels
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import is_long_int, numeric, release
from owlad.transforms.trees import children, flatten, tree_map


class PythonCall:
    """`f` on these `arguments`, as a function of their traced values.

    Attributes
    ----------
    finishers
        By position, a function that turns an array from the graph into the result that `f` gave there.
    wrote
        Whether `f` wrote into an argument.
    """

    def __init__(self, f: Function, arguments: Arguments) -> None:
        self.f, self.arguments = f, arguments
        self.finishers: dict[int, Function] = {}
        self.wrote = False

    def __call__(self, *values: Value) -> Any:
        result, wrote = self._run(values)
        if running():  # Otherwise this run only checks the recording against plain values.
            stored = any(_is_recorded(part) for x in self.arguments.objects for part in instance_dict(x).values())
            self.wrote = wrote or stored or any(type(x) is Array and x.version for x in values)
        return result

    def as_arrays(self, result: Any) -> Any:
        """`result` with an array in place of each table or other object, which `finishers` will make again."""
        (leaves, outputs), self.finishers = flatten(result), {}
        for i, y in enumerate(leaves):
            if isinstance(y, Traced) and has_labels(y):
                self.finishers[i] = _with_pandas_labels(y.axes)  # type: ignore[attr-defined]
            elif is_table(y) and hasattr(type(y), "data") and holds_traced(y.data):  # xarray keeps an object array.
                self.finishers[i], leaves[i] = _with_xarray_labels(y), value_of(y.data)
            elif has_labels(y) and holds_traced(entries := np.asarray(y)):  # So does pandas, after ``table @ w``.
                self.finishers[i], leaves[i] = _with_pandas_labels(y.axes), value_of(entries)
            elif _is_no_array(y):
                self.finishers[i], leaves[i] = _repeated(y), 0.0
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
        result = resolve(self.f)(*[static.get(i, x) for i, x in enumerate(positional)], **keywords)
        after = _contents(positional) + _contents(keywords)
        return result, len(before) != len(after) or not all(map(operator.is_, before, after))


def _is_recorded(x: Any) -> bool:
    """Whether `x` holds a value of an open level. Unlike `is_live`, this does not raise for an outlived one."""
    if type(x) in (list, tuple) or (type(x) is np.ndarray and x.dtype == object):
        return any(map(_is_recorded, x.flat if type(x) is np.ndarray else x))
    return isinstance(x, Layer) and (x.level.open or _is_recorded(x.primal))


def _contents(tree: Any) -> list[Any]:
    """Every container, key and leaf in `tree`."""
    if dataclasses.is_dataclass(tree) and hasattr(tree, "__dict__") and not isinstance(tree, type):
        cached = {name for name in vars(tree) if isinstance(getattr(type(tree), name, None), functools.cached_property)}
        return [tree, *(x for name, part in vars(tree).items() if name not in cached for x in _contents(part))]
    keys, parts = children(tree) or ((), ())
    return [tree, *keys, *(x for part in parts for x in _contents(part))]


def _is_no_array(y: Any) -> bool:
    """Whether `y` is a result, such as a table or a long int, that would lose its meaning or its digits in an array."""
    return has_own_meaning(y) or is_long_int(y)


def finish(results: Sequence[Value], finishers: dict[int, Function]) -> list[Any]:
    """The results of a graph, as the function gave them."""
    return [finishers[i](y) if i in finishers else y for i, y in enumerate(results)]


def _with_pandas_labels(axes: list[Any]) -> Function:
    pandas = sys.modules["pandas"]
    return lambda y: (pandas.Series, pandas.DataFrame)[len(axes) - 1](y, *axes)


def _with_xarray_labels(data_array: Any) -> Function:
    empty = data_array.copy(data=np.broadcast_to(0.0, data_array.shape))
    return lambda y: empty.copy(data=y)


def _repeated(result: Any) -> Function:
    """A finisher that copies `result`. With nothing traced in it, it depends only on what is guarded."""
    try:
        pickle.dumps(result)  # This reaches every part of it, and a traced value refuses.
    except TracingError:
        raise ArgumentTypeError(
            f"jit: the function returns a {type(result).__name__} that holds traced values, which compiled code "
            f"cannot rebuild. Return its numbers as an array, and make the {type(result).__name__} outside."
        ) from None
    kept = copy.deepcopy(result)
    return lambda placeholder: copy.deepcopy(kept)
