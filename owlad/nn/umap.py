"""The loss of UMAP (McInnes, Healy and Melville, 2018), on sampled edges."""

import math

import numpy as np

from owlad.builders.composite import composite
from owlad.core.broadcasting import cast
from owlad.core.spec import Value
from owlad.errors import ArgumentError, ShapeError
from owlad.maths.ops.indexing import getitem
from owlad.maths.ops.transcendental import softplus
from owlad.nn.arguments import array, in_range, reals
from owlad.tracing.traced import Traced

MIN_SQUARED_DISTANCE = 1e-8
MIN_PROBABILITY = 1e-6


def _squared_lengths(z: Value, edges: Value, what: str) -> Value:
    edges = array("umap_loss", edges)
    if edges.shape == (0,):
        edges = edges.reshape(0, 2)
    if edges.ndim != 2 or edges.shape[1] != 2:
        raise ShapeError(f"umap_loss: the {what} edges must be (E, 2) row indices into z, not shape {edges.shape}.")
    edges = in_range("umap_loss", f"the {what} edges", edges, len(z), f"for z (points, width) of shape {z.shape}")
    gaps = getitem(z, edges[:, 0]) - getitem(z, edges[:, 1])
    return np.maximum(np.sum(gaps * gaps, axis=1), MIN_SQUARED_DISTANCE)


def _coefficient(what: str, x: Value, dtype: np.dtype) -> Value:
    (x,) = reals("umap_loss", x)
    if x.shape:
        raise ShapeError(f"umap_loss: {what} must be one number, not shape {x.shape}.")
    if not isinstance(x, Traced) and not (0 < x < np.inf or (x == 0 and what == "repulsion")):
        raise ArgumentError(f"umap_loss: a and b must be positive and repulsion not negative, but {what} is {x}.")
    return cast(x, dtype)


def _mean_surprise(log_odds: Value) -> Value:
    """The mean of −log max(p, 1e-6) for p = 1 / (1 + exp log_odds), or 0 if there are no edges."""
    surprise = softplus(np.minimum(log_odds, math.log(1 / MIN_PROBABILITY - 1)))
    return np.sum(surprise) / max(len(surprise), 1)


@composite
def umap_loss(z: Value, positive: Value, negative: Value, a: Value, b: Value, repulsion: Value = 1.0) -> Value:
    """The cross-entropy that draws neighbours together in an embedding, and pushes others apart.

    With u = a·max(‖z_i − z_j‖², 1e-8)^b, it is the mean over positive edges of
    −log max(1/(1 + u), 1e-6), plus `repulsion` times the mean over negative edges of
    −log max(u/(1 + u), 1e-6). An empty set of edges adds 0.

    Parameters
    ----------
    z : (points, width)
    positive, negative : (E, 2)
        Row indices into `z`.
    a, b, repulsion
        Numbers, which can be differentiated too.

    Examples
    --------
    >>> print(umap_loss([[0.0], [1.0], [3.0]], [[0, 1]], [[0, 2]], a=1.0, b=1.0).round(4))
    0.7985
    """
    (z,) = reals("umap_loss", z)
    if z.ndim != 2:
        raise ShapeError(f"umap_loss: z must be (points, width), but it has shape {z.shape}.")
    a, b, repulsion = (_coefficient(*pair, z.dtype) for pair in (("a", a), ("b", b), ("repulsion", repulsion)))
    # log u, since u itself soon leaves the range of float32.
    near = np.log(a) + b * np.log(_squared_lengths(z, positive, "positive"))
    far = np.log(a) + b * np.log(_squared_lengths(z, negative, "negative"))
    return _mean_surprise(near) + repulsion * _mean_surprise(-far)
