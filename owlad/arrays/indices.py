"""NumPy's indices in one normal form, and the shapes that they select."""

import math
import operator
from typing import Any

import numpy as np

from owlad.core.broadcasting import cast
from owlad.core.level import glance, known, live
from owlad.core.spec import Value
from owlad.errors import IndexingError, ShapeError
from owlad.tracing.registry import HOOKS
from owlad.tracing.traced import Traced

Index = tuple[Any, ...]
Shape = tuple[int, ...]

_BYTE = np.zeros(1, bool)
_ALL = slice(None)
_ENDS = frozenset({int, type(None)})
_BASIC = frozenset({int, slice, type(None), type(...)})


def normalise(index: Any) -> Index:
    """A NumPy index as a tuple of ints, slices of ints, None, Ellipsis, bools and arrays."""
    if type(index) is int or (
        type(index) is slice and type(index.start) in _ENDS and type(index.stop) in _ENDS and type(index.step) in _ENDS
    ):
        return (index,)
    return tuple(map(_normalise_part, index)) if type(index) is tuple else (_normalise_part(index),)


def _normalise_part(part: Any) -> Any:
    if type(part) is int or part is None or part is ...:
        return part
    if type(part) is slice:
        for end in (part.start, part.stop, part.step):
            if end is not None and type(end) is not int:
                ends = (part.start, part.stop, part.step)
                return slice(*(end if end is None else operator.index(end) for end in ends))
        return part
    if type(part) is np.int64:
        return int(part)
    part = live(HOOKS.pack(part))
    if not isinstance(part, Traced):
        part = np.asarray(part)
        part = part if part.size or part.dtype == bool else part.astype(np.intp)
    if part.dtype.kind not in "biu":
        raise IndexingError(f"An index must be made of integers or booleans, not {part.dtype}.")
    if part.shape or (isinstance(part, Traced) and part.dtype != bool):
        return part
    return known(part).item()


def is_basic(index: Index) -> bool:
    """Whether a normalised index has no arrays, so that NumPy answers it with a view or a scalar."""
    return type(index[0]) in _BASIC if len(index) == 1 else _BASIC.issuperset(map(type, index))


def is_row(index: Index) -> bool:
    """Whether a normalised index is basic but for traced integers, each of which has one value and not a batch."""
    return all(type(part) in _BASIC or (isinstance(part, Traced) and not glance(part).shape) for part in index)


def is_traced(index: Index) -> bool:
    """Whether the entries that a normalised index selects vary with a batch or a graph's inputs."""
    return any(isinstance(part, Traced) for part in index)


def covers(index: Index) -> bool:
    """Whether a normalised index selects the whole array, as it is."""
    for part in index:  # noqa: SIM110 (a generator would double the cost of writing one entry)
        if part is not ... and (type(part) is not slice or part != _ALL):
            return False
    return True


def selection(shape: Shape, index: Index) -> Shape:
    """The shape that `index` selects, with NumPy's errors if it is out of range."""
    return np.ndarray(shape, bool, _BYTE, 0, (0,) * len(shape))[index].shape


def unravel(places: Value, shape: Shape) -> Index:
    """The normalised index of the entries at flat `places`."""
    if not shape:
        return (None,) * places.ndim
    index = np.unravel_index(places, shape)
    return index if places.shape else tuple(map(int, index))


def conform(value: Value, shape: Shape, dtype: np.dtype) -> Value:
    """`value` as assignment would store it in entries of `shape` and `dtype`."""
    value = cast(value, dtype)
    if value.shape == shape:
        return value
    extra = value.ndim - len(shape)
    core = value.shape[max(extra, 0) :]
    if math.prod(core) != value.size or any(n not in (1, m) for n, m in zip(core[::-1], shape[::-1], strict=False)):
        raise ShapeError(f"assignment: cannot broadcast a value of shape {value.shape} into shape {shape}.")
    return np.broadcast_to(value.reshape(core) if extra > 0 else value, shape)
