"""The product of a sparse matrix with a dense one, and the sampled outer product. Each is the other's reverse rule."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from owlad.builders.builtin import build_piso
from owlad.core.spec import Op, Value
from owlad.linalg.kernels.lapack import as_columns, each
from owlad.maths.ops.casts import conj
from owlad.maths.ops.indexing import scatter
from owlad.sparse.patterns import Pattern

_COLUMNS_AT_ONCE = 16


def _product_ff(data: np.ndarray, x: np.ndarray, pattern: Pattern) -> np.ndarray:
    if data.ndim == 1:
        return as_columns(pattern.holding(data).__matmul__, x)
    return each(lambda data, x: pattern.holding(data) @ x, [data, x], [1, 2])


def _product_by_indexing(data: Value, x: Value, pattern: Pattern) -> Value:
    terms = data[..., None] * x[..., pattern.columns, :]
    shape = (*terms.shape[:-2], pattern.shape[0], terms.shape[-1])
    return scatter(shape, terms.dtype, [((..., pattern.rows, slice(None)), terms)])


def _sampled_by_indexing(s: Value, x: Value, pattern: Pattern) -> Value:
    return np.sum(s[..., pattern.rows, :] * conj(x)[..., pattern.columns, :], axis=-1)


def _sampled_ff(s: np.ndarray, x: np.ndarray, pattern: Pattern) -> np.ndarray:
    def part(start: int) -> np.ndarray:
        span = slice(start, start + _COLUMNS_AT_ONCE)
        left, right = s[..., span].take(pattern.rows, -2), conj(x[..., span]).take(pattern.columns, -2)
        return np.einsum("...k,...k->...", left, right)

    return sum(map(part, range(_COLUMNS_AT_ONCE, s.shape[-1], _COLUMNS_AT_ONCE)), part(0))


def _dependence(operands: Sequence[Any], places: Sequence[Any], output: int, i: int, pattern: Pattern) -> Any:
    """Which entries of one of the three `operands` of Σ data[e] s[row e, k] x[column e, k] meet which of another.

    `places` has the index that an entry e takes in each operand; it is None for the data, which have no axis k.
    """
    cores = [1 if place is None else 2 for place in places]
    lead = np.broadcast_shapes(*[shape[:-core] for shape, core in zip(operands, cores, strict=True)])
    width = operands[cores.index(2)][-1]

    def positions(j: int) -> np.ndarray:
        numbers = np.arange(math.prod(operands[j])).reshape(operands[j])
        found = numbers[..., None] if places[j] is None else numbers[..., places[j], :]
        return np.broadcast_to(found, (*lead, pattern.size, width)).ravel()

    rows, shape = positions(output), (math.prod(operands[output]), math.prod(operands[i]))
    return scipy.sparse.csr_array((np.ones(len(rows), bool), (rows, positions(i))), shape)


def _product_sparsity(i: int, data: Any, x: Any, pattern: Pattern) -> Any:
    result = (*np.broadcast_shapes(data.shape[:-1], x.shape[:-2]), pattern.shape[0], x.shape[-1])
    return _dependence([data.shape, x.shape, result], [None, pattern.columns, pattern.rows], 2, i, pattern)


def _sampled_sparsity(i: int, s: Any, x: Any, pattern: Pattern) -> Any:
    result = (*np.broadcast_shapes(s.shape[:-2], x.shape[:-2]), pattern.size)
    return _dependence([s.shape, x.shape, result], [pattern.rows, pattern.columns, None], 2, i, pattern)


product: Op = build_piso(
    "sparse_product",
    _product_ff,
    lambda cp, ap, at, bp, pattern: product(at, bp, pattern=pattern),
    lambda cp, ap, bp, bt, pattern: product(ap, bt, pattern=pattern),
    # C = AX gives Ā = C̄Xᴴ on the pattern, and X̄ = AᴴC̄.
    lambda ap, bp, cp, ca, pattern: sampled(ca, bp, pattern=pattern),
    lambda ap, bp, cp, ca, pattern: product(conj(ap), ca, pattern=pattern.T),
    cores=(1, 2),
    bilinear=True,
    decomposition=_product_by_indexing,
    sparsity=_product_sparsity,
)
"""``product(data, x, pattern=)`` is A X, where A has these entries: (..., entries), (..., n, k) → (..., m, k)."""

sampled: Op = build_piso(
    "sampled_outer",
    _sampled_ff,
    lambda cp, ap, at, bp, pattern: sampled(at, bp, pattern=pattern),
    lambda cp, ap, bp, bt, pattern: sampled(ap, bt, pattern=pattern),
    # C = SXᴴ gives S̄ = C̄X, and X̄ = C̄ᴴS.
    lambda ap, bp, cp, ca, pattern: product(ca, bp, pattern=pattern),
    lambda ap, bp, cp, ca, pattern: product(conj(ca), ap, pattern=pattern.T),
    cores=(2, 2),
    bilinear=True,
    decomposition=_sampled_by_indexing,
    sparsity=_sampled_sparsity,
)
"""``sampled(s, x, pattern=)`` is the entries of S Xᴴ on the pattern: (..., m, k), (..., n, k) → (..., entries)."""
