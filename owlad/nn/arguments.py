"""Checks and conversions of what users pass to the neural ops."""

import numbers
from typing import Any

import numpy as np

from owlad.builders.build import build_op
from owlad.builders.fit import cast
from owlad.builders.registry import Value
from owlad.builders.traced import Traced
from owlad.errors import ArgumentError, ArgumentTypeError, IndexingError
from owlad.transforms.boundary import numeric


def array(name: str, x: Any) -> Value:
    """`x` as an array of numbers, traced or plain."""
    return numeric(name, "the arrays", x)


def reals(name: str, *arrays: Any) -> list[Value]:
    """The arrays in their common real dtype: at least float32, and float64 for integers."""
    values = [array(name, x) for x in arrays]
    dtype = np.result_type(*(x.dtype for x in values))
    if dtype.kind == "c":
        raise ArgumentTypeError(f"{name} takes real arrays, not {dtype}. Pass the real and imaginary parts in turn.")
    dtype = np.promote_types(dtype, np.float32) if dtype.kind == "f" else np.dtype(float)
    return [cast(x, dtype) for x in values]


def is_integer(n: Any) -> bool:
    """Whether `n` is one plain integer."""
    return not isinstance(n, (Traced, bool)) and isinstance(n, numbers.Integral)


def integer(name: str, what: str, n: Any, least: int) -> int:
    """An option that is an integer of at least `least`."""
    if not is_integer(n):
        raise ArgumentTypeError(f"{name}: {what} must be a constant integer, not {n!r:.60}.")
    if n < least:
        raise ArgumentError(f"{name}: {what} must be at least {least}, not {n}.")
    return int(n)


def probability(name: str, what: str, rate: Any) -> float:
    """An option that is a rate of dropping."""
    if isinstance(rate, Traced) or not isinstance(rate, numbers.Real):
        raise ArgumentTypeError(f"{name}: {what} must be a constant number in [0, 1), not {rate!r:.60}.")
    if not 0 <= float(rate) < 1:
        raise ArgumentError(f"{name}: {what} is the chance of dropping an entry, and must be in [0, 1), not {rate}.")
    return float(rate)


def _in_range_ff(indices: Value, stop: int, complaint: str) -> Value:
    if indices.size and not 0 <= indices.min() <= indices.max() < stop:
        raise IndexingError(f"{complaint}, but one is {indices.min() if indices.min() < 0 else indices.max()}.")
    return indices.astype(np.intp)


_in_range = build_op("in_range", _in_range_ff, cores=(0,))


def in_range(name: str, what: str, indices: Any, stop: int, reason: str) -> Value:
    """Integers that are checked, whenever they are computed, to lie in `range(stop)`."""
    indices = array(name, indices)
    if indices.dtype.kind not in "iu" and indices.size:
        raise ArgumentTypeError(f"{name}: {what} must be integers, not {indices.dtype} of shape {indices.shape}.")
    return _in_range(indices, stop=stop, complaint=f"{name}: {what} must be from 0 to {stop - 1} {reason}")
