"""Functions that are composed of products, solves and rearrangements, and so need no rules of their own."""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from owlad.arrays.conversion import pack
from owlad.builders.composite import composite, implements
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ArgumentTypeError
from owlad.linalg.arguments import MatrixShapeError, floats, require_matrix
from owlad.linalg.linear_systems import inv, linsolve
from owlad.tracing.traced import Traced


@implements(np.linalg.matrix_power)
def matrix_power(a: Value, n: int) -> Value:
    """Aⁿ for any integer n, by repeated squaring; (..., m, m) → (..., m, m).

    Examples
    --------
    >>> matrix_power([[1.0, 1.0], [0.0, 1.0]], -3)
    array([[ 1., -3.],
           [ 0.,  1.]])
    """
    a = pack(a)
    require_matrix("matrix_power", "a", a if hasattr(a, "shape") else np.asarray(a), square=True)
    try:
        n = operator.index(n)
    except TypeError:
        raise ArgumentTypeError(f"matrix_power: n must be an integer, not {n!r}. Use expm(n * logm(a)).") from None
    if n == 0:
        return np.zeros(a.shape, a.dtype) + np.eye(a.shape[-1], dtype=a.dtype)
    result = base = inv(a) if n < 0 else a if isinstance(a, Traced) else a.copy()
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Sequence[Value]) -> Value:
    arrays = [pack(x) for x in arrays]
    if len(arrays) < 2:
        raise ArgumentError("multi_dot needs at least two arrays.")
    if len(arrays) == 2:
        return np.dot(*arrays)
    if any(np.ndim(x) != 2 for x in arrays[1:-1]) or {np.ndim(arrays[0]), np.ndim(arrays[-1])} - {1, 2}:
        raise MatrixShapeError("multi_dot needs matrices. Only the first and the last may be vectors.")
    sizes = [math.prod(arrays[0].shape[:-1]), *(x.shape[0] for x in arrays[1:]), math.prod(arrays[-1].shape[1:])]

    # The cheapest bracketing of each run of factors, shortest runs first: its cost, and where it splits.
    best = {(i, i + 1): (0, i) for i in range(len(arrays))}
    for length in range(2, len(arrays) + 1):
        for i, j in enumerate(range(length, len(arrays) + 1)):
            best[i, j] = min(
                (best[i, k][0] + best[k, j][0] + sizes[i] * sizes[k] * sizes[j], k) for k in range(i + 1, j)
            )

    return _bracketed(arrays, best, 0, len(arrays))


def _bracketed(arrays: Sequence[Value], best: dict[tuple[int, int], tuple[int, int]], i: int, j: int) -> Value:
    """The product of ``arrays[i:j]``. As a recursive closure, this would be a reference cycle that holds them."""
    _, k = best[i, j]
    return arrays[i] if j == i + 1 else _bracketed(arrays, best, i, k) @ _bracketed(arrays, best, k, j)


@implements(np.linalg.tensorsolve)
def _tensorsolve(a: Value, b: Value, axes: Sequence[int] | None = None) -> Value:
    a, b = floats("tensorsolve", a, b)
    if axes is not None:
        a = np.moveaxis(a, tuple(axes), tuple(range(-len(axes), 0)))
    shape = a.shape[b.ndim :]
    if math.prod(shape) != b.size or a.size != b.size**2:
        raise MatrixShapeError(f"tensorsolve: a of shape {a.shape} is no square operator onto b's shape, {b.shape}.")
    return linsolve(a.reshape(b.size, b.size), b.reshape(b.size)).reshape(shape)


@implements(np.linalg.tensorinv)
def _tensorinv(a: Value, ind: int = 2) -> Value:
    rows, columns = a.shape[:ind], a.shape[ind:]
    if ind <= 0 or math.prod(rows) != math.prod(columns):
        raise MatrixShapeError(f"tensorinv: ind = {ind} does not split the shape {a.shape} into two equal sizes.")
    return inv(a.reshape(math.prod(rows), math.prod(rows))).reshape(columns + rows)


@composite
def block_diag(*blocks: Value) -> Value:
    """The matrix with `blocks` along its diagonal. A vector is a row, and leading axes broadcast.

    Examples
    --------
    >>> block_diag([[1.0, 2.0]], 3.0)
    array([[1., 2., 0.],
           [0., 0., 3.]])
    """
    matrices = [np.atleast_2d(pack(x)) for x in blocks or [np.zeros(0)]]
    dtype = functools.reduce(np.promote_types, [x.dtype for x in matrices])
    lead, width = np.broadcast_shapes(*(x.shape[:-2] for x in matrices)), sum(x.shape[-1] for x in matrices)
    rows, start = [], 0
    for x in matrices:
        height, end = x.shape[-2], start + x.shape[-1]
        before, after = np.zeros((*lead, height, start), dtype), np.zeros((*lead, height, width - end), dtype)
        rows.append(np.concatenate([before, np.broadcast_to(x, lead + x.shape[-2:]), after], axis=-1))
        start = end
    return np.concatenate(rows, axis=-2)
