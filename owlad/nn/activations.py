"""Activations, dropout and embedding, composed from the ops of `owlad.maths`."""

import math
from typing import Any

import numpy as np

from owlad.builders.builtin import build_op
from owlad.builders.composite import composite
from owlad.core.level import open_levels
from owlad.core.spec import Value
from owlad.errors import ShapeError
from owlad.maths.ops import reductions
from owlad.maths.ops.indexing import getitem
from owlad.maths.ops.shapes import as_axes
from owlad.maths.ops.transcendental import softplus
from owlad.modes.batch import Batch
from owlad.nn.arguments import array, in_range, probability, reals, seed_word
from owlad.tracing.callers import warn


@composite
def log_sigmoid(x: Value) -> Value:
    """log σ(x) = −log(1 + exp(−x)), entry by entry, accurate far into both tails.

    Examples
    --------
    >>> print(log_sigmoid(-1000.0), f"{log_sigmoid(50.0):.4g}")
    -1000.0 -1.929e-22
    """
    (x,) = reals("log_sigmoid", x)
    return -softplus(-x)


def softmax(x: Value, axis: Any = -1) -> Value:
    """exp x / Σ exp x over `axis`, without overflow."""
    return reductions.softmax(x, axis)


@composite
def log_softmax(x: Value, axis: Any = -1) -> Value:
    """x − log Σ exp x over `axis`. Value and derivatives stay accurate where one entry dominates.

    Examples
    --------
    >>> log_softmax([0.0, -50.0])
    array([-1.92874985e-22, -5.00000000e+01])
    """
    (x,) = reals("log_softmax", x)
    axes = as_axes(axis, x.ndim)
    if not x.size:
        return x.copy()
    if axes == (x.ndim - 1,):
        return _log_softmax_of_rows(x)
    order = (*(i for i in range(x.ndim) if i not in axes), *axes)
    moved = x.transpose(order)
    rows = moved.reshape(-1, math.prod(x.shape[i] for i in axes))
    return _log_softmax_of_rows(rows).reshape(moved.shape).transpose(tuple(map(order.index, range(x.ndim))))


def _log_softmax_of_rows(x: Value) -> Value:
    if x.shape[-1] == 1:
        return x - x  # The formula below would give 0 even for a NaN.
    # With gaps g = x − max x, this is g − log1p(Σ exp g over the other entries). Leaving the
    # largest entry out of the sum avoids 1 + tiny in the value, and 1 − softmax in the derivative.
    top = np.argmax(x, axis=-1, keepdims=True) == np.arange(x.shape[-1])
    gaps = np.where(top, 0, x - np.where(top, x, 0).sum(axis=-1, keepdims=True))
    return gaps - np.log1p(np.where(top, 0, np.exp(gaps)).sum(axis=-1, keepdims=True))


def _kept_ff(seeds: Value, shape: tuple[int, ...], rate: float) -> Value:
    kept = np.empty((*seeds.shape, *shape), bool)
    for i, seed in np.ndenumerate(seeds.astype(np.uint64)):
        kept[i] = np.random.default_rng(seed).random(shape) >= rate
    return kept[()]


_kept = build_op("dropout_mask", _kept_ff, cores=(0,))


def _is_being_compiled() -> bool:
    return any(not level.differentiates and not isinstance(level, Batch) for level in open_levels())


@composite
def dropout(x: Value, rate: float, rng: Any) -> Value:
    """`x` with each entry dropped with probability `rate`, and the others divided by 1 − rate.

    Parameters
    ----------
    rng
        A NumPy generator, or an integer seed for one. A generator draws when Python runs this call,
        so one mask serves every item of a `vmap` and every run of a compiled graph (which warns).
        For new masks there, make the seed an argument of the mapped or compiled function.

    Examples
    --------
    >>> dropout(np.ones(6), 0.5, np.random.default_rng(0))
    array([2., 0., 0., 0., 2., 2.])
    """
    x, rate = array("dropout", x), probability("dropout", "rate", rate)
    if isinstance(rng, (np.random.Generator, np.random.RandomState)):
        if rate and _is_being_compiled():
            warn(
                "dropout: a generator draws only while Python runs, so a graph would drop the same entries at every "
                "run, and jit does not compile one. "
                "Make an integer seed an argument of the compiled function, and pass that as rng.",
                RuntimeWarning,
            )
        kept = rng.random(x.shape) >= rate
    else:
        seed = seed_word("dropout", "rng, unless it is a generator such as np.random.default_rng(0),", rng)
        kept = _kept(seed, shape=x.shape, rate=rate)
    return np.where(kept, x, 0) / (1 - rate)


@composite
def embedding(table: Value, indices: Value) -> Value:
    """The rows of `table` at `indices`. The gradients of repeated indices add up.

    Parameters
    ----------
    table : (rows, width)
    indices : integers from 0 to rows − 1, of any shape

    Returns
    -------
    ``indices.shape + (width,)``

    Examples
    --------
    >>> embedding([[1.0, 2.0], [3.0, 4.0]], [1, 1, 0])
    array([[3., 4.],
           [3., 4.],
           [1., 2.]])
    """
    table = array("embedding", table)
    if table.ndim != 2:
        raise ShapeError(f"embedding: the table must be (rows, width), but it has shape {table.shape}.")
    rows = in_range("embedding", "indices", indices, len(table), f"for a table (rows, width) of shape {table.shape}")
    return getitem(table, rows) if rows.shape else getitem(table, rows).copy()
