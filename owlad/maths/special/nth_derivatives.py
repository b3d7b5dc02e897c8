"""Functions whose n-th derivative is one op, with n as a keyword.

Differentiating a formula such as D′ = 1 − 2xD again and again multiplies its cancellation, and
turns a removable singularity into NaN. An op for the n-th derivative can instead be evaluated in
whatever way is accurate, and its rule is just the op for n + 1.
"""

import functools
import math
from typing import Any

import numpy as np

from owlad.builders.builtin import elementwise
from owlad.core.spec import Function, Op, Value

RADIUS = 0.55
"""The radius of a contour, as a fraction of the distance to the nearest pole, or to where the function grows fast."""

NODES = 160
"""The number of points on a contour. Near a pole 64 would do, but exp(−z²) oscillates fast before it has decayed."""

TOLERATED_LOSS = 200.0
"""The factor by which a direct formula may amplify rounding before a contour is tried."""

_BLOCK = 4096
"""The number of entries that are evaluated at once. It bounds the memory of a contour or a quadrature."""


def in_double(ff: Function) -> Function:
    """Turn `ff`, which takes double-precision vectors of one length, into an elementwise function of any operands."""

    @functools.wraps(ff)
    def evaluate(*args: Value, **kw: Any) -> Value:
        arrays = np.broadcast_arrays(*args)
        with np.errstate(all="ignore"):
            vectors = [x.ravel().astype(np.promote_types(x.dtype, float)) for x in arrays]
            starts = range(0, max(vectors[0].size, 1), _BLOCK)
            c = np.concatenate([ff(*(x[start : start + _BLOCK] for x in vectors), **kw) for start in starts])
            dtype = np.result_type(*args, 1j if c.dtype.kind == "c" else 1.0)
            return c.astype(dtype).reshape(arrays[0].shape)[()]

    return evaluate


def family(label: str, ff: Function, *dfs: Function | None) -> Op:
    """The op ``ff(*parameters, x, n=n)``: the n-th derivative in x of a function. `dfs` are the parameters' rules."""
    df = from_slope(len(dfs), lambda cp, *args, n: op(*args, n=n + 1))
    op: Op = elementwise(label, in_double(ff), *dfs, df)
    return op


def contour(f: Function, x: np.ndarray, n: int, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The n-th derivative of an analytic `f` by Cauchy's formula, and the size of the terms it sums.

    f⁽ⁿ⁾(x) = n! / rⁿ · mean of f(x + r e^{iθ}) e^{−inθ}. `f` gets one row of points for each x.
    """
    turns = np.exp(2j * np.pi * np.arange(NODES + 2 * n) / (NODES + 2 * n))
    values = f(x[:, None] + radius[:, None] * turns)
    scale = np.exp(math.lgamma(n + 1) - n * np.log(radius))
    return scale * np.mean(values * turns.conj() ** n, axis=1), scale * np.max(np.abs(values), axis=1, initial=0)


def polish(c: np.ndarray, terms: np.ndarray, allowed: np.ndarray, by_contour: Function) -> np.ndarray:
    """Improve `c`, which is a sum of terms of size `terms`, at the `allowed` entries where that sum has cancelled.

    ``by_contour(where)`` gives those entries again, with the size of its own terms. The smaller terms win.
    """
    where = np.flatnonzero(allowed & (terms > TOLERATED_LOSS * np.abs(c)))
    if where.size:
        other, other_terms = by_contour(where)
        c[where] = np.where(other_terms < terms[where], other if c.dtype.kind == "c" else other.real, c[where])
    return c


def from_slope(position: int, slope: Function) -> Function:
    """The forward rule in the operand at `position`, from the partial derivative ``slope(cp, *operands)``."""

    def df(cp: Value, *args: Value, **kw: Any) -> Value:
        return args[position + 1] * slope(cp, *args[: position + 1], *args[position + 2 :], **kw)

    return df
