"""Kernels for a stack of many small matrices, which loop over the rows and not over the stack."""

import math

import numpy as np

MAX_ROWS, MIN_COUNT = 12, 16
"""These kernels are used for matrices of at most MAX_ROWS rows, if the stack has MIN_COUNT matrices per row."""


def many_small(a: np.ndarray) -> bool:
    """Whether a call to LAPACK for each matrix would cost more than its arithmetic."""
    return a.ndim > 2 and 0 < a.shape[-1] <= MAX_ROWS and math.prod(a.shape[:-2]) >= MIN_COUNT * a.shape[-1]


def _exchange(rows: np.ndarray, k: int, others: np.ndarray) -> None:
    items = np.arange(len(rows))
    rows[:, k], rows[items, others] = rows[items, others], rows[:, k].copy()


def factorise_all(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian elimination with partial pivoting: the transposed LU factors, and LAPACK's pivots."""
    n = a.shape[-1]
    lu = a.reshape(-1, n, n).copy()
    pivots = np.empty((len(lu), n), np.int32)
    with np.errstate(all="ignore"):
        for k in range(n):
            pivots[:, k] = k + np.argmax(np.abs(lu[:, k:, k]), axis=1)
            _exchange(lu, k, pivots[:, k])
            pivot = lu[:, k, k, None]
            lu[:, k + 1 :, k] /= np.where(pivot == 0, 1, pivot)
            lu[:, k + 1 :, k + 1 :] -= lu[:, k + 1 :, k, None] * lu[:, k, None, k + 1 :]
    return lu.reshape(a.shape).mT, pivots.reshape(a.shape[:-1])


def substitute(a: np.ndarray, b: np.ndarray, lower: bool, back: bool, unit: bool) -> np.ndarray:
    """A⁻¹B, or A⁻ᴴB if `back`, for one triangle A of `a`."""
    a, lower, n = a.conj().mT if back else a, lower != back, a.shape[-1]
    x = np.broadcast_to(b, np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:]).copy()
    for k in range(n) if lower else reversed(range(n)):
        if not unit:
            x[..., k, :] /= a[..., k, k, None]
        rest = slice(k + 1, n) if lower else slice(k)
        x[..., rest, :] -= a[..., rest, k, None] * x[..., k, None, :]
    return x


def solve_all(lu: np.ndarray, pivots: np.ndarray, b: np.ndarray, back: bool) -> np.ndarray:
    """A⁻¹B, or A⁻ᴴB if `back`, from the transposed LU factors."""
    n, lu = lu.shape[-1], lu.mT
    order = np.tile(np.arange(n), (pivots.size // n, 1))
    for k in range(n):
        _exchange(order, k, pivots.reshape(-1, n)[:, k])
    lead = np.broadcast_shapes(lu.shape[:-2], b.shape[:-2])
    order = np.broadcast_to(order.reshape(*pivots.shape, 1), (*lead, n, 1))
    if back:
        x = substitute(lu, substitute(lu, b, False, True, False), True, True, True)
        return np.take_along_axis(x, np.argsort(order, axis=-2), axis=-2)
    b = np.take_along_axis(np.broadcast_to(b, lead + b.shape[-2:]), order, axis=-2)
    return substitute(lu, substitute(lu, b, True, False, True), False, False, False)
