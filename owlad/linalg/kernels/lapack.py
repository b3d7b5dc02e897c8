"""Run kernels that take one plain matrix, such as LAPACK's, over stacks of matrices."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.linalg

from owlad.core.spec import Function

_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}


@functools.cache
def routine(name: str, dtype: np.dtype) -> Function:
    """The LAPACK or BLAS routine `name` for a dtype, without the checks that SciPy puts around it."""
    full_name = _PREFIXES[dtype.char] + name
    module = scipy.linalg.lapack if hasattr(scipy.linalg.lapack, full_name) else scipy.linalg.blas
    return lambda *args, **kw: getattr(module, full_name)(*args, **kw)


def _lead(arrays: Sequence[np.ndarray], cores: Sequence[int]) -> tuple[int, ...]:
    if sum([x.ndim for x in arrays]) == sum(cores):
        return ()
    leads = {x.shape[: x.ndim - core] for x, core in zip(arrays, cores, strict=True)}
    return leads.pop() if len(leads) == 1 else np.broadcast_shapes(*leads)


def _spread(arrays: Sequence[np.ndarray], cores: Sequence[int], lead: tuple[int, ...]) -> list[np.ndarray]:
    return [np.broadcast_to(x, lead + x.shape[x.ndim - core :]) for x, core in zip(arrays, cores, strict=True)]


def each(kernel: Function, arrays: Sequence[np.ndarray], cores: Sequence[int], stand_in: Function | None = None) -> Any:
    """`kernel` at every index of the leading axes, which broadcast. It gives an array or a tuple.

    `cores` counts the trailing axes that the kernel takes of each array. For an empty stack, the shapes
    of the results come from one call of `stand_in`, or else of `kernel`, on identity matrices.
    """
    lead = _lead(arrays, cores)
    if not lead:
        return kernel(*arrays)
    arrays = _spread(arrays, cores, lead)
    results = [kernel(*[x[index] for x in arrays]) for index in np.ndindex(lead)]
    if not results:
        results = [(stand_in or kernel)(*[_identity(x.shape[len(lead) :], x.dtype) for x in arrays])]

    def stack(items: Sequence[np.ndarray]) -> np.ndarray:
        return np.array(items)[: math.prod(lead)].reshape(lead + np.shape(items[0]))

    return tuple(map(stack, zip(*results, strict=True))) if isinstance(results[0], tuple) else stack(results)


def _identity(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.eye(*shape, dtype=dtype) if len(shape) == 2 else np.zeros(shape, dtype)


def each_system(kernel: Function, factors: Sequence[np.ndarray], cores: Sequence[int], b: np.ndarray) -> np.ndarray:
    """Solve for a stack `b`: ``kernel(*factors, sides)`` gets all the right-hand sides that share factors."""
    lead = _lead(factors, cores)
    if not lead and b.size:
        return kernel(*factors, b)
    b = np.broadcast_to(b, np.broadcast_shapes(lead, b.shape[:-2]) + b.shape[-2:])
    x, every = np.empty(b.shape, b.dtype), slice(None)
    factors = _spread(factors, cores, lead)
    for index in np.ndindex(lead) if b.size else ():
        where = (..., *[i if n > 1 else every for i, n in zip(index, lead, strict=True)], every, every)
        x[where] = kernel(*[factor[index] for factor in factors], b[where])
    return x


def as_columns(kernel: Function, b: np.ndarray) -> np.ndarray:
    """``kernel(b)`` for a kernel that acts on each column alone. A stack's matrices are put side by side."""
    if b.ndim == 2:
        return kernel(b)
    rows_first = np.moveaxis(b, -2, 0)
    x = kernel(rows_first.reshape(b.shape[-2], math.prod(rows_first.shape[1:])))
    return np.moveaxis(x.reshape(x.shape[:1] + rows_first.shape[1:]), 0, -2)
