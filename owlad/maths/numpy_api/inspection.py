"""Functions that only describe an array: its text, its type and the memory that it shares."""

from typing import Any

import numpy as np

from owlad.arrays.handles import Array
from owlad.builders.composite import implements
from owlad.tracing.registry import NUMPY, Function, Value
from owlad.tracing.traced import Traced, known, peek


def _as_text(function: Function) -> None:
    NUMPY[function] = lambda a, *args, **kw: function(np.asarray(peek(a)), *args, **kw)


_as_text(np.array2string)
_as_text(np.array_str)
_as_text(np.array_repr)

NUMPY[np.common_type] = lambda *arrays: np.common_type(*(np.empty(0, x.dtype) for x in arrays))
NUMPY[np.min_scalar_type] = lambda a, /: a.dtype if a.shape else np.min_scalar_type(known(a))


def _of_layouts(function: Function) -> None:
    @implements(function, wrap=None)
    def shares(a: Value, b: Value, /, *args: Any, **kw: Any) -> bool:
        if isinstance(a, Array) and isinstance(b, Array):
            return function(a.layout, b.layout, *args, **kw)
        return isinstance(a, Traced) and a is b and bool(a.shape)


_of_layouts(np.shares_memory)
_of_layouts(np.may_share_memory)
