"""Parametric UMAP: an MLP learns to place scikit-learn's digits in the plane, with neighbours close.

The loss and its gradient are compiled once. Each step runs that graph on newly sampled edges.
"""

from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse
from scipy.optimize import curve_fit
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.neighbors import NearestNeighbors
from tqdm import trange

import owlad
from owlad import nn
from owlad.maths import relu

NEIGHBOURS = 15
WIDTHS = (64, 96, 96, 2)
EDGES_A_STEP = 1024
NEGATIVES_AN_EDGE = 5


def neighbour_graph(x):
    """The edges (E, 2) between near points, and each one's share of the total weight."""
    distances, neighbours = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(x).kneighbors()
    gaps = distances - distances[:, :1]
    # Bisect for the bandwidth at which each point's weights add up to log₂ k.
    low, high = np.zeros((len(x), 1)), distances[:, -1:]
    for _ in range(30):
        bandwidth = (low + high) / 2
        weights = np.exp(-gaps / bandwidth)
        wide = weights.sum(axis=1, keepdims=True) > np.log2(NEIGHBOURS)
        low, high = np.where(wide, low, bandwidth), np.where(wide, bandwidth, high)
    points = np.repeat(np.arange(len(x)), NEIGHBOURS)
    one_way = scipy.sparse.csr_array((weights.ravel(), (points, neighbours.ravel())), shape=(len(x), len(x)))
    either_way = (one_way + one_way.T - one_way * one_way.T).tocoo()
    return np.column_stack([either_way.row, either_way.col]), either_way.data / either_way.data.sum()


def similarity_curve(min_distance=0.1):
    """a and b, such that 1 / (1 + a·d²ᵇ) is near 1 up to `min_distance`, and then decays as exp(−d)."""
    d = np.linspace(0.01, 3, 300)
    return curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), d, np.minimum(np.exp(min_distance - d), 1))[0]


def initial_parameters(rng):
    layers = [(rng.normal(0, np.sqrt(2 / m), (m, n)), np.zeros(n)) for m, n in pairwise(WIDTHS)]
    return [x.astype(np.float32) for layer in layers for x in layer]


def embed(parameters, x):
    for weights, bias in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
        x = relu(x @ weights + bias)
    return x @ parameters[-2] + parameters[-1]


def sample_edges(edges, shares, points, rng):
    """Edges of the graph, by weight, and edges from their first ends to points drawn at random."""
    positive = edges[rng.choice(len(edges), EDGES_A_STEP, p=shares)]
    starts = np.repeat(positive[:, 0], NEGATIVES_AN_EDGE)
    return positive, np.column_stack([starts, rng.integers(points, size=len(starts))])


def train(x, steps, rng):
    (edges, shares), (a, b) = neighbour_graph(x), similarity_curve()

    def loss(parameters, positive, negative):
        return nn.umap_loss(embed(parameters, x), positive, negative, a, b, repulsion=NEGATIVES_AN_EDGE)

    compiled = owlad.jit(owlad.value_and_grad(loss))
    parameters = initial_parameters(rng)
    means, squares = ([np.zeros_like(p) for p in parameters] for _ in range(2))
    for step in (progress := trange(1, steps + 1, desc="training")):
        value, gradient = compiled(parameters, *sample_edges(edges, shares, len(x), rng))
        progress.set_postfix(loss=f"{value:.3f}", refresh=False)
        # Adam, with a rate that falls to zero.
        rate = 0.01 * (1 - step / steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for p, g, mean, square in zip(parameters, gradient, means, squares, strict=True):
            mean += 0.1 * (g - mean)
            square += 0.01 * (g * g - square)
            p -= rate * mean / (np.sqrt(square) + 1e-8)
    return parameters


def plot(z, labels, title, path):
    figure, axes = plt.subplots(figsize=(6, 5), layout="constrained")
    points = axes.scatter(*z.T, c=labels, cmap="tab10", vmin=-0.5, vmax=9.5, s=5)
    figure.colorbar(points, ticks=range(10), label="digit (not used in training)")
    axes.set(title=title, xticks=[], yticks=[])
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=90)
    plt.close(figure)


def main(steps=600, seed=0):
    digits, path = load_digits(), Path("out/parametric_umap.png")
    x = ((digits.data - digits.data.mean(axis=0)) / 16).astype(np.float32)
    z = embed(train(x, steps, np.random.default_rng(seed)), x)
    score = trustworthiness(x, z, n_neighbors=NEIGHBOURS)
    plot(z, digits.target, f"Parametric UMAP: trustworthiness {score:.3f}", path)
    print(f"trustworthiness (k = {NEIGHBOURS}): {score:.3f}; the plot is in {path}")
    return score


if __name__ == "__main__":
    main()
