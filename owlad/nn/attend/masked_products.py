"""Matrix products that leave out the pairs of a query and a key that a mask hides.

A hidden pair has weight 0, which is not enough in an ordinary product: 0·NaN and 0·inf are NaN. The two ops
here are each other's reverse rules, so a hidden NaN is kept out at every order, in a tangent or an adjoint too.
On finite operands each is a plain product.
"""

import numpy as np

from owlad.builders.builtin import build_piso
from owlad.core.spec import Op
from owlad.maths.ops.matmul import matmul


def are_moderate(*arrays: np.ndarray) -> bool:
    """Whether the plain arrays are finite, and so small that dot products of their rows are too."""
    return all(np.vdot(x, x) < np.inf for x in arrays)


def finite_part(x: np.ndarray) -> np.ndarray:
    """`x`, with zeros in place of NaN and inf."""
    return np.where(np.isfinite(x), x, 0)


def stacked_like(c: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """The matrices `c`, broadcast over any leading axes that only the `others` have."""
    shape = np.broadcast_shapes(*[x.shape[:-2] for x in (c, *others)]) + c.shape[-2:]
    return c if shape == c.shape else np.broadcast_to(c, shape)


def _pair_products_ff(a: np.ndarray, b: np.ndarray, visible: np.ndarray) -> np.ndarray:
    if are_moderate(a, b):
        return stacked_like(matmul(a, b.mT), visible)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(visible, matmul(a, b.mT), 0)


def _weighted_sums_ff(weights: np.ndarray, x: np.ndarray, visible: np.ndarray) -> np.ndarray:
    if are_moderate(x):
        return stacked_like(matmul(weights, x), visible)
    # The ordinary product is right for the entries whose sum has a visible NaN or inf in it.
    reached = matmul(visible.astype(np.float32), (~np.isfinite(x)).astype(np.float32)) > 0
    with np.errstate(invalid="ignore"):
        return np.where(reached, matmul(weights, x), matmul(weights, finite_part(x)))


pair_products: Op = build_piso(
    "attention_pair_products",
    _pair_products_ff,
    df_da=lambda cp, ap, at, bp, visible: pair_products(at, bp, visible),
    df_db=lambda cp, ap, bp, bt, visible: pair_products(ap, bt, visible),
    dr_a=lambda ap, bp, cp, ca, visible: weighted_sums(ca, bp, visible),
    dr_b=lambda ap, bp, cp, ca, visible: weighted_sums(ca.mT, ap, visible.mT),
    extras=1,
    cores=(2, 2, 2),
    bilinear=True,
)
"""``a @ b.mT`` where `visible`. The other entries are finite, and the caller must discard them."""

weighted_sums: Op = build_piso(
    "attention_weighted_sums",
    _weighted_sums_ff,
    df_da=lambda cp, ap, at, bp, visible: weighted_sums(at, bp, visible),
    df_db=lambda cp, ap, bp, bt, visible: weighted_sums(ap, bt, visible),
    dr_a=lambda ap, bp, cp, ca, visible: pair_products(ca, bp, visible),
    dr_b=lambda ap, bp, cp, ca, visible: weighted_sums(ap.mT, ca, visible.mT),
    extras=1,
    cores=(2, 2, 2),
    bilinear=True,
)
"""``weights @ x``, summed over the `visible` pairs only. The other weights must be 0."""
