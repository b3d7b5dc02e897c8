"""Tell whether a call of SciPy's has traced arguments, and prepare them for SciPy or for a traced form."""

import functools
from typing import Any

import numpy as np

from owlad.arrays.conversion import SCALARS, pack
from owlad.arrays.conversion import plain as plain
from owlad.core.level import is_live
from owlad.core.spec import Value
from owlad.maths.ops.matmul import SPARSE
from owlad.tracing.foreign_operands import has_traced_data
from owlad.tracing.registry import TracedSparse
from owlad.tracing.traced import Traced


def is_traced(x: Any, depth: int = 2) -> bool:
    """Whether `x` is or holds a value that is traced now. SciPy's objects, and the forms', are searched to `depth`."""
    kind: Any = type(x)
    if kind in SCALARS or kind is str:
        return False
    if kind in (list, tuple):
        return not SCALARS.issuperset(map(type, x)) and any(is_traced(item, depth) for item in x)
    if kind is np.ndarray or issubclass(kind, Traced):
        return is_live(x)
    if issubclass(kind, (TracedSparse, *SPARSE)):
        return issubclass(kind, TracedSparse) or has_traced_data(x)
    if issubclass(kind, (tuple, dict)):
        return is_traced(list(x.values() if issubclass(kind, dict) else x), depth)
    return depth > 0 and _is_of_scipy(kind) and is_traced(_state(x), depth - 1)


@functools.lru_cache(256)
def _is_of_scipy(kind: Any) -> bool:
    return any((base.__module__ or "").startswith(("scipy.", "owlad.scipy.")) for base in kind.__mro__)


def _state(x: Any) -> list[Any]:
    slots = [name for kind in type(x).__mro__ for name in vars(kind).get("__slots__", ())]
    return [*getattr(x, "__dict__", {}).values(), *(getattr(x, name, None) for name in slots)]


def settle(x: Any) -> None:
    """If `x` is an object of SciPy's that has outlived its transform, make its attributes plain."""
    kind: Any = type(x)
    if _is_of_scipy(kind) and type(state := getattr(x, "__dict__", None)) is dict:
        state.update({name: plain(value) for name, value in state.items() if isinstance(value, Traced)})


def as_array(x: Any) -> Value:
    """`np.asarray` for a traced form: a number, a list or an array, traced or not, as one value with a shape."""
    x = pack(x)
    return x if isinstance(x, Traced) else np.asarray(x)


def as_floats(x: Any) -> Value:
    """`as_array`, with integers and booleans made float64."""
    x = as_array(x)
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


def as_tuple(args: Any) -> tuple[Any, ...]:
    """SciPy takes anything but a tuple as a single extra argument."""
    return args if isinstance(args, tuple) else (args,)
