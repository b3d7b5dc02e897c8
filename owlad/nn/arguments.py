"""Checks and conversions of what users pass to the neural ops."""

import numbers
from typing import Any

import numpy as np

from owlad.builders.builtin import build_op
from owlad.core.broadcasting import cast
from owlad.core.level import known
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ArgumentTypeError, IndexingError
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import numeric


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


def is_differentiated(x: Any) -> bool:
    """Whether a derivative is being taken through `x`. Tracing by `jit` or `vmap` alone does not count."""
    return isinstance(x, Traced) and (x.level.differentiates or is_differentiated(x.primal))


def constant(x: Any) -> Any:
    """An option as a plain number. If `jit` is tracing it, it becomes a guard; if it is differentiated, it stays."""
    if is_differentiated(x):
        return x
    x = known(x) if isinstance(x, Traced) else x
    return x[()] if type(x) is np.ndarray and not x.shape else x


def is_integer(n: Any) -> bool:
    """Whether `n` is one plain integer."""
    return not isinstance(n, (Traced, bool)) and isinstance(n, numbers.Integral)


def integer(name: str, what: str, n: Any, least: int) -> int:
    """An option that is an integer of at least `least`."""
    if not is_integer(n := constant(n)):
        raise ArgumentTypeError(f"{name}: {what} must be a constant integer, not {n!r:.60}.")
    if n < least:
        raise ArgumentError(f"{name}: {what} must be at least {least}, not {n}.")
    return int(n)


def probability(name: str, what: str, rate: Any) -> float:
    """An option that is a dropout rate, in [0, 1)."""
    if isinstance(rate := constant(rate), Traced) or not isinstance(rate, numbers.Real):
        raise ArgumentTypeError(f"{name}: {what} must be a constant number in [0, 1), not {rate!r:.60}.")
    if not 0 <= float(rate) < 1:
        raise ArgumentError(f"{name}: {what} is the chance of dropping an entry, and must be in [0, 1), not {rate}.")
    return float(rate)


def seed_word(name: str, what: str, n: Any) -> Value:
    """A seed or an offset: a constant, or an integer that `jit` or `vmap` is tracing."""
    if is_integer(n):
        if not 0 <= n < 2**64:
            raise ArgumentError(f"{name}: {what} must be from 0 to 2⁶⁴ − 1, not {n}.")
        return np.uint64(n)
    if getattr(n, "shape", None) != () or n.dtype.kind not in "iu":
        raise ArgumentTypeError(f"{name}: {what} must be one integer, not {n!r:.60}.")
    return n


def _in_range_ff(indices: Value, stop: int, complaint: str) -> Value:
    if indices.size and not 0 <= indices.min() <= indices.max() < stop:
        raise IndexingError(f"{complaint}, but one is {indices.min() if indices.min() < 0 else indices.max()}.")
    return indices.astype(np.intp)


_in_range = build_op("in_range", _in_range_ff, cores=(0,))


def in_range(name: str, what: str, indices: Any, stop: int, reason: str) -> Value:
    """`indices`, checked to lie in `range(stop)`. The check is an op, so compiled code repeats it on each run."""
    indices = array(name, indices)
    if indices.dtype.kind not in "iu" and indices.size:
        raise ArgumentTypeError(f"{name}: {what} must be integers, not {indices.dtype} of shape {indices.shape}.")
    return _in_range(indices, stop=stop, complaint=f"{name}: {what} must be from 0 to {stop - 1} {reason}")
